"""Checks on the numbers and regions in a bound model that do not vary with the row."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, filterfalse, product
from typing import NamedTuple

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.traversal import operations, walk
from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model import checked
from shapedsl.model.calendars import Calendars
from shapedsl.model.dates import Calendar, coordinate_text, point_text
from shapedsl.model.definiteness import is_positive_definite
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear
from shapedsl.model.formulas import Array, Formula, Number, Operation, Values, evaluate, number
from shapedsl.model.kernels import (
    Gaussian,
    LinearSystem,
    Matern,
    Periodic,
    PriorTerm,
    ScaledKernel,
    Spline,
)
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Box, Region

_POSITIVE = ("positive", lambda value: value > 0)
_NONNEGATIVE = ("zero or more", lambda value: value >= 0)
# Sizes whose squares and high derivatives stay inside the range of doubles.
_VALUES, _LENGTHS = (1e-50, 1e50), (1e-30, 1e35)
# Beside data, which set the scale, a tiny bound or place is as good as zero.
_BOUNDS, _PLACES = (0.0, _VALUES[1]), (0.0, _LENGTHS[1])
_GRID_POINTS = 1025


class _Entries(NamedTuple):
    """Numbers that play one role, with the sizes that they may have and any rule for them."""

    role: str
    formulas: Iterable[Formula | None]
    sizes: tuple[float, float]
    rule: tuple[str, Callable[[float], bool]] | None = None


class _Dated:
    """The axes of regions and splines that are dates, which only what holds them can tell."""

    def __init__(self, calendars: Calendars) -> None:
        self._calendars = calendars
        self.regions: dict[Region, Mapping[str, Calendar]] = {}
        self.splines: dict[Spline, Sequence[Calendar]] = {}

    def note(self, node: object) -> None:
        match node:
            case checked.Part(domain=Region() as region):
                self.regions[region] = self._calendars.of_axes(node.forms)
            case Aggregate(domain=Region() as region):
                self.regions[region] = self._calendars.of_axes([node.body])
            case checked.Function(kernel=Spline() as spline):
                self.splines[spline] = [
                    self._calendars.of_argument(node.name, j) for j in spline.axes
                ]


def check_settings(node: object, calendars: Calendars) -> None:
    """Raise every fault found in the regions, kernels, losses and bounds under `node`."""
    dated = _Dated(calendars)
    for found, _ in walk(node) if calendars.dated else ():
        dated.note(found)
    faults = [fault for found, span in walk(node) for fault in _faults(found, span, dated)]
    if faults:
        raise ModelError(*dict.fromkeys(faults))


def check_sizes(model: checked.CheckedModel) -> None:
    """Refuse a number that is too large or too small. One inside a formula may rescale a column."""
    for node, span in walk(model):
        for role, formulas, (least, most), _ in _settings(node, has_data=bool(model.all_fits)):
            for value in (found.value for found in formulas if isinstance(found, Number)):
                if value and math.isfinite(value) and not least <= abs(value) <= most:
                    is_large = abs(value) > most
                    limit = f"at most {most:g}" if is_large else f"at least {least:g}"
                    message = f"{role} is {value:.6g}, and its size must be {limit}"
                    other = "leave out what is meant as infinite" if is_large else "write 0"
                    advice = f"choose other units, or {other}"
                    raise ModelError(Diagnostic(codes.BAD_SETTING, message, span, advice))


def formulas_of(form: Form) -> Iterator[tuple[str, Formula]]:
    """The formulas that run over the form's own domain, each with its role."""
    yield "the term", form.constant
    for atom, coefficient in form.terms:
        yield "the coefficient", coefficient
        if isinstance(atom, Evaluation):
            yield from (("the argument", coordinate) for coordinate in atom.point)
        elif isinstance(atom, Nonlinear):
            for operand in atom.operands:
                yield from formulas_of(operand)


