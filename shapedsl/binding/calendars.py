"""Finding the dates in a table, and holding a new table to those of a fit."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from shapedsl.binding import codes
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.calendars import Calendars
from shapedsl.model.dates import FIRST_DAY, LAST_DAY, Calendar, Day
from shapedsl.model.formulas import Array, Column, Key
from shapedsl.model.printing import number_text
from shapedsl.tables import Table, own_name

# Day 0 of a spreadsheet's serial numbers, 1899-12-30.
_SPREADSHEET = -25_569.0


def calendar_of(days: Array) -> Calendar:
    """That of a column of dates with these values."""
    return "times" if (days[np.isfinite(days)] % 1).any() else "days"


def calendars_in(table: Table, read: Mapping[Column, Array]) -> dict[tuple[str, str], Calendar]:
    """Those of the columns that have been read. One with only missing cells has none."""
    found: dict[tuple[str, str], Calendar] = {}
    for column, values in read.items():
        if _is_numeric(column) and not np.isnan(values).all():
            days = np.array(column.levels) if column.levels else values
            is_dated = table.holds_dates(column.name)
            found[column.table, column.name] = calendar_of(days) if is_dated else "none"
    return found


def epoch_of(table: Table, column: Column, fitted: Calendars) -> float | None:
    """The day from which a new table's numbers count, where they stand for a fit's dates.

    Refuses plain numbers with no `epoch` where the fit had dates, and dates where it had numbers.
    """
    expected = fitted.columns.get((column.table, column.name))
    if expected is None or (first := _first_number(table, column)) is None:
        return None
    if table.holds_dates(column.name) == (expected != "none"):
        return None
    if expected == "none":
        found = f"{_cell(table, column, first[0])}: {Day(first[1]).text} is a date"
        advice = (
            "write plain numbers in the units of the fitted rows, "
            "or solve the model again on a table with dates"
        )
        message = f"{found}, but the fit had plain numbers there"
        raise DataError(Diagnostic(codes.OTHER_CALENDAR, message, None, advice))
    if table.epoch is None and not fitted.are_recovered:
        raise DataError(_plain_number(table, column, *first, codes.OTHER_CALENDAR))
    return table.epoch


def doubtful_dates(
    table: Table, columns: Iterable[Column], fitted: Calendars
) -> Iterator[Diagnostic]:
    """Warnings from a fit that saved no calendars, and so takes any table as it always has."""
    if not fitted.are_recovered:
        return
    dated = [own for own in columns if (own.table, own.name) in fitted.columns]
    if table.epoch is not None and not dated:
        message = (
            f"`epoch` is not applied to {table.label}: the fit was saved by an earlier release, "
            "and names none of these columns as dates"
        )
        yield Diagnostic(codes.READ_AS_DAYS, message, None, "write dates, or solve the model again")
    for column in dated if table.epoch is None else ():
        if (first := _first_number(table, column)) and not table.holds_dates(column.name):
            yield _plain_number(table, column, *first, codes.READ_AS_DAYS)


def _is_numeric(column: Column) -> bool:
    return not (isinstance(column, Key) or (column.levels and isinstance(column.levels[0], str)))


def _first_number(table: Table, column: Column) -> tuple[int, float] | None:
    """The first row that has a value, from 1, and that value. None for text, or for only gaps."""
    if not _is_numeric(column) or (column.levels and not table.number_labels(column.name)):
        return None
    values = table.numbers([column.name])[column.name]
    filled = np.isfinite(values)
    return (int(filled.argmax()) + 1, float(values[filled.argmax()])) if filled.any() else None


def _cell(table: Table, column: Column, row: int) -> str:
    return f"{table.place(row)}, column `{own_name(table.names, column.name)}`"


def _plain_number(table: Table, column: Column, row: int, value: float, code: str) -> Diagnostic:
    def option(epoch: float) -> str:
        is_named = FIRST_DAY <= value + epoch <= LAST_DAY
        then = f", which makes this {Day(value + epoch).text}" if is_named else ""
        return f"give the table the option `epoch = {Day(epoch).text}`{then}"

    message = (
        f"{_cell(table, column, row)}: {number_text(value)} is a plain number, "
        "but the fit had dates there"
    )
    if code == codes.READ_AS_DAYS:
        message += "; as it was saved by an earlier release, it reads days since 1970-01-01"
    advice = (
        f"write dates, as in 2024-01-31; or, for a spreadsheet's serial numbers, "
        f"{option(_SPREADSHEET)}; or, for days since 1970, {option(0)}"
    )
    return Diagnostic(code, message, None, advice)
