"""The centres that a kernel's basis starts from."""

from itertools import product

import numpy as np
from scipy.linalg import lapack

from shapedsl.functionals.cells import lattice
from shapedsl.functionals.meshes import mesh
from shapedsl.functionals.sites import Site, hull
from shapedsl.kernels import kernel_function
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel, Polynomial, UserKernel, base_kernels
from shapedsl.spaces.interface import MOST_RANK, Space
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Representers
from shapedsl.spaces.kernel.space import KernelSpace

_MOST_CANDIDATES = 1500
# A rough kernel's basis never runs out, so it starts small and grows where the duals ask.
_FIRST_ROUGH_RANK = 32
_FIRST_SMOOTH_RANK = 200
# For a reduced space: its cut, and its columns over all the members of a family.
_CUT, _MOST_COLUMNS, _FEWEST_CENTRES = 1e-12, 500, 10


def seeded(space: KernelSpace, found: list[Site], cut: float, fineness: float) -> KernelSpace:
    """An empty space, grown to suit the sites at which a model reads it."""
    kernel, arity = space.basis.kernel, len(space.origin)
    low, high = hull(found, arity)
    bases = list(base_kernels(space.kernel))
    if space.is_finite_rank:
        degree = sum(base.degree if isinstance(base, Polynomial) else 1 for base in bases)
        if (degree + 1) ** arity <= _MOST_CANDIDATES:
            # Derivatives at the origin are the monomials: exact, however large the inputs are.
            orders = [o for o in product(range(degree + 1), repeat=arity) if sum(o) <= degree]
            monomials = Representers(np.zeros((len(orders), arity)), np.array(orders))
            return space.grown(monomials, MOST_RANK, cut)

    conditions = [Representers.at(thinned(s.points), s.order) for s in found if s.is_condition]
    values = [_lattice(s.points) if s.over_region else thinned(s.points) for s in found]
    if kernel.is_rough:
        space = space.grown(Representers.join(conditions, arity), MOST_RANK // 2, max(cut, 1e-10))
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
    offered = Representers.join([*map(Representers.at, values), *conditions], arity).distinct()[0]
    offered = offered[:: 1 + len(offered) // (10 * _MOST_CANDIDATES)]
    most = int(fineness * _FIRST_ROUGH_RANK) * arity if kernel.is_rough else _FIRST_SMOOTH_RANK
    return space.grown(offered, most, cut)


def thinned(points: Array) -> Array:
    if len(points) <= _MOST_CANDIDATES:
        return points
    ends = np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])
    drawn = np.random.default_rng(0).choice(len(points), _MOST_CANDIDATES, replace=False)
    return points[np.union1d(ends, drawn)]


def _lattice(points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    per_axis = 257 if len(low) == 1 else max(2, int(_MOST_CANDIDATES ** (1 / len(low))))
    return np.asarray(np.minimum(low + lattice(per_axis, len(low)) * (high - low), high))


def reduced(
    kernel: Kernel, template: Space, inputs: Array, members: int, most: int
) -> tuple[KernelSpace, float]:
    """A space that is cheap to score, and the largest share of a representer that it leaves out."""
    arity, limit = len(template.origin), max(_FEWEST_CENTRES, _MOST_COLUMNS // members)
    function, order = kernel_function(kernel, arity), (0,) * arity
    # Along one argument a rough kernel uses every centre, so they must follow the data.
    is_local = function.is_rough and arity == 1
    pool = _pool(template, inputs, min(most, limit) if is_local else 2 * most)
    gram = function.matrix(order, pool, order, pool)
    # Unequal sizes break ties, so that rounding in other units picks the same centres.
    sizes = np.random.default_rng(0).uniform(0.99, 1, len(pool))
    sizes /= np.sqrt(np.diag(gram).max() or 1.0)
    factor, pivots, rank, _ = lapack.dpstrf(gram * np.outer(sizes, sizes), tol=_CUT, lower=1)
    kept = rank if is_local else min(rank, most, limit)
    centres, root = pivots[:kept] - 1, np.tril(factor[:kept, :kept])
    transform = sizes[centres, None] * (lapack.dtrtri(root, lower=1)[0].T if kept else root)
    left = float(factor[kept, kept]) ** 2 if kept < rank else 0.0
    basis = Basis(function, Representers.at(pool[centres]), transform)
    return KernelSpace(kernel, template.trend, template.origin, template.widths, basis), left


def _pool(template: Space, inputs: Array, count: int) -> Array:
    lower, upper = (template.origin + side * template.widths for side in (-0.5, 0.5))
    if len(lower) == 1:
        return mesh(lower, upper, inputs, count)
    drawn = np.random.default_rng(0).permutation(inputs)[: count // 2]
    return np.vstack([drawn, mesh(lower, upper, drawn, count // 2)])
