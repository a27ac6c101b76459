"""Enclosures of formulas at points and on cells, and their exact coefficients."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from flint import fmpq, fmpq_mpoly

from shapedsl.model.formulas import (
    Argument,
    Array,
    Column,
    Formula,
    Number,
    Operation,
    Values,
    leaves,
    varies,
)
from shapedsl.verify.arithmetic.balls import Balls, N
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.jets import Index, Jet, Truncation, formula_jet
from shapedsl.verify.arithmetic.patches import Spans
from shapedsl.verify.arithmetic.polynomials import Polynomials
from shapedsl.verify.arithmetic.taylor import Steps, steps_up_to, taylor_models
from shapedsl.verify.limits import UndecidedError

_VALUE_ONLY = Truncation([()])


def formula_values(formula: Formula, points: Values, kind: type[N]) -> N:
    """The result has the shape of the arguments that the formula reads."""
    read = {leaf for leaf in leaves(formula) if isinstance(leaf, Argument | Column)}
    require_values(read, points)
    return _enclose(formula, {leaf: kind.of(points[leaf]) for leaf in read}, kind)


def require_values(read: Iterable[Argument | Column], points: Values) -> None:
    if missing := sorted(leaf.name for leaf in read if leaf not in points):
        raise UndecidedError(f"the fit does not hold the values of {missing[0]}")


def _enclose(formula: Formula, values: Mapping[Formula, N], kind: type[N]) -> N:
    jets = {leaf: Jet(_VALUE_ONLY, {(): value}) for leaf, value in values.items()}
    return _jet(formula, jets, Jet(_VALUE_ONLY, {(): kind.of(0.0)})).value


def _jet(formula: Formula, jets: Mapping[Formula, Jet[N]], like: Jet[N]) -> Jet[N]:
    # Hashing an operation would walk all of it.
    return formula_jet(formula, lambda f: None if isinstance(f, Operation) else jets.get(f), like)


def formula_models(
    formula: Formula, axes: Sequence[Argument], spans: Sequence[Spans]
) -> Polynomials:
    count = len(spans[0])
    if not varies(formula):
        value = formula_values(formula, {}, Balls).nearest_intervals()
        return Polynomials.constant(value, count, len(axes))
    read = set(leaves(formula))
    moving = [axis in read and not span.is_flat for axis, span in zip(axes, spans, strict=True)]

    def series(steps: Steps, kind: type[N], whole: bool) -> dict[Index, N]:
        truncation, lines = Truncation(steps), dict[Formula, Jet[N]]()
        for j, (axis, span) in enumerate(zip(axes, spans, strict=True)):
            if axis in read:
                x = kind.of(span.cover[:, None]) if whole else span.centre_from(np.zeros(1), kind)
                lines[axis] = Jet.line(truncation, x, {j: 1.0})
        return _jet(formula, lines, Jet.line(truncation, kind.of(0.0), {})).terms

    models = taylor_models(series, np.ones(1), spans, moving, 0.0)
    if (failed := ~np.isfinite(models.error)).any():
        boxes = {axis: span.cover[failed] for axis, span in zip(axes, spans, strict=True)}
        rescued = Polynomials.constant(_sharp_range(formula, boxes), int(failed.sum()), len(axes))
        models = models.replaced(failed, rescued)
    poor = ~(models.error <= 1e-12 * models.norm()) & (sum(moving) > 1)
    if isinstance(formula, Operation) and formula.name in ("add", "sub") and poor.any():
        # Taken apart, a term with a kink no longer lowers the degree of the others.
        u, v = (formula_models(term, axes, spans) for term in formula.operands)
        apart = u + v if formula.name == "add" else u - v
        better = poor & (apart.error < models.error)
        models = models.replaced(better, apart[better])
    return models.trimmed(models.norm() * 1e-16)


def _sharp_range(formula: Formula, boxes: Mapping[Argument, Interval]) -> Interval:
    """A range without the overshoot that makes sqrt(1 − x²) look undefined at the edge x = 1.

    A subformula that is monotone along each axis takes its extremes at corners, and the values
    there are computed exactly where they can be.
    """
    if isinstance(formula, Argument):
        return boxes[formula]
    if not isinstance(formula, Operation):
        return _enclose(formula, {}, Interval)
    operands: dict[Formula, Interval] = {}
    names: list[Formula] = []
    for place, operand in enumerate(formula.operands):
        names.append(operand if isinstance(operand, Number) else Argument(str(place)))
        operands[names[-1]] = _sharp_range(operand, boxes)
    plain = _enclose(Operation(formula.name, tuple(names)), operands, Interval)

    truncation = Truncation(steps_up_to(1, [True] * len(boxes)))
    lines: dict[Formula, Jet[Interval]] = {
        axis: Jet.line(truncation, box, {} if np.array_equal(box.lo, box.hi) else {j: 1.0})
        for j, (axis, box) in enumerate(boxes.items())
    }
    jet = _jet(formula, lines, Jet.line(truncation, plain, {}))
    monotone = jet.value.is_finite()
    lowest: dict[Argument | Column, Array] = {}
    highest: dict[Argument | Column, Array] = {}
    for j, (axis, box) in enumerate(boxes.items()):
        slope = jet.term(truncation.unit(j))
        monotone = monotone & ((slope.lo >= 0) | (slope.hi <= 0))
        lowest[axis] = np.where(slope.lo >= 0, box.lo, box.hi)
        highest[axis] = np.where(slope.lo >= 0, box.hi, box.lo)
    low, high = (formula_values(formula, corner, Balls) for corner in (lowest, highest))
    return low.nearest_intervals().hull(high.nearest_intervals()).where(monotone, plain)


def exact_quadratic(formula: Formula, variables: Mapping[Formula, fmpq_mpoly]) -> fmpq_mpoly | None:
    """The formula with rational coefficients, if it is plainly a polynomial of degree 2 or less."""
    if isinstance(formula, Number) and np.isfinite(formula.value):
        ring = next(iter(variables.values())).context()
        return ring.constant(exact_fraction(formula.value))
    if not isinstance(formula, Operation):
        return variables.get(formula)
    operands = [exact_quadratic(operand, variables) for operand in formula.operands]
    u, v = operands[0], operands[-1]
    if u is None or v is None:
        return None
    match formula.name:
        case "neg":
            return -u
        case "add" | "sub":
            return u + v if formula.name == "add" else u - v
        case "mul" if u.total_degree() + v.total_degree() <= 2:
            return u * v
        case "pow" if v == 2 and u.total_degree() < 2:
            return u * u
        case "div" if v.total_degree() == 0:
            return u / v
    return None


def exact_fraction(value: float) -> fmpq:
    return fmpq(*value.as_integer_ratio())
