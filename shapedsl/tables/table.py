"""What every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from shapedsl.diagnostics import ColumnError, DataError, Diagnostic, Span, did_you_mean
from shapedsl.model.dates import Day
from shapedsl.model.formulas import Array
from shapedsl.tables import codes
from shapedsl.tables.arrays import EXACT_INTEGERS
from shapedsl.tables.cells import BadCell, marker_advice, shown, text_of
from shapedsl.tables.columns import Cells, ColumnReader, Surroundings, markers_in
from shapedsl.tables.dates import days_of
from shapedsl.tables.labels import (
    Labels,
    are_categories,
    are_mostly_text,
    in_order_of,
    lookalikes,
    merged,
    number_labels,
    spelt_twice,
    text_labels,
)
from shapedsl.tables.names import ColumnNames
from shapedsl.tables.options import ReadOptions

_NAMES_SHOWN, _LONGEST_NAME = 12, 200
_CATEGORY_ADVICE = (
    "a column of categories enters a fit as `factor(column)`; "
    "as the response, two labels need `loss logistic`"
)
_MOST_MARKERS = 12


class Table(ABC):
    """Named columns of equal length. A column is converted only when it is asked for.

    `label` names the table in messages, and `path` is its file where it has one.
    A table that `is_stream` may not fit in memory, and `chunks` reads it a piece at a time.
    """

    row_count: int
    is_stream = False
    empty_column_advice: str | None = None

    def __init__(
        self, label: str, header: Sequence[str], options: ReadOptions, path: Path | None = None
    ) -> None:
        self.label = label
        self.header = tuple(header)
        self.path = path
        self._options = options
        self._markers = frozenset(map(text_of, options.missing))
        self._surroundings = Surroundings()
        self._numbers: dict[int, Array] = {}
        self._labels: dict[int, Labels] = {}
        self._number_labels: dict[int, Labels | None] = {}
        self._orders: dict[int, Sequence[object] | None] = {}
        self._spellings: dict[int, Labels] = {}
        self._are_labels: dict[int, bool] = {}
        self._dated: set[int] = set()
        self._flagged: set[int] = set()
        self._endless: set[int] = set()
        self._notes: dict[Diagnostic, None] = {}

    @cached_property
    def names(self) -> ColumnNames:
        """The columns that a model can read. One with no name, such as an index, is left out."""
        return ColumnNames(name for name in dict.fromkeys(self.header) if name)

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        """Warnings on what was detected, in the layout and in the columns read so far."""
        return tuple(self._notes)

    @property
    def epoch(self) -> float | None:
        """The option `epoch`, in days since 1970-01-01."""
        return days_of(self._options.epoch) if self._options.epoch else None

    @abstractmethod
    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        """For each run of rows in turn, the cells of the columns at these places in the header."""

    def numbers(self, names: Iterable[str]) -> dict[str, Array]:
        """These columns as finite numbers, with NaN for a missing cell."""
        positions = self._positions(names)
        try:
            self._read([*positions.values()])
        except BadCell as bad:
            raise self._cell_error(bad, [*positions.values()]) from None
        return {name: self._numbers[place] for name, place in positions.items()}

    def allow_infinities(self, name: str) -> None:
        """From now on, in a column that holds the ends of intervals."""
        self._endless.update(self._positions([name]).values())

    def holds_dates(self, name: str) -> bool:
        """Whether the column's numbers are counts of days."""
        (position,) = self._positions([name]).values()
        if position not in self._numbers and position not in self._dated:
            next(self.chunks([name]), None)
        return position in self._dated

    def chunks(self, names: Iterable[str]) -> Iterator[dict[str, Array]]:
        """What `numbers` gives, in runs of rows that are not kept; in one, unless `is_stream`."""
        if not self.is_stream:
            yield self.numbers(names)
            return
        positions = self._positions(names)
        try:
            for columns in self._convert([*positions.values()], in_pieces=True):
                yield dict(zip(positions, columns, strict=True))
        except BadCell as bad:
            raise self._cell_error(bad, [*positions.values()]) from None

    def holds_labels(self, name: str) -> bool:
        """Whether a column is categorical, or mostly text. A stray word among numbers is not."""
        (position,) = self._positions([name]).values()
        if position not in self._are_labels:
            is_text = self._order(position) is not None or are_mostly_text(
                self._column(position), self._markers
            )
            self._are_labels[position] = is_text
        return self._are_labels[position]

    def labels(self, name: str) -> Labels:
        """A column as categories: numbers if every cell is one, and else text.

        Texts that look the same are one level.
        """
        (position,) = self._positions([name]).values()
        if position not in self._labels:
            if labels := self.number_labels(name):
                self._note_merged(position, self._numbers[position])
            self._labels[position] = labels or self._without_lookalikes(name)
        return self._labels[position]

    def text_labels(self, name: str) -> Labels:
        """A column as categories of text, with a level for each spelling."""
        (position,) = self._positions([name]).values()
        if position not in self._spellings:
            order = self._order(position) or ()
            labels = text_labels(self._column(position), order, self._markers)
            self._check_last_rows({})
            self._spellings[position] = labels
        return self._spellings[position]

    def number_labels(self, name: str) -> Labels | None:
        """A column as categories of numbers, if every cell is one that a double tells apart."""
        (position,) = self._positions([name]).values()
        if position not in self._number_labels:
            self._number_labels[position] = self._read_number_labels(name, position)
        return self._number_labels[position]

    def _read_number_labels(self, name: str, position: int) -> Labels | None:
        try:
            self._read([position], as_labels=True)
        except BadCell:
            return None
        numbers = self._numbers[position]
        if position in self._flagged or (np.abs(numbers) >= EXACT_INTEGERS).any():
            return None
        labels = number_labels(numbers, Day if position in self._dated else float)
        return in_order_of(labels, self.text_labels(name)) if self._order(position) else labels

    def _order(self, position: int) -> Sequence[object] | None:
        """`_categories`, which a stream finds by a pass over its parts."""
        if position not in self._orders:
            self._orders[position] = self._categories(position)
        return self._orders[position]

    def _column(self, position: int) -> Iterator[Cells]:
        return (cells for (cells,) in self._pieces([position]))

    def _without_lookalikes(self, name: str) -> Labels:
        groups = lookalikes(labels := self.text_labels(name))
        if alike := next((own for own in groups.values() if own[1:]), None):
            message = (
                f"{self.label}, column `{name}`: {alike[0]!a} and {alike[1]!a} "
                "look the same, so they are one level"
            )
            self._note(codes.SPELLING_DETECTED, message)
        return merged(labels, groups)

    def _note_merged(self, position: int, numbers: Array) -> None:
        if pair := spelt_twice(self._column(position), numbers):
            message = (
                f"{self.label}, column `{self.header[position]}`: {shown(pair[0])} and "
                f"{shown(pair[1])} are the same number, so they are one level"
            )
            advice = "if they are different codes, put a letter before each code"
            self._note(codes.SPELLING_DETECTED, message, advice)

    def rows(self) -> Iterator[Sequence[str]]:
        """Each row's cells as text, one for each entry of `header`."""
        for columns in self._written_pieces():
            texts = ([c if isinstance(c, str) else text_of(c) for c in own] for own in columns)
            yield from zip(*texts, strict=True)

    def _written_pieces(self) -> Iterator[Sequence[Cells]]:
        """Every column, with whatever a cell has beyond its value."""
        return self._pieces(range(len(self.header)))

    def require(self, name: str, span: Span | None = None) -> None:
        """Fail unless the table has this column, pointing at the place that asks for it."""
        found = self.names.matches(name)
        if len(found) != 1:
            raise self._no_column(name, span, " or ".join(f"`{other}`" for other in found))
        if found != [name]:
            self._note(codes.NAME_MATCHED, f"{self.label}: `{name}` is its column `{found[0]}`")

    def place(self, row: int) -> str:
        """Where a row, counted from 1, is to be found."""
        return f"{self.label}, row {row}"

    def _categories(self, position: int) -> Sequence[object] | None:
        """For a categorical column, the order that the source gives to its values, if any."""
        return None

    def _check_last_rows(self, columns: dict[int, Array]) -> None:
        """Fail if the table ends in something other than data, as only a file can."""
        return

    def _layout_advice(self, bad: BadCell, positions: Sequence[int]) -> str | None:
        """What to do if the bad cell's row is no row of data, as only in a file it can be."""
        return None

    def _note(self, code: str, message: str, advice: str | None = None) -> None:
        self._notes[Diagnostic(code, message, suggestion=advice)] = None

    def _read(self, positions: Sequence[int], as_labels: bool = False) -> None:
        if new := [place for place in positions if place not in self._numbers]:
            (columns,) = self._convert(new, False, as_labels)
            found = self._numbers | dict(zip(new, columns, strict=True))
            self._check_last_rows(found)
            self._numbers = found

    def _convert(
        self, positions: Sequence[int], in_pieces: bool, as_labels: bool = False
    ) -> Iterator[list[Array]]:
        """Among labels, the sign in `3*` is no footnote's."""
        readers = {
            p: ColumnReader(self._options, self._surroundings, not as_labels) for p in positions
        }
        for columns in self._pieces(positions):
            for (position, reader), cells in zip(readers.items(), columns, strict=True):
                try:
                    reader.feed(cells)
                except BadCell as bad:
                    raise replace(bad, position=position, is_text=are_categories(cells)) from None
            if in_pieces:
                yield [self._take(*entry) for entry in readers.items()]
        for position, reader in readers.items():
            with _in_column(position):
                reader.refuse_short_years()
        if not in_pieces:
            yield [self._take(*entry) for entry in readers.items()]

    def _take(self, position: int, reader: ColumnReader) -> Array:
        with _in_column(position):
            numbers = reader.take(position in self._endless)
        if reader.flagged:
            self._flagged.add(position)
        if reader.holds_dates:
            self._dated.add(position)
        for remark in reader.remarks():
            message = f"{self.label}, column `{self.header[position]}`: {remark}"
            self._note(codes.SPELLING_DETECTED, message)
        return numbers

    def _positions(self, names: Iterable[str]) -> dict[str, int]:
        asked: dict[int, str] = {}
        for name in dict.fromkeys(names):
            self.require(name)
            (own,) = self.names.matches(name)
            positions = [position for position, other in enumerate(self.header) if other == own]
            if len(positions) > 1:
                places = " and ".join(str(position + 1) for position in positions[:_NAMES_SHOWN])
                message = f"{self._header_place()}: columns {places} have the same name, `{own}`"
                raise DataError(Diagnostic(codes.BAD_HEADER, message, None, "rename one of them"))
            # A model that tells `t` from `T` does not mean one column by both.
            if (earlier := asked.setdefault(positions[0], name)) != name:
                raise self._no_column(earlier if name == own else name)
        return {name: position for position, name in asked.items()}

    def _header_place(self) -> str:
        return self.label

    def _no_column(self, name: str, span: Span | None = None, near: str = "") -> ColumnError:
        listed = [f"`{known[:_LONGEST_NAME]}`" for known in self.names[:_NAMES_SHOWN]]
        listed += ["…"] * (len(self.names) > _NAMES_SHOWN)
        advice = f"did you mean {near}?" if near else did_you_mean(name, self.names)
        advice = advice or f"its columns are {', '.join(listed)}"
        message = f"{self.label} has no column `{name}`"
        return ColumnError(Diagnostic(codes.MISSING_COLUMN, message, span, advice))

    def _cell_error(self, bad: BadCell, positions: Sequence[int]) -> DataError:
        """`positions` are those of all the columns that were being read."""
        place = f"{self.place(bad.index + 1)}, column `{self.header[bad.position]}`"
        advice = [bad.advice, self._layout_advice(bad, positions)]
        if bad.is_text:
            advice = [_CATEGORY_ADVICE]
        elif bad.marker:
            advice[0] = marker_advice(self._options.missing, self._other_markers(bad, positions))
        suggestion = "; ".join(filter(None, advice)) or None
        return DataError(Diagnostic(bad.code, f"{place}: {bad.cause}", None, suggestion))

    def _other_markers(self, bad: BadCell, positions: Sequence[int]) -> list[str]:
        """All that could mark a missing value in these columns, so that one option settles them."""
        found = {bad.marker: None}
        with suppress(DataError):
            for cells in chain.from_iterable(self._pieces(positions)):
                if not are_categories(cells):
                    found |= {own: None for own in markers_in(cells) if own not in self._markers}
                if len(found) > _MOST_MARKERS:
                    return [bad.marker]
        return [*found]


@contextmanager
def _in_column(position: int) -> Iterator[None]:
    try:
        yield
    except BadCell as bad:
        raise replace(bad, position=position) from None
