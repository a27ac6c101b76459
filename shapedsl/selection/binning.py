"""A table's rows gathered into few cells of like inputs, so that the choice costs little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.arrays import Ranker, distinct_rows
from shapedsl.functionals.sites import Points
from shapedsl.model.formulas import Array, Column
from shapedsl.program.cone_program import Indices

_MOST_CELLS = 3000
_MOST_BINS, _FEWEST_BINS = 768, 32
_GLIMPSE = 20_000


@dataclass(frozen=True, eq=False)
class Binned:
    """The `rows` in use, the inputs of each of the `cells`, and each row's cell."""

    rows: Points
    cells: Points
    index: Indices
    is_coarse: bool = False


def binned(rows: Points, inputs: Sequence[Column], may_sample: bool) -> Binned:
    """Inputs that are too many to bin keep a cell for each row, or for those of a seeded sample."""
    edges = _edges(rows, inputs) if rows.count > _MOST_BINS else None
    if edges is None:
        rows = sampled(rows, _MOST_CELLS) if may_sample else rows
        table = np.reshape([rows.values[column] for column in inputs], (-1, rows.count)).T
        first, index = distinct_rows(table)
        return Binned(rows, Points({c: rows.values[c][first] for c in inputs}, len(first)), index)
    index = np.zeros(rows.count, np.intp)
    for column, own in edges.items():
        values = rows.values[column]
        index *= len(own) + 1
        index += Ranker(own).below(values) if rows.count > _GLIMPSE else own.searchsorted(values)
    counts = np.bincount(index)
    if not counts.all():
        index, counts = (np.cumsum(counts > 0) - 1)[index], counts[counts > 0]
    first = np.empty(len(counts), np.intp)
    first[index] = np.arange(rows.count)
    # Measured from one of its rows, a cell of equal values keeps that value exactly.
    anchors = {column: rows.values[column][first] for column in inputs}
    means = {
        column: anchor + np.bincount(index, rows.values[column] - anchor[index]) / counts
        for column, anchor in anchors.items()
    }
    return Binned(rows, Points(dict(means.items()), len(counts)), index, is_coarse=True)


def drawn(count: int, most: int) -> Indices:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def sampled(rows: Points, most: int) -> Points:
    if rows.count <= most:
        return rows
    kept = drawn(rows.count, most)
    return Points({name: values[kept] for name, values in rows.values.items()}, most)


def _edges(rows: Points, inputs: Sequence[Column]) -> Mapping[Column, Array] | None:
    """Where to cut each input: between its values if they are few. None if cells would be many."""
    glimpse = sampled(rows, _GLIMPSE)
    seen = {column: np.unique(glimpse.values[column]) for column in inputs}
    # A rare level that the glimpse missed must not be averaged into its neighbour.
    seen = {c: np.unique(rows.values[c]) if len(v) <= _MOST_BINS else v for c, v in seen.items()}
    edges, room = {}, float(_MOST_CELLS)
    for done, column in enumerate(sorted(inputs, key=lambda column: len(seen[column]))):
        values = seen[column]
        bins = min(_MOST_BINS, int(room ** (1 / (len(inputs) - done))))
        cuts = (values[1:] + values[:-1]) / 2
        if len(values) > bins:
            # Whole numbers that are few may be the codes of levels, which have no mean.
            if bins < _FEWEST_BINS or (len(values) <= _MOST_BINS and not np.any(values % 1)):
                return None
            even = np.linspace(values[0], values[-1], bins // 2 + 1)[1:-1]
            places = np.linspace(0, len(cuts) - 1, bins // 2).astype(int)
            cuts = cuts[np.union1d(places, np.minimum(np.searchsorted(cuts, even), len(cuts) - 1))]
        edges[column], room = cuts, room / (len(cuts) + 1)
    return edges
