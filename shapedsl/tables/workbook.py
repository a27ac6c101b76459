"""One sheet of a workbook."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from shapedsl.diagnostics import DataError, Diagnostic, did_you_mean
from shapedsl.tables import codes
from shapedsl.tables.cells import decimal_mark, is_value, text_of
from shapedsl.tables.columns import Surroundings
from shapedsl.tables.files import Content, damage_reported, import_extra
from shapedsl.tables.footnotes import sampled_rows
from shapedsl.tables.grid_rows import Row
from shapedsl.tables.grid_table import GridTable
from shapedsl.tables.layout import SAMPLE_LINES, Layout, find_layout, sample_size
from shapedsl.tables.lines import Line
from shapedsl.tables.merges import Merge, fill_rows, is_ods, join_header, ods_merges
from shapedsl.tables.options import ReadOptions

# The reader fills a sheet's whole rectangle, and ends the process if it cannot.
_MOST_CELLS = 20_000_000
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)([0-9]+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)([0-9]+)"[^<>/]*><(?!/)')


class WorkbookTable(GridTable):
    """A sheet of a workbook, held in memory whole."""

    empty_column_advice = "if the cells hold formulas, open and save the workbook to store values"

    def __init__(self, content: Content, options: ReadOptions) -> None:
        calamine = import_extra("python_calamine", "excel", content.label, content.span)
        with content.open() as file, damage_reported(content.label, "a workbook", content.span):
            _refuse_stray_cells(file)
            is_open_document = is_ods(file)
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)
            name, others = _choose(book, content.label, options)
            sheet = book.get_sheet_by_name(name, load_merged_cells=not is_open_document)
            self._cells: list[Row] = _cells(sheet, None)
            corners = ods_merges(file, name) if is_open_document else sheet.merged_cell_ranges
            merges = [*_within(sheet, corners or ())]
        label = f'{content.label}, sheet "{name}"' if len(book.sheet_names) > 1 else content.label
        sample, layout = self._laid_out(options, merges)
        super().__init__(label, layout, sample, options, content.path)
        named = {place for place, name in enumerate(self.header) if name}
        if headings := fill_rows(self._cells, merges, layout.start - 1, named):
            message = f"{label}: a cell that is merged across the table is skipped"
            self._note(codes.LAYOUT_DETECTED, f"{message}, as in sheet row {headings[0] + 1}")
        first = self._cells[: sample_size(options)]
        marks = {decimal_mark(c) for cells in first for c in cells if isinstance(c, str)} - {None}
        self._surroundings = Surroundings(marks.pop() if len(marks) == 1 else None)
        if others:
            message = f'{content.label}: the sheet "{name}" is read, and not {_listed(others)}'
            self._note(codes.LAYOUT_DETECTED, message, f'the option `sheet = "{name}"` says so')

    def _laid_out(self, options: ReadOptions, merges: Sequence[Merge]) -> tuple[list[Line], Layout]:
        first = enumerate(self._cells[: sample_size(options)], 1)
        sample = [Line(n, n + 1, [*map(text_of, cells)]) for n, cells in first]
        layout = find_layout(sampled_rows(sample), options, True)
        # The line that was found for the header may be the upper or the lower of its two.
        found = layout.header_line or layout.start
        for top in range(max(found - 2, 0), found - (options.header is not None)):
            if merges and sample[top + 1 :] and join_header(self._cells, sample[top:], merges):
                return self._laid_out(options, merges)
        return sample, layout

    def _records(self) -> Iterator[Row]:
        return iter(self._cells[self._layout.start - 1 :])

    def _where(self, index: int) -> str:
        return f"sheet row {self._layout.start + index}"


def _refuse_stray_cells(file: BinaryIO) -> None:
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        for part in archive.infolist():
            if not part.filename.startswith("xl/worksheets/"):
                continue
            with archive.open(part) as sheet:
                stated = _DIMENSION.findall(sheet.read(4096))
            # A cell takes many bytes, so only a sheet that is nearly empty can exceed this.
            most = max(_MOST_CELLS, part.file_size)
            if _area(stated) > most and _area(_FILLED_CELL.findall(archive.read(part))) > most:
                raise ValueError("a sheet has stray cells far from its table; clear them")
    file.seek(0)


def _area(cells: Sequence[tuple[bytes, bytes]]) -> int:
    letters = max((column for column, _ in cells), key=lambda name: (len(name), name), default=b"")
    width: int = sum((c - ord("@")) * 26**place for place, c in enumerate(reversed(letters)))
    return width * max((int(row) for _, row in cells), default=0)


def _within(sheet: Any, corners: Iterable[Sequence[Sequence[int]]]) -> Iterator[Merge]:
    """The merged cells as far as the sheet has values, with columns counted from its first."""
    for (top, left), (bottom, right) in corners if sheet.start else ():
        (first_row, first), (last_row, last) = sheet.start, sheet.end
        if first_row <= top <= last_row and first <= left <= last:
            rows = range(top, min(bottom, last_row) + 1)
            yield Merge(rows, range(left - first, min(right, last) - first + 1))


def _cells(sheet: Any, count: int | None) -> list[Row]:
    """Rows keep their numbers, but empty columns on the left are dropped."""
    if sheet.start is None:
        return []
    return [[] for _ in range(sheet.start[0])] + list(sheet.to_python(nrows=count))


def _choose(book: Any, label: str, options: ReadOptions) -> tuple[str, list[str]]:
    """The sheet to read, and the others that hold something if the choice was ours."""
    names: list[str] = book.sheet_names
    if named := _named(names, options.sheet or options.hint("sheet")):
        return named, []
    if options.sheet is not None or not names:
        written = f'"{options.sheet}"' if isinstance(options.sheet, str) else options.sheet or 1
        advice = did_you_mean(str(options.sheet), names) or f"its sheets are {_listed(names)}"
        message = f"{label} has no sheet {written}"
        raise DataError(Diagnostic(codes.BAD_SHEET, message, options.span("sheet"), advice))
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if str(sheet.visible).endswith(".Visible") and str(sheet.typ).endswith(".WorkSheet")
    ]
    if len(visible) < 2:
        return (visible or names)[0], []
    sheets = ((name, book.get_sheet_by_name(name, load_merged_cells=False)) for name in visible)
    heads = {name: rows for name, sheet in sheets if (rows := _cells(sheet, SAMPLE_LINES))}
    tables = [name for name, rows in heads.items() if _holds_table(rows)] or [*heads] or visible[:1]
    if len(tables) > 1:
        message = f"{label} has a table on several sheets: {_listed(tables)}"
        advice = f'choose one with an option, as in `sheet = "{tables[0]}"`'
        raise DataError(Diagnostic(codes.BAD_SHEET, message, suggestion=advice))
    return tables[0], [name for name in heads if name != tables[0]]


def _named(names: Sequence[str], sheet: str | int | None) -> str | None:
    if sheet is None:
        return None
    # Excel allows no two names that differ only in case. `sheet = 2024` may be a name.
    alike = (name for name in names if name.strip().casefold() == str(sheet).strip().casefold())
    by_position = names[sheet - 1] if isinstance(sheet, int) and sheet <= len(names) else None
    return sheet if isinstance(sheet, str) and sheet in names else by_position or next(alike, None)


def _holds_table(rows: Sequence[Row]) -> bool:
    return sum(any(is_value(text_of(cell)) for cell in cells) for cells in rows) > 1


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
