"""Stretches on which constraints leave each other no room at all, such as a forced plateau."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.coverings.moments import least_order, moments
from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.rows import Functionals
from shapedsl.functionals.sites import hull, sites
from shapedsl.lowering.conditions import finite_conditions
from shapedsl.lowering.consequences import ExactLowerer
from shapedsl.lowering.quadrature import quadrature
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Requirement
from shapedsl.lowering.touching import named_grid, points_named_by, without_room
from shapedsl.lowering.treatment import Plan
from shapedsl.model.calendars import Calendars
from shapedsl.model.checked import CheckedModel
from shapedsl.model.dates import stretch_text
from shapedsl.model.forms import Aggregate
from shapedsl.model.formulas import Array, number, varies
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.spaces.interface import Spaces

_MOST_POINTS, _MOST_NODES = 500, 10_000
# Bounds that only meet at a point are very unlikely to meet at this fraction of a segment.
_INSIDE = 0.381966


@dataclass(frozen=True, eq=False)
class Plateau:
    """A box of a piece, on which its g must be zero."""

    piece: Piece
    lower: Array
    upper: Array
    calendars: Calendars

    def __str__(self) -> str:
        ends = zip(self.piece.axes, self.lower, self.upper, strict=True)
        dated = self.calendars.of_axes(self.piece.forms)
        where = " and ".join(stretch_text(axis.name, a, b, dated) for axis, a, b in ends)
        return f"`{self.piece.part.label}` is forced to be an equality for all {where}"

    def is_partial(self, problem: Problem) -> bool:
        """Whether the model reads its functions beyond it too."""
        read = sites(problem)
        for operand in self.piece.operands:
            corners = self.piece.place(operand, np.array([self.lower, self.upper]))
            low, high = hull(read[operand.function], corners.shape[1])
            if np.any(low < corners.min(axis=0)) or np.any(high > corners.max(axis=0)):
                return True
        return False


@dataclass(frozen=True, eq=False)
class _Suspect:
    """Rows that are nonnegative, one for each box. Where one must be zero, so is g on that box."""

    piece: Piece
    boxes: Cells
    rows: Functionals
    # For the nodes of a quadrature rule: all of them must be zero, for one box.
    is_joint: bool = False


def exact_integrals(scales: Scales, spaces: Spaces, plan: Plan) -> list[Requirement]:
    """The conditions once more, in antiderivatives, if they have any integral."""
    if not any(_integrals(scales.problem.model)):
        return []
    return finite_conditions(scales, spaces, plan, ExactLowerer)[0]


def find_plateau(
    requirements: Sequence[Requirement], pieces: Sequence[Piece], scales: Scales, spaces: Spaces
) -> Plateau | None:
    """g ≥ 0 vanishes between named points if its mean must, and on an integral if its nodes do."""
    # A spline can be flat there.
    pieces = [p for p in pieces if len(p.forms) == 1 and p.degrees(spaces) is None]
    lines = [piece for piece in pieces if len(piece.axes) == 1 and not piece.cuts]
    named = points_named_by(requirements, lines)
    rows = [r.rows for r in requirements if r.cone == "nonneg" and r.promised]
    probes: list[_Suspect] = []
    for piece in lines:
        (grid,) = named_grid(piece, named, _MOST_POINTS)
        probes += _on_segments(piece, Cells.grid([grid]))
        rows.append(at_points(piece, grid[:, None]))
    probes += _at_nodes(scales.problem.model, pieces, spaces)
    zeros = [r.rows for r in requirements if r.cone == "zero"]
    pinned = without_room(zeros, [*(probe.rows for probe in probes), *rows], scales)
    for probe, flat in zip(probes, pinned, strict=False):
        if probe.piece.part.relation != "==" and (flat.all() if probe.is_joint else flat.any()):
            first = int(flat.argmax())
            last = first + int(np.append(flat[first:], False).argmin()) - 1
            boxes = probe.boxes if probe.is_joint else probe.boxes[first : last + 1]
            lower, upper = boxes.lower.min(axis=0), boxes.upper.max(axis=0)
            return Plateau(probe.piece, lower, upper, scales.problem.model.calendars)
    return None


def _on_segments(piece: Piece, segments: Cells) -> Iterator[_Suspect]:
    if (degree := least_order(piece, 0)) is not None and not varies(piece.form.constant):
        for moment in moments(piece, 0, segments, degree):
            yield _Suspect(piece, segments, moment + number(piece.form.constant))
    yield _Suspect(piece, segments, at_points(piece, segments.nodes(np.array([[_INSIDE]]))[:, 0]))


def _at_nodes(model: CheckedModel, pieces: Sequence[Piece], spaces: Spaces) -> Iterator[_Suspect]:
    for integral, region in _integrals(model):
        points = quadrature(region, integral.body, spaces)[0]
        corners = np.array([box.corners() for box in region.boxes])
        for piece in pieces if points.count <= _MOST_NODES else ():
            if piece.axes == region.axes and set(piece.members) & set(integral.body.members()):
                nodes = np.column_stack([points.evaluate(axis) for axis in piece.axes])
                within = ((piece.lower <= nodes) & (nodes <= piece.upper)).all(axis=1)
                if len(nodes) and (within & piece.cuts.contain(nodes)).all():
                    boxes = Cells(corners[:, 0], corners[:, 1])
                    yield _Suspect(piece, boxes, at_points(piece, nodes), is_joint=True)


def _integrals(model: CheckedModel) -> Iterator[tuple[Aggregate, Region]]:
    """Those in the constraints, each once."""
    forms = (form for own in model.constraints for part in own.parts for form in part.forms)
    for atom in dict.fromkeys(atom for form in forms for atom in form.atoms()):
        if (
            isinstance(atom, Aggregate)
            and isinstance(atom.domain, Region)
            and atom.kind == "integral"
        ):
            yield atom, atom.domain
