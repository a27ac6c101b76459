"""Many multipliers, solved side by side.

A solve starts from the covers that the one before it left. So a grid is cut into chains that depend
on its length alone, and each starts from a copy of one compilation, whichever process takes it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from shapedsl.model.formulas import Array
from shapedsl.parallel import Deadline, Pickled, run_each, width
from shapedsl.solvers import Solver
from shapedsl.studies.penalized import Penalized, Point

_SHORTEST_CHAIN = 3
_MOST_CHAINS = 32

Rule = Callable[[Sequence[Point]], bool]


def solve_grid(
    penalized: Penalized, grid: Sequence[Array], is_enough: Rule | None = None
) -> list[Point]:
    """The points in order, up to the first at which those so far are enough."""
    options, length = penalized.options, max(_SHORTEST_CHAIN, math.ceil(len(grid) / _MOST_CHAINS))
    chains = [grid[first : first + length] for first in range(0, len(grid), length)]
    deadline = Deadline.after(penalized.solver.seconds_left)
    solve = partial(_solve_chain, Pickled(penalized), deadline, is_enough)
    # Where the end is not known, no more is started than can run at once.
    wave = len(chains) if is_enough is None else width(options, len(chains))
    points: list[Point] = []
    for first in range(0, len(chains), wave):
        for chain in run_each(solve, chains[first : first + wave], options, "path"):
            for point in chain:
                points.append(penalized.adopt(point))
                if is_enough is not None and is_enough(points):
                    return points
    return points


def _solve_chain(
    compiled: Pickled[Penalized],
    deadline: Deadline,
    is_enough: Rule | None,
    chain: Sequence[Array],
) -> list[Point]:
    penalized, points = compiled.restore(), []
    penalized.solver = Solver(penalized.options.solver, deadline.seconds_left)
    for prices in chain:
        points.append(penalized.at(prices))
        if is_enough is not None and is_enough(points):
            break
    return points
