"""The cuts of a box, and tiles of a region. Every cut is a sum of parabolas, one for each axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.cells import Cells, gauss_rule, outside_parts
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import ZERO, Argument, Array, Formula, Values, apply, evaluate
from shapedsl.model.regions import Region
from shapedsl.program.cone_program import Indices, Mask

# A cell that reaches less far than this into a cut, as a share of its span, only grazes it.
_GRAZING = 1e-12
_PROJECTIONS = 8
_MOST_SEARCHED_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class Cuts:
    """A box's cuts: levels[k] + Σ slopes[k]·u + curves[k]·u², with u the point less `origin`."""

    origin: Array
    levels: Array
    slopes: Array
    curves: Array

    @staticmethod
    def of(formulas: Sequence[Formula], axes: Sequence[Argument], origin: Array) -> Cuts:
        at: Values = dict(zip(axes, origin, strict=True))

        def table(times: int) -> Array:
            values = [evaluate(_derived(f, a, times), at) for f in formulas for a in axes]
            return np.reshape(values, (len(formulas), len(axes)))

        levels = np.array([float(evaluate(formula, at)) for formula in formulas])
        return Cuts(origin, levels, table(1), table(2) / 2)

    def __len__(self) -> int:
        return len(self.levels)

    def values(self, points: Array) -> Array:
        """As (..., cuts)."""
        u = points - self.origin
        return np.asarray(self.levels + u @ self.slopes.T + u**2 @ self.curves.T)

    def contain(self, points: Array) -> Mask:
        return np.asarray((self.values(points) >= 0).all(axis=-1))

    def meet(self, cells: Cells) -> Mask:
        """Whether each cell has some inside on the right side of every cut, taken one by one."""
        low, high = self._ranges(cells)
        return np.asarray(((low >= 0) | (high > _GRAZING * (high - low))).all(axis=1))

    def cross(self, cells: Cells, which: slice = slice(None)) -> Mask:
        """Whether some of each cell is cut away, by any of these cuts."""
        return np.asarray((self._ranges(cells)[0][:, which] < 0).any(axis=1))

    def pulled_inside(self, points: Array, cells: Cells) -> Array:
        """Each cell's points, with those outside moved onto the boundary where the cell allows."""
        points, scale = points.copy(), cells.widths[:, None] ** 2
        lower, upper = cells.lower[:, None], cells.upper[:, None]
        for k in list(range(len(self))) * _PROJECTIONS:
            value = self.values(points)[..., k, None]
            slope = self.slopes[k] + 2 * self.curves[k] * (points - self.origin)
            blocked = np.where(slope > 0, points >= upper, points <= lower)
            step = np.where(blocked, 0, slope * scale)
            steepness = np.sum(step * slope, axis=-1, keepdims=True)
            # The step ends a hair inside, so that rounding leaves the point in the region.
            wanted = np.where(value < 0, 1e-9 * np.sqrt(steepness) - value, 0)
            moved = points + step * wanted / np.where(steepness > 0, steepness, np.inf)
            points = np.clip(moved, lower, upper)
        return points

    def rule(self, cells: Cells, per_axis: int) -> tuple[Array, Array, Indices]:
        """Gauss nodes on what is left of some cells: each with its weight and its cell.

        On one axis, the rule runs between the exact points at which the cuts change sign.
        """
        axes, crossed = len(self.origin), self.cross(cells)
        fractions, shares = gauss_rule(per_axis, axes)
        whole, parted = np.flatnonzero(~crossed), np.flatnonzero(crossed & self.meet(cells))
        nodes = cells[whole].nodes(fractions).reshape(-1, axes)
        weights = np.outer(cells.volumes[whole], shares).ravel()
        owners = whole.repeat(len(shares))
        if not len(parted):
            return nodes, weights, owners
        more_nodes, more_weights = self._parted_rule(cells[parted], per_axis)
        kept = (more_weights > 0) & self.contain(more_nodes)
        return (
            np.vstack([nodes, more_nodes[kept]]),
            np.concatenate([weights, more_weights[kept]]),
            np.concatenate([owners, parted[np.nonzero(kept)[0]]]),
        )

    def leave_room(self, box: Cells) -> bool:
        """Whether some of a box is left. In doubt, it is."""
        cells = box[self.meet(box)]
        while 0 < len(cells) < _MOST_SEARCHED_CELLS and cells.can_split.all():
            if (self.values(cells.middles) > 0).all(axis=1).any():
                break
            cells = cells.halved(cells.can_split)
            cells = cells[self.meet(cells)]
        return bool(len(cells))

    def _ranges(self, cells: Cells) -> tuple[Array, Array]:
        low, high = ((end - self.origin)[:, None] for end in (cells.lower, cells.upper))
        vertex = -self.slopes / np.where(self.curves != 0, 2 * self.curves, np.inf)
        values = [u * (self.slopes + self.curves * u) for u in (low, high, vertex.clip(low, high))]
        least, most = np.min(values, axis=0), np.max(values, axis=0)
        return self.levels + least.sum(axis=2), self.levels + most.sum(axis=2)

    def _parted_rule(self, cells: Cells, per_axis: int) -> tuple[Array, Array]:
        axes = len(self.origin)
        axis = int(((self.slopes != 0) | (self.curves != 0)).sum(axis=0).argmax())
        across, shares = gauss_rule(per_axis, axes - 1)
        starts = cells.nodes(np.insert(across, axis, 0, axis=1))
        width = cells.widths[:, axis, None, None]
        # Along a line from its start, in widths, each cut is a·t² + b·t + c.
        u = (starts - self.origin)[..., axis, None]
        a, c = self.curves[:, axis] * width**2, self.values(starts)
        b = (self.slopes[:, axis] + 2 * self.curves[:, axis] * u) * width
        with np.errstate(all="ignore"):
            q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
            roots = np.nan_to_num(np.concatenate([q / a, c / q], axis=2)).clip(0, 1)
        edges = np.pad(np.sort(roots), ((0, 0), (0, 0), (1, 1)), constant_values=(0, 1))
        along, along_shares = gauss_rule(per_axis, 1)
        lengths = np.diff(edges)[..., None]
        t = (edges[..., :-1, None] + lengths * along[:, 0]).reshape(*starts.shape[:2], -1)
        nodes = np.repeat(starts[:, :, None], t.shape[2], axis=2)
        nodes[..., axis] += t * width
        weights = (lengths * along_shares).reshape(t.shape) * shares[:, None]
        weights *= cells.volumes[:, None, None]
        return nodes.reshape(len(cells), -1, axes), weights.reshape(len(cells), -1)


