"""A kernel as written, and the search for its free bandwidths along grids of halvings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shapedsl.functionals.sites import Site
from shapedsl.kernels import kernel_function
from shapedsl.model.checked import Trend
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Array, Number, number
from shapedsl.model.kernels import (
    BaseKernel,
    Gaussian,
    Kernel,
    Matern,
    Periodic,
    base_kernels,
    is_complete,
    map_base_kernels,
)
from shapedsl.model.problem import Problem
from shapedsl.spaces.interface import Space
from shapedsl.spaces.kernel.seeds import reduced, seeded
from shapedsl.spaces.kernel.space import KernelSpace
from shapedsl.spaces.spec import (
    FAR,
    UNTURNABLE,
    Candidate,
    Scorer,
    Setting,
    SpaceSpec,
    best_of,
    rounded,
)

_HasBandwidth = Gaussian | Matern | Periodic

# The least share of a Matérn kernel's variance that may lie in detail as fine as the bulk.
_FAINTEST_DETAIL = 1e-6
# What a bolder choice must gain in score: a constant trend, and unequal bandwidths.
_TREND_PRICE, _AXIS_PRICE = 2.0, 2.0
# Degrees of freedom. Where a kernel adds fewer to the trend, the simplest will do.
_NEXT_TO_NOTHING = 0.5
# Bandwidths, as shares of the range. Each halving past the usual has its price.
_LONGEST, _LONGEST_AXIS, _FIRST_SHARE, _SHORTEST = 2.0, 8.0, 0.5, 1 / 64
_USUAL_SHORTEST, _USUAL_ROUGH, _HALVING_PRICE = 1 / 16, 1 / 2, 4.0
_ROUGH_CENTRES, _SMOOTH_CENTRES, _MOST_CENTRES = 40, 100, 200
# The most that Π(1 + range/bandwidth) may be in two arguments and in more: a basis grows like it.
_MOST_VOLUME = {True: (50.0, 30.0), False: (100.0, 100.0)}


class KernelSpec(SpaceSpec):
    """A function with a kernel, or of many arguments. A free bandwidth is a share of its span."""

    def first_space(
        self, problem: Problem, sites: list[Site], cut: float, fineness: float
    ) -> Space:
        assert self.function.kernel is not None and self.function.trend is not None
        kernel = kernel_function(self.function.kernel, self.arity)
        return seeded(KernelSpace.around(sites, kernel, self.function.trend), sites, cut, fineness)

    @property
    def is_complete(self) -> bool:
        return is_complete(self.function.kernel)

    def default(self, problem: Problem, share: float = 1.0) -> Setting:
        return Setting(self.kernel(share), self.function.trend or "linear")

    def search(self, scorer: Scorer) -> Candidate:
        """A trend that is left out is linear, unless a constant one is clearly likelier."""
        if self.is_complete:
            return super().search(scorer)
        search, members = _BandwidthSearch(self, scorer), len(self.function.members)
        chosen = search.best(self.function.trend or "linear")
        if self.function.trend or not scorer.has_time() or scorer.count <= members * self.arity + 3:
            return chosen
        linear, level = map(scorer.score, (chosen.space, replace(chosen.space, trend="constant")))
        if not level.score < linear.score - _TREND_PRICE:
            return chosen
        is_idle = level.freedom < _NEXT_TO_NOTHING and self.ridge_is_open
        return level if is_idle else search.best("constant")

    def coarse_space(self, kernel: Kernel | None, template: Space, inputs: Array) -> Space:
        if self.is_complete:
            return template
        kernel = kernel or self.kernel(_FIRST_SHARE)
        return reduced(kernel, template, inputs, len(self.function.members), _SMOOTH_CENTRES)[0]

    def stretched(self, kernel: Kernel, factor: float) -> Kernel:
        written = iter(base_kernels(self.function.kernel) if self.function.kernel else ())

        def stretch(base: BaseKernel) -> Kernel:
            is_written = getattr(next(written, None), "bandwidth", None) is not None
            if is_written or not isinstance(base, _HasBandwidth):
                return base
            widths = (rounded(number(width) * factor, 5) for width in base.bandwidth or ())
            return replace(base, bandwidth=tuple(map(Number, widths)))

        return map_base_kernels(kernel, stretch)

    def lengths(self) -> Iterator[tuple[float, float]]:
        for base in base_kernels(self.template):
            if isinstance(base, _HasBandwidth):
                for axis, width in zip(base.axes, base.bandwidth or (), strict=True):
                    yield number(width), self._span(base, axis)

    def describe(self, setting: Setting) -> tuple[dict[str, object], list[str]]:
        """The bandwidth is that of the only kernel with one."""
        (entry, chosen), kernel = super().describe(setting), setting.kernel
        bases = [base for base in base_kernels(kernel) if isinstance(base, _HasBandwidth)]
        if len(bases) == 1:
            widths = [*map(number, bases[0].bandwidth or ())]
            entry["bandwidth"] = widths[0] if len(widths) == 1 else widths
            if self.spans:
                chosen = [*["kernel"] * (self.function.kernel is None), "bandwidth", *chosen[1:]]
        return entry, chosen

    @cached_property
    def ranges(self) -> Array:
        """How far the data reach along each argument; for a constant one, its own size."""
        if self.function.extent is None:
            return np.ones(self.arity)
        lower, upper = self.function.extent.corners()
        return np.where(upper > lower, upper - lower, np.where(upper != 0, np.abs(upper), 1.0))

    @cached_property
    def order(self) -> int:
        """That of the highest derivative which the model reads."""
        own = (
            a
            for a in self.model.atoms()
            if isinstance(a, Evaluation) and a.member.function == self.name
        )
        return max((sum(atom.order) for atom in own), default=0)

    @property
    def nu(self) -> float:
        """A Matérn kernel whose last derivative is constrained would make the solve slow."""
        return max(2.5, self.order + (1.5 if self.arity == 1 else 2.5))

    @property
    def template(self) -> Kernel:
        return self.function.kernel or Gaussian(tuple(range(self.arity)), None)

    @cached_property
    def spans(self) -> list[float]:
        """What each free bandwidth is a share of."""
        return [
            self._span(base, axis)
            for base in base_kernels(self.template)
            if isinstance(base, _HasBandwidth) and base.bandwidth is None
            for axis in base.axes
        ]

    def kernel(self, shares: Sequence[float] | float) -> Kernel:
        widths = iter(np.multiply(shares, self.spans))

        def fill(base: BaseKernel) -> Kernel:
            if isinstance(base, Matern) and base.nu is None:
                base = replace(base, nu=self.nu)
            if isinstance(base, _HasBandwidth) and base.bandwidth is None:
                own = tuple(Number(rounded(next(widths), 5)) for _ in base.axes)
                return replace(base, bandwidth=own)
            return base

        return map_base_kernels(self.template, fill)

    def _span(self, base: BaseKernel, axis: int) -> float:
        """A periodic kernel's bandwidth is in radians of its cycle."""
        return np.pi if isinstance(base, Periodic) else float(self.ranges[axis])


