"""Helpers for tall arrays."""

from collections.abc import Iterator

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

_CHUNK_ENTRIES = 1_000_000
_BUCKETS = 2**15


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows, few enough that a rows × columns array stays small."""
    step = max(1, _CHUNK_ENTRIES // max(1, columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


class Ranker:
    """`np.searchsorted` for very many values: one whose even bucket has no edge needs no search."""

    def __init__(self, edges: Array) -> None:
        self._edges = edges
        self._low, high = map(float, edges[[0, -1]]) if len(edges) else (0.0, 0.0)
        self._step = (high - self._low) / _BUCKETS or 1.0
        counts = np.bincount(self._buckets(edges), minlength=_BUCKETS + 1)
        self._ranks = np.where(counts, -1, counts.cumsum())

    def below(self, values: Array) -> Indices:
        """The number of edges below each value."""
        ranks = self._ranks[self._buckets(values)]
        unsure = np.flatnonzero(ranks < 0)
        ranks[unsure] = self._edges.searchsorted(values[unsure])
        return np.asarray(ranks)

    def _buckets(self, values: Array) -> Indices:
        with np.errstate(over="ignore"):
            places = (values - self._low) / self._step
        return np.asarray(places.clip(0, _BUCKETS, out=places).astype(np.intp))


def distinct_rows(table: Array) -> tuple[Indices, Indices]:
    """A row of each kind, in sorted order, and each row's kind. Far faster than `np.unique`."""
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    new = np.zeros(len(table), bool)
    new[:1] = True
    for column in table.T:
        ordered = column[order]
        new[1:] |= ordered[1:] != ordered[:-1]
    inverse = np.empty(len(table), np.intp)
    inverse[order] = new.cumsum() - 1
    return order[new], inverse
