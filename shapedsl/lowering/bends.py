"""Straight lines that set out together, and bend only where a linear condition would break.

The arithmetic is exact, so a slope that must be zero is zero, and lines that have met stay equal.
A slope of −10⁻¹¹ would take a function far below its bound at a distance of 10¹².
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from shapedsl.model.forms import Member

Vector: TypeAlias = Mapping[Member, Fraction]

_NONE = Fraction(0)
# Room of fewer roundings than this is none, and so is room that lasts for such a distance.
_LEAST_ROOM, _ENDLESS = 1024, 10**100


@dataclass(frozen=True, eq=False)
class Limit:
    """Room that must not run out. With each unit of distance, it grows by drift + factors·slopes.

    `noise` is the rounding in it. With no room, this is a condition on the slopes themselves.
    """

    factors: Vector
    drift: Fraction = _NONE
    room: Fraction = _NONE
    noise: Fraction = _NONE


@dataclass(frozen=True)
class Bend:
    """A place where the `slopes` of some lines change, after they have gained these `rises`.

    The `distance` is overstated by its rounding, so that no line is steeper than it set out.
    """

    distance: Fraction
    rises: Vector
    slopes: Vector


def bends(start: Vector, limits: Sequence[Limit]) -> Iterator[Bend]:
    """A limit that is reached is followed from then on, by the least change in the slopes.

    Level lines meet every limit that has no drift, so those come first where limits disagree.
    """
    slopes, rises = dict(start), dict.fromkeys(start, _NONE)
    rates = {limit: limit.drift + _dot(limit.factors, slopes) for limit in limits}
    distance = doubt = _NONE
    followed: dict[Limit, Vector] = {}
    retried: set[Limit] = set()

    def time_left(limit: Limit) -> Fraction:
        room = limit.room and limit.room + limit.drift * distance + _dot(limit.factors, rises)
        is_none = not _LEAST_ROOM * limit.noise < room < -_ENDLESS * rates[limit]
        return _NONE if is_none else room / -rates[limit]

    while falling := [limit for limit, rate in rates.items() if rate < 0]:
        step, _, place = min((time_left(own), bool(own.drift), j) for j, own in enumerate(falling))
        limit = falling[place]
        if not (direction := _free_part(limit.factors, followed)):
            if limit in retried and limit.drift:
                del rates[limit]
                continue
            # It cannot be followed with the others, so they are let go until they break again.
            kept, followed = [own for own in followed if not (own.drift or limit.drift)], {}
            for own in kept:
                followed[own] = _free_part(own.factors, followed)
            direction = _free_part(limit.factors, followed)
            retried.add(limit)
        if step:
            distance, doubt = distance + step, doubt - limit.noise / rates[limit]
            rises = {member: rise + step * slopes[member] for member, rise in rises.items()}
        followed[limit], size = direction, rates[limit] / _dot(direction, direction)
        changed = {member: slopes[member] - size * share for member, share in direction.items()}
        slopes |= changed
        for own in (own for own in rates if not changed.keys().isdisjoint(own.factors)):
            rates[own] = own.drift + _dot(own.factors, slopes)
        yield Bend(distance + doubt, rises, changed)


def _free_part(vector: Vector, followed: Mapping[Limit, Vector]) -> Vector:
    """What is left of a vector at right angles to these directions, which are so to each other."""
    rest = dict(vector)
    for direction in followed.values():
        if overlap := _dot(vector, direction):
            share = overlap / _dot(direction, direction)
            rest |= {key: rest.get(key, _NONE) - share * x for key, x in direction.items()}
    return {member: x for member, x in rest.items() if x}


def _dot(first: Vector, second: Vector) -> Fraction:
    return sum((x * second[key] for key, x in first.items() if key in second), _NONE)
