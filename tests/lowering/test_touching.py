"""Constraints that leave each other no room at a point still give the best fit, proved."""

import numpy as np
import pytest

from tests.harness import (
    GAUSSIAN,
    LAPLACE,
    MATERN,
    broken_on_grid,
    noisy,
    problem_of,
    solve,
)
from tests.refine.dense_grid import Radial, Unknown, mean_loss, optimum

GRID = np.linspace(0, 1, 401)
LEFT, RIGHT, MIDDLE = slice(0, 201), slice(200, 401), 200


def hinge(x):
    return 2 * np.maximum(x - 0.5, 0)


def bowl(x):
    return (x - 0.4) ** 2


def step(x):
    return np.tanh(10 * (x - 0.45))


# The constraints, the data's truth, and the same constraints on a grid's f, f′ and f″.
CASES = {
    "pinned ends": (
        "f(0) == 0; f(1) == 1; 0 <= f <= 1; f increasing",
        lambda x: 1.3 * hinge(x) - 0.1,
        lambda f, d, dd: [f[0] == 0, f[-1] == 1, d >= 0],
    ),
    "interior zero": (
        "f(0.5) == 0; f >= 0",
        bowl,
        lambda f, d, dd: [f[MIDDLE] == 0, d[MIDDLE] == 0, f[:MIDDLE] >= 0, f[MIDDLE + 1 :] >= 0],
    ),
    "convex then concave": (
        "f convex on [0, 0.5]; f concave on [0.5, 1]",
        step,
        lambda f, d, dd: [dd[LEFT] >= 0, dd[RIGHT] <= 0],
    ),
    "peak": (
        "f increasing on [0, 0.5]; f decreasing on [0.5, 1]",
        lambda x: np.sin(4 * x),
        lambda f, d, dd: [d[LEFT] >= 0, d[RIGHT] <= 0],
    ),
}


def solved_and_checked(text, data, points):
    fit = solve(text, data)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert broken_on_grid(problem_of(text, data), fit, points) == []
    return fit


@pytest.mark.parametrize("name", CASES)
def test_touching_costs_no_more_than_the_gap(name):
    constraints, truth, on_grid = CASES[name]
    data = noisy(truth, rows=40)
    fit = solved_and_checked(GAUSSIAN + constraints, data, 20_001)
    f = Unknown(Radial(0.2), [(data["x"], 0), (GRID, 0), (GRID, 1), (GRID, 2)])
    cost = mean_loss("squared", data["y"] - f.values[0]) + 1e-5 * f.squared_norm
    best = optimum(cost, on_grid(*f.values[1:]))
    assert best * (1 - 1e-6) <= fit.objective <= best * 1.0015


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (MATERN + "f convex", hinge),
        (MATERN + CASES["interior zero"][0], bowl),
        (MATERN + CASES["convex then concave"][0], step),
        (LAPLACE + CASES["interior zero"][0], bowl),
        (GAUSSIAN + "f(0) == 0; df(0) == 0; d2f(0) == 0; f >= 0", lambda x: x**3),
        (GAUSSIAN + "f(0) == 0; f <= sqrt(x)", np.sqrt),
        (GAUSSIAN + "0 <= f <= x^2", lambda x: x),
        (GAUSSIAN + "f(0) == 0; x * df <= f", np.sqrt),
    ],
)
def test_rough_kernels_and_deeper_contacts_meet_the_gap(text, truth):
    assert solved_and_checked(text, noisy(truth, rows=30), 1001).gap <= 1e-3


@pytest.mark.parametrize(
    ("trend", "constraints", "degree"),
    [
        ("constant", "f increasing; f decreasing", 0),
        ("constant", "f increasing; f(0) == f(1)", 0),
        ("linear", "f convex and concave", 1),
    ],
)
def test_constraints_that_leave_only_the_trend_give_the_best_trend(trend, constraints, degree):
    data = noisy(np.sqrt, rows=30)
    text = f"function f(x) kernel gaussian(0.3) trend {trend}; fit y ~ f(x) ridge 1e-4\n"
    fit = solve(text + constraints, data)
    expected = np.polyval(np.polyfit(data["x"], data["y"], degree), data["x"])
    assert fit.certificate.proved
    assert fit.predict(data) == pytest.approx(expected, abs=1e-4)
