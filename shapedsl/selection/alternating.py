"""The parameters that losses leave out, by maximum likelihood in turn with the fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapedsl.binding.rows import no_scale
from shapedsl.diagnostics import DataError, ShapeError
from shapedsl.functionals.loss_rows import loss_rows
from shapedsl.functionals.rows import NormOf
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.statement import Origin
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Aggregate, Form, Variable
from shapedsl.model.formulas import ONE, Array
from shapedsl.model.loss_parameters import open_parameters, with_parameters
from shapedsl.model.losses import Smooth
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.model.responses import mean_and_spread
from shapedsl.parallel import Deadline
from shapedsl.refine.search import Search
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.solvers import Solver
from shapedsl.solving.searching import find
from shapedsl.spaces.spec import rounded

_MOST_ROUNDS = 20
# When the rows' information changes by less than these shares, the settings stand, and then the
# parameters. A mean and its dispersion are orthogonal, so the next change would be far smaller.
_SAME_SETTINGS, _SETTLED = 0.2, 0.01
# Censoring ties a scale to the means, so that it settles slowly. Its steps may be so much longer.
_SETTLED_SCALE, _LONGEST = 1e-5, 20.0
# As multiples of the responses' spread, the range of a scale.
_LEAST_SCALE, _MOST_SCALE = 1e-7, 1e3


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
    places, written = open_parameters(problem.model), problem.model.fits
    values = first = {key: _start(problem, written[i]) for key, i in places.items()}
    scales = [key for key, i in places.items() if written[i].outputs[0].loss.kind.has_scale]
    least = {key: _least_scale(problem, written[places[key]], first[key]) for key in scales}
    settings, steps = choose(current := with_parameters(problem, values)), dict[str, Array]()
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
        for key in scales:
            found[key] = _hastened(values[key], found[key].value, least[key], steps, key)
            if found[key].value > _MOST_SCALE * first[key]:
                raise DataError(no_scale(written[places[key]]))
        values = {key: own.value for key, own in found.items()}
        current, change = with_parameters(problem, values), max(o.change for o in found.values())
        if change < (_SETTLED_SCALE if scales else _SETTLED):
            break
        if change > _SAME_SETTINGS and not deadline.has_passed:
            settings, steps = choose(current), {}
    return values, settings


def _least_scale(problem: Problem, fit: FitStatement, spread: float) -> float:
    """With no exact row a fit may pass through every interval, and still be known only so well."""
    rows = Points.of(problem, Rows(fit.table))
    has_exact = any((rows.evaluate(output.target) == 0).any() for output in fit.outputs)
    return spread * (_LEAST_SCALE if has_exact else 1 / rows.count)


def _hastened(old: float, new: float, least: float, steps: dict[str, Array], key: str) -> _Estimate:
    """By the secant through this step and the last, in logarithms."""
    now = np.log([old, new / old])
    (run, rise), steps[key] = now - steps.get(key, now), now
    length = np.clip(-run / rise, 1, _LONGEST) if rise else 1.0
    step = np.clip(length * now[1], min(now[1], -1), max(now[1], 1))
    value = rounded(max(old * np.exp(step), least), 6)
    return _Estimate(value, (max(value / old, old / value)) ** 2 - 1)


def predictions(search: Search, output: Output, rows: Points) -> Array:
    """The right side of an output at a search's solution."""
    assert search.best is not None
    iterate = search.best.iterate
    lowerer = ExpressionLowerer(search.workspace.scales, iterate.spaces, Origin(output.label))
    total = rows.evaluate(output.prediction.constant)
    for atom, coefficient in output.prediction.terms:
        points = Points({}, 1) if isinstance(atom, Aggregate) and not atom.is_per_row else rows
        values = iterate.values(lowerer.lower(Form(((atom, ONE),)), points))
        total = total + rows.evaluate(coefficient) * values
    return total


def _start(problem: Problem, fit: FitStatement) -> float:
    """A scale starts at the responses' spread, and any other at the offsets and a constant."""
    if not fit.outputs[0].loss.kind.has_scale:
        return _estimate(problem, fit).value
    rows = Points.of(problem, Rows(fit.table))
    spreads = [mean_and_spread(*rows.targets(output))[1] for output in fit.outputs]
    widths = [rows.evaluate(output.target).max() for output in fit.outputs]
    return rounded(max(spreads) or max(*widths, 0) or 1.0, 6)


def _estimate(problem: Problem, written: FitStatement, search: Search | None = None) -> _Estimate:
    fit, rows = loss_rows(written, Points.of(problem, Rows(written.table)))
    loss, parts, ridges = fit.outputs[0].loss.function, [], 0.0
    for output in fit.outputs:
        targets, weights = rows.evaluate(output.response), rows.evaluate(output.weight)
        if search:
            values = predictions(search, output, rows)
        else:
            values = (offsets := rows.evaluate(output.prediction.constant)) - offsets.max()
            values = values + np.log((weights @ targets or 1.0) / (weights @ np.exp(values)))
        parts.append((values, targets, weights / weights.sum()))
    if loss.has_scale and search and search.best and fit.members:
        own = (
            (h, r) for h, r in search.workspace.statement.ridges.items() if h[0][0] in fit.members
        )
        ridges = sum(r * float(search.best.iterate.scalar(NormOf(h))[0]) ** 2 for h, r in own)
        # What no ridge holds takes up noise too.
        spaces, atoms = (
            search.best.iterate.spaces,
            {a for o in fit.outputs for a in o.prediction.atoms()},
        )
        free = sum(spaces[m.function].trend_size for m in fit.members) + sum(
            isinstance(a, Variable) for a in atoms
        )
        count = weights.sum() if loss.counts_rows(weights) else np.count_nonzero(weights)
        ridges += free / (2 * max(float(count), 1))
    values, targets, weights = np.hstack(parts)
    better = type(loss)(rounded(loss.likeliest(values, targets, weights, ridges / len(parts)), 6))
    assert isinstance(loss, Smooth) and isinstance(better, Smooth)
    old, new = (weights * own.expected_curvature(values, targets) for own in (loss, better))
    return _Estimate(better.parameter, float(np.abs(new - old).sum() / np.minimum(old, new).sum()))
