"""A fitted function at work. Prediction needs only this, which loads no solver and no SciPy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.kernels import codes
from shapedsl.kernels.function import kernel_function
from shapedsl.kernels.interface import KernelFunction
from shapedsl.model.checked import CheckedModel
from shapedsl.model.fitted import Continuation, Estimate, Expansion, Tail
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import LinearSystem, Spline, Wide, periodic_axes
from shapedsl.spaces.control.kernel import trajectory_kernel
from shapedsl.spaces.spline.basis import Basis
from shapedsl.spaces.wide import WideSum


class FittedSpace(Protocol):
    """A fitted function in its space. The attributes are as in `Space`.

    `breakpoints` has the points about which its detail lies, as (points, arguments).
    """

    length_scales: Array
    breakpoints: Array
    is_rough: bool

    def admits(self, order: Sequence[int]) -> bool: ...

    def derivatives(
        self, points: Array, orders: Sequence[Sequence[int]], side: Array | None = None
    ) -> Array:
        """Several derivatives at the same points, as (orders, points)."""


class _KernelSum:
    """A weighted sum of a kernel's representers."""

    def __init__(self, fitted: Expansion, kernel: KernelFunction) -> None:
        self._fitted, self._kernel, self.breakpoints = fitted, kernel, fitted.centres
        self.length_scales, self.is_rough = kernel.length_scales, kernel.is_rough

    def admits(self, order: Sequence[int]) -> bool:
        return self._kernel.admits(order)

    def derivatives(
        self, points: Array, orders: Sequence[Sequence[int]], side: Array | None = None
    ) -> Array:
        fitted = self._fitted
        values = np.array([_trend(fitted, points, tuple(order)) for order in orders])
        for beta in sorted(set(map(tuple, fitted.orders.tolist()))):
            chosen = (fitted.orders == beta).all(axis=1)
            centres, weights = fitted.centres[chosen], fitted.coefficients[chosen]
            values += self._kernel.matrices(orders, points, beta, centres, side, weights)
        return values


class _BSplines:
    """A weighted sum of B-splines."""

    is_rough = True

    def __init__(self, fitted: Expansion) -> None:
        assert isinstance(fitted.kernel, Spline)
        self._fitted, self._basis = fitted, Basis.of(fitted.kernel)
        self.breakpoints = self._basis.breakpoints
        self.length_scales = np.full(len(fitted.origin), np.inf)

    def admits(self, order: Sequence[int]) -> bool:
        return self._basis.admits(order)

    def derivatives(
        self, points: Array, orders: Sequence[Sequence[int]], side: Array | None = None
    ) -> Array:
        fitted, evaluate = self._fitted, self._basis.evaluate
        sums = [evaluate(fitted.coefficients, order, points, side) for order in orders]
        return np.array([_trend(fitted, points, tuple(order)) for order in orders]) + sums


def _trajectory(fitted: Expansion) -> FittedSpace:
    system = fitted.kernel
    assert isinstance(system, LinearSystem)
    return _KernelSum(fitted, trajectory_kernel(system, system.is_integral(fitted.centres[:, 1])))


# By the type of an expansion's `kernel`. Every other type is a kernel proper.
FITTED: dict[type, Callable[[Any], FittedSpace]] = {
    LinearSystem: _trajectory,
    Spline: _BSplines,
    Wide: WideSum,
}


def space_of(fitted: Expansion) -> FittedSpace:
    if make := FITTED.get(type(fitted.kernel)):
        return make(fitted)
    return _KernelSum(fitted, kernel_function(fitted.kernel, len(fitted.origin)))


def evaluate_expansion(
    expansion: Expansion, points: ArrayLike, order: Sequence[int] | None = None
) -> Array:
    """The values at points of shape (n, arguments), trend included."""
    orders = [order or (0,) * len(expansion.origin)]
    return np.asarray(space_of(expansion).derivatives(np.asarray(points, float), orders)[0])


def evaluate_continued(
    expansion: Expansion, points: ArrayLike, order: Sequence[int] | None = None
) -> Array:
    """As `evaluate_expansion`, for the function that goes on beyond its joints."""
    if (beyond := expansion.continuation) is None:
        return evaluate_expansion(expansion, points, order)
    at, times = np.asarray(points, dtype=float), sum(order or ())
    nearest = np.clip(at, beyond.lower, beyond.upper)
    values = evaluate_expansion(expansion, nearest, order)
    if order and times:
        values[(at != nearest)[:, np.flatnonzero(order)].any(axis=1)] = 0.0
    for outwards, joint, tail in beyond.sides() if times < 2 else ():
        if tail != Tail() and (rows := outwards * at[:, 0] > outwards * joint).any():
            start = evaluate_expansion(expansion, [[joint]])[0] if times else values[rows][0]
            places, heights = np.array([(joint, start), *tail.stops]).T
            piece = np.searchsorted(outwards * places[1:], outwards * at[rows, 0])
            rises = np.append(np.diff(heights), tail.slope)[piece]
            runs = np.append(np.diff(places), 1.0)[piece]
            shares = (at[rows, 0] - places[piece]) / runs
            values[rows] = rises / runs if times else heights[piece] + rises * shares
    return values


def with_tangents(estimate: Estimate, model: CheckedModel) -> Estimate:
    """With the continuations that an `extrapolate` asks for, at the expansions' own slopes."""
    functions = dict(estimate.functions)
    for member, expansion in functions.items():
        if rule := model.function(member.function).extrapolation:
            beyond = Continuation(rule.kind, (number(rule.lower),), (number(rule.upper),))
            if rule.kind == "linear":
                if not space_of(expansion).admits((1,)):
                    message = (
                        "`extrapolate linear` needs a slope, and the function's kernel has a kink"
                    )
                    advice = "use `extrapolate constant`, or a smoother kernel"
                    raise ModelError(Diagnostic(codes.TOO_ROUGH, message, suggestion=advice))
                left, right = evaluate_expansion(expansion, [beyond.lower, beyond.upper], (1,))
                beyond = replace(beyond, tails=(Tail(float(left)), Tail(float(right))))
            functions[member] = replace(expansion, continuation=beyond)
    return replace(estimate, functions=functions)


def set_out(expansion: Expansion, joints: Array) -> tuple[Expansion, Array]:
    """Continued from two corners by its tangents, with its values there; or else held constant."""
    if len(free := sorted(set(periodic_axes(expansion.kernel)))) == joints.shape[1]:
        return expansion, np.empty(0)
    box = joints.copy()
    box[:, free] = [[-np.inf], [np.inf]]
    lower, upper = map(tuple, box.tolist())
    if len(lower) > 1 or not (space := space_of(expansion)).admits((1,)):
        return replace(expansion, continuation=Continuation("constant", lower, upper)), np.empty(0)
    values, slopes = space.derivatives(joints, [(0,), (1,)])
    if not np.isfinite([values, slopes]).all():
        return expansion, np.empty(0)  # No proof will accept it.
    beyond = Continuation("tangent", lower, upper, (Tail(float(slopes[0])), Tail(float(slopes[1]))))
    return replace(expansion, continuation=beyond), values


def _trend(expansion: Expansion, points: Array, order: tuple[int, ...]) -> Array:
    if not any(order):
        return expansion.constant + (points - expansion.origin) @ expansion.slopes
    slope = expansion.slopes[order.index(1)] if sum(order) == 1 else 0.0
    return np.full(len(points), slope, dtype=float)
