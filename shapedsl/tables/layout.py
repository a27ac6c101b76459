"""Finding the header and the first row, among titles, comments and blank lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from shapedsl.tables.cells import is_value, shown, text_of
from shapedsl.tables.headings import is_bracketed, is_units_of, names_years
from shapedsl.tables.lines import ColumnUse, Line, is_comment
from shapedsl.tables.options import ReadOptions

# So many lines, beyond those that the options pass over, decide a layout.
SAMPLE_LINES = 300

_RULE = re.compile(r"[-=:+|_ ]*[-=_]{3}[-=:+|_ ]*")
_MOST_HEADER_ROWS = 3
_MOST_METADATA_ROWS = 30


class Remark(NamedTuple):
    """A finding on a layout, with what to do about it."""

    message: str
    advice: str


@dataclass(frozen=True)
class Layout:
    """A table's header, and the line at which its rows `start`. A `fault` makes it unusable.

    `of_values` has the places of the columns that hold numbers or dates, and `before_data`
    counts the first rows that have other text there.
    """

    header: tuple[str, ...] = ()
    header_line: int | None = None
    start: int = 1
    has_comments: bool = True
    of_values: frozenset[int] = frozenset()
    before_data: int = 0
    remarks: tuple[Remark, ...] = ()
    fault: Remark | None = None

    def noting(self, message: str, advice: str) -> "Layout":
        return replace(self, remarks=(*self.remarks, Remark(message, advice)))


def sample_size(options: ReadOptions) -> int:
    above = options.header if isinstance(options.header, int) else 0
    return SAMPLE_LINES + above + (options.skip or 0)


def find_layout(sample: Sequence[Line], options: ReadOptions, splits_numbers: bool) -> Layout:
    """`splits_numbers` says that a cell too many may be a number that the separator cut in two."""
    lines = [line for line in sample if line.filled and not _is_rule(line)]
    if markers := {*map(text_of, options.missing)}:
        lines = [replace(line, markers=markers) for line in lines]
    later = lines[len(lines) // 2 :]
    # Rows that are numbered #1, #2, … are no comments.
    has_comments = not later or not all(
        re.match(r"#\w", line.cells[0]) and len(line.cells) > 1 for line in later
    )
    content = [line for line in lines if not (has_comments and is_comment(line.cells[0]))]
    if isinstance(options.header, int):
        header = next((line for line in lines if line.number == options.header), None)
        if header is None:
            advice = "`header` counts every line from 1, blank ones too"
            return Layout(fault=Remark(f"has nothing on line {options.header}", advice))
        layout = _headed(_uncommented(header), content, splits_numbers)
    elif not content:
        return Layout(fault=Remark("is empty", "a table has a line of names, and then its rows"))
    elif options.header is not None:
        layout = _headless(options.header, content[0], content)
    else:
        layout = _detect(lines, content, options, splits_numbers)
    below = [line for line in sample if line.number >= layout.start]
    if layout.header_line and below and _is_rule(below[0]):
        layout = replace(layout, start=below[0].end)
    if skipped := [line for line in content if line.number >= layout.start][: options.skip or 0]:
        layout = replace(layout, start=skipped[-1].end)
    rows = [line for line in content if line.number >= layout.start]
    if rows:
        columns = ColumnUse(rows)
        of_values = frozenset(range(len(layout.header))) & columns.of_values
        before = next((j for j, line in enumerate(rows) if not _is_metadata(line, columns)), 0)
        layout = replace(layout, of_values=of_values, before_data=before)
    return replace(layout, has_comments=has_comments)


def _is_metadata(line: Line, columns: ColumnUse) -> bool:
    return bool(columns.names(line)) and not columns.values(line)


def _detect(
    lines: Sequence[Line], content: Sequence[Line], options: ReadOptions, splits_numbers: bool
) -> Layout:
    columns = ColumnUse(content)
    first = next((i for i, line in enumerate(content) if columns.holds_data(line)), len(content))
    while first and columns.is_sparse_row(content[first - 1]):
        first -= 1
    block = _header_block(content, first, columns)
    if not any(map(columns.could_name, block)) and (years := _years(content, first, columns)):
        block = [years]
    if not block:
        layout = _without_header(lines, content, min(first, len(content) - 1), columns, options)
    else:
        header, *others = block
        layout = _headed(header, content, splits_numbers)
        if options.skip is None and 0 < len(others) < _MOST_HEADER_ROWS:
            layout = _with_second_header(layout, others, content[:first])
        elif options.skip is None and (units := _short_units(header, content[:first])):
            layout = _with_units(layout, [units])
        if columns.values(header):
            advice = "if it is a row of data, give the table the option `header = none`"
            layout = layout.noting(f"line {header.number} is the header, numbers and all", advice)
    if titles := [line for line in content if line.number < (layout.header_line or layout.start)]:
        count, text = len(titles), shown(next(filter(None, titles[0].cells)))
        message = f"skipped {count} line{'s' * (count > 1)} above the table, starting with {text}"
        advice = "the option `header = N` says that the names are on line N"
        layout = layout.noting(message, advice)
    return layout


def _header_block(content: Sequence[Line], first: int, columns: ColumnUse) -> list[Line]:
    """The adjacent lines that could be the header, nearest above the data; none if it has none."""
    above = content[:first]
    if first == len(content):
        return [next((line for line in above if columns.could_name(line)), above[0])]
    block: list[Line] = []
    for line in above:
        if columns.could_name(line) and (not block or columns.names(line)):
            block = [*block, line] if block and block[-1].end == line.number else [line]
    if block:
        # Sentences that are split at their spaces have other lengths than the rows.
        fitting = [j for j, line in enumerate(block) if len(line.cells) == columns.width]
        is_prose = len(block) > 2 or len(block[0].filled) > columns.width + 1
        return block[fitting[0] :] if fitting and is_prose else block
    # Lines such as `Samples,12` can pass for data, but a blank line sets them off.
    for index in range(first + 1, min(len(content) - 1, _MOST_METADATA_ROWS)):
        line, is_set_off = content[index], content[index - 1].end < content[index].number
        if is_set_off and columns.could_name(line) and columns.holds_data(content[index + 1]):
            return [line]
    partial = [line for line in above if len(line.cells) > 1 or columns.width == 1]
    if not partial and above and columns.width == 2 and " " not in above[-1].cells[0]:
        return [above[-1]]
    return [max(reversed(partial), key=lambda line: len(line.filled))] if partial else []


def _years(content: Sequence[Line], first: int, columns: ColumnUse) -> Line | None:
    """The first line that would be data, if it names its columns by years."""
    if first == len(content):
        return None
    line = content[first]
    is_full = len(line.filled) >= len(columns.used) - 1
    is_header = is_full and names_years(line, columns.values(line), content[first + 1 :])
    return line if is_header else None


def _short_units(header: Line, above: Sequence[Line]) -> Line | None:
    """Between spaces, a line of units has no cell for a column that has no unit."""
    below = [line for line in above if line.number > header.number]
    is_short = len(below) == 1 and len(below[0].cells) < len(header.cells)
    return below[0] if is_short and is_units_of(below[0], header) else None


def _with_units(layout: Layout, units: Sequence[Line]) -> Layout:
    message, advice = (
        f"line {units[-1].number} holds units",
        f"the option `skip = {len(units)}` says so",
    )
    return replace(layout, start=units[-1].end).noting(message, advice)


def _with_second_header(layout: Layout, others: Sequence[Line], above: Sequence[Line]) -> Layout:
    """`above` has every line before the first row."""
    first, last = layout.header_line, others[-1]
    if all(map(is_bracketed, others)):
        return _with_units(layout, others)
    rest = sum(line.number > last.number for line in above)
    word = shown(last.cells[min(last.words or last.filled)])
    message = f"has text on line {first} and on line {last.number} ({word}), above its numbers"
    advice = (
        f"give the table the option `header = {last.number}{f', skip = {rest}' * bool(rest)}` "
        "if the names are there, "
        f"or `header = {first}, skip = {len(others) + rest}` if they are on line {first}"
    )
    if len(above) > 1 + len(others):
        advice += f'; if no line has names, give them, as in `header = "x, y", skip = {len(above)}`'
    return replace(layout, fault=Remark(message, advice))


def _headed(header: Line, content: Sequence[Line], splits_numbers: bool) -> Layout:
    rows = [line for line in content if line.number > header.number]
    extents = [row.extent for row in rows]
    names = tuple(header.cells[: max([header.extent, *extents])])
    layout = Layout(names, header.number, header.end)
    is_short = 2 * extents.count(len(header.cells) + 1) > len(rows)
    if is_short and _has_row_names(rows, splits_numbers):
        message = "the header is one cell short, so the first column is taken for row names"
        advice = "an empty cell at the start of the header says so"
        return replace(layout, header=("", *names)).noting(message, advice)
    return layout


def _has_row_names(rows: Sequence[Line], splits_numbers: bool) -> bool:
    firsts = [row.cells[0] for row in rows]
    if len(set(firsts)) < len(firsts):
        return False
    if not splits_numbers:
        return True
    has_points = any("." in cell for row in rows for cell in row.cells)
    is_count = any(firsts == [*map(str, range(one, one + len(rows)))] for one in (0, 1))
    is_named = not any(map(is_value, firsts))
    return (is_count or is_named) if has_points else is_count and len(rows) >= 10


def _without_header(
    lines: Sequence[Line],
    content: Sequence[Line],
    first: int,
    columns: ColumnUse,
    options: ReadOptions,
) -> Layout:
    start, rows = content[first], content[first:]
    hinted = options.hint("header")
    layout = _headless(hinted if isinstance(hinted, tuple) else (), start, rows)
    above = {line.number for line in content[:first]}
    comments = [line for line in lines if line.number < start.number and line.number not in above]
    last_two = [_uncommented(line) for line in comments[-2:]]
    fitting = [own.extent == len(layout.header) and columns.could_name(own) for own in last_two]
    has_units = len(last_two) == 2 and fitting[0] and is_units_of(*last_two[::-1])
    if has_units or fitting[-1:] == [True]:
        named = last_two[0 if has_units else -1]
        message = f"the names are taken from the comment on line {named.number}"
        advice = "if they are not names, give the table the option `header = none`"
        if fitting == [True, True]:
            other = last_two[has_units].number
            advice += f"; if line {other} has them, write `header = {other}`"
        return replace(_headed(named, rows, True), start=start.number).noting(message, advice)
    written = [cell for cell in start.cells if cell]
    if len(written) > 1 and written == [str(number) for number in range(len(written))]:
        message = f"starts with {', '.join(written[:4])}, which may be names from pandas, or data"
        advice = f"give the table the option `header = {start.number}`, or `header = none`"
        return replace(layout, fault=Remark(message, advice))
    listed = ", ".join(f"`{name}`" for name in layout.header[:3]) + ", …" * (len(layout.header) > 3)
    advice = (
        'name them with the option `header = "x, y"`; '
        f"if line {start.number} holds names, write `header = {start.number}`"
    )
    return layout.noting(f"there is no header, so the columns are {listed}", advice)


def _headless(names: tuple[str, ...], start: Line, rows: Sequence[Line]) -> Layout:
    # The commonest length, so that one ragged row is an error and not a new column.
    length = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    width = max(row.extent for row in rows if len(row.cells) == length)
    names = names or tuple(f"column{place + 1}" for place in range(width))
    return Layout(names, None, start.number)


def _uncommented(line: Line) -> Line:
    if not is_comment(line.cells[0]):
        return line
    return replace(line, cells=[line.cells[0].lstrip("# "), *line.cells[1:]])


def _is_rule(line: Line) -> bool:
    return _RULE.fullmatch("".join(line.cells)[:200]) is not None
