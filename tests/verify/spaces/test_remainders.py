"""Models of kernel expansions, on inputs where one remainder alone keeps the truth in.

A low accuracy or a wide ball makes a term decisive that rounding would otherwise hide.
benchmarks/fuzz_verifier.py removes each term, and expects a test to fail.
"""

import itertools
import math
from fractions import Fraction
from types import SimpleNamespace

import mpmath as mp
import numpy as np
import pytest
from flint import arb

from shapedsl.model.formulas import Number
from shapedsl.model.kernels import KernelProduct, ScaledKernel
from shapedsl.verify.arithmetic import Balls, Interval, Patches, Polynomials, Spans
from shapedsl.verify.arithmetic.jets import Jet, Truncation
from shapedsl.verify.spaces import control
from shapedsl.verify.spaces.control import EnclosedTrajectory
from shapedsl.verify.spaces.kernel import isotropic, radial
from shapedsl.verify.spaces.kernel import matern as matern_module
from shapedsl.verify.spaces.kernel.expansion import EnclosedExpansion
from shapedsl.verify.spaces.kernel.pairs import Pairs, find_seams
from tests import oracle
from tests.verify.cases import F, expansion, formula, gaussian, matern, system
from tests.verify.exact import SPECK, allows, ball, between, ends, exact, fraction, holds, model

pytestmark = pytest.mark.usefixtures("arithmetic")


def summand(fitted):
    return EnclosedExpansion(F, fitted).summands[0]


def cell(lower, upper):
    corners = (np.array(corner, float, ndmin=1)[:, None] for corner in (lower, upper))
    return Patches(tuple(map(Spans.between, *corners)))


def point(*balls):
    return Patches(tuple(Spans(each, each) for each in balls))


def truth(fitted, x, order=None):
    return fraction(oracle.derivative(fitted, x, order))


def assert_held(fitted, lower, upper, order, accuracy, enclosure=None, places=(-1, 0, 1)):
    """Check the model of one cell on a grid that includes its corners."""
    found = (enclosure or summand(fitted)).models(cell(lower, upper), order, accuracy)
    sides = [*zip(np.atleast_1d(lower).tolist(), np.atleast_1d(upper).tolist(), strict=True)]
    for t in itertools.product(*(places if a < b else (0,) for a, b in sides)):
        x = [a + (mp.mpf(b) - a) * (s + 1) / 2 for (a, b), s in zip(sides, t, strict=True)]
        assert allows(found, truth(fitted, x, order), *t)


@pytest.mark.parametrize("accuracy", [1e9, 1e-1, 1e-4, 0.0])
@pytest.mark.parametrize(("own", "order"), [(0, 0), (5, 0), (0, 5)])
@pytest.mark.parametrize(("lower", "upper"), [(-0.1, 0.1), (0.9, 1.1), (0, 6), (3, 3)])
def test_a_gaussian_series_may_be_cut_anywhere(lower, upper, own, order, accuracy):
    assert_held(expansion(gaussian(1), [0], [1], [own]), lower, upper, (order,), accuracy)


@pytest.mark.parametrize("widths", [(0.2, 1e-6), (1e-6, 0.2)])
def test_the_remainder_of_each_axis_of_a_gaussian_counts(widths):
    fitted = expansion(gaussian((1, 1)), [[0, 0]], [1])
    assert_held(fitted, (1, 1), 1 + np.array(widths), (0, 0), 1e9)


def test_the_remainders_of_a_gaussians_axes_compound():
    """With the sharpest bound and shares, a product of tangents errs by more than both do."""
    fitted = expansion(gaussian((1, 1)), [[0, 0]], [1])
    top, tangent = math.exp(-(0.25**2) / 2), math.exp(-(0.5**2) / 2) * (1 + 0.5 * 0.25)
    sharp = summand(fitted)
    sharp._bound = lambda *_: np.array([top**2 + 1e-9])
    sharp._cut = lambda *_: (2, np.array([tangent / top - 1 + 1e-9]))
    assert_held(fitted, (0.25, 0.25), (0.75, 0.75), (0, 0), 1.0, sharp)


def test_a_gaussian_that_underflows_is_not_taken_for_zero():
    fitted = expansion(gaussian(1), [0], [1e-300])
    assert_held(fitted, 30, 31, (0,), 0.0)
    # Far away along six axes, and at the peak of the 40th derivative, 39!!, along five more.
    far, order = [23.0] * 6 + [0.0] * 5, (0,) * 6 + (40,) * 5
    bound = summand(expansion(gaussian([1] * 11), [[0] * 11], [1e300]))._bound(
        cell(far, far), order
    )
    assert bound.item() >= 1e300 * mp.exp(-6 * 23**2 / 2) * mp.fac2(39) ** 5
    # exp(−x²/2) falls short of its tangent at 0 by a share of about x²/2.
    _, share = summand(fitted)._cut(cell(-1e-200, 1e-200), 0, (0,), np.ones(1), 0.0)
    assert share.item() > 0


