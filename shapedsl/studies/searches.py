"""PR4PC: the ways to look for multipliers whose optimum meets thresholds.

Every step is a multiple of `Penalized.reference`, so that none depends on the data's units.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import nnls

from shapedsl.model.formulas import Array
from shapedsl.parallel import Deadline, Pickled, run_each, width
from shapedsl.solvers import Solver
from shapedsl.studies.penalized import PathPoint, Penalized

# In multiples of the reference multipliers.
_GRID = tuple(10 ** (half / 2) for half in range(-3, 7))
_CEILING = 1e8
_FLOOR = 1e-8

_MOST_FAILURES = 2
_MOST_HALVINGS = 24
_STEPS_PER_MULTIPLIER = 40
_CLIMBS_BEFORE_DOUBLING = 2
_SHORTENING = 0.8
_SHORTEST_STEP = 1e-6
# The share of the stake by which the best stored loss may exceed the least possible.
_PRECISION = 1e-4
_SHORTEST_CHAIN = 3
_MOST_CHAINS = 32

Rule = Callable[[Sequence[PathPoint]], bool]


class Trace:
    """The solves of one search, in order."""

    def __init__(self, penalized: Penalized) -> None:
        self.penalized = penalized
        self.points: list[PathPoint] = []

    def visit(self, prices: Array) -> PathPoint:
        self.points.append(self.penalized.at(prices))
        return self.points[-1]

    def has_tried(self, prices: Array) -> bool:
        return any(np.allclose(prices, point.prices, 1e-12, 0) for point in self.points)

    @property
    def best(self) -> PathPoint | None:
        """The stored solution of least loss."""
        return min((p for p in self.points if p.meets), key=self.penalized.cost, default=None)

    @property
    def tolerance(self) -> float:
        """How much loss is not worth more solves."""
        penalized = self.penalized
        latest = self.best or next((p for p in reversed(self.points) if p.is_solved), None)
        unresolved = 2 * penalized.options.gap * abs(latest.loss) if latest else 0.0
        return max(_PRECISION * penalized.stake, unresolved)

    @property
    def is_finished(self) -> bool:
        penalized, best = self.penalized, self.best
        failures = sum(not p.is_solved and p.status != "unbounded" for p in self.points)
        if failures >= _MOST_FAILURES or penalized.solver.out_of_time:
            return True
        if best is None:
            return False
        least = max(self.dual_value(p) - p.slack for p in self.points if p.is_solved)
        return penalized.cost(best) - least <= self.tolerance

    def dual_value(self, point: PathPoint) -> float:
        """L + λᵀ(C − θ) at an optimum of PR: nothing that meets θ has a smaller loss."""
        assert self.penalized.thresholds is not None
        overshoot = point.indices - self.penalized.thresholds
        return self.penalized.cost(point) + float(point.prices @ overshoot)


def default_grid(trace: Trace) -> None:
    """Zero, then half-decades around the reference, until C has twice been zero."""
    penalized = trace.penalized
    grid = [multiple * penalized.reference for multiple in (0.0, *_GRID)]
    trace.points += solve_grid(penalized, grid, _is_past_the_end)


def _is_past_the_end(points: Sequence[PathPoint]) -> bool:
    clean = [point.is_solved and not point.indices.any() for point in points[-2:]]
    return clean == [True, True] or points[-1].status == "time_limit"


def bisection(trace: Trace) -> None:
    """With several multipliers, this keeps them in the proportions of the reference."""
    if not trace.visit(0 * trace.penalized.sizes).meets:
        _bisect(trace, trace.penalized.reference, 10.0)


def subgradient(trace: Trace) -> None:
    """Ascend the dual function, whose subgradient at λ is C − θ."""
    if trace.visit(0 * trace.penalized.sizes).meets:
        return
    _ascend(trace)
    # At a kink of the dual function the steps die out, perhaps on the side that misses θ.
    summit = max((p for p in trace.points if p.is_solved), key=trace.dual_value, default=None)
    if summit and summit.prices.any() and not (trace.is_finished or ran_away(trace)):
        _bisect(trace, summit.prices, 1.001)


def ran_away(trace: Trace) -> bool:
    """Whether the latest multipliers are as large as a search may go."""
    return bool(np.any(trace.points[-1].prices >= 0.99 * _CEILING * trace.penalized.reference))


def _ascend(trace: Trace) -> None:
    """Projected subgradient steps, λ + t·BBᵀ(C − θ), with Shor's space dilation.

    Plain steps zigzag across the ridges that coupled constraints make. So whenever a step passes
    the top, B is halved along the change in the subgradient; until one does, the steps lengthen.
    """
    reference = trace.penalized.reference
    point = trace.visit(reference)
    while point.status == "unbounded" and not ran_away(trace):
        point = trace.visit(10 * point.prices)
    # From here on, multipliers are multiples of the reference.
    metric, length, climbs = np.diag(point.prices / reference), 1.0, 0
    for _ in range(_STEPS_PER_MULTIPLIER * len(reference)):
        if not point.is_solved or trace.is_finished or ran_away(trace):
            return
        here, slope = point.prices / reference, (point.indices - _aims(trace, point)) * reference
        step = _projected_step(here, slope, metric, length)
        if slope @ step <= 0 or np.all(np.abs(step) <= _SHORTEST_STEP * here):
            return
        prices = np.clip(here + step, 0, _CEILING) * reference
        if trace.has_tried(prices) or not (reached := trace.visit(prices)).is_solved:
            length /= 2
            continue
        change = (reached.indices - point.indices) * reference
        climbs = climbs + 1 if (slope + change) @ step > 0 else 0
        if climbs > _CLIMBS_BEFORE_DOUBLING:
            length *= 2
        elif not climbs:
            axis = metric.T @ change
            metric -= np.outer(metric @ axis, axis) / (2 * axis @ axis)
            length *= _SHORTENING
        point = reached


def _projected_step(here: Array, slope: Array, metric: Array, length: float) -> Array:
    """A step along the subgradient in the dilated space, and back to the nearest λ ≥ 0 there."""
    usable = np.linalg.norm(metric.T @ np.where((here > 0) | (slope > 0), slope, 0))
    if usable == 0:
        return 0 * here
    inverse = np.linalg.pinv(metric)
    nearest, _ = nnls(inverse, inverse @ here + length / usable * metric.T @ slope)
    return np.asarray(nearest - here)


def _aims(trace: Trace, near: PathPoint) -> Array:
    """A little inside θ, so that the iterates end among those that can be stored."""
    thresholds, reference = trace.penalized.thresholds, trace.penalized.reference
    assert thresholds is not None
    prices = np.maximum(near.prices, _FLOOR * reference)
    affordable = trace.tolerance / (2 * len(thresholds) * prices)
    return np.asarray(thresholds - np.minimum(thresholds / 100, affordable))


def _bisect(trace: Trace, direction: Array, stride: float) -> None:
    """Bracket the least multiple of `direction` that meets θ, then halve its logarithm's range."""
    low, high, multiple, halvings = 0.0, np.inf, 1.0, 0
    reach = float((direction / trace.penalized.reference).max())
    while _FLOOR <= multiple * reach <= 1.01 * _CEILING and halvings <= _MOST_HALVINGS:
        point = trace.visit(multiple * direction)
        if point.meets:
            high = multiple
        else:
            low = multiple
        if trace.is_finished or high < low * (1 + 10 * _SHORTEST_STEP):
            return
        if low > 0 and high < np.inf:
            multiple, halvings = float(np.sqrt(low * high)), halvings + 1
        else:
            multiple = high / stride if point.meets else low * stride
            stride = min(stride**4, 10.0)


