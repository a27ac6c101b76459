"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import codes
from shapedsl.tables.cells import decimal_mark, is_value
from shapedsl.tables.columns import Surroundings
from shapedsl.tables.encodings import WINDOWS, find_encoding, read_lines
from shapedsl.tables.files import Content
from shapedsl.tables.grid_table import GridTable, Row
from shapedsl.tables.layout import (
    SAMPLE_LINES,
    Layout,
    Line,
    Remark,
    find_layout,
    is_comment,
    sample_size,
)
from shapedsl.tables.options import ReadOptions

# For a file of one column, whose cells may hold any separator.
_NO_SEPARATOR = "\x1f"
# In order of preference, where they serve equally well.
_SEPARATORS = ("\t", ";", ",", "|", " ", _NO_SEPARATOR)
_EXCEL_HINT = re.compile(r'"?sep=([^\w"\r\n\0])"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_ESCAPED_QUOTE = re.compile(r'(?:^|[\t;,| ])"[^"]*\\"\w')
_SAMPLE_CHARACTERS = 200_000
_FEWEST_SAMPLED = 8


class _Splitting(NamedTuple):
    """A sample split at one separator, with the layout that this gives."""

    separator: str
    sample: list[Line]
    layout: Layout


class TextTable(GridTable):
    """A text file, split at the separator that gives the most regular table."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self._content = content
        self._encoding = find_encoding(content, options)
        head = _head(read_lines(content, self._encoding), options)
        self._escapes_quotes = _escapes_quotes(head)
        head = [*self._standard(head)]
        separator = options.separator
        if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
            head[0], separator = "\n", separator or hint[1]
        splittings = [_try(mark, head, options) for mark in _candidates(head, separator)]
        self._separator, sample, layout = max(splittings, key=lambda split: _merit(split, head))
        super().__init__(content.label, layout, sample, options, content.path)
        marks = {decimal_mark(cell) for cells in self._first_rows for cell in cells} - {None}
        mark = marks.pop() if len(marks) == 1 else None
        self._surroundings = Surroundings(mark, self._separator == ";")
        if self._encoding == WINDOWS and not options.encoding:
            message = f"{self.label} is read as Windows-1252, not as UTF-8"
            advice = 'name its encoding with an option such as `encoding = "windows-1252"`'
            self._note(codes.LAYOUT_DETECTED, message, advice)

    def _reader(self) -> Any:
        lines = islice(read_lines(self._content, self._encoding), self._layout.start - 1, None)
        return _split(self._standard(lines), self._separator, strict=True)

    def _standard(self, lines: Iterable[str]) -> Iterable[str]:
        return (line.replace('\\"', '""') for line in lines) if self._escapes_quotes else lines

    def _records(self) -> Iterator[Row]:
        try:
            yield from self._reader()
        except csv.Error as error:
            reason = str(error).replace("\t", "\\t")
            message = f"{self.label}, {self._where(None)}: the quotes do not pair up ({reason})"
            advice = 'a quoted cell ends with " just before the separator; a " in it is written ""'
            raise DataError(Diagnostic(codes.BAD_ROW, message, suggestion=advice)) from None

    def _where(self, index: int | None) -> str:
        """Without an index, the record that cannot be split."""
        reader, passed = self._reader(), 0
        with suppress(csv.Error):
            for _ in islice(reader, index):
                passed = reader.line_num
        return f"line {self._layout.start + passed}"


def _split(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _escapes_quotes(head: Sequence[str]) -> bool:
    """Whether a quoted cell holds `\\"` where it cannot end, as R's write.table has it."""
    return any(_ESCAPED_QUOTE.search(line) for line in head if '\\"' in line)


def _head(lines: Iterator[str], options: ReadOptions) -> list[str]:
    """The first lines. A long run of comments does not count, and wide rows are taken sparingly."""
    head: list[str] = []
    most, count, size = sample_size(options), 0, 0
    fewest = most - SAMPLE_LINES + _FEWEST_SAMPLED
    for line in lines:
        head.append(line)
        if count or (line.strip() and not is_comment(line)) or len(head) > 100 * SAMPLE_LINES:
            count, size = count + 1, size + len(line)
        if count >= most or (count >= fewest and size > _SAMPLE_CHARACTERS):
            break
    return head


def _candidates(head: Sequence[str], given: str | None) -> list[str]:
    if given:
        return [given]
    text = "".join(head)
    present = {*filter(text.__contains__, _SEPARATORS), _NO_SEPARATOR}
    present |= {" "} if "\t" in present else set()
    return [separator for separator in _SEPARATORS if separator in present]


def _try(separator: str, head: Sequence[str], options: ReadOptions) -> _Splitting:
    # The quotes in a comment need not pair up, and its # is no cell of its own.
    lines = (_as_comment(line) if is_comment(line) else line for line in head)
    reader, sample, number = _split(lines, separator, strict=False), [], 1
    try:
        for cells in reader:
            sample.append(Line(number, reader.line_num + 1, [cell.strip() for cell in cells]))
            number = reader.line_num + 1
    except csv.Error as error:
        # Past the header, the pass over the rows reports it.
        if not any(line.filled for line in sample):
            fault = Remark(f"cannot be split into cells: {error}", "look for an unclosed quote")
            return _Splitting(separator, sample, Layout(fault=fault))
    is_quoted = any(line.startswith('"') for line in head[len(head) // 2 :])
    splits_numbers = separator in ", " and not is_quoted
    return _Splitting(separator, sample, find_layout(sample, options, splits_numbers))


def _as_comment(line: str) -> str:
    line = line.replace('"', "") if line.count('"') % 2 else line
    return re.sub(r"^\s*#+ +", "#", line)


def _is_several_values(cell: str) -> bool:
    return not is_value(cell) and all(map(is_value, cell.split()))


def _merit(split: _Splitting, head: Sequence[str]) -> float:
    """Rows as wide as the header count for most, then cells that are values."""
    layout, width = split.layout, len(split.layout.header)
    rows = [
        line
        for line in split.sample
        if line.number >= layout.start and any(line.cells) and not is_comment(line.cells[0])
    ]
    top = head[layout.header_line - 1] if layout.header_line else ""
    if not width or (width == 1 and split.separator != _NO_SEPARATOR):
        return -2
    if width == 1 and re.search(r"[\t;,|]", _QUOTED.sub("", top)):
        return -1
    if width == 1 and rows and all(_is_several_values(line.cells[0]) for line in rows):
        return -1
    if not rows:
        return 0 if width > 1 or " " not in top else -0.5
    fitting = sum(line.extent <= width <= len(line.cells) for line in rows) / len(rows)
    cells = [cell for line in rows for cell in line.cells if cell]
    values = sum(map(is_value, cells)) / len(cells)
    return 2 * fitting + values - 0.3 * len(layout.remarks) + 0.01 * (not layout.fault)
