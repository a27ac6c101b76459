"""The rows of a table that people laid out, between its titles and its notes."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import codes, summaries
from shapedsl.tables.cells import shown, text_of
from shapedsl.tables.columns import Cells
from shapedsl.tables.footnotes import first_note
from shapedsl.tables.layout import Layout
from shapedsl.tables.lines import Line, is_comment
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table

Row: TypeAlias = list[Any]

# Few enough rows to stay in the cache, and to be freed before the garbage collector ages them.
_CHUNK_ROWS, _HELD_ROWS = 512, 256


class Unsplit(list[Any]):
    """A record whose quotes do not pair up. Its one cell says why."""

    def __init__(self, cells: Row, last_line: int) -> None:
        super().__init__(cells)
        self.last_line = last_line


class _End(NamedTuple):
    """The index of the record after the last row, and the last rows with their indices."""

    stop: int
    rows: dict[int, summaries.LastRow]


class GridRows(Table):
    """A table in rows of cells, none of which is kept: each request for columns is one pass.

    A record is a row, a comment or a blank line. Their indices count from the layout's start.
    """

    def __init__(
        self,
        label: str,
        layout: Layout,
        sample: Sequence[Line],
        options: ReadOptions,
        path: Path | None,
    ) -> None:
        if layout.fault:
            message, span = f"{label} {layout.fault.message}", options.span("header")
            raise DataError(Diagnostic(codes.BAD_HEADER, message, span, layout.fault.advice))
        super().__init__(label, layout.header, options, path)
        self._layout = layout
        self._first_rows = [line.cells for line in sample if line.number >= layout.start]
        self._end: _End | None = None
        self._row_count: int | None = None
        self._subtotals: set[str] = set()
        for remark in layout.remarks:
            self._note(codes.LAYOUT_DETECTED, f"{label}: {remark.message}", remark.advice)

    @abstractmethod
    def _records(self) -> Iterator[Row]: ...

    @abstractmethod
    def _where(self, index: int) -> str:
        """Where a record is, in the file's own terms."""

    @property
    def row_count(self) -> int:  # type: ignore[override]
        if self._row_count is None:
            self._row_count = sum(len(rows) for _, rows in self._runs())
        return self._row_count

    def place(self, row: int) -> str:
        return f"{self.label}, row {row} ({self._where(self._index(row))})"

    def _index(self, row: int) -> int:
        indices = (index for run, _ in self._runs() for index in run)
        return next(islice(indices, row - 1, None), 0)

    def _header_place(self) -> str:
        line = self._layout.header_line
        return f"{self.label}, header" + f" (line {line})" * (line is not None)

    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        getters, count = [itemgetter(position) for position in positions], 0
        for _, rows in self._runs():
            count += len(rows)
            if 0 not in positions and rows and isinstance(rows[0][0], str):
                self._subtotals.update(summaries.total_labels([*map(itemgetter(0), rows)]))
            yield [list(map(getter, rows)) for getter in getters]
        if self._row_count not in (None, count):
            message = f"{self.label} changed while it was being read"
            raise DataError(Diagnostic(codes.UNREADABLE_FILE, message))
        self._row_count = count

    def _runs(self) -> Iterator[tuple[Sequence[int], list[Row]]]:
        """The rows, a run at a time, with their records' indices. A ragged row ends the last."""
        width, start, count = len(self.header), 0, 0
        for chunk in self._chunks():
            indices: Sequence[int] = range(start, start + len(chunk))
            start += len(chunk)
            if not _is_regular(chunk, width):
                kept = {i: r for i, r in zip(indices, chunk, strict=True) if self._is_row(i, r)}
                indices, chunk = [], []
                for index, cells in kept.items():
                    if (row := self._mended(cells)) is None:
                        yield indices, chunk
                        raise self._ragged(count + len(chunk) + 1, index, cells)
                    indices.append(index)
                    chunk.append(row)
            count += len(chunk)
            yield indices, chunk

    def _chunks(self) -> Iterator[list[Row]]:
        """The records up to the last row. The last few are held back, as they may be notes."""
        records = islice(self._records(), self._end.stop if self._end else self._footer_index())
        start, held = 0, list(islice(records, _HELD_ROWS))
        while len(held := held + list(islice(records, _CHUNK_ROWS))) == _HELD_ROWS + _CHUNK_ROWS:
            yield held[:_CHUNK_ROWS]
            start, held = start + _CHUNK_ROWS, held[_CHUNK_ROWS:]
        self._end = self._end or self._find_end(held, start)
        yield held[: self._end.stop - start]

    def _find_end(self, records: Sequence[Row], start: int) -> _End:
        end, width = len(records), len(self.header)
        if self._options.footer != 0 and (
            note := first_note(
                self._backwards(records, start),
                self._layout.of_values,
                lambda line: self._fits(records[line.number]),
                width,
            )
        ):
            end = note.number
            count = (self._options.footer or 0) + sum(map(self._is_content, records[end:]))
            message = (
                f"{self.label}: skipped the notes under the table, from "
                f"{self._where(start + end)}, {shown(' '.join(filter(None, note.cells)))}"
            )
            advice = f"the option `footer = {count}` says so, and `footer = 0` that they are rows"
            self._note(codes.LAYOUT_DETECTED, message, advice)
            while end and is_blank(records[end - 1]):
                end -= 1
        indices = (j for j in reversed(range(end)) if self._is_row(j, records[j]))
        # A sheet may have its summaries beside the table, in columns with no name.
        extent = Line(0, 0, self.header).extent
        rows = {
            start + j: summaries.LastRow(
                cells := [*map(text_of, records[j][:extent])] or [""],
                is_set_off=j > 0 and width > 1 and is_blank(records[j - 1]),
                lacks_label=not cells[0] and 0 not in self._layout.of_values,
                in_values=[cell for p, cell in enumerate(cells) if p in self._layout.of_values],
            )
            for j in sorted(islice(indices, summaries.MOST_ROWS))
        }
        return _End(start + end, rows)

    def _backwards(self, records: Sequence[Row], start: int) -> Iterator[Line]:
        """The lines with content, numbered by their places among these records."""
        for j in reversed(range(len(records))):
            if isinstance(cells := records[j], Unsplit):
                if not self._is_one_line(start + j, cells):
                    return
                yield Line(j, j + 1, ["unpaired"])
            elif self._is_content(cells):
                yield Line(j, j + 1, [*map(text_of, cells)], self._markers)

    def _is_one_line(self, index: int, cells: Unsplit) -> bool:
        return True

    def _footer_index(self) -> int | None:
        """The index of the first record that the option `footer` leaves out, if it is needed."""
        footer = self._options.footer or 0
        if not footer and len(self.header) > 1:
            return None
        filled = (index for index, cells in enumerate(self._records()) if self._is_content(cells))
        last = deque(filled, maxlen=footer + 1)
        return last[0] + 1 if len(last) > footer else 0

    def _is_comment(self, cells: Row) -> bool:
        return self._layout.has_comments and is_comment(cells[0])

    def _is_content(self, cells: Row) -> bool:
        return not is_blank(cells) and not self._is_comment(cells)

    def _is_row(self, index: int, cells: Row) -> bool:
        if is_blank(cells):
            # With one column, a blank line is how an empty cell is written.
            return len(self.header) == 1
        if not self._is_comment(cells):
            return True
        if len(cells) == len(self.header) > 1 and not is_blank(cells[1:]):
            message = f"{self.label}: rows that start with # are skipped as comments"
            self._note(codes.LAYOUT_DETECTED, message, "to keep such a row, remove its #")
        return False

    def _fits(self, cells: Row) -> bool:
        return self._mended(cells) is not None

    def _mended(self, cells: Row) -> Row | None:
        """A row with a cell for each column, unless it is ragged."""
        width = len(self.header)
        is_whole = width == 1 or not any(self.header[len(cells) :])
        if isinstance(cells, Unsplit) or not is_whole or not is_blank(cells[width:]):
            return None
        return cells[:width] + [""] * (width - len(cells))

    @abstractmethod
    def _ragged(self, row: int, index: int, cells: Row) -> DataError: ...


def _is_regular(chunk: Sequence[Row], width: int) -> bool:
    """A quick test that passes no blank line, comment or ragged row."""
    if set(map(len, chunk)) != {width} or (width == 1 and Unsplit in map(type, chunk)):
        return False
    try:
        return bool(min(map(itemgetter(0), chunk)) > "$")
    except TypeError:  # A workbook's cell need not be text.
        return False


def is_blank(cells: Row) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)
