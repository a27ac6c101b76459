"""Intervals and standard errors, against those that are known in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from shapedsl.inference import smoothing
from tests.harness import solve

ROWS = 400
X = np.linspace(-1, 1, ROWS)
DESIGN = np.column_stack([np.ones(ROWS), X])
Z = stats.norm.ppf(0.975)


def halves(fit, data, **options):
    lower, upper = fit.intervals(data, **options)
    return (upper - lower) / 2


def least_squares(design, y):
    """The coefficients, their covariance, the noise's variance and its degrees of freedom."""
    inverse, freedom = np.linalg.inv(design.T @ design), len(y) - design.shape[1]
    coefficients = inverse @ design.T @ y
    variance = np.sum((y - design @ coefficients) ** 2) / freedom
    return coefficients, variance * inverse, variance, freedom


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_linear_terms_get_the_classical_figures(origin):
    rng, x, kind = np.random.default_rng(0), X[::20] * 50, np.resize(["a", "b"], 20)
    y = x / 50 + (kind == "b") + rng.standard_normal(20)
    fit = solve("fit y ~ linear(x) + factor(kind)", {"x": x + origin, "kind": kind, "y": y})
    design = np.column_stack([np.ones(20), x, kind == "b"])
    coefficients, covariance, variance, freedom = least_squares(design, y)
    errors = fit.standard_errors
    assert_allclose(
        [errors["linear(x)"], errors['factor(kind)["b"]']], covariance.diagonal()[1:] ** 0.5, 1e-5
    )
    assert errors['factor(kind)["a"]'] == 0 and "standard error" in str(fit)
    new, row, t = (
        {"x": [origin + 80], "kind": ["b"]},
        np.array([1, 80, 1]),
        stats.t.ppf(0.975, freedom),
    )
    assert_allclose(halves(fit, new), t * np.sqrt(row @ covariance @ row), 1e-5)
    assert_allclose(
        halves(fit, new, kind="prediction"), t * np.sqrt(row @ covariance @ row + variance), 1e-5
    )
    misses = y - design @ coefficients
    expected = {"edf": 3, "rmse": np.std(misses), "deviance_explained": 1 - misses.var() / y.var()}
    assert fit.statistics == pytest.approx(expected, 1e-5)


def test_a_band_on_a_line_is_that_of_working_and_hotelling_or_a_little_less():
    y = X + np.random.default_rng(0).standard_normal(ROWS)
    fit, far = (
        solve("fit y ~ linear(x)", {"x": X, "y": y}),
        {"x": np.tan(np.linspace(-1.57, 1.57, 99))},
    )
    ratio = np.sqrt(2 * stats.f.ppf(0.95, 2, ROWS - 2)) / stats.t.ppf(0.975, ROWS - 2)
    assert_allclose(halves(fit, far, simultaneous=True), ratio * halves(fit, far), rtol=0.04)
    # One row still gets a band for the whole of the data's range.
    one = {"x": [0.0]}
    assert 1.15 < halves(fit, one, simultaneous=True) / halves(fit, one) < ratio * 1.03


def test_least_squares_follows_noise_that_varies():
    noise = np.where(X > 0, 1.0, 0.1)
    data = {"side": X > 0, "y": noise * np.random.default_rng(0).standard_normal(ROWS)}
    fit, new = solve("fit y ~ factor(side)", data), {"side": np.array([False, True])}
    sizes = np.array([np.std(data["y"][data["side"] == side], ddof=1) for side in new["side"]])
    assert_allclose(halves(fit, new), Z * sizes / np.sqrt(ROWS / 2), rtol=0.02)
    assert_allclose(halves(fit, new, kind="prediction"), Z * sizes, rtol=0.02)


def test_a_gap_in_the_data_has_the_posteriors_width(monkeypatch):
    monkeypatch.setattr(smoothing, "MULTIPLES", np.ones(1))
    rng, ridge, new = np.random.default_rng(1), 1e-4, np.array([0.0, 0.7])
    x = X[np.abs(X) > 0.4]

    def kernel(a, b):
        return np.exp(-(np.subtract.outer(a, b) ** 2) / (2 * 0.2**2))

    y = np.sin(3 * x) + 0.1 * rng.standard_normal(len(x))
    text = f"function f(x) kernel gaussian(0.2) trend none; fit y ~ f(x) ridge {ridge}"
    fit = solve(text, {"x": x, "y": y})
    gram, cross = kernel(x, x) + len(x) * ridge * np.eye(len(x)), kernel(x, new)
    hat, left = (
        np.linalg.solve(gram, kernel(x, x)),
        1 - np.sum(cross * np.linalg.solve(gram, cross), 0),
    )
    variance = np.sum((y - hat @ y) ** 2) / (len(x) - np.trace(hat))
    expected = np.sqrt(variance * left / (len(x) * ridge))
    assert expected[0] > 10 * expected[1]
    assert_allclose(halves(fit, {"x": new}), Z * expected, rtol=0.02)
    assert fit.statistics["edf"] == pytest.approx(np.trace(hat), 1e-3)


