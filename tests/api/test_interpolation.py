"""`interpolate`, from its text to its fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import shapedsl
from shapedsl import DataError, InfeasibleError, ModelError, embedding
from tests.harness import solve

TABLE = {"x": np.arange(1.0, 11), "y": np.array([0, 0, 0.3, 1.2, 2.9, 5.1, 6, 6, 6, 6])}
GRID = np.linspace(1, 10, 181)


def assert_passes_through(fit, data, responses=None):
    assert fit.status == "optimal" and fit.certificate.proved and not fit.warnings
    responses = data["y"] if responses is None else responses
    assert_allclose(fit.predict(data), responses, rtol=0, atol=1e-9 * np.ptp(responses))


def test_with_no_constraint_it_is_the_natural_cubic_spline():
    fit = solve("interpolate y ~ f(x)", TABLE)
    assert_passes_through(fit, TABLE)
    assert_allclose(
        fit["f"](GRID), CubicSpline(*TABLE.values(), bc_type="natural")(GRID), atol=1e-5
    )
    assert [check.name for check in fit.certificate.checks] == ["f_interpolates"]


def test_a_shape_holds_on_the_span_of_the_rows_and_duplicates_change_nothing():
    text = "interpolate y ~ f(x); f increasing; predicted <= 6"
    fit, twice = solve(text, TABLE), solve(text, {k: np.tile(v, 2) for k, v in TABLE.items()})
    assert_passes_through(fit, TABLE)
    assert np.diff(fit["f"](GRID)).min() >= -1e-14
    assert (fit["f"](GRID[GRID >= 7]) == 6).all() and not fit["f"](GRID[GRID <= 2]).any()
    assert_allclose(twice["f"](GRID), fit["f"](GRID), atol=1e-3)


def test_responses_far_from_zero_keep_their_shape():
    far = TABLE | {"y": TABLE["y"] + 1e9}
    near, f = (solve("interpolate y ~ f(x); f increasing", own)["f"] for own in (TABLE, far))
    assert_allclose(f(GRID) - 1e9, near(GRID), atol=1e-4)
    assert_allclose(f.to_scipy()(GRID), f(GRID), rtol=1e-14)


def test_too_few_knots_for_the_rows_are_counted():
    with pytest.raises(InfeasibleError, match="5 coefficients seldom meet 10 values"):
        solve("function f(x) kernel spline(knots = 3); interpolate y ~ f(x)", TABLE)


def test_a_written_kernel_gives_its_least_norm_interpolant():
    fit = solve("function f(x) kernel gaussian(1) trend none; interpolate y ~ f(x)", TABLE)
    gram, sections = (
        np.exp(-(np.subtract.outer(x, TABLE["x"]) ** 2) / 2) for x in (TABLE["x"], GRID)
    )
    assert_allclose(fit["f"](GRID), sections @ np.linalg.solve(gram, TABLE["y"]), atol=1e-6)


def test_families_and_transformed_columns():
    text = "function f[k in 1..2](x); interpolate k * y ~ f[k](log(x)); f increasing"
    assert_passes_through(solve(text, TABLE), TABLE, np.outer(TABLE["y"], [1, 2]))


@pytest.mark.parametrize("arguments", ["x, z", "x, z, w"])
def test_scattered_rows_in_several_arguments(arguments):
    data = dict(zip("xzw", np.random.default_rng(0).uniform(size=(3, 15)), strict=True))
    data["y"] = np.exp(data["x"]) * (1 + data["z"])
    text = f"interpolate y ~ f({arguments})"
    assert_passes_through(solve(text, data), data)


def test_beside_a_fit_the_other_rows_choose_nothing_of_it():
    text = "interpolate y ~ f(x); fit sqrt(y) ~ g(x)"
    both, alone = solve(text, TABLE), solve("interpolate y ~ f(x)", TABLE)
    assert_allclose(both["f"](GRID), alone["f"](GRID), atol=1e-4)


def test_it_is_saved_drawn_and_has_no_intervals(tmp_path):
    fit = solve("interpolate y ~ f(x); f increasing", TABLE)
    fit.save(tmp_path / "a.fit")
    for again in (shapedsl.load_fit(tmp_path / "a.fit"), pickle.loads(pickle.dumps(fit))):
        assert again.verify().proved and (again["f"](GRID) == fit["f"](GRID)).all()
        assert not again.verify(data=TABLE | {"y": TABLE["y"] + 0.01}).proved
    with pytest.raises(ModelError, match="no noise"):
        fit.intervals(TABLE)
    pytest.importorskip("matplotlib", reason="the extra `plot` is not installed")
    assert len(fit.plot().axes[0].collections[0].get_offsets()) == len(TABLE["x"])


def test_one_input_with_two_responses_names_both_rows():
    data = {"x": [1, 2, 3, 2], "y": [1, 2, 3, 4]}
    with pytest.raises(DataError, match=r"E332.*row 4: `y` is 4, but it is 2 in row 2.*x = 2"):
        solve("interpolate y ~ f(x)", data)


@pytest.mark.parametrize(
    ("shape", "y", "rows"),
    [
        ("f increasing", [0, 1, 2, 4, 3, 5], [4, 5]),
        ("f convex", [9, 4, 1, 1, 1.1, 1.15], [4, 5, 6]),
        ("f <= 4.5", [0, 1, 5, 4, 3, 2], [3]),
    ],
)
def test_rows_that_contradict_a_shape_are_named(shape, y, rows):
    with pytest.raises(InfeasibleError) as raised:
        solve(f"interpolate y ~ f(x); {shape}", {"x": np.arange(6.0), "y": y})
    assert raised.value.conflict == ["f_interpolates", "c1"]
    named = [
        line.split(":")[0].strip() for line in str(raised.value).splitlines() if ": x =" in line
    ]
    assert named == [f"row {row}" for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "fit interpolate ~ f(x)",
        "fit y ~ interpolate(x); interpolate increasing; interpolate(1) >= 0; interpolate <= 9",
        "param interpolate = 2; fit y ~ f(x); interpolate * f >= 0",
        "fit y ~ f(interpolate); interpolate: f increasing in interpolate",
        "interpolate interpolate ~ f(x)",
    ],
)
def test_the_word_is_still_a_name(text):
    assert shapedsl.parse(text).check(TABLE | {"interpolate": TABLE["x"]}).rows == {"data": 10}


def test_python_writes_the_same_model():
    model = shapedsl.Model()
    f = model.function("interpolate", "x", kernel=embedding.spline(1, TABLE["x"]))
    model.interpolate("y", f("x"))
    model.require("interpolate increasing")
    assert_allclose(
        model.solve(TABLE)["interpolate"](GRID), np.interp(GRID, *TABLE.values()), atol=1e-9
    )
