"""A piece's values and derivatives at some nodes, as rows."""

from collections.abc import Callable, Sequence
from math import comb

import numpy as np
from scipy import sparse

from shapedsl.coverings.coefficients import exact
from shapedsl.coverings.pieces import Piece
from shapedsl.functionals.cells import Cells, Nodes, lattice
from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import Functionals, Slot, Term, picking
from shapedsl.model.formulas import Array, Formula
from shapedsl.program.cone_program import Sparse
from shapedsl.spaces.iterate import Iterate


def jets(
    piece: Piece,
    nodes: Nodes,
    orders: Sequence[int],
    jets_of: Callable[[Formula], Array],
    constant_jets: Array,
    sides: Array | None = None,
) -> Functionals:
    """A scalar piece's derivatives of these orders: cell by cell, and within that node by node.

    Derivatives run along the first axis, from the side of each distinct node's point in `sides`.
    `jets_of` gives a coefficient's own derivatives from the 0th, as (cells, nodes, k).
    """
    columns, terms = nodes.index.ravel().repeat(len(orders)), []
    for operand in piece.operands:
        points = piece.place(operand, nodes.points)
        side = None if sides is None else piece.place(operand, sides)
        feed = operand.fed_by(piece.axes[0]) if max(orders) else None
        for coefficient, order in operand.operator:
            own = jets_of(coefficient)
            for k in range(max(orders) + 1 if feed else 1):
                # Leibniz's rule: the function takes k derivatives, and the coefficient the rest.
                shares = own[..., [max(j - k, 0) for j in orders]] * [comb(j, k) for j in orders]
                shares = shares.ravel() * (feed[1] ** k if feed else 1)
                raised = operand.raised(order, piece.axes[0], k) if k else order
                for member, factor in operand.combination:
                    weights = picking(factor * shares, columns, len(nodes.points))
                    terms.append(Term(member, raised, points, weights, side))
    slots: dict[Slot, Sparse] = {
        scalar: sparse.csr_array(jets_of(coefficient)[..., orders].reshape(-1, 1))
        for scalar, coefficient in piece.scalars
    }
    return Functionals(constant_jets[..., orders].ravel(), tuple(terms), slots)


def at_points(
    piece: Piece, points: Array, derivative: int = 0, sides: Array | None = None
) -> Functionals:
    """A scalar g, or a derivative of it along the first axis, at each point."""
    inward = (points if sides is None else sides)[:, None]
    if sides is None and piece.is_sided:
        sides = np.nextafter(points, (piece.lower + piece.upper) / 2)

    def jets_of(formula: Formula) -> Array:
        return exact(piece, formula, points[:, None], derivative + 1, inward)

    nodes = Nodes(points, np.arange(len(points))[:, None])
    return jets(piece, nodes, [derivative], jets_of, jets_of(piece.form.constant), sides)


def cones_at(piece: Piece, cone: MatrixCone, points: Array) -> Functionals:
    return cone.rows([at_points(entry, points) for entry in piece.entries])


def least_at(piece: Piece, cone: MatrixCone, points: Array, iterate: Iterate) -> Array:
    """An iterate's g at each point; for a matrix, its least eigenvalue."""
    entries = iterate.all_values([at_points(entry, points) for entry in piece.entries])
    return cone.least(np.stack(entries, axis=-1) @ cone.packing.T)


def sample(piece: Piece, cone: MatrixCone, cells: Cells, iterate: Iterate) -> tuple[Array, Array]:
    """Points spread over each cell, as (cells, points, axes), and an iterate's g at them.

    It is infinite at those that could not be brought inside the cuts.
    """
    axes = len(piece.axes)
    spread = cells.nodes(lattice({1: 9, 2: 5}.get(axes, 3), axes))
    points = piece.cuts.pulled_inside(spread, cells)
    nodes = Nodes.shared(points) if axes > 1 else Nodes.apart(points)
    values = least_at(piece, cone, nodes.points, iterate)[nodes.index]
    return points, np.where(piece.cuts.contain(points), values, np.inf) if piece.cuts else values
