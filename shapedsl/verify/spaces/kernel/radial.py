"""Jets of a kernel φ(r) of several axes that is smooth in r, but not in r², at r = 0."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar

import numpy as np

from shapedsl.model.formulas import Array, Formula
from shapedsl.model.kernels import Matern
from shapedsl.verify.arithmetic import Balls, Index, Interval, N
from shapedsl.verify.arithmetic.balls import rational, whole_power
from shapedsl.verify.arithmetic.jets import Jet, Truncation, factorial
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, inflate, up
from shapedsl.verify.spaces.kernel.branches import branch, one_axis_jet


class RadialProfile(ABC):
    """A function φ of the distance, whose odd derivatives at 0 vanish through `smoothness`."""

    smoothness: int
    # The ratio of the least to the greatest r² on a cell below which the series at 0 is tried too.
    closeness: ClassVar[float]

    @abstractmethod
    def of(self, radius: Jet[N]) -> Jet[N]:
        """φ(radius)."""

    def in_square(self, square: N, degree: int) -> list[N]:
        """The Taylor coefficients of s ↦ φ(√s)."""
        jet = self.of(Jet.line(Truncation([(degree,)]), square, {0: 1.0}).power(0.5))
        return [jet.term((k,)) for k in range(degree + 1)]


class FormulaProfile(RadialProfile):
    """The profile of a user's kernel."""

    closeness = 0.95

    def __init__(self, formula: Formula, smoothness: int) -> None:
        self.formula, self.smoothness = branch(formula, 1), smoothness

    def of(self, radius: Jet[N]) -> Jet[N]:
        return one_axis_jet(self.formula, radius, radius, radius)


class MaternProfile(RadialProfile):
    """The profile P(r)·exp(−r) of a Matérn kernel."""

    closeness = 0.5

    def __init__(self, degree: int) -> None:
        self.degree, self.smoothness = degree, 2 * degree

    def of(self, radius: Jet[N]) -> Jet[N]:
        coefficients = [rational(c, radius.kind) for c in matern_polynomial(self.degree)]
        return _horner(coefficients, radius) * (-radius).exp()

    def in_square(self, square: N, degree: int) -> list[N]:
        # The closed form has terms of one sign, so it loses nothing near r = 0.
        kind, radius = type(square), square.sqrt()
        powers = {0: (-radius).exp()}
        for power in range(1, self.degree + 1):
            powers[power] = powers[power - 1] * radius
        for power in range(-1, min(2 * (self.degree - degree), 0), -1):
            powers[power] = powers[power + 1] / radius
        found = []
        for k in range(degree + 1):
            terms = [powers[n] * rational(c, kind) for n, c in matern_in_square(self.degree, k)]
            found.append(sum(terms[1:], terms[0]))
        return found


def matern_degree(kernel: Matern) -> int:
    """The m of ν = m + 1/2. The kernel has 2m continuous derivatives."""
    return int(kernel.nu or 0)


@cache
def matern_polynomial(degree: int, derivative: int = 0) -> tuple[Fraction, ...]:
    """The coefficients of P, rising, where P(z)·exp(−z) is a derivative of the kernel for z > 0."""
    if derivative:
        lower = (*matern_polynomial(degree, derivative - 1), Fraction(0))
        return tuple((i + 1) * lower[i + 1] - lower[i] for i in range(degree + 1))
    return tuple(
        Fraction(math.comb(degree, i) * 2**i, math.perm(2 * degree, i)) for i in range(degree + 1)
    )


@cache
def matern_in_square(degree: int, k: int) -> tuple[tuple[int, Fraction], ...]:
    """The k-th Taylor coefficient of s ↦ φ(√s) is exp(−r)·Σ c·rⁿ over these (n, c)."""
    if k == 0:
        return tuple(enumerate(matern_polynomial(degree)))
    found: dict[int, Fraction] = {}
    for n, c in matern_in_square(degree, k - 1):
        found[n - 2] = found.get(n - 2, Fraction(0)) + c * n / (2 * k)
        found[n - 1] = found.get(n - 1, Fraction(0)) - c / (2 * k)
    return tuple((n, c) for n, c in found.items() if c)


def radial_jet(profile: RadialProfile, offsets: Sequence[Jet[N]]) -> Jet[N]:
    """φ(|offsets|), where each variable enters at most one offset, and linearly."""
    squares = [offset.square() for offset in offsets]
    square = sum(squares[1:], squares[0])
    square = square.with_value(square.value.nonnegative())
    far = _compose(profile.in_square(square.value, square.truncation.degree), square)
    size = square.value.intervals()
    close = size.lo <= size.hi * profile.closeness
    if not close.any():
        return far

    def spread(term: N) -> N:
        return term.rearranged(lambda entries: np.broadcast_to(entries, close.shape))

    def narrower(whole: N, near: N) -> N:
        own, other = spread(whole)[close].intervals(), near.intervals()
        keep = (own.hi - own.lo <= other.hi - other.lo) | ~other.is_finite()
        return spread(whole).replaced(close, spread(whole)[close].where(keep, near))

    near = _near_origin(profile, square.map(lambda term: spread(term)[close]), offsets)
    return Jet(far.truncation, far.terms | {i: narrower(far.term(i), t) for i, t in near.items()})


