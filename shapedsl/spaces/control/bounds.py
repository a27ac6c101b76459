"""Bounds on a linear system's representers over intervals of time.

They are computed in floating point with an allowance for rounding. They size the solver's
margins; the proof does not rest on them.
"""

import numpy as np

from shapedsl.enclosures import Interval
from shapedsl.model.formulas import Array
from shapedsl.spaces.control.systems import Outputs, System, applied

# Relative to the terms that a value is summed from.
_ROUNDING = 1e-12


def branch_bounds(
    system: System,
    order: int,
    times: Interval,
    outputs: Outputs,
    centres: Array,
    seeds: Array,
    before: bool,
) -> Interval:
    """A derivative of each representer, over times that all lie before its centre, or all after."""
    if not system.readers(order).any():
        return Interval.point(np.zeros(len(outputs)))
    size, side = system.size, np.full(len(outputs), before)
    widths = times.upper - times.lower
    growth = system.growth(widths)
    ends = [system.phases(end, centres, seeds, side) for end in (times.lower, times.upper)]
    reader = system.readers(0)[outputs]

    def derivatives(count: int) -> list[tuple[Array, Array]]:
        power = np.linalg.matrix_power(system.flow.generator, count).T
        return [(phase @ power, _ROUNDING * sizes @ np.abs(power)) for phase, sizes in ends]

    def largest(count: int) -> Array:
        """A phase's derivative is a phase: its costate is carried back, and its state forward."""
        first, last = (np.abs(phase) + error for phase, error in derivatives(count))
        costate = applied(growth.swapaxes(1, 2), last[:, size:])
        state = applied(growth, first[:, :size] + widths[:, None] * costate @ np.abs(system.noise))
        return (1 + _ROUNDING) * _read(np.abs(reader), np.hstack([state, costate]))

    first, last = (
        Interval.point(_read(reader, phase)) + _around_zero(_read(np.abs(reader), error))
        for phase, error in derivatives(order)
    )
    sag = _around_zero(widths**2 / 8 * largest(order + 2))
    return (first.hull(last) + sag).intersect(_around_zero(largest(order)))


def diagonal_bounds(system: System, starts: Array, stops: Array, states: Outputs) -> Interval:
    """P's diagonal, by P(a + τ) = E(τ) P(a) E(τ)ᵀ + W(τ), where W only grows."""
    widths, each = stops - starts, np.arange(len(states))
    deviations = np.sqrt(np.abs(np.diagonal(system.diagonal(starts), axis1=1, axis2=2)))
    carried = applied(system.growth(widths), deviations)[each, states]
    gained, least = (
        system.flow.transitions_and_gramians(times)[1][each, states, states]
        for times in (widths, starts - system.start)
    )
    return Interval((1 - _ROUNDING) * least, (1 + _ROUNDING) * (carried**2 + gained))


def _read(readers: Array, phases: Array) -> Array:
    return np.asarray(np.einsum("ki,ki->k", readers, phases))


def _around_zero(radius: Array) -> Interval:
    return Interval(-radius, radius)
