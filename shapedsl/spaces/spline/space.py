"""The splines on given knots. Their coordinates are their B-spline coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from shapedsl.enclosures import Interval
from shapedsl.functionals.cells import tensor
from shapedsl.functionals.rows import Term
from shapedsl.model.checked import Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.formulas import Array, Number
from shapedsl.model.kernels import PriorTerm, Spline
from shapedsl.program.cone_program import Sparse
from shapedsl.spaces.interface import Order, Space, Trouble
from shapedsl.spaces.spline.basis import Basis
from shapedsl.spaces.spline.prior import FLOOR, factor_of

_MOST_WAVES, _END_WIDTH = (30, 60, 80), 0.07


@dataclass(frozen=True, eq=False)
class SplineSpace(Space):
    """A complete spline's space. The norm is its prior's, once the best trend is taken out."""

    kernel: Spline
    basis: Basis

    noun = "spline"
    is_local = has_modulus = True

    @staticmethod
    def of(spline: Spline, trend: Trend, basis: Basis | None = None) -> SplineSpace:
        basis = basis or Basis.of(spline)
        low, high = np.array([axis.knots[[0, -1]] for axis in basis.axes]).T
        return SplineSpace(spline, trend, (low + high) / 2, high - low, basis)

    def on(
        self, basis: Basis, prior: tuple[PriorTerm, ...] = (), trend: Trend | None = None
    ) -> SplineSpace:
        """With other knots, and perhaps another prior and trend."""
        spline = with_knots(self.kernel, [axis.knots for axis in basis.axes])
        spline = replace(spline, prior=prior or spline.prior)
        return SplineSpace.of(spline, trend or self.trend, basis)

    @property
    def rank(self) -> int:
        return self.basis.size - self.trend_size

    @property
    def degree(self) -> int:
        return self.basis.axes[0].degree

    @cached_property
    def null_space(self) -> Array:
        sites = tensor([axis.sites for axis in self.basis.axes])
        return self.trend_features((0,) * len(self.origin), sites)

    @cached_property
    def _factor(self) -> Array:
        return factor_of(self.basis, self.kernel.prior)

    @cached_property
    def _root(self) -> tuple[Array, Array]:
        """Q, an orthonormal basis of what is not trend, and a triangular R with RᵀR = QᵀΣQ."""
        rest = np.linalg.qr(self.null_space, "complete")[0][:, self.trend_size :]
        floor = np.sqrt(FLOOR) * self.amplitude * np.eye(self.rank)
        stacked = np.vstack([self._factor.T @ rest, floor])
        return rest, np.asarray(np.linalg.qr(stacked, "r"))

    @cached_property
    def penalty(self) -> Array:
        rest, root = self._root
        return np.asarray(rest @ lapack.dtrtri(root)[0] if self.rank else rest).T

    @cached_property
    def whitening(self) -> Array:
        rest, root = self._root
        return np.hstack([rest @ root.T, self.null_space])

    @cached_property
    def spares(self) -> list[Array]:
        """Waves whose sizes fall with their frequency, and then a sharp turn at each end.

        They run along the coefficients' numbers, and so are closer where the knots are.
        """
        shape, most = self.basis.shape, _MOST_WAVES[len(self.origin) - 1]
        counts = tensor([np.arange(float(size)) for size in shape])
        frequencies, places = np.linalg.norm(counts, axis=1), (counts + 0.5) / shape
        kept = np.argsort(frequencies, kind="stable")[1 : most + 1]
        waves = np.cos(np.pi * places[:, None] * counts[kept]).prod(axis=-1)
        ends = [np.exp(-side / _END_WIDTH) for side in (places, 1 - places)]
        return [waves / frequencies[kept] ** 2, *ends]

    def features(
        self, order: Order, points: Array, side: Array | None = None, repeatable: bool = False
    ) -> Array:
        return self.basis.features(order, points, side)

    def sparse_features(self, order: Order, points: Array, side: Array | None = None) -> Sparse:
        places, values = self.basis.living(order, points, side)
        parts = values.ravel(), places.ravel(), values.shape[1] * np.arange(len(points) + 1)
        return sparse.csr_array(parts, shape=(len(points), self.size))

    def summed_features(self, term: Term, weights: Sparse) -> Array:
        features = self.sparse_features(term.order, term.points, term.side)
        return np.asarray((weights @ features).toarray())

    def derivatives(
        self, orders: Sequence[Order], points: Array, side: Array | None, coordinates: Array
    ) -> Array:
        living = (self.basis.living(order, points, side) for order in orders)
        return np.array([np.einsum("pk,pkc->pc", v, coordinates[places]) for places, v in living])

    def fitted(self, coordinates: Array) -> Expansion:
        none = np.zeros((0, len(self.origin)))
        terms = none, none.astype(np.int64), coordinates.copy()
        return Expansion(self.kernel, *terms, 0.0, np.zeros(len(self.origin)), self.origin)

    def embedded(self, old: Space, coordinates: Array) -> Array | None:
        if old is self:
            return coordinates
        assert isinstance(old, SplineSpace)
        net = coordinates.reshape(old.basis.shape)
        for finer, coarser in zip(self.basis.axes, old.basis.axes, strict=True):
            rows = net.reshape(coarser.size, -1).T
            net = finer.embedded(coarser, rows)
        return net.ravel()

    @property
    def length_scales(self) -> Array:
        return np.full(len(self.origin), np.inf)

    def admits(self, order: Order) -> bool:
        return self.basis.admits(order)

    def remainder(self, order: Order, boxes: Interval) -> Array:
        """A derivative lies among its living coefficients, even across knots."""
        if max(order) > self.degree:
            return np.zeros(len(boxes.lower))
        net = self.basis.differentiated(self.whitening[:, : self.rank], order)
        sizes, ends = np.linalg.norm(net, axis=-1), []
        for axis, k, low, high in zip(
            self.basis.axes, order, boxes.lower.T, boxes.upper.T, strict=True
        ):
            ends += [axis.spans(low), axis.spans(high, low) + self.degree + 1 - k]
        windows, places = np.unique(np.column_stack(ends), axis=0, return_inverse=True)
        largest = [sizes[tuple(map(slice, own[::2], own[1::2]))].max() for own in windows]
        return np.array(largest)[places.ravel()]

    def modulus(
        self, orders: Sequence[Order], coefficients: Array, boxes: Interval, middles: Array
    ) -> Array:
        """By the mean value theorem, or for a derivative that may jump by twice its size."""
        eta, radii = (
            np.zeros(len(middles)),
            np.maximum(boxes.upper - middles, middles - boxes.lower),
        )
        for order, sizes in zip(orders, np.abs(coefficients).T, strict=True):
            for step, radius in zip(np.eye(len(order), dtype=int), radii.T, strict=True):
                if self.admits(raised := tuple(order + step)):
                    eta += sizes * radius * self.remainder(raised, boxes)
                else:
                    eta += sizes * 2 * self.remainder(order, boxes)
        return eta

    @property
    def is_rough(self) -> bool:
        return False

    @property
    def breakpoints(self) -> Array:
        return self.basis.breakpoints

    @cached_property
    def amplitude(self) -> float:
        return float(np.sqrt(np.sum(self._factor**2) / self.size)) or 1.0

    @property
    def advice(self) -> Mapping[Trouble, str]:
        return {
            "cancelling": "rounding hides a closer fit: a larger ridge, fewer `knots` or a log "
            "scale has less of it"
        }


def with_knots(spline: Spline, found: list[Array]) -> Spline:
    listed = tuple(tuple(map(Number, own.tolist())) for own in found)
    return replace(spline, counts=(0,) * len(listed), knots=listed)
