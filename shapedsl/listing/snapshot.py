"""The program that a solve ends with."""

from dataclasses import dataclass

from shapedsl.diagnostics import InfeasibleError
from shapedsl.explain.failures import refuse_contradiction
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.program.cone_program import Answer
from shapedsl.refine.loop import refine
from shapedsl.refine.posing import Posed
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A posed program and its answer. Without a solution it is the first tightened program."""

    workspace: Workspace
    posed: Posed
    answer: Answer


def final_program(problem: Problem, options: Options, solver: Solver) -> Snapshot:
    """Search as `solving.find` does."""
    workspace = Workspace(problem, options)
    try:
        refuse_contradiction(workspace, thorough=False)
    except InfeasibleError:
        return Snapshot(workspace, workspace.pose(tightened=True), Answer("infeasible"))
    search = refine(Search(workspace, solver))
    if search.best is not None:
        return Snapshot(workspace, search.best.posed, search.best.answer)
    fresh = Workspace(problem, options)
    status = "failed" if search.status == "optimal" else search.status
    return Snapshot(fresh, fresh.pose(tightened=True), Answer(status))
