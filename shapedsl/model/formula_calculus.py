"""Derivatives of formulas, and the test for an affine one."""

from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Argument,
    Column,
    Formula,
    Number,
    Operation,
    apply,
    leaves,
    substitute,
    varies,
)


def differentiate(formula: Formula, argument: Argument | Column) -> Formula | None:
    """The partial derivative, or None where `abs`, `min` or `max` may put a kink in it."""
    if argument not in leaves(formula):
        return ZERO
    if not isinstance(formula, Operation):
        return ONE
    u, v = formula.operands[0], formula.operands[-1]
    du = differentiate(u, argument)
    dv = differentiate(v, argument) if len(formula.operands) == 2 else du
    if du is None or dv is None:
        return None
    match formula.name:
        case "neg":
            return apply("neg", du)
        case "add" | "sub":
            return apply(formula.name, du, dv)
        case "mul":
            return apply("add", apply("mul", du, v), apply("mul", u, dv))
        case "div":
            return apply("div", apply("sub", du, apply("mul", formula, dv)), v)
        case "pow" if dv == ZERO:
            return apply("mul", apply("mul", v, apply("pow", u, apply("sub", v, ONE))), du)
        case "pow":
            through_base = apply("mul", v, apply("div", du, u)) if du != ZERO else ZERO
            rate = apply("add", apply("mul", dv, apply("log", u)), through_base)
            return apply("mul", formula, rate)
        case "exp":
            return apply("mul", formula, du)
        case "log":
            return apply("div", du, u)
        case "sqrt":
            return apply("div", du, apply("mul", Number(2.0), formula))
        case "sin":
            return apply("mul", apply("cos", u), du)
        case "cos":
            return apply("neg", apply("mul", apply("sin", u), du))
        case "tanh":
            return apply("mul", apply("sub", ONE, apply("mul", formula, formula)), du)
    return None


def affine_in_one_argument(formula: Formula) -> tuple[Argument, Formula, Formula] | None:
    """(x, slope, shift) where the formula is slope * x + shift for one argument x; else None."""
    arguments = {leaf for leaf in leaves(formula) if isinstance(leaf, Argument)}
    if len(arguments) != 1:
        return None
    (argument,) = arguments
    slope = differentiate(formula, argument)
    if slope is None or varies(slope):
        return None
    shift = substitute(formula, lambda leaf: ZERO if leaf == argument else leaf)
    return None if varies(shift) else (argument, slope, shift)


def degree_in(formula: Formula, axis: Argument) -> int | None:
    """A formula's degree as a polynomial in an axis, as written. None if it is not one."""
    if not isinstance(formula, Operation):
        return int(formula == axis)
    degrees = [own for part in formula.operands if (own := degree_in(part, axis)) is not None]
    if len(degrees) < len(formula.operands):
        return None
    if not any(degrees) or formula.name in ("add", "sub", "neg"):
        return max(degrees)
    if formula.name == "mul" or (formula.name == "div" and not degrees[1]):
        return sum(degrees)
    match formula:
        case Operation("pow", (_, Number(power))) if power >= 0 and not power % 1:
            return degrees[0] * int(power)
    return None
