"""The rows that a fit was made from: in memory, given again, or found where they were."""

import contextlib
from dataclasses import replace
from pathlib import Path

from shapedsl.binding import Facts, gather, walk
from shapedsl.binding.gaps import only_tested
from shapedsl.diagnostics import DataError, Diagnostic, ShapeError
from shapedsl.model.checked import DEFAULT_TABLE, FitStatement, TableSource
from shapedsl.model.regions import Rows
from shapedsl.model.wide import gapped_columns
from shapedsl.records import codes
from shapedsl.records.record import SAMPLED, Record, fingerprint
from shapedsl.tables import Table, given_tables, resolve, table_label


def with_training(record: Record, data: object = None) -> Record:
    """The record, with the training rows in its `problem` and `facts` as after a solve.

    Each table is taken from `data`, else from memory, else from its saved path. It must match
    its fingerprint. Nothing that is found at a saved path is ever quoted in a message.
    """
    record.require_unaltered()
    sources = {source.name: source for source in record.model.tables}
    given = given_tables([*sources] or [DEFAULT_TABLE], data)
    facts = Facts(values=record.facts.values, calendars=record.calendars)
    read = {node.table for node, _ in walk(record.model) if isinstance(node, FitStatement | Rows)}
    for name in sorted(read):
        source = sources.get(name, TableSource(name, None))
        if name in given:
            found = _matching(record, name, _open(source, given[name]))
        else:
            found = record.facts if record.has_training else _at_saved_path(record, source)[1]
        facts.columns |= {c: values for c, values in found.columns.items() if c.table == name}
        facts.row_numbers[name] = found.row_numbers[name]
        if stream := found.stream(name):
            facts.streams[name] = stream
    problem = replace(
        record.problem, columns=facts.columns, row_numbers=facts.row_numbers, streams=facts.streams
    )
    return replace(record, problem=problem, facts=facts, has_training=True)


def with_training_if_found(record: Record, data: object = None) -> Record | None:
    """None where the rows are not at hand. Rows that are given and do not match are an error."""
    try:
        return with_training(record, data)
    except DataError as error:
        if error.diagnostics[0].code == codes.NO_TRAINING_ROWS:
            return None
        raise


def training_table(record: Record, name: str, data: object = None) -> Table:
    """The whole of a fitted table, with the columns that the model does not read."""
    sources = {source.name: source for source in record.model.tables}
    source, given = sources[name], given_tables([*sources], data)
    if name not in given and name not in record.tables:
        return _at_saved_path(record, source)[0]
    _matching(
        record, name, table := _open(source, given[name]) if name in given else record.tables[name]
    )
    return table


def _open(source: TableSource, data: object) -> Table:
    return resolve([source], {source.name: data}, Path())[source.name]


def _matching(record: Record, name: str, table: Table) -> Facts:
    saved = record.fingerprints.get(name, "")
    used = [column for column in record.ranges if column.table == name]
    fits = tuple(fit for fit in record.model.all_fits if fit.table == name)
    # Only a whole model is ever streamed.
    streamed = replace(record.model, fits=fits, interpolations=(), objectives=(), constraints=())
    read = streamed if saved.startswith(SAMPLED) else Rows(name)
    facts = gather(
        read,
        {name: table},
        used,
        gapped_columns(record.model) | only_tested(record.model),
        is_additive=True,
        fits=fits,
        fitted=record.calendars,
    )
    if (found := fingerprint(facts, name)) == saved:
        return facts
    stream, expected = facts.stream(name), record.rows[name].used if name in record.rows else 0
    count = stream.count if stream else len(facts.row_numbers[name])
    if count != expected:
        cause = f"it has {count:,} complete rows, and the fit used {expected:,}"
    elif saved.startswith(SAMPLED) and not found.startswith(SAMPLED):
        cause = "the fit streamed its rows, so they must be given as Parquet or a Dask frame"
    else:
        cause = "a value differs, or the order of the rows"
    message = f"{table.label} is not the table that the fit was made from: {cause}"
    advice = "give the training rows as they were, or solve the model again"
    raise DataError(Diagnostic(codes.OTHER_TRAINING_ROWS, message, suggestion=advice))


def _at_saved_path(record: Record, source: TableSource) -> tuple[Table, Facts]:
    name, path = source.name, record.paths.get(source.name)
    cause = "it does not keep them"
    if path is not None:
        cause = f"{path} is no longer there"
        # The path may come from a stranger: a pipe or a device is not opened.
        with contextlib.suppress(ShapeError, OSError, ValueError):
            if path.is_file() or path.is_dir():
                cause = f"{path} no longer holds them"
                return (table := _open(source, path)), _matching(record, name, table)
    is_named = name != DEFAULT_TABLE
    of = f" of {table_label(name)}" * is_named
    flag, keyword = (f"{name}=PATH", f"{{'{name}': frame}}") if is_named else ("PATH", "frame")
    message = f"this needs the rows{of} that the fit was made from, and {cause}"
    advice = f"pass --training {flag} on the command line, or training={keyword} in Python"
    raise DataError(Diagnostic(codes.NO_TRAINING_ROWS, message, suggestion=advice))
