"""How the size of the noise changes from row to row.

Its logarithm is a sum of a few smooth terms, each in an input, the weight or the fitted value.
A term enters only if the residuals plainly ask for it, so even noise gets the classical formulas.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri

from shapedsl.model.formulas import Array

# What the noise may depend on, by any key: the values, and the number of levels if they are labels.
Features: TypeAlias = Mapping[object, tuple[Array, int]]

_MOST_TERMS, _MOST_LEVELS, _ROWS_PER_WEIGHT, _STEPS = 6, 40, 8, 25
# What a weight must explain of the residuals' sizes, in units of χ².
_PRICE = 2.5
# Which columns of a number's basis make a term: its position, its normal score, or some waves.
_CHOICES = ([0], [1], [2], [2, 3], [2, 3, 4, 5], [*range(2, 10)])


class _Term(NamedTuple):
    """Some `columns` of a feature's basis. A number has its quantiles in `knots`."""

    key: object
    knots: Array
    ranks: Array
    columns: Sequence[int] | slice = slice(None)

    @staticmethod
    def of(key: object, values: Array) -> "_Term":
        knots, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        return _Term(key, knots, (counts.cumsum() - counts / 2) / max(counts.sum(), 1))

    def basis(self, features: Features) -> Array:
        values, levels = features[self.key]
        if levels:
            return np.asarray(values[:, None] == self.knots, float)[:, 1:]
        knots, known = self.knots, np.where(np.isnan(values), np.median(self.knots), values)
        ranks, places = (
            np.interp(known, knots, self.ranks),
            np.interp(known, knots[[0, -1]], (0, 1)),
        )
        waves = np.cos(np.pi * np.outer(ranks, np.arange(1, 9)))
        return np.column_stack([places, ndtri(ranks), waves])[:, self.columns]


@dataclass(frozen=True, eq=False)
class Scale:
    """A size for any row. It is never far outside those of the rows that it was fitted to."""

    terms: tuple[_Term, ...]
    weights: Array
    limits: tuple[float, float]

    def at(self, features: Features, count: int) -> Array:
        return np.exp(np.clip(_design(self.terms, features, count) @ self.weights, *self.limits))


def scale_of(features: Features, sizes: Array, power: float = 1.0) -> Scale:
    """The expected `sizes`, which are residuals' absolute values to some `power`."""
    count, level = len(sizes), float(sizes.mean())
    if not level > 0:
        return Scale((), np.array([-np.inf]), (-np.inf, -np.inf))
    offered = [_Term.of(key, x) for key, (x, levels) in features.items() if levels <= _MOST_LEVELS]
    bases = [(term, term.basis(features)) for term in offered if len(term.knots) > 1]
    terms, weights = list[_Term](), np.log([level])
    design = _design(terms, features, count)
    while bases and len(terms) < _MOST_TERMS:
        # Absolute values are a steadier guide than squares, which a few rows rule.
        misses = (sizes * np.exp(-design @ weights)) ** (1 / power)
        gain, term = _best(bases, np.linalg.qr(design)[0], misses, features)
        if gain < 2 * np.log(len(bases)):
            break
        terms.append(term)
        design = _design(terms, features, count)
        weights = _regressed(design, sizes, np.pad(weights, (0, design.shape[1] - len(weights))))
    logs = design @ weights
    return Scale(tuple(terms), weights, (float(logs.min()), float(logs.max())))


def _design(terms: Sequence[_Term], features: Features, count: int) -> Array:
    return np.hstack([np.ones((count, 1)), *(term.basis(features) for term in terms)])


def _best(
    bases: Sequence[tuple[_Term, Array]], taken: Array, misses: Array, features: Features
) -> tuple[float, _Term]:
    """The term with the highest score statistic less its price, beside those that are `taken`."""
    misses = misses - taken @ (taken.T @ misses)
    unit, found = float(misses @ misses) / len(misses) or 1.0, [(-np.inf, bases[0][0])]
    room = len(misses) // _ROWS_PER_WEIGHT - taken.shape[1] + 1
    for term, basis in bases:
        shared, pulls = taken.T @ basis, misses @ basis
        gram = basis.T @ basis - shared.T @ shared + 1e-8 * len(basis) * np.eye(len(pulls))
        for own in [[*range(len(pulls))]] if features[term.key][1] else _CHOICES:
            if len(own) <= room:
                score = float(pulls[own] @ np.linalg.solve(gram[own][:, own], pulls[own])) / unit
                found.append((score - _PRICE * len(own), term._replace(columns=own)))
    return max(found, key=lambda pair: pair[0])


def _regressed(design: Array, sizes: Array, weights: Array) -> Array:
    """A gamma regression with a log link. Rows with no residual at all must not run off to zero."""
    inverse, sizes = np.linalg.pinv(design, 1e-6), sizes + 1e-10 * sizes.mean()
    for _ in range(_STEPS):
        step = inverse @ (sizes * np.exp(-design @ weights) - 1)
        length = float(np.abs(design @ step).max())
        weights = weights + step / max(length, 1.0)
        if length < 0.01:
            break
    return weights
