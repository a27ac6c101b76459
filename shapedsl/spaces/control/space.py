"""The trajectories of a linear system, as one function of the time and an output's number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from shapedsl.functionals.cells import Cells, by_parts, tensor
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.functionals.sites import Site
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.problem import Problem
from shapedsl.program.cone_program import Mask
from shapedsl.spaces.control.costs import free_controls, working_system
from shapedsl.spaces.control.kernel import trajectory_kernel
from shapedsl.spaces.control.steering import Steering, steering
from shapedsl.spaces.control.working_norms import output_sizes
from shapedsl.spaces.interface import MOST_RANK, Complement, Lagrangian, Laws, Space, Trouble
from shapedsl.spaces.kernel.representers import Representers
from shapedsl.spaces.kernel.seeds import thinned
from shapedsl.spaces.kernel.space import KernelComplement, KernelSpace, growth_step
from shapedsl.spaces.spec import Setting, SpaceSpec

_FIRST_TIMES, _LAW_TIMES, _MOST_NAMED_TIMES = 9, 33, 1000
# Moments of this degree carry a bound on an acceleration through to the position.
_MOTION_DEGREE = 1

_ADVICE: dict[Trouble, str] = {
    "unreachable": "check that the controls can do this in the time given, or ease one of these",
    "unbounded": "nothing holds the trajectory back: "
    "fix its start, charge its controls, or bound a state",
    "rounding": "turns far shorter than the interval do this: ease the constraint that forces them",
    "ill_conditioned": "a cost on each control, or a shorter interval, often helps",
    "small_basis": "the finite basis is the limit: a larger cost on the controls, "
    "a cost on unstable states or a shorter interval needs less of it",
    "no_bound": "a trajectory's bound needs the square of each control to be charged at every time",
}


class ControlSpec(SpaceSpec):
    """A trajectory as written. Only its ridge can be free."""

    def first_space(
        self, problem: Problem, sites: list[Site], cut: float, fineness: float
    ) -> Space:
        """The start comes first, so that what lies outside the basis is all in the controls."""
        system = working_system(problem, self.function, self._system)
        space = ControlSpace.around(sites, trajectory_kernel(system), self.function.trend or "none")
        space = replace(space, free_controls=free_controls(problem, system))
        named = [Representers.at(thinned(site.points)) for site in sites if not site.over_region]
        read = space.of_states(Representers.join(named, 2))
        for offered in (space.states(1), read, space.states(_FIRST_TIMES)):
            space = space.grown(offered, MOST_RANK // 8, max(cut, 1e-10))
        return space

    @property
    def label(self) -> str:
        return self._system.states[0]

    def is_held(self, problem: Problem) -> bool:
        return not free_controls(problem, self._system)

    def describe(self, setting: Setting) -> tuple[dict[str, object], list[str]]:
        return {}, []

    @property
    def _system(self) -> LinearSystem:
        assert isinstance(self.function.kernel, LinearSystem)
        return self.function.kernel


@dataclass(frozen=True, eq=False)
class ControlSpace(KernelSpace):
    """A kernel space whose states have representers, and whose controls have none.

    The square of each of the `free_controls` is in no integral.
    """

    kernel: LinearSystem
    free_controls: tuple[str, ...] = ()

    noun, is_inexhaustible, has_modulus = "trajectory", True, False

    def states(self, times: int | Array) -> Representers:
        """Every state at these times, or at so many evenly spaced ones from the start."""
        at = self._times(times) if isinstance(times, int) else times
        return Representers.at(tensor([at, np.arange(float(len(self.kernel.states)))]))

    def of_states(self, offered: Representers) -> Representers:
        return offered[self._is_state(offered.points)]

    def conditions(self, member: Member) -> Iterator[tuple[str, Functionals]]:
        """The state that carries the dynamics' constant terms starts, and so stays, at one."""
        if self.kernel.drift:
            term = Term(member, (0, 0), self.states(1).points[-1:], diagonal(np.ones(1)))
            yield "the constant terms of the dynamics", Functionals(-np.ones(1), (term,))

    def laws(self, member: Member, named: Array | None) -> Laws:
        times = self._times(_LAW_TIMES)
        times = times if named is None else np.union1d(times, named[:_MOST_NAMED_TIMES, 0])
        return Laws(times, [*_motions(member, self.kernel, times)], _MOTION_DEGREE)

    @property
    def breakpoints(self) -> Array:
        return self.basis.centres.points

    @cached_property
    def amplitude(self) -> float:
        return float(output_sizes(self.kernel)[: len(self.kernel.states)].max())

    @property
    def output_sizes(self) -> Array:
        return output_sizes(self.kernel) / self.amplitude

    @property
    def advice(self) -> Mapping[Trouble, str]:
        if not self.free_controls:
            return _ADVICE
        name = self.free_controls[0]
        return _ADVICE | {
            "no_bound": f"the control `{name}` has no quadratic cost, so a faster one may do "
            f"better: charge a small multiple of `integral({name}^2)`"
        }

    def complement(self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian) -> Complement:
        if not self.kernel.controls and self.rank == len(self.kernel.states):
            return Complement(self)  # A trajectory is then settled by its start.
        if all(self._is_state(term.points).all() for term, _ in gradient):
            return super().complement(gradient, whole)
        member = gradient[0][0].member
        if found := steering(self, self.kernel, self.states(_LAW_TIMES).points, gradient, whole):
            return _Steered(self, member, found)
        entries = [
            (
                member,
                self.of_states(Representers.at(t.points, t.order)),
                own[self._is_state(t.points)],
            )
            for t, own in gradient
        ]
        return _Unbounded(self, entries)

    def _representers(self, terms: Sequence[Term]) -> list[Representers]:
        return [self.states(1), *map(self.of_states, super()._representers(terms))]

    def _is_state(self, points: Array) -> Mask:
        return np.asarray(points[:, 1] < len(self.kernel.states))

    def _times(self, count: int) -> Array:
        return np.linspace(number(self.kernel.start), number(self.kernel.end), count)


