"""A fitted function as recorded arithmetic, with one way for each kind of space.

A kernel's terms are derived by the code that solves. A state or a control becomes polynomial
pieces, which are short enough to be exact to rounding.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.export import codes
from shapedsl.export.graph import (
    Series,
    Traced,
    apply,
    clip,
    constant,
    present,
    routine,
    search,
    take,
    traced,
)
from shapedsl.kernels.catalogue import build
from shapedsl.kernels.interface import Order
from shapedsl.kernels.nodes import Differentiator
from shapedsl.kernels.pairs import Pair
from shapedsl.kernels.polynomials import RADIUS, Quotient
from shapedsl.model.fitted import Expansion, Tail
from shapedsl.model.formulas import Argument, Array, Formula
from shapedsl.model.kernels import LinearSystem, Spline, Wide
from shapedsl.records.trajectories import horizon_of
from shapedsl.spaces.fitted import FittedSpace, evaluate_expansion, space_of
from shapedsl.spaces.spline.basis import Axis, Basis
from shapedsl.spaces.wide import effect_tables

_QUADRATURE_NODES = 20
# On half a time constant, the Taylor terms past this degree sum to less than 1e-17.
_DEGREE = 15
_MOST_PIECES = 20_000


def function_value(
    expansion: Expansion, order: Order, at: Sequence[Traced], needed: Traced
) -> Traced:
    """As `evaluate_continued`, in the rows where `needed` holds."""
    value_at = _GRAPHS.get(type(expansion.kernel), _kernel_value)
    if (beyond := expansion.continuation) is None:
        return value_at(expansion, order, at, needed)
    box = zip(at, beyond.lower, beyond.upper, strict=True)
    nearest = [clip(x, low, high) if high < math.inf else x for x, low, high in box]
    value = inner = value_at(expansion, order, nearest, needed)
    for axis in np.flatnonzero(order).tolist():
        value = apply("where", apply("equal", at[axis], nearest[axis]), value, 0)
    for outwards, joint, tail in beyond.sides() if sum(order) < 2 else ():
        if tail == Tail():
            continue
        start = constant(evaluate_expansion(expansion, [[joint]])[0]) if any(order) else inner
        nodes = [(joint, start), *((place, constant(height)) for place, height in tail.stops)]
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(nodes)]
        steps.append((1.0, constant(tail.slope)))
        for (place, height), (run, rise) in zip(nodes, steps, strict=True):
            is_before = apply("at_most", *(at[0], place)[::outwards])
            line = rise / run if any(order) else height + rise * ((at[0] - place) / run)
            value = apply("where", is_before, value, line)
    return value


def _kernel_value(
    expansion: Expansion, order: Order, at: Sequence[Traced], needed: Traced
) -> Traced:
    value = _trend(expansion, order, at)
    kernel, differentiator = build(expansion.kernel), Differentiator(_RecordedPair(len(at)))
    for beta in sorted(set(map(tuple, expansion.orders.tolist()))):
        if (section := differentiator.derivative(kernel, order, beta)) is not None:
            chosen = (expansion.orders == beta).all(axis=1)
            centres = tuple(map(tuple, expansion.centres[chosen].T.tolist()))
            weights = tuple(expansion.coefficients[chosen].tolist())
            value += Traced("series", (needed, *at), Series(routine([section]), centres, weights))
    return value


def _trend(expansion: Expansion, order: Order, at: Sequence[Traced]) -> Traced:
    if any(order):
        return constant(expansion.slopes[order.index(1)] if sum(order) == 1 else 0)
    placed = zip(at, expansion.origin, expansion.slopes, strict=True)
    rise = sum(((x - origin) * slope for x, origin, slope in placed if slope), constant(0))
    return rise + expansion.constant


class _RecordedPair(Pair):
    """A point and a centre. Their difference is taken first, so shifted inputs lose nothing."""

    def __init__(self, arity: int) -> None:
        x, y = ([Traced(op, datum=axis) for axis in range(arity)] for op in ("input", "centre"))
        super().__init__(x, y)

    def constant(self, value: float) -> Traced:
        return constant(value)

    def formula(self, formula: Formula, values: Mapping[Argument, Traced]) -> Traced:
        return traced(formula, dict(values.items()))

    def offset(self, axis: int, scale: float, reach: float) -> Traced:
        offset: Traced = super().offset(axis, scale, reach)
        return offset if reach == math.inf else clip(offset, -reach, reach)

    def branch(self, axis: int, scale: float, reach: float) -> tuple[Traced, Traced]:
        offset = self.offset(axis, scale, reach)
        return apply("abs", offset), apply("sign", offset)

    def polar(self, offsets: Sequence[Traced]) -> tuple[Traced, Sequence[Traced]]:
        r = apply("sqrt", sum((offset**2 for offset in offsets), constant(0)))
        divisor = apply("where", apply("equal", r, 0), 1, r)
        return r, [offset / divisor for offset in offsets]

    def quotient(self, quotient: Quotient, r: Traced) -> Traced:
        """Near r = 0 the division cancels, so Taylor's remainder is integrated instead."""
        divided: Traced = super().quotient(quotient, r)
        if quotient.limit is None:
            return divided
        roots, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
        mean, lower = constant(0), quotient.power - 1
        for share, weight in zip((roots + 1) / 2, weights / 2, strict=True):
            density = weight * (1 - share) ** lower / math.factorial(lower)
            mean += self.compute(quotient.limit, {RADIUS: r * share}) * density
        return apply("where", apply("at_most", 1, r), divided, mean)


