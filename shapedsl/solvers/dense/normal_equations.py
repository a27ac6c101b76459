"""The matrix of an iteration, reduced to the unknowns that are not local, and factored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.program.matrix import totals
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
    """The system (curvature + Gᵀ·TᵀT·G)·x = b, for the rows G. Vectors have every unknown."""

    def __init__(self, layout: RowLayout) -> None:
        self._layout = layout
        self.core = np.flatnonzero(~layout.local)
        self._families = _families(layout) if layout.has_locals else []
        read: list[Slab | _Family] = [*layout.slabs, *self._families]
        self._squares = {part: self.square(part.columns) for part in read}

    def square(self, columns: Indices) -> Any:
        """The index of some unknowns' rows and columns in the reduced matrix."""
        places = np.searchsorted(self.core, columns)
        if len(places) and places[-1] - places[0] == len(places) - 1:
            return (slice(places[0], places[-1] + 1),) * 2
        return np.ix_(places, places)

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
            for family in (family for family in self._families if slab in family.picks):
                picks = family.picks[slab]
                picks.data = leans[slab.rows][picks.indices]
                whole = len(slab.columns) == len(family.columns)
                places = slice(None) if whole else np.searchsorted(family.columns, slab.columns)
                self._couplings[family][:, places] += picks @ scaled
        # Rounding is relative to the diagonal as it is before anything is taken from it.
        diagonal = matrix.diagonal().copy()
        for family, coupling in self._couplings.items():
            scaled = coupling * np.sqrt(self._inverse_pivots[family.members, None])
            matrix[self._squares[family]] -= scaled.T @ scaled
        if len(layout.sums):
            self._border(matrix, scaling)
        self._factor = _cholesky(matrix, np.maximum(diagonal, matrix.diagonal()))

    def solve(self, b: Array) -> Array:
        layout = self._layout
        if not layout.has_locals:
            return _back_substitute(self._factor, b)
        own = b * self._inverse_pivots
        reduced, x = self._less_coupled(b, own), np.zeros(layout.size)
        if len(layout.sums):
            summed = layout.sums @ own
            reduced -= _back_substitute(self._corner, summed) @ self._edge
        x[self.core] = _back_substitute(self._factor, reduced[self.core])
        left = b.copy()
        for family, coupling in self._couplings.items():
            left[family.members] -= coupling @ x[family.columns]
        if len(layout.sums):
            left -= _back_substitute(self._corner, self._edge @ x + summed) @ layout.sums
        return np.asarray(x + left * self._inverse_pivots)

    def _less_coupled(self, row: Array, own: Array) -> Array:
        """A row once the local unknowns are eliminated; `own` is it over their pivots."""
        reduced = np.where(self._layout.local, 0, row)
        for family, coupling in self._couplings.items():
            reduced[family.columns] -= own[family.members] @ coupling
        return reduced

    def _border(self, matrix: Array, scaling: Scaling) -> None:
        """The sums' duals are eliminated after the local unknowns, which keeps those apart."""
        layout = self._layout
        owns = layout.sums * self._inverse_pivots
        self._edge = np.array(list(map(self._less_coupled, layout.sums, owns)))
        corner = owns @ layout.sums.T + np.diag(scaling.factors[layout.sum_rows] ** -2.0)
        self._corner = _cholesky(corner, corner.diagonal().copy(), 0.0)
        edge = self._edge[:, self.core]
        matrix += edge.T @ _back_substitute(self._corner, edge)


def _cholesky(matrix: Array, sizes: Array, floor: float = _FLOOR) -> Array:
    diagonal = matrix.diagonal().copy()
    for jitter in _JITTERS:
        np.fill_diagonal(matrix, diagonal + jitter * sizes + floor)
        factor, failure = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failure:
            return np.asarray(factor)
    raise np.linalg.LinAlgError


def _back_substitute(factor: Array, b: Array) -> Array:
    return np.asarray(lapack.dpotrs(factor, b, lower=True)[0]) if b.size else b


def _families(layout: RowLayout) -> list[_Family]:
    """Slabs that share a local unknown are of one family."""
    reading: dict[Slab, Indices] = {}
    groups: list[tuple[Indices, list[Slab]]] = []
    for slab in layout.slabs:
        owners = layout.owners[slab.rows]
        members = np.unique(owners[layout.leans[slab.rows] != 0])
        if len(members):
            reading[slab] = np.flatnonzero(np.isin(owners, members))
            shared = [np.isin(members, other).any() for other, _ in groups]
            joined = [group for group, shares in zip(groups, shared, strict=True) if shares]
            groups = [group for group, shares in zip(groups, shared, strict=True) if not shares]
            members = np.unique(np.concatenate([members, *(other for other, _ in joined)]))
            groups.append((members, [slab, *(s for _, slabs in joined for s in slabs)]))
    families = []
    for members, slabs in groups:
        picks = {}
        for slab in slabs:
            rows = reading[slab]
            places = np.searchsorted(members, layout.owners[slab.rows][rows]), rows
            shape = len(members), len(slab.values)
            picks[slab] = sparse.csr_array((np.ones(len(rows)), places), shape=shape)
        columns = np.unique(np.concatenate([slab.columns for slab in slabs]))
        families.append(_Family(members, columns, picks))
    return families
