"""Gauss rules mapped onto polytopes and whole balls, where they converge as fast as on a box."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from shapedsl.coverings.cuts import Cuts, Tile
from shapedsl.functionals.cells import gauss_rule, tensor
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Mask

_MOST_AXES = 4
_MOST_CORNERS = 20_000
# Distances below this share of the box are rounding.
_ON_A_FACE = 1e-12
# A Gauss rule reaches rounding with this many nodes, and so many more for each length scale.
_FEWEST_NODES, _NODES_PER_LENGTH = 12, 2.2

_Rule: TypeAlias = tuple[Array, Array]


def mapped_rule(
    tile: Tile, cuts: Cuts, lengths: Array, most: int, kinks: Sequence[Array] = ()
) -> _Rule | None:
    """Nodes and weights for a function with these length scales, or None for another shape.

    Where more than `most` nodes would be needed, every parameter gets fewer. A disc is cut at the
    `kinks` of each axis.
    """
    if len(lengths) > _MOST_AXES or not (tile.lower < tile.upper).all():
        return None
    if not cuts.curves.any():
        return _on_polytope(tile, cuts, lengths, most)
    return _on_ball(tile, cuts, lengths, most, kinks) if len(cuts) == 1 else None


def _counts(spans: Array, most: float) -> list[int]:
    """The nodes for parameters whose paths are so many length scales long."""
    counts = _FEWEST_NODES + _NODES_PER_LENGTH * spans
    counts *= min(1.0, (most / counts.prod()) ** (1 / len(counts)))
    return [max(3, math.ceil(count)) for count in counts]


def _gauss(count: int) -> _Rule:
    nodes, weights = gauss_rule(count, 1)
    return nodes[:, 0], weights


def _product(rules: list[_Rule]) -> _Rule:
    return tensor([rule[0] for rule in rules]), tensor([rule[1] for rule in rules]).prod(axis=1)


def _on_ball(
    tile: Tile, cuts: Cuts, lengths: Array, most: int, kinks: Sequence[Array]
) -> _Rule | None:
    """Polar coordinates along the ball's axes, times the box along the others."""
    curves, slopes = cuts.curves[0], cuts.slopes[0]
    curved = curves == -1
    if curved.sum() < 2 or curves[~curved].any() or slopes[~curved].any():
        return None
    centre, widths = cuts.origin + slopes / 2, tile.upper - tile.lower
    radius = math.sqrt(max(cuts.levels[0] + slopes @ slopes / 4, 0.0))
    room = np.minimum(centre - tile.lower, tile.upper - centre)[curved].min()
    if room < (1 - 1e-9) * radius:
        return None
    if len(kinks) == 2 and any(map(len, kinks)):
        return _on_disc(centre, radius, kinks)
    size, reach = int(curved.sum()), radius / lengths[curved].min()
    spans = [
        reach,
        *[math.pi * reach + 2] * (size - 2),
        4 * reach + 4,
        *(widths / lengths)[~curved],
    ]
    counts = _counts(np.array(spans), 4 * most)
    rules = [*map(_gauss, counts)]
    # Over a whole turn, equal steps are best.
    turn = counts[size - 1]
    rules[size - 1] = 2 * (np.arange(turn) + 0.5) / turn, np.full(turn, 2 / turn)
    shares, weights = _product(rules)
    rest, offsets = radius * shares[:, 0], []
    weights = weights * radius * widths[~curved].prod()
    for angle in math.pi * shares[:, 1:size].T:
        weights = weights * math.pi * rest
        offsets.append(rest * np.cos(angle))
        rest = rest * np.sin(angle)
    nodes = np.empty_like(shares)
    nodes[:, curved] = centre[curved] + np.stack([*offsets, rest], axis=1)
    nodes[:, ~curved] = tile.lower[~curved] + shares[:, size:] * widths[~curved]
    return nodes, weights


