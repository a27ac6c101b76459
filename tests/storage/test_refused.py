"""Fits from the first release, whose text is now refused or has `predicted` for a name."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import shapedsl
from shapedsl.export import export

FOLDER = Path(__file__).parent / "refused"
ROWS = FOLDER / "rows.csv"
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_bytes())
CODES = {"link_bound": "E234", "shared": "E235", "vacuous": "E236"}

pytestmark = pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")


@pytest.mark.parametrize("name", PREDICTIONS)
def test_the_fit_predicts_as_when_it_was_saved_and_is_proved(name):
    fit = shapedsl.load_fit(FOLDER / f"{name}.fit")
    assert_allclose(fit.predict(ROWS)[:6], PREDICTIONS[name], rtol=0, atol=1e-7)
    assert fit.verify().proved and fit.verify(data=ROWS).proved and fit.summary()
    assert fit.verify("predicted <= 100").proved
    assert not fit.verify("predicted <= 0.01").proved


@pytest.mark.parametrize("name", CODES)
def test_a_refused_model_s_fit_still_has_intervals_plots_and_exports(name):
    pytest.importorskip("matplotlib", reason="the extra `plot` is not installed")
    fit = shapedsl.load_fit(FOLDER / f"{name}.fit")
    bands = fit.intervals(ROWS, level=0.5, draws=8)
    assert (bands.lower <= bands.upper).all()
    assert fit.plot().axes
    assert export(fit._record, "python").content


@pytest.mark.parametrize("name", PREDICTIONS)
def test_only_the_misread_texts_are_refused_anew(name):
    text = json.loads((FOLDER / f"{name}.fit").read_bytes())["model"]["text"]
    if name not in CODES:
        assert shapedsl.parse(text).check(ROWS).rows == {"data": 30}
        return
    with pytest.raises(shapedsl.ModelError, match=CODES[name]):
        shapedsl.parse(text)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_the_fit_can_be_saved_again(name, tmp_path):
    shapedsl.load_fit(FOLDER / f"{name}.fit").save(tmp_path / "again.fit")
    again = shapedsl.load_fit(tmp_path / "again.fit")
    assert_allclose(again.predict(ROWS)[:6], PREDICTIONS[name], rtol=0, atol=1e-7)
