"""B-splines and their tensor products. Prediction needs this, so it loads no SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Spline

_RUN = 20_000


@dataclass(frozen=True, eq=False)
class Axis:
    """The B-splines of one argument. Its `knots` rise, and only the inner ones may repeat.

    Beyond its ends, the first and the last polynomial go on.
    """

    knots: Array
    degree: int

    @cached_property
    def padded(self) -> Array:
        """The knots, with each end degree + 1 times."""
        first, last = np.repeat(self.knots[[0, -1], None], self.degree, axis=1)
        return np.concatenate([first, self.knots, last])

    @property
    def size(self) -> int:
        return len(self.knots) + self.degree - 1

    @cached_property
    def sites(self) -> Array:
        """The Greville points: the coefficients of the function x."""
        runs = self.padded[np.arange(self.size)[:, None] + np.arange(1, self.degree + 1)]
        return np.asarray(runs[:, 0] + (runs - runs[:, :1]).mean(axis=1))

    @cached_property
    def highest_order(self) -> int:
        """That of the first derivative which may jump at a knot."""
        return self.degree + 1 - int(np.unique(self.knots, return_counts=True)[1].max())

    def spans(self, x: Array, side: Array | None = None) -> NDArray[np.intp]:
        """The first B-spline that is alive at each x. At a knot it is that of the `side`."""
        inner = self.knots[1:-1]
        found = inner.searchsorted(x, "right")
        return found if side is None else np.where(side < x, inner.searchsorted(x), found)

    def values(self, order: int, x: Array, spans: NDArray[np.intp]) -> Array:
        """A derivative of the living B-splines, as (degree + 1, points), by Cox and de Boor."""
        degree = self.degree
        if order > degree:
            return np.zeros((degree + 1, len(x)))
        near, values = self.padded[spans + np.arange(1, 2 * degree + 1)[:, None]], np.ones((1, 1))
        for k in range(1, degree + 1):
            left, right = near[degree - k : degree], near[degree : degree + k]
            widths = right - left
            shares = values * (k if k > degree - order else x - left) / widths
            raised = np.zeros((k + 1, len(x)))
            raised[1:] = shares
            raised[:-1] += -shares if k > degree - order else values * (right - x) / widths
            values = raised
        return values

    def differentiated(self, coefficients: Array, order: int) -> Array:
        """The B-spline coefficients of a derivative, along the first axis."""
        for k in range(1, order + 1):
            widths = (
                self.padded[self.degree + 1 : len(self.padded) - k] - self.padded[k : self.size]
            )
            rises = (self.degree + 1 - k) * np.diff(coefficients, axis=0).T
            coefficients = (rises / np.where(widths > 0, widths, np.inf)).T
        return coefficients

    def embedded(self, coarser: Axis, coefficients: Array) -> Array:
        """A spline on fewer knots in these B-splines, for each row of its coefficients."""
        sites = np.clip(self.sites, *self.knots[[0, -1]])[:, None]
        own, theirs = (Basis((axis,)).features((0,), sites) for axis in (self, coarser))
        return np.asarray(np.linalg.solve(own, theirs @ coefficients.T).T)

    def blended(self, local: Array, order: int, x: Array, spans: NDArray[np.intp]) -> Array:
        """De Boor's algorithm on a derivative's living coefficients, as (living, …, points).

        Each step is a + t·(b − a), so equal coefficients give exactly their value.
        """
        degree = self.degree - order
        near = self.padded[spans + order + np.arange(1, 2 * degree + 1)[:, None]]
        for k in range(degree, 0, -1):
            left, right = near[degree - k : degree], near[degree : degree + k]
            shares = ((x - left) / (right - left)).reshape(k, *[1] * (local.ndim - 2), -1)
            local = np.where(shares == 1, local[1:], local[:-1] + shares * np.diff(local, axis=0))
        return np.asarray(local[0])


@dataclass(frozen=True, eq=False)
class Basis:
    """Every product of one B-spline from each axis, the last axis fastest."""

    axes: tuple[Axis, ...]

    @staticmethod
    def of(spline: Spline) -> Basis:
        assert spline.degree is not None
        knots = (np.array([*map(number, own)]) for own in spline.knots)
        return Basis(tuple(Axis(own, spline.degree) for own in knots))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def breakpoints(self) -> Array:
        """A column of knots for each axis. A short one repeats itself."""
        most = max(len(axis.knots) for axis in self.axes)
        return np.column_stack([np.resize(axis.knots, most) for axis in self.axes])

    def admits(self, order: Sequence[int]) -> bool:
        return all(k <= axis.highest_order for k, axis in zip(order, self.axes, strict=True))

    def living(
        self, order: Sequence[int], points: Array, side: Array | None = None
    ) -> tuple[NDArray[np.intp], Array]:
        """The places and the derivatives of the products alive at each point, by row."""
        places, values = np.zeros((1, 1), np.intp), np.ones((1, 1))
        for j, axis in enumerate(self.axes):
            spans = axis.spans(points[:, j], None if side is None else side[:, j])
            own = spans + np.arange(axis.degree + 1)[:, None]
            shape = len(places) * len(own), len(points)
            places = (places[:, None] * axis.size + own).reshape(shape)
            values = (values[:, None] * axis.values(order[j], points[:, j], spans)).reshape(shape)
        return places.T, values.T

    def features(self, order: Sequence[int], points: Array, side: Array | None = None) -> Array:
        """The derivative of every product, as (points, size)."""
        places, values = self.living(order, points, side)
        features = np.zeros((len(points), self.size))
        features[np.arange(len(points))[:, None], places] = values
        return features

    def differentiated(self, coefficients: Array, order: Sequence[int]) -> Array:
        """A derivative's coefficients, with an axis for each argument and then any others."""
        net = coefficients.reshape(*self.shape, *coefficients.shape[1:])
        for j, axis in enumerate(self.axes):
            net = axis.differentiated(net.swapaxes(0, j), order[j]).swapaxes(0, j)
        return net

    def evaluate(
        self, coefficients: Array, order: Sequence[int], points: Array, side: Array | None = None
    ) -> Array:
        """A derivative, to a few units in the last place of its nearest coefficients."""
        values, count = np.zeros(len(points)), len(self.axes)
        if any(k > axis.degree for k, axis in zip(order, self.axes, strict=True)):
            return values
        net = self.differentiated(coefficients, order)
        for run in (slice(start, start + _RUN) for start in range(0, len(points), _RUN)):
            at, spans, places = points[run].T, [], []
            for j, axis in enumerate(self.axes):
                spans.append(axis.spans(at[j], None if side is None else side[run, j]))
                steps = np.arange(axis.degree + 1 - order[j]).reshape(-1, *[1] * (count - j))
                places.append(spans[j] + steps)
            local = net[tuple(places)]
            for j, axis in enumerate(self.axes):
                local = axis.blended(local, order[j], at[j], spans[j])
            values[run] = local
        return values