def _on_disc(centre: Array, radius: float, kinks: Sequence[Array]) -> _Rule:
    """By strips that end where the rim meets a kink, and along each chord from kink to kink."""
    x, z = (
        ((own - middle) / radius).clip(-1, 1) for own, middle in zip(kinks, centre, strict=True)
    )
    sixths, rims = np.linspace(0, math.pi, 7), np.arcsin(np.abs(z))
    edges = np.unique([*sixths, *np.arccos(x), *rims, *(math.pi - rims)])
    (shares, weights), sweeps = _gauss(_FEWEST_NODES), np.diff(edges)[:, None]
    angles = (edges[:-1, None] + sweeps * shares).reshape(-1, 1, 1)
    ends = np.unique([-1, 1, *z])[:, None].clip(-np.sin(angles), np.sin(angles))
    heights = np.diff(ends, axis=1)
    found = (sweeps * weights).reshape(-1, 1, 1) * np.sin(angles) * heights * weights
    nodes = np.stack(np.broadcast_arrays(np.cos(angles), ends[:, :-1] + heights * shares), axis=-1)
    return centre + radius * nodes[found > 0], radius**2 * found[found > 0]


def _on_polytope(tile: Tile, cuts: Cuts, lengths: Array, most: int) -> _Rule | None:
    """Duffy's map of a cube onto each simplex. The faces are found with the box as a unit cube."""
    widths, axes = tile.upper - tile.lower, len(lengths)
    normals = np.vstack([np.eye(axes), -np.eye(axes), cuts.slopes * widths])
    levels = np.concatenate([np.zeros(axes), np.ones(axes), cuts.values(tile.lower)])
    sizes = np.abs(normals).max(axis=1)
    if not sizes.all() or math.comb(len(levels), axes) > _MOST_CORNERS:
        return None
    corners, touching = _corners(normals / sizes[:, None], levels / sizes)
    simplices = [*_simplices(frozenset(range(len(corners))), touching, axes)]
    nodes, weights = [np.zeros((0, axes))], [np.zeros(0)]
    for simplex in simplices:
        points = corners[simplex] * widths
        # Parameter j moves a point from corner j towards the face of the later corners.
        spans = [
            np.linalg.norm((points[j + 1 :] - points[j]) / lengths, axis=1).max()
            for j in range(axes)
        ]
        shares, weight = _product(
            [*map(_gauss, _counts(np.array(spans), 4 * most / len(simplices)))]
        )
        edges, products = np.diff(points, axis=0), shares.cumprod(axis=1)
        nodes.append(tile.lower + points[0] + products @ edges)
        weights.append(weight * products[:, :-1].prod(axis=1) * abs(np.linalg.det(edges)))
    return (np.vstack(nodes), np.concatenate(weights)) if simplices else None


def _corners(normals: Array, levels: Array) -> tuple[Array, Mask]:
    """The vertices of {level + normal·u ≥ 0}, and which faces each lies on."""
    chosen = np.array([*itertools.combinations(range(len(levels)), normals.shape[1])])
    chosen = chosen[np.abs(np.linalg.det(normals[chosen])) > _ON_A_FACE]
    points = np.linalg.solve(normals[chosen], -levels[chosen][..., None])[..., 0]
    slack = levels + points @ normals.T
    inside = (slack >= -_ON_A_FACE).all(axis=1)
    touching, first = np.unique(slack[inside] <= _ON_A_FACE, axis=0, return_index=True)
    return points[inside][first], touching


def _simplices(face: frozenset[int], touching: Mask, dimension: int) -> Iterator[list[int]]:
    """Cones from a face's first corner over those of its facets that do not hold that corner."""
    if len(face) <= dimension:
        return
    apex = min(face)
    if not dimension:
        yield [apex]
        return
    parts = {frozenset(k for k in face if on[k]) for on in touching.T} - {face}
    for facet in sorted(parts, key=sorted):
        if apex not in facet and not any(facet < other for other in parts):
            yield from ([apex, *rest] for rest in _simplices(facet, touching, dimension - 1))
