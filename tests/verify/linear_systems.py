"""The oracle's trajectories, summed section by section from the LQ kernel's definition.

With E(t) = exp(tA), W(t) = ∫₀ᵗ E·BBᵀ·Eᵀ, times counted from the start and m = min(s, t):
K(s, t) = E(s)·S²·E(t)ᵀ + E(s − m)·W(m)·E(t − m)ᵀ. It runs on long doubles or on mpmath numbers.

S is the identity, unless a working norm gives the start's spreads. With its feedback F and its
controls' spreads R, A − BF stands for A and BR for B, and the control is R times what drives that
system, less Fx.
"""

import functools
import math
from dataclasses import replace

import mpmath as mp
import numpy as np

from shapedsl.model.formulas import Number, number
from shapedsl.model.kernels import WorkingNorm


def _flow(rates, times, forcing=None):
    """E, and W if there is a forcing, for each time: a short series, then doubling."""
    precise = times.dtype == object
    reach = float(np.abs(rates).sum() * max(times.max(), 0))
    doublings = max(0, math.ceil(math.log2(reach + 1e-300)) + (8 if precise else 3))
    step = (times / 2**doublings)[:, None, None]
    flow = term = np.eye(len(rates), dtype=int) + step * 0
    gramian = piece = None if forcing is None else forcing * step
    for k in range(1, 14):
        term = term @ rates * step / k
        flow = flow + term
        if forcing is not None:
            piece = (rates @ piece + piece @ rates.T) * step / (k + 1)
            gramian = gramian + piece
    for _ in range(doublings):
        if forcing is not None:
            gramian = gramian + flow @ gramian @ flow.swapaxes(1, 2)
        flow = flow @ flow
    return flow, gramian


def _table(rows, real):
    return np.array([[real(entry) for entry in row] for row in rows])


def _norm(system, real):
    """F, and the diagonals of S and R."""
    states, controls, norm = len(system.states), len(system.controls), system.working_norm
    norm = norm or WorkingNorm(((0.0,) * states,) * controls, (1.0,) * states, (1.0,) * controls)
    spreads = (_table([row], real)[0] for row in (norm.start_spreads, norm.control_spreads))
    return _table(norm.feedback, real).reshape(controls, states), *spreads


def _matrices(system, real):
    rates, gains = (_table(m, lambda a: real(number(a))) for m in (system.rates, system.gains))
    feedback, _, control_spreads = _norm(system, real)
    return rates - gains @ feedback, gains * control_spreads


@functools.lru_cache(maxsize=1024)
def _precise_flow(system, time, with_gramian, _precision):
    rates, gains = _matrices(system, mp.mpf)
    return _flow(rates, np.array([time]), gains @ gains.T if with_gramian else None)


def _flows(system, times, with_gramians):
    """mpmath is slow, and every output asks for the same times."""
    if times.dtype == object:
        found = [_precise_flow(system, time, with_gramians, mp.mp.prec) for time in times]
        return [np.concatenate([pair[k] for pair in found]) for k in range(1 + with_gramians)]
    rates, gains = _matrices(system, np.longdouble)
    return _flow(rates, times, gains @ gains.T if with_gramians else None)


def _with_integrals(expansion):
    """The same trajectory, with the controls' two integrals written out as states."""
    system = expansion.kernel
    n, m = len(system.states), len(system.controls)
    feedback, starts, spreads = _norm(system, float)
    rates, gains = np.zeros((n + 2 * m, n + 2 * m)), np.zeros((n + 2 * m, m))
    rates[:n, :n], gains[:n] = (_table(own, number) for own in (system.rates, system.gains))
    for j in range(m):
        gains[n + j, j] = rates[n + m + j, n + j] = 1
    norm = WorkingNorm.of(
        np.hstack([feedback, np.zeros((m, 2 * m))]), np.append(starts, [0] * 2 * m), spreads
    )
    rates, gains = (
        tuple(tuple(map(Number, row)) for row in own.tolist()) for own in (rates, gains)
    )
    states = (*system.states, *map(str, range(2 * m)))
    longer = replace(system, states=states, rates=rates, gains=gains, working_norm=norm)
    centres = expansion.centres - [0, m] * (expansion.centres[:, 1:] >= n)
    return replace(expansion, kernel=longer, centres=centres)


def outputs(expansion, times, output, real):
    """A state or a control at each time. `real` makes numbers of the wanted precision."""
    system = expansion.kernel
    if (expansion.centres[:, 1] >= len(system.states)).any():
        later = output + 2 * len(system.controls) * (output >= len(system.states))
        return outputs(_with_integrals(expansion), times, later, real)

    def array(values):
        return np.array([real(value) for value in values])

    rates, gains = _matrices(system, real)
    feedback, start_spreads, control_spreads = _norm(system, real)
    count, start = len(rates), real(number(system.start))
    now, centres = array(times) - start, array(expansion.centres[:, 0].tolist()) - start
    flows, gramians = _flows(system, np.concatenate([now, centres]), True)
    total = now * 0
    for j, state in enumerate(expansion.centres[:, 1].astype(int)):
        between, own = _flows(system, abs(now - centres[j]), False)[0], len(now) + j
        before = now < centres[j]
        early = (gramians[: len(now)] * between[:, None, state]).sum(axis=2)
        late = between @ gramians[own][:, state]
        free = flows[: len(now)] @ (start_spreads**2 * flows[own][state])
        states = free + np.where(before[:, None], early, late)
        if output >= count:
            last = (now == centres[j]) & (expansion.centres[j, 0] == number(system.end))
            drive = np.where(before | last, between[:, state] @ gains[:, output - count], 0)
            section = drive * control_spreads[output - count] - states @ feedback[output - count]
        else:
            section = states[:, output]
        total = total + section * real(float(expansion.coefficients[j]))
    return total
