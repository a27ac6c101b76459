"""What sets a trajectory apart from other functions: its points are (time, output number)."""

from collections.abc import Iterator

import numpy as np

from shapedsl.functionals.cells import tensor
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.lowering.statement import Origin, Requirement
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.program.cone_program import Mask
from shapedsl.spaces.kernel.representers import Sections


def state_sections(system: LinearSystem, times: int | Array) -> Sections:
    """Every state at these times, or at so many evenly spaced ones from the start."""
    if isinstance(times, int):
        times = np.linspace(number(system.start), number(system.end), times)
    return Sections.at(tensor([times, np.arange(float(len(system.states)))]))


def is_control(system: LinearSystem, points: Array) -> Mask:
    return np.asarray(points[:, 1] >= len(system.states))


def drift_equalities(model: CheckedModel) -> Iterator[Requirement]:
    """The state that carries the dynamics' constant terms starts, and so stays, at one."""
    for function, system in systems(model):
        if system.drift:
            point = np.array([[number(system.start), len(system.states) - 1]])
            term = Term(function.members[0], (0, 0), point, diagonal(np.ones(1)))
            origin = Origin("the constant terms of the dynamics", function.span)
            yield Requirement("zero", Functionals(-np.ones(1), (term,)), origin)


def has_trajectory(model: CheckedModel) -> bool:
    return any(systems(model))


def systems(model: CheckedModel) -> Iterator[tuple[Function, LinearSystem]]:
    return ((f, f.kernel) for f in model.functions if isinstance(f.kernel, LinearSystem))
