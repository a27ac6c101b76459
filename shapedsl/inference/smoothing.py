"""The uncertainty of the smoothing: each draw moves to ridges of its own.

A ridge may be multiplied by any factor, with the chance that its marginal likelihood gives
it. So may a spare one, which lets a draw bend in ways that the fit's prior all but rules out.
"""

from typing import NamedTuple

import numpy as np

from shapedsl.inference.curvature import Curvature
from shapedsl.inference.linearized import Linearized
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.selection.designs import dense
from shapedsl.spaces.unknowns import Ridge

MULTIPLES = 10.0 ** np.arange(-11, 3.1, 0.125)
# A ridge on more rows is known well enough as it is.
_MOST_ROWS = 1000
# The prior on a multiple is this power of Jeffreys's, which alone makes intervals too wide.
_TEMPERING = 0.125
# In setting the smoothness, no row counts for more than so many of the usual ones.
_HEAVIEST = 1e4
# In logits or logs: a wave or a turn of up to this size is no surprise.
_AMPLE = 3.0


class _Prior(NamedTuple):
    """A ridge's rows, the variance of each, and twice minus the log prior of each multiple."""

    rows: Sparse
    unit: float
    surprises: Array


def resmoothed(
    fit: Linearized, weights: Array, undersmoothing: float, generator: np.random.Generator
) -> Array:
    """Draws under the fit's own ridges, as draws under others, each divided by `undersmoothing`."""
    ridges = [own for own in fit.ridges if own.is_smoothing and own.rows.shape[0] <= _MOST_ROWS]
    if not ridges:
        return weights
    curvature, mode = _free_fit(fit)
    for ridge in ridges:
        checkpoint()
        if (unit := fit.prior_unit(ridge, fit.noises)) > 0:
            prior = _Prior(ridge.rows, unit, _surprises(fit, ridge, unit))
            weights = weights + _moves(curvature, prior, mode, weights, undersmoothing, generator)
    return weights


def principal(curvature: Curvature, rows: Sparse) -> tuple[Array, Array, Array]:
    """The share of a ridge's prior variance that the data leave along each principal direction.

    Then come those directions, and the weights' covariance with the ridge's rows.
    """
    leaning = curvature.solve(dense(rows.T))
    left, turn = np.linalg.eigh(rows @ leaning)
    return np.minimum(left[left > 1e-13], 1), turn[:, left > 1e-13], leaning


def even_shares(generator: np.random.Generator, count: int) -> Array:
    """One number from each of so many equal parts of [0, 1], in a random order."""
    return np.asarray((generator.permutation(count) + 0.5) / count)


def _surprises(fit: Linearized, ridge: Ridge, unit: float) -> Array:
    """Under a link the rows may see very little, but no spare weight is likely to do much."""
    if not (ridge.is_spare and all(own.loss.link for own in fit.observed)):
        return np.zeros(len(MULTIPLES))
    finest = abs(fit.unknowns.mapping[:, ridge.rows.indices]).max(axis=0).min()
    variances = unit / MULTIPLES * (finest / ridge.rows.data.max()) ** 2
    return np.asarray(2 * np.log1p(variances / _AMPLE**2))


def _free_fit(fit: Linearized) -> tuple[Curvature, Array]:
    """That with no inequality, in which each row counts by its precision."""
    masses = [
        np.minimum(n.prior_unit * n.rows.copies * n.curvatures**2 / n.variances, _HEAVIEST * usual)
        for n, usual in zip(fit.noises, fit.masses, strict=True)
    ]
    is_even = all(np.allclose(*pair, atol=0) for pair in zip(masses, fit.masses, strict=True))
    curvature = fit.curvature if is_even else fit.curved(fit.gram(masses))
    return curvature, fit.unconstrained(curvature, masses)[0]


def _moves(
    curvature: Curvature,
    prior: _Prior,
    mode: Array,
    weights: Array,
    undersmoothing: float,
    generator: np.random.Generator,
) -> Array:
    """What takes each draw to the posterior under its own multiple of one ridge.

    Along each principal direction of the ridge's rows, the prior has a precision of 1, the
    posterior one of 1 / `left`, and so the data one of `seen`.
    """
    rows, unit, surprises = prior
    left, turn, leaning = principal(curvature, rows)
    seen, means = 1 / left - 1, turn.T @ (rows @ mode)
    totals = seen + MULTIPLES[:, None]
    scores = surprises + np.log(totals / MULTIPLES[:, None]).sum(axis=1)
    scores += (MULTIPLES - 1) * (means**2 / left / totals).sum(axis=1) / unit
    volumes = np.linalg.norm(seen / totals, axis=1)
    if volumes.max() < 0.5:  # The data see nothing of it, and so cannot say how wide it is.
        return np.zeros(weights.shape)
    chances = np.cumsum(np.exp((scores.min() - scores) / 2) * volumes**_TEMPERING)
    picks = chances.searchsorted(chances[-1] * even_shares(generator, weights.shape[1]))
    ratios = (1 / left / (seen + MULTIPLES[:, None] / undersmoothing))[picks].T
    drawn = turn.T @ (rows @ weights)
    moves = (np.sqrt(ratios) - 1) * drawn + (ratios - 1) * means[:, None]
    return np.asarray(leaning @ (turn / left) @ moves)
