"""Every model directly in models/ solves, is proved, and passes an independent check."""

import functools

import numpy as np
import pytest

import shapedsl
from tests.harness import CHECKOUT, broken_on_grid, problem_of, solve

MODELS = CHECKOUT / "models"
NAMES = sorted(path.stem for path in MODELS.glob("*.shape"))


@functools.cache
def solved(name, **options):
    return solve(shapedsl.load(MODELS / f"{name}.shape"), **options)


def table(name):
    return np.loadtxt(MODELS / "data" / name, delimiter=",", skiprows=1, unpack=True)


def test_the_models_are_found():
    assert {"catenary", "engel", "parabola"} <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_proved_and_holds_on_100_000_points(name):
    fit = solved(name)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.gap <= 1e-3
    assert broken_on_grid(problem_of(shapedsl.load(MODELS / f"{name}.shape")), fit) == []


def test_engels_curves_are_quantiles():
    """With a free constant, an unconstrained τ-quantile has a share τ of the rows below it."""
    income, food = table("engel.csv")
    below = (food[:, None] <= solved("engel")["q"](income)).mean(axis=0)
    assert below == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.015)


def test_the_optima_are_those_that_were_simulated():
    found = solved("optimum").answers["optimum"]
    for strain, truth in {"cold": 22, "mild": 30, "warm": 37}.items():
        assert truth - 2 < found[strain].lower < truth < found[strain].upper < truth + 2


def test_the_catenary_reaches_its_closed_form():
    """The rope meets the floor at 0.2 and 0.8 alone, so it is an interpolant of least norm."""
    x, y = np.array([0, 0.2, 0.5, 0.8, 1]), np.array([0, 0.5, 1.5, 0.5, 0])
    weights = np.linalg.solve(np.exp(-abs(x[:, None] - x) / 0.2), y)
    grid = np.linspace(0.2, 0.8, 601)
    exact = np.exp(-abs(grid[:, None] - x) / 0.2) @ weights
    assert exact.min() >= 0.5 - 1e-12
    assert min(weights[[1, 3]]) > 0
    fit = solved("catenary")
    assert fit.objective == pytest.approx(np.sqrt(y @ weights), rel=1e-3)
    assert fit.lower_bound <= np.sqrt(y @ weights) * (1 + 1e-9)


def test_thirty_balls_give_the_catenarys_known_value():
    fit = solved("catenary", tightening="ball", cells=30)
    assert fit.certificate.proved
    assert fit.objective == pytest.approx(1.974609, abs=2e-6)


def test_plain_kernel_ridge_breaks_the_parabolas_shape():
    x, y = table("parabola_simulated.csv")
    grid = np.linspace(0, 2, 2001)
    gram, across = (np.exp(-2 * (points[:, None] - x) ** 2) for points in (x, grid))
    ridge = across @ np.linalg.solve(gram + 1e-4 * len(x) * np.eye(len(x)), y)
    assert (np.maximum.accumulate(ridge) - ridge).max() > 0.05

    free, hard = solved("parabola", method="unconstrained"), solved("parabola")
    assert free["f"](grid) == pytest.approx(ridge, abs=0.02)
    assert free.certificate.checks[0].verdict == "violated"
    assert np.diff(hard["f"](grid)).min() >= 0
    errors = [np.mean((fit["f"](grid) - grid**2) ** 2) for fit in (hard, free)]
    assert errors[0] < errors[1]


def test_the_parabolas_data_follow_their_recipe():
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(-2, 2, 30))
    recipe = [x, x**2 + 0.5 * rng.standard_normal(30)]
    assert table("parabola_simulated.csv") == pytest.approx(np.array(recipe), abs=1e-4)
