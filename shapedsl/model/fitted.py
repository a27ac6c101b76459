"""A fitted function as plain numbers: all that prediction and proof may read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.checked import CheckedModel, ExtrapolationKind
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Kernel


@dataclass(frozen=True, eq=False)
class Expansion:
    """A fitted function.

    f(x) = constant + slopes·(x − origin) + Σⱼ coefficients[j] · ∂_y^orders[j] k(x, centres[j]).
    Everything is in the data's units, and the doubles are exact: the function is this formula
    in real arithmetic. `centres` and `orders` are (terms, arguments); the kernel is complete.
    A `Spline` has no centres: its sum is Σⱼ coefficients[j] · Bⱼ(x), over the products of its
    B-splines with the last argument fastest, and its end polynomials go on beyond its knots.
    `end_slopes` are those of a linear continuation, to the left and to the right.
    """

    kernel: Kernel
    centres: Array
    orders: NDArray[np.int64]
    coefficients: Array
    constant: float
    slopes: Array
    origin: Array
    end_slopes: tuple[float, float] | None = None


@dataclass(frozen=True)
class Continuation:
    """How a function of one argument goes on beyond its joints.

    With c the point of [lower, upper] nearest to x, a continued function of one argument is
    f(c) if "constant", and f(c) + s·(x − c) if "linear", where f is its expansion and s the end
    slope on that side. At a joint, its derivatives are the expansion's.
    """

    kind: ExtrapolationKind
    lower: float
    upper: float


def continuation_of(model: CheckedModel, member: Member) -> Continuation | None:
    """From a bound model. None where the function is its expansion everywhere."""
    if (rule := model.function(member.function).extrapolation) is None:
        return None
    return Continuation(rule.kind, number(rule.lower), number(rule.upper))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value for every unknown of a model."""

    functions: Mapping[Member, Expansion]
    variables: Mapping[Variable, float]
