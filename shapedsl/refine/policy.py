"""The decisions of a refinement, with their constants.

The gap's budget has three takers: the finite basis, the solver and the covers. The first two may
each have a `SHARE` unchallenged. Counts and factors marked "by trial" were found by experiment.
They trade time against the gap that is reached, and no verdict rests on them.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from shapedsl.coverings.sampling import cones_at
from shapedsl.coverings.schemes import Ball
from shapedsl.functionals.rows import Term
from shapedsl.refine.cover import Cover, ErrorBudget
from shapedsl.refine.search import Goal, Search, Stop
from shapedsl.refine.subproblems import SolveResult

SHARE = 1 / 3
# What is below this share of a budget is not worth any work.
TRIFLE = 1 / 10
# The covers may take this share before they are held to more, as they get what the others leave.
COVERS_SHARE = 1 / 2
# By trial. Before there is a solution, the gap is taken to be so many budgets wide.
FIRST_WIDTH = 4
# By trial. The part of its share that the average cover uses.
_SPENT = 1 / 6
# A backstop. Each round about halves the cells that bind, and doubles give out near this depth.
_MOST_ROUNDS = 40
# By trial, for one axis and for several, where a tightened solve costs far more than a relaxed one.
_MOST_IDLE_ROUNDS, _MOST_DEFERRALS = (5, 2), (3, 12)
# By trial. A round that leaves more than this share of the gap is idle.
_PROGRESS = 0.9
# Products of a Newton step: about a minute's work. It stands in for a time limit.
_MOST_EFFORT = 3e10
# Margins fall at least with the square of the width, so this is about one halving of a cell.
STRICTER = 3
# By trial. Growth that the duals ask for may use a cut so much finer than the first basis did.
FINER_CUT = 30
# By trial. A span of a mesh is split if it costs this share of what the worst one does,
# into at most so many parts.
_WORTH_SPLITTING, _MOST_PARTS = 1 / 16, 8
# Near its least a loss is quadratic, so a fit may move by the gap's root. This is a share of that.
_WIDEST_MARGIN = 0.3
# The verifier's tolerance: a smaller margin gains nothing.
_NARROWEST_MARGIN = 1e-9


@dataclass(frozen=True)
class RoundResult:
    """What a relaxed solution showed, in units of the objective, and what was done about it.

    `rise` is that of the lower bound, and `gain` what a larger basis might take off it.
    """

    budget: float
    width: float
    rise: float
    gain: float
    grew: bool = False


def reason_to_stop(search: Search, goal: Goal, count: int, changed: bool) -> Stop | None:
    """Why round `count` is the last, if it is. `changed` says that another could differ."""
    workspace, history = search.workspace, search.history
    if search.gap_is_met or (goal == "feasible" and search.best):
        return "reached"
    if search.solver.out_of_time:
        return "out_of_time"
    if not changed:
        return "stalled"
    if _dodges_a_contradiction(search):
        return "contradiction"
    # A control can be flat, so its plateau stops nothing once some solution has met it.
    plateau = workspace.plateau if history.tightenings else None
    if plateau and not (search.best and plateau.piece.jumps(workspace.spaces)):
        return "no_room"
    if history.tightenings and is_spent(search):
        return "effort"
    is_hopeless = history.tightenings > 1 and _is_too_rough(search)
    is_idle = history.idle_rounds >= _MOST_IDLE_ROUNDS[_is_wide(search)]
    return "idle" if is_hopeless or is_idle or count >= _MOST_ROUNDS else None


def note_progress(search: Search) -> None:
    if search.best:
        history, width = search.history, search.width
        history.idle_rounds = (
            0 if width < _PROGRESS * history.narrowest else history.idle_rounds + 1
        )
        history.narrowest = min(history.narrowest, width)


def should_pause(search: Search, started: float, pause: float) -> bool:
    """Whether there is a solution to prove, and a round like the last would end after `pause`."""
    return search.best is not None and 2 * time.time() - started > pause


def is_spent(search: Search) -> bool:
    workspace = search.workspace
    return workspace.options.time_limit is None and workspace.effort > _MOST_EFFORT


def cells_are_the_limit(search: Search, found: RoundResult) -> bool:
    """Whether the user fixed the cells, and all else explains under a tenth of the gap."""
    is_fixed = any(cover.is_fixed for cover in search.workspace.tightened_covers)
    rest = found.rise + found.gain + found.budget
    return bool(search.best) and is_fixed and rest < TRIFLE * found.width


def should_defer(search: Search, found: RoundResult, cut_off: Callable[[], bool]) -> bool:
    """A tightened solve costs most, so it waits while the lower bound closes half of the gap.

    `cut_off` adds points to the relaxation, and says whether there were any.
    """
    is_wide = _is_wide(search)
    is_patient = search.history.deferrals < _MOST_DEFERRALS[is_wide and not _is_too_rough(search)]
    basis_is_gaining = found.grew and is_patient and found.gain > found.width / 2
    if search.best:
        points_are_gaining = found.rise > found.width / 2
    else:
        points_are_gaining = is_wide and is_patient and found.rise > found.budget / 2
    return basis_is_gaining or (points_are_gaining and cut_off())


def error_budgets(search: Search, near: SolveResult, budget: float) -> dict[Cover, ErrorBudget]:
    """What each cover may give away. Giving away ε of g costs about ε times the piece's duals."""
    workspace, strictness, found = search.workspace, search.history.strictness, {}
    covers = workspace.tightened_covers
    # Few covers use all of their shares, so those add in squares. Among many, a steady part does.
    share = budget / max(np.sqrt(len(covers)), _SPENT * len(covers), 1)
    for cover in covers:
        size = near.size_of(cover)
        pressure, price = float(near.pushes(cover).sum()), _price_of_index(search, cover, near)
        value = _WIDEST_MARGIN * np.sqrt(workspace.options.gap) * size
        if pressure > 0 and share > 0:
            value = min(value, share / pressure)
        value = max(value * strictness, _NARROWEST_MARGIN * size)
        index = strictness * share / price if price > 0 < share else np.inf
        found[cover] = ErrorBudget(value, index, workspace.most_cells(cover))
    return found


