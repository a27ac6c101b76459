"""Local roughness: a prior that lets a spline bend where the last fit did."""

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.spaces.spec import rounded
from shapedsl.spaces.spline.prior import Ruler, warped

# In knots, and as a share of the mean.
_REACH, _LEAST = 1.5, 0.01
# Past its rows, a curve turns within this share of their width. Among few, no gap stands out.
_TURN, _FEWEST_GAPS = 0.1, 15


def price(count: int) -> float:
    """What it must gain in score. It uses the data twice, which can flatter few rows most."""
    return 4 + 200 / max(count, 1)


def times(roughness: tuple[float, ...], factors: Array) -> tuple[float, ...]:
    return tuple(rounded(own, 3) for own in (factors * (roughness or 1.0)).tolist())


def roughness_of(ruler: Ruler, coefficients: Array) -> tuple[float, ...]:
    """The smoothed squared curvature of some rows of coefficients, over its mean."""
    steps = ruler.steps[1]
    squares = np.mean(ruler.derivative(coefficients, 2).reshape(-1, len(steps)) ** 2, axis=0)
    places = np.arange(len(steps))
    weights = np.exp(-0.5 * ((places[:, None] - places) / _REACH) ** 2) * steps
    local = weights @ squares / weights.sum(axis=1)
    mean = (steps @ np.sqrt(local) / steps.sum()) ** 2
    shares = np.minimum(local / mean, 1 / np.finfo(float).eps) if mean > 0 else np.ones(len(steps))
    return times((), shares + _LEAST)


def across_gaps(ruler: Ruler, inputs: Array) -> Array | None:
    """A roughness that lets a curve turn just past its rows, where a gap dwarfs all of them.

    It would otherwise carry its last slope far into the gap. None where there is no such gap.
    """
    places = warped(inputs, ruler.warp)
    gaps = np.diff(places)
    if len(gaps) < _FEWEST_GAPS or (rest := gaps.sum() - gaps.max()) > gaps.max() / 2:
        return None
    low, high = places[gaps.argmax() : gaps.argmax() + 2]
    sites = warped(ruler.axis.sites[1:-1], ruler.warp)
    depths = np.minimum(sites - low, high - sites) / (_TURN * rest)
    return np.where(depths > 0, np.maximum(_TURN**-2 / np.maximum(depths, 1) ** 3, 1e-12), 1.0)
