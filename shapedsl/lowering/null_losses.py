"""The loss of the best constant, against which an objective counts as large or small."""

import numpy as np

from shapedsl.lowering.statement import LossTerm
from shapedsl.model.losses import Smooth

_NEWTON_STEPS = 8


def null_loss(loss: LossTerm) -> float:
    if not loss.weights.any():
        return 0.0
    kind = loss.function
    if not kind.of_residual:
        return _least_deviance(loss)
    level = kind.parameter if kind.fits_quantile else 0.5
    guesses = (
        np.average(loss.targets, weights=loss.weights),
        np.quantile(loss.targets, level, weights=loss.weights, method="inverted_cdf"),
    )
    costs = (kind.value(np.full(len(loss.targets), guess), loss.targets) for guess in guesses)
    return min(float(loss.weights @ cost) for cost in costs)


def _least_deviance(loss: LossTerm) -> float:
    """The loss of the best constant on top of the offsets, by short Newton steps."""
    kind = loss.function
    assert isinstance(kind, Smooth)
    values = np.zeros(len(loss.targets)) if loss.offsets is None else loss.offsets
    values = values + np.average(kind.aim(loss.targets, 1.0) - values, weights=loss.weights)
    for _ in range(_NEWTON_STEPS):
        curvature = max(float(loss.weights @ kind.curvature(values, loss.targets)), 1e-300)
        values = values - np.clip(
            loss.weights @ kind.slope(values, loss.targets) / curvature, -1, 1
        )
    return float(loss.weights @ kind.value(values, loss.targets))