SEARCHES: dict[str, Callable[[Trace], None]] = {
    "grid": default_grid,
    "bisection": bisection,
    "subgradient": subgradient,
}


def default_search(count: int) -> str:
    return "bisection" if count == 1 else "subgradient"


def solve_grid(
    penalized: Penalized, grid: Sequence[Array], is_enough: Rule | None = None
) -> list[PathPoint]:
    """The points in order, solved side by side, up to the first at which those so far are enough.

    A solve starts from the covers that the one before it left. So a grid is cut into chains that
    depend on its length alone, and each starts from a copy of one compilation, in any process.
    """
    options, length = penalized.options, max(_SHORTEST_CHAIN, math.ceil(len(grid) / _MOST_CHAINS))
    chains = [grid[first : first + length] for first in range(0, len(grid), length)]
    deadline = Deadline.after(penalized.solver.seconds_left)
    solve = partial(_solve_chain, Pickled(penalized), deadline, is_enough)
    # Where the end is not known, no more is started than can run at once.
    wave = len(chains) if is_enough is None else width(options, len(chains))
    points: list[PathPoint] = []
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
) -> list[PathPoint]:
    penalized, points = compiled.restore(), []
    penalized.solver = Solver(penalized.options.solver, deadline.seconds_left)
    for prices in chain:
        points.append(penalized.at(prices))
        if is_enough is not None and is_enough(points):
            break
    return points