@pytest.mark.parametrize("accuracy", [1e9, 1e-2, 1e-6, 0.0])
@pytest.mark.parametrize(("nu", "order"), [(0.5, 0), (1.5, 2), (2.5, 0)])
@pytest.mark.parametrize(
    ("lower", "upper"), [(0, 1), (2, 2.5), (-0.01, 0.5), (-0.01, 0.001), (0, 40)]
)
def test_a_matern_series_may_be_cut_anywhere(lower, upper, nu, order, accuracy):
    assert_held(expansion(matern(nu, 1), [0], [1]), lower, upper, (order,), accuracy)


@pytest.mark.parametrize("width", [0.01, 1.0])
def test_a_centre_inside_a_span_is_allowed_for(width):
    """Left of its centre the kernel is exp(x), which is 2·sinh(x) too high on the right."""
    found = summand(expansion(matern(0.5, 1), [0], [1]))
    spans = cell(-width / 1000, width).spans[0]
    assert found._overrun(spans, 0).item() >= 2 * mp.sinh(width)
    values = found.values(point(ball(width / 2, 0.501 * width)), (0,), Interval)
    assert holds(values, [mp.exp(-width)])


@pytest.mark.parametrize(
    ("sizes", "reach"),
    [([1, 2, 3], 0.5), ([0, 1e-200], 1e-200), ([1e-16] * 200 + [1], 1.0)],
)
def test_a_polynomial_times_an_exponential_is_bounded_where_its_terms_agree(sizes, reach):
    signed = Interval.of((np.array(sizes) * (-1.0) ** np.arange(len(sizes)))[:, None])
    greatest = mp.exp(reach) * sum(c * mp.mpf(reach) ** n for n, c in enumerate(sizes))
    assert matern_module._bound([signed], np.array([reach])).item() >= greatest


def cubic_tail():
    """z³·exp(−z) for z > 0, from four derivatives of a kernel at one centre."""
    shapes = [np.array(radial.matern_polynomial(3, n), float) * (-1) ** n for n in range(4)]
    weights = np.linalg.solve(np.transpose(shapes), [0, 0, 0, 1])
    return expansion(matern(3.5, 7**0.5), [0] * 4, weights, range(4))


@pytest.mark.parametrize(
    ("fitted", "lower", "x", "upper"),
    [
        (expansion(matern(0.5, 1), [0], [1e-300]), 200, 200, 300),
        (expansion(matern(0.5, 1), [0], [1]), 0, 0, 50),
        (cubic_tail(), 6, 6, 50),
        # The terms cancel left of the centres, but not between them.
        (expansion(matern(0.5, 1), [0, 1], [1, -math.e]), -1, 1, 2),
    ],
)
def test_the_decay_of_a_matern_kernel_bounds_it_on_a_wide_cell(fitted, lower, x, upper):
    bound = summand(fitted)._decayed(cell(lower, upper).spans[0], 0)
    assert abs(truth(fitted, x)) <= bound.item()


def radial_case(nu, *weights):
    return expansion(matern(nu, (1, 1)), np.zeros((len(weights), 2)), weights)


@pytest.mark.parametrize(("nu", "order"), [(0.5, (0, 0)), (1.5, (1, 0)), (1.5, (0, 0))])
@pytest.mark.parametrize(("lower", "upper"), [(-0.1, 0.1), (0, 0.5), (0.3, 1), (1, 9), (601, 602)])
def test_a_radial_series_holds_along_a_ray(lower, upper, nu, order):
    assert_held(radial_case(nu, 1), (lower, 0), (upper, 0), order, math.inf)


def test_a_radial_model_holds_wherever_its_corners_lie_in_their_balls():
    fitted, zero = radial_case(0.5, 1), ball(0)
    found = summand(fitted).models(point(ball(2, 0.25), zero), (0, 0), math.inf)
    assert allows(found, truth(fitted, (1.75, 0)), 0, 0)
    patches = Patches((Spans(ball(2, 2**-20), ball(2 + 2**-8)), Spans(zero, zero)))
    found = summand(fitted).models(patches, (0, 0), math.inf)
    assert allows(found, truth(fitted, (2 - 2**-20, 0)), -1, 0)


def test_a_radial_model_holds_for_any_rate_in_its_ball():
    fitted = radial_case(2.5, 1)
    blurred = summand(fitted)
    blurred.rates = blurred.rates * ball(1.0009, 0.001)
    assert_held(fitted, (0, 0), (0, 0), (2, 0), math.inf, blurred)


