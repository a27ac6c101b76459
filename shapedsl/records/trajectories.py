"""A trajectory in the user's names. In the model it is one function of the time and an output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapedsl.diagnostics.layout import figure
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, Array, Formula, Number, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.printing import kernel_text

# A time this share of the interval past an end is that end: an integrator's steps round.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Signal:
    """A state or a control. `time` is the name of its argument."""

    member: Member
    output: int
    time: str

    def at(self, time: Formula, order: int = 0) -> Form:
        point = (time, Number(float(self.output)))
        return Form(((Evaluation(self.member, (order, 0), point), ONE),))


def is_trajectory(function: Function) -> bool:
    return isinstance(function.kernel, LinearSystem)


def signals_of(model: CheckedModel) -> dict[str, Signal]:
    """By name: each trajectory's states, then its controls."""
    return {
        name: Signal(function.members[0], (*system.states, *system.controls).index(name), time)
        for function, system, time in _trajectories(model)
        for name in (*_own_states(system), *system.controls)
    }


def within_interval(system: LinearSystem, times: Array) -> Array:
    """The times, with NaN for those at which the trajectory does not exist."""
    start, end = number(system.start), number(system.end)
    nearest = np.clip(times, start, end)
    slack = _ROUNDING * (end - start) + 8 * np.spacing(max(abs(start), abs(end)))
    return np.where(np.abs(times - nearest) <= slack, nearest, np.nan)


def interval_text(system: LinearSystem) -> str:
    return f"[{figure(number(system.start), 15)}, {figure(number(system.end), 15)}]"


def trajectory_lines(model: CheckedModel) -> Iterator[tuple[str, str]]:
    for _, system, time in _trajectories(model):
        states, controls = (
            ", ".join(f"{name}({time})" for name in names)
            for names in (_own_states(system), system.controls)
        )
        control = f" control {controls}" if controls else ""
        yield "trajectory", f"{states} on {interval_text(system)}{control}"
        equations = kernel_text(system, ()).removeprefix("dynamics ").rpartition(" on ")[0]
        yield "dynamics", equations


def _trajectories(model: CheckedModel) -> Iterator[tuple[Function, LinearSystem, str]]:
    for function in model.functions:
        if isinstance(function.kernel, LinearSystem):
            yield function, function.kernel, function.arguments[0]


def _own_states(system: LinearSystem) -> tuple[str, ...]:
    return system.states[:-1] if system.drift else system.states
