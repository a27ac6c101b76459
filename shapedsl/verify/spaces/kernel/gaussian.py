"""Expansions in a Gaussian kernel, which factors into a Hermite function for each axis.

With u = (x − y)/ℓ, the derivative ∂ₓᵐ ∂_yⁿ exp(−u²/2) is (−1)ᵐ ℓ⁻ᵐ⁻ⁿ Heₘ₊ₙ(u) exp(−u²/2).
"""

import math
from collections.abc import Hashable

import numpy as np

from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Gaussian
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials
from shapedsl.verify.arithmetic.balls import whole_power
from shapedsl.verify.arithmetic.intervals import centred_product
from shapedsl.verify.arithmetic.polynomials import leading_block
from shapedsl.verify.arithmetic.rounding import TINY, exp_bounds, inflate
from shapedsl.verify.arithmetic.tensors import Doubled, sum_of_products
from shapedsl.verify.spaces.kernel.summand import Summand

# Cramér's inequality: |Heₙ(u)|·exp(−u²/2) ≤ 1.0865·√(n!)·exp(−u²/4).
_CRAMER = 1.09
_MOST_POWERS = 40
# On a cell that reaches further than this many bandwidths from its centre, no series is tried.
_LONGEST_REACH = 1.5
_ENTRIES_AT_ONCE = 250_000
_SPANS_KEPT = 256


