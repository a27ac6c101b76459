"""Expansions in a Matérn kernel of several axes, from closed forms in plain doubles.

The kernel is ψ(|u|²) in scaled offsets u, and ∂ⁿ ψ(u²) = Σₖ chain(n, k)·u²ᵏ⁻ⁿ·ψ⁽ᵏ⁾(u²) along each
axis. A centre far from a cell gets a long series, and a near one only the terms that exist at it.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np

from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Matern
from shapedsl.verify.arithmetic import Balls, Index, Interval, Patches, Polynomials
from shapedsl.verify.arithmetic.balls import whole_power
from shapedsl.verify.arithmetic.intervals import Mask
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, exp_bounds, inflate
from shapedsl.verify.spaces.kernel.radial import matern_degree, matern_in_square
from shapedsl.verify.spaces.kernel.summand import Summand

# Total degrees by the number of axes that vary.
_DEGREES = (0, 16, 12, 8, 5)
_PAIRS_AT_ONCE = 6_000
# Within these limits nothing overflows, and underflow loses under _UNDERFLOW of a term's weight.
_SMOOTHEST, _HIGHEST_ORDER, _NEAREST, _FARTHEST, _UNDERFLOW = 5, 8, 1e-20, 600.0, 1e-60
# A cell this small is asked for only where rounding is in the way, so it gets ball arithmetic.
_SMALL_REACH = 1e-3


class IsotropicSummand(Summand):
    """A sum of Matérn kernels of several axes. Hard cases take the general route."""

    kernel: Matern

    def __post_init__(self) -> None:
        self.degree = matern_degree(self.kernel)
        bandwidths = np.array([*map(number, self.kernel.bandwidth or ())])
        self.rates = Balls.of(2.0 * self.degree + 1).sqrt() / bandwidths

    def models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        highest = sum(order) + self.orders.sum(axis=1).max()
        if self.degree > _SMOOTHEST or highest > _HIGHEST_ORDER:
            return super().models(patches, order, accuracy)
        found = []
        for chunk in patches.chunks(_PAIRS_AT_ONCE // len(self.coefficients)):
            groups = [self._group(chunk, order, *group) for group in self.groups.items()]
            models, rounding = (sum(parts[1:], parts[0]) for parts in zip(*groups, strict=True))
            small = np.linalg.norm(self._reaches(chunk).magnitude(), axis=0) < _SMALL_REACH
            if (blurred := small & (rounding > np.maximum(accuracy, models.error))).any():
                models = models.replaced(blurred, super().models(chunk[blurred], order, accuracy))
            found.append(models.widened(np.where(blurred, 0.0, rounding)))
        return Polynomials.concatenate(found)

    def _reaches(self, patches: Patches) -> Interval:
        radii = Interval.stack([patches.spans[axis].radius(Interval) for axis in self.axes])
        return radii * self.rates.intervals()[:, None]

    def _group(
        self, patches: Patches, order: Index, own: Index, rows: Mask
    ) -> tuple[Polynomials, Array]:
        """The models of terms that share their order, and apart from them their rounding error."""
        counts = [order[axis] + own[axis] for axis in self.axes]
        factor = reduce(operator.mul, (whole_power(self.rates[j], n) for j, n in enumerate(counts)))
        centres, signed = self.centres[rows], self.coefficients[rows] * (-1) ** sum(own)
        weights, weight_errors = (factor.intervals() * signed).middle_and_radius()
        offsets = [patches.spans[a].centre_from(centres[:, a], Interval) for a in self.axes]
        scaled = Interval.stack(offsets) * self.rates.intervals()[:, None, None]
        u, slips = scaled.middle_and_radius()
        reach, reach_slips = self._reaches(patches)[:, :, None].middle_and_radius()
        # The series is taken at these doubles, which are at most `slip` from the true offsets.
        u[0] = np.where(np.abs(u).max(axis=0) < _NEAREST, _NEAREST, u[0])
        slip = inflate((slips + reach_slips).sum(axis=0) + 2 * _NEAREST)
        # The last term covers the rounding of the two distances.
        margin = np.abs(reach) + slip + (np.abs(u) + np.abs(reach) + slip) * (4 * len(u) * EPSILON)
        nearest = np.sqrt((np.maximum(np.abs(u) - margin, 0.0) ** 2).sum(axis=0))
        bounds = _Bounds(self.degree, nearest, np.sqrt(((np.abs(u) + margin) ** 2).sum(axis=0)))
        length = np.sqrt((reach**2).sum(axis=0)) + 1e-150

        moving = [not patches.spans[axis].is_flat for axis in self.axes]
        total, long = sum(counts), _DEGREES[min(sum(moving), len(_DEGREES) - 1)]
        degrees = [-1, min(max(2 * self.degree - total, 0), long), long]
        remainders = np.stack(
            [bounds(total + n + 1) * length ** (n + 1) / math.factorial(n + 1) for n in degrees]
        )
        remainders = np.where(np.isnan(remainders), np.inf, remainders)
        radius = np.sqrt((u**2).sum(axis=0))
        choice = np.where(radius < _FARTHEST, remainders.argmin(axis=0), 0)
        remainder = np.take_along_axis(remainders, choice[None], axis=0)[0]
        sizes = np.abs(weights) + weight_errors
        rounding = np.where(choice > 0, slip * bounds(total + 1), 0.0) @ sizes
        rounding += bounds(total) @ weight_errors + _UNDERFLOW * sizes.sum()

        shape = [1] * len(order)
        for axis, moves in zip(self.axes, moving, strict=True):
            shape[axis] = long + 1 if moves else 1
        series = np.zeros((len(patches), *shape))
        # The roundoffs in one term, for each unit of Π(1 + power), and in the sum over the centres.
        steps = (2 * len(u) + 12) * (total + self.degree + 3) + (len(u) + 2) * radius + len(sizes)
        for kind in (1, 2):
            cells, terms = np.nonzero(choice == kind)
            if not len(cells):
                continue
            pairs = u[:, cells, terms], reach[:, cells, 0], radius[cells, terms]
            tables, profile = _tables(self.degree, counts, moving, degrees[kind], *pairs)
            present, starts = np.unique(cells, return_index=True)
            place: list[Any] = [0] * len(order)
            for powers, values in _contract(tables, profile, counts, degrees[kind]):
                for axis, power in zip(self.axes, powers, strict=True):
                    place[axis] = power
                series[present, *place] += np.add.reduceat(values * weights[terms], starts)
            mass = _mass(tables, profile, counts) * steps[cells, terms] * sizes[terms]
            rounding[present] += np.add.reduceat(mass, starts) * EPSILON
        return Polynomials(series, inflate(remainder @ sizes + TINY)), inflate(rounding + TINY)


class _Bounds:
    """Bounds on the kernel's derivatives, along any unit directions, between two distances."""

    def __init__(self, degree: int, nearest: Array, farthest: Array) -> None:
        self.degree, self.nearest, self.farthest = degree, nearest, farthest
        self.decay = exp_bounds(-nearest)[1]

    def __call__(self, order: int) -> Array:
        majorant = _majorant(self.degree, order)
        rising = falling = np.zeros(1)
        for power in range(max(majorant), -1, -1):
            rising = rising * self.farthest + majorant.get(power, 0.0)
        for power in range(min(majorant), 0):
            falling = (falling + majorant.get(power, 0.0)) / self.nearest
        return inflate((rising + falling) * self.decay)


