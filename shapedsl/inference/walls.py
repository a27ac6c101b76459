"""Draws under a link, held back where the loss rises far faster than its curvature says.

Amid counts of zero, the fitted log mean is very low and the loss is flat. Yet a curve that rose to
a mean of one would meet a wall. So such rows get the curvature of a secant across their interval.
"""

from typing import NamedTuple

import numpy as np

from shapedsl.inference.linearized import Linearized
from shapedsl.inference.noise import Noise
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Loss
from shapedsl.program.cone_program import Indices, Mask

# The secant spans so many standard errors each way. Only its excess over so many curvatures counts.
_REACH, _STEEP = 2.0, 2.0
_MOST_ROWS, _TRIAL_DRAWS, _HALVINGS, _ROUNDS = 150, 200, 14, 12
# The loss is read no further than this from the fit.
_FURTHEST = 600.0
# The rows rule out a draw that costs them this much in log likelihood.
_RULED_OUT = 10.0


class _Rows(NamedTuple):
    """Some rows of one output, each of which counts so many `times` in the log likelihood."""

    loss: Loss
    values: Array
    targets: Array
    times: Array
    curvatures: Array

    @staticmethod
    def of(noise: Noise, at: Indices | slice) -> "_Rows":
        rows = noise.rows
        parts = rows.values, rows.targets, rows.weights / noise.prior_unit, noise.curvatures
        return _Rows(rows.loss, *(own[at, None] for own in parts))

    def rises(self, moves: Array) -> Array:
        """Above the tangent. There is a column for each move."""
        loss, values, targets = self[:3]
        moves = np.clip(moves, -_FURTHEST, _FURTHEST)
        found = loss.value(values + moves, targets) - loss.value(values, targets)
        return np.asarray(self.times * (found - loss.slope(values, targets) * moves))

    def precisions(self, reaches: Array) -> Array:
        """What the secants add."""
        reaches = np.maximum(reaches, 1e-3)[:, None]
        secants = (self.rises(reaches) + self.rises(-reaches)) / reaches**2
        return np.asarray(np.maximum(secants - _STEEP * self.times * self.curvatures, 0)[:, 0])


def held_back(fit: Linearized, weights: Array) -> tuple[Array, Mask]:
    """The draws, and which of them are plausible. No more than half are said not to be."""
    costs = np.zeros(weights.shape[1])
    for place, noise in enumerate(fit.noises):
        checkpoint()
        if not (noise.rows.loss.may_diverge and noise.prior_unit > 0):
            continue
        errors = np.sqrt(np.mean(fit.at_rows(place, weights[:, :_TRIAL_DRAWS]) ** 2, axis=1))
        steep = np.flatnonzero(_Rows.of(noise, np.s_[:]).precisions(_REACH * errors))
        if not len(steep):
            continue
        steep = steep[np.argsort(noise.rows.values[steep])][:: 1 + len(steep) // _MOST_ROWS]
        rows, moves = _Rows.of(noise, steep), fit.at_rows(place, weights, steep)
        white = np.sqrt(_settled(rows, moves) / len(costs))[:, None] * moves
        _, heights, turn = np.linalg.svd(white, full_matrices=False)
        removed = (1 - 1 / np.hypot(1, heights))[:, None] * turn
        weights, moves = (own - own @ turn.T @ removed for own in (weights, moves))
        costs += rows.rises(moves).sum(axis=0)
    return weights, costs <= max(_RULED_OUT, float(np.median(costs)))


def _settled(rows: _Rows, moves: Array) -> Array:
    """The precisions of secants across the very intervals that those precisions leave."""
    root = np.asarray(np.linalg.qr(moves.T / np.sqrt(moves.shape[1]), "r")).T
    low, reaches = np.zeros(len(root)), np.minimum(_REACH * np.linalg.norm(root, axis=1), _FURTHEST)
    for _ in range(_HALVINGS):  # No interval reaches past where one row alone would stop it.
        middle = (low + reaches) / 2
        is_past = rows.precisions(middle) * middle**2 > _REACH**2
        low, reaches = np.where(is_past, low, middle), np.where(is_past, middle, reaches)
    for _ in range(_ROUNDS):
        white = np.sqrt(rows.precisions(reaches))[:, None] * root
        upper = np.asarray(np.linalg.qr(np.vstack([white, np.eye(root.shape[1])]), "r"))
        errors = np.linalg.norm(np.linalg.solve(upper.T, root.T), axis=0)
        # A secant grows e-fold with each unit of reach, so this is about Newton's step.
        reaches += (_REACH * errors - reaches) / (1 + np.maximum(errors, reaches / _REACH))
    return rows.precisions(reaches)
