"""Cutting boxes into cells that suit the functions in a form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Argument, Array, Values
from shapedsl.model.regions import Region
from shapedsl.verify.arithmetic import Patches, Spans
from shapedsl.verify.limits import UndecidedError

_MOST_EVEN_CELLS = 512
_MOST_CELLS_AT_KNOTS = 4096
_GRADES = 12


@dataclass(frozen=True, eq=False)
class Cells:
    """Boxes by their corners, (cells, axes). An axis is flat in all of them or in none."""

    lower: Array
    upper: Array

    @staticmethod
    def concatenate(parts: Sequence[Cells]) -> Cells:
        lower = np.concatenate([part.lower for part in parts])
        return Cells(lower, np.concatenate([part.upper for part in parts]))

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Cells:
        return Cells(self.lower[rows], self.upper[rows])

    def corners(self, axes: Sequence[Argument]) -> tuple[Values, Values]:
        return coordinates(self.lower, axes), coordinates(self.upper, axes)

    def spans(self) -> tuple[Spans, ...]:
        return Patches.between(self.lower, self.upper).spans

    def chunks(self) -> list[Cells]:
        """Batches small enough that their polynomials fit in memory."""
        moving = int((self.upper > self.lower).any(axis=0).sum())
        size = (4096, 4096, 256, 32)[moving] if moving < 4 else 4
        return [self[start : start + size] for start in range(0, len(self), size)]


@dataclass(frozen=True, eq=False)
class Tiling:
    """A rule for cutting boxes into cells.

    For each axis, `lengths` has the width that a series spans well, or 0 if the form does not read
    it, and `knots` has the places where cells should end.
    """

    lengths: Array
    knots: Sequence[Array]

    def first_cells(self, lower: Array, upper: Array) -> Cells:
        moving = (upper > lower) & (self.lengths > 0)
        most = round(_MOST_EVEN_CELLS ** (1 / max(moving.sum(), 1)))
        counts = np.where(moving, np.clip(np.ceil((upper - lower) / self.lengths), 1, most), 1)
        even = [
            np.linspace(a, b, int(n) + 1)[1:-1]
            for a, b, n in zip(lower, upper, counts, strict=True)
        ]
        every = [np.concatenate(pair) for pair in zip(even, self.knots, strict=True)]
        edges = [*map(edges_between, lower, upper, every)]
        if math.prod(len(axis) - 1 for axis in edges) > _MOST_CELLS_AT_KNOTS:
            edges = [*map(edges_between, lower, upper, even)]
        return Cells(grid([axis[:-1] for axis in edges]), grid([axis[1:] for axis in edges]))

    def refine(
        self, cells: Cells, whole: Array, blamed: NDArray[np.bool_] | None = None
    ) -> tuple[Cells, NDArray[np.bool_]]:
        """Cut cells along their longest axes; also say which cells were too small to cut.

        `whole` holds the widths of the region. A cell with `blamed` axes is cut only along those.
        """
        units = np.where(self.lengths > 0, np.minimum(self.lengths, whole), np.inf)
        if blamed is not None:
            units = np.where(blamed | ~blamed.any(axis=1, keepdims=True), units, np.inf)
        places, wanted = self._cuts(cells, units)
        stuck = np.asarray(~wanted.any(axis=1))
        parents = cells[~stuck]
        cells = _cut(parents, places[~stuck], wanted[~stuck])
        # With a single axis, two rounds at once save more in overhead than they waste.
        if len(whole) == 1 and len(cells) < 32:
            cells = _cut(cells, *self._cuts(cells, whole))
            if 0 < len(parents) <= 4 and (parents.upper - parents.lower < whole / 256).all():
                cells = self._graded(cells, parents, whole)
        return cells, stuck

    def _graded(self, cells: Cells, parents: Cells, whole: Array) -> Cells:
        """A few narrow cells that still need work likely end at a root's singularity."""
        for _ in range(_GRADES):
            places, wanted = self._cuts(cells, whole)
            at_ends = (cells.lower == parents.lower.T) | (cells.upper == parents.upper.T)
            cells = _cut(cells, places, wanted & at_ends.any(axis=1, keepdims=True))
        return cells

    def _cuts(self, cells: Cells, units: Array) -> tuple[Array, NDArray[np.bool_]]:
        places = cells.lower / 2 + cells.upper / 2
        widths = np.nan_to_num((cells.upper - cells.lower) / units)
        widths *= (cells.lower < places) & (places < cells.upper) & (widths > 1e-60)
        wanted = widths > widths.max(axis=1, keepdims=True, initial=0.0) / 2
        for axis, knots in enumerate(self.knots):
            first = np.searchsorted(knots, cells.lower[:, axis], side="right")
            last = np.searchsorted(knots, cells.upper[:, axis])
            inside = first < last
            places[inside, axis] = knots[(first + last)[inside] // 2]
        return places, wanted


def _cut(cells: Cells, places: Array, wanted: NDArray[np.bool_]) -> Cells:
    lower, upper = cells.lower, cells.upper
    for axis in range(lower.shape[1]):
        rows = np.flatnonzero(wanted[:, axis])
        source = np.concatenate([np.arange(len(lower)), rows])
        lower, upper, places, wanted = lower[source], upper[source], places[source], wanted[source]
        upper[rows, axis] = lower[len(source) - len(rows) :, axis] = places[rows, axis]
    return Cells(lower, upper)


def edges_between(lower: float, upper: float, inner: Array) -> Array:
    return np.array([lower, *np.unique(inner[(lower < inner) & (inner < upper)]), upper])


def grid(axes: Sequence[Array]) -> Array:
    """Every combination of one coordinate from each axis, as rows."""
    if len(axes) == 1:
        return np.array(axes[0])[:, None]
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")], axis=1)


def coordinates(points: Array, axes: Sequence[Argument]) -> Values:
    return dict(zip(axes, points.T, strict=True))


def is_cut(region: Region) -> bool:
    return any(box.cuts for box in region.boxes)


def boxes_of(region: Region) -> Cells:
    """The boxes without their cuts."""
    corners = np.array([box.corners() for box in region.boxes], dtype=float)
    if not len(corners) or not np.isfinite(corners).all() or (corners[:, 0] > corners[:, 1]).any():
        raise UndecidedError("the region is empty or unbounded")
    return Cells(corners[:, 0], corners[:, 1])


def disjoint_boxes(region: Region) -> list[tuple[Array, Array]]:
    """Boxes with volume whose interiors do not meet, and whose union has the region's volume."""
    boxes = boxes_of(region)
    found: list[tuple[Array, Array]] = []
    for box in zip(boxes.lower, boxes.upper, strict=True):
        pieces = [box] if (box[0] < box[1]).all() else []
        for taken in found:
            pieces = [*itertools.chain.from_iterable(_subtract(piece, taken) for piece in pieces)]
        found += pieces
    return found


def _subtract(box: tuple[Array, Array], hole: tuple[Array, Array]) -> list[tuple[Array, Array]]:
    lower, upper = box
    low, high = np.maximum(lower, hole[0]), np.minimum(upper, hole[1])
    if (low >= high).any():
        return [box]
    pieces = []
    for axis in np.eye(len(lower), dtype=bool):
        pieces += [(lower, np.where(axis, low, upper)), (np.where(axis, high, lower), upper)]
        lower, upper = np.where(axis, low, lower), np.where(axis, high, upper)
    return [(a, b) for a, b in pieces if (a < b).all()]
