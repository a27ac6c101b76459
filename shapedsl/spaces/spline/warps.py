"""The warps worth trying for an input, from where its values crowd."""

from typing import TypeAlias

import numpy as np

from shapedsl.model.formulas import Array

Warp: TypeAlias = tuple[float, ...]

# What each logarithm of a warp must gain in score.
_PRICE = 1.0


def warps_for(inputs: Array) -> list[Warp]:
    """None, and logarithms from the low end, where doses, times and sizes start.

    Where the inputs crowd at the high end, at both or in the middle, those from there as well.
    """
    values = np.unique(inputs)
    if len(values) < 3:
        return [()]
    ranks = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]) * (len(values) - 1)
    low, tenth, lower, median, upper, ninth, high = np.interp(ranks, range(len(values)), values)
    whole, bulk, first = high - low, upper - lower, values[1] - low
    found: list[Warp] = [(), (low, median - low), (low, tenth - low)]
    if 3 * first < tenth - low < whole / 100:
        found.append((low, first))
    if high - median < whole / 3:
        found += [(high, high - median), (high, high - ninth)]
    if 3 * (high - values[-2]) < high - ninth < whole / 100:
        found.append((high, high - values[-2]))
    if max(tenth - low, high - ninth) < whole / 30:
        found += [(low, (tenth - low) / k, high, (high - ninth) / k) for k in (1, 30)]
    if bulk < max(whole / 30, min(median - low, high - median) / 2):
        found += [(median, bulk / 2), (median, 2 * bulk)]
    return [
        tuple(map(float, own)) for own in found if min(own[1::2], default=whole) > 1e-45 * whole
    ]


def price_of(warp: Warp) -> float:
    return _PRICE * len(warp) / 2
