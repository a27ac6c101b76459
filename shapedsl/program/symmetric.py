"""Positive definite matrices, stored whole or as a band with a border, and their Cholesky factors.

The members of a family make a band: no row reads two groups, and a constraint between quantiles
reads only neighbours. What all members share makes the border. The work is then linear in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from shapedsl.model.formulas import Array
from shapedsl.program.matrix import Indices

# A smaller matrix is factored whole in less time than it takes to find its band.
_FEWEST_BANDED = 250
# An unknown of the border is tied to so many times as many others as the usual one. The second
# is tried if the first leaves no band.
_HUBS = (4, 1.5)
# A band and its border pay where they are no wider than this share of the matrix.
_WIDEST = 1 / 4


@dataclass(frozen=True, eq=False)
class Root:
    """L, with L·Lᵀ the matrix."""

    lower: Array

    @property
    def pivots(self) -> Array:
        """For each unknown, what is left of its diagonal once those before it are eliminated."""
        return self.lower.diagonal() ** 2

    def whitened(self, right: Array, back: bool = False) -> Array:
        """L⁻¹·right, or with `back` the same for L's transpose."""
        if not right.size:
            return right
        return np.asarray(lapack.dtrtrs(self.lower, right, lower=True, trans=int(back))[0])

    def solve(self, right: Array) -> Array:
        return np.asarray(lapack.dpotrs(self.lower, right, lower=True)[0]) if right.size else right


class Storage:
    """Where an array keeps the entries of a symmetric matrix. This one keeps them all, in place."""

    is_whole = True

    def __init__(self, size: int) -> None:
        self.size = size
        self.diagonal: Any = np.diag_indices(size)

    @staticmethod
    def of(size: int, cliques: Sequence[Indices]) -> "Storage":
        """For a sum of matrices, each over one of these sets of unknowns."""
        if size < _FEWEST_BANDED or not 0 < max(map(len, cliques), default=0) <= _WIDEST * size:
            return Storage(size)
        cliques = [*{own.tobytes(): own for own in cliques}.values()]
        ends = np.cumsum([0, *map(len, cliques)])
        parts = np.ones(ends[-1], bool), np.concatenate(cliques), ends
        reads = sparse.csr_array(parts, shape=(len(cliques), size))
        return Storage.like(reads.T @ reads)

    @staticmethod
    def like(pattern: Any) -> "Storage":
        """For matrices with entries only where a SciPy matrix has them."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee  # It is slow to import.

        if (size := pattern.shape[0]) < _FEWEST_BANDED:
            return Storage(size)
        pattern = pattern.tocsr()
        ties = np.diff(pattern.indptr)
        for is_hub in (ties > multiple * max(np.median(ties), 1) for multiple in _HUBS):
            inner = np.flatnonzero(~is_hub)
            rest = pattern[inner][:, inner] if is_hub.any() else pattern
            rows, columns = rest.tocoo().coords
            orders = np.arange(len(inner)), reverse_cuthill_mckee(rest, symmetric_mode=True)
            widths = [np.abs(o[rows] - o[columns]).max(initial=0) for o in map(np.argsort, orders)]
            if (width := int(min(widths))) + is_hub.sum() <= _WIDEST * size:
                return _Band(inner[orders[np.argmin(widths)]], np.flatnonzero(is_hub), width)
        return Storage(size)

    def zeros(self) -> Array:
        return np.zeros((self.size, self.size))

    def places(self, rows: Indices, columns: Indices) -> Any:
        """The index of some entries. Give both of a symmetric pair."""
        return rows, columns

    def square(self, unknowns: Indices) -> Any:
        """The index of the rows and columns of some unknowns, which are in order."""
        if len(unknowns) and unknowns[-1] - unknowns[0] == len(unknowns) - 1:
            return (slice(unknowns[0], unknowns[-1] + 1),) * 2
        return np.ix_(unknowns, unknowns)

    def times(self, matrix: Array, x: Array) -> Array:
        return matrix @ x

    def root(self, matrix: Array) -> Root | None:
        """None if the matrix is not positive definite."""
        lower, failure = lapack.dpotrf(matrix.T, lower=True, clean=False)
        return None if failure else Root(lower)


class _Band(Storage):
    """The lower band as LAPACK has it, then the border's rows, then one place for all the rest."""

    is_whole = False

    def __init__(self, inner: Indices, border: Indices, width: int) -> None:
        self.size, self._count, self._width = len(inner) + len(border), len(inner), width
        self._order, self._end = np.concatenate([inner, border]), len(inner) * (width + 1)
        self._ranks = np.argsort(self._order)
        self.diagonal = self.places(*np.diag_indices(self.size))

    def zeros(self) -> Array:
        return np.zeros(self._end + (self.size - self._count) * self.size + 1)

    def places(self, rows: Indices, columns: Indices) -> Any:
        i, j = self._ranks[rows], self._ranks[columns]
        banded = np.where(i >= j, j * self._width + i, -1)
        return np.where(i < self._count, banded, self._end + (i - self._count) * self.size + j)

    def square(self, unknowns: Indices) -> Any:
        return self.places(unknowns[:, None], unknowns)

    def times(self, matrix: Array, x: Array) -> Array:
        (band, border), count, x = self._parts(matrix), self._count, x[self._order]
        inner = blas.dsbmv(self._width, 1.0, band, x[:count], lower=True)
        return np.concatenate([inner + x[count:] @ border[:, :count], border @ x])[self._ranks]

    def root(self, matrix: Array) -> Root | None:
        (band, border), count = self._parts(matrix), self._count
        band, failure = lapack.dpbtrf(band, lower=True)
        if failure:
            return None
        edge = _through_band(band, border[:, :count].T, "N").T
        corner, failure = lapack.dpotrf(border[:, count:] - edge @ edge.T, lower=True)
        return None if failure else _BandRoot(band, edge, Root(corner), self._order, self._ranks)

    def _parts(self, matrix: Array) -> tuple[Array, Array]:
        band = matrix[: self._end].reshape(self._count, -1).T
        return band, matrix[self._end : -1].reshape(-1, self.size)


@dataclass(frozen=True, eq=False)
class _BandRoot(Root):
    """[[lower, 0], [edge, corner]], with the unknowns in `order`. `ranks` undoes that."""

    edge: Array
    corner: Root
    order: Indices
    ranks: Indices

    @property
    def pivots(self) -> Array:
        return np.concatenate([self.lower[0] ** 2, self.corner.pivots])[self.ranks]

    def whitened(self, right: Array, back: bool = False) -> Array:
        count = self.lower.shape[1]
        if back:
            border = self.corner.whitened(right[count:], back=True)
            inner = _through_band(self.lower, right[:count] - self.edge.T @ border, "T")
            return np.concatenate([inner, border])[self.ranks]
        inner = _through_band(self.lower, right[self.order[:count]], "N")
        border = self.corner.whitened(right[self.order[count:]] - self.edge @ inner)
        return np.concatenate([inner, border])

    def solve(self, right: Array) -> Array:
        return self.whitened(self.whitened(right), back=True)


def _through_band(band: Array, right: Array, trans: str) -> Array:
    return np.asarray(lapack.dtbtrs(band, right, "L", trans)[0]) if right.size else right
