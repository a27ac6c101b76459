"""A sum's inputs: their knots, their bins, and the patterns of which their effects are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapedsl.functionals.arrays import Ranker
from shapedsl.model.formulas import Array, Column, Formula, Values, evaluate
from shapedsl.program.matrix import Indices
from shapedsl.spaces.spline.basis import Axis
from shapedsl.spaces.spline.knots import apart
from shapedsl.spaces.wide import living

# Up to so many rows, every distinct value is a bin of its own.
EXACT_ROWS = 10_000
_COARSE_BINS, _CORNER_SPANS = 16, 32
# Knots and bins are at equal steps of rank, blended with this share of position.
_POSITION = 0.25
# The widths, as shares of the ranks, of the patterns at each end.
_END_WIDTHS = (0.03, 0.1)


class Patterns(NamedTuple):
    """Functions of one input, as columns of `slots`, and as columns of their values in its `bins`.

    Each has a frequency, by which priors let its variance fall, or 0 if it is no wave. The first
    few may be `ends`, which let an end of the range rise or fall on its own, each over about
    that share of the rows.
    """

    axis: Axis | None
    slots: Array
    bins: Array
    frequencies: Array
    ends: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Labels:
    """Columns of labels. A bin is a place among the `keys`, which number their joint levels.

    Without keys there is one column, and a bin is a level. Two more bins hold gaps and the unseen.
    """

    columns: tuple[Column, ...]
    keys: Array | None = None

    @property
    def count(self) -> int:
        return len(self.columns[0].levels if self.keys is None else self.keys) + 2

    @property
    def coarse_starts(self) -> Indices:
        return np.arange(self.count)

    def codes(self, rows: Values) -> Indices:
        joint: Array = np.zeros(1)
        for column in self.columns:
            joint = joint * len(column.levels) + rows[column]
        if self.keys is None:
            return np.nan_to_num(joint, nan=self.count - 2).astype(np.intp)
        order = np.argsort(self.keys)
        near = order[np.searchsorted(self.keys[order], joint).clip(0, len(order) - 1)]
        return np.where(self.keys[near] == joint, near, self.count - 2)

    def patterns(self, shares: Array, is_centred: bool) -> Patterns:
        """One for each level that has a share of the rows. Two such need only their contrast."""
        seen = (np.arange(self.count) < self.count - 2) | (shares > 0)
        slots = np.eye(self.count)[:, seen]
        if is_centred:
            slots = (slots - shares @ slots) * seen[:, None]
            slots = slots[:, 1:] if seen.sum() <= 2 else slots
        return Patterns(None, slots, slots, np.ones(slots.shape[1]))


class Numbers:
    """A numeric input, cut into bins. The last bin holds its missing values."""

    def __init__(
        self,
        formula: Formula,
        sample: Array,
        reach: Sequence[float],
        spans: int,
        bins: int,
        order: int,
    ) -> None:
        """The knots `reach` to the points that constraints read, in derivatives of this `order`."""
        self.formula, self._order, present = formula, order, sample[~np.isnan(sample)]
        values, counts = np.unique(present if len(present) else 0.0, return_counts=True)
        self.is_constant, self.is_shaped = len(values) == 1, False
        # Ties count by their root, so that a heap of zeros does not take all the knots.
        ranks = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
        blend = (1 - _POSITION) * _shares(ranks) + _POSITION * _shares(values)
        steps = np.linspace(0, 1, min(spans, len(values) - 1) + 1)
        inner = np.interp(steps, blend, values)
        inner[[0, -1]] = values[[0, -1]]
        low, high = min([values[0], *reach]), max([values[-1], *reach])
        # An end span is stretched to a point that is near. A sliver of a span would have any slope.
        widths = np.diff(inner) if len(inner) > 1 else np.zeros(1)
        first, last = int(inner[0] - low < widths[0]), int(high - inner[-1] < widths[-1])
        knots = np.union1d(inner[first : len(inner) - last], [low, high])
        self.knots = apart(knots, order)
        if len(self.knots) < 2:
            self.is_constant, self.knots = (
                True,
                knots[[0, -1]] + (abs(knots[0]) or 1.0) * np.array([-1, 1]),
            )
        starts = np.arange(len(values))
        if len(sample) > EXACT_ROWS and len(values) > bins:
            starts = np.unique(np.searchsorted(blend, np.linspace(0, 1, bins + 1)[:-1]))
        self._ranker = Ranker(values[starts[1:]] / 2 + values[starts[1:] - 1] / 2)
        rises = (values - np.repeat(values[starts], np.diff(starts, append=len(values)))) * counts
        means = values[starts] + np.add.reduceat(rises, starts) / np.add.reduceat(counts, starts)
        self.middles, self.count = np.append(means, np.nan), len(means) + 1
        cuts = np.searchsorted(blend[starts], np.linspace(0, 1, _COARSE_BINS + 1)[:-1])
        self.coarse_starts: Indices = np.union1d(cuts, len(means))

    def codes(self, rows: Values) -> Indices:
        values = evaluate(self.formula, rows)
        if not (is_missing := np.isnan(values)).any():
            return self._ranker.below(values)
        return np.where(is_missing, self.count - 1, self._ranker.below(np.nan_to_num(values)))

    def halve(self, spans: Indices) -> bool:
        """Put a knot amid the bins of each of these spans. Gives whether any had room for one."""
        middles, before = self.middles[:-1], len(self.knots)
        first = np.searchsorted(middles, self.knots[spans], "right")
        last = np.searchsorted(middles, self.knots[spans + 1])
        inner = middles[((first + last) // 2)[last > first]]
        self.knots = apart(np.union1d(self.knots, inner), self._order)
        return len(self.knots) > before

    def divide(self, gaps: Indices, parts: int) -> bool:
        """Give each of these gaps between bins so many spans. Gives whether any knot is new.

        Under a constraint on curvature, a corner also needs short spans beside it.
        """
        before, shares = self.knots, np.linspace(0, 1, parts + 1)
        if self._order > 1:
            corner = np.arange(1, parts) / _CORNER_SPANS
            shares = np.union1d(shares, [corner, 1 - corner])
        for low, high in zip(self.middles[gaps], self.middles[gaps + 1], strict=True):
            is_near = np.abs(self.knots - (low + high) / 2) < (high - low) * (1 + 0.5 / parts) / 2
            is_near[[0, -1]] = False
            self.knots = np.union1d(self.knots[~is_near], np.interp(shares, (0, 1), (low, high)))
        self.knots = apart(self.knots, self._order)
        return not np.array_equal(before, self.knots)

    def axis(self, spans: int | None, degree: int) -> Axis:
        """On all the knots, or on so many spans between some of them."""
        last = len(self.knots) - 1
        kept = np.unique(np.round(np.linspace(0, last, (spans or last) + 1)).astype(int))
        return Axis(self.knots[kept], degree)

    def patterns(self, shares: Array, axis: Axis, is_main: bool) -> Patterns:
        """Waves along the ranks, centred over the rows that have the input, and then one for gaps.

        A main effect has lines and ends too. Elsewhere, a line takes the first wave's place.
        """
        along = np.interp(axis.sites, self.knots, self._ranks)
        frequencies = np.arange(1.0, axis.size)
        columns = np.cos(np.pi * np.outer(along, frequencies))
        if is_main:
            ends = [np.exp(-side / width) for side in (along, 1 - along) for width in _END_WIDTHS]
            others = np.column_stack([*ends, 2 * _shares(axis.sites), 2 * along])
            columns = np.hstack([others, columns])
            frequencies = np.append(np.zeros(others.shape[1]), frequencies)
        else:
            columns[:, 0] = 2.5 * along
        basis = _basis(axis, self.middles)
        means, gaps = shares @ basis[:, :-1] / (shares[:-1].sum() or 1.0), shares[-1]
        slots = np.vstack([columns - means @ columns, np.zeros(len(frequencies))])
        if self.is_constant:
            slots, frequencies = slots[:, :0], frequencies[:0]
        if 0 < gaps < 1:
            slots = np.column_stack([slots, np.append(np.full(axis.size, -gaps), 1 - gaps)])
            frequencies = np.append(frequencies, float(not is_main))
        return Patterns(
            axis,
            slots,
            basis @ slots,
            frequencies,
            _END_WIDTHS * 2 * (is_main and not self.is_constant),
        )

    def projected(self, fine: Patterns, shares: Array, axis: Axis) -> Patterns:
        """The patterns on other knots that are nearest: in the rows, and a little in between."""
        assert fine.axis is not None
        places = np.append(self.middles, sites := fine.axis.sites)
        roots = np.sqrt(np.append(shares + 1e-9, np.full(len(sites), 1e-5)))[:, None]
        basis, values = _basis(axis, places), _basis(fine.axis, places) @ fine.slots
        slots = np.asarray(np.linalg.lstsq(roots * basis, roots * values)[0], float)
        # The effect of a gap stays, and the rows that have the input keep their mean exactly.
        slots[:-1] -= (
            shares[:-1] @ (basis @ slots - values)[: self.count - 1] / (shares[:-1].sum() or 1)
        )
        slots[-1] = fine.slots[-1]
        return fine._replace(axis=axis, slots=slots, bins=basis[: self.count] @ slots)

    @property
    def _ranks(self) -> Array:
        """Each knot's place from 0 to 1: by its rank, but evenly in x among its neighbours.

        Ranks alone would give every curve the jitter of the sample.
        """
        widths = np.log(np.diff(self.knots))
        near = np.exp(-0.5 * (np.subtract.outer(*[np.arange(len(widths))] * 2) / 2) ** 2)
        steps = np.exp(np.clip(widths - near @ widths / near.sum(axis=1), -1, 1))
        return _shares(np.append(0, np.cumsum(steps)))


def _basis(axis: Axis, x: Array) -> Array:
    """The B-splines, and the slot for gaps, as (points, slots)."""
    basis, (places, weights) = np.zeros((len(x), axis.size + 1)), living(axis, x)
    basis[np.arange(len(x)), places] = weights
    return basis


def _shares(rising: Array) -> Array:
    return np.asarray((rising - rising[0]) / ((rising[-1] - rising[0]) or 1.0))


Input = Labels | Numbers
