"""The kernel of a linear system's trajectories. `LinearSystem` defines it."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapedsl.enclosures import Interval
from shapedsl.kernels.interface import KernelFunction, Order, row_blocks
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem
from shapedsl.spaces.control.bounds import branch_bounds, diagonal_bounds
from shapedsl.spaces.control.systems import Mask, Outputs, System, applied

# With fewer points than this, pairs are cheaper than a sweep over the centres.
_FEWEST_SWEPT = 16
_SWEPT_ENTRIES = 1 << 18


class TrajectoryKernel(KernelFunction):
    """Points are (time, output), and orders are (n, 0).

    At a centre's own time, and with no `side`, what jumps takes its limit from the right, as a
    control does; at the interval's end, from the left. So x′ = Ax + Bu at every time.
    """

    kernel: LinearSystem
    arity, is_rough, is_stationary = 2, True, False

    def __init__(self, kernel: LinearSystem, integrated: bool = False) -> None:
        """Only if `integrated` does it have the integrals of the controls, which cost time."""
        self.kernel, self._system = kernel, System(kernel, integrated)
        # The least norm of A in any units of the states; zero for a chain of integrators.
        rate = np.abs(np.linalg.eigvals(np.abs(self._system.rates))).max()
        self.length_scales = np.array([1 / rate if rate else np.inf, np.inf])
        self.length_scales.flags.writeable = False

    def admits(self, order: Sequence[int]) -> bool:
        return not any(order)

    def evaluate(
        self,
        alpha: Sequence[int],
        x: ArrayLike,
        beta: Sequence[int],
        y: ArrayLike,
        side: ArrayLike | None = None,
    ) -> Array:
        system, first, second = self._system, self._points(x), self._points(y)
        beside = first if side is None else self._points(side)
        shape, (s, i, t, near, which) = _flattened(
            first[..., 0], first[..., 1], second[..., 0], beside[..., 0], _numbered(second)
        )
        outputs, readers = system.outputs(i), system.readers(self._order(alpha)[0])
        self._refuse_two_controls(first[..., 1], second[..., 1])
        result = np.empty(len(s))
        with np.errstate(all="ignore"):
            costates, states = self._seeds(beta, second)
            before = (near < t) | ((near == t) & self._leans_left(s, near))
            for rows in row_blocks(len(s), system.size):
                seeds = np.where(before[rows, None], costates[which[rows]], states[which[rows]])
                phases, _ = system.phases(s[rows], t[rows], seeds, before[rows])
                result[rows] = np.einsum("ki,ki->k", readers[outputs[rows]], phases)
        return result.reshape(shape)

    def enclose(
        self, alpha: Sequence[int], x: Interval, beta: Sequence[int], y: Interval
    ) -> Interval:
        """The bounds are infinite unless y is a point, and x has a single output."""
        system, order = self._system, self._order(alpha)[0]
        first, second = self._points(x.lower), self._points(y.lower)
        self._refuse_two_controls(first[..., 1], second[..., 1])
        wide = (first[..., 1] < x.upper[..., 1]) | (second < y.upper).any(axis=-1)
        shape, (a, b, i, t, which) = _flattened(
            first[..., 0], x.upper[..., 0], first[..., 1], second[..., 0], _numbered(second)
        )
        outputs = system.outputs(i)
        lower, upper = np.full(len(a), np.inf), np.full(len(a), -np.inf)
        with np.errstate(all="ignore"):
            costates, states = self._seeds(beta, second)
            branches = (
                (True, costates, (a < t) | (b == t), a, np.minimum(b, t)),
                (False, states, (b > t) | (a == t), np.maximum(a, t), b),
            )
            for before, seeds, meets, start, stop in branches:
                chosen = np.flatnonzero(meets)
                for rows in row_blocks(len(chosen), system.size):
                    k = chosen[rows]
                    times = Interval(start[k], stop[k])
                    found = branch_bounds(
                        system, order, times, outputs[k], t[k], seeds[which[k]], before
                    )
                    lower[k] = np.minimum(lower[k], found.lower)
                    upper[k] = np.maximum(upper[k], found.upper)
        bounds = Interval(lower.reshape(shape), upper.reshape(shape))
        return Interval.where(wide, Interval(-np.inf, np.inf), bounds)

    def enclose_diagonal(self, alpha: Sequence[int], beta: Sequence[int], x: Interval) -> Interval:
        system, lower, upper = self._system, self._points(x.lower), x.upper
        whole = Interval(-np.inf, np.inf).broadcast_to(lower.shape[:-1])
        if any(self._order(alpha)) or any(self._order(beta)):
            return whole
        outputs = np.minimum(system.outputs(lower[..., 1].ravel()), system.size - 1)
        with np.errstate(all="ignore"):
            found = diagonal_bounds(system, lower[..., 0].ravel(), upper[..., 0].ravel(), outputs)
        bounds = Interval(found.lower.reshape(whole.shape), found.upper.reshape(whole.shape))
        is_state = (lower[..., 1] == upper[..., 1]) & (lower[..., 1] < len(self.kernel.states))
        return Interval.where(is_state, bounds, whole)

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
        """Between two centres, all representers are known from their phases at those two.

        So a point needs three exponentials, however many centres there are.
        """
        if len(x) < _FEWEST_SWEPT:
            near = None if side is None else side[:, None]
            for target, alpha in zip(result, alphas, strict=True):
                values = self.evaluate(alpha, x[:, None], beta, y, near)
                target[:] = values if weights is None else values @ weights
            return
        self._refuse_two_controls(x[:, 1], y[np.isin(y[:, 1], self._system.controls), 1][:1, None])
        system, (knots, places) = self._system, np.unique(y[:, 0], return_inverse=True)
        times, near_times = x[:, 0], x[:, 0] if side is None else side[:, 0]
        # How many knots lie before each point's branch.
        gaps = np.searchsorted(knots, near_times, "right")
        gaps -= (knots[gaps - 1] == near_times) & self._leans_left(times, near_times)
        order = np.argsort(gaps, kind="stable")
        edges = np.searchsorted(gaps[order], np.arange(len(knots) + 2))
        outputs, (costates, states) = system.outputs(x[:, 1]), self._seeds(beta, y)
        leaps = system.flow.transitions(np.diff(knots))
        step = max(1, _SWEPT_ENTRIES // system.size**2)
        for before, seeds in ((False, states), (True, costates)):
            for start in range(0, len(x), step):
                rows = order[start : start + step]
                nearest = knots[np.clip(gaps[rows] - (not before), 0, len(knots) - 1)]
                readers = self._readers(alphas, times[rows], outputs[rows], nearest, before)
                for knot, carried in _sweep(leaps, places, seeds, before):
                    low, high = edges[knot + (not before) :][:2] - start
                    if high > 0 and max(low, 0) < min(high, len(rows)):
                        run = slice(max(low, 0), high)
                        representers = carried if weights is None else carried @ weights
                        result[:, rows[run]] += readers[:, run] @ representers

    def _readers(
        self, alphas: Sequence[Order], times: Array, outputs: Outputs, knots: Array, before: bool
    ) -> Array:
        """Rows that read each derivative off the costate, or the state, at the point's knot."""
        system, size = self._system, self._system.size
        rows = [system.readers(alpha[0])[outputs] for alpha in alphas]
        if not before:
            transition = system.flow.transitions(times - knots)
            return np.array([applied(transition.swapaxes(1, 2), row[:, :size]) for row in rows])
        transition, diagonal = system.flow.transitions(knots - times), system.diagonal(times)
        costates = (applied(diagonal, row[:, :size]) + row[:, size:] for row in rows)
        return np.array([applied(transition, costate) for costate in costates])

    def _seeds(self, beta: Sequence[int], y: Array) -> tuple[Array, Array]:
        times, numbers = y.reshape(-1, 2).T
        return self._system.seeds(times, self._system.outputs(numbers), self._order(beta)[0])

    def _leans_left(self, times: Array, sides: Array) -> Mask:
        """Which branch a point takes at a centre that its side does not settle."""
        return np.asarray((times < sides) | ((times == sides) & (times >= self._system.end)))

    def _refuse_two_controls(self, first: Array, second: Array) -> None:
        if np.any(np.isin(first, self._system.controls) & np.isin(second, self._system.controls)):
            raise ValueError("a control has no representer, so two controls have no kernel value")

    def _order(self, order: Sequence[int]) -> Order:
        if (checked := super()._order(order))[1]:
            raise ValueError("a trajectory has no derivative in the number of its output")
        return checked


def _sweep(
    leaps: Array, places: Outputs, seeds: Array, backward: bool
) -> Iterator[tuple[int, Array]]:
    """At each knot, the states of the representers up to it, or the costates of those after."""
    order = np.argsort(places, kind="stable")
    starts = np.searchsorted(places[order], np.arange(len(leaps) + 2))
    carried = np.zeros(seeds.T.shape)
    for knot in range(len(leaps), -1, -1) if backward else range(len(leaps) + 1):
        if backward and knot < len(leaps):
            carried = leaps[knot].T @ carried
        elif not backward and knot:
            carried = leaps[knot - 1] @ carried
        new = order[starts[knot] : starts[knot + 1]]
        carried[:, new] = seeds[new].T
        yield knot, carried


def _numbered(points: Array) -> Outputs:
    return np.arange(points.size // 2).reshape(points.shape[:-1])


def _flattened(*arrays: NDArray[Any]) -> tuple[tuple[int, ...], list[NDArray[Any]]]:
    spread = np.broadcast_arrays(*arrays)
    return spread[0].shape, [array.ravel() for array in spread]


trajectory_kernel = functools.lru_cache(maxsize=64)(TrajectoryKernel)
