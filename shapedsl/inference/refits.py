"""One compilation of a fit's problem, solved and proved again for each perturbation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapedsl.diagnostics import Diagnostic, SolveError
from shapedsl.inference.noise import Noise, measure
from shapedsl.inference.rows import observe
from shapedsl.model.fitted import Estimate
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Answer, ConeProgram
from shapedsl.records import codes
from shapedsl.refine.cover import ErrorBudget
from shapedsl.refine.loop import refine
from shapedsl.refine.search import FIRST_BACKOFF, Search
from shapedsl.refine.subproblems import SolveResult
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.solving.proving import REPAIR_BACKOFFS, repair
from shapedsl.solving.searching import find
from shapedsl.verify import certify

_COARSER = (1e2, 1e4, 1e5)
_PILOTS = 4


@dataclass(frozen=True, eq=False)
class Refit:
    """One proved draw."""

    estimate: Estimate
    was_repaired: bool


class _Perturbing(Solver):
    """A solver that perturbs whatever program it is given."""

    def __init__(self, noise: Noise, seed: Sequence[int], inner: Solver) -> None:
        super().__init__()
        self._noise, self._seed, self._inner = noise, seed, inner

    def solve(self, program: ConeProgram, guess: Array | None, backoff: float = 0.0) -> Answer:
        return self._inner.solve(self._noise.perturbed(program, self._seed), guess, backoff)

    def project(self, program: ConeProgram, backoff: float) -> Answer | None:
        return self._inner.project(self._noise.perturbed(program, self._seed), backoff)


class Refitter:
    """A compiled problem to draw from. Once made, a refit depends on nothing but its seed."""

    def __init__(self, workspace: Workspace, start: SolveResult, solver: Solver) -> None:
        self._workspace, self._start = workspace, start
        fitted = start.subproblem.assembled
        if workspace.spaces is not fitted.spaces:
            workspace.use(fitted.spaces)
        observed = observe(workspace, self._start.iterate)
        self._noise = measure(observed, workspace.assembler, fitted)
        by_row = (source.loss for source in self._noise.sources)
        squared = (loss for loss in workspace.statement.losses if loss.function.is_quadratic)
        workspace.statement = replace(workspace.statement, losses=(*by_row, *squared))
        self._pose(solver)
        self._widen(solver)

    def refit(self, seed: Sequence[int], deadline: Deadline) -> Refit | None:
        """None where no solution is found, or none is proved."""
        inner = Solver(self._workspace.options.solver, deadline.seconds_left)
        solver = _Perturbing(self._noise, seed, inner)
        return _proved(self._workspace, self._solved(solver), solver)

    def _solved(self, solver: Solver) -> SolveResult:
        start = self._start
        if all(
            own.is_whole and not cover.piece.cuts for cover, own in start.subproblem.sets.items()
        ):
            program = start.subproblem.assembled.program
            return SolveResult(
                start.subproblem, solver.solve(program, start.answer.x, FIRST_BACKOFF)
            )
        return self._workspace.tighten(solver, [start], FIRST_BACKOFF, {})

    def _pose(self, solver: Solver) -> None:
        start = self._workspace.tighten(solver, [self._start], FIRST_BACKOFF, {})
        if start.answer.status != "optimal":
            raise _unsolved(solver)
        self._start = start

    def _widen(self, solver: Solver) -> None:
        """The covers are fine only where the fit binds, and a draw may bind elsewhere."""
        workspace, refined = self._workspace, False
        for pilot in range(_PILOTS if workspace.tightened_covers else 0):
            result = self._solved(_Perturbing(self._noise, [pilot], solver))
            for cover in workspace.tightened_covers if result.answer.status == "optimal" else ():
                most = min(workspace.most_cells(cover), 2 * len(cover.cells))
                value = 0.1 * np.sqrt(workspace.options.gap) * result.size_of(cover)
                refined |= cover.refine(result.iterate, ErrorBudget(value, np.inf, most))
        if refined:
            self._pose(solver)


class Piloted(NamedTuple):
    """A refitter, with how many of its pilot draws failed and how many needed repair."""

    refitter: Refitter
    failed: int
    repaired: int


def piloted(problem: Problem, options: Options, deadline: Deadline) -> Piloted:
    """On the longest basis whose pilot draws are proved at once, or else the one that does best.

    A draw moves along the basis's faintest directions, which the fit leaves alone. Their huge
    coefficients cancel, and the rounding can break an equality or a slope that is held at zero.
    """
    solver, found = Solver(options.solver, deadline.seconds_left), list[Piloted]()
    for search in _searches(problem, options, solver):
        if search.best and _proved(search.workspace, search.best, solver):
            try:
                refitter = Refitter(search.workspace, search.best, solver)
            except SolveError:
                continue
            count = _PILOTS if problem.model.constraints else 0
            refits = [*filter(None, (refitter.refit([n], deadline) for n in range(count)))]
            repaired = sum(refit.was_repaired for refit in refits)
            found.append(Piloted(refitter, count - len(refits), repaired))
            if len(refits) - repaired == count or deadline.has_passed:
                break
    if not found:
        raise _unsolved(solver)
    return min(found, key=lambda own: (own.failed, own.repaired))


def _searches(problem: Problem, options: Options, solver: Solver) -> Iterator[Search]:
    yield find(problem, options, solver)
    for coarseness in _COARSER:
        yield refine(Search(Workspace(problem, options, coarseness), solver))


def _proved(workspace: Workspace, result: SolveResult, solver: Solver) -> Refit | None:
    if result.answer.status != "optimal":
        return None
    search = Search(workspace, solver, best=result)
    lacking: dict[str, float] = {}
    assert search.best is not None
    for backoff in (None, *REPAIR_BACKOFFS):
        if backoff and not repair(search, backoff, lacking):
            continue
        estimate = workspace.estimate(search.best.iterate)
        checks = certify(workspace.written, estimate).checks
        unproved = [c for c in checks if c.verdict != "proved" and workspace.plan.promises(c.name)]
        if not unproved:
            return Refit(estimate, backoff is not None)
        lacking |= {
            c.name: 2 * (lacking.get(c.name, 0) + c.residual) for c in unproved if c.residual
        }
    return None


def _unsolved(solver: Solver) -> SolveError:
    if solver.out_of_time:
        message, advice = "the time limit passed before the first draw", "raise the limit"
    else:
        message = "the model leaves too little room for draws to be proved"
        advice = "a larger ridge, or a band in place of constraints that leave no room, often helps"
    return SolveError(Diagnostic(codes.TOO_FEW_DRAWS, message, suggestion=advice))
