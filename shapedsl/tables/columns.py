"""From a column's cells to numbers. One decimal mark, date order and unit serve all its rows."""

import datetime
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.tables import codes
from shapedsl.tables.cells import (
    DATE,
    MISSING_LABELS,
    PERCENT,
    YEAR_ADVICE,
    ZONED_DATE,
    BadCell,
    Reading,
    is_number,
    reading_of,
    shown,
    text_of,
)
from shapedsl.tables.dates import Period, ShortYear, are_years, days_in, iso_days
from shapedsl.tables.options import DATE_ORDERS, DECIMAL_MARKS, ReadOptions

Cells: TypeAlias = Sequence[Any] | NDArray[Any]

# Python's float() takes more than a table should: `1_000`, `infinity`, digits of any script.
_PLAIN_CHARACTERS = b"0123456789eE+-.,"
_EITHER_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}(?:[eE][+-]?[0-9]+)?")
# No format with a decimal point writes both 1.200 and 950, but grouping by thousands does.
_TRAILING_ZERO = re.compile(r"\.[0-9]{2}0\b")
_HUNDREDS = re.compile(r"(?<![0-9.])[0-9]{3}(?![0-9.])")
# Currencies that are mostly written with a decimal comma.
_COMMA_CURRENCIES = frozenset(("€", "EUR", "R$", "kr", "zł", "Kč", "₺", "₽", "₫"))
_FLAGGED = re.compile(r" *([-+]?[0-9][0-9.,]*) ?[*#†‡]{1,3} *")
_OTHER_MARK = {".": ",", ",": "."}
_BLOCK = 4096
_MONTHS = 12
_UNIT_NAMES = {
    "": "a plain number",
    PERCENT: "a percentage",
    DATE: "a date with no time zone",
    ZONED_DATE: "a date with a time zone",
}
_GUESSED_POINT = 'a point is taken for the decimal mark, unless the option `decimal = ","` is given'
_ORDER_NAMES = {"dmy": "day", "mdy": "month", "ymd": "year"}


@dataclass(frozen=True)
class Surroundings:
    """What the rest of a file says of its decimal mark."""

    mark: str | None = None
    semicolons: bool = False


class _Seen(NamedTuple):
    """A cell that messages cite as an example, with its index."""

    at: int
    cell: object
    reading: Reading

    def __str__(self) -> str:
        return f"{shown(self.cell)} in row {self.at + 1}"


