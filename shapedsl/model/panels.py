"""Gauss rules on many intervals at once, each cut into panels of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array

_NODES, _SHARES = np.polynomial.legendre.leggauss(6)
_DEEPEST, _MOST_ADDED = 60, 1_000_000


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
        """Halved until the rule has each owner's integral to this share of that of its size."""

        def integrals(panels: Panels) -> tuple[Array, Array]:
            within, places, weights = panels.rule()
            terms = weights * integrand(panels.owner[within], places)
            sums = (np.bincount(within, own, len(panels.owner)) for own in (terms, np.abs(terms)))
            return np.asarray(next(sums), float), np.asarray(next(sums), float)

        done, (whole, sizes), left = [], integrals(self), self
        allowed = accuracy * np.bincount(self.owner, sizes)
        for _ in range(_DEEPEST):
            middle = left.lower + (left.upper - left.lower) / 2
            ends = np.append(left.lower, middle), np.append(middle, left.upper)
            parts = integrals(halves := Panels(np.tile(left.owner, 2), *ends))[0]
            is_missed = np.abs(parts.reshape(2, -1).sum(axis=0) - whole) > allowed[left.owner]
            if not 0 < is_missed.sum() < len(self.owner) + _MOST_ADDED:
                break
            done.append(left.take(~is_missed))
            is_open = np.tile(is_missed, 2)
            left, whole = halves.take(is_open), parts[is_open]
        return Panels(*map(np.concatenate, zip(*done, left, strict=True)))


def runs(counts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For runs of these lengths laid end to end: each entry's run, and its place in that."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
