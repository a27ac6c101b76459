"""Many refits, side by side. Each has a seed of its own, so no worker count changes one."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

from shapedsl.additive import posterior_draws
from shapedsl.diagnostics import DataError, Diagnostic, SolveError
from shapedsl.inference.refits import Refit, Refitter, piloted
from shapedsl.lowering.treatment import relaxable
from shapedsl.model.checked import Function, Trend
from shapedsl.model.fitted import Estimate
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline, Pickled, check_scheduler, run_each
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.selection.settings import with_settings
from shapedsl.spaces.spec import Setting

_BATCH = 10
_TRIES = 3
_LEAST_GAP = 1e-6
# A chosen ridge suits the curve as a whole, and is too strong for its sharpest bends.
UNDERSMOOTHING = 10.0


@dataclass(frozen=True, eq=False)
class Draws:
    """The proved refits. `failed` counts those thrown away, and time may leave it `cut_short`.

    `kept_ridges` is set where the chosen ridges could not be weakened.
    """

    estimates: tuple[Estimate, ...]
    repaired: int
    failed: int
    cut_short: bool
    kept_ridges: bool


def draw(record: Record, count: int, seed: int, options: Options) -> Draws:
    """`record` holds its training rows."""
    check_scheduler(options.scheduler)
    if record.outcome.is_additive:
        with (own := replace(options, method=record.outcome.method)).enforced():
            return Draws(
                tuple(posterior_draws(record.problem, own, count, seed)), 0, 0, False, False
            )
    deadline = Deadline.after(options.time_limit)
    refitter, kept_ridges = _refitter(record, options_for(record, options), deadline)
    compiled = Pickled(refitter)
    task = partial(_draw_batch, compiled, seed, deadline)
    batches = [range(first, min(first + _BATCH, count)) for first in range(0, count, _BATCH)]
    tried = [refit for batch in run_each(task, batches, options, "draws") for refit in batch]
    kept = [refit for refit in tried if refit]
    repaired = sum(refit.was_repaired for refit in kept)
    cut_short = len(kept) < count and deadline.has_passed
    estimates = tuple(refit.estimate for refit in kept)
    return Draws(estimates, repaired, len(tried) - len(kept), cut_short, kept_ridges)


def _refitter(record: Record, options: Options, deadline: Deadline) -> tuple[Refitter, bool]:
    """And whether it keeps the fit's own ridges, as a weaker one has larger coefficients."""
    weak, own = settled_problem(record), settled_problem(record, undersmooth=False)
    first = piloted(weak, options, deadline)
    if first.failed > 1 and own.model != weak.model and not deadline.has_passed:
        with suppress(SolveError):
            if (second := piloted(own, options, deadline)).failed < first.failed:
                return second.refitter, True
    return first.refitter, False


def _draw_batch(
    compiled: Pickled[Refitter], seed: int, deadline: Deadline, places: range
) -> list[Refit | None]:
    """With None for each refit that failed."""
    if deadline.has_passed:
        return []
    refitter, tried = compiled.restore(), list[Refit | None]()
    for place in places:
        for attempt in range(1, _TRIES + 1):
            refit = refitter.refit([attempt, place, seed], deadline)
            if refit is None and deadline.seconds_left == 0:
                return tried
            tried.append(refit)
            if refit:
                break
    return tried


def settled_problem(record: Record, undersmooth: bool = True) -> Problem:
    divisor = UNDERSMOOTHING if undersmooth else 1.0
    settings = {f.name: _setting(record, f, divisor) for f in record.model.functions}
    return with_settings(record.problem, settings)


def options_for(record: Record, options: Options) -> Options:
    """Draws promise what the fit did: hard ones would say little of a fit that is not."""
    outcome, multipliers = record.outcome, None
    if outcome.method == "penalty":
        multipliers = {name: outcome.multipliers.get(name, 0.0) for name in relaxable(record.model)}
    # Sampling error raises the loss by about 1/rows of itself, and the covers must cost less.
    rows = max(record.rows[fit.table].used for fit in record.model.fits)
    is_cheap = all(len(function.arguments) == 1 for function in record.model.functions)
    gap = min(options.gap, max(0.5 / rows, _LEAST_GAP)) if is_cheap else options.gap
    return replace(options, method=outcome.method, multipliers=multipliers, gap=gap)


def _setting(record: Record, function: Function, divisor: float) -> Setting:
    entry = record.outcome.hyperparameters.get(function.name)
    known = entry if isinstance(entry, Mapping) else {}
    trend, chosen = function.trend or known.get("trend", "linear"), known.get("chosen")
    has_ridge = isinstance(chosen, list | tuple) and "ridge" in chosen
    ridge = known.get("ridge") if has_ridge else None
    is_usable = isinstance(ridge, int | float) and 0 <= ridge < math.inf
    if trend not in get_args(Trend) or (has_ridge and not is_usable):
        message = f"the saved fit is damaged: it has no usable trend or ridge for `{function.name}`"
        raise DataError(Diagnostic(codes.DAMAGED_FIT, message, suggestion="solve the model again"))
    kernel = record.estimate.functions[function.members[0]].kernel
    return Setting(kernel, trend, ridge and ridge / divisor)
