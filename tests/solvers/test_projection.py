"""The projection that solves a spline's least squares, against independent solutions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from shapedsl.model.losses import SQUARED
from shapedsl.program.cone_program import Block, ConeProgram, LossBlock
from shapedsl.program.least_distance import shortest_step
from shapedsl.program.matrix import Matrix
from shapedsl.solvers import Solver
from shapedsl.solvers.dense import project


def least_squares(design, targets, *blocks, linear=None):
    count, size = design.shape
    loss = LossBlock(SQUARED, Matrix.of(design), np.arange(count), targets, np.ones(count))
    linear = np.zeros(size) if linear is None else linear
    return ConeProgram(
        linear, 0.0, (loss,), blocks, np.ones(size), (range(size),), 1e-10, is_local=True
    )


def rising(size, copies=1):
    rows = np.tile(np.diff(np.eye(size), axis=0), (copies, 1))
    return Block("nonneg", Matrix.of(rows), np.zeros(len(rows)), backs_off=True)


@pytest.mark.parametrize("copies", [1, 9])
def test_it_finds_the_isotonic_regression_even_from_repeated_rows(copies):
    targets = np.random.default_rng(0).normal(np.linspace(0, 2, 40))
    answer = project(least_squares(np.eye(40), targets, rising(40, copies)), 0.0)
    expected = isotonic_regression(targets).x
    assert answer.x == pytest.approx(expected, abs=1e-12)
    assert answer.bound == pytest.approx(np.sum((expected - targets) ** 2), rel=1e-12)
    duals = answer.duals[0].reshape(copies, -1).sum(axis=0)
    assert duals == pytest.approx(2 * np.cumsum(targets - expected)[:-1], abs=1e-10)


def test_a_backoff_leaves_room_in_every_row_and_keeps_the_bound_below_the_optimum():
    targets = np.random.default_rng(1).normal(size=30)
    program = least_squares(np.eye(30), targets, rising(30))
    answer, optimum = (
        project(program, 1e-6),
        np.sum((isotonic_regression(targets).x - targets) ** 2),
    )
    assert np.diff(answer.x).min() > 1e-7
    assert optimum * (1 - 1e-6) < answer.bound <= optimum < answer.objective


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_interior_point_beside_equalities_and_a_linear_term(seed):
    rng = np.random.default_rng(seed)
    signed = Block("nonneg", Matrix.of(rng.normal(size=(200, 12))), rng.uniform(1, 2, 200))
    pinned = Block("zero", Matrix.of(rng.normal(size=(2, 12))), rng.normal(size=2) / 10)
    design, targets = rng.normal(size=(30, 12)), 20 * rng.normal(size=30)
    program = least_squares(design, targets, pinned, signed, linear=rng.normal(size=12))
    answer, other = project(program, 0.0), Solver().solve(replace(program, is_local=False), None)
    assert answer.objective == pytest.approx(other.objective, rel=1e-8)
    for own, theirs in zip(answer.duals, other.duals, strict=True):
        assert own == pytest.approx(theirs, abs=1e-3)


def test_a_flat_or_an_infeasible_program_is_left_to_the_interior_point():
    flat = least_squares(np.ones((5, 3)), np.arange(5.0), rising(3))
    assert project(flat, 0.0) is None
    assert Solver().solve(flat, None).objective == pytest.approx(10)
    opposed = Block("nonneg", Matrix.of(np.array([[1.0], [-1]])), np.array([-1.0, 0]))
    infeasible = least_squares(np.eye(1), np.zeros(1), opposed)
    assert project(infeasible, 0.0) is None
    assert Solver().solve(infeasible, None).status == "infeasible"


def test_a_shortest_step_meets_the_conditions_of_its_optimum():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 20)) * rng.uniform(0.1, 10, (600, 1))
    slack = rng.uniform(size=600) - rows @ rng.normal(size=20)
    z, held, forces = shortest_step(rows, slack, 1e-11)
    assert (slack + rows @ z).min() > -1e-9 and forces.min() > 0
    assert (slack + rows @ z)[held] == pytest.approx(0, abs=1e-9)
    assert forces @ rows[held] == pytest.approx(z)