def test_a_radial_slope_vanishes_at_its_centre():
    found = summand(radial_case(2.5, 1)).models(cell((0, 0), (0, 0)), (1, 0), math.inf)
    assert allows(found, 0, 0, 0)


@pytest.mark.parametrize("count", [0, 2000])
@pytest.mark.parametrize("x", [0.0, 1e-3])
def test_a_radial_sum_covers_its_rounding_in_any_order(monkeypatch, count, x):
    def one_by_one(terms, _):
        return terms.cumsum()[-1:]

    plain = SimpleNamespace(**vars(np) | {"add": SimpleNamespace(reduceat=one_by_one)})
    monkeypatch.setattr(isotropic, "np", plain)
    for weight in np.random.default_rng(1).uniform(1, 2, 1 if count else 30):
        # Each small weight is lost beside the large one.
        fitted = radial_case(0.5, weight, *[1e-16] * count)
        found = summand(fitted).models(cell((x, 0), (x, 0)), (0, 0), math.inf)
        assert allows(found, exact(fitted.coefficients).sum() * fraction(mp.exp(-x)), 0, 0)


def test_a_radial_kernel_that_underflows_is_not_taken_for_zero():
    assert_held(radial_case(0.5, 1e-300), (200, 0), (201, 0), (0, 0), math.inf)


@pytest.mark.parametrize(("degree", "order"), [(0, 0), (0, 2), (1, 1), (1, 4), (2, 0), (2, 3)])
@pytest.mark.parametrize("r", [0.01, 3.0])
def test_radial_derivatives_are_bounded_along_and_across_a_ray(degree, order, r):
    fitted = expansion(matern(degree + 0.5, [(2 * degree + 1) ** 0.5] * 2), [[0, 0]], [1])
    bound = isotropic._Bounds(degree, np.array([0.999 * r]), np.array([1.001 * r]))(order).item()
    assert all(abs(truth(fitted, (r, 0), n)) <= bound for n in ((order, 0), (0, order)))


@pytest.mark.parametrize(("unit", "width"), [(1, 0), (1e-120, 0), (1, 0.5)])
def test_a_composed_series_holds_that_of_the_upper_ends(unit, width):
    random = np.random.default_rng(0)
    # The terms of t² cancel: s₁·b + s₂·a² is about zero.
    a, s1, s2 = random.uniform(1, 2, (3, 1, 50)) * unit
    b = -s2 / s1 * a * a if not width else a

    def wide(top):
        return Interval(top - width, top)

    inner = Jet(Truncation([(2,)]), {(0,): wide(a), (1,): wide(a), (2,): wide(b)})
    found = radial._compose([wide(s1), wide(s1), wide(s2)], inner).term((2,))
    assert holds(found, (exact(s1) * exact(b) + exact(s2) * exact(a) ** 2)[0])


def test_a_composed_series_may_lose_every_small_term():
    # The term of t⁴⁰ in s + c·s², where s = t + t² + …, is 1 + 39·c.
    series = [Interval.of(np.full((1, 1), c)) for c in (0, 1, 1e-16, *[0] * 38)]
    inner = Jet(Truncation([(40,)]), {(n,): series[1] for n in range(41)})
    assert holds(radial._compose(series, inner).term((40,)), [1 + 39 * Fraction(1e-16)])


def near_origin(text, smoothness, place, top, slope=1.0):
    """The Taylor coefficient at `top` of a profile of |place + slope·t|."""
    truncation = Truncation([top])
    offsets = [Jet.line(truncation, Interval.of([x]), {j: slope}) for j, x in enumerate(place)]
    square = sum((offset.square() for offset in offsets[1:]), offsets[0].square())
    profile = radial.FormulaProfile(formula(text), smoothness)
    return radial._near_origin(profile, square, offsets)[top]


@pytest.mark.parametrize("n", range(4))
@pytest.mark.parametrize("rate", [-5, 5])
def test_the_odd_part_of_a_profile_is_bounded_near_the_origin(n, rate):
    found = near_origin(f"dist**3 * exp({rate} * dist)", 2, [0.1], (n,), slope=4.0)
    series = mp.taylor(lambda t: (0.1 + 4 * t) ** 3 * mp.exp(rate * (0.1 + 4 * t)), 0, n)
    assert holds(found, series[n:])


def test_a_mixed_derivative_near_the_origin_counts_each_ordering():
    # At |x| = 1, ∂₁…∂₆ |x|³³ is 33·31·…·23 times x₁·…·x₆.
    found = near_origin("dist**33", 32, [6**-0.5] * 6, (1,) * 6)
    assert holds(found, [math.prod(range(23, 35, 2)) / 6**3])


