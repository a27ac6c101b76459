"""A tolerance on curvature that follows the pieces, for those that are far narrower than the range.

On a narrow piece, rounding the coefficients bends a straight line sharply, but turns it by next to
nothing. So the slope may go the wrong way by a share of itself, over all the pieces together.
"""

from dataclasses import dataclass

import numpy as np

from shapedsl.model.formulas import Argument, Array
from shapedsl.verify.arithmetic.nets import Net, Numbers
from shapedsl.verify.limits import RELATIVE_TOLERANCE
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.search.signs import Sum


@dataclass(frozen=True)
class Eased:
    """A sum plus the usual `tolerance`, or plus what a cell allows if that is more."""

    total: Sum
    tolerance: float

    @property
    def axes(self) -> tuple[Argument, ...]:
        return self.total.axes

    def cells(self, lower: Array, upper: Array) -> Cells:
        return self.total.cells(lower, upper)

    def bernstein(self, cells: Cells, numbers: Numbers) -> Net:
        allowed = np.zeros(len(cells))
        for function, atom, factor in self.total.terms:
            lower, upper = (self.total.images(atom, own) for own in (cells.lower, cells.upper))
            for axis in (j for j, count in enumerate(atom.order) if count > 1):
                order = tuple(count - (j == axis) for j, count in enumerate(atom.order))
                slopes = function.bernstein(lower, upper, order, float).intervals()
                slopes = slopes.rearranged(lambda ends: ends.reshape(-1, len(cells)))
                least = np.maximum(slopes.lo.min(axis=0), -slopes.hi.max(axis=0))
                edges = np.unique(function.landmarks[:, axis])
                widths = np.diff(edges)[np.searchsorted(edges[1:-1], lower[:, axis], "right")]
                widths = np.maximum(widths, (upper - lower)[:, axis])
                allowed += abs(factor) * np.maximum(least, 0) / (widths * len(edges))
        allowed = np.maximum(RELATIVE_TOLERANCE * np.nan_to_num(allowed, posinf=0), self.tolerance)
        return self.total.bernstein(cells, numbers) + Net.of(allowed, numbers)
