"""The unit of a function's value or derivative.

It is the lesser of two measures: the size that the data or the region gives it, and how much the
function varies where the model lives. The second sees neither a level nor a region's narrowness.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Evaluation, Member
from shapedsl.model.formulas import Array, Number, number
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import CAP, FORMULA_SHARE, UndecidedError
from shapedsl.verify.regions.cells import grid
from shapedsl.verify.spaces.interface import EnclosedFunction, PiecewisePolynomial

SAMPLE_LEVEL = 1e-3
# The values of a fit that came out flat are measured against this share of the response's spread.
_FLAT_FIT = 1e-2
_MOST_IMAGES = 4096
_VANISHED = 1e-3
_SHORTEST_LENGTH = 1 / 32

_Box: TypeAlias = tuple[Array, Array]


def evaluation_unit(
    atom: Evaluation, images: Array, boxes: int, rounding: float, fit: EnclosedFit
) -> float:
    """`images` are sample points at which the function is read, equally many from each box.

    `rounding` is the share of the function's level that counts.
    """
    name, fitted = atom.member.function, fit.function(atom.member)
    if (unit := fitted.unit(atom)) is not None:
        return unit
    model, order = fit.problem.model, np.array(atom.order)
    extent = [f.extent.corners() for f in model.functions if f.name == name and f.extent]
    own = [] if extent else [*fitted.landmarks, *_named_points(model, name)]
    home = extent[0] if extent else _hull(np.array(own) if own else images)
    if boxes:
        region = [*map(_hull, images.reshape(boxes, -1, fitted.arity))]
    else:
        region = extent or [_hull(np.array([*own, *images]))]
    own_lengths = np.array([*map(fitted.length, range(fitted.arity))])
    family = [atom.member, *(m for m in fit.estimate.functions if m.function == name)]

    spread = fit.problem.spreads.get(name, 0.0)
    sampled = extent + region if spread > 0 else region
    sizes = (_survey(member, box, fit)[0] for box in sampled for member in family)
    size = _capped(spread, sizes) if spread > 0 else max(sizes)
    if not spread > 0 and isinstance(fitted, PiecewisePolynomial):
        # It can vanish on a stretch or a face, and then has no size of its own there.
        size = max(size, *(_VANISHED * _survey(member, home, fit)[0] for member in family))
        rounding = rounding and FORMULA_SHARE
    widths = [upper - lower for lower, upper in extent] + [np.ptp(images, axis=0)] * bool(boxes)
    lengths = _first_usable([*widths, own_lengths, region[0][1] - region[0][0]])
    unit = size / np.prod(lengths**order)

    # A home that is a single point has no length but 1.
    default = np.maximum(home[0] == home[1], fitted.default_length)
    reach = np.where(own_lengths < math.inf, own_lengths, default)
    window = _widened(home, reach * (order.any() | (home[0] == home[1])))
    shortest = (window[1] - window[0]) * _SHORTEST_LENGTH
    per_length = np.prod(np.max([lengths, reach, shortest], axis=0) ** order)
    changes = (_variation(m, atom.order, window, fit) / per_length for m in family)
    if spread > 0:
        floor = 0.0 if order.any() else min(_FLAT_FIT * unit, CAP)
        unit = max(_capped(unit, changes), floor)
    else:
        unit = min(unit, max(changes))
    if order.any() and isinstance(fitted, PiecewisePolynomial):
        # Where its pieces crowd, it can be steep beyond all proportion to the data's range.
        near = fitted.sizes_near(images[:: 1 + len(images) // _MOST_IMAGES], atom.order)
        unit = max(unit, top(near.min(keepdims=True)))
    # No derivative sees the level, so only values are allowed its rounding.
    level = 0.0 if order.any() else _survey(atom.member, sampled[0], fit)[0]
    return float(max(unit, rounding * level))


def spread_over(lower: Array, upper: Array) -> Array:
    count = (33, 9, 5)[len(lower) - 1] if len(lower) < 4 else 3 if len(lower) < 7 else 2
    return grid([np.linspace(a, b, count) for a, b in zip(lower, upper, strict=True)])


def top(sizes: Array) -> float:
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0.0))


def _capped(claimed: float, measures: Iterable[float]) -> float:
    """At most `CAP` times the largest measure. Those that cannot matter are not computed."""
    limit = 0.0
    for measure in measures:
        if (limit := max(limit, CAP * measure)) >= claimed:
            return claimed
    return limit


def _hull(points: Array) -> _Box:
    return points.min(axis=0), points.max(axis=0)


def _widened(box: _Box, widths: Array) -> _Box:
    more = np.maximum(widths - (box[1] - box[0]), 0) / 2
    return box[0] - more, box[1] + more


def _first_usable(choices: Sequence[Array]) -> Array:
    found = np.ones(len(choices[0]))
    for widths in reversed(choices):
        found = np.where((widths > 0) & (widths < math.inf), widths, found)
    return found


def _named_points(model: CheckedModel, name: str) -> list[list[float]]:
    """The fixed points at which the model reads a function."""
    atoms = (atom for form in model.forms() for atom in form.atoms())
    return [
        [*map(number, atom.point)]
        for atom in atoms
        if isinstance(atom, Evaluation)
        and atom.member.function == name
        and all(isinstance(coordinate, Number) for coordinate in atom.point)
    ]


def _variation(member: Member, order: tuple[int, ...], box: _Box, fit: EnclosedFit) -> float:
    """The range over a box without the trend, plus that of the slopes which a derivative sees."""
    runs = np.abs(fit.estimate.functions[member].slopes) * (box[1] - box[0])
    seen = runs.sum() if not any(order) else runs @ order if sum(order) == 1 else 0.0
    return top(np.array(_survey(member, box, fit)[1] + seen))


def _survey(member: Member, box: _Box, fit: EnclosedFit) -> tuple[float, float]:
    """A member's largest size and its range without the trend, on a grid and some landmarks."""
    (lower, upper), key = box, (member, box[0].tobytes(), box[1].tobytes())
    if key not in fit.surveys:
        try:
            function = fit.function(member)
            marks = function.landmarks
            marks = marks[((lower <= marks) & (marks <= upper)).all(axis=1)]
            points = np.concatenate([spread_over(lower, upper), marks[:: len(marks) // 32 + 1]])
            fit.surveys[key] = _measured(function, points, fit)
        except UndecidedError:
            # A broken member of the family must not decide the verdict on a sound one.
            fit.surveys[key] = 0.0, 0.0
    return fit.surveys[key]


def _measured(function: EnclosedFunction, points: Array, fit: EnclosedFit) -> tuple[float, float]:
    patches, order = fit.at(points), (0,) * function.arity
    values = function.values(patches, order, Interval)
    if not top(values.hi - values.lo) <= SAMPLE_LEVEL * _range(values):
        values = function.values(patches, order, Balls).intervals()
    return top((values + function.trend_at(points, Interval)).least_magnitude()), _range(values)


def _range(values: Interval) -> float:
    finite = values[values.is_finite()]
    return top(np.array(finite.lo.max(initial=-math.inf) - finite.hi.min(initial=math.inf)))
