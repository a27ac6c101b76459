"""Error bounds for double arithmetic, taken to follow IEEE 754 with rounding to nearest."""

import math
from typing import Any

import numpy as np
from flint import arb

from shapedsl.model.formulas import Array

# Twice the unit roundoff: n operations in a row err by a factor within 1 ± n·EPSILON.
EPSILON = 2.0**-52
# More than underflow can lose in any one operation or dot product.
TINY = 1e-300

# ln 2 in two pieces. The first has 32 significant bits, so its small multiples are exact.
_LN2_HEAD, _LN2_TAIL = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
_EXP_SERIES = [1 / math.factorial(k) for k in range(14, -1, -1)]


def down(x: Array) -> Array:
    """A lower bound on the sum that rounded to x. A zero sum is exact."""
    return x - np.abs(x) * EPSILON


def up(x: Array) -> Array:
    return x + np.abs(x) * EPSILON


def inflate(bound: Any) -> Array:
    """Cover the rounding in a bound made by up to 10⁷ sums and products of non-negative numbers."""
    return np.asarray(bound * (1 + 2.0**-28) + TINY * (bound != 0))


def exp_bounds(x: Array) -> tuple[Array, Array]:
    """Bounds on exp(x) that do not rest on the platform's exponential.

    With x = k·ln 2 + r and |r| < 0.35, the computed r errs by under one unit roundoff u. Horner's
    rule errs by at most Σ (2j + 2)·u·|r|ʲ/j! < 3.9u, which is 5.5u of exp(r), and the series is
    cut below u/100. The 10u allowed here also covers the final product.
    """
    clipped = np.clip(x, -700.0, 710.0)
    k = np.rint(clipped / math.log(2))
    r = (clipped - k * _LN2_HEAD) - k * _LN2_TAIL
    series = np.zeros_like(r)
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    value = np.ldexp(series, np.nan_to_num(k).astype(np.int32))
    lower = np.where(x < -700, 0.0, np.minimum(value, 1e308) * (1 - 5 * EPSILON))
    return lower, value * (1 + 5 * EPSILON)


def round_outward(ball: arb) -> tuple[float, float]:
    """The nearest doubles on each side of a ball. They are equal if it is exactly a double."""
    if not ball.is_finite():
        return math.nan, math.nan
    low, high = ball.lower(), ball.upper()
    below, above = float(low), float(high)
    if not below <= low:
        below = math.nextafter(below, -math.inf)
    if not above >= high:
        above = math.nextafter(above, math.inf)
    return below, above