class _Steered(Complement):
    """The complement where every control has a cost, so that a regulator gives the gain."""

    def __init__(self, space: ControlSpace, member: Member, found: Steering) -> None:
        super().__init__(space)
        self._space, self._steering, self.gains = space, found, {member: found.gain}

    def enlarged(self, cut: float) -> Space:
        space, most = self._space, growth_step(self._space)
        gaps = max(1, most // len(space.kernel.states))
        times = self._steering.best_times(space.breakpoints[:, 0], gaps)
        return space.grown(space.states(times), most, cut) if most > 0 else space


class _Unbounded(KernelComplement):
    """The complement where a control is read, and nothing bounds what a faster one gains."""

    _space: ControlSpace

    def enlarged(self, cut: float) -> Space:
        space, most = self._space, max(growth_step(self._space) // 2, 0)
        return space.grown(space.states(4 * space.rank + 1), most, cut).grown(self._read, most, cut)

    def _bound(self, outside: Array) -> None:
        super()._bound(outside + np.inf)


def _motions(member: Member, system: LinearSystem, times: Array) -> Iterator[Functionals]:
    """Zero rows: moments of x′ − Ax between the times, for each state that no control drives."""
    rates, gains, *_ = system.matrices()
    segments = Cells.grid([times])
    for state, i in product(np.flatnonzero(~gains.any(axis=1)), range(_MOTION_DEGREE + 1)):
        reads = [(state, 1, 1.0), *((j, 0, -rates[state, j]) for j in np.flatnonzero(rates[state]))]
        terms = (
            Term(
                member,
                (order - k - 1, 0),
                np.column_stack([end, np.full(len(end), float(output))]),
                diagonal(boundary * rate / segments.widths[:, 0] ** (k + 1)),
            )
            for k, boundary, end in by_parts(i, _MOTION_DEGREE, segments)
            for output, order, rate in reads
        )
        yield Functionals(np.zeros(len(segments)), tuple(terms))
