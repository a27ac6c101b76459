"""The spaces that a solve starts from."""

from dataclasses import replace
from itertools import product

import numpy as np

from shapedsl.functionals.cells import lattice
from shapedsl.functionals.sites import Site, hull, leaders, sites
from shapedsl.kernels import kernel_function
from shapedsl.lowering.trajectories import is_control, state_sections
from shapedsl.model.checked import Function
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem, Polynomial, UserKernel, base_kernels
from shapedsl.model.problem import Problem
from shapedsl.spaces.control.costs import working_system
from shapedsl.spaces.interface import Space, Spaces
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Sections

MOST_CENTRES = 800
_MOST_CANDIDATES = 1500
# A rough kernel's basis never runs out, so it starts small and grows where the duals ask.
_FIRST_ROUGH_RANK = 32
_FIRST_SMOOTH_RANK = 200
_FIRST_TIMES = 9


def first_spaces(problem: Problem, cut: float, rough_rank: int = _FIRST_ROUGH_RANK) -> Spaces:
    """Each function's space. A section is left out once less than `cut` of it is new."""
    leader, found = leaders(problem.model), sites(problem)
    spaces = {}
    for name in dict.fromkeys(leader.values()):
        shared = [site for other, led in leader.items() if led == name for site in found[other]]
        function = problem.model.function(name)
        if isinstance(system := function.kernel, LinearSystem):
            function = replace(function, kernel=working_system(problem, function, system))
        spaces[name] = _first_space(function, shared, cut, rough_rank)
    return {name: spaces[led] for name, led in leader.items()}


def _first_space(function: Function, found: list[Site], cut: float, rough_rank: int) -> Space:
    assert function.kernel is not None and function.trend is not None
    arity = len(function.arguments)
    kernel = kernel_function(function.kernel, arity)
    low, high = hull(found, arity)
    fallback = np.where(np.isfinite(kernel.length_scales), kernel.length_scales, 1.0)
    widths = np.where(high > low, high - low, fallback)
    space = Space(function.kernel, Basis.empty(kernel, arity), function.trend, low, widths)
    space = replace(space, origin=(low + high) / 2)

    if isinstance(function.kernel, LinearSystem):
        return replace(space, basis=_trajectory_basis(space.basis, function.kernel, found, cut))
    bases = list(base_kernels(function.kernel))
    if space.is_polynomial:
        degree = sum(base.degree if isinstance(base, Polynomial) else 1 for base in bases)
        if (degree + 1) ** arity <= _MOST_CANDIDATES:
            # Derivatives at the origin are the monomials: exact, however large the inputs are.
            orders = [o for o in product(range(degree + 1), repeat=arity) if sum(o) <= degree]
            monomials = Sections(np.zeros((len(orders), arity)), np.array(orders))
            return replace(space, basis=space.basis.grown(monomials, MOST_CENTRES, cut))

    conditions = [Sections.at(_thinned(s.points), s.order) for s in found if s.is_condition]
    values = [_lattice(s.points) if s.over_region else _thinned(s.points) for s in found]
    basis = space.basis
    if kernel.is_rough:
        basis = basis.grown(Sections.join(conditions, arity), MOST_CENTRES // 2, max(cut, 1e-10))
    elif kernel.is_stationary and not any(isinstance(base, UserKernel) for base in bases):
        # Centres outside supply the derivatives at the edge that values inside give poorly.
        reach = np.where(np.isfinite(kernel.length_scales), kernel.length_scales, 0.0)
        if arity == 1:
            # Centres in a long empty stretch would use up the basis.
            apart = high - low > _FIRST_SMOOTH_RANK / 4 * reach
            parts = [hull([s], 1) for s in found if not s.is_condition] if apart else [(low, high)]
            values += [_lattice(np.array([a - reach, b + reach])) for a, b in parts]
    flat = (low == high) & np.isfinite(kernel.length_scales)
    if any(np.any(flat & np.array(site.order, bool)) for site in found if site.over_region):
        # Without centres off a flat region, every slope across it is zero, and has no room.
        reach = np.where(flat, kernel.length_scales, 0.0)
        values.append(_lattice(np.array([low - reach, high + reach])))
    offered = Sections.join([*map(Sections.at, values), *conditions], arity).distinct()[0]
    offered = offered[:: 1 + len(offered) // (10 * _MOST_CANDIDATES)]
    most = rough_rank * arity if kernel.is_rough else _FIRST_SMOOTH_RANK
    return replace(space, basis=basis.grown(offered, most, cut))


def _trajectory_basis(basis: Basis, system: LinearSystem, found: list[Site], cut: float) -> Basis:
    """The start comes first, so that what lies outside the basis is all in the controls."""
    named = Sections.join([Sections.at(_thinned(s.points)) for s in found if not s.over_region], 2)
    for offered in (
        state_sections(system, 1),
        named[~is_control(system, named.points)],
        state_sections(system, _FIRST_TIMES),
    ):
        basis = basis.grown(offered, MOST_CENTRES // 8, max(cut, 1e-10))
    return basis


def kinks(spaces: Spaces) -> dict[str, Array]:
    """The centres of each function that is analytic between them."""
    return {name: space.basis.centres.points for name, space in spaces.items() if space.has_kinks}


def _thinned(points: Array) -> Array:
    if len(points) <= _MOST_CANDIDATES:
        return points
    ends = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])
    drawn = np.random.default_rng(0).choice(len(points), _MOST_CANDIDATES, replace=False)
    return points[np.union1d(ends, drawn)]


def _lattice(points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    per_axis = 257 if len(low) == 1 else max(2, int(_MOST_CANDIDATES ** (1 / len(low))))
    return np.asarray(np.minimum(low + lattice(per_axis, len(low)) * (high - low), high))
