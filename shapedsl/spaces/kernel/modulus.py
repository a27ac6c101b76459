"""The paper's η: how far an operator's representer moves over a cell, bounded from above."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from shapedsl.enclosures import Interval
from shapedsl.functionals.arrays import chunks, distinct_rows
from shapedsl.functionals.cells import Cells
from shapedsl.kernels import KernelFunction
from shapedsl.model.formulas import Array

_ROUNDING = 16 * float(np.finfo(float).eps)
# Sub-boxes per moving axis, by the number of such axes. The bound is over by about 1/count².
_SUBDIVISIONS = {1: 64, 2: 16, 3: 8}
_STATIONARY_SUBDIVISIONS = {1: 2048, 2: 48, 3: 12}


def modulus(
    kernel: KernelFunction,
    orders: Sequence[tuple[int, ...]],
    coefficients: Array,
    boxes: Interval,
    centres: Array,
) -> Array:
    """For each box, at least sup ‖D k(x, ·) − D k(centre, ·)‖ over its points x.

    D is Σⱼ coefficients[box, j] · ∂^orders[j].
    """
    cells, kinds = Cells(boxes.lower, boxes.upper), np.arange(len(centres))
    subdivisions = _SUBDIVISIONS
    if kernel.is_stationary:
        radii = np.maximum(boxes.upper - centres, centres - boxes.lower)
        first, kinds = distinct_rows(np.hstack([radii, coefficients]))
        cells, coefficients = Cells(-radii[first], radii[first]), coefficients[first]
        centres = np.zeros_like(cells.lower)
        if len(first) <= 100:
            subdivisions = _STATIONARY_SUBDIVISIONS
    moving = cells.widths.max(axis=0) > 0
    count = subdivisions.get(int(moving.sum()), 4)
    parts = Cells.grid([np.linspace(0, 1, count + 1 if moves else 2) for moves in moving])
    squared = np.empty(len(cells))
    for rows in chunks(len(cells), 20 * len(parts)):
        squared[rows] = _largest_squared_distance(
            kernel, orders, coefficients[rows], cells[rows], centres[rows, None], parts
        )
    return np.asarray(np.sqrt(np.maximum(squared, 0))[kinds])


def _largest_squared_distance(
    kernel: KernelFunction,
    orders: Sequence[tuple[int, ...]],
    coefficients: Array,
    cells: Cells,
    centres: Array,
    parts: Cells,
) -> Array:
    """ψ(x) = Q(x, x) − 2Q(x, m) + Q(m, m), with Q = D_x D_y k, by its mean-value form."""
    boxes = Interval(cells.nodes(parts.lower), cells.nodes(parts.upper))
    x = cells.nodes(parts.middles)
    radii = np.maximum(boxes.upper - x, x - boxes.lower)
    axes = np.flatnonzero(radii.any(axis=(0, 1)))
    value, size = np.zeros(x.shape[:2]), np.zeros(x.shape[:2])
    slopes = {axis: Interval.point(np.zeros(x.shape[:2])) for axis in axes}
    for (i, alpha), (j, beta) in product(enumerate(orders), repeat=2):
        weight = (coefficients[:, i] * coefficients[:, j])[:, None]
        pairs = ((x, x), (x, centres), (centres, centres))
        own, cross, central = (kernel.evaluate(alpha, a, beta, b) for a, b in pairs)
        value += weight * (own - 2 * cross + central)
        size += np.abs(weight) * (np.abs(own) + 2 * np.abs(cross) + np.abs(central))
        for axis in axes:
            raised = tuple(n + int(k == axis) for k, n in enumerate(alpha))
            along = kernel.enclose_diagonal(raised, beta, boxes)
            across = kernel.enclose(raised, boxes, beta, Interval.point(centres))
            slopes[axis] = slopes[axis] + (along - across) * (2 * weight)
    for axis, slope in slopes.items():
        value += radii[..., axis] * slope.magnitude
    return np.asarray((value + _ROUNDING * size).max(axis=1))
