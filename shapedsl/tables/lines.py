"""A file's lines as cells, and which of its columns hold values."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from shapedsl.tables.cells import is_date, is_value, is_word

# A spreadsheet's error values start with # too.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?]|#+\s*$)", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    """A record's stripped cells, with its first line and the line after it.

    `markers` stand for missing values, and so are no words.
    """

    number: int
    end: int
    cells: Sequence[str]
    markers: Set[str] = frozenset()

    @cached_property
    def filled(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell}

    @cached_property
    def values(self) -> set[int]:
        return {place for place in self.filled if is_value(self.cells[place])}

    @cached_property
    def words(self) -> set[int]:
        texts = ((place, self.cells[place]) for place in self.filled - self.values)
        return {place for place, text in texts if text not in self.markers and is_word(text)}

    @property
    def extent(self) -> int:
        return max(self.filled, default=-1) + 1


def is_comment(first_cell: object) -> bool:
    return isinstance(first_cell, str) and _COMMENT.match(first_cell) is not None


class ColumnUse:
    """The columns that are in use and those that hold values, by the later lines of a sample."""

    def __init__(self, content: Sequence[Line]) -> None:
        later = content[len(content) // 2 :]
        balance: Counter[int] = Counter()
        last: dict[int, str] = {}
        for line in later:
            balance.update(line.values)
            last |= {place: line.cells[place] for place in line.values}
            if line.filled != {0}:  # A lone cell may be a footnote.
                balance.subtract(line.words)
        self.of_values = {place for place in last if balance[place] >= 0}
        self.of_numbers = {place for place in self.of_values if not is_date(last[place])}
        self.used = {place for line in later for place in line.filled}
        self.width = Counter(len(line.cells) for line in later).most_common(1)[0][0]

    def values(self, line: Line) -> set[int]:
        """Where the line has a value among values. A date over numbers names their column."""
        found = line.values & self.of_values
        return {p for p in found if p not in self.of_numbers or not is_date(line.cells[p])}

    def names(self, line: Line) -> set[int]:
        """Where the line has some other text among values."""
        return (line.words | line.values) & self.of_values - self.values(line)

    def holds_data(self, line: Line) -> bool:
        is_lone = len(line.filled) == 1 < len(self.used)
        return bool(self.values(line)) and not self.names(line) and not is_lone

    def is_sparse_row(self, line: Line) -> bool:
        is_full = len(line.cells) == self.width and line.values == line.filled
        return is_full and not self.names(line)

    def could_name(self, line: Line) -> bool:
        """Whether the line has a name for nearly every column, and no value where values go."""
        needed = len(self.used) - (not line.cells[0] and 0 in self.used)
        # R writes no cell above its row names.
        needed -= len(line.cells) == self.width - 1 > 1
        return (
            len(line.filled) >= 0.75 * needed
            and not line.cells[0].endswith(":")
            and not self.values(line)
        )
