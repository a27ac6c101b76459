"""Weighted means of g along segments, as rows. A derivative of order −1 is an antiderivative."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse

from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points
from shapedsl.functionals.cells import Cells, by_parts, gauss_rule
from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ZERO, Array, number, varies


def least_order(piece: Piece, axis: int) -> int | None:
    """The fewest derivatives that g takes along an axis; None where parts cannot integrate it."""
    if any(varies(coefficient) for _, coefficient in piece.form.terms):
        return None
    feeds = ((op, op.fed_by(piece.axes[axis])) for op in piece.operands)
    orders = (order[feed[0]] for op, feed in feeds if feed for _, order in op.operator)
    return min(orders, default=None)


def has_exact_means(piece: Piece) -> bool:
    plain = len(piece.axes) == len(piece.forms) == 1 and not piece.cuts
    return plain and bool(least_order(piece, 0))


def means(piece: Piece, cone: MatrixCone, cells: Cells) -> tuple[Functionals, Array]:
    """The mean of g on what the cuts leave of each cell, and that part's volume.

    It is taken by parts where that is possible, else by a Gauss rule.
    """
    axes = len(piece.axes)
    if has_exact_means(piece):
        fractions, shares = gauss_rule(5, axes)
        constant = piece.evaluate(piece.form.constant, cells.nodes(fractions)) @ shares
        return moments(piece, 0, cells, degree=0)[0] + constant, cells.volumes
    nodes, weights, owners = piece.cuts.rule(cells, 5 if axes == 1 else 3)
    volumes = np.bincount(owners, weights, len(cells)).astype(float)
    entries = weights / volumes[owners], (owners, np.arange(len(nodes)))
    averaging = sparse.csr_array(entries, shape=(len(cells), len(nodes)))
    return cone.rows([at_points(e, nodes).mixed(averaging) for e in piece.entries]), volumes


def hat_means(piece: Piece, cells: Cells, nodes: int) -> Functionals:
    """By a Gauss rule, g's mean under the hat function at each edge of these cells of one axis."""
    fractions, shares = gauss_rule(nodes, 1)
    edges, rise = np.union1d(cells.lower, cells.upper), fractions[:, 0]
    owners = np.searchsorted(edges, np.concatenate([cells.lower, cells.upper])[:, 0])
    weights = np.vstack([cells.widths * shares * (1 - rise), cells.widths * shares * rise])
    weights /= np.bincount(owners, weights.sum(axis=1))[owners, None]
    places = owners.repeat(nodes), np.tile(np.arange(len(cells) * nodes), 2)
    averaging = sparse.csr_array((weights.ravel(), places))
    return at_points(piece, cells.nodes(fractions).reshape(-1, 1)).mixed(averaging)


def moments(piece: Piece, axis: int, segments: Cells, degree: int) -> list[Functionals]:
    """The means of g less its known part, weighted by each Bernstein polynomial of a degree.

    Integrating by parts leaves only end values; past `least_order`, those of antiderivatives.
    """
    running, widths = piece.axes[axis], segments.widths[:, axis]
    moving = [(op, feed) for op in piece.operands if (feed := op.fed_by(running))]
    moved = {(member, op.point) for op, _ in moving for member, _ in op.combination}
    still = tuple(
        (atom, coefficient)
        for atom, coefficient in piece.form.terms
        if not (isinstance(atom, Evaluation) and (atom.member, atom.point) in moved)
    )
    level = at_points(replace(piece, forms=(Form(still, ZERO),)), segments.lower)
    rows = []
    for i in range(degree + 1):
        terms = []
        for k, boundary, end in by_parts(i, degree, segments):
            for op, feed in moving:
                for (coefficient, order), (member, share) in product(op.operator, op.combination):
                    factor = boundary * share * number(coefficient) / (feed[1] * widths) ** (k + 1)
                    lowered = op.raised(order, running, -k - 1)
                    terms.append(Term(member, lowered, piece.place(op, end), diagonal(factor)))
        rows.append(level + Functionals(np.zeros(len(segments)), tuple(terms)))
    return rows
