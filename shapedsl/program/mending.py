"""The least move of a spline's coefficients that makes its rows hold to rounding.

A solver meets rows to a share of the largest change that they could make. That is too coarse for a
row with little room, and a plain shape is proved with no tolerance.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import ROUNDING, ConeProgram
from shapedsl.program.equalities import VANISHED, eliminate, independent
from shapedsl.program.least_distance import shortest_step

_MOST_STEPS = 4
# In natural sizes. A longer move would be another solution, and no mending.
_FARTHEST = 1e-5
_MOST_ENTRIES = 10_000_000


def mended(program: ConeProgram, x: Array, is_inside: bool) -> Array:
    """On the equalities and, where it `is_inside`, just inside the rest. Only a little."""
    blocks = [
        block
        for block in program.blocks
        if block.cone == "zero" or (is_inside and block.cone == "nonneg" and block.backs_off)
    ]
    x = x.copy()
    for chosen, columns in independent(program, [block.matrix.columns for block in blocks]):
        own = tuple(replace(blocks[i], matrix=blocks[i].matrix.over(columns)) for i in chosen)
        part = ConeProgram(np.zeros(len(columns)), 0.0, (), own, program.scales[columns])
        x[columns] = _mended(part, x[columns])
    return x


def _mended(program: ConeProgram, x: Array) -> Array:
    signed = [block for block in program.blocks if block.cone == "nonneg"]
    x = _onto_equalities(program, x)
    if not 0 < program.size * sum(len(block.offset) for block in signed) <= _MOST_ENTRIES:
        return x
    natural = np.concatenate([block.matrix.row_norms(program.scales) for block in signed])
    depths = ROUNDING * (natural + np.concatenate([block.matrix.row_norms(x) for block in signed]))

    def slack(at: Array) -> Array:
        return np.asarray(np.concatenate([block.values(at) for block in signed]) - depths)

    if np.all(slack(x) >= -depths / 2) or (eliminated := eliminate(program)) is None:
        return x
    free, moved = eliminated[1].dense(), x
    rows = np.vstack([block.matrix.dense() for block in signed]) @ free
    # The equalities decide the others.
    is_open = np.linalg.norm(rows, axis=1) > VANISHED * natural
    rows = rows[is_open] / natural[is_open, None]
    for _ in range(_MOST_STEPS):
        if np.all((slack(moved) >= -depths / 2)[is_open]):
            break
        if (step := shortest_step(rows, slack(moved)[is_open] / natural[is_open])) is None:
            return x
        moved = moved + free @ step.z
    return moved if np.all(np.abs(moved - x) <= _FARTHEST * program.scales) else x


def _onto_equalities(program: ConeProgram, x: Array) -> Array:
    """With what rounding has left of the equalities taken away."""
    blocks = [block for block in program.blocks if block.cone == "zero"]
    if not any(len(block.offset) for block in blocks):
        return x
    rows = np.vstack([block.matrix.dense() for block in blocks]) * program.scales
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    norms[norms == 0] = 1
    misses = np.concatenate([block.values(x) for block in blocks])
    step = linalg.lstsq(rows / norms, -misses / norms[:, 0], 1e-12, lapack_driver="gelsy")[0]
    return np.asarray(x + step * program.scales)
