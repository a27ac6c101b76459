"""Cells leave no part of a region out, and their rows and means are what they say."""

import numpy as np
import pytest

from shapedsl.coverings.cuts import tiles as tiles_of
from shapedsl.coverings.moments import means, moments
from shapedsl.functionals.cells import Cells, edges_through
from shapedsl.functionals.matrices import SCALAR
from shapedsl.model.formulas import Argument, Number
from shapedsl.model.regions import Box, Region
from tests.coverings.attack import Inequality


def times_covered(points, boxes):
    return sum(((lower <= points) & (points <= upper)).all(axis=1) for lower, upper in boxes)


@pytest.mark.parametrize("seed", range(12))
def test_tiles_cover_a_union_with_flat_and_overlapping_boxes(seed):
    rng, axes = np.random.default_rng(seed), 1 + seed % 3
    corners = np.sort(rng.integers(0, 5, (5, 2, axes)), axis=1).astype(float)
    boxes = tuple(Box(*(tuple(map(Number, end)) for end in box)) for box in corners.tolist())
    region = Region(tuple(map(Argument, "xzv"[:axes])), boxes)
    tiles = [(tile.lower, tile.upper) for tile in tiles_of(region)]
    on_faces, inside = rng.integers(0, 9, (2000, axes)) / 2, rng.uniform(0, 4, (2000, axes))
    assert np.array_equal(times_covered(on_faces, tiles) > 0, times_covered(on_faces, corners) > 0)
    assert np.array_equal(times_covered(inside, tiles), times_covered(inside, corners) > 0)


def test_halving_keeps_every_point_in_exactly_one_cell():
    rng = np.random.default_rng(0)
    cells = Cells.grid([np.array([0, 0.3, 1])] * 3)
    for _ in range(4):
        cells = cells.halved(rng.random((len(cells), 3)) < 0.4)
    covered = times_covered(rng.uniform(size=(2000, 3)), zip(cells.lower, cells.upper, strict=True))
    assert len(cells) > 50
    assert (covered == 1).all()


def test_nodes_reach_a_cells_ends_exactly_far_from_the_origin():
    cells = Cells.grid([1e9 + np.linspace(0.1, 0.7, 50)])
    nodes = cells.nodes(np.array([[0.0], [1.0]]))
    assert np.array_equal(nodes[:, 0], cells.lower)
    assert np.array_equal(nodes[:, 1], cells.upper)


def test_edges_include_the_required_ones_without_slivers():
    edges = edges_through(0, 1, 10, np.array([-1, 0.3 + 1e-9, 0.55, 2]))
    assert {0, 0.3 + 1e-9, 0.55, 1} <= set(edges)
    assert (edges[0], edges[-1]) == (0, 1)
    assert 0.02 < np.diff(edges).min() <= np.diff(edges).max() < 0.13


def sampled(left):
    """An inequality, a function, a cell, and g at the cell's Gauss nodes, with their weights."""
    inequality = Inequality(f"function f(x) kernel gaussian(0.3) trend linear\n{left} on [0, 1]")
    iterate = inequality.iterate(np.random.default_rng(0).normal(size=inequality.spaces["f"].size))
    nodes, weights = np.polynomial.legendre.leggauss(20)
    t = (nodes + 1) / 2
    g = inequality.true_values(iterate, 0.4 + 0.05 * t[:, None]).astype(float)
    return (
        inequality.piece,
        iterate,
        Cells(np.array([[0.4]]), np.array([[0.45]])),
        t,
        g * weights / 2,
    )


@pytest.mark.parametrize("left", ["df >= x^2", "d2f(1 - 2 * x) + df >= f(0.2)", "x * df >= f"])
def test_means_are_those_of_g(left):
    piece, iterate, cell, _, weighted = sampled(left)
    assert iterate.values(means(piece, SCALAR, cell)[0]) == pytest.approx(
        [weighted.sum()], rel=1e-7
    )


def test_moments_are_means_under_bernstein_weights():
    piece, iterate, cell, t, weighted = sampled("d3f(1 - 2 * x) - 3 * d4f >= 0")
    found = [iterate.values(rows)[0] for rows in moments(piece, 0, cell, degree=2)]
    expected = 3 * np.array([(1 - t) ** 2, 2 * t * (1 - t), t**2]) @ weighted
    assert found == pytest.approx(expected, rel=1e-6)
