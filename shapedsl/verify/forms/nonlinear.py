"""Convex and concave functions of enclosures."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from shapedsl.model.forms import Nonlinear
from shapedsl.model.formulas import Argument, Formula, Number, Operation
from shapedsl.verify.arithmetic import Interval, N, Polynomials, Spans
from shapedsl.verify.arithmetic.formulas import formula_models
from shapedsl.verify.arithmetic.jets import real_power
from shapedsl.verify.arithmetic.rounding import TINY

_OPERAND = Argument("operand")
_SIZE = Operation("abs", (_OPERAND,))


def nonlinear_values(atom: Nonlinear, operands: Sequence[N]) -> N:
    first = operands[0]
    match atom.name:
        case "min":
            return reduce(lambda a, b: a.minimum(b), operands)
        case "max":
            return reduce(lambda a, b: -(-a).minimum(-b), operands)
        case "abs":
            return abs(first)
        case "exp":
            return first.exp()
        case "log":
            return first.log()
        case "power":
            exponent = float(atom.exponent or 1)
            return real_power(abs(first) if exponent > 1 else first, exponent)


def nonlinear_models(atom: Nonlinear, operands: Sequence[Polynomials]) -> Polynomials:
    first = operands[0]
    match atom.name:
        case "min":
            return reduce(lambda a, b: -_larger(-a, -b), operands)
        case "max":
            return reduce(_larger, operands)
        case "power" if atom.exponent == 2:
            return first * first
        case "power":
            exponent = float(atom.exponent or 1)
            base = _SIZE if exponent > 1 and exponent % 2 else _OPERAND
            return _compose(Operation("pow", (base, Number(exponent))), first)
    return _compose(Operation(atom.name, (_OPERAND,)), first)


def _larger(first: Polynomials, second: Polynomials) -> Polynomials:
    return (first + second + _compose(_SIZE, first - second)).scaled(Interval.of(0.5))


def _compose(outer: Formula, inner: Polynomials) -> Polynomials:
    """Expand the outer function on the range of the inner one, then substitute."""
    reach = inner.range()
    known = reach.is_finite()
    reach = reach.where(known, Interval(np.asarray(1.0), np.asarray(2.0)))
    spans = Spans.between(reach.lo, np.maximum(reach.hi, reach.lo + TINY))
    series = formula_models(outer, [_OPERAND], [spans])
    series = series.trimmed(np.maximum(series.error, 1e-15 * series.norm()))
    centres = spans.centre_from(np.zeros(1), Interval)[:, 0]
    centred = inner - Polynomials.constant(centres, len(inner), len(inner.sizes))
    variable = centred.scaled(Interval.of(1.0) / spans.radius(Interval))
    allowance = np.maximum(series.error, 1e-15 * series.norm()) / series.sizes[0]
    return series.at_models(variable, allowance).widened(np.where(known, series.error, np.inf))
