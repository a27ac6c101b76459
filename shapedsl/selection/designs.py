"""A surrogate's rows as matrices, in given spaces."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg, sparse

from shapedsl.functionals.families import FEWEST_IN_CROWD
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array, number
from shapedsl.program.cone_program import Indices, Mask, Sparse
from shapedsl.program.matrix import Entries
from shapedsl.selection.gathering import Gatherer, Rows, product
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.interface import Space
from shapedsl.spaces.spec import Description, SpaceSpec

# An unpenalized unknown is expected to be within about this many of its natural sizes.
_FREE_SIZES = 3.0
# A larger matrix is kept sparse.
_MOST_DENSE = 200_000

# The columns that some rows read, and their matrix on just those.
Block: TypeAlias = tuple[Indices, Rows]


@dataclass(frozen=True, eq=False)
class Columns:
    """Some unknowns' columns: in each output's cells, and in each of the surrogate's limits.

    `blocks` has one for each output. The columns of a `crowd` are those of so many members.
    """

    blocks: list[Block]
    limits: list[Block]
    size: int
    crowd: int = 0
    # Each term of a sum is chosen against all the others, which would repeat most products.
    _known: WeakKeyDictionary[Columns, tuple[Sequence[Array], Array | Sparse]] = field(
        default_factory=WeakKeyDictionary
    )

    def combine(self, pulls: Sequence[Array]) -> Array:
        total = np.zeros(self.size)
        for (columns, matrix), pull in zip(self.blocks, pulls, strict=True):
            total[columns] += pull @ matrix
        return total

    def gram(self, weights: Sequence[Array], other: Columns) -> Array | Sparse:
        if (known := self._known.get(other)) and all(map(operator.is_, known[0], weights)):
            return known[1]
        parts = []
        for (rows, left), (columns, right), own in zip(
            self.blocks, other.blocks, weights, strict=True
        ):
            checkpoint()
            if len(rows) and len(columns):
                parts.append((rows, columns, product(left, own, right)))
        total = _summed(parts, (self.size, other.size), bool(self.crowd or other.crowd))
        self._known[other], other._known[self] = (weights, total), (weights, total.T)
        return total

    def limit_rows(self, chosen: Sequence[int]) -> Array | Sparse:
        """Those of some limits, one above the other."""
        parts, count = [], 0
        for columns, matrix in (self.limits[i] for i in chosen):
            assert isinstance(matrix, np.ndarray)
            parts.append((np.arange(count, count := count + len(matrix)), columns, matrix))
        return _summed(parts, (count, self.size), bool(self.crowd))


def _summed(
    parts: list[tuple[Indices, Indices, Array | Sparse]], shape: tuple[int, int], is_sparse: bool
) -> Array | Sparse:
    """The sum of some matrices, each in its own rows and columns."""
    if is_sparse:
        found = ((rows, columns, Entries.of(part)) for rows, columns, part in parts)
        at = Entries.join([Entries(i[own.rows], j[own.columns], own.values) for i, j, own in found])
        return sparse.csr_array((at.values, (at.rows, at.columns)), shape=shape)
    total = np.zeros(shape)
    for rows, columns, part in parts:
        total[rows[:, None], columns] += dense(part)
    return total


@dataclass(frozen=True, eq=False)
class Whitening:
    """From white unknowns to each member's coordinates. `mixing` couples the first `rank`."""

    matrix: Array
    mixing: Array | None
    rank: int

    def coordinates(self, x: Array) -> Array:
        own = x.reshape(-1, len(self.matrix)).copy()
        if self.mixing is not None:
            own[:, : self.rank] = self.mixing @ own[:, : self.rank]
        return np.asarray(own @ self.matrix.T).ravel()

    def rows(self, rows: Array) -> Array:
        """Rows over the coordinates, as rows over the unknowns."""
        size = len(self.matrix)
        own = (rows.reshape(-1, size) @ self.matrix).reshape(-1, rows.shape[-1] // size, size)
        if self.mixing is not None:
            own[..., : self.rank] = self.mixing.T @ own[..., : self.rank]
        return own.reshape(rows.shape)

    def as_matrix(self, size: int) -> Sparse:
        """`coordinates`, for so many unknowns."""
        if self.mixing is not None:
            return sparse.csr_array(self.rows(np.eye(size)))
        return sparse.kron(sparse.eye_array(size // len(self.matrix)), self.matrix, "csr")


@dataclass(frozen=True, eq=False)
class Design:
    """Columns side by side, those of a function with their whitening.

    The `penalized` unknowns are orthonormal in their function's norm. The rest are free, and are
    scaled to their expected size. `slopes` marks those of a linear trend.
    """

    parts: tuple[tuple[Columns, Whitening | None], ...]
    penalized: Mask
    slopes: Mask

    @staticmethod
    def join(designs: Sequence[Design]) -> Design:
        return Design(
            tuple(part for own in designs for part in own.parts),
            np.concatenate([own.penalized for own in designs]),
            np.concatenate([own.slopes for own in designs]),
        )

    @property
    def size(self) -> int:
        return len(self.penalized)

    @cached_property
    def crowd(self) -> int:
        return max(columns.crowd for columns, _ in self.parts)

    @cached_property
    def limits(self) -> Array | Sparse:
        return self.limit_rows(range(len(self.parts[0][0].limits)))

    def limit_rows(self, chosen: Sequence[int]) -> Array | Sparse:
        rows = [columns.limit_rows(chosen) for columns, _ in self.parts]
        return self._mapped(_joined([rows], bool(self.crowd)))

    def values(self, x: Array, of_limits: bool = False) -> list[Array]:
        found = []
        for columns, mapping in self.parts:
            own, x = x[: columns.size], x[columns.size :]
            own = own if mapping is None else mapping.coordinates(own)
            blocks = columns.limits if of_limits else columns.blocks
            found.append([matrix @ own[read] for read, matrix in blocks])
        return [np.sum(own, axis=0) for own in zip(*found, strict=True)]

    def combine(self, pulls: Sequence[Array]) -> Array:
        return self._mapped(np.concatenate([columns.combine(pulls) for columns, _ in self.parts]))

    def gram(self, weights: Sequence[Array], other: Design | None = None) -> Array | Sparse:
        other = other or self
        rows = [[a.gram(weights, b) for b, _ in other.parts] for a, _ in self.parts]
        return self._mapped(other._mapped(_joined(rows, bool(self.crowd or other.crowd))).T).T

    @cached_property
    def _matrix(self) -> Sparse:
        parts = [w.as_matrix(c.size) if w else sparse.eye_array(c.size) for c, w in self.parts]
        return sparse.csr_array(sparse.block_diag(parts))

    def _mapped(self, rows: Array | Sparse) -> Array | Sparse:
        if sparse.issparse(rows):
            return rows @ self._matrix
        found, start = [], 0
        for columns, mapping in self.parts:
            own = rows[..., start : (start := start + columns.size)]
            found.append(own if mapping is None else mapping.rows(own))
        return np.concatenate(found, axis=-1)


def scalar_design(surrogate: Surrogate) -> Design:
    """The columns of the unknowns that are not functions."""
    every = [*(observed.values for observed in surrogate.observed), *surrogate.limits]
    slots = dict.fromkeys(slot for rows in every for slot in rows.slots)
    sizes = {slot: _FREE_SIZES * surrogate.scales.of_slot(slot) for slot in slots}

    ends = np.cumsum([0, *map(len, sizes.values())])
    runs = {slot: np.arange(*ends[i : i + 2]) for i, slot in enumerate(sizes)}

    def block(rows: Functionals, may_be_sparse: bool) -> Block:
        read = np.concatenate([ends[:0], *(runs[slot] for slot in rows.slots)])
        is_large = may_be_sparse and len(rows) * len(read) > _MOST_DENSE
        is_large = is_large and 8 * sum(own.nnz for own in rows.slots.values()) < len(rows) * len(
            read
        )
        parts = [(own if is_large else dense(own)) * sizes[s] for s, own in rows.slots.items()]
        return read, _joined([[np.zeros((len(rows), 0)), *parts]], is_large)

    none, outputs = np.zeros(ends[-1], bool), [block(o.values, True) for o in surrogate.observed]
    columns = Columns(outputs, [block(rows, False) for rows in surrogate.limits], len(none))
    return Design(((columns, None),), none, none)


def dense(matrix: Sparse) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _joined(rows: list[list[Array | Sparse]], is_sparse: bool) -> Array | Sparse:
    """A matrix from its blocks."""
    if is_sparse:
        return sparse.block_array([[*map(sparse.csc_array, own)] for own in rows], format="csr")
    return np.vstack([np.hstack([*map(dense, own)]) for own in rows])


class Designer:
    """The maker of one function's columns, in any space."""

    def __init__(self, surrogate: Surrogate, spec: SpaceSpec) -> None:
        self.spec = spec
        self.template, self.inputs = surrogate.spaces[spec.name], surrogate.inputs[spec.name]
        self._unit = _FREE_SIZES * surrogate.scales.values[spec.name]
        self._rows = [*(observed.values for observed in surrogate.observed), *surrogate.limits]
        self._known: dict[bytes, Columns] = {}
        self._outputs = len(surrogate.observed)
        members, coupling = spec.function.members, spec.function.coupling
        self._places = {member: place for place, member in enumerate(members)}
        self._gatherers = [Gatherer(rows, members) for rows in self._rows[: self._outputs]]
        self.mixing = np.eye(len(members))
        if coupling:
            self.mixing = linalg.cholesky([[*map(number, row)] for row in coupling], lower=True)
        is_many = len(members) >= FEWEST_IN_CROWD and not coupling
        is_crowd = is_many and all(map(self._reads_apart, self._rows[: self._outputs]))
        self.crowd = len(members) * is_crowd

    def _reads_apart(self, rows: Functionals) -> bool:
        """Whether no row reads two members."""
        owners = np.full(len(rows), -1)
        for term in (term for term in rows.terms if term.member in self._places):
            read, place = term.weights.nonzero()[0], self._places[term.member]
            if np.any((owners[read] >= 0) & (owners[read] != place)):
                return False
            owners[read] = place
        return True

    def coarse_space(self, kernel: Description, trend: Trend) -> Space:
        return self.spec.coarse_space(kernel, replace(self.template, trend=trend), self.inputs)

    def design(self, space: Space) -> Design:
        count, rank = len(self._places), space.rank
        places = np.tile(np.arange(space.size), count)
        whitening = space.whitening * np.where(places[: space.size] < rank, 1, self._unit)
        mixing = self.mixing if self.spec.function.coupling else None
        mapping = Whitening(whitening, mixing, rank)
        return Design(((self.columns(space), mapping),), places < rank, places > rank)

    def columns(self, space: Space) -> Columns:
        """Those of the space's own coordinates. A spline's depend only on its knots."""
        if not space.is_local:
            return self._columns(space)
        assert space.breakpoints is not None
        if (key := space.breakpoints.tobytes()) not in self._known:
            self._known[key] = self._columns(space)
        return self._known[key]

    def _columns(self, space: Space) -> Columns:
        count, blocks = len(self._places), list[Block]()
        columns, features = np.arange(count * space.size).reshape(count, space.size), {}
        for i, rows in enumerate(self._rows):
            terms = [term for term in rows.terms if term.member in self._places]
            if self.crowd and i < self._outputs and len(terms) > 1:
                blocks.append((columns.ravel(), self._of_groups(space, terms)))
                continue
            if i < self._outputs and (gatherer := self._gatherers[i]).suits(space):
                blocks.append((columns[gatherer.places].ravel(), gatherer.columns(space)))
                continue
            is_large = space.is_local and i < self._outputs and len(rows) * space.size > _MOST_DENSE
            found: dict[int, Array | Sparse] = {}
            for term in terms:
                if (key := (term.order, term.points.tobytes(), is_large)) not in features:
                    make = space.sparse_features if is_large else space.features
                    features[key] = make(term.order, term.points)
                place, own = self._places[term.member], term.weights @ features[key]
                found[place] = found[place] + own if place in found else own
            parts = [np.zeros((len(rows), 0)), *found.values()]
            blocks.append((columns[[*found]].ravel(), _joined([parts], is_large and bool(found))))
        return Columns(blocks[: self._outputs], blocks[self._outputs :], columns.size, self.crowd)

    def _of_groups(self, space: Space, terms: list[Term]) -> Sparse:
        """The rows over all the members, from one evaluation for each order of derivative."""
        parts, width = [], len(self._places) * space.size
        for order in dict.fromkeys(term.order for term in terms):
            own = [term for term in terms if term.order == order]
            places = np.repeat([self._places[t.member] for t in own], [len(t.points) for t in own])
            make = space.sparse_features if space.is_local else space.features
            rows, columns, values = Entries.of(make(order, np.vstack([t.points for t in own])))
            at = rows, columns + space.size * places[rows]
            features = sparse.csr_array((values, at), shape=(len(places), width))
            parts.append(sparse.hstack([t.weights for t in own], format="csc").tocsr() @ features)
        return sum(parts[1:], parts[0])
