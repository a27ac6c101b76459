"""Helpers for tall arrays."""

from collections.abc import Iterator

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

_CHUNK_ENTRIES = 1_000_000


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows, few enough that a rows × columns array stays small."""
    step = max(1, _CHUNK_ENTRIES // max(1, columns))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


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
