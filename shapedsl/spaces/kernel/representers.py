"""Representers: the functions ∂_y^order k(·, y) that reproduce values and derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.functionals.arrays import chunks, distinct_rows
from shapedsl.kernels import KernelFunction
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Mask


@dataclass(frozen=True, eq=False)
class Representers:
    """Some representers of a kernel, each with its centre and the order of its derivative."""

    points: Array
    orders: NDArray[np.int64]

    @staticmethod
    def at(points: Array, order: Sequence[int] | None = None) -> Representers:
        orders = np.zeros(points.shape, np.int64)
        orders[:] = 0 if order is None else order
        return Representers(points, orders)

    @staticmethod
    def join(parts: Sequence[Representers], arity: int) -> Representers:
        parts = [Representers.at(np.zeros((0, arity))), *parts]
        return Representers(
            np.vstack([p.points for p in parts]), np.vstack([p.orders for p in parts])
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Indices | Mask | slice | list[int]) -> Representers:
        return Representers(self.points[chosen], self.orders[chosen])

    def distinct(self) -> tuple[Representers, Indices]:
        """The distinct representers, and where each of these is among them."""
        first, inverse = distinct_rows(np.hstack([self.orders, self.points]))
        return self[first], inverse

    def by_order(self) -> Iterator[tuple[tuple[int, ...], Indices]]:
        if len(self) and (self.orders == self.orders[0]).all():
            yield tuple(self.orders[0].tolist()), np.arange(len(self))
            return
        first, inverse = distinct_rows(self.orders.astype(float))
        for kind, row in enumerate(first):
            yield tuple(map(int, self.orders[row])), np.flatnonzero(inverse == kind)

    def values(
        self, kernel: KernelFunction, order: tuple[int, ...], x: Array, side: Array | None = None
    ) -> Array:
        """Each representer's derivative at each point, as (points, representers)."""
        return np.asarray(self.derivatives(kernel, [order], x, side)[0])

    def derivatives(
        self,
        kernel: KernelFunction,
        orders: Sequence[tuple[int, ...]],
        x: Array,
        side: Array | None = None,
        weights: Array | None = None,
    ) -> Array:
        """The `values` of several orders at once, as (orders, points, representers).

        With `weights`, a row for each representer, they are multiplied by those and never held.
        """
        groups = list(self.by_order())
        if len(groups) == 1:
            return kernel.matrices(orders, x, groups[0][0], self.points, side, weights)
        last = (len(self),) if weights is None else weights.shape[1:]
        result = np.zeros((len(orders), len(x), *last))
        for own, columns in groups:
            y = self.points[columns]
            if weights is not None:
                result += kernel.matrices(orders, x, own, y, side, weights[columns])
                continue
            for rows in chunks(len(x), len(orders) * len(columns)):
                near = None if side is None else side[rows]
                result[:, rows, columns] = kernel.matrices(orders, x[rows], own, y, near)
        return result

    def gram(self, kernel: KernelFunction, other: Representers) -> Array:
        result = np.empty((len(self), len(other)))
        for order, rows in self.by_order():
            result[rows] = other.values(kernel, order, self.points[rows])
        return result

    def squared_norms(self, kernel: KernelFunction) -> Array:
        result = np.empty(len(self))
        for order, rows in self.by_order():
            result[rows] = kernel.evaluate(order, self.points[rows], order, self.points[rows])
        return result
