import numpy as np
import pytest
from numpy.testing import assert_allclose

from shapedsl import DataError, ShapeWarning, load_fit
from tests.fits.handmade import DATA, bump, handmade

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, 1.5, 3.0])
FAMILY = "function q[t in {0.3, 0.5}](x); fit y ~ q[t](x) loss pinball(t)"


def test_a_missing_input_gives_nan_and_other_columns_are_not_needed():
    predicted = handmade("fit y ~ f(x) weight z").predict({"x": [1, None, 2], "y": ["a"] * 3})
    assert_allclose(predicted, [bump(1), np.nan, bump(2)])


def test_the_left_side_stays_as_written_and_reductions_keep_their_training_values():
    fit = handmade("variable b; fit log(y) ~ 2 * f(x - mean(x)) + b * z + z")
    assert_allclose(
        fit.predict({"x": X, "z": [1, 2, 3]}), bump(X - 1.625, 2) + np.array([11, 22, 33])
    )


def test_a_family_has_a_column_for_each_member():
    fit = handmade(FAMILY)
    assert_allclose(fit.predict({"x": X}), np.column_stack([bump(X), bump(X, 2)]))
    assert fit.predict({"x": []}).shape == (0, 2)
    assert len(fit.outputs) == 2


def test_several_tables():
    tables = {"a": DATA, "b": {"u": [1, 2], "v": [3, 4]}}
    fit = handmade("data a; data b; fit y ~ f(x); fit v ~ 3 * g(u)", tables)
    assert_allclose(fit.predict({"x": [1], "u": [2]}), [[bump(1), bump(2, 3)]])
    assert_allclose(fit.predict({"b": {"u": X}}), bump(X, 3))
    with pytest.raises(DataError, match="one table at a time"):
        fit.predict(tables)


def test_a_model_with_no_fit_predicts_its_function():
    fit = handmade("function f(x) kernel laplace(bandwidth = 2); minimize norm(f)", {})
    assert_allclose(fit.predict({"x": X}), np.exp(-X / 2))


def test_rows_outside_a_region_warn_once_at_the_caller():
    fit = handmade(FAMILY + "; falling: q decreasing on [0, 1] | [2, 3]; q[0.3](9) >= 0")
    fit.predict({"x": [0, 1, 2, 3, None]})
    with pytest.warns(ShapeWarning, match="2 of 4 rows are outside .*`falling`") as caught:
        fit.predict({"x": [0.5, 1.5, 3.5, None]})
    assert [warning.filename for warning in caught] == [__file__]


def test_a_region_is_in_the_function_s_own_units():
    fit = handmade("function f(u); fit y ~ f(log(x)); f >= 0 on [-1, 1]")
    fit.predict({"x": [2.7]})
    with pytest.warns(ShapeWarning, match="1 of 1 rows is outside"):
        fit.predict({"x": [0.3]})


@pytest.mark.parametrize(
    ("data", "cause"),
    [({"z": [1]}, "no column `x`"), ({"x": [None, -1]}, "row 2"), (None, "not a table")],
)
def test_bad_rows_to_predict(data, cause):
    with pytest.raises(DataError, match=cause):
        handmade("fit y ~ f(log(x))").predict(data)


def test_a_mean_in_a_prediction_runs_over_the_training_rows(tmp_path):
    handmade("fit y ~ f(x) - mean(f(x))").save(tmp_path / "a.fit")
    predicted = load_fit(tmp_path / "a.fit").predict({"x": X})
    assert_allclose(predicted, bump(X) - bump(DATA["x"]).mean())


def test_named_regions_share_a_function_out():
    fit = handmade("fit y ~ f(x); left: f convex on [0, 1]; right: f concave on [1, 4]")
    fit.predict({"x": [0, 0.5, 2, 4]})
    with pytest.warns(ShapeWarning, match="1 of 3 rows is outside .*`left` or `right`"):
        fit.predict({"x": [0.5, 2, 5]})


def test_a_shape_with_no_region_is_not_promised_on_another_s():
    fit = handmade("fit y ~ f(x); falling: f decreasing; f >= 0 on [2, 9]")
    fit.predict({"x": [0.5, 3]})
    with pytest.warns(ShapeWarning, match="outside the region of `falling` \\(first: row 2"):
        fit.predict({"x": [1, 8]})


@pytest.mark.parametrize(
    "constraint",
    [
        "g >= 0 on [0, 1]^2 where x + z <= 1",
        "g convex on ball((0, 0), 1)",
        "g(2 * x, z) >= 0 on [0, 1]^2 where 2 * x + z <= 1",
    ],
)
def test_rows_beyond_a_cut_are_outside_the_region(constraint):
    fit = handmade(f"function g(x, z); fit y ~ g(x, z); {constraint}")
    with pytest.warns(ShapeWarning, match=r"1 of 3 rows is outside .*first: row 3"):
        fit.predict({"x": [0.1, 0.7, 0.9], "z": [0.2, 0.3, 0.9]})


def test_chunks_of_rows_add_up(monkeypatch):
    monkeypatch.setattr("shapedsl.records.prediction._CHUNK_ROWS", 2)
    fit, x = handmade("fit y ~ f(x) + log(z); f decreasing"), np.array([1, 2, np.nan, 4, 1, 5, 6])
    with pytest.warns(ShapeWarning, match=r"3 of 7 rows are outside .*first: row 4"):
        assert_allclose(fit.predict({"x": x, "z": np.ones(7)}), bump(x))
    with pytest.raises(DataError, match=r"row 4.*so too in 2 more"):
        fit.predict({"x": x, "z": 3 - x})
