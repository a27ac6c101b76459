"""Many refits, side by side. Each has a seed of its own, so no worker count changes one."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from shapedsl.diagnostics import SolveError
from shapedsl.inference.refits import Refit, Refitter, piloted
from shapedsl.inference.settings import options_for, settled_problem
from shapedsl.model.fitted import Estimate
from shapedsl.model.options import Options
from shapedsl.parallel import Deadline, Pickled, check_scheduler, run_each
from shapedsl.records.record import Record

_BATCH = 10
_TRIES = 3


@dataclass(frozen=True, eq=False)
class Draws:
    """`failed` counts the refits that were thrown away. The time limit may leave it `cut_short`.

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
