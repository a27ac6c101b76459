"""The smooth pieces of a user's kernel, and how smoothly they join where the points meet."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from flint import fmpq_mpoly_ctx

from shapedsl.model.formulas import ONE, Argument, Array, Formula, Number, Operation, leaves
from shapedsl.model.kernels import DISTANCE, DOT, FIRST, FIRST_SQUARED, SECOND, SECOND_SQUARED
from shapedsl.verify.arithmetic import Balls, Interval, N
from shapedsl.verify.arithmetic.formulas import exact_quadratic
from shapedsl.verify.arithmetic.jets import Jet, Truncation, formula_jet
from shapedsl.verify.arithmetic.taylor import steps_up_to

SQUARED_DISTANCE, DIFFERENCE = Argument("dist²"), Argument("a − b")
_DEGREES_TRIED = (3, 7, 13)


@dataclass(frozen=True)
class Seam:
    """The place where a kernel's points agree along `axes`, and it is only so smooth.

    It has `smoothness` continuous derivatives there. Those above `exact` are continuous only to
    within the rounding of the kernel's constants.
    """

    axes: tuple[int, ...]
    smoothness: int
    exact: int


@lru_cache(maxsize=64)
def without_even_powers(body: Formula) -> Formula:
    """Rewrite in dist² every subformula in which the distance appears only through its square."""
    split = _split_parity(body)
    if split is not None and not split[1]:
        return split[0]
    if isinstance(body, Operation):
        return Operation(body.name, tuple(map(without_even_powers, body.operands)))
    return body


def _split_parity(formula: Formula) -> tuple[Formula, bool] | None:
    """(g, odd), where the formula is g·dist if odd and else g, and g has only dist² in it."""
    if not isinstance(formula, Operation):
        return (ONE, True) if formula == DISTANCE else (formula, False)
    splits = [split for operand in formula.operands if (split := _split_parity(operand))]
    if len(splits) < len(formula.operands):
        return None
    plain = Operation(formula.name, tuple(part for part, _ in splits))
    odd = [flag for _, flag in splits]
    last = formula.operands[-1]
    if not any(odd) or (all(odd) and formula.name in ("neg", "add", "sub", "abs")):
        return plain, odd[0]
    if formula.name == "mul":
        return (Operation("mul", (plain, SQUARED_DISTANCE)), False) if all(odd) else (plain, True)
    if formula.name == "div" and not odd[1]:
        return plain, True
    if formula.name == "pow" and isinstance(last, Number) and last.value > 0 == last.value % 2:
        half = Operation("pow", (SQUARED_DISTANCE, Number(last.value / 2)))
        return Operation("mul", (plain, half)), False
    return None


@lru_cache(maxsize=64)
def branch(body: Formula, side: int) -> Formula:
    """A kernel of one axis where side·(a − b) ≥ 0, free of the kinks along a = b."""
    if body == DISTANCE:
        return DIFFERENCE if side > 0 else Operation("neg", (DIFFERENCE,))
    if not isinstance(body, Operation):
        return body
    if body.name == "sub" and set(body.operands) == {FIRST, SECOND}:
        return branch(DISTANCE, 1 if body.operands[0] == FIRST else -1)
    operands = tuple(branch(operand, side) for operand in body.operands)
    if body.name == "abs" and (sign := _sign_above_diagonal(operands[0]) * side):
        return operands[0] if sign > 0 else Operation("neg", operands)
    if body.name in ("min", "max") and (sign := _sign_above_diagonal(Operation("sub", operands))):
        return operands[(sign * side > 0) == (body.name == "min")]
    return Operation(body.name, operands)


def _sign_above_diagonal(formula: Formula) -> int:
    """The sign of κ if the formula is exactly κ·(a − b), and otherwise 0."""
    a, b = fmpq_mpoly_ctx.get(("a", "b")).gens()
    found = exact_quadratic(formula, {FIRST: a, SECOND: b, DIFFERENCE: a - b})
    if found is None or found != (a - b) * (slope := found(1, 0)):
        return 0
    return int(slope > 0) - int(slope < 0)


def is_radial(formula: Formula) -> bool:
    """Whether the formula reads the distance, and nothing else about the points."""
    read = {leaf for leaf in leaves(formula) if isinstance(leaf, Argument)}
    return DISTANCE in read and read <= {DISTANCE, SQUARED_DISTANCE}


def radial_parts(formula: Formula) -> list[Formula]:
    if is_radial(formula):
        return [formula]
    operands = formula.operands if isinstance(formula, Operation) else ()
    return [part for operand in operands for part in radial_parts(operand)]


def one_axis_jet(formula: Formula, first: Jet[N], second: Jet[N], difference: Jet[N]) -> Jet[N]:
    def given(node: Formula) -> Jet[N] | None:
        if not isinstance(node, Argument):
            return None
        if node == DOT:
            return first * second
        squares = {SQUARED_DISTANCE: difference, FIRST_SQUARED: first, SECOND_SQUARED: second}
        if node in squares:
            return squares[node].square()
        return {FIRST: first, SECOND: second, DIFFERENCE: difference}[node]

    return formula_jet(formula, given, difference)


def find_seam(body: Formula, axes: tuple[int, ...], knots: Array) -> Seam:
    """Compare the Taylor series of the two branches at each knot."""
    sides = branch(body, 1), branch(body, -1)
    read = {leaf for leaf in leaves(sides[0]) if isinstance(leaf, Argument)}
    stationary = read <= {DIFFERENCE, SQUARED_DISTANCE}
    knots = np.zeros(1) if stationary else np.unique(knots)
    for degree in _DEGREES_TRIED:
        truncation = Truncation(steps_up_to(degree, [True, not stationary]))
        smoothness = _agreement(sides, truncation, knots, Interval)
        if smoothness < degree:
            break
    return Seam(axes, smoothness, min(smoothness, _agreement(sides, truncation, knots, Balls)))


def _agreement(
    sides: tuple[Formula, Formula], truncation: Truncation, knots: Array, kind: type[N]
) -> int:
    """The degree through which the branches cannot be told apart in this kind of arithmetic."""
    first, second = (Jet.line(truncation, kind.of(knots), {j: 1.0}) for j in (0, 1))
    difference = Jet.line(truncation, kind.of(0.0), {0: 1.0, 1: -1.0})
    above, below = (one_axis_jet(side, first, second, difference) for side in sides)
    jumps = above - below
    for index in truncation.rising:
        jump = jumps.term(index).intervals()
        if not (jump.is_finite() & (jump.least_magnitude() <= 4 * (jump.hi - jump.lo))).all():
            return sum(index) - 1
    return truncation.degree
