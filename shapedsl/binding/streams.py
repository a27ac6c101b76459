"""Tables that are read a piece at a time, by the fits that need no more than that."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.binding.traversal import walk
from shapedsl.model.checked import CheckedModel, FitStatement
from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import Aggregate
from shapedsl.model.formulas import Array, Cell, Column
from shapedsl.model.problem import RowRun, Stream
from shapedsl.model.regions import Rows
from shapedsl.model.wide import shrunk_columns
from shapedsl.parallel import report_progress
from shapedsl.tables import Table

SAMPLED_ROWS = 100_000
ROWS_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Survey:
    """One pass over a table: a sample of its complete rows, and what was dropped."""

    stream: Stream
    sample: dict[Column, Array]
    first_dropped: list[int]
    gaps: list[Column]


def can_stream(
    node: object, name: str, table: Table, columns: Sequence[Column], is_additive: bool
) -> bool:
    """Whether only least squares or an additive fit, and reductions, read a large table."""
    if not (isinstance(node, CheckedModel) and table.is_stream and columns):
        return False
    for found, _ in walk(node):
        match found:
            case Rows(table=read) | Cell(column=Column(table=read)) if read == name:
                return False
            case FitStatement(read, outputs) if read == name:
                atoms = (atom for output in outputs for atom in output.prediction.atoms())
                aggregates = any(isinstance(atom, Aggregate) for atom in atoms)
                is_quadratic = all(output.loss.kind.is_quadratic for output in outputs)
                if (
                    aggregates
                    or found.follow_up
                    or outputs[0].ends
                    or not (is_quadratic or is_additive)
                ):
                    return False
    # A sample cannot tell whether a factor's every level has an estimate.
    unshrunk = {column for column in columns if column.levels} - shrunk_columns(node)
    responses = {output.response for output in node.outputs if is_additive}
    return unshrunk <= responses and table.row_count > 2 * SAMPLED_ROWS


def survey(table: Table, columns: Sequence[Column], gapped: Collection[Column]) -> Survey:
    """The sample is seeded, and has the rows at which each column is least, greatest, missing."""
    drawn = np.random.default_rng(0).choice(table.row_count, SAMPLED_ROWS, replace=False)
    drawn, start, count = np.sort(drawn), 0, 0
    samples, extremes = [], np.zeros((0, 1 + len(columns)))
    dropped: list[int] = []
    gaps: set[int] = set()
    needed = np.array([column not in gapped for column in columns])
    for numbers, values in _runs(table, columns):
        block, missing = np.column_stack([numbers, *values]), np.isnan(values) & needed[:, None]
        complete = np.asarray(~missing.any(axis=0))
        gaps |= set(np.flatnonzero(missing.any(axis=1)).tolist())
        dropped += numbers[~complete][: ROWS_SHOWN - len(dropped)].astype(int).tolist()
        here = drawn[slice(*np.searchsorted(drawn, [start, start + len(block)]))] - start
        samples.append(block[here[complete[here]]])
        extremes = np.vstack([extremes, block[complete]])
        if len(extremes):
            ends = np.fmin.reduce(extremes), np.fmax.reduce(extremes)
            marks = [*(extremes == end for end in ends), np.isnan(extremes)]
            extremes = extremes[np.unique([own.argmax(axis=0) for own in marks])]
        start, count = start + len(block), count + int(complete.sum())
    sample = np.vstack([*samples, extremes])
    numbers, *kept = (np.array(c) for c in sample[np.unique(sample[:, 0], return_index=True)[1]].T)
    stream = Stream(count, numbers, _CompleteRows(table, tuple(columns), needed))
    gap_columns = [column for j, column in enumerate(columns) if j in gaps]
    return Survey(stream, dict(zip(columns, kept, strict=True)), dropped, gap_columns)


@dataclass(frozen=True, eq=False)
class _CompleteRows:
    """A table's rows with no gap in the `needed` columns, in runs that can be read again."""

    table: Table
    columns: tuple[Column, ...]
    needed: NDArray[np.bool_]

    def __iter__(self) -> Iterator[RowRun]:
        for numbers, values in _runs(self.table, self.columns):
            complete = ~np.isnan(values)[self.needed].any(axis=0)
            if complete.any():
                kept = values if complete.all() else values[:, complete]
                yield RowRun(dict(zip(self.columns, kept, strict=True)), numbers[complete])


def _runs(table: Table, columns: Sequence[Column]) -> Iterator[tuple[Array, Array]]:
    """Row numbers, and values as (columns, rows)."""
    start = 0
    for column in columns:
        table.require(column.name, column.span)
    # Labels are numbered over the whole table, which keeps their codes.
    labels = {column: table.labels(column.name).codes for column in columns if column.levels}
    names = [column.name for column in columns if not column.levels]
    for chunk in table.chunks(names) if names else [{}]:
        checkpoint()
        stop = start + len(chunk[names[0]]) if names else table.row_count
        codes = {column: own[start:stop] for column, own in labels.items()}
        places = {column: np.where(own < 0, np.nan, own) for column, own in codes.items()}
        values = np.array([places[c] if c.levels else chunk[c.name] for c in columns])
        yield np.arange(start + 1.0, stop + 1), values
        report_progress(f"row {stop:,} of {table.row_count:,}")
        start = stop
