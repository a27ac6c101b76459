"""Intervals, balls and pairs of doubles, on inputs where one allowance alone keeps the truth in.

benchmarks/fuzz_verifier.py removes each allowance, and expects a test to fail.
"""

import itertools
import math
import operator
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from flint import arb

from shapedsl.verify.arithmetic import Balls, Interval, Spans
from shapedsl.verify.arithmetic.balls import rational
from shapedsl.verify.arithmetic.intervals import centred_product
from shapedsl.verify.arithmetic.rounding import down, exp_bounds, inflate, round_outward, up
from shapedsl.verify.arithmetic.tensors import Doubled, products_of_rows
from tests.verify.exact import GRAIN, SPECK, ball, between, ends, exact, holds

pytestmark = pytest.mark.usefixtures("arithmetic")


def test_a_rounded_sum_is_bounded_on_both_sides():
    a, b = np.random.default_rng(0).normal(size=(2, 100)) * [[1], [0.01]]
    assert holds(Interval(down(a + b), up(a + b)), exact(a) + exact(b))
    assert holds(Interval.around(a, abs(b)), exact(a) + exact(b))
    assert holds(Interval.around(a, abs(b)), exact(a) - exact(b))


@pytest.mark.parametrize("unit", [1.0, 1e-320])
def test_inflation_covers_the_rounding_of_a_bound(unit):
    a, b = np.random.default_rng(1).uniform(0.5, 1, (2, 100)) * [[1], [unit]]
    assert (exact(inflate(a * b + b)) >= exact(a) * exact(b) + exact(b)).all()


def test_the_exponential_is_bounded_through_underflow_and_overflow():
    x = np.concatenate([np.random.default_rng(2).uniform(-700, 700, 200), [-800, -701, 709.9, 800]])
    assert holds(Interval(*exp_bounds(x)), map(mp.exp, x.tolist()))


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "tanh", "sin", "cos"])
def test_a_function_of_a_single_double_is_rounded_outwards(name):
    x = np.random.default_rng(3).uniform(0.1, 5, 50)
    assert holds(getattr(Interval.of(x), name)(), map(getattr(mp, name), x.tolist()))


def test_pi_is_enclosed():
    assert holds(Interval.pi(), [+mp.pi])


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("units", [(1, 1), (1e-200, 1e-200), (1e-200, 1e200)])
def test_arithmetic_holds_every_pair_of_ends(operation, units):
    random = np.random.default_rng(4)
    first, second = (
        np.sort(random.uniform(1, 2, (2, 50)) * random.choice([-unit, unit], 50), axis=0)
        for unit in units
    )
    found = operation(Interval(*first), Interval(*second))
    for a, b in itertools.product(exact(first), exact(second)):
        assert holds(found, operation(a, b))


@pytest.mark.parametrize(
    ("lo", "hi"), [(-SPECK, 1), (-1, SPECK), (1, 1 + 2.0**-52), (1 - 2.0**-53, 1), (GRAIN, GRAIN)]
)
def test_a_middle_and_a_radius_reach_both_ends(lo, hi):
    middle, radius = map(Fraction, between(lo, hi).middle_and_radius())
    assert middle - radius <= lo and hi <= middle + radius


def test_sums_and_products_that_cancel_are_enclosed():
    a, b = np.random.default_rng(5).normal(size=(2, 20, 30))
    a[:, -1] = -a[:, :-1].sum(axis=1)
    assert holds(Interval.of(a).sum(), exact(a).sum(axis=1))
    # A subnormal factor has no rounding allowance in proportion to its size.
    for left, right in ((a, b[0]), (a * 1e300, b[0] * 1e-315 * 2), (a * 1e-200, b[0] * 1e-200)):
        left = left.copy()
        left[:, -1] = -left[:, :-1] @ (right[:-1] / right[-1])
        found = centred_product(left, 0 * left, Interval.of(right[:, None]))
        assert holds(found, exact(left) @ exact(right))


@pytest.mark.parametrize(
    ("left", "right"), [((1, 1), (1, 2)), ((1, 2), (1, 1)), ((-1, 1), (-1, 1)), ((1, 2), (3, 5))]
)
def test_a_matrix_product_carries_the_widths_of_its_factors(left, right):
    found = between(*np.reshape(left, (2, 1, 1))) @ between(*np.reshape(right, (2, 1, 1)))
    assert all(holds(found, [a * b]) for a in left for b in right)


def test_a_long_sum_may_lose_every_small_term():
    # Across the rows of an array, NumPy adds the terms one by one.
    terms = np.array([[1.0, -1.0]] + [[1e-16, -1e-16]] * 200).T
    assert holds(Interval.of(terms).sum(), exact(terms).sum(axis=1))


