"""Many groups and many quantile levels, whose members are kept apart."""

import numpy as np
import pytest

from shapedsl.functionals.families import tied_members
from shapedsl.functionals.sites import Points
from shapedsl.lowering import centring
from shapedsl.model.regions import Rows
from shapedsl.program.symmetric import Storage
from shapedsl.selection import designs
from shapedsl.selection.binning import binned
from tests.harness import problem_of, solve

GROUPS = "function g[k in kind](x)"
WRITTEN = f"{GROUPS} kernel spline(knots = 12)"
LEVELS = "function q[i in 1..20](x) kernel spline(knots = 12); "
LEVELS += "fit y ~ q[i](x) loss pinball(i / 21) ridge 1e-3; q noncrossing; q increasing"


def grouped(count=48, rows=15):
    rng, kind = np.random.default_rng(0), np.arange(count).repeat(rows)
    x, z = rng.uniform(size=(2, len(kind)))
    truth = rng.normal(size=count)[kind] + np.tanh(6 * (x - rng.uniform(0.2, 0.8, count)[kind]))
    y, won = truth + 0.2 * rng.normal(size=len(x)), rng.logistic(size=len(x)) < truth / 2
    return {"x": x, "z": z, "kind": kind, "y": y, "won": 1.0 * won, "truth": truth}


DATA = grouped()


@pytest.fixture
def whole_sizes(monkeypatch):
    """The sizes of the matrices that were factored whole."""
    sizes, root = [0], Storage.root
    monkeypatch.setattr(Storage, "root", lambda own, m: sizes.append(own.size) or root(own, m))
    return sizes


@pytest.mark.parametrize(
    "text",
    [
        f"{WRITTEN}; fit y ~ g[kind](x) ridge 1e-4; g increasing",
        f"{WRITTEN}; fit y ~ g[kind](x) + linear(z) ridge 1e-4; g increasing",
        f"{WRITTEN}; fit won ~ g[kind](x) loss logistic ridge 1e-2; g increasing; -3 <= g <= 3",
        f"{WRITTEN}; fit y ~ g[kind](x) ridge 1e-6; g increasing within 0.01",
        f"{WRITTEN}; fit y ~ g[kind](x) ridge 1e-4; g increasing; g >= -1; g(0.3) == -1",
        f"{GROUPS} kernel gaussian(0.3); fit y ~ g[kind](x) ridge 1e-4; g increasing",
        LEVELS,
    ],
)
def test_a_band_finds_the_optimum_of_a_general_solver(text, whole_sizes):
    data = grouped(1, 40) if text == LEVELS else DATA
    fit = solve(text, data, solver="dense")
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert max(whole_sizes) < 100
    assert fit.objective == pytest.approx(solve(text, data, solver="clarabel").objective, rel=1e-3)


@pytest.mark.parametrize("kernel", ["spline(knots = 12)", "gaussian(0.3) trend linear"])
def test_groups_beside_a_shared_curve_are_centred_as_a_whole(kernel, whole_sizes, monkeypatch):
    text = f"function f(x) kernel {kernel}; {GROUPS} kernel {kernel}; "
    text += "fit y ~ f(x) + g[kind](x) ridge 1e-4"
    fit, x = solve(text, DATA), DATA["x"]
    assert max(whole_sizes) < 100
    assert abs(np.mean(fit.predict(DATA) - fit["f"](x))) < 1e-9
    monkeypatch.setattr(centring, "FEWEST_IN_CROWD", 1000)
    tied = solve(text, DATA)
    assert fit["f"](x) == pytest.approx(tied["f"](x), abs=1e-4)
    assert fit.predict(DATA) == pytest.approx(tied.predict(DATA), abs=1e-5)


@pytest.mark.parametrize("count", [6, 24])
def test_the_ridge_of_groups_is_that_of_the_prior_that_drew_them(count):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)
    prior = np.exp(-0.5 * (np.subtract.outer(x, x) / 0.15) ** 2) + 1e-10 * np.eye(30)
    curves = np.linalg.cholesky(prior) @ rng.normal(size=(30, count))
    y = curves.T.ravel() + 0.3 * rng.normal(size=curves.size)
    data = {"x": np.tile(x, count), "y": y, "kind": np.arange(count).repeat(30)}
    fit = solve(f"{GROUPS} kernel gaussian(0.15) trend none; fit y ~ g[kind](x)", data)
    assert 1 / 2 < fit.hyperparameters["g"]["ridge"] / (0.3**2 / len(y)) < 2


@pytest.mark.parametrize("kernel", ["", "kernel gaussian"])
@pytest.mark.parametrize("shared", ["", "+ linear(z)", "+ factor(kind)", "+ h(z)"])
def test_members_kept_apart_get_the_choice_of_the_whole_matrix(kernel, shared, monkeypatch):
    text, data = f"{GROUPS} {kernel}; fit y ~ g[kind](x) {shared}", grouped(16, 20)
    if "z" in shared:
        data["z"] = data["z"] + np.sin(5 * data["x"])
        data["y"] = data["y"] + data["z"]
    apart = solve(text, data).predict(data)
    monkeypatch.setattr(designs, "FEWEST_IN_CROWD", 1000)
    assert np.std(apart - solve(text, data).predict(data)) < 0.01


def test_many_groups_are_fitted_as_closely_as_few(whole_sizes):
    data, text = grouped(160, 30), f"{GROUPS}; fit y ~ g[kind](x); g increasing"
    few = {name: column[:600] for name, column in data.items()}
    many = solve(text, data)
    assert (many.status, many.certificate.proved) == ("optimal", True)
    assert max(whole_sizes) < 100
    errors = [np.std(fit.predict(few) - few["truth"]) for fit in (many, solve(text, few))]
    assert errors[0] < min(1.05 * errors[1], 0.1)


def test_a_missing_label_predicts_nothing_and_leaves_the_other_rows_alone():
    fit = solve(f"{WRITTEN}; fit y ~ g[kind](x) ridge 1e-4; g increasing", DATA)
    found = fit.predict({"x": [0.5, 0.5, 0.5], "kind": [3, np.nan, 0]})
    assert found == pytest.approx([fit["g"][3](0.5), np.nan, fit["g"][0](0.5)], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "tied"),
    [
        ("fit y ~ q[i](x); q noncrossing", 16),
        ("fit y ~ q[i](x); q[1] <= q[11]", 40),
        ("fit y ~ q[i](x); q[1] <= q[100]", 100),
        ("fit y ~ q[i](x); q[1] == q[2]", 100),
        ("fit y ~ q[1](x) + q[2](z)", 100),
    ],
)
def test_only_members_that_rows_read_together_are_tied(text, tied):
    model = problem_of(f"function q[i in 1..100](x); {text}", DATA).model
    assert tied_members(model) == {"q": tied}


def test_labels_are_never_binned():
    problem = problem_of(f"{GROUPS}; fit y ~ g[kind](x)", grouped(800, 5))
    rows = Points.of(problem, Rows(problem.model.fits[0].table))
    inputs = [column for column in rows.values if column.name != "y"]
    table = binned(rows, inputs)
    for column in inputs:
        assert np.array_equal(table.cells.values[column][table.index], rows.values[column])
