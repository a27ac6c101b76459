"""A file that some version of the format wrote goes on loading, predicting and being proved."""

import json
import pickle

import pytest
from numpy.testing import assert_allclose

from shapedsl import DataError, ShapeWarning, load_fit
from shapedsl.storage.checksums import checksum
from shapedsl.storage.loading import VERSION
from tests.storage.keeping import FOLDER, MODELS, training_rows

FILES = sorted(FOLDER.glob("*/*.fit"))


def test_every_version_is_kept_and_the_newest_in_every_kind():
    kept = {(json.loads(path.read_bytes())["version"], path.stem) for path in FILES}
    assert {version for version, _ in kept} == set(range(1, VERSION + 1))
    assert kept >= {(VERSION, name) for name in MODELS}


@pytest.mark.filterwarnings("ignore:.*W(311|601)")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_file_predicts_as_when_it_was_saved(path):
    fit, expected = load_fit(path), json.loads(path.with_suffix(".json").read_bytes())
    # Coefficients of up to 1e7 cancel, and another processor may round them differently.
    assert_allclose(fit.predict(expected["rows"]), expected["predictions"], rtol=0, atol=1e-7)
    assert fit.certificate.proved and fit.summary()


def test_the_kept_trajectory_is_the_known_optimum():
    # Bryson and Denham's wall at 0.2 costs 2 + 6(1 − 4·0.2)², and the pull of −1 adds −2 + 1/2.
    fit = load_fit(FOLDER / "version1" / "trajectory.fit")
    assert fit.objective == pytest.approx(0.74, rel=2e-3)
    assert_allclose(fit["p"]([0, 0.5, 1]), [0, 0.2, 0], atol=1e-3)


def test_a_fit_from_before_version_3_stays_bare():
    old = load_fit(FOLDER / "version2" / "family.fit")
    far = {"x": [-20, 30]}
    for fit in (old, pickle.loads(pickle.dumps(old))):
        assert [check.whole_line for check in fit.certificate.checks] == [None, None]
        with pytest.warns(ShapeWarning, match="W601"):
            assert_allclose(fit.predict(far), old["q"](far["x"]))
    # Far out, bare Gaussians have died away and leave the bounds to the linear trend.
    with pytest.warns(ShapeWarning, match="W601"):
        _, upper = old.intervals({"x": [1e6, 2e6]}, training=training_rows())
    assert_allclose(upper[1], 2 * upper[0], rtol=1e-4)


def test_a_fit_from_before_version_5_needs_its_rows_for_its_statistics():
    old = load_fit(FOLDER / "version4" / "family.fit")
    assert old.answers == {} and old.to_dict()["statistics"] is None
    with pytest.raises(DataError, match="E630"):
        _ = old.statistics
    assert load_fit(FOLDER / "version5" / "answers.fit").answers["peak"].upper == float("inf")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("kind", "linear", "kind"),
        ("kind", "constant", "not those of a constant"),
        ("joints", [[1, 0]], "lower end first"),
        ("joints", [None], "joints"),
        ("tails", [{"slope": 0, "stops": [[0.5, 1]]}] * 2, "stops in order"),
    ],
)
def test_a_malformed_continuation_is_refused(key, value, cause, tmp_path):
    document = json.loads((FOLDER / "version3" / "beyond.fit").read_bytes())
    document["functions"]["q"]["members"][0]["continuation"][key] = value
    (path := tmp_path / "bad.fit").write_text(
        json.dumps(document | {"checksum": checksum(document)})
    )
    with pytest.raises(DataError, match=f"E603.*{cause}"):
        load_fit(path)
