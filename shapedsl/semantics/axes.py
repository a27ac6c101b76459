"""Changing a region's axes, so that `f(log(x))` on a range of x becomes `f(u)` on that of u.

Only an exact change is made. A larger region would forbid fits that obey what was written.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from shapedsl.diagnostics import ModelError, Span
from shapedsl.model.checked import Divisor, Part
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import ONE, ZERO, Argument, Formula, Number, Operation, apply, varies
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Box, Region
from shapedsl.semantics import algebra, codes
from shapedsl.semantics.algebra import Ends
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope

# These rise with each operand; `abs` does once its operand's range is that of the sizes.
_RISING = ("log", "exp", "sqrt", "tanh", "abs", "add", "min", "max")


def straightened(part: Part, scope: Scope, span: Span) -> Part:
    """The same claim on the same points, with an axis for each argument that is transformed."""
    region, forms = part.domain, [part.form, *part.entries]
    if not isinstance(region, Region) or region.is_finite:
        return part
    divisors: list[Divisor] = []
    atoms = [*algebra.open_evaluations(forms)]
    points = dict.fromkeys(c for atom in atoms for c in atom.point if varies(c))
    cuts = [cut for box in region.boxes for cut in box.cuts]
    for point in points:
        is_shared = any(_axes(point) & _axes(other) for other in (*points, *cuts) if other != point)
        if isinstance(point, Argument) or (is_shared and affine_in_one_argument(point)):
            continue
        if is_shared:
            raise _refusal(point, "shares a column with another argument, or with a cut", span)
        axis = Argument(formula_text(point))
        forms = [_changed(form, point, axis, span) for form in forms]
        region = _image(region, point, axis, _Ranger(scope, span, divisors))
    for atom in algebra.open_evaluations(forms):
        running = [c for c in atom.point if varies(c)]
        if len({axis for c in running for axis in _axes(c)}) < len(running):
            raise _refusal(running[-1], "shares a column with another argument", span)
    return replace(
        part, form=forms[0], entries=tuple(forms[1:]), domain=region, divisors=tuple(divisors)
    )


def _axes(formula: Formula) -> set[Formula]:
    return {*algebra.running(formula)}


def _refusal(point: Formula, cause: str, span: Span) -> ModelError:
    message = f"`predicted` cannot run over a region: the argument `{formula_text(point)}` {cause}"
    advice = "end the constraint with `on rows`, or give the argument a column of its own"
    return error(codes.BAD_PREDICTED, message, span, advice)


def _changed(form: Form, point: Formula, axis: Argument, span: Span) -> Form:
    """With the axis for the point, and the point's column worked back from it where it is alone."""
    old = _axes(point)

    def change(formula: Formula) -> Formula:
        if formula == point:
            return axis
        if isinstance(formula, Operation):
            return apply(formula.name, *map(change, formula.operands))
        if formula not in old:
            return formula
        if (inverse := _inverse(point, axis)) is None:
            cause = f"does not determine `{formula_text(formula)}`, which is read elsewhere"
            raise _refusal(point, cause, span)
        return inverse

    def moved(atom: Atom) -> Atom:
        if isinstance(atom, Evaluation):
            return replace(atom, point=tuple(map(change, atom.point)))
        return atom

    return Form(tuple((moved(atom), change(c)) for atom, c in form.terms), change(form.constant))


def _inverse(formula: Formula, value: Formula) -> Formula | None:
    """The formula's one axis, given the formula's value."""
    if not isinstance(formula, Operation):
        return value
    inner = [operand for operand in formula.operands if varies(operand)]
    if len(inner) > 1:
        return None
    is_first = inner[0] is formula.operands[0]
    other = formula.operands[-1 if is_first else 0]
    match formula.name:
        case "neg" | "log" | "exp":
            value = apply({"neg": "neg", "log": "exp", "exp": "log"}[formula.name], value)
        case "sqrt":
            value = apply("pow", value, Number(2.0))
        case "add" | "mul":
            value = apply("sub" if formula.name == "add" else "div", value, other)
        case "sub" | "div" if is_first:
            value = apply("add" if formula.name == "sub" else "mul", value, other)
        case "sub" | "div":
            value = apply(formula.name, other, value)
        case "pow" if is_first and isinstance(other, Number) and other.value % 1:
            value = apply("pow", value, apply("div", ONE, other))
        case _:
            return None
    return _inverse(inner[0], value)


@dataclass(frozen=True)
class _Ranger:
    """Interval arithmetic on formulas. It is exact where each axis occurs once."""

    scope: Scope
    span: Span
    divisors: list[Divisor]

    def of(self, formula: Formula, ends: Mapping[Formula, Ends]) -> Ends:
        if not isinstance(formula, Operation) or not varies(formula):
            return ends.get(formula, (formula, formula))
        name, first, last = formula.name, formula.operands[0], formula.operands[-1]
        power = last.value if name == "pow" and isinstance(last, Number) else None
        if name in ("sin", "cos") or (name == "pow" and varies(first) and power is None):
            raise _refusal(formula, "has a range that cannot be worked out", self.span)
        operands = [self.of(operand, ends) for operand in formula.operands]
        if name == "div" and varies(last):
            self.divisors.append(Divisor(formula_text(last), *operands[1]))
        elif power is not None and power < 0:
            self.divisors.append(Divisor(formula_text(first), *operands[0]))
        if name == "abs" or (power is not None and power % 2 == 0):
            operands[0] = _sizes(operands[0])
        corners = [apply(name, *corner) for corner in product(*map(dict.fromkeys, operands))]
        if any(isinstance(c, Number) and not math.isfinite(c.value) for c in corners):
            message = f"`{formula_text(formula)}` is undefined or infinite in the region"
            advice = "the region of `predicted` is in the units of the columns"
            raise error(codes.BAD_REGION, message, self.span, advice)
        found = corners[0], corners[-1]
        if name not in _RISING:
            found = algebra.balanced("min", corners), algebra.balanced("max", corners)
        for end in found:
            self.scope.budget.admit(algebra.plain(end), self.span)
        return found


def _image(region: Region, point: Formula, axis: Argument, ranger: _Ranger) -> Region:
    """The region with the point's range in place of the ranges of its columns."""
    read = [*algebra.running(point)]
    if len(read) > len(set(read)):
        raise _refusal(point, "reads a column twice, so its range is not known", ranger.span)
    axes = tuple(dict.fromkeys(axis if own in read else own for own in region.axes))
    boxes = []
    for box in region.boxes:
        sides = zip(box.lower, box.upper, strict=True)
        ends: dict[Formula, Ends] = dict(zip(region.axes, sides, strict=True))
        ends[axis] = ranger.of(point, ends)
        lower, upper = zip(*(ends[own] for own in axes), strict=True)
        boxes.append(Box(lower, upper, box.cuts))
    return Region(axes, tuple(boxes), region.span)


def _sizes(ends: Ends) -> Ends:
    """The range of the absolute value."""
    low, high = ends
    least = algebra.balanced("max", [ZERO, low, apply("neg", high)])
    return least, apply("max", apply("neg", low), high)
