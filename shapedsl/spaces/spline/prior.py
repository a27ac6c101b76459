"""A spline's prior: the covariance Σ of its coefficients, which makes k(x, y) = B(x)ᵀΣB(y).

Σ is a sum of terms, and a term is a Kronecker product with a factor for each argument.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from shapedsl.model.formulas import Array
from shapedsl.model.kernels import PriorTerm
from shapedsl.spaces.spline.basis import Axis, Basis

# Each coefficient has this share of the mean variance to itself. So Σ has full rank, and the
# square root of its condition number leaves a solver half of its digits.
FLOOR = 1e-13
# About what gives a rough factor a variance of one, as a written kernel has.
UNIT_MULTIPLE = 400.0


def warped(x: Array, warp: Sequence[float]) -> Array:
    """A sum of logarithms of the distance from some centres. With no `warp`, x itself."""
    logs = (
        np.sign(x - centre) * np.log1p(np.abs(x - centre) / scale)
        for centre, scale in zip(warp[::2], warp[1::2], strict=True)
    )
    return np.asarray(sum(logs)) if warp else x


class Ruler:
    """An axis as a warp measures it, from 0 at its first knot to 1 at its last.

    `steps[k − 1]` divides the differences that make the kth derivative's coefficients. With no
    warp these are exactly those of the spline.
    """

    def __init__(self, axis: Axis, warp: tuple[float, ...] = ()) -> None:
        self.axis, self.warp, degree = axis, warp, axis.degree
        knots, sites = warped(axis.padded, warp), warped(axis.sites, warp)
        self._knots, sites = ((own - knots[0]) / (knots[-1] - knots[0]) for own in (knots, sites))
        self.line, self.steps = sites - sites.mean(), [np.diff(sites)]
        for k in (2, 3):
            means = (self.steps[-1][1:] + self.steps[-1][:-1]) / 2
            if k <= degree:
                widths = self._knots[degree + 1 : len(knots) - k] - self._knots[k : axis.size]
                means = np.where(widths > 0, widths / (degree + 1 - k), means)
            self.steps.append(means)

    def derivative(self, coefficients: Array, order: int) -> Array:
        """The coefficients of a derivative along the warp, for each row of coefficients."""
        for steps in self.steps[:order]:
            coefficients = np.diff(coefficients) / steps
        return coefficients

    def factor(self, order: int, roughness: Sequence[float] = ()) -> Array:
        """F, with F·Fᵀ the covariance: a constant, a line, or noise integrated twice or thrice.

        The noise has its least-squares line taken out, and then its parabola, whose place is taken
        by one with a second derivative of variance one.
        """
        if order < 2:
            return (self.line if order else np.ones(self.axis.size))[:, None]
        if not len(steps := self.steps[order - 1]):
            return self._integrated(np.eye(len(self.steps[1])), 2)
        if self.axis.degree == order + 1:
            # The derivative is a broken line, whose square has this exact integral.
            shared = np.diag(np.diff(self._knots)[order + 1 : self.axis.size] / 6, 1)
            noise = lapack.dtrtri(lapack.dpotrf(np.diag(2 / 3 * steps) + shared)[0])[0]
        else:
            noise = np.diag(steps**-0.5)
        if len(roughness):
            along = np.linspace(0, len(roughness) - 1, len(steps))
            noise *= np.sqrt(np.interp(along, np.arange(len(roughness)), roughness))[:, None]
        rough = self._integrated(noise, order)
        if order == 2:
            return rough
        parabola = self._integrated(np.ones((len(steps) + 1, 1)), 2)
        return np.hstack([_without(parabola[:, 0], rough), parabola])

    def _integrated(self, values: Array, times: int) -> Array:
        for steps in reversed(self.steps[:times]):
            sums = np.zeros((len(values) + 1, values.shape[1]))
            np.add.accumulate(values * steps[:, None], out=sums[1:])
            values = sums - sums[len(sums) // 2]
        return _without(self.line, values - values.sum(axis=0) / len(values))


def factor_of(basis: Basis, prior: Sequence[PriorTerm]) -> Array:
    """F, with F·Fᵀ = Σ before its floor."""
    warps = {own for term in prior for own in enumerate(term.warps)}
    rulers = {(j, warp): Ruler(basis.axes[j], warp) for j, warp in warps}
    parts = []
    for term in prior:
        settings = zip(enumerate(term.warps), term.orders, term.roughness, strict=True)
        factors = (rulers[key].factor(order, roughness) for key, order, roughness in settings)
        parts.append(np.sqrt(term.multiple) * kronecker(factors))
    return np.hstack(parts)


def kronecker(factors: Iterable[Array]) -> Array:
    return reduce(lambda left, right: np.asarray(np.kron(left, right), float), factors)


def _without(direction: Array, columns: Array) -> Array:
    return columns - direction[:, None] * (direction @ columns / (direction @ direction))
