"""The cuts of a region: which points lie in it, and bounds that hold only where they do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import ZERO, Argument, Array, Formula, evaluate
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.arithmetic.eigenvalues import diagonal, least_eigenvalue
from shapedsl.verify.arithmetic.formulas import formula_models, formula_values
from shapedsl.verify.arithmetic.intervals import Mask
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, down, inflate, up
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.regions.cells import Cells, coordinates

Rows = NDArray[np.intp]

_PROJECTIONS = 12
# Keeps the multipliers below about the inverse of this, in units of the cell's own values.
_RESTRAINT = 1e-4


@dataclass(frozen=True)
class Cuts:
    """The formulas that are not negative in a region, in its axes."""

    formulas: tuple[Formula, ...]
    axes: tuple[Argument, ...]

    def hold(self, points: Array) -> Mask:
        """Which points are sure to pass every cut."""
        sure, place = np.ones(len(points), dtype=bool), coordinates(points, self.axes)
        for cut in self.formulas:
            sure &= formula_values(cut, place, Balls).nearest_intervals().lo >= 0
        return sure

    def models(self, cells: Cells) -> Bundle:
        spans = cells.spans()
        found = Bundle.of([formula_models(cut, self.axes, spans) for cut in self.formulas])
        if not np.isfinite(found.models.error + found.models.norm()).all():
            raise UndecidedError("a cut of the region is undefined")
        return found

    def pulled_in(self, point: Array, lower: Array, upper: Array) -> Array | None:
        """A point of the box near this one that passes every cut, if projections find one."""
        for attempt in range(_PROJECTIONS):
            if self.hold(point[None])[0]:
                return point
            for cut in self.formulas:
                place = coordinates(point, self.axes)
                rates = (differentiate(cut, axis) or ZERO for axis in self.axes)
                slope = np.array([evaluate(rate, place) for rate in rates])
                blocked = np.where(slope > 0, point >= upper, point <= lower)
                direction = np.where(blocked, 0.0, slope * (upper - lower) ** 2)
                rounding = EPSILON * 4.0**attempt * (np.abs(slope) @ np.abs(point))
                step = max(rounding - float(evaluate(cut, place)), 0.0) / (slope @ direction)
                point = np.clip(point + np.nan_to_num(step * direction), lower, upper)
        return None


def sides(cuts: Bundle) -> tuple[Mask, Mask]:
    """Which cells are sure to lie outside the region, and which inside it."""
    reach: Interval = cuts.models.range().rearranged(lambda ends: ends.reshape(len(cuts), -1))
    return np.asarray((reach.hi < 0).any(axis=1)), np.asarray((reach.lo >= 0).all(axis=1))


def bound_within(entries: Bundle, cuts: Bundle, wish: Array) -> tuple[Array, Array, Array]:
    """Bound the polynomials where the cuts hold, by the least coefficient of g − Σ μ·cut.

    Any μ ≥ 0 gives a valid bound. The best is a small linear program, which the simplex method
    solves on all cells at once, stopping where the bound reaches the wish or plainly cannot.
    Returns the bounds without the entries' error, μ, and where in [0, 1]ᵈ the least seems to be.
    """
    sizes = [*map(max, entries.models.sizes, cuts.models.sizes)]
    g, g_error = entries.padded(sizes).models.bernstein(with_error=False)
    c, c_error = cuts.padded(sizes).models.bernstein()
    g, c = entries.by_entry(g), up(cuts.by_cell(c) + cuts.by_cell(c_error))
    units = np.abs(c).max(axis=2) + TINY
    c = c / units[:, :, None]
    top, own = np.abs(g).max(axis=(0, 2)), diagonal(len(g))
    rounding = len(own) * entries.worst(g_error)

    simplex = _Simplex(2 * len(own) * top + np.clip(wish, 0.0, 1e3 * top), cuts.width, sizes)
    bound, best = np.full(len(cuts), -np.inf), np.zeros(units.shape)
    cells = np.arange(len(cuts))
    for _ in range(6 + 4 * cuts.width):
        ceiling, signed = simplex.prices(cells)
        mu = np.maximum(np.nan_to_num(signed, posinf=0.0), 0.0)
        shifted = g[:, cells]
        shifted[own] -= (mu[:, None] @ c[cells])[:, 0]
        least, worst = least_eigenvalue(shifted)
        lost = (top[cells] + mu.sum(axis=1)) * ((cuts.width + 3) * EPSILON) + TINY * mu.any(axis=1)
        found = down(least - inflate(rounding[cells] + lost))
        better = found > bound[cells]
        bound[cells[better]], best[cells[better]] = found[better], mu[better]
        column = c[cells, :, worst]
        simplex.enter(cells, signed, column, least + (mu * column).sum(axis=1), worst)
        gap = ceiling - least
        settled = (gap <= 4 * lost) | (gap <= 0.05 * np.minimum(wish[cells] - ceiling, top[cells]))
        cells = cells[~(settled & (signed >= 0).all(axis=1)) & (bound[cells] < wish[cells])]
        if not len(cells):
            break
    return bound, best / units, simplex.points()


class _Simplex:
    """The simplex method for the least mix of coefficients whose mixed cuts are not negative.

    Its prices are the multipliers. Nothing here needs to be accurate for the bound to hold.
    """

    def __init__(self, start: Array, cuts: int, sizes: Sequence[int]) -> None:
        # The first basis is a made-up coefficient of cost `start`, with a slack for each cut.
        inverse = -np.eye(cuts + 1)
        inverse[:, 0] = [1.0, *[_RESTRAINT] * cuts]
        self.inverse = np.tile(inverse, (len(start), 1, 1))
        self.costs = np.zeros((len(start), cuts + 1))
        self.costs[:, 0] = start
        self.chosen = np.full(self.costs.shape, -1)
        self.sizes = sizes

    def prices(self, cells: Rows) -> tuple[Array, Array]:
        prices = (self.costs[cells, None] @ self.inverse[cells])[:, 0]
        return prices[:, 0], prices[:, 1:]

    def enter(self, cells: Rows, mu: Array, cuts: Array, cost: Array, index: Rows) -> None:
        """Bring in a coefficient, or the slack of a cut whose multiplier is negative."""
        slack, rows = mu.min(axis=1) < 0, np.arange(len(cells))
        column = np.concatenate([np.ones((len(cells), 1)), cuts], axis=1)
        column[slack] = -np.eye(column.shape[1])[mu.argmin(axis=1)[slack] + 1]
        inverse = self.inverse[cells]
        direction = (inverse @ column[:, :, None])[:, :, 0]
        leaving = np.where(direction > 1e-12, inverse[:, :, 0] / direction, np.inf).argmin(axis=1)
        row = inverse[rows, leaving] / direction[rows, leaving, None]
        inverse -= direction[:, :, None] * row[:, None]
        inverse[rows, leaving] = row
        self.inverse[cells] = inverse
        self.costs[cells, leaving] = np.where(slack, 0.0, cost)
        self.chosen[cells, leaving] = np.where(slack, -1, index)

    def points(self) -> Array:
        weights = np.where(self.chosen >= 0, self.inverse[:, :, 0], 0.0)
        nodes = np.stack(np.unravel_index(np.maximum(self.chosen, 0), self.sizes), axis=2)
        mean = (weights[:, None] @ nodes)[:, 0] / weights.sum(axis=1, keepdims=True)
        shares: Array = np.nan_to_num(mean / (np.array(self.sizes) - 1), nan=0.5)
        return shares.clip(0.0, 1.0)
