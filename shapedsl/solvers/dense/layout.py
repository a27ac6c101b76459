"""A program's cones as one run of rows, stored so that products with them are few and dense."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Block, ConeProgram, Indices
from shapedsl.program.matrix import totals
from shapedsl.solvers.dense.cones import Batch
from shapedsl.solvers.dense.structure import Structure

# Multiplying so many zeros costs about as much as one more call of NumPy.
_MOST_PADDING = 6000


@dataclass(frozen=True, eq=False)
class Slab:
    """Consecutive cones of one kind, over the unknowns that they read and that are not local."""

    rows: slice
    columns: Indices
    values: Array


class RowLayout:
    """The rows matrix @ x + offset of all the blocks, after `skipped` that are left to the caller.

    The matrix is the sum of the slabs, of `leans` times each row's `owners` unknown, and of the
    `sums` in the rows `sum_rows`.
    """

    def __init__(self, program: ConeProgram, skipped: int) -> None:
        structure, blocks = Structure.of(program), program.blocks
        self.local, self.size = structure.local, program.size
        read = [block.matrix.columns[~self.local[block.matrix.columns]] for block in blocks]
        order = sorted(
            (i for i, block in enumerate(blocks) if len(block.offset)),
            key=lambda i: (_kind(blocks[i]), read[i][:1].tolist(), len(read[i])),
        )
        self.places, self.count = [slice(0, 0)] * len(blocks), skipped
        for i in order:
            self.places[i] = slice(self.count, self.count + len(blocks[i].offset))
            self.count = self.places[i].stop

        self.offset, self.identity = np.zeros(self.count), np.ones(self.count)
        self.leans, self.owners = np.zeros(self.count), np.zeros(self.count, np.intp)
        self.linear, self.batches, self.slabs = skipped, [], []
        for _, alike in groupby(order, lambda i: _kind(blocks[i])):
            chosen = list(alike)
            first, rows = blocks[chosen[0]], self._span(chosen)
            if first.width == 1:
                self.linear = rows.stop
            else:
                self.batches.append(Batch(first.cone, first.width, rows))
                self.batches[-1].of(self.identity)[:] = first.interior
            for merged, columns in _merged(chosen, blocks, read):
                parts = [self._enter(blocks[i], i, columns, structure.sums[i]) for i in merged]
                if len(columns):
                    values = parts[0] if len(parts) == 1 else np.vstack(parts)
                    self.slabs.append(Slab(self._span(merged), columns, values))
        summed = [i for i in order if len(structure.sums[i])]
        self.sum_rows = np.array(
            [self.places[i].start + row for i in summed for row in structure.sums[i]], np.intp
        )
        sums = [blocks[i].matrix.take(structure.sums[i]).dense() for i in summed]
        self.sums = np.vstack([np.zeros((0, self.size)), *sums])
        self.has_locals, self.degree = bool(self.local.any()), float(self.identity.sum())

    def times(self, x: Array) -> Array:
        result = np.zeros(self.count)
        for slab in self.slabs:
            np.dot(slab.values, x[slab.columns], out=result[slab.rows])
        if self.has_locals:
            result += self.leans * x[self.owners]
        if len(self.sums):
            result[self.sum_rows] = self.sums @ x
        return result

    def combine(self, weights: Array) -> Array:
        result: Array = weights[self.sum_rows] @ self.sums
        if self.has_locals:
            result += totals(self.owners, self.leans * weights, self.size)
        for slab in self.slabs:
            result[slab.columns] += weights[slab.rows] @ slab.values
        return result

    def _span(self, blocks: list[int]) -> slice:
        return slice(self.places[blocks[0]].start, self.places[blocks[-1]].stop)

    def _enter(self, block: Block, i: int, columns: Indices, sums: Indices) -> Array:
        """Take in a block's offset and local entries, and return the rest of it."""
        place, matrix = self.places[i], block.matrix
        self.offset[place] = block.offset
        if (is_local := self.local[matrix.entries.columns]).any():
            own = matrix.entries.where(is_local & ~np.isin(matrix.entries.rows, sums))
            self.leans[place][own.rows] = own.values
            owners = self.owners[place].reshape(-1, block.width)
            owners[own.rows // block.width] = own.columns[:, None]
            matrix = replace(matrix, entries=matrix.entries.where(~is_local))
        values = matrix.dense(columns)
        values[sums] = 0
        return values


def _kind(block: Block) -> tuple[int, str]:
    return block.width, block.cone if block.width > 1 else ""


def _merged(
    chosen: list[int], blocks: tuple[Block, ...], read: list[Indices]
) -> list[tuple[list[int], Indices]]:
    """Runs of blocks that can share a slab without much padding, and the columns of each."""
    runs: list[tuple[list[int], Indices]] = []
    rows = entries = 0
    for i in chosen:
        count = len(blocks[i].offset)
        rows, entries = rows + count, entries + count * len(read[i])
        columns = np.union1d(runs[-1][1], read[i]) if runs else read[i]
        if runs and rows * len(columns) - entries <= _MOST_PADDING:
            runs[-1] = [*runs[-1][0], i], columns
        else:
            runs.append(([i], read[i]))
            rows, entries = count, count * len(read[i])
    return runs
