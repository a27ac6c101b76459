"""A first look at the shapes and the loss of a table. It suggests, and proves nothing."""

from collections.abc import Sequence

import numpy as np

from shapedsl.model.formulas import Array

_MAX_KNOTS = 5
_ROWS_PER_KNOT = 3
# In standard errors: how plain a shape must be overall, and how far one piece may go against it.
_OVERALL = 3.0
_AGAINST = 1.5
# Data with no noise still have rounding, relative to the response's spread.
_LEAST_NOISE = 1e-9
# The least skewness of counts, and of amounts, which must also have so many rows to show it.
_COUNT_SKEW, _AMOUNT_SKEW, _ROWS_FOR_SKEW = 0.25, 1.0, 20
# Whole numbers are amounts, and not counts, if the positive ones have a greater median.
_MOST_COUNTED = 50


def loss(response: Array) -> tuple[str, str] | None:
    """The loss that suits these values, and what they are; or None for least squares."""
    values, is_whole = np.unique(response), not (response % 1).any()
    if len(values) == 2 and is_whole:
        return "logistic", "two classes"
    if values[0] < 0 or len(response) < _ROWS_FOR_SKEW:
        return None
    skew = np.mean(_standardized(response) ** 3)
    is_small = values[0] <= 1 and np.median(response[response > 0]) <= _MOST_COUNTED
    if is_whole and is_small and skew > _COUNT_SKEW:
        if response.var() > 2 * response.mean():
            return "negbin", "widely spread counts"
        return "poisson", "counts"
    if skew <= _AMOUNT_SKEW:
        return None
    return ("gamma", "positive amounts") if values[0] else ("tweedie(1.5)", "amounts with zeros")


def explained(inputs: Sequence[Array], response: Array) -> float:
    """The share of variance that broken lines explain, adjusted for their number of pieces."""
    return 1 - _BrokenLines(inputs, response).noise


def shapes(inputs: Sequence[Array], response: Array) -> list[list[str]]:
    """For each input, the shape words that its term follows, given the other terms."""
    lines = _BrokenLines(inputs, response)
    found, first = [], 1
    for knots in lines.knots:
        count = len(knots) - 1
        rises = np.eye(len(lines.coefficients))[first : first + count]
        bends = np.diff(rises / np.diff(knots)[:, None], axis=0)
        words = (
            lines.sign(rises, "increasing", "decreasing"),
            lines.sign(bends, "convex", "concave"),
        )
        found.append([word for word in words if word])
        first += count
    return found


class _BrokenLines:
    """A least-squares sum of one broken line per input. A coefficient is the rise of a piece."""

    def __init__(self, inputs: Sequence[Array], response: Array) -> None:
        rows = len(response)
        count = min(_MAX_KNOTS, max(2, rows // (_ROWS_PER_KNOT * len(inputs))))
        inputs, response = [*map(_standardized, inputs)], _standardized(response)
        self.knots = [_knots(values, count) for values in inputs]
        ramps = [
            np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
            for values, knots in zip(inputs, self.knots, strict=True)
        ]
        design = np.hstack([np.ones((rows, 1)), *ramps])
        self.coefficients, _, rank, _ = np.linalg.lstsq(design, response)
        residuals = response - design @ self.coefficients
        self._is_determined = rows > rank == design.shape[1]
        self.noise = float(residuals @ residuals / (rows - rank)) if rows > rank else 1.0
        self._covariance = np.linalg.pinv(design.T @ design) * max(self.noise, _LEAST_NOISE**2)

    def sign(self, contrasts: Array, positive: str, negative: str) -> str | None:
        """The word for the sign that these combinations of the coefficients share."""
        if not self._is_determined or not len(contrasts):
            return None
        contrasts = np.vstack([contrasts, contrasts.sum(axis=0)])
        errors = np.sqrt(np.abs(np.einsum("ij,jk,ik->i", contrasts, self._covariance, contrasts)))
        scores = contrasts @ self.coefficients / np.maximum(errors, np.finfo(float).tiny)
        for word, signed in ((positive, scores), (negative, -scores)):
            if signed[-1] > _OVERALL and signed.min() > -_AGAINST:
                return word
        return None


def _knots(values: Array, count: int) -> Array:
    return np.unique(np.quantile(values, np.linspace(0, 1, count), method="nearest"))


def _standardized(values: Array) -> Array:
    scaled = values / (np.abs(values).max() or 1.0)
    return np.asarray((scaled - scaled.mean()) / (scaled.std() or 1.0))