def _faults(node: object, span: Span | None, dated: _Dated) -> Iterator[Diagnostic]:
    for role, formulas, _, rule in _settings(node):
        if rule is not None:
            wanted, holds = rule
            for value in filterfalse(holds, map(number, filter(None, formulas))):
                message = f"{role} must be {wanted}, but here it is {value:.6g}"
                yield Diagnostic(codes.BAD_SETTING, message, span)
    match node:
        case checked.VariableRange(lower=Number(low), upper=Number(high)) if low > high:
            message = f"the range of `{node.variable}` is empty: [{low:.6g}, {high:.6g}]"
            yield Diagnostic(codes.EMPTY_REGION, message, span)
        case LinearSystem(start=Number(start), end=Number(end)) if start >= end:
            message = f"the trajectory's interval has no length: [{start:.6g}, {end:.6g}]"
            yield Diagnostic(codes.EMPTY_REGION, message, span)
        case checked.Part(form=Form((), Number(slack)), reach="end") if slack < 0:
            message = f"with this data and this `extrapolate`, no function has {node.label}"
            advice = "keep the constraint to a region, as with `on K`"
            yield Diagnostic(codes.BAD_SETTING, message, span, advice)
        case Spline():
            yield from _misplaced_knots(node, span, dated.splines.get(node, ()))
        case Region():
            yield from _empty_boxes(node, span, dated.regions.get(node, {}))
        case checked.Function(coupling=tuple() as matrix) if not is_positive_definite(matrix):
            message = f"the coupling of `{node.name}` must be positive definite, but here it is not"
            yield Diagnostic(codes.BAD_SETTING, message, span)
        case checked.Part(domain=Region() as region) | Aggregate(domain=Region() as region):
            forms = node.forms if isinstance(node, checked.Part) else (node.body,)
            formulas = dict.fromkeys(f for form in forms for _, f in formulas_of(form))
            for formula, box in product(formulas, region.boxes):
                yield from _undefined(formula, region, box, span, dated.regions.get(region, {}))


def _settings(node: object, has_data: bool = True) -> Iterator[_Entries]:
    bounds, places = (_BOUNDS, _PLACES) if has_data else (_VALUES, _LENGTHS)
    if isinstance(node, Periodic):
        yield _Entries("a period", node.period, _LENGTHS, _POSITIVE)
    match node:
        case Gaussian() | Matern() | Periodic():
            yield _Entries("a bandwidth", node.bandwidth or (), _LENGTHS, _POSITIVE)
        case Spline():
            for knots in filter(None, node.knots):
                yield from _ends(knots[0], knots[-1])
        case PriorTerm():
            sizes = [node.multiple, *chain(*node.roughness)]
            yield _Entries("a size in the prior", map(Number, sizes), _VALUES, _POSITIVE)
            for warp in node.warps:
                yield _Entries("a warp's centre", map(Number, warp[::2]), _PLACES)
                yield _Entries("a warp's scale", map(Number, warp[1::2]), _VALUES, _POSITIVE)
        case ScaledKernel():
            yield _Entries("a kernel's multiple", [node.factor], _VALUES, _POSITIVE)
        case LinearSystem():
            yield _Entries(
                "a coefficient of the dynamics", chain(*node.rates, *node.gains), _VALUES
            )
            yield from _ends(node.start, node.end)
        case checked.Function():
            yield _Entries("an entry of the coupling", chain(*node.coupling or ()), _BOUNDS)
        case Box():
            yield from chain(*map(_ends, node.lower, node.upper))
        case Evaluation():
            yield _Entries("an argument", node.point, places)
        case Form():
            yield _Entries("a coefficient", [factor for _, factor in node.terms], _VALUES)
            yield _Entries("a constant term", [node.constant], bounds)
        case checked.VariableRange():
            yield _Entries("an end of the range", [node.lower, node.upper], bounds)
        case checked.FitStatement():
            yield _Entries("the ridge", [node.ridge], _VALUES, _NONNEGATIVE)
        case checked.Output():
            yield _Entries("the weight", [node.weight], _VALUES)
        case checked.LossClause() if own := node.kind.setting:
            yield _Entries(own.role, [node.parameter], _VALUES, (own.rule, own.allows))
        case checked.Constraint():
            yield _Entries("the penalty", [node.penalty], _VALUES, _NONNEGATIVE)
            yield _Entries("the amount after `within`", [node.within], _VALUES, _NONNEGATIVE)


