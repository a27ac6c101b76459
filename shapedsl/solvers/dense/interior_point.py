"""Mehrotra's predictor-corrector on the homogeneous self-dual embedding.

The embedding's τ is divided out after each step. Where there is no solution the point then grows
without limit, along a direction that proves so.
"""

import time
from dataclasses import replace

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Answer, ConeProgram, Status
from shapedsl.solvers.dense.cones import Scaling
from shapedsl.solvers.dense.system import (
    KKTSystem,
    NewtonStep,
    PrimalDual,
    Residuals,
    positive_weights,
)

_TOLERANCE = 1e-9
_ACCEPTABLE = 1e-6  # Where rounding stops the iterations early; the driver's recheck decides.
_CERTAIN, _LIKELY = 1e-8, 1e-5  # The same two, for a proof that there is no solution.
_MOST_ITERATIONS = 200
_MOST_IDLE = 12
_LEAST_ROOM = 0.1  # For each cone at the start; conditioned rows are of size one.


def solve(program: ConeProgram, deadline: float | None, tolerance: float = _TOLERANCE) -> Answer:
    """For squared and kinked losses. The slopes are those at each target."""
    system = KKTSystem(program)
    with np.errstate(all="ignore"):  # A point that is not finite ends the iterations.
        status, point = _iterate(system, deadline, tolerance)
    if status != "optimal":
        return Answer(status, detail="its iterations stalled" if status == "failed" else status)
    pulls = system.pulls(point.z)
    slopes = tuple(
        -pulls[system.kinked[loss]] / positive_weights(loss)
        if loss in system.kinked
        else loss.function.slope(loss.values(point.x), loss.targets)
        for loss in program.losses
    )
    duals = tuple(point.z[rows].copy() for rows in system.layout.places)
    return Answer("optimal", point.x, duals=duals, slopes=slopes)


def solve_or_explain(program: ConeProgram, deadline: float | None) -> Answer:
    """A ray along which the objective falls shows it unbounded only if the rows can be met."""
    answer = solve(program, deadline)
    if answer.status != "unbounded":
        return answer
    rows_alone = solve(replace(program, linear=0 * program.linear, losses=()), deadline)
    return rows_alone if rows_alone.status in ("infeasible", "time_limit") else answer


def _iterate(
    system: KKTSystem, deadline: float | None, tolerance: float
) -> tuple[Status, PrimalDual]:
    point, kappa = _start(system)
    best, idle, first_kappa = point, 0, kappa
    errors: dict[Status, float] = {"optimal": np.inf, "infeasible": np.inf, "unbounded": np.inf}
    for _ in range(_MOST_ITERATIONS):
        if deadline is not None and time.monotonic() >= deadline:
            return "time_limit", point
        residuals, objective = system.residuals(point)
        size = max(abs(objective), 0.01)
        found: dict[Status, float] = {"optimal": _error(system, point, residuals, size)}
        if kappa > first_kappa:
            found |= _certificates(system, point)
        best = point if found["optimal"] < errors["optimal"] else best
        idle = 0 if any(error < 0.95 * errors[s] for s, error in found.items()) else idle + 1
        for status, error in found.items():
            errors[status] = min(errors[status], error)
            if error <= (tolerance if status == "optimal" else _CERTAIN):
                return status, point
        patience = 2 if errors["optimal"] < _ACCEPTABLE else _MOST_IDLE
        if idle >= patience and (errors["optimal"] < 1e-3 or idle >= 4 * _MOST_IDLE):
            break
        try:
            point, kappa = _advance(system, point, kappa, residuals, 0.01 * tolerance * size)
        except np.linalg.LinAlgError:
            break
        if not np.isfinite(kappa + point.x.sum()):
            break
    if errors.pop("optimal") <= _ACCEPTABLE:
        return "optimal", best
    return next((status for status, error in errors.items() if error <= _LIKELY), "failed"), best


def _start(system: KKTSystem) -> tuple[PrimalDual, float]:
    """The origin, with s and z on the central path."""
    layout, widths = system.layout, system.high - system.low
    mu = max(1.0, float(widths @ np.abs(system.targets))) / (layout.degree + 1)
    sizes = np.maximum(_LEAST_ROOM, np.abs(layout.offset))
    for batch in layout.batches:
        batch.of(sizes)[:] = batch.of(sizes).max(axis=1, keepdims=True)
    pulled = widths * np.abs(system.targets)
    small = (2 * mu + 4 * mu**2 / (np.hypot(2 * mu, pulled) + pulled)) / (2 * widths)
    sizes[system.above] = small + np.maximum(system.targets, 0)
    sizes[system.below] = small + np.maximum(-system.targets, 0)
    return PrimalDual(
        np.zeros(layout.size), layout.identity * sizes, mu * layout.identity / sizes
    ), mu


