"""Spline spaces, against SciPy's B-splines and optima that are found without the compiler."""

import numpy as np
import pytest
from scipy import interpolate, optimize

from shapedsl import InfeasibleError, ModelError
from shapedsl.spaces.spline.basis import Axis, Basis
from tests.awkward_models import awkward_model
from tests.harness import codes, noisy, solve

KNOTS = np.array([0, 0.1, 0.25, 0.3, 0.6, 0.8, 1])
WRITTEN = f"function f(x) kernel spline(3, {KNOTS.tolist()}, term(order = 2)) trend linear\n"
DATA = noisy(lambda x: x + 0.3 * np.sin(9 * x))
GRID = np.linspace(0, 1, 2001)


def scipy_basis(knots, degree):
    padded = np.concatenate([[knots[0]] * degree, knots, [knots[-1]] * degree])
    return interpolate.BSpline(padded, np.eye(len(knots) + degree - 1), degree)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_values_and_derivatives_are_scipy_s(degree):
    rng = np.random.default_rng(0)
    knots = np.sort(np.append(KNOTS, [0.6] * (degree > 1)))
    basis, x = Basis((Axis(knots, degree),)), np.append(rng.uniform(-0.2, 1.2, 50), knots)
    coefficients = rng.standard_normal(basis.size)
    for order in range(degree + 1):
        expected = scipy_basis(knots, degree)(x, order)
        assert basis.features((order,), x[:, None]) == pytest.approx(expected, rel=1e-9, abs=1e-7)
        found = basis.evaluate(coefficients, (order,), x[:, None])
        assert found == pytest.approx(expected @ coefficients, rel=1e-9, abs=1e-7)


def test_a_tensor_product_is_scipy_s():
    rng = np.random.default_rng(0)
    basis = Basis((Axis(KNOTS, 2), Axis(KNOTS[::2], 2), Axis(KNOTS[::3], 2)))
    net, points = rng.standard_normal(basis.shape), rng.uniform(size=(30, 3))
    expected = interpolate.NdBSpline(tuple(axis.padded for axis in basis.axes), net, 2)
    for order in [(0, 0, 0), (1, 0, 2), (0, 1, 1)]:
        found = basis.evaluate(net.ravel(), order, points)
        assert found == pytest.approx(expected(points, nu=order))
        assert basis.features(order, points) @ net.ravel() == pytest.approx(found)


def optimum_on_a_grid(ridge, rows, offset):
    """The least mean square plus ridge·∫f″², with rows·c + offset ≥ 0, by its dual."""
    basis, (nodes, shares) = scipy_basis(KNOTS, 3), np.polynomial.legendre.leggauss(2)
    at = (KNOTS[:-1, None] + np.diff(KNOTS)[:, None] * (nodes + 1) / 2).ravel()
    roots = np.sqrt(ridge * np.outer(np.diff(KNOTS), shares / 2).ravel())
    design = np.vstack([basis(DATA["x"]) / np.sqrt(60), roots[:, None] * basis(at, 2)])
    targets = np.append(DATA["y"] / np.sqrt(60), np.zeros(len(at)))
    free, inverse = np.linalg.lstsq(design, targets)[0], np.linalg.inv(np.linalg.qr(design, "r"))
    system = np.vstack([(rows @ inverse).T, -(rows @ free + offset)])
    goal = np.eye(len(system))[-1]
    misses = system @ optimize.nnls(system, goal, maxiter=10_000)[0] - goal
    return np.sum((design @ (free - inverse @ misses[:-1] / misses[-1]) - targets) ** 2)


@pytest.mark.parametrize("solver", ["dense", "clarabel"])
@pytest.mark.parametrize(
    ("shape", "order", "factor", "offset"),
    [
        ("f increasing", 1, 1, 0),
        ("f convex", 2, 1, 0),
        ("f <= 0.3 + x^2", 0, -1, 0.3 + GRID**2),
        ("(x - 0.5) * df >= -0.1", 1, GRID - 0.5, 0.1),
        ("f >= sin(3 * x) / 2", 0, 1, -np.sin(3 * GRID) / 2),
    ],
)
def test_the_optimum_is_that_of_a_fine_grid(shape, order, factor, offset, solver):
    fit = solve(f"{WRITTEN}fit y ~ f(x) ridge 1e-6; {shape}", DATA, solver=solver, gap=1e-5)
    rows = (factor * scipy_basis(KNOTS, 3)(GRID, order).T).T
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(optimum_on_a_grid(1e-6, rows, offset), rel=3e-5)


