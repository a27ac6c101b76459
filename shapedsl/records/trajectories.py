"""A model's functions in the user's names, and so the one place that knows about trajectories.

The user has states and controls, each a function of the time. The model has one function for them
all, of the time and the number of an output, and its kernel is the linear system.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.dates import Calendar, coordinate_text
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, Array, Formula, Number, number
from shapedsl.model.kernels import Kernel, LinearSystem
from shapedsl.model.printing import kernel_text

# A time this share of the interval past an end is that end: an integrator's steps round.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Horizon:
    """The interval of time on which a trajectory exists."""

    start: float
    end: float
    calendar: Calendar = "none"

    @property
    def slack(self) -> float:
        """How far past an end a time may be."""
        rounding = 8 * float(np.spacing(max(abs(self.start), abs(self.end))))
        return _ROUNDING * (self.end - self.start) + rounding

    def within(self, times: Array) -> Array:
        """The times, with NaN for those at which the trajectory does not exist."""
        nearest = np.clip(times, self.start, self.end)
        return np.where(np.abs(times - nearest) <= self.slack, nearest, np.nan)

    def text(self, time: float) -> str:
        return coordinate_text(time, self.calendar, 15)

    def __str__(self) -> str:
        return f"[{self.text(self.start)}, {self.text(self.end)}]"


@dataclass(frozen=True)
class NamedFunction:
    """A scalar function as the user knows it: a function's member, a state or a control.

    The model's `member` takes the user's `arguments`, and then the `fixed` ones.
    """

    name: str
    arguments: tuple[str, ...]
    member: Member
    kind: Literal["function", "state", "control"] = "function"
    fixed: tuple[Formula, ...] = ()
    horizon: Horizon | None = None

    def at(self, point: Sequence[Formula], along: Sequence[str] = ()) -> Form:
        """Its value, differentiated once in each argument named in `along`."""
        order = (*map(along.count, self.arguments), *(0 for _ in self.fixed))
        return Form(((Evaluation(self.member, order, (*point, *self.fixed)), ONE),))

    def __str__(self) -> str:
        return str(Member(self.name, self.member.index))


def horizon_of(kernel: Kernel | None, calendar: Calendar = "none") -> Horizon | None:
    """None unless the kernel is a trajectory's."""
    if not isinstance(kernel, LinearSystem):
        return None
    return Horizon(number(kernel.start), number(kernel.end), calendar)


def named_functions(model: CheckedModel) -> list[NamedFunction]:
    """The states and controls, and then each member of each other function."""
    plain = (
        NamedFunction(f.name, f.arguments, m) for f in plain_functions(model) for m in f.members
    )
    return [*signals_of(model).values(), *plain]


def plain_functions(model: CheckedModel) -> list[Function]:
    """The functions that are no trajectory."""
    return [f for f in model.functions if not isinstance(f.kernel, LinearSystem)]


def signals_of(model: CheckedModel) -> dict[str, NamedFunction]:
    """By name: the states, then the controls."""
    return {
        name: NamedFunction(
            name,
            function.arguments[:1],
            function.members[0],
            "control" if name in system.controls else "state",
            (Number(float(output)),),
            horizon_of(system),
        )
        for function, system in _trajectories(model)
        for output, name in enumerate((*system.states, *system.controls))
        if not (system.drift and output == len(system.states) - 1)
    }


def trajectory_lines(model: CheckedModel) -> Iterator[tuple[str, str]]:
    """The statements `trajectory` and `dynamics`, for the summary."""
    for function, system in _trajectories(model):
        states, controls = (
            ", ".join(f"{name}({function.arguments[0]})" for name in names)
            for names in (system.states[:-1] if system.drift else system.states, system.controls)
        )
        control = f" control {controls}" if controls else ""
        horizon = horizon_of(system, model.calendars.of_argument(function.name, 0))
        yield "trajectory", f"{states} on {horizon}{control}"
        yield "dynamics", kernel_text(system, ()).removeprefix("dynamics ").rpartition(" on ")[0]


def admits_centres(kernel: Kernel, centres: Array) -> bool:
    """A trajectory's are each a time within its horizon, and a state or a control's integral."""
    if not isinstance(kernel, LinearSystem):
        return True
    times, outputs = centres.T
    in_time = (number(kernel.start) <= times) & (times <= number(kernel.end))
    states, controls = len(kernel.states), len(kernel.controls)
    known = [*range(states), *range(states + controls, states + 3 * controls)]
    return bool((in_time & np.isin(outputs, known)).all())


def _trajectories(model: CheckedModel) -> Iterator[tuple[Function, LinearSystem]]:
    return ((f, f.kernel) for f in model.functions if isinstance(f.kernel, LinearSystem))