class ColumnReader:
    """A reader to `feed` a column's cells in order, and `take` numbers from at any point.

    A convention is a decimal mark or a date order. Each cell rules out those that it does not
    fit, and the numbers are kept under every one that is left.
    """

    def __init__(self, options: ReadOptions, surroundings: Surroundings, drops_flags: bool) -> None:
        self._drops_flags = drops_flags
        self._options = options
        self._surroundings = surroundings
        marks = (options.decimal,) if options.decimal else DECIMAL_MARKS
        self._possible: list[str] = [*marks, *((options.dates,) if options.dates else DATE_ORDERS)]
        self._ruled_out_by: dict[str, _Seen] = {}
        self._doubts: dict[tuple[str, str], _Seen] = {}
        self._units: dict[str, _Seen] = {}
        self._with_sign: dict[str, _Seen] = {}
        self._unseen_signs = [_TRAILING_ZERO, _HUNDREDS]
        self._guessed: _Seen | None = None
        self._stored_dates: dict[bool, _Seen] = {}
        self._pieces: list[Mapping[str, Array]] = []
        self._count = 0
        self._first_period: tuple[_Seen, int] | None = None
        self.flagged: _Seen | None = None
        self._short_years: dict[ShortYear, _Seen] = {}
        self._markers = frozenset(map(text_of, options.missing))
        readings = filter(None, map(reading_of, filter(is_number, self._markers)))
        self._missing_numbers = [next(iter(own.values.values())) for own in readings]

    def feed(self, cells: Cells) -> None:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufM":
            self._add(self._typed(cells), len(cells))
            return
        for start in range(0, len(cells), _BLOCK):
            block = cells[start : start + _BLOCK]
            piece = self._plain(block) or self._iso_dates(block) or self._one_by_one(block)
            self._add(piece, len(block))
            if self._unseen_signs and set(DECIMAL_MARKS) <= set(self._possible):
                text = "\n".join([c if isinstance(c, str) else _hundreds(c) for c in block])
                self._unseen_signs = [sign for sign in self._unseen_signs if not sign.search(text)]

    def take(self, may_be_infinite: bool = False) -> Array:
        """The numbers fed since the last call, with NaN for a missing cell."""
        convention = self._choose()
        self._refuse_swapped_dates()
        numbers = np.concatenate([np.empty(0), *(piece[convention] for piece in self._pieces)])
        self._pieces = []
        if convention in DECIMAL_MARKS and self._missing_numbers:
            numbers[np.isin(numbers, self._missing_numbers)] = math.nan
        if not may_be_infinite and (infinite := np.isinf(numbers)).any():
            advice = "give a finite number, or leave the cell empty to drop the row"
            index = self._count - len(numbers) + int(infinite.argmax())
            raise BadCell("the value is infinite", advice, index)
        return numbers

    @property
    def holds_dates(self) -> bool:
        return DATE in self._units or ZONED_DATE in self._units

    def remarks(self) -> list[str]:
        """Each way in which the cells were not taken at face value, with an example."""
        convention, found = self._possible[0], []
        if convention in DATE_ORDERS:
            if self._units and not self._options.dates:
                is_open = len(self._possible) < len(DATE_ORDERS)
                order = f", {_ORDER_NAMES[convention]} first," if is_open else ""
                what = f"dates{order} are counted in days since 1970-01-01"
                if (first := next(iter(self._units.values()))).reading.period:
                    day = np.datetime64(math.floor(first.reading.values[convention]), "D")
                    what += f", and a period by its first day, here {day}"
                found.append((what, first))
        else:
            meanings = {"(": "a number in brackets is negative"}
            if not self._options.decimal:
                meanings[","] = "a comma separates thousands"
                if convention == ",":
                    meanings[","] = "a comma is the decimal mark"
                    meanings["."] = "a point separates thousands"
            found += [(meanings[s], seen) for s, seen in self._with_sign.items() if s in meanings]
            if self.flagged:
                found.append(("a footnote's sign after a number is ignored", self.flagged))
            if self._guessed:
                found.append((_GUESSED_POINT, self._guessed))
            if PERCENT in self._units:
                found.append(("percentages are divided by 100", self._units[PERCENT]))
        return [f"{what}: {seen} is {seen.reading.values[convention]:.12g}" for what, seen in found]

    def _add(self, piece: Mapping[str, Array], count: int) -> None:
        self._pieces.append(piece)
        self._count += count

    def _typed(self, cells: NDArray[Any]) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            numbers = days_in(cells) if cells.dtype.kind == "M" else cells.astype(float)
        self._sample(cells, _first_nonzero(numbers))
        return dict.fromkeys(self._possible, numbers)

    def _plain(self, cells: Cells) -> dict[str, Array] | None:
        """The quick way, for text that has only digits, signs and one kind of mark."""
        try:
            joined = "".join(cells)
        except TypeError:
            return None
        if not _is_plain(joined):
            absent = MISSING_LABELS | self._markers
            cells = ["" if text in absent else text for text in map(str.strip, cells)]
            joined = "".join(cells)
        mark = "," if "," in joined else "."
        other = _OTHER_MARK[mark]
        if not _is_plain(joined) or other in joined:
            return None
        if mark in joined and mark not in self._possible:
            return None
        try:
            numbers = _floats(cells if mark == "." else [c.replace(",", ".") for c in cells])
        except ValueError:
            return None
        # These few cells say all that the block does about its column.
        telling = _first_nonzero(numbers)
        if mark in joined and other in self._possible:
            marked = [index for index, cell in enumerate(cells) if mark in cell]
            decisive = (index for index in marked if not _EITHER_MARK.fullmatch(cells[index]))
            telling += [marked[0], next(decisive, marked[0])]
        if "," in joined and any(cell.endswith(",") or ",e" in cell.lower() for cell in cells):
            return None
        self._sample(cells, sorted(telling))
        piece = dict.fromkeys(self._possible, numbers)
        if mark in joined and other in self._possible:
            piece[other] = _floats([cell.replace(mark, "") for cell in cells])
        return piece

    def _iso_dates(self, cells: Cells) -> dict[str, Array] | None:
        days = iso_days(cells)
        if days is None or not self._markers.isdisjoint(cells):
            return None
        self._sample(cells, _first_nonzero(days))
        return dict.fromkeys(self._possible, days)

    def _sample(self, cells: Cells, indices: Iterable[int]) -> None:
        for index in indices:
            self._read(cells[index], index)

    def _one_by_one(self, cells: Cells) -> dict[str, Array]:
        found = [self._read(cell, index) for index, cell in enumerate(cells)]
        return {
            convention: np.array([each[convention] if each else math.nan for each in found])
            for convention in self._possible
        }

    def _read(self, cell: object, index: int) -> Mapping[str, float] | None:
        is_text = isinstance(cell, str)
        if isinstance(cell, str) and cell.strip() in self._markers:
            return None
        try:
            flagged = _FLAGGED.fullmatch(str(cell)) if is_text and self._drops_flags else None
            reading = reading_of(flagged[1] if flagged else cell)
        except BadCell as bad:
            raise replace(bad, index=self._count + index) from None
        if reading is None:
            return None
        seen, values = _Seen(self._count + index, cell, reading), reading.values
        # A bare zero is the same in any unit, and a number that marks a gap has none.
        if reading.unit not in self._units and (
            reading.unit or not {*values.values()} <= {0, *self._missing_numbers}
        ):
            self._add_unit(seen)
        if not all(map(values.__contains__, self._possible)):
            self._narrow(seen, values)
        if len(self._possible) > 1:
            for first, second in combinations(self._possible, 2):
                if values[first] != values[second]:
                    self._doubts.setdefault((first, second), seen)
        if isinstance(cell, datetime.date):
            self._stored_dates.setdefault(cell.day > _MONTHS, seen)
        if flagged:
            self.flagged = self.flagged or seen
        if reading.period:
            self._add_period(seen, reading.period)
        if is_text:
            for sign in ",.(":
                if sign not in self._with_sign and sign in str(cell):
                    self._with_sign[sign] = seen
        return values

    def _add_unit(self, seen: _Seen) -> None:
        unit = seen.reading.unit
        for other, earlier in self._units.items():
            # A currency's sign is often written on some rows only.
            if (unit and other) or (unit or other) in _UNIT_NAMES:
                this, that = (_UNIT_NAMES.get(name, f"in {name}") for name in (unit, other))
                cause = f"{shown(seen.cell)} is {this}, but {earlier} is {that}"
                raise BadCell(cause, "write the whole column in one way", seen.at)
        self._units[unit] = seen

    def _add_period(self, seen: _Seen, period: Period) -> None:
        """Offices list quarters and then months in one column, which would count each twice."""
        first, months = self._first_period = self._first_period or (seen, period.months)
        if months != period.months:
            cause = f"{shown(seen.cell)} and {first} are periods of different lengths"
            raise BadCell(cause, "keep the rows of one kind of period", seen.at)
        if period.short_year:
            self._short_years.setdefault(period.short_year, seen)

    def _narrow(self, seen: _Seen, allowed: Iterable[str]) -> None:
        left = [convention for convention in self._possible if convention in allowed]
        if not left:
            name = "decimal" if seen.reading.unit not in (DATE, ZONED_DATE) else "dates"
            earlier = next(
                (self._ruled_out_by[c] for c in allowed if c in self._ruled_out_by), None
            )
            if earlier is None:
                cause = f'does not fit the option `{name} = "{getattr(self._options, name)}"`'
            elif (self._possible[0] in DATE_ORDERS) != (name == "dates"):
                cause = f"and {earlier} are not both dates or both numbers"
            else:
                what = "decimal mark" if name == "decimal" else "order of day and month"
                cause = f"and {earlier} disagree on the {what}"
            raise BadCell(
                f"{shown(seen.cell)} {cause}", "write the whole column in one way", seen.at
            )
        self._ruled_out_by.update({c: seen for c in self._possible if c not in left})
        self._possible = left

    def _choose(self) -> str:
        pairs = (pair for pair in combinations(self._possible, 2) if pair in self._doubts)
        if pair := next(pairs, None):
            doubt = self._doubts[pair]
            chosen: str | None = (
                self._likely_mark(doubt) if pair == DECIMAL_MARKS else self._options.hint("dates")
            )
            if chosen is None or chosen not in self._possible:
                raise _ambiguous(doubt, pair)
            self._narrow(doubt, [chosen])
        return self._possible[0]

    def _likely_mark(self, doubt: _Seen) -> str | None:
        mark: str | None = self._surroundings.mark or self._options.hint("decimal")
        is_continental = self._surroundings.semicolons or _COMMA_CURRENCIES & self._units.keys()
        if "," in text_of(doubt.cell) or is_continental or not self._unseen_signs:
            return mark
        # 1.234 is taken at face value, unless something speaks for decimal commas.
        if mark is None and _HUNDREDS not in self._unseen_signs:
            self._guessed = doubt
        return None if self._surroundings.mark == "," else "."

    def refuse_short_years(self) -> None:
        """`Jan-24` is January 2024, or 24 January. Only the whole column can tell."""
        if not self._short_years:
            return
        first, seen = next(iter(self._short_years.items()))
        order = "ymd" if first.is_first else "dmy"
        is_stated = order in (self._options.dates, self._options.hint("dates"))
        if not is_stated and not are_years(self._short_years):
            start = np.datetime64(int(seen.reading.values[order]), "D").astype("datetime64[M]")
            cause = (
                f"{shown(seen.cell)} could be the month {start}, or day {first.number} of a month, "
                "and the other rows do not settle it"
            )
            advice = f"give the table the option `dates = {order}` for the first; or {YEAR_ADVICE}"
            raise BadCell(cause, advice, seen.at, codes.AMBIGUOUS_CELL)

    def _refuse_swapped_dates(self) -> None:
        """A spreadsheet that expects the other order swaps what it can, and leaves the rest."""
        left_as_text = self._ruled_out_by.get("dmy") or self._ruled_out_by.get("mdy")
        if left_as_text and [*self._stored_dates] == [False] and not self._options.dates:
            cause = (
                f"{shown(left_as_text.cell)} is text, but {self._stored_dates[False]} is stored as "
                "a date, so the spreadsheet may have swapped its day and month"
            )
            advice = (
                "import the column again with its order stated; "
                f"if the stored dates are right, give the option `dates = {self._possible[0]}`"
            )
            raise BadCell(cause, advice, left_as_text.at, codes.AMBIGUOUS_CELL)


