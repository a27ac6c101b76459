"""Work that a spline's fit leaves out, because it could not change the result."""

import numpy as np
import pytest

import shapedsl
from shapedsl.functionals.arrays import Ranker
from shapedsl.functionals.rows import picking
from shapedsl.refine import workspace
from shapedsl.refine.subproblems import SolveResult
from shapedsl.selection import observations
from shapedsl.solvers import Solver
from shapedsl.spaces.marginal import Quadratic

X = np.linspace(0, 1, 80)
NOISE = np.random.default_rng(0).normal(size=80) / 10
HINGE = {"x": X, "y": 3 * np.maximum(X - 0.5, 0) + NOISE}


@pytest.fixture
def solves(monkeypatch):
    programs, solve = [], Solver.solve

    def counted(self, program, *others):
        programs.append(program)
        return solve(self, program, *others)

    monkeypatch.setattr(Solver, "solve", counted)
    return programs


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_relaxed_solution_that_clears_the_tightening_is_kept(loss, solves, monkeypatch):
    model = shapedsl.parse(f"fit y ~ f(x) loss {loss}; f convex")
    kept = model.solve(HINGE)
    assert len(solves) == 1 and kept.certificate.proved
    monkeypatch.setattr(SolveResult, "carried_to", lambda *_: None)
    assert kept.objective == pytest.approx(model.solve(HINGE).objective, rel=1e-7)
    assert len(solves) == 3


def test_one_that_dips_between_its_points_is_not(solves):
    model = shapedsl.parse("function f(x) kernel spline(knots = 8); fit y ~ f(x); f increasing")
    fit = model.solve({"x": X, "y": (X > 0.5) + NOISE / 10})
    assert len(solves) > 1 and fit.certificate.proved
    assert np.diff(fit["f"](np.linspace(0, 1, 5001))).min() >= -1e-15


def test_rows_without_room_are_looked_for_only_if_a_solution_shows_none(monkeypatch):
    searched, search = [], workspace.with_forced_rows
    monkeypatch.setattr(workspace, "with_forced_rows", lambda a: searched.append(a) or search(a))
    assert shapedsl.parse("fit y ~ f(x); f >= 0; f <= 1").solve(HINGE).certificate.proved
    assert not searched
    flat = shapedsl.parse("fit y ~ f(x); f >= 0; f <= 0 on [0, 0.4]").solve(HINGE)
    assert searched and flat["f"](0.2) == 0


def test_equal_rows_are_merged_without_changing_the_choice(monkeypatch):
    x = np.repeat(np.arange(12.0), 20)
    data = {"x": x, "y": np.round(np.sqrt(x) * 2 + np.random.default_rng(1).normal(size=len(x)))}
    model = shapedsl.parse("fit y ~ f(x) loss pinball(0.8); f increasing")
    merged = model.solve(data)
    monkeypatch.setattr(observations, "_merged", lambda rows, *_: rows)
    assert merged.hyperparameters == model.solve(data).hyperparameters


@pytest.mark.parametrize("count", [0, 1, 2, 500])
@pytest.mark.parametrize("power", [1, 40])
def test_ranks_are_those_of_a_binary_search(count, power):
    rng = np.random.default_rng(count)
    edges = np.sort(rng.uniform(size=count) ** power)
    beside = [np.nextafter(edges, end) for end in (-1, 2)]
    values = np.concatenate([rng.uniform(-1, 2, 5000), edges, *beside, [-1e308, 1e308]])
    assert np.array_equal(Ranker(edges).below(values), np.searchsorted(edges, values))


def test_matrices_of_one_shape_share_nothing():
    first = picking(np.array([1.0, 2]), np.array([2, 0]), 3)
    second = picking(np.array([3.0, 0]), np.array([1, 1]), 3)
    second.eliminate_zeros()
    assert first.toarray().tolist() == [[0, 0, 1], [2, 0, 0]]
    assert (picking(np.ones(2), np.array([0, 2]), 3) @ np.arange(1.0, 4)).tolist() == [1, 3]


def test_quantiles_that_share_an_eigenbasis_get_the_same_choice(monkeypatch):
    text = "function q[t in {0.2, 0.7}](x); fit y ~ q[t](x) loss pinball(t); q noncrossing"
    shared = shapedsl.parse(text).solve(HINGE)
    monkeypatch.setattr(Quadratic, "multiples", None)
    assert shared.hyperparameters == shapedsl.parse(text).solve(HINGE).hyperparameters
