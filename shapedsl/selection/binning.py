"""A table's rows gathered into few cells of like inputs, so that the choice costs little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.functionals.arrays import Ranker, distinct_rows
from shapedsl.functionals.rows import Term, picking
from shapedsl.functionals.sites import Points
from shapedsl.model.formulas import Array, Column
from shapedsl.program.cone_program import Indices

_MOST_CELLS = 3000
_MOST_BINS, _FEWEST_BINS = 768, 32
_GLIMPSE = 20_000
# Among more rows, a kernel is read at so many points, or with one argument at the second number.
MOST_POINTS, _MOST_ON_A_LINE = 4096, 1024
_DEEPEST = 40


@dataclass(frozen=True, eq=False)
class Binned:
    """The inputs of each of the `cells`, and each row's cell."""

    cells: Points
    index: Indices
    is_coarse: bool = False


class Splits:
    """At most so many cells of near points, made by cutting each across its widest axis.

    Cuts are at the mean, which sets far points apart, and at the middle rank, which serves where
    points crowd, in turn.
    """

    def __init__(self, points: Array, most: int) -> None:
        # For each round: the cells' axes and places, and the numbers that their halves get.
        self._cuts: list[tuple[Indices, Array, Indices]] = []
        index, units = np.zeros(len(points), np.intp), np.std(points, axis=0)
        most = min(most, _MOST_ON_A_LINE) if points.shape[1] == 1 else most
        ordered, ranks = np.sort(points, axis=0), points.argsort(axis=0).argsort(axis=0)
        while True:
            self.centres = np.column_stack([_means(index, along) for along in points.T])
            apart = (points - self.centres[index]) / np.where(units > 0, units, 1)
            spreads = np.column_stack([np.bincount(index, along**2) for along in apart.T])
            axes, self.count = spreads.argmax(axis=1), len(spreads)
            if 2 * self.count > most or len(self._cuts) == _DEEPEST or not spreads.any():
                break
            places = self.centres[np.arange(self.count), axes]
            if len(self._cuts) % 2:
                middles = _means(index, ranks[np.arange(len(points)), axes[index]])
                places = ordered[middles.astype(np.intp), axes]
            halves = _halves(index, points, axes, places)
            numbers = np.cumsum(np.bincount(halves, minlength=2 * self.count) > 0).clip(1) - 1
            self._cuts.append((axes, places, numbers))
            index = numbers[halves]

    def cells(self, points: Array) -> Indices:
        index = np.zeros(len(points), np.intp)
        for axes, places, numbers in self._cuts:
            index = numbers[_halves(index, points, axes, places)]
        return index


def _halves(index: Indices, points: Array, axes: Indices, places: Array) -> Indices:
    along = points[np.arange(len(points)), axes[index]] if points.shape[1] > 1 else points[:, 0]
    return 2 * index + (along > places[index])


def _means(index: Indices, values: Array) -> Array:
    """Measured from one of its rows, a cell of equal values keeps that value exactly."""
    anchors = np.empty(len(counts := np.bincount(index)))
    anchors[index] = values
    return np.asarray(anchors + np.bincount(index, values - anchors[index]) / counts)


def on_few_points(term: Term) -> tuple[Term, tuple[Term, ...]]:
    """The term with each point moved to the centre of its cell, and the detail that this loses."""
    term = term.trimmed()
    if len(term.points) <= _MOST_ON_A_LINE:
        return term, ()
    splits = Splits(term.points, MOST_POINTS)
    moves = picking(np.ones(len(term.points)), splits.cells(term.points), splits.count)
    moved = replace(term, points=splits.centres, weights=term.weights @ moves)
    return moved, detail_of(term, moved)


def detail_of(term: Term, moved: Term) -> tuple[Term, ...]:
    """Terms that add up to the difference. On a line, cells are too narrow for that to matter."""
    return (term, replace(moved, weights=-moved.weights)) if term.points.shape[1] > 1 else ()


def binned(rows: Points, inputs: Sequence[Column]) -> Binned:
    """Inputs that are too many to bin keep a cell for each distinct row."""
    edges = _edges(rows, inputs) if rows.count > _MOST_BINS else None
    if edges is None:
        table = np.reshape([rows.values[column] for column in inputs], (-1, rows.count)).T
        first, index = distinct_rows(table)
        return Binned(Points({c: rows.values[c][first] for c in inputs}, len(first)), index)
    index = np.zeros(rows.count, np.intp)
    for column, own in edges.items():
        values = rows.values[column]
        index *= len(own) + 1
        index += Ranker(own).below(values) if rows.count > _GLIMPSE else own.searchsorted(values)
    if not (counts := np.bincount(index)).all():
        index = (np.cumsum(counts > 0) - 1)[index]
    means = {column: _means(index, rows.values[column]) for column in inputs}
    return Binned(Points(dict(means.items()), int(np.count_nonzero(counts))), index, is_coarse=True)


def drawn(count: int, most: int) -> Indices:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _edges(rows: Points, inputs: Sequence[Column]) -> Mapping[Column, Array] | None:
    """Where to cut each input: between its values if they are few. None if cells would be many."""
    glimpse = drawn(rows.count, _GLIMPSE)
    seen = {column: np.unique(rows.values[column][glimpse]) for column in inputs}
    # A rare level that the glimpse missed must not be averaged into its neighbour.
    seen = {c: np.unique(rows.values[c]) if len(v) <= _MOST_BINS else v for c, v in seen.items()}
    edges, room = {}, float(_MOST_CELLS)
    for done, column in enumerate(sorted(inputs, key=lambda column: len(seen[column]))):
        values = seen[column]
        bins = min(_MOST_BINS, int(room ** (1 / (len(inputs) - done))))
        cuts = (values[1:] + values[:-1]) / 2
        if len(values) > bins:
            # Whole numbers that are few may be the codes of levels, which have no mean.
            are_codes = column.levels or (len(values) <= _MOST_BINS and not np.any(values % 1))
            if bins < _FEWEST_BINS or are_codes:
                return None
            even = np.linspace(values[0], values[-1], bins // 2 + 1)[1:-1]
            places = np.linspace(0, len(cuts) - 1, bins // 2).astype(int)
            cuts = cuts[np.union1d(places, np.minimum(np.searchsorted(cuts, even), len(cuts) - 1))]
        edges[column], room = cuts, room / (len(cuts) + 1)
    return edges
