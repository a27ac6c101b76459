"""A matrix of dense panels and scattered entries.

A row reads every coordinate of one or two functions and a few scalars, so neither a dense nor a
sparse matrix suits it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from shapedsl.model.formulas import Array

Indices: TypeAlias = NDArray[np.intp]

_CACHED_ENTRIES = 100_000


class Entries(NamedTuple):
    """Values at scattered places of a matrix. No place occurs twice."""

    rows: Indices
    columns: Indices
    values: Array

    @staticmethod
    def of(matrix: Any, start: int = 0) -> Entries:
        """The nonzeros of an array or a SciPy matrix, as columns from `start`."""
        if not sparse.issparse(matrix):
            rows, columns = np.nonzero(matrix)
            return Entries(rows, columns + start, matrix[rows, columns].astype(float))
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        found = Entries(rows, matrix.indices.astype(np.intp) + start, matrix.data.astype(float))
        return found.where(found.values != 0)

    @staticmethod
    def diagonal(values: Array, row: int = 0, column: int = 0) -> Entries:
        steps = np.arange(len(values))
        return Entries(steps + row, steps + column, values)

    @staticmethod
    def join(parts: Sequence[Entries]) -> Entries:
        if not parts:
            return NO_ENTRIES
        return Entries(*map(np.concatenate, zip(NO_ENTRIES, *parts, strict=True)))

    def where(self, chosen: NDArray[np.bool_] | Indices) -> Entries:
        return Entries(self.rows[chosen], self.columns[chosen], self.values[chosen])


NO_ENTRIES = Entries(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Panel:
    """The columns features @ mapping, from `start`. Tall features are shared, never copied."""

    start: int
    features: Array
    mapping: Array | None = None

    @cached_property
    def columns(self) -> slice:
        last = self.features if self.mapping is None else self.mapping
        return slice(self.start, self.start + last.shape[1])

    def dense(self) -> Array:
        return self.features if self.mapping is None else self.features @ self.mapping


@dataclass(frozen=True, eq=False)
class Matrix:
    """The sum of the panels and the entries. Only panels with a mapping may share columns."""

    shape: tuple[int, int]
    panels: tuple[Panel, ...] = ()
    entries: Entries = NO_ENTRIES

    @staticmethod
    def of(matrix: Any) -> Matrix:
        """An array as one panel, or a SciPy matrix as entries."""
        if sparse.issparse(matrix):
            return Matrix(matrix.shape, (), Entries.of(matrix))
        return Matrix(matrix.shape, (Panel(0, np.asarray(matrix, dtype=float)),))

    @cached_property
    def columns(self) -> Indices:
        """The columns that the rows read, in order."""
        read = np.zeros(self.shape[1], bool)
        read[self.entries.columns] = True
        for panel in self.panels:
            read[panel.columns] = True
        return np.flatnonzero(read)

    def __matmul__(self, x: Array) -> Array:
        (rows, columns, values), count = self.entries, self.shape[0]
        result = totals(rows, values * x[columns], count) if len(rows) else np.zeros(count)
        for panel in self.panels:
            own = x[panel.columns]
            result += panel.features @ (own if panel.mapping is None else panel.mapping @ own)
        return result

    def combine(self, weights: Array) -> Array:
        """The sum of the rows with these weights."""
        (rows, columns, values), size = self.entries, self.shape[1]
        result = totals(columns, values * weights[rows], size) if len(rows) else np.zeros(size)
        for panel in self.panels:
            own = weights @ panel.features
            result[panel.columns] += own if panel.mapping is None else own @ panel.mapping
        return result

    def gram(self, weights: Array) -> Array:
        """Σ weights[i] · rowᵢᵀ rowᵢ over `columns`, for weights that are not negative."""
        roots = np.sqrt(weights)[:, None]
        alone = self.panels[0] if len(self.panels) == 1 and not len(self.entries.rows) else None
        width = alone.features.shape[1] if alone else len(self.columns)
        result = np.zeros((width, width))
        for rows in runs_of_rows(self.shape[0], width):
            part = alone.features[rows] if alone else self.take(rows).dense(self.columns)
            part = part * roots[rows]
            result += part.T @ part
        if alone is None or alone.mapping is None:
            return result
        return alone.mapping.T @ result @ alone.mapping

    def row_norms(self, scales: Array | None = None) -> Array:
        """With `scales`, those of the matrix with each column multiplied by its scale."""
        squares = np.ones(self.shape[1]) if scales is None else scales**2
        rows, columns, values = self.entries
        result = totals(rows, values**2 * squares[columns], self.shape[0])
        for panel in self.panels:
            for run in runs_of_rows(*panel.features.shape):
                part = Panel(0, panel.features[run], panel.mapping).dense()
                result[run] += (part * part) @ squares[panel.columns]
        return np.sqrt(result)

    def take(self, chosen: Indices | slice) -> Matrix:
        """Some of the rows, none of them twice."""
        if isinstance(chosen, slice) and chosen.indices(self.shape[0]) == (0, self.shape[0], 1):
            return self
        count = len(range(self.shape[0])[chosen] if isinstance(chosen, slice) else chosen)
        entries = self.entries
        if len(entries.rows):
            places = np.full(self.shape[0], -1)
            places[chosen] = np.arange(count)
            entries = entries._replace(rows=places[entries.rows])
            entries = entries.where(entries.rows >= 0)
        panels = tuple(Panel(p.start, p.features[chosen], p.mapping) for p in self.panels)
        return Matrix((count, self.shape[1]), panels, entries)

    def over(self, columns: Indices) -> Matrix:
        """Without the other columns. These are in order, and have all that the rows read."""
        entries = self.entries._replace(columns=columns.searchsorted(self.entries.columns))
        panels = tuple(replace(p, start=int(columns.searchsorted(p.start))) for p in self.panels)
        return Matrix((self.shape[0], len(columns)), panels, entries)

    def scaled(self, factors: Array) -> Matrix:
        """Each row multiplied by its factor."""
        entries = self.entries._replace(values=self.entries.values * factors[self.entries.rows])
        panels = tuple(replace(p, features=p.features * factors[:, None]) for p in self.panels)
        return Matrix(self.shape, panels, entries)

    def mixed(self, mixing: Any) -> Matrix:
        """The combinations of the rows that a SciPy matrix gives."""
        entries = self.entries
        if len(entries.rows):
            entries = Entries.of(mixing @ replace(self, panels=()).sparse())
        panels = tuple(replace(p, features=mixing @ p.features) for p in self.panels)
        return Matrix((mixing.shape[0], self.shape[1]), panels, entries)

    def dense(self, columns: Indices | None = None) -> Array:
        """Those columns as an array; they are in order, and hold each panel whole."""
        columns = np.arange(self.shape[1]) if columns is None else columns
        result = np.zeros((self.shape[0], len(columns)))
        rows, read, values = self.entries
        if len(rows):
            result[rows, columns.searchsorted(read)] = values
        for panel in self.panels:
            start, part = columns.searchsorted(panel.start), panel.dense()
            result[:, start : start + part.shape[1]] += part
        return result

    def sparse(self, width: int | None = None) -> Any:
        """As a CSR matrix, with zero columns added up to `width`."""
        parts = [self.entries, *(Entries.of(p.dense(), p.start) for p in self.panels)]
        rows, columns, values = Entries.join(parts)
        shape = self.shape[0], self.shape[1] if width is None else width
        return sparse.csr_array((values, (rows, columns)), shape=shape)


def totals(places: Indices, values: Array, count: int) -> Array:
    """The sum of the values at each of `count` places."""
    return np.asarray(np.bincount(places, values, count), dtype=float)


def components(reads: Sequence[Indices]) -> list[tuple[Indices, Indices]]:
    """The sets of readers that shared columns tie together, each with the columns that it reads."""
    from scipy.sparse.csgraph import connected_components  # It is slow to import.

    columns, places = np.unique(np.concatenate([NO_ENTRIES.columns, *reads]), return_inverse=True)
    count, readers = len(reads), np.arange(len(reads)).repeat([*map(len, reads)])
    shape = (count + len(columns),) * 2
    graph = sparse.coo_array((np.ones(len(places)), (readers, count + places)), shape=shape)
    labels = connected_components(graph, directed=False)[1]
    order = labels.argsort(kind="stable")
    sets = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
    return [(o[o < count], columns[o[o >= count] - count]) for o in sets if o[-1] >= count]


def runs_of_rows(count: int, width: int) -> Iterator[slice]:
    """Runs that stay in the processor's cache, but are long enough for a fast product."""
    step = max(_CACHED_ENTRIES // max(width, 1), 8 * width)
    return (slice(start, start + step) for start in range(0, count, step))


def triangular_factor(matrix: Array) -> Array:
    """LAPACK's recursive QR, which on tall matrices is several times faster than NumPy's."""
    short = min(matrix.shape)
    packed = lapack.dgeqrt(min(short, 32), matrix)[0][:short]
    return np.where(np.arange(short)[:, None] <= np.arange(matrix.shape[1]), packed, 0.0)


def finite(numbers: Array) -> Array:
    """The numbers, for a factorization that cannot take any that have overflowed."""
    if not np.isfinite(numbers).all():
        raise OverflowError
    return numbers