@dataclass(frozen=True, eq=False)
class Tile:
    """The points of a box at which some formulas are nonnegative."""

    lower: Array
    upper: Array
    formulas: tuple[Formula, ...]

    def cuts(self, axes: Sequence[Argument]) -> Cuts:
        return Cuts.of(self.formulas, axes, (self.lower + self.upper) / 2)


def tiles(region: Region) -> list[Tile]:
    """The region in parts whose insides do not overlap."""
    kept: list[Tile] = []
    earlier: list[Tile] = []
    for box in dict.fromkeys(region.boxes):
        rest = [whole := Tile(*box.corners(), box.cuts)]
        if not box.is_point:
            for taken in earlier:
                rest = [outside for tile in rest for outside in _outside(tile, taken)]
            earlier.append(whole)
        kept += [tile for tile in rest if not tile.formulas or has_room(tile, region)]
    return kept


def _outside(tile: Tile, taken: Tile) -> list[Tile]:
    parts, common = outside_parts((tile.lower, tile.upper), (taken.lower, taken.upper))
    found = [Tile(*part, tile.formulas) for part in parts]
    own = tile.formulas
    for cut in taken.formulas if common else ():
        if common and cut not in own:
            found.append(Tile(*common, (*own, apply("neg", cut))))
            own = (*own, cut)
    return found


def has_room(tile: Tile, region: Region) -> bool:
    if any(apply("neg", formula) in tile.formulas for formula in tile.formulas):
        return False
    return tile.cuts(region.axes).leave_room(Cells(tile.lower[None], tile.upper[None]))


def _derived(formula: Formula, axis: Argument, times: int) -> Formula:
    for _ in range(times):
        formula = differentiate(formula, axis) or ZERO
    return formula
