"""The trajectories of a linear system, as one function of the time and an output's number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from shapedsl.functionals.cells import Cells, by_parts, tensor
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, Formula, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.program.cone_program import Mask
from shapedsl.spaces.control.steering import Steering, steering
from shapedsl.spaces.control.working_norms import output_sizes
from shapedsl.spaces.interface import Complement, Lagrangian, Laws, Space, Trouble
from shapedsl.spaces.kernel.representers import Representers
from shapedsl.spaces.kernel.space import KernelComplement, KernelSpace, growth_step

_LAW_TIMES, _MOST_NAMED_TIMES = 33, 1000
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
    "no_bound": "a trajectory's bound needs each control to be charged for its square, "
    "or bounded on both sides, at every time",
}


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

    def jumps(self, point: Sequence[Formula]) -> bool:
        return number(point[1]) >= len(self.kernel.states)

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
            f"better: bound it on both sides at every time, "
            f"or charge a small multiple of `integral({name}^2)`"
        }

    def complement(self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian) -> Complement:
        if not self.kernel.controls and self.rank == len(self.kernel.states):
            return Complement(self)  # A trajectory is then settled by its start.
        if all(self._is_state(term.points).all() for term, _ in gradient):
            return super().complement(gradient, whole)
        if steered := self._steered(gradient, whole):
            return steered
        member = gradient[0][0].member
        entries = [
            (
                member,
                self.of_states(Representers.at(t.points, t.order)),
                own[self._is_state(t.points)],
            )
            for t, own in gradient
        ]
        return _Unbounded(self, entries)

    def split(self, found: Steering, cut: float) -> Space:
        """With centres where a deviation gains most."""
        most = growth_step(self)
        times = found.best_times(self.breakpoints[:, 0], max(1, most // len(self.kernel.states)))
        return self.grown(self.states(times), most, cut) if most > 0 else self

    def _steered(
        self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian
    ) -> Complement | None:
        member = gradient[0][0].member
        own = self._norm_gradient(whole.coordinates[member])
        found = steering(self, self.kernel, self.states(_LAW_TIMES).points, gradient, own, whole)
        return _Steered(self, member, found) if found else None

    def _norm_gradient(self, coordinates: Array) -> list[tuple[Array, Array]]:
        """Points and weights that give the inner product with a function: here, its centres."""
        return [(self.breakpoints, self.fitted(coordinates).coefficients)]

    def _representers(self, terms: Sequence[Term]) -> list[Representers]:
        return [self.states(1), *map(self.of_states, super()._representers(terms))]

    def _is_state(self, points: Array) -> Mask:
        return np.asarray(points[:, 1] < len(self.kernel.states))

    def _times(self, count: int) -> Array:
        return np.linspace(number(self.kernel.start), number(self.kernel.end), count)


class _Steered(Complement):
    """The complement where every control has a cost or limits, so that the gain is known."""

    def __init__(self, space: ControlSpace, member: Member, found: Steering) -> None:
        super().__init__(space)
        self._space, self._steering, self.gains = space, found, {member: found.gain}

    def enlarged(self, cut: float) -> Space:
        return self._space.split(self._steering, cut)


class _Unbounded(KernelComplement):
    """The complement where a control is read, and nothing bounds what a faster one gains."""

    _space: ControlSpace

    def enlarged(self, cut: float) -> Space:
        space, most = self._space, max(growth_step(self._space) // 2, 0)
        return space.grown(space.states(4 * space.rank + 1), most, cut).grown(self._read, most, cut)

    def _bound(self, outside: Array) -> None:
        super()._bound(outside + np.inf)


def _motions(member: Member, system: LinearSystem, times: Array) -> Iterator[Functionals]:
    """Zero rows: moments of x′ − Ax − Bu − c between the times, for each state."""
    rates = np.hstack(system.matrices()[:2])
    segments, states, constants = Cells.grid([times]), len(rates), np.zeros(len(rates))
    if system.drift:
        states -= 1
        constants, rates[:, states] = rates[:, states].copy(), 0
    for state, i in product(range(states), range(_MOTION_DEGREE + 1)):
        reads = [(state, 1, 1.0), *((j, 0, -rate) for j, rate in enumerate(rates[state]) if rate)]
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
        yield Functionals(np.full(len(segments), -constants[state]), tuple(terms))
