"""Upper bounds on what a finite set of rows can miss on a cell."""

from collections import defaultdict
from collections.abc import Mapping
from math import comb
from typing import TypeAlias

import numpy as np

from shapedsl.coverings.coefficients import Local
from shapedsl.coverings.pieces import Operand, Piece
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.rows import Magnitude, NormOf, SizeOf, TrendSize
from shapedsl.model.formulas import Array, Formula
from shapedsl.spaces.interface import Spaces

# The margin on each cell is Σ η · magnitude, where the key None stands for a magnitude of one.
Margins: TypeAlias = dict[Magnitude | None, Array]


def no_margins(cells: Cells) -> Margins:
    return defaultdict(lambda: np.zeros(len(cells)))


def derivative_bound(
    piece: Piece,
    cells: Cells,
    spaces: Spaces,
    coefficients: Mapping[Formula, Local],
    axis: int,
    order: int,
) -> Margins:
    """Bound |∂^order g| along an axis, by Leibniz's rule, for the unknown part of g."""
    margins = no_margins(cells)
    for operand in piece.operands:
        feed = operand.fed_by(piece.axes[axis])
        for coefficient, own in operand.operator:
            sizes = coefficients[coefficient].bounds[axis]
            for k in range(order + 1 if feed else 1):
                factor = comb(order, k) * sizes[order - k] * (abs(feed[1]) ** k if feed else 1)
                raised = operand.raised(own, piece.axes[axis], k)
                _add_derivative(margins, piece, cells, spaces, operand, raised, factor)
    for scalar, coefficient in piece.scalars:
        margins[SizeOf(scalar)] += coefficients[coefficient].bounds[axis, order]
    return margins


def replacement_bound(
    piece: Piece, cells: Cells, spaces: Spaces, coefficients: Mapping[Formula, Local]
) -> Margins:
    """Bound what g changes by where coefficients were replaced by constants."""
    margins = no_margins(cells)
    for operand in piece.operands:
        for coefficient, order in operand.operator:
            radius = coefficients[coefficient].radius
            _add_derivative(margins, piece, cells, spaces, operand, order, radius)
    for scalar, coefficient in piece.scalars:
        margins[SizeOf(scalar)] += coefficients[coefficient].radius
    return margins


def ball_bound(
    piece: Piece, cells: Cells, spaces: Spaces, coefficients: Mapping[Formula, Local]
) -> Margins:
    """Bound how far g moves from each cell's middle, with its coefficients frozen there."""
    margins = no_margins(cells)
    for operand in piece.operands:
        space, orders = spaces[operand.function], [order for _, order in operand.operator]
        frozen = np.stack([coefficients[c].jets[:, 0, 0] for c, _ in operand.operator], axis=1)
        boxes = piece.place_boxes(operand, cells.lower, cells.upper)
        middles = piece.place(operand, cells.middles)
        margins[NormOf(operand.combination)] += space.modulus(orders, frozen, boxes, middles)
        for j, order in enumerate(orders):
            central = space.trend_features(order, middles)
            ends = [space.trend_features(order, end) for end in (boxes.lower, boxes.upper)]
            moves = np.maximum(*(np.abs(end - central) for end in ends))
            for index, move in enumerate(moves.T):
                margins[TrendSize(operand.combination, index)] += np.abs(frozen[:, j]) * move
    return margins


def _add_derivative(
    margins: Margins,
    piece: Piece,
    cells: Cells,
    spaces: Spaces,
    operand: Operand,
    order: tuple[int, ...],
    factor: Array,
) -> None:
    """Add factor · sup |∂^order h| for the operand's function h."""
    if not factor.any():
        return
    space = spaces[operand.function]
    boxes = piece.place_boxes(operand, cells.lower, cells.upper)
    margins[NormOf(operand.combination)] += factor * space.remainder(order, boxes)
    for index, bound in enumerate(space.trend_bound(order, boxes).T):
        margins[TrendSize(operand.combination, index)] += factor * bound
