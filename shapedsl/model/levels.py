"""Formulas over columns of labels."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Argument,
    Array,
    Column,
    Formula,
    Number,
    Operation,
    Values,
    apply,
    leaves,
)

# Columns, each with the place of one of its levels.
Combination: TypeAlias = tuple[tuple[Column, int], ...]


def indicator(column: Column, place: int) -> Formula:
    """1 in the rows whose label is `column.levels[place]`, and exactly 0 in the others."""
    distance = apply("abs", apply("sub", column, Number(float(place))))
    return apply("max", ZERO, apply("sub", ONE, distance))


def indicated(formula: Formula) -> tuple[Column, int] | None:
    """The column and the place, where the formula is an indicator."""
    match formula:
        case Operation("max", (_, Operation("sub", (_, Operation("abs", (distance,)))))):
            match distance:
                case Column(levels=(_, *_)):
                    return distance, 0
                case Operation("sub", (Column(levels=(_, *_)) as column, Number(place))):
                    return column, int(place)
    return None


def jointly(indicators: Iterable[Formula]) -> Formula:
    return reduce(lambda product, other: apply("mul", product, other), indicators)


def gated(formula: Formula) -> tuple[Combination, Formula]:
    """The levels whose indicators multiply a formula, and what they multiply."""
    if found := indicated(formula):
        return (found,), ONE
    if isinstance(formula, Operation) and formula.name in ("mul", "neg", "known"):
        parts = [*map(gated, formula.operands)]
        if levels := tuple(level for own, _ in parts for level in own):
            return levels, apply(formula.name, *(rest for _, rest in parts))
    return (), formula


def rows_with(levels: Combination, columns: Mapping[Any, Array]) -> NDArray[np.bool_]:
    return np.asarray(np.all([columns[column] == place for column, place in levels], axis=0))


def only_level(formula: Formula, column: Column) -> int | None:
    """The place of the one label outside which a formula is zero, where a factor shows that."""
    return dict(gated(formula)[0]).get(column)


class ByLevel:
    """Some rows, sorted by their labels once, so that each level's term costs only its own."""

    def __init__(self, values: Values, count: int) -> None:
        self._values, self._all = values, np.arange(count)
        self._sorted: dict[Column, tuple[NDArray[np.intp], Array]] = {}

    def rows(self, column: Column, place: float) -> NDArray[np.intp]:
        """Those in which an indicator is not zero. Where the label is missing it is NaN."""
        if column not in self._sorted:
            order = np.argsort(labels := self._column(column), kind="stable")
            self._sorted[column] = order, labels[order]
        order, labels = self._sorted[column]
        own = order[labels.searchsorted(place - 1, "right") : labels.searchsorted(place + 1)]
        return np.concatenate([own, order[labels.searchsorted(np.nan) :]])

    def within(self, formula: Formula) -> tuple[NDArray[np.intp], Values]:
        """Rows outside which a formula is zero, and their values."""
        for column in labelled_columns(formula):
            if (place := only_level(formula, column)) is not None:
                rows = self.rows(column, place)
                return rows, {name: self._column(name)[rows] for name in self._values}
        return self._all, self._values

    def _column(self, name: Argument | Column) -> Array:
        return np.broadcast_to(self._values[name], len(self._all))


def labelled_columns(formula: Formula) -> list[Column]:
    return [leaf for leaf in leaves(formula) if isinstance(leaf, Column) and leaf.levels]
