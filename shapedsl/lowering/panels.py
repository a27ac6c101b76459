"""Terms evaluated on their members' coordinates."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.functionals.rows import Term
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.program.matrix import runs_of_rows
from shapedsl.spaces.interface import Space, Spaces
from shapedsl.spaces.kernel.representers import chunks

_Place: TypeAlias = tuple[Space, tuple[int, ...], bytes, bytes | None, bool]


class Features:
    """Members of a family often read the same features, so those are kept until `clear`."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._kept: dict[_Place, Array] = {}

    def clear(self) -> None:
        self._kept.clear()

    def of(self, terms: Sequence[Term], repeatable: bool) -> dict[Member, Array]:
        """What each member's coordinates add to the sum of the terms. The arrays may be shared."""
        places: dict[_Place, list[Term]] = {}
        for term in terms:
            space, side = self._spaces[term.member.function], term.side
            sides = None if side is None else side.tobytes()
            place = space, term.order, term.points.tobytes(), sides, repeatable
            places.setdefault(place, []).append(term)
        found: dict[Member, Array] = {}
        for place, alike in places.items():
            for term, own in zip(alike, self._weighted(place, alike), strict=True):
                found[term.member] = found[term.member] + own if term.member in found else own
        return found

    def _weighted(self, place: _Place, terms: list[Term]) -> list[Array]:
        space, first, repeatable = place[0], terms[0], place[-1]
        if place not in self._kept:
            if 2 * len(terms) * first.weights.shape[0] < len(first.points) and not repeatable:
                weights = sparse.vstack([term.weights for term in terms], format="csc")
                return np.split(_weighted_first(space, first, weights), len(terms))
            self._kept[place] = _at_points(space, first, repeatable)
        features = self._kept[place]
        return [features if _is_identity(t.weights) else t.weights @ features for t in terms]


def _at_points(space: Space, term: Term, repeatable: bool) -> Array:
    features = np.empty((len(term.points), space.size))
    for rows in runs_of_rows(len(features), len(space.basis.centres)):
        side = None if term.side is None else term.side[rows]
        features[rows] = space.features(term.order, term.points[rows], side, repeatable)
    return features


def _weighted_first(space: Space, term: Term, weights: Sparse) -> Array:
    """Where each row reads many points, the sections are summed before the change of basis."""
    basis = space.basis
    sums = np.zeros((weights.shape[0], len(basis.centres)))
    for run in chunks(len(term.points), len(basis.centres)):
        side = None if term.side is None else term.side[run]
        part = weights[:, run].tocsr()
        rows = np.flatnonzero(np.diff(part.indptr))
        sums[rows] += part[rows] @ basis.centres.values(
            basis.kernel, term.order, term.points[run], side
        )
    trend = weights @ space.trend_features(term.order, term.points)
    return np.hstack([sums @ basis.transform, trend])


def _is_identity(matrix: Sparse) -> bool:
    count = matrix.shape[0]
    if matrix.shape != (count, count) or matrix.nnz != count or np.any(matrix.data != 1):
        return False
    steps = np.arange(count)
    return np.array_equal(matrix.indices, steps) and np.array_equal(matrix.indptr[:-1], steps)
