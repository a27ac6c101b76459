"""Sets of boxes that tile a piece."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import comb
from typing import TypeAlias

import numpy as np
from numpy.polynomial import Polynomial

from shapedsl.functionals.arrays import distinct_rows
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Mask

# Nodes inside a cell must stay distinct, and near where they are meant to be, in doubles.
_FEWEST_ULPS = 256
# Gauss nodes along each axis of a cell, for integrals in one or two axes.
LINE_NODES = 6

_Box: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Cells:
    """Some boxes, with a row of `lower` and `upper` for each."""

    lower: Array
    upper: Array

    @staticmethod
    def grid(edges: Sequence[Array]) -> Cells:
        return Cells(tensor([e[:-1] for e in edges]), tensor([e[1:] for e in edges]))

    @staticmethod
    def join(parts: Sequence[Cells]) -> Cells:
        cells = Cells(np.vstack([p.lower for p in parts]), np.vstack([p.upper for p in parts]))
        return cells[np.lexsort(cells.lower.T[::-1])]

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, chosen: Indices | Mask | slice) -> Cells:
        return Cells(self.lower[chosen], self.upper[chosen])

    @property
    def widths(self) -> Array:
        return self.upper - self.lower

    @property
    def middles(self) -> Array:
        return self.lower + self.widths / 2

    @property
    def volumes(self) -> Array:
        return np.asarray(self.widths.prod(axis=1))

    @property
    def can_split(self) -> Mask:
        """For each cell and axis, whether doubles can tell its halves apart."""
        reach = np.maximum(np.abs(self.lower), np.abs(self.upper))
        return np.asarray(self.widths > _FEWEST_ULPS * np.spacing(reach))

    def nodes(self, fractions: Array) -> Array:
        """The points (cells, nodes, axes) at these fractions (nodes, axes) of each cell."""
        lower, upper = self.lower[:, None], self.upper[:, None]
        inside = np.minimum(lower + fractions * (upper - lower), upper)
        return np.where(fractions == 1, upper, inside)

    def halved(self, axes: Mask, at: Array | None = None) -> Cells:
        """Each cell cut in two along the axes that its row marks: evenly, or `at` a point."""
        cells = self
        for j in range(self.lower.shape[1]):
            cut = axes[:, j]
            left_upper, right_lower = cells.upper.copy(), cells.lower[cut]
            left_upper[cut, j] = right_lower[:, j] = cells.middles[cut, j] if at is None else at[j]
            cells = Cells(
                np.vstack([cells.lower, right_lower]), np.vstack([left_upper, cells.upper[cut]])
            )
            axes = np.vstack([axes, axes[cut]])
        return cells


@dataclass(frozen=True, eq=False)
class Nodes:
    """Points of some cells: `index`, as (cells, nodes), finds each among `points`."""

    points: Array
    index: Indices

    @staticmethod
    def apart(by_cell: Array) -> Nodes:
        count, each, axes = by_cell.shape
        return Nodes(by_cell.reshape(-1, axes), np.arange(count * each).reshape(count, each))

    @staticmethod
    def shared(by_cell: Array) -> Nodes:
        """Neighbours share the points on their common faces."""
        points = by_cell.reshape(-1, by_cell.shape[2])
        first, inverse = distinct_rows(points)
        return Nodes(points[first], inverse.reshape(by_cell.shape[:2]))

    @property
    def by_cell(self) -> Array:
        return self.points[self.index]


def outside_parts(box: _Box, taken: _Box) -> tuple[list[_Box], _Box | None]:
    """A box as boxes outside another, and the part that the two have in common."""
    lower, upper = box[0].copy(), box[1].copy()
    low, high = np.maximum(lower, taken[0]), np.minimum(upper, taken[1])
    if np.any((low > high) | ((low == high) & (lower < upper))):
        return [box], None
    parts = []
    for j, along in enumerate(np.eye(len(lower), dtype=bool)):
        if lower[j] < low[j]:
            parts.append((lower.copy(), np.where(along, low, upper)))
        if high[j] < upper[j]:
            parts.append((np.where(along, high, lower), upper.copy()))
        lower[j], upper[j] = low[j], high[j]
    return parts, (low, high)


def tensor(axes: Sequence[Array]) -> Array:
    """Every combination of one value per axis, the last axis fastest."""
    if not axes:
        return np.zeros((1, 0))
    grid = np.empty((*map(len, axes), len(axes)), np.result_type(*map(np.asarray, axes)))
    for j, axis in enumerate(axes):
        grid[..., j] = np.asarray(axis).reshape(-1, *[1] * (len(axes) - 1 - j))
    return grid.reshape(-1, len(axes))


@lru_cache(maxsize=32)
def lattice(per_axis: int, axes: int) -> Array:
    """Evenly spaced fractions of a cell, its corners included. The array is shared."""
    fractions = tensor([np.linspace(0, 1, per_axis)] * axes)
    fractions.flags.writeable = False
    return fractions


def scattered(count: int, axes: int) -> Array:
    """Fractions of a cell that fill it evenly in any number of axes: an additive recurrence."""
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (axes + 1))
    return np.asarray((0.5 + np.outer(np.arange(count), root ** -np.arange(1.0, axes + 1))) % 1)


def edges_through(low: float, high: float, count: int, required: Array) -> Array:
    """Near-even edges that include the required ones, without slivers beside them."""
    if count == 1 and not len(required):
        return np.array([low, high])
    fixed = np.unique([low, high, *required[(low < required) & (required < high)]])
    even = np.linspace(low, high, count + 1)
    after = np.clip(np.searchsorted(fixed, even), 1, len(fixed) - 1)
    distance = np.minimum(even - fixed[after - 1], fixed[after] - even)
    return np.union1d(fixed, even[distance > 0.26 * (high - low) / count])


def gauss_rule(nodes_per_axis: int, axes: int) -> tuple[Array, Array]:
    """Gauss–Legendre fractions of a cell, and weights that sum to one."""
    nodes, weights = np.polynomial.legendre.leggauss(nodes_per_axis)
    return tensor([(nodes + 1) / 2] * axes), tensor([weights / 2] * axes).prod(axis=1)


def by_parts(i: int, degree: int, segments: Cells) -> Iterator[tuple[int, float, Array]]:
    """(k, c, end): g's ith Bernstein mean sums c·(g's antiderivative k + 1 at end)/widthᵏ⁺¹."""
    weight = Polynomial([0, 1]) ** i * Polynomial([1, -1]) ** (degree - i)
    weight *= comb(degree, i) * (degree + 1)
    for k, (t, end) in product(range(degree + 1), enumerate((segments.lower, segments.upper))):
        if boundary := (-1) ** (k + 1 - t) * weight.deriv(k)(t):
            yield k, float(boundary), end
