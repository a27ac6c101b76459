"""The faults of a laid-out table that an option can settle: bad rows, and summaries at its end."""

import copy
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.formulas import Array
from shapedsl.tables import codes, summaries
from shapedsl.tables.cells import BadCell, shown, text_of
from shapedsl.tables.grid_rows import GridRows, Row, Unsplit, is_blank
from shapedsl.tables.lines import Line
from shapedsl.tables.options import MOST_LINES

# A bad row may start a footer if fewer rows than this follow it.
_FEW_ROWS = 6


class GridTable(GridRows):
    """Rows whose errors name the `skip` or the `footer` that leaves out what is no data."""

    def _ragged(self, row: int, index: int, cells: Row) -> DataError:
        count, width, where = len(cells), len(self.header), self._where(index)
        place = f"{self.label}, row {row} ({where})"
        message = f"{place}: {count} cell{'s' * (count != 1)}, but the header has {width}"
        if isinstance(cells, Unsplit):
            message = f"{self.label}, {where}: the quotes do not pair up ({cells[0]})"
            advice = [
                'a quoted cell ends with " just before the separator; a " in it is written ""'
            ]
        elif count < width:
            advice = ["give every row a cell for each column; a missing value is an empty cell"]
        else:
            advice = ["look for a separator inside a number or inside unquoted text, and quote it"]
        if row == 1 and not isinstance(cells, Unsplit):
            advice.append("the options `separator` and `header` settle a layout that was misjudged")
        if not isinstance(cells, Unsplit) or self._is_one_line(index, cells):
            advice.append(self._left_out(row, index, sorted(self._layout.of_values)) or "")
        return DataError(Diagnostic(codes.BAD_ROW, message, None, "; ".join(filter(None, advice))))

    def _layout_advice(self, bad: BadCell, positions: Sequence[int]) -> str | None:
        if bad.code != codes.BAD_CELL:
            return None
        index = self._index(bad.index + 1)
        record = next(islice(self._records(), index, None), [])
        if tuple(map(text_of, record[: len(self.header)])) == tuple(self.header):
            bad.marker = ""
            return "this row repeats the header, as where files were joined; remove it"
        return self._left_out(bad.index + 1, index, positions)

    def _left_out(self, row: int, index: int, positions: Sequence[int]) -> str | None:
        """How to leave out a bad row, if it is the first or may start a footer.

        Raises the error for a block of summaries, if the row is in one.
        """
        if row == 1:
            skip = (self._options.skip or 0) + max(self._layout.before_data, 1)
            return f"if this row is not data, the option `skip = {skip}` leaves it out"
        if (found := self._summary({})) and found[0] <= index:
            raise self._summary_error(*found, positions)
        above, *rest = islice(self._records(), index - 1, index + MOST_LINES + 1)
        lines = [Line(0, 0, [*map(text_of, cells)]) for cells in rest if self._is_content(cells)]
        lines = lines[: len(lines) - (self._options.footer or 0)]
        rows = sum(self._fits([*own.cells]) and bool(own.values) for own in lines[1:])
        is_new_table = is_blank(above) and not lines[0].values and len(lines[0].words) > 1
        if len(rest) > MOST_LINES or (rows >= max(_FEW_ROWS, len(lines) / 2) and not is_new_table):
            return None
        footer = self._count_from(self._footer_start(index, positions))
        return f"if the table ends above this row, the option `footer = {footer}` drops all below"

    def _count_from(self, index: int) -> int:
        return sum(map(self._is_content, islice(self._records(), index, None)))

    def _footer_start(self, index: int, positions: Sequence[int]) -> int:
        """This record's index, or that of any summaries just above it."""
        above = copy.copy(self)
        above._options = replace(self._options, footer=self._count_from(index))
        above._end, above._row_count, above._notes = None, None, {}
        columns: dict[int, Array] = {}
        with suppress(BadCell, DataError):
            columns = dict(zip(positions, *above._convert(positions, False), strict=True))
        found = above._summary(columns)
        return found[0] if found else index

    def _check_last_rows(self, columns: dict[int, Array]) -> None:
        if found := self._summary(columns):
            raise self._summary_error(*found, [*columns])
        if self._options.footer == 0:
            return
        assert self._end
        rows = self._first_rows[: self._end.stop]
        totals = summaries.total_labels([*chain(*rows)]) | self._subtotals
        if label := min(totals, default=None) or summaries.stray_label(rows):
            message = f"{self.label}: a row labelled {shown(label)} is read as data"
            advice = "remove any such summaries; the option `footer = 0` says that there are none"
            self._note(codes.LAYOUT_DETECTED, message, advice)

    def _summary(self, columns: dict[int, Array]) -> tuple[int, summaries.Summary] | None:
        """The block of summaries that ends the table, with the index of its first record."""
        if self._options.footer == 0:
            return None
        if self._end is None:
            deque(self._chunks(), maxlen=0)
        assert self._end
        rows = self._end.rows
        above = min(rows, default=0)
        earlier = self._first_rows[:above]
        count = len(next(iter(columns.values()))) if columns else above + len(rows)
        found = summaries.find_summary([*rows.values()], earlier, [*columns.values()], count)
        return found and ([*rows][-found.size], found)

    def _summary_error(
        self, index: int, found: summaries.Summary, positions: Sequence[int]
    ) -> DataError:
        assert self._end
        start = self._footer_start(index, positions)
        last, footer = max(self._end.rows), self._count_from(start)
        first = 1 + sum(self._is_row(*own) for own in enumerate(islice(self._records(), start)))
        count = sum(
            self._is_row(*own) for own in islice(enumerate(self._records()), start, last + 1)
        )
        is_one = count == 1
        if is_one:
            subject, place = "this row", f"row {first} ({self._where(start)})"
        else:
            subject, lines = "these rows", f"{self._where(start)} to {self._where(last)}"
            place = f"rows {first} to {first + count - 1} ({lines})"
        labelled = f", labelled {', '.join(map(shown, found.labels))}," * bool(found.labels)
        cause = "summarizes" if is_one else "summarize"
        message = f"{self.label}, {place}: {subject}{labelled} {cause} the rows above"
        advice = f"give the table the option `footer = {footer}` to leave {subject} out"
        if not self._options.footer:
            advice += f", or `footer = 0` if {'it is' if is_one else 'they are'} data"
        return DataError(Diagnostic(codes.TOTALS_ROW, message, suggestion=advice))
