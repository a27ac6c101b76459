"""The search for a solution that obeys a model, or the reason why there is none."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from shapedsl.diagnostics import Diagnostic, SolveError
from shapedsl.explain.failures import explain, refuse_contradiction
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.turns import has_turns
from shapedsl.parallel import progress
from shapedsl.refine import codes
from shapedsl.refine.loop import refine
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.solving.turns import find_places

# Measuring an unknown from a solution is worth another search if that shrinks it to this share.
_SHRINKAGE = 1e-2
# Each gains at least two digits.
_MOST_RECENTRINGS = 3


@contextmanager
def overflow_refused() -> Iterator[None]:
    """What overflows gives a poor solution, none, or this error. The verifier relies on none."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (OverflowError, np.linalg.LinAlgError):
        message = "the model's numbers overflow in its program"
        advice = "choose units in which its coefficients and intervals are nearer to 1"
        raise SolveError(Diagnostic(codes.SOLVER_FAILED, message, None, advice)) from None


@progress("solving")
@overflow_refused()
def find(problem: Problem, options: Options, solver: Solver, pause: float = math.inf) -> Search:
    """A search that found a solution, and is paused if it could not end by the time `pause`."""
    if has_turns(problem.model):
        return find_places(problem, options, solver, pause, find)
    search = Search(workspace := Workspace(problem, options), solver)
    refuse_contradiction(workspace, thorough=False)
    plateau = workspace.plateau
    if plateau and plateau.is_partial(workspace.problem) and not workspace.is_inexhaustible:
        # Only a bare trend can obey the model, and that is no fit to data.
        if not problem.model.fits and (found := bare_trend(search)) and found.gap_is_met:
            return found
        raise explain(search)
    refine(search, pause=pause)
    is_refined = options.cells is None and options.tightening == "auto"
    is_stuck = search.best is None and search.status not in ("unbounded", "time_limit")
    if is_stuck and (is_refined or plateau):
        search = bare_trend(search) or search
    if search.best is None:
        raise explain(search)
    for _ in range(_MOST_RECENTRINGS):
        if (closer := _recentred(search, pause)) is None:
            break
        search = closer
    return search


def bare_trend(search: Search) -> Search | None:
    """A bare trend needs no margin, so it may obey a model that leaves no room for one."""
    bare = refine(Search(search.workspace.coarsened(np.inf), search.solver), "feasible")
    if search.relaxed:
        bare.relaxed = search.relaxed
        bare.bounds = replace(search.bounds, is_settled=bare.bounds.is_settled)
    elif not search.workspace.plateau:
        # A bound over an empty basis says nothing of the model.
        bare.bounds.scope = "rkhs"
    return bare if bare.best else None


def _recentred(search: Search, pause: float) -> Search | None:
    """A search in unknowns measured from this solution, if their levels hid its objective."""
    best, workspace = search.best, search.workspace
    assert best is not None
    objective, options, model = best.answer.objective, workspace.options, workspace.problem.model
    is_met = search.width <= options.gap * abs(objective)
    if is_met or search.stop == "paused" or search.solver.out_of_time:
        return None
    if model.fits and not (model.objectives and abs(objective) <= search.negligible(best)):
        return None  # A fit is measured from its responses already.
    closer = Workspace(workspace.written, options, near=workspace.estimate(best.iterate))
    sizes = workspace.scales.values
    if not any(own < _SHRINKAGE * sizes[name] for name, own in closer.scales.values.items()):
        return None
    found = refine(Search(closer, search.solver), pause=pause)
    allowed = objective + options.gap * abs(objective)
    return found if found.best and found.best.answer.objective <= allowed else None
