"""PR4PC by each search, and what a path names."""

import numpy as np
import pytest
from pytest import approx

import shapedsl
from shapedsl.studies import findings, penalized
from shapedsl.studies.penalized import PathPoint
from tests.studies.cases import COUPLED, SEPARATE, SMOOTH, WAVY, finding, kinds, shipped


def prices(path):
    return np.array([[*point.multipliers.values()] for point in path.points])


def test_a_path_follows_the_derived_curve_and_names_nothing():
    path = shipped("ordering").path()
    assert (path.status, path.search, path.findings) == ("traced", "grid", ())
    m = np.minimum(prices(path)[:, 0], 2)
    assert (m[0], m[-1]) == (0, 2)
    assert [point.loss for point in path.points] == approx(m**2 / 2, abs=1e-4)
    assert [point.violations["ordered"] for point in path.points] == approx(2 - m, abs=1e-4)


def test_a_path_compiles_once(monkeypatch):
    built, build = [], penalized.Workspace
    monkeypatch.setattr(penalized, "Workspace", lambda *args: built.append(args) or build(*args))
    assert len(shipped("ordering").path(multipliers=[0.25, 0.5, 1, 1.25, 1.5]).points) == 5
    assert len(built) == 1


def test_a_grid_returns_the_stored_solution_of_least_loss():
    path = shipped("ordering").path(thresholds=0.5, multipliers=[3, 1, 1.6, 1.8])
    assert [point.meets for point in path.points] == [True, False, True, True]
    assert path.best.multipliers == {"ordered": 1.6}
    assert (path.best.loss, path.direct.loss) == approx((1.28, 1.125), abs=1e-4)


def test_a_dict_of_lists_gives_every_combination():
    path = shapedsl.parse(SEPARATE).path(multipliers={"first": [2, 4], "second": np.array([1, 3])})
    assert prices(path).tolist() == [[2, 1], [2, 3], [4, 1], [4, 3]]
    assert path.points[-1].violations == approx({"first": 1, "second": 0.25}, abs=1e-4)


@pytest.mark.parametrize("search", ["bisection", "subgradient"])
def test_one_multiplier_is_found(search):
    path = shipped("ordering").path(thresholds=0.5, search=search)
    assert (path.status, path.findings) == ("met", ())
    assert path.best.violations["ordered"] <= 0.5
    assert path.best.multipliers["ordered"] == approx(1.5, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "thresholds", "loss", "duals"),
    [
        (SEPARATE, (1, 0.25), 5.125, (4, 3)),
        (SEPARATE, (1, 5), 4, (4, 0)),
        (SEPARATE, (1, 0), 6, None),
        (COUPLED, (2, 1600), 1.64, (1, 0.001)),
    ],
    ids=["separate", "one slack", "one exact", "coupled"],
)
def test_subgradient_ascent_finds_several(text, thresholds, loss, duals):
    limits = dict(zip(("first", "second"), thresholds, strict=True))
    path = shapedsl.parse(text).path(thresholds=limits)
    assert (path.search, path.status) == ("subgradient", "met")
    assert all(path.best.violations[name] <= limit for name, limit in limits.items())
    assert path.best.loss == approx(loss, rel=1e-3)
    if duals:
        assert [*path.best.multipliers.values()] == approx(duals, rel=0.1, abs=1e-4)


def test_ascent_starts_along_the_subgradient():
    path = shapedsl.parse(SEPARATE).path(thresholds={"first": 1, "second": 0.25})
    _, start, following = path.points[:3]
    # Its unit for each multiplier is the first one tried.
    expected = start.prices**2 * (start.indices - [1, 0.25])
    step = following.prices - start.prices
    assert step / np.linalg.norm(step) == approx(expected / np.linalg.norm(expected), abs=1e-3)


def test_a_model_that_maximizes():
    path = shapedsl.parse("variable w; maximize -(w - 3)^2; w <= 1").path(thresholds=0.5)
    assert (path.best.loss, path.direct.loss) == approx((-2.25, -2.25), abs=1e-3)
    assert path.findings == ()


def test_pr4pc_reaches_pc_on_a_function():
    path = shapedsl.parse(SMOOTH + "f increasing").path(WAVY, thresholds=0.2, gap=1e-4)
    assert path.best.violations["c1"] <= 0.2
    assert path.best.loss == approx(path.direct.loss, rel=1e-3)
    assert path.findings == ()


