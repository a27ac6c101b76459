"""The uncertainty of the smoothing: each draw moves to ridges of its own.

A chosen ridge may be multiplied by any factor, with the chance that its marginal likelihood gives
it. So may a spare one, which lets a draw bend in ways that the chosen prior all but rules out.
"""

import numpy as np

from shapedsl.inference.curvature import Curvature
from shapedsl.inference.linearized import Linearized
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.selection.designs import dense

MULTIPLES = 10.0 ** np.arange(-11, 3.1, 0.125)
# A ridge on more rows is known well enough as it is.
_MOST_ROWS = 1000
# The prior on a multiple is this power of Jeffreys's, which alone makes intervals too wide.
_TEMPERING = 0.125
# In setting the smoothness, no row counts for more than so many of the usual ones.
_HEAVIEST = 1e4


def resmoothed(
    fit: Linearized, weights: Array, undersmoothing: float, generator: np.random.Generator
) -> Array:
    """Draws under the fit's own ridges, as draws under others, each divided by `undersmoothing`."""
    ridges = [own for own in fit.ridges if own.is_chosen and own.rows.shape[0] <= _MOST_ROWS]
    if not ridges:
        return weights
    curvature, mode = _free_fit(fit)
    for ridge in ridges:
        checkpoint()
        if (unit := fit.prior_unit(ridge, fit.noises)) > 0:
            weights = weights + _moves(
                curvature, ridge.rows, unit, mode, weights, undersmoothing, generator
            )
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


def _free_fit(fit: Linearized) -> tuple[Curvature, Array]:
    """That with no inequality, in which each row counts by its precision."""
    aims, masses = [], []
    for noise, usual in zip(fit.noises, fit.masses, strict=True):
        rows = noise.rows
        # A sample's residuals are scaled down, to be as noisy as the mean of all their copies.
        misses = rows.slopes / noise.curvatures / np.sqrt(rows.copies)
        aims.append(rows.values - rows.points.evaluate(rows.output.prediction.constant) - misses)
        precisions = noise.prior_unit * rows.copies * noise.curvatures**2 / noise.variances
        masses.append(np.minimum(precisions, _HEAVIEST * usual))
    is_even = all(np.allclose(*pair, atol=0) for pair in zip(masses, fit.masses, strict=True))
    curvature = fit.curvature if is_even else fit.curved(fit.gram(masses))
    mode = curvature.meeting(fit.equalities[1])
    for _ in range(2):  # The second step takes up the rounding of a far level.
        pulls = [own * (aims[j] - fit.at_rows(j, mode)) for j, own in enumerate(masses)]
        mode += curvature.solve(fit.combined(pulls) - curvature.prior.T @ (curvature.prior @ mode))
    return curvature, mode


def _moves(
    curvature: Curvature,
    rows: Sparse,
    unit: float,
    mode: Array,
    weights: Array,
    undersmoothing: float,
    generator: np.random.Generator,
) -> Array:
    """What takes each draw to the posterior under its own multiple of one ridge.

    Along each principal direction of the ridge's rows, the prior has a precision of 1, the
    posterior one of 1 / `left`, and so the data one of `seen`.
    """
    left, turn, leaning = principal(curvature, rows)
    seen, means = 1 / left - 1, turn.T @ (rows @ mode)
    totals = seen + MULTIPLES[:, None]
    scores = np.log(totals / MULTIPLES[:, None]).sum(axis=1)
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
