"""The held-out loss of a whole model, solved with its constraints on each fold."""

from shapedsl.diagnostics import Diagnostic, ShapeError
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.statement import Origin
from shapedsl.model.checked import Output
from shapedsl.model.forms import Aggregate, Form
from shapedsl.model.formulas import ONE, Array
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.parallel import Deadline
from shapedsl.refine.search import Search
from shapedsl.selection.binning import with_rows
from shapedsl.selection.cross_validation import fold_numbers
from shapedsl.solvers import Solver
from shapedsl.solving.searching import find


def fold_loss(
    options: Options, deadline: Deadline, task: tuple[Problem, int]
) -> float | Diagnostic | None:
    """A fold's share of the held-out loss, or why the fit failed, or None when time is up.

    The model stays bound to all the rows, so that K is the same in every fold.
    """
    problem, fold = task
    if deadline.has_passed:
        return None
    tables = {fit.table for fit in problem.model.fits}
    held = {t: fold_numbers(len(rows)) == fold for t, rows in problem.row_numbers.items()}
    training = with_rows(problem, {table: ~held[table] for table in tables})
    try:
        search = find(training, options, Solver(options.solver, deadline.seconds_left))
    except ShapeError as error:
        return None if deadline.has_passed else error.diagnostics[0]
    total = 0.0
    for fit in search.workspace.problem.model.fits:
        every = Points.of(problem, Rows(fit.table))
        rows = every.subset(held[fit.table])
        for output in fit.outputs if rows.count else ():
            loss, _ = output.held_out(_predictions(search, output, rows), rows.values)
            total += loss / every.evaluate(output.weight).sum()
    return None if deadline.has_passed else float(total)


def _predictions(search: Search, output: Output, rows: Points) -> Array:
    assert search.best is not None
    trial = search.best.trial
    lowerer = ExpressionLowerer(search.workspace.scales, trial.spaces, Origin(output.label))
    total = rows.evaluate(output.prediction.constant)
    for atom, coefficient in output.prediction.terms:
        points = Points({}, 1) if isinstance(atom, Aggregate) else rows
        values = trial.values(lowerer.lower(Form(((atom, ONE),)), points))
        total = total + rows.evaluate(coefficient) * values
    return total
