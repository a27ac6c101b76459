"""Splines by Cox and de Boor's recursion on the basis, in fractions or in long doubles."""

from fractions import Fraction

import numpy as np

from shapedsl.model.formulas import number

exact = np.frompyfunc(Fraction, 1, 1)


def long_doubles(values):
    return np.asarray(values, dtype=np.longdouble)


def knots_of(spline):
    return [np.array([*map(number, own)]) for own in spline.knots]


def derivatives(expansion, points, order, real=long_doubles):
    """Without the trend, at points by row. At a knot it is taken from the right."""
    degree, points = expansion.kernel.degree, real(points)
    if max(order) > degree:
        return 0 * points[:, 0]
    axes = knots_of(expansion.kernel)
    net = real(expansion.coefficients).reshape([len(own) + degree - 1 for own in axes])
    rows, weights = np.zeros((len(points), 1), int), 1 + 0 * points[:, :1]
    for j, (own, count) in enumerate(zip(axes, order, strict=True)):
        knots, net = real(np.pad(own, degree, "edge")), np.moveaxis(net, j, -1)
        for k in range(degree, degree - count, -1):
            knots = knots[1:-1]
            net = k * np.diff(net) / (knots[k:] - knots[:-k])
        net = np.moveaxis(net, -1, j)
        living, basis = _basis(knots, degree - count, points[:, j])
        rows = (rows[:, :, None] * net.shape[j] + living[:, None]).reshape(len(points), -1)
        weights = (weights[:, :, None] * basis[:, None]).reshape(len(points), -1)
    # The weights add up to 1, so a level can stay out of the rounding.
    local = net.ravel()[rows]
    level = np.take_along_axis(local, weights.argmax(axis=1)[:, None], axis=1)
    return level[:, 0] + (weights * (local - level)).sum(axis=1)


def _basis(knots, degree, x):
    """The numbers and the values of the B-splines that are alive at each x."""
    span = (np.searchsorted(knots, x, "right") - 1).clip(degree, len(knots) - degree - 2)
    values = {0: 1 + 0 * x}
    for k in range(1, degree + 1):
        raised = dict.fromkeys(range(-k, 1), 0)
        for i, value in values.items():
            left, right = knots[span + i], knots[span + i + k]
            raised[i] = raised[i] + value * (x - left) / (right - left)
            raised[i - 1] = raised[i - 1] + value * (right - x) / (right - left)
        values = raised
    return span[:, None] - np.arange(degree, -1, -1), np.stack([*values.values()], axis=1)
