"""The dense back end against Clarabel, and how `auto` chooses between them."""

import itertools
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, sparse

import shapedsl
from shapedsl.program.cone_program import Answer, Block
from shapedsl.program.matrix import Matrix
from shapedsl.solvers import Solver, cvxpy_backend, dense
from shapedsl.solvers.dense import interior_point, screening
from shapedsl.solvers.dense.structure import Structure
from tests.random_models import random_model
from tests.solvers.programs import LIKELIHOODS, block, draw_targets, loss, program, random_program

# The least y with e^x ≤ y and x ≥ 1.
EXPONENTIAL = program(
    [0, 1], block("exp", [[1, 0], [0, 0], [0, 1]], [0, 1, 0], 3), block("nonneg", [[1, 0]], [-1])
)


def assert_agree(posed, found, expected):
    assert (found.status, expected.status) == ("optimal", "optimal")
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    assert found.bound == pytest.approx(found.objective, rel=1e-6)
    assert found.bound <= expected.objective + 1e-8 * abs(expected.objective)
    assert max(rows.shortfall(found.x).max() for rows in posed.blocks) < 1e-8


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed):
    posed = random_program(seed) if seed < 20 else random_program(seed, tuple(LIKELIHOODS))
    assert_agree(posed, Solver("dense").solve(posed, None), Solver("clarabel").solve(posed, None))


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5])
@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
def test_the_programs_of_random_models(seed, monkeypatch):
    solve, compared = Solver.solve, []

    def both(solver, posed, guess, backoff=0.0):
        found = solve(solver, posed, guess, backoff)
        if len(compared) < 2:
            compared.append((found, solve(Solver("clarabel"), posed, guess, backoff)))
        return found

    monkeypatch.setattr(Solver, "solve", both)
    drawn = random_model(seed)
    shapedsl.parse(drawn.text).solve(drawn.data, solver="dense", gap=0.01)
    assert compared
    for found, expected in compared:
        assert found.status == expected.status
        assert found.objective == pytest.approx(expected.objective, rel=1e-6, nan_ok=True)


def test_slacks_and_the_helpers_of_abs_are_eliminated():
    """The least Σ|x − tᵢ| subject to Σ max(0, x − tᵢ) ≤ 45, for t = 0 … 99, is at x = 9."""
    count, targets = 100, np.arange(100.0)
    ones, eye, none = np.ones((count, 1)), np.eye(count), np.zeros((count, count))
    posed = program(
        [0, *[1] * count, *[0] * count],
        block("nonneg", np.hstack([-ones, eye, none]), targets),
        block("nonneg", np.hstack([ones, eye, none]), -targets),
        block("nonneg", np.hstack([-ones, none, eye]), targets),
        block("nonneg", np.hstack([0 * ones, none, eye]), 0 * targets),
        block("nonneg", [[0, *[0] * count, *[-1] * count]], [45]),
    )
    assert Structure.of(posed).local.tolist() == [False] + [True] * 2 * count
    answer = Solver("dense").solve(posed, None)
    assert (answer.x[0], answer.objective) == pytest.approx((9, np.abs(9 - targets).sum()))


@pytest.mark.parametrize("name", ["pinball", "huber"])
@pytest.mark.parametrize("start", ["none", "near", "far"])
@pytest.mark.parametrize("seed", [0, 1])
def test_pooling_changes_nothing_but_the_rows_solved(name, start, seed, monkeypatch):
    posed = random_program(seed, (name,), rows=6000, cones=4)
    with monkeypatch.context() as patch:
        patch.setattr(screening, "_FEWEST_TARGETS", np.inf)
        whole = Solver("dense").solve(posed, None)
    solve, sizes = interior_point.solve, []

    def counted(reduced, *rest):
        sizes.extend(len(own.targets) for own in reduced.losses if own.function.name == name)
        return solve(reduced, *rest)

    monkeypatch.setattr(interior_point, "solve", counted)
    guess = {"none": None, "near": 1.01 * whole.x, "far": -3 * whole.x}[start]
    pooled = Solver("dense").solve(posed, guess)
    assert_agree(posed, pooled, whole)
    assert max(sizes) < (2000 if start == "near" else 4000)


def test_pooling_with_targets_that_are_mostly_tied():
    targets = np.random.default_rng(0).poisson(0.4, 5000)
    posed = program([0], losses=[loss("pinball", np.ones((5000, 1)), targets, 0.5)])
    answer = Solver("dense").solve(posed, None)
    assert (answer.objective, answer.bound) == pytest.approx((targets.mean() / 2,) * 2, rel=1e-7)


def test_the_time_limit_ends_the_iterations(monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)
    solver = Solver("auto", time_limit=4)
    assert solver.solve(random_program(0), None).status == "time_limit"
    assert (solver.solves, solver.fallbacks) == (1, [])


def test_auto_says_why_it_passed_a_program_on():
    solver = Solver()
    solver.solve(random_program(0), None)
    assert (solver.name, solver.fallbacks) == ("dense", [])
    for _ in range(2):
        assert solver.solve(EXPONENTIAL, None).objective == pytest.approx(np.e)
    assert solver.name == "dense + clarabel"
    assert solver.fallbacks == ["the dense solver does not take exponential cones"]