def markers_in(cells: Cells) -> Iterator[str]:
    """The texts that are no numbers, and could stand for missing values."""
    for text in dict.fromkeys(c for c in cells if isinstance(c, str) and not c[-1:].isdigit()):
        try:
            reading_of(text)
        except BadCell as bad:
            yield from filter(None, [bad.marker])


def _ambiguous(doubt: _Seen, pair: tuple[str, str]) -> BadCell:
    if pair == DECIMAL_MARKS:
        meanings = [f"{doubt.reading.values[mark]:.12g}" for mark in pair]
        settings = [f'decimal = "{mark}"' for mark in pair]
    else:
        meanings = [str(np.datetime64(math.floor(doubt.reading.values[o]), "D")) for o in pair]
        settings = [f"dates = {order}" for order in pair]
    cause = f"{shown(doubt.cell)} could be {' or '.join(meanings)}, and no other row settles it"
    advice = "give the table the option `{}` for the first, or `{}` for the second"
    return BadCell(cause, advice.format(*settings), doubt.at, codes.AMBIGUOUS_CELL)


def _hundreds(cell: object) -> str:
    """A spreadsheet stores 950 as a number, where it leaves `1.200` as text."""
    return text_of(cell) if isinstance(cell, int | float) and 100 <= abs(cell) < 1000 else ""


def _is_plain(text: str) -> bool:
    return text.isascii() and not text.encode().translate(None, _PLAIN_CHARACTERS)


def _floats(cells: Cells) -> Array:
    filled = cells if all(cells) else [cell or "nan" for cell in cells]
    return np.fromiter(map(float, filled), float, len(cells))


def _first_nonzero(numbers: Array) -> list[int]:
    """Where the first value is, and the first other than zero."""
    masks = (~np.isnan(numbers), np.abs(numbers) > 0)
    return [int(mask.argmax()) for mask in masks if mask.any()]
