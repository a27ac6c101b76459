"""The size of a loss: that of the best constant, and that which wild targets add."""

from dataclasses import dataclass, replace

import numpy as np

from shapedsl.lowering.statement import LossTerm
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked, Smooth
from shapedsl.model.responses import fences
from shapedsl.spaces.iterate import Iterate

_NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class Fenced:
    """A robust loss with its wild targets drawn in.

    Far from the fit it is straight, so that changes it by a constant, `set_aside`, for every fit
    that does not reach a fence. Left in, that would dwarf the rest, and any fit would meet the gap.

    `excess` is how far each written target lies beyond its fence.
    """

    loss: LossTerm
    excess: Array
    set_aside: float = 0.0
    # How near to a moved target the loss stays straight.
    clearance: float = 0.0

    def is_reached_by(self, iterate: Iterate) -> bool:
        if not self.set_aside:
            return False
        loss, moved = self.loss, np.flatnonzero(self.excess)
        misses = loss.targets[moved] - iterate.values(loss.values.take(loss.index[moved]))
        return bool(np.any(misses * np.sign(self.excess[moved]) < self.clearance))


def fenced(loss: LossTerm, widening: float = 1.0) -> Fenced:
    """With the fences `widening` times as far out as the responses put them."""
    function = loss.function
    if not isinstance(function, Kinked):
        return Fenced(loss, np.zeros(0))
    middle, reach = fences(loss.targets)
    reach, (down, up) = widening * reach, function.limits
    targets = np.clip(loss.targets, middle - reach, middle + reach)
    excess = loss.targets - targets
    set_aside = float(loss.weights @ np.maximum(down * excess, up * excess))
    clearance = function.softness * up + reach / 100
    return Fenced(replace(loss, targets=targets), excess, set_aside, clearance)


def null_loss(loss: LossTerm) -> float:
    """The loss of the best constant, against which an objective counts as large or small."""
    if not loss.weights.any():
        return 0.0
    kind = loss.function
    if not kind.of_residual:
        return _least_deviance(loss)
    level = kind.parameter if kind.fits_quantile else 0.5
    guesses = [loss.weights @ loss.targets / loss.weights.sum()]
    if not kind.is_quadratic:
        guesses += [np.quantile(loss.targets, level, weights=loss.weights, method="inverted_cdf")]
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
