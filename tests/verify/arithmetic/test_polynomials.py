"""Taylor models, on inputs where one error term alone keeps the truth in.

A model stands for every function within its error, so each result must hold the extreme ones.
benchmarks/fuzz_verifier.py removes each term, and expects a test to fail.
"""

import itertools
import math
import operator
from dataclasses import dataclass
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from shapedsl.model.forms import Nonlinear
from shapedsl.verify.arithmetic import Interval, Polynomials, Spans
from shapedsl.verify.arithmetic.formulas import _sharp_range, formula_models
from shapedsl.verify.arithmetic.jets import real_power
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.arithmetic.taylor import taylor_models
from shapedsl.verify.arithmetic.tensors import Doubled, sum_of_products
from shapedsl.verify.forms.nonlinear import nonlinear_models
from tests.verify.cases import AXES, formula
from tests.verify.exact import (
    GRAIN,
    SPECK,
    allows,
    between,
    exact,
    extremes,
    fraction,
    holds,
    model,
)

pytestmark = pytest.mark.usefixtures("arithmetic")

_RANDOM = np.random.default_rng(0)
# (1 − t²)¹⁰ is near zero at the ends, where its terms sum to 1,024 in size.
_FLAT_ENDS = np.polynomial.polynomial.polypow([1, 0, -1], 10)
MODELS = {
    "rounding": model(_RANDOM.normal(size=7)),
    "cancellation": model(_FLAT_ENDS / 3 + np.eye(21)[1] / 7000),
    "underflow": model(_RANDOM.integers(1, 99, 7) * GRAIN),
    "an error": model([0.5, 0.25], 0.125),
    "an error alone": model([0.0], 0.1),
    "an error that absorbs the rounding": model(_RANDOM.normal(size=7) * SPECK, 1.0),
    "a constant that absorbs the error": model([1.0], SPECK),
}
each_model = pytest.mark.parametrize("models", MODELS.values(), ids=MODELS)


def bernstein_coefficients(powers):
    """By way of the powers of s = (1 + t)/2, in which the coefficients are Σₖ C(i,k)/C(n,k)·aₖ."""
    n = len(powers) - 1
    shifted = [
        2**k * sum(powers[j] * math.comb(j, k) * (-1) ** (j - k) for j in range(k, n + 1))
        for k in range(n + 1)
    ]
    return [
        sum(shifted[k] * Fraction(math.comb(i, k), math.comb(n, k)) for k in range(i + 1))
        for i in range(n + 1)
    ]


@each_model
@pytest.mark.parametrize("with_error", [True, False])
def test_bernstein_coefficients_are_within_their_error(models, with_error):
    found, error = models.bernstein(with_error)
    slips = exact(found[0]) - bernstein_coefficients(exact(models.coefficients[0]))
    assert abs(slips).max() + with_error * Fraction(models.error[0]) <= error.item()


def test_bernstein_coefficients_of_two_axes_are_within_their_error():
    models = model(np.random.default_rng(1).normal(size=(5, 4)))
    rows = [*map(bernstein_coefficients, exact(models.coefficients[0]))]
    truth = np.transpose([*map(bernstein_coefficients, zip(*rows, strict=True))])
    found, error = models.bernstein()
    assert abs(exact(found[0]) - truth).max() <= error.item() < 1e-13


@each_model
def test_ranges_and_values_hold_the_function(models):
    for side, t in itertools.product((models, -models), (-1, 0.3, 1)):
        for truth in extremes(side, t):
            assert holds(side.range(), [truth])
            assert holds(side.at(Interval.of([t])), [truth])


@each_model
def test_negating_and_padding_keep_the_error(models):
    padded = Bundle(models, 1).padded([30]).models
    for truth in extremes(models, 1):
        assert allows(-models, -truth, 1) and allows(padded, truth, 1)


@pytest.mark.parametrize("models", [*MODELS.values(), model([-1 / 3, 0, 1])])
def test_a_mean_holds_that_of_the_function(models):
    mean = sum(c / (n + 1) for n, c in enumerate(exact(models.coefficients[0])) if n % 2 == 0)
    for sign in (-1, 1):
        assert holds(models.mean(), [mean + sign * Fraction(models.error[0])])


