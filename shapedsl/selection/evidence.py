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
from shapedsl.program.cone_program import Sparse
from shapedsl.program.least_distance import shortest_step
from shapedsl.program.matrix import Entries
from shapedsl.selection.designs import Columns, Design, dense
from shapedsl.selection.newton import FLAT, cholesky, flat_precisions
from shapedsl.selection.observations import Working
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.marginal import Quadratic

# The data chose which constraints bind, so only part of the freedom that they remove is credited.
_CREDIT = 0.6
_WIDEST_CONSTRAINED = 260
_EXACT = 1e-12


class Background:
    """The working least squares, less all that the other unknowns can explain.

    The function's `present` design and precision are read only if it is a crowd.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        working: Sequence[Working],
        others: Design,
        precisions: Array,
        name: str,
        present: tuple[Design, float],
    ) -> None:
        self.others, self.weights = others, [own.weights for own in working]
        self.pulls = [own.weights * own.targets for own in working]
        gram = others.gram(self.weights)
        sizes = (
            w.sum() * o.spread**2 for w, o in zip(self.weights, surrogate.observed, strict=True)
        )
        self.information = float(sum(sizes)) or 1.0
        flat = FLAT * np.maximum(gram.diagonal(), self.information) * ~others.penalized
        self.root = cholesky(gram, precisions + flat)
        self.explained = self.root.whitened(others.combine(self.pulls))
        total = sum(
            pull @ own.targets + own.rest for pull, own in zip(self.pulls, working, strict=True)
        )
        self.squares = float(total - self.explained @ self.explained)
        self.least_squares = _EXACT * max(float(total), self.information)
        free = int(np.sum(~others.penalized & (self.root.pivots > 10 * flat)))
        self.count = sum(observed.count for observed in surrogate.observed) - free
        self.is_dispersed = not all(o.loss.has_unit_dispersion for o in surrogate.observed)
        is_known = all(o.loss.is_never_overdispersed for o in surrogate.observed)
        self.most_dispersion = 1.0 if is_known else np.inf
        counts = [o.informative for o in surrogate.observed if o.informative is not None]
        self._informative = sum(counts) - free if counts else None
        # Limits that also read other unknowns are left out: those could give way instead.
        self.own_limits = [
            i
            for i, rows in enumerate([] if present[0].crowd else surrogate.limits)
            if not rows.slots and {term.member.function for term in rows.terms} == {name}
        ]
        self.slack = np.concatenate([[], *(surrogate.limits[i].offset for i in self.own_limits)])
        self._sharing: _Sharing | None = None
        if present[0].crowd and others.size:
            held, fitted = self._joint_fit(precisions, *present)
            values = others.values(held)
            self.pulls = [o.weights * (o.targets - v) for o, v in zip(working, values, strict=True)]
            self._sharing = _Sharing(
                gram,
                precisions + flat,
                others.gram(self.weights, present[0]),
                fitted,
                present[0].crowd,
            )
            misses = zip(self.pulls, working, values, strict=True)
            total = sum(pull @ (own.targets - v) + own.rest for pull, own, v in misses)
            self.squares = float(total + precisions @ held**2 - self._sharing.squares)

    def _joint_fit(self, precisions: Array, design: Design, precision: float) -> list[Array]:
        """The other unknowns and a design's, without the constraints."""
        joint = Design.join([self.others, design])
        gram = joint.gram(self.weights)
        precisions = np.append(precisions, design.penalized * precision)
        root = cholesky(gram, precisions + flat_precisions(gram, joint))
        return np.split(root.solve(joint.combine(self.pulls)), [self.others.size])

    def reduced(self, design: Design) -> tuple[Array, Array, Array]:
        """A design's Gram matrices before and after the others are integrated out, and its pulls.

        A crowd has one of each for every member, and any other design has one in all.
        """
        whole, pull = design.gram(self.weights), design.combine(self.pulls)
        if design.crowd:
            size, (rows, columns, values) = design.size // design.crowd, Entries.of(whole)
            wholes, pulls = np.zeros((design.crowd, size, size)), pull.reshape(-1, size)
            wholes[rows // size, rows % size, columns % size] = values
            if self._sharing is None:
                return wholes, wholes, pulls
            grams, explained = self._sharing.parts(self.others.gram(self.weights, design))
            return wholes, wholes - grams, pulls - explained
        if not self.others.size:
            return whole[None], whole[None], pull[None]
        shared = self.root.whitened(dense(self.others.gram(self.weights, design)))
        return (
            whole[None],
            (whole - shared.T @ shared)[None],
            (pull - self.explained @ shared)[None],
        )

    def quadratic(self, columns: Columns, mixing: Array) -> Quadratic:
        """The least squares in one function's own coordinates. `mixing` couples its members."""
        members, size = len(mixing), columns.size // len(mixing)
        whole, gram, pull = self.reduced(
            Design(((columns, None),), *np.zeros((2, columns.size), bool))
        )

        def blocks(matrix: Array) -> Array:
            if columns.crowd:
                return matrix
            return np.asarray(np.einsum("ijik->ijk", matrix.reshape(members, size, members, size)))

        is_apart = np.count_nonzero(blocks(gram)) == np.count_nonzero(gram)
        is_apart = bool(columns.crowd) or (is_apart and np.array_equal(mixing, np.eye(members)))
        own = self.own_limits if columns.size <= _WIDEST_CONSTRAINED else []
        return Quadratic(
            blocks(gram) if is_apart else gram,
            pull.reshape(members if is_apart else 1, -1),
            self.squares,
            self.count,
            blocks(whole).mean(axis=0),
            np.ones((1, 1)) if is_apart else mixing,
            dense(columns.limit_rows(own)),
            self.slack if own else np.zeros(0),
            self.information,
            self.least_squares,
            self.is_dispersed,
            self._informative,
            self.most_dispersion,
        )


class _Sharing:
    """What the other unknowns explain of each member of a crowd, while the rest stay as `fitted`.

    That keeps the members apart. It is exact for unknowns that one member has to itself. For those
    that all share, it leaves out the cross terms of the members' moves from their present fit.
    """

    def __init__(
        self, gram: Array | Sparse, precisions: Array, cross: Sparse, fitted: Array, members: int
    ) -> None:
        self._members, self._others = members, len(precisions)
        rows, columns, _ = Entries.of(cross)
        # Each member with each of the other unknowns that its rows read.
        self._pairs = np.unique(columns // (len(fitted) // members) * self._others + rows)
        self._ends = np.searchsorted(self._pairs, np.arange(1, members) * self._others)
        reads = [tuple(own) for own in np.split(self._pairs % self._others, self._ends)]
        places = {own: np.array(own, np.intp) for own in reads}
        roots = {
            own: cholesky(dense(gram[at][:, at]), precisions[at]) for own, at in places.items()
        }
        self._roots = [roots[own] for own in reads]
        self._fitted = [*map(np.matmul, self._whitened(cross), fitted.reshape(members, -1))]
        self.squares = sum(float(own @ own) for own in self._fitted)

    def parts(self, cross: Sparse) -> tuple[Array, Array]:
        """What each member's Gram matrix and pull lose, given its products with the others."""
        shared = self._whitened(cross)
        return np.array([o.T @ o for o in shared]), np.array(
            [*map(np.matmul, self._fitted, shared)]
        )

    def _whitened(self, cross: Sparse) -> list[Array]:
        size, (rows, columns, values) = cross.shape[1] // self._members, Entries.of(cross)
        pairs, stacked = columns // size * self._others + rows, np.zeros((len(self._pairs), size))
        kept = np.isin(pairs, self._pairs)
        stacked[self._pairs.searchsorted(pairs[kept]), columns[kept] % size] = values[kept]
        parts = zip(self._roots, np.split(stacked, self._ends), strict=True)
        return [root.whitened(own) for root, own in parts]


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
        wholes, grams, pulls = b.reduced(design)
        penalized, sizes = design.penalized[: pulls.shape[1]], wholes.diagonal(axis1=1, axis2=2)
        kernel, free = np.flatnonzero(penalized), np.flatnonzero(~penalized)
        self.information = float(sizes[:, kernel].sum())
        flat = FLAT * np.maximum(sizes[:, free], b.information)
        roots = np.tril([own.lower for own in map(cholesky, grams[:, free[:, None], free], flat)])
        lean = np.linalg.solve(roots, grams[:, free[:, None], kernel])
        free_pull = np.linalg.solve(roots, pulls[:, free, None])
        curvatures, turn = np.linalg.eigh(grams[:, kernel[:, None], kernel] - lean.mT @ lean)
        self._curvatures = np.maximum(curvatures.ravel(), 0)
        self._pull = ((pulls[:, None, kernel] - free_pull.mT @ lean) @ turn).ravel()
        self._squares = b.squares - np.vdot(free_pull, free_pull)
        # A flat prior would let a slope run away for nothing, as it does on separable labels.
        slopes = np.linalg.solve(roots.mT, free_pull)[:, design.slopes[free]]
        pivots = roots.diagonal(axis1=1, axis2=2) ** 2
        self._volume = float(np.log(pivots).sum() + np.vdot(slopes, slopes))
        self.count = b.count - int(np.sum(pivots > 10 * flat))

        self.is_constrained = bool(b.own_limits) and design.size <= _WIDEST_CONSTRAINED
        if self.is_constrained:
            limits = design.limit_rows(b.own_limits)
            self._plain = limits[:, kernel], limits[:, free]
            self._free_limits = np.linalg.solve(roots[0], limits[:, free].T).T
            self._limits = (limits[:, kernel] - self._free_limits @ lean[0]) @ turn[0]
            self._slack = b.slack + self._free_limits @ free_pull[0, :, 0]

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
        least = 0.0 if self._background.is_dispersed else 1.0
        dispersions = np.clip(squares / count, least, self._background.most_dispersion)
        return self.count * np.log(dispersions) + squares / dispersions, dispersions


def _log_volume(rows: Array) -> float:
    """log det(rows · rowsᵀ)."""
    heights = np.abs(np.diag(lapack.dgeqrf(rows.T)[0]))
    sizes = np.linalg.norm(rows[: len(heights)], axis=1)
    return 2 * float(np.log(np.maximum(heights, 1e-12 * sizes + 1e-300)).sum())
