"""Rigorous bounds on the least eigenvalues of symmetric matrices.

The first axis of `entries` runs over the upper triangle, row by row. A scalar has one entry.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.rounding import EPSILON, TINY, down, inflate

_GUESSES = 3
_LARGEST_ENTRY = 1e300


def size_of(entries: int) -> int:
    return math.isqrt(2 * entries)


@cache
def places(entries: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row and the column of each entry."""
    rows, columns = np.triu_indices(size_of(entries))
    return rows, columns


def diagonal(entries: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.equal(*places(entries)))


def least_eigenvalue(entries: Array) -> tuple[Array, NDArray[np.intp]]:
    """For (entries, groups, matrices): a lower bound on each group's eigenvalues, and whose it is.

    One matrix's computed eigenvalue is the guess for its group. It is confirmed by eliminating
    every matrix less that shift: positive pivots factor a nearby matrix as L·D·Lᵀ with D > 0.
    """
    groups, size = np.arange(entries.shape[1]), size_of(len(entries))
    if size == 1:
        worst = entries[0].argmin(axis=1)
        return entries[0, groups, worst], worst
    top = np.maximum(entries.max(axis=(0, 2)), -entries.min(axis=(0, 2)))
    top = np.where(top < _LARGEST_ENTRY, top, np.inf)
    # The nearby matrix is within (size + 3) roundoffs of the trace, itself below size²·top·2.
    slack = top * ((size + 3) * size * (size + 1) * EPSILON) + TINY
    lower = -inflate(size * top)
    weights = _rayleigh_weights(_least_vectors(entries[:, :, entries.shape[2] // 2]))
    worst = np.einsum("eg,egm->gm", weights, entries).argmin(axis=1)
    for attempt in range(_GUESSES + 1):
        shift = _estimates(entries[:, np.arange(len(groups)), worst[groups]]) - slack[groups]
        pivots = _least_pivots(entries, shift[:, None])
        passed = pivots.min(axis=1) > 0
        lower[groups[passed]] = np.fmax(down(shift - slack[groups]), lower[groups])[passed]
        if passed.all():
            break
        groups, entries, pivots = groups[~passed], entries[:, ~passed], pivots[~passed]
        if attempt == _GUESSES - 1:
            failed = ~(pivots > 0)
            pivots = np.full(pivots.shape, np.inf)
            pivots[failed] = _estimates(entries[:, failed])
        worst[groups] = pivots.argmin(axis=1)
    return lower, worst


def enclose_least_eigenvalue(entries: Interval) -> Interval:
    """For (entries, matrices). The upper end is a Rayleigh quotient."""
    if entries.shape[0] == 1:
        return entries[0]
    middle, radius = entries.middle_and_radius()
    spread = inflate(size_of(len(middle)) * radius.max(axis=0))
    lower = down(least_eigenvalue(middle[:, :, None])[0] - spread)
    upper = rayleigh_quotients(entries, _least_vectors(middle)).hi
    return Interval(lower, upper).where(np.asarray(entries.is_finite().all(axis=0)), np.nan)


def least_eigenvalue_ceiling(entries: Interval, balance: Array) -> float:
    """An upper bound for one matrix. Balancing finds a direction that doubles would miss."""
    rows, columns = places(entries.shape[0])
    middle = entries.middle_and_radius()[0][:, None]
    balanced = _least_vectors(middle * (balance[rows] * balance[columns])[:, None]) * balance
    vectors = np.concatenate([_least_vectors(middle), balanced])
    return float(np.fmin.reduce(rayleigh_quotients(entries[:, None], vectors).hi))


def rayleigh_quotients(entries: Interval, vectors: Array) -> Interval:
    rows, columns = places(entries.shape[0])
    exact = Interval.of(vectors)
    weights = exact[:, rows] * exact[:, columns] * np.where(rows == columns, 1.0, 2.0)
    return (entries.rearranged(np.transpose) * weights).sum() / exact.square().sum()


def _full(entries: Array) -> Array:
    rows, columns = places(len(entries))
    matrices = np.empty((entries.shape[1], rows[-1] + 1, rows[-1] + 1))
    usable = np.where(np.abs(entries) < _LARGEST_ENTRY, entries, 0.0).T
    matrices[:, rows, columns] = matrices[:, columns, rows] = usable
    return matrices


def _estimates(entries: Array) -> Array:
    return np.asarray(np.linalg.eigvalsh(_full(entries))[:, 0], dtype=float)


def _least_vectors(entries: Array) -> Array:
    return np.asarray(np.linalg.eigh(_full(entries))[1][:, :, 0], dtype=float)


def _rayleigh_weights(vectors: Array) -> Array:
    rows, columns = np.triu_indices(vectors.shape[1])
    return np.asarray((vectors[:, rows] * vectors[:, columns] * (1 + (rows != columns))).T)


def _least_pivots(entries: Array, shift: Array) -> Array:
    size = size_of(len(entries))
    cells = zip(*(index.tolist() for index in places(len(entries))), entries, strict=True)
    matrix = {(i, j): entry - shift if i == j else entry for i, j, entry in cells}
    least = matrix[0, 0]
    for k in range(size - 1):
        for i in range(k + 1, size):
            ratio = matrix[k, i] / matrix[k, k]
            for j in range(i, size):
                matrix[i, j] = matrix[i, j] - ratio * matrix[k, j]
        least = np.minimum(least, matrix[k + 1, k + 1])
    return np.asarray(least)
