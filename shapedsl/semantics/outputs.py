"""States and controls in expressions: their rates, and the places where each may stand."""

from collections.abc import Iterator
from typing import TypeGuard

from shapedsl.diagnostics import ModelError, Span
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear
from shapedsl.model.formulas import ONE, Formula, Number, varies
from shapedsl.model.horizons import TRAJECTORY, fault_of_time, output_name, readings
from shapedsl.model.regions import Domain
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
            raise _needs_integrator(f"the control `{name}` has no derivative", name, span)
        row = states.index(name)
        for column, rate in enumerate((*system.rates[row], *system.gains[row])):
            is_one = system.drift and column == len(states)
            unit = algebra.plain(ONE) if is_one else context.atom(output_at(column, time), span)
            terms.append(algebra.scale(algebra.scale(unit, rate), coefficient))
    return algebra.add(terms)


def check_outputs(form: Form, domain: Domain | None, scope: Scope, span: Span) -> None:
    """Controls stand only in integrals, and nothing is read outside the interval."""
    if (system := scope.system) is None:
        return
    for atom, is_integrated, outer in _placed(form, False, None):
        name, place = output_name(atom, system), scope.atom_spans.get(atom, span)
        if name not in system.controls:
            continue
        if not is_integrated or not varies(atom.point[0]):
            message = f"the control `{name}` has no value at an instant to bound or fix"
            if name not in place.text:
                message += ", and the dynamics put it here"
            raise _needs_integrator(message, name, place)
        if outer is not None:
            message = f"an integral must be linear or quadratic in the control `{name}`"
            raise _needs_integrator(message, name, scope.atom_spans.get(outer, place))
    for atom, own in readings(form, domain):
        if fault := fault_of_time(atom, own, system):
            advice = "lengthen the trajectory's interval, or leave that time out"
            raise error(codes.BAD_REGION, fault, span, advice)


def _placed(
    form: Form, is_integrated: bool, outer: Nonlinear | None
) -> Iterator[tuple[Evaluation, bool, Nonlinear | None]]:
    """Each output, whether it is integrated, and any term around it that is no plain square."""
    for atom, _ in form.terms:
        if is_output(atom):
            yield atom, is_integrated, outer
        elif isinstance(atom, Aggregate):
            yield from _placed(atom.body, atom.kind == "integral", None)
        elif isinstance(atom, Nonlinear):
            is_square = atom.exponent == 2 and atom.operands[0].is_affine
            for operand in atom.operands:
                yield from _placed(operand, is_integrated, outer or (None if is_square else atom))


def _needs_integrator(message: str, name: str, span: Span) -> ModelError:
    advice = (
        f"that needs one more integrator: make `{name}` a state, "
        f"driven by a new control as in `{name}' == rate`"
    )
    return error(codes.MISPLACED_CONTROL, message, span, advice)
