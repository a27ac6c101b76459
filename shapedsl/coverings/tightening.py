"""A tightening: cones on each cell which imply that a piece holds on all of the cell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shapedsl.coverings.coefficients import localize
from shapedsl.coverings.margins import Margins, ball_bound, derivative_bound, replacement_bound
from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points, jets
from shapedsl.coverings.schemes import Pins, Scheme, Stencil
from shapedsl.functionals.cells import Cells, Nodes
from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import Functionals, Magnitude, Slot
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Array, apply
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.spaces.interface import Spaces
from shapedsl.spaces.iterate import Iterate

_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class _Entry:
    """One entry's samples, and margins on its rows as (cells, rows)."""

    samples: Functionals
    margins: Margins


@dataclass(frozen=True, eq=False)
class Tightening:
    """Cones that imply a piece, cell by cell. They stay in factors: most never reach a solver.

    Where a cut c crosses a cell, the cones are those of g − μ·c for some μ ≥ 0. That is at most g
    inside the region, and lets g fall outside it. `allowed` has the rows of −c, as
    (cuts, cells, rows), and `lifts` their sum under the present μ.
    """

    cells: Cells
    cone: MatrixCone
    stencil: Stencil
    entries: tuple[_Entry, ...]
    allowed: Array
    lifts: Array

    def __len__(self) -> int:
        return self.lifts.size

    @property
    def margins(self) -> Margins:
        """The largest η on each cell."""
        keys = dict.fromkeys(key for entry in self.entries for key in entry.margins)
        return {key: self._etas(key).max(axis=(1, 2), initial=0) for key in keys}

    @cached_property
    def places(self) -> Array:
        """Where each cone stands."""
        return self.cells.nodes(self.stencil.fractions).reshape(len(self), -1)

    def coefficients(self, iterate: Iterate) -> Array:
        """An iterate's packed cones before any margin or lift, as (cells, rows, width)."""
        samples = iterate.all_values([entry.samples for entry in self.entries])
        return np.stack([_mixed(self.stencil, s) for s in samples], axis=-1) @ self.cone.packing.T

    def deductions(self, iterate: Iterate) -> Array:
        """What the margins take from `coefficients`."""
        sizes = np.zeros((*self.lifts.shape, self.cone.width))
        if not any(entry.margins for entry in self.entries):
            return sizes
        for e, entry in enumerate(self.entries):
            for key, eta in entry.margins.items():
                sizes[..., e] += eta * (iterate.scalar(key)[0] if key else 1.0)
        return sizes @ self.cone.dominating.T

    def least(self, iterate: Iterate) -> Array:
        """How far inside each cone an iterate is, as (cells, rows)."""
        return self.cone.least(self.coefficients(iterate) - self.deductions(iterate)) + self.lifts

    def lifted(self, least: Array) -> Tightening:
        """With the μ that do most for the lowest of these values on each cell."""
        values = least - self.lifts
        lifts = np.zeros_like(self.allowed)
        for k in list(range(len(lifts))) * min(len(lifts), 3):
            crossed = np.flatnonzero(self.allowed[k].min(axis=1) < 0)
            others = (values + lifts.sum(axis=0) - lifts[k])[crossed]
            lifts[k, crossed] = _best_lift(others, self.allowed[k, crossed])
        return replace(self, lifts=lifts.sum(axis=0))

    def rows(self, chosen: Indices | None = None) -> Functionals:
        """The packed rows of some cones, or of all."""
        chosen = np.arange(len(self)) if chosen is None else chosen
        mix = _mixing(self.stencil, chosen)
        entries = [entry.samples.mixed(mix) for entry in self.entries]
        if len(chosen) < len(self):
            entries = [entry.trimmed() for entry in entries]
        offset = np.outer(self.lifts.ravel()[chosen], self.cone.identity).ravel()
        slots: dict[Slot, Sparse] = {}
        for key in self.margins:
            etas = self._etas(key).reshape(len(self), -1)[chosen]
            deducted = (etas @ self.cone.dominating.T).ravel()
            if key is None:
                offset -= deducted
            else:
                slots[key] = sparse.csr_array(-deducted[:, None])
        return self.cone.rows(entries) + Functionals(offset, slots=slots)

    def _etas(self, key: Magnitude | None) -> Array:
        nothing = np.zeros_like(self.lifts)
        return np.stack([entry.margins.get(key, nothing) for entry in self.entries], axis=-1)


