"""The point of a polyhedron that is nearest to the origin."""

import numpy as np
import scipy

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

_BATCH = 128
_ROUNDING = 1e-9


def shortest_step(rows: Array, slack: Array) -> tuple[Array, Indices] | None:
    """The least z with slack + rows·z ≥ 0, and the rows that hold it; None if there is none."""
    sizes = np.linalg.norm(rows, axis=1)
    movable = np.flatnonzero(sizes > 1e-14 * sizes.max(initial=0))
    rows, needs = rows[movable] / sizes[movable, None], -slack[movable] / sizes[movable]
    unit, step = needs.max(initial=0), np.zeros(rows.shape[1])
    if unit <= 0:
        return step, movable[:0]
    needs, held = needs / unit, movable[:0]
    for _ in range(1 + len(rows) // 8):
        shortfalls = needs - rows @ step
        shortfalls[held] = -np.inf
        if shortfalls.max() <= 1e-4:
            break
        chosen = np.union1d(held, np.argsort(-shortfalls)[:_BATCH])
        # Lawson and Hanson's reduction of least distance to nonnegative least squares.
        system, goal = np.vstack([rows[chosen].T, needs[chosen]]), np.eye(len(step) + 1)[-1]
        try:
            forces = scipy.optimize.nnls(system, goal, maxiter=20 * len(chosen))[0]
        except RuntimeError:
            return None
        misses = system @ forces - goal
        if misses[-1] > -_ROUNDING:
            return None
        step, held = -misses[:-1] / misses[-1], chosen[forces > 0]
        if len(chosen) == len(rows):
            break
    return unit * step, movable[held]
