"""How the weights move with an estimated `sigma`. Censoring ties the two together."""

from collections.abc import Iterator

import numpy as np

from shapedsl.inference.linearized import Linearized
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Censored

_STEP = 1e-3
# A variance of log sigma that leaves Student's t one degree of freedom.
_MOST_VARIANCE = 0.5


def scale_moves(fit: Linearized) -> Iterator[tuple[Array, float]]:
    """For each estimate: the weights' rate in its logarithm, and that logarithm's variance."""
    for statement in (own for own in fit.record.model.fits if own.outputs[0].loss.is_estimated):
        pulls, information, units = [], 0.0, []
        for rows, noise in zip(fit.observed, fit.noises, strict=True):
            pulls.append(np.zeros(len(rows.values)))
            if rows.source in statement.outputs and isinstance(rows.loss, Censored):
                near = [Censored(rows.loss.parameter * np.exp(k * _STEP)) for k in (-1, 0, 1)]
                logs = [own.log_likelihoods(rows.values, rows.targets) for own in near]
                slopes = [own.slope(rows.values, rows.targets) for own in near]
                pulls[-1] = rows.weights * (slopes[2] - slopes[0]) / (2 * _STEP)
                information += float(rows.weights @ (2 * logs[1] - logs[0] - logs[2])) / _STEP**2
                units.append(noise.prior_unit)
        if units:
            rates = -fit.curvature.solve(cross := fit.combined(pulls))
            left, unit = information + float(cross @ rates), float(np.mean(units))
            yield rates, unit / max(left, unit / _MOST_VARIANCE)
