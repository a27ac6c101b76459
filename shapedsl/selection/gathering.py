"""Columns of many rows that read a function at few points, kept as their two factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.functionals.rows import Functionals, picking
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.selection.binning import MOST_POINTS
from shapedsl.spaces.interface import Space


class Gatherer:
    """What each row reads of a function's points, which is the same in every candidate space.

    `places` are those of the members that are read.
    """

    def __init__(self, rows: Functionals, members: Sequence[Member]) -> None:
        places = {member: place for place, member in enumerate(members)}
        self._terms = [term for term in rows.terms if term.member in places]
        self._read = [*dict.fromkeys(term.member for term in self._terms)]
        self._count, self.places = len(rows), [places[member] for member in self._read]
        self._known: dict[int, tuple[object, Array, Array | Sparse]] = {}

    @cached_property
    def matrix(self) -> Sparse:
        return sparse.hstack([term.weights for term in self._terms], format="csr")

    def suits(self, space: Space) -> bool:
        """A spline that is read at every row's own point is sparse as it is."""
        are_few = not space.is_local or all(len(t.points) <= MOST_POINTS for t in self._terms)
        return bool(self._terms) and self._count > MOST_POINTS and are_few

    def columns(self, space: Space) -> Gathered:
        make = space.sparse_features if space.is_local else space.features
        parts = [make(term.order, term.points) for term in self._terms]
        if len(self._read) == 1 and not space.is_local:
            return Gathered(self, np.vstack(parts))
        owners = np.array([self._read.index(term.member) for term in self._terms])
        joined = sparse.kron(
            picking(np.ones(len(owners)), owners, len(self._read)), sparse.eye_array(space.size)
        )
        return Gathered(self, sparse.block_diag([*map(sparse.csr_array, parts)], "csr") @ joined)

    def product(self, weights: Array, other: Array | Sparse) -> Array | Sparse:
        """matrixᵀ · diag(weights) · other: the only work that grows with the rows, done once."""
        known = self._known.get(id(other))
        if known is None or known[1] is not weights:
            found = self.matrix.T.multiply(weights) @ other
            is_full = sparse.issparse(found) and 30 * found.nnz > np.prod(found.shape)
            known = self._known[id(other)] = other, weights, found.toarray() if is_full else found
        return known[2]


@dataclass(frozen=True, eq=False)
class Gathered:
    """The matrix gatherer.matrix · features."""

    gatherer: Gatherer
    features: Array | Sparse
    # NumPy then leaves `array @ self` to this class.
    __array_ufunc__ = None

    def __matmul__(self, x: Array) -> Array:
        return np.asarray(self.gatherer.matrix @ (self.features @ x))

    def __rmatmul__(self, pulls: Array) -> Array:
        return np.asarray(pulls @ self.gatherer.matrix @ self.features)


Rows: TypeAlias = Array | Sparse | Gathered


def product(left: Rows, weights: Array, right: Rows) -> Array | Sparse:
    """leftᵀ · diag(weights) · right."""
    if not isinstance(left, Gathered):
        is_gathered = isinstance(right, Gathered)
        return product(right, weights, left).T if is_gathered else (left.T * weights) @ right
    if not isinstance(right, Gathered):
        return left.features.T @ left.gatherer.product(weights, right)
    return left.features.T @ left.gatherer.product(weights, right.gatherer.matrix) @ right.features
