"""Arrays of high-precision balls, with the interface of `Interval`: slower, but far narrower."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from flint import arb, arb_mat, fmpq
from numpy.typing import NDArray

from shapedsl.verify.arithmetic.intervals import Exact, Interval, Mask
from shapedsl.verify.arithmetic.rounding import TINY, down, round_outward, up

PRECISION = 192


class Balls:
    """An array of Arb's balls, each a midpoint and a radius."""

    def __init__(self, entries: Any) -> None:
        self.entries: NDArray[Any] = np.asarray(entries, dtype=object)

    @staticmethod
    def of(value: Balls | Interval | Exact) -> Balls:
        if isinstance(value, Balls):
            return value
        if isinstance(value, Interval):
            lower = Balls.of(value.lo)
            return lower if value.lo is value.hi else lower.hull(Balls.of(value.hi))
        return Balls(np.frompyfunc(arb, 1, 1)(np.asarray(value, dtype=float).astype(object)))

    @staticmethod
    def pi() -> Balls:
        return Balls(arb.pi())

    @staticmethod
    def stack(parts: Sequence[Balls]) -> Balls:
        return Balls(np.stack(np.broadcast_arrays(*(part.entries for part in parts))))

    @staticmethod
    def concatenate(parts: Sequence[Balls]) -> Balls:
        return Balls(np.concatenate([part.entries for part in parts]))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entries.shape

    def intervals(self) -> Interval:
        flat = self.entries.ravel().tolist()
        middle = np.array([float(ball) for ball in flat]).reshape(self.shape)
        radius = np.array([float(ball.rad()) for ball in flat]).reshape(self.shape)
        nonzero = np.array([not ball.is_zero() for ball in flat], dtype=bool).reshape(self.shape)
        radius = up(radius) + TINY * nonzero
        found = Interval(down(down(middle) - radius), up(up(middle) + radius))
        return found.where(found.is_finite(), np.nan)

    def nearest_intervals(self) -> Interval:
        """Like `intervals`, but slower, and exact where a ball is exactly a double."""
        ends = np.array([*map(round_outward, self.entries.flat)]).reshape((*self.shape, 2))
        return Interval(ends[..., 0], ends[..., 1])

    def rearranged(self, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Balls:
        return Balls(move(self.entries))

    def __getitem__(self, index: Any) -> Balls:
        return Balls(self.entries[index])

    def where(self, mask: Mask, other: Balls | Exact) -> Balls:
        return Balls(np.where(mask, self.entries, Balls.of(other).entries))

    def replaced(self, index: Any, other: Balls) -> Balls:
        entries = self.entries.copy()
        entries[index] = other.entries
        return Balls(entries)

    def _each(self, function: Callable[..., arb], *others: Balls) -> Balls:
        def guarded(*balls: arb) -> arb:
            # Arb bounds sin(NaN) by 1, which would hide an undefined operand.
            return function(*balls) if all(map(arb.is_finite, balls)) else arb.nan()

        operands = [self.entries, *(other.entries for other in others)]
        return Balls(np.frompyfunc(guarded, len(operands), 1)(*operands))

    def hull(self, other: Balls) -> Balls:
        return self._each(arb.union, other)

    def minimum(self, other: Balls) -> Balls:
        return self._each(arb.min, other)

    def nonnegative(self) -> Balls:
        return self._each(arb.nonnegative_part)

    def __neg__(self) -> Balls:
        return Balls(-self.entries)

    def __abs__(self) -> Balls:
        return self._each(lambda ball: abs(ball).nonnegative_part())

    def __add__(self, other: Balls | Exact) -> Balls:
        return Balls(self.entries + Balls.of(other).entries)

    def __sub__(self, other: Balls | Exact) -> Balls:
        return Balls(self.entries - Balls.of(other).entries)

    def __mul__(self, other: Balls | Exact) -> Balls:
        return Balls(self.entries * Balls.of(other).entries)

    def __truediv__(self, other: Balls | Exact) -> Balls:
        return Balls(self.entries / Balls.of(other).entries)

    def square(self) -> Balls:
        return self * self

    def sum(self) -> Balls:
        return Balls(self.entries.sum(axis=-1, initial=arb(0)))

    @cached_property
    def _matrix(self) -> arb_mat:
        return arb_mat(self.entries.tolist())

    def __matmul__(self, other: Balls) -> Balls:
        if len(self.shape) > 2:
            return Balls.stack([self[i] @ other[i] for i in range(self.shape[0])])
        product = self._matrix * other._matrix
        entries = np.fromiter(product.entries(), dtype=object)
        return Balls(entries.reshape(self.shape[0], other.shape[1]))

    def sqrt(self) -> Balls:
        return self._each(arb.sqrt)

    def exp(self) -> Balls:
        return Balls(np.exp(self.entries))

    def log(self) -> Balls:
        return self._each(arb.log)

    def tanh(self) -> Balls:
        return self._each(arb.tanh)

    def sin(self) -> Balls:
        return self._each(arb.sin)

    def cos(self) -> Balls:
        return self._each(arb.cos)


# The code that serves both kinds runs in intervals first, and in balls where those are too wide.
N = TypeVar("N", Interval, Balls)


def convert(value: Interval | Balls, kind: type[N]) -> N:
    if issubclass(kind, Interval):
        return value.intervals()
    return Balls.of(value)


def rational(value: Fraction | fmpq | int, kind: type[N]) -> N:
    if value.denominator == 1 and abs(value.numerator) < 2**53:
        return kind.of(int(value.numerator))
    return convert(Balls(arb(value.numerator) / value.denominator), kind)


def whole_power(base: N, exponent: int) -> N:
    if exponent < 0:
        return type(base).of(1.0) / whole_power(base, -exponent)
    result = None
    while exponent:
        if exponent % 2:
            result = base if result is None else result * base
        exponent //= 2
        base = base.square() if exponent else base
    return base * 0.0 + 1.0 if result is None else result
