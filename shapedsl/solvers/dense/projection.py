"""Strictly convex least squares under linear rows, solved by one projection.

With R the triangular factor of the losses, the objective is a constant plus ‖R·x − r‖². So the
solution is the point of a polyhedron that is nearest to r, which an active set finds exactly.
"""

import numpy as np
from scipy.linalg import lapack

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import ROUNDING, Answer, ConeProgram
from shapedsl.program.equalities import VANISHED, eliminate, fill_duals
from shapedsl.program.least_distance import shortest_step
from shapedsl.program.matrix import triangular_factor
from shapedsl.program.mending import mended
from shapedsl.solvers.dense.structure import is_banded

# Past this, an active set takes more steps than an interior point does.
_MOST_UNKNOWNS = 1000
_MOST_ENTRIES = 10_000_000  # The rows are held as one array.
# Of R, once its columns are of one length. It leaves the gradient's remainder some digits.
_WORST_CONDITION = 1e11
# Shares of the step's length, and of the objective.
_TOLERANCE, _WORST_UNEXPLAINED = 1e-11, 1e-9


def _suits(program: ConeProgram) -> bool:
    """A kernel's rows at nearby points are nearly the same, which makes a vertex's duals wild."""
    matrices = [*(b.matrix for b in program.blocks), *(loss.design for loss in program.losses)]
    return (
        program.is_local
        and 0 < program.size <= _MOST_UNKNOWNS
        and not is_banded(program)
        and program.size * sum(own.shape[0] for own in matrices) <= _MOST_ENTRIES
        and not program.integers
        and bool(program.losses)
        and all(loss.function.is_quadratic for loss in program.losses)
        and all(block.cone in ("nonneg", "zero") for block in program.blocks)
    )


def project(program: ConeProgram, backoff: float) -> Answer | None:
    """The solution, checked against the program's own rows. None leaves it to another method."""
    if not _suits(program) or (eliminated := eliminate(program)) is None:
        return None
    start, free = eliminated[0], eliminated[1].dense()
    if (whitened := _whitened(program, start, free)) is None:
        return None
    centre, whitening = whitened
    signed = [block for block in program.blocks if block.cone == "nonneg"]
    matrix = np.concatenate([np.zeros((0, program.size)), *(b.matrix.dense() for b in signed)])
    offset = np.concatenate([np.zeros(0), *(block.offset for block in signed)])
    squares, rows = matrix * matrix, matrix @ whitening
    natural = np.sqrt(squares @ program.scales**2)
    is_open = natural > 0
    if free.shape[1] < program.size:
        is_open = np.linalg.norm(matrix @ free, axis=1) > VANISHED * natural
        rows[~is_open] = 0

    # A row's unit is what it can gain for the price of the objective, or else its natural size.
    slack, lengths = matrix @ centre + offset, np.sqrt(np.einsum("ij,ij->i", rows, rows))
    farthest = (-slack[is_open] / lengths[is_open]).max(initial=0)
    size = max(abs(program.objective(centre)), farthest**2, program.least_scale, program.negligible)
    units = np.minimum(np.sqrt(size) * lengths, natural)
    rounding = ROUNDING * (natural + np.sqrt(squares @ centre**2))
    asks = np.repeat([b.backs_off and backoff > 0 for b in signed], [len(b.offset) for b in signed])
    # The answer is exact, so where rows have too little room for the backoff, rounding's will do.
    for wanted in (np.maximum(backoff * units, rounding), rounding)[: 1 + bool(backoff)]:
        depths = wanted * asks * is_open
        if (step := shortest_step(rows, slack - depths, _TOLERANCE)) is not None:
            break
    if step is None:
        return None
    x, held = centre + whitening @ step.z, step.held
    if len(held):
        # Where the centre is far out, the rows that hold have lost digits.
        lacking = (depths - matrix @ x - offset)[held]
        x += whitening @ _shortest_solution(rows[held], lacking)
    x = mended(program, x, bool(backoff))
    values = matrix @ x + offset
    allowed = np.where(is_open, np.maximum(1e-9 * units, rounding), VANISHED * natural)
    if not np.all(values >= np.where(depths > 0, rounding / 4, -allowed)):
        return None
    forces = np.zeros(len(offset))
    forces[held] = 2 * step.forces
    return _measured(program, x, forces, whitening, float(forces @ depths))


def _whitened(program: ConeProgram, start: Array, free: Array) -> tuple[Array, Array] | None:
    """c and W such that the objective at c + W·z is a constant plus ‖z‖²; None if it is flat."""
    parts, count = [], free.shape[1]
    for loss in program.losses:
        design = (loss.design.dense() @ free)[loss.index]
        misses = loss.targets - loss.values(start)
        parts.append(np.column_stack([design, misses]) * np.sqrt(loss.weights)[:, None])
    stacked = np.concatenate(parts)
    if not 0 < count <= len(stacked) or not np.isfinite(stacked).all():
        return None
    factor = triangular_factor(stacked)[:count]
    inverse, failure = lapack.dtrtri(factor[:, :count])
    lengths = np.sqrt(np.einsum("ij,ij->j", factor, factor))[:count]
    if failure or not np.abs(lengths[:, None] * inverse).max() < _WORST_CONDITION:
        return None
    whitening = free @ inverse
    return start + whitening @ (factor[:, count] - program.linear @ whitening / 2), whitening


def _shortest_solution(rows: Array, wanted: Array) -> Array:
    """That of independent rows·z = wanted."""
    if len(rows) > rows.shape[1]:
        return np.zeros(rows.shape[1])
    padded = np.concatenate([wanted, np.zeros(rows.shape[1] - len(rows))])
    return np.asarray(lapack.dgels(rows, padded)[1])


def _measured(
    program: ConeProgram, x: Array, forces: Array, whitening: Array, eased: float
) -> Answer | None:
    """The bound is the least of the Lagrangian. `eased` is what the backoff has cost."""
    duals, lagrangian = [], (objective := program.objective(x))
    for block in program.blocks:
        count = len(block.offset) * (block.cone == "nonneg")
        duals.append(forces[:count] if count else np.zeros(len(block.offset)))
        lagrangian -= float(duals[-1] @ block.values(x))
        forces = forces[count:]
    slopes = [o.gathered(o.function.slope(o.values(x), o.targets)) for o in program.losses]
    remainder = program.gradient(duals, slopes) @ whitening
    bound = lagrangian - float(remainder @ remainder) / 4
    allowed = max(_WORST_UNEXPLAINED * abs(objective), 1e-3 * program.negligible)
    if not abs(objective - eased - bound) <= allowed + eased / 2:
        return None
    fill_duals(program, duals, slopes)
    return Answer("optimal", x, objective, min(bound, objective), tuple(duals), tuple(slopes))
