"""The exact optimum lies between `lower_bound` and `objective`, and within `distance_bound`."""

import functools
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from shapedsl.spaces.kernel.basis import Basis
from tests import oracle
from tests.harness import (
    GAUSSIAN,
    MATERN,
    codes,
    expansion_of,
    noisy,
    outcome_of,
    solve,
)
from tests.refine.dense_grid import Radial, Unknown, mean_loss, optimum

# How far below the exact optimum the dense grid's may lie.
GRID_ERROR = 3e-5
SHAPES = [
    ("f >= 0.3", 0, lambda x, g: g - 0.3),
    ("f <= 0.2 + x^2", 0, lambda x, g: 0.2 + x**2 - g),
    ("f increasing", 1, lambda x, g: g),
    ("(1 + x) * df <= 1", 1, lambda x, g: 1 - cp.multiply(1 + x, g)),
    ("f convex", 2, lambda x, g: g),
]


@functools.cache
def random_case(seed):
    """A model's text, its data, its optimum by the dense grid, and that solution."""
    rng = np.random.default_rng(seed)
    shape, order, slack = SHAPES[seed % len(SHAPES)]
    smooth = seed % 3 or order == 2
    kernel = Radial(round(rng.uniform(0.15, 0.4), 2), None if smooth else order + 1.5)
    trend, ridge = rng.choice(["none", "constant", "linear"]), 10 ** rng.uniform(-5, -3)
    loss = rng.choice(["squared", "squared", "absolute", "huber(0.1)", "pinball(0.8)"])
    data = noisy(lambda x: x**2 + 0.3 * np.sin(9 * x), rows=30, seed=seed)
    grid = np.linspace(0, 1, 401) if smooth else np.union1d(np.linspace(0, 1, 81), data["x"])
    for _ in range(1 if smooth else 4):
        f = Unknown(kernel, [(data["x"], 0), (grid, order)], trend)
        objective = mean_loss(loss, data["y"] - f.values[0]) + ridge * f.squared_norm
        room = slack(grid, f.values[1])
        best = optimum(objective, [room >= 0])
        # A rough function dips between points at little cost, so those that bind get neighbours.
        binds = room.value < 1e-4
        grid = np.union1d(grid, ((grid[:-1] + grid[1:]) / 2)[binds[:-1] | binds[1:]])
    text = f"function f(x) kernel {kernel} trend {trend}\nfit y ~ f(x) loss {loss} ridge {ridge}\n"
    return text + shape, data, best, f


def assert_brackets(fit, best, error=GRID_ERROR):
    assert fit.certificate.proved
    assert outcome_of(fit).bound_scope == "rkhs"
    assert fit.lower_bound <= best * (1 + error)
    assert fit.objective >= best * (1 - 1e-7)
    assert fit.gap == pytest.approx(1 - fit.lower_bound / fit.objective)


def distance(fit, f):
    kernel_part = expansion_of(fit)
    kernel_part = replace(kernel_part, constant=0.0, slopes=0 * kernel_part.slopes)
    values = [oracle.derivatives(kernel_part, x, (order,)) for x, order in f.sections]
    centres = zip(kernel_part.centres, kernel_part.orders.tolist(), strict=True)
    own = [oracle.derivatives(kernel_part, centre[None], order)[0] for centre, order in centres]
    norm = float(np.sqrt(np.array(own) @ kernel_part.coefficients))
    return f.distance_to(np.concatenate(values).astype(float), norm)


@pytest.mark.parametrize("seed", range(10))
def test_the_gap_brackets_the_dense_grids_optimum(seed):
    text, data, best, _ = random_case(seed)
    fit = solve(text, data)
    assert_brackets(fit, best)
    assert fit.status == "optimal"
    assert fit.gap <= 1e-3


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (1, {"cells": 4}),
        (2, {"cells": 5}),
        (4, {"cells": 10}),
        (5, {"tightening": "ball", "cells": 40}),
        (7, {"tightening": "ball", "cells": 300}),
        (8, {"gap": 0.1}),
    ],
    ids=str,
)
def test_a_coarse_fit_is_within_its_distance_bound(seed, options):
    text, data, best, f = random_case(seed)
    fit = solve(text, data, **options)
    assert_brackets(fit, best)
    assert 0 < distance(fit, f) <= fit.distance_bound


