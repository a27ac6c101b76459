"""One function's kernel, trend and ridge: ladders of bandwidths, weighed by their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.model.checked import Trend
from shapedsl.model.formulas import Array, Number
from shapedsl.model.kernels import Gaussian, Kernel, KernelSum, Matern, ScaledKernel, base_kernels
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Mask
from shapedsl.selection.designs import Designer
from shapedsl.selection.evidence import Background, Evidence, Scores
from shapedsl.selection.room import Room
from shapedsl.selection.settings import rounded
from shapedsl.selection.sketch import Sketch
from shapedsl.spaces.kernel.basis import Basis

# Precisions, as shares of the data's information, from stiff to nearly interpolating.
_PRECISIONS = 10.0 ** np.arange(1, -10.1, -0.5)
_FAR_PRECISIONS = 10.0 ** np.arange(1, -13.1, -0.5)
# The prior may be so many times as wide as the response's spread, or as a unit of a link.
_WIDEST_PRIOR, _WIDEST_LINKED_PRIOR, _WIDEST_MODEST_PRIOR = 300.0, 30.0, 3.0
# Where the bulk of the data is less than this share of their range, the rest are far outliers.
_FAR = 1 / 16
# The least share of a Matérn kernel's variance that may lie in detail as fine as the bulk.
_FAINTEST_DETAIL = 1e-6
# Differences of score: a candidate this much worse has no weight, and constraints seldom turn one.
_HOPELESS, _UNTURNABLE = 7.0, 25.0
# What a dearer or bolder choice must gain: a Matérn kernel, a constant trend, unequal bandwidths.
_ROUGH_PRICE, _TREND_PRICE, _AXIS_PRICE = 3.0, 2.0, 2.0
# Bandwidths, as shares of the range. Each halving past the usual has its price.
_LONGEST, _LONGEST_AXIS, _SHORTEST = 2.0, 8.0, 1 / 64
_USUAL_SHORTEST, _USUAL_ROUGH, _HALVING_PRICE = 1 / 16, 1 / 2, 4.0
_MOST_MIXED, _LEAST_WEIGHT = 4, 0.03
# Degrees of freedom. Where the kernel adds fewer to the trend, the simplest will do.
_NEXT_TO_NOTHING = 0.5
_ROUGH_CENTRES, _SMOOTH_CENTRES, _MOST_CENTRES = 40, 100, 200
# The most that Π(1 + range/bandwidth) may be in two arguments and in more: a basis grows like it.
_MOST_VOLUME = {True: (50.0, 30.0), False: (100.0, 100.0)}


@dataclass(frozen=True, eq=False)
class Candidate:
    """`score` is that of the ridges together, and `precision` their geometric posterior mean."""

    kernel: Kernel
    trend: Trend
    basis: Basis
    precision: float
    score: float
    freedom: float = 0.0


class Ladders:
    """Once the deadline has passed, no candidate is tried but the first of a ladder."""

    def __init__(
        self,
        sketch: Sketch,
        designer: Designer,
        background: Background,
        room: Room,
        deadline: Deadline,
    ) -> None:
        self._room, self._deadline = room, deadline
        self._sketch, self._designer, self._background = sketch, designer, background
        self._opening = designer.opening
        self._best = self._best_plain = np.inf
        self._is_constrained = True
        self._rough_centres = _ROUGH_CENTRES
        # To reach across a wide gap and still resolve the bulk, a kernel must be rough.
        self._far_nu = max(1.5, self._opening.order + 0.5)
        self._bulk = 1.0
        if self._opening.arity == 1 and len(distinct := np.unique(designer.inputs)) > 1:
            low, high = np.quantile(distinct, [0.25, 0.75])
            self._bulk = min(2 * (high - low) / (distinct[-1] - distinct[0]), 1.0)

    def choose(self) -> Candidate:
        chosen = self._with_trend(self._opening.function.trend or "linear")
        if not np.isfinite(chosen.score):
            # The solve explains a conflict among the constraints; it only needs some kernel.
            self._is_constrained = False
            chosen = self._with_trend(chosen.trend)
        slopes = len(self._opening.function.members) * self._opening.arity
        is_open = self._opening.function.trend is None and not self._deadline.has_passed
        if is_open and self._background.count > slopes + 3:
            linear, level = (
                self._weigh(chosen.kernel, t, chosen.basis) for t in ("linear", "constant")
            )
            if level.score < linear.score - _TREND_PRICE:
                is_idle = level.freedom < _NEXT_TO_NOTHING and self._opening.ridge_is_open
                return level if is_idle else self._with_trend("constant")
        return chosen

    def _with_trend(self, trend: Trend) -> Candidate:
        opening, self._best = self._opening, np.inf
        if not opening.spans:
            return self._try(opening.kernel(()), trend)
        if len(opening.spans) > 1:
            return self._by_axis(trend)
        if opening.function.kernel is not None:
            is_rough = any(isinstance(base, Matern) for base in base_kernels(opening.template))
            shares = self._rough_shares() if is_rough else self._smooth_shares(2**-0.5)
            return _least(self._descend(opening.template, shares, trend))
        smooth = self._descend(Gaussian((0,), None), self._smooth_shares(0.5), trend)
        template = Matern((0,), None, self._far_nu if self._bulk < _FAR else None)
        if self._is_worth_trying(opening.kernel(_LONGEST, template)):
            rough = _least(self._descend(template, self._rough_shares(), trend))
            if rough.score < _least(smooth).score - _ROUGH_PRICE * len(opening.function.members):
                return rough
        return self._mixture(smooth) if opening.ridge_is_open else _least(smooth)

    def _smooth_shares(self, step: float) -> list[float]:
        """A Gaussian much shorter than a gap in the data would sag to its trend there."""
        distinct, span = np.unique(self._designer.inputs[:, 0]), self._opening.ranges[0]
        gap = np.diff(distinct).max() / span if len(distinct) > 1 else 1.0
        # Constraints stop the sag, but a very short kernel would slip between their points.
        stiffness = 2 if self._background.own_limits else 1
        reach = self._designer.space.widths[0] / span
        shortest = max(gap / (2 * stiffness), _SHORTEST * stiffness * reach)
        if self._opening.function.kernel is not None:
            shortest = _SHORTEST
        shares = _LONGEST * step ** np.arange(32)
        return [_LONGEST, *shares[1:][shares[1:] >= 0.999 * shortest]]

    def _rough_shares(self) -> list[float]:
        """Down to an eighth of the data's bulk, but a solve cannot cross too many bandwidths."""
        shortest = max(self._bulk / 8, _USUAL_SHORTEST)
        halvings = round(float(np.log2(_LONGEST / shortest)))
        shares = _LONGEST * 0.5 ** np.arange(halvings + 1)
        if self._bulk >= _FAR:
            return [*shares]
        resolves = (self._bulk / shares) ** (2 * self._far_nu) >= _FAINTEST_DETAIL
        return [*shares[(shares <= 4 * shortest) | (resolves & (shares <= _USUAL_ROUGH))]]

    def _descend(self, template: Kernel, shares: Sequence[float], trend: Trend) -> list[Candidate]:
        found: list[Candidate] = []
        is_smooth = not isinstance(template, Matern)
        # A constrained Matérn fit is far easier to solve when few bandwidths span its region.
        is_dear = not is_smooth and self._background.own_limits
        usual = _USUAL_ROUGH if is_dear else _USUAL_SHORTEST if is_smooth else 0.0
        for share in shares:
            excess = float(np.log2(max(usual / share, 1)))
            if excess and found and found[-1].score > _least(found).score + _UNTURNABLE:
                break
            kernel = self._opening.kernel(share, template)
            if found and not self._is_worth_trying(kernel):
                break
            candidate = self._try(kernel, trend, bool(found))
            # Short bandwidths make the solve dear, and must earn their place.
            found.append(replace(candidate, score=candidate.score + _HALVING_PRICE * excess))
        return found

    def _by_axis(self, trend: Trend) -> Candidate:
        """One share for all the bandwidths, and then each in turn while that helps."""
        count = len(self._opening.spans)
        tried: dict[tuple[float, ...], Candidate] = {}

        def at(shares: Array) -> Candidate:
            if (key := tuple(shares)) not in tried:
                kernel = self._opening.kernel(key)
                if tried and not self._is_worth_trying(kernel):
                    return replace(next(iter(tried.values())), score=np.inf)
                tried[key] = self._try(kernel, trend, bool(tried))
            return tried[key]

        equal = [np.full(count, _LONGEST * 0.5**rung) for rung in range(6)]
        best = min([equal[0], *filter(self._is_affordable, equal)], key=lambda s: at(s).score)
        for axis in [*range(count)] * (2 if count < 5 else 1):
            for factor in (4.0, 2.0, 0.5):
                moves = np.where(np.arange(count) == axis, factor, 1.0)
                while self._is_affordable(moved := best * moves) and (
                    at(moved).score < at(best).score - _AXIS_PRICE
                ):
                    best = moved
        return at(best)

    def _is_worth_trying(self, kernel: Kernel) -> bool:
        return not self._deadline.has_passed and self._room.allows(self._opening.name, kernel)

    def _is_affordable(self, shares: Array) -> bool:
        widths, volume = self._designer.space.widths, 0.0
        lengths = np.full(len(widths), np.inf)
        for base in base_kernels(self._opening.kernel(tuple(shares))):
            if isinstance(base, Gaussian | Matern) and base.bandwidth:
                own = [width.value for width in base.bandwidth if isinstance(width, Number)]
                lengths[list(base.axes)] = own
                volume = max(volume, float(np.prod(1 + (widths / lengths)[list(base.axes)])))
        limits = _MOST_VOLUME[bool(self._background.own_limits)]
        in_range = shares.min() >= _SHORTEST and shares.max() <= _LONGEST_AXIS
        return bool(in_range and volume <= limits[len(widths) > 2])

    def _mixture(self, ladder: list[Candidate]) -> Candidate:
        """The prior whose covariance is the candidates' own, averaged by their evidence."""
        best = _least(ladder)
        if not np.isfinite(best.score):
            return best
        weights = np.exp((best.score - np.array([own.score for own in ladder])) / 2)
        likeliest = np.sort(np.argsort(-weights, kind="stable")[:_MOST_MIXED])
        kept = [i for i in likeliest if weights[i] > _LEAST_WEIGHT * weights.sum()]
        if np.average([own.freedom for own in ladder], weights=weights) < _NEXT_TO_NOTHING:
            return ladder[0]
        if len(kept) < 2:
            return best
        variances = np.array([weights[i] / ladder[i].precision for i in kept]) / weights[kept].sum()
        factors = (rounded(variance / variances.max(), 2) for variance in variances)
        kernel = KernelSum(
            tuple(
                ladder[i].kernel if factor == 1 else ScaledKernel(Number(factor), ladder[i].kernel)
                for i, factor in zip(kept, factors, strict=True)
            )
        )
        if not self._room.allows(self._opening.name, kernel):
            return best
        basis = self._designer.basis(kernel, _SMOOTH_CENTRES)[0]
        return replace(best, kernel=kernel, basis=basis, precision=1 / variances.max())

    def _try(self, kernel: Kernel, trend: Trend, may_refuse: bool = False) -> Candidate:
        is_rough = self._opening.arity == 1 and isinstance(kernel, Matern)
        most = self._rough_centres if is_rough else _SMOOTH_CENTRES
        basis, left = self._designer.basis(kernel, most)
        if left > 1e-3 and not is_rough and self._opening.arity == 1:
            basis, left = self._designer.basis(kernel, _MOST_CENTRES)
        if may_refuse and left > 0.1 and not is_rough:
            return Candidate(kernel, trend, basis, 1.0, np.inf)
        found = self._weigh(kernel, trend, basis)
        members = len(self._opening.function.members)
        if is_rough and most < _MOST_CENTRES and found.freedom > members * most / 2.5:
            self._rough_centres = _MOST_CENTRES
            return self._try(kernel, trend)
        return found

    def _weigh(self, kernel: Kernel, trend: Trend, basis: Basis) -> Candidate:
        evidence = Evidence(self._background, self._designer.design(basis, trend))
        precisions = self._precisions(evidence)
        plain = evidence.unconstrained(precisions)
        scores = np.where(self._allowed(evidence, precisions, plain), plain.scores, np.inf)
        start = int(np.argmin(scores))
        if self._is_constrained and evidence.is_constrained:
            is_hopeless = scores[start] > max(self._best, self._best_plain) + _UNTURNABLE
            scores = (
                scores + np.inf if is_hopeless else _walk(evidence, precisions, scores, self._best)
            )
        least = float(scores.min())
        if not np.isfinite(least):
            return Candidate(kernel, trend, basis, precisions[start], np.inf, plain.freedoms[start])
        if least < self._best:
            self._best, self._best_plain = least, plain.scores[start]
        weights = np.exp((least - scores) / 2)
        precision = float(np.exp(np.average(np.log(precisions), weights=weights)))
        score = least - 2 * float(np.log(weights.sum()))
        freedom = float(np.average(plain.freedoms, weights=weights))
        return Candidate(kernel, trend, basis, precision, score, freedom)

    def _allowed(self, evidence: Evidence, precisions: Array, plain: Scores) -> Mask:
        """A bound or a price on the norm acts as a ridge of at least some size."""
        sketch, name = self._sketch, self._opening.name
        widest = _WIDEST_PRIOR if self._background.is_dispersed else _WIDEST_LINKED_PRIOR
        widest = _WIDEST_MODEST_PRIOR if sketch.is_modest else widest
        spreads = plain.dispersions / precisions * evidence.information
        allowed = spreads <= (widest / self._bulk**2) ** 2 * self._background.information
        norms = np.sqrt(plain.norms / len(self._opening.function.members))
        allowed &= norms <= sketch.norms.get(name, np.inf)
        allowed &= 2 * precisions * norms >= sketch.precision(sketch.prices.get(name, 0.0))
        allowed[0] = True
        return allowed

    def _precisions(self, evidence: Evidence) -> Array:
        opening = self._opening
        shares = _FAR_PRECISIONS if self._bulk < _FAR else _PRECISIONS
        grid = shares * (evidence.information or 1.0) / len(opening.function.members)
        written = self._sketch.precision(self._sketch.ridges[opening.name])
        is_held = opening.name in {*self._sketch.norms, *self._sketch.prices}
        if not opening.ridge_is_open and (written or not is_held):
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
            if score >= last and score > min(scores.min(), rival) + _HOPELESS:
                break
            last = score
    return scores


def _least(candidates: Sequence[Candidate]) -> Candidate:
    """Of near ties the first, which is the smoothest."""
    least = min(candidate.score for candidate in candidates)
    return next(candidate for candidate in candidates if not candidate.score > least + 1e-3)
