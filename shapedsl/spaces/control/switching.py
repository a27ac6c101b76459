"""The most that a cost falls when controls deviate within limits, by Pontryagin's principle.

A convex cost lies above its tangent, and the costate turns the tangent into a slope on each control
at each time. So the best deviation is found instant by instant, by a linear program.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shapedsl.functionals.cells import gauss_rule
from shapedsl.model.clock import seconds_left
from shapedsl.model.formulas import Array
from shapedsl.spaces.control.deviations import POWERS, DeviationCost
from shapedsl.spaces.control.systems import System, applied
from shapedsl.spaces.interface import Limit

_NODES, _SHARES = (np.ravel(part) for part in gauss_rule(POWERS, 1))
# A step is at most one time constant long, so the series falls below 1/20!.
_SERIES_TERMS = 20
# How much steeper than the slope a square's tangents are. At one, they would give its exact gain.
_OUTRUN = 1.1


class _Rows(NamedTuple):
    """A limit at some of the instants, in units of the controls' sizes."""

    when: NDArray[np.intp]
    factors: Array
    values: Array
    densities: Array
    reaches: Array
    prices: Array


def fine_times(system: System, knots: Array) -> Array:
    """Times that halve each span, and are at most one time constant apart."""
    rate = np.abs(np.linalg.eigvals(np.abs(system.open_rates))).max()
    even = np.linspace(system.start, system.end, 1 + math.ceil(rate * (system.end - system.start)))
    return np.concatenate([even, (knots[:-1] + knots[1:]) / 2])


def limited_falls(cost: DeviationCost, limits: Sequence[Limit], sizes: Array) -> Array:
    """How far the least cost is below zero, step by step. `sizes` are those of the outputs."""
    widths, size = np.diff(cost.times), len(sizes) - cost.gains.shape[1]
    costates, defects = _costates(cost, sizes[:size])
    own = cost.slopes[:, len(cost.rates) :] @ _NODES ** np.arange(POWERS)[:, None]
    slopes = (own.swapaxes(1, 2) + costates @ cost.gains[:size]).reshape(-1, len(sizes) - size)
    curvatures = _least_curvatures(cost).repeat(len(_NODES), axis=0)
    times = (cost.times[:-1, None] + widths[:, None] * _NODES).ravel()
    least = _least(times, slopes * sizes[size:], curvatures * sizes[size:] ** 2, limits, sizes)
    falls = np.maximum(-least, 0).reshape(len(widths), -1) @ _SHARES * widths
    return np.asarray(falls + defects * widths / widths.sum())


def _costates(cost: DeviationCost, sizes: Array) -> tuple[Array, float]:
    """At the nodes, as (steps, nodes, states); and what their defects are worth over `sizes`.

    The start is free, so the costate is zero before it as well as after the end. Meeting both by
    least squares follows every mode in its stable direction.
    """
    from scipy.sparse.linalg import spsolve

    size, widths = len(sizes), np.diff(cost.times)[:, None, None]
    steps, adjoint = len(widths), sizes[:, None] * cost.rates[:size, :size].T / sizes
    # Each step's solution, in its share that has passed: from each unit start, and from rest.
    term, shares = np.tile(np.eye(size, size + 1), (steps, 1, 1)), np.append(_NODES, 1.0)
    flows = np.zeros((len(shares), *term.shape))
    for k in range(_SERIES_TERMS + size):
        flows += shares[:, None, None, None] ** k * term
        term = adjoint @ term
        if k < POWERS:
            term[..., size] += cost.slopes[:, :size, k] * sizes
        term *= -widths / (k + 1)
    leaps = sparse.bsr_array((flows[-1, ..., :size], np.arange(steps), np.r_[0, : steps + 1]))
    rows = sparse.csr_array(sparse.eye_array(*leaps.shape) - leaps)
    rises = np.vstack([np.zeros(size), flows[-1, ..., size]]) - cost.point_slopes[:, :size] * sizes
    starts = spsolve(sparse.csc_array(rows.T @ rows), rows.T @ rises.ravel())
    defects = float(np.abs(rows @ starts - rises.ravel()).sum())
    starts = np.column_stack([starts.reshape(steps, size), np.ones(steps)])
    return np.stack([applied(flow, starts) for flow in flows[:-1]], axis=1) / sizes, defects


