"""The basis is orthonormal in the RKHS, small, and bounds its own derivatives."""

import numpy as np
import pytest

from shapedsl.enclosures import Interval
from shapedsl.kernels import kernel_function
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Representers
from tests.harness import GAUSSIAN, expansion_of, noisy, problem_of, solve
from tests.refine.dense_grid import Radial

KERNELS = [Radial(0.2), Radial(0.3, 2.5), Radial(0.3, 0.5)]
GRID = np.linspace(0, 1, 101)


def basis_of(radial, most=25):
    model = problem_of(f"function f(x) kernel {radial}; minimize norm(f); f(0) == 1").model
    empty = Basis.empty(kernel_function(model.function("f").kernel, 1))
    return empty.grown(Representers.at(GRID[:, None]), most, 1e-8)


def features(radial, basis, x, order=0):
    """The basis functions' derivatives, from the tests' own kernel formulas."""
    return radial.gram(x, order, basis.centres.points.ravel(), 0) @ basis.transform


@pytest.mark.parametrize("radial", KERNELS, ids=str)
def test_the_basis_is_orthonormal(radial):
    basis = basis_of(radial)
    gram = basis.transform.T @ features(radial, basis, basis.centres.points.ravel())
    assert gram == pytest.approx(np.eye(basis.rank), abs=1e-6)
    assert basis.norm_factor == pytest.approx(1, abs=1e-6)


def test_a_smooth_kernels_basis_stops_once_it_spans_every_representer():
    radial, between = KERNELS[0], np.linspace(0, 1, 333)
    basis = basis_of(radial, most=100)
    phi = features(radial, basis, between)
    assert basis.rank < 20
    assert phi @ phi.T == pytest.approx(radial.gram(between, 0, between, 0), abs=2e-8)


def test_growing_keeps_the_earlier_vectors():
    small = basis_of(KERNELS[1], most=10)
    large = small.grown(Representers.at(GRID[:, None]), 7, 1e-8)
    assert (small.rank, large.rank) == (10, 17)
    kept = features(KERNELS[1], large, GRID)[:, :10]
    assert kept == pytest.approx(features(KERNELS[1], small, GRID), abs=1e-12)


@pytest.mark.parametrize("order", [0, 2, 4, 6])
@pytest.mark.parametrize("radial", KERNELS, ids=str)
def test_derivatives_are_bounded_between_centres_even_past_the_kernels_smoothness(radial, order):
    """Over unit weights, the largest derivative at x is the length of the features' there."""
    basis = basis_of(radial)
    edges = np.sort(basis.centres.points, axis=0)
    bound = basis.derivative_bound((order,), Interval(edges[:-1], edges[1:]))
    inside = edges[:-1] + np.diff(edges, axis=0) * np.linspace(1e-6, 1 - 1e-6, 40)
    lengths = np.linalg.norm(features(radial, basis, inside.ravel(), order), axis=1)
    largest = lengths.reshape(inside.shape).max(axis=1)
    assert (largest <= bound * (1 + 1e-9)).all()
    assert (bound <= 3 * largest).all()


def test_the_size_of_a_fit_does_not_grow_with_the_rows():
    fits = [solve(GAUSSIAN + "f increasing", noisy(np.sqrt, rows)) for rows in (100, 20_000)]
    assert all(len(expansion_of(fit).coefficients) < 40 for fit in fits)


def test_representers_that_are_offered_again_add_no_vector_of_rounding():
    """With no cut, what is left of a centre's representer is rounding, and must not count."""
    basis = basis_of(KERNELS[1], most=101)
    assert basis.grown(basis.centres, 101, 0.0).rank == basis.rank
