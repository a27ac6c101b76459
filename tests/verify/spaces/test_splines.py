"""A spline's enclosures hold against fractions, and its norm agrees with its definition."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from scipy.interpolate import BSpline

from shapedsl.model.forms import Aggregate, Norm
from shapedsl.model.kernels import PriorTerm
from shapedsl.spaces.fitted import evaluate_expansion
from shapedsl.spaces.spline.space import SplineSpace
from shapedsl.verify.arithmetic import Balls, Interval, Patches, Spans
from shapedsl.verify.arithmetic.nets import Net
from shapedsl.verify.spaces.spline import norm
from shapedsl.verify.spaces.spline.function import EnclosedSpline
from tests.harness import solve
from tests.verify import splines
from tests.verify.cases import SQUARE, F, at, check, form, region, spline
from tests.verify.splines import exact

pytestmark = pytest.mark.usefixtures("arithmetic")


def drawn(seed):
    """A spline with uneven and repeated knots, and a derivative that it has."""
    rng = np.random.default_rng(seed)
    arity = (1, 1, 1, 2, 2, 3)[seed % 6]
    degree, knots = int(rng.integers(1, (10, 5, 3)[arity - 1])), []
    for _ in range(arity):
        origin, decades = [(0, 0), (0, 14), (1e9, 4), (-3, 1)][rng.integers(4)]
        own = origin + np.cumsum(10 ** np.sort(rng.uniform(-decades, 0.5, 6)))
        knots.append(np.sort([*own, *own[2 : 2 + (degree > 1)]]))
    shape = [len(own) + degree - 1 for own in knots]
    size = rng.choice([1, 1, 1e-310, 1e200])
    coefficients = size * (rng.choice([0, 1e6]) + rng.normal(size=shape))
    order = tuple(rng.integers(0, min(max(degree - 1, 1), 3) + 1, arity).tolist())
    return rng, spline(knots, coefficients, degree), order, knots


def among(rng, knots, count):
    """Points in every span, on knots and beyond the ends."""
    columns = []
    for own in knots:
        edges = [2 * own[0] - own[1], *own, 2 * own[-1] - own[-2]]
        ranks = rng.uniform(0, len(edges) - 1, count)
        ranks[::4] = ranks[::4].round()
        columns.append(np.interp(ranks, np.arange(len(edges)), edges))
    return np.column_stack(columns)


def holds(enclosure, values):
    return (exact(enclosure.lo) <= values).all() and (values <= exact(enclosure.hi)).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_oracle_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    degree, knots, x = seed + 2, [0, 0.1, 0.4, 0.4, 1], rng.uniform(-0.2, 1.2, 9)
    coefficients = rng.normal(size=len(knots) + degree - 1)
    expected = BSpline(np.pad(knots, degree, "edge"), coefficients, degree)(x, seed % 3)
    found = splines.derivatives(spline([knots], coefficients, degree), x[:, None], (seed % 3,))
    assert found.astype(float) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_values_and_predictions_are_enclosed(seed):
    rng, fitted, order, knots = drawn(seed)
    function, points = EnclosedSpline(F, fitted), among(rng, knots, 12)
    truth, patches = (
        splines.derivatives(fitted, points, order, exact),
        Patches.between(points, points),
    )
    assert holds(function.values(patches, order, Interval), truth)
    assert holds(function.values(patches, order, Balls).nearest_intervals(), truth)
    lost = abs(exact(evaluate_expansion(fitted, points, order)) - truth)
    assert (lost <= exact(function.rounding(patches, order))).all()


@pytest.mark.parametrize("seed", range(24))
def test_predictions_between_the_knots_lose_a_few_last_places(seed):
    rng, fitted, order, knots = drawn(seed)
    ends = np.array([own[[0, -1]] for own in knots]).T
    function, points = EnclosedSpline(F, fitted), among(rng, knots, 12).clip(*ends)
    loss, size, _ = function.rounding_within(*ends)
    truth = splines.derivatives(fitted, points, (0,) * len(order), exact)
    assert max(abs(exact(evaluate_expansion(fitted, points)) - truth)) <= loss
    assert loss <= max(2e-14 * size, 1e-299)
    assert function.rounding_within(ends[0], np.nextafter(ends[1], np.inf)) is None


@pytest.mark.parametrize("crosses", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_models_hold_on_their_boxes(seed, crosses):
    rng, fitted, order, knots = drawn(seed)
    start, end = among(rng, knots, 4), among(rng, knots, 4)
    for j, own in enumerate(() if crosses else knots):
        spans = np.searchsorted(own, start[:, j], "right")
        walls = np.array([-np.inf, *own, np.inf])
        end[:, j] = end[:, j].clip(walls[spans], walls[spans + 1])
    patches = Patches(
        tuple(Spans(*map(Interval.of, own)) for own in zip(start.T, end.T, strict=True))
    )
    models = EnclosedSpline(F, fitted)._models(patches, order, np.inf if seed % 4 else 0.0)
    for t in exact(rng.uniform(-1, 1, (3, len(knots)))):
        points = (exact(start) * (1 - t) + exact(end) * (1 + t)) / 2
        values = exact(models.coefficients)
        for share in t[::-1]:
            values = values @ np.array([share**k for k in range(values.shape[-1])])
        truth = splines.derivatives(fitted, points, order, exact)
        assert (abs(values - truth) <= exact(models.error)).all()


def test_a_point_that_may_be_on_either_side_of_a_knot_gets_both_slopes():
    corner = EnclosedSpline(F, spline([[0, 1, 2]], [0, 1, 4], degree=1))
    third = Balls.of(np.ones(1)) / 3.0 * 3.0
    found = corner.values(Patches((Spans(third, third),)), (1,), Interval)
    assert found.lo <= 1 and found.hi >= 3


@pytest.mark.parametrize("size", [1.0, 1e-315])
@pytest.mark.parametrize("blur", [0.0, 1.0, 1e30])
def test_each_step_on_a_net_keeps_the_truth_within_its_errors(size, blur):
    rng = np.random.default_rng(0)
    values = size * (rng.normal(size=(2, 2, 300)) + 1e3 * (np.arange(300) % 2))
    errors = blur * np.abs(values) * rng.uniform(size=values.shape) * (np.arange(300) % 3)
    truths = exact(values) + exact(errors) * rng.choice([-1, 1], values.shape)
    (first, second), (a, b), (x, left, right) = (
        [*map(Net, values, errors)],
        truths,
        np.sort(rng.normal(size=(3, 300)), axis=0)[[1, 0, 2]] * [[3], [1], [1]],
    )
    x[::5] = left[::5] + 1e-9
    width, rise = exact(right) - exact(left), a[1] - a[0]
    for found, truth in [
        (first + second, a + b),
        (first.times(0.3), a * Fraction(0.3)),
        (first.times(-1.0), -a),
        (first.slopes(3, left, right), 3 * rise / width),
        (first.mixed(x, left, right), a[0] + rise * (exact(x) - exact(left)) / width),
        (first.mixed(right, left, right), a[1]),
        (first.elevated([3]), np.array([a[0], (a[0] + a[1]) / 2, a[1]])),
    ]:
        assert (abs(exact(found.values) - truth) <= exact(found.errors)).all()
    models = first.models()
    for t, truth in ((-1, a[0]), (1, a[1])):
        assert (abs(exact(models.coefficients) @ [1, t] - truth) <= exact(models.error)).all()


@pytest.mark.parametrize("value", [fmpq(1, 3), fmpq(1, 2**1080)])
def test_a_rational_is_within_the_error_of_its_double(value):
    found = Net(np.array([value])).rounded()
    assert abs(exact(found.values) - Fraction(int(value.p), int(value.q))) <= exact(found.errors)


def test_rationals_are_elevated_exactly():
    found = Net.of([[0.0], [1.0]], fmpq).elevated([4]).values.ravel().tolist()
    assert found == [fmpq(k, 3) for k in range(4)]


def test_the_norm_of_a_plain_cubic_is_its_bending_energy():
    knots, coefficients = [0, 0.2, 0.3, 0.7, 1], [3, -1, 4, 1, -5, 9, 2]
    bend = BSpline(np.pad(knots, 3, "edge"), coefficients, 3)(knots, 2)
    energy = np.diff(knots) @ (bend[:-1] ** 2 + bend[:-1] * bend[1:] + bend[1:] ** 2) / 3
    fitted = spline([knots], coefficients)
    assert _norm(fitted, "linear").lo == pytest.approx(np.sqrt(energy), rel=1e-8)


def _norm(fitted, trend):
    function = EnclosedSpline(F, fitted)
    return (
        function.inner_product(function, trend, lambda x: Patches.between(x, x)).sqrt().intervals()
    )


def _with_a_prior(seed):
    rng = np.random.default_rng(seed)
    arity, degree = 1 + (seed % 4 == 3), 1 + seed % 5
    inner = [np.sort(rng.uniform(size=rng.integers(0, 6 // arity))) for _ in range(arity)]
    knots = [np.sort([0, 1, *own, *own[: degree > 2]]) for own in inner]
    prior = tuple(
        PriorTerm(
            float(rng.uniform(0.1, 10)),
            tuple(rng.integers(low, 4, arity).tolist()),
            tuple((0.3, 0.05, -1.0, 2.0)[: 2 * rng.integers(3)] for _ in range(arity)),
            tuple(tuple(rng.uniform(0.1, 3, rng.integers(5)).tolist()) for _ in range(arity)),
        )
        for low in (0, 2)
    )
    shape = [len(own) + degree - 1 for own in knots]
    return spline(knots, rng.normal(size=shape), degree, prior), ("none", "constant", "linear")[
        seed % 3
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_norm_is_the_one_that_fits_penalize(seed):
    fitted, trend = _with_a_prior(seed)
    expected = np.linalg.norm(SplineSpace.of(fitted.kernel, trend).penalty @ fitted.coefficients)
    if expected:
        found = _norm(fitted, trend)
        assert (found.lo, found.hi) == pytest.approx((expected, expected), rel=1e-7)


def test_the_norm_is_enclosed_however_poorly_doubles_solve_for_it():
    fitted, trend = _with_a_prior(4)
    function = EnclosedSpline(F, fitted)
    product = norm.InnerProduct(function.axes, fitted.kernel.prior, trend)
    product._whitener = 0.5 * product._whitener
    rough = product(fitted.coefficients, fitted.coefficients).intervals()
    assert rough.lo <= _norm(fitted, trend).lo ** 2 <= rough.hi


def test_a_norm_bound_gets_a_verdict():
    # With no trend and the prior 4·11ᵀ, the constant 6 has the norm 3.
    fitted = spline([[0, 1]], [6, 6], 1, (PriorTerm(4.0, (0,), ((),), ((),)),))
    verdicts = [check(fitted, form((-1, Norm((F,))), constant=r), None).verdict for r in (3, 2.999)]
    assert verdicts == ["proved", "violated"]


@pytest.mark.parametrize(
    "change",
    [
        {"degree": 2},
        {"degree": None},
        {"axes": (1,)},
        {"knots": spline([[0, 2, 1, 3]], []).kernel.knots},
        {"knots": spline([[0, 0, 1, 3]], []).kernel.knots},
        {"knots": spline([[0, 1, np.nan, 3]], []).kernel.knots},
        {"prior": ()},
        {"prior": (PriorTerm(-1.0, (2,), ((),), ((),)),)},
    ],
)
def test_an_altered_spline_gets_no_verdict(change):
    fitted = spline([[0, 1, 2, 3]], np.ones(6))
    found = check(replace(fitted, kernel=replace(fitted.kernel, **change)), form(Norm((F,))), None)
    assert found.verdict == "unknown" and "invalid" in found.reason


# The slope is 1 up to x = 1, and −1 from there.
TENT = spline([[0, 1, 2]], [0, 1, 0], degree=1)


@pytest.mark.parametrize(
    ("left", "ends", "verdict"),
    [
        (form(at(order=1), constant="-x / 2"), (0, 1), "proved"),
        (form((-1, at(order=1)), constant="-x / 4"), (1, 2), "proved"),
        (form(at(order=1), constant="-x / 2"), (0, np.nextafter(1, 2)), "violated"),
        (form(at("2 - x", order=1)), (1, 2), "proved"),
        (form(at("x + 0.1", order=1), constant=1.5), (0, 1.5), "proved"),
        (form(at(order=1), constant="-2 * x"), (0, 1), "violated"),
        (form(at(), constant=3.5), (-3, 5), "proved"),
        (form(at(), constant="2.5 + 0 * x"), (-3, 4), "violated"),
        (form(at(order=2)), (0, 2), "unknown"),
    ],
)
def test_a_region_reads_its_own_side_of_a_corner_and_the_end_lines_go_on(left, ends, verdict):
    found = check(TENT, left, region(ends))
    assert found.verdict == verdict
    if left.constant == form(constant="-2 * x").constant:
        assert found.witness["x"] < 1 and found.amount == pytest.approx(1)


def test_an_integral_over_a_cut_is_exact_across_knots():
    # This is max(x − 1/2, 0), whose integral under x + z ≤ 1 is 1/48.
    ramp = spline([[0, 0.5, 1], [0, 0.3, 1]], np.outer([0, 0, 0.5], np.ones(3)), degree=1)
    triangle = region(((0, 0), (1, 1), "1 - x - z"))
    area = Aggregate("integral", triangle, form(at(order=(0, 0))))
    assert check(ramp, form(area, constant=-1 / 48), None, "==", budget=2000).verdict == "proved"
    whole = Aggregate("integral", SQUARE, form(at(order=(0, 0))))
    assert check(ramp, form(whole, constant=-1 / 8), None, "==").verdict == "proved"


@pytest.mark.parametrize("knot", [0.5, 0.7, 0.5 + 1e-12])
def test_an_integral_over_a_disc_is_exact_across_knots(knot):
    # This is the integral of a ramp that starts at the distance d from the disc's centre.
    r, d = 0.375, knot - 0.5
    h = np.sqrt(r**2 - d**2)
    expected = 2 / 3 * h**3 - d * (r**2 * np.arccos(d / r) - d * h)
    ramps = np.add.outer([0, 0, 0, 1 - knot], [0, 0, 0, 2 * (1 - knot)])
    fitted = spline([[0, 0.2, knot, 1], [0, 0.3, knot, 1]], ramps, degree=1)
    disc = region(((0.125, 0.125), (0.875, 0.875), "0.375**2 - (x - 0.5)**2 - (z - 0.5)**2"))
    area = Aggregate("integral", disc, form(at(order=(0, 0))))
    found = check(fitted, form(area, constant=-3 * expected), None, "==", budget=5000)
    assert found.verdict == "proved" and found.residual < 1e-12


@pytest.mark.parametrize("where", ["ball((0.5, 0.4), 0.35)", "[0, 1]^2 where x + 2 * z <= 1.3"])
def test_a_fit_meets_an_integral_over_a_cut(where):
    x, z = np.random.default_rng(0).uniform(size=(2, 60))
    text = "function f(x, z) kernel spline(knots = 4); fit y ~ f(x, z) ridge 1e-7"
    data = {"x": x, "z": z, "y": np.sin(7 * x) * np.cos(6 * z)}
    assert solve(f"{text}; integral(f, {where}) == 0.1", data).certificate.proved
