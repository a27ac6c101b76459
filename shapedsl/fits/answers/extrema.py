"""Where a function is greatest.

Along one axis, every turning point is found and compared. In several, local searches start from
the best of a dense sample.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from shapedsl.fits.answers.curves import Curve
from shapedsl.fits.answers.questions import CutBox, On, Quantity, boxes_of
from shapedsl.model.formulas import Array, evaluate
from shapedsl.model.wide import wide_names
from shapedsl.records.values import evaluations

_FEWEST_SAMPLES, _MOST_SAMPLES = 4096, 1 << 17
_STARTS, _MOST_WIDE_AXES = 24, 6
# Slopes are differences of fourth order, over this share of the length scale.
_STEP = 1e-3
_SHORTEST = 1e-16
_STENCIL, _STENCIL_WEIGHTS = np.array([-2.0, -1.0, 1.0, 2.0]), np.array([1, -8, 8, -1]) / 12
# In shares of the box: a bound or a cut this near binds, and one missed by less is met.
_BINDS, _MET = 1e-7, 1e-12
_NEWTON_STEPS = 3
_TIE = 1e-9


def argmax(quantity: Quantity, sign: float, on: On) -> float | tuple[float, ...]:
    """Of `sign` times the quantity."""
    points = np.array([_best(quantity, sign, box) for box in boxes_of(quantity, on)])
    best = points[np.argmax(sign * quantity.finite_values(points))]
    return float(best[0]) if len(best) == 1 else tuple(best.tolist())


def _best(quantity: Quantity, sign: float, box: CutBox) -> Array:
    if not box.free_axes:
        return box.lower
    wide = wide_names(quantity.record.model) & {own.function for own in quantity.form.members()}
    if wide and len(box.free_axes) > _MOST_WIDE_AXES:
        complaint = f"has too many peaks to search in over {_MOST_WIDE_AXES} arguments at once"
        raise quantity.no_answer(complaint, "hold the others, with equal ends in `on`")
    if len(box.free_axes) > 1 or box.cuts:
        return _PeakSearch(quantity, sign, box).best()
    (axis,) = box.free_axes
    curve = Curve(quantity, box.lower, axis, np.array([box.lower[axis], box.upper[axis]]))
    # Values cannot place a peak, being flat there. So a tie goes to the zero of the slope.
    x = np.concatenate([curve.turning_points(), curve.edges, curve.beside_edges()])
    values = sign * curve.values(x)
    return np.asarray(curve.points(x)[np.argmax(values >= values.max() - curve.noise)])


class _PeakSearch:
    """A search for the highest point of a box, by climbs from the best of a sample.

    It works in units that make the box's free axes run from 0 to 1, and the values span about 1.
    """

    def __init__(self, quantity: Quantity, sign: float, box: CutBox) -> None:
        self._quantity, self._box, self._axes = quantity, box, box.free_axes
        self._widths = (box.upper - box.lower)[self._axes]
        self._longest = np.minimum([*map(quantity.length, self._axes)] / self._widths, 1)
        self._knots = [
            (quantity.knots(j, box.lower[j], box.upper[j]) - box.lower[j]) / width
            for j, width in zip(self._axes, self._widths, strict=True)
        ]
        self._exact = [quantity.slope(axis) for axis in self._axes]
        self._sample = np.vstack(list(self._samples()))
        points = self._points(self._sample)
        self._scales = np.ones(1 + len(box.cuts))
        self._scales[1:] = np.abs(self._cuts(points)).max(axis=0, initial=np.finfo(float).tiny)
        self._inside = (self._cuts(points) >= 0).all(axis=1)
        self._values = np.full(len(points), -np.inf)
        self._values[self._inside] = sign * quantity.finite_values(points[self._inside])
        spread = np.ptp(self._values[self._inside]) if self._inside.any() else 0.0
        self._scales[0] = sign * (spread or 1.0)

    def best(self) -> Array:
        starts = list(self._starts())
        peaks = [self._climb(start) for start in starts]
        # A peak at a kink is a breakpoint, and so among the starts.
        found = np.array([*map(self._polish, peaks), *peaks, *starts])
        table = self._table(self._points(found))
        heights = np.where((table[:, 1:] >= -_MET).all(axis=1), table[:, 0], np.nan)
        if np.isnan(heights).all():
            raise self._quantity.no_answer("has a region too thin to be searched")
        top = int(np.nanargmax(heights))
        # Rounding in the values may put a peak's rough estimate above its polished one.
        twin = top % len(starts)
        is_tie = heights[twin] >= heights[top] - _TIE * (1 + abs(heights[top]))
        return np.asarray(self._points(found)[twin if is_tie else top])

    def _lengths(self, at: Array) -> Array:
        """The length scales near a point. A spline's is the span that the point is in."""
        spans = [
            np.diff(knots)[np.searchsorted(knots[1:-1], x, "right")]
            for knots, x in zip(self._knots, at, strict=True)
        ]
        return np.asarray(np.minimum(self._longest, np.maximum(spans, _SHORTEST)))

    def _steps(self, at: Array) -> Array:
        """Powers of two, so that a step from a large coordinate is not rounded."""
        return np.asarray(2.0 ** np.floor(np.log2(_STEP * self._lengths(at) * self._widths)))

    def _samples(self) -> Iterator[Array]:
        count, box = len(self._axes), self._box
        wanted = np.clip(np.prod(8 / self._longest), _FEWEST_SAMPLES, _MOST_SAMPLES)
        # A tenth of each coordinate lands on a face, where extrema often are.
        yield np.clip(np.random.default_rng(0).uniform(-0.05, 1.05, (int(wanted), count)), 0, 1)
        if (spans := np.prod([len(own) - 1 for own in self._knots])) > 1:
            # As many in each span as in any other, however narrow it is.
            size = int(np.clip(6.0**count * spans, _FEWEST_SAMPLES, _MOST_SAMPLES))
            ranks = np.random.default_rng(1).uniform(-0.05, 1.05, (count, size))
            placed = zip(ranks, self._knots, strict=True)
            yield np.column_stack([np.interp(r, np.linspace(0, 1, len(k)), k) for r, k in placed])
        yield np.array([*itertools.islice(itertools.product((0.0, 1.0), repeat=count), 4096)])
        for atom in evaluations(self._quantity.form):
            if atom.point == self._quantity.axes:
                breaks = self._quantity.record.space(atom.member).breakpoints
                yield np.clip((breaks - box.lower)[:, self._axes] / self._widths, 0, 1)

    def _starts(self) -> Iterator[Array]:
        """The best samples that are not on a better one's hill."""
        left = self._sample[np.argsort(-self._values, kind="stable")]
        for _ in range(_STARTS):
            if len(left):
                yield left[0]
                left = left[(np.abs(left - left[0]) > self._lengths(left[0]) / 2).any(axis=1)]

    def _climb(self, start: Array) -> Array:
        from scipy.optimize import minimize  # Slow to import, and seldom needed.

        # In length scales, the first step stays on the start's own hill.
        unit = self._lengths(start)

        def levels(z: Array) -> Array:
            return np.asarray(self._table(self._points(z[None] * unit))[0])

        def slopes(z: Array) -> Array:
            return self._slopes(z * unit) * unit

        cuts = {"type": "ineq", "fun": lambda z: levels(z)[1:], "jac": lambda z: slopes(z)[1:]}
        found = minimize(
            lambda z: -levels(z)[0],
            start / unit,
            jac=lambda z: -slopes(z)[0],
            method="SLSQP",
            bounds=[(0, end) for end in 1 / unit],
            constraints=[cuts] if self._box.cuts else [],
            tol=1e-13,
        )
        return np.asarray(np.clip(found.x * unit, 0, 1))

    def _polish(self, peak: Array) -> Array:
        """Newton's method on the optimality conditions: values alone place a peak only to 1e-8."""
        free = np.flatnonzero((peak > _BINDS) & (peak < 1 - _BINDS))
        at = np.where(np.isin(np.arange(len(peak)), free), peak, np.round(peak))
        binding = 1 + np.flatnonzero(self._table(self._points(at[None]))[0, 1:] < _BINDS)
        for _ in range(_NEWTON_STEPS if free.size else 0):
            slopes, rough = self._exact_slopes(at)[:, free], self._slopes(at)[:, free]
            normals, mix = slopes[binding], np.eye(len(slopes))[0]
            mix[binding] = np.linalg.lstsq(normals.T, -slopes[0], rcond=None)[0]
            moves = np.diag(self._steps(at) / self._widths)[free]
            changes = [mix @ (self._slopes(at + move)[:, free] - rough) for move in moves]
            curvature = np.array(changes) / moves.sum(axis=1)[:, None]
            system = np.block([[curvature, normals.T], [normals, np.zeros((len(binding),) * 2)]])
            misses = np.append(mix @ slopes, self._table(self._points(at[None]))[0, binding])
            at[free] -= np.linalg.lstsq(system, misses, rcond=None)[0][: len(free)]
            at = np.clip(at, 0, 1)
        return at

    def _exact_slopes(self, at: Array) -> Array:
        """Differences magnify the rounding in a fit's values, so derivatives replace them."""
        slopes, point = self._slopes(at), self._points(at[None])
        for place, derivative in enumerate(self._exact):
            if derivative and np.isfinite(slope := derivative.values(point)[0]):
                slopes[0, place] = slope * self._widths[place] / self._scales[0]
        return slopes

    def _points(self, units: Array) -> Array:
        lower, upper = self._box.lower, self._box.upper
        points = np.tile(lower, (len(units), 1))
        points[:, self._axes] = lower[self._axes] * (1 - units) + upper[self._axes] * units
        return points

    def _cuts(self, points: Array) -> Array:
        named = self._quantity.named(points)
        cuts = [np.broadcast_to(evaluate(cut, named), len(points)) for cut in self._box.cuts]
        return np.reshape(cuts, (len(cuts), len(points))).T

    def _table(self, points: Array) -> Array:
        """A row for each point: the value, then the cuts."""
        return np.asarray(
            np.column_stack([self._quantity.values(points), self._cuts(points)]) / self._scales
        )

    def _slopes(self, at: Array) -> Array:
        """A row for the value and for each cut. Zero where a difference leaves the domain."""
        moves = np.zeros((len(self._axes), 1, len(self._box.lower)))
        moves[np.arange(len(self._axes)), 0, self._axes] = steps = self._steps(at)
        points = self._points(at[None]) + moves * _STENCIL[:, None]
        table = self._table(np.vstack(list(points))).reshape(len(moves), len(_STENCIL), -1)
        slopes = (_STENCIL_WEIGHTS @ table).T * self._widths / steps
        return np.where(np.isfinite(slopes), slopes, 0.0)
