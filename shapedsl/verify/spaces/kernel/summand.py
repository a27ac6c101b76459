"""An expansion in any one kernel, from its jets at every pair of a cell and a centre."""

import operator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials
from shapedsl.verify.arithmetic.balls import rational
from shapedsl.verify.arithmetic.intervals import Mask
from shapedsl.verify.arithmetic.jets import Truncation, factorial
from shapedsl.verify.arithmetic.taylor import Steps, taylor_models
from shapedsl.verify.spaces.kernel.pairs import Pairs, Seams

_PAIRS_AT_ONCE = 12_000


@dataclass(eq=False)
class Summand:
    """The sum Σⱼ coefficients[j] · ∂_y^orders[j] k(x, centres[j]), for a kernel that reads `axes`.

    Callers ask only for derivatives that exist, along those axes, and apply the `factor`
    themselves. Subclasses enclose some kernels faster.
    """

    kernel: Kernel
    factor: Balls
    axes: tuple[int, ...]
    centres: Array
    orders: NDArray[np.int64]
    coefficients: Array
    seams: Seams

    def __post_init__(self) -> None:
        """Where a subclass prepares its tables."""

    @cached_property
    def groups(self) -> dict[Index, Mask]:
        """Each order, with the terms that have it."""
        orders = np.unique(self.orders, axis=0)
        return {tuple(own.tolist()): (self.orders == own).all(axis=1) for own in orders}

    def values(self, points: Patches, order: Index, kind: type[N]) -> N:
        """Enclose a derivative at points."""
        zero, found = (0,) * len(order), []
        for chunk in points.chunks(4 * _PAIRS_AT_ONCE // len(self.coefficients)):
            total = kind.of(np.zeros(len(chunk)))
            for own, rows in self.groups.items():
                sections = self._series(chunk, order, own, [zero], kind, False)[zero]
                total = total + (sections * self.coefficients[rows]).sum()
            found.append(total)
        return kind.concatenate(found)

    def plain_values(self, points: Patches, order: Index) -> Interval:
        """Values from a sum over the terms in doubles, which cancels as a prediction does."""
        return self.values(points, order, Interval)

    def models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        """Enclose a derivative on boxes."""
        moving = [j in self.axes and not s.is_flat for j, s in enumerate(patches.spans)]
        found = []
        for chunk in patches.chunks(_PAIRS_AT_ONCE // len(self.coefficients)):
            groups = []
            for own, rows in self.groups.items():
                series, weights = partial(self._series, chunk, order, own), self.coefficients[rows]
                groups.append(taylor_models(series, weights, chunk.spans, moving, accuracy))
            found.append(sum(groups[1:], groups[0]))
        return Polynomials.concatenate(found)

    def _series(
        self, at: Patches, order: Index, own: Index, steps: Steps, kind: type[N], whole: bool
    ) -> dict[Index, N]:
        """Taylor coefficients of ∂ₓ^order ∂_y^own k(x, centre), for the terms of order `own`."""
        indices = {step: tuple(map(operator.add, order, step)) + own for step in steps}
        truncation, terms = Truncation(indices.values()), {}
        centres = self.centres[self.groups[own]]
        jet = Pairs(at.spans, centres, whole, truncation, kind, self.seams).jet(self.kernel)
        for step, index in indices.items():
            if index in jet.terms or not any(step):
                factor, term = factorial(index) // factorial(step), jet.term(index)
                terms[step] = term if factor == 1 else term * rational(factor, kind)
        # A derivative means nothing where the kernel itself is undefined.
        if truncation.rising and not (defined := jet.value.intervals().is_finite()).all():
            return {step: term.where(defined, np.nan) for step, term in terms.items()}
        return terms
