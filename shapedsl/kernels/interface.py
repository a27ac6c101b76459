"""What every kernel offers: its derivatives at pairs of points, as matrices, and over boxes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.enclosures import Interval
from shapedsl.model.formulas import Array, Formula
from shapedsl.model.kernels import Kernel

Order: TypeAlias = tuple[int, ...]
Operator: TypeAlias = Sequence[tuple[Formula, Sequence[int]]]

# Kernel values per block: a few such arrays stay in the processor's cache.
_BLOCK = 24_000


class KernelFunction(ABC):
    """A kernel with all its derivatives.

    Orders have one entry per argument. Points and boxes are (..., arity), and broadcast.
    `length_scales` is the shortest scale of variation along each axis, infinite where it has none.
    """

    kernel: Kernel
    arity: int
    is_rough: bool
    is_stationary: bool
    length_scales: Array

    @abstractmethod
    def admits(self, order: Sequence[int]) -> bool:
        """Whether every function of the RKHS has this derivative."""

    @abstractmethod
    def evaluate(
        self,
        alpha: Sequence[int],
        x: ArrayLike,
        beta: Sequence[int],
        y: ArrayLike,
        side: ArrayLike | None = None,
    ) -> Array:
        """∂_x^α ∂_y^β k(x, y).

        Past the smoothness of a one-axis rough kernel, this is the analytic branch on the side
        of y where `side` lies. By default that is x's own side.
        """

    @abstractmethod
    def enclose(
        self, alpha: Sequence[int], x: Interval, beta: Sequence[int], y: Interval
    ) -> Interval:
        """Bounds on ∂_x^α ∂_y^β k over boxes, and over every analytic branch that they meet."""

    @abstractmethod
    def enclose_diagonal(self, alpha: Sequence[int], beta: Sequence[int], x: Interval) -> Interval:
        """Bounds on ∂_x^α ∂_y^β k(x, y) at y = x; infinite where it does not exist."""

    def matrix(
        self,
        alpha: Sequence[int],
        x: Array,
        beta: Sequence[int],
        y: Array,
        side: Array | None = None,
    ) -> Array:
        """`evaluate` on all pairs of x (n, arity) and y (m, arity), as (n, m). `side` is like x."""
        return np.asarray(self.matrices([alpha], x, beta, y, side)[0])

    def matrices(
        self,
        alphas: Sequence[Sequence[int]],
        x: Array,
        beta: Sequence[int],
        y: Array,
        side: Array | None = None,
        weights: Array | None = None,
    ) -> Array:
        """The `matrix` of each order, as (orders, n, m). The orders share their work.

        With `weights`, of shape (m,) or (m, r), each matrix is multiplied by them and never held.
        """
        x, y, orders = self._points(x), self._points(y), [*map(self._order, alphas)]
        columns = (len(y),) if weights is None else weights.shape[1:]
        result = np.zeros((len(orders), len(x), *columns))
        if len(x) and len(y):
            with np.errstate(all="ignore"):
                self._fill(result, orders, x, self._order(beta), y, side, weights)
        return result

    @abstractmethod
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
        """Write `matrices` into `result`, which holds zeros."""

    def _points(self, points: ArrayLike) -> Array:
        array = np.asarray(points, dtype=float)
        if array.shape[-1:] != (self.arity,):
            raise ValueError(f"points must have shape (..., {self.arity}), not {array.shape}")
        return array

    def _order(self, order: Sequence[int]) -> Order:
        if len(order) != self.arity or min(order) < 0:
            raise ValueError(f"orders must be {self.arity} counts, not {order}")
        return tuple(map(int, order))


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _BLOCK // columns)
    return (slice(start, start + step) for start in range(0, rows, step))
