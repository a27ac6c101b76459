"""Rows over any function at all: each value and derivative at a point is its own unknown."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from shapedsl.functionals.rows import Functionals, Slot
from shapedsl.lowering.scales import Scales
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.program.matrix import Matrix


def free_rows(blocks: Sequence[Functionals], scales: Scales) -> tuple[Sparse, Array]:
    """The stacked rows as (matrix, offset), with unknowns in natural sizes and rows of norm one."""
    columns: dict[object, int] = {}
    entries: list[tuple[Array, Array, Array]] = [(np.zeros(0), np.zeros(0), np.zeros(0))]
    start = 0
    for rows in blocks:
        parts: list[tuple[Sparse, list[object], Array]] = []
        for term in rows.terms:
            checkpoint()
            keys: list[object] = [(term.member, term.order, *p) for p in term.points.tolist()]
            size = scales.of_derivative(term.member.function, term.order)
            sizes = np.full(len(keys), size)
            if (shares := scales.outputs.get(term.member.function)) is not None:
                sizes *= shares[term.points[:, 1].astype(int)]
            parts.append((term.weights, keys, sizes))
        slot: Slot
        for slot, weights in rows.slots.items():
            sizes = scales.of_slot(slot)
            parts.append((weights, [(slot, i) for i in range(len(sizes))], sizes))
        for weights, keys, sizes in parts:
            places = np.array([columns.setdefault(key, len(columns)) for key in keys])
            listed = sparse.coo_array(weights)
            entries.append(
                (listed.data * sizes[listed.col], listed.row + start, places[listed.col])
            )
        start += len(rows)
    data, row, column = (np.concatenate(part) for part in zip(*entries, strict=True))
    shape = start, max(1, len(columns))
    matrix = sparse.csr_array((data, (row.astype(int), column.astype(int))), shape=shape)
    offset = np.concatenate([np.zeros(0), *(rows.offset for rows in blocks)])
    norms = Matrix.of(matrix).row_norms()
    norms = np.where(norms > 0, norms, np.where(offset != 0, np.abs(offset), 1))
    return sparse.csr_array(sparse.diags_array(1 / norms) @ matrix), offset / norms
