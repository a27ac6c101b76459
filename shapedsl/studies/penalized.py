"""PR(λ), compiled once and solved at one λ after another."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shapedsl.diagnostics import InfeasibleError, SolveError
from shapedsl.diagnostics.layout import figure
from shapedsl.explain.failures import explain, refuse_contradiction
from shapedsl.fits import Fit
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.model.turns import has_turns
from shapedsl.parallel import progress
from shapedsl.refine.loop import refine
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.solving.proving import prove
from shapedsl.solving.searching import find
from shapedsl.studies.subject import Solution, Subject, reason


@dataclass(frozen=True, eq=False)
class PathPoint:
    """One solve of PR. Without a solution, `fit` is None and the figures are NaN.

    `status` is a fit's, or "unbounded", "failed" or "time_limit". `loss` is L, which includes the
    penalties written in the model. `slack` bounds how far `objective` is from PR's optimum.
    `meets` says whether C ≤ θ, and is None on a path without thresholds.
    """

    multipliers: Mapping[str, float]
    status: str
    loss: float = math.nan
    violations: Mapping[str, float] = field(default_factory=dict)
    objective: float = math.nan
    slack: float = math.nan
    meets: bool | None = None
    solves: int = 0
    seconds: float = 0.0
    solution: Solution | None = field(default=None, repr=False)

    @property
    def fit(self) -> Fit | None:
        """The fit at these multipliers, if there is one."""
        return self.solution.fit if self.solution else None

    @property
    def is_solved(self) -> bool:
        """Whether there is a fit, and its hard constraints are proved."""
        return math.isfinite(self.loss) and self.status != "unproved"

    @property
    def prices(self) -> Array:
        """The multipliers as an array."""
        return np.array([*self.multipliers.values()])

    @property
    def indices(self) -> Array:
        """The violations as an array, in the same order."""
        return np.array([self.violations[name] for name in self.multipliers])


class Penalized:
    """PR, compiled once. Vectors of λ, θ and C are in the order of `subject.names`."""

    def __init__(self, subject: Subject, options: Options, solver: Solver) -> None:
        self.subject, self.options, self.solver = subject, options, solver
        self.thresholds: Array | None = None
        self._workspace = Workspace(
            subject.selection.problem, replace(options, method="penalty", multipliers=1.0)
        )
        refuse_contradiction(self._workspace, thorough=False)
        self._natural_indices = _natural_indices(self._workspace, subject.names)
        self._solved: dict[tuple[float, ...], PathPoint] = {}
        self._is_feasible = False

    def at(self, prices: Array) -> PathPoint:
        key = tuple(prices.tolist())
        if key not in self._solved:
            with progress(f"multiplier{'s' * (len(key) > 1)} {', '.join(map(figure, key))}"):
                self._solved[key] = self._solve(self.by_name(prices))
        point = self._solved[key]
        return point if self.thresholds is None else replace(point, meets=self._meets(point))

    def adopt(self, point: PathPoint) -> PathPoint:
        """Take in a point that a copy of this solved."""
        self._solved.setdefault(tuple(point.multipliers.values()), point)
        self._is_feasible |= point.solution is not None
        return self.at(point.prices)

    def by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.subject.names, values.tolist(), strict=True))

    def cost(self, point: PathPoint) -> float:
        """L, as something to minimize."""
        return self.subject.sign * point.loss

    def loss_of(self, solution: Solution) -> float:
        """L: the penalties that the model itself writes stay in."""
        outcome = solution.outcome
        written = (c.name for c in self.subject.problem.model.constraints if c.penalty is not None)
        paid = sum(outcome.multipliers[name] * outcome.violations[name].index for name in written)
        return outcome.loss + self.subject.sign * paid

    def constrained(self, thresholds: Array) -> Solution | str:
        """PC(θ) solved directly, or the reason why it has no solution."""
        options = self.options
        if thresholds.any():
            options = replace(options, method="penalty", thresholds=self.by_name(thresholds))
        try:
            solution = self.subject.solve(options, self.solver)
        except (InfeasibleError, SolveError) as error:
            return reason(error)
        return reason(solution.failure) if solution.failure else solution

    @property
    def free(self) -> PathPoint:
        return self.at(np.zeros(len(self.subject.names)))

    @cached_property
    def sizes(self) -> Array:
        """The unconstrained fit's C. A constraint that it obeys gets the least of the others'.

        They are compared, and converted, by each constraint's natural size.
        """
        natural = self._natural_indices
        indices = self.free.indices if self.free.is_solved else 0 * natural
        broken = indices > 1e-9 * natural
        typical = float((indices / natural)[broken].min()) if broken.any() else 1.0
        return np.where(broken, indices, typical * natural)

    @cached_property
    def stake(self) -> float:
        """The loss that the unconstrained fit gives up to obey every constraint."""
        hard = self.constrained(0 * self._natural_indices)
        costs = [self.cost(self.free)] if self.free.is_solved else []
        costs += [] if isinstance(hard, str) else [self.subject.sign * self.loss_of(hard)]
        size = max(map(abs, costs), default=0.0)
        if len(costs) == 2:
            size = max(costs[1] - costs[0], self.options.gap * size)
        program = self._workspace.pose(tightened=False).assembled.program
        return size if size > 10 * program.negligible else program.least_scale or 1.0

    @cached_property
    def reference(self) -> Array:
        """Multipliers at which the unconstrained fit's penalty equals the stake."""
        return self.stake / (len(self.sizes) * self.sizes)

    def _meets(self, point: PathPoint) -> bool:
        assert self.thresholds is not None
        if not point.is_solved or point.solution is None:
            return False
        measured = [point.solution.outcome.violations[name] for name in self.subject.names]
        # A share of 0 means that it fails nowhere by more than the verifier's tolerance.
        return all(
            found.index <= limit or (limit == 0 and found.share == 0)
            for found, limit in zip(measured, self.thresholds, strict=True)
        )

    def _solve(self, multipliers: dict[str, float]) -> PathPoint:
        solver, started, before = self.solver, time.perf_counter(), self.solver.solves
        self._workspace.reprice(multipliers)
        search = refine(Search(self._workspace, solver))
        if search.status != "infeasible" and has_turns(self._workspace.written.model):
            # That was only the relaxation with no place, which gives no fit.
            search.best = None
            with suppress(InfeasibleError, SolveError):
                search = find(self._workspace.written, self._workspace.options, solver)
        if search.best is None:
            # Multipliers cannot change what is feasible: the fault is in what stays hard.
            if search.status == "infeasible" and not self._is_feasible:
                raise explain(search)
            status = search.status if search.status in ("unbounded", "time_limit") else "failed"
            seconds = time.perf_counter() - started
            return PathPoint(multipliers, status, solves=solver.solves - before, seconds=seconds)
        self._is_feasible = True
        solved = prove(search)
        seconds, solves = time.perf_counter() - started, solver.solves - before
        solution = self.subject.solution(solved, seconds, solves)
        outcome = solution.outcome
        return PathPoint(
            multipliers,
            outcome.status,
            self.loss_of(solution),
            {name: outcome.violations[name].index for name in multipliers},
            outcome.objective,
            solution.slack + search.best.subproblem.assembled.program.negligible,
            solves=solves,
            seconds=seconds,
            solution=solution,
        )


def _natural_indices(workspace: Workspace, names: list[str]) -> Array:
    """The C of each constraint if it failed everywhere by the natural size of its terms."""
    scales, totals = workspace.scales, dict.fromkeys(names, 0.0)
    for shortfall in workspace.statement.shortfalls:
        if shortfall.constraint in totals:
            sizes = scales.of_cones(shortfall.rows, shortfall.matrix)
            totals[shortfall.constraint] += float(shortfall.weights @ sizes)
    for cover in workspace.covers:
        if cover.origin.constraint in totals:
            volume = cover.piece.depth * float(cover.cells.volumes.sum())
            totals[cover.origin.constraint] += volume * cover.natural
    return np.array([total or 1.0 for total in totals.values()])