def test_the_methods_are_ordered_as_their_programs_are():
    text = f"{WRITTEN}fit y ~ f(x) ridge 1e-6; f increasing"
    options = [{"method": "unconstrained"}, {"method": "sampled"}, {}, {"tightening": "ball"}]
    fits = [solve(text, DATA, gap=1e-6, **own) for own in options]
    assert np.all(np.diff([fit.objective for fit in fits]) > -1e-9)
    assert [fit.certificate.proved for fit in fits] == [False, False, True, True]


@pytest.mark.parametrize(
    ("constraints", "where", "order", "expected"),
    [
        ("f increasing; f(0.3) == f(0.6)", (0.3, 0.6), 1, 0),
        ("f increasing; df == 0 on [0.2, 0.4]", (0.2, 0.4), 1, 0),
        ("f increasing; f <= 0.5; f(0.7) >= 0.5", (0.7, 1), 0, 0.5),
        ("f >= 0; integral(f, [0, 0.2]) == 0", (0, 0.2), 0, 0),
    ],
)
def test_a_stretch_with_no_room_is_exactly_flat(constraints, where, order, expected):
    fit = solve(f"fit y ~ f(x); {constraints}", DATA)
    f = fit["f"].diff() if order else fit["f"]
    assert (fit.status, fit.certificate.checks[0].tolerance) == ("optimal", 0)
    assert np.all(f(np.linspace(*where, 50)) == expected)
    assert np.ptp(fit["f"](GRID)) > 0.3


def test_opposed_curvatures_leave_a_straight_stretch():
    fit = solve("fit y ~ f(x); f concave on [0, 0.6]; f convex on [0.4, 1]", DATA)
    assert fit.status == "optimal"
    assert np.diff(fit["f"]([0.4, 0.5, 0.6]), 2) == pytest.approx(0, abs=1e-10)
    assert np.diff(fit["f"]([0, 0.2, 0.4]), 2) < -0.1


def test_an_equality_raises_the_degree_to_its_own():
    fit = solve("fit y ~ f(x); f == x^4 on [0, 0.5]", DATA)
    assert fit["f"](GRID[:1000]) == pytest.approx(GRID[:1000] ** 4, abs=1e-12)


def test_functions_that_an_equality_ties_can_both_bend():
    data = {**DATA, "z": 1 - DATA["y"]}
    fit = solve("fit y ~ f(x); fit z ~ g(x); f + g == 1", data)
    assert fit["f"](GRID) + fit["g"](GRID) == pytest.approx(1, abs=1e-9)
    assert np.std(fit["f"](GRID) - GRID - 0.3 * np.sin(9 * GRID)) < 0.06


def test_a_surface_is_flat_on_a_box_and_pinned_on_a_face():
    x, z = np.random.default_rng(0).uniform(size=(2, 60))
    data, along = {"x": x, "z": z, "y": x * (1 + z)}, np.linspace(0.1, 0.3, 9)
    text = "function f(x, z) kernel spline(knots = [0, 0.3, 0.6, 1]); fit y ~ f(x, z); f increasing"
    assert np.all(solve(f"{text}; f == 0.2 on [0, 0.3]^2", data)["f"](along, along[::-1]) == 0.2)
    assert np.all(solve(f"{text}; f(0, z) == 0 on [0, 1]", data)["f"](0 * along, along) == 0)


def test_a_model_with_no_data_finds_the_taut_string():
    text = """function f(x); minimize integral(df^2, [0, 1]); f(0) == 0; f(1) == 0
    f >= 0.5 - 8 * (x - 0.5)^2 on [0, 1]"""
    # The tangent from the origin touches at a, where 8a² = 1.5.
    a = np.sqrt(1.5 / 8)
    slope = 16 * (0.5 - a)
    assert solve(text).objective == pytest.approx(2 * a * slope**2 + slope**3 / 24, rel=1e-3)


def test_knots_are_added_where_pins_need_a_sharp_bend():
    data = {"x": np.arange(6.0), "y": np.array([3, 2, 1.001, 0.2, 1.2, 2.201])}
    fit = solve("interpolate y ~ f(x); f convex", data)
    assert fit.certificate.proved
    with pytest.raises(InfeasibleError, match="more `knots`"):
        solve("function f(x) kernel spline(knots = 6); interpolate y ~ f(x); f convex", data)


def test_many_rows_are_summed_exactly():
    data = noisy(np.sqrt, rows=30_000)
    fit = solve(f"{WRITTEN}fit y ~ f(x) ridge 0", data)
    design = scipy_basis(KNOTS, 3)(data["x"])
    coefficients, squares = np.linalg.lstsq(design, data["y"])[:2]
    assert fit.objective == pytest.approx(squares[0] / 30_000, rel=1e-9)
    assert fit.predict(data) == pytest.approx(design @ coefficients, abs=1e-6)


