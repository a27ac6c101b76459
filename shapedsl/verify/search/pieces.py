"""Dyadic pieces of the cells on which the functions were expanded, with their bounds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic import Interval
from shapedsl.verify.arithmetic.eigenvalues import diagonal, least_eigenvalue, size_of
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.arithmetic.rounding import down, inflate
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.regions.cuts import bound_within, sides

_NODES = np.array([-1.0, 0.0, 1.0])
# Below this width the shares of a root that mark a piece would stop being exact.
_NARROWEST_PIECE = 2.0**-40


@dataclass(frozen=True, eq=False)
class Pieces:
    """Parts of root cells, with their models. `shares` has their corners as exact fractions.

    `cuts` is None where all the pieces lie inside the region.
    """

    roots: Cells
    shares: Cells
    entries: Bundle
    cuts: Bundle | None
    level: float

    def __len__(self) -> int:
        return len(self.roots)

    def __getitem__(self, rows: Any) -> Pieces:
        cuts = None if self.cuts is None else self.cuts[rows]
        return Pieces(self.roots[rows], self.shares[rows], self.entries[rows], cuts, self.level)

    @property
    def error(self) -> Array:
        """How far the polynomials' least eigenvalue may be from the true one."""
        return self._of_matrix(self.entries.models.error)

    def _of_matrix(self, errors: Array) -> Array:
        size = size_of(self.entries.width)
        return errors if size == 1 else inflate(size * self.entries.worst(errors))

    def cells(self) -> Cells:
        """The least boxes with double corners that are sure to hold the pieces."""
        lower, upper = self.roots.lower, self.roots.upper
        width = Interval.of(upper) - lower
        low = np.maximum((width * self.shares.lower + lower).lo, lower)
        return Cells(low, np.minimum((width * self.shares.upper + lower).hi, upper))

    def point(self, row: int, place: Array) -> Array:
        """The point at a place in [0, 1]ᵈ of one piece."""
        share = self.shares.lower[row] + place * (self.shares.upper[row] - self.shares.lower[row])
        lower, upper = self.roots.lower[row], self.roots.upper[row]
        return np.asarray(np.clip(lower * (1 - share) + upper * share, lower, upper))

    def estimate(self, row: int, place: Array) -> float:
        """About the value at a place in [0, 1]ᵈ of one piece."""
        values = self.entries[[row]].models.coefficients
        for t in (2 * place - 1)[::-1]:
            values = values @ t ** np.arange(values.shape[-1])
        return float(least_eigenvalue(values[:, None, None])[0][0])

    def split(self, axes: NDArray[np.intp], count: int, allowance: float) -> tuple[Pieces, Any]:
        """Cut each piece along its axis, and give each new piece's parent."""
        groups = [(axis, np.flatnonzero(axes == axis)) for axis in np.unique(axes).tolist()]
        parents = np.concatenate([np.tile(rows, count) for _, rows in groups])
        steps = np.concatenate([np.repeat(np.arange(count), len(rows)) for _, rows in groups])
        shares, along = self.shares[parents], (np.arange(len(parents)), axes[parents])
        width = (shares.upper[along] - shares.lower[along]) / count
        shares.lower[along] += width * steps
        shares.upper[along] = shares.lower[along] + width
        # Dropping the powers that no longer matter makes small pieces cheap.
        entries = self.entries.split(groups, count).trimmed(allowance)
        cuts = None if self.cuts is None else self.cuts.split(groups, count)
        return Pieces(self.roots[parents], shares, entries, cuts, self.level), parents

    def bounded(self, floor: Array | float, wish: float) -> Bounded:
        """Bound pieces that lie within older ones bounded by `floor`."""
        entries = self.entries
        coefficients, error = entries.models.bernstein()
        bound = down(least_eigenvalue(entries.by_entry(coefficients))[0] - self._of_matrix(error))
        bound = np.fmax(bound, floor)
        samples = entries.by_entry(entries.models.sampled(_NODES))
        found = Bounded(
            self, bound, *self._least_sample(samples), np.zeros(self.shares.lower.shape)
        )
        if self.cuts is None:
            return found
        outside, inside = sides(self.cuts)
        bound[outside] = np.inf
        rows = np.flatnonzero(~inside & (bound < wish))
        if len(rows):
            cuts, error = self.cuts[rows], self.error[rows]
            within, mu, found.places[rows] = bound_within(entries[rows], cuts, wish + 1.01 * error)
            bound[rows] = np.fmax(down(within - error), bound[rows])
            found.bends[rows] = entries.by_cell(entries.models.bends())[rows].sum(axis=1)
            found.bends[rows] += (mu[:, None] @ cuts.by_cell(cuts.models.bends()))[:, 0]
            # Where the search for multipliers fails, smaller pieces must still come.
            widths = (self.shares.upper - self.shares.lower) * (self.roots.upper > self.roots.lower)
            found.bends[rows] += 1e-6 * widths[rows] * (found.bends[rows].max(1) + error)[:, None]
        return found

    def _least_sample(self, samples: Array) -> tuple[Array, Array]:
        if self.cuts is not None:
            # Lifting the samples outside the region leaves an estimate of the least inside it.
            outside = (self.cuts.by_cell(self.cuts.models.sampled(_NODES)) < 0).any(axis=1)
            own = diagonal(len(samples))
            ceiling = samples[own].max(axis=(0, 2))[:, None]
            samples = np.where(outside, 0.0, samples)
            samples[own] += outside * ceiling
        least, nodes = least_eigenvalue(samples)
        return least, np.stack(np.unravel_index(nodes, (3,) * self.shares.lower.shape[1]), 1) / 2


@dataclass(frozen=True, eq=False)
class Bounded:
    """Pieces with a rigorous `bound`, and about the `least` of their polynomials in the region.

    That is near `places`, in [0, 1]ᵈ. On the region's boundary, `bends` says by axis how far from
    linear the bounded function is.
    """

    pieces: Pieces
    bound: Array
    least: Array
    places: Array
    bends: Array

    def __getitem__(self, rows: Any) -> Bounded:
        arrays = self.bound, self.least, self.places, self.bends
        return Bounded(self.pieces[rows], *(array[rows] for array in arrays))

    def gains(self) -> Array:
        """For each piece and axis, a measure of what halving that axis would gain."""
        entries, shares = self.pieces.entries, self.pieces.shares
        gains = entries.by_cell(entries.models.curvatures()).sum(axis=1) + self.bends
        return np.asarray(gains * (shares.upper - shares.lower > _NARROWEST_PIECE))
