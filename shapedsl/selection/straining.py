"""More knots, where conditions at many points ask for sharper bends than the chosen ones allow."""

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.lowering.room import strained
from shapedsl.lowering.statement import Requirement, Statement
from shapedsl.model.forms import Member
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Mask
from shapedsl.refine.workspace import Workspace
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.spaces.catalogue import specs

_MOST_ROUNDS = 8
# Any knots meet fewer conditions than these. Beside more, a few more knots would change little.
_FEWEST, _MOST = 3, 10_000


def with_knots_enough(problem: Problem, settings: Settings, deadline: Deadline) -> Settings:
    """The settings come back as they were if no knots will do, and the solve then says why."""
    model, found = problem.model, settings
    if not any(spec.may_refine for spec in specs(model)):
        return settings
    parts = (part for c in model.constraints if not c.is_soft for part in c.parts if part.is_finite)
    if not _FEWEST <= sum(Points.of(problem, part.domain).count for part in parts) <= _MOST:
        return settings
    for _ in range(_MOST_ROUNDS):
        if not (marks := _strained(with_settings(problem, found))):
            return found
        finer = dict(found)
        for spec in specs(model):
            if own := [marks[member] for member in spec.function.members if member in marks]:
                finer[spec.name] = spec.finer(problem, found[spec.name], np.any(own, axis=0))
        if finer == found or deadline.has_passed:
            break
        found = finer
    return settings


def _strained(problem: Problem) -> dict[Member, Mask]:
    workspace = Workspace(problem, Options())
    covers = [cover for cover in workspace.covers if cover.treatment == "hard"]
    rows = [
        Requirement.inequality(c.cone, c.tightening(workspace.spaces).rows(), c.origin, lazy=True)
        for c in covers
    ]
    statement = workspace.statement
    conditions = Statement((), statement.linear, {}, statement.requirements)
    return strained(workspace.assembler.assemble(conditions, rows))