def test_a_long_chain_of_scalars_is_left_to_a_sparse_solver():
    steps = Matrix.of(sparse.eye_array(1500) - sparse.eye_array(1500, k=-1))
    solver = Solver()
    answer = solver.solve(program(np.ones(1500), Block("nonneg", steps, -np.ones(1500))), None)
    assert answer.objective == pytest.approx(1500 * 1501 / 2)
    assert solver.name == "clarabel"
    assert "scalar unknowns" in solver.fallbacks[0]


@pytest.mark.parametrize("fault", ["stalls", "breaks a row", "is not finite", "stops short"])
def test_a_faulty_answer_is_not_believed(fault, monkeypatch):
    solve = dense.solve

    def faulty(*given):
        answer = solve(*given)
        return {
            "stalls": Answer("failed", detail="its iterations stalled"),
            "breaks a row": replace(answer, x=answer.x - 1),
            "is not finite": replace(answer, x=answer.x * np.nan),
            "stops short": replace(answer, x=answer.x + 0.1),
        }[fault]

    monkeypatch.setattr(dense, "solve", faulty)
    posed, solver = program([1], block("nonneg", [[1]], [-2])), Solver()
    assert solver.solve(posed, None).objective == pytest.approx(2)
    assert solver.name == "dense + clarabel"
    assert len(solver.fallbacks) == 1
    assert Solver("dense").solve(posed, None).status == "failed"


def test_a_general_solvers_failure_is_not_blamed_on_dense(monkeypatch):
    solver = Solver()
    solver.solve(random_program(0), None)
    monkeypatch.setattr(cvxpy_backend, "solve", lambda *given: Answer("failed"))
    assert solver.solve(EXPONENTIAL, None).status == "failed"
    assert solver.fallbacks == ["the dense solver does not take exponential cones"]


def test_an_answer_that_has_run_off_is_not_believed(monkeypatch):
    far = Answer("optimal", np.array([1e11]), duals=(np.zeros(1),))
    monkeypatch.setattr(cvxpy_backend, "solve", lambda *given: far)
    posed = program([1], block("nonneg", [[1]], [-2]))
    assert Solver("clarabel").solve(posed, None).status == "failed"


@pytest.mark.parametrize(
    ("text", "obstacle"),
    [
        ("variable a\nminimize exp(a) - a", "exponential cones"),
        ("variable a in [0.5, 3] integer\nminimize a", "integer variables"),
    ],
)
def test_asking_for_dense_where_it_does_not_apply(text, obstacle):
    with pytest.raises(shapedsl.ModelError, match=f"`dense` does not take {obstacle}"):
        shapedsl.parse(text).solve(solver="dense")


def test_a_dense_solve_does_not_load_cvxpy():
    script = (
        "import sys, shapedsl\n"
        "shapedsl.load('models/parabola.shape').solve()\n"
        "assert 'cvxpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(("name", "level"), [("gamma", 12), ("poisson", 12), ("tweedie", 5)])
def test_newton_steps_where_the_means_span_seven_decades(name, level):
    """At the optimum of a likelihood with a log link, the score equations hold."""
    rng = np.random.default_rng(0)
    design = np.polynomial.legendre.legvander(rng.uniform(-1, 1, 200), 9)
    targets = draw_targets(rng, name, level + 8 * np.tanh(3 * design[:, 1]))
    fitted = loss(name, design, targets, LIKELIHOODS[name])
    answer = Solver("dense").solve(program([0] * 10, losses=[fitted], groups=(range(10),)), None)
    means, power = np.exp(design @ answer.x), {"gamma": 2, "poisson": 1, "tweedie": 1.4}[name]
    scores = (targets - means) * means ** (1 - power)
    assert np.abs(scores @ design).max() < 1e-4 * np.abs(scores).sum()


def random_linear_program(seed):
    """Small whole numbers make ties, degenerate vertices and empty interiors common."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([3, 8, 45]))
    rows = int(size * rng.uniform(0.7, 3))
    matrix = rng.integers(-2, 3, (rows, size)) * (rng.random((rows, size)) < 3 / size)
    matrix = np.vstack([matrix, rng.integers(-1, 2, (2, size))])
    offset = rng.integers(-(seed % 2), 3, rows + 2) - matrix @ rng.integers(-3, 4, size)
    costs = rng.integers(-(seed % 3 == 0), 3, rows + 2) @ matrix
    return costs, matrix, offset


# In the last three, only a sum holds some unknown at the optimum.
@pytest.mark.parametrize("seed", [*range(40), 262, 406, 488])
def test_random_linear_programs_against_the_simplex_method(seed):
    costs, matrix, offset = random_linear_program(seed)
    feasible, expected = (
        optimize.linprog(c, -matrix, offset, bounds=(None, None)) for c in (0 * costs, costs)
    )
    status = "optimal" if expected.success else "unbounded" if feasible.success else "infeasible"
    answer = Solver("dense").solve(program(costs, block("nonneg", matrix, offset)), None)
    assert answer.status == status
    if expected.success:
        assert answer.objective == pytest.approx(expected.fun, rel=1e-6, abs=1e-7)
