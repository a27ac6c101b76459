"""Where a model reads its trajectory. Checking, binding and lowering share this."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from shapedsl.model.checked import CheckedModel
from shapedsl.model.cuts import is_known
from shapedsl.model.dates import Calendar, coordinate_text
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear
from shapedsl.model.formulas import (
    Argument,
    Array,
    Formula,
    Number,
    apply,
    evaluate,
    leaves,
    varies,
)
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Domain, Region, Rows, Windows

# The function that holds every state and control. It is a statement word, so no one declares it.
TRAJECTORY = "trajectory"
_ROUNDING = 4 * np.finfo(float).eps


def system_of(model: CheckedModel) -> LinearSystem | None:
    return next((f.kernel for f in model.functions if isinstance(f.kernel, LinearSystem)), None)


def readings(form: Form, domain: Domain | None) -> Iterator[tuple[Evaluation, Domain | None]]:
    """Each value of a state or a control in the form, and what it runs over."""
    for atom, _ in form.terms:
        if isinstance(atom, Evaluation) and atom.member.function == TRAJECTORY:
            yield atom, domain
        elif isinstance(atom, Nonlinear):
            for operand in atom.operands:
                yield from readings(operand, domain)
        elif isinstance(atom, Aggregate):
            yield from readings(atom.body, atom.domain)


def output_name(atom: Evaluation, system: LinearSystem) -> str:
    return (*system.states, *system.controls)[int(evaluate(atom.point[1], {}))]


def is_control(atom: Atom, system: LinearSystem) -> bool:
    is_output = isinstance(atom, Evaluation) and atom.member.function == TRAJECTORY
    return is_output and output_name(cast(Evaluation, atom), system) in system.controls


def split_fuel(form: Form, system: LinearSystem) -> tuple[Form, list[tuple[Form, Region, Formula]]]:
    """The form less each price · ∫|operand| that reads a control, and (operand, region, price)."""
    terms: list[tuple[Atom, Formula]] = []
    fuels = []
    for atom, outer in form.terms:
        if (
            isinstance(atom, Aggregate)
            and atom.kind == "integral"
            and isinstance(atom.domain, Region)
        ):
            kept = []
            for inner, factor in atom.body.terms:
                is_abs = isinstance(inner, Nonlinear) and inner.name == "abs" and not varies(factor)
                operand = cast(Nonlinear, inner).operands[0] if is_abs else Form()
                if operand.is_affine and any(is_control(own, system) for own, _ in operand.terms):
                    fuels.append((operand, atom.domain, apply("mul", outer, factor)))
                else:
                    kept.append((inner, factor))
            terms.append((replace(atom, body=replace(atom.body, terms=tuple(kept))), outer))
        else:
            terms.append((atom, outer))
    return replace(form, terms=tuple(terms)), fuels


def fault_of_time(
    atom: Evaluation,
    domain: Domain | None,
    system: LinearSystem,
    on_rows: Callable[[Formula, str], Array] | None = None,
    calendar: Calendar = "none",
) -> str | None:
    """A message if the reading leaves the interval. What waits for the data passes."""
    start, end, time = system.start, system.end, atom.point[0]
    if not isinstance(start, Number) or not isinstance(end, Number):
        return None
    if isinstance(time, Number):
        times = np.array([time.value])
    elif isinstance(domain, Rows) and on_rows:
        read = domain.at_corners(time) if isinstance(domain, Windows) else [time]
        times = np.concatenate([on_rows(own, domain.table) for own in read])
    elif isinstance(domain, Region) and all(isinstance(x, Number | Argument) for x in leaves(time)):
        corners = (corner for box in domain.boxes if is_known(box) for corner in box.corners())
        times = np.array([evaluate(time, dict(zip(domain.axes, c, strict=True))) for c in corners])
    else:
        return None
    slack = _ROUNDING * max(abs(start.value), abs(end.value))
    outside = times[(times < start.value - slack) | (times > end.value + slack)]
    if not outside.size:
        return None
    needed, first, last = (
        value_text(x) if calendar == "none" else coordinate_text(x, calendar)
        for x in (outside[0], start.value, end.value)
    )
    return (
        f"`{output_name(atom, system)}` is needed at time {needed}, outside "
        f"its trajectory's interval [{first}, {last}]"
    )
