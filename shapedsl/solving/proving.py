"""The proof of a solution, and its repair where it falls just short."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from shapedsl.diagnostics import Diagnostic
from shapedsl.explain.failures import explain, not_proved
from shapedsl.explain.reporting import report
from shapedsl.model.certificate import Certificate, Check
from shapedsl.model.clock import OutOfTimeError, allowing
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Aggregate, Variable
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.parallel import progress
from shapedsl.refine.cancellation import caps_for
from shapedsl.refine.loop import refine, split_cells
from shapedsl.refine.policy import error_budgets
from shapedsl.refine.search import Bounds, Search
from shapedsl.refine.subproblems import SolveResult
from shapedsl.refine.workspace import Workspace
from shapedsl.solving.searching import bare_trend, overflow_refused
from shapedsl.solving.turns import PlacedSearch
from shapedsl.spaces.iterate import Iterate
from shapedsl.spaces.unknowns import Unknowns
from shapedsl.verify import certify, value_of

# Ever further inside its rows, in the solver's units: each a hundred times the last.
REPAIR_BACKOFFS = (1e-6, 1e-4)
# Large coefficients cancel, and their rounding can break an equality; a shorter basis has smaller.
_COARSENESS = (1.0, 1e5)
# By trial: the caps that are tried in turn, and the refinements of the covers under each.
_MOST_CAPS, _CAPPED_ROUNDS = 2, 3
# A refined fit may take so many times as long to prove as an early one.
_PROOF_RESERVE = 2.0


@dataclass(frozen=True, eq=False)
class Solved:
    """A solution with its verdicts and figures.

    `failure` is set where a constraint that was promised is not proved.

    `was_blurred` says that the best solution had terms that cancel too far for it to be proved.
    `unknowns` are given where nothing else records their prior.
    """

    problem: Problem
    estimate: Estimate
    outcome: Outcome
    certificate: Certificate
    failure: Diagnostic | None
    was_blurred: bool = False
    unknowns: Unknowns | None = None


@overflow_refused()
def prove_in_time(search: Search) -> Solved:
    """Prove a solution. A paused search then knows how long that takes, and goes on."""
    started, solved, solver = time.time(), prove(search), search.solver
    if search.stop == "paused":
        solver.leave(_PROOF_RESERVE * (time.time() - started) - search.workspace.options.overtime)
        early = search.best
        with suppress(OutOfTimeError), progress("solving"):
            if not solver.out_of_time and (refine(search).best is not early or search.gap_is_met):
                later = prove(search)
                solved = solved if later.failure and not solved.failure else later
    # With no room, only rounding decides whether a program finds a fit that then fails.
    if solved.failure and search.workspace.plateau:
        raise explain(search)
    return solved


@progress("proving")
def prove(first: Search) -> Solved:
    """The first of a search's solution and its repairs that the verifier accepts, or the last."""
    problem, proof_seconds, faults = first.workspace.written, 0.0, _Faults()
    places, figures = dict[Variable, float](), report
    if isinstance(first, PlacedSearch):
        problem, places, figures = first.problem, dict(first.places), first.report
    for search, iterate in _candidates(first, faults):
        estimate = replace(search.workspace.estimate(iterate), places=places)
        started = time.perf_counter()
        certificate = certify(problem, estimate := _normalized(estimate, problem))
        proof_seconds += time.perf_counter() - started
        promised = (c for c in certificate.checks if search.workspace.plan.promises(c.name))
        if not (unproved := [check for check in promised if check.verdict != "proved"]):
            break
        faults.note(unproved, iterate, search.workspace)
    with allowing(None):
        outcome = replace(figures(search, iterate, certificate), proof_seconds=proof_seconds)
    if not unproved:
        return Solved(problem, estimate, outcome, certificate, None, faults.was_blurred)
    if search.solver.out_of_time:  # With more time, a repair might have succeeded.
        failure = search.workspace.options.out_of_time()
    else:
        failure = not_proved(search.workspace, unproved)
    outcome = replace(outcome, status="unproved")
    return Solved(problem, estimate, outcome, certificate, failure, faults.was_blurred)


def _normalized(estimate: Estimate, problem: Problem) -> Estimate:
    """With each log density moved to a mass of 1, which its cells leave a little off."""
    functions = dict(estimate.functions)
    for part in (own for own in problem.model.parts if own.is_mass):
        (member,), mass = part.form.members(), 1 + value_of(part, problem, estimate)
        if 0 < mass < np.inf:
            own = functions[member]
            functions[member] = replace(own, constant=own.constant - float(np.log(mass)))
    return replace(estimate, functions=functions)


