"""The columns that an evaluator reads. Each reaches it as doubles, with NaN for a missing cell."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.export import codes
from shapedsl.export.graph import Node, apply, search, take
from shapedsl.model.formulas import Column, Reduction
from shapedsl.model.levels import indicator
from shapedsl.records import Record


@dataclass(frozen=True)
class Input:
    """A column of text arrives as each label's place in `levels`, and any other as its numbers.

    `markers` are the cells that the model's `data` statements count as missing.
    """

    name: str
    levels: tuple[float | str, ...]
    markers: tuple[float | str, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(level for level in self.levels if isinstance(level, str))

    @property
    def marker_texts(self) -> tuple[str, ...]:
        return tuple(m if isinstance(m, str) else repr(m).removesuffix(".0") for m in self.markers)

    def code(self, level: float | str) -> float:
        return self.levels.index(level) if isinstance(level, str) else level

    def read(self, place: int) -> Node:
        value = Node("input", datum=place)
        for marker in () if self.labels else self.markers:
            with contextlib.suppress(ValueError):
                value = apply("where", apply("equal", value, float(marker)), math.nan, value)
        return value


def inputs_of(record: Record, columns: Sequence[Column]) -> list[Input]:
    """As one table serves every fit statement, columns with one name are one input."""
    names = dict.fromkeys(column.name for column in columns)
    return [_input(record, [c for c in columns if c.name == name]) for name in names]


def seen_levels(record: Record, column: Column) -> dict[float | str, int]:
    """The levels that some row of the fit had, with their places in the column's."""
    return {
        level: place
        for place, level in enumerate(column.levels)
        if record.facts.values.get(Reduction("max", column.table, indicator(column, place)), 1)
    }


def level_place(record: Record, column: Column, source: Input, value: Node) -> Node:
    """What formulas read of a column of labels. NaN for a level that the fit has not seen."""
    known = sorted((source.code(level), j) for level, j in seen_levels(record, column).items())
    values, places = zip(*known, strict=True)
    nearest = search(values, value)
    is_seen = apply("equal", take(values, nearest), value)
    return apply("where", is_seen, take(places, nearest), math.nan)


def _input(record: Record, columns: Sequence[Column]) -> Input:
    name = columns[0].name
    if len({any(isinstance(level, str) for level in c.levels) for c in columns}) > 1:
        message = f"cannot export the column `{name}`: it is text in one table, numbers in another"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message, None, "rename one of them"))
    levels = dict.fromkeys(level for column in columns for level in seen_levels(record, column))
    return Input(name, tuple(levels), _markers(record, (column.table for column in columns)))


def _markers(record: Record, tables: Iterable[str]) -> tuple[float | str, ...]:
    names = set(tables)
    options = (o for table in record.model.tables if table.name in names for o in table.options)
    return tuple(option.value for option in options if option.name == "missing")
