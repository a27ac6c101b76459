"""Which inputs are dates. A fit holds them only as days since 1970-01-01."""

import contextlib
from pathlib import Path

from shapedsl.diagnostics import ShapeError
from shapedsl.model.forms import limits_in
from shapedsl.model.formulas import Column, is_of_numbers
from shapedsl.records.record import Record
from shapedsl.records.training import with_training_if_found
from shapedsl.reports.plots.graphs import fitted_inputs
from shapedsl.tables import Table, resolve
from shapedsl.tables.codes import SPELLING_DETECTED

# The years 1 to 9999, which are all that can be named.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896


def first_days(record: Record) -> dict[Column, float]:
    """Each column of dates, with its least value."""
    said = [found.message for found in record.outcome.warnings if found.code == SPELLING_DETECTED]
    quiet = _quiet_tables(record)
    return {
        column: least
        for column, (least, _) in record.ranges.items()
        if any(f"column `{column.name}`: dates" in message for message in said)
        or _holds_dates(quiet.get(column.table), column)
    }


def dated_arguments(record: Record) -> set[str]:
    """Those for which every fit puts in a column of dates, as it is."""
    given = fitted_inputs(record, [function.name for function in record.model.functions])
    dated = first_days(record).keys()
    return {name for name, own in given.items() if own and own <= dated} | {*dated_windows(record)}


def dated_windows(record: Record) -> dict[str, float]:
    """Each argument that runs between columns of dates, with a day that it reaches."""
    days, model = first_days(record), record.model
    return {
        model.function(atom.member.function).arguments[place]: days[limit]
        for output in record.outputs
        for atom, place, limit in limits_in(output.prediction)
        if isinstance(limit, Column) and limit in days
    }


def _quiet_tables(record: Record) -> dict[str, Table]:
    """The option `dates` silences the warning that marks a column of them, so the file is asked."""
    tables: dict[str, Table] = {}
    for source in record.model.tables:
        path = record.paths.get(source.name)
        if path and any(option.name == "dates" for option in source.options):
            with contextlib.suppress(ShapeError, OSError, ValueError):
                # A pipe cannot be read again, and a file counts only if it holds the fitted rows.
                if (path.is_file() or path.is_dir()) and with_training_if_found(record):
                    tables |= resolve([source], {source.name: path}, Path())
    return tables


def _holds_dates(table: Table | None, column: Column) -> bool:
    try:
        return table is not None and is_of_numbers(column) and table.holds_dates(column.name)
    except ShapeError:
        return False
