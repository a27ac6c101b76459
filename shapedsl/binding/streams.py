"""Tables that are read a piece at a time, because least squares needs no more than that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.binding.traversal import walk
from shapedsl.model.checked import CheckedModel, FitStatement
from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import Aggregate
from shapedsl.model.formulas import Array, Cell, Column
from shapedsl.model.problem import RowRun, Stream
from shapedsl.model.regions import Rows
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


def can_stream(node: object, name: str, table: Table, columns: Sequence[Column]) -> bool:
    """Whether only least squares, and reductions of formulas, read a large table's numbers."""
    if not (isinstance(node, CheckedModel) and table.is_stream and columns):
        return False
    for found, _ in walk(node):
        match found:
            case Rows(table=read) | Cell(column=Column(table=read)) if read == name:
                return False
            case FitStatement(read, outputs) if read == name:
                atoms = (atom for output in outputs for atom in output.prediction.atoms())
                aggregates = any(isinstance(atom, Aggregate) for atom in atoms)
                if aggregates or any(not output.loss.kind.is_quadratic for output in outputs):
                    return False
    return not any(column.levels for column in columns) and table.row_count > 2 * SAMPLED_ROWS


def survey(table: Table, columns: Sequence[Column]) -> Survey:
    """The sample is seeded, and has the rows at which each column is least and greatest."""
    drawn = np.random.default_rng(0).choice(table.row_count, SAMPLED_ROWS, replace=False)
    drawn, start, count = np.sort(drawn), 0, 0
    samples, extremes = [], np.zeros((0, 1 + len(columns)))
    dropped: list[int] = []
    gaps: set[int] = set()
    for numbers, values in _runs(table, columns):
        block, missing = np.column_stack([numbers, *values]), np.isnan(values)
        complete = np.asarray(~missing.any(axis=0))
        gaps |= set(np.flatnonzero(missing.any(axis=1)).tolist())
        dropped += numbers[~complete][: ROWS_SHOWN - len(dropped)].astype(int).tolist()
        here = drawn[slice(*np.searchsorted(drawn, [start, start + len(block)]))] - start
        samples.append(block[here[complete[here]]])
        extremes = np.vstack([extremes, block[complete]])
        if len(extremes):
            extremes = extremes[np.concatenate([extremes.argmin(axis=0), extremes.argmax(axis=0)])]
        start, count = start + len(block), count + int(complete.sum())
    sample = np.vstack([*samples, extremes])
    numbers, *kept = (np.array(c) for c in sample[np.unique(sample[:, 0], return_index=True)[1]].T)
    stream = Stream(count, numbers, _CompleteRows(table, tuple(columns)))
    gap_columns = [column for j, column in enumerate(columns) if j in gaps]
    return Survey(stream, dict(zip(columns, kept, strict=True)), dropped, gap_columns)


@dataclass(frozen=True, eq=False)
class _CompleteRows:
    """A table's rows with no gap in these columns, in runs that can be read again."""

    table: Table
    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[RowRun]:
        for numbers, values in _runs(self.table, self.columns):
            complete = ~np.isnan(values).any(axis=0)
            if complete.any():
                kept = values if complete.all() else values[:, complete]
                yield RowRun(dict(zip(self.columns, kept, strict=True)), numbers[complete])


def _runs(table: Table, columns: Sequence[Column]) -> Iterator[tuple[Array, Array]]:
    """Row numbers, and values as (columns, rows)."""
    start = 0
    for column in columns:
        table.require(column.name, column.span)
    for chunk in table.chunks(column.name for column in columns):
        checkpoint()
        values = np.array([chunk[column.name] for column in columns])
        yield np.arange(start + 1.0, start + 1 + values.shape[1]), values
        start += values.shape[1]
