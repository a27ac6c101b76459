"""Local roughness: a prior that lets a spline bend where the last fit did."""

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.spaces.spec import rounded
from shapedsl.spaces.spline.prior import Ruler

# What it must gain in score, since it uses the data twice.
PRICE = 5.0
# In knots, and as a share of the mean.
_REACH, _LEAST = 1.5, 0.01


def roughness_of(ruler: Ruler, coefficients: Array) -> tuple[float, ...]:
    """The smoothed squared curvature of some rows of coefficients, over its mean."""
    steps = ruler.steps[1]
    squares = np.mean(ruler.derivative(coefficients, 2).reshape(-1, len(steps)) ** 2, axis=0)
    places = np.arange(len(steps))
    weights = np.exp(-0.5 * ((places[:, None] - places) / _REACH) ** 2) * steps
    local = weights @ squares / weights.sum(axis=1)
    mean = (steps @ np.sqrt(local) / steps.sum()) ** 2
    shares = np.minimum(local / mean, 1 / np.finfo(float).eps) if mean > 0 else np.ones(len(steps))
    return tuple(rounded(share + _LEAST, 3) for share in shares.tolist())
