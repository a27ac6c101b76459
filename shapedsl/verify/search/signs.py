"""The sign of a sum of piecewise polynomials on boxes, decided with no tolerance.

Bernstein coefficients in doubles settle nearly every cell. Rationals settle those on which rounding
hides a sign. Along a single axis they always can, even where the sum only touches zero.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from flint import fmpq, fmpq_poly

from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Argument, Array, number
from shapedsl.verify.arithmetic.formulas import exact_fraction
from shapedsl.verify.arithmetic.nets import Entries, Net, Numbers, nearest_double
from shapedsl.verify.limits import EXPANSION_COST, Budget
from shapedsl.verify.regions.cells import Cells, edges_between, grid
from shapedsl.verify.search.goals import Finding
from shapedsl.verify.spaces.interface import PiecewisePolynomial

# A margin may fall short of the least value by this share, after so many cuts along each axis.
_MARGIN_SLACK, _POLISH = 0.02, 2
# A least value under this share of the largest is a contact, whose margin is of no interest.
_CONTACT = 1e-6
_COST, _RATIONAL_COST = 8, 4 * EXPANSION_COST
_UNDECIDED = Finding(-math.inf, obstacle="it comes too close to zero for its sign to be decided")


class Piecewise(Protocol):
    """A function of some axes that is a polynomial on each of its cells."""

    @property
    def axes(self) -> tuple[Argument, ...]: ...

    def cells(self, lower: Array, upper: Array) -> Cells: ...

    def bernstein(self, cells: Cells, numbers: Numbers) -> Net: ...


@dataclass(frozen=True)
class Sum:
    """constant + Σ factor · evaluation, where a coordinate is one of the `axes` or a number."""

    terms: Sequence[tuple[PiecewisePolynomial, Evaluation, float]]
    constant: float
    axes: tuple[Argument, ...]

    def negated(self) -> "Sum":
        return Sum([(f, atom, -c) for f, atom, c in self.terms], -self.constant, self.axes)

    def images(self, atom: Evaluation, points: Array) -> Array:
        if atom.point == self.axes:
            return points
        found = np.empty((len(points), len(atom.point)))
        for j, x in enumerate(atom.point):
            found[:, j] = points[:, self.axes.index(x)] if isinstance(x, Argument) else number(x)
        return found

    def cells(self, lower: Array, upper: Array) -> Cells:
        """A box, cut at every breakpoint. It is flat along an axis that nothing reads."""
        edges = []
        for axis, low, high in zip(self.axes, lower.tolist(), upper.tolist(), strict=True):
            read = [f.breakpoints(a.point.index(axis)) for f, a, _ in self.terms if axis in a.point]
            edges.append(edges_between(low, high if read else low, np.concatenate([[], *read])))
        return Cells(grid([own[:-1] for own in edges]), grid([own[1:] for own in edges]))

    def bernstein(self, cells: Cells, numbers: Numbers) -> Net:
        """By axis, and then by cell."""
        nets = []
        for function, atom, factor in self.terms:
            lower, upper = (self.images(atom, own) for own in (cells.lower, cells.upper))
            net = function.bernstein(lower, upper, atom.order, numbers)
            if not any(atom.order) and (level := function.expansion.constant):
                net = net + Net.of(level, numbers)
            nets.append(self._along_axes(net, atom).times(factor))
        total = Net.total(nets or [Net.of(np.zeros([1] * len(self.axes) + [len(cells)]), numbers)])
        return total + Net.of(self.constant, numbers) if self.constant else total

    def _along_axes(self, net: Net, atom: Evaluation) -> Net:
        if atom.point == self.axes:
            return net
        fed = [atom.point.index(axis) for axis in self.axes if axis in atom.point]
        shape = net.values.shape
        sizes = [shape[atom.point.index(x)] if x in atom.point else 1 for x in self.axes]
        order = [*fed, *(j for j in range(len(shape)) if j not in fed)]
        return net.rearranged(lambda own: own.transpose(order).reshape(*sizes, shape[-1]))


def sign_on(total: Piecewise, boxes: Cells, budget: Budget, polish: int = _POLISH) -> Finding:
    """A lower bound of zero or more, or a point where the sum is negative, or neither."""
    first = map(total.cells, boxes.lower, boxes.upper)
    waiting = deque((chunk, 0) for cells in first for chunk in cells.chunks())
    lower, least, largest = math.inf, math.inf, 0.0
    while waiting:
        cells, depth = waiting.popleft()
        if not budget.spend(_COST * len(cells)):
            return Finding(-math.inf, obstacle=budget.excuse)
        net = total.bernstein(cells, float)
        bounds = net.intervals()
        corners = _corners(bounds.hi)
        if (lowest := np.fmin.reduce(corners, axis=None)) < 0:
            return _at_corner(total, cells, np.where(corners < 0, corners, 0.0), float(lowest))
        lows, highs = (own.reshape(-1, len(cells)) for own in (bounds.lo, bounds.hi))
        least, largest, lows = min(least, lowest), max(largest, highs.max()), lows.min(axis=0)
        moving = [axis for axis, size in enumerate(net.values.shape[:-1]) if size > 1]
        polishing = depth < polish * len(moving) and least > _CONTACT * largest
        polishing = polishing and max(net.values.shape[:-1]) > 2
        is_open = ~(lows >= (1 - _MARGIN_SLACK) * least * polishing)
        lower = min(lower, float(lows.min(where=~is_open, initial=math.inf)))
        if not is_open.any():
            continue
        axes = _most_bent(net.values)
        # Smaller cells help only where a coefficient is surely too low.
        is_hidden = is_open & ~(lows >= 0) & ~(highs.min(axis=0) < 0)
        if len(moving) < 2 and not polishing:
            is_hidden = is_open
        if is_hidden.any():
            rows = np.flatnonzero(is_hidden)
            if not budget.spend(_RATIONAL_COST * len(rows)):
                return Finding(-math.inf, obstacle=budget.excuse)
            exact = total.bernstein(cells[rows], fmpq).values
            if (lowest := (corners := _corners(exact)).min()) < 0:
                return _at_corner(total, cells[rows], corners, lowest)
            lower, is_open[rows] = 0.0, (exact < 0).reshape(-1, len(rows)).any(axis=0)
            axes[rows] = _most_bent(exact)
            for k, row in enumerate(rows.tolist() if len(moving) < 2 else ()):
                if is_open[row] and (dip := _dip(exact[..., k].ravel().tolist())):
                    return _at_share(total, cells[row : row + 1], *dip)
                is_open[row] = False
        if is_open.any():
            finer, stuck = _cut(cells[is_open], axes[is_open], 4 if len(moving) > 1 else 16)
            if len(moving) > 1 and not polishing and stuck:
                return _UNDECIDED
            waiting += ((chunk, depth + 1) for chunk in finer.chunks())
    return Finding(lower)


def _corners(coefficients: Entries) -> Entries:
    """Those that are values. Along an axis with a single one, it stands for the lower end."""
    return coefficients[tuple(slice(None, None, max(n - 1, 1)) for n in coefficients.shape[:-1])]


def _most_bent(coefficients: Entries) -> Entries:
    """For each cell, the axis along which a cut gains most."""
    count = coefficients.shape[-1]
    bends = [
        abs(np.diff(coefficients, 2, axis)).reshape(-1, count).max(axis=0, initial=-1)
        for axis in range(coefficients.ndim - 1)
    ]
    return np.asarray(np.argmax(bends, axis=0))


def _cut(cells: Cells, axes: Entries, count: int) -> tuple[Cells, bool]:
    """Each in up to `count` pieces along its axis, and whether one was too narrow for that."""
    rows = np.arange(len(cells))
    low, high = cells.lower[rows, axes, None], cells.upper[rows, axes, None]
    edges = np.minimum(low + (high - low) * (np.arange(count + 1) / count), high)
    edges[:, :1], edges[:, -1:] = low, high
    kept = edges[:, :-1] < edges[:, 1:]
    kept[:, 0] |= ~kept.any(axis=1)
    parents, steps = np.nonzero(kept)
    finer, along = cells[parents], (np.arange(len(parents)), axes[parents])
    finer.lower[along], finer.upper[along] = edges[parents, steps], edges[parents, steps + 1]
    return finer, bool((kept.sum(axis=1) < 2).any())


def _dip(coefficients: list[fmpq]) -> tuple[fmpq, fmpq] | None:
    """A point of [0, 1] where a polynomial in Bernstein form is negative, and its value there.

    Without its square factors it has the same sign and only simple roots, so halving ends.
    """
    t, degree = fmpq_poly([0, 1]), len(coefficients) - 1
    terms = (
        c * math.comb(degree, i) * t**i * (1 - t) ** (degree - i)
        for i, c in enumerate(coefficients)
    )
    whole = sum(terms, fmpq_poly())
    content, factors = whole.factor_squarefree()
    odd = math.prod((own for own, power in factors if power % 2), start=fmpq_poly([content]))
    size, powers = odd.degree(), odd.coeffs()
    first = [
        sum(fmpq(math.comb(i, k), math.comb(size, k)) * powers[k] for k in range(i + 1))
        for i in range(size + 1)
    ]
    waiting = [(min(first), fmpq(0), fmpq(1), first)]
    while waiting[0][0] < 0:
        _, start, end, row = heapq.heappop(waiting)
        if (value := whole(middle := (start + end) / 2)) < 0:
            return middle, value
        left, right = list[fmpq](), list[fmpq]()
        while row:
            left, right = [*left, row[0]], [row[-1], *right]
            row = [(a + b) / 2 for a, b in itertools.pairwise(row)]
        heapq.heappush(waiting, (min(left), start, middle, left))
        heapq.heappush(waiting, (min(right), middle, end, right))
    return None


def _at_corner(total: Piecewise, cells: Cells, corners: Entries, value: float | fmpq) -> Finding:
    *ends, row = np.unravel_index(corners.argmin(), corners.shape)
    return _failure(total, np.where(ends, cells.upper[row], cells.lower[row]).tolist(), value)


def _at_share(total: Piecewise, cell: Cells, share: fmpq, value: fmpq) -> Finding:
    """The witness is the double nearest to it."""
    ends = (map(exact_fraction, own[0].tolist()) for own in (cell.lower, cell.upper))
    point = [nearest_double(low + share * (high - low)) for low, high in zip(*ends, strict=True)]
    return _failure(total, point, value)


def _failure(total: Piecewise, point: list[float], value: float | fmpq) -> Finding:
    """An amount may be too small for a double to hold."""
    amount = -value if isinstance(value, float) else math.nextafter(nearest_double(-value), 0)
    witness = {axis.name: x for axis, x in zip(total.axes, point, strict=True)}
    return Finding(-math.inf, -max(amount, math.ulp(0)), witness, amount=amount)
