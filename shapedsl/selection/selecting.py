"""A model with nothing left open, and the record of what was chosen for it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from shapedsl.diagnostics import ShapeError
from shapedsl.explain.identities import refuse_partial_identities
from shapedsl.model.clock import OutOfTimeError
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.selection.choosing import CHOOSING_SHARE, choose_settings
from shapedsl.selection.report import hyperparameters
from shapedsl.selection.settings import with_settings
from shapedsl.solvers import Solver
from shapedsl.solving import proving as solving

# Two choices have different ridges, which may part their objectives by this share.
_RIDGE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Settled:
    problem: Problem
    hyperparameters: Mapping[str, object]

    def describe(self, solved: solving.Solved, seconds: float) -> solving.Solved:
        """A solve of this problem, with the choices and earlier warnings in its outcome."""
        earlier = (*self.problem.model.warnings, *self.problem.warnings)
        outcome = replace(
            solved.outcome,
            seconds=seconds,
            hyperparameters=self.hyperparameters,
            warnings=tuple(dict.fromkeys((*earlier, *solved.outcome.warnings))),
        )
        return replace(solved, outcome=outcome)


def solve(problem: Problem, options: Options) -> solving.Solved:
    started = time.perf_counter()
    solver = Solver(options.solver, options.seconds_left())
    settled = settle(problem, options)
    solved = solving.solve(settled.problem, options, solver)
    if solved.was_blurred and solved.outcome.status != "optimal":
        # Terms cancel under a long bandwidth with a faint ridge, and a shorter one fits as well.
        with suppress(ShapeError, OutOfTimeError):
            modest = settle(problem, options, is_modest=True)
            if modest.hyperparameters != settled.hyperparameters:
                solver = Solver(options.solver, options.seconds_left())
                if _is_better(other := solving.solve(modest.problem, options, solver), solved):
                    settled, solved = modest, other
    return settled.describe(solved, time.perf_counter() - started)


def _is_better(new: solving.Solved, old: solving.Solved) -> bool:
    if new.failure or old.failure:
        return not new.failure
    sign = -1 if new.problem.model.maximizes else 1
    rise = sign * (new.outcome.objective - old.outcome.objective)
    return rise <= _RIDGE_SHARE * abs(old.outcome.objective) * (new.outcome.status == "optimal")


def settle(problem: Problem, options: Options, is_modest: bool = False) -> Settled:
    """The choice is the same for every method."""
    refuse_partial_identities(problem)
    deadline = Deadline.after(options.seconds_left(CHOOSING_SHARE))
    settings = choose_settings(problem, options, deadline, is_modest)
    return Settled(with_settings(problem, settings), hyperparameters(problem.model, settings))
