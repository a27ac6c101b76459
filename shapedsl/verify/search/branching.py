"""The least value of a goal over a region, by branch and bound on Taylor models.

A cell's least Bernstein coefficient, less the model's error, bounds the goal on it from below. A
cell whose bound is too low has its polynomial subdivided, which is cheap. Only where the model's
own error is in the way are the functions expanded afresh, on smaller cells.
"""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.model.regions import Region
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.limits import EXPANSION_COST, FINE_LEVEL, RELATIVE_TOLERANCE, UndecidedError
from shapedsl.verify.regions.cells import Cells, boxes_of, coordinates, grid
from shapedsl.verify.regions.cuts import Cuts, sides
from shapedsl.verify.search.goals import Finding, Goal, describe
from shapedsl.verify.search.pieces import Bounded, Pieces

# The share of the least value by which a bound on it may fall short and still count as tight.
_MARGIN_SLACK = 0.02
_VIOLATION_SLACK = 1e-4
_COEFFICIENTS_AT_ONCE = 400_000
_EXPANSIONS_AT_ONCE = 128
# Cells spent on tightening a bound that already decides the verdict.
_POLISH = 8_000
_COARSE_LEVEL = 1e-5
_SHARPENING_COST = 4
# The coefficients of fine models that are kept for reuse.
_KEPT = 20_000_000


def least_on(region: Region, goals: Sequence[Goal]) -> Finding:
    """Bounds on the least of the goals."""
    boxes, findings = boxes_of(region), []
    for cuts in dict.fromkeys(box.cuts for box in region.boxes):
        alike = boxes[np.array([box.cuts == cuts for box in region.boxes])]
        findings += [BranchAndBound(goal, alike, Cuts(cuts, region.axes)).run() for goal in goals]
    lowest = min(findings, key=lambda found: found.lower)
    finding = min(findings, key=lambda found: found.upper)
    return replace(finding, lower=lowest.lower, obstacle=lowest.obstacle)


