"""A column as categories."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.tables.cells import MISSING_LABELS, BadCell, reading_of, text_of
from shapedsl.tables.columns import Cells
from shapedsl.tables.spellings import appearance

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


def are_mostly_text(pieces: Iterable[Cells], markers: Set[str]) -> bool:
    """Whether most of a column's first filled cells are no number, date or truth value."""
    verdicts: list[bool] = []
    absent = MISSING_LABELS | markers
    for cells in pieces:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufM":
            return False
        filled = (c for c in cells if text_of(c) not in absent)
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


def text_labels(pieces: Iterable[Cells], order: Sequence[object], markers: Set[str]) -> Labels:
    """With a level for each spelling. `order` may list categories that no row has."""
    ranks = {text_of(category): rank for rank, category in enumerate(order)}
    absent = (MISSING_LABELS - ranks.keys()) | {"", *markers}
    seen: dict[str, int] = {}
    found = (seen.setdefault(text_of(cell), len(seen)) for cells in pieces for cell in cells)
    labels = Labels(np.fromiter(found, np.intp), tuple(seen))
    values = sorted(
        seen.keys() - absent, key=lambda x: (ranks.get(x, len(ranks)), appearance(x), x)
    )
    return _renamed(labels, {text: text for text in values})


def lookalikes(labels: Labels) -> dict[str, list[str]]:
    """Texts by their plain spelling, in their order."""
    groups: dict[str, list[str]] = {}
    for text in map(str, labels.values):
        groups.setdefault(appearance(text), []).append(text)
    return groups


def merged(labels: Labels, groups: Mapping[str, Sequence[str]]) -> Labels:
    """A level with several spellings takes the plain one. A level of unseen marks is missing."""
    names = {x: plain if own[1:] else x for plain, own in groups.items() if plain for x in own}
    return _renamed(labels, names)


def in_order_of(labels: Labels, other: Labels) -> Labels:
    """`other` labels the same rows, and lends its order."""
    _, first = np.unique(labels.codes, return_index=True)
    first = first[labels.codes[first] >= 0]
    order = np.argsort(other.codes[first], kind="stable")
    return _renamed(labels, {labels.values[j]: labels.values[j] for j in order})


def number_labels(numbers: Array, kind: type[float]) -> Labels:
    present = ~np.isnan(numbers)
    values, inverse = np.unique(numbers[present] + 0.0, return_inverse=True)
    codes = np.full(len(numbers), -1, np.intp)
    codes[present] = inverse
    return Labels(codes, tuple(map(kind, values.tolist())))


def _renamed(labels: Labels, names: Mapping[Any, Any]) -> Labels:
    """The levels are the new names, in their order. A value with no new name is missing."""
    final = {name: code for code, name in enumerate(dict.fromkeys(names.values()))}
    codes = [final[names[value]] if value in names else -1 for value in labels.values]
    return Labels(np.array([*codes, -1], np.intp)[labels.codes], tuple(final))
