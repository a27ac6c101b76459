"""A fitted function that is a kernel expansion."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from shapedsl.model.checked import Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import (
    Gaussian,
    Kernel,
    KernelProduct,
    KernelSum,
    LinearSystem,
    Matern,
    Periodic,
    Polynomial,
    ScaledKernel,
    base_kernels,
    is_complete,
)
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials, Spans
from shapedsl.verify.arithmetic.balls import convert
from shapedsl.verify.arithmetic.rounding import EPSILON
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.spaces.interface import HIGHEST_ORDER, EnclosedFunction
from shapedsl.verify.spaces.kernel.gaussian import GaussianSummand
from shapedsl.verify.spaces.kernel.isotropic import IsotropicSummand
from shapedsl.verify.spaces.kernel.matern import MaternSummand
from shapedsl.verify.spaces.kernel.pairs import find_seams
from shapedsl.verify.spaces.kernel.summand import Summand

# The exact sum of products of doubles is written as up to this many doubles.
_MOST_PIECES = 8
_MANY_POINTS = 256
# A kink that comes from the rounding of a kernel's constants is ignored only while the terms of
# the expansion are at most this many times the size of their sum.
_GREATEST_CANCELLATION = 1e6


class EnclosedExpansion(EnclosedFunction):
    """A kernel expansion, split by its kernel's summands so that each is enclosed as suits it."""

    def __init__(self, member: Member, expansion: Expansion) -> None:
        super().__init__(member, expansion)
        kernel, bases = expansion.kernel, [*base_kernels(expansion.kernel)]
        if any(isinstance(base, LinearSystem) for base in bases):
            raise UndecidedError(
                f"the kernel of {member} combines a trajectory with another kernel"
            )
        if not is_complete(kernel) or not _is_valid(kernel):
            raise UndecidedError(f"the kernel of {member} has a missing or invalid setting")
        self.default_length = float(any(isinstance(base, Polynomial) for base in bases))
        self.summands = [*_summands(kernel, Balls.of(1.0), expansion)]
        self._seams = [(seam, s) for s in self.summands for own in s.seams.values() for seam in own]

    def _reading(self, order: Index) -> list[Summand]:
        derived = {axis for axis, count in enumerate(order) if count}
        return [summand for summand in self.summands if derived <= set(summand.axes)]

    def vanishes(self, order: Index) -> bool:
        return not self._reading(order)

    def values(self, points: Patches, order: Index, kind: type[N], accuracy: float = 0.0) -> N:
        if accuracy and (found := self._tabulated(points, order, accuracy)) is not None:
            return kind.of(found)
        self._require_derivative(points, order)
        total = kind.of(np.zeros(len(points)))
        for summand in self._reading(order):
            total = total + summand.values(points, order, kind) * convert(summand.factor, kind)
        return total

    def _tabulated(self, points: Patches, order: Index, accuracy: float) -> Interval | None:
        """Values at many points from a few Taylor models, where that is quicker and accurate."""
        if self.arity > 1 or self._seams or self.vanishes(order) or len(points) < _MANY_POINTS:
            return None
        cover = points.spans[0].cover
        lower, upper = cover.lo.min(), cover.hi.max()
        count = max(16, (upper - lower) / self.length(0))
        if lower == upper or not count * 16 < len(points):
            return None
        edges = np.unique([lower, *np.linspace(lower, upper, math.ceil(count) + 1)[1:-1], upper])
        cells = np.searchsorted(edges[1:-1], cover.lo, side="right")
        start, end = Interval.of(edges[cells]), Interval.of(edges[cells + 1])
        models = self.models(Patches((Spans.between(edges[:-1], edges[1:]),)), order, accuracy)
        values = models[cells].at(((cover - start) + (cover - end)) / (end - start))
        good = (cover.hi <= end.lo) & (values.hi - values.lo <= 32 * accuracy)
        return values if good.all() else None

    def _models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        self._require_derivative(patches, order)
        parts = []
        for summand in self._reading(order):
            size = summand.factor.nearest_intervals()
            part = summand.models(patches, order, float(accuracy / size.magnitude()))
            parts.append(part if size.lo == size.hi == 1 else part.scaled(size))
        return sum(parts[1:], parts[0])

    def admits(self, order: Index) -> bool:
        return True  # Each enclosure refuses the centres at which it does not exist.

    def _require_derivative(self, patches: Patches, order: Index) -> None:
        """Refuse a derivative that jumps, or does not exist, at a centre on one of the patches."""
        if sum(order) > HIGHEST_ORDER:
            raise UndecidedError(f"derivatives above order {HIGHEST_ORDER} are not verified")
        reading = self._reading(order)
        for seam, summand in self._seams:
            counts = (summand.orders + order)[:, seam.axes].sum(axis=1)
            if summand not in reading or counts.max() <= seam.smoothness:
                continue
            centres = summand.centres[counts > seam.smoothness]
            inside = np.ones((len(patches), len(centres)), dtype=bool)
            for axis in seam.axes:
                cover = patches.spans[axis].cover[:, None]
                inside &= (cover.lo <= centres[:, axis]) & (centres[:, axis] <= cover.hi)
            if inside.any():
                place = ", ".join(f"{x:.6g}" for x in centres[inside.any(axis=0)][0])
                raise UndecidedError(
                    f"the kernel of {self.member} is too rough for a derivative of order "
                    f"{sum(order)}, which need not exist at the centre ({place})"
                )

    def _losses(self, points: Patches, order: Index) -> Array:
        errors = np.zeros(len(points))
        for summand in self._reading(order):
            values = summand.plain_values(points, order)
            errors += (values.hi - values.lo) / 2 * summand.factor.intervals().magnitude()
        return errors

    def length(self, axis: int) -> float:
        """The least bandwidth of a built-in kernel."""
        lengths = [math.inf]
        for base in base_kernels(self.expansion.kernel):
            if isinstance(base, Gaussian | Matern | Periodic) and axis in base.axes:
                place = base.axes.index(axis)
                length = number((base.bandwidth or ())[place])
                if isinstance(base, Periodic):
                    length = min(length, 1.0) * number(base.period[place]) / (2 * math.pi)
                lengths.append(length)
        return min(lengths)

    def breakpoints(self, axis: int) -> Array:
        found = [own.centres[:, axis] for seam, own in self._seams if seam.axes == (axis,)]
        return np.unique(np.concatenate([np.empty(0), *found]))

    def inner_product(
        self, other: EnclosedFunction, trend: Trend | None, at: Callable[[Array], Patches]
    ) -> Balls:
        """Σᵢ cᵢ·∂^orders[i] f(centres[i]) over the other's terms, by the reproducing property."""
        expansion, total = other.expansion, Balls.of(0.0)
        if expansion.kernel != self.expansion.kernel:
            raise UndecidedError(f"{self.member} and {other.member} differ in their kernels")
        live = expansion.coefficients != 0
        for order in np.unique(expansion.orders[live], axis=0):
            rows = live & (expansion.orders == order).all(axis=1)
            values = self.values(at(expansion.centres[rows]), tuple(order.tolist()), Balls)
            total = total + (values * expansion.coefficients[rows]).sum()
        return total

    @staticmethod
    def combination(expansions: Sequence[Expansion], weights: Sequence[float]) -> Expansion | None:
        kernel, arity = expansions[0].kernel, expansions[0].centres.shape[1]
        if any(expansion.kernel != kernel for expansion in expansions):
            return None
        sums: dict[tuple[float, ...], Fraction] = defaultdict(Fraction)
        for expansion, weight in zip(expansions, weights, strict=True):
            sections = np.concatenate([expansion.centres, expansion.orders], axis=1).tolist()
            for section, c in zip(sections, expansion.coefficients.tolist(), strict=True):
                sums[tuple(section)] += Fraction(c) * Fraction(weight)
        rows = []
        for key, rest in sums.items():
            for _ in range(_MOST_PIECES):
                if 0 < abs(rest) < 1e300:
                    rows.append((*key, float(rest)))
                    rest -= Fraction(float(rest))
            if rest:
                return None
        table, zeros = np.array(rows).reshape(-1, 2 * arity + 1), np.zeros(arity)
        orders = table[:, arity:-1].astype(np.int64)
        return Expansion(kernel, table[:, :arity], orders, table[:, -1], 0.0, zeros, zeros)


