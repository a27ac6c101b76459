"""From bounds to verdicts: one check for each constraint."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np
from flint import ctx

from shapedsl.model.certificate import Certificate, Check
from shapedsl.model.checked import Constraint, Part, VariableRange
from shapedsl.model.clock import checkpoint
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import Number, number
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.model.tails import without_scale
from shapedsl.model.turns import at_places, placed
from shapedsl.verify.arithmetic import Interval
from shapedsl.verify.arithmetic.balls import PRECISION
from shapedsl.verify.continued import Continued, Portion, negated
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import (
    DEFAULT_BUDGET,
    FINE_LEVEL,
    RELATIVE_TOLERANCE,
    Budget,
    UndecidedError,
)
from shapedsl.verify.places import at_some_places
from shapedsl.verify.plain import decided, decided_after_all, is_plain, may_lack_room, plain_sum
from shapedsl.verify.predictions import Blur, blur_of, plain_blur
from shapedsl.verify.search.branching import least_on
from shapedsl.verify.search.goals import Finding, Goal, least_at_points
from shapedsl.verify.spaces.catalogue import space_of
from shapedsl.verify.sums import parts as sums
from shapedsl.verify.tolerances.scales import tolerance_of
from shapedsl.verify.whole_line import is_plainly_met, portions_beyond

# FLINT has one precision for the whole process, so proofs take turns.
_PRECISION_LOCK = threading.RLock()
# A claim that nobody asked for may spend the budget divided by this.
_EXTENDING_SHARE = 10


def certify(
    problem: Problem,
    estimate: Estimate,
    constraints: Sequence[Constraint] | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Certificate:
    """Check bound constraints against a fit, spending at most `budget` cells on each part.

    By default these are the model's own constraints, followed by its variables' ranges and
    what its functions' spaces require, such as the constant terms of dynamics.
    """
    fit = EnclosedFit(at_places(problem, estimate.places), estimate)
    # Overflow and undefined operations give NaN, which the enclosures carry to an unknown verdict.
    with _PRECISION_LOCK, ctx.workprec(PRECISION), np.errstate(all="ignore"):
        chosen = problem.model.constraints if constraints is None else constraints
        judge = partial(_check_constraint, fit=fit, budget=budget)
        checks = [
            at_some_places(placed(own, estimate.places), judge, estimate.places) for own in chosen
        ]
        for limits in problem.model.variables if constraints is None else ():
            if limits.integer or limits.lower is not None or limits.upper is not None:
                checks.append(_check_range(limits, fit, budget))
        for member, expansion in estimate.functions.items() if constraints is None else ():
            obligations = space_of(expansion).obligations(member, expansion)
            checks += [_check_constraint(constraint, fit, budget) for constraint in obligations]
    return Certificate(tuple(checks))


def value_of(part: Part, problem: Problem, estimate: Estimate) -> float:
    """The middle of an enclosure of a part in which nothing runs, or NaN."""
    with _PRECISION_LOCK, ctx.workprec(PRECISION), np.errstate(all="ignore"):
        try:
            goal = _goal(part, EnclosedFit(problem, estimate), DEFAULT_BUDGET, None)
            found = goal.values({}, 1, FINE_LEVEL, Interval)
        except UndecidedError:
            return math.nan
    return float(found.lo[0] + found.hi[0]) / 2


def _check_constraint(constraint: Constraint, fit: EnclosedFit, budget: int) -> Check:
    continued, checks = Continued(fit), []
    # End conditions are for the solver. Those proved here come from the fit's own tails.
    summed: dict[Part, Check] = {}
    for part in (part for part in constraint.parts if part.reach != "end"):
        if check := _check_sum(part, fit):
            summed[part] = check
            checks.append(check)
            continue
        try:
            portions = continued.portions(part)
            portions += portions_beyond(part, continued) if part.reach == "line" else ()
        except UndecidedError as error:
            finding = Finding(-math.inf, obstacle=str(error))
            checks.append(_judge(finding, 0.0, part.label, finite=part.is_finite))
        else:
            room = cache(partial(_has_room, part, constraint, fit, budget))
            checks += [_check_part(own.part, fit, budget, own.gauge, room) for own in portions]
    worst = _worst(checks)
    is_proved = worst.verdict == "proved"
    if worst.tolerance and is_proved and not summed and _is_exact(constraint, checks, fit):
        worst = replace(worst, tolerance=0.0)
    running = [part for part in constraint.parts if not part.is_finite]
    whole_line, goes_on = None, []
    if any(sums.reads_wide(part, fit) or continued.is_read_by(part) for part in running):
        goes_on = [part.reach == "line" for part in running]
        if constraint.may_extend and all(check.verdict == "proved" for check in checks):
            goes_on = [
                sums.holds_everywhere(part, fit, summed[part].tolerance)
                if part in summed
                else _extends(part, continued, budget, not worst.tolerance)
                for part in running
            ]
        whole_line = all(goes_on)
    extending = compress((part.label for part in running), () if whole_line else goes_on)
    return replace(
        worst,
        name=constraint.name,
        source=constraint.text,
        hard=not constraint.is_soft,
        whole_line=whole_line,
        extending=tuple(dict.fromkeys(extending)),
        calendars=fit.problem.model.calendars.of_axes(f for p in constraint.parts for f in p.forms),
        rounding=max((check.rounding for check in checks), default=0.0),
    )


def _check_sum(part: Part, fit: EnclosedFit) -> Check | None:
    """None for a part that is left to the search through cells, which reads no wide function."""
    is_wide = sums.reads_wide(part, fit)
    if not is_wide and (part.reach == "line" or not sums.is_long_sum(part, fit)):
        return None
    try:
        finding, tolerance, where = sums.examined(part, fit)
    except UndecidedError as error:
        finding, tolerance, where = Finding(-math.inf, obstacle=str(error)), 0.0, ""
    check = _judge(finding, tolerance, part.label + where, finite=part.is_finite)
    return check if is_wide or check.verdict != "unknown" else None


def _is_exact(constraint: Constraint, checks: Sequence[Check], fit: EnclosedFit) -> bool:
    """Whether its parts are plain, and none of their portions has used its tolerance."""
    parts = (part for part in constraint.parts if part.reach != "end")
    return all(check.margin >= 0 for check in checks) and all(is_plain(p, fit) for p in parts)


def _extends(part: Part, continued: Continued, budget: int, is_exact: bool) -> bool:
    """Whether a part that is proved on its region can be proved everywhere else too.

    One that `is_exact` there gets no tolerance between the joints either.
    """
    fit, share = continued.fit, budget // _EXTENDING_SHARE

    def holds(own: Portion) -> bool:
        if is_plainly_met(own, fit):
            return True
        return _check_part(own.part, fit, share, own.gauge, lambda: is_exact).verdict == "proved"

    try:
        return all(map(holds, portions_beyond(without_scale(part), continued)))
    except UndecidedError:
        return False


def _check_range(limits: VariableRange, fit: EnclosedFit, budget: int) -> Check:
    variable, checks = limits.variable, []
    for bound, sign, relation in ((limits.lower, 1.0, ">="), (limits.upper, -1.0, "<=")):
        if bound is not None and number(bound) != -sign * math.inf:
            form = Form(((variable, Number(sign)),), Number(-sign * number(bound)))
            label = f"{variable} {relation} {number(bound):.15g}"
            checks.append(_check_part(Part(form, ">=", None, label), fit, budget))
    if limits.integer:
        value = float(fit.estimate.variables.get(variable, math.nan))
        if math.isfinite(value):
            # The distance from a double to the nearest integer is exact.
            slack = -abs(value - round(value))
            finding = Finding(slack, slack, {})
        else:
            finding = Finding(-math.inf, obstacle=f"the fit has no finite value for {variable}")
        checks.append(_judge(finding, RELATIVE_TOLERANCE, f"{variable} integer", finite=True))
    source = "; ".join(check.part for check in checks)
    return replace(_worst(checks), name=str(variable), source=source)


def _check_part(
    part: Part,
    fit: EnclosedFit,
    budget: int,
    gauge: Part | float | None = None,
    has_room: Callable[[], bool] = lambda: False,
) -> Check:
    """Each part has the whole budget to itself. A plain one that `has_room` gets no tolerance."""
    try:
        checkpoint()
        for atom in (atom for form in part.forms for atom in form.atoms()):
            if isinstance(atom, Evaluation) and not fit.function(atom.member).admits(atom.order):
                raise UndecidedError(f"{atom.member} has no derivative of order {sum(atom.order)}")
        finding, tolerance, blur = _examined(part, fit, budget, gauge, has_room)
    except UndecidedError as error:
        finding, tolerance, blur = Finding(-math.inf, obstacle=str(error)), 0.0, Blur()
    check = _judge(finding, tolerance, part.label, finite=part.is_finite)
    check = replace(check, rounding=blur.excess)
    if check.verdict == "proved" and blur.excess > 1:
        reason = blur.reason(fit.problem.model.calendars.of_axes(part.forms))
        return replace(check, verdict="unknown", reason=reason)
    return check


def _examined(
    part: Part,
    fit: EnclosedFit,
    budget: int,
    gauge: Part | float | None,
    has_room: Callable[[], bool],
) -> tuple[Finding, float, Blur]:
    """Bounds on the part, the tolerance by which they are judged, and its predictions' rounding."""
    exact = kept = None
    if (total := plain_sum(part, fit)) and isinstance(part.domain, Region):
        exact, kept = decided(part, total, Budget(budget)), plain_blur(total, part.domain, fit)
        if exact.lower >= 0 and kept:
            return exact, 0.0, kept
    goal = _goal(part, fit, budget, gauge)
    finding, blur = _searched(part, goal, exact)
    if not exact and -goal.tolerance <= finding.lower < 0:
        exact = decided_after_all(part, fit, budget)
    if exact and exact.lower >= 0:
        return exact, 0.0, blur
    if exact and finding.lower < 0 and has_room():
        # The search looks for the worst point, and the exact decision for any.
        is_plain_to_see = finding.upper < -goal.tolerance
        return finding if is_plain_to_see else replace(exact, lower=finding.lower), 0.0, blur
    is_short = -math.inf < finding.lower < -goal.tolerance
    if (
        is_short
        and total
        and kept
        and decided(part, total, Budget(budget), goal.tolerance).lower >= 0
    ):
        return finding, -finding.lower, kept
    return finding, goal.tolerance, blur