@each_model
def test_the_pieces_of_a_cell_hold_the_function(models):
    thirds = models.split(0, 3)
    lower, upper = np.array([[0.0], [2**-30]]), np.array([[0.375], [1 - 2**-20]])
    parts = models.restricted(lower, upper)
    for t in (-1, 1):
        for cell in range(3):
            for truth in extremes(models, Fraction(2 * cell - 2 + t, 3)):
                assert allows(thirds, truth, t, cell=cell)
        for cell, share in enumerate((upper if t > 0 else lower)[:, 0]):
            for truth in extremes(models, 2 * share - 1):
                assert allows(parts, truth, t, cell=cell)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul])
@each_model
def test_sums_and_products_hold_those_of_the_functions(operation, models):
    for other in (*MODELS.values(), model([1e-200 / 3])):
        found = operation(models, other)
        for a, b in itertools.product(extremes(models, 1), extremes(other, 1)):
            assert allows(found, operation(a, b), 1)


def test_a_long_product_may_round_the_same_way_at_every_step():
    # Each small term is lost beside a large one, in as many coefficients as there are terms.
    first, second = model([1.0] * 400), model([1.0] + [1e-16] * 99)
    assert allows(first * second, extremes(first, 1)[0] * extremes(second, 1)[0], 1)


@pytest.mark.parametrize(("error", "more"), [(0.25, 0.5), (1.0, SPECK)])
def test_errors_add_up(error, more):
    total = Fraction(error) + Fraction(more)
    assert allows(model([0], error).widened(np.array([more])), total, 1)
    assert allows(Polynomials.enclosing(between([[-more]], [[more]]), error), total, 1)
    trimmed = model([[0, more / 2], [more / 2, 0]], error).trimmed(1.0)
    assert trimmed.sizes == (1, 1) and allows(trimmed, total, 1, 1)


def test_a_bound_replaces_only_a_worse_model():
    both = Polynomials(np.array([[1.0], [1.0]]), np.array([0.5, 9.0]))
    found = both.or_within(np.array([2.0, 2.0]))
    assert allows(found, 1.5, 0, cell=0) and allows(found, -2, 0, cell=1)
    assert found.error.max() <= 2


def total_error(found, tables):
    """The sum of the coefficients' errors, for exact tables by power and term."""
    return sum(
        abs(Fraction(c) - math.prod(t[n] for t, n in zip(tables, index, strict=True)).sum())
        for index, c in np.ndenumerate(found.coefficients[0])
    )


def products_of(lower, upper, accuracy):
    """The model of tables that lie between these, and its true error if they are the upper."""

    def precise(block):
        return [Doubled(t[None, :block], *np.zeros((2, 1, *t[:block].shape))) for t in upper]

    tables = [Interval(a[None], b[None]) for a, b in zip(lower, upper, strict=True)]
    found = sum_of_products(tables, precise, accuracy)
    return found.error.item(), total_error(found, [*map(exact, upper)])


@pytest.mark.parametrize("accuracy", [math.inf, 1.0])
def test_a_sum_of_products_carries_the_width_of_each_entry(accuracy):
    """One axis has a second power, and any set of entries is wide."""
    for long, wide in itertools.product(range(3), itertools.product((0, 1), repeat=4)):
        upper, lower = np.zeros((2, 3, 2, 2))
        upper[:, 0, 0], upper[long, 1, 0] = 0.5, 0.25
        lower[:, 0, 0], lower[long, 1, 0] = 0.5 - np.array(wide[:3]), 0.25 - wide[3] / 2
        # A second term, so wide that an accuracy of 1 needs the precise tables for the constant.
        upper[:, 0, 1], lower[:, 0, 1] = (2, -2) if accuracy == 1 else (0, 0)
        bound, error = products_of(lower, upper, accuracy)
        assert error <= bound < 2


@pytest.mark.parametrize("accuracy", [math.inf, 0.0])
@pytest.mark.parametrize(
    "units", [(1, 1), (1e-200, 1e-200), (1e100, 1e100, 1e-200, 1e-200), (1e-200, 1e-200, 1e200)]
)
def test_a_sum_of_products_covers_its_rounding(units, accuracy):
    tables = [np.random.default_rng(2).normal(size=(2, 5)) * unit for unit in units]
    bound, error = products_of(tables, tables, accuracy)
    assert error <= bound < math.inf