def _summands(kernel: Kernel, factor: Balls, expansion: Expansion) -> Iterator[Summand]:
    """Those that have a term which does not vanish."""
    if isinstance(kernel, KernelSum):
        for part in kernel.parts:
            yield from _summands(part, factor, expansion)
    elif isinstance(kernel, ScaledKernel):
        yield from _summands(kernel.kernel, factor * number(kernel.factor), expansion)
    else:
        axes = tuple(dict.fromkeys(axis for base in base_kernels(kernel) for axis in base.axes))
        unread = np.delete(expansion.orders, axes, axis=1)
        if (live := (expansion.coefficients != 0) & ~unread.any(axis=1)).any():
            terms = expansion.centres[live], expansion.orders[live], expansion.coefficients[live]
            seams = find_seams(kernel, terms[0])
            yield _with_safe_seams(_route(kernel)(kernel, factor, axes, *terms, seams))


def _route(kernel: Kernel) -> type[Summand]:
    if isinstance(kernel, Matern):
        return MaternSummand if len(kernel.axes) == 1 else IsotropicSummand
    return GaussianSummand if isinstance(kernel, Gaussian) else Summand


def _with_safe_seams(summand: Summand) -> Summand:
    """A kink of rounding size counts where doubles lose so many digits that it could matter."""
    exact = {
        base: [replace(seam, smoothness=seam.exact) for seam in found]
        for base, found in summand.seams.items()
    }
    if exact == summand.seams:
        return summand
    few = summand.centres[:: -(-len(summand.centres) // 16)]
    values = summand.values(Patches.between(few, few), (0,) * few.shape[1], Interval)
    blur = (values.hi - values.lo).max() / (EPSILON * (len(summand.centres) + 16))
    is_safe = blur <= _GREATEST_CANCELLATION * values.least_magnitude().max()
    return summand if is_safe else replace(summand, seams=exact)


def _is_valid(kernel: Kernel) -> bool:
    if isinstance(kernel, KernelSum | KernelProduct):
        return all(map(_is_valid, kernel.parts))
    if isinstance(kernel, ScaledKernel):
        return math.isfinite(number(kernel.factor)) and _is_valid(kernel.kernel)
    if not isinstance(kernel, Gaussian | Matern | Periodic):
        return True
    lengths = [*(kernel.bandwidth or ()), *(kernel.period if isinstance(kernel, Periodic) else ())]
    nu = (kernel.nu or 0.0) if isinstance(kernel, Matern) else 0.5
    return nu > 0 and nu % 1 == 0.5 and all(0 < number(length) < math.inf for length in lengths)