def test_a_bound_on_the_norm_counts_as_the_ridge_that_gives_that_norm():
    y = np.sin(3 * X) + 0.3 * np.random.default_rng(0).standard_normal(ROWS)
    gram, data = np.exp(-(np.subtract.outer(X, X) ** 2) / 0.08), {"x": X, "y": y}
    weights = np.linalg.solve(gram + ROWS * 0.01 * np.eye(ROWS), y)
    text = "function f(x) kernel gaussian(0.2) trend none; fit y ~ f(x)"
    held = solve(f"{text}; norm(f) <= {np.sqrt(weights @ gram @ weights)}", data)
    assert_allclose(halves(held, data), halves(solve(f"{text} ridge 0.01", data), data), rtol=0.02)


def at_zero(information):
    """The standard error of a line's intercept, from each row's information."""
    return np.sqrt(np.linalg.inv(DESIGN.T @ (DESIGN * np.c_[information * np.ones(ROWS)]))[0, 0])


P, MEAN = expit(X), np.exp(1 + X)
LOSSES = {
    "weight w": (lambda r: r.normal(X, 20**-0.5), at_zero(20)),
    "loss absolute": (lambda r: X + r.uniform(-1, 1, ROWS), at_zero(1)),
    "loss pinball(0.75)": (lambda r: X + r.uniform(-1, 1, ROWS), at_zero(4 / 3)),
    "loss huber(10)": (lambda r: r.normal(X), at_zero(1)),
    "loss logistic": (lambda r: r.binomial(1, P), at_zero(P * (1 - P))),
    "loss logistic weight w": (lambda r: r.binomial(20, P) / 20, at_zero(20 * P * (1 - P))),
    "loss poisson": (lambda r: r.poisson(MEAN), at_zero(MEAN)),
    "loss negbin(2)": (
        lambda r: r.negative_binomial(2, 2 / (2 + MEAN)),
        at_zero(2 * MEAN / (2 + MEAN)),
    ),
    "loss gamma": (lambda r: r.gamma(4, MEAN / 4), at_zero(4)),
    "loss tweedie(1.5)": (
        lambda r: r.gamma(r.poisson(2 * MEAN**0.5), MEAN**0.5 / 2),
        at_zero(MEAN**0.5),
    ),
}


@pytest.mark.parametrize("clauses", LOSSES)
def test_each_loss_has_its_asymptotic_error_and_holds_new_rows(clauses):
    (simulate, expected), rng = LOSSES[clauses], np.random.default_rng(2)
    data = {"x": X, "y": simulate(rng), "w": np.full(ROWS, 20)}
    fit = solve(f"fit y ~ linear(x) {clauses}", data)
    # A dispersion or a density that is estimated from 400 rows is good to about 6%.
    assert fit.standard_errors["intercept"] == pytest.approx(expected, rel=0.15)
    lower, upper = fit.intervals(data, 0.8, kind="prediction")
    new = np.array([simulate(rng) for _ in range(20)])
    assert (
        np.mean((lower < new) & (new < upper)) - 0.04
        < 0.8
        < np.mean((lower <= new) & (new <= upper)) + 0.04
    )


def test_skewed_noise_has_lopsided_prediction_bounds():
    x = np.linspace(0, 1, 4000)
    fit = solve("fit y ~ f(x)", {"x": x, "y": x + np.random.default_rng(0).exponential(size=4000)})
    bounds = np.ravel(fit.intervals({"x": [0.5]}, 0.9, kind="prediction"))
    assert_allclose(bounds, 0.5 + stats.expon.ppf([0.05, 0.95]), atol=0.12)


def test_counts_that_are_fitted_exactly_keep_their_binomial_error():
    data = {"dose": ["low", "high"], "y": [0.2, 0.5], "w": [100, 400]}
    bounds = solve("fit y ~ factor(dose) loss logistic weight w", data).intervals(data)
    assert_allclose(np.diff(logit(bounds), axis=0)[0] / 2 / Z, [16**-0.5, 100**-0.5], rtol=1e-3)


def test_a_difference_of_quantiles_counts_their_correlation():
    y = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    text = (
        "variable q[t in {0.25, 0.75}]; fit y ~ q[t] loss pinball(t); ask iqr = q[0.75] - q[0.25]"
    )
    found = solve(text, {"y": y}).answers["iqr"]
    error = np.sqrt((2 * 3 / 16 - 2 / 16) / 4000) / stats.norm.pdf(stats.norm.ppf(0.25))
    assert (found.upper - found.lower) / 2 == pytest.approx(Z * error, rel=0.08)