def test_the_distance_bound_is_the_papers():
    fit = solve(GAUSSIAN + "f increasing", noisy(lambda x: np.sin(5 * x)), cells=6)
    modulus = 2 * 1e-5
    expected = np.sqrt(2 * (fit.objective - fit.lower_bound) / modulus)
    assert fit.distance_bound == pytest.approx(expected)


def test_there_is_no_distance_bound_without_a_ridge():
    text = "function f(x) kernel gaussian(0.3)\nfit y ~ f(x) ridge 0\nnorm(f) <= 3; f increasing"
    assert solve(text, noisy(np.sqrt)).distance_bound is None


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 8])
def test_a_truncated_basis_still_bounds_the_whole_space(seed, monkeypatch):
    """On four vectors the relaxation lies above the optimum, so only its correction can pass."""
    text, data, best, _ = random_case(seed)
    grown = Basis.grown

    def stunted(self, candidates, most, *rest, **named):
        return grown(self, candidates, max(0, min(most, 4 - self.rank)), *rest, **named)

    monkeypatch.setattr(Basis, "grown", stunted)
    fit = solve(text, data)
    assert len(expansion_of(fit).coefficients) <= 4
    assert fit.objective > 1.002 * best
    assert_brackets(fit, best)
    assert fit.status == "gap_missed"
    assert "W501" in codes(fit)


@pytest.mark.parametrize("length", [0.05, 0.3])
def test_least_norm_above_a_short_floor(length):
    """The solution is a multiple of k(·, 0) + k(·, length), which bulges in between."""
    fit = solve(
        f"function f(x) kernel gaussian(0.2) trend none; "
        f"minimize norm(f)^2; f >= 1 on [0, {length}]"
    )
    assert_brackets(fit, 2 / (1 + np.exp(-(length**2) / 0.08)), error=1e-9)
    assert fit.gap <= 1e-3


def test_a_maximum_is_bounded_from_above():
    fit = solve(
        "function f(x) kernel gaussian(1) trend none; maximize f(0.5)\n"
        "f(0) == 0; norm(f) <= 2; f increasing on [0, 0.5]"
    )
    best = 2 * np.sqrt(1 - np.exp(-0.25))
    assert best * (1 - 1e-3) <= fit.objective <= best * (1 + 1e-9)
    assert best * (1 - 1e-9) <= fit.lower_bound <= best * (1 + 1e-3)


@pytest.mark.parametrize("gap", [1e-2, 1e-5])
def test_refinement_reaches_the_gap_that_is_asked(gap):
    data = noisy(lambda x: 2 * np.maximum(x - 0.5, 0))
    fit = solve(GAUSSIAN + "f increasing and convex", data, gap=gap)
    assert fit.status == "optimal"
    assert 0 <= fit.gap <= gap


@pytest.mark.parametrize(
    "text", [GAUSSIAN + "f increasing", MATERN + "f <= 0.7"], ids=["smooth", "rough"]
)
def test_the_representer_basis_agrees_with_the_default(text):
    data = noisy(lambda x: x + 0.3 * np.sin(9 * x), rows=25)
    low_rank, full = (solve(text, data, basis=basis, gap=1e-4) for basis in ("auto", "representer"))
    assert full.certificate.proved
    assert set(data["x"]) <= set(expansion_of(full).centres.ravel())
    assert full.objective == pytest.approx(low_rank.objective, rel=1e-4)
    assert full.predict(data) == pytest.approx(low_rank.predict(data), abs=2e-3)
