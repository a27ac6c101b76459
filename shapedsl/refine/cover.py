"""The cells that tighten one piece, as refinement changes them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapedsl.coverings.moments import hat_means, means
from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import at_points, cones_at, sample
from shapedsl.coverings.schemes import Ball, Bernstein, Lobatto, Pins, Scheme, choose_scheme
from shapedsl.coverings.tightening import Tightening, tighten
from shapedsl.functionals.arrays import chunks
from shapedsl.functionals.cells import LINE_NODES, Cells, edges_through, scattered
from shapedsl.functionals.rows import Functionals
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Origin, Requirement
from shapedsl.lowering.treatment import Treatment
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options, bad_option
from shapedsl.program.cone_program import Mask
from shapedsl.refine.relaxation import (
    PointRelaxation,
    Relaxation,
    can_bulge,
    first_relaxation,
    lattice_points,
)
from shapedsl.refine.spans import SpanRelaxation, is_meshed
from shapedsl.spaces.interface import Spaces, kinks
from shapedsl.spaces.iterate import Iterate

_MOST_FIRST_CELLS = 256
_MOST_SAMPLED = 1024
_DEEPEST_SPLIT = 40
# An early iterate can be far from the solution, and ask for cells that no later one needs.
_FASTEST_GROWTH = 6


@dataclass(frozen=True)
class ErrorBudget:
    """A cover's budget: how much of g it may give away on a cell that binds, and its most cells.

    For a softened piece, `index` is how much of C it may overstate in all.
    """

    value: float
    index: float
    cells: int

    @property
    def spare(self) -> float:
        """How far inside its cones a working set aims, so that their neighbours need not join."""
        return self.value / 8


class Cover:
    """The cells that tighten one piece, and the points that relax it.

    `natural` is the size that g would have if nothing in it cancelled.
    """

    def __init__(
        self,
        piece: Piece,
        treatment: Treatment,
        pins: Pins,
        scales: Scales,
        spaces: Spaces,
        options: Options,
    ) -> None:
        self.piece, self.treatment, self.pins = piece, treatment, pins
        self.origin = Origin.of(piece.constraint, piece.part)
        self.is_fixed = options.cells is not None
        self.scheme: Scheme = (
            Ball() if options.tightening == "ball" else choose_scheme(piece, spaces, pins)
        )
        for space in (spaces[operand.function] for operand in piece.operands):
            if self.scheme == Ball() and not space.has_modulus:
                raise bad_option(f"balls cannot tighten a {space.noun}", "leave `tightening` out")
        if treatment == "soft" and self.scheme == Lobatto(3):
            self.scheme = Lobatto(2)  # Every broken row has a slack, and the cells end up small.
        self._lengths = piece.length_scales(spaces)
        self._knots = _knots(piece, spaces)
        natural = self._grid(_natural_counts(piece, spaces))
        entries = [at_points(entry, natural.middles) for entry in piece.entries]
        self.cone = scales.cone_of(entries, balanced=treatment != "soft")
        self.natural = float(np.median(scales.of_cones(self.cone.rows(entries), self.cone)))
        self.cells = self._grid(_fixed_counts(piece, options)) if self.is_fixed else natural
        self.spans: SpanRelaxation | None = None
        self.relaxation: Relaxation
        if piece.jumps(spaces) or (treatment != "sampled" and is_meshed(piece, spaces)):
            self.spans = SpanRelaxation(piece, self.cone, spaces, pins, treatment == "soft")
            self.relaxation = self.spans
        elif treatment == "sampled":
            self.relaxation = PointRelaxation(piece, self.cone, self._sampled_points(), pins)
        else:
            self.relaxation = first_relaxation(piece, self.cone, natural, self.scheme, spaces, pins)
        # A cheap control lets a state bulge between any points, but not on average.
        self._has_hats = treatment == "hard" and not self.spans and can_bulge(piece, spaces)
        self._latest: tuple[Spaces, Tightening] | None = None
        self.follow_kinks(spaces)

    @property
    def rows_per_cell(self) -> int:
        return self.scheme.rows_per_cell(len(self.piece.axes))

    @property
    def is_exact(self) -> bool:
        """Whether its rows are g's own values, which no split could improve on."""
        is_straight = isinstance(self.scheme, Bernstein) and max(self.scheme.degrees) <= 1
        return is_straight and self.treatment == "hard" and not self.piece.cuts

    def tightening(self, spaces: Spaces, cells: Cells | None = None) -> Tightening:
        """On these cells, or on its own. The latest is kept."""
        cells, latest = self.cells if cells is None else cells, self._latest
        if latest is None or latest[0] is not spaces or latest[1].cells is not cells:
            latest = spaces, tighten(self.piece, self.cone, self.scheme, cells, spaces, self.pins)
        self._latest = latest
        return latest[1]

    def fitted_to(self, tightening: Tightening, least: Array) -> Tightening:
        """With the cuts' lifts that suit these values. They would not lower a softened C."""
        return tightening.lifted(least) if self.treatment == "hard" else tightening

    def relaxed_rows(self) -> tuple[Functionals, Array | None]:
        """For a softened piece, the cells' means and volumes: by convexity they understate C."""
        if self._has_hats:
            hats = hat_means(self.piece, self.cells, LINE_NODES)
            return Functionals.stack([self.relaxation.rows(), hats]), None
        if self.treatment != "soft":
            return self.relaxation.rows(), None
        if self.spans:
            return self.spans.rows(), self.spans.masses * self.piece.depth
        rows, volumes = means(self.piece, self.cone, self.cells)
        # The rule is only roughly right on a cell that a cut crosses, and must not overstate it.
        return rows, volumes * self.piece.depth * np.where(
            self.piece.cuts.cross(self.cells), 0.98, 1
        )

    @property
    def places(self) -> Array:
        """Where each relaxed cone stands."""
        if self._has_hats:
            edges = np.union1d(self.cells.lower, self.cells.upper)
            return np.vstack([self.relaxation.places, edges[:, None]])
        by_cells = self.treatment == "soft" and not self.spans
        return self.cells.middles if by_cells else self.relaxation.places

    def closing_rows(self) -> list[Requirement]:
        """Cells reach the upper end from the left, where a g that jumps has another value."""
        if not (self.spans and self.spans.jumps and self.treatment == "hard"):
            return []
        rows = cones_at(self.piece, self.cone, self.piece.upper[None])
        return [Requirement.inequality(self.cone, rows, self.origin)]

    def cut_at(self, points: Mapping[str, Array]) -> None:
        """Make corners of pinned points of its splines, since only there can g touch zero."""
        piece, cells = self.piece, self.cells
        for operand in (own for own in piece.operands if own.point == piece.axes):
            for point in points.get(operand.function, ()):
                holds = ((cells.lower <= point) & (point <= cells.upper)).all(axis=1)
                inside = holds[:, None] & (cells.lower < point) & (point < cells.upper)
                cells = cells.halved(inside & cells.can_split, point)
        if len(cells) > len(self.cells):
            self.cells = self._within_cuts(Cells.join([cells]))

    def follow_kinks(self, spaces: Spaces) -> None:
        """g must be analytic inside each cell, so breakpoints become edges."""
        if self.spans:
            self.spans.follow(spaces)
        if len(self.piece.axes) == 1 and not isinstance(self.scheme, Ball | Bernstein):
            edges = np.union1d(self.cells.lower, self.cells.upper)
            edges = np.union1d(edges, self.piece.locate(0, kinks(spaces)))
            self.cells = self._within_cuts(Cells.grid([edges]))

    def refine(self, iterate: Iterate, budget: ErrorBudget) -> bool:
        """Split the cells whose rows would hold this iterate back by more than their budget."""
        if self.is_fixed or self.is_exact:
            return False
        settled, open_cells, before = [], self.cells, len(self.cells)
        count, most = before, min(budget.cells, _FASTEST_GROWTH * max(before, 64))
        for _ in range(_DEEPEST_SPLIT):
            runs = [*chunks(len(open_cells), 4 * self.rows_per_cell * self.cone.width)]
            parts = [open_cells[run] for run in runs] if runs[1:] else [open_cells]
            judged = [self._judge(iterate, own, budget) for own in parts]
            excess, axes = (np.concatenate(part) for part in zip(*judged, strict=True))
            axes &= (excess > 1)[:, None]
            if not axes.any():
                settled.append(open_cells)
                open_cells = open_cells[:0]
                break
            worst_first = np.argsort(-excess)
            added = np.cumsum(2 ** axes.sum(axis=1)[worst_first] - 1)
            axes[worst_first[count + added > most]] = False
            split = axes.sum(axis=1) > 0
            settled.append(open_cells[~split])
            open_cells = self._within_cuts(open_cells[split].halved(axes[split]))
            count += len(open_cells) - int(split.sum())
            if not len(open_cells):
                break
        if len(settled[0]) == before or not count:
            return False
        self.cells = Cells.join([*settled, open_cells])
        return True

    def split_all(self, most: int) -> bool:
        """Split the widest cells, for when no solution says where to."""
        reach = (self.cells.widths / (self.piece.upper - self.piece.lower)).max(axis=1)
        relative = self._relative_widths(self.cells)
        axes = (relative > 0.7) & self.cells.can_split & (reach > reach.max() / 3)[:, None]
        halves = self._within_cuts(self.cells.halved(axes))
        if self.is_fixed or not len(self.cells) < len(halves) <= most:
            return False
        self.cells = Cells.join([halves])
        return True

    def _judge(self, iterate: Iterate, cells: Cells, budget: ErrorBudget) -> tuple[Array, Mask]:
        """What each cell gives away, as a multiple of what it may, and the axes to blame."""
        tightening = self.tightening(iterate.spaces, cells)
        coefficients, deductions = tightening.coefficients(iterate), tightening.deductions(iterate)
        rows = self.cone.least(coefficients - deductions)
        if self.piece.cuts:
            rows = rows + self.fitted_to(tightening, rows).lifts
        axes = cells.can_split
        if len(self.piece.axes) > 1:
            axes = axes & self._axes_to_blame(cells, coefficients, deductions)
        if self.treatment == "soft":
            return self._overstated(iterate, cells, rows, budget), axes
        lowest, excess = rows.min(axis=1), np.zeros(len(cells))
        low = lowest < budget.value / 100
        if isinstance(self.scheme, Bernstein) and not self.piece.cuts:
            # The first coefficient is a value, so it bounds what a cell can be giving away.
            low &= rows[:, 0] - lowest > budget.value / 8
        if low.any():
            least = sample(self.piece, self.cone, cells[low], iterate)[1].min(axis=1)
            # Where the iterate itself is far out, the next one will differ by more than the cover.
            allowed = np.maximum(budget.value, -least / 4)
            allowed = np.where((least > 0) & (lowest[low] < 0), allowed / 8, allowed)
            excess[low] = (least - lowest[low]) / allowed
        return excess, axes

    def _overstated(
        self, iterate: Iterate, cells: Cells, rows: Array, budget: ErrorBudget
    ) -> Array:
        averages, volumes = means(self.piece, self.cone, cells)
        mean = self.cone.least(iterate.values(averages).reshape(len(cells), -1))
        lowest, inside = rows.min(axis=1), volumes / cells.volumes
        overstated = np.maximum(-rows, 0).mean(axis=1) - inside * np.maximum(-mean, 0)
        binding = np.abs(lowest) < 1e-2 * budget.value
        share = np.maximum(overstated, np.where(binding, (mean - lowest) / 8, 0))
        by_index = share * cells.volumes * self.piece.depth / (budget.index / 8)
        excess = np.minimum(by_index, np.maximum(mean - lowest, overstated) / budget.value)
        return np.asarray(np.where(lowest < budget.value, excess, 0))

    def _axes_to_blame(self, cells: Cells, coefficients: Array, deductions: Array) -> Mask:
        """Coefficients undershoot along the axes on which g bends, and margins grow with width."""
        relative, count = self._relative_widths(cells), len(cells)
        axes = len(self.piece.axes)
        if isinstance(self.scheme, Lobatto):
            degrees, shares = (max(self.scheme.degree, 2),) * axes, relative**self.scheme.order
        elif isinstance(self.scheme, Bernstein):
            degrees, shares = self.scheme.degrees, relative
        else:
            return relative > 0.7
        net = coefficients.reshape(count, *(degree + 1 for degree in degrees), -1)
        bends = (np.abs(np.diff(net, 2, 1 + j)).reshape(count, -1) for j in range(axes))
        margins = (
            np.abs(deductions).max(axis=(1, 2))[:, None] * shares / shares.sum(axis=1)[:, None]
        )
        blame = np.column_stack([own.max(axis=1, initial=0) for own in bends]) / 3 + margins
        # Beside a cut, and for a softened piece, even a straight g loses by a cell's size.
        straight = self.piece.cuts.cross(cells) | (self.treatment == "soft")
        by_width = straight[:, None] & (relative > 0.7)
        return np.asarray((blame >= 0.4 * blame.max(axis=1)[:, None]) | by_width)

    def _relative_widths(self, cells: Cells) -> Array:
        """In length scales, as a share of each cell's greatest."""
        relative = cells.widths / np.minimum(self._lengths, self.piece.upper - self.piece.lower)
        return np.asarray(relative / relative.max(axis=1)[:, None])

    def _sampled_points(self) -> Array:
        piece, cells = self.piece, self.cells
        if isinstance(self.scheme, Ball):
            points = cells.middles
        elif self.is_fixed or len(cells) * 2 ** len(piece.axes) <= _MOST_SAMPLED:
            return lattice_points(piece, cells, 2 if self.is_fixed else 3)
        else:
            fractions = scattered(_MOST_SAMPLED, len(piece.axes))
            points = piece.lower + fractions * (piece.upper - piece.lower)
        return points[piece.cuts.contain(points)]

    def _within_cuts(self, cells: Cells) -> Cells:
        return cells[self.piece.cuts.meet(cells)] if self.piece.cuts else cells

    def _grid(self, counts: list[int]) -> Cells:
        pinned = np.reshape(list(self.pins), (-1, len(counts)))
        pinned = pinned[: 0 if isinstance(self.scheme, Ball) else None]
        ends = zip(self.piece.lower, self.piece.upper, counts, pinned.T, strict=True)
        edges = [edges_through(*axis) for axis in ends]
        if self._knots and not isinstance(self.scheme, Ball):
            edges = [*map(np.union1d, edges, self.piece.edges(self._knots))]
        return self._within_cuts(Cells.grid(edges))


