"""The knots of one argument, and the two things done along them: differences and blossoms."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.nets import Entries, Net, Numbers, lifted

Rows = NDArray[np.intp]
_HIGHEST_DEGREE = 20


@dataclass(frozen=True, eq=False)
class Knots:
    """Rising `places`, ends included. A span is numbered by its first living B-spline."""

    places: Array
    degree: int
    _padded: dict[Numbers, Entries] = field(default_factory=dict)

    @property
    def is_valid(self) -> bool:
        x = self.places
        if len(x) < 2 or not 0 < self.degree <= _HIGHEST_DEGREE or not np.isfinite(x[-1] - x[0]):
            return False
        rises = x[0] < x[1] and x[-2] < x[-1] and (x[:-1] <= x[1:]).all()
        return bool(rises) and self.smoothness >= -1

    @property
    def size(self) -> int:
        return len(self.places) + self.degree - 1

    @cached_property
    def inner(self) -> Array:
        return self.places[1:-1]

    @cached_property
    def smoothness(self) -> float:
        """The order of the last derivative that is continuous."""
        repeats = np.searchsorted(self.inner, self.inner, "right") - np.arange(len(self.inner))
        return self.degree - int(repeats.max()) if len(repeats) else np.inf

    def padded(self, numbers: Numbers) -> Entries:
        """With each end degree + 1 times."""
        if numbers not in self._padded:
            rows = np.arange(-self.degree, self.size + 1).clip(0, len(self.places) - 1)
            self._padded[numbers] = lifted(self.places, numbers)[rows]
        return self._padded[numbers]

    def spans(self, lower: Array, upper: Array) -> tuple[Rows, Rows]:
        """The first and last that each stretch meets. A point on a knot is in the one after it."""
        first = np.searchsorted(self.inner, lower, "right")
        return first, np.maximum(first, np.searchsorted(self.inner, upper, "left"))

    def ends(self, spans: Rows) -> tuple[Array, Array]:
        """The first and the last span go on for ever."""
        edges = np.concatenate([[-np.inf], self.inner, [np.inf]])
        return edges[spans], edges[spans + 1]

    def derived(self, net: Net, order: int, numbers: Numbers) -> Net:
        """The B-spline coefficients of a derivative, along the first axis."""
        knots = self.padded(numbers).reshape(-1, *[1] * (net.values.ndim - 1))
        for k in range(1, order + 1):
            left, right = knots[k : self.size], knots[self.degree + 1 : len(knots) - k]
            net = net.slopes(self.degree + 1 - k, left, right)
        return net

    def bernstein(
        self, living: Net, order: int, spans: Rows, ends: tuple[Entries, ...], numbers: Numbers
    ) -> Net:
        """From a derivative's living coefficients, first axis, to those between two `ends`.

        Each is a blossom: de Boor's algorithm, with some steps taken at one end and the rest at the
        other. With a single end, it is the value there. The cells are along the last axis.
        """
        degree, spare = self.degree - order, (None,) * (living.values.ndim - 2)
        near = self.padded(numbers)[spans + order + np.arange(1, 2 * degree + 1)[:, None]]
        near, net = near[:, None, *spare], living[:, None]
        counts = np.arange(degree + 1 if len(ends) > 1 else 1)[:, None, *spare]
        for k in range(degree, 0, -1):
            x = np.where(counts < k, ends[0], ends[-1])
            net = net.mixed(x, near[degree - k : degree], near[degree : degree + k])
        return net[0]
