"""Gauss rules on many intervals at once, each cut into panels of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array

_NODES, _SHARES = np.polynomial.legendre.leggauss(6)
_DEEPEST, _MOST_ADDED = 200, 1_000_000
# A panel is halved down to this share of its distance from zero. If it then misses the second
# share of the whole, the integral is taken not to exist.
_NARROWEST, _DIVERGING = 1e-12, 1e-5


class Panels(NamedTuple):
    """Intervals from `lower` to `upper`, each a part of the one that its `owner` numbers."""

    owner: NDArray[np.intp]
    lower: Array
    upper: Array

    @staticmethod
    def between(owners: NDArray[np.intp], edges: Array) -> "Panels":
        """Those between each owner's edges, which may come in any order."""
        order = np.lexsort((edges, owners))
        owners, edges = owners[order], edges[order]
        is_panel = (owners[1:] == owners[:-1]) & (edges[1:] > edges[:-1])
        return Panels(owners[1:][is_panel], edges[:-1][is_panel], edges[1:][is_panel])

    def take(self, chosen: NDArray[np.intp | np.bool_]) -> "Panels":
        return Panels(self.owner[chosen], self.lower[chosen], self.upper[chosen])

    def rule(self) -> tuple[NDArray[np.intp], Array, Array]:
        """Each node's panel, its place and its weight. It is exact up to degree 11."""
        halves = (self.upper - self.lower)[:, None] / 2
        places = self.lower[:, None] + halves * (1 + _NODES)
        panels = np.arange(len(self.owner)).repeat(len(_NODES))
        return panels, places.ravel(), (halves * _SHARES).ravel()

    def resolving(
        self, integrand: Callable[[NDArray[np.intp], Array], Array], accuracy: float
    ) -> "Panels":
        """Halved until the rule has each owner's integral to this share of that of its size.

        Where that cannot be reached, as at a pole, a panel ends at NaN.
        """

        def integrals(panels: Panels) -> tuple[Array, Array]:
            within, places, weights = panels.rule()
            terms = weights * integrand(panels.owner[within], places)
            sums = (np.bincount(within, own, len(panels.owner)) for own in (terms, np.abs(terms)))
            return np.asarray(next(sums), float), np.asarray(next(sums), float)

        done, (whole, sizes), left = [], integrals(self), self
        totals = np.bincount(self.owner, sizes)
        for depth in range(_DEEPEST, -1, -1):
            middle = left.lower + (left.upper - left.lower) / 2
            ends = np.append(left.lower, middle), np.append(middle, left.upper)
            parts, sizes = integrals(halves := Panels(np.tile(left.owner, 2), *ends))
            # The first nodes may all but miss a narrow peak.
            totals = np.maximum(totals, np.bincount(halves.owner, sizes, len(totals)))
            misses, size = np.abs(parts.reshape(2, -1).sum(axis=0) - whole), totals[left.owner]
            is_open = (misses > accuracy * size) & (
                middle - left.lower > _NARROWEST * np.abs(middle)
            )
            is_open &= depth > 0 and is_open.sum() < len(self.owner) + _MOST_ADDED
            upper = np.where(misses > _DIVERGING * size, np.nan, left.upper)
            done.append(left._replace(upper=upper).take(~is_open))
            if not is_open.any():
                break
            left, whole = halves.take(is_open := np.tile(is_open, 2)), parts[is_open]
        return Panels(*map(np.concatenate, zip(*done, strict=True)))


def runs(counts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For runs of these lengths laid end to end: each entry's run, and its place in that."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