class BranchAndBound:
    """The search for a goal's least value over boxes that share their cuts."""

    def __init__(self, goal: Goal, boxes: Cells, cuts: Cuts) -> None:
        self.goal, self.boxes, self.cuts, self.axes = goal, boxes, cuts, cuts.axes
        self.budget, self.tolerance = goal.encloser.budget, goal.tolerance
        self.whole = boxes.upper.max(axis=0) - boxes.lower.min(axis=0)
        self.tiling = goal.encloser.fit.tiling(goal.forms, self.axes)
        self.jumps = goal.encloser.fit.jumps(goal.forms, self.axes)
        self.open: list[tuple[float, int, Bounded]] = []
        self.fine_roots: dict[bytes, Bundle] = {}
        self.tickets = itertools.count()
        self.closed = math.inf
        # The goal is about `best` at `best_point`, within `best_error`.
        self.best, self.best_error, self.best_point = math.inf, 0.0, boxes.lower[0]
        self.polish_until = 0
        self.obstacle = "rounding leaves the margin too uncertain to be decided"

    def run(self) -> Finding:
        first = [*map(self.tiling.first_cells, self.boxes.lower, self.boxes.upper)]
        if self.jumps:
            # A cell's model leaves out its upper end, which otherwise starts the next cell.
            first.append(Cells(self.boxes.upper, self.boxes.upper))
        self.budget.require(EXPANSION_COST * sum(map(len, first)))
        forms = self.goal.forms
        self.polish_until = self.budget.spent + _POLISH * len(self.axes) ** 2 // len(forms)
        for cells in first:
            self._expand(cells, FINE_LEVEL if len(self.axes) < 3 else _COARSE_LEVEL, -np.inf)
        while self.open and self._advance(heapq.heappop(self.open)[2]):
            pass
        lower = min([self.closed, *(entry[0] for entry in self.open)])
        if lower >= -self.tolerance:
            return Finding(lower)
        points = self.best_point[None]
        if self.jumps:
            points = np.concatenate([points, np.nextafter(points, -np.inf)])
        low, high = self.boxes.lower, self.boxes.upper
        if self.goal.encloser.fit.is_sided(forms):
            # On a breakpoint, a point may read another side than the one that fails.
            points = grid([np.nextafter(x, [-np.inf, x, np.inf]) for x in self.best_point])
            low, high = np.nextafter(low, high), np.nextafter(high, low)
        within = (low <= points[:, None]) & (points[:, None] <= high)
        points = points[within.all(axis=2).any(axis=1) & self.cuts.hold(points)]
        if not len(points):
            return Finding(lower, obstacle=self.obstacle)
        uppers = self._at(points).hi
        point = points[uppers.argmin()]
        place = coordinates(point[None], self.axes)
        return Finding(lower, float(uppers.min()), self._named(point), self.obstacle, place)

    def _named(self, point: Array) -> dict[str, float]:
        return {axis.name: x for axis, x in zip(self.axes, point.tolist(), strict=True)}

    def _at(self, points: Array) -> Interval:
        values = self.goal.values(coordinates(points, self.axes), len(points), FINE_LEVEL, Balls)
        if not values.is_finite().all():
            point = self._named(points[values.is_finite().argmin()])
            place = describe(point, self.goal.calendars)
            raise UndecidedError(f"the constraint is undefined{place}")
        return values

    def _target(self) -> float:
        """The bound at which a cell needs no more work."""
        ceiling, tolerance = self.best + self.best_error, self.tolerance
        polishing = self.budget.spent < self.polish_until
        if ceiling == math.inf:
            return math.inf if polishing else -tolerance
        if ceiling < -tolerance:
            wish = ceiling - max(_VIOLATION_SLACK * -ceiling, tolerance / 8)
            return wish if polishing else -math.inf
        wish = ceiling - max(_MARGIN_SLACK * ceiling, tolerance / 8)
        positive = wish > 0 or self.best > max(2 * self.best_error, tolerance / 1024)
        if positive and 4 * self.budget.spent < self.budget.limit:
            return max(wish, 0.0) if polishing else 0.0
        return max(wish, -tolerance) if polishing else -tolerance

    def _expand(self, cells: Cells, level: float, floor: float) -> None:
        if self.cuts.formulas and len(cells):
            cells = cells[~sides(self.cuts.models(cells))[0]]
        for chunk in cells.chunks():
            entries = self.goal.models(self.axes, chunk, level)
            cuts = self.cuts.models(chunk) if self.cuts.formulas else None
            shares = Cells(np.zeros_like(chunk.lower), np.ones_like(chunk.lower))
            pieces = Pieces(chunk, shares, entries, cuts, level)
            if (failed := np.isinf(pieces.error)).any():
                self._probe(chunk[failed][:4])
            self._admit(pieces, floor)

    def _probe(self, cells: Cells) -> None:
        """Look for an undefined or a low value on cells that have no model."""
        points = np.concatenate([cells.lower, cells.lower / 2 + cells.upper / 2, cells.upper])
        points = points[self.cuts.hold(points)]
        if len(points):
            values, errors = self._at(points).middle_and_radius()
            row = int(values.argmin())
            self._record(float(values[row]), float(errors[row]), points[row])

    def _record(self, value: float, error: float, point: Array) -> None:
        if value + error < self.best + self.best_error:
            self.best, self.best_error, self.best_point = value, error, point

    def _admit(self, pieces: Pieces, floor: Array | float) -> None:
        found, error = pieces.bounded(floor, self._target()), pieces.error
        row = int(np.where(found.bound < np.inf, found.least + error, np.inf).argmin())
        if pieces.cuts is None:
            point = pieces.point(row, found.places[row])
            self._record(float(found.least[row]), float(error[row]), point)
        else:
            for candidate in {row, int(found.bound.argmin())}:
                self._try_within_cuts(found, candidate)
        waiting = found.bound < self._target()
        self._close(found.bound[~waiting])
        self._queue(found if waiting.all() else found[waiting])

    def _try_within_cuts(self, found: Bounded, row: int) -> None:
        pieces, place = found.pieces, found.places[row]
        error = float(pieces.error[row])
        if not pieces.estimate(row, place) + error < self.best + self.best_error:
            return
        lower, upper = (pieces.point(row, np.full(len(place), end)) for end in (0.0, 1.0))
        point = self.cuts.pulled_in(pieces.point(row, place), lower, upper)
        if point is None:
            # A region with no interior may still hold a corner or a midpoint exactly.
            point = self.cuts.pulled_in(pieces.point(row, np.rint(2 * place) / 2), lower, upper)
        if point is not None:
            place = np.nan_to_num((point - lower) / (upper - lower))
            self._record(pieces.estimate(row, place), error, point)

    def _queue(self, found: Bounded) -> None:
        if len(found.bound):
            heapq.heappush(self.open, (float(found.bound.min()), next(self.tickets), found))

    def _close(self, bounds: Array) -> None:
        self.closed = min(self.closed, float(bounds.min(initial=math.inf)))

    def _advance(self, found: Bounded) -> bool:
        """Work on the worst pieces of a batch. Return False if the budget does not allow it."""
        target = self._target()
        done = found.bound >= target
        self._close(found.bound[done])
        if done.all():
            return True
        waiting, entries = np.flatnonzero(~done), found.pieces.entries
        most = max(1, _COEFFICIENTS_AT_ONCE // (math.prod(entries.models.sizes) * entries.width))
        if len(waiting) > most:
            waiting = waiting[found.bound[waiting].argsort()]
            for start in range(most, len(waiting), most):
                self._queue(found[waiting[start : start + most]])
        if len(waiting[:most]) < len(done):
            found = found[waiting[:most]]
        gains, least = found.gains(), found.least
        if found.pieces.cuts is not None and self.best < math.inf:
            # A piece that barely meets the region has no sample inside it.
            least = np.maximum(least, self.best)
        # No subdivision can lift a bound above a sampled value less the model's error.
        blurred = ~(least - 1.25 * found.pieces.error >= target) | ~gains.any(axis=1)
        if not blurred.any():
            affordable = self._subdivide(found, gains.argmax(axis=1))
        else:
            self._queue(found[~blurred])
            affordable = self._expand_again(self._sharpen(found[blurred]))
        if not affordable:
            self._close(found.bound)
            self.obstacle = self.budget.excuse
        return affordable

    def _subdivide(self, found: Bounded, axes: NDArray[np.intp]) -> bool:
        count = 8 if len(self.axes) == 1 else 4 if len(axes) < 16 and len(self.axes) == 2 else 2
        if not self.budget.spend(count * len(axes)):
            return False
        finer, parents = found.pieces.split(axes, count, self.tolerance / 4096)
        self._admit(finer, found.bound[parents])
        return True

    def _sharpen(self, found: Bounded) -> Bounded:
        """Give coarse pieces finer models, from their roots. Return those that this cannot help."""
        pieces = found.pieces
        if pieces.level <= FINE_LEVEL:
            return found
        level, helped = max(pieces.level / 1e3, FINE_LEVEL), np.zeros(len(pieces), dtype=bool)
        corners = np.concatenate([pieces.roots.lower, pieces.roots.upper], axis=1)
        for root in np.unique(corners, axis=0):
            rows, key = np.flatnonzero((corners == root).all(axis=1)), root.tobytes()
            if key not in self.fine_roots:
                if not self.budget.spend(EXPANSION_COST):
                    break
                if sum(b.models.coefficients.size for b in self.fine_roots.values()) > _KEPT:
                    del self.fine_roots[next(iter(self.fine_roots))]
                self.fine_roots[key] = self.goal.models(
                    self.axes, pieces.roots[rows[:1]], FINE_LEVEL
                )
            fine = self.fine_roots[key]
            errors = pieces.entries.worst(pieces.entries.models.error)
            rows = rows[8 * fine.models.error.max() < errors[rows]]
            step = max(1, 4 * _COEFFICIENTS_AT_ONCE // math.prod(fine.models.sizes))
            for chosen in (rows[start : start + step] for start in range(0, len(rows), step)):
                if self.budget.spend(_SHARPENING_COST * len(chosen)):
                    coarse = pieces[chosen]
                    allowance = level * self.tolerance / RELATIVE_TOLERANCE
                    entries = fine.restricted(coarse.shares.lower, coarse.shares.upper, allowance)
                    self._admit(replace(coarse, entries=entries, level=level), found.bound[chosen])
                    helped[chosen] = True
        return found[~helped]

    def _expand_again(self, found: Bounded) -> bool:
        if not len(found.bound):
            return True
        order = found.bound.argsort()
        self._queue(found[order[_EXPANSIONS_AT_ONCE:]])
        found = found[order[:_EXPANSIONS_AT_ONCE]]
        pieces, blamed = found.pieces, None
        cells = pieces.cells()
        if len(self.axes) > 1:
            # A formula with a kink along a line needs cells that are thin only across that line.
            blamed = self.goal.formula_errors(self.axes, cells) > pieces.error[:, None] / 8
        cells, stuck = self.tiling.refine(cells, self.whole, blamed)
        if not self.budget.spend(EXPANSION_COST * len(cells)):
            return False
        self._close(found.bound[stuck])
        if (unbounded := stuck & np.isinf(found.bound)).any():
            point = self._named(pieces.cells().lower[unbounded][0])
            place = describe(point, self.goal.calendars)
            self.obstacle = f"the constraint is undefined, unbounded or too rough{place}"
            self.open.clear()
            return True
        self._expand(cells, max(pieces.level / 1e3, FINE_LEVEL), float(found.bound.min()))
        return True