def repeated(groups, size):
    rng, child = np.random.default_rng(0), np.arange(groups * size) // size
    y = rng.standard_normal(groups)[child] + 0.5 * rng.standard_normal(len(child))
    return {"child": child, "y": y}, y.reshape(groups, size).mean(axis=1)


def test_clusters_of_equal_size_give_students_interval_on_their_means():
    data, means = repeated(12, 10)
    fit, expected = solve("variable m; fit y ~ m", data), stats.t.ppf(0.975, 11) * stats.sem(means)
    assert_allclose(halves(fit, {"y": [0]}, cluster="child"), expected, rtol=1e-6)
    assert halves(fit, {"y": [0]}) < expected / 3


@pytest.mark.parametrize("groups", [40, 2500])
def test_a_random_term_counts_for_the_mean_and_for_a_new_subject(groups):
    data, means = repeated(groups, 4)
    fit, new = solve("fit y ~ random(child)", data), {"child": [-1]}
    assert_allclose(halves(fit, new), Z * stats.sem(means), rtol=0.08)
    assert_allclose(halves(fit, new, kind="prediction"), Z * np.std(data["y"]), rtol=0.08)


def test_a_large_table_keeps_the_error_of_a_rare_level():
    kind = np.where(np.arange(60_000) % 6000 == 7, "rare", "common")
    y = np.random.default_rng(0).standard_normal(len(kind))
    fit = solve("fit y ~ factor(kind)", {"kind": kind, "y": y})
    found = halves(fit, {"kind": ["rare", "common"]})
    assert_allclose(found, Z / np.sqrt([10, 59_990]), rtol=0.03)
    assert fit.statistics["rmse"] == pytest.approx(np.std(y), 1e-4)


def test_a_written_ridge_that_is_too_large_widens_the_bounds_by_its_bias():
    truth = np.sin(3 * X)
    data = {"x": X, "y": truth + np.random.default_rng(0).normal(0, 0.1, ROWS)}
    fit = solve("function f(x) kernel gaussian(0.6); fit y ~ f(x) ridge 0.01", data)
    misses = np.abs(fit.predict(data) - truth)
    assert misses.max() > 0.1 and np.mean(misses < halves(fit, data)) > 0.9


def test_a_mass_of_a_density_with_an_empty_tail_has_the_binomial_error():
    x = np.random.default_rng(0).beta(2, 5, 2000)
    fit = solve("fit density p(x) on [0, 1]; ask a = integral(p, [0, 0.25])", {"x": x})
    share, mass = stats.beta.cdf(0.25, 2, 5), fit.answers["a"]
    assert mass.upper - mass.lower == pytest.approx(
        2 * Z * np.sqrt(share * (1 - share) / 2000), 0.15
    )
    assert fit.intervals({"x": [0.98]}).upper < 0.05


def test_counts_of_zero_bound_the_mean_and_leave_a_peak_its_error():
    t = np.arange(60.0)
    data = {"t": t, "y": np.random.default_rng(0).poisson(100 * np.exp(-(((t - 30) / 7) ** 2)))}
    fit = solve("fit y ~ f(t) loss poisson; ask top = argmax(f)", data)
    assert not data["y"][:10].any()
    # One count of zero is alone enough to put its mean under -log(0.025).
    assert (fit.intervals({"t": t[:10]}).upper < 3.7).all()
    assert 28.5 < fit.answers["top"].lower < 30 < fit.answers["top"].upper < 31.5


def test_clusters_that_the_curve_passes_through_still_count_as_noise():
    held, new = [], np.linspace(0.1, 0.9, 7)
    for rng in map(np.random.default_rng, range(8)):
        subject = np.arange(25).repeat(20)
        x = rng.random(25)[subject]
        y = x + rng.normal(0, 0.5, 25)[subject] + rng.normal(0, 0.1, 500)
        fit = solve("fit y ~ f(x); f increasing", {"x": x, "y": y, "s": subject})
        held.append(np.abs(fit.predict({"x": new}) - new) < halves(fit, {"x": new}, cluster="s"))
    assert np.mean(held) > 0.85


def test_eight_noisy_rows_leave_freedom_for_an_interval():
    x, held = np.linspace(0, 1, 8), []
    for rng in map(np.random.default_rng, range(8)):
        fit = solve("fit y ~ f(x)", data := {"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.2, 8)})
        held.append(np.abs(fit.predict(data) - np.sin(6 * x)) < halves(fit, data))
    assert np.mean(held) > 0.85
