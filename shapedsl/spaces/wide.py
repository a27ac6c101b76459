"""A fitted wide function at work. Prediction needs this, so it loads no SciPy."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.fitted import Expansion
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Effect, Wide
from shapedsl.spaces.spline.basis import Axis


def effect_tables(fitted: Expansion) -> Iterator[tuple[Effect, Array]]:
    """Each effect with its coefficients, which have an axis for each of its arguments."""
    wide, start = fitted.kernel, 0
    assert isinstance(wide, Wide)
    for effect in wide.effects:
        shape = wide.shape_of(effect)
        stop = start + math.prod(shape)
        yield effect, fitted.coefficients[start:stop].reshape(shape)
        start = stop


def living(axis: Axis | int, x: Array, order: int = 0) -> tuple[NDArray[np.intp], Array]:
    """The slots in use at each x and their weights, as (slots, points). A label gives its levels.

    Beyond its knots an argument counts as the nearer end, and NaN takes the slot for a gap.
    """
    is_missing = np.isnan(x)
    if isinstance(axis, int):
        places = np.where(is_missing, axis, np.where(x < 0, axis + 1, x)).astype(np.intp)
        return places[None], np.full((1, len(x)), float(not order))
    near = np.clip(np.where(is_missing, axis.knots[0], x), *axis.knots[[0, -1]])
    spans = axis.spans(near)
    places, weights = spans + np.arange(axis.degree + 1)[:, None], axis.values(order, near, spans)
    if order:
        return places, weights * (near == x)
    places[0, is_missing] = axis.size  # There, the first B-spline alone is alive.
    return places, weights


class WideSum:
    """A constant plus its effects. A label is given as its place among the levels."""

    is_rough = True

    def __init__(self, fitted: Expansion) -> None:
        assert isinstance(fitted.kernel, Wide)
        self._fitted, self._wide = fitted, fitted.kernel
        self.length_scales = np.full(len(fitted.origin), np.inf)
        knots = {e.axes[0]: e.knots[0] for e in self._wide.effects if len(e.axes) == 1}
        most = max(map(len, knots.values()), default=1) or 1
        columns = [np.resize(knots.get(j) or (0.0,), most) for j in self._wide.axes]
        self.breakpoints = np.column_stack(columns)

    def admits(self, order: Sequence[int]) -> bool:
        return max(order) <= self._wide.degree

    def effects(self, points: Array, order: Sequence[int] = ()) -> Iterator[tuple[Effect, Array]]:
        """A derivative of each effect that has one, at points by row."""
        wide, orders = self._wide, dict(enumerate(order))

        @cache
        def along(j: int, knots: tuple[float, ...]) -> tuple[NDArray[np.intp], Array]:
            axis = wide.levels[j] or Axis(np.array(knots), wide.degree)
            return living(axis, points[:, j], orders.get(j, 0))

        for effect, table in effect_tables(self._fitted):
            if sum(orders.get(j, 0) for j in effect.axes) < sum(order):
                continue
            (rows, weights), *others = map(along, effect.axes, effect.knots)
            if others:
                ((columns, across),) = others
                values = sum(w * table[rows, c] for c, w in zip(columns, across, strict=True))
            else:
                values = table[rows]
            yield effect, (weights * values).sum(axis=0)

    def derivatives(
        self, points: Array, orders: Sequence[Sequence[int]], side: Array | None = None
    ) -> Array:
        found = np.zeros((len(orders), len(points)))
        for total, order in zip(found, orders, strict=True):
            for _, values in self.effects(points, order):
                total += values
            # The constant comes last, so that a far level keeps the order of the values.
            total += self._fitted.constant * (not any(order))
        return found
