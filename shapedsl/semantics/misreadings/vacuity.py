"""`g >= 0` after `fit y ~ f(x) + g(z)`: an inequality that any predictions can be made to meet.

It is vacuous if the free constants can move so that it gains slack everywhere, while no prediction
or objective changes and no other constraint loses any. Far enough along that direction, it holds.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import Diagnostic, Span
from shapedsl.model.checked import CheckedModel, Part
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear, Variable
from shapedsl.model.formulas import ONE, Formula, Number, Operation
from shapedsl.model.levels import indicated, indicator
from shapedsl.model.links import SCALES, mean_text
from shapedsl.model.printing import formula_text, number_text
from shapedsl.semantics import codes, predicted
from shapedsl.semantics.scope import Scope

_ROUNDING = 1e-9
# A variable; or a member's constant (0) or its slope in an argument (1, 2, …).
Shift: TypeAlias = Variable | tuple[Member, int]
# A linear function of the shifts.
Row: TypeAlias = dict[Shift, float]
# Multiples of products of formulas. The empty product is 1.
_Polynomial: TypeAlias = Mapping[tuple[Formula, ...], float]

_MOST_PRODUCTS = 5000


@dataclass(frozen=True)
class Motion:
    """How a form moves: by `lift` at all its points, while every one of `held` is zero."""

    lift: Row
    held: list[Row]

    @property
    def rows(self) -> list[Row]:
        """All zero where the form stays as it is."""
        return [self.lift, *self.held]


class FreeConstants:
    """The free constants of the fits' unknowns. A trend that is yet to be chosen may be linear."""

    def __init__(self, model: CheckedModel) -> None:
        sides = [output.prediction for fit in model.all_fits for output in fit.outputs]
        read = {atom for side in sides for atom in side.atoms()}
        members = {member for side in sides for member in side.members()}
        self.shifts: set[Shift] = {
            own.variable for own in model.variables if own.variable in read and not own.integer
        }
        self._families: dict[str, list[Shift]] = defaultdict(list)
        for function in model.functions:
            linear = 1 + len(function.arguments)
            count = {"none": 0, "constant": 1}.get(function.trend or "", linear)
            self.shifts |= {(m, j) for m in function.members if m in members for j in range(count)}
        for shift in self.shifts:
            name = shift.name if isinstance(shift, Variable) else shift[0].function
            self._families[name].append(shift)
        self._known = {*members, *read}

    def motion(self, form: Form) -> Motion:
        rows: dict[tuple[Formula, ...], Row] = defaultdict(lambda: defaultdict(float))
        held: list[Row] = []
        for atom, coefficient in form.terms:
            for shift, rate in self._rates(atom, held, is_alone=len(form.terms) == 1):
                for product, size in _times(_expanded(coefficient), rate).items():
                    rows[product][shift] += size
        found = {key: {s: size for s, size in row.items() if size} for key, row in rows.items()}
        return Motion(found.pop((), {}), [*found.values(), *held])

    def _rates(
        self, atom: Atom, held: list[Row], *, is_alone: bool
    ) -> Iterator[tuple[Shift, _Polynomial]]:
        """The atom's rate with each shift. What it needs to be zero is added to `held`."""
        if isinstance(atom, Nonlinear):
            held += [row for operand in atom.operands for row in self.motion(operand).rows]
        elif isinstance(atom, Aggregate):
            inner = self.motion(atom.body)
            # A sum or an integral multiplies the lift by a positive number that is not known.
            if is_alone or atom.kind not in ("sum", "integral"):
                held += inner.held
                yield from ((shift, _expanded(Number(size))) for shift, size in inner.lift.items())
            else:
                held += inner.rows
        elif isinstance(atom, Variable | Evaluation):
            own = atom if isinstance(atom, Variable) else atom.member
            name = own.name if isinstance(own, Variable) else own.function
            if own not in self._known:
                # Without the data, this level may be any one of those that stand in for them.
                held += [{shift: 1.0} for shift in self._families[name]]
            yield from ((s, _expanded(rate)) for s, rate in _slopes(atom) if s in self.shifts)


