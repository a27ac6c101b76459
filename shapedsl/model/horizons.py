"""The check that a trajectory is read only within its interval. Checking and binding share it."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from shapedsl.model.cuts import is_known
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear
from shapedsl.model.formulas import Argument, Array, Formula, Number, evaluate, leaves
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.printing import number_text
from shapedsl.model.regions import Domain, Region, Rows, Windows

# The function that holds every state and control. It is a statement word, so no one declares it.
TRAJECTORY = "trajectory"
_ROUNDING = 4 * np.finfo(float).eps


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


def fault_of_time(
    atom: Evaluation,
    domain: Domain | None,
    system: LinearSystem,
    on_rows: Callable[[Formula, str], Array] | None = None,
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
    return (
        f"`{output_name(atom, system)}` is needed at time {number_text(outside[0])}, outside "
        f"its trajectory's interval [{number_text(start.value)}, {number_text(end.value)}]"
    )
