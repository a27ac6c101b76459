"""Fits from the first release, whose verdicts misled. They open and predict as they did."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import shapedsl

FOLDER = Path(__file__).parent / "doubtful"

pytestmark = pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")


@pytest.mark.parametrize("name", ["plateau", "pin", "far_input", "tails"])
def test_the_fit_predicts_as_when_it_was_saved(name, tmp_path):
    kept = json.loads((FOLDER / f"{name}.json").read_bytes())
    fit = shapedsl.load_fit(FOLDER / f"{name}.fit")
    fit.save(tmp_path / "again.fit")
    for own in (fit, shapedsl.load_fit(tmp_path / "again.fit")):
        # Their terms cancel, so their last digits depend on how a machine adds.
        scale = max(map(abs, kept["predictions"][:4]))
        blur = (1e-5 if name == "far_input" else 1e-9) * scale
        assert_allclose(own.predict(kept["rows"]), kept["predictions"], 1e-9, blur)
        assert own.summary()


@pytest.mark.parametrize("name", ["pin", "far_input", "tails"])
def test_a_proof_that_predictions_break_is_not_repeated(name):
    assert not shapedsl.load_fit(FOLDER / f"{name}.fit").certificate.proved
