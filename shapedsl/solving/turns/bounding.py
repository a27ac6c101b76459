"""The lower bound for some ranges of places. It needs only relaxed programs, which cost least."""

from dataclasses import dataclass

import numpy as np

from shapedsl.model.clock import OutOfTimeError
from shapedsl.refine.loop import refine, split_cells
from shapedsl.refine.outside_basis import OutsideBasis
from shapedsl.refine.policy import FINER_CUT, SHARE, TRIFLE, error_budgets
from shapedsl.refine.search import Search
from shapedsl.refine.subproblems import SolveResult
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver


@dataclass(frozen=True, eq=False)
class Relaxed:
    """A relaxed solution, whose objective is at most its `doubt` above the relaxation's optimum.

    Unless it `is_whole`, that is the optimum over the basis alone.
    """

    search: Search
    result: SolveResult
    outside: OutsideBasis
    doubt: float
    is_whole: bool

    @property
    def bound(self) -> float:
        return self.result.answer.objective - self.doubt

    @property
    def budget(self) -> float:
        return self.search.budget(self.result)

    def strengthen(self) -> bool:
        """Add what this solution shows the relaxation to lack. Returns whether there was any."""
        search, result, workspace = self.search, self.result, self.search.workspace
        budgets = error_budgets(search, result, self.budget)
        # Dips are looked for cell by cell, and a softened constraint is relaxed by its cells.
        changed = split_cells(search, result, budgets)
        for cover, own in budgets.items():
            if cover.treatment == "hard":
                before, binding = cover.places, result.binding(cover)
                cover.relaxation.cut_off(result.iterate, cover.cells, -TRIFLE * own.value, binding)
                changed |= not np.array_equal(before, cover.places)
        if self.doubt > SHARE * self.budget and workspace.options.basis == "auto":
            changed |= workspace.enlarge(self.outside.grown_spaces(workspace.cut / FINER_CUT))
        return changed


def relax(workspace: Workspace, solver: Solver) -> Relaxed | str:
    """Or the solver's status, where there is no solution."""
    search = refine(Search(workspace, solver), "relaxed")
    if (result := search.relaxed) is None:
        if search.status == "time_limit":
            raise OutOfTimeError
        return search.status
    assembled, answer, budget = result.subproblem.assembled, result.answer, search.budget(result)
    outside = OutsideBasis(assembled, answer, result.limits(workspace.plan, workspace.scales))
    gain = outside.gain(TRIFLE * budget)
    if gain and assembled.program.integers:
        gain = np.inf  # The duals speak only for these values of the integers.
    is_known = np.isfinite(gain) and (outside.is_sharp or gain <= SHARE * budget)
    # An inexhaustible basis is always far from whole, so its own bound would be no bound.
    is_whole = bool(is_known or workspace.is_inexhaustible)
    doubt = answer.objective - answer.bound + (gain if is_whole else 0.0)
    return Relaxed(search, result, outside, doubt, is_whole)
