"""The violation index C of a solution, by a rule that is finer than any the solve used."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from shapedsl.coverings.cuts import tiles
from shapedsl.coverings.pieces import Piece, pieces_of
from shapedsl.coverings.sampling import least_at
from shapedsl.functionals.cells import Cells, Nodes, edges_through, gauss_rule, lattice, scattered
from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import NormOf
from shapedsl.functionals.sites import Points, leaders
from shapedsl.lowering.coupling import norm_parts
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Origin
from shapedsl.model.checked import Constraint
from shapedsl.model.forms import Aggregate, Atom, Form, Nonlinear, Norm
from shapedsl.model.formulas import BINARY, ONE, UNARY, Array, Number, apply
from shapedsl.model.outcome import Violation
from shapedsl.model.regions import Box, Region
from shapedsl.spaces.interface import kinks
from shapedsl.spaces.iterate import Iterate

_MOST_NODES = 200_000
_DEEPEST, _DEEPEST_BY_A_CUT = 16, 4
_MOST_AXES_WITH_CELLS = 4


def violation(
    constraint: Constraint, iterate: Iterate, scales: Scales, tolerance: float
) -> Violation:
    """Failures within `tolerance` count towards C, but not towards the share violated."""
    measurer = _Measurer(iterate, scales)
    index = worst = failing = total = 0.0
    for part in constraint.parts:
        if part.is_finite:
            points = Points.of(scales.problem, part.domain)
            entries = np.stack([measurer.values(form, points) for form in part.forms], axis=-1)
            cone = MatrixCone(np.ones(part.size))
            values = cone.least(entries @ cone.packing.T)
            amounts = np.abs(values) if part.relation == "==" else np.maximum(-values, 0)
            found = [(amounts, np.ones(len(amounts)))]
        else:
            pieces = pieces_of(constraint, part, leaders(scales.problem.model))
            found = [measurer.shortfalls(piece) for piece in pieces]
        for amounts, weights in found:
            index += float(weights @ amounts)
            worst = max(worst, float(amounts.max(initial=0)))
            failing += float(weights @ (amounts > tolerance))
            total += float(weights.sum()) / (1 + (part.relation == "==" and not part.is_finite))
    return Violation(index, worst, failing / total if total else 0.0)


def quadrature_error(iterate: Iterate, scales: Scales) -> float:
    """How much the objective rises when its integrals with kinks in them get another rule."""
    measurer, once, change = _Measurer(iterate, scales), Points({}, 1), 0.0
    for objective in scales.problem.model.objectives:
        for atom, coefficient in objective.form.terms:
            if isinstance(atom, Aggregate) and isinstance(atom.domain, Region):
                names = {a.name for a in atom.body.atoms() if isinstance(a, Nonlinear)}
                if atom.kind == "integral" and names & {"abs", "max", "min"}:
                    parts = [replace(atom, domain=part) for part in _unevenly_parted(atom.domain)]
                    terms = ((atom, apply("neg", coefficient)), *((a, coefficient) for a in parts))
                    change += float(measurer.values(Form(terms), once)[0])
    return change


def _unevenly_parted(region: Region) -> Iterator[Region]:
    for tile in tiles(region):
        edges = tile.lower[0] + (tile.upper[0] - tile.lower[0]) * np.array([0, 0.236, 0.618, 1])
        for low, high in pairwise(edges):
            ends = ((low, *tile.lower[1:]), (high, *tile.upper[1:]))
            lower, upper = (tuple(Number(float(x)) for x in end) for end in ends)
            yield replace(region, boxes=(Box(lower, upper, tile.formulas),))


class _Measurer:
    """The values of forms, and the shortfalls of pieces, at one solution."""

    def __init__(self, iterate: Iterate, scales: Scales) -> None:
        self._iterate = iterate
        self._lowerer = ExpressionLowerer(scales, iterate.spaces, Origin(""))

    def values(self, form: Form, points: Points) -> Array:
        parts = (points.evaluate(c) * self._atom(atom, points) for atom, c in form.terms)
        return np.asarray(sum(parts, points.evaluate(form.constant)))

    def shortfalls(self, piece: Piece) -> tuple[Array, Array]:
        """max(0, −g) at some nodes, and their weights. Cells are halved around each root of g."""
        scalars = dict(self._iterate.scalars)
        for atom, _ in piece.scalars:
            scalars[atom] = np.atleast_1d(self._atom(atom, Points({}, 1)))
        iterate, axes = replace(self._iterate, scalars=scalars), len(piece.axes)
        cone = MatrixCone(np.ones(piece.part.size))

        def amounts_at(points: Array) -> Array:
            return np.maximum(-least_at(piece, cone, points, iterate), 0)

        if not axes:
            return amounts_at(np.zeros((1, 0))), np.zeros(1)
        if axes > _MOST_AXES_WITH_CELLS:
            size = piece.upper - piece.lower
            points = piece.lower + scattered(_MOST_NODES // 4, axes) * size
            weights = np.full(len(points), size.prod() * piece.depth / len(points))
            return amounts_at(points[inside := piece.cuts.contain(points)]), weights[inside]
        per_axis = 4 if axes == 1 else 2
        inner, shares = gauss_rule(per_axis, axes)
        fractions = np.vstack([inner, lattice(2, axes)])
        shares = np.append(shares, np.zeros(2**axes))
        cells, found = self._first_cells(piece, len(shares)), []
        for depth in range(_DEEPEST):
            cells = cells[piece.cuts.meet(cells)]
            nodes = Nodes.shared(cells.nodes(fractions))
            values = least_at(piece, cone, nodes.points, iterate)[nodes.index]
            # A dip can hide between nodes wherever g is small beside its own variation.
            unsure = np.abs(values).min(axis=1) < np.ptp(values, axis=1)
            crossed = piece.cuts.cross(cells)
            unsure |= crossed & (values.min(axis=1) < 0) & (depth < _DEEPEST_BY_A_CUT)
            unsure &= cells.can_split.all(axis=1)
            if depth == _DEEPEST - 1 or unsure.sum() * 2**axes * len(shares) > _MOST_NODES:
                unsure[:] = False
            whole = ~unsure & ~crossed
            weights = np.outer(cells.volumes[whole], shares).ravel()
            found.append((np.maximum(-values[whole], 0).ravel(), weights))
            if (crossed & ~unsure).any():
                points, weights, _ = piece.cuts.rule(cells[crossed & ~unsure], per_axis)
                found.append((amounts_at(points), weights))
            cells = cells[unsure].halved(np.ones((int(unsure.sum()), axes), bool))
            if not len(cells):
                break
        amounts, weights = (np.concatenate(part) for part in zip(*found, strict=True))
        return amounts, weights * piece.depth

    def _first_cells(self, piece: Piece, nodes: int) -> Cells:
        spaces, axes = self._iterate.spaces, len(piece.axes)
        most = max(2, int((_MOST_NODES / 4 / nodes) ** (1 / axes)))
        spans = (piece.upper - piece.lower) / piece.length_scales(spaces)
        counts = np.clip(np.ceil(16 * spans), min(most, 128 if axes == 1 else 16), most).astype(int)
        breaks = [piece.locate(axis, kinks(spaces)) for axis in range(axes)]
        ends = zip(piece.lower, piece.upper, counts, breaks, strict=True)
        return Cells.grid([edges_through(*axis) for axis in ends])

    def _atom(self, atom: Atom, points: Points) -> Array:
        if isinstance(atom, Norm):
            parts = norm_parts(self._lowerer.model, atom.members)
            norms = [self._iterate.scalar(NormOf(part)) for part in parts]
            return np.asarray(np.linalg.norm(norms))
        if isinstance(atom, Aggregate) and atom.is_per_row:
            inner, pool = self._lowerer.pool(atom, points)
            return np.asarray(pool.of(self.values(atom.body, inner)))
        if isinstance(atom, Aggregate):
            inner, weights = self._lowerer.weighted_points(atom)
            body = self.values(atom.body, inner)
            extremes = {"min": body.min(), "max": body.max()}
            return np.asarray(extremes.get(atom.kind, weights @ body))
        if not isinstance(atom, Nonlinear):
            return self._iterate.values(self._lowerer.lower(Form(((atom, ONE),)), points))
        operands = [self.values(operand, points) for operand in atom.operands]
        with np.errstate(all="ignore"):
            if atom.exponent is not None:
                base = np.abs(operands[0]) if atom.exponent > 1 else np.maximum(operands[0], 0)
                return np.asarray(base**atom.exponent)
            if atom.name in BINARY:
                return np.asarray(reduce(BINARY[atom.name], operands))
            return np.asarray(
                UNARY[atom.name](np.maximum(operands[0], 0) if atom.name == "log" else operands[0])
            )
