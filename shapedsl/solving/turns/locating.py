"""Where a solution comes nearest to changing its shape, and where to split a range of places."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapedsl.coverings.sampling import least_at
from shapedsl.functionals.cells import tensor
from shapedsl.model.formulas import Array
from shapedsl.model.turns import Range, range_of
from shapedsl.refine.cover import Cover
from shapedsl.spaces.iterate import Iterate

# Each cell, and each range, is read in at least so many steps.
_STEPS_IN_CELL, _STEPS_IN_RANGE = 6, 48
_POINTS_ACROSS = 32
# In natural sizes: a value that is a solver's noise, and a mean shortfall that needs no split.
_NOISE, _SLIGHT = 1e-7, 1e-7
# Each narrows a place by half of the steps in a range, so that these reach a double's last digit.
_ZOOMS = 11
# A place within this share of a step from a landmark is put on it.
_NEAR = 1e-3
# A split should leave no part with more than this share of a range.
_LONG = 2 / 3


@dataclass(frozen=True)
class Location:
    """The `place` at which a solution breaks the two shapes least, and by what `conflict`.

    With a conflict, the solution is ruled out in each of the ranges between the `cuts`.
    """

    place: float
    conflict: float = 0.0
    cuts: tuple[float, ...] = ()


class Locator:
    """The reader of one place's sides, given a cover of the whole region for each.

    `named` has the points at which constraints read each function.
    """

    def __init__(self, covers: Sequence[Cover], named: Mapping[str, Array]) -> None:
        self.range = low, high = range_of(cover.piece.part for cover in covers)
        self._sides = [_Side(cover) for cover in covers]
        found = [x for own in self._sides for x in own.landmarks(named)]
        self._landmarks = np.unique(np.clip(found, low, high))

    def locate(self, iterate: Iterate, within: Range) -> Location:
        x = self._grid(within)
        before, after = self._shortfalls(iterate, x, _NOISE)
        best, _ = _least(total := _running(before) + _running(after[::-1])[::-1])
        if total[best] <= _SLIGHT * (self.range[1] - self.range[0]):
            return Location(float(x[best]))
        cuts = (float(x[j]) for j in _evened(_cuts(before, after, best), best, len(before)))
        return Location(float(x[best]), float(total[best] / np.ptp(self.range)), tuple(cuts))

    def leak(self, iterate: Iterate, within: Range) -> float:
        """By how much a relaxed solution breaks the shapes outside the range, as a conflict."""
        total = 0.0
        for side, ends in enumerate(zip(self.range, within, strict=True)):
            if ends[0] != ends[1]:
                x = self._grid((min(ends), max(ends)))
                total += self._shortfalls(iterate, x, _NOISE)[side].sum()
        return total / (self.range[1] - self.range[0])

    def exactly(self, iterate: Iterate, within: Range, zooms: int = _ZOOMS) -> float:
        """The place to the last digit, where the solution singles one out."""
        x = self._grid(within)
        for noise in (_NOISE, *[0.0] * zooms):
            before, after = self._shortfalls(iterate, x, noise)
            best, ties = _least(_running(before) + _running(after[::-1])[::-1])
            place, near = float(x[best]), x[max(best - 1, 0) : best + 2]
            if ties > 2 or len(near) < 2:
                break
            x = _divided(near, _STEPS_IN_RANGE // 2)
        return place

    def snapped(self, place: float) -> float:
        """A hair's breadth past a knot or another constraint's end, two shapes flatten a span."""
        marks, x = self._landmarks, self._grid(self.range)
        nearest = float(marks[np.abs(marks - place).argmin()])
        step = np.diff(x)[np.clip(np.searchsorted(x, place) - 1, 0, len(x) - 2)]
        return nearest if abs(nearest - place) <= _NEAR * step else place

    def _grid(self, within: Range) -> Array:
        (low, high), marks = within, self._landmarks
        edges = np.concatenate([[low], marks[(low < marks) & (marks < high)], [high]])
        return _divided(edges, max(_STEPS_IN_CELL, -(-_STEPS_IN_RANGE // (len(edges) - 1))))

    def _shortfalls(self, iterate: Iterate, x: Array, noise: float) -> Array:
        """For the two sides, by how much each step breaks them. Its middle is never at a jump."""
        found = np.zeros((2, len(x) - 1))
        for side in self._sides:
            values = side.least(iterate, x[:-1] + np.diff(x) / 2)
            found[int(side.is_after)] += np.where(values < -noise, -values, 0.0) * np.diff(x)
        return found


class _Side:
    """One part, read along the place's axis."""

    def __init__(self, cover: Cover) -> None:
        side, axes = cover.piece.part.side, cover.piece.axes
        assert side is not None
        self._cover, self._axis, self.is_after = cover, axes.index(side.axis), side.is_after
        most = max(round(_POINTS_ACROSS ** (1 / max(len(axes) - 1, 1))), 2)
        lines = [_divided(self._edges(j), 2) for j in range(len(axes))]
        lines = [own[np.linspace(0, len(own) - 1, min(most, len(own)), dtype=int)] for own in lines]
        lines[self._axis] = np.zeros(1)
        self._across = tensor(lines)

    def landmarks(self, named: Mapping[str, Array]) -> Array:
        return np.union1d(self._edges(self._axis), self._cover.piece.locate(self._axis, named))

    def least(self, iterate: Iterate, x: Array) -> Array:
        """Across the other axes, in natural sizes. Beyond its own region it asks nothing."""
        cover, piece, j = self._cover, self._cover.piece, self._axis
        inside = np.clip(x, piece.lower[j], piece.upper[j])
        points = np.tile(self._across, (len(x), 1))
        points[:, j] = inside.repeat(len(self._across))
        values = least_at(piece, cover.cone, points, iterate).reshape(len(x), -1).min(axis=1)
        return np.where(inside == x, values / cover.natural, 0.0)

    def _edges(self, axis: int) -> Array:
        cells = self._cover.cells
        return np.union1d(cells.lower[:, axis], cells.upper[:, axis])


