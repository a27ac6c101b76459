"""Draws of how far the truth may be from a fit. They are not made to obey its inequalities.

A draw is the objective's response to a random pull. The rows' part of the pull has the variance
of their slopes from sample to sample, which makes a sandwich. The ridges' part is a draw from the
prior that they stand for, which allows for the bias of smoothing. Each draw then moves to ridges of
its own, picked by their marginal likelihood.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import chdtri

from shapedsl.functionals.sites import Points
from shapedsl.inference.clusters import cluster_pulls
from shapedsl.inference.curvature import squared_lengths
from shapedsl.inference.design import Design
from shapedsl.inference.linearized import Linearized, scaled_rows
from shapedsl.inference.noise import Noise
from shapedsl.inference.sigmas import scale_moves
from shapedsl.inference.smoothing import even_shares, resmoothed
from shapedsl.inference.walls import held_back
from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Mask, Sparse

# The outputs of one table are correlated through so many common factors.
_COMMON_FACTORS = 4
_MOST_NORMALS = 4_000_000


@dataclass(frozen=True, eq=False)
class Draws:
    """Each column of `deviations` is what one draw adds to the coefficients.

    They take the size of the noise as known. Its estimate has so much `freedom`. Every other one
    has been turned round, so that they lie evenly about the fit.
    """

    design: Design
    noises: Sequence[Noise]
    deviations: Array
    freedom: float
    is_plausible: Mask

    @property
    def count(self) -> int:
        return int(self.deviations.shape[1])

    @cached_property
    def studentized(self) -> Array:
        """The plausible deviations, with the uncertainty of the noise's size."""
        plausible = self.deviations[:, self.is_plausible]
        return studentized(plausible, self.freedom, np.random.default_rng(0))

    def errors(self, form: Form, points: Points) -> Array:
        """The form's standard error at each point."""
        return self.errors_of(self.design.of(form, points))

    def errors_of(self, rows: Sparse) -> Array:
        """Those of some rows over the coefficients."""
        return np.sqrt(squared_lengths(rows, self._root))

    @cached_property
    def _root(self) -> Array:
        root = self.deviations / np.sqrt(self.count)
        return np.asarray(np.linalg.qr(root.T, "r") if 4 * len(root) < self.count else root.T).T


def draw(
    fit: Linearized,
    count: int,
    seed: int,
    undersmoothing: float,
    clusters: Mapping[str, Indices] | None = None,
) -> Draws:
    """`clusters` numbers the rows that are held of each table."""
    fit.require_freedom()
    generator, curvature = np.random.default_rng(seed), fit.curvature
    freedom = min(own.freedom for own in fit.noises)
    if clusters:
        misses = fit.unconstrained(curvature, fit.masses)[1]
        slopes = [-own.curvatures * miss for own, miss in zip(fit.noises, misses, strict=True)]
        rows, freedom = cluster_pulls(fit, curvature, fit.noises, clusters, slopes)
    else:
        rows = row_pulls(fit, fit.noises)
    units = [fit.prior_unit(own, fit.noises) for own in fit.ridges]
    flat = np.sqrt(curvature.flat * min(own.prior_unit for own in fit.noises))
    priors = [own.rows * np.sqrt(unit) for own, unit in zip(fit.ridges, units, strict=True)]
    pulls = random_pulls(fit, rows, [*priors, sparse.diags_array(flat)], count, generator)
    weights = curvature.solve(pulls)
    weights = resmoothed(fit, weights, undersmoothing, generator)
    for step, variance in scale_moves(fit):
        weights += np.outer(step, np.sqrt(variance) * generator.standard_normal(count))
        freedom = min(freedom, 1 / (2 * variance))
    weights, is_plausible = held_back(fit, weights * (-1.0) ** np.arange(count))
    return Draws(fit.design, fit.noises, fit.coefficients(weights), freedom, is_plausible)


def studentized(normals: Array, freedom: float, generator: np.random.Generator) -> Array:
    """Each column for a noise of another size, as in Student's t."""
    if np.isinf(freedom):
        return normals
    shares = even_shares(generator, normals.shape[1])
    return np.asarray(normals * np.sqrt(freedom / chdtri(freedom, shares)))


def row_pulls(fit: Linearized, noises: Sequence[Noise]) -> list[Sparse]:
    """Rows like the matrices', whose outer products add up to the variance of the losses' slope."""
    tables: dict[bytes, list[int]] = defaultdict(list)
    for place, own in enumerate(fit.observed):
        tables[own.table.encode() + own.places.tobytes()].append(place)
    parts = [
        scaled_rows(matrix, own.rows.weights * np.sqrt(own.variances / own.rows.copies))
        for matrix, own in zip(fit.matrices, noises, strict=True)
    ]
    return [own for places in tables.values() for own in _correlated(places, parts, noises)]


def random_pulls(
    fit: Linearized,
    rows: Sequence[Sparse],
    priors: Sequence[Sparse],
    count: int,
    generator: np.random.Generator,
) -> Array:
    """Normal pulls on the weights, with the variance of some rows' and some priors' together."""
    size, mapping = fit.unknowns.mapping.shape[1], fit.unknowns.mapping
    variance = fit.products(rows)
    if isinstance(variance, np.ndarray):
        prior = sparse.vstack([sparse.csr_array((0, size)), *priors], "csr")
        root = _root(variance + (prior.T @ prior).toarray())
        normals = generator.standard_normal((root.shape[1], count))
        if len(normals) and 2 * len(normals) <= count:
            # With their sample covariance exact, the draws' variances have no error of their own.
            normals = np.linalg.solve(np.linalg.cholesky(normals @ normals.T / count), normals)
        return np.asarray(root @ normals)
    total = mapping.T @ sum(_combinations(own, count, generator) for own in rows)
    return np.asarray(total + sum(_combinations(own, count, generator) for own in priors))


def _combinations(rows: Sparse, count: int, generator: np.random.Generator) -> Array:
    total, step = np.zeros((rows.shape[1], count)), max(1, _MOST_NORMALS // count)
    for part in (sparse.csr_array(rows)[at : at + step] for at in range(0, rows.shape[0], step)):
        checkpoint()
        total += part.T @ generator.standard_normal((part.shape[0], count))
    return total


def _root(variance: Array) -> Array:
    sizes = np.sqrt(np.where(variance.diagonal() > 0, variance.diagonal(), 1))
    factor, order, rank, _ = lapack.dpstrf(variance / sizes / sizes[:, None], 1e-14, lower=1)
    return np.asarray(sizes[:, None] * np.tril(factor)[np.argsort(order), :rank])


def _correlated(
    places: list[int], parts: list[Sparse], noises: Sequence[Noise]
) -> Iterator[Sparse]:
    """The pulls of outputs that share their rows: some common to all, and each one's own."""
    if len(places) == 1:
        yield parts[places[0]]
        return
    scores = np.array([noises[j].rows.slopes / np.sqrt(noises[j].variances) for j in places])
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300)
    heights, turn = np.linalg.eigh(scores @ scores.T)
    loadings = (turn * np.sqrt(np.maximum(heights, 0)))[:, -_COMMON_FACTORS:]
    for factor in loadings.T:
        first, *others = (parts[j] * float(share) for j, share in zip(places, factor, strict=True))
        yield sum(others, first)
    for j, left in zip(places, 1 - np.sum(loadings**2, axis=1), strict=True):
        if left > 1e-9:
            yield parts[j] * np.sqrt(left)
