"""A form as a sum of small tables, whose least over all choices of states bounds it from below.

On a cell of an axis, each term is a mixture of its Bernstein coefficients, and all terms mix by the
same weights. These coefficients are the axis's states; so are a gap, and each level of a label.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Evaluation, Form, Variable
from shapedsl.model.formulas import Argument, Array, Formula, Number, Operation, number
from shapedsl.model.kernels import Spline, Wide
from shapedsl.model.wide import ANY_LEVEL, label_of, range_of, takes_gaps
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.spaces.spline.knots import Knots

Ends = Mapping[str, tuple[float, float]]
# A form, its multiple, and whether it counts as minus its size.
Summand = tuple[Form, float, bool]

# Every entry comes from at most 500 roundings of products and sums. That loses less than this share
# of what the same steps give with no sign anywhere.
ROUNDING = 2.0**-44
LABEL = "`"
_MOST_ENTRIES = 20_000_000


@dataclass(frozen=True, eq=False)
class Side:
    """How a term reads one argument: along a variable or at a number, and with which B-splines.

    A label has no `knots`. Outside the `joints`, if there are any, the nearer one is read instead.
    One that has a slot for gaps gives the `range` of the values that are none.
    """

    at: str | float
    knots: Knots | None = None
    order: int = 0
    joints: tuple[float, float] | None = None
    range: tuple[float, float] | None = None


class Piece(NamedTuple):
    """A multiple of a table of coefficients, with a side for each of its axes."""

    coefficients: Array
    sides: tuple[Side, ...]
    size: float
    is_opposed: bool


def pieces_of(summands: Sequence[Summand], fit: EnclosedFit, ends: Ends) -> Iterator[Piece]:
    for form, size, is_opposed in summands:
        if not isinstance(form.constant, Number):
            raise UndecidedError("a bound or an offset that varies is not proved for a long sum")
        yield Piece(np.array(form.constant.value), (), size, is_opposed)
        for atom, coefficient in form.terms:
            factor, axis = _multiple(coefficient)
            if isinstance(atom, Variable):
                found = [(np.array(fit.variable(atom)), tuple[Side, ...]())]
            elif isinstance(atom, Evaluation):
                found = [*terms_of(atom, fit)]
            else:
                raise UndecidedError("only values and derivatives are proved for a long sum")
            for table, sides in found:
                if axis is not None:
                    reach = max(1.0, *map(abs, ends[axis]))
                    if not math.isfinite(reach):
                        raise UndecidedError("a linear term has no bound on the whole line")
                    line = Knots(np.array([-reach, reach]), 1)
                    table, sides = table[..., None] * line.places, (*sides, Side(axis, line))
                names = [side.at for side in sides if isinstance(side.at, str)]
                if len(set(names)) < len(names):
                    raise UndecidedError("one axis is read twice in a term")
                yield Piece(table, sides, size * factor, is_opposed)


def _multiple(formula: Formula) -> tuple[float, str | None]:
    """A number, perhaps times one axis."""
    match formula:
        case Number(value):
            return value, None
        case Argument(name):
            return 1.0, name
        case Operation("neg", (operand,)):
            value, axis = _multiple(operand)
            return -value, axis
        case Operation("mul", (Number(scale), operand) | (operand, Number(scale))):
            value, axis = _multiple(operand)
            return scale * value, axis
        case Operation("div", (operand, Number(scale))) if scale:
            value, axis = _multiple(operand)
            return value / scale, axis
    raise UndecidedError("a coefficient that varies is not proved for a long sum")


def terms_of(atom: Evaluation, fit: EnclosedFit) -> Iterator[tuple[Array, tuple[Side, ...]]]:
    """Those of a function that have this derivative."""
    if (fitted := fit.estimate.functions.get(atom.member)) is None:
        raise UndecidedError(f"the fit has no function {atom.member}")
    kernel = fitted.kernel
    if not isinstance(kernel, Spline | Wide) or fitted.slopes.any():
        raise UndecidedError(f"{atom.member} is no spline, and so is not proved in a long sum")
    if not np.isfinite(np.append(fitted.coefficients, fitted.constant)).all():
        raise UndecidedError(f"the fit of {atom.member} holds a number that is not finite")
    if not any(atom.order):
        yield np.array(fitted.constant), ()
    if isinstance(kernel, Spline):
        splines = [_knots([*map(number, own)], kernel.degree or 0) for own in kernel.knots]
        sides = (
            Side(_at(atom.point[j]), own, atom.order[j], _joints(fitted, j))
            for j, own in enumerate(splines)
        )
        yield fitted.coefficients.reshape([own.size for own in splines]), tuple(sides)
        return
    start = 0
    for effect in kernel.effects:
        shape = [
            len(knots) + kernel.degree if knots else kernel.levels[j] + 2
            for j, knots in zip(effect.axes, effect.knots, strict=True)
        ]
        table = fitted.coefficients[start : (start := start + math.prod(shape))]
        if sum(atom.order[j] for j in effect.axes) < sum(atom.order):
            continue
        found = []
        for j, knots in zip(effect.axes, effect.knots, strict=True):
            if knots:
                own, joints = _knots(knots, kernel.degree), (knots[0], knots[-1])
                known = range_of(fit.problem.model, atom.member, j)
                found.append(Side(_at(atom.point[j]), own, atom.order[j], joints, known))
            elif atom.point[j] == ANY_LEVEL:
                found.append(Side(LABEL + label_of(fit.problem.model, atom.member, j).name))
            else:
                found.append(Side(number(atom.point[j])))
        yield table.reshape(shape), tuple(found)


def _knots(places: Sequence[float], degree: int) -> Knots:
    if not (knots := Knots(np.array(places, float), degree)).is_valid:
        raise UndecidedError("a spline's knots are not valid")
    return knots


def _at(coordinate: Formula) -> str | float:
    if not isinstance(coordinate, Argument | Number):
        raise UndecidedError("a shifted or scaled point is not proved for a long sum")
    return coordinate.name if isinstance(coordinate, Argument) else coordinate.value


def _joints(fitted: Expansion, axis: int) -> tuple[float, float] | None:
    """Those of a spline that is constant beyond them."""
    beyond = fitted.continuation
    if beyond is None or any(tail.slope or tail.stops for tail in beyond.tails):
        return None
    return beyond.lower[axis], beyond.upper[axis]


class Tables:
    """Lower bounds on the entries of each piece's table, with its variables.

    `places` has a point for each state of a numeric variable, and NaN for the state of a gap.
    Each cell between knots is cut into so many `parts`.
    """

    def __init__(self, pieces: Sequence[Piece], ends: Ends, parts: int = 1) -> None:
        readers: dict[str, list[Side]] = defaultdict(list)
        for side in (side for piece in pieces for side in piece.sides):
            if isinstance(side.at, str) and side.knots:
                readers[side.at].append(side)
        self._cells = {name: _cells(ends[name], own, parts) for name, own in readers.items()}
        self.places = {name: own.places() for name, own in self._cells.items()}
        # Adding the tables up rounds once for each.
        self._rounding = ROUNDING + len(pieces) * 2.0**-51
        self.tables = [self._table(piece) for piece in pieces]

    def _table(self, piece: Piece) -> tuple[tuple[str, ...], Array]:
        values, sizes, names = piece.coefficients, np.abs(piece.coefficients), []
        for side in piece.sides:
            if side.knots is None:
                slots = slice(None) if isinstance(side.at, str) else [int(side.at)]
                values, sizes = (np.moveaxis(own[slots], 0, -1) for own in (values, sizes))
            else:
                cells = self._cells[side.at] if isinstance(side.at, str) else _point(side.at)
                signed, unsigned = cells.weights(side)
                if values[0].size * len(signed) > _MOST_ENTRIES:
                    raise UndecidedError("a term has too many cells")
                values, sizes = (
                    np.tensordot(values, signed, (0, 1)),
                    np.tensordot(sizes, unsigned, (0, 1)),
                )
            names.append(side.at if isinstance(side.at, str) else "")
        values = -np.abs(piece.size * values) if piece.is_opposed else piece.size * values
        # The last term allows for underflow.
        lower = values - self._rounding * abs(piece.size) * sizes - 1e-300 * (sizes > 0)
        if not np.isfinite(lower).all():
            raise UndecidedError("the fit's numbers overflow")
        shape = [count for count, name in zip(np.shape(lower), names, strict=True) if name]
        return tuple(filter(None, names)), np.reshape(lower, shape)


@dataclass(frozen=True, eq=False)
class Cells:
    """Stretches of an axis that cross no knot. Each has degree + 1 states; a gap may have one."""

    lower: Array
    upper: Array
    degree: int
    has_gap: bool

    def places(self) -> Array:
        inner = np.linspace(self.lower, self.upper, self.degree + 1, axis=1)
        return np.append(
            inner.clip(self.lower[:, None], self.upper[:, None]), [np.nan] * self.has_gap
        )

    def weights(self, side: Side) -> tuple[Array, Array]:
        """What each state takes from each slot; and the same with no sign anywhere."""
        knots, order = side.knots, side.order
        assert knots is not None
        if order > min(knots.degree, knots.smoothness + 1):
            raise UndecidedError(f"the function has no derivative of order {order}")
        low, high = side.joints or (-math.inf, math.inf)
        lower, upper = self.lower.clip(low, high), self.upper.clip(low, high)
        is_beyond = (lower != self.lower) | (upper != self.upper)
        if len(lower) and (lower[0] < knots.places[0] or upper[-1] > knots.places[-1]):
            raise UndecidedError("a spline is not proved beyond its knots in a long sum")
        if order > 1 and is_beyond.any() and not is_beyond.all():
            raise UndecidedError("the function has a corner where it turns constant")
        padded, slots = np.asarray(knots.padded(float)), knots.size + bool(side.range)
        signed = unsigned = np.eye(knots.size, slots)
        for k in range(1, order + 1):
            widths = padded[knots.degree + 1 : len(padded) - k] - padded[k : knots.size]
            rates = ((knots.degree + 1 - k) / np.where(widths > 0, widths, np.inf))[:, None]
            signed, unsigned = (
                rates * (signed[1:] - signed[:-1]),
                rates * (unsigned[1:] + unsigned[:-1]),
            )
        mixture = _blossoms(padded[order : len(padded) - order], knots.degree - order, lower, upper)
        mixture = _elevation(knots.degree - order, self.degree) @ mixture
        mixture[is_beyond & (order > 0)] = 0
        mixture = mixture.reshape(-1, len(signed))
        gap = np.eye(slots)[slots - self.has_gap :] * (not order)
        return np.vstack([mixture @ signed, gap]), np.vstack([mixture @ unsigned, gap])


def _point(x: float, has_gap: bool = False) -> Cells:
    at = np.array([x] * (not math.isnan(x)), float)
    return Cells(at, at, 0, has_gap or math.isnan(x))


def _cells(ends: tuple[float, float], sides: Sequence[Side], parts: int) -> Cells:
    """A gap is a state if every side has a slot for it, unless all are slopes along it."""
    ranges = [side.range for side in sides if side.range]
    has_gap = len(ranges) == len(sides) and not all(side.order for side in sides)
    has_gap = has_gap and takes_gaps(ends, ranges)
    if not ends[0] < ends[1]:
        return _point(ends[0], has_gap)
    marks = np.concatenate([np.append(s.knots.places, s.joints or ()) for s in sides if s.knots])
    # Further out than this, every side is constant or undecided.
    outermost = np.nextafter([marks.min(), marks.max()], [-np.inf, np.inf])
    low, high = np.where(np.isinf(ends), outermost, ends)
    edges = np.unique([low, high, *marks[(low < marks) & (marks < high)]])
    edges = np.unique(np.linspace(edges[:-1], edges[1:], parts + 1).clip(edges[:-1], edges[1:]))
    degree = max(side.knots.degree - side.order for side in sides if side.knots)
    return Cells(edges[:-1], edges[1:], max(degree, 0), has_gap)


def _blossoms(padded: Array, degree: int, lower: Array, upper: Array) -> Array:
    """Each B-spline's Bernstein coefficients on each cell, as (cells, degree + 1, B-splines)."""
    count, steps = len(padded) - degree - 1, np.arange(degree + 1)
    first = np.searchsorted(padded[degree + 1 : count], lower, "right")
    shares = np.broadcast_to(np.eye(degree + 1), (len(lower), degree + 1, degree + 1, degree + 1))
    for k in range(1, degree + 1):
        x = np.where(steps >= k, upper[:, None], lower[:, None])[..., None]
        rows = first[:, None, None] + steps[k:]
        left, right = padded[rows], padded[rows + degree + 1 - k]
        down, up = ((own / (right - left))[..., None] for own in (right - x, x - left))
        shares = down * shares[:, :, :-1] + up * shares[:, :, 1:]
    found = np.zeros((len(lower), degree + 1, count))
    np.put_along_axis(
        found,
        np.broadcast_to(first[:, None, None] + steps, shares[:, :, 0].shape),
        shares[:, :, 0],
        2,
    )
    return found


def _elevation(degree: int, to: int) -> Array:
    """From Bernstein coefficients to those of a higher degree. On a point, one is enough."""
    if to < degree:
        return np.eye(1, degree + 1)
    rows = [
        [
            math.comb(degree, j) * math.comb(to - degree, i - j) if j <= i else 0
            for j in range(degree + 1)
        ]
        for i in range(to + 1)
    ]
    return np.asarray(np.array(rows) / [[math.comb(to, i)] for i in range(to + 1)])
