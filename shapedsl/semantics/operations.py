"""Products, powers and elementary functions of forms."""

import math
from collections.abc import Sequence
from typing import Literal

from shapedsl.diagnostics import ModelError, Span
from shapedsl.model.forms import Form, Nonlinear
from shapedsl.model.formulas import ONE, UNARY, ZERO, Formula, Number, apply
from shapedsl.semantics import algebra, codes, quadratics
from shapedsl.semantics.context import Context
from shapedsl.semantics.convexity import has_sign
from shapedsl.semantics.report import error
from shapedsl.syntax import tree

_LOG_BASES = {"log10": 10.0, "log2": 2.0}
ELEMENTARY = (*(name for name in UNARY if name != "neg"), "tan", *_LOG_BASES)


def product(node: tree.ProductExpr, forms: Sequence[Form], context: Context) -> Form:
    """`forms` are the values of the factors."""
    factor: Formula = ONE
    unknown: list[Form] = []
    for sign, item, form in zip(node.signs, node.factors, forms, strict=True):
        if sign == "/" and form.terms:
            message = f"dividing by `{item.text}` is neither affine nor convex"
            advice = "if it is positive, multiply both sides by it"
            raise error(codes.NOT_AFFINE, message, item.span, advice)
        if sign == "/" and form.constant == ZERO:
            raise error(codes.NOT_FINITE, f"`{node.text}` divides by zero", node.span)
        if form.terms:
            unknown.append(form)
        else:
            factor = apply("mul" if sign == "*" else "div", factor, form.constant)
            context.scope.budget.admit(algebra.plain(factor), node.span)
    if not unknown:
        return algebra.plain(factor)
    if len(unknown) == 1:
        return algebra.scale(unknown[0], factor)
    if len(unknown) == 2 and unknown[0] == unknown[1]:
        return algebra.scale(_raised(unknown[0], 2.0, context, node.span), factor)
    if len(unknown) == 2 and quadratics.is_quadratic(*unknown):
        return algebra.scale(
            quadratics.cross_term(unknown[0], unknown[1], context, node.span), factor
        )
    message = f"`{node.text}` multiplies unknowns together, which is neither affine nor convex"
    advice = "multiply a function or a variable only by numbers, params, arguments and columns"
    raise error(codes.NOT_AFFINE, message, node.span, advice)


def power(node: tree.Power, context: Context) -> Form:
    base, exponent = context.forms((node.base, node.exponent))
    if not base.terms and not exponent.terms:
        return algebra.plain(apply("pow", base.constant, exponent.constant))
    if not base.terms:
        logarithm = algebra.scale(exponent, apply("log", base.constant))
        return elementary("exp", logarithm, context, node.span)
    value = algebra.constant_value(exponent)
    if value is None:
        message = "the power of an unknown must be a number known without the data"
        raise error(codes.NOT_CONSTANT, message, node.exponent.span)
    return _raised(base, value, context, node.span)


def elementary(name: str, operand: Form, context: Context, span: Span) -> Form:
    if name in _LOG_BASES:
        logarithm, divisor = elementary("log", operand, context, span), math.log(_LOG_BASES[name])
        if logarithm.terms:
            return algebra.scale(logarithm, Number(1 / divisor))
        value = algebra.constant_value(operand)
        if value is not None and value > 0:  # Exact at powers of the base.
            return algebra.plain(Number(math.log10(value) if name == "log10" else math.log2(value)))
        return algebra.plain(apply("div", logarithm.constant, Number(divisor)))
    if not operand.terms:
        u = operand.constant
        return algebra.plain(
            apply("div", apply("sin", u), apply("cos", u)) if name == "tan" else apply(name, u)
        )
    match name:
        case "sqrt":
            return _raised(operand, 0.5, context, span)
        case "abs" | "exp" | "log":
            return context.atom(Nonlinear(name, (operand,)), span)
    raise _not_convex(f"`{name}` of an unknown is neither affine nor convex", span)


def extreme(
    name: Literal["min", "max"], operands: Sequence[Form], context: Context, span: Span
) -> Form:
    """The pointwise minimum or maximum."""
    distinct = tuple(dict.fromkeys(operands))
    if not any(operand.terms for operand in distinct):
        return algebra.plain(algebra.balanced(name, [operand.constant for operand in distinct]))
    return distinct[0] if len(distinct) == 1 else context.atom(Nonlinear(name, distinct), span)


def _raised(base: Form, exponent: float, context: Context, span: Span) -> Form:
    if exponent in (0, 1):
        return base if exponent else algebra.plain(ONE)
    if exponent < 0:
        raise _not_convex("a negative power of an unknown is not supported", span)
    if exponent > 1:
        if exponent % 2 and not has_sign(base, 1, context.scope.nonnegative_variables):
            message = f"`{span.text}` is convex only where its base is not negative"
            raise _not_convex(message, span, f"write `abs(…)^{exponent:g}`")
        atom = base.terms[0][0]
        if isinstance(atom, Nonlinear) and atom.name == "abs" and base == algebra.single(atom):
            base = atom.operands[0]
    return context.atom(Nonlinear("power", (base,), exponent), span)


def _not_convex(message: str, span: Span, advice: str | None = None) -> ModelError:
    return error(codes.NOT_CONVEX, message, span, advice)
