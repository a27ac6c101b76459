"""Formulas over columns of labels."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Array,
    Column,
    Formula,
    Number,
    Operation,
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


def labelled_columns(formula: Formula) -> list[Column]:
    return [leaf for leaf in leaves(formula) if isinstance(leaf, Column) and leaf.levels]