class _Side(NamedTuple):
    """One axis of a table at a point: the slots in use, and the knots that blend them."""

    slots: Sequence[Traced]
    near: Sequence[Traced]
    x: Traced


def _spline_value(expansion: Expansion, order: Order, at: Sequence[Traced], _: Traced) -> Traced:
    """As `Basis.evaluate`, step for step, so that plateaus and shapes are kept as well."""
    assert isinstance(expansion.kernel, Spline)
    basis = Basis.of(expansion.kernel)
    net = basis.differentiated(expansion.coefficients, order)
    return _trend(expansion, order, at) + _blended(net, [*map(_living, basis.axes, at, order)])


def _wide_value(expansion: Expansion, order: Order, at: Sequence[Traced], _: Traced) -> Traced:
    """As `WideSum`. No fit reads a derivative of one."""
    wide, value = expansion.kernel, constant(0)
    assert isinstance(wide, Wide) and not any(order)

    def side(j: int, knots: tuple[float, ...]) -> _Side:
        x, is_present = at[j], present(at[j])
        if count := wide.levels[j]:
            other = apply("where", is_present, count + 1, count)
            return _Side([apply("where", apply("at_most", 0, x), x, other)], [], x)
        axis = Axis(np.array(knots), wide.degree)
        own = _living(axis, clip(apply("where", is_present, x, knots[0]), knots[0], knots[-1]), 0)
        # Blending a gap's slot with itself gives exactly its value.
        return own._replace(slots=[apply("where", is_present, k, axis.size) for k in own.slots])

    for effect, table in effect_tables(expansion):
        value += _blended(table, [*map(side, effect.axes, effect.knots)])
    return value + expansion.constant


def _living(axis: Axis, x: Traced, order: int) -> _Side:
    span = search(axis.knots[:-1], x)
    near = [take(axis.padded, span + k) for k in range(order + 1, 2 * axis.degree - order + 1)]
    return _Side([span + k for k in range(axis.degree + 1 - order)], near, x)


def _blended(net: Array, sides: Sequence[_Side]) -> Traced:
    table = net.ravel().tolist()

    def along(j: int, offset: Traced) -> Traced:
        """Along the axes up to j, with the later ones at this offset among the coefficients."""
        if j < 0:
            return take(table, offset)
        (slots, near, x), stride = sides[j], math.prod(net.shape[j + 1 :])
        return _de_boor([along(j - 1, offset + slot * stride) for slot in slots], near, x)

    return along(len(sides) - 1, constant(0))


def _de_boor(local: Sequence[Traced], near: Sequence[Traced], x: Traced) -> Traced:
    """From the living coefficients and the knots about them. Each step is a + t·(b − a)."""
    degree = len(local) - 1
    for k in range(degree, 0, -1):
        ends = zip(near[degree - k : degree], near[degree : degree + k], strict=True)
        shares = [(x - left) / (right - left) for left, right in ends]
        local = [
            apply("where", apply("equal", t, 1), b, a + t * (b - a))
            for t, (a, b) in zip(shares, itertools.pairwise(local), strict=True)
        ]
    return local[0]


def _signal_value(expansion: Expansion, order: Order, at: Sequence[Traced], _: Traced) -> Traced:
    """NaN outside the interval. At a breakpoint, it is the limit from the right."""
    system, time, output = expansion.kernel, at[0], int(at[1].datum)
    horizon = horizon_of(system)
    assert horizon and isinstance(system, LinearSystem)
    name = (*system.states, *system.controls)[output]
    knots = _knots(space := space_of(expansion), horizon.start, horizon.end, name)
    # A chain of integrators, run once by the costate and once by the state, raises the degree.
    degrees = range(_DEGREE + 2 * len(system.states))
    points = np.column_stack([knots, np.full(len(knots), output)])
    derivatives = space.derivatives(points, [(order[0] + k, 0) for k in degrees])
    if not np.isfinite(derivatives).all():
        raise _too_stiff(name, "its derivatives overflow")
    nearest = clip(time, horizon.start, horizon.end)
    piece = search(knots, nearest)
    elapsed, value = nearest - take(knots, piece), constant(0)
    for k in range(max(np.flatnonzero(derivatives.any(axis=1)), default=-1), -1, -1):
        term = take(derivatives[k] / float(math.factorial(k)), piece)
        value = term if value.equals(0) else value * elapsed + term
    exists = apply("at_most", apply("abs", time - nearest), horizon.slack)
    return apply("where", exists, value, math.nan)


def _knots(space: FittedSpace, start: float, end: float, name: str) -> Array:
    """Where each piece starts."""
    count = 2 * (end - start) / space.length_scales[0]
    if count > _MOST_PIECES:
        raise _too_stiff(name, f"it would take over {_MOST_PIECES:,} polynomial pieces")
    even = np.linspace(start, end, math.ceil(count) + 2)
    knots: Array = np.union1d(even, space.breakpoints[:, 0])
    return knots[(start <= knots) & (knots < end)]


def _too_stiff(name: str, reason: str) -> ModelError:
    message = f"cannot export the trajectory `{name}`: its dynamics are so stiff that {reason}"
    advice = "tabulate it with `shapedsl predict`"
    return ModelError(Diagnostic(codes.CANNOT_EXPORT, message, suggestion=advice))


# By the type of the fitted kernel. Any other is a sum of its representers.
_GRAPHS: dict[type, Callable[[Expansion, Order, Sequence[Traced], Traced], Traced]] = {
    LinearSystem: _signal_value,
    Spline: _spline_value,
    Wide: _wide_value,
}