def tighten(
    piece: Piece, cone: MatrixCone, scheme: Scheme, cells: Cells, spaces: Spaces, pins: Pins
) -> Tightening:
    stencil = scheme.stencil(cells)
    entries = tuple(
        _entry(entry, cells, stencil, spaces, pins, bool(on_diagonal))
        for entry, on_diagonal in zip(piece.entries, cone.on_diagonal, strict=True)
    )
    lifts = np.zeros((len(cells), len(stencil.fractions)))
    allowed = np.zeros((len(piece.cuts), *lifts.shape))
    for k, formula in enumerate(piece.cut_formulas):
        negated = replace(piece, forms=(Form((), apply("neg", formula)),))
        entry = _entry(negated, cells, stencil, spaces, {}, True)
        allowed[k] = _mixed(stencil, entry.samples.offset) - entry.margins.get(None, 0)
        allowed[k, ~piece.cuts.cross(cells, slice(k, k + 1))] = 0
        # A pinned point has no room to give.
        for point in np.array(list(pins)):
            if piece.cuts.values(point)[k] > 0:
                allowed[k, ((cells.lower <= point) & (point <= cells.upper)).all(axis=1)] = 0
    return Tightening(cells, cone, stencil, entries, allowed, lifts)


def _entry(
    piece: Piece, cells: Cells, stencil: Stencil, spaces: Spaces, pins: Pins, one_sided: bool
) -> _Entry:
    """Off a matrix's diagonal an error of either sign counts, so that is not `one_sided`."""
    nodes, count, order = stencil.nodes.by_cell, stencil.jet_count, stencil.order
    is_apart = count > 1 or piece.is_sided or piece.jumps(spaces)
    sides = cells.middles.repeat(nodes.shape[1], axis=0) if is_apart else None
    if order is None:
        return _Entry(at_points(piece, stencil.nodes.points, sides=sides), {})
    formulas = {c for operand in piece.operands for c, _ in operand.operator}
    formulas |= {c for _, c in piece.scalars}
    coefficients = {c: localize(piece, c, cells, nodes, count, order) for c in formulas}
    constant = localize(piece, piece.form.constant, cells, nodes, count, order, below=one_sided)

    even = replacement_bound(piece, cells, spaces, coefficients)
    even[None] += constant.radius
    if not order:
        for key, eta in ball_bound(piece, cells, spaces, coefficients).items():
            even[key] += eta
    margins = {key: np.outer(eta, np.ones(len(stencil.fractions))) for key, eta in even.items()}
    for axis, error in enumerate(stencil.errors):
        bounds = derivative_bound(piece, cells, spaces, coefficients, axis, order)
        bounds[None] = constant.bounds[axis, order]
        for key, bound in bounds.items():
            margins[key] = margins.get(key, 0) + bound[:, None] * error

    read = Nodes.apart(nodes) if is_apart else stencil.nodes
    samples = jets(piece, read, range(count), lambda c: coefficients[c].jets, constant.jets, sides)
    if pins and order:
        # What is pinned is zero by an equality: leaving it out keeps its rounding out of the rows.
        pinned = np.zeros(constant.jets.shape, bool)
        for point, depth in pins.items():
            pinned[(nodes == point).all(axis=2), :depth] = True
        for coefficient in coefficients.values():
            pinned[~coefficient.smooth] = False
        pinned[~constant.smooth, :, 1:] = False
        lowered = np.zeros(pinned.shape)
        lowered[..., 0] = constant.jets[..., 0] - piece.evaluate(piece.form.constant, nodes)
        samples = samples.scaled(1.0 - pinned.ravel()) + np.where(pinned, lowered, 0).ravel()
    return _Entry(samples, {key: eta for key, eta in margins.items() if eta.any()})


def _mixed(stencil: Stencil, samples: Array) -> Array:
    """Samples as rows, one axis at a time."""
    count = len(stencil.factors[0])
    for factor in stencil.factors:
        samples = (factor @ samples.reshape(count, factor.shape[2], -1)).transpose(0, 2, 1)
    return samples.reshape(count, -1)


def _mixing(stencil: Stencil, chosen: Indices) -> Sparse:
    """The matrix from all the samples to some of the rows."""
    shape = [len(stencil.factors[0]), *(factor.shape[1] for factor in stencil.factors)]
    cells, *rows = np.unravel_index(chosen, shape)
    weights = np.ones((len(chosen), 1))
    for factor, row in zip(stencil.factors, rows, strict=True):
        width = weights.shape[1] * factor.shape[2]
        weights = (weights[:, :, None] * factor[cells, row][:, None]).reshape(-1, width)
    which, within = np.nonzero(weights)
    parts = weights[which, within], cells[which] * weights.shape[1] + within
    ends = np.searchsorted(which, np.arange(len(chosen) + 1))
    return sparse.csr_array((*parts, ends), shape=(len(chosen), shape[0] * weights.shape[1]))


def _best_lift(values: Array, rows: Array) -> Array:
    """μ·rows, for the μ ≥ 0 at which each cell's least of values + μ·rows is greatest."""
    low, high = np.zeros(len(rows)), np.ptp(values, axis=1) / -rows.min(axis=1)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        lowest = (values + middle[:, None] * rows).argmin(axis=1)
        rising = rows[np.arange(len(rows)), lowest] > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    return np.asarray(low[:, None] * rows)
