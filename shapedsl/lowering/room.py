"""Rows of a program that no solution can meet with room to spare, such as those of a plateau.

A spline's rows are exact, so one linear program finds every such row, at a point or along a stretch
and in any number of arguments. They become equalities, which are eliminated and hold to rounding.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from shapedsl.lowering.assembly import Assembled
from shapedsl.lowering.statement import Origin
from shapedsl.lowering.touching import tight_rows
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Number, varies
from shapedsl.program.cone_program import Block
from shapedsl.program.matrix import Matrix


def may_lack_room(model: CheckedModel) -> bool:
    """Shapes alone leave room, unless two of them push one derivative opposite ways."""
    if not any(function.is_spline for function in model.functions):
        return False
    pushes = set()
    for part in (p for c in model.constraints if not c.is_soft for p in c.parts):
        terms = [(a, c) for a, c in part.form.terms if isinstance(a, Evaluation)]
        if part.is_finite or part.relation == "==" or any(varies(c) for _, c in terms):
            return True
        signs = ((a.member, a.order, isinstance(c, Number) and c.value > 0) for a, c in terms)
        pushes.add(frozenset(signs))
    return any(frozenset((m, k, not up) for m, k, up in own) in pushes for own in pushes)


def with_forced_rows(assembled: Assembled) -> Assembled | None:
    """With those rows repeated as a last block of equalities. None if there are none."""
    program, smooth = assembled.program, np.zeros(assembled.program.size, bool)
    for member, run in assembled.members.items():
        smooth[run.start : run.stop] = not assembled.spaces[member.function].is_local
    blocks = [b for b in program.blocks if len(b.offset) and not smooth[b.matrix.columns].any()]
    signed = [block for block in blocks if block.cone == "nonneg"]
    if not signed:
        return None
    blocks = [*signed, *(block for block in blocks if block.cone == "zero")]
    matrix = sparse.vstack([block.matrix.sparse() for block in blocks], format="csr")
    offset = np.concatenate([block.offset for block in blocks])
    sizes = np.concatenate([block.matrix.row_norms(program.scales) for block in blocks])
    units = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
    count = sum(len(block.offset) for block in signed)
    scaled = units @ matrix @ sparse.diags_array(program.scales)
    forced = np.flatnonzero(tight_rows(scaled, units @ offset, count) & (sizes[:count] > 0))
    if not len(forced):
        return None
    block = Block("zero", Matrix.of(matrix[forced]), offset[forced])
    return replace(
        assembled,
        program=replace(program, blocks=(*program.blocks, block)),
        origins=(*assembled.origins, Origin("rows that have no room")),
    )
