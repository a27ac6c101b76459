"""What every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from shapedsl.diagnostics import ColumnError, DataError, Diagnostic, Span, did_you_mean
from shapedsl.model.formulas import Array
from shapedsl.tables import codes
from shapedsl.tables.cells import BadCell, shown, text_of
from shapedsl.tables.columns import Cells, ColumnReader, Surroundings
from shapedsl.tables.dates import days_of
from shapedsl.tables.labels import (
    Labels,
    are_categories,
    are_mostly_text,
    number_labels,
    spelt_twice,
    text_labels,
)
from shapedsl.tables.names import ColumnNames
from shapedsl.tables.options import ReadOptions

_NAMES_SHOWN = 12
_CATEGORY_ADVICE = (
    "a column of categories enters a fit as `factor(column)`; "
    "as the response, two labels need `loss logistic`"
)
# From here on, distinct whole numbers can be the same double.
_EXACT_INTEGERS = 2.0**53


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
        self._surroundings = Surroundings()
        self._numbers: dict[int, Array] = {}
        self._labels: dict[int, Labels] = {}
        self._are_labels: dict[int, bool] = {}
        self._dated: set[int] = set()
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
        return self._options.epoch and days_of(self._options.epoch)

    @abstractmethod
    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        """For each run of rows in turn, the cells of the columns at these places in the header."""

    def numbers(self, names: Iterable[str]) -> dict[str, Array]:
        """These columns as finite numbers, with NaN for a missing cell."""
        positions = self._positions(names)
        if new := [place for place in positions.values() if place not in self._numbers]:
            (columns,) = self._convert(new, in_pieces=False)
            self._check_last_rows(dict(zip(new, columns, strict=True)))
            self._numbers.update(zip(new, columns, strict=True))
        return {name: self._numbers[place] for name, place in positions.items()}

    def allow_infinities(self, name: str) -> None:
        """From now on, in a column that holds the ends of intervals."""
        self._endless.update(self._positions([name]).values())

    def holds_dates(self, name: str) -> bool:
        """Whether the column's numbers are counts of days."""
        next(self.chunks([name]), None)
        return self._positions([name])[name] in self._dated

    def chunks(self, names: Iterable[str]) -> Iterator[dict[str, Array]]:
        """What `numbers` gives, in runs of rows that are not kept; in one, unless `is_stream`."""
        if not self.is_stream:
            yield self.numbers(names)
            return
        positions = self._positions(names)
        for columns in self._convert([*positions.values()], in_pieces=True):
            yield dict(zip(positions, columns, strict=True))

    def holds_labels(self, name: str) -> bool:
        """Whether a column is categorical, or mostly text. A stray word among numbers is not."""
        (position,) = self._positions([name]).values()
        if position not in self._are_labels:
            pieces = (cells for (cells,) in self._pieces([position]))
            is_text = self._is_categorical(position) or are_mostly_text(
                pieces, self._options.missing
            )
            self._are_labels[position] = is_text
        return self._are_labels[position]

    def labels(self, name: str) -> Labels:
        """A column as categories: numbers if every cell is one, and else text."""
        (position,) = self._positions([name]).values()
        if position not in self._labels:
            self._labels[position] = self._read_labels(name, position)
        return self._labels[position]

    def text_labels(self, name: str) -> Labels:
        """A column as categories of text, even if every cell is a number."""
        labels = self.labels(name)
        if all(isinstance(value, str) for value in labels.values):
            return labels
        return self._text_labels(self._positions([name])[name], ())

    def _read_labels(self, name: str, position: int) -> Labels:
        order = self._categories(position)
        try:
            numbers = self.numbers([name])[name]
        except DataError as error:
            if error.diagnostics[0].code not in (codes.BAD_CELL, codes.AMBIGUOUS_CELL):
                raise
        else:
            if not (np.abs(numbers) >= _EXACT_INTEGERS).any():
                self._note_merged(position, numbers)
                return number_labels(numbers, self._text_labels(position, order) if order else None)
        labels = self._text_labels(position, order)
        self._check_last_rows({})
        return labels

    def _note_merged(self, position: int, numbers: Array) -> None:
        pieces = (cells for (cells,) in self._pieces([position]))
        if pair := spelt_twice(pieces, numbers):
            message = (
                f"{self.label}, column `{self.header[position]}`: {shown(pair[0])} and "
                f"{shown(pair[1])} are the same number, so they are one level"
            )
            advice = "if they are different codes, put a letter before each code"
            self._note(codes.SPELLING_DETECTED, message, advice)

    def rows(self) -> Iterator[Sequence[str]]:
        """Each row's cells as text, one for each entry of `header`."""
        for columns in self._pieces(range(len(self.header))):
            yield from zip(*(map(text_of, cells) for cells in columns), strict=True)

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

    def _categories(self, position: int) -> Sequence[object]:
        """The order that the source itself gives to a column's values."""
        return ()

    def _is_categorical(self, position: int) -> bool:
        return bool(self._categories(position))

    def _check_last_rows(self, columns: dict[int, Array]) -> None:
        """Fail if the table ends in something other than data, as only a file can."""
        return

    def _advice(self, bad: BadCell) -> str | None:
        return bad.advice

    def _note(self, code: str, message: str, advice: str | None = None) -> None:
        self._notes[Diagnostic(code, message, suggestion=advice)] = None

    def _text_labels(self, position: int, order: Sequence[object]) -> Labels:
        pieces = (cells for (cells,) in self._pieces([position]))
        return text_labels(pieces, order, self._options.missing)

    def _convert(self, positions: Sequence[int], in_pieces: bool) -> Iterator[list[Array]]:
        readers = {place: ColumnReader(self._options, self._surroundings) for place in positions}
        for columns in self._pieces(positions):
            for (position, reader), cells in zip(readers.items(), columns, strict=True):
                try:
                    reader.feed(cells)
                except BadCell as bad:
                    raise self._cell_error(bad, position, are_categories(cells)) from None
            if in_pieces:
                yield [self._take(*entry) for entry in readers.items()]
        if not in_pieces:
            yield [self._take(*entry) for entry in readers.items()]

    def _take(self, position: int, reader: ColumnReader) -> Array:
        try:
            numbers = reader.take(position in self._endless)
        except BadCell as bad:
            raise self._cell_error(bad, position) from None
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
        listed = [f"`{known}`" for known in self.names[:_NAMES_SHOWN]]
        listed += ["…"] * (len(self.names) > _NAMES_SHOWN)
        advice = f"did you mean {near}?" if near else did_you_mean(name, self.names)
        advice = advice or f"its columns are {', '.join(listed)}"
        message = f"{self.label} has no column `{name}`"
        return ColumnError(Diagnostic(codes.MISSING_COLUMN, message, span, advice))

    def _cell_error(self, bad: BadCell, position: int, is_text: bool = False) -> DataError:
        place = f"{self.place(bad.index + 1)}, column `{self.header[position]}`"
        advice = _CATEGORY_ADVICE if is_text else self._advice(bad)
        return DataError(Diagnostic(bad.code, f"{place}: {bad.cause}", None, advice))
