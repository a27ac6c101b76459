"""What every back end must do. Optima are derived by hand, or found by another method."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from shapedsl.solvers import Solver
from tests.solvers.programs import LIKELIHOODS, block, draw_targets, loss, program

ROOT2 = np.sqrt(2)
DISC = block("soc", [[0, 0], [1, 0], [0, 1]], [1, 0, 0], 3)
EYE = np.eye(2)

SOLVED = {
    "vertex": (program([-1, -2], block("nonneg", [[-1, -1], [1, 0], [0, 1]], [4, -1, 0])), -7),
    "disc": (program([3, 4], DISC), -5),
    "projection": (program([0, 0], DISC, losses=[loss("squared", EYE, [3, 4], 0, [1, 1])]), 16),
    # The least t with t·I − [[2, 1, 0], [1, 2, 1], [0, 1, 2]] semidefinite.
    "eigenvalue": (
        program(
            [1], block("psd", [[1], [0], [0], [1], [0], [1]], [-2, -ROOT2, 0, -2, -ROOT2, -2], 6)
        ),
        2 + ROOT2,
    ),
    "median": (program([0], losses=[loss("pinball", [[1]] * 3, [0, 1, 9], 0.5)]), 1.5),
    "huber": (program([0], losses=[loss("huber", [[1]] * 3, [0, 0, 9], 1.0, [1, 1, 1])]), 8.25),
    "equality": (
        program([0, 0], block("zero", [[1, 1]], [-2]), losses=[loss("squared", EYE, [0, 0])]),
        1,
    ),
    "a face of optima": (program([1, 1], block("nonneg", [[1, 1], [1, 0], [0, 1]], [-1, 0, 0])), 1),
    "repeated rows": (program([1], block("nonneg", [[1]] * 50, [-2] * 50)), 2),
    "no interior": (program([1, 1], block("nonneg", [[1, 0], [-1, 0], [0, 1]], [-1, 1, -1])), 2),
    "an idle unknown": (program([1, 0], block("nonneg", [[1, 0]], [-3])), 3),
    "collinear columns": (program([0, 0], losses=[loss("squared", [[1, 1]] * 2, [0, 2])]), 1),
    "the cone's tip": (program([1, 1], block("soc", [[1, 0], [0, 2], [0, 1]], [-1, 0, 0], 3)), 1),
    "far away": (program([1], block("nonneg", [[1]], [-1e5])), 1e5),
    "a zero weight": (
        program([0], losses=[loss("pinball", [[1]] * 3, [0, 2, 9], 0.5, [1, 1, 0])]),
        1,
    ),
    "no loss until a row binds": (
        program(
            [0, 0],
            block("nonneg", [[-1, 1]], [0.5]),
            losses=[loss("squared", EYE, [3, 1], 0, [1, 1])],
            negligible=1e-10,
        ),
        1.125,
    ),
}
UNSOLVED = {
    "opposed rows": (program([1], block("nonneg", [[1], [-1]], [-1, 0])), "infeasible"),
    "barely opposed": (program([1], block("nonneg", [[1], [-1]], [-1, 0.999])), "infeasible"),
    "opposed equalities": (program([1], block("zero", [[1], [1]], [0, 1])), "infeasible"),
    "outside the disc": (program([0, 1], DISC, block("nonneg", [[1, 1]], [-2])), "infeasible"),
    "indefinite": (
        program([1], block("psd", [[1], [0], [0], [-1], [0], [0]], [-1, 0, 0, 0, 0, 1], 6)),
        "infeasible",
    ),
    "opposed, with a loss": (
        program(
            [0, 0],
            block("nonneg", [[1, 1], [-1, 0], [0, -1]], [-1, 0, 0]),
            losses=[loss("pinball", EYE, [1, 2], 0.3), loss("poisson", EYE, [1, 2])],
        ),
        "infeasible",
    ),
    "no rows": (program([1]), "unbounded"),
    "a ray": (program([-1, 0], block("nonneg", [[1, -1], [0, 1]], [0, 0])), "unbounded"),
    "up the cone": (
        program([-1, 0.5], block("soc", [[1, 0], [0, 1], [0, 0]], [0, 0, 1], 3)),
        "unbounded",
    ),
    "past a square": (program([0, 1], losses=[loss("squared", [[1, 0]], [1])]), "unbounded"),
    "steeper than a kink": (program([2], losses=[loss("pinball", [[1]], [1], 0.5)]), "unbounded"),
    "steeper than a likelihood": (
        program([2], losses=[loss("logistic", [[1]], [0.5])]),
        "unbounded",
    ),
}


@pytest.fixture(params=["dense", "clarabel"])
def solver(request):
    return Solver(request.param)


@pytest.mark.parametrize("name", SOLVED)
def test_known_optima(solver, name):
    posed, best = SOLVED[name]
    answer = solver.solve(posed, None)
    assert answer.status == "optimal"
    assert answer.objective == pytest.approx(best, rel=1e-6)
    assert best - 1e-5 * abs(best) <= answer.bound <= best + 1e-8 * abs(best)
    assert np.abs(posed.gradient(answer.duals, answer.slopes)).max() < 1e-5


@pytest.mark.parametrize("name", UNSOLVED)
def test_programs_without_a_solution(solver, name):
    posed, status = UNSOLVED[name]
    assert solver.solve(posed, None).status == status


def test_duals_are_the_prices_of_the_rows(solver):
    rows = block("nonneg", [[-1, -1, 0], [1, 0, 0], [0, 1, 0]], [4, -1, 0])
    answer = solver.solve(program([-1, -2, 5], rows, block("zero", [[0, 0, 2]], [-1])), None)
    np.testing.assert_allclose(np.concatenate(answer.duals), [2, 1, 0, 2.5], atol=1e-6)


@pytest.mark.parametrize("name", ["vertex", "disc", "eigenvalue"])
def test_a_backoff_keeps_the_answer_strictly_inside(solver, name):
    posed, best = SOLVED[name]
    (rows,) = posed.blocks
    answer = solver.solve(replace(posed, blocks=(replace(rows, backs_off=True),)), None, 1e-8)
    assert rows.shortfall(answer.x).max() < -5e-9
    assert answer.bound <= best + 1e-8 < answer.objective + 1e-8 < best + 1e-5


def test_a_backoff_is_given_up_where_there_is_no_room(solver):
    posed, best = SOLVED["no interior"]
    posed = replace(posed, blocks=(replace(posed.blocks[0], backs_off=True),))
    assert solver.solve(posed, None, 1e-4).objective == pytest.approx(best, rel=1e-7)


def test_a_spent_time_limit(solver, monkeypatch):
    limited, later = Solver(solver.name, 5), time.monotonic() + 10
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert limited.solve(SOLVED["disc"][0], None).status == "time_limit"


def half_deviances(name, predictors, targets):
    """From SciPy's densities, or for Tweedie from the textbook formula."""
    means = special.expit(predictors) if name == "logistic" else np.exp(predictors)
    if name == "tweedie":
        y, p = targets, LIKELIHOODS[name]
        return (
            y ** (2 - p) / (1 - p) / (2 - p)
            - y * means ** (1 - p) / (1 - p)
            + means ** (2 - p) / (2 - p)
        )
    log_density = {
        "logistic": lambda mean: stats.binom.logpmf(2 * targets, 2, mean) / 2,
        "poisson": lambda mean: stats.poisson.logpmf(targets, mean),
        "negbin": lambda mean: stats.nbinom.logpmf(targets, 2.5, 2.5 / (2.5 + mean)),
        "gamma": lambda mean: stats.expon.logpdf(targets, scale=mean),
    }[name]
    return log_density(targets) - log_density(means)


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("floor", [-9.0, 0.9])
def test_likelihoods_agree_with_a_general_minimizer(solver, name, floor):
    rng = np.random.default_rng(1)
    design, offsets = np.column_stack([np.ones(80), rng.normal(size=(80, 2))]), rng.random(80)
    targets = draw_targets(rng, name, design @ [0.5, 0.6, -0.4] + offsets)
    expected = optimize.minimize(
        lambda x: half_deviances(name, design @ x + offsets, targets).mean(),
        [0, 1, 0],
        bounds=[(None, None), (floor, None), (None, None)],
        tol=1e-13,
    )
    fitted = loss(name, design, targets, LIKELIHOODS[name], offsets=offsets)
    posed = program([0, 0, 0], block("nonneg", [[0, 1, 0]], [-floor]), losses=[fitted])
    answer = solver.solve(posed, None)
    np.testing.assert_allclose(answer.x, expected.x, atol=1e-4)
    assert (answer.objective, answer.bound) == pytest.approx((expected.fun,) * 2, rel=1e-6)


