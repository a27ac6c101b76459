"""Whether the data and the constraints decide every term of a fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.traversal import columns_in, tables_run_over
from shapedsl.diagnostics import Diagnostic
from shapedsl.model.checked import Constraint
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import Array, Values, evaluate_to
from shapedsl.model.freedom import Freedom, has_several_terms
from shapedsl.model.problem import Problem, with_rows
from shapedsl.model.shifts import Moves, Shift, Shifts, levelled, units_of, unmoved

_NAMES_SHOWN = 5
_FEW_ROWS = 2000
_BATCH, _MOST_BATCHES = 500, 40
_CAUSES = {
    "logistic": "the classes are separable",
    "censored": "the response is known only from one side",
    "hazard": "there is no event",
}


def distinct_cases(problem: Problem) -> Problem:
    """One row of each kind that the free constants and coefficients can tell apart.

    A free slope tells all its inputs apart, so a model with one keeps its rows.
    """
    model, kept = problem.model, {}
    if any(f.trend == "linear" for f in model.functions) or problem.streams or len(model.fits) != 1:
        return problem
    (fit,) = model.fits
    values: Values = dict(problem.columns.items())
    count = len(problem.row_numbers[fit.table])
    if count > _FEW_ROWS and not tables_run_over(model):
        factors = tuple(factor for out in fit.outputs for _, factor in out.prediction.terms)
        marks = [np.nan_to_num(values[column], nan=np.inf) for column in columns_in(factors)]
        for output in fit.outputs:
            targets, weight = (
                evaluate_to((count,), x, values) for x in (output.target, output.weight)
            )
            marks.append((2 + output.loss.function.open_sides(targets)) * (weight > 0))
        order = np.lexsort(marks)
        is_new = np.logical_or.reduce([own[order][1:] != own[order][:-1] for own in marks])
        kept[fit.table] = np.sort(order[np.append(True, is_new)])
    return with_rows(problem, kept)


def collinear_terms(problem: Problem) -> Iterator[Diagnostic]:
    """Warn of terms that these rows cannot tell apart."""
    if not has_several_terms(problem):
        return
    model, freedom = problem.model, Freedom(problem)
    arbitrary = [c for c in freedom.conventions([*model.constraints]) if c.is_arbitrary]
    if zeros := [c.coefficient for c in reversed(arbitrary) if c.coefficient]:
        verb = "is" if len(zeros) == 1 else "are"
        message = (
            f"{_listed([v.variable for v in zeros])} {verb} exactly collinear with the fit's other "
            f"terms in these rows, and {verb} set to 0"
        )
        advice = "the fitted values are not affected; remove one of the terms that say the same"
        yield Diagnostic(codes.COLLINEAR, message, zeros[0].span, advice)


def runaway(problem: Problem, constraints: Sequence[Constraint]) -> Diagnostic | None:
    """The error for a likelihood that improves for ever along a direction that nothing stops."""
    model = problem.model
    linked = [fit for fit in model.fits if any(o.loss.link or o.ends for o in fit.outputs)]
    if not linked or not (shifts := Shifts(problem)).places:
        return None
    held, gaining, places = [], [], []
    for fit in model.fits:
        for output in fit.outputs:
            found, rows = shifts.of_output(fit, output)
            sides = output.loss.function.open_sides(shifts.on_rows(output.target, fit.table)[rows])
            up, down = sides > 0, sides < 0
            held += [found.moves[~(up | down)], *found.held]
            gaining += [found.moves[up], -found.moves[down]]
            places += [problem.row_numbers[fit.table][rows[side]] for side in (up, down)]
    gains = shifts.stacked(gaining)
    if not gains.nnz:
        return None
    units = units_of(shifts.stacked([gains, *held]))
    signs: list[Moves] = []
    held.append(shifts.all_rows([goal.form for goal in model.objectives], None))
    # With its place at one end or the other, a change of shape lets a line tilt either way.
    for part in (p for constraint in constraints for p in constraint.parts if not p.is_open):
        for found in (shifts.of(form, part.domain) for form in part.forms):
            held += found.held
            (signs if part.relation == ">=" else held).append(found.moves)
    gains, free = levelled(gains, units), unmoved(levelled(shifts.stacked(held), units))
    limits = shifts.stacked([gains, levelled(shifts.stacked(signs), units)])
    direction = _best_direction(np.asarray(gains.sum(axis=0)), limits, free)
    if direction is None or not (moved := gains @ direction > 1e-5).any():
        return None
    # One unknown that runs away by itself is the plainest cause to name.
    stuck = abs(shifts.stacked(held)).sum(axis=0) > 0
    for sign in (1, -1):
        alone = ~stuck & ((sign * limits < 0).sum(axis=0) == 0) & (sign * gains.sum(axis=0) > 0)
        if alone.any():
            direction = sign * alone.astype(float)
            moved = gains @ direction > 0
    rows = np.unique(np.concatenate(places)[moved])
    causes = [shift for shift, place in shifts.places.items() if abs(direction[place]) > 1e-6]
    cause = _CAUSES.get(linked[0].outputs[0].loss.name, "every response is zero")
    message = (
        f"no finite fit is best: in {len(rows):,} row{'s' * (len(rows) > 1)} "
        f"(first: row {rows[0]:.0f}) {cause}, so the loss falls for ever along {_listed(causes)}"
    )
    advice = (
        "merge or remove the levels concerned, bound the term by a constraint, "
        "or put it in a function with a ridge and `trend none`"
    )
    effects = {own.variable: own.variable.name for own in model.variables if own.term == "factor"}
    if name := next((name for effect, name in effects.items() if effect in causes), None):
        pooled = "random(column)" if " * " in name else name.replace("factor", "random", 1)
        advice = f"write `{pooled}`, whose effects are shrunk towards 0; or {advice}"
    return Diagnostic(codes.NO_FINITE_FIT, message, linked[0].span, advice)


def _best_direction(gain: Array, limits: Moves, free: Array) -> Array | None:
    """Maximize the gain over a box of free directions that keep `limits` at zero or more."""
    if not free.size:
        return None
    if free.shape[1] == 1:
        direction = np.sign(gain @ free[:, 0]) * free[:, 0]
        return direction if (limits @ direction).min() >= -1e-11 else None

    from scipy.optimize import linprog

    count = limits.shape[0]
    chosen = np.random.default_rng(0).permutation(count)[:_BATCH]
    for _ in range(_MOST_BATCHES):
        rows = limits[chosen] @ free
        found = linprog(-gain @ free, -rows, np.zeros(len(rows)), bounds=(-1, 1))
        if not found.success:
            return None
        direction = np.asarray(free @ found.x)
        slack = limits @ direction
        broken = np.flatnonzero(slack < -1e-11)
        if not broken.size:
            return direction
        if not (new := np.setdiff1d(broken, chosen)).size:
            return None
        chosen = np.concatenate([chosen, np.random.default_rng(0).permutation(new)[:_BATCH]])
    return None


def _listed(shifts: Sequence[Shift]) -> str:
    names = [
        f"`{shift}`" if isinstance(shift, Variable) else f"the trend of `{shift[0]}`"
        for shift in shifts
    ]
    names = [*dict.fromkeys(names)]
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
