"""Rows that come in clusters, within which they may be dependent in any way."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.inference.curvature import Curvature
from shapedsl.inference.linearized import Linearized, scaled_rows
from shapedsl.inference.noise import Noise
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.records.training import training_table

_FEWEST_CLUSTERS = 3
# Among more clusters, none has enough say in the fit for its residuals to need a correction.
_MOST_CORRECTED = 2000
_HIGHEST_LEVERAGE = 0.9999


def clusters_of(record: Record, name: str, training: object) -> dict[str, Indices]:
    """Each fitted row's cluster, by a column of its table. `record` holds its training rows."""
    if any(fit.support for fit in record.model.fits):
        message = "the rows of a density are taken as independent, so it cannot have clusters"
        raise DataError(Diagnostic(codes.BAD_CLUSTERS, message))
    found = {}
    for key in dict.fromkeys(fit.table for fit in record.model.fits):
        if record.problem.stream(key):
            message = "clusters need all their rows, and of this table only a sample is held"
            advice = f"add `random({name})` to the model"
            raise DataError(Diagnostic(codes.BAD_CLUSTERS, message, suggestion=advice))
        (table := training_table(record, key, training)).require(name)
        numbers = record.problem.row_numbers[key].astype(np.intp)
        places = table.labels(name).codes[numbers - 1]
        if (places < 0).any():
            message = f"{table.place(int(numbers[places.argmin()]))}: `{name}` is missing"
            advice = "give the row a cluster, which may be its own"
            raise DataError(Diagnostic(codes.BAD_CLUSTERS, message, suggestion=advice))
        found[key] = np.unique(places, return_inverse=True)[1]
        if (count := found[key].max() + 1) < _FEWEST_CLUSTERS:
            message = f"at least {_FEWEST_CLUSTERS} clusters are needed, and `{name}` makes {count}"
            advice = f"with so few, add `factor({name})` to the model"
            raise DataError(Diagnostic(codes.BAD_CLUSTERS, message, suggestion=advice))
    return found


def cluster_pulls(
    fit: Linearized,
    curvature: Curvature,
    noises: Sequence[Noise],
    clusters: Mapping[str, Indices],
    slopes: Sequence[Array],
) -> tuple[list[Sparse], float]:
    """Each cluster's total slope as a row like the matrices', and the freedom that they give.

    `slopes` are those at a fit with this curvature and no inequality. From them come the residuals
    that a cluster would have had if it had been left out.
    """
    found, freedom = [], np.inf
    spread = fit.unknowns.mapping @ curvature.spread
    for table, numbers in clusters.items():
        places = [j for j, own in enumerate(fit.observed) if own.table == table]
        roots = [np.sqrt(noises[j].rows.weights * noises[j].curvatures) for j in places]
        rows = sparse.vstack([*map(scaled_rows, (fit.matrices[j] for j in places), roots)], "csr")
        pulls = (fit.observed[j].weights * slopes[j] for j in places)
        misses = np.concatenate([*pulls]) / np.concatenate(roots)
        owners = np.concatenate([numbers[fit.observed[j].places] for j in places])
        count, order = int(owners.max()) + 1, np.argsort(owners, kind="stable")
        masses = np.bincount(owners, np.concatenate(roots) ** 2)
        # Clusters of unequal weight are worth fewer.
        freedom = min(freedom, max(float(masses.sum() ** 2 / (masses @ masses)) - 1, 1.0))
        if count <= _MOST_CORRECTED:
            for own in np.split(order, np.bincount(owners).cumsum()[:-1]):
                misses[own] = _left_out(rows[own] @ spread, misses[own])
        totals = sparse.csr_array((misses, (owners, np.arange(len(owners)))))
        found.append(totals @ rows * np.sqrt(1 - 1 / count))
    return found, freedom


def _left_out(white: Array, misses: Array) -> Array:
    """(I − white · whiteᵀ)⁻¹ · misses. What it alone settles leaves no residual to raise."""
    left, heights, _ = np.linalg.svd(white, full_matrices=False)
    leverages = np.minimum(heights**2, _HIGHEST_LEVERAGE)
    return np.asarray(misses + left @ (misses @ left * leverages / (1 - leverages)))
