"""Telling a block of totals, means and the like from a table's last rows.

Each sign has a weight: data would show it about once in 10^weight tables.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, product, starmap, zip_longest
from typing import NamedTuple

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.tables.statistics import GREATEST, LEAST, MEAN, SUM, ColumnEnds

MOST_ROWS = 20

_TOTAL = re.compile(
    r"(?:\w+[ -]|sub)?totals?(?:[ :(].*)?"
    r"|(?:totale|totaal|sum|summe|suma|somme|gesamt|insgesamt|合計|合计) ?:?",
    re.IGNORECASE,
)
_TOTAL_STEMS = ("tota", "sum", "somme", "gesamt", "合")
_MEAN_STEMS = ("mean", "median", "av", "mittel", "moyenne", "promedio", "平均")
_KIND = r"(?:(?:grand|overall|geometric|geo|arithmetic|weighted|trimmed|harmonic|pooled)[. ]*)?"
_SUFFIX = r"\.? ?(?:[:=(±].*|[+-] ?\d.*|(?<= )(?:of|value)\b.*)?"
_STATISTIC = re.compile(
    rf"{_KIND}(?:mean|average|avg|median|all|overall|skewness|kurtosis"
    r"|st(?:an)?d?(?:ard)?[. _]*(?:dev(?:iation)?|err(?:or)?)(?:\.[sp])?"
    rf"|mittelwert|standardabweichung|moyenne|[ée]cart[- ]type|promedio|平均){_SUFFIX}",
    re.IGNORECASE,
)
# These also name states, points of the compass, people and settings.
_SHORT = re.compile(
    rf"{_KIND}(?:n|count|(?:min|max)(?:imum)?|s\.?d|std|s\.?e(?:\.?m)?|%? ?(?:cv|rsd) ?%?"
    rf"|var(?:iance)?|range|iqr|mode){_SUFFIX}",
    re.IGNORECASE,
)
_SURE, _HINT = 4.0, 2.0
# What is lost by trying every statistic on a row.
_TRIES = 1.2
_FEWEST_ABOVE, _MOST_COLUMNS, _LONGEST_LABEL = 4, 8, 80
# Each label may be followed by this many rows that nothing marks.
_MOST_UNMARKED = 2


class LastRow(NamedTuple):
    """One of a table's last rows. It `is_set_off` if a blank line is above it.

    It `lacks_label` if the first column is for labels, and its cell there is empty. `in_values` are
    its cells in the columns of values.
    """

    cells: Sequence[str]
    is_set_off: bool
    lacks_label: bool
    in_values: Collection[str]


class Summary(NamedTuple):
    """The last `size` rows, with their labels in order; none if only their arithmetic shows."""

    size: int
    labels: Sequence[str]


def is_total_label(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and _TOTAL.fullmatch(text) is not None


def has_summary_label(cells: Iterable[str]) -> bool:
    return any(map(_weight, cells))


def total_labels(cells: Sequence[object]) -> set[str]:
    """Labels of totals. It first looks for their stems, to be quick enough for every row."""
    try:
        text = "\n".join(cells)  # type: ignore[arg-type]
    except TypeError:
        text = "\n".join(cell for cell in cells if isinstance(cell, str))
    lines = text.split("\n") if any(map(text.lower().__contains__, _TOTAL_STEMS)) else []
    return {*filter(is_total_label, map(str.strip, {*lines}))}


def stray_label(rows: Sequence[Sequence[str]]) -> str | None:
    """A label of statistics that some of these rows have, as where each group ends in its own."""
    for column in zip_longest(*rows, fillvalue=""):
        if not any(map("".join(column).lower().__contains__, _MEAN_STEMS)):
            continue
        found = {text for text in {*column} if _weight(text)}
        if len(found) > 1 and 2 * sum(map(found.__contains__, column)) <= len(rows):
            return min((text for text in found if _weight(text) == _SURE), default=None)
    return None


def find_summary(
    rows: Sequence[LastRow], earlier: Sequence[Sequence[str]], columns: Sequence[Array], count: int
) -> Summary | None:
    """The block that is best supported, if any is sure.

    `rows` are the last of a table's `count`, and `earlier` has some of those above them. `columns`
    are the whole of those that have been read.
    """
    labels = _labels(rows, earlier)
    arithmetic = _Arithmetic(columns[:_MOST_COLUMNS], min(len(rows), count - _FEWEST_ABOVE))
    best, found = _SURE, None
    for size in range(1, min(len(rows), count - 1) + 1):
        block, is_apart = labels[-size:], _is_apart(rows, size)
        if not _is_block(block, matches := arithmetic.matches(size), is_apart):
            continue
        weights = arithmetic.weights(size)
        # With no labels, a row of extremes or of quartiles may look just like one of data.
        signs = [bool(own) if any(block) else own is not None for own in weights]
        if not _is_block(block, signs, is_apart):
            continue
        hints = [
            _SURE if text and text in row.in_values else _weight(text)
            for text, row in zip(block, rows[-size:], strict=True)
        ]
        is_sure = _SURE in hints
        hints = [own * (is_sure or is_met) for own, is_met in zip(hints, matches, strict=True)]
        hints[0] += _HINT * is_apart
        # Even a match that is common in data bears out a hint, if several columns all have it.
        total = sum(hints) + sum(
            max(weight or 0, _HINT * bool(hint and is_full))
            for hint, weight, is_full in zip(hints, weights, arithmetic.full(size), strict=True)
        )
        total += _SURE * arithmetic.has_extremes(size)
        if total >= best:
            best, found = total, Summary(size, [*filter(None, block)])
    return found


def _is_block(labels: Sequence[str], signs: Sequence[bool], is_apart: bool) -> bool:
    """Whether the first row and most others are marked, but for a few after the last label."""
    marked = [bool(text) or sign for text, sign in zip(labels, signs, strict=True)]
    named = [place for place, text in enumerate(labels) if text]
    if named and len(labels) - 1 - named[-1] <= _MOST_UNMARKED * len(named):
        marked = marked[: named[-1] + 1]
    # A few rows of data may lie between the summaries of two groups.
    has_gap = (
        any(not any(marked[j : j + 2]) for j in range(named[0], named[-1])) if named else False
    )
    share = 1 / 2 if is_apart or named else 3 / 4
    return sum(marked) > share * len(marked) and (marked[0] or is_apart) and not has_gap


def _weight(text: str) -> float:
    if not text or len(text) > _LONGEST_LABEL or (text[0].isdigit() and text[-1].isdigit()):
        return 0.0
    is_sure = _TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text)
    return _SURE if is_sure else _HINT * bool(_SHORT.fullmatch(text))


def _labels(rows: Sequence[LastRow], earlier: Sequence[Sequence[str]]) -> list[str]:
    """Each row's label as a summary, or nothing. One that recurs alone is a level."""
    found = [max(row.cells, key=_weight) for row in rows]
    found = [text if _weight(text) else "" for text in found]
    if not any(found) or stray_label([*earlier, *(row.cells for row in rows)]):
        return found
    counts = Counter([*found, *filter(set(found).__contains__, chain(*earlier))])
    return [
        text if counts[text] == 1 or (is_total_label(text) and text not in found[j + 1 :]) else ""
        for j, text in enumerate(found)
    ]


