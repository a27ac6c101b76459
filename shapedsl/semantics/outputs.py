"""States and controls in expressions: their rates, and the places where each may stand."""

from collections.abc import Iterator
from typing import TypeGuard

from shapedsl.diagnostics import Span
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear
from shapedsl.model.formulas import ONE, Formula, Number, varies
from shapedsl.model.horizons import TRAJECTORY, fault_of_time, output_name, readings, split_fuel
from shapedsl.model.regions import Domain, Region
from shapedsl.semantics import algebra, codes
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope


def output_at(position: int, time: Formula) -> Evaluation:
    return Evaluation(Member(TRAJECTORY), (0, 0), (time, Number(float(position))))


def is_output(atom: Atom) -> TypeGuard[Evaluation]:
    return isinstance(atom, Evaluation) and atom.member.function == TRAJECTORY


def through_dynamics(form: Form, context: Context, span: Span) -> Form:
    """The form with the right side of its equation in place of each state's first derivative."""
    if (system := context.scope.system) is None:
        return form
    states = system.states[: len(system.states) - system.drift]
    terms = [algebra.plain(form.constant)]
    for atom, coefficient in form.terms:
        if not is_output(atom) or not any(atom.order):
            terms.append(Form(((atom, coefficient),)))
            continue
        name, time = output_name(atom, system), atom.point[0]
        if name in system.controls:
            message = f"the control `{name}` may jump, so it has no derivative"
            raise error(codes.MISPLACED_CONTROL, message, span, _as_state(name))
        row = states.index(name)
        for column, rate in enumerate((*system.rates[row], *system.gains[row])):
            is_one = system.drift and column == len(states)
            unit = algebra.plain(ONE) if is_one else context.atom(output_at(column, time), span)
            terms.append(algebra.scale(algebra.scale(unit, rate), coefficient))
    return algebra.add(terms)


def check_objective(form: Form, scope: Scope, span: Span) -> None:
    """An objective may also integrate the size of anything that a constraint may bound."""
    rest, fuels = split_fuel(form, scope.system) if scope.system else (form, [])
    check_outputs(rest, None, scope, span)
    for operand, region, _ in fuels:
        check_outputs(operand, region, scope, span)


def check_outputs(form: Form, domain: Domain | None, scope: Scope, span: Span) -> None:
    """Controls stand only in integrals and on intervals, and nothing is read outside its own."""
    if (system := scope.system) is None:
        return
    for atom, is_integrated, outer in _placed(form, None, None):
        name, place = output_name(atom, system), scope.atom_spans.get(atom, span)
        if name not in system.controls:
            continue
        if is_integrated and varies(atom.point[0]):
            fault = outer and _fault_in_integral(name, outer)
            place = scope.atom_spans.get(outer, place) if outer else place
        else:
            fault = _fault_in_bound(name, atom, domain if is_integrated is None else None)
        if fault:
            blame = "" if name in place.text else ", and the dynamics put it here"
            raise error(codes.MISPLACED_CONTROL, fault[0] + blame, place, fault[1])
    for atom, own in readings(form, domain):
        if message := fault_of_time(atom, own, system):
            advice = "lengthen the trajectory's interval, or leave that time out"
            raise error(codes.BAD_REGION, message, span, advice)


def _placed(
    form: Form, is_integrated: bool | None, outer: Nonlinear | None
) -> Iterator[tuple[Evaluation, bool | None, Nonlinear | None]]:
    """Each output, whether an aggregate around it is an integral, and any term but a square."""
    for atom, _ in form.terms:
        if is_output(atom):
            yield atom, is_integrated, outer
        elif isinstance(atom, Aggregate):
            yield from _placed(atom.body, atom.kind == "integral", None)
        elif isinstance(atom, Nonlinear):
            is_square = atom.exponent == 2 and atom.operands[0].is_affine
            for operand in atom.operands:
                yield from _placed(operand, is_integrated, outer or (None if is_square else atom))


def _fault_in_integral(name: str, outer: Nonlinear) -> tuple[str, str]:
    message = f"an integral must be linear or quadratic in the control `{name}`"
    if outer.name != "abs":
        return message, _as_state(name)
    return message, (
        "an objective may add `integral(abs(…))`, with any varying weight inside the `abs`; "
        f"elsewhere write `{name}` as `push - pull`, two nonnegative controls, and sum those"
    )


def _fault_in_bound(name: str, atom: Evaluation, domain: Domain | None) -> tuple[str, str] | None:
    """The message and the advice, unless the control runs over intervals at their own time."""
    if not isinstance(domain, Region) or not varies(atom.point[0]) or _has_point(domain):
        message = f"the control `{name}` is read at an instant, where its value has no effect"
        return message, f"bound it on an interval, as in `{name} <= 1`, or {_as_state(name)}"
    if domain.axes != atom.point[:1]:
        message = f"a bound on the control `{name}` must run over the control's own time alone"
        return message, f"shift the bound and its interval instead, or {_as_state(name)}"
    return None


def _has_point(region: Region) -> bool:
    return any(box.is_point for box in region.boxes)


def _as_state(name: str) -> str:
    return f"make `{name}` a state, driven by a new control as in `{name}' == rate`"
