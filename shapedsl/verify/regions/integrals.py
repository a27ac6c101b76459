"""Rigorous integrals, by integrating Taylor models on cells that are refined where they err.

A box with cuts is integrated through charts, by Gauss's rule on the model of each cell's bounding
box. The rule is exact along a parameter in which the integrand is a polynomial. Along an angle it
is a trigonometric polynomial, whose derivatives Bernstein's inequality bounds.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from flint import arb

from shapedsl.model.formulas import Argument, Array, Number
from shapedsl.model.regions import Box, Region
from shapedsl.verify.arithmetic import Balls, Interval, Polynomials
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, inflate
from shapedsl.verify.limits import EXPANSION_COST, Budget, UndecidedError
from shapedsl.verify.regions.cells import Cells, Tiling, disjoint_boxes
from shapedsl.verify.regions.charts import Chart, Round, charts_of, strips_of
from shapedsl.verify.regions.cuts import Cuts, sides

Models = Callable[[Cells], Polynomials]

_MOST_ROUNDS = 48
_MOST_CUT_AXES = 4
_NODES_PER_CELL = 64  # What costs as much as one cell of the budget.
_OVER_A_TURN = 7.0
_MOST_NODES = 400_000
_NODES_AT_ONCE = 4096


def integrate(
    models: Models, region: Region, tiling: Tiling, accuracy: float, budget: Budget
) -> Interval:
    """Enclose the integral over the union of the boxes, to the accuracy if the budget allows."""
    total = Interval.of(0.0)
    cut = [box for box in region.boxes if box.cuts and np.less(*box.corners()).all()]
    plain = replace(region, boxes=tuple(box for box in region.boxes if not box.cuts))
    for box, other in itertools.product(cut, region.boxes):
        (a, b), (c, d) = box.corners(), other.corners()
        if (box is not other or cut.count(box) > 1) and (np.maximum(a, c) < np.minimum(b, d)).all():
            raise UndecidedError("an integral over overlapping boxes with cuts is not verified")
    if cut and len(region.axes) > _MOST_CUT_AXES:
        raise UndecidedError("an integral over a cut region has too many axes to be verified")
    boxes, charts = disjoint_boxes(plain) if plain.boxes else [], list[Chart]()
    for box in cut:
        inside, met = _between_knots(box, region.axes, tiling)
        boxes, charts = boxes + inside, charts + met
    share = accuracy / max(len(charts) + bool(boxes), 1)
    if boxes:
        cells = Cells.concatenate([tiling.first_cells(*box) for box in boxes])
        total = _refined(partial(_integrals, models), cells, tiling, share, budget)
    for chart in charts:
        cube = Tiling(
            np.where(np.greater(chart.angles, 2), 0.25, 1.0), [np.empty(0)] * len(region.axes)
        )
        cells = cube.first_cells(np.zeros(len(region.axes)), np.ones(len(region.axes)))
        integrals = partial(chart_integrals, models, chart, budget=budget)
        total = total + _refined(integrals, cells, cube, share, budget)
    return total


def _between_knots(
    box: Box, axes: Sequence[Argument], tiling: Tiling
) -> tuple[list[tuple[Array, Array]], list[Chart]]:
    """A cut box as whole boxes and charts. Only a ball of over two axes crosses knots."""
    charts = charts_of(box, axes)
    cells = Tiling(np.zeros(len(axes)), tiling.knots).first_cells(*box.corners())
    if len(cells) == 1 or not charts:
        return [], charts
    if isinstance(charts[0], Round):
        return strips_of(charts[0], tiling.knots) if len(axes) == 2 else ([], charts)
    outside, inside = sides(Cuts(box.cuts, tuple(axes)).models(cells))
    met, charts = cells[~outside & ~inside], []
    for lower, upper in zip(met.lower.tolist(), met.upper.tolist(), strict=True):
        corners = tuple(map(Number, lower)), tuple(map(Number, upper))
        charts += charts_of(Box(*corners, box.cuts), axes)
    return [*zip(cells.lower[inside], cells.upper[inside], strict=True)], charts


def _refined(
    integrals: Callable[[Cells], Interval],
    cells: Cells,
    tiling: Tiling,
    accuracy: float,
    budget: Budget,
) -> Interval:
    budget.require(EXPANSION_COST * len(cells))
    whole = cells.upper.max(axis=0) - cells.lower.min(axis=0)
    parts = integrals(cells)
    before = np.inf
    for _ in range(_MOST_ROUNDS):
        widths = np.where(parts.is_finite(), parts.hi - parts.lo, np.inf)
        # Cutting cells does not reduce rounding.
        goal = max(accuracy, 1e-13 * np.nansum(parts.least_magnitude()))
        if widths.sum() <= goal or 0.9 * before < widths.sum() <= 100 * goal:
            break
        before = widths.sum()
        chosen = np.flatnonzero(widths >= max(goal / len(cells), widths.max() / 64))
        finer, stuck = tiling.refine(cells[chosen], whole)
        if not len(finer) or not budget.spend(EXPANSION_COST * len(finer)):
            break
        kept = np.delete(np.arange(len(cells)), chosen[~stuck])
        cells = Cells.concatenate([cells[kept], finer])
        parts = Interval.concatenate([parts[kept], integrals(finer)])
        # Where the body is undefined on a whole stretch, the failing cells only multiply.
        if (~parts.is_finite()).sum() > 256 * len(whole):
            break
    total = parts.sum()
    if not total.is_finite():
        raise UndecidedError("the body of an integral is undefined or unbounded on its region")
    return total


def _integrals(models: Models, cells: Cells) -> Interval:
    integrals = Interval.concatenate([models(chunk).mean() for chunk in cells.chunks()])
    for lower, upper in zip(cells.lower.T, cells.upper.T, strict=True):
        integrals = integrals * (Interval.of(upper) - lower)
    return integrals


def chart_integrals(models: Models, chart: Chart, cells: Cells, budget: Budget) -> Interval:
    """The integral over the image of each cell of parameters."""
    found: list[Interval] = []
    for chunk in _bounding_boxes(chart, cells).chunks():
        batch = models(chunk)
        for row in range(len(chunk)):
            one, cell = batch[row : row + 1], cells[len(found) : len(found) + 1]
            one = one.trimmed(one.error / 4 + 1e-14 * one.norm())
            found.append(_integral(one, chunk[row : row + 1], chart, cell, budget))
    return Interval.stack(found)


def _bounding_boxes(chart: Chart, cells: Cells) -> Cells:
    """Sixteenths of the angles keep the boxes close, as do the corners of the other parameters."""
    parameters = []
    for j, angle in enumerate(chart.angles):
        lower, upper = cells.lower[:, j, None], cells.upper[:, j, None]
        edges = lower + (upper - lower) * (np.arange(17) / 16 if angle else np.arange(2))
        spans = Interval(edges[:, :-1], edges[:, 1:]) if angle else Interval.of(edges)
        parameters.append(
            spans[:, *(slice(None) if k == j else None for k in range(len(chart.angles)))]
        )
    point = Interval.stack(chart.image(parameters)[0])
    point = point.rearranged(lambda ends: ends.reshape(len(ends), len(cells), -1))
    lower, upper = point.lo.min(axis=2).T, point.hi.max(axis=2).T
    if chart.hull is not None:
        lower, upper = np.maximum(lower, chart.hull.lo), np.minimum(upper, chart.hull.hi)
    if chart.may_overhang:
        return Cells(lower, upper)
    return Cells(np.maximum(lower, chart.lower), np.minimum(upper, chart.upper))


def _integral(
    model: Polynomials, box: Cells, chart: Chart, cell: Cells, budget: Budget
) -> Interval:
    dimension, coefficients = len(model.sizes), model.coefficients[0]
    if not np.isfinite(model.error + model.norm()).all():
        return Interval.of(np.nan)
    coefficients, error, degree = _lowered(coefficients, float(model.error[0]))
    size, (lower, upper) = np.abs(coefficients).sum(), (cell.lower[0], cell.upper[0])
    # The Jacobian adds less than the dimension to the degree.
    degree += dimension

    middle = (Interval.of(box.lower[0]) + box.upper[0]) * 0.5
    half = (Interval.of(box.upper[0]) - box.lower[0]) * 0.5
    # The integrand's size over whole turns of the angles, far beyond this cell.
    whole = np.divide(
        _OVER_A_TURN, chart.angles, where=np.greater(chart.angles, 0), out=upper.copy()
    )
    turns = Interval(np.where(chart.angles, 0.0, lower), whole)
    around, greatest = chart.image([turns[j] for j in range(dimension)])
    reach = ((Interval.stack(around) - middle) / half).magnitude()
    peak = inflate(_evaluate(np.abs(coefficients), reach[:, None])[0] * greatest.magnitude())
    wish = 1e-15 * size * greatest.magnitude()

    parameters, weights, missed = [], Interval.of(1.0), 0.0
    for j, angle in enumerate(chart.angles):
        count, rate = degree // 2 + 1, angle * (upper[j] - lower[j]) * degree
        if angle:
            count = next((n for n in range(dimension, 128) if peak * _miss(n, rate) <= wish), 128)
            missed += float(peak) * _miss(count, rate)
        nodes, shares = (
            rule[(slice(None),) + (None,) * (dimension - 1 - j)] for rule in _rule(count)
        )
        parameters.append(nodes * (upper[j] - lower[j]) + lower[j])
        weights = weights * shares
    if math.prod(weights.shape) > _MOST_NODES:
        raise UndecidedError("an integral over a cut region has too many axes to be verified")
    budget.require(math.prod(weights.shape) // _NODES_PER_CELL)
    point, jacobian = chart.image(parameters)
    weights = weights * jacobian
    local = Interval.stack([*point, weights])[:-1].rearranged(lambda e: e.reshape(dimension, -1))
    t, slips = ((local - middle[:, None]) / half[:, None]).middle_and_radius()
    slope = (np.abs(coefficients) * np.indices(model.sizes).sum(axis=0)).sum()
    rounding = size * (2 * sum(model.sizes) * EPSILON) + TINY
    values = Interval.around(
        _evaluate(coefficients, t.clip(-1, 1)), inflate(slope * slips.max(axis=0) + rounding)
    )
    total = values.rearranged(lambda ends: ends.reshape(weights.shape)) * weights
    for _ in range(dimension):
        total = total.sum()
    span = float(np.prod(upper - lower))
    # The true mean of the Jacobian is at most its greatest value on the cell.
    jacobian = chart.image([Interval(lower[j], upper[j]) for j in range(dimension)])[1]
    blur = inflate(missed + error * jacobian.magnitude() + TINY)
    beyond = np.maximum(chart.lower - box.lower, 0) + np.maximum(box.upper - chart.upper, 0)
    widths = box.upper - box.lower
    outside = inflate((beyond / widths).sum() * widths.prod() * (size + error) + TINY)
    return (total + Interval(-blur, blur)) * span + Interval(-outside, outside)


def _lowered(coefficients: Array, error: float) -> tuple[Array, float, int]:
    """Drop the highest total degrees, which saves many nodes. Also gives the degree left."""
    degrees = np.indices(coefficients.shape).sum(axis=0)
    shells = np.bincount(degrees.ravel(), np.abs(coefficients).ravel())
    tails = np.append(shells[::-1].cumsum()[::-1], 0.0)
    degree = int((tails[1:] > error / 4 + 1e-14 * tails[0]).sum())
    return np.where(degrees <= degree, coefficients, 0.0), error + tails[degree + 1], degree


def _miss(count: int, rate: float) -> float:
    """The error of Gauss's rule on [0, 1], where each derivative is at most rateᵏ."""
    f = math.factorial
    exact = arb(rate) ** (2 * count) * f(count) ** 4 / ((2 * count + 1) * f(2 * count) ** 3)
    return 1.01 * float(exact.upper()) + TINY


@cache
def _rule(count: int) -> tuple[Interval, Interval]:
    """Gauss's nodes and weights on [0, 1]."""
    table = Balls([arb.legendre_p_root(count, k, weight=True) for k in range(count)])
    return ((table[:, 0] + 1.0) * 0.5).nearest_intervals(), (table[:, 1] * 0.5).nearest_intervals()


def _evaluate(coefficients: Array, points: Array) -> Array:
    """A polynomial at points given by axis, in plain doubles."""
    found = []
    for start in range(0, points.shape[1], _NODES_AT_ONCE):
        chunk = zip(points[:, start : start + _NODES_AT_ONCE], coefficients.shape, strict=True)
        first, *others = (np.vander(t, size, increasing=True) for t, size in chunk)
        values = first @ coefficients.reshape(len(coefficients), -1)
        for powers in others:
            values = (powers[:, None] @ values.reshape(*powers.shape, -1))[:, 0]
        found.append(values[:, 0])
    return np.concatenate(found)
