"""The marginal likelihood of one function's kernel and ridge, the other unknowns integrated out.

A score is minus twice its logarithm, up to a constant. For least squares without constraints it
is REML. Constraints raise it by what the fit gives up to meet them, and lower it because
directions that they hold fixed cost no freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from shapedsl.model.formulas import Array
from shapedsl.program.least_distance import shortest_step
from shapedsl.selection.designs import Columns, Design
from shapedsl.selection.newton import FLAT, cholesky, whitened
from shapedsl.selection.observations import Working
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.marginal import Quadratic

# The data chose which constraints bind, so only part of the freedom that they remove is credited.
_CREDIT = 0.6
_WIDEST_CONSTRAINED = 260
_EXACT = 1e-12


class Background:
    """The working least squares, less all that the other unknowns can explain."""

    def __init__(
        self,
        surrogate: Surrogate,
        working: Sequence[Working],
        others: Design,
        precisions: Array,
        name: str,
    ) -> None:
        self.others, self.weights = others, [own.weights for own in working]
        self.pulls = [own.weights * own.targets for own in working]
        gram = others.gram(self.weights)
        sizes = (
            w.sum() * o.spread**2 for w, o in zip(self.weights, surrogate.observed, strict=True)
        )
        self.information = float(sum(sizes)) or 1.0
        flat = FLAT * np.maximum(np.diag(gram), self.information) * ~others.penalized
        self.root = cholesky(gram, precisions + flat)
        self.explained = whitened(self.root, others.combine(self.pulls))
        total = sum(
            pull @ own.targets + own.rest for pull, own in zip(self.pulls, working, strict=True)
        )
        self.squares = float(total - self.explained @ self.explained)
        self.least_squares = _EXACT * max(float(total), self.information)
        free = int(np.sum(~others.penalized & (np.diag(self.root) ** 2 > 10 * flat)))
        self.count = sum(observed.count for observed in surrogate.observed) - free
        self.is_dispersed = not all(o.loss.has_unit_dispersion for o in surrogate.observed)
        counts = [o.informative for o in surrogate.observed if o.informative is not None]
        self._informative = sum(counts) - free if counts else None
        # Limits that also read other unknowns are left out: those could give way instead.
        self.own_limits = [
            i
            for i, rows in enumerate(surrogate.limits)
            if not rows.slots and {term.member.function for term in rows.terms} == {name}
        ]
        self.slack = np.concatenate([[], *(surrogate.limits[i].offset for i in self.own_limits)])

    def quadratic(self, columns: Columns, mixing: Array) -> Quadratic:
        """The least squares in one function's own coordinates. `mixing` couples its members."""
        members, whole = len(mixing), columns.gram(self.weights, columns)
        gram, pull, size = whole, columns.combine(self.pulls), columns.size // members
        if self.others.size:
            plain = Design(((columns, None),), *np.zeros((2, columns.size), bool))
            shared = whitened(self.root, self.others.gram(self.weights, plain))
            gram, pull = whole - shared.T @ shared, pull - self.explained @ shared

        def blocks(matrix: Array) -> Array:
            return np.asarray(np.einsum("ijik->ijk", matrix.reshape(members, size, members, size)))

        is_apart = np.count_nonzero(blocks(gram)) == np.count_nonzero(gram)
        is_apart &= np.array_equal(mixing, np.eye(members))
        own = self.own_limits if columns.size <= _WIDEST_CONSTRAINED else []
        return Quadratic(
            blocks(gram) if is_apart else gram[None],
            pull.reshape(members if is_apart else 1, -1),
            self.squares,
            self.count,
            blocks(whole).mean(axis=0),
            np.ones((1, 1)) if is_apart else mixing,
            np.vstack([np.zeros((0, columns.size)), *(columns.limits[i] for i in own)]),
            self.slack if own else np.zeros(0),
            self.information,
            self.least_squares,
            self.is_dispersed,
            self._informative,
        )


@dataclass(frozen=True, eq=False)
class Scores:
    """The score, the dispersion, the squared norm and the freedom used, at each precision."""

    scores: Array
    dispersions: Array
    norms: Array
    freedoms: Array


