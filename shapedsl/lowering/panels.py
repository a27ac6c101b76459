"""Terms evaluated on their members' coordinates."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.functionals.rows import Term
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.spaces.interface import Space, Spaces

_Place: TypeAlias = tuple[Space, tuple[int, ...], bytes, bytes | None, bool]


class Features:
    """Features, dense or sparse, kept until `clear`: members of a family often read the same."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._kept: dict[_Place, Array | Sparse] = {}

    def clear(self) -> None:
        self._kept.clear()

    def of(self, terms: Sequence[Term], repeatable: bool) -> dict[Member, Array | Sparse]:
        """What each member's coordinates add to the sum of the terms. The arrays may be shared."""
        places: dict[_Place, list[Term]] = {}
        for term in terms:
            space, side = self._spaces[term.member.function], term.side
            sides = None if side is None else side.tobytes()
            place = space, term.order, term.points.tobytes(), sides, repeatable
            places.setdefault(place, []).append(term)
        found: dict[Member, Array | Sparse] = {}
        for place, alike in places.items():
            for term, own in zip(alike, self._weighted(place, alike), strict=True):
                found[term.member] = found[term.member] + own if term.member in found else own
        return found

    def _weighted(self, place: _Place, terms: list[Term]) -> list[Array | Sparse]:
        space, first, repeatable = place[0], terms[0], place[-1]
        if place not in self._kept:
            if 2 * len(terms) * first.weights.shape[0] < len(first.points) and not repeatable:
                weights = sparse.vstack([term.weights for term in terms], format="csc")
                sums, each = space.summed_features(first, weights), first.weights.shape[0]
                return [sums[i * each : (i + 1) * each] for i in range(len(terms))]
            self._kept[place] = space.features(first.order, first.points, first.side, repeatable)
        features = self._kept[place]
        return [features if _is_identity(t.weights) else t.weights @ features for t in terms]


def _is_identity(matrix: Sparse) -> bool:
    count = matrix.shape[0]
    if matrix.shape != (count, count) or matrix.nnz != count or np.any(matrix.data != 1):
        return False
    steps = np.arange(count)
    return np.array_equal(matrix.indices, steps) and np.array_equal(matrix.indptr[:-1], steps)
