"""A model bound to its data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from shapedsl.diagnostics import Diagnostic
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, Column, Key


@dataclass(frozen=True, eq=False)
class RowRun:
    """A run of a streamed table's rows, with their numbers."""

    columns: Mapping[Column, Array]
    numbers: Array


@dataclass(frozen=True, eq=False)
class Stream:
    """A table's `count` complete rows, which each pass over `runs` reads afresh."""

    count: int
    sampled: Array
    runs: Iterable[RowRun]


@dataclass(frozen=True, eq=False)
class Profile:
    """How large a function's data are along one argument.

    The rising `edges` cut its rows into slabs, each with its upper edge. `sizes` has one for each.
    """

    edges: Array
    sizes: Array

    def at(self, inputs: Array) -> Array:
        return np.asarray(self.sizes[np.searchsorted(self.edges, inputs)])


@dataclass(frozen=True, eq=False)
class Problem:
    """A model bound to its data.

    `model` has no `Cell` or `Reduction` left, and `columns` holds the kept rows, all finite.
    `row_numbers` gives each kept row's place in its table, from 1. `spreads` gives, for each
    function in a fit, the response's weighted standard deviation in that function's units, and
    `profiles` the response's size along each argument of a member.
    Of a table in `streams`, only a sample of the rows is held.
    """

    model: CheckedModel
    columns: Mapping[Column, Array]
    row_numbers: Mapping[str, Array]
    spreads: Mapping[str, float]
    warnings: tuple[Diagnostic, ...] = ()
    streams: Mapping[str, Stream] = field(default_factory=dict)
    profiles: Mapping[Member, tuple[Profile, ...]] = field(default_factory=dict)

    def stream(self, table: str) -> Stream | None:
        """The whole of a table of which this holds a sample. A subset of that is not a stream."""
        stream = self.streams.get(table)
        return stream if stream and stream.sampled is self.row_numbers[table] else None

    def row_count(self, table: str) -> int:
        stream = self.stream(table)
        return stream.count if stream else len(self.row_numbers[table])


def units_of(columns: Mapping[Column, Array], table: str, count: int) -> NDArray[np.intp]:
    """Numbers from 0 for a table's rows. Rows that a `by` ties together share one."""
    units = np.arange(count)
    keys = [own for c, own in columns.items() if isinstance(c, Key) and c.table == table]
    while keys and not np.array_equal(units, units := reduce(_least_in_group, keys, units)):
        pass
    return np.unique(units, return_inverse=True)[1] if keys else units


def _least_in_group(units: NDArray[np.intp], key: Array) -> NDArray[np.intp]:
    least = np.full(int(key.max()) + 1, len(units))
    np.minimum.at(least, groups := key.astype(np.intp), units)
    return least[groups]


def with_rows(problem: Problem, kept: Mapping[str, NDArray[np.intp | np.bool_]]) -> Problem:
    """The tables that are not named keep all their rows."""

    def rows(table: str, values: Array) -> Array:
        return values[kept[table]] if table in kept else values

    return replace(
        problem,
        columns={column: rows(column.table, own) for column, own in problem.columns.items()},
        row_numbers={table: rows(table, own) for table, own in problem.row_numbers.items()},
    )