def _slopes(atom: Variable | Evaluation) -> Iterator[tuple[Shift, Formula]]:
    if isinstance(atom, Variable):
        yield atom, ONE
    elif not any(atom.order):
        yield from (((atom.member, j), rate) for j, rate in enumerate((ONE, *atom.point)))
    elif sum(atom.order) == 1:
        yield (atom.member, 1 + atom.order.index(1)), ONE


def _expanded(formula: Formula) -> _Polynomial:
    """Multiplied out. A column's first level is 1 less its others, so that they add up to 1."""
    if isinstance(formula, Number):
        return {(): formula.value}
    if (level := indicated(formula)) and level[1] == 0:
        others = range(1, len(level[0].levels))
        return {(): 1.0, **{(indicator(level[0], place),): -1.0 for place in others}}
    match formula:
        case Operation("neg", (operand,)):
            return _times(_expanded(operand), {(): -1.0})
        case Operation("div", (operand, Number(divisor))) if divisor:
            return _times(_expanded(operand), {(): 1 / divisor})
        case Operation("add" | "sub" as name, (first, second)):
            total = defaultdict(float, _expanded(first))
            for product, size in _expanded(second).items():
                total[product] += size if name == "add" else -size
            return total
        case Operation("mul", (first, second)):
            left, right = _expanded(first), _expanded(second)
            if len(left) * len(right) <= _MOST_PRODUCTS:
                return _times(left, right)
    return {(formula,): 1.0}


