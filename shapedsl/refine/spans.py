"""The relaxation of a piece in a meshed space: two means on each span, as it has two unknowns.

A control's value at a point bounds nothing, but its means do. With fewer of them the relaxation
would be loose. With more, their multipliers would not be settled, and would prove little.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points, cones_at, least_at
from shapedsl.coverings.schemes import Pins
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.lowering.quadrature import quadrature
from shapedsl.lowering.scales import Scales
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import Array, Number
from shapedsl.model.regions import Box, Region
from shapedsl.program.cone_program import Indices, Mask
from shapedsl.spaces.interface import Limit, Spaces, kinks
from shapedsl.spaces.iterate import Iterate


def is_meshed(piece: Piece, spaces: Spaces) -> bool:
    is_line = len(piece.axes) == 1 and not piece.cuts
    return is_line and any(spaces[operand.function].is_meshed for operand in piece.operands)


class SpanRelaxation:
    """g ≥ 0 on average, under a falling and a rising weight on each span between breakpoints.

    `masses` are the weights' integrals. Unless g `jumps` or is softened, both ends count too.
    """

    def __init__(
        self, piece: Piece, cone: MatrixCone, spaces: Spaces, pins: Pins, is_soft: bool
    ) -> None:
        self._piece, self._cone, self.jumps = piece, cone, piece.jumps(spaces)
        ends = [] if self.jumps or is_soft else [piece.lower, piece.upper]
        self._ends = np.reshape([end for end in ends if tuple(end) not in pins], (-1, 1))
        self.follow(spaces)

    def follow(self, spaces: Spaces) -> None:
        """Take the spans from the spaces' breakpoints."""
        piece = self._piece
        (self._edges,) = piece.edges(kinks(spaces))
        box = Box(
            (Number(float(piece.lower[0])),), (Number(float(piece.upper[0])),), piece.cut_formulas
        )
        body = Form(
            tuple(term for form in piece.forms for term in form.terms), piece.forms[0].constant
        )
        points, weights = quadrature(Region(piece.axes, (box,)), body, spaces)
        self._nodes = points.evaluate(piece.axes[0])[:, None]
        owners, shares = self._weighing(self._nodes[:, 0])
        self.masses: Array = np.bincount(
            owners.ravel(), (shares * weights).ravel(), 2 * len(self._edges) - 2
        ).astype(float)
        places = owners.ravel(), np.tile(np.arange(len(weights)), 2)
        self._means = sparse.csr_array(((shares * weights / self.masses[owners]).ravel(), places))
        heaviest = np.column_stack([self._edges[:-1], np.nextafter(self._edges[1:], -np.inf)])
        self.places = np.vstack([heaviest.reshape(-1, 1), self._ends])

    def rows(self) -> Functionals:
        entries = (at_points(entry, self._nodes) for entry in self._piece.entries)
        means = self._cone.rows([entry.mixed(self._means) for entry in entries])
        if not len(self._ends):
            return means
        return Functionals.stack([means, cones_at(self._piece, self._cone, self._ends)])

    def densify(self, cells: Cells) -> None:
        """Only the space can add spans."""

    def cut_off(self, iterate: Iterate, cells: Cells, below: float, binding: Mask) -> None:
        """Only the space can add spans: see `losses`."""

    def losses(self, iterate: Iterate, places: Array, forces: Array) -> tuple[Cells, Array]:
        """Some spans, and about what it costs that each is not split.

        That is the part of a violation which a span's means hide, times the `forces` on the span.
        """
        piece, edges, widths = self._piece, self._edges, np.diff(self._edges)
        values = least_at(piece, self._cone, self._nodes, iterate)
        hidden = self._means @ np.maximum(-values, 0) - np.maximum(-self._means @ values, 0)
        # A force at a breakpoint may come from either side.
        sides = self._spans((places + np.array([-1, 1]) * widths.min() / 4).ravel())
        forces = np.bincount(sides, forces.repeat(2) / 2, len(widths)).astype(float)
        losses = hidden.reshape(-1, 2).sum(axis=1) * forces
        onwards = replace(piece, upper=piece.upper + np.inf).locate(0, kinks(iterate.spaces))
        if self.jumps and len(later := onwards[onwards > edges[-1]]):
            # The upper end has its value from the next span, and holds all of that back.
            lack = -least_at(piece, self._cone, piece.upper[None], iterate)
            losses = np.append(losses, lack * (later[0] - edges[-1]) * forces[-1] / widths[-1])
            edges = np.append(edges, later[0])
        return Cells.grid([edges]), losses

    def limit(self, iterate: Iterate, pushes: Array, price: float, scales: Scales) -> Limit:
        """A scalar piece, with the multipliers that a solution gave its rows."""
        piece, spaces = self._piece, iterate.spaces
        steady = tuple(
            (atom, factor)
            for atom, factor in piece.form.terms
            if not (isinstance(atom, Evaluation) and spaces[atom.member.function].jumps(atom.point))
        )
        jumping = tuple(term for term in piece.form.terms if term not in steady)
        parts = [replace(piece, forms=(Form(own),)) for own in (jumping, steady)]
        # The rest may be at zero only because the mesh is too coarse to make use of it.
        rest = at_points(parts[1], self._nodes)
        reach = float(np.maximum(np.abs(iterate.values(rest)), scales.of_rows(rest)).max())

        def at(times: Array) -> tuple[Sequence[Term], Array, Array]:
            owners, shares = self._weighing(times)
            densities = np.sum((pushes / self.masses)[owners] * shares, axis=0)
            values = iterate.values(at_points(piece, times[:, None]))
            return at_points(parts[0], times[:, None]).terms, values, densities

        return Limit(self._edges[0], self._edges[-1], at, reach, price)

    def _spans(self, times: Array) -> Indices:
        return np.searchsorted(self._edges[1:-1], times, "right")

    def _weighing(self, times: Array) -> tuple[Indices, Array]:
        """The two means that read each time, and their weights there, each as (2, times)."""
        spans = self._spans(times)
        passed = (times - self._edges[spans]) / np.diff(self._edges)[spans]
        return np.array([2 * spans, 2 * spans + 1]), np.array([1 - passed, passed])
