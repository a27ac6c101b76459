"""A surrogate's rows as matrices, in given spaces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from shapedsl.functionals.rows import Functionals
from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array, number
from shapedsl.program.cone_program import Indices, Mask
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.interface import Space
from shapedsl.spaces.spec import Description, SpaceSpec

# An unpenalized unknown is expected to be within about this many of its natural sizes.
_FREE_SIZES = 3.0


@dataclass(frozen=True, eq=False)
class Design:
    """Some unknowns' columns: in each output's cells, and in each of the surrogate's limits.

    `blocks` has, for each output, the columns that it reads and its matrix on just those.
    The `penalized` columns are orthonormal in their function's norm. The rest are free, and are
    scaled to their expected size. `slopes` marks those of a linear trend.
    """

    blocks: list[tuple[Indices, Array]]
    limits: list[Array]
    penalized: Mask
    slopes: Mask

    @staticmethod
    def join(parts: Sequence["Design"]) -> "Design":
        starts, blocks = np.cumsum([0, *(part.size for part in parts[:-1])]), []
        for own in zip(*(part.blocks for part in parts), strict=True):
            columns = [read + start for (read, _), start in zip(own, starts, strict=True)]
            blocks.append((np.concatenate(columns), np.hstack([matrix for _, matrix in own])))
        return Design(
            blocks,
            [np.hstack(own) for own in zip(*(part.limits for part in parts), strict=True)],
            np.concatenate([part.penalized for part in parts]),
            np.concatenate([part.slopes for part in parts]),
        )

    def only(self, kept: Mask) -> "Design":
        places, limits = np.cumsum(kept) - 1, [matrix[:, kept] for matrix in self.limits]
        blocks = [(places[read[kept[read]]], m[:, kept[read]]) for read, m in self.blocks]
        return Design(blocks, limits, self.penalized[kept], self.slopes[kept])

    @property
    def size(self) -> int:
        return len(self.penalized)

    def values(self, x: Array) -> list[Array]:
        return [matrix @ x[columns] for columns, matrix in self.blocks]

    def combine(self, pulls: Sequence[Array]) -> Array:
        total = np.zeros(self.size)
        for (columns, matrix), pull in zip(self.blocks, pulls, strict=True):
            total[columns] += pull @ matrix
        return total

    def gram(self, weights: Sequence[Array], other: "Design | None" = None) -> Array:
        other = other or self
        total = np.zeros((self.size, other.size))
        for (rows, left), (columns, right), own in zip(
            self.blocks, other.blocks, weights, strict=True
        ):
            checkpoint()
            total[rows[:, None], columns] += (left.T * own) @ right
        return total

    def gram_diagonal(self, weights: Sequence[Array]) -> Array:
        return replace(self, blocks=[(own, m**2) for own, m in self.blocks]).combine(weights)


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
    return Design([*map(_block, matrices[:count])], matrices[count:], none, none)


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
        self._outputs = len(surrogate.observed)
        members, coupling = spec.function.members, spec.function.coupling
        self._places = {member: place for place, member in enumerate(members)}
        self._mixing = np.eye(len(members))
        if coupling:
            self._mixing = linalg.cholesky([[*map(number, row)] for row in coupling], lower=True)

    def coarse_space(self, kernel: Description, trend: Trend) -> Space:
        return self.spec.coarse_space(kernel, replace(self.template, trend=trend), self.inputs)

    def design(self, space: Space) -> Design:
        count, rank, known, blocks, limits = len(self._places), space.rank, {}, [], []
        is_coupled = bool(self.spec.function.coupling)
        columns = np.arange(count * space.size).reshape(count, space.size)
        for i, rows in enumerate(self._rows):
            terms = [term for term in rows.terms if term.member in self._places]
            read = sorted({self._places[term.member] for term in terms})
            read = [*range(count)] if is_coupled or i >= self._outputs else read
            matrix = np.zeros((len(rows), len(read), space.size))
            for term in terms:
                if (key := (term.order, term.points.tobytes())) not in known:
                    known[key] = space.whitened_features(term.order, term.points)
                matrix[:, read.index(self._places[term.member])] += term.weights @ known[key]
            matrix[..., rank:] *= self._unit
            if is_coupled:
                matrix[..., :rank] = self._mixing.T @ matrix[..., :rank]
            flat = matrix.reshape(len(rows), len(read) * space.size)
            if i < self._outputs:
                own, flat = _block(flat)
                blocks.append((columns[read].ravel()[own], flat))
            else:
                limits.append(flat)
        places = np.tile(np.arange(space.size), count)
        return Design(blocks, limits, places < rank, places > rank)
