"""What a question is about: a quantity, the scales at which it varies, and a region."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from shapedsl import semantics
from shapedsl.diagnostics import DataError, Diagnostic, ModelError, Source
from shapedsl.fits.answers.dates import days_given
from shapedsl.model import formulas
from shapedsl.model.dates import Calendar, coordinate_text
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formula_calculus import affine_in_one_argument, differentiate
from shapedsl.model.formulas import ZERO, Argument, Array, Formula, Values, apply, number
from shapedsl.model.regions import Region
from shapedsl.records import codes
from shapedsl.records.coverage import Coverage
from shapedsl.records.record import Record
from shapedsl.records.trajectories import signals_of
from shapedsl.records.values import evaluations, form_values, knot_number, stray_times

On: TypeAlias = str | Sequence[Any] | NDArray[Any] | None


@dataclass(frozen=True, eq=False)
class Detail:
    """A function's breakpoints and length scale along one axis. A rough one has kinks there."""

    breakpoints: Array
    length: float
    is_rough: bool


@dataclass(frozen=True, eq=False)
class Quantity:
    """A form in some arguments, under a fit: what a question is asked of.

    `name` is what the model calls it, and `label` is for messages. Points are (n, arguments).
    With `calendars`, messages show the arguments that are dates as dates.
    """

    record: Record
    name: str
    label: str
    arguments: tuple[str, ...]
    form: Form
    calendars: tuple[Calendar, ...] = ()

    @property
    def axes(self) -> tuple[Argument, ...]:
        return tuple(map(Argument, self.arguments))

    @property
    def is_formula(self) -> bool:
        """Whether its values are those of its form."""
        return True

    def values(self, points: Array) -> Array:
        """NaN or infinite where it is undefined."""
        return form_values(self.form, self.record, self.named(points), len(points))

    def finite_values(self, points: Array) -> Array:
        values = self.values(points)
        if not (finite := np.isfinite(values)).all():
            raise self.no_answer(f"is undefined or infinite at {self.place(points[~finite][0])}")
        return values

    def require_in_time(self, points: Array) -> None:
        for horizon, times in stray_times(self.form, self.record, self.named(points), len(points)):
            time = horizon.text(times[~np.isnan(times)][0])
            message = f"{self.label} has no value at {time}: its trajectory is on {horizon}"
            raise DataError(Diagnostic(codes.OUTSIDE_INTERVAL, message))

    def slope(self, axis: int) -> "Quantity | None":
        """The partial derivative, wherever it exists. None if a formula in it has a kink."""
        argument = self.axes[axis]
        terms: list[tuple[Atom, Formula | None]] = []
        for atom, factor in self.form.terms:
            terms.append((atom, differentiate(factor, argument)))
            if isinstance(atom, Evaluation):
                for own, coordinate in enumerate(atom.point):
                    rate = differentiate(coordinate, argument)
                    order = tuple(n + (j == own) for j, n in enumerate(atom.order))
                    terms.append((replace(atom, order=order), rate and apply("mul", factor, rate)))
        constant = differentiate(self.form.constant, argument)
        if constant is None or any(factor is None for _, factor in terms):
            return None
        kept = tuple((atom, factor) for atom, factor in terms if factor and factor != ZERO)
        return replace(self, form=Form(kept, constant))

    def details(self, axis: int) -> Iterator[Detail]:
        for atom in evaluations(self.form):
            space = self.record.space(atom.member)
            for own, coordinate in enumerate(atom.point):
                line = affine_in_one_argument(coordinate)
                if line and line[0].name == self.arguments[axis] and (slope := number(line[1])):
                    breaks = (space.breakpoints[:, own] - number(line[2])) / slope
                    yield Detail(breaks, space.length_scales[own] / abs(slope), space.is_rough)
                    if beyond := self.record.continuation(atom.member):
                        joints = (np.array(beyond.kinks(own)) - number(line[2])) / slope
                        yield Detail(joints, np.inf, is_rough=True)

    def transformed(self, points: Array) -> Array:
        """Coordinates such as log(x), which `details` cannot place, in length scales or spans."""
        found, named = [np.zeros(len(points))], self.named(points)
        for atom in evaluations(self.form):
            space = self.record.space(atom.member)
            for own, coordinate in enumerate(atom.point):
                if formulas.varies(coordinate) and not affine_in_one_argument(coordinate):
                    x = found[0] + formulas.evaluate(coordinate, named)
                    spans = knot_number(self.record, atom.member, own, x)
                    found.append(x / space.length_scales[own] + spans)
        return np.column_stack(found)

    def length(self, axis: int) -> float:
        return min((detail.length for detail in self.details(axis)), default=np.inf)

    def knots(self, axis: int, low: float, high: float) -> Array:
        """Two ends, and in order the knots and joints between them."""
        found = (
            own.breakpoints for own in self.details(axis) if np.isinf(own.length) and own.is_rough
        )
        return np.asarray(np.unique(np.clip(np.concatenate([[low, high], *found]), low, high)))

    def place(self, point: Array) -> str:
        pairs = enumerate(zip(self.arguments, point, strict=True))
        return ", ".join(f"{name} = {self.text(axis, value)}" for axis, (name, value) in pairs)

    def text(self, axis: int, value: float) -> str:
        """A large number, such as a time in seconds, keeps its fraction."""
        digits = 7 if abs(value) < 1e3 else 15
        return coordinate_text(value, self.calendar(axis), digits, is_rough=True)

    def calendar(self, axis: int) -> Calendar:
        return self.calendars[axis] if self.calendars else "none"

    def days(self, axis: int, given: object) -> Array | None:
        """Dates that are given for an argument, in days. None for anything else."""
        return days_given(self.arguments[axis], given, self.calendar(axis), self.record.calendars)

    def with_days(self, corner: object) -> object:
        """A corner of a box, or values of the only argument, with days for its dates."""
        if len(self.arguments) == 1:
            return corner if (days := self.days(0, corner)) is None else days
        is_listed = isinstance(corner, list | tuple) or getattr(corner, "ndim", 0) == 1
        entries = [*cast(Iterable[object], corner)] if is_listed else []
        if len(entries) != len(self.arguments):
            return corner
        return [x if (days := self.days(j, x)) is None else days for j, x in enumerate(entries)]

    def interval(self, axis: int, ends: Array) -> str:
        return f"{self.arguments[axis]} in [{', '.join(self.text(axis, end) for end in ends)}]"

    def no_answer(self, complaint: str, advice: str | None = None) -> DataError:
        return DataError(Diagnostic(codes.NO_ANSWER, f"{self.label} {complaint}", None, advice))

    def named(self, points: Array) -> Values:
        return dict(zip(self.axes, points.T, strict=True))


