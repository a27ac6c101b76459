"""Taylor models: one polynomial for each cell, with a bound on its distance from the function.

Each cell is mapped onto [−1, 1]ᵈ, where no monomial exceeds 1. So the sum of the coefficients'
sizes bounds a polynomial, and with it the rounding of every step here.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.intervals import Interval, Mask
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, down, inflate, up


@dataclass(frozen=True, eq=False)
class Polynomials:
    """A model on each cell. `coefficients` has the cells first, then the powers of each axis."""

    coefficients: Array
    error: Array

    @staticmethod
    def enclosing(coefficients: Interval, remainder: Array | float = 0.0) -> Polynomials:
        middle, radius = coefficients.middle_and_radius()
        return Polynomials(middle, inflate(_per_cell(radius).sum(axis=1) + remainder))

    @staticmethod
    def constant(values: Interval, count: int, dimension: int) -> Polynomials:
        shape = (count,) + (1,) * dimension
        spread = values.rearranged(lambda ends: np.broadcast_to(ends, (count,)).reshape(shape))
        return Polynomials.enclosing(spread)

    @staticmethod
    def concatenate(parts: Sequence[Polynomials]) -> Polynomials:
        sizes = np.max([part.sizes for part in parts], axis=0).tolist()
        coefficients = np.concatenate([part.padded(sizes) for part in parts])
        return Polynomials(coefficients, np.concatenate([part.error for part in parts]))

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.coefficients.shape[1:]

    def __len__(self) -> int:
        return len(self.error)

    def __getitem__(self, cells: Any) -> Polynomials:
        return Polynomials(self.coefficients[cells], self.error[cells])

    def replaced(self, cells: Mask, others: Polynomials) -> Polynomials:
        order = np.argsort(np.argsort(cells, kind="stable"))
        return Polynomials.concatenate([self[~cells], others])[order]

    def norm(self) -> Array:
        sizes = _per_cell(np.abs(self.coefficients))
        return sizes @ np.ones(sizes.shape[1])

    def _rounding(self, operations: int) -> Array:
        norm = self.norm()
        return np.asarray(norm * (operations * EPSILON) + TINY * (norm != 0))

    def padded(self, sizes: Sequence[int]) -> Array:
        if tuple(sizes) == self.sizes:
            return self.coefficients
        padded = np.zeros((len(self), *sizes))
        padded[:, *map(slice, self.sizes)] = self.coefficients
        return padded

    def __neg__(self) -> Polynomials:
        return Polynomials(-self.coefficients, self.error)

    def __add__(self, other: Polynomials) -> Polynomials:
        sizes = [*map(max, self.sizes, other.sizes)]
        total = Polynomials(self.padded(sizes) + other.padded(sizes), self.error + other.error)
        return total.widened(total._rounding(1))

    def __sub__(self, other: Polynomials) -> Polynomials:
        return self + -other

    def __mul__(self, other: Polynomials) -> Polynomials:
        if self.coefficients.size < other.coefficients.size:
            return other * self
        sizes = [a + b - 1 for a, b in zip(self.sizes, other.sizes, strict=True)]
        product = np.zeros((len(self), *sizes))
        for index in np.ndindex(other.sizes):
            window = [slice(i, i + size) for i, size in zip(index, self.sizes, strict=True)]
            factor = other.coefficients[:, *(slice(i, i + 1) for i in index)]
            product[:, *window] += self.coefficients * factor
        own, others = self.norm(), other.norm()
        error = self.error * (others + other.error) + own * other.error
        error += own * others * (math.prod(other.sizes) * EPSILON)
        underflow = TINY * ((own + self.error != 0) & (others + other.error != 0))
        return Polynomials(product, inflate(error + underflow))

    def scaled(self, factor: Interval) -> Polynomials:
        return self * Polynomials.constant(factor, len(self), len(self.sizes))

    def at_models(self, inner: Polynomials, allowance: Array | None = None) -> Polynomials:
        """These polynomials of one axis, without their error, at the values of other models."""
        shape, exact = (-1,) + (1,) * len(inner.sizes), np.zeros(len(self))
        total, *lower = (Polynomials(c.reshape(shape), exact) for c in self.coefficients.T[::-1])
        for coefficient in lower:
            total = total * inner + coefficient
            total = total if allowance is None else total.trimmed(allowance)
        return total

    def widened(self, error: Array) -> Polynomials:
        return Polynomials(self.coefficients, inflate(self.error + error))

    def or_within(self, bound: Array) -> Polynomials:
        """Use 0 ± bound on the cells where that is the better model."""
        keep = self.error <= bound
        if keep.all():
            return self
        mask = keep.reshape((-1,) + (1,) * len(self.sizes))
        return Polynomials(
            np.where(mask, self.coefficients, 0.0), np.where(keep, self.error, bound)
        )

    def trimmed(self, allowance: Array | float) -> Polynomials:
        """Move into the error the top powers that stay within the allowance on every cell."""
        coefficients, dropped = self.coefficients, np.zeros(len(self))
        limit = np.reshape(allowance, (-1, 1)) / len(self.sizes)
        for axis, masses in enumerate(self._masses(), 1):
            tails = np.cumsum(masses[:, :0:-1], axis=1)
            if count := int((~(tails > limit)).all(axis=0).cumprod().sum()):
                dropped += tails[:, count - 1]
                coefficients = coefficients[(slice(None),) * axis + (slice(-count),)]
        coefficients = np.ascontiguousarray(coefficients)
        return Polynomials(coefficients, inflate(self.error + dropped))

    def bernstein(self, with_error: bool = True) -> tuple[Array, Array]:
        """Bernstein coefficients, and how far the function may lie outside their range."""
        coefficients = self.coefficients
        for size in self.sizes:
            coefficients = _transform_first(coefficients, _bernstein_matrix(size))
        operations = sum(size + 1 for size in self.sizes if size > 1)
        return coefficients, inflate((self.error if with_error else 0) + self._rounding(operations))

    def range(self) -> Interval:
        coefficients, error = self.bernstein()
        flat = _per_cell(coefficients)
        return Interval(down(flat.min(axis=1) - error), up(flat.max(axis=1) + error))

    def sampled(self, nodes: Array) -> Array:
        """Approximate values on the grid that has these nodes along each axis."""
        values = self.coefficients
        for size in self.sizes:
            values = _transform_first(values, np.vander(nodes, size, increasing=True))
        return values

    def at(self, points: Interval) -> Interval:
        """Enclose the function at one point of each cell, for a single axis."""
        value = Interval.of(self.coefficients[:, -1])
        for power in range(self.sizes[0] - 2, -1, -1):
            value = value * points + self.coefficients[:, power]
        return value + Interval(-self.error, self.error)

    def mean(self) -> Interval:
        """Enclose the function's mean over each cell."""
        total = self.coefficients
        for size in self.sizes:
            powers = np.arange(size)
            total = _transform_first(total, ((powers % 2 == 0) / (powers + 1))[None])
        error = self.error + self._rounding(sum(self.sizes) + len(self.sizes))
        return Interval.around(total.reshape(-1), inflate(error))

    def split(self, axis: int, pieces: int) -> Polynomials:
        """Cut each cell into equal pieces. All the first pieces come first."""
        size = self.sizes[axis]
        matrices = _split_matrices(pieces, -(-size // 16) * 16)[:, :size, :size]
        after = math.prod(self.sizes[axis + 1 :])
        if after == 1:
            parts = self.coefficients.reshape(-1, size) @ matrices
        else:
            parts = matrices.swapaxes(1, 2)[:, None] @ self.coefficients.reshape(-1, size, after)
        coefficients = parts.reshape(-1, *self.sizes)
        error = inflate(self.error + self._rounding(size + 1))
        return Polynomials(coefficients, np.tile(error, pieces))

    def restricted(self, lower: Array, upper: Array) -> Polynomials:
        """The models on parts of their cells, given by cell and axis as dyadic shares.

        A single model serves for all the parts.
        """
        coefficients = self.coefficients
        for axis, size in enumerate(self.sizes):
            matrices = _restrictions(
                lower[:, axis] + upper[:, axis] - 1, (upper - lower)[:, axis], size
            )
            rest = coefficients.reshape(len(coefficients), size, -1).swapaxes(1, 2)
            coefficients = rest @ matrices
        error = inflate(self.error + self._rounding(3 * sum(self.sizes)))
        return Polynomials(coefficients.reshape(-1, *self.sizes), error * np.ones(len(lower)))

    def curvatures(self) -> Array:
        """For each cell and axis, a measure of what halving that axis would gain."""
        return np.stack([m @ (np.arange(m.shape[1]) // 2) for m in self._masses()], axis=1)

    def _masses(self) -> list[Array]:
        """For each axis, the sum of the coefficients' sizes by cell and power."""
        rest, found = _per_cell(np.abs(self.coefficients)), []
        for size in self.sizes[:-1]:
            table = rest.reshape(len(self), size, rest.shape[1] // size)
            found.append(table @ np.ones(table.shape[2]))
            rest = np.ones(size) @ table
        return [*found, rest]

    def bends(self) -> Array:
        """Like `curvatures`, but counting the products of axes too."""
        powers = np.indices(self.sizes).reshape(len(self.sizes), -1)
        return np.asarray(_per_cell(np.abs(self.coefficients)) @ (powers * (powers.sum(0) > 1)).T)


@dataclass(frozen=True, eq=False)
class Bundle:
    """Several models on each cell: the entries of a matrix, or the cuts of a region.

    `models` holds the first cell's `width` polynomials, then the second cell's, and so on.
    """

    models: Polynomials
    width: int

    @staticmethod
    def of(parts: Sequence[Polynomials]) -> Bundle:
        if len(parts) == 1:
            return Bundle(parts[0], 1)
        order = np.arange(len(parts) * len(parts[0])).reshape(len(parts), -1).T.ravel()
        return Bundle(Polynomials.concatenate(parts)[order], len(parts))

    def __len__(self) -> int:
        return len(self.models) // self.width

    def __getitem__(self, cells: Any) -> Bundle:
        rows = np.arange(len(self.models)).reshape(-1, self.width)[cells]
        return Bundle(self.models[rows.ravel()], self.width)

    def by_cell(self, array: Array) -> Array:
        """Reshape an array with a row for each polynomial to (cells, width, the rest)."""
        return array.reshape(len(self), self.width, math.prod(array.shape[1:]))

    def by_entry(self, array: Array) -> Array:
        return self.by_cell(array).swapaxes(0, 1)

    def worst(self, array: Array) -> Array:
        """The largest of one number for each polynomial, by cell."""
        return np.asarray(array.reshape(-1, self.width).max(axis=1))

    def padded(self, sizes: Sequence[int]) -> Bundle:
        return Bundle(Polynomials(self.models.padded(sizes), self.models.error), self.width)

    def split(self, groups: Sequence[tuple[int, Any]], pieces: int) -> Bundle:
        """Cut each group of cells along its axis. In a group, all the first pieces come first."""
        parts = [self[cells].models.split(axis, pieces) for axis, cells in groups]
        return Bundle(parts[0] if len(parts) == 1 else Polynomials.concatenate(parts), self.width)

    def restricted(self, lower: Array, upper: Array, allowance: float) -> Bundle:
        """The models of a single cell on dyadic parts of it."""
        entries = (self.models[k : k + 1].restricted(lower, upper) for k in range(self.width))
        return Bundle.of([entry.trimmed(allowance) for entry in entries])

    def trimmed(self, least_allowance: float) -> Bundle:
        """Drop the powers that are small beside the error that a cell has already."""
        allowance = np.maximum(self.worst(self.models.error) / 32, least_allowance)
        return Bundle(self.models.trimmed(np.repeat(allowance, self.width)), self.width)


def leading_block(coefficients: Interval, accuracy: float) -> int:
    """How many powers of each axis need high precision, for the rest to meet the accuracy."""
    radius = np.nan_to_num(coefficients.hi - coefficients.lo, nan=0.0, posinf=0.0).max(axis=0)
    shells = np.bincount(np.indices(radius.shape).max(axis=0).ravel(), radius.ravel())
    return int((np.cumsum(shells[::-1]) > accuracy).sum())


def along(axis: int, dimension: int) -> tuple[slice | None, ...]:
    """The index that turns an array by cell and power into polynomials in one of several axes."""
    return (slice(None), *(slice(None) if j == axis else None for j in range(dimension)))


def _per_cell(array: Array) -> Array:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _transform_first(array: Array, matrix: Array) -> Array:
    """Apply a matrix along the first axis after the cells, and move that axis to the end."""
    rest = array.reshape(len(array), array.shape[1], math.prod(array.shape[2:]))
    moved = rest[:, :, 0] if rest.shape[2] == 1 else rest.swapaxes(1, 2)
    return (moved @ matrix.T).reshape(len(array), *array.shape[2:], len(matrix))


@cache
def _bernstein_matrix(size: int) -> Array:
    """Entry (i, k) is the blossom of tᵏ at i ones and otherwise minus ones: at most 1 in size."""
    degree = size - 1
    symmetric = [(-1) ** k * math.comb(degree, k) for k in range(size)]
    binomials = [abs(entry) for entry in symmetric]
    rows = []
    for _ in range(size):
        rows.append([entry / count for entry, count in zip(symmetric, binomials, strict=True)])
        # Multiply the generating polynomial by (1 + z)/(1 − z).
        following = [1]
        for k in range(1, size):
            following.append(following[-1] + symmetric[k] + symmetric[k - 1])
        symmetric = following
    return np.array(rows)


def _restrictions(centres: Array, radii: Array, size: int) -> Array:
    """Row n holds (centre + radius·t)ⁿ. No sum cancels, so each entry errs by 2n roundoffs."""
    matrices = np.zeros((len(centres), size, size))
    matrices[:, 0, 0] = 1.0
    for n in range(1, size):
        matrices[:, n] = matrices[:, n - 1] * centres[:, None]
        matrices[:, n, 1:] += matrices[:, n - 1, :-1] * radii[:, None]
    return matrices


@cache
def _split_matrices(pieces: int, size: int) -> Array:
    """Row n holds ((c + t)/pieces)ⁿ for each piece's c. The sizes in a row sum to at most 1."""
    matrices = np.zeros((pieces, size, size))
    for piece, centre in enumerate(range(1 - pieces, pieces, 2)):
        for n in range(size):
            row = [math.comb(n, k) * centre ** (n - k) / pieces**n for k in range(n + 1)]
            matrices[piece, n, : n + 1] = row
    return matrices