def _times(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    total: dict[tuple[Formula, ...], float] = defaultdict(float)
    for left, size in first.items():
        for right, factor in second.items():
            product = (*left, *right)
            total[tuple(sorted(product, key=repr)) if product[1:] else product] += size * factor
    return total


def vacuous_inequalities(model: CheckedModel, scope: Scope) -> Iterator[Diagnostic]:
    """An error for each comparison or shape word of which every part is vacuous."""
    parts = [part for constraint in model.constraints for part in constraint.parts]
    if not any(part.written and part.relation == ">=" for part in parts):
        return
    free = FreeConstants(model)
    unchanged = [output.prediction for fit in model.fits for output in fit.outputs]
    unchanged += [objective.form for objective in model.objectives]
    unchanged += [form for part in parts if part.relation != ">=" for form in part.forms]
    held = [row for form in unchanged for row in free.motion(form).rows]
    inequalities = [part for part in parts if part.relation == ">="]
    motions = [free.motion(part.form) for part in inequalities]
    held += [row for motion in motions for row in motion.held]
    lifts = [motion.lift for motion in motions]
    for own in (own for own in model.variables if own.variable in free.shifts):
        lifts += [{own.variable: sign} for sign, end in ((1, own.lower), (-1, own.upper)) if end]
    is_vacuous: dict[Span | None, bool] = {p.written: False for p in parts if p.relation != ">="}
    for part, gains in zip(inequalities, _can_gain(lifts, held), strict=False):
        is_vacuous[part.written] = is_vacuous.get(part.written, True) and gains
    firsts = {part.written: part for part in reversed(inequalities)}
    yield from (_refusal(firsts[s], s, scope) for s, found in is_vacuous.items() if s and found)


def _can_gain(lifts: Sequence[Row], held: Sequence[Row]) -> list[bool]:
    """For each lift, whether it can be positive while none is negative and `held` stays zero."""
    stuck: set[Shift] = set()
    while alone := {shift for row in held if len(row) == 1 for shift in row}:
        stuck |= alone
        held = [_without(row, alone) for row in held]
    lifts, held = [_without(row, stuck) for row in lifts], [row for row in held if row]
    fixed = {frozenset(row.items()) for row in held}
    keys = [frozenset(row.items()) for row in lifts]
    moving = {key: row for key, row in zip(keys, lifts, strict=True) if row and key not in fixed}
    gaining = dict(zip(moving, _solved([*moving.values()], held) if moving else (), strict=True))
    return [gaining.get(key, False) for key in keys]


def _without(row: Row, shifts: set[Shift]) -> Row:
    return {shift: size for shift, size in row.items() if shift not in shifts}


def _solved(lifts: Sequence[Row], held: Sequence[Row]) -> list[bool]:
    """The directions form a cone, so one linear program finds all the lifts that can be 1."""
    from scipy import optimize, sparse  # Slow to import, and most models never come this far.

    rows, count = [*lifts, *held], len(lifts)
    places = {shift: j for j, shift in enumerate(dict.fromkeys(s for row in rows for s in row))}
    entries = [(size, i, places[s]) for i, row in enumerate(rows) for s, size in row.items()]
    sizes, row_numbers, column_numbers = zip(*entries, strict=True)
    if not np.isfinite(sizes).all():
        return [False] * count
    matrix = sparse.csr_array((sizes, (row_numbers, column_numbers)), dtype=float)
    matrix = sparse.diags_array(1 / abs(matrix).max(axis=1).toarray().ravel()) @ matrix
    # The unknowns are the direction, then each lift's gain, which counts up to 1.
    program = sparse.hstack([matrix, -sparse.eye_array(len(rows), count)])
    found = optimize.milp(
        np.append(np.zeros(len(places)), -np.ones(count)),
        constraints=optimize.LinearConstraint(program, 0, [np.inf] * count + [0] * len(held)),
        bounds=optimize.Bounds(
            [-np.inf] * len(places) + [0] * count, [np.inf] * len(places) + [1] * count
        ),
    )
    if not found.success:
        return [False] * count
    # A refusal must not rest on the solver's tolerance.
    direction = found.x[: len(places)]
    moves, doubts = matrix @ direction, _ROUNDING * (abs(matrix) @ abs(direction))
    is_sound = (moves >= -doubts).all() and (moves <= doubts)[count:].all()
    return [bool(is_sound and move > 0.5) for move in moves[:count]]


def _refusal(part: Part, span: Span, scope: Scope) -> Diagnostic:
    # The place of a later shape word takes in the words before it.
    text = part.label if "and" in span.text.split() else " ".join(span.text.split())
    message = (
        f"`{text}` restricts no prediction: a free constant or slope "
        "can always be moved so that it holds, and no prediction changes"
    )
    whole = "put it on a `let` for the whole right side"
    if _has_predicted(scope):
        whole = "put it on `predicted`, or on a `let` for the whole right side"
    anchor = "fix that constant or slope by an equality, or by the `trend` of another term"
    match part.form.terms, part.form.constant:
        case ((Evaluation() as atom, Number(factor)),), Number(constant) if not any(atom.order):
            bound, name = number_text(-constant / factor), atom.member.function
            whole = _on_the_total(name, ">=" if factor > 0 else "<=", bound, scope)
            point = ", ".join(f"min({formula_text(own)})" for own in _inputs(name, scope))
            anchor = f"anchor it, as in `{name}({point}) == {bound}`"
    advice = f"to constrain the total, {whole}; to constrain the term, {anchor}"
    return Diagnostic(codes.VACUOUS, message, span, advice)


def _inputs(function: str, scope: Scope) -> tuple[Formula, ...]:
    """Where a fit first reads a function."""
    sides = (output.prediction for own in scope.fitted for output in own.outputs.values())
    atoms = (atom for side in sides for atom in side.atoms() if isinstance(atom, Evaluation))
    return next(atom.point for atom in atoms if atom.member.function == function)


def _has_predicted(scope: Scope) -> bool:
    return len(scope.fitted) == 1 and not scope.is_taken(predicted.WORD)


def _on_the_total(function: str, sign: str, bound: str, scope: Scope) -> str:
    fitted = next(
        own
        for own in scope.fitted
        for output in own.outputs.values()
        if any(member.function == function for member in output.prediction.members())
    )
    link = fitted.link
    if _has_predicted(scope):
        if link is None:
            return f"write `predicted {sign} {bound}`"
        return f"write `predicted {sign} {mean_text(link, bound)}` for that {SCALES[link]}"
    name = "total"
    while name in scope.declarations or scope.tables_with(name):
        name += "_"
    bound = f"log(exp({bound}))" if link else bound
    return f"write `let {name} = {fitted.node.prediction.text}; {name} {sign} {bound}`"
