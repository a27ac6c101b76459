"""A fitted function as plain numbers: all that prediction and proof may read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel

ContinuationKind: TypeAlias = Literal["constant", "linear", "tangent"]


@dataclass(frozen=True)
class Tail:
    """A broken line that leaves a joint at the function's value there.

    It passes through the `stops`, each a place and a height, in their order away from the joint.
    After the last it has this `slope`. At a stop, its slope is the one from the joint's side.
    """

    slope: float = 0.0
    stops: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Continuation:
    """How a function goes on outside the box between its joints, `lower` and `upper`.

    If "constant", it has its value at the nearest point of the box, which is endless along a
    periodic argument. Otherwise it has one argument, and follows its `tails` to the left and to
    the right. Those of "linear" are the tangents, and those of "tangent" may bend away from them.
    At a joint, the derivatives are those from inside.
    """

    kind: ContinuationKind
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    tails: tuple[Tail, Tail] = (Tail(), Tail())

    def sides(self, axis: int = 0) -> tuple[tuple[int, float, Tail], ...]:
        """For the left and the right: the sign of a step outwards, the joint, and the tail."""
        return (-1, self.lower[axis], self.tails[0]), (1, self.upper[axis], self.tails[1])

    def kinks(self, axis: int = 0) -> list[float]:
        """The joints and the stops along an argument."""
        stops = (place for tail in self.tails for place, _ in tail.stops)
        ends = (self.lower[axis], self.upper[axis])
        return sorted(place for place in (*ends, *stops) if math.isfinite(place))


@dataclass(frozen=True, eq=False)
class Expansion:
    """A fitted function.

    f(x) = constant + slopes·(x − origin) + Σⱼ coefficients[j] · ∂_y^orders[j] k(x, centres[j]).
    Everything is in the data's units, and the doubles are exact: the function is this formula
    in real arithmetic. `centres` and `orders` are (terms, arguments); the kernel is complete.
    A `Spline` has no centres: its sum is Σⱼ coefficients[j] · Bⱼ(x), over the products of its
    B-splines with the last argument fastest, and its end polynomials go on beyond its knots.
    Nor has a `Wide`: its coefficients are its effects' tables, one after another.
    With a `continuation`, the formula is the function only between the joints.
    """

    kernel: Kernel
    centres: Array
    orders: NDArray[np.int64]
    coefficients: Array
    constant: float
    slopes: Array
    origin: Array
    continuation: Continuation | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value for every unknown of a model. `places` are those at which its shapes change."""

    functions: Mapping[Member, Expansion]
    variables: Mapping[Variable, float]
    places: Mapping[Variable, float] = field(default_factory=dict)