def first_counts(piece: Piece, spaces: Spaces, options: Options) -> list[int]:
    """The first cover's cells along each axis."""
    return _fixed_counts(piece, options) if options.cells else _natural_counts(piece, spaces)


def _knots(piece: Piece, spaces: Spaces) -> dict[str, Array]:
    """Those of the piece's splines."""
    own = {member.function: spaces[member.function] for member in piece.members}
    return kinks({name: space for name, space in own.items() if space.is_local})


def _natural_counts(piece: Piece, spaces: Spaces) -> list[int]:
    axes = len(piece.axes)
    if piece.degrees(spaces) is not None or is_meshed(piece, spaces):
        return [1] * axes  # The knots cut it up.
    least, density = (8, 2) if axes == 1 else (4, 2) if axes == 2 else (2, 1)
    most = max(least, int(_MOST_FIRST_CELLS ** (1 / axes)))
    spans = (piece.upper - piece.lower) / piece.length_scales(spaces)
    return [int(np.clip(np.ceil(density * span - 1e-3), least, most)) for span in spans]


def _fixed_counts(piece: Piece, options: Options) -> list[int]:
    counts = options.cell_counts
    if len(counts) == 1:
        return [counts[0]] * len(piece.axes)
    axes = getattr(piece.part.domain, "axes", ())
    if len(counts) != len(axes):
        raise bad_option(
            f"`cells` gives {len(counts)} counts, but `{piece.part.label}` runs over "
            f"{len(axes)} argument{'s' * (len(axes) != 1)}",
            "give one count, which then applies to every argument",
        )
    return [counts[axes.index(axis)] for axis in piece.axes]
