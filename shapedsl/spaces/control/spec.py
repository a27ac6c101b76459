"""A trajectory as written, and the first space in which it is sought."""

from dataclasses import replace

from shapedsl.functionals.sites import Site
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.problem import Problem
from shapedsl.spaces.control.costs import bounded_controls, free_controls, working_system
from shapedsl.spaces.control.kernel import trajectory_kernel
from shapedsl.spaces.control.mesh import MeshedSpace
from shapedsl.spaces.control.space import ControlSpace
from shapedsl.spaces.interface import MOST_RANK, Space
from shapedsl.spaces.kernel.representers import Representers
from shapedsl.spaces.kernel.seeds import thinned
from shapedsl.spaces.spec import Setting, SpaceSpec

_FIRST_TIMES = 9


class ControlSpec(SpaceSpec):
    """A trajectory as written. Only its ridge can be free."""

    def first_space(
        self, problem: Problem, sites: list[Site], cut: float, fineness: float
    ) -> Space:
        """The start comes first, so that what lies outside the basis is all in the controls."""
        system = working_system(problem, self.function, self._system)
        kind = MeshedSpace if bounded_controls(problem.model, system) else ControlSpace
        space = kind.around(sites, trajectory_kernel(system), self.function.trend or "none")
        space = replace(space, free_controls=free_controls(problem, system))
        if isinstance(space, MeshedSpace):
            return space.first(problem.model, sites, fineness)
        named = [Representers.at(thinned(site.points)) for site in sites if not site.over_region]
        read = space.of_states(Representers.join(named, 2))
        for offered in (space.states(1), read, space.states(_FIRST_TIMES)):
            space = space.grown(offered, MOST_RANK // 8, max(cut, 1e-10))
        return space

    @property
    def label(self) -> str:
        return self._system.states[0]

    def is_held(self, problem: Problem) -> bool:
        return set(free_controls(problem, self._system)) <= bounded_controls(
            problem.model, self._system
        )

    def describe(self, setting: Setting) -> tuple[dict[str, object], list[str]]:
        return {}, []

    @property
    def _system(self) -> LinearSystem:
        assert isinstance(self.function.kernel, LinearSystem)
        return self.function.kernel
