"""Changes of shape at unknown places, and the parts that they come to once those are known."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

from shapedsl.model.checked import CheckedModel, Constraint, Part
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import Number, number
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Box, Region

Places: TypeAlias = Mapping[Variable, float]
# The least and the greatest value that a place may have.
Range: TypeAlias = tuple[float, float]


def open_parts(constraints: Iterable[Constraint]) -> dict[Variable, list[Part]]:
    """Each place that is not yet known, with the parts on its two sides."""
    found: dict[Variable, list[Part]] = {}
    for part in (part for constraint in constraints for part in constraint.parts):
        if part.side and part.is_open:
            found.setdefault(part.side.place, []).append(part)
    return found


def has_turns(model: CheckedModel) -> bool:
    return any(part.is_open for part in model.parts)


def box_of(part: Part) -> tuple[Box, int]:
    """The one box of a part that has a side, and the position of the axis that the place is on."""
    assert part.side is not None and isinstance(part.domain, Region)
    return part.domain.boxes[0], part.domain.axes.index(part.side.axis)


def range_of(parts: Iterable[Part]) -> Range:
    """That of the place which some bound parts share."""
    ends = [number(own[j]) for box, j in map(box_of, parts) for own in (box.lower, box.upper)]
    return min(ends), max(ends)


def confined(part: Part, low: float, high: float) -> Part | None:
    """What an open part asks wherever in this range its place is. None if that is nothing.

    A side with no width asks nothing, so that the place may be an end. The other side then has
    the whole region, and is a part like any other.
    """
    assert part.side is not None and isinstance(part.domain, Region)
    (box, j), (start, end), is_after = box_of(part), range_of([part]), part.side.is_after
    if high >= end if is_after else low <= start:
        return None
    if high <= start if is_after else low >= end:
        return replace(part, side=None)
    lower, upper = [*box.lower], [*box.upper]
    (lower if is_after else upper)[j] = Number(high if is_after else low)
    region = replace(part.domain, boxes=(Box(tuple(lower), tuple(upper)),))
    return replace(part, domain=region, side=replace(part.side, is_open=False))


def at_place(part: Part, places: Places) -> Part | None:
    """The part, cut off at its place if it is open and that is among these."""
    if not (part.side and part.is_open and part.side.place in places):
        return part
    return confined(part, places[part.side.place], places[part.side.place])


def placed(constraint: Constraint, places: Places) -> Constraint:
    if not (places and any(part.is_open for part in constraint.parts)):
        return constraint
    parts = (at_place(part, places) for part in constraint.parts)
    return replace(constraint, parts=tuple(filter(None, parts)))


def at_places(problem: Problem, places: Places) -> Problem:
    """The convex problem that is left once the places are known."""
    constraints = tuple(placed(own, places) for own in problem.model.constraints)
    return replace(problem, model=replace(problem.model, constraints=constraints))
