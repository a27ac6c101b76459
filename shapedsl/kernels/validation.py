"""Checks the users' kernels of a model, before or after it is bound to data."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.kernels import codes
from shapedsl.kernels.function import kernel_function
from shapedsl.kernels.interface import KernelFunction
from shapedsl.kernels.probing import find_asymmetry, find_negative_direction, find_singularity
from shapedsl.kernels.refusals import unbounded_margins
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Argument, Array, Formula, Number, evaluate, leaves
from shapedsl.model.kernels import UserKernel, base_kernels
from shapedsl.model.regions import Box, Domain, Region

_Corners: TypeAlias = tuple[tuple[float, ...], tuple[float, ...]]

# A stationary kernel with a length scale must be valid over at least this many of them.
_STATIONARY_WIDTH = 30.0
# Until its domain is known, a kernel must be valid between one of these sizes and its double.
_TRIAL_SIZES = (0.25, 1.0, 10.0, 1e3, 1e6, 1e9)
_SMALL_TRIAL_SIZE = 1e-3


def validate(model: CheckedModel) -> None:
    """Raise one ModelError with everything found wrong. Settings that await data are skipped."""
    found: list[Diagnostic] = []
    for function in model.functions:
        for kernel in base_kernels(function.kernel) if function.kernel else ():
            if isinstance(kernel, UserKernel) and _is_known(kernel.body):
                found.extend(_faults_of(model, function, kernel))
    if found:
        raise ModelError(*dict.fromkeys(found))


def _is_known(formula: Formula) -> bool:
    return all(isinstance(leaf, Number | Argument) for leaf in leaves(formula))


def _faults_of(model: CheckedModel, function: Function, kernel: UserKernel) -> Iterator[Diagnostic]:
    uses = [use for use in model.evaluations() if use[0].member.function == function.name]
    alone = dataclasses.replace(kernel, axes=tuple(range(len(kernel.axes))))
    places = [_place(evaluation, domain) for evaluation, domain, _ in uses]
    if function.extent is not None:
        places.append(_corners(function.extent))
    points = np.vstack([np.empty((0, len(function.arguments))), *(p for p in places if p.size)])
    points = points[np.isfinite(points).all(axis=1)][:, kernel.axes]
    hull = (tuple(points.min(axis=0)), tuple(points.max(axis=0))) if len(points) else None
    try:
        derived = kernel_function(alone, len(kernel.axes))
        fault = _fault(alone, hull)
    except ModelError as error:
        yield from error.diagnostics
        return
    if fault:
        yield dataclasses.replace(fault, span=kernel.span or function.span)
    for evaluation, _, statement in uses:
        order = [evaluation.order[axis] for axis in kernel.axes]
        if not derived.admits(order):
            yield _too_rough(function, kernel, derived, sum(order), statement.span)


@functools.lru_cache(maxsize=256)
def _fault(kernel: UserKernel, hull: _Corners | None) -> Diagnostic | None:
    count = len(kernel.axes)
    derived = kernel_function(kernel, count)
    if derived.is_stationary and np.isfinite(derived.length_scales).all():
        width = _STATIONARY_WIDTH * derived.length_scales
        if hull:
            width = np.maximum(width, np.subtract(hull[1], hull[0]))
        return _fault_on(kernel, derived, np.zeros(count), width)
    if hull:
        return _fault_on(kernel, derived, np.array(hull[0]), np.array(hull[1]))
    faults = []
    for lower, upper in _trial_boxes(derived):
        fault = _fault_on(kernel, derived, lower, upper)
        if fault:
            faults.append(fault)
        elif not _is_flat(derived, lower, upper):
            return None
    return faults[0] if faults else None


def _trial_boxes(derived: KernelFunction) -> Iterator[tuple[Array, Array]]:
    length = derived.length_scales.min()
    has_length = np.isfinite(length)
    for size in (
        length * np.array(_TRIAL_SIZES) if has_length else (*_TRIAL_SIZES, _SMALL_TRIAL_SIZE)
    ):
        corner = np.full(derived.arity, size)
        yield corner, 2 * corner
        yield -2 * corner, -corner


def _is_flat(derived: KernelFunction, lower: Array, upper: Array) -> bool:
    """A kernel that has saturated to a constant passes every test, which shows nothing."""
    zero, points = (0,) * derived.arity, np.linspace(lower, upper, 5)
    gram = derived.evaluate(zero, points[:, None], zero, points)
    return bool(np.ptp(gram) <= 1e-12 * np.abs(gram).max())


def _fault_on(
    kernel: UserKernel, derived: KernelFunction, lower: Array, upper: Array
) -> Diagnostic | None:
    if evidence := find_singularity(derived, lower, upper):
        return unbounded_margins(kernel, evidence)
    if evidence := find_asymmetry(derived, lower, upper):
        message = f"kernel `{kernel.name}` is not symmetric: {evidence}"
        advice = "a kernel must not change when its two points are swapped"
        return Diagnostic(codes.NOT_SYMMETRIC, message, None, advice)
    if evidence := find_negative_direction(derived, lower, upper):
        message = f"kernel `{kernel.name}` is not positive definite: {evidence}"
        advice = "sums, products and positive multiples of valid kernels are always valid"
        return Diagnostic(codes.NOT_POSITIVE_DEFINITE, message, None, advice)
    return None


def _too_rough(
    function: Function, kernel: UserKernel, derived: KernelFunction, order: int, span: Span | None
) -> Diagnostic:
    others = [0] * (derived.arity - 1)
    highest = max(n for n in range(order) if derived.admits([n, *others]))
    has = f"derivatives up to order {highest} only" if highest else "no derivative"
    return Diagnostic(
        codes.TOO_ROUGH,
        f"kernel `{kernel.name}` is too rough for a derivative of order {order} of "
        f"`{function.name}`: its functions have {has}",
        span,
        f"use a smoother kernel, such as `gaussian` or `matern(nu = {order}.5)`",
    )


def _corners(box: Box) -> Array:
    """The two corners as rows, or no rows while they await the data."""
    is_bound = all(isinstance(end, Number) for end in (*box.lower, *box.upper))
    return np.array(box.corners()) if is_bound else np.empty((0, len(box.lower)))


def _place(evaluation: Evaluation, domain: Domain | None) -> Array:
    """Points whose bounding box holds those of the evaluation, as far as they are known."""
    values: dict[Argument, Array] = {}
    count = 1
    if isinstance(domain, Region) and domain.boxes:
        corners = np.vstack([_corners(box) for box in domain.boxes])
        values, count = dict(zip(domain.axes, corners.T, strict=True)), len(corners)
    point = evaluation.point
    if not all(isinstance(leaf, Number) or leaf in values for x in point for leaf in leaves(x)):
        return np.empty((0, len(point)))
    return np.column_stack(
        [np.broadcast_to(evaluate(x, dict(values.items())), count) for x in point]
    )
