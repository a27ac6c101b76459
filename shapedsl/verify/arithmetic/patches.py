"""Batches of boxes in a function's arguments. Their corners need not be doubles."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.balls import Balls, N, convert
from shapedsl.verify.arithmetic.intervals import Interval


@dataclass(frozen=True, eq=False)
class Spans:
    """One coordinate of each box: it runs from `start` to `end`, up or down, as t goes −1 to 1.

    The ends are exact doubles or narrow balls. They are the same object for points.
    """

    start: Interval | Balls
    end: Interval | Balls

    @staticmethod
    def between(lower: Array, upper: Array) -> Spans:
        start = Interval.of(lower)
        return Spans(start, start if np.array_equal(lower, upper) else Interval.of(upper))

    @property
    def is_flat(self) -> bool:
        return self.start is self.end

    def __len__(self) -> int:
        return self.start.shape[0]

    def __getitem__(self, cells: Any) -> Spans:
        start = self.start[cells]
        return Spans(start, start if self.is_flat else self.end[cells])

    @cached_property
    def cover(self) -> Interval:
        """The least intervals of doubles that hold the spans."""
        start, end = (
            point.nearest_intervals() if isinstance(point, Balls) else point
            for point in (self.start, self.end)
        )
        return start.hull(end)

    @cached_property
    def distinct(self) -> tuple[Spans, NDArray[np.intp]]:
        """The spans without repeats, and the place of each span among those."""
        if isinstance(self.start, Balls) or isinstance(self.end, Balls):
            return self, np.arange(len(self))
        keys = self.start.lo + 1j * self.end.lo
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return self[first], places

    @cached_property
    def _centre(self) -> Balls:
        start = Balls.of(self.start)
        return start if self.is_flat else (start + Balls.of(self.end)) * 0.5

    @cached_property
    def _offset(self) -> Interval:
        """The centre less the cover's lower end, which keeps its digits far from the origin."""
        if isinstance(self.start, Interval) and isinstance(self.end, Interval):
            return abs(self.end - self.start) * 0.5
        return (self._centre - self.cover.lo).intervals()

    def radius(self, kind: type[N]) -> N:
        """dx/dt."""
        if isinstance(self.start, Interval) and isinstance(self.end, Interval):
            return (kind.of(self.end) - kind.of(self.start)) * 0.5
        return convert((Balls.of(self.end) - Balls.of(self.start)) * 0.5, kind)

    def centre_from(self, origins: Array, kind: type[N]) -> N:
        """The centres, as a column, less origins that broadcast against it."""
        if issubclass(kind, Balls):
            return self._centre[:, None] - origins
        shifted = Interval.of(self.cover.lo[:, None]) - origins
        if self.is_flat and isinstance(self.start, Interval):
            return shifted
        return shifted + self._offset[:, None]


@dataclass(frozen=True, eq=False)
class Patches:
    """Boxes, as the spans of each argument. `memo` lets functions share their tables on them."""

    spans: tuple[Spans, ...]
    memo: dict[object, Any] = field(default_factory=dict)

    @staticmethod
    def between(lower: Array, upper: Array) -> Patches:
        """From corners by row."""
        return Patches(tuple(map(Spans.between, lower.T, upper.T)))

    def __len__(self) -> int:
        return len(self.spans[0])

    def __getitem__(self, cells: Any) -> Patches:
        return Patches(tuple(spans[cells] for spans in self.spans))

    @property
    def lower(self) -> Array:
        """The lower corners by row, rounded down."""
        return np.stack([spans.cover.lo for spans in self.spans], axis=1)

    def chunks(self, size: int) -> list[Patches]:
        size = max(size, 1)
        if len(self) <= size:
            return [self]
        return [self[start : start + size] for start in range(0, len(self), size)]
