"""An orthonormal basis for the span of some representers: ‖f‖ is the norm of f's weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import factorial

import numpy as np

from shapedsl.enclosures import Interval
from shapedsl.functionals.arrays import chunks
from shapedsl.kernels import KernelFunction
from shapedsl.model.formulas import Array
from shapedsl.spaces.kernel.representers import Representers

_EPS = float(np.finfo(float).eps)
# A basis vector with coefficients past this size would be mostly rounding error.
_LARGEST_COEFFICIENTS = 1e7
# How far from orthonormal to the others a new vector may measure.
_WORST_SKEW = 0.03
_TAYLOR_TERMS = 4


@dataclass(frozen=True, eq=False)
class Basis:
    """The basis functions are the `centres`' representers times the columns of `transform`."""

    kernel: KernelFunction
    centres: Representers
    transform: Array

    @staticmethod
    def empty(kernel: KernelFunction) -> Basis:
        return Basis(kernel, Representers.join([], kernel.arity), np.zeros((0, 0)))

    @staticmethod
    def spanning(kernel: KernelFunction, representers: Representers) -> Basis:
        """Every representer is a centre; only directions lost to rounding are left out."""
        gram = representers.gram(kernel, representers)
        norms = np.sqrt(np.diag(gram))
        representers, gram, norms = (
            representers[norms > 0],
            gram[norms > 0][:, norms > 0],
            norms[norms > 0],
        )
        values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        kept = values > 100 * _EPS * values.max(initial=0)
        return Basis(
            kernel, representers, vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None]
        )

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    def project(self, representers: Representers) -> Array:
        """Each representer's coordinates in the basis, as (representers, rank)."""
        return representers.gram(self.kernel, self.centres) @ self.transform

    @cached_property
    def norm_factor(self) -> float:
        """‖f‖ is at most this times the norm of its weights; rounding keeps it just above 1."""
        gram = self.transform.T @ self.project(self.centres)
        return float(np.sqrt(np.linalg.eigvalsh((gram + gram.T) / 2).max(initial=1.0)))

    def derivative_bound(self, order: tuple[int, ...], boxes: Interval) -> Array:
        """For each box, a bound on |∂^order f| there, for every f with weights of norm 1.

        Past the kernel's smoothness the function runs along its first argument, and no centre is
        inside a box. The basis is analytic there, and its Taylor series does not cancel.
        """
        if self.kernel.admits(order):
            squared = (
                self.kernel.evaluate(order, boxes.lower[:1], order, boxes.lower[:1])
                * (1 + 64 * _EPS)
                if self.kernel.is_stationary
                else self.kernel.enclose_diagonal(order, order, boxes).upper
            )
            bound = self.norm_factor * np.sqrt(np.maximum(squared, 0))
            return np.asarray(np.broadcast_to(bound, len(boxes.lower)))
        bound = np.empty(len(boxes.lower))
        for rows in chunks(len(bound), 4 * len(self.centres)):
            bound[rows] = self._bound_between_centres(order, boxes[rows])
        return bound

    def _bound_between_centres(self, order: tuple[int, ...], boxes: Interval) -> Array:
        first, *rest = order
        middle = (boxes.lower + boxes.upper) / 2
        radius = np.maximum(boxes.upper - middle, middle - boxes.lower)[:, 0]
        bound = np.zeros(len(middle))
        slop = np.zeros((len(middle), len(self.centres)))
        for j in range(_TAYLOR_TERMS):
            values = self.centres.values(self.kernel, (first + j, *rest), middle)
            weight = radius**j / factorial(j)
            bound += weight * np.linalg.norm(values @ self.transform, axis=1)
            slop += weight[:, None] * np.abs(values) * 64 * _EPS
        weight = radius**_TAYLOR_TERMS / factorial(_TAYLOR_TERMS)
        for own, columns in self.centres.by_order():
            centres = Interval.point(self.centres.points[columns][None])
            last = self.kernel.enclose((first + _TAYLOR_TERMS, *rest), boxes[:, None], own, centres)
            slop[:, columns] += weight[:, None] * last.magnitude
        return np.asarray(bound + np.linalg.norm(slop @ np.abs(self.transform), axis=1))

    def grown(
        self, candidates: Representers, most: int, cut: float, targets: Array | None = None
    ) -> Basis:
        """Add up to `most` centres by pivoted Cholesky, while one has a share over `cut` left.

        The pivot is the candidate that the basis represents worst. Given `targets`, the inner
        products (candidates, targets) with some functions outside the span, it is instead the
        one that captures most of those.
        """
        norms = candidates.squared_norms(self.kernel)
        most = min(most, len(candidates))
        rank, count = self.rank, len(self.centres)
        coordinates = np.zeros((rank + most, len(candidates)))
        crossed = candidates.gram(self.kernel, self.centres)
        coordinates[:rank] = (crossed @ self.transform).T
        gram = np.zeros((count + most, count + most))
        gram[:count, :count] = self.centres.gram(self.kernel, self.centres)
        transform = np.zeros((count + most, rank + most))
        transform[:count, :rank] = self.transform
        left = norms - np.sum(coordinates**2, axis=0)
        targets = None if targets is None else targets.copy()
        chosen: list[int] = []
        enough = -1.0
        while len(chosen) < most and np.any(eligible := (left > cut * norms) & (norms > 0)):
            score = np.zeros(len(candidates))
            if targets is None:
                score[eligible] = left[eligible] / norms[eligible]
            else:
                score[eligible] = np.sum(targets[eligible] ** 2, axis=1) / left[eligible]
                enough = 1e-6 * score.max() if enough < 0 else enough
            # The first of near ties, so that rounding in other units picks the same centre.
            pivot = int(np.argmax(score >= score.max() * (1 - 1e-3)))
            if score[pivot] <= max(enough, 0):
                break
            height = np.sqrt(left[pivot])
            vector = np.append(-transform[:count, :rank] @ coordinates[:rank, pivot], 1) / height
            left[pivot] = 0
            gram[count, count] = norms[pivot]
            if vector**2 @ gram.diagonal()[: count + 1] > _LARGEST_COEFFICIENTS**2:
                continue
            order = tuple(map(int, candidates.orders[pivot]))
            column = candidates.values(self.kernel, order, candidates.points[[pivot]])[0]
            products = np.concatenate([crossed[pivot], column[chosen]])
            gram[count, :count] = gram[:count, count] = products
            # What seems left of a representer may be only the basis's rounding, and that compounds.
            readings = gram[: count + 1, : count + 1] @ vector
            overlap = np.linalg.norm(readings[:count] @ transform[:count, :rank])
            if abs(vector @ readings - 1) + overlap > _WORST_SKEW:
                continue
            coordinates[rank] = (column - coordinates[:rank, pivot] @ coordinates[:rank]) / height
            transform[: count + 1, rank] = vector
            left -= coordinates[rank] ** 2
            if targets is not None:
                targets -= np.outer(coordinates[rank], targets[pivot] / height)
            chosen.append(pivot)
            rank, count = rank + 1, count + 1
        if not chosen:
            return self
        centres = Representers.join([self.centres, candidates[chosen]], candidates.points.shape[1])
        return Basis(self.kernel, centres, transform[:count, :rank])