@pytest.mark.parametrize("power", [3, 5])
def test_the_majorant_allows_each_factor_of_a_power_its_worst_direction(power):
    directions = [
        mp.taylor(lambda t, c=cosine: mp.sqrt(1 + 2 * c * t + t * t), 0, power)
        for cosine in np.linspace(0, 1, 9).tolist()
    ]
    worst = np.abs(np.array(directions, float)).max(axis=0)
    terms = np.polynomial.polynomial.polypow(worst, power)[: power + 1]
    assert (terms <= np.array(radial.majorant(power), float) + 1e-12).all()


def test_a_jet_across_a_seam_has_no_derivative_that_is_unbounded_there():
    kernel, centres = matern(0.5, 1), np.zeros((1, 1))
    spans, seams = cell(-1, 1).spans, find_seams(kernel, centres)
    jet = Pairs(spans, centres, True, Truncation([(2, 0)]), Interval, seams).jet(kernel)
    assert holds(jet.term((1, 0)), [-1]) and holds(jet.term((1, 0)), [1])
    assert not jet.term((2, 0)).is_finite().any()


@pytest.mark.parametrize(("lower", "upper"), [(-0.3, 0.1), (-0.1, 0.3), (-0.001, 0.003)])
@pytest.mark.parametrize("nu", [0.5, 1.5])
def test_a_product_of_kernels_is_held_across_its_seam(nu, lower, upper):
    fitted = expansion(KernelProduct((matern(nu, 1), gaussian(9))), [0], [1])
    assert_held(fitted, lower, upper, (0,), 1e-9)


def test_a_kernels_factor_need_not_be_a_double():
    kernel = ScaledKernel(Number(1e-160), ScaledKernel(Number(1e-160), gaussian(1)))
    fitted = expansion(kernel, [0], [1e200])
    assert_held(fitted, 0, 0, (0,), 0.0, EnclosedExpansion(F, fitted))


def test_a_table_of_values_holds_each_point_or_is_refused():
    function = EnclosedExpansion(F, expansion(gaussian(1), [0], [1]))
    x = np.linspace(0, 1, 300)
    found = function._tabulated(Patches.between(x[:, None], x[:, None]), (0,), 1e-6)
    assert holds(found, (mp.exp(-(mp.mpf(each) ** 2) / 2) for each in x))
    # A model says nothing beyond its cell, where half of this point may lie.
    blurred = Balls([*map(arb, x), arb(0.5, 1e-12)])
    assert function._tabulated(point(blurred), (0,), 1e-6) is None


@pytest.mark.parametrize("time", [0.0, 0.25, 0.9])
def test_a_trajectorys_series_may_be_cut_anywhere(monkeypatch, time):
    monkeypatch.setattr(control, "_POWERS", 0)
    # x′ = x from x(0) = 1.
    path = EnclosedTrajectory(F, expansion(system([[1]], [[0]], end=0.9), [[0, 0]], [1]))
    found = path.values(cell((time, 0), (time, 0)), (0, 0), Interval)
    assert holds(found, [mp.exp(time)])
    assert_held_in_time(path, time, time, mp.exp)


def assert_held_in_time(path, start, end, state):
    found = path.models(cell((start, 0), (end, 0)), (0, 0), 0.0)
    for t, time in ((-1, start), (1, end)):
        assert allows(found, fraction(mp.mpf(state(time))), t, 0)


def test_a_trajectory_is_held_across_its_nodes():
    # x′ = u from x(0) = 1, with u = 1 before t = 1/2 and −1 from then on.
    path = EnclosedTrajectory(F, expansion(system([[0]], [[1]]), [[0.5, 0], [1, 0]], [2, -1]))
    assert_held_in_time(path, 0.375, 0.875, lambda time: 1.5 - abs(time - 0.5))


@pytest.mark.parametrize(("height", "error"), [(1, 0), (0, 1), (1, SPECK)])
def test_a_range_over_several_gaps_holds_those_between(height, error):
    path = EnclosedTrajectory(F, expansion(system([[0]], [[1]], end=4), [[1, 0], [3, 0]], [1, 1]))
    series = Polynomials.concatenate([model([0]), model([height], error), model([0]), model([0])])
    assert holds(path._range(series, between([0.5], [3.5])), [height + Fraction(error)])


def test_gaps_whose_widths_round_alike_keep_their_own_flows():
    # x′ = u from x = 2 just after t = 0, with u = 2 before t = 1 and 1 from then on.
    path = EnclosedTrajectory(
        F, expansion(system([[0]], [[1]], start=SPECK, end=2), [[1, 0], [2, 0]], [1, 1])
    )
    low, high = ends(path.states.entries[0, -1])
    assert low <= 5 - 2 * Fraction(SPECK) <= high