def _goal(part: Part, fit: EnclosedFit, budget: int, gauge: Part | float | None) -> Goal:
    encloser = Encloser(fit, Budget(budget))
    tolerance, balance = tolerance_of(part, encloser)
    if isinstance(gauge, Part):
        tolerance = tolerance_of(gauge, Encloser(fit, Budget(budget)))[0]
    elif gauge is not None:
        tolerance = gauge
    return Goal(part.forms, balance, tolerance, encloser)


def _searched(part: Part, goal: Goal, exact: Finding | None) -> tuple[Finding, Blur]:
    """Bounds on the part's least value, and on the rounding of predictions where that matters."""
    encloser, tolerance = goal.encloser, goal.tolerance
    if exact and exact.lower >= 0:
        finding = exact
    elif not isinstance(part.domain, Region) or part.is_finite:
        finding = least_at_points(part, goal)
    elif part.relation == "==":
        form = encloser.merged(part.form)
        sides = [replace(goal, forms=(side,)) for side in (form, negated(form))]
        finding = least_on(part.domain, sides)
    else:
        finding = least_on(part.domain, [goal])
    finding = goal.unbalanced(finding)
    # What makes a pin miss is mostly rounding too, and a repair needs its size.
    if finding.lower >= -tolerance or (part.is_finite and part.relation == "=="):
        return finding, blur_of(
            part, encloser, tolerance, finding.lower, lambda own: least_on(own, [goal]).lower
        )
    return finding, Blur()


