"""Whether a column's last cells are statistics of those above them, and how surely."""

import math
from decimal import Decimal

import numpy as np

from shapedsl.model.formulas import Array

_QUANTILES = (0, 0.25, 0.5, 0.75, 1)
# A statistic is written with two significant digits or more, and a double is never quite exact.
_MOST_ROUNDING, _LEAST_ROUNDING = 0.05, 1e-12
# A value that so many of the rows have is no sign of anything.
_COMMON = 0.05
_ROWS_OF_A_TREND, _STEPS_OF_A_TREND = 4, 3
_MOST_DIGITS = 6


class ColumnEnd:
    """A column's last `count` cells, beside the statistics of the rows above each of them.

    `misses[start, row, statistic]` is the distance of cell `row` from a statistic of all the rows
    before cell `start`. It is infinite unless rounding explains it.
    """

    def __init__(self, column: Array, count: int) -> None:
        self._column, self.cells = column, column[-count:]
        head = np.sort(column[:-count])
        self._head = head[: np.searchsorted(head, math.inf)]
        self._units = np.array([*map(_last_digit, self.cells)])
        above = [*map(_last_digit, column[-count - _ROWS_OF_A_TREND : -count])]
        self._unit = np.fmin.accumulate([np.fmin.reduce(above), *self._units[:-1]])
        with np.errstate(all="ignore"):
            self._statistics, gains = self._summarized()
            found = self._statistics[:, None]
            rounding = self._units[:, None] / 2 + (self._unit[:, None] * gains)[:, None]
            rounding = np.clip(rounding, _LEAST_ROUNDING * abs(found), _MOST_ROUNDING * abs(found))
            misses = np.abs(self.cells[:, None] - found)
            misses = np.where(misses <= rounding, misses, math.inf)
        # A row of totals may sum some columns and average others.
        self.misses = np.dstack([misses, np.minimum(misses[..., 0], misses[..., 1])])

    def evidence(self, start: int, row: int, statistic: int) -> float:
        """Roughly, a cell of data would come this near the statistic once in 10^evidence times."""
        value, miss = self.cells[row], self.misses[start, row, statistic]
        if miss == math.inf or self._follows_trend(row):
            return 0.0
        reach = max(miss, np.fmin(self._units[row], self._unit[start]) / 2)
        extra = self.cells[:start][np.isfinite(self.cells[:start])]
        low, high = np.searchsorted(
            self._head, [value - reach, np.nextafter(value + reach, np.inf)]
        )
        near = high - low + (np.abs(extra - value) <= reach).sum()
        if (share := near / (len(self._head) + len(extra))) > _COMMON and near > 1:
            return 0.0
        mean, width = self._statistics[start, [1, -1]]
        spread = max(width, abs(value - mean), reach)
        chance = max(share, 2 * reach / spread * (width / spread) ** 2, 10.0**-_MOST_DIGITS)
        return max(0.0, -math.log10(chance))

    def _follows_trend(self, row: int) -> bool:
        """The next of sorted rows is near the last, as the next of a counter is near the count."""
        place = len(self._column) - len(self.cells) + row
        *before, last = np.diff(self._column[max(place - _ROWS_OF_A_TREND, 0) : place + 1])
        steps = np.sign(last) * np.array(before)
        return not last or bool((steps >= 0).all() and abs(last) <= _STEPS_OF_A_TREND * steps.max())

    def _summarized(self) -> tuple[Array, Array]:
        """For each start, the statistics, and what a unit of rounding in the rows adds to each."""
        head, size = self._head, len(self.cells)
        is_above = np.tri(size, k=-1, dtype=bool) & np.isfinite(self.cells)
        count = len(head) + is_above.sum(axis=1)
        centre = head[len(head) // 2] if len(head) else 0.0
        offsets, extra = head - centre, np.where(is_above, self.cells - centre, 0.0)
        shift = (offsets.sum() + extra.sum(axis=1)) / count
        squares = offsets @ offsets + (extra**2).sum(axis=1) - count * shift**2
        mean, deviation, root = centre + shift, np.sqrt(squares / (count - 1)), np.sqrt(count)
        extra = np.where(is_above, self.cells, math.inf)
        quantiles = [_quantiles(head, extra, count, level) for level in _QUANTILES]
        rounded = [count * mean, mean, deviation, np.sqrt(squares / count)]
        others = [deviation**2, deviation / root, deviation / mean, 100 * deviation / mean, count]
        found = np.column_stack([*rounded, *others, *quantiles, quantiles[-1] - quantiles[0]])
        gains = np.zeros_like(found)
        gains[:, : len(rounded)] = np.column_stack([root, *[1 / root] * 3])
        return found, gains


def _quantiles(head: Array, extra: Array, counts: Array, level: float) -> Array:
    """Of the sorted head with each row of extra cells. Only its part around the level is read."""
    size, ranks = len(extra), level * np.maximum(counts - 1, 0)
    low = max(int(level * len(head)) - size - 2, 0)
    near = head[low : low + 2 * size + 5]
    pool = np.sort(np.hstack([np.broadcast_to(near, (size, len(near))), extra]))
    below, above = (pool[range(size), own(ranks).astype(int) - low] for own in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (ranks % 1))


def _last_digit(value: float) -> float:
    """The unit of the last decimal that the number needs, which is at most 1."""
    if not math.isfinite(value):
        return math.nan
    return 10.0 ** min(int(Decimal(f"{value:.15g}").as_tuple().exponent), 0)
