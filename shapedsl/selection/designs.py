"""A surrogate's rows as matrices, in given spaces."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg, sparse

from shapedsl.functionals.rows import Functionals
from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array, number
from shapedsl.program.cone_program import Indices, Mask, Sparse
from shapedsl.selection.gathering import Gatherer, Rows, product
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.interface import Space
from shapedsl.spaces.spec import Description, SpaceSpec

# An unpenalized unknown is expected to be within about this many of its natural sizes.
_FREE_SIZES = 3.0
# A larger matrix is kept sparse.
_MOST_DENSE = 200_000


@dataclass(frozen=True, eq=False)
class Columns:
    """Some unknowns' columns: in each output's cells, and in each of the surrogate's limits.

    `blocks` has, for each output, the columns that it reads and its matrix on just those.
    """

    blocks: list[tuple[Indices, Rows]]
    limits: list[Array]
    size: int
    # Each term of a sum is chosen against all the others, which would repeat most products.
    _known: WeakKeyDictionary[Columns, tuple[Sequence[Array], Array]] = field(
        default_factory=WeakKeyDictionary
    )

    def combine(self, pulls: Sequence[Array]) -> Array:
        total = np.zeros(self.size)
        for (columns, matrix), pull in zip(self.blocks, pulls, strict=True):
            total[columns] += pull @ matrix
        return total

    def gram(self, weights: Sequence[Array], other: Columns) -> Array:
        if (known := self._known.get(other)) and all(map(operator.is_, known[0], weights)):
            return known[1]
        total = np.zeros((self.size, other.size))
        for (rows, left), (columns, right), own in zip(
            self.blocks, other.blocks, weights, strict=True
        ):
            checkpoint()
            if len(rows) and len(columns):
                part = product(left, own, right)
                total[rows[:, None], columns] += _dense(part)
        self._known[other], other._known[self] = (weights, total), (weights, total.T)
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
    def limits(self) -> list[Array]:
        rows = zip(*(columns.limits for columns, _ in self.parts), strict=True)
        return [self._mapped(np.hstack(own)) for own in rows]

    def values(self, x: Array) -> list[Array]:
        found = []
        for columns, mapping in self.parts:
            own, x = x[: columns.size], x[columns.size :]
            own = own if mapping is None else mapping.coordinates(own)
            found.append([matrix @ own[read] for read, matrix in columns.blocks])
        return [np.sum(own, axis=0) for own in zip(*found, strict=True)]

    def combine(self, pulls: Sequence[Array]) -> Array:
        return self._mapped(np.concatenate([columns.combine(pulls) for columns, _ in self.parts]))

    def gram(self, weights: Sequence[Array], other: Design | None = None) -> Array:
        other = other or self
        rows = ([a.gram(weights, b) for b, _ in other.parts] for a, _ in self.parts)
        return self._mapped(other._mapped(np.vstack([*map(np.hstack, rows)])).T).T

    def _mapped(self, rows: Array) -> Array:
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

    def matrix(rows: Functionals) -> Array:
        parts = (
            rows.slots[slot].toarray() * size
            if slot in rows.slots
            else np.zeros((len(rows), len(size)))
            for slot, size in sizes.items()
        )
        return np.hstack([np.zeros((len(rows), 0)), *parts])

    none = np.zeros(sum(map(len, sizes.values())), bool)
    count, matrices = len(surrogate.observed), [*map(matrix, every)]
    columns = Columns([*map(_block, matrices[:count])], matrices[count:], len(none))
    return Design(((columns, None),), none, none)


def _dense(matrix: Sparse) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _block(matrix: Array) -> tuple[Indices, Array]:
    read = np.flatnonzero(matrix.any(axis=0))
    return read, matrix[:, read]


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
        count, blocks, limits = len(self._places), list[tuple[Indices, Rows]](), []
        columns, features = np.arange(count * space.size).reshape(count, space.size), {}
        for i, rows in enumerate(self._rows):
            if i < self._outputs and (gatherer := self._gatherers[i]).suits(space):
                blocks.append((columns[gatherer.places].ravel(), gatherer.columns(space)))
                continue
            is_large = space.is_local and i < self._outputs and len(rows) * space.size > _MOST_DENSE
            found: dict[int, Array | Sparse] = {}
            for term in (term for term in rows.terms if term.member in self._places):
                if (key := (term.order, term.points.tobytes(), is_large)) not in features:
                    make = space.sparse_features if is_large else space.features
                    features[key] = make(term.order, term.points)
                place, own = self._places[term.member], term.weights @ features[key]
                found[place] = found[place] + own if place in found else own
            read = columns[[*found]].ravel()
            if is_large and found:
                blocks.append((read, sparse.hstack([*found.values()], format="csr")))
                continue
            matrix = np.hstack([np.zeros((len(rows), 0)), *map(_dense, found.values())])
            if i < self._outputs:
                blocks.append((read, matrix))
            else:
                limits.append(np.zeros((len(rows), columns.size)))
                limits[-1][:, read] = matrix
        return Columns(blocks, limits, columns.size)
