"""The program that a solve ends with: as it was posed, and as other solvers get it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shapedsl.diagnostics import InfeasibleError
from shapedsl.explain.failures import refuse_contradiction
from shapedsl.lowering.statement import Origin
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Member
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.turns import has_turns
from shapedsl.program.cbf import Notes, cbf_lines
from shapedsl.program.conditioning import condition
from shapedsl.program.cone_program import Answer
from shapedsl.program.standard_form import StandardForm, standard_form
from shapedsl.refine.loop import refine
from shapedsl.refine.search import Search
from shapedsl.refine.subproblems import Subproblem
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.solving import find


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A program and its answer. Without a solution it is the first tightened program."""

    workspace: Workspace
    subproblem: Subproblem
    answer: Answer


def final_program(problem: Problem, options: Options, solver: Solver) -> Snapshot:
    """Search as `solving.find` does. Where shapes change, it is the program at the best places."""
    if has_turns(problem.model):
        problem = find(problem, options, solver).workspace.written
    workspace = Workspace(problem, options)
    try:
        refuse_contradiction(workspace, thorough=False)
    except InfeasibleError:
        return Snapshot(workspace, workspace.pose(tightened=True), Answer("infeasible"))
    search = refine(Search(workspace, solver))
    if search.best is not None:
        return Snapshot(workspace, search.best.subproblem, search.best.answer)
    fresh = Workspace(problem, options)
    status = "failed" if search.status == "optimal" else search.status
    return Snapshot(fresh, fresh.pose(tightened=True), Answer(status))


@dataclass(frozen=True, eq=False)
class Export:
    """The program as other solvers get it, with the statement behind each of its rows.

    The model's objective is the form's times `scale`, negated where it is to be maximized.

    `origins` has one entry for each block, and `squares` one for each run of so many squares.
    """

    form: StandardForm
    scale: float
    maximize: bool
    origins: tuple[Origin, ...]
    squares: tuple[tuple[int, Origin], ...]

    def cbf(self, header: list[str]) -> Iterator[str]:
        squares = [(count, _note(origin)) for count, origin in self.squares]
        notes = Notes(header, [*map(_note, self.origins)], squares)
        return cbf_lines(self.form, self.scale, self.maximize, notes)


def export(snapshot: Snapshot) -> Export:
    assembled, answer = snapshot.subproblem.assembled, snapshot.answer
    model, program, scale = snapshot.workspace.problem.model, assembled.program, 1.0
    conditioned = condition(program, 0.0, answer.x if answer.status == "optimal" else None)
    # Where the equalities rule out every solution, or fix every unknown, they stay as rows.
    if conditioned is not None and conditioned.program.size:
        program, scale = conditioned.program, conditioned.objective_scale

    statement, origins, squares = assembled.statement, list(assembled.origins), []
    program = replace(program, constant=program.constant + statement.set_aside / scale)
    ridges = (_ridge_origin(model, h[-1][0]) for h in statement.ridges)
    terms = [*(loss.origin for loss in statement.losses), *ridges]
    for loss, origin in zip(program.losses, terms, strict=True):
        alone = standard_form(replace(program, blocks=(), losses=(loss,)))
        origins += [origin] * len(alone.blocks)
        squares.append((alone.squares.shape[0], origin))
    return Export(standard_form(program), scale, model.maximizes, tuple(origins), tuple(squares))


def _ridge_origin(model: CheckedModel, member: Member) -> Origin:
    spans = [fit.span for fit in model.fits if member in fit.members]
    spans += [term.span for term in model.objectives if member in term.form.members()]
    return Origin(f"norm({member})^2", spans[0] if spans else None)


def _note(origin: Origin) -> str:
    span = origin.span
    place = f"{span.source.name}:{span.line}" if span else ""
    return ": ".join(filter(None, (place, origin.constraint, origin.label)))
