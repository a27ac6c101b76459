"""Log-concave densities."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import shapedsl
from shapedsl.verify import certify
from tests.harness import estimate_of, problem_of, solve

GAMMA, GRID = stats.gamma(3), np.linspace(0, 25, 5001)
FREE = "fit density p(x) on [0, 25]"
SHAPED = FREE + "; p logconcave"
ROWS = {"x": GAMMA.rvs(500, 0)}


def error(fit):
    return np.sqrt(integrate.simpson((fit["p"](GRID) - GAMMA.pdf(GRID)) ** 2, x=GRID))


@pytest.fixture(scope="module")
def fit():
    return solve(SHAPED, ROWS)


def test_500_gamma_draws_are_closer_to_the_truth_than_with_no_shape():
    samples = [{"x": GAMMA.rvs(500, seed)} for seed in range(20)]
    shaped, free = (
        np.mean([error(solve(text, own)) for own in samples]) for text in (SHAPED, FREE)
    )
    assert shaped < free


def test_the_mass_is_one_and_the_logarithm_is_concave(fit):
    values = fit["p"](GRID)
    assert [check.verdict for check in fit.certificate.checks] == ["proved"] * 3
    assert integrate.simpson(values, x=GRID) == pytest.approx(1, abs=1e-7)
    assert np.diff(np.log(values), 2).max() <= 1e-12
    exact = np.log(fit.predict(ROWS)).sum()
    assert fit.statistics["log_likelihood"] == pytest.approx(
        exact, abs=0.05
    )  # It is read by cells.
    assert fit.predict({"x": [-1, 26]}).tolist() == [0, 0]


def test_the_verifier_refuses_a_mass_that_is_off_by_a_millionth(fit):
    estimate = estimate_of(fit)
    raised = {m: replace(e, constant=e.constant + 1e-6) for m, e in estimate.functions.items()}
    checks = certify(problem_of(SHAPED, ROWS), replace(estimate, functions=raised)).checks
    assert [check.verdict for check in checks] == ["proved", "proved", "violated"]
    assert checks[2].amount == pytest.approx(1e-6, rel=1e-2)


@pytest.mark.parametrize("region", ["[0, 1e4]", "[-1e6, 1e6]"])
def test_a_far_wider_region_gives_much_the_same_density(fit, region):
    wide = solve(SHAPED.replace("[0, 25]", region), ROWS)
    assert wide.certificate.proved
    assert not wide.warnings
    assert error(wide) < 2 * error(fit)


def test_a_rising_sample_that_must_fall_is_uniform():
    rows = {"x": np.random.default_rng(0).beta(3, 1, 300)}
    fit = solve("fit density p(x) on [0, 1]; p logconcave and decreasing", rows)
    assert fit["p"]([0, 0.5, 1]) == pytest.approx([1, 1, 1], abs=1e-3)


def test_each_member_of_a_family_has_its_own_mass():
    kinds = np.resize(["a", "b", "b"], 500)
    rows = {"x": ROWS["x"] / (1 + (kinds == "a")), "k": kinds}
    fit = solve("function p[j in k](x); fit density p[k](x) on [0, 25]; p logconcave", rows)
    for kind in "ab":
        values = fit.predict({"x": GRID, "k": [kind] * len(GRID)})
        assert integrate.simpson(values, x=GRID) == pytest.approx(1, abs=1e-6)
        mean = integrate.simpson(GRID * values, x=GRID)
        assert mean == pytest.approx(rows["x"][kinds == kind].mean(), rel=0.02)


def test_a_bound_can_be_verified_but_not_imposed(fit):
    peak = fit["p"](GRID).max()
    verdicts = [fit.verify(f"p <= {peak * k} on [0, 25]").checks[0].verdict for k in (1.01, 0.99)]
    assert verdicts == ["proved", "violated"]
    with pytest.raises(shapedsl.ModelError, match=r"(?s)E240.*unimodal"):
        solve(SHAPED + "; p <= 0.2", ROWS)


def test_it_is_zero_outside_its_region_and_nothing_is_proved_there(fit):
    asked = solve(SHAPED + "; ask a = p(-1); ask tail = integral(p, [5, 99])", ROWS).answers
    tail = integrate.simpson(fit["p"](GRID[1000:]), x=GRID[1000:])
    assert [asked["a"].value, asked["tail"].value] == pytest.approx([0, tail], abs=1e-6)
    with pytest.raises(shapedsl.ModelError, match="outside its region"):
        fit.verify("p >= 1e-30 on [-1, 0]")


def test_an_outlier_widens_the_tail():
    """The likeliest log-concave density has the mean of its sample."""
    rows = {"x": np.append(ROWS["x"], 99)}
    values = solve(SHAPED.replace("25", "100"), rows)["p"](grid := 4 * GRID)
    assert integrate.simpson(grid * values, x=grid) == pytest.approx(rows["x"].mean(), rel=0.02)


def test_correlated_arguments_are_about_as_likely_as_under_their_normal_fit():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 300)
    text = "fit density p(a, b) on [-6, 6]^2; p logconcave"
    fit = solve(text, rows := {"a": z[:, 0], "b": z[:, 1]}, gap=0.01)
    normal = stats.multivariate_normal(z.mean(axis=0), np.cov(z.T)).logpdf(z).mean()
    assert np.log(fit.predict(rows)).mean() == pytest.approx(normal, abs=0.03)


def test_its_mode_is_a_place(fit):
    found = solve(SHAPED + "; p unimodal at mode", ROWS)
    assert found["mode"] == pytest.approx(GRID[fit["p"](GRID).argmax()], abs=0.05)


def test_it_needs_a_density_and_rows_that_differ():
    with pytest.raises(shapedsl.ModelError, match=r"(?s)E240.*concave"):
        solve("fit x ~ f(x); f logconcave", ROWS)
    with pytest.raises(shapedsl.DataError, match="same in every row"):
        solve(SHAPED, {"x": [2.0] * 5})
