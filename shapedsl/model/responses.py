"""Where a response lies and how it varies, in measures that no few rows can take over."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array

# A response is wild if it is this many times as far from the median as the next one in.
_GAP = 20.0
# At most this share of the responses can be wild; more would be a level of their own.
_MOST_WILD = 0.2
# A sum of squares above this has lost nothing to underflow.
_SAFE = 1e-200


def fences(responses: Array) -> tuple[float, float]:
    """The median, and the distance from it beyond which responses are wild. That may be infinite.

    A long tail has no gap in it, so none of it is wild.
    """
    middle = float(np.median(responses))
    distances = np.abs(responses - middle)
    distances = distances[distances > 0]
    if len(distances) < 2:
        return middle, math.inf
    inner = len(distances) - 1 - math.ceil(_MOST_WILD * len(distances))
    outer = np.sort(np.partition(distances, inner)[inner:])
    gaps = np.flatnonzero(outer[1:] > _GAP * outer[:-1])
    return middle, _GAP * float(outer[gaps[0]]) if len(gaps) else math.inf


def wild_sides(responses: Array, counted: Array) -> Array:
    """1 for a response that is wild above the `counted` ones, −1 for one below, and else 0."""
    middle, reach = fences(counted)
    return np.asarray(np.sign(responses - middle) * (np.abs(responses - middle) > reach))


def are_strays(responses: Array, weights: Array, inputs: Sequence[Array]) -> NDArray[np.bool_]:
    """Which responses are wild, and unlike those of the two nearest rows."""
    sides = wild_sides(responses, responses[weights > 0]) * (weights > 0)
    strays = np.asarray(sides != 0)
    for row in np.flatnonzero(strays) if inputs else ():
        distances = sum(((own - own[row]) / (np.ptp(own) or 1.0)) ** 2 for own in inputs)
        nearest = np.argsort(distances, kind="stable")[:3]
        strays[row] = sides[row] not in sides[nearest[nearest != row]]
    return strays


def say_of(responses: Array, weights: Array, is_robust: bool) -> Array:
    """Each row's share in the size of a fit: its weight, and none if a robust loss ignores it.

    Weights count up to their upper quartile. A few heavy rows pin a function, but it varies as
    much as the others make it.
    """
    say = weights
    if weights.min() < weights.max():
        say = np.minimum(weights, np.quantile(weights[weights > 0], 0.75, method="lower"))
    if is_robust:
        say = say * (wild_sides(responses, responses[weights > 0]) == 0)
    say = say / say.max()
    say /= say.sum()
    return np.asarray(say)


def mean_and_spread(responses: Array, shares: Array) -> tuple[float, float]:
    """The mean and the standard deviation, where the shares add up to 1."""
    start = float(responses[shares.argmax()])
    mean = start + float(shares @ (responses - start))
    return mean, root_mean_square(responses - mean, shares)


def root_mean_square(values: Array, shares: Array) -> float:
    """Without overflow or underflow in the squares."""
    with np.errstate(all="ignore"):
        square = float((shares * values) @ values)
    if _SAFE < square < 1 / _SAFE:
        return math.sqrt(square)
    sizes = np.sqrt(shares) * np.abs(values)
    largest = float(sizes.max())
    return largest and largest * float(np.linalg.norm(sizes / largest))
