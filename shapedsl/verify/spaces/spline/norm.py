"""A spline's inner product, rebuilt from its prior in ball arithmetic.

The coefficients have the covariance Σ = Σₜ FₜFₜᵀ + floor·I, and each Fₜ is a Kronecker product.
The squared norm of c is the least of (c − trend)ᵀΣ⁻¹(c − trend). Doubles find y ≈ Σ⁻¹(c − trend),
and the floor bounds what its residual can add.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from flint import arb, arb_mat

from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import PriorTerm
from shapedsl.verify.arithmetic import Balls
from shapedsl.verify.arithmetic.nets import Entries, lifted
from shapedsl.verify.spaces.spline.knots import Knots

# The floor, as a share of the coefficients' mean variance.
_FLOOR = 1e-13
_REFINEMENTS = 4


def is_valid(prior: Sequence[PriorTerm], arity: int) -> bool:
    for term in prior:
        if not len(term.orders) == len(term.warps) == len(term.roughness) == arity:
            return False
        sizes = [term.multiple, *(x for own in term.roughness for x in own)]
        sizes += [x for own in term.warps for x in own[1::2]]
        if any(len(own) % 2 or not np.isfinite(own).all() for own in term.warps):
            return False
        if not all(0 < x < np.inf for x in sizes) or not {*term.orders} <= {0, 1, 2, 3}:
            return False
    return bool(prior)


class InnerProduct:
    """For the splines with these knots and this valid prior."""

    def __init__(self, axes: Sequence[Knots], prior: Sequence[PriorTerm], trend: Trend) -> None:
        self.shape = tuple(axis.size for axis in axes)
        self.terms: list[list[Entries]] = []
        for term in prior:
            checkpoint()
            factors = [*map(_factor, axes, term.orders, term.warps, term.roughness)]
            if all(factor.size for factor in factors):
                self.terms.append([factors[0] * arb(term.multiple).sqrt(), *factors[1:]])
        trace = sum(np.prod([(f * f).sum() for f in term]) for term in self.terms)
        self.floor = trace * _FLOOR / int(np.prod(self.shape)) if self.terms else arb(1)
        # On a grid, a constant and the centred lines are orthogonal.
        grids = np.meshgrid(*(_centred(_sites(axis)) for axis in axes), indexing="ij")
        trends = [np.full(grids[0].size, arb(1)), *(own.ravel() for own in grids)]
        self.trends = trends[: {"none": 0, "constant": 1, "linear": len(trends)}[trend]]
        self._solved: dict[bytes, tuple[Entries, Entries]] = {}

    def __call__(self, first: Array, second: Array) -> Balls:
        (y, r), (z, s) = self._solution(first), self._solution(second)
        doubt = (abs((r * r).sum()) * abs((s * s).sum())).upper().sqrt() / self.floor
        return Balls(y @ lifted(second, arb) + r @ z + doubt * arb(0, 1))

    def _solution(self, coefficients: Array) -> tuple[Entries, Entries]:
        """A vector y and the residual c − Σy, both orthogonal to the trend."""
        if (key := coefficients.tobytes()) not in self._solved:
            residual = wanted = self._detrended(lifted(coefficients, arb))
            y = lifted(np.zeros(len(wanted)), arb)
            for _ in range(_REFINEMENTS):
                step = self._whitener @ (self._whitener.T @ residual.astype(float))
                y = y + self._detrended(lifted(step, arb))
                residual = wanted - self._detrended(self._covariance_times(y))
            self._solved[key] = y, residual
        return self._solved[key]

    def _detrended(self, vector: Entries) -> Entries:
        return reduce(_without, self.trends, vector[:, None])[:, 0]

    @cached_property
    def _matrices(self) -> list[list[arb_mat]]:
        return [[arb_mat(factor.tolist()) for factor in term] for term in self.terms]

    def _covariance_times(self, vector: Entries) -> Entries:
        total = vector * self.floor
        for term in self._matrices:
            part = vector
            for factor, size in zip(term, self.shape, strict=True):
                rows = arb_mat(part.reshape(size, -1).T.tolist())
                part = np.array((rows * factor * factor.transpose()).entries(), dtype=object)
            total = total + part
        return total

    @cached_property
    def _whitener(self) -> Array:
        """W, for which W·Wᵀ is about Σ⁻¹ apart from the trend. Nothing rests on its accuracy."""
        size = int(np.prod(self.shape))
        trends = np.array(self.trends, dtype=float).reshape(-1, size)
        rest = np.linalg.qr(trends.T, "complete")[0][:, len(trends) :]
        factors = (reduce(np.kron, (own.astype(float) for own in term)) for term in self.terms)
        floor = np.sqrt(float(self.floor)) * np.eye(rest.shape[1])
        root = np.linalg.qr(np.vstack([*(factor.T @ rest for factor in factors), floor]), "r")
        is_usable = np.isfinite(root).all() and np.diagonal(root).all()
        return np.asarray(np.linalg.solve(np.transpose(root), rest.T).T) if is_usable else 0 * rest


def _factor(axis: Knots, order: int, warp: Sequence[float], roughness: Sequence[float]) -> Entries:
    """Along one axis: a constant, a line, or white noise in a derivative along the warp."""
    if not order:
        return np.full((axis.size, 1), arb(1))
    knots, sites = _warped(axis.padded(arb), warp), _warped(_sites(axis), warp)
    knots, sites = knots / (knots[-1] - knots[0]), sites / (knots[-1] - knots[0])
    if order == 1:
        return _centred(sites)[:, None]
    # What divides the differences that lead to each derivative.
    steps = [np.diff(sites)]
    for k in (2, 3):
        means = (steps[-1][1:] + steps[-1][:-1]) / 2
        if k <= axis.degree:
            left, right = slice(k, axis.size), slice(axis.degree + 1, len(knots) - k)
            is_wide = axis.padded(float)[left] < axis.padded(float)[right]
            means = np.where(is_wide, (knots[right] - knots[left]) / (axis.degree + 1 - k), means)
        steps.append(means)

    def integrated(columns: Entries, times: int) -> Entries:
        for own in steps[times - 1 :: -1]:
            start = np.full((1, columns.shape[1]), arb(0))
            columns = np.concatenate([start, columns * own[:, None]]).cumsum(axis=0)
        return _without(_centred(columns), _centred(sites))

    if axis.size < 3:
        return np.empty((axis.size, 0), dtype=object)
    parabola = integrated(np.full((axis.size - 2, 1), arb(1)), 2)
    if not (count := len(masses := steps[order - 1])):
        return parabola
    # The noise is the inverse of the Cholesky factor of a diagonal or tridiagonal mass matrix.
    shared = [arb(0)] * count
    if axis.degree == order + 1:
        masses, shared = masses * 2 / 3, [*np.diff(knots)[order + 1 : axis.size] / 6, arb(0)]
    noise, above = np.full((count, count), arb(0)), arb(0)
    for i in range(count):
        pivot = (masses[i] - above * above).sqrt()
        noise[:i, i] = noise[:i, i - 1] * (-above / pivot)
        noise[i, i], above = 1 / pivot, shared[i] / pivot
    for i in range(count if roughness else 0):
        place, share = divmod(i * (len(roughness) - 1), max(count - 1, 1))
        low, high = map(arb, (*roughness, 0.0)[place : place + 2])
        noise[i] *= (low + (high - low) * share / max(count - 1, 1)).sqrt()
    rough = integrated(noise, order)
    return rough if order == 2 else np.hstack([_without(rough, parabola[:, 0]), parabola])


def _sites(axis: Knots) -> Entries:
    """The coefficients of the function x."""
    runs = np.arange(axis.size)[:, None] + np.arange(1, axis.degree + 1)
    return np.asarray(axis.padded(arb)[runs].sum(axis=1) / axis.degree)


def _warped(places: Entries, warp: Sequence[float]) -> Entries:
    def logarithm(u: arb) -> arb:
        # It is odd, and has a slope of at most 1.
        return u.log1p() if u >= 0 else -(-u).log1p() if u <= 0 else u.union(-u)

    pairs = [*zip(warp[::2], warp[1::2], strict=True)]
    found = [sum(logarithm((x - centre) / scale) for centre, scale in pairs) for x in places]
    return np.array(found, dtype=object) if pairs else places


def _centred(columns: Entries) -> Entries:
    return np.asarray(columns - columns.sum(axis=0) / len(columns))


def _without(columns: Entries, direction: Entries) -> Entries:
    shares = direction @ columns / (direction @ direction)
    return np.asarray(columns - direction[:, None] * shares)
