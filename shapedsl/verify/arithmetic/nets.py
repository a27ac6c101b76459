"""Arrays of B-spline or Bernstein coefficients, in doubles with a running error or with none.

An error follows the sizes that each step really meets. So equal coefficients, and a step that
stays at a knot, have none, and a plateau is seen to be flat without rational arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

from shapedsl.verify.arithmetic.balls import Balls
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.polynomials import Polynomials
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, inflate

Entries: TypeAlias = NDArray[Any]
# `float`, `arb` or `fmpq`.
Numbers: TypeAlias = type

_LIFTS = {
    arb: np.frompyfunc(arb, 1, 1),
    fmpq: np.frompyfunc(lambda x: fmpq(*x.as_integer_ratio()), 1, 1),
}


def lifted(doubles: Any, numbers: Numbers) -> Entries:
    """The same numbers, exactly."""
    doubles = np.asarray(doubles, dtype=float)
    return doubles if numbers is float else np.asarray(_LIFTS[numbers](doubles), dtype=object)


def nearest_double(value: fmpq) -> float:
    try:
        return int(value.p) / int(value.q)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


@dataclass(frozen=True, eq=False)
class Net:
    """Doubles that are within `errors` of the truth, or balls or rationals, which need none."""

    values: Entries
    errors: Entries | None = None

    @staticmethod
    def of(doubles: Any, numbers: Numbers) -> Net:
        values = lifted(doubles, numbers)
        return Net(values, np.zeros(values.shape) if numbers is float else None)

    @staticmethod
    def total(nets: Sequence[Net]) -> Net:
        """The sum of Bernstein coefficients of any degrees, with the cells last."""
        sizes = [max(own) for own in zip(*(net.values.shape[:-1] for net in nets), strict=True)]
        first, *others = (net.elevated(sizes) for net in nets)
        return sum(others, first)

    def rounded(self) -> Net:
        """Rationals as doubles."""
        values = np.frompyfunc(nearest_double, 1, 1)(self.values).astype(float)
        return Net(values, EPSILON * np.abs(values) + TINY * (self.values != 0))

    def rearranged(self, move: Callable[[Entries], Entries]) -> Net:
        return Net(move(self.values), None if self.errors is None else move(self.errors))

    def __getitem__(self, index: Any) -> Net:
        return Net(self.values[index], None if self.errors is None else self.errors[index])

    def turned(self, source: int, destination: int) -> Net:
        """With one axis moved."""
        axes = [*range(self.values.ndim)]
        axes.insert(destination % len(axes), axes.pop(source))
        return self.rearranged(lambda entries: entries.transpose(axes))

    def intervals(self) -> Interval:
        """Of doubles or balls."""
        if self.errors is None:
            return Balls(self.values).nearest_intervals()
        return Interval.around(self.values, self.errors).where(self.errors != 0, self.values)

    def __add__(self, other: Net) -> Net:
        values = self.values + other.values
        if self.errors is None or other.errors is None:
            return Net(values)
        return Net(values, inflate(self.errors + other.errors + EPSILON * np.abs(values)))

    def times(self, factor: float) -> Net:
        if self.errors is None:
            return Net(self.values * lifted(factor, type(self.values.flat[0])))
        values = self.values * factor
        if abs(factor) == 1:
            return Net(values, self.errors)
        underflow = TINY * ((self.values != 0) | (self.errors != 0))
        errors = self.errors * abs(factor) + EPSILON * np.abs(values) + underflow
        return Net(values, inflate(errors))

    def slopes(self, factor: int, left: Entries, right: Entries) -> Net:
        """factor · (b − a) / (right − left), for each two neighbours a, b along the first axis."""
        rises, widths = self.values[1:] - self.values[:-1], right - left
        values = factor * rises / widths
        if self.errors is None:
            return Net(values)
        slips = self.errors[1:] + self.errors[:-1]
        errors = factor * slips / widths + 2 * EPSILON * np.abs(values)
        return Net(values, inflate(errors + TINY * ((rises != 0) | (slips != 0))))

    def mixed(self, x: Entries, left: Entries, right: Entries) -> Net:
        """a + t·(b − a) for each two neighbours, where x lies the share t from left to right."""
        a, b, shares = self.values[:-1], self.values[1:], (x - left) / (right - left)
        steps = shares * (rises := b - a)
        values = a + steps
        if self.errors is None:
            return Net(values)
        first, second, sizes = self.errors[:-1], self.errors[1:], np.abs(shares)
        spread, at_end = np.abs(rises) + first + second, x == right
        errors = np.abs(1 - shares) * first + sizes * second
        # A step has five roundings, and its sum a sixth.
        errors += (3 * EPSILON * sizes) * spread + EPSILON / 2 * np.abs(values) * (steps != 0)
        errors = inflate(errors + TINY * (1 + spread) * ((spread != 0) & (x != left)))
        return Net(np.where(at_end, b, values), np.where(at_end, second, errors))

    def elevated(self, sizes: Sequence[int]) -> Net:
        """Bernstein coefficients of the same polynomials, with so many along the first axes."""
        net, numbers = self, float if self.errors is not None else type(self.values.flat[0])
        for axis, size in enumerate(sizes):
            for count in range(net.values.shape[axis], size):
                padded = net.turned(axis, 0)[np.arange(-1, count + 1).clip(0, count - 1)]
                x = lifted(np.arange(count, -1, -1), numbers)
                x = x.reshape(-1, *[1] * (net.values.ndim - 1))
                net = padded.mixed(x, x[-1:], x[:1]).turned(0, axis)
        return net

    def models(self) -> Polynomials:
        """From Bernstein coefficients in doubles or balls, with the cells last."""
        net = self if self.errors is not None else Net(*self.intervals().middle_and_radius())
        assert net.errors is not None
        *sizes, count = net.values.shape
        # A level is kept out of the sums, whose rounding it would swell.
        level = net.values[(0,) * len(sizes)]
        powers = np.moveaxis(net.values - level, -1, 0)
        masses = np.abs(powers)
        for size in sizes:
            matrix = _powers_of_bernstein(size)
            powers = np.moveaxis(powers, 1, -1) @ matrix
            masses = np.moveaxis(masses, 1, -1) @ np.abs(matrix)
        mass = masses.reshape(count, -1).sum(axis=1)
        is_flat = (net.values == level).reshape(-1, count).all(axis=0)
        powers[:, *(0,) * len(sizes)] += level
        rounding = EPSILON * ((sum(sizes) + 2) * mass + np.abs(level)) + TINY
        error = net.errors.reshape(-1, count).max(axis=0) + np.where(is_flat, 0.0, rounding)
        return Polynomials(powers, inflate(error))


@cache
def _powers_of_bernstein(size: int) -> Entries:
    """Row i has the ith Bernstein polynomial of [−1, 1]. Its entries are exact."""
    rows = []
    for i in range(size):
        row = np.array([float(math.comb(size - 1, i))])
        for k in range(size - 1):
            row = np.convolve(row, [0.5, 0.5 if k < i else -0.5])
        rows.append(row)
    return np.array(rows)