def test_written_knots_are_kept_and_reach_the_data():
    def knots(written):
        fit = solve(f"function f(x) kernel spline(knots = {written}); fit y ~ f(x)", DATA)
        return fit.hyperparameters["f"]["knots"]

    assert knots("[-1, 0.5, 0.9]") == [-1, 0.5, 0.9, 1]
    assert len(knots(9)) == 9


def test_too_many_coefficients_are_refused():
    with pytest.raises(ModelError, match=r"E511.*coefficients"):
        solve("function f(x, y) kernel spline(knots = 900); fit x ~ f(x, y)", DATA)


@pytest.mark.parametrize(
    ("text", "optimum"),
    [
        ("minimize integral(df^2 + 1e4 * f^2, [0, 10]); f(0) == 1", 100),
        ("maximize f(0.5); f(0) == 0; f(1) == 0; f lipschitz(1) on [0, 1]", 0.5),
        ("minimize integral(df^2, [0, 1]); f(0) == 0; f(0.3) == 1; f(1) == 0", 1 / 0.3 + 1 / 0.7),
    ],
    ids=["boundary layer", "tent", "corner"],
)
def test_with_no_data_knots_are_added_until_the_optimum_settles(text, optimum):
    fit = solve(f"function f(x); {text}")
    assert (fit.status, fit.objective) == ("optimal", pytest.approx(optimum, rel=1e-3))
    assert "relative to the basis used" in fit.summary(verbose=True)


def test_an_optimum_that_has_not_settled_is_not_called_optimal(monkeypatch):
    monkeypatch.setattr("shapedsl.selection.converging._MOST_SIZE", 150)
    fit = solve("function f(x); minimize integral((f - sin(40 * x))^2, [0, 10])")
    assert (fit.status, codes(fit)) == ("gap_missed", ["W501"])


def test_the_summary_names_the_part_of_a_constraint_that_goes_on():
    fit = solve("fit y ~ f(x); f increasing and concave; f >= 0", noisy(lambda x: 1 + np.sqrt(x)))
    assert fit.certificate.checks[0].extending == ("df >= 0",)
    assert "on the whole line: df >= 0; the rest" in fit.summary()


def test_rows_that_leave_a_shape_very_little_room_are_interpolated():
    rng = np.random.default_rng(26)
    x = np.sort(rng.uniform(size=40))
    y = np.cumsum(rng.exponential(size=40) ** 3 * (rng.uniform(size=40) > 0.1))
    fit = solve("interpolate y ~ f(x); f increasing", {"x": x, "y": y})
    assert fit.predict({"x": x}) == pytest.approx(y, abs=1e-7)
    assert [check.verdict for check in fit.certificate.checks] == ["proved"] * 2


def test_a_table_that_decays_over_nine_decades_is_interpolated():
    x = np.arange(21.0)
    f = solve("interpolate y ~ f(x)", {"x": x, "y": np.exp(-x)})["f"]
    assert f(x) == pytest.approx(np.exp(-x), abs=1e-12)


def test_a_surface_interpolates_a_row_that_touches_its_bound():
    x, z = np.random.default_rng(0).uniform(size=(2, 12))
    y = (x - x[0]) ** 2 + (z - z[0]) ** 2
    fit = solve("interpolate y ~ f(x, z); f >= 0", {"x": x, "z": z, "y": y})
    assert fit.predict({"x": x, "z": z}) == pytest.approx(y, abs=1e-9)
    assert fit.certificate.proved


def test_a_bend_a_millionth_as_wide_as_its_region_is_no_conflict():
    # min(2x, 1) meets all three.
    f = solve("function f(x); f concave on [0, 1e6]; f(0) == 0; f == 1 on [0.5, 1e6]")["f"]
    assert f([0, 0.5, 1e3, 1e6]) == pytest.approx([0, 1, 1, 1], abs=1e-9)


def test_an_equality_on_a_sliver_of_a_span_holds_on_all_of_it():
    written = "function f(x) kernel spline(5, [0, 0.3, 0.6, 0.8, 1])\n"
    f = solve(f"{written}fit y ~ f(x); f increasing; f == 1 on [0.799, 1]", DATA)["f"]
    assert f([0.6, 0.7, 1]) == pytest.approx(1, abs=1e-12)
    assert f(0) < 0.5


def test_responses_over_eighteen_decades_do_not_make_a_shape_infeasible():
    model = awkward_model(538)
    assert solve(model.text, model.data).certificate.proved