def _error(system: KKTSystem, point: PrimalDual, residuals: Residuals, size: float) -> float:
    """The larger of the rows' worst miss, and the share of the objective that is unexplained."""
    x, s, z = point
    unexplained = s @ z + np.abs(residuals.dual) @ np.maximum(1, np.abs(x))
    unexplained += abs(z @ residuals.rows) + (system.high - system.low) @ np.abs(residuals.kinks)
    missed = np.abs(residuals.rows).max(initial=0) / max(1, 1e-3 * np.abs(x).max(initial=0))
    return float(max(missed, unexplained / size))


def _certificates(system: KKTSystem, point: PrimalDual) -> dict[Status, float]:
    """How far z is from proving that the rows conflict, and x from being a ray of descent."""
    (x, s, z), layout = point, system.layout
    found: dict[Status, float] = {}
    if (conflict := -float(layout.offset @ z)) > 0:
        found["infeasible"] = float(np.linalg.norm(layout.combine(z))) / conflict
    fitted = system.fitted(x)
    descent = -float(
        system.linear @ x - np.minimum(system.low * fitted, system.high * fitted).sum()
    )
    if descent > 0:
        drift = np.abs(layout.times(x) - s)[system.below.stop :].max(initial=0)
        found["unbounded"] = float(max(drift, np.linalg.norm(system.curved(x)))) / descent
    return found


def _advance(
    system: KKTSystem, point: PrimalDual, kappa: float, residuals: Residuals, noise: float
) -> tuple[PrimalDual, float]:
    """One step. In the embedding it is a step at fixed τ, plus a multiple of the point itself."""
    layout = system.layout
    scaling = Scaling(layout.linear, layout.batches, point.s, point.z)
    system.factor(scaling)
    here, gap = scaling.point, float(point.s @ point.z) + kappa

    def work(step: NewtonStep) -> float:
        kinks = step.z[system.below] @ residuals.kinks
        return float(step.x @ residuals.dual + step.z @ residuals.rows + kinks)

    def reach(scaled: Array, total: Array, growth: float, kappa_step: float) -> float:
        """The longest step that keeps s, z, τ and κ inside their cones."""
        strain = max(scaling.strain(scaled), scaling.strain(total - scaled), -kappa_step / kappa, 0)
        return 1 / max(strain - growth, 1e-9)

    # What makes up for growing the whole point by one part.
    offset = system.step(residuals, 1.0, -2 * here)
    resistance = max(gap - work(offset), kappa)

    affine = system.step(residuals, 1.0, -here)
    growth = work(affine) / resistance
    scaled, total = affine.scaled + growth * offset.scaled, -(1 + 2 * growth) * here
    centring = (1 - min(1.0, reach(scaled, total, growth, -(1 + 2 * growth) * kappa))) ** 3
    centring = max(centring, 1e-4)

    target = centring * gap / (layout.degree + 1)
    second = scaling.product(scaled + growth * here, total - scaled + growth * here)
    total = scaling.divide(target * layout.identity - second) - here
    kappa_step = target - kappa + growth * (1 + growth) * kappa
    step = system.step(residuals, 1 - centring, total)
    growth = (float(here @ total) + kappa_step + (1 - centring) * gap + work(step)) / resistance
    step = NewtonStep(*(own + growth * other for own, other in zip(step, offset, strict=True)))
    allowed = max(noise, 0.01 * float(np.abs(residuals.dual).sum()))
    step = system.refined(step, -(1 - centring + growth) * residuals.dual, allowed)
    total, kappa_step = total - 2 * growth * here, kappa_step - 2 * growth * kappa

    boldness = min(max(1 - centring, 0.97), 0.999)
    length = min(1.0, boldness * reach(step.scaled, total, growth, kappa_step))
    length /= 1 + length * growth
    moved = (old + length * change for old, change in zip(point, step, strict=False))
    return PrimalDual(*moved), kappa + length * kappa_step
