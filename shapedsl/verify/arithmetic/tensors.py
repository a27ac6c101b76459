"""Taylor models of sums of products, with one factor for each axis.

A table holds one axis's factors by cell, power and term. Only the sum of a cell's errors is needed,
and that follows from the tables' column sums, so the products run in plain doubles. Where their
terms cancel, they run in pairs of doubles: about 100 bits, at NumPy's speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.balls import Balls
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.polynomials import Polynomials
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, inflate

_SPLITTER = 2.0**27 + 1
_ENTRIES_AT_ONCE = 60_000


@dataclass(frozen=True, eq=False)
class Doubled:
    """Balls of `radius` around head + tail. The tail is at most a unit in the head's last place."""

    head: Array
    tail: Array
    radius: Array

    @staticmethod
    def of(balls: Balls) -> Doubled:
        head = balls.entries.astype(float)
        rest = (balls - head).entries
        tail = np.clip(rest.astype(float), -EPSILON * np.abs(head), EPSILON * np.abs(head))
        radii = np.array([float(ball.rad()) for ball in rest.flat]).reshape(rest.shape)
        return Doubled(head, tail, inflate(radii + np.abs(head) * EPSILON**2 + TINY))

    @staticmethod
    def stack(parts: Sequence[Doubled]) -> Doubled:
        fields = zip(*((part.head, part.tail, part.radius) for part in parts), strict=True)
        return Doubled(*map(np.stack, fields))

    def rearranged(self, move: Callable[[Array], Array]) -> Doubled:
        return Doubled(move(self.head), move(self.tail), move(self.radius))

    def __getitem__(self, index: Any) -> Doubled:
        return self.rearranged(lambda entries: entries[index])

    def __mul__(self, other: Doubled) -> Doubled:
        # Dekker's product: the four partial products of the halves give the rounding exactly.
        (a, b), (c, d) = _halves(self.head), _halves(other.head)
        product = self.head * other.head
        rest = ((a * c - product) + a * d + b * c) + b * d
        rest += self.head * other.tail + self.tail * other.head
        head = product + rest
        own, others = np.abs(self.head), np.abs(other.head)
        radius = own * (other.radius + others * (16 * EPSILON**2))
        radius += self.radius * (others + other.radius)
        return Doubled(head, rest - (head - product), (radius + TINY) * (1 + 2.0**-40))


def products_of_rows(left: Doubled, right: Doubled) -> tuple[Array, Array]:
    """Stacked products left·rightᵀ in doubles, and for each a bound on the sum of its errors.

    Rows are cut into slices so short that the leading products are exact in any order of summation.
    """
    count = left.head.shape[-1]
    bits = min((53 - count.bit_length()) // 2, 24)
    (a1, a2, a3), a_top = _slices(left, bits)
    (b1, b2, b3), b_top = _slices(right, bits)

    def times(a: Array, b: Array) -> Array:
        return a @ b.swapaxes(1, 2)

    # Each of the three products here has terms below 2^(−2·bits) of the rows' tops.
    total = times(a1, b3) + times(a2, b2 + b3) + times(a3, right.head)
    error = a_top.sum(axis=1) * b_top.sum(axis=1) * (8 * count * (count + 8) * EPSILON / 4**bits)
    for exact in (times(a2, b1), times(a1, b2), times(a1, b1)):
        total += exact
        error += np.abs(total).sum(axis=(1, 2)) * EPSILON
    own, others = (np.abs(side.head).sum(axis=1) for side in (left, right))
    own_radius, other_radius = left.radius.sum(axis=1), right.radius.sum(axis=1)
    error += (own * other_radius + own_radius * (others + other_radius)).sum(axis=1)
    return total, inflate(error + TINY)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _slices(rows: Doubled, bits: int) -> tuple[list[Array], Array]:
    """Two slices of `bits` bits and the rest, with the power of two that tops each row."""
    top = np.ldexp(1.0, np.frexp(np.abs(rows.head).max(axis=2, keepdims=True) + TINY)[1])
    slices, rest = [], rows.head
    for place in (bits, 2 * bits):
        shift = top * (1.5 * 2.0 ** (52 - place))
        slices.append((rest + shift) - shift)
        rest = rest - slices[-1]
    return [*slices, rest + rows.tail], top[:, :, 0]


Table = TypeVar("Table", Array, Doubled)


def sum_of_products(
    tables: Sequence[Interval], precise: Callable[[int], list[Doubled]], accuracy: float
) -> Polynomials:
    """Where the terms cancel, `precise` is asked for the tables' first few powers."""
    middles, radii = zip(*(table.middle_and_radius() for table in tables), strict=True)
    errors = _errors_beyond_blocks(middles, radii)
    finite = np.where(np.isfinite(errors), errors, 0.0)
    block = int((finite[:-1].max(axis=1) > accuracy).sum())
    sizes = [table.shape[1] for table in tables]
    count, terms, half = len(middles[0]), middles[0].shape[2], len(tables) // 2
    step = max(1, _ENTRIES_AT_ONCE // (terms * math.prod(sizes[half:])))
    series, error = np.empty((count, *sizes)), errors[block]
    leading = precise(block) if block else []
    for cells in (slice(start, start + step) for start in range(0, count, step)):
        if block < max(sizes):
            left, right = _outer_halves([table[cells] for table in middles], half)
            series[cells] = (left @ right.swapaxes(1, 2)).reshape(-1, *sizes)
        if block:
            found, lost = products_of_rows(*_outer_halves([t[cells] for t in leading], half))
            corner = series[cells, *[slice(block)] * len(sizes)]
            corner[...] = found.reshape(corner.shape)
            error[cells] += lost
    return Polynomials(series, inflate(error))


def _errors_beyond_blocks(middles: Sequence[Array], radii: Sequence[Array]) -> Array:
    """By k and cell: the error in doubles of the coefficients with some power of k or more."""
    rounding = (middles[0].shape[2] + len(middles) + 1) * EPSILON
    longest = max(table.shape[1] for table in middles)
    # Running through the axes: the products' sizes and errors, in all and beyond each block.
    size, error = np.ones(1), np.full(1, rounding)
    size_beyond = error_beyond = np.zeros(1)
    for middle, radius in zip(middles, radii, strict=True):
        tails = np.zeros((2, len(middle), longest + 1, middle.shape[2]))
        both = np.stack([np.abs(middle) + radius, radius])
        tails[:, :, : middle.shape[1]] = both[:, :, ::-1].cumsum(axis=2)[:, :, ::-1]
        (own, slip), (all_own, all_slip) = tails, tails[:, :, :1]
        error_beyond = error_beyond * all_own + size_beyond * all_slip + error * own + size * slip
        size_beyond = size_beyond * all_own + size * own
        size, error = size * all_own + TINY, error * all_own + size * all_slip + TINY
    # A product that underflows early is magnified by the later factors.
    peak = math.prod(np.abs(table).max(axis=(1, 2)) + 1 for table in middles)
    return np.asarray(error_beyond.sum(axis=2).T + TINY * peak)


def _outer_halves(tables: list[Table], half: int) -> tuple[Table, Table]:
    return reduce(_outer, tables[:half]), reduce(_outer, tables[half:])


def _outer(first: Table, second: Table) -> Table:
    def merged(entries: Array) -> Array:
        return entries.reshape(len(entries), -1, entries.shape[-1])

    product = first[:, :, None] * second[:, None]
    return product.rearranged(merged) if isinstance(product, Doubled) else merged(product)
