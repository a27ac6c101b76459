"""Gaussian and Matérn derivatives on arrays, with one exponential for all orders and axes."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from shapedsl.kernels import families
from shapedsl.kernels.interface import Order
from shapedsl.kernels.nodes import pairings
from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import Gaussian, Kernel, KernelSum, Matern, ScaledKernel

# A number and an array, whose product is a derivative. The array may be shared: never write to it.
Scaled: TypeAlias = tuple[float, Array]
# For an axis, a fresh array of x − y.
Differences: TypeAlias = Callable[[int], Array]

# Distances are raised to this before dividing by them. No term moves by more than its size.
_LEAST_DISTANCE = 1e-18
# Up to this p, the least distance's negative powers do not overflow.
_SMOOTHEST_DIVIDED = 8


class Direct(ABC):
    """An addend of a kernel: `weight` times a function of (x − y)/scales along `axes`."""

    reach: float

    def __init__(self, weight: float, axes: tuple[int, ...], scales: Sequence[float]) -> None:
        self._weight, self.axes, self._scales = weight, axes, scales

    def covers(self, order: Order) -> bool:
        return True

    def derivatives(
        self,
        orders: Sequence[Order],
        differences: Differences,
        sides: Differences | None,
        spans: Sequence[float] | None,
    ) -> Iterator[Scaled | None]:
        """In x; None is an exact zero. `spans` bound |x − y|, and `sides` gives side − y."""
        offsets = []
        for axis, scale in zip(self.axes, self._scales, strict=True):
            offset = differences(axis)
            offset /= scale
            # Far out, a polynomial factor would overflow and turn the zero into NaN.
            if spans is None or not spans[axis] <= self.reach * scale:
                np.minimum(np.maximum(offset, -self.reach, out=offset), self.reach, out=offset)
            offsets.append(offset)
        derive = self._prepare(offsets, sides)
        for order in orders:
            own = tuple(order[axis] for axis in self.axes)
            if sum(own) < sum(order):
                yield None
                continue
            factor, values = derive(own)
            for scale, count in zip(self._scales, own, strict=True):
                if count:
                    factor *= np.float64(scale) ** -count
            yield self._weight * factor, values

    @abstractmethod
    def _prepare(
        self, offsets: Sequence[Array], sides: Differences | None
    ) -> Callable[[Order], Scaled]:
        """Do the work that all orders share."""


class _Gaussian(Direct):
    """A Gaussian addend, whose derivatives are Hermite functions."""

    reach = families.GAUSSIAN_REACH

    def _prepare(
        self, offsets: Sequence[Array], sides: Differences | None
    ) -> Callable[[Order], Scaled]:
        squares = [offset * offset for offset in offsets]
        bell = functools.reduce(np.add, squares) * -0.5
        np.exp(bell, out=bell)

        def derive(order: Order) -> Scaled:
            values = bell
            for offset, square, count in zip(offsets, squares, order, strict=True):
                if count > 1:
                    polynomial = _monic(_hermite(count), square)
                    values = np.multiply(polynomial, values, out=polynomial)
                if count % 2:
                    values = np.multiply(values, offset, out=None if values is bell else values)
            return (-1.0) ** sum(order), values

        return derive


class _Matern(Direct):
    """A Matérn addend, with ν = p + 1/2."""

    reach = families.MATERN_REACH

    def __init__(
        self, weight: float, axes: tuple[int, ...], scales: Sequence[float], p: int
    ) -> None:
        super().__init__(weight, axes, scales)
        self._p = p


class _MaternOnLine(_Matern):
    """A Matérn addend of one axis."""

    def _prepare(
        self, offsets: Sequence[Array], sides: Differences | None
    ) -> Callable[[Order], Scaled]:
        (offset,) = offsets
        distance = np.abs(offset)
        decay = _decay(distance)

        def derive(order: Order) -> Scaled:
            (count,) = order
            lowest, lead, rest = _line_polynomial(self._p, count)
            if count <= 2 * self._p:
                # An odd derivative's factor r, with its sign, is the offset.
                values = _times(rest, distance, decay)
                return lead, values * offset if lowest else values
            sign, r, own = np.sign(offset), distance, decay
            if sides is not None:
                chosen = np.sign(sides(self.axes[0]))
                sign = np.where(chosen == 0, sign, chosen)
                r = sign * offset
                own = _decay(r)
            values = _times(rest, r, own)
            return lead, values * sign if count % 2 else values

        return derive


class _MaternInSpace(_Matern):
    """A Matérn addend of several axes."""

    def covers(self, order: Order) -> bool:
        most = 2 * self._p if self._p <= _SMOOTHEST_DIVIDED else self._p
        return sum(order[axis] for axis in self.axes) <= most

    def _prepare(
        self, offsets: Sequence[Array], sides: Differences | None
    ) -> Callable[[Order], Scaled]:
        distance = offsets[0] * offsets[0]
        for offset in offsets[1:]:
            distance += offset * offset
        np.sqrt(distance, out=distance)
        decay = _decay(distance)
        known: dict[int, Scaled] = {}

        def radial(steps: int) -> Scaled:
            if steps not in known:
                lowest, lead, rest = _radial_polynomial(self._p, steps)
                values = _times(rest, distance, decay)
                if lowest:
                    values = values / np.maximum(distance, _LEAST_DISTANCE) ** -lowest
                known[steps] = lead, values
            return known[steps]

        def terms(order: Order) -> Iterator[Scaled]:
            for paired in itertools.product(*(range(n // 2 + 1) for n in order)):
                lead, values = radial(sum(order) - sum(paired))
                for offset, n, j in zip(offsets, order, paired, strict=True):
                    for _ in range(n - 2 * j):
                        values = values * offset
                yield lead * math.prod(map(pairings, order, paired)), values

        return lambda order: total(list(terms(order)))


def direct_parts(kernel: Kernel, weight: float = 1.0) -> list[Direct] | None:
    """The addends, if the kernel is a sum of multiples of Gaussian and Matérn kernels."""
    match kernel:
        case ScaledKernel(factor, inner):
            return direct_parts(inner, weight * number(factor))
        case KernelSum(parts):
            found = [direct_parts(part, weight) for part in parts]
            return [d for part in found for d in part or ()] if all(found) else None
        case Gaussian(axes, tuple(bandwidth)):
            return [_Gaussian(weight, axes, [*map(number, bandwidth)])]
        case Matern(axes, tuple(bandwidth), nu) if nu is not None:
            scales = [number(width) / math.sqrt(2 * nu) for width in bandwidth]
            kind = _MaternOnLine if len(axes) == 1 else _MaternInSpace
            return [kind(weight, axes, scales, int(nu))]
    return None


def total(terms: Sequence[Scaled]) -> Scaled:
    if len(terms) == 1:
        return terms[0]
    result = terms[0][0] * terms[0][1]
    for factor, values in terms[1:]:
        result += factor * values
    return 1.0, result


def _decay(distance: Array) -> Array:
    decay = np.negative(distance)
    return np.exp(decay, out=decay)


def _monic(rest: Sequence[float], at: Array) -> Array:
    """The polynomial with leading coefficient one, then `rest`, by Horner's rule."""
    result = at + rest[0]
    for coefficient in rest[1:]:
        result *= at
        result += coefficient
    return result


def _times(rest: Sequence[float], at: Array, decay: Array) -> Array:
    if not rest:
        return decay
    result = _monic(rest, at)
    result *= decay
    return result


def _normalized(powers: families.Powers, step: int = 1) -> tuple[int, float, tuple[float, ...]]:
    """The lowest exponent, the leading coefficient, and the others as multiples of that."""
    lowest, highest = min(powers), max(powers)
    falling = range(highest - step, lowest - 1, -step)
    lead = powers[highest]
    return lowest, float(lead), tuple(float(powers.get(k, 0) / lead) for k in falling)


@functools.cache
def _hermite(order: int) -> tuple[float, ...]:
    return _normalized(families.gaussian_powers(order), 2)[2]


@functools.cache
def _line_polynomial(p: int, order: int) -> tuple[int, float, tuple[float, ...]]:
    return _normalized(families.matern_powers(p, order))


@functools.cache
def _radial_polynomial(p: int, steps: int) -> tuple[int, float, tuple[float, ...]]:
    return _normalized(families.radial_powers(p, steps))
