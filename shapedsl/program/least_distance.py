"""The point of a polyhedron that is nearest to the origin."""

from typing import NamedTuple

import numpy as np
import scipy

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

_BATCH = 128
_ROUNDING = 1e-9


class Step(NamedTuple):
    """A step, the rows that hold it, and the positive weights with which they add up to it."""

    z: Array
    held: Indices
    forces: Array


def shortest_step(rows: Array, slack: Array, tolerance: float = 1e-4) -> Step | None:
    """The least z with slack + rows·z ≥ 0; None if there is none.

    A row may be missed by a `tolerance` of the distance from the origin to the farthest one.
    """
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    movable = (sizes > 1e-14 * sizes.max(initial=0)).nonzero()[0]
    sizes = sizes[movable]
    needs = -slack[movable] / sizes
    unit, step, held, forces = needs.max(initial=0), np.zeros(rows.shape[1]), movable[:0], sizes[:0]
    if unit <= 0:
        return Step(step, held, forces)
    # Lawson and Hanson's reduction of least distance to nonnegative least squares.
    system, goal = np.empty((len(sizes), len(step) + 1)), np.zeros(len(step) + 1)
    system[:, :-1], system[:, -1], goal[-1] = rows[movable] / sizes[:, None], needs / unit, 1
    for _ in range(1 + len(sizes) // 8):
        shortfalls = system[:, -1] - system[:, :-1] @ step
        shortfalls[held] = np.inf
        if np.count_nonzero(shortfalls > tolerance) == len(held):
            break
        chosen = np.sort((-shortfalls).argsort()[: len(held) + _BATCH])
        try:
            forces = scipy.optimize.nnls(system[chosen].T, goal, maxiter=20 * len(chosen))[0]
        except RuntimeError:
            return None
        held, forces = chosen[forces > 0], forces[forces > 0]
        misses = forces @ system[held] - goal
        if misses[-1] > -_ROUNDING:
            return None
        step, forces = -misses[:-1] / misses[-1], -forces / misses[-1]
        if len(chosen) == len(sizes):
            break
    return Step(unit * step, movable[held], unit * forces / sizes[held])
