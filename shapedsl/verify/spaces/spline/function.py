"""A fitted function that is a sum of products of B-splines."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import get_args

import numpy as np
from flint import arb

from shapedsl.model.checked import Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Spline
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials, Spans
from shapedsl.verify.arithmetic.nets import Entries, Net, Numbers, lifted
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.spaces.interface import EnclosedFunction, PiecewisePolynomial
from shapedsl.verify.spaces.spline import norm
from shapedsl.verify.spaces.spline.knots import Knots, Rows

_COEFFICIENTS_AT_ONCE = 200_000
# Balls cannot improve on a model whose error is this share of its size.
_SHARP = 2.0**-44


class EnclosedSpline(PiecewisePolynomial):
    """A spline. On a cell between its knots it is a polynomial, so only rounding is enclosed."""

    def __init__(self, member: Member, expansion: Expansion) -> None:
        super().__init__(member, expansion)
        spline = expansion.kernel
        assert isinstance(spline, Spline)
        self.spline = spline
        self.axes = [Knots(np.array([*map(number, x)]), spline.degree or 0) for x in spline.knots]
        shape = [axis.size for axis in self.axes]
        if not (
            spline.axes == tuple(range(len(self.axes))) == tuple(range(self.arity))
            and all(axis.is_valid for axis in self.axes)
            and expansion.coefficients.shape == (np.prod(shape),)
        ):
            raise UndecidedError(f"the spline of {member} has a missing or invalid setting")
        self.coefficients = expansion.coefficients.reshape(shape)
        self._nets: dict[tuple[Index, Numbers], Net] = {}

    @cached_property
    def landmarks(self) -> Array:
        grids = np.meshgrid(*(axis.places for axis in self.axes), indexing="ij")
        return np.stack([own.ravel() for own in grids], axis=1)

    def admits(self, order: Index) -> bool:
        return all(k <= axis.smoothness + 1 for k, axis in zip(order, self.axes, strict=True))

    def is_sided(self, order: Index) -> bool:
        return any(k > axis.smoothness for k, axis in zip(order, self.axes, strict=True))

    def vanishes(self, order: Index) -> bool:
        return max(order) > self.axes[0].degree

    def breakpoints(self, axis: int) -> Array:
        return self.axes[axis].inner

    def bernstein(self, lower: Array, upper: Array, order: Index, numbers: Numbers) -> Net:
        spans = [axis.spans(lower[:, j], upper[:, j])[0] for j, axis in enumerate(self.axes)]
        return self._between(spans, lower, upper, order, numbers)

    def _between(
        self, spans: Sequence[Rows], lower: Array, upper: Array, order: Index, numbers: Numbers
    ) -> Net:
        pairs = zip(lifted(lower.T, numbers), lifted(upper.T, numbers), strict=True)
        moves = np.asarray((lower < upper).any(axis=0))
        ends = [pair[: 1 + own] for pair, own in zip(pairs, moves.tolist(), strict=True)]
        return self._bernstein(spans, ends, order, numbers)

    def _bernstein(
        self,
        spans: Sequence[Rows],
        ends: Sequence[tuple[Entries, ...]],
        order: Index,
        numbers: Numbers,
    ) -> Net:
        """The polynomials of these spans, between the two ends on each axis, or at its only one."""
        net = self._living(spans, order, numbers)
        for j, axis in enumerate(() if self.vanishes(order) else self.axes):
            net = axis.bernstein(net, order[j], spans[j], ends[j], numbers).turned(0, -2)
        return net

    def _living(self, spans: Sequence[Rows], order: Index, numbers: Numbers) -> Net:
        """A derivative's B-spline coefficients that count on these spans, with the spans last."""
        if not self.admits(order):
            raise UndecidedError(f"{self.member} has no derivative of order {sum(order)}")
        if self.vanishes(order):
            return Net.of(np.zeros((*[1] * self.arity, len(spans[0]))), numbers)
        if (order, numbers) not in self._nets:
            net = Net.of(self.coefficients, numbers)
            for axis, count in zip(self.axes, order, strict=True):
                net = axis.derived(net, count, numbers).turned(0, -1)
            self._nets[order, numbers] = net
        living = (
            spans[j] + np.arange(axis.degree + 1 - order[j]).reshape(-1, *[1] * (self.arity - j))
            for j, axis in enumerate(self.axes)
        )
        return self._nets[order, numbers][tuple(living)]

    def sizes_near(self, points: Array, order: Index) -> Array:
        spans = [axis.spans(x, x)[0] for axis, x in zip(self.axes, points.T, strict=True)]
        sizes = self._living(spans, order, float).intervals().least_magnitude()
        return np.asarray(sizes.reshape(-1, len(points)).max(axis=0))

    def _on(self, patches: Patches, spans: Sequence[Rows], order: Index, numbers: Numbers) -> Net:
        """In balls if they are asked for, or if a corner is not a double."""
        corners = [_corners(own) for own in patches.spans]
        if numbers is float and all(isinstance(x, Interval) for own in corners for x in own):
            ends = [tuple(x.intervals().lo for x in own) for own in corners]
            return self._bernstein(spans, ends, order, float)
        ends = [tuple(Balls.of(x).entries for x in own) for own in corners]
        return self._bernstein(spans, ends, order, arb)

    def _chunks(self, patches: Patches) -> list[Patches]:
        return patches.chunks(_COEFFICIENTS_AT_ONCE // (self.axes[0].degree + 1) ** self.arity)

    def values(self, points: Patches, order: Index, kind: type[N], accuracy: float = 0.0) -> N:
        found = []
        for chunk in self._chunks(points):
            spans, crossings = self._located(chunk, order)
            net = self._on(chunk, spans, order, arb if kind is Balls else float)[(0,) * self.arity]
            values = kind.of(Balls(net.values) if kind is Balls else net.intervals())  # type: ignore[arg-type]
            if crossings:
                rows, departures, _ = crossings
                values = values.replaced(rows, values[rows] + kind.of(departures))
            found.append(values)
        return kind.concatenate(found)

    def _models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        return Polynomials.concatenate(
            [self._models_on(chunk, order, accuracy) for chunk in self._chunks(patches)]
        )

    def _models_on(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        spans, crossings = self._located(patches, order)
        models = self._on(patches, spans, order, float).models()
        if (blurred := ~(models.error <= np.maximum(accuracy, _SHARP * models.norm()))).any():
            sharp = self._on(patches[blurred], [own[blurred] for own in spans], order, arb)
            models = models.replaced(blurred, sharp.models())
        if crossings:
            rows, *bounds = crossings
            departures, whole = (Polynomials.constant(b, len(b.lo), self.arity) for b in bounds)
            across = models[rows] + departures
            poor = ~(across.error <= whole.error)
            models = models.replaced(rows, across.replaced(poor, whole[poor]))
        return models

    def _located(
        self, patches: Patches, order: Index
    ) -> tuple[list[Rows], tuple[Entries, Interval, Interval] | None]:
        """The spans at the middle of each box, and what it takes where a box crosses a knot.

        That is a mask of those boxes, how far the spline departs there from the polynomial at
        their middle, and its range.
        """
        covers = [own.cover for own in patches.spans]
        met = [axis.spans(own.lo, own.hi) for axis, own in zip(self.axes, covers, strict=True)]
        crossing = np.any([first < last for first, last in met], axis=0)
        if not crossing.any():
            return [first for first, _ in met], None
        middles = []
        boxes, spans = np.flatnonzero(crossing), list[Rows]()
        for axis, cover, (first, last) in zip(self.axes, covers, met, strict=True):
            middle = cover.middle_and_radius()[0]
            middles.append(axis.spans(middle, middle)[0].clip(first, last))
            counts = (last - first + 1)[boxes]
            source = np.repeat(np.arange(len(boxes)), counts)
            own = first[boxes[source]] + np.arange(len(source)) - (counts.cumsum() - counts)[source]
            kept = np.less(*axis.ends(own))
            boxes = boxes[source[kept]]
            spans = [*(earlier[source[kept]] for earlier in spans), own[kept]]
        starts, stops = zip(*map(Knots.ends, self.axes, spans), strict=True)
        lower = np.maximum(starts, [cover.lo[boxes] for cover in covers]).T
        upper = np.minimum(stops, [cover.hi[boxes] for cover in covers]).T
        chosen = [own[boxes] for own in middles]
        true, taken = (self._between(own, lower, upper, order, float) for own in (spans, chosen))
        gaps = (true + taken.times(-1.0)).intervals()
        gaps = gaps.where(np.any(np.not_equal(spans, chosen), axis=0), 0.0)
        return middles, (crossing, _hulls(gaps, boxes), _hulls(true.intervals(), boxes))

    def inner_product(
        self, other: EnclosedFunction, trend: Trend | None, at: Callable[[Array], Patches]
    ) -> Balls:
        if other.expansion.kernel != self.spline:
            raise UndecidedError(f"{self.member} and {other.member} differ in their splines")
        if trend not in get_args(Trend) or not norm.is_valid(self.spline.prior, self.arity):
            raise UndecidedError(f"the prior or the trend of {self.member} is missing or invalid")
        assert trend
        # The members of a family share one, by way of the tables on a point.
        shared, key = at(np.zeros((1, self.arity))).memo, (self.spline, trend)
        if key not in shared:
            shared[key] = norm.InnerProduct(self.axes, self.spline.prior, trend)
        product: Balls = shared[key](self.expansion.coefficients, other.expansion.coefficients)
        return product

    def _losses(self, points: Patches, order: Index) -> Array:
        """Predictions take the same steps as the doubles here do."""
        at = points.lower
        return np.asarray(self.bernstein(at, at, order, float).errors).ravel()

    def rounding_within(self, lower: Array, upper: Array) -> tuple[float, float, float] | None:
        for axis, low, high in zip(self.axes, lower.tolist(), upper.tolist(), strict=True):
            if low < axis.places[0] or high > axis.places[-1]:
                return None
        least, most = float(self.coefficients.min()), float(self.coefficients.max())
        size, spread, steps = max(-least, most), most - least, self.arity * self.axes[0].degree
        # Each step stays among the coefficients, and errs as in `Net.mixed`.
        return (steps * EPSILON * (size + 3 * spread) + TINY) * (spread > 0), size, spread


def _corners(spans: Spans) -> tuple[Interval | Balls, ...]:
    return (spans.start,) if spans.is_flat else (spans.start, spans.end)


def _hulls(coefficients: Interval, boxes: Rows) -> Interval:
    """The hull of all the coefficients of each box's pieces. `boxes` names each piece's, rising."""
    starts = np.flatnonzero(np.diff(boxes, prepend=-1))
    flat = coefficients.rearranged(lambda ends: ends.reshape(-1, len(boxes)))
    lo = np.minimum.reduceat(flat.lo.min(axis=0), starts)
    return Interval(lo, np.maximum.reduceat(flat.hi.max(axis=0), starts))
