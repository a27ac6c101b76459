"""Rows of a program that no solution can meet with room to spare, such as those of a plateau.

A spline's rows are exact, so one linear program finds every such row, at a point or along a stretch
and in any number of arguments. They become equalities, which are eliminated and hold to rounding.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shapedsl.lowering.assembly import Assembled
from shapedsl.lowering.statement import Origin
from shapedsl.lowering.touching import linear_program, tight_rows
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Evaluation, Member
from shapedsl.model.formulas import Array, Number, varies
from shapedsl.program.cone_program import Block, Mask, Sparse
from shapedsl.program.equalities import independent
from shapedsl.program.matrix import Matrix

# In natural sizes. A spline's rows are mended to rounding, so they can use very little room.
_LEAST_ROOM = 1e-10
# A shortfall that is only rounding, and what brings it above the linear solver's tolerance.
_UNNOTICED, _MAGNIFIED = 1e-10, 1e4
# A dual below this share of the largest takes little part in a conflict.
_FAINT = 1e-2


def may_lack_room(model: CheckedModel) -> bool:
    """Shapes alone leave room, unless two of them push one derivative opposite ways."""
    if not any(function.is_spline for function in model.functions):
        return False
    pushes = set()
    for part in (p for c in model.constraints if not c.is_soft for p in c.parts if not p.is_open):
        terms = [(a, c) for a, c in part.form.terms if isinstance(a, Evaluation)]
        if part.is_finite or part.relation == "==" or any(varies(c) for _, c in terms):
            return True
        signs = ((a.member, a.order, isinstance(c, Number) and c.value > 0) for a, c in terms)
        pushes.add(frozenset(signs))
    return any(frozenset((m, k, not up) for m, k, up in own) in pushes for own in pushes)


class _Rows(NamedTuple):
    """The linear rows that read no kernel, in natural units. The first are the `signed` ones."""

    matrix: Sparse
    offset: Array
    signed: int
    is_lazy: Mask

    @staticmethod
    def of(assembled: Assembled) -> "_Rows":
        program, smooth = assembled.program, np.zeros(assembled.program.size, bool)
        for member, run in assembled.members.items():
            smooth[run.start : run.stop] = not assembled.spaces[member.function].is_local
        blocks = [b for b in program.blocks if not smooth[b.matrix.columns].any()]
        signed = [block for block in blocks if block.cone == "nonneg"]
        blocks = [*signed, *(block for block in blocks if block.cone == "zero")]
        parts = (sparse.csr_array((0, program.size)), *(block.matrix.sparse() for block in blocks))
        matrix = sparse.vstack(parts, format="csr") @ sparse.diags_array(program.scales)
        offset = np.concatenate([[], *(block.offset for block in blocks)])
        sizes = np.sqrt(matrix.multiply(matrix).sum(axis=1))
        units = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
        is_lazy = np.repeat([b.lazy for b in blocks], [len(b.offset) for b in blocks]).astype(bool)
        return _Rows(units @ matrix, units @ offset, sum(len(b.offset) for b in signed), is_lazy)


def strained(assembled: Assembled) -> dict[Member, Mask]:
    """Where the rows cannot all be met: the coordinates of those in conflict.

    The conditions at points may fall short, and the duals of their least shortfall show the rest.
    """
    matrix, offset, count, is_lazy = _Rows.of(assembled)
    eye = sparse.eye_array(len(offset), format="csc")
    rows = sparse.hstack([matrix, eye[:, ~is_lazy], -eye[:, count:]], "csr")
    is_slack, offset = np.arange(rows.shape[1]) >= matrix.shape[1], offset * _MAGNIFIED
    bounds = np.column_stack([np.where(is_slack, 0, -np.inf), np.full(len(is_slack), np.inf)])
    signed, equal = (-rows[:count], offset[:count]), (rows[count:], -offset[count:])
    result = linear_program(1.0 * is_slack, *signed, bounds, *equal)
    if not result.success or result.fun <= _UNNOTICED * _MAGNIFIED:
        return {}
    duals = np.abs(np.concatenate([result.ineqlin.marginals, result.eqlin.marginals]))
    read = (duals > _FAINT * duals.max()) @ abs(matrix) > 0
    found = {member: read[run.start : run.stop] for member, run in assembled.members.items()}
    return {member: own for member, own in found.items() if own.any()}


def with_forced_rows(assembled: Assembled) -> Assembled | None:
    """With the rows that have no room repeated as last blocks of equalities, if there are any."""
    program, (matrix, offset, count, _) = assembled.program, _Rows.of(assembled)
    if not count:
        return None
    forced = np.flatnonzero(
        tight_rows(matrix, offset, count, _LEAST_ROOM) & (np.diff(matrix.indptr)[:count] > 0)
    )
    if not len(forced):
        return None
    # Groups that share no unknown get a block each, which keeps them apart.
    rows, offset = sparse.csr_array(matrix[forced] / program.scales), offset[forced]
    sets = independent(program, np.split(rows.indices.astype(np.intp), rows.indptr[1:-1]))
    blocks = [Block("zero", Matrix.of(rows[own]), offset[own]) for own, _ in sets]
    return replace(
        assembled,
        program=replace(program, blocks=(*program.blocks, *blocks)),
        origins=(*assembled.origins, *[Origin("rows that have no room")] * len(blocks)),
    )
