"""Whether the last cells of some columns are statistics of those above them, and how surely."""

import math
from collections.abc import Sequence

import numpy as np

from shapedsl.model.formulas import Array

SUM, MEAN, LEAST, GREATEST, _RANGE = 0, 1, -6, -2, -1

_LEVELS = np.array([0, 0.25, 0.5, 0.75, 1])
_SCALES = 10.0 ** np.arange(-12, 16)
# A number's last zeros may be rounding, as in 5.912e+06, if it has so many other digits.
_FEWEST_DIGITS = 4
# Only a large statistic is rounded to a whole number, and a double is never quite exact.
_MOST_ROUNDING, _LEAST_ROUNDING = 0.05, 1e-12
# A value that so many of the rows have is no sign of anything.
_COMMON = 0.05
_ROWS_OF_A_TREND, _STEPS_OF_A_TREND = 4, 3
_MOST_FINER, _LEAST_CHANCE = 0.01, 1e-8


class ColumnEnds:
    """The last `size` cells of each column, beside the statistics of the rows above each.

    `misses[column, start, row, statistic]` is the distance of the cell in `row` from a statistic
    of all the rows before `start`. It is infinite unless rounding explains it.
    """

    def __init__(self, columns: Sequence[Array], size: int) -> None:
        self._recent = np.array([own[-size - _ROWS_OF_A_TREND :] for own in columns])
        self.cells = self._recent[:, -size:]
        ordered = (np.sort(own[:-size]) for own in columns)
        self._heads = [own[slice(*np.searchsorted(own, [-1e308, 1e308]))] for own in ordered]
        with np.errstate(all="ignore"):
            units = _last_digits(self._recent)
            self._units = units[:, -size:]
            self._units_above = np.fmin.accumulate(units, axis=1)[:, -size - 1 : -1]
            self._statistics, gains = self._summarized()
            # Rows with decimals may have been rounded after they were summarized.
            slack = (self._units_above % 1)[..., None] * gains
            found = self._statistics[:, :, None]
            rounding = self._units[:, None, :, None] / 2 + slack[:, :, None]
            is_whole = (self._units >= 1)[:, None, :, None]
            rounding = np.where(
                is_whole, np.minimum(rounding, _MOST_ROUNDING * abs(found)), rounding
            )
            misses = np.abs(self.cells[:, None, :, None] - found)
            self.misses = np.where(
                misses <= rounding + _LEAST_ROUNDING * abs(found), misses, math.inf
            )

    def evidence(self, column: int, start: int, row: int, miss: float) -> float:
        """Roughly, a cell of data would miss by so little once in 10^evidence times."""
        value = self.cells[column, row]
        unit, unit_above = self._units[column, row], self._units_above[column, start]
        # No row like those above has more decimals than they all have.
        finer = max(unit / unit_above, _MOST_FINER) if unit < min(unit_above, 1) else 1.0
        if miss == math.inf or not value:
            return 0.0
        # A number may have lost a last zero or two, but a round one is round by design.
        reach = max(miss, np.fmin(unit, unit_above) / 2, unit * _MOST_FINER / 2)
        if (share := self.share_if_rare(column, start, row, reach)) is None:
            return 0.0
        mean, width = self._statistics[column, start, [MEAN, _RANGE]]
        spread = max(width := max(width, 2 * reach), abs(value - mean))
        chance = finer * max(share, 2 * reach * width / spread**2)
        if finer == 1 and (step := self._step_of_trend(column, row)) is not None:
            chance = max(chance, 2 * reach / max(step, reach))
        return -math.log10(np.clip(chance, _LEAST_CHANCE, 1))

    def share_if_rare(self, column: int, start: int, row: int, reach: float = 0) -> float | None:
        """The share of the rows above that lie within reach of a cell, unless it is large."""
        cells, head = self.cells[column], self._heads[column]
        value, extra = cells[row], cells[:start][np.isfinite(cells[:start])]
        near = np.searchsorted(head, value + reach, "right") - np.searchsorted(head, value - reach)
        near += (np.abs(extra - value) <= reach).sum()
        share = float(near / max(len(head) + len(extra), 1))
        return None if share > _COMMON and near > 1 else share

    def _step_of_trend(self, column: int, row: int) -> float | None:
        """How far the cell is from the last, if it goes on from sorted rows, as a counter does."""
        place = self._recent.shape[1] - self.cells.shape[1] + row
        recent = self._recent[column, max(place - _ROWS_OF_A_TREND, 0) : place + 1]
        *before, last = np.diff(recent)
        # Each term of a series that doubles is nearly the sum of those before it.
        if not last or math.isclose(last, recent[-2], rel_tol=1e-3):
            return 0.0
        steps = np.sign(last) * np.array(before)
        is_trend = (steps >= 0).all() and abs(last) <= _STEPS_OF_A_TREND * steps.max()
        return abs(last) if is_trend else None

    def _summarized(self) -> tuple[Array, Array]:
        """By column and start: the statistics, and what a unit of rounding adds to each."""
        cells, size = self.cells[:, None], self.cells.shape[1]
        is_above = np.tri(size, k=-1, dtype=bool) & np.isfinite(cells)
        known, centre, total, square = np.array([*map(_moments, self._heads)]).T[..., None]
        count, extra = known + is_above.sum(2), np.where(is_above, cells - centre[..., None], 0.0)
        shift = (total + extra.sum(2)) / count
        squares = square + (extra**2).sum(2) - count * shift**2
        mean, deviation, root = centre + shift, np.sqrt(squares / (count - 1)), np.sqrt(count)
        rounded = [count * mean, mean, deviation, np.sqrt(squares / count)]
        others = [deviation**2, deviation / root, deviation / mean, 100 * deviation / mean, count]
        ranked = np.array([*map(_quantiles, self._heads, np.where(is_above, cells, np.inf), count)])
        found = np.dstack([*rounded, *others, ranked, ranked[..., -1] - ranked[..., 0]])
        gains = np.zeros_like(found)
        gains[..., : len(rounded)] = np.dstack([root, *[1 / root] * 3])
        return found, gains


