"""The parameters that losses leave out, by maximum likelihood in turn with the fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapedsl.diagnostics import ShapeError
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.statement import Origin
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Aggregate, Form
from shapedsl.model.formulas import ONE, Array
from shapedsl.model.loss_parameters import open_parameters, with_parameters
from shapedsl.model.losses import Smooth
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.parallel import Deadline
from shapedsl.refine.search import Search
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.solvers import Solver
from shapedsl.solving.searching import find
from shapedsl.spaces.spec import rounded

_MOST_ROUNDS = 8
# When the rows' information changes by less than these shares, the settings stand, and then the
# parameters. A mean and its dispersion are orthogonal, so the next change would be far smaller.
_SAME_SETTINGS, _SETTLED = 0.2, 0.01


class _Estimate(NamedTuple):
    """A parameter, and the share by which it changes the information in the rows."""

    value: float
    change: float


def alternated(
    problem: Problem, choose: Callable[[Problem], Settings], options: Options, deadline: Deadline
) -> tuple[dict[str, float], Settings]:
    """The open parameters, and the settings that `choose` gives for them.

    Where a fit fails or time is up, the last estimates stand.
    """
    places = open_parameters(problem.model)
    values = {key: _estimate(problem, problem.model.fits[i]).value for key, i in places.items()}
    settings = choose(current := with_parameters(problem, values))
    for _ in range(_MOST_ROUNDS if places else 0):
        if deadline.has_passed:
            break
        solver = Solver(options.solver, deadline.seconds_left)
        try:
            search = find(with_settings(current, settings), options, solver)
        except ShapeError:
            break
        fits = search.workspace.problem.model.fits
        found = {key: _estimate(problem, fits[i], search) for key, i in places.items()}
        values = {key: own.value for key, own in found.items()}
        current, change = with_parameters(problem, values), max(o.change for o in found.values())
        if change < _SETTLED:
            break
        if change > _SAME_SETTINGS and not deadline.has_passed:
            settings = choose(current)
    return values, settings


def predictions(search: Search, output: Output, rows: Points) -> Array:
    """The right side of an output at a search's solution."""
    assert search.best is not None
    iterate = search.best.iterate
    lowerer = ExpressionLowerer(search.workspace.scales, iterate.spaces, Origin(output.label))
    total = rows.evaluate(output.prediction.constant)
    for atom, coefficient in output.prediction.terms:
        points = Points({}, 1) if isinstance(atom, Aggregate) else rows
        values = iterate.values(lowerer.lower(Form(((atom, ONE),)), points))
        total = total + rows.evaluate(coefficient) * values
    return total


def _estimate(problem: Problem, fit: FitStatement, search: Search | None = None) -> _Estimate:
    """At a solution, or without one at the offsets and a constant."""
    rows, loss, parts = Points.of(problem, Rows(fit.table)), fit.outputs[0].loss.function, []
    for output in fit.outputs:
        targets, weights = rows.evaluate(output.response), rows.evaluate(output.weight)
        if search:
            values = predictions(search, output, rows)
        else:
            values = (offsets := rows.evaluate(output.prediction.constant)) - offsets.max()
            values = values + np.log((weights @ targets or 1.0) / (weights @ np.exp(values)))
        parts.append((values, targets, weights / weights.sum()))
    values, targets, weights = np.hstack(parts)
    better = type(loss)(rounded(loss.likeliest(values, targets, weights), 6))
    assert isinstance(loss, Smooth) and isinstance(better, Smooth)
    old, new = (weights * own.expected_curvature(values, targets) for own in (loss, better))
    return _Estimate(better.parameter, float(np.abs(new - old).sum() / np.minimum(old, new).sum()))
