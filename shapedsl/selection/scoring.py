"""One function's space, trend and ridge, chosen by their evidence."""

from functools import cached_property

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Mask
from shapedsl.selection.designs import Designer
from shapedsl.selection.evidence import Background, Evidence, Scores
from shapedsl.selection.room import Room
from shapedsl.selection.surrogate import Surrogate
from shapedsl.spaces.interface import Space
from shapedsl.spaces.marginal import Quadratic
from shapedsl.spaces.spec import FAR, HOPELESS, UNTURNABLE, Candidate, Description

# Precisions, as shares of the data's information, from stiff to nearly interpolating.
_PRECISIONS = 10.0 ** np.arange(1, -10.1, -0.5)
_FAR_PRECISIONS = 10.0 ** np.arange(1, -13.1, -0.5)
# The prior may be so many times as wide as the response's spread, or as a unit of a link.
_WIDEST_PRIOR, _WIDEST_LINKED_PRIOR, _WIDEST_MODEST_PRIOR = 300.0, 30.0, 3.0


class EvidenceScorer:
    """The `Scorer` of one function's candidates, with the other unknowns as they stand."""

    def __init__(
        self,
        surrogate: Surrogate,
        designer: Designer,
        background: Background,
        room: Room,
        deadline: Deadline,
    ) -> None:
        self._designer, self._surrogate, self._spec = designer, surrogate, designer.spec
        self._background, self._room, self._deadline = background, room, deadline
        self.template, self.inputs = designer.template, designer.inputs
        self.is_constrained, self._heeds_constraints = bool(background.own_limits), True
        self._best = self._best_plain = np.inf
        self.precisions = surrogate.observed[0].precisions
        self.count, written = background.count, surrogate.ridges[self._spec.name]
        self.precision = None if self._spec.ridge_is_open else surrogate.precision(written)

    @cached_property
    def bulk(self) -> float:
        if self._spec.arity > 1 or len(distinct := np.unique(self.inputs)) < 2:
            return 1.0
        low, high = np.quantile(distinct, [0.25, 0.75])
        return float(min(2 * (high - low) / (distinct[-1] - distinct[0]), 1.0))

    def choose(self) -> Candidate:
        chosen = self._spec.search(self)
        if np.isfinite(chosen.score):
            return chosen
        # The solve explains a conflict among the constraints; it only needs some space.
        self._heeds_constraints = False
        return self._spec.search(self)

    def forget(self) -> None:
        self._best = np.inf

    def has_time(self) -> bool:
        return not self._deadline.has_passed

    def allows(self, kernel: Description) -> bool:
        return self.has_time() and self._room.allows(self._spec.name, kernel)

    def quadratic(self, space: Space) -> Quadratic:
        return self._background.quadratic(self._designer.columns(space), self._designer.mixing)

    def score(self, space: Space) -> Candidate:
        """That of all the ridges together, with their geometric posterior mean as precision."""
        evidence = Evidence(self._background, self._designer.design(space))
        precisions = self._precisions(evidence)
        plain = evidence.unconstrained(precisions)
        scores = np.where(self._allowed(evidence, precisions, plain), plain.scores, np.inf)
        start = int(np.argmin(scores))
        if self._heeds_constraints and evidence.is_constrained:
            is_hopeless = scores[start] > max(self._best, self._best_plain) + UNTURNABLE
            scores = (
                scores + np.inf if is_hopeless else _walk(evidence, precisions, scores, self._best)
            )
        least = float(scores.min())
        if not np.isfinite(least):
            return Candidate(space, precisions[start], np.inf, plain.freedoms[start])
        if least < self._best:
            self._best, self._best_plain = least, plain.scores[start]
        weights = np.exp((least - scores) / 2)
        precision = float(np.exp(np.average(np.log(precisions), weights=weights)))
        score = least - 2 * float(np.log(weights.sum()))
        freedom = float(np.average(plain.freedoms, weights=weights))
        return Candidate(space, precision, score, freedom)

    def _allowed(self, evidence: Evidence, precisions: Array, plain: Scores) -> Mask:
        """A bound or a price on the norm acts as a ridge of at least some size."""
        surrogate, name = self._surrogate, self._spec.name
        widest = _WIDEST_PRIOR if self._background.is_dispersed else _WIDEST_LINKED_PRIOR
        widest = _WIDEST_MODEST_PRIOR if surrogate.is_modest else widest
        spreads = plain.dispersions / precisions * evidence.information
        allowed = spreads <= (widest / self.bulk**2) ** 2 * self._background.information
        norms = np.sqrt(plain.norms / len(self._spec.function.members))
        allowed &= norms <= surrogate.norms.get(name, np.inf)
        allowed &= 2 * precisions * norms >= surrogate.precision(surrogate.prices.get(name, 0.0))
        allowed[0] = True
        return allowed

    def _precisions(self, evidence: Evidence) -> Array:
        spec = self._spec
        shares = _FAR_PRECISIONS if self.bulk < FAR else _PRECISIONS
        grid = shares * (evidence.information or 1.0) / len(spec.function.members)
        written = self._surrogate.precision(self._surrogate.ridges[spec.name])
        is_held = spec.name in {*self._surrogate.norms, *self._surrogate.prices}
        if not spec.ridge_is_open and (written or not is_held):
            return np.array([max(written, grid[-1])])
        # With next to no residual freedom, noise cannot be told from signal.
        return grid[:1] if evidence.count < 2 and self._background.is_dispersed else grid


def _walk(evidence: Evidence, precisions: Array, plain: Array, rival: float) -> Array:
    """Constrained scores, outwards from the best unconstrained one for as long as they matter."""
    scores, start = np.full(len(plain), np.inf), int(np.argmin(plain))
    for places in (range(start, len(plain)), range(start - 1, -1, -1)):
        last = scores[start]
        for place in (place for place in places if np.isfinite(plain[place])):
            scores[place] = score = plain[place] + evidence.shift(precisions[place])
            if score >= last and score > min(scores.min(), rival) + HOPELESS:
                break
            last = score
    return scores
