"""Merged cells, which show one value in several places and store it in the first."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

from shapedsl.tables.cells import is_date
from shapedsl.tables.headings import is_units_of, names_years
from shapedsl.tables.lines import Line

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CONTENT = "content.xml"


class Merge(NamedTuple):
    """The rows and the columns that a cell covers, from 0."""

    rows: range
    columns: range


def is_ods(file: BinaryIO) -> bool:
    return zipfile.is_zipfile(file) and _CONTENT in zipfile.ZipFile(file).namelist()


def ods_merges(file: BinaryIO, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and the last cell of each, as the reader of workbooks gives for other formats."""
    archive = zipfile.ZipFile(file)
    # pandas writes spans of the wrong sizes, and no covered cells.
    if b"covered-table-cell" not in archive.read(_CONTENT):
        return
    name, top = None, 0
    for event, node in ElementTree.iterparse(archive.open(_CONTENT), ("start", "end")):
        if (event, node.tag) == ("start", f"{_TABLE}table"):
            name, top = node.get(f"{_TABLE}name"), 0
        elif (event, node.tag) == ("end", f"{_TABLE}table-row"):
            left = 0
            for cell in node if name == sheet else ():
                rows, columns = (_number(cell, f"{own}-spanned") for own in ("rows", "columns"))
                if rows * columns > 1:
                    yield (top, left), (top + rows - 1, left + columns - 1)
                left += _number(cell, "columns-repeated")
            top += _number(node, "rows-repeated")
            node.clear()


def join_header(cells: list[list[Any]], sample: Sequence[Line], merges: Sequence[Merge]) -> bool:
    """Make one row of a header whose upper cells are merged over its lower ones, if it has any.

    `sample` starts at the upper row. A lower name gets the upper one before it, unless that
    is merged and the name is unique.
    """
    upper, lower, *rows = sample
    top = upper.number - 1
    groups = [own for own in merges if own.rows[0] == top and own.columns[0] in upper.filled]
    is_tall = any(own.rows[1:] for own in groups)
    is_wide = any(len(lower.filled.intersection(own.columns)) > 1 for own in groups)
    numbers = {place for place in lower.values if not is_date(lower.cells[place])}
    years = (numbers.intersection(own.columns) for own in groups)
    numbers -= {place for own in years if names_years(lower, own, rows) for place in own}
    is_title = len(upper.filled) == 1 and any(lower.filled <= {*own.columns} for own in groups)
    is_tall &= not is_units_of(lower, upper)
    if numbers or is_title or not (is_tall or is_wide) or not lower.filled:
        return False
    over = dict(enumerate(upper.cells))
    over |= {place: upper.cells[own.columns[0]] for own in groups for place in own.columns}
    counts = Counter(lower.cells)
    for place, name in enumerate(lower.cells):
        if not name or counts[name] > 1 or not any(place in own.columns for own in groups):
            group = over[place] if name else upper.cells[place]
            cells[top + 1][place] = f"{group} {name}".strip()
    cells[top] = [""] * len(cells[top])
    # pandas puts the names of an index on a row of their own.
    if (
        rows
        and rows[0].words == rows[0].filled
        and not any(cells[top + 1][p] for p in rows[0].filled)
    ):
        cells[top + 1] = [a or b for a, b in zip(*cells[top + 1 : top + 3], strict=True)]
        cells[top + 2] = [""] * len(cells[top])
    return True


def fill_rows(
    cells: list[list[Any]], merges: Sequence[Merge], start: int, named: Set[int]
) -> list[int]:
    """Give each cell of the rows from `start` what it shows. One across all `named` is a heading.

    Returns the rows of those headings, which are cleared.
    """
    headings, filled = [], [sum(cell != "" for cell in row) for row in cells] if merges else []
    for rows, columns in (own for own in merges if own.rows[0] >= start):
        value = cells[rows[0]][columns[0]]
        if filled[rows[0]] == 1 and columns[1:]:
            if len(named) > 1 and named <= {*columns}:
                headings.append(rows[0])
                cells[rows[0]][columns[0]] = ""
            continue
        for row in (row for row in rows if filled[row]):
            cells[row][columns.start : columns.stop] = [value] * len(columns)
    return sorted(headings)


def _number(node: ElementTree.Element, what: str) -> int:
    return int(node.get(f"{_TABLE}number-{what}", 1))
