"""The selection of every free hyperparameter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shapedsl import solving
from shapedsl.explain.identities import refuse_partial_identities
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.selection.choosing import CHOOSING_SHARE, choose_settings
from shapedsl.selection.report import hyperparameters
from shapedsl.selection.settings import with_settings


@dataclass(frozen=True, eq=False)
class Selection:
    """A problem with nothing left free, and the record of what was chosen for it."""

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


def select(problem: Problem, options: Options, is_modest: bool = False) -> Selection:
    """Choose what the model leaves free. The choice is the same for every method."""
    refuse_partial_identities(problem)
    deadline = Deadline.after(options.seconds_left(CHOOSING_SHARE))
    settings = choose_settings(problem, options, deadline, is_modest)
    return Selection(with_settings(problem, settings), hyperparameters(problem.model, settings))
