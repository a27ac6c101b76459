"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from shapedsl.tables import codes
from shapedsl.tables.cells import decimal_mark, is_value, is_word, shown
from shapedsl.tables.columns import Surroundings
from shapedsl.tables.encodings import WINDOWS, find_encoding, read_lines
from shapedsl.tables.files import Content
from shapedsl.tables.footnotes import sampled_rows
from shapedsl.tables.grid_rows import Row, Unsplit
from shapedsl.tables.grid_table import GridTable
from shapedsl.tables.headings import is_unit
from shapedsl.tables.layout import (
    SAMPLE_LINES,
    Layout,
    find_layout,
    sample_size,
)
from shapedsl.tables.lines import Line, is_comment
from shapedsl.tables.options import ReadOptions

# For a file of one column, whose cells may hold any separator.
_NO_SEPARATOR = "\x1f"
# In order of preference, where they serve equally well.
_SEPARATORS = ("\t", ";", ",", "|", " ", _NO_SEPARATOR)
_EXCEL_HINT = re.compile(r'"?sep=([^\w"\r\n\0])"?\s*', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_ESCAPED_QUOTE = re.compile(r'(?:^|[\t;,| ])"[^"]*\\"\w')
_SAMPLE_CHARACTERS = 200_000
_FEWEST_SAMPLED, _MANY_CELLS = 8, 1000
# The most that the csv module takes on every platform. Its own limit is 131,072 characters.
_LONGEST_CELL = 2**31 - 1
_REMARKS = re.compile(r"(?:note|remark|comment|flag|status)s?", re.IGNORECASE)


class _Splitting(NamedTuple):
    """A sample split at one separator, its `rows` without any remarks, and their layout."""

    separator: str
    sample: list[Line]
    rows: list[Line]
    layout: Layout


class TextTable(GridTable):
    """A text file, split at the separator that gives the most regular table."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self._content, self._remark = content, ""
        self._encoding = find_encoding(content, options)
        head = _head(read_lines(content, self._encoding), options)
        self._escapes_quotes = _escapes_quotes(head)
        head = [*self._standard(head)]
        separator = options.separator
        if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
            head[0], separator = "\n", separator or hint[1]
        samples = _plausible({mark: _sample(mark, head) for mark in _candidates(head, separator)})
        # Every separator is judged on the same lines, by the one that finds the most values.
        richest = max(samples.values(), key=lambda own: sum(len(line.values) for line in own))
        end = max((line.end for line in sampled_rows(richest)), default=0)
        splittings = [_try(mark, own, end, head, options) for mark, own in samples.items()]
        self._separator, sample, _, layout = max(splittings, key=lambda split: _merit(split, head))
        super().__init__(content.label, layout, sample, options, content.path)
        marks = {*map(decimal_mark, {*chain(*self._first_rows)})} - {None}
        mark = marks.pop() if len(marks) == 1 else None
        self._surroundings = Surroundings(mark, self._separator == ";")
        rows = [line for line in sample if line.number >= layout.start][layout.before_data :]
        last = len(self.header) - 1
        self._ends_in_values = last in layout.of_values or not any(last in x.words for x in rows)
        is_optional = not self._ends_in_values and any(len(x.cells) == last for x in rows)
        self._has_remarks = last - 1 in layout.of_values and (
            is_optional or _REMARKS.fullmatch(self.header[last]) is not None
        )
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
        reader = self._reader()
        while True:
            try:
                yield from reader
                return
            except csv.Error as error:
                # A footnote need not pair its quotes, but an open quote may have swallowed rows.
                reason = str(error).replace("\t", "\\t")
                yield Unsplit([reason], reader.line_num)

    def _mended(self, cells: Row) -> Row | None:
        """Where spaces separate cells, some rows may end in a remark such as `Provisional`."""
        width = len(self.header)
        if self._separator != " " or isinstance(cells, Unsplit):
            return super()._mended(cells)
        if self._has_remarks and _ends_in_remark(cells, width - 1):
            return [*cells[: width - 1], " ".join(cells[width - 1 :])]
        if self._ends_in_values and cells[width:] and _ends_in_remark(cells, width):
            self._remark = self._remark or shown(" ".join(cells[width:]))
            message = f"{self.label}: remarks after the last column are ignored, as {self._remark}"
            self._note(codes.LAYOUT_DETECTED, message)
            return cells[:width]
        return super()._mended(cells)

    def _where(self, index: int) -> str:
        return f"line {self._layout.start + self._lines_before(index)}"

    def _lines_before(self, index: int) -> int:
        reader = self._reader()
        for _ in range(index):
            with suppress(csv.Error):
                next(reader, None)
        return int(reader.line_num)

    def _is_one_line(self, index: int, cells: Unsplit) -> bool:
        return cells.last_line == self._lines_before(index) + 1


def _ends_in_remark(cells: Sequence[str], width: int) -> bool:
    """Whether the row's first cells end in a value or a gap, and any others start with a word."""
    if len(cells) < width or is_word(cells[width - 1]):
        return False
    first, *others = cells[width:] or ["#"]
    # These would go on from the number: its unit, or a sentence that it starts.
    is_joined = is_unit(first) or (first.islower() and len(others) > 1)
    return (is_word(first) and not is_joined) or first[:1] in "#*("


def _split(lines: Iterable[str], separator: str, strict: bool) -> Any:
    csv.field_size_limit(_LONGEST_CELL)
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


def _sample(separator: str, head: Sequence[str]) -> list[Line]:
    # The quotes in a comment need not pair up, and its # is no cell of its own.
    lines = (_as_comment(line) if is_comment(line) else line for line in head)
    reader, sample, number = _split(lines, separator, strict=False), [], 1
    with suppress(csv.Error):  # The pass over the rows reports it.
        for cells in reader:
            kept = [cell.strip() for cell in cells]
            sample.append(Line(number, reader.line_num + 1, kept))
            number = reader.line_num + 1
    return sample


def _plausible(samples: dict[str, list[Line]]) -> dict[str, list[Line]]:
    """Without the separators that would shred a long cell, if another gives equal rows."""
    widths = {mark: max((len(x.cells) for x in own), default=0) for mark, own in samples.items()}
    narrow = {mark: own for mark, own in samples.items() if widths[mark] <= _MANY_CELLS}
    lengths = ({len(line.cells) for line in own if line.cells} for own in narrow.values())
    return narrow if any(len(own) == 1 and own != {1} for own in lengths) else samples


def _without_remarks(sample: Sequence[Line]) -> list[Line]:
    """Rows split at spaces, cut to the length of those that end in a value."""
    later = sample[len(sample) // 4 :]
    lengths = Counter(len(own.cells) for own in later if len(own.cells) - 1 in own.values)
    width = max(lengths, key=lengths.__getitem__, default=0)
    return [
        replace(own, cells=own.cells[:width])
        if own.cells[width:] and width - 1 in own.values and _ends_in_remark(own.cells, width)
        else own
        for own in sample
    ]


def _try(
    separator: str, whole: Sequence[Line], end: int, head: Sequence[str], options: ReadOptions
) -> _Splitting:
    """The layout of the lines before `end`, or of all if the options name a later one."""
    is_named = isinstance(options.header, int) and options.header >= end
    sample = [line for line in whole if line.number < end or is_named]
    rows = _without_remarks(sample) if separator == " " else sample
    is_quoted = any(line.startswith('"') for line in head[len(head) // 2 :])
    splits_numbers = separator in ", " and not is_quoted
    return _Splitting(separator, sample, rows, find_layout(rows, options, splits_numbers))


def _as_comment(line: str) -> str:
    line = line.replace('"', "") if line.count('"') % 2 else line
    return re.sub(r"^\s*#+ +", "#", line)


def _is_several_values(cell: str, among_words: bool = False) -> bool:
    return not is_value(cell) and (any if among_words else all)(map(is_value, cell.split()))


def _merit(split: _Splitting, head: Sequence[str]) -> float:
    """Rows as wide as the header count for most, then cells that are values."""
    layout, width = split.layout, len(split.layout.header)
    rows = [
        line
        for line in split.rows
        if line.number >= layout.start and any(line.cells) and not is_comment(line.cells[0])
    ]
    top = head[layout.header_line - 1] if layout.header_line else ""
    if not width or (width == 1 and split.separator != _NO_SEPARATOR):
        return -2
    if width == 1 and re.search(r"[\t;,|]", _QUOTED.sub("", top)):
        return -1
    if width == 1 and rows and all(_is_several_values(line.cells[0]) for line in rows):
        return -1
    # It is labels such as `10 to 19`, or rows that a few remarks make ragged.
    mixed = (_is_several_values(line.cells[0], among_words=True) for line in rows)
    if width == 1 and " " in top.strip() and 2 * sum(mixed) > len(rows):
        return 1
    if not rows:
        return 0 if width > 1 or " " not in top else -0.5
    fitting = sum(line.extent <= width <= len(line.cells) for line in rows) / len(rows)
    values = sum(len(line.values) for line in rows) / sum(len(line.filled) for line in rows)
    return 2 * fitting + values - 0.3 * len(layout.remarks) + 0.01 * (not layout.fault)