def _has_room(part: Part, constraint: Constraint, fit: EnclosedFit, budget: int) -> bool:
    """Whether doubles can be expected to meet a plain part exactly, beside the model's others."""

    def is_tight(other: Part) -> bool:
        try:
            portions = Continued(fit).portions(replace(other, reach="region"))
        except UndecidedError:
            return True
        checks = (_check_part(own.part, fit, budget, own.gauge) for own in portions)
        return any(check.margin <= check.tolerance for check in checks)

    hard = (own for own in fit.problem.model.constraints if not own.is_soft)
    others = [other for own in (*hard, constraint) for other in own.parts]
    return not may_lack_room(part, others, fit, is_tight)


def _judge(finding: Finding, tolerance: float, label: str, *, finite: bool) -> Check:
    margin = finding.lower + 0.0  # Turns −0.0 into 0.0.
    residual = max(0.0, -margin) if finite else None
    check = Check("", "", "proved", margin, tolerance, residual=residual, part=label)
    if margin >= -tolerance:
        return check
    if finding.upper < -tolerance:
        amount = -finding.upper if finding.amount is None else finding.amount
        return replace(check, verdict="violated", witness=finding.witness, amount=amount)
    return replace(check, verdict="unknown", reason=finding.obstacle)


def _worst(checks: Sequence[Check]) -> Check:
    """Parts may differ in units, so they are compared in multiples of their tolerances."""

    def severity(check: Check) -> tuple[int, float, float]:
        shortfall = -check.margin if check.amount is None else check.amount
        rank = ("proved", "unknown", "violated").index(check.verdict)
        return rank, shortfall / max(check.tolerance, 1e-300), shortfall

    return max(checks, key=severity, default=Check("", "", "proved", math.inf, 0.0))
