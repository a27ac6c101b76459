"""The rounds of a refinement: relax, bound, strengthen, tighten. `policy` makes the decisions."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from shapedsl.functionals.cells import Cells
from shapedsl.functionals.rows import Term
from shapedsl.model.clock import OutOfTimeError, allowing
from shapedsl.parallel.display import report_progress
from shapedsl.refine import policy
from shapedsl.refine.cover import Cover, ErrorBudget
from shapedsl.refine.feasibility import shortage
from shapedsl.refine.outside_basis import OutsideBasis
from shapedsl.refine.policy import COVERS_SHARE, SHARE, TRIFLE, RoundResult
from shapedsl.refine.search import Bounds, Goal, Search
from shapedsl.refine.subproblems import SolveResult
from shapedsl.spaces.interface import representing


def refine(search: Search, goal: Goal = "gap", pause: float = np.inf) -> Search:
    """Go on until the gap is met, or only until the tightened or relaxed program has a solution.

    Once there is a solution, no round is begun that would end after the time `pause`.
    """
    search.stop, search.history.idle_rounds, search.history.narrowest = None, 0, np.inf
    counts = itertools.count(1)
    try:
        with allowing(search.solver.seconds_left):
            while not search.stop:
                report_progress(f"round {(count := next(counts))}")
                started, changed = time.time(), _round(search, goal)
                policy.note_progress(search)
                search.stop = policy.reason_to_stop(search, goal, count, changed)
                if not search.stop and policy.should_pause(search, started, pause):
                    search.stop = "paused"
    except OutOfTimeError:
        search.stop = "out_of_time"
    if search.bounds.scope == "basis" and search.workspace.is_inexhaustible:
        # Such a basis is always far from whole, so its bound is no bound.
        search.bounds.scope, search.bounds.gain_is_unknown = "rkhs", True
    return search


def split_cells(search: Search, near: SolveResult, budgets: Mapping[Cover, ErrorBudget]) -> bool:
    """Split those that hold back this solution or the best. Returns whether there were any."""
    was_split = False
    for cover, own in budgets.items():
        for result in filter(None, (near, search.best)):
            was_split |= cover.refine(result.iterate, own)
    return was_split


def _round(search: Search, goal: Goal) -> bool:
    """Returns whether another round could differ, as do the steps below."""
    relaxed = _relax(search)
    if goal == "relaxed" and search.status not in ("infeasible", "failed"):
        return False
    return _improve(search, relaxed) if relaxed else _recover(search)


def _relax(search: Search) -> SolveResult | None:
    workspace, solver = search.workspace, search.solver
    # A spline's relaxed solution may turn out to meet its tightening.
    backoff = search.backoff if workspace.is_local or not workspace.tightened_covers else 0.0
    relaxed = workspace.relax(solver, search.relaxed or search.best, backoff)
    while relaxed.answer.status == "optimal" and workspace.widen_fences(relaxed.iterate):
        # What was found so far is for another objective.
        search.best = search.relaxed = None
        search.bounds = Bounds(is_settled=search.bounds.is_settled)
        relaxed = workspace.relax(solver, relaxed, backoff)
    search.latest = relaxed.answer
    if relaxed.answer.status != "optimal":
        return None
    search.relaxed = relaxed
    return relaxed


def _improve(search: Search, relaxed: SolveResult) -> bool:
    """Act on a fresh relaxed solution."""
    workspace, history, before = search.workspace, search.history, search.bounds.lower
    if not workspace.tightened_covers:
        search.consider(relaxed)
    limits = relaxed.limits(workspace.plan, workspace.scales)
    outside = OutsideBasis(relaxed.subproblem.assembled, relaxed.answer, limits)
    gain = _raise_bounds(search, relaxed, outside)
    budget = search.budget(relaxed)
    width = search.width if search.best else policy.FIRST_WIDTH * budget
    found = RoundResult(budget, width, search.bounds.lower - before, gain)
    if search.gap_is_met or policy.cells_are_the_limit(search, found):
        return False

    budgets = policy.error_budgets(search, relaxed, budget)
    # Most first rounds meet the gap, and then need no more points.
    cut_off = cache(partial(_cut_off, relaxed, budgets, {cover: cover.cells for cover in budgets}))
    wanted = policy.wanted_knots(search, relaxed, budgets)
    grew = _grow(search, relaxed, outside if gain > SHARE * budget else None, wanted)
    if not budgets or search.gap_is_met:
        # A solve that was conditioned far from its answer is blunt; the next starts there.
        is_blunt = relaxed.answer.objective - relaxed.answer.bound > SHARE * budget
        return grew or (is_blunt and before == -np.inf)
    if policy.should_defer(search, replace(found, grew=grew), cut_off):
        cut_off()
        history.deferrals += 1
        return True

    history.deferrals, was_split = 0, split_cells(search, relaxed, budgets)
    if (
        search.best
        and not was_split
        and search.best.subproblem.assembled.spaces is workspace.spaces
    ):
        return cut_off()  # The tightened program would be the same as the last.
    spares = {cover: own.spare for cover, own in budgets.items()}
    is_solved = _tighten(search, relaxed, spares)
    return search.gap_is_met or cut_off() or is_solved or grew


def _raise_bounds(search: Search, relaxed: SolveResult, outside: OutsideBasis) -> float:
    """Take in a relaxed optimum. Returns how much a larger basis might lower it."""
    answer, bounds = relaxed.answer, search.bounds
    gain = outside.gain(negligible=TRIFLE * search.budget(relaxed))
    if relaxed.subproblem.assembled.program.integers and gain:
        gain = np.inf  # The duals speak only for these values of the integers.
    floor = 0.0 if search.workspace.statement.nonnegative else -np.inf
    bounds.basis, bounds.scope = max(answer.bound, floor), "rkhs"
    bounds.rkhs = max(bounds.rkhs, answer.bound - gain, floor)
    share = SHARE * search.budget(relaxed)
    if answer.objective - bounds.rkhs <= share:
        return 0.0
    if np.isfinite(gain) and (outside.is_sharp or gain <= share):
        return gain
    # With nothing to bound the gain, the basis grows until that stops helping.
    bounds.scope = "basis"
    bounds.is_settled |= search.history.before_growth - answer.objective <= share
    return 0.0 if bounds.is_settled else np.inf


def _grow(
    search: Search, relaxed: SolveResult, outside: OutsideBasis | None, wanted: list[Term]
) -> bool:
    """By what lies `outside` the bases, and by the breakpoints that are `wanted`."""
    workspace, spaces = search.workspace, search.workspace.spaces
    if outside and workspace.options.basis == "auto":
        # With nothing to hold the norm down, a finer cut would only chase noise.
        is_held = search.bounds.scope == "rkhs" or np.isfinite(outside.gain())
        spaces = outside.grown_spaces(workspace.cut / (policy.FINER_CUT if is_held else 1))
    grew = workspace.enlarge(representing(spaces, wanted, workspace.cut) if wanted else spaces)
    if outside:
        search.history.before_growth = relaxed.answer.objective
        search.bounds.is_settled |= not grew
    return grew


def _cut_off(
    relaxed: SolveResult, budgets: Mapping[Cover, ErrorBudget], cells: Mapping[Cover, Cells]
) -> bool:
    """Add the points at which the relaxed solution breaks the model by more than a trifle."""
    changed = False
    for cover, own in budgets.items():
        if cover.treatment == "hard":
            before, binding = cover.places, relaxed.binding(cover)
            cover.relaxation.cut_off(relaxed.iterate, cells[cover], -TRIFLE * own.value, binding)
            changed |= not np.array_equal(before, cover.places)
    return changed


def _tighten(search: Search, relaxed: SolveResult | None, spares: Mapping[Cover, float]) -> bool:
    history, near = search.history, [own for own in (relaxed, search.best) if own]
    history.tightenings += 1
    tight = search.workspace.tighten(search.solver, near, search.backoff, spares)
    search.latest = tight.answer
    if search.status == "optimal":
        search.consider(tight)
        if tight.answer.objective - search.bounds.basis > COVERS_SHARE * search.budget(tight):
            history.strictness /= policy.STRICTER
    return search.status == "optimal"


def _recover(search: Search) -> bool:
    """Act on a relaxation without a solution."""
    workspace, status = search.workspace, search.status
    if status == "infeasible" or (status == "failed" and not search.best):
        if workspace.plateau:
            return False
        found = shortage(workspace, search.solver, workspace.cut / policy.FINER_CUT)
        search.norm_needed = max(search.norm_needed, found.norm)
        if workspace.enlarge(found.spaces):
            return True
        if status == "infeasible" or found.norm:
            search.relaxed = search.relaxed if search.best else None
            return False
    # A relaxation may be unbounded, or defeat the solver, where the model is not.
    covers = workspace.tightened_covers
    if status not in ("unbounded", "failed") or not covers or not _tighten(search, None, {}):
        return False
    before = sum(len(cover.places) for cover in covers)
    for cover in covers:
        # With no solution to say where, most of the room is kept for when there is one.
        cover.split_all(workspace.most_cells(cover) // 8)
        cover.relaxation.densify(cover.cells)
    return sum(len(cover.places) for cover in covers) > before