@dataclass
class _Faults:
    """What the verifier's refusals ask of the next solution.

    `lacking` is how far quadrature has let each constraint fail, and `caps` bound coefficients.
    """

    lacking: dict[str, float] = field(default_factory=dict)
    caps: dict[str, float] = field(default_factory=dict)
    was_blurred: bool = False

    def note(self, unproved: list[Check], iterate: Iterate, workspace: Workspace) -> None:
        self.caps |= caps_for(unproved, iterate, workspace.scales)
        self.was_blurred |= bool(self.caps)
        integrating = {
            constraint.name
            for constraint in workspace.problem.model.constraints
            for part in constraint.parts
            if any(isinstance(a, Aggregate) and a.kind == "integral" for a in part.form.atoms())
        }
        for check in (own for own in unproved if own.name in integrating):
            self.lacking[check.name] = 2 * (self.lacking.get(check.name, 0) + (check.residual or 0))


def repair(search: Search, backoff: float, lacking: Mapping[str, float]) -> bool:
    """Solve the best program again, further inside its rows. Returns whether that worked.

    The finite inequalities of each constraint in `lacking` are tightened by that amount.
    """
    assert search.best is not None
    subproblem = search.best.subproblem
    program, blocks = subproblem.assembled.program, list(subproblem.assembled.program.blocks)
    for i, r in enumerate(subproblem.assembled.requirements):
        if r.cone == "nonneg" and r.points and r.origin.constraint in lacking:
            blocks[i] = replace(blocks[i], offset=r.rows.offset - lacking[r.origin.constraint])
    program = replace(program, blocks=tuple(blocks))
    answer = search.solver.solve(program, search.best.answer.x, backoff)
    if answer.status == "optimal":
        search.best = SolveResult(subproblem, answer)
    return answer.status == "optimal"


def _cap(search: Search, caps: Mapping[str, float]) -> bool:
    """Find the best solution with smaller coefficients. Returns whether there is one."""
    workspace, before = search.workspace, search.best
    assert before is not None
    workspace.caps |= caps
    search.best, latest = None, before
    for _ in range(_CAPPED_ROUNDS):
        latest = workspace.tighten(search.solver, [latest], search.backoff, {})
        if latest.answer.status != "optimal":
            break
        search.consider(latest)
        # The covers are fine only where the earlier solution bound.
        budgets = error_budgets(search, latest, search.budget(latest))
        if search.gap_is_met or not split_cells(search, latest, budgets):
            break
    search.best = search.best or before
    return search.best is not before


def _candidates(first: Search, faults: _Faults) -> Iterator[tuple[Search, Iterate]]:
    """The solution, then ever more cautious ones, for as long as the caller notes faults."""
    search, solver = first, first.solver
    for coarseness in _COARSENESS:
        if coarseness > 1:
            workspace = first.workspace.coarsened(coarseness)
            search = refine(Search(workspace, solver, bounds=Bounds(first.bounds.rkhs)))
        for backoff in (None, *REPAIR_BACKOFFS):
            if backoff and solver.out_of_time:
                return
            if search.best and (not backoff or repair(search, backoff, faults.lacking)):
                yield search, search.best.iterate
                if (snapped := _without_noise(search.best.iterate, search.workspace)) is not None:
                    yield search, snapped
            if first.workspace.plateau and (bare := bare_trend(first)) and bare.best:
                yield bare, bare.best.iterate
        # A backoff costs less than a cap, and is enough for a bound.
        for _ in range(_MOST_CAPS):
            if search.best and faults.caps and _cap(search, faults.caps):
                yield search, search.best.iterate
        faults.caps.clear()
        if solver.out_of_time or not first.workspace.spaces:
            return


def _without_noise(iterate: Iterate, workspace: Workspace) -> Iterate | None:
    """Where constraints leave only a bare trend, the solver's noise is all that breaks them."""
    coordinates, changed = {}, False
    for member, values in iterate.coordinates.items():
        name, space = member.function, iterate.spaces[member.function]
        trend = space.trend_rows @ values
        noise = trend * (np.abs(trend) < 1e-6 * workspace.scales.values[name])
        is_bare = np.linalg.norm(iterate.weights(member)) < 1e-6 * workspace.scales.of_norm(name)
        bare, whole = space.null_space @ (trend - noise), values - space.null_space @ noise
        coordinates[member] = bare if is_bare else whole
        changed |= not np.array_equal(coordinates[member], values)
    return replace(iterate, coordinates=coordinates) if changed else None
