"""Which of a table's columns a starter model could use, and what is wrong with the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.editing.vocabulary import column_text
from shapedsl.model.formulas import Array
from shapedsl.tables import Labels, Table
from shapedsl.tables.cells import is_value
from shapedsl.tables.codes import BAD_CELL

_MOST_LEVELS = 12
_NAMED_AS_COUNTER = re.compile(r"id|index|row|rownames|obs|no|unnamed: 0|.*[ _]id", re.IGNORECASE)


@dataclass
class Candidates:
    """A table's columns, by what a starter model could do with them. NaN marks a missing cell.

    `categories` has an indicator of each level but the first. `unused` is by reason, and `faults`
    has the first bad cell of each column of mostly numbers.
    """

    numbers: dict[str, Array] = field(default_factory=dict)
    categories: dict[str, list[Array]] = field(default_factory=dict)
    unused: dict[str, list[str]] = field(default_factory=dict)
    faults: list[Diagnostic] = field(default_factory=list)


def find_candidates(table: Table) -> Candidates:
    rows = table.row_count  # A fault in the file itself is raised here, not blamed on a column.
    found = Candidates()
    names = [n for n in table.names if column_text(n, ()) and table.header.count(n) == 1]
    read = _read(table, names)
    numeric = sum(not isinstance(column, Diagnostic) for column in read.values())
    for name in table.names:
        column = read.get(name)
        why: str | None = "rename them to use them"
        if isinstance(column, Diagnostic):
            why = _note_text(found, name, table.labels(name), column)
        elif column is not None:
            why = _flaw(column)
            is_counter = _NAMED_AS_COUNTER.fullmatch(name) and len(np.unique(column)) == rows
            if not why and is_counter and numeric > 2:
                why = "identifiers"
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


def _note_text(found: Candidates, name: str, labels: Labels, fault: Diagnostic) -> str | None:
    """Why the column cannot be used, if it cannot."""
    places = np.where(labels.codes < 0, np.nan, labels.codes)
    are_numbers = np.array([is_value(str(value)) for value in labels.values])
    if len(are_numbers) > 2 and are_numbers.mean() > 0.5:
        found.faults.append(fault)
        return "not all numbers"
    if why := _flaw(places) or "text" * (len(labels.values) > _MOST_LEVELS):
        return why
    levels = range(1, len(labels.values))
    found.categories[name] = [np.where(labels.codes < 0, np.nan, places == j) for j in levels]
    return None