def _chain(order: int, k: int) -> int:
    return math.perm(order, 2 * (order - k)) // math.factorial(order - k) << (2 * k - order)


def _ranks(order: int) -> range:
    return range((order + 1) // 2, order + 1)


@cache
def _majorant(degree: int, order: int) -> dict[int, float]:
    """A derivative along one direction is exp(−r)·Σ rᵖ·Qₚ(cos θ); this bounds each |Qₚ|.

    By Banach's theorem, no mixed derivative exceeds the largest along a single direction.
    """
    waves: dict[int, dict[int, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
    for k in _ranks(order):
        n = 2 * k - order
        for power, c in matern_in_square(degree, k):
            for j in range(n + 1):
                share = Fraction(math.comb(n, j), 2**n)
                waves[power + n][abs(n - 2 * j)] += c * math.factorial(k) * _chain(order, k) * share
    return {power: float(sum(map(abs, wave.values()))) for power, wave in waves.items()}


def _tables(
    degree: int,
    counts: Sequence[int],
    moving: Sequence[bool],
    most: int,
    u: Array,
    reach: Array,
    radius: Array,
) -> tuple[list[list[Array]], Array]:
    """By axis and power, the chain's factors by k and pair; and ψ⁽ᵏ⁾ by k and pair.

    Powers of the distance are moved between them, so that both stay in range.
    """
    total = sum(counts)
    tables: list[list[Array]] = []
    for count, moves, offset, step in zip(counts, moving, u, reach, strict=True):
        top = most if moves else 0
        cosines, stretches = _powers(offset / radius, count + top), _powers(step / radius, top)
        tables.append([])
        for power, n in enumerate(range(count, count + top + 1)):
            chain = np.array([_chain(n, k) / math.factorial(power) for k in _ranks(n)])
            tables[-1].append(cosines[n % 2 : n + 1 : 2] * chain[:, None] * stretches[power])
    # The terms of each ψ⁽ᵏ⁾ have one sign, so their sum loses nothing.
    table = np.zeros((total + most + 1, total + most + degree + 1))
    for k, row in enumerate(table):
        for power, c in matern_in_square(degree, k):
            row[power + 2 * k] = float(c * math.factorial(k))
    inverse = _powers(1 / radius, total)[-1]
    return tables, table @ _powers(radius, table.shape[1] - 1) * inverse * exp_bounds(-radius)[1]


def _powers(base: Array, highest: int) -> Array:
    rows = np.ones((highest + 1, len(base)))
    for n in range(highest):
        np.multiply(rows[n], base, out=rows[n + 1])
    return rows


def _contract(
    tables: Sequence[Sequence[Array]], profile: Array, counts: Sequence[int], most: int
) -> Iterator[tuple[Index, Array]]:
    """Each multi-index through total degree `most`, with its Taylor coefficient by pair."""
    for power, factors in enumerate(tables[0][: most + 1]):
        ranks = _ranks(counts[0] + power)
        if len(tables) == 1:
            yield (power,), np.einsum("kp,kp->p", factors, profile[ranks.start : ranks.stop])
            continue
        length = most - power + sum(counts[1:]) + 1
        rest = factors[0] * profile[ranks[0] : ranks[0] + length]
        for factor, k in zip(factors[1:], ranks[1:], strict=True):
            rest += factor * profile[k : k + length]
        for powers, values in _contract(tables[1:], rest, counts[1:], most - power):
            yield (power, *powers), values


def _mass(tables: Sequence[Sequence[Array]], profile: Array, counts: Sequence[int]) -> Array:
    """By pair, the sum of the sizes of all products, each counted Π(1 + power) times."""
    mass = np.abs(profile)
    for table, count in zip(tables, counts, strict=True):
        sizes = np.zeros((count + len(table), mass.shape[1]))
        for power, factors in enumerate(table):
            sizes[_ranks(count + power).start : count + power + 1] += np.abs(factors) * (1 + power)
        windows = ((sizes[: len(mass) - k], mass[k : k + len(sizes)]) for k in range(len(mass)))
        mass = np.stack([np.einsum("kp,kp->p", *window) for window in windows])
    return np.asarray(mass[0])
