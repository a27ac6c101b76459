"""Which of a table's columns a starter model could use, and what is wrong with the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.editing.vocabulary import column_text
from shapedsl.model.formulas import Array
from shapedsl.model.wide import MOST_LEVELS
from shapedsl.tables import Table
from shapedsl.tables.cells import is_value
from shapedsl.tables.codes import BAD_CELL

# Text names the rows, and not groups of them, if this share of its cells are distinct.
_MOST_DISTINCT = 0.9
_NAMED_AS_ID = re.compile(r"(?i:id|id[ _.].*|.*[ _.]id)|.*[a-z]I[dD]|ID[a-z].*")
_NAMED_AS_COUNTER = re.compile(r"(?i)index|rownames|obs|unnamed: 0|(.*[ _.])?(row|no|number|key)")


@dataclass
class Candidates:
    """A table's columns, by what a starter model could do with them. NaN marks a missing cell.

    `categories` has each label's place among its levels. `unused` is by reason, and `faults`
    has the first bad cell of each column of mostly numbers.
    """

    numbers: dict[str, Array] = field(default_factory=dict)
    categories: dict[str, Array] = field(default_factory=dict)
    unused: dict[str, list[str]] = field(default_factory=dict)
    faults: list[Diagnostic] = field(default_factory=list)


def find_candidates(table: Table) -> Candidates:
    _ = table.row_count  # A fault in the file itself is raised here, not blamed on a column.
    found = Candidates()
    names = [n for n in table.names if column_text(n, ()) and table.header.count(n) == 1]
    labelled = {name for name in names if _holds_labels(table, name)}
    read = _read(table, [name for name in names if name not in labelled])
    for name in table.names:
        column = read.get(name)
        why: str | None = "rename them to use them"
        if isinstance(column, Diagnostic):
            why = "not all numbers"
            found.faults.append(column)
        elif name in labelled:
            codes = table.labels(name).codes
            places = np.where(codes < 0, np.nan, codes)
            if not (why := _flaw(places) or "identifiers" * _names_rows(places[codes >= 0])):
                found.categories[name] = places
        elif column is not None:
            why = _flaw(column) or "identifiers" * (len(names) > 2 and _is_identifier(name, column))
            if not why:
                found.numbers[name] = column
        if why:
            found.unused.setdefault(why, []).append(name)
    return found


def _read(table: Table, names: Sequence[str]) -> dict[str, Array | Diagnostic]:
    """Each column's numbers or its bad cell. Each request reads the file, so ask for many."""
    try:
        return {**table.numbers(names)}
    except DataError as error:
        # Leaving out a column whose numbers are merely in doubt would fit the wrong thing.
        if (fault := error.diagnostics[0]).code != BAD_CELL:
            raise
    half = len(names) // 2
    return _read(table, names[:half]) | _read(table, names[half:]) if half else {names[0]: fault}


def _flaw(column: Array) -> str | None:
    known = column[~np.isnan(column)]
    if 2 * len(known) < len(column) or not len(known):
        return "mostly missing"
    return "constant" if known.min() == known.max() else None


def _is_identifier(name: str, column: Array) -> bool:
    if _NAMED_AS_ID.fullmatch(name):
        return not np.nansum(column % 1)
    return bool(_NAMED_AS_COUNTER.fullmatch(name)) and len(np.unique(column)) == len(column)


def _names_rows(places: Array) -> bool:
    return len(np.unique(places)) > min(_MOST_DISTINCT * len(places), MOST_LEVELS)


def _holds_labels(table: Table, name: str) -> bool:
    """Numbers among many cells of one word, such as "unknown", are not labels."""
    if not table.holds_labels(name):
        return False
    texts = [value for value in table.labels(name).values if isinstance(value, str)]
    return len(texts) <= 2 or 2 * sum(map(is_value, texts)) <= len(texts)
