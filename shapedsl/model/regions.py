"""Where a constraint holds, or what a sum or an integral runs over."""

from dataclasses import dataclass, field
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.diagnostics import Span
from shapedsl.model.formulas import (
    ONE,
    Argument,
    Array,
    Formula,
    Key,
    Values,
    evaluate,
    evaluate_to,
    number,
    replaced,
)


@dataclass(frozen=True)
class Box:
    """The points of a closed box at which every one of `cuts` is nonnegative.

    The box may be flat along some axes; flat along all, it is a point and has no cuts. A cut is
    a formula in the region's axes: affine for `where`, and r² − Σ (x − c)² for `ball`.
    """

    lower: tuple[Formula, ...]
    upper: tuple[Formula, ...]
    cuts: tuple[Formula, ...] = ()

    @property
    def is_point(self) -> bool:
        return self.lower == self.upper

    def corners(self) -> tuple[Array, Array]:
        """The lower and upper corners of a bound box."""
        return np.array([*map(number, self.lower)]), np.array([*map(number, self.upper)])


@dataclass(frozen=True)
class Region:
    """A union of boxes, which may overlap, along named axes."""

    axes: tuple[Argument, ...]
    boxes: tuple[Box, ...]
    span: Span | None = field(default=None, compare=False, repr=False)

    def holds(self, points: Array) -> NDArray[np.bool_]:
        """Which of these (count, axes) points are in the region, once it is bound."""
        found = np.zeros(len(points), bool)
        values: Values = dict(zip(self.axes, points.T, strict=True))
        for box in self.boxes:
            lower, upper = box.corners()
            inside = ((lower <= points) & (points <= upper)).all(axis=1)
            for cut in box.cuts:
                inside &= evaluate(cut, values) >= 0
            found |= inside
        return found

    def corners(self) -> tuple[Array, Array]:
        """Those of the least box that holds all of the bound boxes."""
        ends = np.array([box.corners() for box in self.boxes])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    @property
    def box_volume(self) -> float:
        """The sum of the bound boxes' volumes, whatever is cut from them."""
        corners = (box.corners() for box in self.boxes)
        return sum(float(np.prod(upper - lower)) for lower, upper in corners)

    @property
    def is_finite(self) -> bool:
        return all(box.is_point for box in self.boxes)


@dataclass(frozen=True)
class Rows:
    """The kept rows of one table: those `where` a test is 1, or all."""

    table: str
    where: Formula = field(default=ONE, kw_only=True)

    def places(self, columns: Values, count: int) -> NDArray[np.intp]:
        """Of so many rows with these columns, those that it has."""
        return np.flatnonzero(evaluate_to((count,), self.where, columns))

    def points(self, columns: Values, count: int) -> tuple[Values, NDArray[np.intp]]:
        """The values at which it reads, or that mark how far it reads, and the row of each."""
        if self.where == ONE:
            return columns, np.arange(count)
        rows = self.places(columns, count)
        return {name: own[rows] for name, own in columns.items()}, rows


@dataclass(frozen=True)
class Groups(Rows):
    """For each row, the rows that share its `key`."""

    key: Key


@dataclass(frozen=True)
class Windows(Rows):
    """For each row, a box along some axes, whose corners are formulas in its columns."""

    axes: tuple[Argument, ...]
    box: Box

    def at_corners(self, formula: Formula) -> list[Formula]:
        corners = product(*zip(self.box.lower, self.box.upper, strict=True))
        return [replaced(formula, dict(zip(self.axes, own, strict=True))) for own in corners]

    def points(self, columns: Values, count: int) -> tuple[Values, NDArray[np.intp]]:
        rows = np.tile(np.arange(count), 2 ** len(self.axes))
        found = {name: own[rows] for name, own in columns.items()}
        for axis in self.axes:
            ends = [evaluate_to((count,), own, columns) for own in self.at_corners(axis)]
            found[axis] = np.concatenate(ends)
        return found, rows


Domain: TypeAlias = Region | Rows