def _ends(lower: Formula, upper: Formula) -> Iterator[_Entries]:
    yield _Entries("an end of the interval", [lower, upper], _PLACES)
    if isinstance(lower, Number) and isinstance(upper, Number):
        length = Number(upper.value - lower.value)
        yield _Entries("the interval's length", [length], (_LENGTHS[0], math.inf))


def _misplaced_knots(
    spline: Spline, span: Span | None, calendars: Sequence[Calendar]
) -> Iterator[Diagnostic]:
    """A knot may repeat up to the degree, which keeps the spline continuous."""
    for axis, own in ((axis, own) for axis, own in enumerate(spline.knots) if own):
        calendar = calendars[axis] if calendars else "none"
        knots, text = np.array([*map(number, own)]), partial(coordinate_text, calendar=calendar)
        places, counts = np.unique(knots, return_counts=True)
        allowed = np.where((knots[0] < places) & (places < knots[-1]), spline.degree or 3, 1)
        if (falls := np.flatnonzero(~(np.diff(knots) >= 0))).size:
            before, after = knots[falls[0] : falls[0] + 2]
            message = f"knots must rise, but here {text(after)} follows {text(before)}"
            yield Diagnostic(codes.BAD_SETTING, message, span)
        elif (counts > allowed).any():
            place = (counts > allowed).argmax()
            message = f"the knot {text(places[place])} is given {counts[place]} times"
            advice = "give each end once, and an inner knot at most as often as the degree"
            yield Diagnostic(codes.BAD_SETTING, message, span, advice)


def _empty_boxes(
    region: Region, span: Span | None, calendars: Mapping[str, Calendar]
) -> Iterator[Diagnostic]:
    for box in region.boxes:
        for axis, low, high in zip(region.axes, *box.corners(), strict=True):
            if low > high:
                ends = (coordinate_text(x, calendars.get(axis.name, "none")) for x in (low, high))
                message = f"the region is empty: `{axis.name}` runs from {' to '.join(ends)}"
                advice = (
                    "the lower end comes first; for several functions, K is the part "
                    "that their data have in common, so write a region with `on` if there is none"
                )
                yield Diagnostic(codes.EMPTY_REGION, message, span, advice)


def _undefined(
    formula: Formula, region: Region, box: Box, span: Span | None, calendars: Mapping[str, Calendar]
) -> Iterator[Diagnostic]:
    """Search a grid. What this reports is certain; the proof refuses whatever it misses."""
    lower, upper = box.corners()
    if not isinstance(formula, Operation) or (lower > upper).any():
        return
    points = _grid(lower, upper)
    for cut in box.cuts:
        points = points[evaluate(cut, dict(zip(region.axes, points.T, strict=True))) >= 0]
    if not len(points):
        return
    values: Values = dict(zip(region.axes, points.T, strict=True))
    for operation in operations(formula):
        bad = ~np.isfinite(np.broadcast_to(evaluate(operation, values), len(points)))
        if bad.any():
            place = zip(region.axes, points[bad.argmax()], strict=True)
            fault = "at " + point_text({axis.name: value for axis, value in place}, calendars)
        elif (divisor := _divisor(operation)) and _changes_sign(evaluate(divisor, values)):
            fault = f"where `{formula_text(divisor)}` passes through zero"
        else:
            continue
        message = f"`{formula_text(operation)}` is undefined or infinite in the region, {fault}"
        advice = "write a region that leaves that point out"
        yield Diagnostic(codes.UNDEFINED_FORMULA, message, span, advice)
        return


def _grid(lower: Array, upper: Array) -> Array:
    per_axis = int(_GRID_POINTS ** (1 / len(lower)))
    if per_axis < 2:
        return np.linspace(lower, upper, _GRID_POINTS)
    axes = np.linspace(lower, upper, per_axis).T
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(lower))


def _divisor(operation: Operation) -> Formula | None:
    match operation:
        case Operation("div", (_, divisor)):
            return divisor
        case Operation("pow", (base, Number(exponent))) if exponent < 0:
            return base
    return None


def _changes_sign(values: Array) -> bool:
    return bool(values.min() < 0 < values.max())
