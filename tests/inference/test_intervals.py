import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapedsl
from shapedsl import DataError, ModelError, ShapeWarning, SolveError
from shapedsl.inference import bootstrap, drawing, draws_for, refits
from shapedsl.model.certificate import Certificate
from shapedsl.model.losses import LOSSES, Squared

RNG = np.random.default_rng(0)
X = np.linspace(0, 1, 60)
DATA = {"x": X, "y": np.maximum(X - 0.5, 0) + 0.1 * RNG.standard_normal(60)}
SMOOTH = "function f(x) kernel gaussian(bandwidth = 0.3); fit y ~ f(x) ridge 1e-3"
GRID = {"x": np.linspace(0, 1, 501)}


@pytest.fixture
def fit():
    return shapedsl.parse(f"{SMOOTH}; f increasing").solve(DATA)


def test_every_draw_and_both_bounds_obey_the_shape(fit):
    lower, upper = bounds = fit.intervals(GRID, 0.8, draws=12)
    assert bounds.lower is lower and lower.shape == (501,)
    assert (lower <= fit.predict(GRID)).all() and (fit.predict(GRID) <= upper).all()
    draws = [shapedsl.Fit(own).predict(GRID) for own in bootstrap(fit._record, draws=12).records]
    assert len({values[0] for values in draws}) == 12
    assert np.diff([lower, upper, *draws]).min() >= -1e-12


def test_draws_follow_a_fit_that_ignores_the_shape():
    fit = shapedsl.parse(f"{SMOOTH}; f decreasing").solve(DATA, method="unconstrained")
    lower, upper = fit.intervals({"x": [0.2, 1.0]}, 0.8, draws=9)
    assert upper[0] < lower[1]


def test_the_seed_alone_decides_the_draws(fit):
    first = fit.intervals(GRID, 0.8, draws=12, seed=1)
    assert not np.array_equal(first, fit.intervals(GRID, 0.8, draws=12, seed=2))
    again = shapedsl.parse(f"{SMOOTH}; f increasing").solve(DATA)
    assert_array_equal(first, again.intervals(GRID, 0.8, draws=12, seed=1, jobs=2))


def test_draws_are_made_once(fit, monkeypatch):
    wide = fit.intervals(GRID, 0.8, draws=9)
    monkeypatch.delattr(drawing, "piloted")
    narrow = fit.intervals(GRID, 0.4, draws=9)
    assert (wide.lower <= narrow.lower).all() and (wide.lower < narrow.lower).any()


def test_a_family_with_a_factor_has_a_column_for_each_member():
    data = DATA | {"kind": ["a", "b"] * 30}
    fit = shapedsl.parse(
        "function q[t in {0.25, 0.75}](x) kernel gaussian(bandwidth = 0.5)\n"
        "fit y ~ q[t](x) + factor(kind) loss pinball(t) ridge 1e-2; q noncrossing"
    ).solve(data)
    new = {"x": [0.5, np.nan, 0.9, 0.5], "kind": ["a", "a", "b", None]}
    lower, upper = fit.intervals(new, 0.8, draws=9)
    assert_array_equal(np.isnan([lower, upper]), [np.isnan(fit.predict(new))] * 2)
    assert (lower < upper)[[0, 2]].all() and (np.diff([lower, upper])[:, [0, 2]] >= 0).all()


def test_each_draw_of_a_density_is_one():
    fit = shapedsl.parse(
        "function p(x) kernel gaussian(bandwidth = 0.4)\nfit density p(x) on [0, 1] ridge 1e-2"
    ).solve({"x": X**2})
    for record in bootstrap(fit._record, draws=9).records:
        values = shapedsl.Fit(record).predict(GRID)
        assert np.trapezoid(values, GRID["x"]) == pytest.approx(1, abs=1e-4)
    lower, upper = fit.intervals({"x": [0.5, 2.0]}, 0.8, draws=9)
    assert 0 <= lower[0] < upper[0] and lower[1] == upper[1] == 0


