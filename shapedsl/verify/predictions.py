"""The rounding of a fit's predictions, held against what its constraints can bear.

A proof is about the exact formula, and `predict` evaluates that formula in doubles. Where its terms
cancel, the sum loses digits. Enclosing each term in doubles, and their sum in any order, bounds the
loss.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from shapedsl.model.checked import Part
from shapedsl.model.dates import Calendar
from shapedsl.model.forms import Evaluation, Member
from shapedsl.model.formulas import Argument, Array, Formula, Number, Values
from shapedsl.model.regions import Box, Region
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.arithmetic.formulas import formula_values
from shapedsl.verify.arithmetic.rounding import TINY
from shapedsl.verify.continued import slopes_at_joints
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import FINE_LEVEL, RELATIVE_TOLERANCE
from shapedsl.verify.regions.cells import boxes_of
from shapedsl.verify.search.goals import describe
from shapedsl.verify.search.signs import Sum
from shapedsl.verify.tolerances.scales import Samples, sample
from shapedsl.verify.tolerances.units import evaluation_unit, spread_over, top

# The bounds are for the worst case, which is some hundred times what doubles really lose. So
# predictions keep a pin or a bound to about its tolerance, and a shape to about 1e-7 of the spread.
_FOR_VALUES, _FOR_SHAPES = 1e-7, 1e-5
# Any part bears a few units in the last place, since no evaluation in doubles does better.
_LAST_PLACES = 2.0**-46
_MOST_POINTS = 64
# Enclosures allow for underflow even where every term is exactly zero.
_UNDERFLOW = 1e6 * TINY

LeastOn = Callable[[Region], float]


@dataclass(frozen=True)
class Blur:
    """The `amount` by which predictions may be off at `place`: `excess` times what is borne."""

    excess: float = 0.0
    amount: float = 0.0
    place: Mapping[str, float] = field(default_factory=dict)

    def reason(self, calendars: Mapping[str, Calendar]) -> str:
        return (
            f"the formula obeys it, but its terms cancel, and rounding may move predictions by "
            f"{self.amount:.2g}{describe(self.place, calendars)}"
        )


def blur_of(
    part: Part, encloser: Encloser, tolerance: float, margin: float, least_on: LeastOn
) -> Blur:
    """For a part whose formula has this margin. `least_on` bounds its slack on a region."""
    fit, found = encloser.fit, [Blur()]
    atoms = [atom for form in part.forms for atom, _ in form.terms if isinstance(atom, Evaluation)]
    if not (atoms := [atom for atom in atoms if fit.function(atom.member).bounds_rounding]):
        return Blur()
    samples = sample(part.domain, encloser)
    if part.size == 1 and (part.is_finite or not any(any(atom.order) for atom in atoms)):
        room = _FOR_VALUES * max(tolerance / RELATIVE_TOLERANCE, encloser.own_scale)
        terms = [(a, c) for a, c in part.form.terms if isinstance(a, Evaluation) and a in atoms]
        if isinstance(part.domain, Region) and samples.boxes:
            amounts = _amounts(terms, samples.points, samples.count, fit) * samples.inside
            excesses = np.where(amounts > room + max(margin, 0), amounts / room, 0.0)
            slacks = _slacks_near(excesses, part.domain, samples, least_on)
            found.append(_worst(amounts, room + np.maximum(slacks, max(margin, 0)), samples.points))
        else:
            values = encloser.values(part.form, samples.points, samples.count, FINE_LEVEL, Interval)
            rows = np.argsort(values.lo)[:_MOST_POINTS]
            points = {leaf: column[rows] for leaf, column in samples.points.items()}
            spare = np.maximum(values.lo[rows], max(margin, 0))
            found.append(_worst(_amounts(terms, points, len(rows), fit), room + spare, points))
    for atom in atoms if samples.boxes else ():
        images = samples.images(atom, fit)
        found.append(_of_values(atom, images, len(samples.boxes or ()), fit))
    return max(found, key=lambda blur: blur.excess)


def plain_blur(total: Sum, region: Region, fit: EnclosedFit) -> Blur | None:
    """For a sum that is proved with no tolerance. None if it takes the general bound."""
    boxes, found = boxes_of(region), Blur()
    corners = np.array([boxes.lower.min(axis=0), boxes.upper.max(axis=0)])
    for function, atom, _ in total.terms:
        if (within := function.rounding_within(*total.images(atom, corners))) is None:
            return None
        loss, size, spread = within
        if amount := 2 * loss + _kink(atom.member, fit):
            excess = amount / (_FOR_SHAPES * spread + _LAST_PLACES * size + _UNDERFLOW)
            found = max(found, Blur(excess, amount), key=lambda blur: blur.excess)
    return found


def _amounts(
    terms: list[tuple[Evaluation, Formula]], points: Values, count: int, fit: EnclosedFit
) -> Array:
    """The rounding of a sum of terms, at each point."""
    amounts = np.zeros(count)
    for atom, coefficient in terms:
        places = fit.patches(atom.point, points, points, count)
        errors = fit.function(atom.member).rounding(places, atom.order)
        factors = formula_values(coefficient, points, Interval).magnitude()
        amounts += errors * np.nan_to_num(factors, posinf=0.0)
    return amounts


def _slacks_near(excesses: Array, region: Region, samples: Samples, least_on: LeastOn) -> Array:
    """A bound on the slack around each sample that has an excess, and zero at the others.

    Samples whose rounding is of one decade share a search.
    """
    points = np.column_stack([samples.points[axis] for axis in region.axes])
    each, slacks = len(points) // len(region.boxes), np.zeros(len(points))
    decades = np.floor(np.log10(excesses))
    for decade in np.unique(decades[np.isfinite(decades)]):
        rows, boxes = np.flatnonzero(decades == decade), []
        for row in rows:
            box = region.boxes[row // each]
            lower, upper = box.corners()
            reach = (upper - lower) / (round(each ** (1 / len(lower))) - 1) / 2
            ends = ((points[row] + side * reach).clip(lower, upper).tolist() for side in (-1, 1))
            start, end = (tuple(map(Number, own)) for own in ends)
            boxes.append(Box(start, end, box.cuts))
        slacks[rows] = least_on(replace(region, boxes=tuple(boxes)))
    return slacks


def _of_values(atom: Evaluation, images: Array, boxes: int, fit: EnclosedFit) -> Blur:
    """Two predictions of a function on a region are out of order by at most twice its rounding."""
    key = atom.member, images.tobytes()
    if key not in fit.blurs:
        function, value = fit.function(atom.member), replace(atom, order=(0,) * len(atom.order))
        lower, upper, marks = images.min(axis=0), images.max(axis=0), function.landmarks
        marks = marks[:: 1 + len(marks) // _MOST_POINTS].clip(lower, upper)
        grid = spread_over(lower, upper)
        points = np.concatenate([grid[:: 1 + len(grid) // _MOST_POINTS], marks])
        amounts = 2 * function.rounding(fit.at(points), value.order)
        amounts += _kink(atom.member, fit)
        unit = np.full(len(points), evaluation_unit(value, images, boxes, 0.0, fit))
        if top(amounts) > _FOR_SHAPES * unit[0]:
            # A function that outgrows its spread, as under relative weights, takes its own size.
            rest = function.values(fit.at(points), value.order, Balls)
            values = (rest + function.trend_at(points, Balls)).intervals().middle_and_radius()[0]
            rises = np.abs(values - values[np.abs(values).argmin()])
            unit = np.maximum(unit[0] or top(rises), rises)
            unit = np.maximum(unit, _LAST_PLACES / _FOR_SHAPES * rest.intervals().least_magnitude())
        declared = fit.problem.model.function(atom.member.function).arguments
        names: Values = dict(zip(map(Argument, declared), points.T, strict=False))
        fit.blurs[key] = _worst(amounts, _FOR_SHAPES * unit, names)
    blur: Blur = fit.blurs[key]
    return blur


def _kink(member: Member, fit: EnclosedFit) -> float:
    """How far a linear continuation parts from the tangents, over the width between the joints."""
    beyond = fit.function(member).expansion.continuation
    if beyond is None or beyond.kind != "linear":
        return 0.0
    return float(slopes_at_joints(member, fit)[1].max()) * (beyond.upper[0] - beyond.lower[0])


def _worst(amounts: Array, limits: Array, points: Values) -> Blur:
    excesses = np.nan_to_num(np.where(amounts < _UNDERFLOW, 0.0, amounts / limits), nan=math.inf)
    row = int(excesses.argmax())
    place = {leaf.name: float(column[row]) for leaf, column in points.items()}
    return Blur(float(excesses[row]), float(amounts[row]), place)
