"""Rows that are affine in the unknown functions and scalars, stated without any basis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import Aggregate, Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.program.matrix import totals

Combination: TypeAlias = tuple[tuple[Member, float], ...]

_MOST_KEPT_ROWS = 5000


@dataclass(frozen=True)
class NormOf:
    """An unknown above the norm of a combination of members that share a space."""

    combination: Combination


@dataclass(frozen=True)
class TrendSize:
    """An unknown above the size of one trend coefficient of a combination."""

    combination: Combination
    index: int


@dataclass(frozen=True)
class SizeOf:
    """An unknown above the absolute value of a scalar."""

    scalar: Variable | Aggregate


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """Unknowns that a rewriting brings in, with their natural sizes."""

    scales: Array


Magnitude: TypeAlias = NormOf | TrendSize | SizeOf
Slot: TypeAlias = Variable | Aggregate | Magnitude | Auxiliary


@dataclass(frozen=True, eq=False)
class Term:
    """The rows weights @ (∂^order member at each point), from the side of `side` at a kink."""

    member: Member
    order: tuple[int, ...]
    points: Array
    weights: Sparse
    side: Array | None = None

    def trimmed(self) -> Term:
        checkpoint()
        used = np.flatnonzero(np.bincount(self.weights.tocsr().indices, minlength=len(self.points)))
        side = None if self.side is None else self.side[used]
        return replace(self, points=self.points[used], weights=self.weights[:, used], side=side)


@dataclass(frozen=True, eq=False)
class Functionals:
    """The rows offset + Σ terms + Σ slots[s] @ s."""

    offset: Array
    terms: tuple[Term, ...] = ()
    slots: Mapping[Slot, Sparse] = field(default_factory=dict)

    @staticmethod
    def of(slot: Slot, coefficients: Array | None = None) -> Functionals:
        """A row for each unknown of an auxiliary, or for each coefficient of a scalar."""
        if isinstance(slot, Auxiliary):
            matrix = sparse.eye_array(len(slot.scales), format="csr")
        else:
            matrix = sparse.csr_array([[1.0]] if coefficients is None else coefficients[:, None])
        return Functionals(np.zeros(matrix.shape[0]), slots={slot: matrix})

    @staticmethod
    def total(parts: Sequence[Functionals]) -> Functionals:
        slots: dict[Slot, Sparse] = {}
        for part in parts:
            for slot, matrix in part.slots.items():
                slots[slot] = slots[slot] + matrix if slot in slots else matrix
        terms = tuple(term for part in parts for term in part.terms)
        return Functionals(np.add.reduce([part.offset for part in parts]), terms, slots)

    @staticmethod
    def stack(parts: Sequence[Functionals]) -> Functionals:
        ends = np.cumsum([len(part) for part in parts])
        places = sparse.eye_array(int(ends[-1]), format="csc")
        runs = zip(parts, ends, strict=True)
        return Functionals.total([p.mixed(places[:, end - len(p) : end]) for p, end in runs])

    @staticmethod
    def interleave(parts: Sequence[Functionals]) -> Functionals:
        """The first row of each part, then the second of each, and so on."""
        count, width = len(parts[0]), len(parts)
        places = sparse.eye_array(count * width, format="csc")
        return Functionals.total([p.mixed(places[:, i::width]) for i, p in enumerate(parts)])

    def __len__(self) -> int:
        return len(self.offset)

    def __add__(self, other: Functionals | Array | float) -> Functionals:
        if isinstance(other, Functionals):
            return Functionals.total([self, other])
        return replace(self, offset=self.offset + other)

    def __sub__(self, other: Functionals) -> Functionals:
        return self + other.scaled(-1.0)

    def mixed(self, matrix: Sparse) -> Functionals:
        """The rows' combinations given by `matrix`."""
        matrix = sparse.csr_array(matrix)
        terms = tuple(replace(term, weights=matrix @ term.weights) for term in self.terms)
        slots = {slot: matrix @ weights for slot, weights in self.slots.items()}
        return Functionals(matrix @ self.offset, terms, slots)

    def scaled(self, factors: Array | float) -> Functionals:
        if np.all(factors == 1):
            return self
        return self.mixed(diagonal(np.broadcast_to(factors, len(self))))

    def take(self, rows: Indices | slice) -> Functionals:
        terms = tuple(replace(term, weights=term.weights[rows]) for term in self.terms)
        slots = {slot: weights[rows] for slot, weights in self.slots.items()}
        return Functionals(self.offset[rows], terms, slots).trimmed()

    def trimmed(self) -> Functionals:
        """Without the points that no row reads."""
        terms = (term.trimmed() for term in self.terms)
        return replace(self, terms=tuple(term for term in terms if len(term.points)))


def diagonal(entries: Array) -> Sparse:
    return picking(entries, np.arange(len(entries)), len(entries))


def picking(entries: Array, columns: Indices, width: int) -> Sparse:
    """The matrix with one of the entries in each row, in these columns."""
    make = _blank if len(columns) <= _MOST_KEPT_ROWS else _blank.__wrapped__
    matrix = copy(make(len(columns), width))
    matrix.data, matrix.indices = np.array(entries, float), columns.astype(matrix.indptr.dtype)
    matrix.indptr = matrix.indptr.copy()
    return matrix


@lru_cache(maxsize=64)
def _blank(count: int, width: int) -> Sparse:
    """SciPy takes far longer to check a small matrix than to copy one."""
    parts = np.zeros(count), np.zeros(count, np.intp), np.arange(count + 1)
    return sparse.csr_array(parts, shape=(count, width))


def row_sizes(matrix: Sparse) -> Array:
    """The sum of the sizes of each row's entries."""
    if matrix.format == "csc":
        return totals(matrix.indices, np.abs(matrix.data), matrix.shape[0])
    matrix = matrix.tocsr()
    count, ends = matrix.shape[0], matrix.indptr
    return totals(np.arange(count).repeat(ends[1:] - ends[:-1]), np.abs(matrix.data), count)
