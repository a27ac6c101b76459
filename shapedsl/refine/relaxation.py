"""Finitely many consequences of a piece: every function that obeys it meets them."""

import numpy as np

from shapedsl.coverings.moments import has_exact_means, means
from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import cones_at, sample
from shapedsl.coverings.schemes import Bernstein, Pins, Scheme
from shapedsl.functionals.arrays import distinct_rows
from shapedsl.functionals.cells import Cells, lattice
from shapedsl.functionals.matrices import SCALAR, MatrixCone
from shapedsl.functionals.rows import Functionals
from shapedsl.model.formulas import Array, varies
from shapedsl.program.cone_program import Mask
from shapedsl.refine.spans import SpanRelaxation
from shapedsl.spaces.interface import Spaces
from shapedsl.spaces.iterate import Iterate

_MOST_NEW_POINTS = 150
# In several axes, dips are looked for on at least and at most this many cells.
_FEWEST_PROBED, _MOST_PROBED = 128, 3000


class PointRelaxation:
    """The condition g ≥ 0 at some points. Pinned ones are left out: equalities hold there."""

    def __init__(self, piece: Piece, cone: MatrixCone, points: Array, pins: Pins) -> None:
        self._piece, self._cone, self._pins = piece, cone, pins
        self.places = points[:0]
        self._add(points)

    def rows(self) -> Functionals:
        return cones_at(self._piece, self._cone, self.places)

    def densify(self, cells: Cells) -> None:
        self._add(lattice_points(self._piece, cells, 3))

    def cut_off(self, iterate: Iterate, cells: Cells, below: float, binding: Mask) -> None:
        """Add the points where g is locally least and under `below`.

        In several axes, points that do not bind make way for them.
        """
        if len(self._piece.axes) == 1:
            nodes, values = sample(self._piece, self._cone, cells, iterate)
            first, _ = distinct_rows(nodes.reshape(-1, 1))
            points, values = nodes.reshape(-1, 1)[first], values.ravel()[first]
            padded = np.concatenate([[np.inf], values, [np.inf]])
            dips = np.flatnonzero((values < padded[:-2]) & (values <= padded[2:]))
            points, values = points[dips], values[dips]
        else:
            points, values = self._lowest_in_cells(iterate, cells)
        most = max(_MOST_NEW_POINTS, int(binding.sum()))
        dips = np.argsort(values)[: min(most, int(np.sum(values < below)))]
        if len(dips) and len(self._piece.axes) > 1 and len(binding) == len(self.places):
            room = self._cone.least(iterate.values(self.rows()).reshape(-1, self._cone.width))
            self.places = self.places[np.argsort(np.where(binding, -np.inf, room))[: 3 * most]]
        self._add(points[dips])

    def _lowest_in_cells(self, iterate: Iterate, cells: Cells) -> tuple[Array, Array]:
        while len(cells) < _FEWEST_PROBED and cells.can_split.any():
            cells = cells.halved(cells.can_split)
            cells = cells[self._piece.cuts.meet(cells)]
        cells = cells[:: -(-len(cells) // _MOST_PROBED)]
        nodes, values = sample(self._piece, self._cone, cells, iterate)
        lowest = np.arange(len(nodes)), values.argmin(axis=1)
        first, _ = distinct_rows(nodes[lowest])
        return nodes[lowest][first], values[lowest][first]

    def _add(self, points: Array) -> None:
        points = np.vstack([self.places, points])
        points = points[distinct_rows(points)[0]]
        if self._pins:
            points = points[[tuple(point) not in self._pins for point in points.tolist()]]
        self.places = points


class MeanRelaxation:
    """The condition g ≥ 0 at the two ends, and on average over each of some spans.

    A rough function can dip between points at almost no cost in norm, so points relax a
    constraint on its derivative very loosely. A mean is a difference of lower derivatives.
    """

    def __init__(self, piece: Piece, spans: Cells, pins: Pins) -> None:
        self._piece, self._spans = piece, spans
        self._ends = PointRelaxation(piece, SCALAR, np.array([piece.lower, piece.upper]), pins)

    @property
    def places(self) -> Array:
        return np.vstack([self._ends.places, self._spans.middles])

    def rows(self) -> Functionals:
        return Functionals.stack([self._ends.rows(), means(self._piece, SCALAR, self._spans)[0]])

    def densify(self, cells: Cells) -> None:
        self._spans = Cells.join([self._spans.halved(self._spans.can_split)])

    def cut_off(self, iterate: Iterate, cells: Cells, below: float, binding: Mask) -> None:
        """Halve the spans whose dips would take most norm to fill."""
        least = sample(self._piece, SCALAR, self._spans, iterate)[1].min(axis=1)
        effort = np.where(least < below, least**2 / self._spans.widths[:, 0], 0)
        marked = (effort > 0.02 * effort.max())[:, None] & self._spans.can_split
        self._spans = Cells.join([self._spans.halved(marked)])


Relaxation = PointRelaxation | MeanRelaxation | SpanRelaxation


def first_relaxation(
    piece: Piece, cone: MatrixCone, cells: Cells, scheme: Scheme, spaces: Spaces, pins: Pins
) -> Relaxation:
    axes = len(piece.axes)
    if isinstance(scheme, Bernstein) and not piece.cuts:
        return PointRelaxation(piece, cone, scheme.nodes(cells).reshape(-1, axes), pins)
    if axes > 1:
        per_axis = 3 if len(cells) * 2**axes <= _MOST_NEW_POINTS else 2
        return PointRelaxation(piece, cone, lattice_points(piece, cells, per_axis), pins)
    rough = any(spaces[operand.function].is_rough for operand in piece.operands)
    if rough and has_exact_means(piece):
        halves = cells.halved(cells.can_split)
        return MeanRelaxation(piece, Cells.join([halves]), pins)
    return PointRelaxation(piece, cone, lattice_points(piece, cells, 5), pins)


def can_bulge(piece: Piece, spaces: Spaces) -> bool:
    """Whether g can dodge any points, and has fixed coefficients, so that hats are exact."""
    if len(piece.forms) > 1 or piece.cuts or not piece.operands:
        return False
    formulas = [piece.form.constant, *(coefficient for _, coefficient in piece.form.terms)]
    moves = all(spaces[op.function].is_inexhaustible for op in piece.operands)
    return moves and not any(map(varies, formulas))


def lattice_points(piece: Piece, cells: Cells, per_axis: int) -> Array:
    """Evenly spaced points of each cell, moved or left out where they fall outside the cuts."""
    spread = cells.nodes(lattice(per_axis, len(piece.axes)))
    points = piece.cuts.pulled_inside(spread, cells).reshape(-1, len(piece.axes))
    points = points[piece.cuts.contain(points)]
    return points[distinct_rows(points)[0]]
