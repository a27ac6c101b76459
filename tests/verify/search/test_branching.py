"""Verdicts on constraints that must hold on a whole region."""

import math
from dataclasses import replace

import numpy as np
import pytest

from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Variable
from shapedsl.model.kernels import KernelProduct, KernelSum, Linear, Polynomial
from shapedsl.model.regions import Rows
from tests import oracle
from tests.verify.cases import (
    SQUARE,
    UNIT,
    F,
    G,
    at,
    check,
    expansion,
    form,
    gaussian,
    line,
    matern,
    of_formula,
    periodic,
    region,
    setting,
    users,
)
from tests.verify.random_cases import KERNELS, PLANAR_KERNELS, compare, random_case


def interpolant(kernel, centres, values, ridge):
    """A fit whose coefficients cancel heavily."""
    columns = [oracle.derivatives(expansion(kernel, [c], [1]), centres) for c in centres]
    gram = np.array(columns, dtype=float) + ridge * np.eye(len(centres))
    return expansion(kernel, centres, np.linalg.solve(gram, values))


def parabola(root):
    """(x − root)², exactly for a short root: (1 + x)² less a line."""
    return expansion(Polynomial((0,), 2), [1], [1], constant=root**2 - 1, slopes=-2 - 2 * root)


@pytest.mark.parametrize("seed", range(2 * len(KERNELS | PLANAR_KERNELS)))
def test_random_parts_agree_with_the_oracle(seed):
    lift = (1e-6, -1e-3, 0.05)[seed % 3]
    found = compare(*random_case(seed), lift)
    if lift < 0:
        assert found.verdict == "violated"
        assert found.amount == pytest.approx(-lift, rel=0.01)
    else:
        assert of_formula(found) == "proved"
        assert found.margin > 0.9 * lift


@pytest.mark.parametrize("kernel", [gaussian(1e-8), matern(2.5, 1e-8), users("exp(-dist * 1e8)")])
def test_finds_a_dip_narrower_than_a_millionth_of_the_region(kernel):
    found = check(expansion(kernel, [0.6180339], [-1.5], constant=1), form(at()))
    assert found.verdict == "violated"
    assert found.witness["x"] == pytest.approx(0.6180339, abs=1e-8)
    assert found.amount == pytest.approx(0.5, rel=1e-3)
    assert found.margin <= -0.5


def test_finds_a_shallow_dip_of_a_smooth_function():
    # The function is below zero only within 3.2e-7 of 0.375, and by 1e-13·1e6 at most.
    found = check(line(), form(at(), constant="1e6 * (x - 0.3751)**2 - 1e-7"), region((0, 1)))
    assert found.verdict == "violated"
    assert found.witness["x"] == pytest.approx(0.3751, abs=4e-7)


@pytest.mark.parametrize(
    ("kernel", "ridge"),
    [(gaussian(0.3), 1e-13), (matern(3.5, 3), 1e-13), (users("1 / (1 + dist**2)"), 1e-13)],
)
def test_notices_one_altered_coefficient_among_large_ones(kernel, ridge):
    x = np.linspace(0, 1, 25)
    fitted = interpolant(kernel, x, np.sin(5 * x) + 1e-4 * np.cos(700 * x), ridge)
    assert abs(fitted.coefficients).max() > 1e7
    part = Part(form(at()), ">=", UNIT)
    lifted = replace(fitted, constant=1e-8 - float(oracle.minimum(part, *setting(fitted))[0]))
    assert 0 < check(lifted, part.form).margin < 1.1e-8
    altered = fitted.coefficients.copy()
    altered[23] -= 1e-6
    assert check(replace(lifted, coefficients=altered), part.form).verdict == "violated"


@pytest.mark.parametrize("kernel", [gaussian(0.3), matern(2.5, 0.3), periodic(2, 1)])
@pytest.mark.parametrize(("lift", "verdict"), [(1e-6, "proved"), (-1e-6, "violated")])
def test_coefficients_of_1e12_that_cancel(kernel, lift, verdict):
    fitted = expansion(kernel, [0.5, 0.5 + 1e-12], [1e12, -1e12])
    found = compare(*setting(fitted), Part(form(at()), ">=", UNIT), lift)
    assert of_formula(found) == verdict
    # Doubles lose about 1e-4 of such a sum, which is more than the lift.
    assert found.verdict != "proved"


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("field", ["coefficients", "centres", "slopes", "constant", "kernel"])
def test_numbers_that_are_not_finite_are_never_proved(field, bad):
    fitted = expansion(gaussian(1), [0.5], [1], constant=5)
    broken = gaussian(bad) if field == "kernel" else getattr(fitted, field) * 0 + bad
    found = check(replace(fitted, **{field: broken}), form(at()))
    assert (found.verdict, found.margin) == ("unknown", -math.inf)
    assert "f " in found.reason


def test_overflow_is_never_proved():
    fitted = expansion(gaussian(1e-3), [0.5, 0.5001], [1e308, -1.7e308])
    assert check(fitted, form(at(order=2)), budget=50_000).verdict != "proved"