@pytest.mark.parametrize(("name", "unit"), [("poisson", 1e4), ("gamma", 1e-9), ("tweedie", 1e6)])
def test_a_constant_fits_the_mean_in_any_unit(solver, name, unit):
    targets = unit * np.array([1, 2, 3, 10.0])
    fitted = loss(name, np.ones((4, 1)), targets, LIKELIHOODS[name])
    answer = solver.solve(program([0], losses=[fitted]), None)
    assert np.exp(answer.x[0]) == pytest.approx(4 * unit, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("guess", [None, [3.0, -1.0, -1.0]])
def test_the_log_loss_gives_a_histogram(solver, unit, guess):
    shares = np.array([0.7, 0.299, 0.001])
    logs = loss("density", np.eye(3), np.zeros(3), 0, shares)
    total = block("zero", [[1, 1, 1]], [-unit])
    posed = program([0, 0, 0], total, losses=[logs], scales=np.full(3, unit))
    answer = solver.solve(posed, guess and unit * np.array(guess))
    np.testing.assert_allclose(answer.x / unit, shares, atol=1e-4)
    best = -shares @ np.log(unit * shares)
    assert (answer.objective, answer.bound) == pytest.approx((best, best), abs=1e-6)


def test_separable_classes_are_held_by_a_bound(solver):
    fitted = loss("logistic", [[-1], [1]], [0, 1])
    answer = solver.solve(program([0], block("nonneg", [[-1]], [6]), losses=[fitted]), None)
    assert answer.objective == pytest.approx(np.log1p(np.exp(-6)), rel=1e-5)