def _least_curvatures(cost: DeviationCost) -> Array:
    """The least charge on each control's square, whatever the rest do, as (steps, controls)."""
    size, whole = len(cost.rates), cost.curvatures
    diagonal = np.maximum(np.diagonal(whole, axis1=1, axis2=2), 0)
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    # A unit on the diagonal of what has no cost keeps it apart from the rest.
    whole = (
        whole / units[:, None] / units[..., None]
        + np.eye(units.shape[1]) * (diagonal == 0)[:, None]
    )
    cross, inverse = whole[:, size:, :size], np.linalg.pinv(whole[:, :size, :size], hermitian=True)
    least = np.linalg.eigvalsh(whole[:, size:, size:] - cross @ inverse @ cross.swapaxes(1, 2))
    return np.asarray(diagonal[:, size:] * np.maximum(least[:, :1], 0))


def _least(
    times: Array, slopes: Array, curvatures: Array, limits: Sequence[Limit], sizes: Array
) -> Array:
    """At each time, the least of slopes·δ + curvatures·δ² + Σ multiplier·g, while each g ≥ 0.

    The Lagrangian has subtracted that last sum, so this gives it back. A square is replaced by the
    two tangents that outrun the slope.
    """
    from scipy.optimize import linprog

    count, width = slopes.shape
    found = zip(*(_rows(limit, times, sizes, width) for limit in limits), strict=True)
    when, factors, values, densities, reaches, prices = map(np.concatenate, found)
    columns = (when[:, None] * width + np.arange(width)).ravel()
    entries = factors.ravel(), (np.arange(len(when)).repeat(width), columns)
    gains, eye = sparse.csr_array(entries, (len(when), count * width)), sparse.eye_array(len(when))
    linear, steep = slopes.ravel() + gains.T @ densities, _OUTRUN * np.abs(slopes).ravel()
    flat = np.where(curvatures.ravel() > 0, steep / (4 * curvatures.ravel()), np.inf)
    is_hard, instants = np.isinf(prices), np.arange(count).repeat(width)
    # δ up to the tangents, and beyond each; the move of what else g reads; and g's violation.
    costs = np.concatenate(
        [linear, steep + linear, steep - linear, densities, np.where(is_hard, 0, prices)]
    )
    beyond = np.where(np.isinf(flat), 0, np.inf)
    highest = np.concatenate([flat, beyond, beyond, reaches, np.where(is_hard, 0, np.inf)])
    lowest = -np.concatenate([flat, np.zeros(2 * len(flat)), reaches, np.zeros(len(when))])
    owners = np.concatenate([instants, instants, instants, when, when])
    # Instants share nothing, so each may have its own unit of cost.
    units = np.bincount(instants, np.abs(linear) + steep) + np.bincount(when, densities, count)
    scaled = costs / np.where(units > 0, units, 1)[owners]
    rows = -sparse.hstack([gains, gains, -gains, eye, eye])
    if not np.isfinite(scaled).all() or not np.isfinite(values).all():
        return np.full(count, -np.inf)
    bounds, options = np.column_stack([lowest, highest]), {"time_limit": seconds_left()}
    result = linprog(scaled, rows, values, bounds=bounds, options=options)
    if not result.success:
        return np.full(count, -np.inf)
    given_back = np.bincount(when, densities * values, count)
    return np.asarray(np.bincount(owners, costs * result.x) + given_back, float)


def _rows(limit: Limit, times: Array, sizes: Array, controls: int) -> _Rows:
    when = np.flatnonzero((limit.lower < times) & (times < limit.upper))
    terms, values, densities = limit.at(times[when])
    factors = np.zeros((len(when), len(sizes)))
    for term in terms:
        factors[np.arange(len(when)), term.points[:, 1].astype(int)] += term.weights.diagonal()
    factors = (factors * sizes)[:, -controls:]
    unit = np.abs(factors).max(initial=0) or 1.0
    reaches, prices = np.full(len(when), limit.reach / unit), np.full(len(when), limit.price * unit)
    return _Rows(when, factors / unit, values / unit, densities * unit, reaches, prices)
