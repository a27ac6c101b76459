"""Each place at which a shape changes, as a step that an `ask` can read."""

from collections.abc import Sequence

from shapedsl.model.checked import Part
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import (
    ONE,
    Column,
    Formula,
    Number,
    Operation,
    apply,
    replaced,
    varies,
)
from shapedsl.model.printing import formula_text
from shapedsl.model.questions import Sweep
from shapedsl.model.regions import Box
from shapedsl.model.turns import box_of
from shapedsl.semantics import algebra, units
from shapedsl.semantics.scope import Scope


def sweep_of(
    place: Variable, parts: Sequence[Part], scope: Scope
) -> tuple[Sweep, tuple[Column, Formula] | None]:
    """In the units of the column behind its argument, which comes with the formula that it is in.

    The sweep's body takes the argument to that column. If nothing can, its label is the formula.
    """
    assert parts[0].side is not None
    axis, found = parts[0].side.axis, None
    for atom in algebra.open_evaluations([parts[0].form]):
        name = atom.member.function
        for argument, x in zip(scope.arguments_of(name), atom.point, strict=False):
            found = found or (units.supplied(name, argument, scope) if x == axis else None)
    body = _undone(found[1], axis) if found else None
    label = formula_text(found[1]) if found and not body else ""
    found, body = (found, body) if body else (None, axis)
    ends = [own[j] for box, j in map(box_of, parts) for own in (box.lower, box.upper)]
    ends = [replaced(body, {axis: x}) for x in ends]
    box = Box(*((algebra.balanced(kind, [*dict.fromkeys(ends)]),) for kind in ("min", "max")))
    columns = (found[0] if found else None,)
    is_placed = any(isinstance(x, Number) for x in ends)
    sweep = Sweep(
        "argmax", body, (axis,), box, is_placed, label=label, columns=columns, place=place
    )
    return sweep, found


def _undone(formula: Formula, value: Formula) -> Formula | None:
    """The column's value at which a formula in it has this one, if plain steps lead back to it."""
    if not isinstance(formula, Operation):
        return value
    name, (first, *others) = formula.name, formula.operands
    if not others:
        opposite = {"neg": "neg", "log": "exp", "exp": "log"}.get(name)
        if name == "sqrt":
            return _undone(first, apply("mul", value, value))
        return _undone(first, apply(opposite, value)) if opposite else None
    (second,) = others
    if not varies(second):
        if name == "pow" and isinstance(second, Number) and second.value % 1:
            return _undone(first, apply("pow", value, apply("div", ONE, second)))
        opposite = {"add": "sub", "sub": "add", "mul": "div", "div": "mul"}.get(name)
        return _undone(first, apply(opposite, value, second)) if opposite else None
    if varies(first):
        return None
    if name in ("sub", "div"):
        return _undone(second, apply(name, first, value))
    opposite = {"add": "sub", "mul": "div"}.get(name)
    return _undone(second, apply(opposite, value, first)) if opposite else None
