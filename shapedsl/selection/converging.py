"""More knots for a model with no data, until they stop changing its optimum.

No noise sets a limit there, so only the objective can say how fine is fine enough.
"""

from contextlib import suppress

import numpy as np

from shapedsl.diagnostics import ShapeError
from shapedsl.model.clock import OutOfTimeError
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.turns import has_turns
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Mask
from shapedsl.refine.loop import refine
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.solvers import Solver
from shapedsl.solving import find
from shapedsl.spaces.catalogue import specs
from shapedsl.spaces.iterate import Iterate
from shapedsl.spaces.spec import SpaceSpec

_MOST_ROUNDS, _MOST_SIZE = 12, 700
# Spans are split where the last knots moved the solution by this share of the most that they did.
_MOVED = 0.03
# An objective that falls to this share of its first value is on its way to zero.
_VANISHED = 1e-6


def converged(
    problem: Problem, settings: Settings, options: Options, deadline: Deadline
) -> tuple[Settings, float]:
    """The settings, and the share by which the last knots moved the objective if that is too much.

    Even at a corner, halving the spans removes half of the error. So half of the gap is allowed.
    """
    model, gap = problem.model, options.gap
    free = [spec for spec in specs(model) if spec.may_refine]
    if model.all_fits or not model.objectives or not free:
        return settings, 0.0

    def solved(own: Settings) -> tuple[float, float, Iterate] | None:
        with suppress(OutOfTimeError, ShapeError):
            given = with_settings(problem, own), Options(gap=gap / 5)
            solver = Solver(options.solver, deadline.seconds_left)
            is_turned = has_turns(model)
            search = (
                find(*given, solver) if is_turned else refine(Search(Workspace(*given), solver))
            )
            if best := search.best:
                return best.answer.objective, search.negligible(best), best.iterate
        return None

    if (last := solved(settings)) is None:
        return settings, 0.0
    least, before, moved = _VANISHED * abs(last[0]), None, 0.0
    for _ in range(_MOST_ROUNDS):
        finer = dict(settings)
        for spec in free:
            marks = _marks(spec, before, last[2])
            if marks.size + marks.sum() <= _MOST_SIZE:
                finer[spec.name] = spec.finer(problem, settings[spec.name], marks)
        if finer == settings or (found := solved(finer)) is None:
            break
        if abs(last[0] - found[0]) <= max(gap / 2 * abs(found[0]), least, found[1]):
            return settings, 0.0
        moved = abs(last[0] - found[0]) / max(abs(last[0]), abs(found[0]))
        settings, before, last = finer, last[2], found
    return settings, moved


def _marks(spec: SpaceSpec, before: Iterate | None, after: Iterate) -> Mask:
    """The coordinates that the last knots changed; at first, all of them."""
    space = after.spaces[spec.name]
    changes = np.zeros(space.size)
    for member in spec.function.members if before else ():
        assert before is not None
        earlier = space.embedded(before.spaces[spec.name], before.coordinates[member])
        assert earlier is not None
        changes = np.maximum(changes, np.abs(after.coordinates[member] - earlier))
    return np.asarray(changes >= _MOVED * changes.max())
