"""Taylor models of weighted sums of functions, from their jets at and over each cell."""

import itertools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.balls import Balls, N
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.jets import Index
from shapedsl.verify.arithmetic.patches import Spans
from shapedsl.verify.arithmetic.polynomials import Polynomials
from shapedsl.verify.arithmetic.rounding import TINY, inflate

# Total degrees by the number of axes that vary, chosen to keep the count of terms moderate.
_DEGREES = (1, 16, 8, 6, 4)


Steps = Sequence[Index]


class TaylorTerms(Protocol):
    """Taylor coefficients by cell and summand, over whole cells or at their centres.

    A step is a multi-index of powers. Those with a zero coefficient may be left out.
    """

    def __call__(self, steps: Steps, kind: type[N], whole: bool) -> dict[Index, N]: ...


def steps_up_to(degree: int, moving: Sequence[bool]) -> list[Index]:
    powers = (range(degree + 1 if moves else 1) for moves in moving)
    return [step for step in itertools.product(*powers) if sum(step) <= degree]


def taylor_models(
    series: TaylorTerms,
    weights: Array,
    spans: Sequence[Spans],
    moving: Sequence[bool],
    accuracy: float,
) -> Polynomials:
    """Each summand is expanded to the degree that leaves the least remainder on each cell.

    By Lagrange's form, the remainder after degree q is at most the variation over the cell of the
    terms of degree q. So a summand with a kink falls back to a low degree there, by itself.
    """
    degree = _DEGREES[min(sum(moving), len(_DEGREES) - 1)]
    steps = steps_up_to(degree, moving)
    centre, whole = (series(steps, Interval, over) for over in (False, True))
    shape = (len(spans[0]), len(weights))
    monomials = _monomials(spans, [*whole])
    remainders = np.zeros((degree + 1, *shape))
    for step, term in whole.items():
        variation = (term - centre.get(step, 0.0)).magnitude()
        remainders[sum(step)] += variation * monomials[step].magnitude()[:, None] + TINY
    remainders[~np.logical_and.accumulate(np.isfinite(remainders))] = np.inf
    degrees = remainders.argmin(axis=0)
    remainder = inflate(remainders.min(axis=0) @ np.abs(weights) + TINY)

    def summed(terms: dict[Index, N], kind: type[N]) -> dict[Index, Interval]:
        factors = kind.of(weights)
        return {
            step: (term.where(degrees >= sum(step), 0.0) * factors).sum().intervals()
            * monomials[step]
            for step, term in terms.items()
            if step in monomials and sum(step) <= degrees.max()
        }

    sums = summed(centre, Interval)
    rounding = np.zeros((degree + 1, shape[0]))
    for step, term in sums.items():
        rounding[sum(step)] += term.hi - term.lo
    tails = np.cumsum(rounding[::-1], axis=0)
    if blurred := int((tails > np.maximum(accuracy, remainder)).any(axis=1).sum()):
        sums |= summed(series(steps_up_to(blurred - 1, moving), Balls, False), Balls)

    lo, hi = np.zeros((2, shape[0], *(np.max([*sums], axis=0) + 1)))
    for step, term in sums.items():
        lo[:, *step], hi[:, *step] = term.lo, term.hi
    return Polynomials.enclosing(Interval(lo, hi), remainder)


def _monomials(spans: Sequence[Spans], steps: list[Index]) -> dict[Index, Interval]:
    radii = [axis.radius(Interval) for axis in spans]
    found = {(0,) * len(spans): Interval.of(np.ones(len(spans[0])))}

    def monomial(step: Index) -> Interval:
        if step not in found:
            j = next(j for j, power in enumerate(step) if power)
            found[step] = monomial((*step[:j], step[j] - 1, *step[j + 1 :])) * radii[j]
        return found[step]

    return {step: monomial(step) for step in steps}