def test_a_small_budget_gives_unknown_with_a_valid_margin():
    left = form(at(), constant=1e-8)
    assert check(parabola(0.3125 + 2**-20), left).verdict == "proved"
    for budget in (1, 40):
        found = check(parabola(0.3125 + 2**-20), left, budget=budget)
        assert found.verdict == "unknown"
        assert f"budget of {budget} cells" in found.reason
        assert found.margin < 0


def test_touching_is_proved_through_the_tolerance_alone():
    for fitted in (parabola(0.3125 + 2**-20), line(0, 1)):
        found = check(fitted, form(at()))
        assert found.verdict == "proved"
        assert -found.tolerance <= found.margin <= 0
        assert check(fitted, form(at(), constant=-2 * found.tolerance)).verdict == "violated"


@pytest.mark.parametrize(
    ("kernel", "orders", "order"),
    [
        (matern(0.5, 1), [0], 1),
        (matern(0.5, 1), [0], 2),
        (matern(1.5, 1), [1], 2),
        (matern(0.5, 1), [1], 0),
        (users("exp(-dist)"), [0], 2),
        (users("min(a, b)"), [0], 2),
        (KernelProduct((matern(0.5, 1), gaussian(9))), [0], 2),
        (KernelSum((matern(0.5, 1), gaussian(9))), [0], 2),
    ],
)
def test_a_kink_between_cells_is_not_proved(kernel, orders, order):
    """Each piece obeys the bound, and only the kink at the centre does not."""
    fitted, left = expansion(kernel, [0.5], [1], orders), form(at(order=order), constant=100)
    found = check(fitted, left)
    assert found.verdict == "unknown"
    assert "too rough" in found.reason
    for side in ((0, 0.4), (0.6, 1)):
        assert check(fitted, left, region(side)).verdict == "proved"


def test_other_kinks_in_a_kernel_are_not_proved():
    fitted = expansion(users("abs(a - 0.3) * abs(b - 0.3)"), [1], [-1])
    assert check(fitted, form(at(order=2))).verdict == "unknown"
    assert check(fitted, form(at(), constant=0.5)).verdict == "proved"
    cone = expansion(matern(0.5, (1, 1)), [[0.3, 0.4]], [1])
    assert check(cone, form(at(order=(1, 0)), constant=9), SQUARE).verdict == "unknown"


def test_a_kink_of_rounding_size_counts_once_the_coefficients_magnify_it():
    kernel, left = KERNELS["rounded"][0], form(at(order=4), constant=1e18)
    assert check(expansion(kernel, [0.5, 0.6], [1, -1]), left).verdict == "proved"
    assert check(expansion(kernel, [0.5, 0.5 + 1e-12], [1e12, -1e12]), left).verdict == "unknown"


@pytest.mark.parametrize(
    ("fitted", "left", "least"),
    [
        (line(0, 0.5), form((-1, at()), constant="sqrt(x)"), 0),
        (line(0, 1.25), form((-1, at()), constant="sqrt(x)"), -0.25),
        (line(0, 0.5), form(at(), constant="-sqrt(x)"), -0.5),
        (line(1, -1), form((-1, at()), constant="sqrt(1 - x**2)"), 0),
        (line(0.7), form(at(), constant="-abs(x - 0.3)"), 0),
        (line(), form((-1, at()), constant="abs(x - 0.3) - 1e-6"), -1e-6),
        (parabola(0), form(("x", at(order=1)), (-2, at()), constant=0.25), 0.25),
        (parabola(0.75), form(at("x + 1"), (-1, at())), -0.5),
        (parabola(0.25), form(at(1), (-1, at())), 0),
        (parabola(0.75), form(at(1), (-1, at())), -0.5),
    ],
)
def test_least_values_known_in_closed_form(fitted, left, least):
    found = check(fitted, left)
    assert found.verdict == ("violated" if least < 0 else "proved")
    assert found.margin <= least + 1e-16
    assert found.margin == pytest.approx(least, rel=0.03, abs=2e-9)


@pytest.mark.parametrize(
    "left",
    [
        form(at(), constant="0.01 * log(x - 0.5)"),
        form(at(), constant="sqrt((x - 0.3)**2 - 1e-8)"),
        form(at(), ("sqrt(-1 - x)", at(order=2))),
        form(at(), constant="sin(log(x))"),
        form(at(), constant="1 / (3 * x - 1)**2"),
    ],
)
def test_an_undefined_formula_is_unknown(left):
    found = check(line(5), left)
    assert found.verdict == "unknown"
    assert "undefined" in found.reason


def test_variables_aggregates_and_other_functions_in_a_region():
    b, mean = Variable("b"), Aggregate("mean", Rows("data"), form(at("X", member=G)))
    left = form(at(), (-1, at(member=G)), ("x", b), mean)
    functions = {F: parabola(0), G: line(0, 3)}
    # x² − 3x + 2x + 0.75 has its least value, 0.5, at x = 0.5.
    found = check(functions, left, variables={b: 2.0}, columns={"X": [0, 0.5]})
    assert 0.48 < found.margin <= 0.5
    assert check(functions, left, columns={"X": [0]}).reason == "the fit has no finite value for b"