def test_thresholds_that_are_met_for_free_take_one_point():
    assert prices(shipped("ordering").path(thresholds=3)).tolist() == [[0]]


def test_no_multiplier_of_a_grid_meets_the_thresholds():
    path = shipped("ordering").path(thresholds=0.5, multipliers=[0.5, 1])
    assert (path.status, path.best, kinds(path)) == ("not_met", None, {"not_met"})
    assert "no multiplier tried met" in str(path)
    assert path.direct.loss == approx(1.125, abs=1e-5)


@pytest.mark.parametrize("search", ["grid", "bisection", "subgradient"])
def test_no_search_meets_impossible_thresholds(search):
    model = shapedsl.parse("variable w in [0, 1]; minimize w^2; far: w >= 3")
    path = model.path(thresholds=0.5, search=search)
    assert (path.status, path.best, path.direct) == ("not_met", None, None)
    assert "not_met" in kinds(path)
    assert path.direct_failure
    assert min(p.violations["far"] for p in path.points if p.fit) == approx(2, abs=1e-4)


def test_an_unbounded_pr_is_named():
    path = shapedsl.parse("variable w; minimize -2 * w; cap: w <= 1").path(multipliers=[1, 1.9, 3])
    assert [point.status for point in path.points] == ["unbounded", "unbounded", "optimal"]
    assert finding(path, "unbounded").multipliers == {"cap": 1.9}
    assert path.to_dict()["points"][0]["loss"] is None


def test_ascent_leaves_multipliers_at_which_pr_is_unbounded():
    model = shapedsl.parse("variable a; variable b; minimize -2 * a - 90 * b; a <= 1; b <= 1")
    path = model.path(thresholds=0.5)
    assert path.status == "met"
    assert {"unbounded", "short_of_direct"} <= kinds(path)


def test_hard_constraints_that_contradict_raise():
    model = shapedsl.parse("variable w in [0, 1]; minimize w^2; w == 2; w <= 0")
    with pytest.raises(shapedsl.InfeasibleError):
        model.path()


def point(multipliers, indices, status="optimal", slack=1e-6):
    def named(values):
        return dict(zip("ab", values, strict=True))

    return PathPoint(named(multipliers), status, 1.0, named(indices), slack=slack)


def test_a_rise_is_named_only_where_global_optima_could_not_rise():
    low = point((1, 1), (0.5, 0.5))
    (found,) = findings.rises([point((2, 1), (0.6, 0.1)), low])
    assert (found.code, found.multipliers) == ("W704", {"a": 2, "b": 1})
    for innocent in (
        point((2, 1), (0.4, 0.9)),
        point((2, 5), (0.6, 0.1)),
        point((2, 1), (0.6, 0.1), slack=0.2),
    ):
        assert not [*findings.rises([low, innocent])]


@pytest.mark.parametrize("status", ["failed", "gap_missed", "time_limit"])
def test_numerical_trouble_is_named(status):
    (found,) = findings.troubles([point((1, 1), (1, 1)), point((1e9, 1), (0, 1), status)])
    assert (found.kind, found.multipliers) == ("numerical_trouble", {"a": 1e9, "b": 1})


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"search": "bisect", "thresholds": 1}, "E700", "bisection"),
        ({"search": "bisection"}, "E700", "needs `thresholds`"),
        ({"search": "subgradient", "thresholds": 1, "multipliers": [1]}, "E700", "its own"),
        ({"multipliers": []}, "E700", "from 1 to 1,000"),
        ({"multipliers": [1, -1]}, "E500", "-1"),
        ({"multipliers": "1"}, "E500", "'1'"),
        ({"thresholds": float("nan")}, "E500", "nan"),
        ({"thresholds": {"orderd": 1}}, "E500", "ordered"),
        ({"thresholds": {1: 1}}, "E700", "names of constraints"),
        ({"gap": 0}, "E500", "gap"),
    ],
)
def test_bad_options(options, code, words):
    with pytest.raises(shapedsl.ModelError, match=words) as caught:
        shipped("ordering").path(**options)
    assert caught.value.diagnostics[0].code == code


@pytest.mark.parametrize("study", ["path", "theorem1"])
def test_a_model_with_nothing_to_penalize(study):
    with pytest.raises(shapedsl.ModelError, match="E701"):
        getattr(shapedsl.parse("variable w; minimize w^2; w == 1"), study)(multipliers=1)
