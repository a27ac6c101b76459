"""A column as categories."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.tables.cells import MISSING_LABELS, BadCell, reading_of, text_of
from shapedsl.tables.columns import Cells

_CELLS_SEEN = 200


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of categories: row i holds `values[codes[i]]`, or is missing if its code is -1.

    Every value occurs. They are in the order that a frame gives its categories, or else sorted.
    """

    codes: NDArray[np.intp]
    values: tuple[float, ...] | tuple[str, ...]


def are_categories(cells: Cells) -> bool:
    """Whether a column starts with words alone, some of them repeated."""
    texts = [text for cell in cells[:_CELLS_SEEN] if (text := text_of(cell)) not in MISSING_LABELS]
    distinct = {*texts} - {""}
    return 1 < len(distinct) < len(texts) and all(text[0].isalpha() for text in distinct)


def are_mostly_text(pieces: Iterable[Cells], missing: object) -> bool:
    """Whether most of a column's first filled cells are no number, date or truth value."""
    verdicts: list[bool] = []
    for cells in pieces:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufM":
            return False
        filled = (c for c in cells if text_of(c) not in MISSING_LABELS | {text_of(missing)})
        verdicts += map(_is_text, islice(filled, _CELLS_SEEN - len(verdicts)))
        if len(verdicts) == _CELLS_SEEN:
            break
    return 2 * sum(verdicts) > len(verdicts)


def _is_text(cell: object) -> bool:
    try:
        reading_of(cell)
    except BadCell:
        return True
    return False


def spelt_twice(pieces: Iterable[Cells], numbers: Array) -> tuple[str, str] | None:
    """Two texts that are read as one number, as the codes `250.0` and `250.00` are."""
    first: dict[float, str] = {}
    start = 0
    for cells in pieces:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufM":
            return None
        own = numbers[start : start + len(cells)].tolist()
        start += len(cells)
        for cell, number in zip(cells, own, strict=True):
            if not isinstance(cell, str) or math.isnan(number):
                continue
            if first.setdefault(number, text := cell.strip()) != text:
                return first[number], text
    return None


def text_labels(pieces: Iterable[Cells], order: Sequence[object], missing: object) -> Labels:
    ranks = {text_of(category): rank for rank, category in enumerate(order)}
    absent = (MISSING_LABELS - ranks.keys()) | {"", text_of(missing)}
    seen: dict[str, int] = {}
    found = (seen.setdefault(text_of(cell), len(seen)) for cells in pieces for cell in cells)
    codes = np.fromiter(found, np.intp)
    values = sorted(seen.keys() - absent, key=lambda text: (ranks.get(text, len(ranks)), text))
    final = {text: code for code, text in enumerate(values)}
    return Labels(np.array([final.get(text, -1) for text in seen], np.intp)[codes], tuple(values))


def number_labels(numbers: Array, like: Labels | None = None) -> Labels:
    """`like` labels the same rows, and lends its order."""
    present = ~np.isnan(numbers)
    values, first, inverse = np.unique(numbers[present] + 0.0, True, True)
    order = np.argsort(like.codes[present][first] if like else values)
    codes = np.full(len(numbers), -1, np.intp)
    codes[present] = np.argsort(order)[inverse]
    return Labels(codes, tuple(values[order].tolist()))
