"""The matrix of an iteration, reduced to the unknowns that are not local, and factored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.program.matrix import components, totals
from shapedsl.program.symmetric import Root, Storage
from shapedsl.solvers.dense.cones import Scaling
from shapedsl.solvers.dense.layout import RowLayout, Slab

# Added to the diagonal: relative to it, until the factorization succeeds, and absolutely.
_JITTERS = (2e-16, 1e-14, 1e-12, 1e-9)
_FLOOR = 1e-14
# An unknown that only a sum holds would have no pivot. Refinement makes up for the share it gets.
_SUMS_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class _Family:
    """Local unknowns, the other columns that their cones read, and how each slab adds to them.

    A slab's `picks` has an entry for each of its rows that reads a local unknown.
    """

    members: Indices
    columns: Indices
    picks: dict[Slab, Sparse]


class NormalEquations:
    """The system (curvature + Gᵀ·TᵀT·G)·x = b, for the rows G. Vectors have every unknown.

    Each loss adds to the curvature over the columns that it `reads`.
    """

    def __init__(self, layout: RowLayout, reads: Sequence[Indices]) -> None:
        self._layout = layout
        self.core = np.flatnonzero(~layout.local)
        self._families = _families(layout) if layout.has_locals else []
        self._family_of = {slab: family for family in self._families for slab in family.picks}
        parts: list[Slab | _Family] = [*layout.slabs, *self._families]
        cliques = [*reads, *(part.columns for part in parts)]
        self.storage = Storage.of(len(self.core), [*map(self.core.searchsorted, cliques)])
        self._squares = {part: self.square(part.columns) for part in parts}

    def square(self, columns: Indices) -> Any:
        """The index of some unknowns' rows and columns in the reduced matrix."""
        return self.storage.square(np.searchsorted(self.core, columns))

    def factor(self, matrix: Array, scaling: Scaling) -> None:
        """`matrix` is the losses' curvature, and is overwritten."""
        layout = self._layout
        if layout.has_locals:
            leans = scaling.apply(layout.leans)
            pivots = totals(layout.owners, leans**2, layout.size) + _FLOOR
            pivots += _SUMS_SHARE * scaling.factors[layout.sum_rows] ** 2 @ layout.sums**2
            self._inverse_pivots = layout.local / pivots
        self._couplings = {f: np.zeros((len(f.members), len(f.columns))) for f in self._families}
        for slab in layout.slabs:
            scaled = scaling.of_rows(slab.rows, slab.values)
            matrix[self._squares[slab]] += scaled.T @ scaled
            if family := self._family_of.get(slab):
                picks = family.picks[slab]
                picks.data = leans[slab.rows][picks.indices]
                whole = len(slab.columns) == len(family.columns)
                places = slice(None) if whole else np.searchsorted(family.columns, slab.columns)
                self._couplings[family][:, places] += picks @ scaled
        # Rounding is relative to the diagonal as it is before anything is taken from it.
        diagonal = matrix[self.storage.diagonal]
        for family, coupling in self._couplings.items():
            scaled = coupling * np.sqrt(self._inverse_pivots[family.members, None])
            matrix[self._squares[family]] -= scaled.T @ scaled
        edge = self._border(scaling) if len(layout.sums) else None
        if edge is not None and self.storage.is_whole:
            matrix, edge = matrix + edge.T @ edge, None
        sizes = np.maximum(diagonal, matrix[self.storage.diagonal])
        root = _cholesky(self.storage, matrix, sizes)
        self._solve_core = root.solve if edge is None else _updated(root, edge)

    def solve(self, b: Array) -> Array:
        layout = self._layout
        if not layout.has_locals:
            return self._solve_core(b)
        own = b * self._inverse_pivots
        reduced, x = self._less_coupled(b, own), np.zeros(layout.size)
        if len(layout.sums):
            summed = layout.sums @ own
            reduced -= self._corner.solve(summed) @ self._edge
        x[self.core] = self._solve_core(reduced[self.core])
        left = b.copy()
        for family, coupling in self._couplings.items():
            left[family.members] -= coupling @ x[family.columns]
        if len(layout.sums):
            left -= self._corner.solve(self._edge @ x + summed) @ layout.sums
        return np.asarray(x + left * self._inverse_pivots)

    def _less_coupled(self, row: Array, own: Array) -> Array:
        """A row once the local unknowns are eliminated; `own` is it over their pivots."""
        reduced = np.where(self._layout.local, 0, row)
        for family, coupling in self._couplings.items():
            reduced[family.columns] -= own[family.members] @ coupling
        return reduced

    def _border(self, scaling: Scaling) -> Array:
        """The sums' duals are eliminated after the local unknowns, which keeps those apart.

        That adds Eᵀ·E to the reduced matrix. Returns E.
        """
        layout = self._layout
        owns = layout.sums * self._inverse_pivots
        self._edge = np.array(list(map(self._less_coupled, layout.sums, owns)))
        corner = owns @ layout.sums.T + np.diag(scaling.factors[layout.sum_rows] ** -2.0)
        self._corner = _cholesky(Storage(len(corner)), corner, corner.diagonal().copy(), 0.0)
        return self._corner.whitened(self._edge[:, self.core])


def _updated(root: Root, edge: Array) -> Callable[[Array], Array]:
    """The solver of a matrix plus edgeᵀ·edge, which has no band: Woodbury's identity."""
    directions, sizes, _ = np.linalg.svd(root.whitened(edge.T), full_matrices=False)
    shares = sizes**2 / (1 + sizes**2)

    def solve(b: Array) -> Array:
        white = root.whitened(b)
        return root.whitened(white - directions @ (shares * (white @ directions)), back=True)

    return solve


def _cholesky(storage: Storage, matrix: Array, sizes: Array, floor: float = _FLOOR) -> Root:
    diagonal = matrix[storage.diagonal]
    for jitter in _JITTERS:
        matrix[storage.diagonal] = diagonal + jitter * sizes + floor
        if root := storage.root(matrix):
            return root
    raise np.linalg.LinAlgError


def _families(layout: RowLayout) -> list[_Family]:
    """Slabs that share a local unknown are of one family."""
    owned = [np.unique(layout.owners[s.rows][layout.leans[s.rows] != 0]) for s in layout.slabs]
    families = []
    for chosen, members in components(owned):
        slabs, picks = [layout.slabs[i] for i in chosen], {}
        for slab in slabs:
            rows = np.flatnonzero(np.isin(layout.owners[slab.rows], members))
            places = np.searchsorted(members, layout.owners[slab.rows][rows]), rows
            shape = len(members), len(slab.values)
            picks[slab] = sparse.csr_array((np.ones(len(rows)), places), shape=shape)
        columns = np.unique(np.concatenate([slab.columns for slab in slabs]))
        families.append(_Family(members, columns, picks))
    return families
