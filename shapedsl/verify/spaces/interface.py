"""What a proof may ask of a fitted function, whatever its space."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from shapedsl.model.checked import Constraint, Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Evaluation, Member
from shapedsl.model.formulas import ZERO, Argument, Array, Formula, Number, Operation, Values
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials
from shapedsl.verify.arithmetic.formulas import formula_values
from shapedsl.verify.arithmetic.nets import Net, Numbers
from shapedsl.verify.arithmetic.rounding import EPSILON
from shapedsl.verify.limits import UndecidedError

HIGHEST_ORDER = 40


class EnclosedFunction(ABC):
    """A fitted function, as an affine trend that is a formula plus a rest that is enclosed.

    A space implements `values` and `_models` for the rest, and overrides the defaults that do not
    suit it. It raises `UndecidedError` for what it cannot enclose. An `accuracy` is only a wish:
    every enclosure must hold.
    """

    # Whether `rounding` bounds what predictions lose.
    bounds_rounding = True
    # For tolerances, the length of an axis along which `length` is infinite.
    default_length = 0.0

    def __init__(self, member: Member, expansion: Expansion) -> None:
        numbers = expansion.centres, expansion.coefficients, expansion.slopes, expansion.origin
        tails = expansion.continuation.tails if expansion.continuation else ()
        ends = [x for tail in tails for x in (tail.slope, *np.ravel(tail.stops))]
        if not all(np.isfinite(array).all() for array in (*numbers, expansion.constant, ends)):
            raise UndecidedError(f"the fit of {member} holds a number that is not finite")
        if ((expansion.orders < 0) | (expansion.orders > HIGHEST_ORDER)).any():
            raise UndecidedError(f"the fit of {member} has a derivative order out of range")
        self.member, self.expansion = member, expansion
        self.arity = expansion.centres.shape[1]

    @cached_property
    def landmarks(self) -> Array:
        """The points, by row, near which the rest is largest. Samples include some of them."""
        return self.expansion.centres

    @abstractmethod
    def values(self, points: Patches, order: Index, kind: type[N], accuracy: float = 0.0) -> N:
        """Enclose a derivative of the rest at points. With an accuracy it may be quicker."""

    @abstractmethod
    def _models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        """Enclose a derivative of the rest, unless it vanishes, on boxes."""

    def admits(self, order: Index) -> bool:
        """Whether this derivative exists: each lower one is continuous across the breakpoints."""
        return not any(order)

    def vanishes(self, order: Index) -> bool:
        """Whether this derivative of the rest is plainly zero."""
        return False

    def length(self, axis: int) -> float:
        """The shortest length over which the function varies along an axis, if it has one."""
        return math.inf

    def breakpoints(self, axis: int) -> Array:
        """The coordinates along an axis between which it is smooth. Cells end there."""
        return np.empty(0)

    def jumps(self, atom: Evaluation, axes: Sequence[Argument]) -> bool:
        """Whether an evaluation is continuous only from the right along a region's axis."""
        return False

    def is_sided(self, order: Index) -> bool:
        """Whether a derivative may jump at a breakpoint, where a region then reads its own side."""
        return False

    def unit(self, atom: Evaluation) -> float | None:
        """The size of an evaluation, if the space measures it in its own way."""
        return None

    def inner_product(
        self, other: EnclosedFunction, trend: Trend | None, at: Callable[[Array], Patches]
    ) -> Balls:
        """That of the two rests, which is blind to the `trend`. `at` shares tables on points."""
        raise UndecidedError(f"the norm of {self.member} is not verified")

    @staticmethod
    def combination(expansions: Sequence[Expansion], weights: Sequence[float]) -> Expansion | None:
        """The weighted sum of the rests, if it can be written exactly as one function."""
        return None

    @staticmethod
    def obligations(member: Member, expansion: Expansion) -> list[Constraint]:
        """What must be proved of the numbers for the function to mean what the model says."""
        return []

    def _losses(self, points: Patches, order: Index) -> Array:
        """What doubles lose in the rest. The default holds if `values` sums as predictions do."""
        values = self.values(points, order, Interval)
        return (values.hi - values.lo) / 2

    def rounding(self, points: Patches, order: Index) -> Array:
        """A bound on what doubles lose in a derivative, term by term and summed in any order.

        Adding the constant is left out: it keeps the order of any two values.
        """
        errors = self._losses(points, order)
        if not any(order):
            runs = np.abs(points.lower - self.expansion.origin) @ np.abs(self.expansion.slopes)
            errors += (self.arity + 2) * EPSILON * runs
        return errors

    def models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        """Taylor models of a derivative of the rest that does not vanish."""
        key = (self, order)
        if not (key in patches.memo and patches.memo[key][0] <= 4 * accuracy):
            patches.memo[key] = accuracy, self._models(patches, order, accuracy).trimmed(accuracy)
        return cast(Polynomials, patches.memo[key][1])

    def trend(self, order: Index, point: tuple[Formula, ...]) -> Formula:
        """A derivative of the trend. Nothing is folded, so the formula is exact."""
        slopes, origin = self.expansion.slopes.tolist(), self.expansion.origin.tolist()
        if any(order):
            return Number(slopes[order.index(1)]) if sum(order) == 1 else ZERO
        total: Formula = Number(float(self.expansion.constant))
        for slope, start, coordinate in zip(slopes, origin, point, strict=True):
            if slope:
                run = Operation("sub", (coordinate, Number(start)))
                total = Operation("add", (total, Operation("mul", (Number(slope), run))))
        return total

    def trend_at(self, points: Array, kind: type[N]) -> N:
        """The trend's values at points by row."""
        axes = tuple(Argument(str(axis)) for axis in range(self.arity))
        place: Values = dict(zip(axes, points.T, strict=True))
        return formula_values(self.trend((0,) * self.arity, axes), place, kind)


class PiecewisePolynomial(EnclosedFunction):
    """A function whose rest is a polynomial between its breakpoints, so that signs are exact."""

    @abstractmethod
    def bernstein(self, lower: Array, upper: Array, order: Index, numbers: Numbers) -> Net:
        """A derivative's coefficients on boxes that cross no breakpoint, by axis and then by box.

        A flat axis has a single one.
        """

    @abstractmethod
    def rounding_within(self, lower: Array, upper: Array) -> tuple[float, float, float] | None:
        """What predictions lose anywhere in a box, with the size and the spread that it is from.

        None unless they are sure to lose only a few units in the last place.
        """

    @abstractmethod
    def sizes_near(self, points: Array, order: Index) -> Array:
        """The size that a derivative reaches on the pieces around each point."""