class _BandwidthSearch:
    """The search for one function's kernel. Once time is up, only a grid's first is tried."""

    def __init__(self, spec: KernelSpec, scorer: Scorer) -> None:
        self._spec, self._scorer, self._rough_centres = spec, scorer, _ROUGH_CENTRES
        # To reach across a wide gap and still resolve the bulk, a kernel must be rough.
        self._far_nu = max(1.5, spec.order + 0.5)

    def best(self, trend: Trend) -> Candidate:
        spec = self._spec
        self._scorer.forget()
        if not spec.spans:
            return self._try(spec.kernel(()), trend)
        if len(spec.spans) > 1:
            return self._by_axis(trend)
        is_rough = any(isinstance(base, Matern) for base in base_kernels(spec.template))
        shares = self._rough_shares() if is_rough else [*_LONGEST * 2 ** (-np.arange(15) / 2)]
        return best_of(self._descend(shares, trend))

    def _rough_shares(self) -> list[float]:
        """Down to an eighth of the data's bulk, but a solve cannot cross too many bandwidths."""
        shortest = max(self._scorer.bulk / 8, _USUAL_SHORTEST)
        halvings = round(float(np.log2(_LONGEST / shortest)))
        shares = _LONGEST * 0.5 ** np.arange(halvings + 1)
        if self._scorer.bulk >= FAR:
            return [*shares]
        resolves = (self._scorer.bulk / shares) ** (2 * self._far_nu) >= _FAINTEST_DETAIL
        return [*shares[(shares <= 4 * shortest) | (resolves & (shares <= _USUAL_ROUGH))]]

    def _descend(self, shares: Sequence[float], trend: Trend) -> list[Candidate]:
        found: list[Candidate] = []
        is_smooth = not isinstance(self._spec.template, Matern)
        # A constrained Matérn fit is far easier to solve when few bandwidths span its region.
        is_dear = not is_smooth and self._scorer.is_constrained
        usual = _USUAL_ROUGH if is_dear else _USUAL_SHORTEST if is_smooth else 0.0
        for share in shares:
            excess = float(np.log2(max(usual / share, 1)))
            if excess and found and found[-1].score > best_of(found).score + UNTURNABLE:
                break
            kernel = self._spec.kernel(share)
            if found and not self._scorer.allows(kernel):
                break
            candidate = self._try(kernel, trend, bool(found))
            # Short bandwidths make the solve dear, and must earn their place.
            found.append(replace(candidate, score=candidate.score + _HALVING_PRICE * excess))
        return found

    def _by_axis(self, trend: Trend) -> Candidate:
        """One share for all the bandwidths, and then each in turn while that helps."""
        count = len(self._spec.spans)
        tried: dict[tuple[float, ...], Candidate] = {}

        def at(shares: Array) -> Candidate:
            if (key := tuple(shares)) not in tried:
                kernel = self._spec.kernel(key)
                if tried and not self._scorer.allows(kernel):
                    return replace(next(iter(tried.values())), score=np.inf)
                tried[key] = self._try(kernel, trend, bool(tried))
            return tried[key]

        equal = [np.full(count, _LONGEST * 0.5**step) for step in range(6)]
        best = min([equal[0], *filter(self._is_affordable, equal)], key=lambda s: at(s).score)
        for axis in [*range(count)] * (2 if count < 5 else 1):
            for factor in (4.0, 2.0, 0.5):
                moves = np.where(np.arange(count) == axis, factor, 1.0)
                while self._is_affordable(moved := best * moves) and (
                    at(moved).score < at(best).score - _AXIS_PRICE
                ):
                    best = moved
        return at(best)

    def _is_affordable(self, shares: Array) -> bool:
        widths, volume = self._scorer.template.widths, 0.0
        lengths = np.full(len(widths), np.inf)
        for base in base_kernels(self._spec.kernel(tuple(shares))):
            if isinstance(base, Gaussian | Matern) and base.bandwidth:
                own = [width.value for width in base.bandwidth if isinstance(width, Number)]
                lengths[list(base.axes)] = own
                volume = max(volume, float(np.prod(1 + (widths / lengths)[list(base.axes)])))
        limits = _MOST_VOLUME[self._scorer.is_constrained]
        in_range = shares.min() >= _SHORTEST and shares.max() <= _LONGEST_AXIS
        return bool(in_range and volume <= limits[len(widths) > 2])

    def _try(self, kernel: Kernel, trend: Trend, may_refuse: bool = False) -> Candidate:
        is_rough = self._spec.arity == 1 and isinstance(kernel, Matern)
        most = self._rough_centres if is_rough else _SMOOTH_CENTRES
        space, left = self._space(kernel, trend, most)
        if left > 1e-3 and not is_rough and self._spec.arity == 1:
            space, left = self._space(kernel, trend, _MOST_CENTRES)
        if may_refuse and left > 0.1 and not is_rough:
            return Candidate(space, 1.0, np.inf)
        found = self._scorer.score(space)
        members = len(self._spec.function.members)
        if is_rough and most < _MOST_CENTRES and found.freedom > members * most / 2.5:
            self._rough_centres = _MOST_CENTRES
            return self._try(kernel, trend)
        return found

    def _space(self, kernel: Kernel, trend: Trend, most: int) -> tuple[Space, float]:
        template, members = replace(self._scorer.template, trend=trend), self._spec.function.members
        return reduced(kernel, template, self._scorer.inputs, len(members), most)