def _is_apart(rows: Sequence[LastRow], size: int) -> bool:
    """Whether the block has the only blank line above it, or lacks the label that others have."""
    above, first = rows[:-size], rows[-size]
    if first.is_set_off and not any(row.is_set_off for row in above):
        return True
    return bool(above) and first.lacks_label and not any(row.lacks_label for row in above)


class _Arithmetic:
    """The rows in which most columns hold one statistic of the rows above a block."""

    def __init__(self, columns: Sequence[Array], size: int) -> None:
        self._columns, self._size = columns, max(size, 0) if columns else 0
        if self._size:
            self._ends = ColumnEnds(columns, size)
            self._misses = misses = self._ends.misses
            self._are_sums = np.asarray(np.isfinite(misses[..., SUM]).all(axis=0))
            # A row of totals may sum some columns and average others.
            misses[..., SUM] = np.minimum(misses[..., SUM], misses[..., MEAN])
            # A zero may be a small statistic, rounded away.
            counts = np.isfinite(misses) | (np.nan_to_num(self._ends.cells) != 0)[:, None, :, None]
            self._agrees = 2 * np.isfinite(misses).sum(axis=0) > counts.sum(axis=0)
            self._is_statistic = self._agrees.any(axis=2).tolist()

    def matches(self, size: int) -> list[bool]:
        """For each of the last rows, whether it holds a statistic of the rows above them all."""
        start = self._size - size
        return self._is_statistic[start][start:] if start >= 0 else [False] * size

    def full(self, size: int) -> list[bool]:
        """For each of those, whether there are several columns and it does so in all of them."""
        if (start := self._size - size) < 0 or len(self._columns) < 2:
            return [False] * size
        return [*np.any(np.isfinite(self._misses[:, start, start:]).all(axis=0), axis=1)]

    def has_extremes(self, size: int) -> bool:
        """Whether one of those has the least of several columns, and one their greatest."""
        if (start := self._size - size) < 0 or len(self._columns) < 2:
            return False
        held = np.isfinite(self._misses[:, start, start:][..., [LEAST, GREATEST]]).all(axis=0)
        least, greatest = (np.flatnonzero(own) + start for own in np.transpose(held))
        cells = product(range(len(self._columns)), [start], [*least, *greatest])
        is_pair = len(least) == len(greatest) == 1
        is_long = len(self._columns[0]) - size >= 2 * _FEWEST_ABOVE
        return is_pair and is_long and None not in starmap(self._ends.share_if_rare, cells)

    def weights(self, size: int) -> list[float | None]:
        """For each of those, or None where it holds no statistic that an earlier one does not."""
        start, weights, used = self._size - size, list[float | None](), set[int]()
        for row, is_statistic in enumerate(self.matches(size), start):
            held = np.flatnonzero(self._agrees[start, row]).tolist() if is_statistic else []
            found = {
                own: self._weight(start, row, own) for own in reversed(held) if own not in used
            }
            best = max(found, key=found.__getitem__, default=None)
            used |= set() if best is None else {best}
            weights.append(None if best is None else found[best])
        return weights

    def _weight(self, start: int, row: int, statistic: int) -> float:
        misses = enumerate(self._misses[:, start, row, statistic])
        signs = [self._ends.evidence(column, start, row, miss) for column, miss in misses]
        if (weight := sum(signs) - _TRIES) <= 0:
            return 0.0
        # The largest or middle row of sorted data may well be repeated.
        same = (own[: start - self._size] == own[row - self._size] for own in self._columns)
        if np.logical_and.reduce([*same]).any():
            return 0.0
        return max(weight, _SURE * self._is_total(start, row, signs))

    def _is_total(self, start: int, row: int, signs: Sequence[float]) -> bool:
        """Sums of small whole numbers have few digits to match, but several are beyond chance."""
        return len(signs) > 1 and min(signs) > 1 and bool(self._are_sums[start, row])
