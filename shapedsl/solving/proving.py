"""Search, prove, repair what falls just short, and report."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from shapedsl.diagnostics import Diagnostic, SolveError
from shapedsl.explain.failures import explain, not_proved, refuse_contradiction
from shapedsl.explain.reporting import report
from shapedsl.model.certificate import Certificate, Check
from shapedsl.model.clock import OutOfTimeError, allowing
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Aggregate
from shapedsl.model.options import Options
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.parallel import progress
from shapedsl.refine import codes
from shapedsl.refine.cancellation import caps_for
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.spaces.iterate import Trial
from shapedsl.verify import certify

# How far inside its rows the solver aims, in its own units: first just past its tolerance.
FIRST_CUSHION = 1e-8
_CUSHIONS = (FIRST_CUSHION, 1e-6, 1e-4)
# Large coefficients cancel, and their rounding can break an equality; a shorter basis has smaller.
_COARSENESS = (1.0, 1e2, 1e5)
_MOST_CAPS = 2
# Measuring an unknown from a solution is worth another search if that shrinks it to this share.
_SHRINKAGE = 1e-2
_MOST_RECENTRINGS = 3
# A refined fit may take so many times as long to prove as an early one.
_PROOF_RESERVE = 2.0


@dataclass(frozen=True, eq=False)
class Solved:
    """`failure` is set where a constraint that was promised is not proved.

    `was_blurred` says that the best solution had terms that cancel too far for it to be proved.
    """

    problem: Problem
    estimate: Estimate
    outcome: Outcome
    certificate: Certificate
    failure: Diagnostic | None
    was_blurred: bool = False


def first_search(
    problem: Problem, options: Options, solver: Solver, pause: float = math.inf
) -> Search:
    """A search that found a solution; otherwise this raises the reason why there is none."""
    workspace = Workspace(problem, options)
    refuse_contradiction(workspace, thorough=False)
    search = Search(workspace, solver, FIRST_CUSHION)
    stretch = workspace.stretch
    is_local = any(space.is_local for space in workspace.spaces.values())
    if stretch and stretch.is_partial(workspace.problem) and not is_local:
        # Only a bare trend can obey the model, and that is no fit to data.
        if not problem.model.fits and (bare := _bare(search, solver)) and bare.gap_is_met:
            return bare
        raise explain(search, solver)
    search.run(pause=pause)
    is_refined = options.cells is None and options.tightening == "auto"
    is_stuck = search.best is None and search.status not in ("unbounded", "time_limit")
    if is_stuck and (is_refined or stretch):
        search = _bare(search, solver) or search
    if search.best is None:
        raise explain(search, solver)
    for _ in range(_MOST_RECENTRINGS):
        if (closer := _recentred(search, solver, pause)) is None:
            break
        search = closer
    return search


@progress("solving")
def solve(problem: Problem, options: Options, solver: Solver) -> Solved:
    try:
        # What overflows gives a poor trial or none; the verifier does not rely on it.
        with np.errstate(all="ignore"):
            search, solved = _proved_in_time(problem, options, solver)
            # With no room, only rounding decides whether a program finds a fit that then fails.
            if solved.failure and search.workspace.stretch:
                raise explain(search, solver)
            return solved
    except ValueError as error:
        if "infs or NaNs" not in str(error):
            raise
        message = "the model's numbers overflow in its program"
        advice = "choose units in which its coefficients and intervals are nearer to 1"
        raise SolveError(Diagnostic(codes.SOLVER_FAILED, message, None, advice)) from None


@progress("proving")
def prove(first: Search, solver: Solver) -> Solved:
    problem, proof_seconds, faults = first.workspace.written, 0.0, _Faults()
    for search, trial in _candidates(first, solver, faults):
        estimate, started = search.workspace.estimate(trial), time.perf_counter()
        certificate = certify(problem, estimate)
        proof_seconds += time.perf_counter() - started
        promised = (c for c in certificate.checks if search.workspace.plan.promises(c.name))
        if not (unproved := [check for check in promised if check.verdict != "proved"]):
            break
        faults.note(unproved, trial, search.workspace)
    with allowing(None):
        outcome = replace(report(search, trial, certificate, solver), proof_seconds=proof_seconds)
    if not unproved:
        return Solved(problem, estimate, outcome, certificate, None, faults.was_blurred)
    if solver.out_of_time:  # With more time, a repair might have succeeded.
        failure = search.workspace.options.out_of_time()
    else:
        failure = not_proved(search.workspace, unproved, solver)
    outcome = replace(outcome, status="unproved")
    return Solved(problem, estimate, outcome, certificate, failure, faults.was_blurred)


def _proved_in_time(problem: Problem, options: Options, solver: Solver) -> tuple[Search, Solved]:
    """Under a time limit, an early fit is proved first, which tells how long a proof takes."""
    left = solver.seconds_left
    search = first_search(problem, options, solver, time.time() + (left or math.inf) / 2)
    started, solved = time.time(), prove(search, solver)
    if not search.is_paused:
        return search, solved
    solver.leave(_PROOF_RESERVE * (time.time() - started) - options.overtime)
    early = search.best
    with suppress(OutOfTimeError):
        if not solver.out_of_time and (search.run().best is not early or search.gap_is_met):
            later = prove(search, solver)
            solved = solved if later.failure and not solved.failure else later
    return search, solved


@dataclass
class _Faults:
    """What the verifier's refusals ask of the next solution.

    `lacking` is how far quadrature has let each constraint fail, and `caps` bound coefficients.
    """

    lacking: dict[str, float] = field(default_factory=dict)
    caps: dict[str, float] = field(default_factory=dict)
    was_blurred: bool = False

    def note(self, unproved: list[Check], trial: Trial, workspace: Workspace) -> None:
        self.caps |= caps_for(unproved, trial, workspace.scales)
        self.was_blurred |= bool(self.caps)
        integrating = {
            constraint.name
            for constraint in workspace.problem.model.constraints
            for part in constraint.parts
            if any(isinstance(a, Aggregate) and a.kind == "integral" for a in part.form.atoms())
        }
        for check in (own for own in unproved if own.name in integrating):
            self.lacking[check.name] = 2 * (self.lacking.get(check.name, 0) + (check.residual or 0))


def _recentred(search: Search, solver: Solver, pause: float) -> Search | None:
    """A search in unknowns measured from this solution, if their levels hid its objective."""
    best, workspace = search.best, search.workspace
    assert best is not None
    objective, options, model = best.answer.objective, workspace.options, workspace.problem.model
    is_met = objective - search.bounds.lower <= options.gap * abs(objective)
    if is_met or search.is_paused or solver.out_of_time:
        return None
    if model.fits and not (model.objectives and abs(objective) <= search.negligible(best)):
        return None  # A fit is measured from its responses already.
    closer = Workspace(workspace.written, options, near=workspace.estimate(best.trial))
    sizes = workspace.scales.values
    if not any(own < _SHRINKAGE * sizes[name] for name, own in closer.scales.values.items()):
        return None
    found = Search(closer, solver, FIRST_CUSHION).run(pause=pause)
    allowed = objective + options.gap * abs(objective)
    return found if found.best and found.best.answer.objective <= allowed else None


def _bare(search: Search, solver: Solver) -> Search | None:
    """A bare trend needs no margin, so it may obey a model that leaves no room for one."""
    bare = Search(search.workspace.coarsened(np.inf), solver, FIRST_CUSHION).run("feasible")
    if search.relaxed:
        bare.relaxed, bare.bounds = search.relaxed, search.bounds
    elif not search.workspace.stretch:
        # A bound over an empty basis says nothing of the model.
        bare.bounds.scope = "rkhs"
    return bare if bare.best else None


def _candidates(first: Search, solver: Solver, faults: _Faults) -> Iterator[tuple[Search, Trial]]:
    """The solution, then ever more cautious ones, for as long as the caller notes faults."""
    for coarseness in _COARSENESS:
        search = first
        if coarseness > 1:
            workspace = first.workspace.coarsened(coarseness)
            search = Search(workspace, solver, FIRST_CUSHION, first.bounds.rkhs).run()
        for cushion in _CUSHIONS:
            if solver.out_of_time and cushion != FIRST_CUSHION:
                return
            if search.best and (cushion == FIRST_CUSHION or search.repair(cushion, faults.lacking)):
                yield search, search.best.trial
                if (snapped := _without_noise(search.best.trial, search.workspace)) is not None:
                    yield search, snapped
            if first.workspace.stretch and (bare := _bare(first, solver)) and bare.best:
                yield bare, bare.best.trial
        # A cushion costs less than a cap, and is enough for a bound.
        for _ in range(_MOST_CAPS):
            if search.best and faults.caps and search.cap(faults.caps):
                yield search, search.best.trial
        faults.caps.clear()
        if solver.out_of_time or not first.workspace.spaces:
            return


def _without_noise(trial: Trial, workspace: Workspace) -> Trial | None:
    """Where constraints leave only a bare trend, the solver's noise is all that breaks them."""
    coordinates, changed = {}, False
    for member, values in trial.coordinates.items():
        name, space = member.function, trial.spaces[member.function]
        trend = space.trend_rows @ values
        noise = trend * (np.abs(trend) < 1e-6 * workspace.scales.values[name])
        is_bare = np.linalg.norm(trial.weights(member)) < 1e-6 * workspace.scales.of_norm(name)
        bare, whole = space.null_space @ (trend - noise), values - space.null_space @ noise
        coordinates[member] = bare if is_bare else whole
        changed |= not np.array_equal(coordinates[member], values)
    return replace(trial, coordinates=coordinates) if changed else None