def test_a_matrix_product_covers_the_rounding_of_its_radius():
    radii = np.array([[1.0] * 32 + [1e-16] * 2016])
    found = centred_product(0 * radii, radii, Interval.of(np.ones((radii.size, 1))))
    assert holds(found, exact(radii).sum(axis=1))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("height", [0.0, 0.5])
def test_a_chord_is_widened_by_the_most_that_a_curvature_of_one_can_sag(sign, height):
    """A parabola attains the bound that serves the sine and the cosine."""
    random = np.random.default_rng(6)
    for width in (*random.uniform(0.7, 0.75, 150), 1e-10, 1e-170):
        a, b = -width * random.random() / 64, width

        def parabola(x, a=a, b=b):
            return (height - (x - a) * (x - b) / 2) * sign

        peak = Fraction(height) + (Fraction(b) - Fraction(a)) ** 2 / 8
        assert holds(between(a, b)._wave(parabola), [sign * peak])


def test_balls_are_rounded_outwards_to_doubles():
    random = np.random.default_rng(7)
    middles = [arb(x) / 3 for x in random.normal(size=600)]
    radii = random.random(600) * 10.0 ** random.choice([-40, -16, -3, -1, 0, 3], 600)
    balls = [*map(arb, middles, radii), arb(1e-200) * 1e-200, arb(0, arb(1e-200) * 1e-200)]
    balls = Balls([*balls, *-np.array(balls), arb(1, 1e-30)])
    for side in zip(*map(ends, balls.entries), strict=True):
        assert holds(balls.intervals(), side)
        assert holds(balls.nearest_intervals(), side)
        assert holds(Spans(balls, balls).cover, side)
    assert round_outward(arb(0.1)) == (0.1, 0.1)


def test_a_ball_holds_the_interval_that_it_is_made_from():
    low, high = ends(Balls.of(between([0.1], [0.7])).entries[0])
    assert low <= 0.1 and high >= 0.7


@pytest.mark.parametrize("number", [Fraction(1, 3), Fraction(-2, 7), 2**53 + 1, math.factorial(25)])
def test_a_rational_that_is_no_double_is_enclosed(number):
    assert holds(rational(number, Interval), [number])
    low, high = ends(rational(number, Balls).entries.item())
    assert low <= number <= high


def pair(head, tail=0.0, radius=0.0):
    return Doubled(
        *np.broadcast_arrays(*(np.array(x, float, ndmin=1) for x in (head, tail, radius)))
    )


def reach(pairs):
    middle, radius = exact(pairs.head) + exact(pairs.tail), exact(pairs.radius)
    return middle - radius, middle + radius


@pytest.mark.parametrize(
    ("numerator", "unit", "radius"), [(1, 1, 0), (-1, 1, 0), (1, 1e-160, 0), (1, 1, 0.25)]
)
def test_a_pair_of_doubles_holds_the_ball_that_it_is_made_from(numerator, unit, radius):
    balls = ball((arb(numerator) / 7 * unit * unit).mid(), radius)
    (low,), (high,) = reach(Doubled.of(balls))
    assert all(low <= end <= high for end in ends(balls.entries[0]))
    assert high - low <= 2.001 * radius + 1e-30


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pair(1 / 3, 1e-17), pair(1 / 7, 3e-18)),
        (pair(1e-200), pair(1e-200)),
        (pair(3), pair(1, radius=0.5)),
        (pair(1, radius=0.5), pair(3)),
        (pair(0, radius=0.5), pair(0, radius=0.5)),
        (pair(1, 1e-17), pair(0, radius=1)),
    ],
)
def test_products_of_pairs_of_doubles_hold_every_pair_of_ends(first, second):
    (low,), (high,) = reach(first * second)
    found, error = products_of_rows(first[None, None], second[None, None])
    for (a,), (b,) in itertools.product(reach(first), reach(second)):
        assert low <= a * b <= high
        assert abs(Fraction(found.item()) - a * b) <= error.item() < math.inf


@pytest.mark.parametrize(
    ("first", "second"),
    [
        # The heads cancel, and the tails are lost beside the last slice.
        (pair([1 / 3, -1 / 3], 1e-40), pair([1, 1])),
        (pair([0, 0]), pair([1e290, 1e280], 1e260)),
        (pair([1e-310, 3e-320]), pair([1e290 / 3, 1e290 / 7])),
    ],
)
def test_a_product_of_rows_is_within_its_bound(first, second):
    found, error = products_of_rows(first[None, None], second[None, None])
    assert abs(Fraction(found.item()) - reach(first)[0] @ reach(second)[0]) <= error.item() < 1e-9
