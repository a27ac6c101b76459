"""Plain shapes of splines are decided exactly, unless the model leaves them no room."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Member
from shapedsl.verify import certify
from tests import oracle
from tests.harness import estimate_of, noisy, solve
from tests.verify import splines
from tests.verify.cases import (
    SQUARE,
    UNIT,
    F,
    G,
    at,
    check,
    form,
    hessian,
    matrix,
    region,
    setting,
    spline,
)

KNOTS = [0, 2.0**-50, 1e-9, 0.25, 0.25, 0.7, 1]
RISING, CONVEX = form(at(order=1)), form(at(order=2))


def moved(fitted, place, value):
    coefficients = fitted.coefficients.copy()
    coefficients[place] = value
    return replace(fitted, coefficients=coefficients)


def nudged(fitted, place, direction):
    return moved(fitted, place, np.nextafter(fitted.coefficients[place], direction * np.inf))


def is_exact(found):
    return found.verdict == "proved" and found.tolerance == 0 <= found.margin


def is_rejected(found):
    return found.verdict == "violated" and found.tolerance == 0 > found.margin


def least_of_quadratic(fitted, order):
    """The exact least value of a derivative of degree 2 or less, from three values on each span."""
    found, spans = [], pairwise(splines.exact(np.unique(splines.knots_of(fitted.kernel)[0])))
    points = [[a + (b - a) * Fraction(k, 4)] for a, b in spans for k in (1, 2, 3)]
    for p, q, r in splines.derivatives(fitted, points, (order,), splines.exact).reshape(-1, 3):
        slope, bend = (r - p) / 2, (p + r) / 2 - q
        places = [-2, 2, *([min(max(-slope / bend / 2, -2), 2)] if bend > 0 else [])]
        found += [q + slope * t + bend * t * t for t in places]
    return min(found)


def _between(a, b):
    """The double that is halfway in their order."""
    rank = sum(int(np.sign(x)) * int(np.float64(abs(x)).view(np.int64)) for x in (a, b)) // 2
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


def edge(fitted, place, far, least):
    """The last double of a coefficient, on its way to `far`, that keeps the shape, and the next."""
    good, bad = float(fitted.coefficients[place]), far
    assert least(fitted) >= 0 > least(moved(fitted, place, far))
    while (middle := _between(good, bad)) not in (good, bad):
        good, bad = (middle, bad) if least(moved(fitted, place, middle)) >= 0 else (good, middle)
    return moved(fitted, place, good), moved(fitted, place, bad)


@pytest.mark.parametrize("place", [1, 3, 5])
@pytest.mark.parametrize(("order", "degree"), [(0, 2), (1, 3), (2, 3)])
def test_the_least_change_that_breaks_a_shape_is_rejected(order, degree, place):
    padded = np.pad(KNOTS, degree, "edge")
    sites = np.convolve(padded[1:-1], np.ones(degree) / degree, "valid")
    # Every derivative of 1 + x + x² is positive, and these keep that beside the narrow spans too.
    values = [1 + sites, 1 + np.arange(len(sites)) / 7, np.cumsum(sites) * sites][order]
    fitted = spline([KNOTS], values, degree)
    good, bad = edge(fitted, place, -1e3, lambda own: least_of_quadratic(own, order))
    assert is_exact(check(good, form(at(order=order))))
    assert is_rejected(found := check(bad, form(at(order=order))))
    assert 0 <= found.amount <= -least_of_quadratic(bad, order)


@pytest.mark.parametrize("place", [1, 4])
def test_the_least_change_that_breaks_a_fitted_shape_is_rejected(place):
    text = "function f(x) kernel spline(knots = 6); fit y ~ f(x) ridge 1e-6; f increasing"
    fit = solve(text + "; extrapolate none", noisy(lambda x: x + 0.3 * np.sin(9 * x)))
    estimate = estimate_of(fit)
    pair = edge(estimate.functions[F], place, 1e3, lambda own: least_of_quadratic(own, 1))
    good, bad = (
        certify(fit._record.problem, replace(estimate, functions={F: own})) for own in pair
    )
    assert is_exact(fit.certificate.checks[0]) and is_exact(good.checks[0])
    assert is_rejected(bad.checks[0])


# 9·(x − 1/3)² and 81·(x − 1/3)⁴, whose root is no double.
@pytest.mark.parametrize("coefficients", [[1, -2, 4], [1, -2, 4, -8, 16]])
def test_a_root_that_only_touches_zero_is_decided(coefficients):
    touching = spline([[0, 1]], coefficients, len(coefficients) - 1)
    assert is_exact(check(touching, form(at())))
    assert is_rejected(found := check(nudged(touching, 0, -1), form(at())))
    assert found.witness["x"] == pytest.approx(1 / 3, abs=1e-3)


def test_a_dip_between_two_doubles_is_found():
    touching = spline([[2.0**40, 2.0**40 + 1]], [1, -2, 4], 2)
    assert is_rejected(check(nudged(touching, 0, -1), form(at()), region((2.0**40, 2.0**40 + 1))))


@pytest.mark.parametrize("level", [0.0, 0.1, 1e12])
def test_a_plateau_is_exact_and_its_predictions_leave_it_proved(level):
    flat = spline([KNOTS], level + np.array([0, 0, 0, 0, 0, 0, 0, 0, 1e-3]))
    floor = form(at(), constant=-level)
    assert is_exact(check(flat, RISING)) and is_exact(check(flat, floor))
    assert is_exact(check(flat, floor, region((0, 0.5)), "=="))
    assert 0 < check(flat, RISING).rounding < 1
    for left in (RISING, floor):
        assert is_rejected(check(nudged(flat, 2, -1), left))


def test_a_level_that_is_kept_apart_is_added_exactly():
    # The doubles 0.1 and 0.2 add up to a little more than 0.3, and less than their rounded sum.
    fitted = spline([[0, 1]], [0.2] * 4, constant=0.1)
    assert is_exact(check(fitted, form(at(), constant=-0.3)))
    assert is_rejected(check(fitted, form(at(), constant=-(0.1 + 0.2))))


def test_an_order_is_decided_across_different_knots_and_degrees():
    # Both are 3·x.
    both = {
        F: spline([[0, 0.5, 1]], [0, 0.5, 1.5, 2.5, 3]),
        G: spline([[0, 0.25, 1]], [0, 0.75, 3], 1),
    }
    above = form(at(), (-1, at(member=G)))
    assert is_exact(check(both, above)) and is_exact(check(both, above, relation="=="))
    assert is_rejected(check(both | {G: nudged(both[G], 1, 1)}, above))


@pytest.mark.parametrize("arity", [2, 3])
def test_a_surface_is_decided_on_its_box_and_on_a_face(arity):
    knots = [[0, 0.3, 1], [0, 1e-9, 0.5, 1], [0, 1]][:arity]
    counts = np.indices([len(own) + 1 for own in knots])
    fitted = spline(knots, 0.1 * np.maximum(counts[0] - 1, 0) + counts[1:].sum(axis=0) / 3, 2)
    box, order = region((np.zeros(arity), np.ones(arity))), np.eye(arity, dtype=int)[0]
    broken = nudged(fitted, 2, 1)
    assert is_exact(check(fitted, form(at(order=order)), box))
    assert is_rejected(check(broken, form(at(order=order)), box))
    for x, test in ((0, is_rejected), (0.5, is_exact)):
        face = at(x, *"xz"[: arity - 1][::-1], order=order)
        assert test(check(broken, form(face), region((np.zeros(arity - 1), np.ones(arity - 1)))))


def test_a_surface_that_touches_zero_inside_a_cell_is_never_misjudged():
    def bowl(row):
        return spline([[0, 1], [0, 1]], np.add.outer(row, row), 2)

    value = form(at(order=(0, 0)))
    assert is_exact(check(bowl([1, -1, 1]), value, SQUARE))
    assert is_rejected(check(nudged(bowl([1, -2, 4]), 4, -1), value, SQUARE))
    assert check(bowl([1, -2, 4]), value, SQUARE, budget=20_000).verdict == "unknown"


def test_a_margin_is_close_and_a_large_violation_has_its_worst_point():
    touching = spline([[0, 1]], [1, -2, 4], 2)
    assert 0.245 <= check(touching, form(at(), constant=0.25)).margin <= 0.25
    found = check(touching, form(at(), constant=-2))
    assert found.amount == pytest.approx(2, rel=1e-3)
    assert found.witness["x"] == pytest.approx(1 / 3, abs=0.01)


def test_a_hessian_with_room_needs_no_tolerance():
    bowl = spline([[0, 1], [0, 1]], np.add.outer([1, -2, 4], [1, -2, 4]), 2)
    assert is_exact(check(bowl, hessian(2), SQUARE))


@pytest.mark.parametrize("arity", [2, 3])
def test_a_singular_hessian_is_decided(arity):
    # (x + z + …)² has a Hessian of rank 1, and a quadratic's coefficients are its blossoms.
    counts = np.indices([3] * arity)
    trough = (counts.sum(axis=0) ** 2 - (counts**2).sum(axis=0)) / 4 + (counts == 2).sum(axis=0)
    fitted, box = spline([[0, 1]] * arity, trough, 2), region(([0] * arity, [1] * arity))
    assert is_exact(check(fitted, hessian(arity), box))
    for place, direction in ((-1, -1), (-2, 1)):
        broken = nudged(fitted, place, direction)
        found = check(broken, hessian(arity), box)
        assert is_rejected(found)
        problem, estimate = setting(broken)
        slack = oracle.slack_at_witness(
            matrix(hessian(arity), box), problem, estimate, found.witness
        )
        assert slack <= -found.amount <= 0


def test_a_plateau_on_a_cut_region_is_decided():
    flat = spline([[0, 1], [0, 1]], np.full((3, 3), 0.1), 2)
    floor, triangle = form(at(order=(0, 0)), constant=-0.1), region(((0, 0), (1, 1), "1 - x - z"))
    assert is_exact(check(flat, floor, triangle))
    assert is_rejected(check(nudged(flat, 0, -1), floor, triangle))


def _on(left, low=0, high=1, relation=">="):
    return Part(left, relation, region((low, high)))


def _at(x, constant, relation=">=", member=F):
    return Part(form(at(x, member=member), constant=constant), relation, None)


def _over(upper, lower):
    return Part(form(at(member=upper), (-1, at(member=lower))), ">=", UNIT)


H = Member("h")
CONCAVE, CEILING = form((-1, at(order=2))), form((-1, at()), constant=1)


@pytest.mark.parametrize(
    ("others", "has_room"),
    [
        ([], True),
        ([_on(RISING), _on(form(at())), _on(CEILING)], True),
        ([_on(form(at(order=1), constant=2)), _on(form((-1, at(order=1)), constant=2))], True),
        ([_on(CONCAVE, 0.8, 1)], True),
        ([_at(0.5, 7)], True),
        ([_at(0.5, -0.5, "==", G)], True),
        ([_over(F, G), _over(G, H)], True),
        ([_at(0.5, -0.5, "==")], False),
        ([_at(0.5, -0.5)], False),
        ([_on(CONCAVE, 0.75, 1)], False),
        ([_over(F, G), _at(0.5, -0.5, "==", G)], False),
        ([_over(F, G), _over(G, H), _over(H, F)], False),
        (
            [
                _on(form(at(order=1), constant=-1), 0, 0.1),
                _on(form((-1, at(order=1)), constant=1), 0.9),
            ],
            False,
        ),
        ([_on(form(at(order=1), constant=-1)), _on(form(at())), _on(CEILING)], False),
    ],
)
def test_a_tolerance_is_allowed_only_where_the_model_may_leave_no_room(others, has_room):
    line = spline([[0, 0.5, 1]], [0, 0.25, 0.75, 1], 2)
    shape = Constraint("shape", (_on(CONVEX, 0, 0.75),))

    def verdict(fitted, **softness):
        constraints = (shape, Constraint("others", tuple(others), **softness))
        fit = setting({F: fitted, G: line, H: line}, constraints=constraints)
        return certify(*fit, [shape]).checks[0]

    assert is_exact(verdict(line))
    found = verdict(nudged(line, 1, 1))
    if has_room:
        assert is_rejected(found)
    else:
        assert found.verdict == "proved" and -1e-8 < -found.tolerance < found.margin < 0
    assert verdict(moved(line, 1, 0.25 + 1e-7)).verdict == "violated"
    assert is_rejected(verdict(nudged(line, 1, 1), penalty=form(constant=1).constant))


def test_a_new_claim_gets_the_same_verdict_as_the_model_s_own():
    pins = "; ".join(f"f({x}) == {x}" for x in (0.25, 0.5, 0.75))
    fit = solve(f"function f(x) kernel spline; fit y ~ f(x); f convex; {pins}", noisy(np.square))
    own, claimed = fit.certificate.checks[0], fit.verify("f convex").checks[0]
    assert own.verdict == claimed.verdict == "proved"
    assert math.isclose(own.tolerance, claimed.tolerance)


@pytest.mark.parametrize(("turn", "verdict"), [(1e-14, "proved"), (1e-7, "violated")])
def test_a_narrow_span_may_turn_the_slope_only_by_a_share_of_itself(turn, verdict):
    # The slopes at the knots are 1, 1, 1 − turn and 1 − turn, so the middle span has d2f < 0.
    knots = np.array([0, 1e-9, 2e-9, 1])
    padded = np.pad(knots, 1, "edge")
    rises = (padded[2:] - padded[:-2]) / 2 * [1, 1, 1 - turn, 1 - turn]
    fitted, shape = spline([knots], np.cumsum([0, *rises]), 2), Constraint("c", (_on(CONVEX),))
    pin = Constraint("pin", (_at(0, 0, "=="),))
    found = certify(*setting(fitted, constraints=(shape, pin))).checks[0]
    assert found.verdict == verdict
    assert found.margin == pytest.approx(-turn / 1e-9, rel=0.1)


@pytest.mark.parametrize("pin", ["df(1e-8) == 1e8", "df(1e-8) == 0", "df == 1e9 on [1e-9, 2e-9]"])
def test_a_slope_is_pinned_where_inputs_crowd(pin):
    data = noisy(lambda u: 50 + 10 * u)
    (found,) = solve(
        f"fit y ~ f(x); {pin}", data | {"x": 1e-10 ** (1 - data["x"])}
    ).certificate.checks
    assert found.verdict == "proved" and found.tolerance <= 1
