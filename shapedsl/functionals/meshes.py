"""A few points that follow the data where they are dense, and still reach every part of a box."""

import numpy as np

from shapedsl.functionals.cells import lattice
from shapedsl.model.formulas import Array

_STEEPEST_GRADING = 4.0


def mesh(lower: Array, upper: Array, data: Array, count: int) -> Array:
    """About `count` points of the box, as (points, axes). `data` may be empty."""
    axes = np.flatnonzero(upper > lower)
    if len(axes) == 1:
        (axis,) = axes
        along = _graded((data[:, axis] - lower[axis]) / (upper - lower)[axis], count)[:, None]
    elif len(axes) and (side := round(count ** (1 / len(axes)))) >= 3:
        along = lattice(side, len(axes))
    else:
        along = np.random.default_rng(0).uniform(size=(count if len(axes) else 1, len(axes)))
    shares = np.zeros((len(along), len(lower)))
    shares[:, axes] = along
    return np.asarray(np.minimum(lower + shares * (upper - lower), upper))


def _graded(data: Array, count: int) -> Array:
    """Points of [0, 1], spaced by a blend of length and of the share of distinct data."""
    knots = np.unique(np.concatenate([[0.0, 1.0], np.round(data[(data > 0) & (data < 1)], 12)]))
    blend = (knots + np.linspace(0, 1, len(knots))) / 2
    points = np.interp(np.linspace(0, 1, count), blend, knots)
    while len(points) < 2 * count:
        gaps = np.diff(points)
        beside = np.minimum(np.append(gaps[1:], np.inf), np.append(np.inf, gaps[:-1]))
        if not np.any(wide := gaps > _STEEPEST_GRADING * 1.01 * beside):
            break
        points = np.union1d(points, (points[:-1] + gaps / 2)[wide])
    return np.asarray(points)
