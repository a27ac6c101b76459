"""The enclosures on which every verdict rests, against exact or high-precision values."""

import math
import operator
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from flint import ctx

from shapedsl.verify.arithmetic import Balls, Interval, Polynomials
from shapedsl.verify.arithmetic.balls import PRECISION
from shapedsl.verify.arithmetic.rounding import exp_bounds
from shapedsl.verify.arithmetic.tensors import Doubled, products_of_rows
from tests.verify.exact import holds

pytestmark = pytest.mark.usefixtures("arithmetic")


def test_exponential_bounds_hold_and_are_tight():
    random = np.random.default_rng(0)
    halfway = (np.arange(-900, 900, 7) + 0.5) * math.log(2)
    x = np.concatenate([random.uniform(-690, 700, 1000), random.normal(size=1000), halfway])
    lower, upper = exp_bounds(x)
    assert holds(Interval(lower, upper), map(mp.exp, x.tolist()))
    assert (upper / lower < 1 + 3e-15).all()
    extreme = np.array([-1e300, -745.0, -700.5, 709.9, 1e5])
    assert holds(Interval(*exp_bounds(extreme)), map(mp.exp, extreme.tolist()))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_holds_the_exact_result_even_in_underflow(operation):
    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, 1000)) * 10.0 ** random.choice([-200, -160, 0, 1, 100], (2, 1000))
    exact = map(operation, map(Fraction, a), map(Fraction, b))
    assert holds(operation(Interval.of(a), Interval.of(b)), exact)


def test_sums_and_matrix_products_survive_cancellation():
    random = np.random.default_rng(2)
    a, b = random.normal(size=(20, 50)) * 1e12, np.ones((50, 1))
    a[:, -1] = 0.1 - a[:, :-1].sum(axis=1)
    exact = [sum(map(Fraction, row)) for row in a]
    assert holds(Interval.of(a).sum(), exact)
    assert holds(Interval.of(a) @ Interval.of(b), exact)
    assert holds((Balls.of(a) @ Balls.of(b)).intervals(), exact)


@pytest.mark.parametrize("kind", [Interval, Balls])
@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "cos", "tanh"])
def test_elementary_functions_hold_their_range_and_keep_nan(kind, name):
    random = np.random.default_rng(3)
    lo = random.uniform(0.01, 9, 100)
    hi = lo + 10.0 ** random.uniform(-12, 0.5, 100)
    found = getattr(kind.of(Interval(lo, hi)), name)().intervals()
    for x in (lo, hi, lo / 2 + hi / 2):
        assert holds(found, map(getattr(mp, name), x.tolist()))
    undefined = kind.of(np.ones(1)) / kind.of(np.zeros(1))
    assert not getattr(undefined, name)().intervals().is_finite().any()
    assert not (undefined * 0.0).intervals().is_finite().any()


def value_at(models, cell, t):
    return sum(
        mp.mpf(c) * math.prod(mp.mpf(x) ** n for x, n in zip(t, index, strict=True))
        for index, c in np.ndenumerate(models.coefficients[cell])
    )


def test_subdivision_products_and_ranges_hold_the_polynomial():
    random = np.random.default_rng(4)
    whole = Polynomials(random.normal(size=(1, 18, 5)), np.zeros(1))
    pieces, square = whole.split(0, 8), whole * whole
    for piece, (s, t) in enumerate(random.uniform(-1, 1, (8, 2))):
        exact = value_at(whole, 0, [(2 * piece - 7 + mp.mpf(s)) / 8, t])
        assert abs(value_at(pieces, piece, [s, t]) - exact) <= pieces.error[piece] < 1e-11
        assert holds(pieces.range()[piece], [exact])
        assert abs(value_at(square, 0, [s, t]) - value_at(whole, 0, [s, t]) ** 2) <= square.error[0]


def test_products_in_pairs_of_doubles_are_within_their_bound():
    random = np.random.default_rng(9)
    with ctx.workprec(PRECISION):
        a, b, c = (Balls.of(random.normal(size=(1, 3, 40)) * 1e5) / 3.0 for _ in range(3))
        # The second half of each row all but cancels the first.
        a = Balls(np.concatenate([a.entries, (a * -(1 + 2.0**-45)).entries], axis=2))
        b, c = (Balls(np.tile(side.entries, 2)) for side in (b, c))
        found, error = products_of_rows(Doubled.of(a) * Doubled.of(b), Doubled.of(c))
        exact = (a * b) @ c.rearranged(lambda entries: entries.swapaxes(1, 2))
        assert abs(exact - found).intervals().hi.sum() <= error[0] < 1e-6
