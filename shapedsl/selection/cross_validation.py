"""Seeded cross-validation of a surrogate's constrained fit, along a grid of factors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.parallel import Deadline, run_each
from shapedsl.program.cone_program import Indices
from shapedsl.selection.newton import Regression
from shapedsl.selection.observations import Working

FOLDS = 5


def fold_numbers(count: int) -> Indices:
    return np.random.default_rng(0).permutation(count) % FOLDS


def validated_factor(
    regressions: Sequence[Regression],
    factors: Array,
    working: Sequence[Working],
    options: Options,
    deadline: Deadline,
) -> float:
    """The factors' geometric mean, weighted by held-out likelihood and by nearness to one.

    The least held-out loss alone would follow the noise of the folds.
    """
    observed = regressions[0].observed
    if min(own.count for own in observed) < 2 * FOLDS:
        return 1.0
    losses = run_each(partial(_held_out, regressions, deadline), range(FOLDS), options, "folds")
    totals = np.sum(losses, axis=0)
    if not np.isfinite(totals).all() or deadline.has_passed:
        return 1.0
    # Outputs of one table share their rows, so together they are one output's worth of evidence.
    temperature = sum(_dispersion(regressions[len(factors) // 2], working, deadline))
    steps = np.log(factors) / np.log(factors).max()
    scores = (totals - totals.min()) / temperature + 2 * steps**2
    return float(np.exp(np.average(np.log(factors), weights=np.exp(scores.min() - scores))))


def _dispersion(
    regression: Regression, working: Sequence[Working], deadline: Deadline
) -> list[float]:
    """For each output, the loss that is worth one unit of log-likelihood."""
    predicted = regression.design.values(regression.solve(None, deadline))
    fitted = zip(regression.observed, working, predicted, strict=True)
    return [
        float(own.weights @ (own.targets - values) ** 2 + own.rest) / observed.count or 1.0
        for observed, own, values in fitted
    ]


def _held_out(regressions: Sequence[Regression], deadline: Deadline, fold: int) -> Array:
    observed, losses = regressions[0].observed, np.full(len(regressions), np.inf)
    held = [fold_numbers(len(own.weights)) == fold for own in observed]
    training = [replace(o, weights=o.weights * ~h) for o, h in zip(observed, held, strict=True)]
    x: Array | None = None
    design = None
    for i, regression in enumerate(regressions):
        if deadline.has_passed:
            break
        start = x if regression.design is design else None
        x, design = replace(regression, observed=training).solve(start, deadline), regression.design
        rows = zip(observed, held, regression.rows(x), strict=True)
        losses[i] = sum(
            (own.weights * own.loss.held_out(values, own.targets, own.size))[out].sum()
            for own, out, values in rows
        )
    return losses
