"""Expansions in a Matérn kernel of one axis, in time linear in the centres and cells.

The kernel is P(z)·exp(−z), with z the distance times a rate. All the centres on one side of a point
therefore add up to a single polynomial times exp(−z), which a recurrence carries from knot to knot.
"""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb, arb_poly

from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Matern
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials, Spans
from shapedsl.verify.arithmetic.balls import convert, rational, whole_power
from shapedsl.verify.arithmetic.polynomials import along, leading_block
from shapedsl.verify.arithmetic.rounding import TINY, exp_bounds, inflate
from shapedsl.verify.spaces.kernel.radial import matern_degree, matern_polynomial
from shapedsl.verify.spaces.kernel.summand import Summand

_MOST_POWERS = 24


class MaternSummand(Summand):
    """A sum of Matérn kernels of one axis, as two carried sums for each gap between centres."""

    kernel: Matern

    def __post_init__(self) -> None:
        (self.axis,), self.degree = self.axes, matern_degree(self.kernel)
        (bandwidth,) = map(number, self.kernel.bandwidth or ())
        self.rate = Balls.of(2.0 * self.degree + 1).sqrt() / bandwidth
        self.knots, self.places = np.unique(self.centres[:, self.axis], return_inverse=True)
        self.precise = {side: self._carry(side) for side in (1, -1)}
        self.rounded = {side: sums.intervals() for side, sums in self.precise.items()}

    def _carry(self, side: int) -> Balls:
        """Row i sums the centres before gap i (side 1) or after it, in z from the nearest one."""
        rate, knots = self.rate.entries.item(), self.knots.tolist()
        orders = self.orders[:, self.axis].tolist()
        shapes = {}
        for n in set(orders):
            rising = [arb(c.numerator) / c.denominator for c in matern_polynomial(self.degree, n)]
            shapes[n] = arb_poly(rising) * (-side * rate) ** n
        own = [arb_poly() for _ in knots]
        for place, n, c in zip(self.places, orders, self.coefficients.tolist(), strict=True):
            own[place] += shapes[n] * arb(c)
        sums, previous = [arb_poly()], knots[::side][0]
        for knot, polynomial in zip(knots[::side], own[::side], strict=True):
            step = abs(arb(knot) - previous) * rate
            sums.append(sums[-1](arb_poly([step, 1])) * (-step).exp() + polynomial)
            previous = knot
        return Balls([[row[i] for i in range(self.degree + 1)] for row in sums[::side]])

    def _local(self, spans: Spans, side: int, order: int, kind: type[N]) -> N:
        """One side's sum as Q(w)·exp(−w), w = side·rate·(x − the centre): Q by power and cell."""
        gaps = np.searchsorted(self.knots, spans.cover.lo, side="right")
        nearest = np.clip(gaps - (side > 0), 0, len(self.knots) - 1)
        sums = convert((self.precise if kind is Balls else self.rounded)[side][gaps], kind)
        rate = convert(self.rate, kind) * side
        z = spans.centre_from(self.knots[nearest, None], kind)[:, 0] * rate
        # Beyond the last knot the sum is empty, and its exponential must not overflow.
        z = z.where(gaps != (0 if side > 0 else len(self.knots)), 0.0)
        powers = [sums[:, i] for i in range(self.degree + 1)]
        for first in range(self.degree):
            for i in range(self.degree - 1, first - 1, -1):
                powers[i] = powers[i] + powers[i + 1] * z
        local = kind.stack(powers) * (-z).exp()
        for _ in range(order):
            local = _differentiate(local) * rate
        return local

    def values(self, points: Patches, order: Index, kind: type[N]) -> N:
        spans, n = points.spans[self.axis], order[self.axis]
        value = self._local(spans, 1, n, kind)[0] + self._local(spans, -1, n, kind)[0]
        overrun = self._overrun(spans, n)
        return value + kind.of(Interval(-overrun, overrun)) if overrun.any() else value

    def plain_values(self, points: Patches, order: Index) -> Interval:
        return super().values(points, order, Interval)

    def models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        spans, n = patches.spans[self.axis], order[self.axis]
        reach = spans.radius(Interval) * self.rate.intervals()
        sides = [self._local(spans, side, n, Interval) for side in (1, -1)]
        remainder = _bound(sides, reach.magnitude())
        stretch = Interval.of(1.0)
        terms: list[Interval] = []
        while not terms or (len(terms) < _MOST_POWERS and (remainder > accuracy).any()):
            terms.append((sides[0][0] + sides[1][0]) * stretch)
            sides = [_differentiate(sides[0]), -_differentiate(sides[1])]
            stretch = stretch * reach / len(terms)
            remainder = inflate(_bound(sides, reach.magnitude()) * stretch.magnitude() + TINY)
        series = Interval.stack(terms).rearranged(np.transpose)
        if block := leading_block(series, accuracy):
            series = series.replaced((slice(None), slice(block)), self._leading(spans, n, block))
        models = Polynomials.enclosing(series[along(self.axis, len(order))], remainder)
        if not (models.error <= accuracy).all():
            models = models.or_within(self._decayed(spans, n))
        return models.widened(self._overrun(spans, n))

    def _decayed(self, spans: Spans, order: int) -> Array:
        """A bound for cells too wide for a series, from zⁱ·exp(−z/2) ≤ i!·2ⁱ for z ≥ 0."""
        gaps = np.searchsorted(self.knots, spans.cover.lo, side="right")
        peaks = np.cumprod([1.0, *range(2, 2 * self.degree + 1, 2)])
        rate, total = self.rate.intervals(), np.zeros(len(spans))
        for side, sums in self.rounded.items():
            polynomials = sums[gaps].rearranged(np.transpose)
            for _ in range(order):
                polynomials = _differentiate(polynomials) * rate
            nearest = np.concatenate([[-np.inf], self.knots, [np.inf]])[gaps + (side < 0)]
            distance = spans.cover - nearest if side > 0 else -spans.cover + nearest
            z = np.where(np.isinf(nearest), np.inf, (distance * rate).lo)
            # A knot inside the cell gives a negative z, where the inequality fails.
            decay = np.where(z >= 0, exp_bounds(-z / 2)[1], np.inf)
            total += decay * (peaks @ polynomials.magnitude()) + TINY
        return inflate(total)

    def _leading(self, spans: Spans, order: int, count: int) -> Interval:
        left, right = (self._local(spans, side, order, Balls) for side in (1, -1))
        reach = spans.radius(Balls) * self.rate
        stretch, terms = Balls.of(1.0), [left[0] + right[0]]
        for k in range(1, count):
            left, right = _differentiate(left), -_differentiate(right)
            stretch = stretch * reach / k
            terms.append((left[0] + right[0]) * stretch)
        return Balls.stack(terms).intervals().rearranged(np.transpose)

    def _overrun(self, spans: Spans, order: int) -> Array:
        """Bound the effect of knots inside a span, which `_local` takes to lie beyond its end.

        The kernel's two branches agree through derivative 2m, so Taylor's theorem bounds their gap.
        """
        centres = self.centres[:, self.axis]
        low, high = spans.cover.lo, spans.cover.hi
        overrun = np.zeros(len(spans))
        crossed = np.searchsorted(self.knots, low, "right") < np.searchsorted(self.knots, high)
        if not crossed.any():
            return overrun
        rate, rough = self.rate.intervals(), 2 * self.degree + 1
        width = (Interval.of(high[crossed]) - low[crossed]) * rate
        kink = [rational(c, Interval) for c in matern_polynomial(self.degree, rough)]
        jump = _bound([Interval.stack(kink)[:, None]] * 2, width.hi)
        inside = (low[crossed, None] < centres) & (centres < high[crossed, None])
        counts = self.orders[:, self.axis] + order
        for n in np.unique(counts[inside.any(axis=0)]).tolist():
            weight = inflate(inside @ (np.abs(self.coefficients) * (counts == n)))
            gap = whole_power(width, rough - n) / rational(math.factorial(rough - n), Interval)
            overrun[crossed] += (gap * whole_power(rate, n) * jump * weight).hi
        return inflate(overrun)


def _differentiate(local: N) -> N:
    """Q′ − Q, the polynomial of the derivative of Q(w)·exp(−w)."""
    if local.shape[0] == 1:
        return -local
    lower = local[1:] * np.arange(1, local.shape[0])[:, None] - local[:-1]
    return type(local).concatenate([lower, -local[-1:]])


def _bound(sides: Sequence[Interval], reach: Array) -> Array:
    """Bound the sum of |Q(w)·exp(−w)| over the sides, for |w| up to the reach."""
    total = np.zeros_like(reach)
    for size in np.sum([side.magnitude() for side in sides], axis=0)[::-1]:
        total = total * reach + size + TINY
    return inflate(total * exp_bounds(reach)[1])
