"""Points that a model names without writing them: where its formulas vanish or just meet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from shapedsl.coverings.pieces import Piece
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import Argument, Array, Formula, apply, varies

_STEPS = 256
_BISECTIONS = 64
_MOST_NEIGHBOURS = 8

# How many pieces have each constant term, along each axis.
_Bounds: TypeAlias = Counter[tuple[tuple[Argument, ...], Formula]]


def landmarks(pieces: Sequence[Piece]) -> dict[Piece, Array]:
    """Along each piece of one axis: roots of coefficients, and where two bounds come closest."""
    lines = [piece for piece in pieces if len(piece.axes) == len(piece.forms) == 1]
    bounds = Counter((piece.axes, piece.form.constant) for piece in lines)
    return {piece: _landmarks(piece, bounds) for piece in lines}


def _landmarks(piece: Piece, bounds: _Bounds) -> Array:
    roots = [_roots(piece, f) for f in dict.fromkeys(_formulas(piece, bounds)) if varies(f)]
    return np.unique(np.concatenate([np.zeros(0), *roots]))


def _formulas(piece: Piece, bounds: _Bounds) -> Iterator[Formula]:
    yield from (coefficient for _, coefficient in piece.form.terms)
    own = piece.form.constant
    others = (c for (axes, c), count in bounds.items() if axes == piece.axes and count > (c == own))
    for other in islice(others, _MOST_NEIGHBOURS):
        if slope := differentiate(apply("add", own, other), piece.axes[0]):
            yield slope


def _roots(piece: Piece, formula: Formula) -> Array:
    def at(places: Array) -> Array:
        return piece.evaluate(formula, places[:, None])

    grid = np.linspace(piece.lower[0], piece.upper[0], _STEPS + 1)
    signs = np.sign(at(grid))
    crossings = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    low, high = grid[crossings], grid[crossings + 1]
    for _ in range(_BISECTIONS if len(crossings) else 0):
        middle = (low + high) / 2
        beyond = np.sign(at(middle)) != signs[crossings]
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    lone = (signs[1:-1] == 0) & (signs[:-2] != 0) & (signs[2:] != 0)
    found = np.concatenate([high, grid[1:-1][lone]])
    # A root that a short decimal, or zero, hits as well is the one that other constraints name.
    tidy = np.array([float(f"{x:.13g}") if abs(x) > 1e-15 * np.ptp(grid) else 0.0 for x in found])
    return np.asarray(np.where(np.abs(at(tidy)) <= np.abs(at(found)), tidy, found))
