"""A bound model under study, with its smoothness selected once for every solve."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from shapedsl import solving
from shapedsl.binding import Facts
from shapedsl.diagnostics import Diagnostic, ModelError, ShapeError
from shapedsl.fits import Fit
from shapedsl.lowering.treatment import relaxable
from shapedsl.model.certificate import Certificate
from shapedsl.model.checked import CheckedModel
from shapedsl.model.options import Options
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.records import Record, record_solve
from shapedsl.selection import Selection, select
from shapedsl.solvers import Solver
from shapedsl.studies import codes

# What solving and measuring leave uncertain in an objective, whatever its gap says.
_RESOLUTION = 1e-7


@dataclass(frozen=True, eq=False)
class Solution:
    """A solve and its proof. `failure` is set where a promised constraint is not proved."""

    record: Record
    certificate: Certificate
    failure: Diagnostic | None

    @property
    def outcome(self) -> Outcome:
        return self.record.outcome

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.record, self.certificate)

    def __reduce__(self) -> tuple[object, ...]:
        # A pickled `Fit` leaves its proof behind, so it is made again from its parts.
        return Solution, (self.record, self.certificate, self.failure)

    @property
    def slack(self) -> float:
        """How far the objective may be from the exact optimum."""
        outcome = self.outcome
        if outcome.lower_bound is None:
            return float("inf")
        size = max(abs(outcome.objective), abs(outcome.loss))
        return abs(outcome.objective - outcome.lower_bound) + _RESOLUTION * size


@dataclass(frozen=True, eq=False)
class Subject:
    """A model under study: `written` before binding, and `problem` when bound to `facts`."""

    written: CheckedModel
    problem: Problem
    facts: Facts
    file: Path | None
    options: Options

    @cached_property
    def selection(self) -> Selection:
        return select(self.problem, self.options)

    @property
    def names(self) -> list[str]:
        """The constraints that take a multiplier."""
        return relaxable(self.problem.model)

    @property
    def sign(self) -> int:
        """Turns a reported objective into one to minimize, and back."""
        return -1 if self.problem.model.maximizes else 1

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return (*self.problem.model.warnings, *self.problem.warnings)

    def require_names(self) -> None:
        if not self.names:
            message = "the model has no constraint that a multiplier could be put on"
            advice = (
                "equalities, norm bounds and constraints written with `penalty` or `within` "
                "are kept as they are; write a plain inequality"
            )
            raise ModelError(Diagnostic(codes.NOTHING_TO_PENALIZE, message, None, advice))

    def solve(self, options: Options, solver: Solver, problem: Problem | None = None) -> Solution:
        """Solve the problem with its smoothness selected, or a variant of it."""
        problem = problem or self.selection.problem
        started, before = time.perf_counter(), solver.solves
        solved = solving.prove_in_time(solving.find(problem, options, solver, options.halfway()))
        return self.solution(solved, time.perf_counter() - started, solver.solves - before)

    def solution(self, solved: solving.Solved, seconds: float, solves: int) -> Solution:
        outcome = replace(self.selection.describe(solved, seconds).outcome, solves=solves)
        record = record_solve(self.problem, self.facts, solved.estimate, outcome, self.file)
        return Solution(record, solved.certificate, solved.failure)


def bad_study(message: str, advice: str | None = None) -> ModelError:
    return ModelError(Diagnostic(codes.BAD_STUDY, message, suggestion=advice))


def reason(failure: ShapeError | Diagnostic) -> str:
    """Why something failed, in one line."""
    found = failure if isinstance(failure, Diagnostic) else failure.diagnostics[0]
    return f"{' '.join(found.message.split())} [{found.code}]"
