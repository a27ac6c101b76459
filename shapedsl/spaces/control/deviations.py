"""The most that a quadratic cost falls when a linear system deviates, by Riccati's recursion."""

import math
from dataclasses import dataclass

import numpy as np

from shapedsl.model.formulas import Array

# On each step, a slope is a polynomial with this many terms.
POWERS = 4
_SERIES_TERMS = 14
# In units of the cost's size: a curvature that is none, and a slope that is the solver's noise.
_FLAT, _NOISE = 1e-10, 1e-6


@dataclass(frozen=True, eq=False)
class DeviationCost:
    """The cost of a deviation z = (x, u) with x′ = Ax + Bu, from any start.

    On each step between `times` it is ∫ zᵀ·curvatures·z + slopes·z, where `slopes` holds
    (steps, outputs, `POWERS`) coefficients in the share of the step that has passed. At each time
    it gains xᵀ·point_curvatures·x + point_slopes·x.
    """

    rates: Array
    gains: Array
    times: Array
    curvatures: Array
    slopes: Array
    point_curvatures: Array
    point_slopes: Array

    @property
    def is_coercive(self) -> bool:
        """Whether every combination of the controls has a cost on every step."""
        own = self.curvatures[:, len(self.rates) :, len(self.rates) :]
        sizes = np.sqrt(np.abs(np.diagonal(own, axis1=1, axis2=2)))
        if not (np.isfinite(own).all() and (sizes > 0).all()):
            return False
        return bool((np.linalg.eigvalsh(own / sizes[:, None] / sizes[..., None]) > _FLAT).all())

    def falls(self, state_sizes: Array, cost_size: float) -> Array:
        """How far the least cost is below zero, step by step. The first has the start's share."""
        size = len(self.rates)
        unit = np.eye(size + POWERS)
        # The cost to go is a quadratic form in (x, 1), kept without its constant.
        value, falls = np.zeros_like(unit), np.zeros(len(self.times) - 1)
        leaps, spreads, costs = self._steps()
        for k in range(len(falls), -1, -1):
            if k < len(falls):
                held = np.linalg.solve(unit + value @ spreads[k], value)
                value = costs[k] + leaps[k].T @ held @ leaps[k]
                value = (value + value.T) / 2
                falls[k] = -value[size, size]
            value[size:, size:] = value[size + 1 :] = value[:, size + 1 :] = 0
            value[:size, :size] += self.point_curvatures[k]
            value[:size, size] += self.point_slopes[k] / 2
            value[size, :size] += self.point_slopes[k] / 2
        if not np.isfinite(value).all():
            return np.full(len(falls), np.inf)
        form = value[:size, :size] * np.outer(state_sizes, state_sizes) / cost_size
        bends, directions = np.linalg.eigh(form)
        tilts = directions.T @ (value[:size, size] * state_sizes / cost_size)
        bent = bends > _FLAT
        if (np.abs(tilts[~bent]) > _NOISE).any():
            return np.full(len(falls), np.inf)
        falls[0] += cost_size * np.sum(tilts[bent] ** 2 / bends[bent])
        return falls

    def _steps(self) -> tuple[Array, Array, Array]:
        """E, W and Q of each step, which takes a cost to go P to Q + Eᵀ(I + PW)⁻¹PE.

        They are composed by doubling from a short step, so that no exponential grows.
        """
        generator, size = self._hamiltonians(), len(self.rates)
        count = size + POWERS
        # The spectral radius of the entries' sizes does not depend on the states' units.
        own = np.r_[:size, count : count + size]
        radius = np.abs(np.linalg.eigvals(np.abs(generator[:, own][:, :, own]))).max()
        doublings = 2 + math.ceil(math.log2(max(radius, 1.0)))
        generator /= 2.0**doublings
        flow = identity = np.eye(2 * count)
        for k in range(_SERIES_TERMS, 0, -1):
            flow = identity + generator @ flow / k
        inverse = np.linalg.inv(flow[:, count:, count:])
        leap = inverse.swapaxes(1, 2)
        spread, cost = -flow[:, :count, count:] @ inverse, -inverse @ flow[:, count:, :count]
        for _ in range(doublings):
            inverse = np.linalg.inv(np.eye(count) + spread @ cost)
            across, carried = leap.swapaxes(1, 2), inverse @ leap
            spread = spread + leap @ inverse @ spread @ across
            leap, cost = leap @ carried, cost + across @ cost @ carried
        return np.asarray(leap, float), spread, cost

    def _hamiltonians(self) -> Array:
        """In each step's own time, for the states followed by the powers of that time."""
        size, widths = len(self.rates), np.diff(self.times)[:, None, None]
        count, steps = size + POWERS, len(widths)
        rates, costs = np.zeros((2, steps, count, count))
        rates[:, :size, :size] = self.rates * widths
        rates[:, size:, size:] = np.diag(np.arange(1.0, POWERS), -1)
        costs[:, :size, :size] = self.curvatures[:, :size, :size]
        costs[:, :size, size:] = self.slopes[:, :size] / 2
        costs[:, size:, :size] = self.slopes[:, :size].swapaxes(1, 2) / 2
        gains = np.vstack([self.gains, np.zeros((POWERS, self.gains.shape[1]))])
        cross = np.concatenate([self.curvatures[:, size:, :size], self.slopes[:, size:] / 2], 2)
        inverse = np.linalg.inv(self.curvatures[:, size:, size:])
        rates -= widths * gains @ inverse @ cross
        costs = widths * (costs - cross.swapaxes(1, 2) @ inverse @ cross)
        noise = widths * gains @ inverse @ gains.T
        return np.block([[rates, -noise], [-costs, -rates.swapaxes(1, 2)]])
