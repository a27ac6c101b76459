"""A kernel as sums and products of smooth and radial leaves, and the derivatives of each."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from shapedsl.kernels.families import RadialDerivatives, SmoothDerivatives
from shapedsl.kernels.interface import Order
from shapedsl.kernels.pairs import Pair
from shapedsl.kernels.polynomials import RADIUS, Value, coordinates
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Argument


@dataclass(frozen=True, eq=False)
class SmoothLeaf:
    """A family's expression at x/scales and y/scales. `lengths` are its scales of variation."""

    family: SmoothDerivatives
    axes: tuple[int, ...]
    scales: tuple[float, ...]
    lengths: tuple[float, ...]
    settings: tuple[tuple[Argument, float], ...] = ()
    reach: float = math.inf


@dataclass(frozen=True, eq=False)
class RadialLeaf:
    """A family's profile at r = |(x − y)/scales|."""

    family: RadialDerivatives
    axes: tuple[int, ...]
    scales: tuple[float, ...]
    lengths: tuple[float, ...]
    reach: float = math.inf


@dataclass(frozen=True, eq=False)
class Sum:
    """A sum of nodes."""

    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Product:
    """A product of two nodes."""

    left: Node
    right: Node


@dataclass(frozen=True, eq=False)
class Constant:
    """A number as a node."""

    value: float


Node: TypeAlias = SmoothLeaf | RadialLeaf | Sum | Product | Constant


def product(factors: Iterable[Node]) -> Node:
    return functools.reduce(Product, factors)


def leaves(node: Node) -> Iterator[SmoothLeaf | RadialLeaf]:
    if isinstance(node, SmoothLeaf | RadialLeaf):
        yield node
    elif not isinstance(node, Constant):
        for part in node.parts if isinstance(node, Sum) else (node.left, node.right):
            yield from leaves(part)


@functools.lru_cache(maxsize=4096)
def is_stationary(node: Node) -> bool:
    return all(isinstance(leaf, RadialLeaf) or leaf.family.is_stationary for leaf in leaves(node))


class Differentiator:
    """The derivatives ∂_x^α ∂_y^β of nodes at one pair of points. None is an exact zero."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._known: dict[tuple[Node, Order, Order], Value | None] = {}

    def derivative(self, node: Node, alpha: Order, beta: Order) -> Value | None:
        if (node, alpha, beta) not in self._known:
            checkpoint()
            self._known[node, alpha, beta] = self._derive(node, alpha, beta)
        return self._known[node, alpha, beta]

    def _derive(self, node: Node, alpha: Order, beta: Order) -> Value | None:
        both = tuple(map(operator.add, alpha, beta))
        read = _axes(node)
        if any(count and axis not in read for axis, count in enumerate(both)):
            return None
        if any(beta) and is_stationary(node):
            value = self.derivative(node, both, (0,) * len(both))
            return -value if value is not None and sum(beta) % 2 else value
        if isinstance(node, Constant):
            return self._pair.constant(node.value)
        if isinstance(node, Sum):
            return _total(self.derivative(part, alpha, beta) for part in node.parts)
        if isinstance(node, Product):
            return _total(self._leibniz(node, alpha, beta))
        if isinstance(node, SmoothLeaf):
            value = self._smooth(node, alpha, beta)
        else:
            value = self._radial(node, tuple(alpha[axis] for axis in node.axes))
        for axis, scale in zip(node.axes, node.scales, strict=True):
            if value is not None and both[axis]:
                value = value * self._pair.constant(scale) ** -both[axis]
        return value

    def _leibniz(self, node: Product, alpha: Order, beta: Order) -> Iterator[Value]:
        arity, order = len(alpha), alpha + beta
        left_axes, right_axes = _axes(node.left), _axes(node.right)
        shares = [
            range(0 if j % arity in right_axes else n, (n if j % arity in left_axes else 0) + 1)
            for j, n in enumerate(order)
        ]
        for share in itertools.product(*shares):
            left = self.derivative(node.left, share[:arity], share[arity:])
            if left is None:
                continue
            rest = tuple(map(operator.sub, order, share))
            right = self.derivative(node.right, rest[:arity], rest[arity:])
            if right is not None:
                yield self._times(math.prod(map(math.comb, order, share)), left * right)

    def _smooth(self, leaf: SmoothLeaf, alpha: Order, beta: Order) -> Value | None:
        derived = leaf.family.derivative(tuple(o[j] for o in (alpha, beta) for j in leaf.axes))
        if derived.is_zero:
            return None
        pair = self._pair
        values = {name: pair.constant(value) for name, value in leaf.settings}
        names = (coordinates(letter, len(leaf.axes)) for letter in "tab")
        for axis, scale, t, a, b in zip(leaf.axes, leaf.scales, *names, strict=True):
            values[t] = pair.offset(axis, scale, leaf.reach)
            if not leaf.family.is_stationary:
                values[a] = pair.x[axis] / pair.constant(scale)
                values[b] = pair.y[axis] / pair.constant(scale)
        return pair.compute(derived, values)

    def _radial(self, leaf: RadialLeaf, order: Order) -> Value | None:
        pair, count = self._pair, sum(order)
        if len(leaf.axes) == 1:
            r, sign = pair.branch(leaf.axes[0], leaf.scales[0], leaf.reach)
            value = pair.compute(leaf.family.derivative(count), {RADIUS: r})
            return value * sign if count % 2 else value
        placed = zip(leaf.axes, leaf.scales, strict=True)
        r, direction = pair.polar([pair.offset(axis, scale, leaf.reach) for axis, scale in placed])
        factors: dict[int, Value] = {}
        terms = []
        for paired in itertools.product(*(range(n // 2 + 1) for n in order)):
            steps = count - sum(paired)
            if steps not in factors:
                factors[steps] = pair.quotient(leaf.family.factor(count, steps), r)
            term = self._times(math.prod(map(pairings, order, paired)), factors[steps])
            for component, n, j in zip(direction, order, paired, strict=True):
                if n > 2 * j:
                    term = term * component ** (n - 2 * j)
            terms.append(term)
        return _total(terms)

    def _times(self, count: int, value: Value) -> Value:
        return value if count == 1 else value * self._pair.constant(float(count))


def pairings(n: int, j: int) -> int:
    """The number of ways to choose j disjoint pairs among n things."""
    return math.perm(n, 2 * j) // (math.factorial(j) << j)


@functools.lru_cache(maxsize=4096)
def _axes(node: Node) -> frozenset[int]:
    return frozenset(axis for leaf in leaves(node) for axis in leaf.axes)


def _total(values: Iterable[Value | None]) -> Value | None:
    total = None
    for value in values:
        if value is not None:
            total = value if total is None else total + value
    return total
