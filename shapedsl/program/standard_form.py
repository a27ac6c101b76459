"""A program with its losses written out as slack variables, as general solvers want it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shapedsl.model.formulas import Array
from shapedsl.model.losses import Conic, ConicRow
from shapedsl.program.cone_program import Block, Cone, ConeProgram, LossBlock, Sparse
from shapedsl.program.matrix import Matrix


@dataclass(frozen=True, eq=False)
class StandardForm:
    """The problem of minimizing constant + linear·x + ‖squares @ x + squares_offset‖² in blocks.

    The program's own unknowns and blocks come first. The cones of loss i are the blocks from
    `first_cones[i]`.
    """

    linear: Array
    constant: float
    squares: Sparse
    squares_offset: Array
    blocks: tuple[Block, ...]
    first_cones: tuple[int, ...]
    integers: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def cones(self) -> set[Cone]:
        """The kinds of cone that a solver needs. The squares need a second-order one."""
        kinds = {block.cone for block in self.blocks if len(block.offset)}
        return kinds | {"soc"} if self.squares.shape[0] else kinds


def standard_form(program: ConeProgram) -> StandardForm:
    conics = [loss.function.conic(loss.targets) for loss in program.losses]
    size = program.size + sum(map(_extra_unknowns, program.losses, conics))
    linear = np.concatenate([program.linear, np.zeros(size - program.size)])
    constant = program.constant
    blocks = [
        replace(block, matrix=replace(block.matrix, shape=(len(block.offset), size)))
        for block in program.blocks
    ]
    squares, offsets = [sparse.csr_array((0, size))], [np.zeros(0)]
    first_cones, used = [], program.size

    def fresh(count: int) -> Sparse:
        nonlocal used
        used += count
        return sparse.eye_array(count, size, k=used - count, format="csr")

    for loss, conic in zip(program.losses, conics, strict=True):
        values, count = loss.design.sparse(size), len(loss.targets)
        if _shares_values(loss):
            shared = fresh(values.shape[0])
            blocks.append(Block("zero", Matrix.of(shared - values), np.zeros(values.shape[0])))
            values = shared
        unknowns = [values[loss.index], *(fresh(count) for _ in conic.costs[1:])]
        shift = np.zeros(count) if loss.offsets is None else loss.offsets
        for unknown, cost in zip(unknowns, conic.costs, strict=True):
            linear += unknown.T @ (cost * loss.weights)
        constant += float(loss.weights @ (conic.constant + conic.costs[0] * shift))
        first_cones.append(len(blocks))
        for cone, rows in conic.cones:
            matrix, offset = _interleaved(rows, unknowns, shift)
            blocks.append(Block(cone, Matrix.of(matrix), offset, len(rows)))
        if conic.square:
            matrix, offset = _interleaved((conic.square,), unknowns, shift)
            squares.append(sparse.diags_array(np.sqrt(loss.weights)) @ matrix)
            offsets.append(np.sqrt(loss.weights) * offset)
    return StandardForm(
        linear,
        constant,
        sparse.vstack(squares, format="csr"),
        np.concatenate(offsets),
        tuple(blocks),
        tuple(first_cones),
        program.integers,
    )


def target_slopes(loss: LossBlock, x: Array, duals: tuple[Array, ...]) -> Array:
    """The loss's slope at each target, as the duals from its first cone onwards give it."""
    conic = loss.function.conic(loss.targets)
    if not conic.cones:
        return loss.function.slope(loss.values(x), loss.targets)
    pushed = sum(
        dual.reshape(-1, len(rows)) @ np.array([row.factors[0] for row in rows])
        for (_, rows), dual in zip(conic.cones, duals, strict=False)
    )
    return np.asarray(conic.costs[0] - pushed / np.where(loss.weights > 0, loss.weights, 1))


def _interleaved(
    rows: tuple[ConicRow, ...], unknowns: list[Sparse], shift: Array
) -> tuple[Sparse, Array]:
    """The rows for the first target, then those for the second, and so on."""
    nothing = sparse.csr_array(unknowns[0].shape)
    parts = [
        sum((f * unknown for f, unknown in zip(row.factors, unknowns, strict=True) if f), nothing)
        for row in rows
    ]
    offset = np.column_stack([row.offset + row.factors[0] * shift for row in rows]).ravel()
    order = np.arange(len(offset)).reshape(len(rows), -1).T.ravel()
    return sparse.vstack(parts, format="csr")[order], offset


def _shares_values(loss: LossBlock) -> bool:
    """Where many rows have one design row, an unknown for its value keeps them sparse."""
    return bool(len(loss.targets) > 2 * loss.design.shape[0])


def _extra_unknowns(loss: LossBlock, conic: Conic) -> int:
    helpers = (len(conic.costs) - 1) * len(loss.targets)
    return helpers + _shares_values(loss) * loss.design.shape[0]
