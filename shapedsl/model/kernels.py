"""Kernels as written. `axes` are the positions of the function's arguments that a kernel reads.

A setting is None where the model leaves it to be chosen. A complete kernel has no None, and
each of its settings is a `Number`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import Span
from shapedsl.model.formulas import Argument, Array, Formula, Operation, number


@dataclass(frozen=True)
class Gaussian:
    """The kernel exp(−r²/2), with r the distance in bandwidths."""

    axes: tuple[int, ...]
    bandwidth: tuple[Formula, ...] | None


@dataclass(frozen=True)
class Matern:
    """The Matérn kernel in √(2ν)·r, for half-integer ν. `laplace` is ν = 1/2."""

    axes: tuple[int, ...]
    bandwidth: tuple[Formula, ...] | None
    nu: float | None


@dataclass(frozen=True)
class Periodic:
    """The kernel exp(−2 Σ sin²(π(aⱼ − bⱼ)/periodⱼ)/bandwidthⱼ²)."""

    axes: tuple[int, ...]
    bandwidth: tuple[Formula, ...] | None
    period: tuple[Formula, ...]


@dataclass(frozen=True)
class Linear:
    """The kernel a·b."""

    axes: tuple[int, ...]


@dataclass(frozen=True)
class Polynomial:
    """The kernel (1 + a·b)^degree."""

    axes: tuple[int, ...]
    degree: int


# The leaves of a user's kernel. FIRST and SECOND occur only where it reads one axis.
DISTANCE, DOT = Argument("dist"), Argument("dot")
FIRST, SECOND = Argument("a"), Argument("b")
FIRST_SQUARED, SECOND_SQUARED = Argument("dot_aa"), Argument("dot_bb")


@dataclass(frozen=True)
class UserKernel:
    """A user's kernel with its settings filled in. Distances are Euclidean, in the data's units."""

    axes: tuple[int, ...]
    name: str
    body: Formula
    settings: tuple[tuple[str, Formula], ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)


MOST_SPLINE_ARGUMENTS, MOST_SPLINE_DEGREE = 3, 9


@dataclass(frozen=True)
class PriorTerm:
    """One term of a spline's prior: a `multiple` of a product over the arguments.

    Along each, the order is 0 for a constant, 1 for a line, and 2 or 3 for a curve whose derivative
    of that order is white noise. A warp has a centre and a scale for each logarithm in the
    coordinate along which that is measured. A roughness multiplies the noise's variance, at even
    steps through the knots. Either may be empty.
    """

    multiple: float
    orders: tuple[int, ...]
    warps: tuple[tuple[float, ...], ...]
    roughness: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Spline:
    """Tensor products of B-splines, with the kernel B(a)ᵀΣB(b) for the covariance Σ of a `prior`.

    Each argument has its `knots`, ends included, or none where they are left to be placed. `counts`
    then says how many, unless it is 0. A spline reads every argument, and stands in no sum.
    """

    axes: tuple[int, ...]
    degree: int | None
    counts: tuple[int, ...]
    knots: tuple[tuple[Formula, ...], ...]
    prior: tuple[PriorTerm, ...] = ()

    @staticmethod
    def blank(arity: int) -> Spline:
        return Spline(tuple(range(arity)), None, (0,) * arity, ((),) * arity)


@dataclass(frozen=True)
class Effect:
    """A main effect or a pair: the arguments that it reads, and its knots along numeric ones."""

    axes: tuple[int, ...]
    knots: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Wide:
    """A sum of `effects`, each a table of coefficients with a row of slots for each argument.

    A numeric argument has a slot for each B-spline, and then one for a missing value. Beyond the
    knots it counts as the nearer end. A label has so many `levels`, with a slot for each, one for
    a missing label, and one for an unseen level. A wide function that `is_asked` for could not be
    given a kernel in place of this.
    """

    axes: tuple[int, ...]
    levels: tuple[int, ...]
    degree: int = 0
    effects: tuple[Effect, ...] = ()
    most_pairs: float | None = field(default=None, compare=False)
    is_asked: bool = field(default=False, compare=False)

    def shape_of(self, effect: Effect) -> tuple[int, ...]:
        sides = zip(effect.axes, effect.knots, strict=True)
        return tuple(len(own) + self.degree if own else self.levels[j] + 2 for j, own in sides)


@dataclass(frozen=True)
class WorkingNorm:
    """The norm ‖x‖² = Σᵢ (xᵢ(start)/start_spreads[i])² + Σⱼ ∫((u + Fx)ⱼ/control_spreads[j])²."""

    feedback: tuple[tuple[float, ...], ...]  # F
    start_spreads: tuple[float, ...]
    control_spreads: tuple[float, ...]

    @staticmethod
    def of(feedback: Array, start_spreads: Array, control_spreads: Array) -> WorkingNorm:
        rows = tuple(map(tuple, feedback.tolist()))
        return WorkingNorm(rows, tuple(start_spreads.tolist()), tuple(control_spreads.tolist()))


@dataclass(frozen=True)
class LinearSystem:
    """Trajectories of x' = Ax + Bu on [start, end], with ‖x‖² = |x(start)|² + ∫|u|².

    A whole trajectory is one function of two arguments: the time, and the number of an output.
    The states come first and then the controls, so k((s, i), (t, j)) is entry (i, j) of the LQ
    kernel K(s, t). Only states have representers. A control is what drives them: that of the
    representer at (t, j) is (Bᵀ·exp((t − s)Aᵀ))[:, j] at times s < t, and zero after; at `end` it
    takes its limit from the left. The output's number is always a constant, and never derived.

    With `drift`, the dynamics have a constant term: a last state, named "1", has rate zero, and
    is held at one by the lowering. The kernel never stands in a sum or a product.

    With a `working_norm`, the representers are those of that norm: A − BF takes the place of A, and
    the control gains −Fx. The trajectories are the same, and `norm` in a model keeps its meaning.

    A centre's output may be numbered past the controls: first come their integrals from the start,
    and then the integrals of those. They have representers, as states that start at zero.
    """

    states: tuple[str, ...]
    controls: tuple[str, ...]
    rates: tuple[tuple[Formula, ...], ...]  # A
    gains: tuple[tuple[Formula, ...], ...]  # B
    start: Formula
    end: Formula
    drift: bool = False
    axes: tuple[int, ...] = (0, 1)
    working_norm: WorkingNorm | None = None

    def is_integral(self, outputs: Array) -> bool:
        """Whether any of these outputs is an integral of a control."""
        return bool((outputs >= len(self.states) + len(self.controls)).any())

    def matrices(self, integrated: bool = False) -> tuple[Array, Array, Array, Array, Array]:
        """A, B, F, and the spreads of the start and of the controls.

        If `integrated`, the integrals of the controls follow the states.
        """
        size, count, norm = len(self.states), len(self.controls), self.working_norm
        rates, gains = (
            np.array([[*map(number, row)] for row in matrix]).reshape(size, -1)
            for matrix in (self.rates, self.gains)
        )
        feedback, starts, spreads = np.zeros((count, size)), np.ones(size), np.ones(count)
        if norm is not None:
            feedback = np.reshape(norm.feedback, (count, size))
            starts, spreads = np.array(norm.start_spreads), np.array(norm.control_spreads)
        if integrated:
            added = 0, 2 * count
            rates, gains = np.pad(rates, added), np.vstack([gains, np.eye(2 * count, count)])
            rates[size:, size:] = np.eye(2 * count, k=-count)
            feedback, starts = np.pad(feedback, ((0, 0), added)), np.pad(starts, added)
        return rates, gains, feedback, starts, spreads


@dataclass(frozen=True)
class KernelSum:
    """A sum of kernels."""

    parts: tuple[Kernel, ...]


@dataclass(frozen=True)
class KernelProduct:
    """A product of kernels."""

    parts: tuple[Kernel, ...]


@dataclass(frozen=True)
class ScaledKernel:
    """A positive multiple of a kernel."""

    factor: Formula
    kernel: Kernel


BaseKernel: TypeAlias = (
    Gaussian | Matern | Periodic | Linear | Polynomial | UserKernel | LinearSystem | Spline | Wide
)
Kernel: TypeAlias = BaseKernel | KernelSum | KernelProduct | ScaledKernel


def base_kernels(kernel: Kernel) -> Iterator[BaseKernel]:
    if isinstance(kernel, KernelSum | KernelProduct):
        for part in kernel.parts:
            yield from base_kernels(part)
    elif isinstance(kernel, ScaledKernel):
        yield from base_kernels(kernel.kernel)
    else:
        yield kernel


def map_base_kernels(kernel: Kernel, change: Callable[[BaseKernel], Kernel]) -> Kernel:
    if isinstance(kernel, KernelSum | KernelProduct):
        return type(kernel)(tuple(map_base_kernels(part, change) for part in kernel.parts))
    if isinstance(kernel, ScaledKernel):
        return ScaledKernel(kernel.factor, map_base_kernels(kernel.kernel, change))
    return change(kernel)


def is_complete(kernel: Kernel | None) -> bool:
    """Whether nothing is left to be chosen."""
    return kernel is not None and not any(
        (isinstance(base, Gaussian | Matern | Periodic) and base.bandwidth is None)
        or (isinstance(base, Matern) and base.nu is None)
        or (isinstance(base, Spline) and not base.prior)
        or (isinstance(base, Wide) and not base.degree)
        for base in base_kernels(kernel)
    )


def is_spline(kernel: Kernel | None, arity: int) -> bool:
    """Whether a function with this kernel clause, or with none, has a spline space."""
    return isinstance(kernel, Spline) or (kernel is None and arity <= MOST_SPLINE_ARGUMENTS)


def periodic_axes(kernel: Kernel) -> list[int]:
    """The arguments along which some part repeats. In a user's kernel, a sine is taken for that."""

    def has_wave(formula: Formula) -> bool:
        if not isinstance(formula, Operation):
            return False
        return formula.name in ("sin", "cos") or any(map(has_wave, formula.operands))

    return [
        axis
        for base in base_kernels(kernel)
        if isinstance(base, Periodic) or (isinstance(base, UserKernel) and has_wave(base.body))
        for axis in base.axes
    ]
