"""Integrals between limits, and over boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapedsl.binding import formulas_of
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.diagnostics.layout import figure
from shapedsl.fits.answers.curves import Curve
from shapedsl.fits.answers.questions import Quantity
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Array, leaves
from shapedsl.records import codes
from shapedsl.records.effects import split

_ACCURACY = 1e-11
# An estimated error over this share of the integral of the size is reported.
_REPORTED = 1e-8
# Up to so many limits each become a panel's edge.
_MOST_BREAKS = 1000
_MOST_NODES, _MOST_NODES_ON_AXIS = 2_000_000, 1200
_CHUNK = 1 << 16


def integral(quantity: Quantity, a: Array, b: Array) -> tuple[Array, Diagnostic | None]:
    """The integrals, and a warning where they could not be made accurate."""
    arity = len(quantity.arguments)
    if arity == 1:
        try:
            a, b = np.broadcast_arrays(a, b)
        except ValueError:
            raise _bad_limits(quantity, f"must broadcast, unlike {a.shape} and {b.shape}") from None
    elif not a.shape == b.shape == (arity,):
        raise _bad_limits(quantity, f"must be two corners of a box, each of {arity} numbers")
    known = ~(np.isnan(a) | np.isnan(b))
    with np.errstate(all="ignore"):
        limits = np.append(a[known], b[known])
        if limits.size and not np.isfinite(np.ptp(limits)):
            raise _bad_limits(quantity, "must be finite")
    result, doubt = np.full(a.shape if arity == 1 else (), np.nan), 0.0
    if arity == 1:
        quantity.require_in_time(limits[:, None])
        result[known], doubt = _along(quantity, np.zeros(1), 0, a[known], b[known])
    elif known.all():
        quantity.require_in_time(np.array([a, b]))
        result[()], doubt = _over_box(quantity, a, b)
    if doubt <= _REPORTED:
        return result, None
    message = (
        f"the integral of {quantity.label} is only good to about {figure(doubt, 1)} of its size"
    )
    return result, Diagnostic(codes.INEXACT_INTEGRAL, message)


def _along(quantity: Quantity, base: Array, axis: int, a: Array, b: Array) -> tuple[Array, float]:
    limits = np.unique([a, b])
    if len(limits) < 2:
        return np.zeros(a.shape), 0.0
    curve = Curve(quantity, base, axis, limits if len(limits) <= _MOST_BREAKS else limits[[0, -1]])
    doubt = curve.doubt and curve.doubt / (curve.size * (limits[-1] - limits[0]))
    if doubt > math.sqrt(_REPORTED):
        raise quantity.no_answer(
            "is unbounded between these limits, and its integral may not exist"
        )
    return curve.integrals(a, b), doubt


def _over_box(quantity: Quantity, a: Array, b: Array) -> tuple[float, float]:
    """Each term is integrated only along the axes that it reads, so additive lets stay cheap."""
    if not quantity.is_formula:
        return _cubature(quantity, range(len(a)), a, b)
    total, doubts = 0.0, [0.0]
    terms = (Form((term,)) for term in split(quantity.form, quantity.record.estimate).terms)
    for form in (Form((), quantity.form.constant), *terms):
        axes = _axes_read(part := replace(quantity, form=form))
        if len(axes) == 1:
            values, doubt = _along(part, a, axes[0], a[axes], b[axes])
            value = float(values[0])
        else:
            value, doubt = _cubature(part, axes, a, b)
        total += value * float(np.prod(np.delete(b - a, axes)))
        doubts.append(doubt)
    return total, max(doubts)


def _axes_read(quantity: Quantity) -> list[int]:
    read = {leaf for _, formula in formulas_of(quantity.form) for leaf in leaves(formula)}
    return [place for place, axis in enumerate(quantity.axes) if axis in read]


def _cubature(quantity: Quantity, axes: Sequence[int], a: Array, b: Array) -> tuple[float, float]:
    """Gauss–Legendre products of growing order, until two agree."""
    if not axes:
        return float(quantity.finite_values(a[None])[0]), 0.0
    edges = [_edges(quantity, axis, a[axis], b[axis]) for axis in axes]
    counts = [
        4 + np.abs(np.diff(own)) / quantity.length(j) for j, own in zip(axes, edges, strict=True)
    ]
    found: list[float] = []
    doubt = math.inf
    while (
        doubt > _ACCURACY
        and math.prod(own.sum() for own in counts) <= _MOST_NODES
        and max(own.max() for own in counts) <= _MOST_NODES_ON_AXIS
    ):
        value, size = _product_rule(quantity, axes, a, [*map(_rule, edges, counts)])
        doubt = abs(value - found[-1]) / (size or 1.0) if found else math.inf
        found.append(value)
        counts = [1.4 * own for own in counts]
    if len(found) < 2:
        raise quantity.no_answer(
            "has too much detail in this box to be integrated", "split the box"
        )
    return found[-1], doubt


def _edges(quantity: Quantity, axis: int, start: float, end: float) -> Array:
    """From `start` to `end`, through the joints and the knots, between which all is smooth."""
    inner = quantity.knots(axis, min(start, end), max(start, end))[1:-1]
    return np.concatenate([[start], inner if start < end else inner[::-1], [end]])


def _rule(edges: Array, counts: Array) -> Array:
    """Nodes and weights, by row, with about so many between each two edges."""
    panels = []
    for start, half, count in zip(edges, np.diff(edges) / 2, counts, strict=False):
        nodes, shares = np.polynomial.legendre.leggauss(int(count))
        panels.append([start + half * (1 + nodes), half * shares])
    return np.hstack(panels)


def _product_rule(
    quantity: Quantity, axes: Sequence[int], base: Array, rules: Sequence[Array]
) -> tuple[float, float]:
    """The integrals of the quantity and of its size."""
    counts = tuple(rule.shape[1] for rule in rules)
    value = size = 0.0
    for start in range(0, math.prod(counts), _CHUNK):
        places = np.unravel_index(np.arange(start, min(start + _CHUNK, math.prod(counts))), counts)
        points, weights = np.tile(base, (len(places[0]), 1)), np.ones(len(places[0]))
        for axis, (nodes, shares), place in zip(axes, rules, places, strict=True):
            points[:, axis] = nodes[place]
            weights *= shares[place]
        terms = weights * quantity.finite_values(points)
        value, size = value + float(terms.sum()), size + float(np.abs(terms).sum())
    return value, size


def _bad_limits(quantity: Quantity, complaint: str) -> DataError:
    message = f"the limits of an integral of {quantity.label} {complaint}"
    return DataError(Diagnostic(codes.BAD_CALL, message))
