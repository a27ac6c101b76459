"""Reading a table's columns, as numbers or as places among a model's levels."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.calendars import epoch_of
from shapedsl.diagnostics import DataError, Diagnostic, did_you_mean
from shapedsl.model.calendars import Calendars
from shapedsl.model.dates import SECONDS, Day
from shapedsl.model.formulas import Array, Column, Key, is_of_numbers
from shapedsl.model.levels import Combination, rows_with
from shapedsl.model.printing import name_text, value_text
from shapedsl.model.wide import UNSEEN
from shapedsl.tables import Table
from shapedsl.tables.spellings import appearance, before_version_7

_LEVELS_SHOWN = 12
# The milliseconds in a day.
_TICKS = 1000 * SECONDS


def read_columns(
    table: Table,
    columns: Iterable[Column],
    unseen: Collection[tuple[Column, int]] = (),
    shrunk: Collection[Column] = (),
    fitted: Calendars | None = None,
) -> dict[Column, Array]:
    """With NaN for a missing cell. `unseen` has the levels that no row of the fit had.

    In a `shrunk` column such a level is no error, and has the place `UNSEEN`. A table for a
    finished fit is held to the `fitted` calendars.
    """
    columns = [*columns]
    for column in columns:
        table.require(column.name, column.span)
    numbers = table.numbers(c.name for c in columns if is_of_numbers(c))

    def read(column: Column) -> Array:
        if isinstance(column, Key):
            return np.where((groups := table.labels(column.name).codes) < 0, np.nan, groups)
        epoch = epoch_of(table, column, fitted) if fitted else None
        if column.levels:
            column = fitted.with_dated_levels(column) if fitted else column
            is_older = fitted is not None and fitted.are_recovered
            return _places(table, column, unseen, column in shrunk, epoch, is_older)
        return numbers[column.name] + epoch if epoch else numbers[column.name]

    return {column: read(column) for column in dict.fromkeys(columns)}


def refuse_combinations(
    table: Table, columns: Mapping[Column, Array], unseen: Iterable[Combination]
) -> None:
    """Refuse the first row that has one of these combinations of levels."""
    places = {own: np.flatnonzero(rows_with(own, columns)) for own in unseen}
    if met := {own: rows for own, rows in places.items() if rows.size}:
        levels = min(met, key=lambda own: met[own][0])
        held = " and ".join(f"`{c.name}` is {value_text(c.levels[place])}" for c, place in levels)
        message = (
            f"{table.place(int(met[levels][0]) + 1)}: {held}, a combination of levels that the fit "
            f"has not seen{others(np.unique(np.concatenate([*met.values()])).size)}"
        )
        advice = "join the columns into one, and fit `random(column)`, which gives a new level 0"
        raise DataError(Diagnostic(codes.UNSEEN_LEVEL, message, levels[0][0].span, advice))


def others(count: int) -> str:
    """The end of a message on the first of so many rows."""
    return f"; so too in {count - 1:,} more" if count > 1 else ""


def _places(
    table: Table,
    column: Column,
    unseen: Collection[tuple[Column, int]],
    is_shrunk: bool,
    epoch: float | None,
    is_older: bool,
) -> Array:
    numeric = not isinstance(column.levels[0], str)
    labels = table.number_labels(column.name) if numeric else None
    if labels is None and isinstance(column.levels[0], Day):
        table.numbers([column.name])  # It names the cell that is no date.
    labels = labels or table.text_labels(column.name)
    known = {level: j for j, level in enumerate(column.levels) if (column, j) not in unseen}
    # One stray word makes text of a column of numbers, and only that word is at fault.
    values = [_as_number(value) if numeric else value for value in labels.values]
    if isinstance(column.levels[0], Day):
        values = [x if isinstance(x, str) else _as_day(x, known, epoch) for x in values]
    elif not numeric:
        alike: dict[str, float | str] = {appearance(str(x)): x for x in reversed(known)}
        values = [x if x in known else alike.get(appearance(str(x)), x) for x in values]
        if is_older:
            has_gaps = bool((labels.codes < 0).any())
            older = {x: before_version_7(str(x), has_gaps) for x in values if x not in known}
            values = [older[x] if older.get(x) in known else x for x in values]
    places = np.array([*(known.get(value, UNSEEN) for value in values), np.nan], float)[
        labels.codes
    ]
    if not is_shrunk and (strange := np.flatnonzero(places < 0)).size:
        value = values[labels.codes[strange[0]]]
        message = (
            f"{table.place(int(strange[0]) + 1)}: `{column.name}` is {value_text(value)}, "
            f"a level that the fit has not seen{others(strange.size)}"
        )
        shown = [*map(value_text, known)][:_LEVELS_SHOWN] + ["…"] * (len(known) > _LEVELS_SHOWN)
        near = None if numeric else did_you_mean(str(value), [*map(str, known)])
        pooled = f"a fit with `random({name_text(column.name)})` gives a new level an effect of 0"
        advice = f"{near} Otherwise, " if near else f"its levels are {', '.join(shown)}; "
        raise DataError(Diagnostic(codes.UNSEEN_LEVEL, message, column.span, advice + pooled))
    return places


def _as_day(number: float, levels: Collection[object], epoch: float | None) -> Day:
    """A serial number holds its time of day less exactly, so it finds its level to a tick."""
    if epoch is None or number + epoch in levels:
        return Day(number + (epoch or 0))
    return Day(np.round((number + epoch) * _TICKS) / _TICKS)


def _as_number(value: float | str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return value
