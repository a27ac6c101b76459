"""Sizes whose squares and high derivatives stay inside the range of doubles."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

from shapedsl.binding import codes
from shapedsl.binding.traversal import walk
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.model.checked import (
    CheckedModel,
    Constraint,
    FitStatement,
    Function,
    LossClause,
    Output,
    VariableRange,
)
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import Formula, Number
from shapedsl.model.kernels import Gaussian, LinearSystem, Matern, Periodic, ScaledKernel
from shapedsl.model.regions import Box

_VALUES, _LENGTHS = (1e-50, 1e50), (1e-30, 1e35)
# Beside data, which set the scale, a tiny bound or place is as good as zero.
_BOUNDS, _PLACES = (0.0, _VALUES[1]), (0.0, _LENGTHS[1])

_Range = tuple[float, float]
_Sized = tuple[str, Iterable[Formula | None], _Range]


def check_numbers(model: CheckedModel) -> None:
    """Numbers inside a formula are free, since they may rescale a column."""
    bounds, places = (_BOUNDS, _PLACES) if model.fits else (_VALUES, _LENGTHS)
    for node, span in walk(model):
        for role, formulas, (least, most) in _numbers(node, bounds, places):
            for value in (found.value for found in formulas if isinstance(found, Number)):
                if value and math.isfinite(value) and not least <= abs(value) <= most:
                    is_large = abs(value) > most
                    limit = f"at most {most:g}" if is_large else f"at least {least:g}"
                    message = f"{role} is {value:.6g}, and its size must be {limit}"
                    other = "leave out what is meant as infinite" if is_large else "write 0"
                    advice = f"choose other units, or {other}"
                    raise ModelError(Diagnostic(codes.BAD_SETTING, message, span, advice))


def _numbers(node: object, bounds: _Range, places: _Range) -> Iterator[_Sized]:
    if isinstance(node, Periodic):
        yield "a period", node.period, _LENGTHS
    match node:
        case Gaussian() | Matern() | Periodic():
            yield "a bandwidth", node.bandwidth or (), _LENGTHS
        case ScaledKernel():
            yield "a kernel's multiple", [node.factor], _VALUES
        case Function():
            yield "an entry of the coupling", chain(*node.coupling or ()), _BOUNDS
        case LinearSystem():
            yield "a coefficient of the dynamics", chain(*node.rates, *node.gains), _VALUES
            yield from _ends(node.start, node.end)
        case Box():
            yield from chain(*map(_ends, node.lower, node.upper))
        case Evaluation():
            yield "an argument", node.point, places
        case Form():
            yield "a coefficient", [coefficient for _, coefficient in node.terms], _VALUES
            yield "a constant term", [node.constant], bounds
        case VariableRange():
            yield "an end of the range", [node.lower, node.upper], bounds
        case FitStatement():
            yield "the ridge", [node.ridge], _VALUES
        case Output():
            yield "the weight", [node.weight], _VALUES
        case LossClause():
            yield "the loss's setting", [node.parameter], _VALUES
        case Constraint():
            yield "the penalty", [node.penalty], _VALUES
            yield "the amount after `within`", [node.within], _VALUES


def _ends(lower: Formula, upper: Formula) -> Iterator[_Sized]:
    yield "an end of the interval", [lower, upper], _PLACES
    if isinstance(lower, Number) and isinstance(upper, Number):
        yield "the interval's length", [Number(upper.value - lower.value)], (_LENGTHS[0], math.inf)
