"""E(t) = exp(tA) and the Gramian W(t) = ∫₀ᵗ E(τ) Q E(τ)ᵀ dτ, at many times.

Van Loan's block exponential holds exp(−tAᵀ), which overflows for a stiff system. So it is taken
only within a step with |A|·step ≤ 1, and longer times are composed from doublings of that step.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array

# 1/24! is below the rounding of extended precision.
_TERMS = 24


class Flow:
    """A linear system's flow. Times are flat arrays, and results are (times, states, states)."""

    def __init__(self, rates: Array, noise: Array, duration: float) -> None:
        """A is `rates` and Q is `noise`. Most times are expected within `duration`."""
        self._rates, self._noise, self._duration = rates, noise, duration
        size = len(rates)
        self.generator: Array = np.block([[rates, noise], [np.zeros_like(rates), -rates.T]])
        norm = max(np.abs(rates).sum(axis=0).max(), np.abs(rates).sum(axis=1).max())
        # A power of two splits a time into steps and a remainder without rounding.
        self._step = 2.0 ** math.floor(math.log2(min(2 * duration, 1 / norm if norm else math.inf)))
        # Doubling magnifies rounding by |A|·t, which the extra digits absorb where there are any.
        generator = self.generator.astype(np.longdouble) * self._step
        terms: list[NDArray[Any]] = [np.eye(size, 2 * size, dtype=np.longdouble)]
        # Along a chain of integrators, the smallest entries start at a high power.
        while len(terms) < _TERMS + 2 * size and (term := terms[-1] @ generator).any():
            terms.append(term / len(terms))
        self._series = np.array(terms, dtype=float)
        whole = np.sum(terms[::-1], axis=0)
        self._doublings = {0: (whole[:, :size], whole[:, size:] @ whole[:, :size].T)}

    def transitions(self, times: Array) -> Array:
        return self._at(times, False)[0]

    def transitions_and_gramians(self, times: Array) -> tuple[Array, Array]:
        return self._at(times, True)

    @functools.cached_property
    def _reversed(self) -> "Flow":
        return Flow(-self._rates, -self._noise, self._duration)

    def _at(self, times: Array, with_gramian: bool) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            found = self._forward(np.maximum(times, 0.0), with_gramian)
            if (negative := times < 0).any():
                back = self._reversed._forward(-times[negative], with_gramian)
                found[0][negative], found[1][negative] = back
        return found

    def _forward(self, times: Array, with_gramian: bool) -> tuple[Array, Array]:
        size = len(self._rates)
        fraction, steps = np.modf(times / self._step)
        fraction[~np.isfinite(steps)], steps[~np.isfinite(steps)] = np.nan, 0
        powers = np.ones((len(self._series), len(times)))
        for k in range(1, len(powers)):
            np.multiply(powers[k - 1], fraction, out=powers[k])
        transition = np.tensordot(powers, self._series[:, :, :size], (0, 0))
        gramian = np.empty((len(times), 0, 0))
        if with_gramian:
            gramian = np.tensordot(powers, self._series[:, :, size:], (0, 0)) @ transition.swapaxes(
                1, 2
            )
        for level in range(math.frexp(steps.max(initial=0))[1]):
            half = np.floor(steps / 2)
            odd, steps = np.flatnonzero(steps > 2 * half), half
            leap, gathered = self._doubling(level)
            if with_gramian:
                moved = _times(_times(gramian[odd], leap.T).swapaxes(1, 2), leap.T)
                gramian[odd] = gathered + moved
            transition[odd] = _times(transition[odd], leap)
        return transition, gramian

    def _doubling(self, level: int) -> tuple[Array, Array]:
        """E and W after 2^level steps."""
        for known in range(len(self._doublings) - 1, level):
            leap, gathered = self._doublings[known]
            self._doublings[known + 1] = leap @ leap, gathered + leap @ gathered @ leap.T
        leap, gathered = self._doublings[level]
        return leap.astype(float), gathered.astype(float)


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix, as one product."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)
