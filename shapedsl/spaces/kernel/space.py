"""The span of some representers of a kernel, plus a trend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.enclosures import Interval
from shapedsl.functionals.arrays import chunks
from shapedsl.functionals.rows import Term
from shapedsl.functionals.sites import Site, hull
from shapedsl.kernels.interface import KernelFunction, Order
from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Linear, Polynomial, base_kernels
from shapedsl.program.cone_program import Sparse
from shapedsl.program.matrix import runs_of_rows
from shapedsl.spaces.codes import TOO_LARGE
from shapedsl.spaces.interface import MOST_RANK, Complement, Lagrangian, Space
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.modulus import modulus
from shapedsl.spaces.kernel.representers import Representers

_MOST_REPRESENTERS = 4000
_ROUNDING = 4 * float(np.finfo(float).eps)
# The exact remainder costs the square of this many kernel values.
_MOST_READ = 5000
_FEWEST_PROBES, _MOST_PROBES = 64, 500


@dataclass(frozen=True, eq=False)
class KernelSpace(Space):
    """A kernel's space. Its coordinates are weights in an orthonormal `basis`, then the trend's."""

    basis: Basis

    has_modulus = True

    @classmethod
    def around(cls, sites: list[Site], kernel: KernelFunction, trend: Trend) -> Self:
        """With an empty basis."""
        low, high = hull(sites, kernel.arity)
        fallback = np.where(np.isfinite(kernel.length_scales), kernel.length_scales, 1.0)
        widths = np.where(high > low, high - low, fallback)
        return cls(kernel.kernel, trend, (low + high) / 2, widths, Basis.empty(kernel))

    def grown(
        self, offered: Representers, most: int, cut: float, aims: Array | None = None
    ) -> Self:
        """As `Basis.grown`."""
        basis = self.basis.grown(offered, most, cut, aims)
        return self if basis is self.basis else replace(self, basis=basis)

    @property
    def rank(self) -> int:
        return self.basis.rank

    @cached_property
    def penalty(self) -> Sparse:
        return sparse.eye_array(self.rank, self.size, format="csr")

    @property
    def null_space(self) -> Array:
        return np.eye(self.size, self.trend_size, -self.rank)

    def features(
        self, order: Order, points: Array, side: Array | None = None, repeatable: bool = False
    ) -> Array:
        basis, features = self.basis, np.empty((len(points), self.size))
        for rows in runs_of_rows(len(points), len(basis.centres)):
            checkpoint()
            near = None if side is None else side[rows]
            values = basis.centres.values(basis.kernel, order, points[rows], near)
            # A matrix product rounds a row differently in different company.
            products = (values[:, None] if repeatable else values) @ basis.transform
            features[rows, : self.rank] = products.reshape(len(values), self.rank)
        features[:, self.rank :] = self.trend_features(order, points)
        return features

    @property
    def whitening(self) -> Array:
        return np.eye(self.size)

    def summed_features(self, term: Term, weights: Sparse) -> Array:
        """The representers are summed before the change of basis."""
        basis = self.basis
        sums = np.zeros((weights.shape[0], len(basis.centres)))
        for run in chunks(len(term.points), len(basis.centres)):
            side = None if term.side is None else term.side[run]
            part = weights[:, run].tocsr()
            rows = np.flatnonzero(np.diff(part.indptr))
            sums[rows] += part[rows] @ basis.centres.values(
                basis.kernel, term.order, term.points[run], side
            )
        trend = weights @ self.trend_features(term.order, term.points)
        return np.hstack([sums @ basis.transform, trend])

    def derivatives(
        self, orders: Sequence[Order], points: Array, side: Array | None, coordinates: Array
    ) -> Array:
        basis, trends = self.basis, coordinates[self.rank :]
        coefficients = basis.transform @ coordinates[: self.rank]
        values = basis.centres.derivatives(basis.kernel, orders, points, side, coefficients)
        for own, order in zip(values, orders, strict=True):
            own += self.trend_features(order, points) @ trends
        return values

    def fitted(self, coordinates: Array) -> Expansion:
        centres, trend = self.basis.centres, np.zeros(1 + len(self.origin))
        trend[: self.trend_size] = coordinates[self.rank :]
        terms = centres.points, centres.orders, self.basis.transform @ coordinates[: self.rank]
        return Expansion(self.kernel, *terms, float(trend[0]), trend[1:] / self.widths, self.origin)

    @property
    def length_scales(self) -> Array:
        return self.basis.kernel.length_scales

    def admits(self, order: Order) -> bool:
        return self.basis.kernel.admits(order)

    def remainder(self, order: Order, boxes: Interval) -> Array:
        return self.basis.derivative_bound(order, boxes)

    @property
    def is_rough(self) -> bool:
        return self.basis.kernel.is_rough

    @property
    def breakpoints(self) -> Array | None:
        return self.basis.centres.points if len(self.origin) == 1 and self.is_rough else None

    def modulus(
        self, orders: Sequence[Order], coefficients: Array, boxes: Interval, middles: Array
    ) -> Array:
        eta = modulus(self.basis.kernel, orders, coefficients, boxes, middles)
        return eta * self.basis.norm_factor

    @cached_property
    def amplitude(self) -> float:
        corners, order = (
            self.origin + np.outer([-0.5, 0, 0.5], self.widths),
            (0,) * len(self.origin),
        )
        return (
            float(np.sqrt(self.basis.kernel.evaluate(order, corners, order, corners).max())) or 1.0
        )

    @property
    def coordinate_amplitudes(self) -> Array:
        return np.repeat([self.amplitude, 1.0], [self.rank, self.trend_size])

    @cached_property
    def summands(self) -> Array:
        sizes = np.sqrt(self.basis.centres.squared_norms(self.basis.kernel))
        return np.pad(sizes[:, None] * self.basis.transform, ((0, 0), (0, self.trend_size)))

    @property
    def is_finite_rank(self) -> bool:
        return all(isinstance(base, Linear | Polynomial) for base in base_kernels(self.kernel))

    def complement(self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian) -> Complement:
        if self.is_finite_rank or not gradient:
            return Complement(self)
        entries = [(t.member, Representers.at(t.points, t.order), own) for t, own in gradient]
        return KernelComplement(self, entries)

    def representing(self, terms: Sequence[Term], cut: float | None) -> Space:
        read = Representers.join(self._representers(terms), len(self.origin)).distinct()[0]
        if cut is not None:
            return self.grown(read, MOST_RANK // 2, cut)
        if len(read) > _MOST_REPRESENTERS:
            message = (
                f"the representer basis of `{terms[0].member.function}` would have {len(read):,} "
                f"vectors, and the limit is {_MOST_REPRESENTERS:,}"
            )
            raise ModelError(Diagnostic(TOO_LARGE, message, None, "leave `basis` out"))
        if np.array_equal(read.points, self.basis.centres.points):
            return self
        return replace(self, basis=Basis.spanning(self.basis.kernel, read))

    def embedded(self, old: Space, coordinates: Array) -> Array | None:
        assert isinstance(old, KernelSpace)
        kept = self.basis.transform[: len(old.basis.centres), : old.rank]
        if not np.array_equal(old.basis.transform, kept):
            return None
        return np.insert(coordinates, old.rank, np.zeros(self.rank - old.rank))

    def _representers(self, terms: Sequence[Term]) -> list[Representers]:
        return [Representers.at(term.points, term.order) for term in terms]


def growth_step(space: Space) -> int:
    """How many centres one round may add."""
    return min(max(24, 2 * space.rank // 3), MOST_RANK - space.rank)


class KernelComplement(Complement):
    """The part of a gradient that a kernel's basis leaves out. At first it is only bounded.

    The duals weight the representers that a program reads into one function for each member. Only
    its projection on the basis entered the solve.
    """

    def __init__(
        self, space: KernelSpace, entries: list[tuple[Member, Representers, Array]]
    ) -> None:
        super().__init__(space)
        self._space, basis = space, space.basis
        self._members = members = list(dict.fromkeys(member for member, _, _ in entries))
        self._read, places = Representers.join(
            [s for _, s, _ in entries], len(space.origin)
        ).distinct()
        column = {member: place for place, member in enumerate(members)}
        owners = np.concatenate([np.full(len(s), column[m]) for m, s, _ in entries])
        weights = np.concatenate([own for _, _, own in entries]), (places, owners)
        # Each group reads its own rows.
        self._weights = sparse.csr_array(weights, shape=(len(self._read), len(members)))
        norms = self._read.squared_norms(basis.kernel)
        self._projection, left = np.zeros((basis.rank, len(members))), np.empty(len(norms))
        for rows in chunks(len(norms), len(basis.centres)):
            coordinates = basis.project(self._read[rows])
            self._projection += coordinates.T @ self._weights[rows]
            left[rows] = norms[rows] - np.sum(coordinates**2, axis=1)
        # What each representer alone can add to the remainder, per unit of weight.
        self._shares = np.sqrt(np.abs(left) + _ROUNDING * norms)
        self._products: Array | None = None  # Of the representers with the remainders.
        self.is_sharp = False
        self._bound(self._shares @ abs(self._weights))

    def sharpen(self) -> None:
        if self.is_sharp or len(self._read) > _MOST_READ:
            return
        basis, weights = self._space.basis, self._weights.toarray()
        sizes = self._shares[:, None] * np.abs(weights)
        matters = (sizes > 1e-7 * sizes.max(axis=0, initial=0)).any(axis=1)
        self._read, self._weights = self._read[matters], self._weights[matters]
        read, weights = self._read, weights[matters]
        coordinates = basis.project(read)
        products = -coordinates @ (coordinates.T @ weights)
        for rows in chunks(len(read), len(read)):
            products[rows] += read[rows].gram(basis.kernel, read) @ weights
        total = np.sqrt(read.squared_norms(basis.kernel)) @ np.abs(weights)
        squared = np.abs(np.sum(weights * products, axis=0)) + _ROUNDING * total**2
        self._products, self.is_sharp = products, True
        self._bound(np.minimum(self._outside, np.sqrt(squared) + sizes[~matters].sum(axis=0)))

    def enlarged(self, cut: float) -> Space:
        space, most = self._space, growth_step(self._space)
        if most <= 0:
            return space
        if self.is_sharp:
            return space.grown(self._read, most, cut, self._products)
        if space.is_rough:
            # What the basis represents worst lies where rows are few, and may gain nothing.
            probes, products = self._probed()
            space = space.grown(probes, most // 2, cut, products)
            most -= space.rank - self._space.rank
        return space.grown(self._read[:: -(-len(self._read) // _MOST_READ)], most, cut)

    def _bound(self, outside: Array) -> None:
        self._outside, inside = outside, np.linalg.norm(self._projection, axis=0)
        self.norms = dict(zip(self._members, zip(inside, outside, strict=True), strict=True))

    def _probed(self) -> tuple[Representers, Array]:
        """A few of very many representers, and their inner products with the remainder."""
        basis, read = self._space.basis, self._read
        count = int(np.clip(_MOST_READ**2 // len(read), _FEWEST_PROBES, _MOST_PROBES))
        probes = read[np.linspace(0, len(read) - 1, count).astype(np.intp)]
        products = -basis.project(probes) @ self._projection
        for rows in chunks(len(read), count):
            products += probes.gram(basis.kernel, read[rows]) @ self._weights[rows]
        return probes, products
