"""Rows that every function obeying the constraints meets, whatever its space.

Values and slopes at finitely many points are independent, so `f increasing; f(0) == 1; f(1) == 0`
has sampled solutions. Integrating g ≥ 0 by parts against Bernstein polynomials ties them together.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from shapedsl.coverings.cuts import tiles
from shapedsl.coverings.moments import least_order, moments
from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points
from shapedsl.enclosures import Interval, enclose
from shapedsl.functionals.cells import Cells, tensor
from shapedsl.functionals.rows import Auxiliary, Functionals, Slot, Term, diagonal
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import AFFINE, ExpressionLowerer
from shapedsl.lowering.scales import Scales
from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import Argument, Array, Number, number, varies
from shapedsl.model.regions import Region, Windows
from shapedsl.program.cone_program import Sparse
from shapedsl.program.matrix import Matrix

_SUBCELLS = 32


class ExactLowerer(ExpressionLowerer):
    """A lowerer that takes an integral by antiderivatives or leaves it free, and uses no rule."""

    def _pooled(self, aggregate: Aggregate, points: Points) -> tuple[Functionals, int]:
        if not isinstance(windows := aggregate.domain, Windows):
            return super()._pooled(aggregate, points)
        lower, upper = (points.evaluate(end[0]) for end in (windows.box.lower, windows.box.upper))
        found = _by_antiderivatives(aggregate.body, windows.axes, lower, upper)
        sizes = np.full(points.count, self._scales.of_slot(aggregate)[0])
        return Functionals.of(Auxiliary(sizes)) if found is None else found, AFFINE

    def _aggregate(self, aggregate: Aggregate) -> tuple[Functionals, int]:
        region, body = aggregate.domain, aggregate.body
        if aggregate.kind != "integral" or not isinstance(region, Region):
            return super()._aggregate(aggregate)
        if not any(box.cuts for box in region.boxes):
            lower, upper = (
                np.array([(own.lower[0], own.upper[0]) for own in tiles(region)]).reshape(-1, 2).T
            )
            if (found := _by_antiderivatives(body, region.axes, lower, upper)) is not None:
                return found.mixed(np.ones((1, len(lower)))), AFFINE
        return Functionals.of(Auxiliary(self._scales.of_slot(aggregate))), AFFINE


def _by_antiderivatives(
    body: Form, axes: tuple[Argument, ...], lower: Array, upper: Array
) -> Functionals | None:
    """Its integral between each pair of limits, if it is a plain sum along one axis."""
    if varies(body.constant):
        return None
    terms = []
    for atom, factor in body.terms:
        if not (
            isinstance(atom, Evaluation)
            and atom.point == axes[:1] == axes
            and isinstance(factor, Number)
        ):
            return None
        for end, sign in ((lower, -1), (upper, 1)):
            weights = diagonal(np.full(len(end), sign * factor.value))
            terms.append(Term(atom.member, (atom.order[0] - 1,), end[:, None], weights))
    return Functionals((upper - lower) * number(body.constant), tuple(terms))


def consequences(piece: Piece, grid: list[Array], least_degree: int = 0) -> list[Functionals]:
    """Nonnegative rows: a scalar g on a grid, and its moments along each of the grid's lines."""
    points = tensor(grid)
    rows = [at_points(piece, points[piece.cuts.contain(points)])]
    for axis in range(len(piece.axes)):
        if (degree := least_order(piece, axis)) is not None:
            starts = [places[:-1] if j == axis else places for j, places in enumerate(grid)]
            ends = [places[1:] if j == axis else places for j, places in enumerate(grid)]
            segments = Cells(tensor(starts), tensor(ends))
            segments = segments[~piece.cuts.cross(segments)]
            known = _largest_constant(piece, segments)
            degree = max(degree, least_degree)
            rows += [moment + known for moment in moments(piece, axis, segments, degree)]
    return rows


def _largest_constant(piece: Piece, segments: Cells) -> Array:
    steps = np.linspace(0, 1, _SUBCELLS + 1)[:, None]
    lower, upper = segments.nodes(steps[:-1]), segments.nodes(steps[1:])
    boxes = {axis: Interval(lower[..., j], upper[..., j]) for j, axis in enumerate(piece.axes)}
    largest = enclose(piece.form.constant, boxes).upper
    return np.asarray(np.broadcast_to(largest, lower.shape[:2]).max(axis=1))


def free_rows(blocks: Sequence[Functionals], scales: Scales) -> tuple[Sparse, Array]:
    """Rows over any function at all: each value and derivative at a point is its own unknown.

    They come as (matrix, offset), with unknowns in natural sizes and rows of norm one.
    """
    columns: dict[object, int] = {}
    entries: list[tuple[Array, Array, Array]] = [(np.zeros(0), np.zeros(0), np.zeros(0))]
    start = 0
    for rows in blocks:
        parts: list[tuple[Sparse, list[object], Array]] = []
        for term in rows.terms:
            checkpoint()
            keys: list[object] = [(term.member, term.order, *p) for p in term.points.tolist()]
            size = scales.of_derivative(term.member.function, term.order)
            sizes = np.full(len(keys), size)
            if (shares := scales.outputs.get(term.member.function)) is not None:
                sizes *= shares[term.points[:, 1].astype(int)]
            parts.append((term.weights, keys, sizes))
        slot: Slot
        for slot, weights in rows.slots.items():
            sizes = scales.of_slot(slot)
            parts.append((weights, [(slot, i) for i in range(len(sizes))], sizes))
        for weights, keys, sizes in parts:
            places = np.array([columns.setdefault(key, len(columns)) for key in keys])
            listed = sparse.coo_array(weights)
            entries.append(
                (listed.data * sizes[listed.col], listed.row + start, places[listed.col])
            )
        start += len(rows)
    data, row, column = (np.concatenate(part) for part in zip(*entries, strict=True))
    shape = start, max(1, len(columns))
    matrix = sparse.csr_array((data, (row.astype(int), column.astype(int))), shape=shape)
    offset = np.concatenate([np.zeros(0), *(rows.offset for rows in blocks)])
    norms = Matrix.of(matrix).row_norms()
    norms = np.where(norms > 0, norms, np.where(offset != 0, np.abs(offset), 1))
    return sparse.csr_array(sparse.diags_array(1 / norms) @ matrix), offset / norms
