"""Gauss rules for integrals of unknown functions over a region."""

import math
from collections.abc import Iterator

import numpy as np

from shapedsl.coverings.cuts import Tile, has_room, tiles
from shapedsl.functionals.cells import LINE_NODES, Cells, edges_through, gauss_rule
from shapedsl.functionals.sites import Points
from shapedsl.lowering.mapped_rules import mapped_rule
from shapedsl.model.forms import Evaluation, Form, Nonlinear
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import Argument, Array, Formula, number, varies
from shapedsl.model.regions import Region
from shapedsl.spaces.interface import Spaces, kinks

_MOST_NODES = 30_000
_DEEPEST = 40
# A known formula is resolved as if it varied over so many lengths across a cut box.
_FORMULA_LENGTHS = 12


def quadrature(region: Region, body: Form, spaces: Spaces) -> tuple[Points, Array]:
    """Nodes and weights that integrate an affine body on these spaces.

    They are accurate to rounding on boxes, polytopes and whole balls.
    """
    axes = len(region.axes)
    kinked = not all(a.exponent == 2 for a in body.atoms() if isinstance(a, Nonlinear))
    per_axis = LINE_NODES if axes < 3 else 4
    fractions, shares = gauss_rule(per_axis, axes)
    most = max(1, int((_MOST_NODES / len(shares)) ** (1 / axes)))
    nodes, weights = [np.zeros((0, axes))], [np.zeros(0)]
    resolutions = [_resolution(axis, body, spaces) for axis in region.axes]
    # A square varies faster than its operand. A kink needs even cells, not a high degree.
    lengths = np.array([length for length, _ in resolutions]) / (1 if body.is_affine else 1.5)
    known_lengths = _FORMULA_LENGTHS if any(map(varies, _formulas(body))) else 1
    is_mappable = axes > 1 and not kinked
    # A mapped rule is exact for a spline only between its knots.
    knots = [breaks for _, breaks in resolutions if is_mappable and np.isinf(lengths).all()]
    whole = [own for tile in tiles(region) for own in _between_kinks(tile, region, knots)]
    room = _MOST_NODES // math.ceil(len(whole) / 8 or 1)
    for tile in whole:
        cuts = tile.cuts(region.axes)
        finest = np.minimum(lengths, (tile.upper - tile.lower) / known_lengths)
        if len(cuts) and is_mappable and (mapped := mapped_rule(tile, cuts, finest, room, knots)):
            nodes.append(mapped[0])
            weights.append(mapped[1])
            continue
        edges = []
        for (length, breaks), low, high in zip(resolutions, tile.lower, tile.upper, strict=True):
            # A cut's boundary puts kinks in what is left to integrate across it.
            least = (128 if kinked else 8) if axes == 1 else max(2, most // 2 * bool(tile.formulas))
            count = int(np.clip(np.ceil(3 * (high - low) / length), least, max(least, most)))
            edges.append(edges_through(low, high, count, breaks))
        cells = Cells.grid(edges)
        for formula in filter(varies, _formulas(body)) if axes == 1 else ():
            cells = _resolving(cells, region.axes, formula, fractions, shares)
        rule = cuts.rule(cells, per_axis)
        nodes.append(rule[0])
        weights.append(rule[1])
    return Points.along(region.axes, np.vstack(nodes)), np.concatenate(weights)


def _between_kinks(tile: Tile, region: Region, knots: list[Array]) -> list[Tile]:
    """A polytope's parts between the kinks. A box or a ball stays whole."""
    cuts = tile.cuts(region.axes)
    if not (knots and len(cuts)) or cuts.curves.any():
        return [tile]
    ends = zip(tile.lower, tile.upper, knots, strict=True)
    cells = Cells.grid([edges_through(low, high, 1, breaks) for low, high, breaks in ends])
    parts = (Tile(*own, tile.formulas) for own in zip(cells.lower, cells.upper, strict=True))
    return [part for part in parts if has_room(part, region)]


def _resolution(axis: Argument, body: Form, spaces: Spaces) -> tuple[float, Array]:
    """The shortest length over which the body's functions vary along an axis, and their kinks."""
    length, breaks, known = np.inf, [np.zeros(0)], kinks(spaces)
    for atom in body.atoms():
        for position, coordinate in enumerate(atom.point if isinstance(atom, Evaluation) else ()):
            line = affine_in_one_argument(coordinate)
            if isinstance(atom, Evaluation) and line and line[0] == axis:
                name, slope, shift = atom.member.function, number(line[1]), number(line[2])
                length = min(length, spaces[name].length_scales[position] / abs(slope))
                breaks += [(known[name][:, position] - shift) / slope] if name in known else []
    return length, np.concatenate(breaks)


def _formulas(form: Form) -> Iterator[Formula]:
    yield form.constant
    for atom, coefficient in form.terms:
        yield coefficient
        for operand in atom.operands if isinstance(atom, Nonlinear) else ():
            yield from _formulas(operand)


def _resolving(
    cells: Cells, axes: tuple[Argument, ...], formula: Formula, fractions: Array, shares: Array
) -> Cells:
    """Halve the panels on which the rule misses a known factor, such as sqrt(x) near zero."""

    def means(panels: Cells, at: Array) -> Array:
        values = Points.along(axes, panels.nodes(at).reshape(-1, 1)).evaluate(formula)
        return np.asarray(values.reshape(len(panels), -1) @ shares)

    allowed = 1e-13 * float(np.abs(means(cells, fractions)) @ cells.volumes)
    for _ in range(_DEEPEST):
        halves = (means(cells, fractions / 2) + means(cells, (1 + fractions) / 2)) / 2
        missed = np.abs(means(cells, fractions) - halves) * cells.volumes > allowed
        missed &= cells.can_split[:, 0]
        if not missed.any() or len(cells) * len(shares) > _MOST_NODES:
            break
        cells = cells.halved(missed[:, None])
    return cells
