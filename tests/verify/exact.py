"""Exact rationals for doubles, balls and polynomials, against which enclosures are checked."""

import math
from fractions import Fraction

import numpy as np
from flint import arb

from shapedsl.verify.arithmetic import Balls, Interval, Polynomials

# Adding this to a number near 1 changes nothing in doubles.
SPECK = 2.0**-70
# The spacing of doubles near zero, where products underflow.
GRAIN = 5e-324


def exact(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, dtype=float).astype(object))


def fraction(x):
    """An mpmath number or an exact Arb number."""
    mantissa, exponent = x.man_exp() if isinstance(x, arb) else (abs(x).man_exp)
    sign = -1 if not isinstance(x, arb) and x < 0 else 1
    return sign * int(mantissa) * Fraction(2) ** int(exponent)


def ends(ball):
    middle, radius = fraction(ball.mid()), fraction(ball.rad())
    return middle - radius, middle + radius


def ball(middle, radius=0.0):
    """An array of one ball."""
    return Balls([arb(middle, radius)])


def between(lo, hi):
    return Interval(np.asarray(lo, dtype=float), np.asarray(hi, dtype=float))


def holds(intervals, values):
    triples = zip(intervals.lo.ravel().tolist(), values, intervals.hi.ravel().tolist(), strict=True)
    return all(lo <= value <= hi for lo, value, hi in triples)


def model(coefficients, error=0.0):
    """A Taylor model on a single cell."""
    return Polynomials(np.array([coefficients], dtype=float), np.array([error], dtype=float))


def value(models, *t, cell=0):
    """A cell's polynomial at a point of [−1, 1]ᵈ."""
    return sum(
        Fraction(c) * math.prod(Fraction(x) ** n for x, n in zip(t, index, strict=True))
        for index, c in np.ndenumerate(models.coefficients[cell])
        if c
    )


def allows(models, truth, *t, cell=0):
    """Whether the function may take this value at that point, within a finite error."""
    return abs(value(models, *t, cell=cell) - truth) <= float(models.error[cell]) < math.inf


def extremes(models, *t):
    """The least and the greatest value that the first cell's model stands for at a point."""
    middle, error = value(models, *t), Fraction(models.error[0])
    return middle - error, middle + error
