"""The figures of a finished search."""

import numpy as np

from shapedsl.diagnostics import Diagnostic
from shapedsl.explain.activity import activity, pushes
from shapedsl.explain.violations import quadrature_error, violation
from shapedsl.explain.warnings import flattened, missed_gap, ran_away, unanchored
from shapedsl.model.certificate import Certificate
from shapedsl.model.outcome import Outcome, Status, Violation
from shapedsl.refine import codes
from shapedsl.refine.cancellation import rounding_cost
from shapedsl.refine.search import Search
from shapedsl.spaces.iterate import Iterate


def report(search: Search, iterate: Iterate, certificate: Certificate) -> Outcome:
    workspace, best = search.workspace, search.best
    assert best is not None
    model = workspace.problem.model
    checks = {check.name: check for check in certificate.checks}
    violations = {
        c.name: Violation()
        if (check := checks.get(c.name)) and check.verdict == "proved"
        else violation(c, iterate, workspace.scales, check.tolerance if check else 0.0)
        for c in model.constraints
    }
    # The program overstates each C; the objective is that of the true integrals.
    loss = best.answer.objective - float(iterate.values(best.subproblem.softened.penalty)[0])
    error = quadrature_error(iterate, workspace.scales)
    loss += error
    priced = {n: s.multiplier for n, s in workspace.plan.softenings.items() if s.multiplier}
    for name in violations.keys() - checks.keys():  # These stand for terms of the objective.
        loss += priced.pop(name, 0.0) * violations.pop(name).index
    objective = loss + sum(price * violations[name].index for name, price in priced.items())

    least = workspace.options.gap * abs(objective) / 10
    blur = rounding_cost(iterate, best.subproblem.assembled.statement.losses, least)
    lower = min(search.bounds.lower - 4 * abs(error) - blur, objective)
    size, bounded = abs(objective), bool(np.isfinite(lower))
    met = size > 0 and objective - lower <= workspace.options.gap * size
    if not met and size <= search.negligible(best):
        # An objective of zero has no size of its own.
        size, met = best.subproblem.assembled.program.natural or 1.0, search.gap_is_met
    gap = (objective - lower) / size
    status: Status = "optimal" if met else "flattened" if flattened(search) else "gap_missed"
    warnings = [] if met else [missed_gap(search, gap if bounded else None)]
    found = [*pushes(workspace, search.relaxed)] if search.relaxed else []
    warnings += [*unanchored(search), *ran_away(search)]
    for reason in search.solver.fallbacks:
        warnings.append(Diagnostic(codes.FELL_BACK, f"Clarabel was used, because {reason}"))
    sign, aside = -1 if model.maximizes else 1, best.subproblem.assembled.statement.set_aside
    return Outcome(
        status=status,
        method=workspace.options.method,
        objective=sign * (objective + aside),
        lower_bound=sign * (lower + aside) if bounded else None,
        gap=gap if bounded else None,
        bound_scope=search.bounds.scope if bounded else None,
        distance_bound=_distance_bound(search, objective),
        solver=" + ".join(
            dict.fromkeys(filter(None, (search.solver.integer_name, search.solver.name)))
        ),
        seconds=0.0,
        activity=activity(workspace, search.relaxed, found, iterate),
        loss=sign * (loss + aside),
        violations=violations,
        multipliers={name: own for name, own in _multipliers(search).items() if name in checks},
        solves=search.solver.solves,
        warnings=tuple(warnings),
        whole_line=tuple(n for n, c in checks.items() if c.whole_line and c.verdict == "proved"),
    )


def _distance_bound(search: Search, objective: float) -> float | None:
    """‖f − f̄‖ ≤ √(2·(objective − lower bound)/μ), where the ridges give μ = 2·ridge."""
    workspace = search.workspace
    ridge = min(
        (workspace.statement.moduli.get(member, 0.0) for member in workspace.problem.model.members),
        default=0.0,
    )
    if not ridge or not np.isfinite(search.bounds.rkhs) or search.bounds.scope != "rkhs":
        return None
    if any(bounded.integer for bounded in workspace.problem.model.variables):
        return None
    return float(np.sqrt(max(objective - search.bounds.rkhs, 0.0) / ridge))


def _multipliers(search: Search) -> dict[str, float]:
    result = search.relaxed or search.best
    assert result is not None
    duals, found = result.subproblem.assembled.duals(result.answer), {}
    for name, softening in search.workspace.plan.softenings.items():
        if softening.multiplier is not None:
            found[name] = softening.multiplier
        elif (
            name in result.subproblem.softened.limits
            and not result.subproblem.assembled.program.integers
        ):
            found[name] = max(0.0, float(duals[result.subproblem.softened.limits[name]][0]))
    return found
