"""A quantity along one axis, resolved to rounding by a Chebyshev series on each of some panels."""

import numpy as np
from numpy.polynomial import chebyshev

from shapedsl.fits.answers.questions import Quantity
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Array, Number, apply
from shapedsl.model.regions import Box, Region
from shapedsl.verify import certify

_EPS = float(np.finfo(float).eps)
_TERMS = 20
_NODES = chebyshev.chebpts1(_TERMS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1)).T
# A series is done when its tail is this share of the function's size.
_RESOLVED = 2e-14
# Below this share, a tail that halving the panel does not cure is rounding, or a kink.
_STALLED = 1e-6
_FEWEST_PANELS, _MOST_EVEN_PANELS, _MOST_PANELS = 8, 1024, 200_000
_MOST_HALVINGS = 100
# In length scales.
_LONGEST_PANEL = 2.0


class Curve:
    """A quantity along `axis`, with its other arguments those of `base`.

    `noise` is the size of the rounding in its values. `doubt` estimates what the panels that could
    not be resolved, beside a singularity, may add to an integral.
    """

    def __init__(self, quantity: Quantity, base: Array, axis: int, breaks: Array) -> None:
        """`breaks` are sorted: the start, any other panel edges wanted, and the stop."""
        self._quantity, self._base, self._axis = quantity, base, axis
        edges = self._split_for_transforms(self._first_edges(breaks))
        lower, upper, earlier = edges[:-1], edges[1:], np.full(len(edges) - 1, np.inf)
        done: list[tuple[Array, Array, Array]] = []
        self.size = self.doubt = 0.0
        for halvings in range(_MOST_HALVINGS + 1):
            half = (upper - lower) / 2
            nodes = lower[:, None] + half[:, None] * (1 + _NODES)
            values = self.values(nodes.ravel()).reshape(nodes.shape)
            self.size = self.size or float(np.abs(values).max())
            series, sizes = values @ _TO_SERIES, np.maximum(np.abs(values).max(axis=1), self.size)
            tails = np.abs(series[:, -3:]).max(axis=1)
            stalled = (tails <= _STALLED * sizes) & (tails > earlier / 4)
            is_open = (tails > _RESOLVED * sizes) & ~stalled
            narrow = (half < 512 * np.spacing(np.abs(lower) + half)) | (halvings == _MOST_HALVINGS)
            self.doubt += float((half * tails)[is_open & narrow].sum())
            is_open &= ~narrow
            done.append((lower[~is_open], series[~is_open], tails[~is_open]))
            if not is_open.any():
                break
            if is_open.sum() > _MOST_PANELS // 2:
                advice = "ask about a shorter interval"
                raise quantity.no_answer("varies too fast to be resolved on this interval", advice)
            middle, earlier = (lower + half)[is_open], np.tile(tails[is_open], 2)
            lower, upper = np.append(lower[is_open], middle), np.append(middle, upper[is_open])
        starts, series, tails = map(np.concatenate, zip(*done, strict=True))
        order = np.argsort(starts)
        self.edges: Array = np.append(starts[order], breaks[-1])
        self._series, self._halves = series[order], np.diff(self.edges) / 2
        self.noise = max(8 * _EPS * self.size, 8 * float(np.median(tails)))

    def points(self, x: Array) -> Array:
        points = np.tile(self._base, (len(x), 1))
        points[:, self._axis] = x
        return points

    def values(self, x: Array) -> Array:
        return self._quantity.finite_values(self.points(x))

    def integrals(self, a: Array, b: Array) -> Array:
        primitives = chebyshev.chebint(self._series, lbnd=-1, axis=1) * self._halves[:, None]
        # Extra digits keep a short integral accurate beside the sum of all before it.
        before = np.append(0, np.cumsum(primitives.sum(axis=1), dtype=np.longdouble))

        def primitive(x: Array) -> Array:
            panel = np.searchsorted(self.edges[1:-1], x, "right")
            local = (x - self.edges[panel]) / self._halves[panel] - 1
            partial = chebyshev.chebval(local, primitives[panel].T, tensor=False)
            return np.asarray(before[panel] + np.where(local == -1, 0, partial))

        return np.asarray(primitive(b) - primitive(a), dtype=float)

    def turning_points(self) -> Array:
        """Where the slope is zero. Between these and the edges, the curve is monotone."""
        slopes = chebyshev.chebder(self._series, axis=1)
        may_vanish = np.abs(slopes[:, 0]) <= 1.01 * np.abs(slopes[:, 1:]).sum(axis=1)
        moves = np.abs(self._series[:, 1:]).max(axis=1) > self.noise
        found = [np.empty(0)]
        for panel in np.flatnonzero(may_vanish & moves):
            series = chebyshev.chebtrim(self._series[panel], self.noise / 8)
            roots = chebyshev.chebroots(chebyshev.chebder(series))
            roots = roots.real[(np.abs(roots.imag) < 1e-8) & (np.abs(roots.real) <= 1 + 1e-12)]
            found.append(self.edges[panel] + self._halves[panel] * (1 + roots))
        return np.clip(np.concatenate(found), self.edges[0], self.edges[-1])

    def is_proved_monotone(self, sign: float) -> bool:
        """Whether the verifier proves it rising, or for −1 falling. Any dip is then rounding."""
        quantity = self._quantity
        if (slope := quantity.slope(self._axis)) is None or not quantity.is_formula:
            return False
        lower, upper = (
            tuple(map(Number, end.tolist())) for end in self.points(self.edges[[0, -1]])
        )
        region = Region(quantity.axes, (Box(lower, upper),))
        terms = tuple((atom, apply("mul", Number(sign), own)) for atom, own in slope.form.terms)
        form = Form(terms, apply("mul", Number(sign), slope.form.constant))
        claim = Constraint("monotone", (Part(form, ">=", region),))
        (check,) = certify(quantity.record.problem, quantity.record.estimate, [claim]).checks
        # Where terms cancel, the formula is proved to obey it, though predictions may not.
        return check.verdict == "proved" or (check.verdict == "unknown" and check.rounding > 1)

    def beside_edges(self) -> Array:
        """The neighbours of the edges, which show both limits of a jump."""
        edges = self.edges
        return np.append(np.nextafter(edges[1:], -np.inf), np.nextafter(edges[:-1], np.inf))

    def _first_edges(self, breaks: Array) -> Array:
        """Close enough that no bump of the function can hide between two nodes."""
        start, stop = breaks[0], breaks[-1]
        wanted = (stop - start) / self._quantity.length(self._axis)
        count = int(np.clip(wanted, _FEWEST_PANELS, _MOST_EVEN_PANELS))
        kinks, even = [breaks], [np.linspace(start, stop, count + 1)]
        for detail in self._quantity.details(self._axis):
            if detail.is_rough:
                kinks.append(detail.breakpoints)
            if (gap := (stop - start) / count) > 2 * detail.length:
                steps = detail.length * 4.0 ** np.arange(
                    min(64, np.log2(gap / detail.length) / 2 + 1)
                )
                anchors = np.append(detail.breakpoints, start)[:, None]
                even.append(np.ravel(anchors + np.append(steps, -steps)))
        edges = np.unique(np.concatenate(kinks + even))
        return np.extract((edges >= start) & (edges <= stop), edges)

    @np.errstate(all="ignore")
    def _split_for_transforms(self, edges: Array) -> Array:
        """In `f(log(x))`, many length scales can lie between two even edges."""
        for _ in range(_MOST_HALVINGS):
            steps = np.abs(np.diff(self._quantity.transformed(self.points(edges)), axis=0))
            is_long = (steps > _LONGEST_PANEL).any(axis=1)
            if not is_long.any() or len(edges) > _MOST_EVEN_PANELS:
                break
            edges = np.union1d(edges, (edges[:-1] + np.diff(edges) / 2)[is_long])
        return edges