def refuse_proofs(monkeypatch, fit, refused):
    """The verifier turns down the calls of these numbers. The fit and pilots come before 1."""
    calls, certify = itertools.count(-refits._PILOTS), refits.certify
    check = fit.verify("f decreasing").checks[0]
    monkeypatch.setattr(
        refits,
        "certify",
        lambda *given: Certificate((check,)) if next(calls) in refused else certify(*given),
    )


def test_an_unproved_draw_is_repaired_or_replaced_and_counted(fit, monkeypatch):
    refuse_proofs(monkeypatch, fit, {1, 2, 3, 4})
    with pytest.warns(ShapeWarning, match="W630.*1 draw.*of the 9 used, 1 "):
        fit.intervals(GRID, 0.8, draws=9)


def test_there_is_no_interval_from_draws_that_mostly_fail(fit, monkeypatch):
    refuse_proofs(monkeypatch, fit, range(1, 100))
    with pytest.raises(SolveError, match=r"E633.*9 of 9 draws"):
        fit.intervals(GRID, 0.5, draws=3)


def test_a_time_limit_that_leaves_no_draws_is_an_error(fit):
    with pytest.raises(SolveError, match="time limit"):
        fit.intervals(GRID, time_limit=1e-9)


def test_higher_levels_get_more_draws():
    assert [draws_for(level) for level in (0.5, 0.95, 0.99, 0.999)] == [200, 200, 1000, 10_000]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"level": 95}, "give 0.95"),
        ({"level": float("nan")}, "between 0 and 1"),
        ({"level": "high"}, "between 0 and 1"),
        ({"level": 1 - 1e-9}, "needs at least"),
        ({"draws": 38}, "at least 39 draws"),
        ({"draws": 50.5}, "whole number"),
        ({"seed": -1}, "whole number"),
    ],
)
def test_bad_arguments_are_named(fit, given, message):
    with pytest.raises(ModelError, match=message):
        fit.intervals(GRID, **given)


def test_a_fit_with_no_noise_to_measure_is_refused():
    exact = shapedsl.parse("fit y ~ linear(x)").solve({"x": [0, 1], "y": [1, 3]})
    with pytest.raises(DataError, match=r"E632.*2\.0 degrees of freedom on 2 rows"):
        exact.intervals(GRID)
    no_data = shapedsl.parse("function f(x) kernel linear; minimize norm(f)^2; f(1) == 1").solve()
    with pytest.raises(ModelError, match="E632"):
        no_data.intervals(GRID)


def test_rounding_in_the_draws_does_not_break_an_equality():
    model = "function f(x) kernel gaussian(0.5); fit y ~ f(x) ridge 1e-8; f(0) == 0"
    lower, upper = shapedsl.parse(model).solve(DATA).intervals({"x": [0, 0.5]}, 0.8, draws=9)
    assert max(-lower[0], upper[0]) < 1e-8 and upper[1] - lower[1] > 0.01


def test_a_chosen_ridge_is_kept_where_a_weaker_one_defeats_the_proofs(monkeypatch):
    fit, failures = shapedsl.parse("fit y ~ f(x)").solve(DATA), iter([4, 0])
    monkeypatch.setattr(
        drawing, "piloted", lambda *given: refits.piloted(*given)._replace(failed=next(failures))
    )
    with pytest.warns(ShapeWarning, match="W632"):
        fit.intervals(GRID, 0.5, draws=3)


def test_a_new_loss_without_a_link_has_intervals_that_move_with_the_response(monkeypatch):
    class Halved(Squared):
        name, is_quadratic, factor = "halved", False, 0.5

    monkeypatch.setitem(LOSSES, Halved.name, Halved)
    x = np.linspace(0, 1, 40)
    y = x + np.random.default_rng(0).normal(0, 0.1, 40)
    model = shapedsl.parse("function f(x) kernel gaussian(1); fit y ~ f(x) loss halved ridge 1e-3")
    low, high = (
        model.solve({"x": x, "y": y + shift}).intervals({"x": [0.5]}, 0.8, draws=9)
        for shift in (-3, 7)
    )
    assert np.array(high) == pytest.approx(np.array(low) + 10, abs=1e-3)
