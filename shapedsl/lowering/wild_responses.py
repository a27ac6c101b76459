"""Robust losses with their wild targets drawn in.

Far from the fit a robust loss is straight, so moving a target there changes it by a constant. Left
in, that constant would dwarf the rest of the objective, and any fit would be within its gap.
"""

from dataclasses import dataclass, replace

import numpy as np

from shapedsl.lowering.statement import LossTerm
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked
from shapedsl.model.responses import fences
from shapedsl.spaces.iterate import Trial


@dataclass(frozen=True, eq=False)
class Fenced:
    """The loss as written is `loss` plus `set_aside`, for every fit that does not reach a fence.

    `excess` is how far each written target lies beyond its fence.
    """

    loss: LossTerm
    excess: Array
    set_aside: float = 0.0
    # How near to a moved target the loss stays straight.
    clearance: float = 0.0

    def is_reached_by(self, trial: Trial) -> bool:
        if not self.set_aside:
            return False
        loss, moved = self.loss, np.flatnonzero(self.excess)
        misses = loss.targets[moved] - trial.values(loss.values.take(loss.index[moved]))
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
