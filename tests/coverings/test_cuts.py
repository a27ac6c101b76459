"""Cut regions are tiled exactly, and a matrix's tightening lies below it on what is left."""

from math import pi

import numpy as np
import pytest

from shapedsl.coverings.cuts import tiles
from shapedsl.coverings.schemes import Ball, Lobatto
from shapedsl.coverings.tightening import tighten
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.matrices import MatrixCone
from tests import oracle
from tests.coverings.attack import Inequality

PLANE = "function f(x, z) kernel gaussian((0.5, 0.8))\n"
# Two unit discs whose centres are one apart share 2π/3 − √3/2.
AREAS = {
    "ball((0.2, -1), 0.5)": pi / 4,
    "[0, 1]^2 where x + 2*z <= 1": 1 / 4,
    "[0, 1]^2 where x <= z where x + z <= 1": 1 / 4,
    "ball((0, 0), 1) | ball((1, 0), 1)": 4 * pi / 3 + np.sqrt(3) / 2,
    "ball((0, 0), 1) | [0, 1]^2": 3 * pi / 4 + 1,
    "([0, 1]^2 where x <= z) | ([0, 1]^2 where x + z >= 1)": 3 / 4,
}


@pytest.mark.parametrize(("region", "area"), AREAS.items())
def test_tiles_and_their_rules_give_the_regions_area(region, area):
    domain = Inequality(f"{PLANE}f >= 0 on {region}").piece.part.domain
    total = 0.0
    for tile in tiles(domain):
        cells = Cells.grid([*np.linspace(tile.lower, tile.upper, 38).T])
        total += tile.cuts(domain.axes).rule(cells, 4)[1].sum()
    assert total == pytest.approx(area, rel=1e-4)


def test_points_outside_a_ball_are_pulled_onto_its_boundary():
    piece = Inequality(f"{PLANE}f >= 0 on ball((0, 0), 1)").piece
    cell = Cells(np.array([[0.5, 0.5]]), np.array([[1.0, 1.0]]))
    points = piece.cuts.pulled_inside(np.array([[[1, 1], [1, 0.5], [0.6, 0.6]]]), cell)[0]
    assert points == pytest.approx(np.array([[0.5**0.5] * 2, [0.75**0.5, 0.5], [0.6] * 2]), 1e-7)
    assert (np.hypot(*points.T) <= 1).all()


@pytest.mark.parametrize("scheme", [Ball(), Lobatto(1), Lobatto(3)], ids=repr)
@pytest.mark.parametrize(
    "claim",
    [
        "hessian(f) >> 0 on [0, 1]^2",
        "[[f, abs(x - z) + x * diff(f, z)], [abs(x - z) + x * diff(f, z), 2]] >> 0 on [0, 1]^2",
        "[[f, diff(f, x), 1], [diff(f, x), 3, f], [1, f, x - f]] >> 0 on ball((0.5, 0.5), 0.5)",
        "diff(f, x) >= z on [0, 1]^2 where x + z <= 1",
    ],
)
def test_the_least_cone_is_below_the_least_eigenvalue_inside_the_region(claim, scheme):
    rng, inequality = np.random.default_rng(0), Inequality(PLANE + claim)
    piece, cells = inequality.piece, Cells.grid([np.linspace(0, 1, 4)] * 2)
    cone, cells = MatrixCone(np.ones(piece.part.size)), cells[piece.cuts.meet(cells)]
    points = cells.nodes(rng.uniform(size=(200, 2)))
    place = dict(zip(piece.axes, points.reshape(-1, 2).T, strict=True))
    for _ in range(3):
        iterate = inequality.iterate(rng.normal(size=inequality.spaces["f"].size))
        tightening = tighten(piece, cone, scheme, cells, inequality.spaces, {})
        tightening = tightening.lifted(tightening.least(iterate))
        true = oracle.slacks(piece.part, inequality.problem, iterate.estimate(), place)
        true = np.where(piece.cuts.contain(points), true.reshape(len(cells), -1), np.inf)
        least = tightening.least(iterate)
        assert (least.min(axis=1) <= true.min(axis=1) + 1e-9).all()
        chosen = np.arange(0, len(tightening), 3)
        packed = iterate.values(tightening.rows(chosen)).reshape(len(chosen), -1)
        assert cone.least(packed) == pytest.approx(least.ravel()[chosen], abs=1e-7)