def test_unions_compare_nothing_across_gaps_and_include_flat_boxes():
    bump = expansion(gaussian((0.05, 0.05)), [[0.5, 0.5]], [-2], constant=1)
    left, sides = form(at(order=(0, 0))), [((0, 0), (0.4, 1)), ((0.6, 0), (1, 1))]
    assert check(bump, left, region(*sides)).verdict == "proved"
    for flat in (((0.5, 0), (0.5, 1)), ((0.5, 0.5), (0.5, 0.5))):
        found = check(bump, left, region(*sides, flat))
        assert found.witness == pytest.approx({"x": 0.5, "z": 0.5}, abs=1e-3)


def test_an_identity_on_a_region_is_bounded_from_both_sides():
    left = form(at(), at(member=G), constant=-1)
    shares = {
        F: expansion(gaussian(0.3), [0.2], [1]),
        G: expansion(gaussian(0.3), [0.2], [-1], constant=1),
    }
    assert check(shares, left, relation="==").verdict == "proved"
    found = check({**shares, G: line(1)}, left, relation="==")
    assert found.amount == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("arity", [2, 3, 4])
@pytest.mark.parametrize("lift", [1e-7, -1e-7])
def test_an_interior_contact_in_several_arguments(arity, lift):
    # The slope of a bump along the first axis is least, −e^(−1/2)/ℓ, a bandwidth past its centre.
    bump = expansion(gaussian([0.5] * arity), [[0.21] + [0.43] * (arity - 1)], [1])
    left = form(at(order=np.eye(arity, dtype=int)[0]), constant=2 * math.exp(-0.5) + lift)
    found = check(bump, left, region(([0] * arity, [1] * arity)))
    assert found.verdict == ("proved" if lift > 0 else "violated")
    assert found.margin <= lift + 1e-15
    assert found.margin == pytest.approx(lift, rel=0.05)


def test_a_contact_along_a_whole_curve():
    # (1 + x + z)² less a plane is (x + z − 1)².
    valley = expansion(Polynomial((0, 1), 2), [[1, 1]], [1], slopes=[-4, -4])
    assert 0 <= check(valley, form(at(order=(0, 0)), constant=1e-8), SQUARE).margin <= 1e-8


@pytest.mark.parametrize(
    "build", [gaussian, lambda h: matern(2.5, h), lambda h: users(f"1 / (1 + (dist / {h})**2)")]
)
@pytest.mark.parametrize(
    ("stretch", "shift", "gain"), [(1e6, 0, 1e-6), (1e-6, 0, 1e6), (1e-6, 0, 1e-6), (1, 1e9, 1)]
)
def test_verdicts_do_not_depend_on_units(build, stretch, shift, gain):
    def verdict(stretch, shift, gain, bound):
        centres = np.array([0.125, 0.375, 0.75]) * stretch + shift
        weights = np.array([1, -2, 0.25 * stretch]) * gain
        fitted = expansion(build(0.25 * stretch), centres, weights, [0, 0, 1])
        unit = gain / stretch
        left = form(at(order=1), constant=bound * unit)
        found = check(fitted, left, region((shift, shift + stretch)))
        return found.verdict, found.margin / unit, found.tolerance / unit

    fitted = expansion(build(0.25), [0.125, 0.375, 0.75], [1, -2, 0.25], [0, 0, 1])
    least = float(oracle.minimum(Part(form(at(order=1)), ">=", UNIT), *setting(fitted))[0])
    for lift, expected in ((1e-7, "proved"), (-1e-7, "violated")):
        found = verdict(stretch, shift, gain, lift - least)
        assert found[0] == expected
        assert found[1] == pytest.approx(lift, rel=0.03)
        assert found[2] == pytest.approx(verdict(1, 0, 1, lift - least)[2], rel=1e-3)


def test_a_pinned_end_far_from_the_origin():
    fitted = expansion(Linear((0,)), [1], [1], constant=-1e9)
    rising = replace(line(0, 1), origin=np.array([1e9]))
    assert check(rising, form(at()), region((1e9, 1e9 + 1))).verdict == "proved"
    assert check(fitted, form(at(), constant=0.5), region((1e9, 1e9 + 1))).verdict == "proved"
    assert check(line(1e9, 1), form(at(), constant=-1e9), spread=1).verdict == "proved"


@pytest.mark.parametrize("kink", ["abs(x - 0.3)", "x**1.5 + x"])
def test_a_contact_on_a_line_where_a_formula_is_not_smooth(kink):
    left = form(at("z", order=0), constant=f"{kink} + 1e-8")
    found = check(parabola(0.3125 + 2**-20), left, SQUARE, budget=100_000)
    assert 0 <= found.margin <= 1e-8