def _divided(edges: Array, steps: int) -> Array:
    inner = edges[:-1, None] + np.diff(edges)[:, None] * np.arange(steps) / steps
    return np.unique(np.append(inner, edges[-1]))


def _running(values: Array) -> Array:
    return np.append(0.0, np.cumsum(values))


def _least(totals: Array) -> tuple[int, int]:
    """One of the first run of least values, and the run's length.

    That is its middle, unless it reaches an end, where one of the shapes is not needed at all.
    """
    is_least = totals == totals.min()
    first = int(is_least.argmax())
    count = int(np.append(is_least[first:], False).argmin())
    last = first + count - 1
    return last if last == len(totals) - 1 else first and (first + last) // 2, count


def _cuts(before: Array, after: Array, best: int) -> list[int]:
    """Halfway to the nearest shortfall on each side of the best place.

    The solution has its shapes between them, and the ranges outside them are seldom worth a second
    look. Where they would not rule the solution out, one cut evens the two shortfalls instead.
    """
    left, right = np.flatnonzero(before[:best]), best + np.flatnonzero(after[best:])
    low = [int(left[-1] + 1 + best) // 2] if len(left) else []
    high = [int(right[0] + best + 1) // 2] if len(right) else []
    is_cut = all(after[j:].any() for j in low) and all(before[:j].any() for j in high)
    if is_cut and (cuts := sorted({*low, *high} - {0, len(before)})):
        return cuts
    even = np.minimum(_running(before), _running(after[::-1])[::-1])
    if even.any():
        return [int(even.argmax())]
    # Both shapes fail within one step, which only a finer grid can split.
    return [j for j in (best - 1, best + 1) if 0 < j < len(before)]


def _evened(cuts: list[int], best: int, steps: int) -> list[int]:
    """A wavy solution would have one wave cut off at a time, so a long remainder is halved too."""
    parts = pairwise([0, *cuts, steps])
    long = ((a, b) for a, b in parts if b - a > _LONG * steps and not a < best < b)
    return sorted({*cuts, *((a + b) // 2 for a, b in long)} - {0})
