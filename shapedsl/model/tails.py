"""What it takes for a part that holds between its functions' joints to hold on the whole line.

Beyond a joint the part's form is affine in its axis, so it is nonnegative there exactly if it
starts so and does not fall outwards. At the joint, a derivative that jumps must jump the way
that the next derivative is told to go.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from shapedsl.model.checked import Extrapolation, ExtrapolationKind, Part
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import (
    ZERO,
    Argument,
    Array,
    Formula,
    Number,
    Values,
    apply,
    evaluate,
    substitute,
    varies,
)
from shapedsl.model.regions import Box, Domain, Region

DEGREES: dict[ExtrapolationKind, int] = {"constant": 0, "linear": 1}
_HIGHEST_ORDER = 2


def moving(forms: Iterable[Form]) -> list[Evaluation]:
    """The evaluations whose point runs."""
    atoms = (atom for form in forms for atom, _ in form.terms)
    return [a for a in atoms if isinstance(a, Evaluation) and any(map(varies, a.point))]


def points_read(atom: Evaluation, domain: Domain | None, columns: Values) -> Array:
    """By row, where a bound evaluation reads its function: on boxes, the images of their ends."""
    if isinstance(domain, Region):
        ends = np.array([end for box in domain.boxes for end in box.corners()])
        columns = dict(zip(domain.axes, ends.T, strict=True))
    elif domain is not None:
        table: Values = {
            c: own for c, own in columns.items() if getattr(c, "table", "") == domain.table
        }
        columns = domain.points(table, max(map(len, table.values()), default=1))[0]
    return np.column_stack(np.broadcast_arrays(*(evaluate(x, columns) for x in atom.point)))


def without_scale(part: Part) -> Part:
    """The same claim, with a coefficient that has one sign replaced by that sign."""
    if not part.is_scaled or not isinstance(part.domain, Region):
        return part
    ((atom, factor),), middle = part.form.terms, np.mean(part.domain.boxes[0].corners(), axis=0)
    sign = float(np.sign(evaluate(factor, dict(zip(part.domain.axes, middle, strict=True)))))
    return replace(part, form=Form(((atom, Number(sign)),))) if abs(sign) == 1 else part


def obstacle(part: Part, kind: ExtrapolationKind) -> str | None:
    """Why no end conditions are known for a part on a region, or None."""
    axes = part.domain.axes if isinstance(part.domain, Region) else ()
    if len(axes) != 1 or any(len(atom.point) > 1 for atom in moving(part.forms)):
        return "it runs over several arguments, or reads a function that has several"
    if part.relation == ">>":
        return "it is a matrix inequality"
    formulas = [part.form.constant]
    for atom, factor in part.form.terms:
        if not isinstance(atom, Evaluation) or not any(map(varies, atom.point)):
            formulas.append(factor)
        elif atom.point != axes:
            return f"it reads `{atom.member.function}` at a shifted or scaled point"
        elif atom.order[0] > _HIGHEST_ORDER:
            return f"a derivative of order {atom.order[0]} does not exist across a joint"
        elif atom.order[0] <= DEGREES[kind]:
            formulas.append(
                apply("mul", factor, *axes) if atom.order[0] < DEGREES[kind] else factor
            )
    slopes = (differentiate(formula, axes[0]) for formula in formulas)
    if any(slope is None or varies(slope) for slope in slopes):
        return f"its coefficients or bounds keep it from being linear in `{axes[0].name}` out there"
    return None


def between_joints(part: Part, rule: Extrapolation) -> Part:
    assert isinstance(part.domain, Region)
    region = replace(part.domain, boxes=(Box((rule.lower,), (rule.upper,)),))
    return replace(part, domain=region, reach="line")


def end_conditions(part: Part, rule: Extrapolation) -> Iterator[Part]:
    """For a part with no `obstacle`. Some may have no unknown in them."""
    assert isinstance(part.domain, Region)
    (axis,), degree = part.domain.axes, DEGREES[rule.kind]
    for side, joint, outwards in (("left", rule.lower, -1.0), ("right", rule.upper, 1.0)):
        start, rate, jump = at_joint(part.form, axis, degree)
        conditions = [
            (rate, outwards, f"far to the {side}"),
            (jump, -outwards, f"across the {side} joint"),
        ]
        if len(start.terms) < len(part.form.terms):
            conditions.append((start, 1.0, f"beyond the {side} joint"))
        for form, sign, where in conditions:
            placed = _placed(form, axis, joint, Number(sign))
            if placed != Form() or form is start:
                label = f"{part.label} {where}"
                yield replace(part, form=placed, domain=None, label=label, reach="end")


def at_joint(form: Form, axis: Argument, degree: int) -> tuple[Form, Form, Form]:
    """The form just beyond a joint, its slope there, and what jumps to zero under its top terms."""
    start: list[tuple[Atom, Formula]] = []
    rate: list[tuple[Atom, Formula]] = []
    jump: list[tuple[Atom, Formula]] = []
    for atom, factor in form.terms:
        if isinstance(atom, Evaluation) and atom.point == (axis,):
            (order,) = atom.order
            if order == degree + 2:
                jump.append((replace(atom, order=(order - 1,)), factor))
            if order > degree:
                continue
            if order < degree:
                rate.append((replace(atom, order=(order + 1,)), factor))
        start.append((atom, factor))
        rate.append((atom, _slope(factor, axis)))
    slope = _slope(form.constant, axis)
    return Form(tuple(start), form.constant), Form(tuple(rate), slope), Form(tuple(jump))


def _slope(formula: Formula, axis: Argument) -> Formula:
    slope = differentiate(formula, axis)
    assert slope is not None
    return slope


def _placed(form: Form, axis: Argument, joint: Formula, sign: Number) -> Form:
    def at(formula: Formula) -> Formula:
        return substitute(formula, lambda leaf: joint if leaf == axis else leaf)

    factors: dict[Atom, Formula] = {}
    for atom, factor in form.terms:
        if isinstance(atom, Evaluation):
            atom = replace(atom, point=tuple(map(at, atom.point)))
        factors[atom] = apply("add", factors.get(atom, ZERO), apply("mul", sign, at(factor)))
    terms = tuple(term for term in factors.items() if term[1] != ZERO)
    return Form(terms, apply("mul", sign, at(form.constant)))