class GaussianSummand(Summand):
    """A sum of Gaussians, enclosed through tables of Hermite functions."""

    kernel: Gaussian

    def __post_init__(self) -> None:
        widths = map(number, self.kernel.bandwidth or ())
        self.bandwidths = dict(zip(self.axes, widths, strict=True))
        self._rows: dict[Hashable, Doubled] = {}

    def values(self, points: Patches, order: Index, kind: type[N]) -> N:
        weights, found = self._weights(order, kind), []
        for chunk in points.chunks(_ENTRIES_AT_ONCE // len(self.coefficients)):
            if len(self.bandwidths) == 1:
                found.append(self._one_axis(chunk, order, 1, weights)[:, 0])
                continue
            product = weights
            for axis in self.bandwidths:
                table = self._factor(chunk, axis, order[axis], 1, kind)
                product = product * table[chunk.spans[axis].distinct[1], 0]
            found.append(product.sum())
        return kind.concatenate(found)

    def models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        bound = self._bound(patches, order)
        sizes = [1] * len(order)
        shares, growth = np.zeros(len(patches)), np.ones(len(patches))
        for axis in self.bandwidths:
            if not patches.spans[axis].is_flat:
                sizes[axis], share = self._cut(patches, axis, order, bound, accuracy / len(order))
                shares, growth = shares + share, growth * (1 + share)
        if len(self.bandwidths) == 1:
            found = self._line_models(patches, order, max(sizes), accuracy)
        else:
            found = self._tensor_models(patches, order, sizes, accuracy)
        # Each factor errs by its share of its bound, and Π(1 + share) − 1 ≤ Σ share · Π(1 + share).
        found = Polynomials(found.coefficients.reshape(-1, *sizes), found.error)
        return found.widened(inflate(bound * shares * growth)).or_within(bound)

    def _line_models(
        self, patches: Patches, order: Index, size: int, accuracy: float
    ) -> Polynomials:
        (axis,) = self.bandwidths
        series = self._one_axis(patches, order, size, self._weights(order, Interval))
        stretches = self._stretches(patches, axis, size, Interval)[patches.spans[axis].distinct[1]]
        if block := leading_block(series * stretches, accuracy):
            precise = self._one_axis(patches, order, block, self._weights(order, Balls))
            series = series.replaced((slice(None), slice(block)), precise.intervals())
        return Polynomials.enclosing(series * stretches if size > 1 else series)

    def _tensor_models(
        self, patches: Patches, order: Index, sizes: list[int], accuracy: float
    ) -> Polynomials:
        axes = sorted(self.bandwidths)
        places = [patches.spans[axis].distinct[1] for axis in axes]
        tables = [
            self._factor(patches, j, order[j], sizes[j], Interval)
            * self._stretches(patches, j, sizes[j], Interval)[:, :, None]
            for j in axes
        ]
        tables[0] = tables[0] * self._weights(order, Interval)

        def precise(block: int) -> list[Doubled]:
            found = [self._precise_table(patches, j, order[j], min(block, sizes[j])) for j in axes]
            found[0] = found[0] * Doubled.of(self._weights(order, Balls))
            return [table[rows] for table, rows in zip(found, places, strict=True)]

        by_cell = [table[rows] for table, rows in zip(tables, places, strict=True)]
        return sum_of_products(by_cell, precise, accuracy)

    def _precise_table(self, patches: Patches, axis: int, order: int, size: int) -> Doubled:
        """One axis's Taylor coefficients by distinct span, power and centre."""
        counts = np.arange(size)[:, None] + self.orders[:, axis] + order
        spans, needed, tables = patches.spans[axis].distinct[0], int(counts.max()) + 1, []
        if len(self._rows) > _SPANS_KEPT:
            self._rows.clear()
        for i, middle in enumerate(spans.centre_from(np.zeros(1), Balls).entries.flat):
            key = axis, middle.mid().man_exp(), middle.rad().man_exp()
            if key not in self._rows or len(self._rows[key].head) < needed:
                u = spans[i : i + 1].centre_from(self.centres[:, axis], Balls)[0]
                # Other derivatives of the same function will want a little more.
                rows = _hermite_rows(u / self.bandwidths[axis], [], needed + 2)
                self._rows[key] = Doubled.of(Balls.stack(rows))
            tables.append(self._rows[key][counts, np.arange(counts.shape[1])])
        stretches = Doubled.of(self._stretches(patches, axis, size, Balls))
        return Doubled.stack(tables) * stretches[:, :, None]

    def _weights(self, order: Index, kind: type[N]) -> N:
        weights = kind.of(self.coefficients * (-1) ** sum(order))
        for axis, bandwidth in self.bandwidths.items():
            counts = self.orders[:, axis] + order[axis]
            if counts.any():
                powers = [whole_power(kind.of(bandwidth), n) for n in range(counts.max() + 1)]
                weights = weights / kind.stack(powers)[counts]
        return weights

    def _bound(self, patches: Patches, order: Index) -> Array:
        """A bound on the derivative over each cell, term by term."""
        decay = np.ones((len(patches), len(self.coefficients)))
        for axis, bandwidth in self.bandwidths.items():
            spans, places = patches.spans[axis].distinct
            centres = self.centres[:, axis]
            key = ("decay", axis, bandwidth, centres.tobytes())
            if key not in patches.memo:
                exponent = ((spans.cover[:, None] - centres) / bandwidth).square() * -0.25
                patches.memo[key] = np.maximum(exp_bounds(exponent.hi)[1], 1e-60)
            counts = (self.orders[:, axis] + order[axis]).tolist()
            peaks = _CRAMER * np.sqrt([float(math.factorial(n)) for n in counts])
            decay = decay * patches.memo[key][places] * peaks + TINY
        return inflate(decay @ self._weights(order, Interval).magnitude() + TINY)

    def _cut(
        self, patches: Patches, axis: int, order: Index, bound: Array, accuracy: float
    ) -> tuple[int, Array]:
        """How many powers of an axis to keep, and the rest's greatest share of the bound."""
        reach = (patches.spans[axis].radius(Interval) / self.bandwidths[axis]).magnitude()
        highest = order[axis] + int(self.orders[:, axis].max())
        powers = np.arange(1, _MOST_POWERS + 1)
        shares = np.cumprod(reach[:, None] * (np.sqrt(highest + powers) / powers), axis=1)
        enough = (shares * bound[:, None] <= accuracy) | (reach > _LONGEST_REACH)[:, None]
        size = min(int((~enough.all(axis=0)).sum()) + 1, _MOST_POWERS)
        return size, inflate(shares[:, size - 1] + TINY)

    def _hermite(self, patches: Patches, axis: int, count: int, kind: type[N]) -> list[N]:
        """Heₙ(u)·exp(−u²/2) by distinct span and centre, for each n below `count`."""
        centres, bandwidth = self.centres[:, axis], self.bandwidths[axis]
        key = ("hermite", axis, bandwidth, centres.tobytes(), kind)
        if key not in patches.memo:
            u = patches.spans[axis].distinct[0].centre_from(centres, kind) / bandwidth
            patches.memo[key] = u, []
        u, rows = patches.memo[key]
        return _hermite_rows(u, rows, count)

    def _stretches(self, patches: Patches, axis: int, size: int, kind: type[N]) -> N:
        """(−radius/ℓ)ᵏ/k! by distinct span and k, for k below `size`."""
        key = ("stretch", axis, self.bandwidths[axis], kind)
        if key not in patches.memo:
            reach = -patches.spans[axis].distinct[0].radius(kind) / self.bandwidths[axis]
            patches.memo[key] = reach, [kind.of(np.ones(reach.shape))]
        reach, rows = patches.memo[key]
        for k in range(len(rows), size):
            rows.append(rows[-1] * reach / k)
        return kind.stack(rows[:size]).rearranged(np.transpose)

    def _one_axis(self, patches: Patches, order: Index, size: int, weights: N) -> N:
        """Derivatives in u by cell. Tables are multiplied whole, to keep their matrix form."""
        (axis,), kind = self.bandwidths, type(weights)
        own, first = self.orders[:, axis], order[axis]
        tables = self._hermite(patches, axis, first + int(own.max()) + size, kind)
        sums = []
        for n in sorted(set(own.tolist())):
            column, rows = weights.where(own == n, 0.0)[:, None], slice(first + n, first + n + size)
            if issubclass(kind, Balls):
                sums.append(kind.stack([table @ column for table in tables[rows]]))
            else:
                middle, radius = self._centred(patches, axis, tables)
                sums.append(centred_product(middle[rows], radius[rows], column))
        series = sum(sums[1:], sums[0])[:, :, 0].rearranged(np.transpose)
        return series[patches.spans[axis].distinct[1]]

    def _centred(self, patches: Patches, axis: int, tables: list[Interval]) -> tuple[Array, Array]:
        """The Hermite tables as middles and radii, which a family's members share."""
        key = ("centred", axis, self.bandwidths[axis], self.centres[:, axis].tobytes())
        if key not in patches.memo or len(patches.memo[key][0]) < len(tables):
            patches.memo[key] = Interval.stack(tables).middle_and_radius()
        middle, radius = patches.memo[key]
        return middle, radius

    def _factor(self, patches: Patches, axis: int, order: int, size: int, kind: type[N]) -> N:
        """One axis's derivatives by distinct span, power and centre."""
        counts = np.arange(size)[:, None] + self.orders[:, axis] + order
        table = kind.stack(self._hermite(patches, axis, int(counts.max()) + 1, kind))
        every_span, every_centre = np.arange(table.shape[1]), np.arange(counts.shape[1])
        return table[counts, every_span[:, None, None], every_centre]


def _hermite_rows(u: N, rows: list[N], count: int) -> list[N]:
    """Extend a list of Heₙ(u)·exp(−u²/2) as needed, and give its first `count` entries."""
    if not rows:
        rows.append((u.square() * -0.5).exp())
    for n in range(len(rows), count):
        rows.append(u * rows[-1] - rows[-2] * (n - 1) if n > 1 else u * rows[0])
    return rows[:count]
