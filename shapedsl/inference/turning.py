"""The distance to having two shapes about some place: to a union of cones, one for each place."""

import heapq
import math

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Mask
from shapedsl.program.least_distance import shortest_step


class Turning:
    """Rows that each hold on one side of a place, with the position of each along its axis.

    A place is known by its rank: the number of distinct positions before it.
    """

    def __init__(self, rows: Array, positions: Array, is_after: Mask) -> None:
        self._rows, self._is_after = rows, is_after
        self._positions, self._ranks = np.unique(positions, return_inverse=True)

    def rank_of(self, place: float) -> int:
        return int(np.searchsorted(self._positions, place))

    def in_force(self, low: int, high: int) -> Mask:
        """The rows that hold for every rank in this range."""
        return np.asarray(np.where(self._is_after, self._ranks >= high, self._ranks < low))

    def distance(self, scores: Array, low: int, high: int) -> float:
        """The squared distance to meeting those rows."""
        chosen = self.in_force(low, high)
        found = shortest_step(self._rows[chosen], scores[chosen], 1e-3) if self._rows.size else None
        return float(found.z @ found.z if found else scores[chosen].min(initial=0) ** 2)

    def nearest(self, scores: Array, enough: float = math.inf) -> tuple[float, int]:
        """The least distance and its rank, by branch and bound. It stops once that is `enough`."""
        waiting = [(0.0, len(self._positions), 0)]
        while True:
            bound, width, low = heapq.heappop(waiting)
            if not width or bound >= enough:
                return bound, low
            for start, end in ((low, low + width // 2), (low + width // 2 + 1, low + width)):
                found = max(bound, self.distance(scores, start, end))
                heapq.heappush(waiting, (found, end - start, start))
