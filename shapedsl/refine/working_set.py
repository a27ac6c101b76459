"""The cones of a tightening that a solver is given: those that may bind."""

import numpy as np

from shapedsl.coverings.tightening import Tightening
from shapedsl.functionals.rows import Functionals
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices
from shapedsl.spaces.iterate import Iterate


class WorkingSet:
    """The cones that a solver is given. They join in batches, each evaluated once.

    Every cone is asked to be `spare` inside. Its neighbours then hold too, and need not join.
    A softened piece pays for each broken cone, so all join that are within `reach` of breaking.
    """

    def __init__(
        self, tightening: Tightening, batch_size: int, spare: float, reach: float | None
    ) -> None:
        self.tightening, self.spare, self._reach = tightening, spare, reach
        self.batches: list[tuple[Indices, Functionals]] = []
        self._batch_size = batch_size
        self._left = np.ones(len(tightening), bool)

    def __len__(self) -> int:
        return int(np.sum(~self._left))

    @property
    def is_whole(self) -> bool:
        return not self._left.any()

    @property
    def chosen(self) -> Indices:
        """The cones in the set, in the order of their rows."""
        return np.concatenate([np.zeros(0, np.intp), *(chosen for chosen, _ in self.batches)])

    def admit_all(self) -> None:
        self._admit(np.flatnonzero(self._left))

    def admit_spread(self) -> None:
        """Double the set, evenly over the cones."""
        left = np.random.default_rng(0).permutation(np.flatnonzero(self._left))
        self._admit(left[: max(self._batch_size, len(self))])

    def start(self, least: Array, binding: Array) -> None:
        """Take the cones nearest to some points that bind, and those with the least room."""
        places, nearest = self.tightening.places, np.zeros(0, np.intp)
        if len(binding):
            from scipy.spatial import KDTree

            low, size = places.min(axis=0), np.ptp(places, axis=0) + np.finfo(float).tiny
            tree = KDTree((places - low) / size, balanced_tree=False)
            nearest = tree.query((binding - low) / size)[1]
        self._admit(np.union1d(nearest, self._lowest(least, np.inf)))

    def admit_broken(self, iterate: Iterate, tolerance: float) -> bool:
        """Take in cones that an iterate breaks. Returns whether there were any."""
        if self.is_whole:
            return False
        least = self.tightening.least(iterate)
        if not np.any(least.ravel()[self._left] < -tolerance):
            return False
        self._admit(self._lowest(least, self.spare / 2))
        return True

    def _lowest(self, least: Array, below: float) -> Indices:
        """Cones of one cell are much alike, so each cell's lowest come before any one's next."""
        values = np.where(self._left.reshape(least.shape), least, np.inf)
        if self._reach is not None:
            return np.flatnonzero(values < self._reach)
        low_cells = max(1, int(np.sum(values.min(axis=1) < below)))
        each = int(np.clip(self._batch_size // low_cells, 1, 1 + values.shape[1] // 16))
        columns = np.argsort(values, axis=1)[:, :each]
        found = (columns + values.shape[1] * np.arange(len(values))[:, None]).ravel()
        found = found[values.ravel()[found] < below]
        return np.asarray(found[np.argsort(values.ravel()[found])[: self._batch_size]])

    def _admit(self, chosen: Indices) -> None:
        if len(chosen):
            chosen = np.sort(chosen)
            spare = np.tile(self.spare * self.tightening.cone.identity, len(chosen))
            self.batches.append((chosen, self.tightening.rows(chosen) + -spare))
            self._left[chosen] = False