def test_a_sum_of_products_covers_the_underflow_of_its_widths():
    upper = np.reshape([1e-200, 1e-200, 1e150, 1e150], (4, 1, 1))
    bound, error = products_of(-upper, upper, math.inf)
    assert error <= bound < math.inf


def test_a_sum_of_products_covers_the_rounding_of_its_widths():
    # The small widths are lost beside the last. This accuracy makes only the constant precise.
    wide, one = np.array([0.0] + [1e-16] * 200 + [1.0])[:, None], np.ones((1, 1))
    bound, error = products_of([-wide, one], [wide, one], 1.5)
    assert error <= bound < 1.5


@dataclass
class Power:
    """The summand c·x¹⁷ on [−r, r], with enclosures as narrow as doubles allow."""

    c: float
    r: float

    def __call__(self, steps, kind, whole):
        sizes = [
            math.comb(17, n) * Fraction(self.c) * Fraction(self.r) ** (17 - n) for (n,) in steps
        ]
        sizes = [np.full((1, 1), math.nextafter(float(size), math.inf) * whole) for size in sizes]
        return {step: kind.of(Interval(-s, s)) for step, s in zip(steps, sizes, strict=True)}


@pytest.mark.parametrize(
    ("c", "r", "weight"), [(1, 0.5, 3), (1e-30, 1e-20, 1e300), (1, 0.5, GRAIN)]
)
def test_a_taylor_model_holds_a_power_beyond_its_degree(c, r, weight):
    spans = Spans.between(np.array([-r]), np.array([r]))
    found = taylor_models(Power(c, r), np.array([weight], float), [spans], [True], math.inf)
    assert allows(found, Fraction(weight) * Fraction(c) * Fraction(r) ** 17, 1)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("abs(x)", abs),
        ("min(x, 0)", lambda x: min(x, 0)),
        ("x / 3 + 0.1", lambda x: x / 3 + Fraction(0.1)),
    ],
)
def test_a_formula_is_held_across_a_kink_and_to_the_last_digit(text, truth):
    found = formula_models(formula(text), AXES[:1], [Spans.between(-np.ones(1), np.full(1, 3.0))])
    assert all(allows(found, truth(Fraction(2 * t + 1)), t) for t in (-1, -0.5, 0, 1))


def test_a_series_is_not_trusted_beyond_a_derivative_that_is_unbounded():
    class Kinked:
        """|x| on [−1, 3], which gives up on its slope and has no term of a higher degree."""

        def __call__(self, steps, kind, whole):
            value, slope = (between(0, 3), math.nan) if whole else (1.0, 1.0)
            return {(0,): kind.of(value)[None, None], (1,): kind.of(slope)[None, None]}

    spans = Spans.between(-np.ones(1), np.full(1, 3.0))
    assert allows(taylor_models(Kinked(), np.ones(1), [spans], [True], math.inf), 1, -1)


def test_a_range_is_taken_at_the_corners_only_where_the_formula_is_monotone():
    assert holds(_sharp_range(formula("1 - x**2"), {AXES[0]: between([-0.5], [1])}), [1])


def test_a_power_of_an_interval_from_zero_holds_its_top():
    assert holds(real_power(between([0], [3]), 1.5), [mp.mpf(3) ** 1.5])


@pytest.mark.parametrize("inner", [model([0, 1]), model([0.5, 4], 0.01), model([0.0])])
@pytest.mark.parametrize(("name", "outer"), [("abs", abs), ("exp", mp.exp)])
def test_a_function_of_a_model_holds_the_function_of_its_values(inner, name, outer):
    found = nonlinear_models(Nonlinear(name, ()), [inner])
    for t in (-1, 0, 1):
        for x in extremes(inner, t):
            assert allows(found, fraction(outer(mp.mpf(x.numerator) / x.denominator)), t)


@pytest.mark.parametrize("atom", [Nonlinear("abs", ()), Nonlinear("power", (), 1e-20)])
def test_a_function_of_a_failed_model_has_failed(atom):
    found = nonlinear_models(atom, [model([1.0], math.inf)])
    assert not np.isfinite(found.error).any()
