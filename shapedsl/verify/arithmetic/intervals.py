"""Arrays of intervals with double ends, rounded outwards. NaN means that nothing is known."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from flint import arb
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.rounding import (
    EPSILON,
    TINY,
    down,
    exp_bounds,
    inflate,
    round_outward,
    up,
)

Mask: TypeAlias = NDArray[np.bool_]
Exact: TypeAlias = float | NDArray[Any]


class Interval:
    """The reals from `lo` to `hi`, entry by entry."""

    __slots__ = ("hi", "lo")

    def __init__(self, lo: Array, hi: Array) -> None:
        self.lo, self.hi = lo, hi

    @staticmethod
    def of(value: Interval | Exact) -> Interval:
        if isinstance(value, Interval):
            return value
        exact = np.asarray(value, dtype=float)
        return Interval(exact, exact)

    @staticmethod
    def around(middle: Array, radius: Array) -> Interval:
        return Interval(down(middle - radius), up(middle + radius))

    @staticmethod
    def pi() -> Interval:
        return Interval(np.asarray(math.pi), up(np.asarray(math.pi)))

    @staticmethod
    def stack(parts: Sequence[Interval]) -> Interval:
        if len({end.shape for part in parts for end in (part.lo, part.hi)}) == 1:
            return Interval(np.array([p.lo for p in parts]), np.array([p.hi for p in parts]))
        lo = np.stack(np.broadcast_arrays(*(part.lo for part in parts)))
        return Interval(lo, np.stack(np.broadcast_arrays(*(part.hi for part in parts))))

    @staticmethod
    def concatenate(parts: Sequence[Interval]) -> Interval:
        lo = np.concatenate([part.lo for part in parts])
        return Interval(lo, np.concatenate([part.hi for part in parts]))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lo.shape

    def intervals(self) -> Interval:
        return self

    def magnitude(self) -> Array:
        return np.maximum(np.abs(self.lo), np.abs(self.hi))

    def least_magnitude(self) -> Array:
        return np.maximum(np.maximum(self.lo, -self.hi), 0.0)

    def middle_and_radius(self) -> tuple[Array, Array]:
        middle = self.lo / 2 + self.hi / 2
        return middle, up(np.maximum(self.hi - middle, middle - self.lo))

    def is_finite(self) -> Mask:
        return np.asarray(np.isfinite(self.lo) & np.isfinite(self.hi))

    def rearranged(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Interval:
        """Apply a function that only moves or copies entries."""
        return Interval(move(self.lo), move(self.hi))

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.lo[index], self.hi[index])

    def where(self, mask: Mask, other: Interval | Exact) -> Interval:
        """These where the mask holds, and the other elsewhere."""
        other = Interval.of(other)
        return Interval(np.where(mask, self.lo, other.lo), np.where(mask, self.hi, other.hi))

    def replaced(self, index: Any, other: Interval) -> Interval:
        lo, hi = self.lo.copy(), self.hi.copy()
        lo[index], hi[index] = other.lo, other.hi
        return Interval(lo, hi)

    def hull(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def minimum(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def nonnegative(self) -> Interval:
        """Tighten the enclosure of something known not to be negative."""
        return Interval(np.maximum(self.lo, 0.0), self.hi)

    def __neg__(self) -> Interval:
        return Interval(-self.hi, -self.lo)

    def __abs__(self) -> Interval:
        return Interval(self.least_magnitude(), self.magnitude())

    def __add__(self, other: Interval | Exact) -> Interval:
        other = Interval.of(other)
        return Interval(down(self.lo + other.lo), up(self.hi + other.hi))

    def __sub__(self, other: Interval | Exact) -> Interval:
        other = Interval.of(other)
        return Interval(down(self.lo - other.hi), up(self.hi - other.lo))

    def __mul__(self, other: Interval | Exact) -> Interval:
        return self._from_ends(np.multiply, Interval.of(other))

    def __truediv__(self, other: Interval | Exact) -> Interval:
        other = Interval.of(other)
        signed = (other.lo > 0) | (other.hi < 0)
        return self._from_ends(np.divide, other if signed.all() else other.where(signed, np.nan))

    def _from_ends(self, operation: np.ufunc, other: Interval) -> Interval:
        first, second = operation(self.lo, other.lo), operation(self.hi, other.lo)
        lo, hi = np.minimum(first, second), np.maximum(first, second)
        if other.lo is not other.hi:
            first, second = operation(self.lo, other.hi), operation(self.hi, other.hi)
            lo = np.minimum(lo, np.minimum(first, second))
            hi = np.maximum(hi, np.maximum(first, second))
        # A product of non-negative numbers must stay so, or its square root would be undefined.
        lo = down(lo) - TINY
        lo = np.where((self.lo >= 0) & (other.lo >= 0), np.maximum(lo, 0.0), lo)
        return Interval(lo, up(hi) + TINY)

    def square(self) -> Interval:
        size = abs(self)
        return size * size

    def sum(self) -> Interval:
        """The sum along the last axis."""
        slack = self.magnitude().sum(axis=-1) * ((self.shape[-1] + 1) * EPSILON)
        return Interval(down(self.lo.sum(axis=-1) - slack), up(self.hi.sum(axis=-1) + slack))

    def __matmul__(self, other: Interval) -> Interval:
        """Stacked matrix products. The bound holds whatever the order of summation."""
        return centred_product(*self.middle_and_radius(), other)

    def sqrt(self) -> Interval:
        root = Interval(down(np.sqrt(self.lo)), up(np.sqrt(self.hi)))
        return root.where(self.lo >= 0, np.nan)

    def exp(self) -> Interval:
        lower, upper = exp_bounds(np.stack([self.lo, self.hi]))
        return Interval(lower[0], upper[1])

    def log(self) -> Interval:
        return self._increasing(arb.log).where(self.lo > 0, np.nan)

    def tanh(self) -> Interval:
        return self._increasing(arb.tanh)

    def sin(self) -> Interval:
        return self._wave(arb.sin)

    def cos(self) -> Interval:
        return self._wave(arb.cos)

    def _increasing(self, function: Callable[[arb], arb]) -> Interval:
        return Interval(_through(function, self.lo).lo, _through(function, self.hi).hi)

    def _wave(self, function: Callable[[arb], arb]) -> Interval:
        # The chord between the ends errs by at most width²/8, as the curvature is at most 1.
        ends = _through(function, self.lo).hull(_through(function, self.hi))
        sag = inflate((self.hi - self.lo) ** 2 / 8 + TINY * (self.hi != self.lo))
        return Interval(np.maximum(down(ends.lo - sag), -1.0), np.minimum(up(ends.hi + sag), 1.0))


def centred_product(a: Array, da: Array, other: Interval) -> Interval:
    """(a ± da) @ other."""
    b, db = other.middle_and_radius()
    size = np.abs(b)
    radius = np.abs(a) @ (db + size * ((a.shape[-1] + 1) * EPSILON) + TINY) + da @ (size + db)
    return Interval.around(a @ b, inflate(radius + TINY))


def _through(function: Callable[[arb], arb], points: Array) -> Interval:
    ends = [round_outward(function(arb(x))) for x in np.ravel(points).tolist()]
    table = np.array(ends).reshape((*np.shape(points), 2))
    return Interval(table[..., 0], table[..., 1]).where(~np.isnan(points), np.nan)
