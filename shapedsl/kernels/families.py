"""The derivatives of the Gaussian and Matérn profiles, by recurrences that need no SymPy."""

import functools
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Protocol, TypeAlias

from shapedsl.kernels.polynomials import RADIUS, Derived, Quotient, coordinates
from shapedsl.model.formulas import Formula, Number, apply

# Coefficients by exponent, which may be negative. None is zero.
Powers: TypeAlias = Mapping[int, Fraction]

# The scaled distances past which exp(−t²/2) and exp(−r) underflow to zero.
GAUSSIAN_REACH = 40.0
MATERN_REACH = 750.0

_T = coordinates("t", 1)[0]
_BELL = apply("exp", apply("mul", Number(-0.5), apply("pow", _T, Number(2.0))))
_DECAY = apply("exp", apply("neg", RADIUS))


class SmoothDerivatives(Protocol):
    """The derivatives of a smooth leaf."""

    is_stationary: bool

    def derivative(self, order: tuple[int, ...], /) -> Derived:
        """`order` counts the derivatives in each coordinate of a, then of b."""


class RadialDerivatives(Protocol):
    """The derivatives of a profile φ(r), whose first odd Taylor term has degree `kink`."""

    kink: int

    def derivative(self, order: int, /) -> Derived: ...

    def factor(self, order: int, steps: int, /) -> Quotient:
        """r^(2·steps − order) · ((1/r) d/dr)^steps φ, with the powers of r cancelled."""


class GaussianFamily:
    """The derivatives of exp(−t²/2)."""

    is_stationary = True

    def derivative(self, order: tuple[int, ...]) -> Derived:
        return _gaussian_derivative(*order)


class MaternFamily:
    """The derivatives of the Matérn profile with ν = p + 1/2."""

    def __init__(self, p: int) -> None:
        self._p, self.kink = p, 2 * p + 1

    def derivative(self, order: int) -> Derived:
        return _matern_derivative(self._p, order)

    def factor(self, order: int, steps: int) -> Quotient:
        return _matern_factor(self._p, order, steps)


@functools.cache
def gaussian_powers(order: int) -> Powers:
    """The polynomial beside exp(−t²/2) in its derivative."""
    return _differentiated(gaussian_powers(order - 1), 1) if order else {0: Fraction(1)}


@functools.cache
def matern_powers(p: int, order: int) -> Powers:
    """The polynomial beside exp(−r) in the profile's derivative."""
    if order:
        return _differentiated(matern_powers(p, order - 1), 0)
    return {k: Fraction(math.comb(p, k) * 2**k, math.perm(2 * p, k)) for k in range(p + 1)}


@functools.cache
def radial_powers(p: int, steps: int) -> Powers:
    """What stands beside exp(−r) in ((1/r) d/dr)^steps of the profile. All have one sign."""
    if not steps:
        return matern_powers(p, 0)
    return {k - 1: c for k, c in _differentiated(radial_powers(p, steps - 1), 0).items()}


def _differentiated(powers: Powers, decay: int) -> Powers:
    """P′ − t^decay · P."""
    result = {k - 1: k * c for k, c in powers.items()}
    for k, c in powers.items():
        result[k + decay] = result.get(k + decay, 0) - c
    return {k: c for k, c in result.items() if c}


def _derived(powers: Powers, variable: Formula, exponential: Formula, shift: int = 0) -> Derived:
    terms = [((k + shift, 1), float(c)) for k, c in powers.items()]
    return Derived((variable, exponential), terms)


@functools.cache
def _gaussian_derivative(first: int, second: int) -> Derived:
    powers = gaussian_powers(first + second)
    return _derived({k: -c if second % 2 else c for k, c in powers.items()}, _T, _BELL)


@functools.cache
def _matern_derivative(p: int, order: int) -> Derived:
    return _derived(matern_powers(p, order), RADIUS, _DECAY)


@functools.cache
def _matern_factor(p: int, order: int, steps: int) -> Quotient:
    powers, shift = radial_powers(p, steps), 2 * steps - order
    # A negative power is left only past the kink, where the derivative is unbounded.
    power = max(0, -min(powers) - shift)
    return Quotient(_derived(powers, RADIUS, _DECAY, shift + power), power, None)