@dataclass(frozen=True, eq=False)
class CutBox:
    """The points of a box at which every cut, a formula in the arguments, is nonnegative."""

    lower: Array
    upper: Array
    cuts: tuple[Formula, ...] = ()

    @property
    def free_axes(self) -> list[int]:
        return [int(axis) for axis in np.flatnonzero(self.lower < self.upper)]


def boxes_of(quantity: Quantity, on: On) -> list[CutBox]:
    """The region given, else `K`."""
    if on is None:
        boxes = _default(quantity)
    else:
        boxes = _written(quantity, on) if isinstance(on, str) else [_given(quantity, on)]
    quantity.require_in_time(np.array([end for b in boxes for end in (b.lower, b.upper)]))
    return boxes


def _given(quantity: Quantity, on: On) -> CutBox:
    arity = len(quantity.arguments)
    try:
        pairs = np.atleast_2d(on if isinstance(on, np.ndarray) else np.asarray(on, object))
        ends: Array = np.array([quantity.with_days(corner) for corner in pairs.T], float)
        ends = np.asarray(ends.reshape(pairs.shape[::-1]).T)
    except (TypeError, ValueError, OverflowError):
        ends = np.empty(0)
    with np.errstate(all="ignore"):
        if ends.shape == (arity, 2) and ((np.diff(ends) >= 0) & (np.diff(ends) < np.inf)).all():
            return CutBox(ends[:, 0], ends[:, 1])
    raise _bad_region("`on` needs finite ends, the lower first, for each argument of", quantity)


def _written(quantity: Quantity, text: str) -> list[CutBox]:
    record, name, axes = quantity.record, quantity.name, quantity.axes
    first = next(iter(signals_of(record.model).values()), None)
    if first and len(axes) == 1 and first.member in quantity.form.members():
        # A control cannot be bounded at a point, but the first state has the same times.
        name, axes = first.name, (Argument(*first.arguments),)
    use = Source("<region>", f"{name} >= 0 on {text}")
    found = semantics.check_constraints(
        record.model.source, use, record.params, record.schema, any_points=True
    )
    region = found[0].parts[0].domain
    if len(found) > 1 or not isinstance(region, Region) or set(region.axes) != set(axes):
        raise _bad_region(f"`{text}` is not a region of the arguments of", quantity)
    order = [region.axes.index(axis) for axis in axes]
    boxes = record.facts.copy().fill(region).boxes
    return [CutBox(box.corners()[0][order], box.corners()[1][order], box.cuts) for box in boxes]


def _default(quantity: Quantity) -> list[CutBox]:
    """A function that no fit applies has no `K`: its constraints' regions stand in for that."""
    try:
        return _written(quantity, "K")
    except ModelError:
        pass
    plain = (atom for atom in evaluations(quantity.form) if atom.point == quantity.axes)
    corners = [x for atom in plain for x in Coverage(quantity.record.model, atom.member).corners()]
    if not corners:
        raise _bad_region("the model gives no region for", quantity)
    return [CutBox(np.min(corners, axis=0), np.max(corners, axis=0))]


def _bad_region(complaint: str, quantity: Quantity) -> ModelError:
    count = len(quantity.arguments)
    example = "(0, 1)" if count == 1 else f"[{', '.join(['(0, 1)'] * count)}]"
    advice = f"give one as in `on={example}`"
    return ModelError(Diagnostic(codes.BAD_CALL, f"{complaint} {quantity.label}", None, advice))