class Evidence:
    """The marginal likelihood of one design, turned so that its curvature is diagonal."""

    def __init__(self, background: Background, design: Design) -> None:
        self._background = b = background
        shared = whitened(b.root, b.others.gram(b.weights, design))
        whole = design.gram(b.weights)
        gram, pull = whole - shared.T @ shared, design.combine(b.pulls) - b.explained @ shared
        kernel, free = np.flatnonzero(design.penalized), np.flatnonzero(~design.penalized)
        self.information = float(np.diag(whole)[kernel].sum())
        flat = FLAT * np.maximum(np.diag(whole)[free], b.information)
        root = cholesky(gram[free[:, None], free], flat)
        lean, free_pull = whitened(root, gram[free[:, None], kernel]), whitened(root, pull[free])
        curvatures, turn = np.linalg.eigh(gram[kernel[:, None], kernel] - lean.T @ lean)
        self._curvatures = np.maximum(curvatures, 0)
        self._pull = (pull[kernel] - free_pull @ lean) @ turn
        self._squares = b.squares - free_pull @ free_pull
        # A flat prior would let a slope run away for nothing, as it does on separable labels.
        slopes = whitened(root, free_pull, back=True)[design.slopes[free]]
        self._volume = 2 * float(np.log(np.diag(root)).sum()) + float(slopes @ slopes)
        self.count = b.count - int(np.sum(np.diag(root) ** 2 > 10 * flat))

        self.is_constrained = bool(b.own_limits) and design.size <= _WIDEST_CONSTRAINED
        if self.is_constrained:
            limits = np.vstack([design.limits[i] for i in b.own_limits])
            self._plain = limits[:, kernel], limits[:, free]
            self._free_limits = whitened(root, limits[:, free].T).T
            self._limits = (limits[:, kernel] - self._free_limits @ lean) @ turn
            self._slack = b.slack + self._free_limits @ free_pull

    def unconstrained(self, precisions: Array) -> Scores:
        totals = self._curvatures + precisions[:, None]
        weights = self._pull / totals
        scores, dispersions = self._score(self._squares - weights @ self._pull)
        scores = scores + self._volume + np.log(totals / precisions[:, None]).sum(axis=1)
        freedoms = (self._curvatures / totals).sum(axis=1)
        return Scores(scores, dispersions, (weights**2).sum(axis=1), freedoms)

    def shift(self, precision: float) -> float:
        """What the constraints add to the score; infinite where the design cannot meet them."""
        if not self.is_constrained:
            return 0.0
        totals = self._curvatures + precision
        weights = self._pull / totals
        rows = np.hstack([self._limits / np.sqrt(totals), self._free_limits])
        found = shortest_step(rows, self._slack + self._limits @ weights)
        if found is None:
            return np.inf
        step, held, _ = found
        if not len(held):
            return 0.0
        squares = self._squares - weights @ self._pull
        scores, dispersions = self._score(np.array([squares, squares + step @ step]))
        kernel, free = (part[held] for part in self._plain)
        prior = np.hstack([kernel / np.sqrt(precision), free / np.sqrt(dispersions[1])])
        narrowing = min(_log_volume(rows[held]) - _log_volume(prior), 0.0)
        return float(scores[1] - scores[0]) + _CREDIT * narrowing

    def _score(self, squares: Array) -> tuple[Array, Array]:
        """With the dispersion at its best value. Counts may be overdispersed, but never under."""
        count, squares = max(self.count, 1), np.maximum(squares, self._background.least_squares)
        dispersions = np.maximum(squares / count, 0.0 if self._background.is_dispersed else 1.0)
        return self.count * np.log(dispersions) + squares / dispersions, dispersions


def _log_volume(rows: Array) -> float:
    """log det(rows · rowsᵀ)."""
    heights = np.abs(np.diag(lapack.dgeqrf(rows.T)[0]))
    sizes = np.linalg.norm(rows[: len(heights)], axis=1)
    return 2 * float(np.log(np.maximum(heights, 1e-12 * sizes + 1e-300)).sum())
