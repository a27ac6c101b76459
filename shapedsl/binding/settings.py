"""Checks on the numbers in a bound model that do not vary with the row."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.traversal import operations, walk
from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.checked import (
    Constraint,
    FitStatement,
    Function,
    LossClause,
    Part,
    VariableRange,
)
from shapedsl.model.definiteness import is_positive_definite
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear
from shapedsl.model.formulas import Array, Formula, Number, Operation, Values, evaluate, number
from shapedsl.model.kernels import Gaussian, LinearSystem, Matern, Periodic, ScaledKernel
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Box, Region

_POSITIVE: tuple[str, Callable[[float], bool]] = ("positive", lambda value: value > 0)
_NONNEGATIVE: tuple[str, Callable[[float], bool]] = ("zero or more", lambda value: value >= 0)
_GRID_POINTS = 1025


def check_settings(node: object) -> None:
    """Raise every fault found in the regions, kernels, losses and bounds under `node`."""
    faults = [fault for found, span in walk(node) for fault in _faults(found, span)]
    if faults:
        raise ModelError(*dict.fromkeys(faults))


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


def _faults(node: object, span: Span | None) -> Iterator[Diagnostic]:
    for name, value, (wanted, holds) in _settings(node):
        if value is not None and not holds(number(value)):
            message = f"{name} must be {wanted}, but here it is {number(value):.6g}"
            yield Diagnostic(codes.BAD_SETTING, message, span)
    match node:
        case VariableRange(lower=Number(low), upper=Number(high)) if low > high:
            message = f"the range of `{node.variable}` is empty: [{low:.6g}, {high:.6g}]"
            yield Diagnostic(codes.EMPTY_REGION, message, span)
        case LinearSystem(start=Number(start), end=Number(end)) if start >= end:
            message = f"the trajectory's interval has no length: [{start:.6g}, {end:.6g}]"
            yield Diagnostic(codes.EMPTY_REGION, message, span)
        case Part(form=Form((), Number(slack)), reach="end") if slack < 0:
            message = f"with this data and this `extrapolate`, no function has {node.label}"
            advice = "keep the constraint to a region, as with `on K`"
            yield Diagnostic(codes.BAD_SETTING, message, span, advice)
        case Region():
            yield from _empty_boxes(node, span)
        case Function(coupling=tuple() as matrix) if not is_positive_definite(matrix):
            message = f"the coupling of `{node.name}` must be positive definite, but here it is not"
            yield Diagnostic(codes.BAD_SETTING, message, span)
        case Part(domain=Region() as region) | Aggregate(domain=Region() as region):
            forms = node.forms if isinstance(node, Part) else (node.body,)
            formulas = dict.fromkeys(f for form in forms for _, f in formulas_of(form))
            for formula, box in itertools.product(formulas, region.boxes):
                yield from _undefined(formula, region, box, span)


def _settings(
    node: object,
) -> Iterator[tuple[str, Formula | None, tuple[str, Callable[[float], bool]]]]:
    if isinstance(node, Periodic):
        yield from (("a period", period, _POSITIVE) for period in node.period)
    match node:
        case Gaussian() | Matern() | Periodic():
            yield from (("a bandwidth", width, _POSITIVE) for width in node.bandwidth or ())
        case ScaledKernel():
            yield "a kernel's multiple", node.factor, _POSITIVE
        case FitStatement():
            yield "the ridge", node.ridge, _NONNEGATIVE
        case LossClause() if node.parameter is not None and (own := node.kind.setting):
            yield own.role, node.parameter, (own.rule, own.allows)
        case Constraint():
            yield "a penalty", node.penalty, _NONNEGATIVE
            yield "the amount after `within`", node.within, _NONNEGATIVE


def _empty_boxes(region: Region, span: Span | None) -> Iterator[Diagnostic]:
    for box in region.boxes:
        for axis, low, high in zip(region.axes, *box.corners(), strict=True):
            if low > high:
                message = f"the region is empty: `{axis.name}` runs from {low:.6g} to {high:.6g}"
                advice = (
                    "the lower end comes first; for several functions, K is the part "
                    "that their data have in common, so write a region with `on` if there is none"
                )
                yield Diagnostic(codes.EMPTY_REGION, message, span, advice)


def _undefined(
    formula: Formula, region: Region, box: Box, span: Span | None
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
            fault = "at " + ", ".join(f"{axis.name} = {value:.6g}" for axis, value in place)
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