def _moments(head: Array) -> tuple[float, float, float, float]:
    centre = head[len(head) // 2] if len(head) else 0.0
    offsets = head - centre
    return len(head), centre, offsets.sum(), float(offsets @ offsets)


def _quantiles(head: Array, extra: Array, counts: Array) -> Array:
    """Of the sorted head with each row of extra cells. Only its parts near the levels are read."""
    size, ranks = len(extra), np.maximum(counts - 1, 0)[:, None] * _LEVELS
    lows = np.maximum((_LEVELS * len(head)).astype(int) - size - 2, 0)
    kept = np.unique(np.minimum(lows[:, None] + np.arange(2 * size + 5), len(head)))
    near = head[kept[kept < len(head)]]
    pool = np.sort(np.hstack([np.broadcast_to(near, (size, len(near))), extra]))
    places = np.floor(ranks).astype(int) - (lows - np.searchsorted(kept, lows))
    below, above = (
        pool[np.arange(size)[:, None], own] for own in (places, places + (ranks % 1 > 0))
    )
    return np.asarray(below + (above - below) * (ranks % 1))


def _last_digits(values: Array) -> Array:
    """The unit of the last digit that each number was written with, as far as it shows."""
    scaled = values[..., None] * _SCALES
    is_whole = np.abs(scaled - np.round(scaled)) <= 1e-15 * np.abs(scaled)
    is_whole &= (_SCALES >= 1) | (np.abs(scaled) >= 10 ** (_FEWEST_DIGITS - 1))
    is_whole[..., -1] = True
    return np.where(np.isfinite(values), 1 / _SCALES[is_whole.argmax(-1)], math.nan)