def wanted_knots(
    search: Search, relaxed: SolveResult, budgets: Mapping[Cover, ErrorBudget]
) -> list[Term]:
    """Where a mesh is to be split, the costliest place first.

    The two programs differ by at most the tightening's duals times the relaxed solution's
    violations. Where the tightening has no solution, every violation counts.
    """
    budget, found = search.budget(relaxed), []
    if search.best and search.best.answer.objective - relaxed.answer.objective <= SHARE * budget:
        return []
    for cover, own in budgets.items():
        if cover.spans:
            pushed = [result.forces(cover) for result in (relaxed, search.best) if result]
            if search.history.tightenings and not search.best:
                shares = cover.spans.masses / cover.spans.masses.sum()
                pushed.append((cover.places[: len(shares)], shares * budget / own.value))
            places, forces = map(np.concatenate, zip(*pushed, strict=True))
            spans, losses = cover.spans.losses(relaxed.iterate, places, forces)
            found += [(loss, cover, spans[k : k + 1]) for k, loss in enumerate(losses)]
    found.sort(key=lambda own: -own[0])
    least = max(TRIFLE**3 * budget, _WORTH_SPLITTING * found[0][0]) if found else 0.0
    chosen = [(cover, span) for loss, cover, span in found if loss > least]
    # A few switches can be placed sharply at once, for less than the other spans cost.
    parts = np.clip(len(found) // len(budgets) // len(chosen), 2, _MOST_PARTS) if chosen else 0
    inner = np.arange(1, parts)[:, None] / parts
    rows = (cones_at(cover.piece, cover.cone, span.nodes(inner)[0]) for cover, span in chosen)
    return [term for own in rows for term in own.terms]


def _price_of_index(search: Search, cover: Cover, near: SolveResult) -> float:
    """That of a unit of a softened constraint's C."""
    if cover.treatment != "soft":
        return 0.0
    name = cover.origin.constraint
    softening, limit = (
        search.workspace.plan.softenings[name],
        near.subproblem.softened.limits.get(name),
    )
    if limit is None:
        return softening.multiplier or 0.0
    # Even where the limit is slack, the cover must not overstate C by over a quarter of it.
    floor = search.budget(near) / (softening.threshold or 0.0)
    return max(float(near.duals[limit][0]), 4 * floor)


def _is_wide(search: Search) -> bool:
    return any(len(cover.piece.axes) > 1 for cover in search.workspace.covers)


def _is_too_rough(search: Search) -> bool:
    """Whether some space left only the balls, whose margins fall too slowly to refine."""
    balls = (isinstance(cover.scheme, Ball) for cover in search.workspace.tightened_covers)
    return search.workspace.options.tightening == "auto" and any(balls)


def _dodges_a_contradiction(search: Search) -> bool:
    """A function that can turn between any points would keep refinement going for ever."""
    is_stuck = search.status == "infeasible" and not search.best
    return is_stuck and search.workspace.is_inexhaustible and search.is_contradictory
