"""Tables that people lay out: rows of cells, with titles above and notes or totals below."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.formulas import Array
from shapedsl.tables import codes
from shapedsl.tables.cells import BadCell, shown, text_of
from shapedsl.tables.columns import Cells
from shapedsl.tables.layout import Layout, Line, is_comment
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table
from shapedsl.tables.totals import ends_in_sums, is_average_label, is_total_label, total_labels

Row: TypeAlias = list[Any]

# Few enough rows to stay in the cache, and to be freed before the garbage collector ages them.
_CHUNK_ROWS = 1024
_FOOTER_ROWS = 3


class GridTable(Table):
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
        self._last_rows: deque[Row] = deque(maxlen=_FOOTER_ROWS)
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
            self._last_rows.extend(rows[-_FOOTER_ROWS:])
            if 0 not in positions and rows and isinstance(rows[0][0], str):
                self._subtotals.update(total_labels(map(itemgetter(0), rows)))
            yield [list(map(getter, rows)) for getter in getters]
        if self._row_count not in (None, count):
            message = f"{self.label} changed while it was being read"
            raise DataError(Diagnostic(codes.UNREADABLE_FILE, message))
        self._row_count = count

    def _runs(self) -> Iterator[tuple[Sequence[int], list[Row]]]:
        """The rows, a run at a time, with their records' indices. A ragged row ends the last."""
        width, start, count = len(self.header), 0, 0
        records = islice(self._records(), self._end())
        while chunk := list(islice(records, _CHUNK_ROWS)):
            indices: Sequence[int] = range(start, start + len(chunk))
            start += len(chunk)
            if not _is_regular(chunk, width):
                kept = {i: r for i, r in zip(indices, chunk, strict=True) if self._is_row(i, r)}
                indices, chunk = [], []
                for index, cells in kept.items():
                    if not self._fits(cells):
                        yield indices, chunk
                        raise self._ragged(count + len(chunk) + 1, index, cells)
                    indices.append(index)
                    chunk.append(cells[:width] + [""] * (width - len(cells)))
            count += len(chunk)
            yield indices, chunk

    def _end(self) -> int | None:
        """The index of the first record after the rows, where that is not the file's end."""
        footer = self._options.footer or 0
        if not footer and len(self.header) > 1:
            return None
        filled = (
            index
            for index, cells in enumerate(self._records())
            if not _is_blank(cells) and not self._is_comment(cells)
        )
        last = deque(filled, maxlen=footer + 1)
        return last[0] + 1 if len(last) > footer else 0

    def _is_comment(self, cells: Row) -> bool:
        return self._layout.has_comments and is_comment(cells[0])

    def _is_row(self, index: int, cells: Row) -> bool:
        if _is_blank(cells):
            # With one column, a blank line is how an empty cell is written.
            return len(self.header) == 1
        if not self._is_comment(cells):
            return True
        if len(cells) == len(self.header) > 1 and not _is_blank(cells[1:]):
            message = f"{self.label}: rows that start with # are skipped as comments"
            self._note(codes.LAYOUT_DETECTED, message, "to keep such a row, remove its #")
        return False

    def _fits(self, cells: Row) -> bool:
        width = len(self.header)
        if len(cells) >= width:
            return _is_blank(cells[width:])
        return width == 1 or not any(self.header[len(cells) :])

    def _ragged(self, row: int, index: int, cells: Row) -> DataError:
        count, width = len(cells), len(self.header)
        message = (
            f"{self.label}, row {row} ({self._where(index)}): "
            f"{count} cell{'s' * (count != 1)}, but the header has {width}"
        )
        if count < width:
            advice = "give every row a cell for each column; a missing value is an empty cell"
        else:
            advice = "look for a separator inside a number or inside unquoted text, and quote it"
        if row == 1:
            advice += "; the options `separator` and `header` settle a layout that was misjudged"
        if count < width and (footer := self._footer_advice(index)):
            advice = footer if count == 1 else f"{advice}; {footer}"
        return DataError(Diagnostic(codes.BAD_ROW, message, suggestion=advice))

    def _advice(self, bad: BadCell) -> str | None:
        if bad.code != codes.BAD_CELL:
            return bad.advice
        record = next(islice(self._records(), self._index(bad.index + 1), None), [])
        if tuple(map(text_of, record[: len(self.header)])) == tuple(self.header):
            return "this row repeats the header, as where files were joined; remove it"
        if not bad.index:
            skip = (self._options.skip or 0) + 1
            more: str | None = f"if this row is not data, the option `skip = {skip}` leaves it out"
        else:
            more = self._footer_advice(self._index(bad.index + 1))
        return "; ".join(filter(None, [bad.advice, more]))

    def _footer_advice(self, index: int) -> str | None:
        """How to leave out this record and those after it, if they are few."""
        rest = (cells for cells in islice(self._records(), index, None) if not _is_blank(cells))
        most = 2 * _FOOTER_ROWS + (self._options.footer or 0)
        count = len([*islice((cells for cells in rest if not self._is_comment(cells)), most + 1)])
        if count > most or not index:
            return None
        return f"if a footer starts here, the option `footer = {count}` leaves it out"

    def rows(self) -> Iterator[Sequence[str]]:
        rows = (cells for _, run in self._runs() for cells in run)
        return ([c if isinstance(c, str) else text_of(c) for c in cells] for cells in rows)

    def _check_last_rows(self, columns: dict[int, Array]) -> None:
        if self._options.footer == 0:
            return
        count = self.row_count
        last = [*self._last_rows][-min(count - 1, _FOOTER_ROWS) :] if count > 1 else []
        earlier = {cell for cells in self._first_rows[: count - len(last)] for cell in cells}
        for row, cells in enumerate(last, count - len(last) + 1):
            for position, text in enumerate(map(text_of, cells)):
                # `average` may be one of a column's labels.
                if is_total_label(text) or (is_average_label(text) and text not in earlier):
                    raise self._totals(row, position, f"{shown(text)} marks a row of totals")
        if ends_in_sums(columns.values()):
            raise self._totals(count, min(columns), "this row holds the sums of those above it")
        if label := min({*filter(is_total_label, earlier), *self._subtotals}, default=None):
            message = f"{self.label}: a row labelled {shown(label)} is read as data"
            advice = "remove any subtotals; the option `footer = 0` says that there are none"
            self._note(codes.LAYOUT_DETECTED, message, advice)

    def _totals(self, row: int, position: int, cause: str) -> DataError:
        column = f"`{self.header[position]}`" if self.header[position] else position + 1
        footer = (self._options.footer or 0) + self.row_count - row + 1
        advice = f"give the table the option `footer = {footer}` to leave it out"
        advice += "" if self._options.footer else ", or `footer = 0` if it is data"
        message = f"{self.place(row)}, column {column}: {cause}"
        return DataError(Diagnostic(codes.TOTALS_ROW, message, suggestion=advice))


def _is_regular(chunk: Sequence[Row], width: int) -> bool:
    """A quick test that passes no blank line, comment or ragged row."""
    if set(map(len, chunk)) != {width}:
        return False
    firsts = list(map(itemgetter(0), chunk))
    return set(map(type, firsts)) == {str} and min(firsts) > "$"


def _is_blank(cells: Row) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)
