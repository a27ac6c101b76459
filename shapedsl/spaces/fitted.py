"""Evaluates a fitted function, or one of its derivatives, at many points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.kernels import codes
from shapedsl.kernels.function import kernel_function
from shapedsl.model.checked import CheckedModel
from shapedsl.model.fitted import Continuation, Estimate, Expansion, continuation_of
from shapedsl.model.formulas import Array


def evaluate_expansion(
    expansion: Expansion, points: ArrayLike, order: Sequence[int] | None = None
) -> Array:
    """The values at points of shape (n, arguments), trend included."""
    zero = (0,) * expansion.centres.shape[1]
    return np.asarray(
        evaluate_derivatives(expansion, points, [zero if order is None else order])[0]
    )


def evaluate_continued(
    expansion: Expansion,
    continuation: Continuation | None,
    points: ArrayLike,
    order: Sequence[int] | None = None,
) -> Array:
    """As `evaluate_expansion`, for the function that goes on beyond its joints as told."""
    if continuation is None:
        return evaluate_expansion(expansion, points, order)
    at = np.asarray(points, dtype=float)
    nearest = np.clip(at, continuation.lower, continuation.upper)
    values, beyond = evaluate_expansion(expansion, nearest, order), (at - nearest)[:, 0]
    degree, times = int(continuation.kind == "linear"), sum(order or ())
    if times > degree:
        return np.where(beyond == 0, values, 0.0)
    if degree:
        assert expansion.end_slopes is not None
        slopes = np.where(beyond < 0, *expansion.end_slopes)
        return np.where(beyond == 0, values, slopes if times else values + slopes * beyond)
    return values


def with_tangents(estimate: Estimate, model: CheckedModel) -> Estimate:
    """With each linear continuation's end slopes set to the expansion's slopes at its joints."""
    functions = dict(estimate.functions)
    for member, expansion in functions.items():
        if (beyond := continuation_of(model, member)) and beyond.kind == "linear":
            if not kernel_function(expansion.kernel, 1).admits((1,)):
                message = "`extrapolate linear` needs a slope, and the function's kernel has a kink"
                advice = "use `extrapolate constant`, or a smoother kernel"
                raise ModelError(Diagnostic(codes.TOO_ROUGH, message, suggestion=advice))
            left, right = evaluate_expansion(expansion, [[beyond.lower], [beyond.upper]], (1,))
            functions[member] = replace(expansion, end_slopes=(float(left), float(right)))
    return replace(estimate, functions=functions)


def evaluate_derivatives(
    expansion: Expansion,
    points: ArrayLike,
    orders: Sequence[Sequence[int]],
    side: Array | None = None,
) -> Array:
    """Several derivatives at the same points, as (orders, n), for little more than one costs."""
    arity = expansion.centres.shape[1]
    at = np.asarray(points, dtype=float)
    if at.ndim != 2 or at.shape[1] != arity:
        raise ValueError(f"points must have shape (n, {arity}), not {at.shape}")
    values = np.array([_trend(expansion, at, tuple(order)) for order in orders])
    function = kernel_function(expansion.kernel, arity)
    for beta in sorted(set(map(tuple, expansion.orders.tolist()))):
        chosen = (expansion.orders == beta).all(axis=1)
        centres, weights = expansion.centres[chosen], expansion.coefficients[chosen]
        values += function.matrices(orders, at, beta, centres, side, weights)
    return values


def _trend(expansion: Expansion, points: Array, order: tuple[int, ...]) -> Array:
    if not any(order):
        return expansion.constant + (points - expansion.origin) @ expansion.slopes
    slope = expansion.slopes[order.index(1)] if sum(order) == 1 else 0.0
    return np.full(len(points), slope, dtype=float)
