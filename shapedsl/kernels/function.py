"""A complete kernel as a function of two points, with all its derivatives."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.diagnostics import ModelError
from shapedsl.enclosures import Interval
from shapedsl.kernels.catalogue import build
from shapedsl.kernels.direct import Differences, Scaled, direct_parts, total
from shapedsl.kernels.interface import KernelFunction, Operator, Order, row_blocks
from shapedsl.kernels.nodes import Differentiator, Node, RadialLeaf, is_stationary, leaves
from shapedsl.kernels.pairs import BoxPair, DiagonalPair, Pair, PointPair
from shapedsl.kernels.polynomials import Value
from shapedsl.kernels.refusals import UnboundableError, unbounded_margins
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel, UserKernel, base_kernels


class TreeKernel(KernelFunction):
    """Sums and products of leaves. At x = y, a derivative that jumps is the mean of both sides."""

    def __init__(self, kernel: Kernel, arity: int, root: Node) -> None:
        self.kernel, self.arity, self._root = kernel, arity, root
        self._direct = direct_parts(kernel) or []
        self._rough = [leaf for leaf in leaves(root) if isinstance(leaf, RadialLeaf)]
        self.is_rough = bool(self._rough)
        self.is_stationary = is_stationary(root)
        self.length_scales = np.full(arity, np.inf)
        for leaf in leaves(root):
            np.minimum.at(self.length_scales, list(leaf.axes), leaf.lengths)
        self.length_scales.flags.writeable = False

    def __reduce__(self) -> tuple[object, ...]:
        # SymPy's rings do not pickle, and a process derives each kernel only once.
        return kernel_function, (self.kernel, self.arity)

    def admits(self, order: Sequence[int]) -> bool:
        return all(2 * _along(leaf, order) < leaf.family.kink for leaf in self._rough)

    def evaluate(
        self,
        alpha: Sequence[int],
        x: ArrayLike,
        beta: Sequence[int],
        y: ArrayLike,
        side: ArrayLike | None = None,
    ) -> Array:
        first, second = self._points(x), self._points(y)
        alpha, beta = self._order(alpha), self._order(beta)
        if side is None and self._is_direct([both := _added(alpha, beta)], None):
            # The leading axis keeps a single pair an array, which can be written in place.
            apart = (first - second)[None]
            with np.errstate(all="ignore"):
                (found,) = self._directly([both], lambda axis: apart[..., axis].copy(), None, None)
                values = (
                    found[0] * (-1) ** sum(beta) * found[1] if found else np.zeros(apart.shape[:-1])
                )
            return values.reshape(apart.shape[1:-1])
        beside = first if side is None else self._points(side)
        shape = np.broadcast_shapes(first.shape, second.shape, beside.shape)[:-1]
        choices: dict[int, list[Array]] = {}
        for leaf in self._rough:
            axis = leaf.axes[0]
            if len(leaf.axes) == 1 and alpha[axis] + beta[axis] >= leaf.family.kink:
                sign = np.sign(first[..., axis] - second[..., axis])
                if side is not None:
                    chosen = np.sign(beside[..., axis] - second[..., axis])
                    sign = np.where(chosen == 0, sign, chosen)
                ties = () if sign.all() else (1.0, -1.0)
                choices[axis] = [np.where(sign == 0, tie, sign) for tie in ties] or [sign]
        branches = list(itertools.product(*choices.values()))
        result = np.zeros(shape)
        with np.errstate(all="ignore"):
            for signs in branches:
                pair = PointPair(first, second, dict(zip(choices, signs, strict=True)))
                result += self._derivative(pair, alpha, beta)
        if len(branches) > 1:
            result /= len(branches)
        return result

    def enclose(
        self, alpha: Sequence[int], x: Interval, beta: Sequence[int], y: Interval
    ) -> Interval:
        shape = np.broadcast_shapes(self._points(x.lower).shape, self._points(y.lower).shape)
        bounds: Interval = self._derivative(BoxPair(x, y), alpha, beta)
        return bounds.broadcast_to(shape[:-1])

    def enclose_diagonal(self, alpha: Sequence[int], beta: Sequence[int], x: Interval) -> Interval:
        """At the order where a rough kernel's derivative jumps, this is the middle of the jump."""
        shape = self._points(x.lower).shape[:-1]
        if any(_along(leaf, alpha) + _along(leaf, beta) > leaf.family.kink for leaf in self._rough):
            return Interval(-np.inf, np.inf).broadcast_to(shape)
        bounds: Interval = self._derivative(DiagonalPair(x), alpha, beta)
        return bounds.broadcast_to(shape)

    def symbolic(self, left: Operator, right: Operator, names: Sequence[str]) -> tuple[str, str]:
        """D_x D'_y k as text and as LaTeX. The second point's names have a prime."""
        from shapedsl.kernels.display import SymbolPair

        pair = SymbolPair(names)
        return pair.show(
            sum(
                pair.coefficient(p, pair.x)
                * pair.coefficient(q, pair.y)
                * self._derivative(pair, alpha, beta)
                for p, alpha in left
                for q, beta in right
            )
        )

    def _fill(
        self,
        result: Array,
        alphas: Sequence[Order],
        x: Array,
        beta: Order,
        y: Array,
        side: Array | None,
        weights: Array | None,
    ) -> None:
        orders, sign = [_added(alpha, beta) for alpha in alphas], 1.0
        if is_direct := self._is_direct(orders, side):
            sign = (-1.0) ** sum(beta)
            spans = np.maximum(
                x.max(axis=0) - y.min(axis=0), y.max(axis=0) - x.min(axis=0)
            ).tolist()
            subtract = _Subtraction(y)
        found: Iterable[Scaled | None]
        for rows in row_blocks(len(x), len(y)):
            if is_direct:
                sides = None if side is None else functools.partial(subtract, side[rows])
                found = self._directly(orders, functools.partial(subtract, x[rows]), sides, spans)
            else:
                near = None if side is None else side[rows, None]
                found = ((1.0, self.evaluate(a, x[rows, None], beta, y, near)) for a in alphas)
            for target, scaled in zip(result[:, rows], found, strict=True):
                if scaled is not None:
                    values = scaled[1] if weights is None else scaled[1] @ weights
                    np.multiply(values, sign * scaled[0], out=target)

    def _is_direct(self, orders: Sequence[Order], side: Array | None) -> bool:
        # In a sum, one addend's roughness decides whether all of them heed the side.
        if not self._direct or (side is not None and len(self._rough) > 1):
            return False
        return all(part.covers(order) for part in self._direct for order in orders)

    def _directly(
        self,
        orders: Sequence[Order],
        differences: Differences,
        sides: Differences | None,
        spans: Sequence[float] | None,
    ) -> Iterator[Scaled | None]:
        parts = (part.derivatives(orders, differences, sides, spans) for part in self._direct)
        for addends in zip(*parts, strict=True):
            terms = [addend for addend in addends if addend is not None]
            yield total(terms) if terms else None

    def _derivative(self, pair: Pair, alpha: Sequence[int], beta: Sequence[int]) -> Value:
        orders = self._order(alpha), self._order(beta)
        try:
            value = Differentiator(pair).derivative(self._root, *orders)
        except UnboundableError as error:
            users = (base for base in base_kernels(self.kernel) if isinstance(base, UserKernel))
            raise ModelError(*(unbounded_margins(user, str(error)) for user in users)) from None
        return pair.constant(0.0) if value is None else value


class _Subtraction:
    """The differences of all pairs, as (x, 1)·(1, −y), which is faster than broadcasting."""

    def __init__(self, y: Array) -> None:
        self._right = np.ones((y.shape[1], 2, len(y)))
        self._right[:, 1] = -y.T

    def __call__(self, x: Array, axis: int) -> Array:
        left = np.ones((len(x), 2))
        left[:, 0] = x[:, axis]
        return np.asarray(left @ self._right[axis])


def _added(alpha: Order, beta: Order) -> Order:
    return tuple(map(operator.add, alpha, beta))


def _along(leaf: RadialLeaf, order: Sequence[int]) -> int:
    return sum(order[axis] for axis in leaf.axes)


@functools.lru_cache(maxsize=512)
def kernel_function(kernel: Kernel, arity: int) -> TreeKernel:
    """Raises ModelError for a user's kernel whose margins cannot be bounded."""
    return TreeKernel(kernel, arity, build(kernel))
