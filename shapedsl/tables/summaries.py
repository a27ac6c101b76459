"""Telling a block of totals, means and the like from a table's last rows.

Each sign has a weight: data would show it about once in 10^weight tables.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.tables.statistics import ColumnEnd

MOST_ROWS = 20

_TOTAL = re.compile(
    r"(?:\w+[ -]|sub)?totals?(?:[ :(].*)?"
    r"|(?:totale|totaal|sum|summe|suma|somme|gesamt|insgesamt|合計|合计) ?:?",
    re.IGNORECASE,
)
_SUFFIX = r"\.? ?(?:[:=(±].*)?"
_STATISTIC = re.compile(
    r"(?:(?:grand |overall )?(?:mean|average|avg|median)|all|overall|minimum|maximum"
    r"|st(?:an)?d?(?:ard)?[. _]*(?:dev(?:iation)?|err(?:or)?)(?:\.[sp])?"
    rf"|mittelwert|standardabweichung|moyenne|[ée]cart[- ]type|promedio|平均){_SUFFIX}",
    re.IGNORECASE,
)
# These also name states, points of the compass, people and units.
_SHORT = re.compile(
    r"(?:n|count|min|max|s\.?d|std|s\.?e(?:\.?m)?|%? ?(?:cv|rsd) ?%?"
    rf"|var(?:iance)?|range|iqr){_SUFFIX}",
    re.IGNORECASE,
)
_SURE, _HINT = 4.0, 2.0
_FEWEST_ABOVE, _MOST_COLUMNS, _LONGEST_LABEL = 3, 8, 80
# A label may be followed by this many rows that nothing marks.
_MOST_UNMARKED = 2
_MOST_LIKE_ROWS = 5


class LastRow(NamedTuple):
    """One of a table's last rows. It `is_set_off` if a blank line is above it."""

    cells: Sequence[str]
    is_set_off: bool


class Summary(NamedTuple):
    """The last `size` rows, with their labels in order; none if only their arithmetic shows."""

    size: int
    labels: Sequence[str]


def is_total_label(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and _TOTAL.fullmatch(text) is not None


def has_summary_label(cells: Iterable[str]) -> bool:
    return any(map(_weight, cells))


def total_labels(cells: Sequence[object]) -> set[str]:
    """Labels of totals. It first looks for the word `total`, to be quick enough for every row."""
    try:
        text = "\n".join(cells)  # type: ignore[arg-type]
    except TypeError:
        text = "\n".join(cell for cell in cells if isinstance(cell, str))
    lines = text.split("\n") if "total" in text.lower() else []
    return {*filter(is_total_label, map(str.strip, {*lines}))}


def find_summary(
    rows: Sequence[LastRow], earlier: Iterable[str], columns: Sequence[Array], count: int
) -> Summary | None:
    """The block that is best supported, if any is sure.

    `rows` are the last of a table's `count`, and `earlier` has cells from above them. `columns`
    are the whole of those that have been read.
    """
    labels = _labels(rows, earlier)
    arithmetic = _Arithmetic(columns[:_MOST_COLUMNS], min(len(rows), count - _FEWEST_ABOVE))
    best, found = _SURE, None
    for size in range(1, min(len(rows), count - 1) + 1):
        block, weights = labels[-size:], arithmetic.weights(size)
        is_apart = _is_apart(rows, size)
        if not _is_block(block, weights, is_apart):
            continue
        hints = [_weight(text) for text in block]
        hints[0] += _HINT * is_apart
        # Where there is a hint, even a match that is common in data bears it out.
        total = sum(hints) + sum(
            max(own, _HINT * bool(hint))
            for hint, own in zip(hints, weights, strict=True)
            if own is not None
        )
        if total >= best:
            best, found = total, Summary(size, [*filter(None, block)])
    return found


def _is_block(labels: Sequence[str], weights: Sequence[float | None], is_apart: bool) -> bool:
    """Whether the first row and most others show some sign, or a label is very near the end."""
    marked = [bool(text or weight) for text, weight in zip(labels, weights, strict=True)]
    if labels[0] and sum(marked) == 1:
        return len(labels) <= 1 + _MOST_UNMARKED
    # With no labels, a row of extremes or of quartiles may look just like one of data.
    if not any(labels) and weights.count(0) <= _MOST_LIKE_ROWS:
        marked = [weight is not None for weight in weights]
    return 2 * sum(marked) > len(marked) and (marked[0] or is_apart)


def _weight(text: str) -> float:
    if not text or len(text) > _LONGEST_LABEL or (text[-1].isdigit() and text[0].isdigit()):
        return 0.0
    is_sure = _TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text)
    return _SURE if is_sure else _HINT * bool(_SHORT.fullmatch(text))


def _labels(rows: Sequence[LastRow], earlier: Iterable[str]) -> list[str]:
    """Each row's label as a summary, or nothing. One that recurs, such as `average`, is a level."""
    found = [max(row.cells, key=_weight) for row in rows]
    found = [text if _weight(text) else "" for text in found]
    if not any(found):
        return found
    counts = Counter([*found, *filter(set(found).__contains__, earlier)])
    return [
        text if counts[text] == 1 or (is_total_label(text) and text not in found[j + 1 :]) else ""
        for j, text in enumerate(found)
    ]


def _is_apart(rows: Sequence[LastRow], size: int) -> bool:
    """Whether the block has the only blank line above it, or lacks the label that others have."""
    above, first = rows[:-size], rows[-size]
    if first.is_set_off and not any(row.is_set_off for row in above):
        return True
    return bool(above) and not first.cells[0] and all(row.cells[0] for row in above)


class _Arithmetic:
    """The rows in which most columns hold one statistic of the rows above a block."""

    def __init__(self, columns: Sequence[Array], count: int) -> None:
        self._columns, self._count = columns, count if columns else 0
        if self._count > 0:
            self._ends = [ColumnEnd(column, count) for column in columns]
            filled = np.sum([np.isfinite(end.cells) for end in self._ends], axis=0)
            met = np.sum([np.isfinite(end.misses) for end in self._ends], axis=0)
            self._agrees = 2 * met > filled[:, None]

    def weights(self, size: int) -> list[float | None]:
        """For each of the last rows, or None where it is no statistic."""
        if (start := self._count - size) < 0:
            return [None] * size
        agrees = self._agrees[start, start:].any(axis=1)
        return [self._weight(start, row) if own else None for row, own in enumerate(agrees, start)]

    def _weight(self, start: int, row: int) -> float:
        weight = max(
            sum(end.evidence(start, row, int(statistic)) for end in self._ends)
            for statistic in np.flatnonzero(self._agrees[start, row])
        )
        # The largest or middle row of sorted data may well be repeated.
        same = (own[: start - self._count] == own[row - self._count] for own in self._columns)
        return 0.0 if weight and np.logical_and.reduce([*same]).any() else weight
