"""Refinement: squeeze the exact optimum between a relaxed program and a tightened one."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from shapedsl.coverings.schemes import Ball
from shapedsl.model.clock import OutOfTimeError, allowing
from shapedsl.model.forms import Norm
from shapedsl.parallel import report_progress
from shapedsl.program.cone_program import Status
from shapedsl.refine.contradictions import find_contradiction
from shapedsl.refine.cover import Allowance, Cover
from shapedsl.refine.feasibility import shortage
from shapedsl.refine.outside_basis import OutsideBasis
from shapedsl.refine.posing import Attempt
from shapedsl.refine.sizes import has_room
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver

_MOST_ROUNDS = 40
# Pairs are for one axis, and for several.
_MOST_IDLE_ROUNDS = (5, 2)
_MOST_DEFERRALS = (3, 12)
_MOST_FAILED_TIGHTENINGS = 6
_MOST_IDLE_GROWTHS = 3
_CAPPED_ROUNDS = 3
# About a minute's work. Without a time limit, refinement stops here, with or without a fit.
_MOST_EFFORT = 3e10
# A basis is orthonormal only to about this, so a bound on a norm needs as much room.
_NORM_CUSHION = 1e-6
# Rounding can lift a bound of zero by this share of what is negligible.
_ROUNDED_BOUND = 1e-7


@dataclass
class Bounds:
    """The best lower bounds so far: over the whole RKHS, and over the present basis alone."""

    rkhs: float = -np.inf
    basis: float = -np.inf
    scope: Literal["rkhs", "basis"] = "rkhs"

    @property
    def lower(self) -> float:
        return self.rkhs if self.scope == "rkhs" else self.basis


class Search:
    """`best` is the best solution that obeys the model; without one, `status` says why.

    `is_paused` says that the latest run was broken off, and that another would go on from there.
    """

    def __init__(
        self, workspace: Workspace, solver: Solver, cushion: float, known_bound: float = -np.inf
    ) -> None:
        self.workspace, self._solver, self._cushion = workspace, solver, cushion
        parts = (part for each in workspace.problem.model.constraints for part in each.parts)
        if any(isinstance(atom, Norm) for part in parts for atom in part.form.atoms()):
            self._cushion = max(cushion, min(_NORM_CUSHION, 1e-3 * workspace.options.gap))
        self.best: Attempt | None = None
        self.relaxed: Attempt | None = None
        self.bounds = Bounds(rkhs=known_bound)
        self.status: Status = "failed"
        self.detail = ""
        self.norm_needed = 0.0
        self.gain_is_unknown = self.is_paused = False
        self._is_wide = any(len(cover.piece.axes) > 1 for cover in workspace.covers)
        self._is_too_rough = workspace.options.tightening == "auto" and any(
            isinstance(cover.scheme, Ball) for cover in workspace.tightened_covers
        )
        self._strictness = 1.0
        self._deferrals = 0
        self._tightenings = self._failed_tightenings = 0
        self._basis_settled = False
        self._before_growth = np.inf
        self._slacks: list[float] = []
        self._outside: OutsideBasis | None = None

    def run(
        self, until: Literal["gap", "feasible", "relaxed"] = "gap", pause: float = np.inf
    ) -> "Search":
        """Refine until the gap is met, or only until one of the two programs has a solution.

        Once there is a solution, no round is begun that would end after the time `pause`.
        """
        self.is_paused = False
        with suppress(OutOfTimeError), allowing(self._solver.seconds_left):
            self._rounds(until, pause)
        if self.best is None and self._solver.out_of_time:
            self.status = "time_limit"
        if self.bounds.scope == "basis" and self.workspace.is_inexhaustible:
            # A trajectory's basis is always far from whole, so its bound is no bound.
            self.bounds.scope, self.gain_is_unknown = "rkhs", True
        return self

    def _rounds(self, until: str, pause: float) -> None:
        idle, narrowest = 0, np.inf
        for count in range(1, _MOST_ROUNDS + 1):
            report_progress(f"round {count}")
            started = time.time()
            solved = self._relax()
            if until == "relaxed" and self.status not in ("infeasible", "failed"):
                break
            changed = self._improve() if solved else self._recover()
            if self.gap_is_met or not changed or self._solver.out_of_time:
                break
            if self.status == "infeasible" and not self.best and self._is_out_of_reach:
                break
            if self._tightenings and (self.workspace.stretch or self.is_spent):
                break
            if self._tightenings > 1 and self._is_too_rough:
                break
            if self.best:
                width = self.best.answer.objective - self.bounds.lower
                idle = 0 if width < 0.9 * narrowest else idle + 1
                narrowest = min(narrowest, width)
                if until == "feasible" or idle >= _MOST_IDLE_ROUNDS[self._is_wide]:
                    break
                if 2 * time.time() - started > pause:
                    self.is_paused = True
                    break

    @property
    def gap_is_met(self) -> bool:
        if self.best is None or not (self.bounds.scope == "rkhs" or self._basis_settled):
            return False
        return self.best.answer.objective - self.bounds.lower <= self._budget(self.best)

    @cached_property
    def _is_out_of_reach(self) -> bool:
        """A trajectory can always dodge between sampled times, so refinement would never end."""
        workspace = self.workspace
        return workspace.is_inexhaustible and bool(find_contradiction(workspace, True))

    @property
    def _is_no_nearer(self) -> bool:
        """A trajectory's basis never runs out, so it grows only while that closes the shortage."""
        slacks = self._slacks[-_MOST_IDLE_GROWTHS - 1 :]
        is_idle = len(slacks) > _MOST_IDLE_GROWTHS and slacks[-1] > 0.95 * slacks[0] > 0
        return is_idle and self.workspace.is_inexhaustible

    @property
    def is_spent(self) -> bool:
        workspace = self.workspace
        return workspace.options.time_limit is None and workspace.effort > _MOST_EFFORT

    @property
    def basis_is_the_limit(self) -> bool:
        """Whether most of the gap lies between the basis's lower bound and that of the RKHS."""
        assert self.best is not None
        within_basis = self.best.answer.objective - self.bounds.basis
        return self.bounds.basis - self.bounds.lower > within_basis

    def negligible(self, attempt: Attempt) -> float:
        """An objective up to this counts as zero."""
        program = attempt.posed.assembled.program
        # With no response to measure, sizes are guesses, and a positive bound overrules them.
        is_guess = not (self.workspace.problem.model.fits or program.least_scale)
        is_positive = self.bounds.rkhs > _ROUNDED_BOUND * program.negligible
        return 0.0 if is_guess and is_positive else program.negligible

    def _budget(self, attempt: Attempt) -> float:
        wanted = self.workspace.options.gap * abs(attempt.answer.objective)
        negligible = self.negligible(attempt)
        return negligible if abs(attempt.answer.objective) <= negligible else wanted

    def repair(self, cushion: float, lacking: Mapping[str, float]) -> bool:
        """Solve the best program again, further inside its rows. Returns whether that worked.

        The finite inequalities of each constraint in `lacking` are tightened by that amount.
        """
        assert self.best is not None
        posed = self.best.posed
        program, blocks = posed.assembled.program, list(posed.assembled.program.blocks)
        for i, r in enumerate(posed.assembled.requirements):
            if r.cone == "nonneg" and r.points and r.origin.constraint in lacking:
                blocks[i] = replace(blocks[i], offset=r.rows.offset - lacking[r.origin.constraint])
        program = replace(program, blocks=tuple(blocks))
        answer = self._solver.solve(program, self.best.answer.x, cushion)
        if answer.status == "optimal":
            self.best = Attempt(posed, answer)
        return answer.status == "optimal"

    def cap(self, caps: Mapping[str, float]) -> bool:
        """Find the best solution with smaller coefficients. Returns whether there is one."""
        workspace, before = self.workspace, self.best
        assert before is not None
        workspace.caps |= caps
        self.best, latest = None, before
        for _ in range(_CAPPED_ROUNDS):
            tight = workspace.tighten(self._solver, [latest], self._cushion, {})
            if tight.answer.status != "optimal":
                break
            self._consider(latest := tight)
            # The covers are fine only where the earlier solution bound.
            budget, covers = self._budget(tight), workspace.tightened_covers
            allowances = {cover: self._allowance(cover, tight, budget) for cover in covers}
            if self.gap_is_met or not self._refine(tight, allowances):
                break
        self.best = self.best or before
        return self.best is not before

    def _relax(self) -> bool:
        """Solve the relaxation. Returns whether that worked."""
        workspace, covers = self.workspace, self.workspace.tightened_covers
        latest = self.relaxed or self.best
        cushion = 0.0 if covers else self._cushion
        relaxed = workspace.relax(self._solver, latest, cushion)
        while relaxed.answer.status == "optimal" and workspace.widen_fences(relaxed.trial):
            # What was found so far is for another objective.
            self.best, self.relaxed, self.bounds = None, None, Bounds()
            relaxed = workspace.relax(self._solver, relaxed, cushion)
        self.status, self.detail = relaxed.answer.status, relaxed.answer.detail
        if self.status == "optimal":
            self.relaxed = relaxed
        return self.status == "optimal"

    def _recover(self) -> bool:
        """Act on a relaxation without a solution. Returns whether another could differ."""
        workspace = self.workspace
        if self.status == "infeasible" or (self.status == "failed" and not self.best):
            if workspace.stretch:
                return False
            found = shortage(workspace, self._solver)
            self.norm_needed = max(self.norm_needed, found.norm)
            self._slacks.append(found.slack)
            is_larger = found.spaces is not workspace.spaces and not self._is_no_nearer
            if is_larger and has_room(workspace.problem.model, found.spaces):
                workspace.use(found.spaces)
                return True
            if self.status == "infeasible" or found.norm:
                self.relaxed = self.relaxed if self.best else None
                return False
        return self._without_relaxation()

    def _improve(self) -> bool:
        """Act on a fresh relaxed solution. Returns whether another round could differ."""
        workspace, covers, relaxed = self.workspace, self.workspace.tightened_covers, self.relaxed
        assert relaxed is not None
        before = self.bounds.lower
        if not covers:
            self._consider(relaxed)
        gain = self._raise_bounds(relaxed)
        if self.gap_is_met:
            return False

        budget, rise = self._budget(relaxed), self.bounds.lower - before
        width = self.best.answer.objective - self.bounds.lower if self.best else 4 * budget
        if self.best and covers and covers[0].is_fixed and width > 10 * (rise + gain + budget):
            return False  # The gap is in the cells, which may not change.
        allowances = {cover: self._allowance(cover, relaxed, budget) for cover in covers}
        cut = self._cut_off(relaxed, allowances)
        grew = gain > budget / 3 and self._grow(relaxed)
        if not covers or self.gap_is_met:
            # A solve that was conditioned far from its answer is blunt; the next starts there.
            blunt = relaxed.answer.objective - relaxed.answer.bound > budget / 3
            return grew or (blunt and before == -np.inf)
        # A tightened solve costs most, so it waits while the lower bound is still doing the work.
        patient = self._deferrals < _MOST_DEFERRALS[self._is_wide and not self._is_too_rough]
        rising = rise > width / 2 if self.best else self._is_wide and patient and rise > budget / 2
        if (grew and gain > width / 2 and patient) or (cut and rising):
            self._deferrals += 1
            return True
        self._deferrals = 0
        refined = self._refine(relaxed, allowances)
        if self.best and not refined and self.best.posed.assembled.spaces is workspace.spaces:
            if cut:
                return True
            self._strictness /= 4
            return self._refine(relaxed, {c: self._allowance(c, relaxed, budget) for c in covers})
        spares = {cover: allowance.value / 8 for cover, allowance in allowances.items()}
        return self._tighten(relaxed, spares) or cut or grew

    def _raise_bounds(self, relaxed: Attempt) -> float:
        """Take in a relaxed optimum. Returns how much a larger basis might lower it."""
        answer, budget = relaxed.answer, self._budget(relaxed)
        self._outside = OutsideBasis(relaxed.posed.assembled, answer)
        gain = self._outside.gain(budget / 10)
        if relaxed.posed.assembled.program.integers and gain:
            gain = np.inf  # The duals speak only for these values of the integers.
        floor = 0.0 if self.workspace.statement.nonnegative else -np.inf
        self.bounds.basis = max(answer.bound, floor)
        self.bounds.rkhs = max(self.bounds.rkhs, answer.bound - gain, floor)
        budget = self._budget(relaxed)
        if answer.objective - self.bounds.rkhs <= budget / 3:
            self.bounds.scope = "rkhs"
            return 0.0
        if np.isfinite(gain) and (self._outside.is_sharp or gain <= budget / 3):
            self.bounds.scope = "rkhs"
            return gain
        # With nothing to bound the gain, the basis grows until that stops helping.
        self.bounds.scope = "basis"
        self._basis_settled |= self._before_growth - answer.objective <= budget / 3
        return 0.0 if self._basis_settled else np.inf

    def _grow(self, relaxed: Attempt) -> bool:
        workspace = self.workspace
        spaces = workspace.spaces
        if workspace.options.basis == "auto" and self._outside:
            # With nothing to hold the norm down, a finer cut would only chase noise.
            finer = 30 if self.bounds.scope == "rkhs" or np.isfinite(self._outside.gain()) else 1
            spaces = self._outside.grown_spaces(workspace.cut / finer)
        self._before_growth = relaxed.answer.objective
        if spaces is workspace.spaces or not has_room(workspace.problem.model, spaces):
            self._basis_settled = True
            return False
        workspace.use(spaces)
        return True

    def _cut_off(self, relaxed: Attempt, allowances: Mapping[Cover, Allowance]) -> bool:
        """Strengthen the relaxation where its solution breaks the model, if it does."""
        changed = False
        for cover, allowance in allowances.items():
            if cover.treatment == "hard":
                before, pushes = cover.places, relaxed.pushes(cover)
                binding = pushes > 1e-4 * pushes.max(initial=0)
                cover.relaxation.cut_off(relaxed.trial, cover.cells, -allowance.value / 10, binding)
                changed |= not np.array_equal(before, cover.places)
        return changed

    def _refine(self, relaxed: Attempt, allowances: Mapping[Cover, Allowance]) -> bool:
        refined = False
        for cover, allowance in allowances.items():
            for attempt in filter(None, (relaxed, self.best)):
                refined |= cover.refine(attempt.trial, allowance)
        return refined

    def _allowance(self, cover: Cover, relaxed: Attempt, budget: float) -> Allowance:
        """Giving away ε of g costs about ε times the piece's duals."""
        workspace, covers = self.workspace, self.workspace.tightened_covers
        size = cover.size_in(relaxed.trial)
        share = budget / np.sqrt(len(covers))
        pressure = float(relaxed.pushes(cover).sum())
        value = 0.3 * np.sqrt(workspace.options.gap) * size
        if pressure > 0 and share > 0:
            value = min(value, share / pressure)
        value = max(value * self._strictness, 1e-9 * size)
        multiplier = self._multiplier(cover, relaxed)
        index = self._strictness * share / multiplier if multiplier > 0 < share else np.inf
        return Allowance(value, index, workspace.most_cells(cover))

    def _multiplier(self, cover: Cover, relaxed: Attempt) -> float:
        """The price of a unit of C."""
        name = cover.origin.constraint
        if cover.treatment != "soft":
            return 0.0
        limit = relaxed.posed.softened.limits.get(name)
        if limit is None:
            return self.workspace.plan.softenings[name].multiplier or 0.0
        threshold = self.workspace.plan.softenings[name].threshold or 0.0
        # Even where the limit is slack, the cover must not overstate C past it.
        floor = self._budget(relaxed) / threshold
        return max(float(relaxed.posed.assembled.duals(relaxed.answer)[limit][0]), 4 * floor)

    def _tighten(self, relaxed: Attempt | None, spares: Mapping[Cover, float]) -> bool:
        self._tightenings += 1
        near = [attempt for attempt in (relaxed, self.best) if attempt]
        tight = self.workspace.tighten(self._solver, near, self._cushion, spares)
        self.status, self.detail = tight.answer.status, tight.answer.detail
        if self.status == "optimal":
            self._consider(tight)
            excess = tight.answer.objective - self.bounds.basis
            if excess > self._budget(tight) / 2:
                self._strictness /= 3
            return True
        if self.status not in ("infeasible", "failed"):
            return False
        self._failed_tightenings += 1
        self._strictness /= 4
        covers = self.workspace.tightened_covers
        split = [cover.split_all(self.workspace.most_cells(cover) // 8) for cover in covers]
        return self._failed_tightenings < _MOST_FAILED_TIGHTENINGS and any(split)

    def _without_relaxation(self) -> bool:
        """A relaxation may be unbounded, or defeat the solver, where the model is not."""
        covers = self.workspace.tightened_covers
        if self.status not in ("unbounded", "failed") or not covers:
            return False
        if not self._tighten(None, {}):
            return False
        before = sum(len(cover.places) for cover in covers)
        for cover in covers:
            cover.split_all(self.workspace.most_cells(cover) // 8)
            cover.relaxation.densify(cover.cells)
        return sum(len(cover.places) for cover in covers) > before

    def _consider(self, attempt: Attempt) -> None:
        if self.best is None or attempt.answer.objective <= self.best.answer.objective:
            self.best = attempt