def _compose(series: Sequence[N], inner: Jet[N]) -> Jet[N]:
    """Σ series[k]·(inner − its value)ᵏ."""
    truncation = inner.truncation
    steps = {index: term for index, term in inner.terms.items() if any(index)}
    if issubclass(inner.kind, Balls):
        return Jet(truncation, _substitute(series, steps, truncation, 0.0))

    # Intervals are slow here, so plain doubles run three times: on the midpoints, on their sizes,
    # and on the greatest sizes. The gap between the last two bounds the effect of the radii.
    def versions(term: Interval) -> Array:
        middle, radius = term.middle_and_radius()
        stacked = np.stack([middle, np.abs(middle), up(np.abs(middle) + radius)])
        return stacked.reshape(3, *(middle.shape or (1, 1)))

    plain = {index: versions(term.intervals()) for index, term in steps.items()}
    underflow = np.array([0.0, 0.0, TINY])[:, None, None]
    found = _substitute(
        [versions(term.intervals()) for term in series], plain, truncation, underflow
    )
    rounding = 3 * (truncation.degree * (len(steps) + 2) + 1) * EPSILON
    terms = {
        index: inner.kind.of(Interval.around(middle, inflate(high - low + high * rounding)))
        for index, (middle, low, high) in found.items()
    }
    return Jet(truncation, terms)


def _substitute(
    series: Sequence[Any], steps: Mapping[Index, Any], truncation: Truncation, start: Any
) -> dict[Index, Any]:
    """Horner's rule in a jet with no constant term. Each sum of products begins at `start`."""
    terms = {truncation.zero: series[truncation.degree]}
    for k in range(truncation.degree - 1, -1, -1):
        following = {truncation.zero: series[k]}
        for index, known in terms.items():
            for step, factor in steps.items():
                target = tuple(map(operator.add, index, step))
                if sum(target) <= truncation.degree - k and target in truncation.kept:
                    following[target] = known * factor + following.get(target, start)
        terms = following
    return terms


def _horner(coefficients: Sequence[N], variable: Jet[N]) -> Jet[N]:
    total = variable.constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * variable + variable.constant(coefficient)
    return total


def _near_origin(
    profile: RadialProfile, square: Jet[N], offsets: Sequence[Jet[N]]
) -> dict[Index, N]:
    """The terms through degree M = smoothness + 1, from φ = an even polynomial + O(r^M).

    The M-th derivative is only bounded, not continuous, which is enough for a remainder.
    """
    kind, rough = square.kind, profile.smoothness + 1
    line = Truncation([(rough,)])
    series = profile.of(Jet.line(line, kind.of(0.0), {0: 1.0}))
    even = _horner([series.term((k,)) for k in range(0, rough, 2)], square)
    radius = Interval.of(square.value.intervals().nonnegative().sqrt().hi)
    reach = Interval(np.zeros_like(radius.hi), radius.hi)
    bound = Interval.of(profile.of(Jet.line(line, reach, {0: 1.0})).term((rough,)).magnitude())
    slopes = {
        index.index(1): abs(term.intervals())
        for offset in offsets
        for index, term in offset.terms.items()
        if any(index)
    }
    terms = {}
    for index in (square.truncation.zero, *square.truncation.rising):
        degree = sum(index)
        if degree > rough or any(power and j not in slopes for j, power in enumerate(index)):
            continue
        # By Banach's theorem, no mixed derivative exceeds the largest along a single direction.
        orderings = math.factorial(degree) // factorial(index)
        error = bound * rational(majorant(rough)[degree] * orderings, Interval)
        error = error * whole_power(radius, rough - degree)
        for j, slope in slopes.items():
            error = error * whole_power(slope, index[j])
        terms[index] = even.term(index) + kind.of(Interval(-error.hi, error.hi))
    return terms


@cache
def majorant(power: int) -> list[Fraction]:
    """Bounds on the Taylor coefficients in t of a remainder O(r^power), at r = |e + t·v|.

    For unit vectors, |e + t·v| = Σ tⁿ (Pₙ₋₂ − Pₙ)/(2n − 1) in Legendre polynomials of −e·v, so
    its coefficients are at most 1, 1, 1/2 and then 2/(2n − 1).
    """
    length = [Fraction(1), Fraction(1), Fraction(1, 2)]
    length += [Fraction(2, 2 * n - 1) for n in range(3, power + 1)]
    product = [Fraction(n == 0) for n in range(power + 1)]
    for _ in range(power):
        product = [
            sum((product[i] * length[n - i] for i in range(n + 1)), Fraction(0))
            for n in range(power + 1)
        ]
    return product
