"""A sum's whole solve: its terms are chosen, fitted under the constraints, and proved."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from shapedsl.additive.constrained import Solution, constrain
from shapedsl.additive.estimates import estimate_of
from shapedsl.additive.knots import drop_spare_knots
from shapedsl.additive.pairs import choose_terms
from shapedsl.additive.priors import unknowns_of
from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import Sum
from shapedsl.binding.identification import distinct_cases
from shapedsl.diagnostics import Diagnostic
from shapedsl.functionals.loss_rows import on_loss_rows
from shapedsl.lowering.treatment import Plan
from shapedsl.model.certificate import Check
from shapedsl.model.checked import CheckedModel
from shapedsl.model.fitted import Estimate
from shapedsl.model.freedom import Freedom
from shapedsl.model.kernels import Wide
from shapedsl.model.loss_parameters import open_parameters
from shapedsl.model.options import Options
from shapedsl.model.outcome import Activity, Contact, Outcome, Violation
from shapedsl.model.printing import kernel_text
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline, progress
from shapedsl.refine import codes
from shapedsl.solving import Solved
from shapedsl.solving.searching import overflow_refused
from shapedsl.spaces.unknowns import Unknowns
from shapedsl.verify import certify

# Of the time that is left, the share in which pairs are looked for.
_CHOOSING_SHARE = 1 / 4


def solve(problem: Problem, options: Options) -> Solved:
    started, plan = time.perf_counter(), Plan.of(problem.model, options)
    with _fitted(problem, options, plan) as (regressions, solution):
        estimate, chosen = estimate_of(problem, regressions, plan), unknowns_of(regressions)
    proving = time.perf_counter()
    with progress("proving"):
        certificate = certify(problem, estimate)
    checks, model, ended = certificate.checks, problem.model, time.perf_counter()
    unproved = [own for own in checks if own.verdict != "proved" and plan.promises(own.name)]
    gap = solution.shortfall / max(solution.objective, solution.unit)
    warnings = [*model.warnings, *problem.warnings]
    if not solution.is_met:
        message = f"the fit may be short of the best one: it has a gap of {gap:.2g}"
        warnings.append(Diagnostic(codes.GAP_MISSED, message, None, "allow a wider `gap`"))
    outcome = Outcome(
        status="unproved" if unproved else "optimal" if solution.is_met else "gap_missed",
        method=options.method,
        objective=solution.objective,
        lower_bound=solution.objective - solution.shortfall,
        gap=gap,
        bound_scope="basis",
        distance_bound=None,
        solver="additive",
        seconds=ended - started,
        proof_seconds=ended - proving,
        hyperparameters=_hyperparameters(model, estimate, regressions),
        activity=tuple(_activity(own.name, solution) for own in model.constraints),
        loss=solution.objective,
        violations={own.name: _violation(own) for own in checks},
        solves=solution.cuts.solves,
        warnings=tuple(dict.fromkeys(warnings)),
        whole_line=tuple(own.name for own in checks if own.whole_line and own.verdict == "proved"),
    )
    failure = _failure(model, unproved)
    return Solved(problem, estimate, outcome, certificate, failure, unknowns=chosen)


def unknowns(problem: Problem, options: Options) -> Unknowns:
    """Those of a saved fit, which keeps no priors: its terms are chosen again."""
    with _fitted(problem, options, Plan.of(problem.model, options)) as (regressions, _):
        return unknowns_of(regressions)


@contextmanager
def _fitted(
    problem: Problem, options: Options, plan: Plan
) -> Iterator[tuple[list[Regression], Solution]]:
    model, deadline = problem.model, Deadline.after(options.seconds_left(_CHOOSING_SHARE))
    conventions = (
        Freedom(distinct_cases(problem)).conventions([*model.constraints])
        if model.variables
        else ()
    )
    zeros = {own.coefficient.variable for own in conventions if own.coefficient}
    with ExitStack() as stack, overflow_refused():
        with progress("binning"):
            model = (plain := on_loss_rows(problem)).model
            sums = [Sum(plain, fit, out, zeros) for fit in model.fits for out in fit.outputs]
            regressions = [Regression(plain, own, options.scheduler, stack) for own in sums]
        with progress("choosing terms"):
            for regression in regressions:
                choose_terms(regression, model, deadline)
                drop_spare_knots(regression)
        with progress("solving"):
            solution = constrain(problem, regressions, plan, options.gap)
        yield regressions, solution


def _hyperparameters(
    model: CheckedModel, estimate: Estimate, regressions: list[Regression]
) -> dict[str, object]:
    found: dict[str, object] = {}
    terms = [term for own in regressions for term in own.terms]
    for function in model.functions:
        kernels = [estimate.functions[member].kernel for member in function.members]
        entry: dict[str, object] = {"trend": function.trend or "constant", "chosen": ["smoothness"]}
        if function.is_shrunk:
            variances = (t.variances[0] for t in terms if t.owner == function.members[0])
            entry |= {"kernel": "random", "variance": float(sum(variances)), "chosen": ["variance"]}
        elif function.is_wide:
            effects = (e for own in kernels if isinstance(own, Wide) for e in own.effects)
            pairs = dict.fromkeys(effect.axes for effect in effects if effect.axes[1:])
            named = [[function.arguments[axis] for axis in pair] for pair in pairs]
            entry |= {"kernel": "wide", "pairs": named, "chosen": ["smoothness", "pairs"]}
        else:
            entry["kernel"] = kernel_text(kernels[0], function.arguments)
        found[function.name] = entry
    for key, place in open_parameters(model).items():
        found[key] = next(
            o.loss.parameter for o in regressions if o.sum.fit.span == model.fits[place].span
        )
    return found


def _activity(name: str, solution: Solution) -> Activity:
    cuts = solution.cuts
    forces = np.bincount(cuts.owners, cuts.forces, len(cuts.conditions))
    own = [
        (c, force)
        for c, force in zip(cuts.conditions, forces, strict=True)
        if c.constraint.name == name
    ]
    binding = dict.fromkeys(condition.part.label for condition, force in own if force > 0)
    price = solution.unit * float(sum(force for _, force in own))
    return Activity(name, price, tuple(Contact(label, {}) for label in binding))


def _violation(check: Check) -> Violation:
    """No quadrature reaches so many axes, so only the verifier's witness measures a failure."""
    if check.verdict == "proved":
        return Violation()
    return Violation(math.nan, math.nan if check.amount is None else check.amount, math.nan)


def _failure(model: CheckedModel, unproved: list[Check]) -> Diagnostic | None:
    if not unproved:
        return None
    lines = ["the fit is not proved:"]
    for own in unproved:
        found = f"fails by {own.amount:.3g}" if own.amount else f"is undecided: {own.reason}"
        lines.append(f"    {own.name} ({own.part}) {found}")
    span = next((own.span for own in model.constraints if own.name == unproved[0].name), None)
    advice = "a band in place of constraints that leave no room often helps"
    return Diagnostic(codes.NOT_PROVED, "\n".join(lines), span, advice)
