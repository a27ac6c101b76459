"""A piece's coefficients and right-hand side on each cell: smooth there, or replaced."""

from dataclasses import dataclass

import numpy as np

from shapedsl.coverings.pieces import Piece
from shapedsl.enclosures import Interval, enclose, enclose_derivatives
from shapedsl.functionals.cells import Cells
from shapedsl.model.formulas import Argument, Array, Formula, Number
from shapedsl.program.cone_program import Mask


@dataclass(frozen=True, eq=False)
class Local:
    """A stand-in for a formula on each cell: itself where it is `smooth`, else something plain.

    `jets[cell, node, k]` is the stand-in's k-th derivative along the first axis, and
    `bounds[axis, k, cell]` bounds the size of its k-th along any. The formula is within `radius`
    of it; the stand-in for a right-hand side lies below it instead.
    """

    jets: Array
    bounds: Array
    radius: Array
    smooth: Mask


def exact(piece: Piece, formula: Formula, nodes: Array, jet_count: int, inward: Array) -> Array:
    """A formula's derivatives at nodes, from the side of `inward`; NaN where it has none."""
    jets = np.zeros((*nodes.shape[:-1], jet_count))
    jets[..., 0] = piece.evaluate(formula, nodes)
    if jet_count > 1 and not isinstance(formula, Number):
        beside = np.nextafter(nodes, inward)
        boxes = _boxes(piece, np.minimum(nodes, beside), np.maximum(nodes, beside))
        derivatives = enclose_derivatives(formula, boxes, piece.axes[0], jet_count)
        with np.errstate(invalid="ignore"):
            for k in range(1, jet_count):
                middle = (derivatives[k].lower + derivatives[k].upper) / 2
                jets[..., k] = np.where(np.isfinite(derivatives[k + 1].magnitude), middle, np.nan)
    return jets


def localize(
    piece: Piece,
    formula: Formula,
    cells: Cells,
    nodes: Array,
    jet_count: int,
    order: int,
    below: bool = False,
) -> Local:
    """Keep the formula where it has `order` bounded derivatives. Order 0 always replaces it."""
    count, axes = cells.lower.shape
    jets = exact(piece, formula, nodes, jet_count, cells.middles[:, None])
    bounds, radius = np.zeros((axes, order + 1, count)), np.zeros(count)
    if isinstance(formula, Number):
        bounds[:, 0] = abs(formula.value)
        return Local(jets, bounds, radius, np.ones(count, bool))
    boxes = _boxes(piece, cells.lower, cells.upper)
    for j, axis in enumerate(piece.axes):
        bounds[j] = [d.magnitude for d in enclose_derivatives(formula, boxes, axis, order)]
    smooth = np.isfinite(bounds.sum(axis=(0, 1)) + jets.sum(axis=(1, 2)))
    rough = ~smooth | (order == 0)
    if not rough.any():
        return Local(jets, bounds, radius, smooth)

    span = enclose(formula, boxes)
    middle = piece.evaluate(formula, cells.middles)
    level = span.lower if below else middle
    jets[rough], bounds[:, :, rough] = 0, 0
    jets[rough, :, 0] = level[rough, None]
    bounds[:, 0, rough] = np.abs(level[rough])
    if not below:
        radius[rough] = np.maximum(span.upper - middle, middle - span.lower)[rough]
    elif axes == 1 and order > 0:
        _use_chords(piece, formula, cells, nodes, jets, rough)
    return Local(jets, bounds, radius, ~rough)


def _use_chords(
    piece: Piece, formula: Formula, cells: Cells, nodes: Array, jets: Array, rough: Mask
) -> None:
    """A concave formula lies above its chord, which still meets it at the ends: sqrt(x) at 0."""
    boxes = _boxes(piece, cells.lower, cells.upper)
    concave = rough & (enclose_derivatives(formula, boxes, piece.axes[0], 2)[2].upper <= 0)
    left, right = (piece.evaluate(formula, end[concave]) for end in (cells.lower, cells.upper))
    fractions = ((nodes - cells.lower[:, None]) / cells.widths[:, None])[concave, :, 0]
    jets[concave, :, 0] = left[:, None] * (1 - fractions) + right[:, None] * fractions
    if jets.shape[2] > 1:
        jets[concave, :, 1] = ((right - left) / cells.widths[concave, 0])[:, None]


def _boxes(piece: Piece, lower: Array, upper: Array) -> dict[Argument, Interval]:
    return {axis: Interval(lower[..., j], upper[..., j]) for j, axis in enumerate(piece.axes)}
