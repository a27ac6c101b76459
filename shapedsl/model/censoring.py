"""The chance that a normal variable lies in an interval, and its derivatives in the mean."""

from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfcx, log_ndtr

from shapedsl.model.formulas import OPEN_ABOVE, OPEN_BELOW, Array

# In standard deviations: an interval this narrow is as good as its middle, and doubles lose the
# curvature of one this far away, which is 1 by then.
_NARROW, _FAR = 1e-5, 1e3


class Censoring(NamedTuple):
    """Half the deviance of each row, and its first two derivatives in the standardized miss."""

    value: Array
    slope: Array
    curvature: Array


def censoring(misses: Array, widths: Array, sigma: float) -> Censoring:
    """`misses` are the means less the intervals' middles."""
    z, widths = np.broadcast_arrays(misses / sigma, widths)
    found = Censoring(z**2 / 2, z.copy(), np.ones(z.shape))
    is_wide = (widths < 0) | (widths > _NARROW * sigma)
    for whole, own in zip(found, _of_wide(z[is_wide], widths[is_wide], sigma), strict=True):
        whole[is_wide] = own
    return found


@np.errstate(all="ignore")
def _of_wide(z: Array, widths: Array, sigma: float) -> Censoring:
    half, is_open = widths / sigma / 2, widths < 0
    # Each interval is turned to lie mostly below the mean, where the tail keeps its digits.
    sign = np.select([widths == OPEN_ABOVE, widths == OPEN_BELOW, z < 0], [-1, 1, -1], 1)
    near = np.where(is_open, 0, half) - sign * z
    far = np.where(is_open, near, -half - sign * z)
    logs = np.where(is_open, -np.inf, log_ndtr(far) - log_ndtr(near))
    at_near, at_far = (np.sqrt(2 / np.pi) / erfcx(-end / np.sqrt(2)) for end in (near, far))
    at_near, at_far = at_near / -np.expm1(logs), at_far * np.exp(logs) / -np.expm1(logs)
    value = np.where(is_open, 0, np.log(erf(half / np.sqrt(2)))) - log_ndtr(near)
    value, slope = value - np.log(-np.expm1(logs)), at_near - at_far
    curvature = np.where(near < -_FAR, 1, (slope**2 + near * at_near - far * at_far).clip(0, 1))
    return Censoring(value, sign * slope, curvature)


@np.errstate(all="ignore")
def best_log_likelihoods(widths: Array, sigma: float) -> Array:
    """The most that each row can have: of an exact one, a log density."""
    exact = -np.log(sigma * np.sqrt(2 * np.pi))
    return np.select([widths < 0, widths == 0], [0, exact], np.log(erf(widths / sigma / 8**0.5)))
