"""The draws' spread, against standard errors that are known in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import shapedsl
from shapedsl.inference import bootstrap

ROWS = 300
X = np.linspace(-1, 1, ROWS)
DESIGN = np.column_stack([np.ones(ROWS), X])
# Three standard errors of a deviation from 100 draws. Half the variance would be off by 0.29.
CLOSE = 0.22


def deviations(fit, data, draws=100):
    records = bootstrap(fit._record, draws=draws).records
    return np.std([shapedsl.Fit(record).predict(data) for record in records], axis=0)


def at_zero(information):
    """The standard error of a line's intercept, from each row's information."""
    return np.sqrt(np.linalg.inv(DESIGN.T @ (DESIGN * np.c_[information * np.ones(ROWS)]))[0, 0])


def test_least_squares_follows_noise_that_varies():
    noise = np.where(X > 0, 1.0, 0.1)
    data = {"side": X > 0, "y": noise * np.random.default_rng(0).standard_normal(ROWS)}
    fit = shapedsl.parse("fit y ~ factor(side)").solve(data)
    found = deviations(fit, {"side": np.array([False, True])})
    assert_allclose(found, np.array([0.1, 1.0]) / np.sqrt(ROWS / 2), rtol=CLOSE)


def test_few_rows_give_students_interval():
    y = np.array([1.0, 2.5, 1.7, 3.1])
    fit = shapedsl.parse("variable m; fit y ~ m").solve({"y": y})
    lower, upper = fit.intervals({"y": y[:1]}, 0.9, draws=600)
    expected = stats.t.interval(0.9, 3, y.mean(), stats.sem(y))
    assert_allclose(upper - lower, np.ptp(expected), rtol=0.15)


def test_a_gap_in_the_data_has_the_posteriors_width():
    rng, ridge, new = np.random.default_rng(1), 1e-4, np.array([0.0, 0.7])
    x = X[np.abs(X) > 0.4]

    def kernel(a, b):
        return np.exp(-(np.subtract.outer(a, b) ** 2) / (2 * 0.2**2))

    fit = shapedsl.parse(
        f"function f(x) kernel gaussian(bandwidth = 0.2) trend none; fit y ~ f(x) ridge {ridge}"
    ).solve({"x": x, "y": np.sin(3 * x) + 0.1 * rng.standard_normal(len(x))})
    gram, cross = kernel(x, x) + len(x) * ridge * np.eye(len(x)), kernel(x, new)
    left = 1 - np.sum(cross * np.linalg.solve(gram, cross), axis=0)
    expected = 0.1 * np.sqrt(left / (len(x) * ridge))
    assert expected[0] > 10 * expected[1]
    assert_allclose(deviations(fit, {"x": new}), expected, rtol=CLOSE)


P, MEAN = expit(X), np.exp(1 + X)
LOSSES = {
    "weight w": (lambda r: r.normal(X, 20**-0.5), at_zero(20)),
    "loss absolute": (lambda r: X + r.uniform(-1, 1, ROWS), at_zero(1)),
    "loss huber(10)": (lambda r: r.normal(X), at_zero(1)),
    "loss logistic": (lambda r: r.binomial(1, P), at_zero(P * (1 - P)) / 4),
    "loss logistic weight w": (lambda r: r.binomial(20, P) / 20, at_zero(20 * P * (1 - P)) / 4),
    "loss poisson": (lambda r: r.poisson(MEAN), np.e * at_zero(MEAN)),
    "loss gamma": (lambda r: r.gamma(4, MEAN / 4), np.e * at_zero(4)),
    "loss tweedie(1.5)": (lambda r: r.gamma(MEAN**0.5, MEAN**0.5), np.e * at_zero(MEAN**0.5)),
}


@pytest.mark.parametrize("clauses", LOSSES)
def test_each_loss_has_its_asymptotic_error(clauses):
    simulate, expected = LOSSES[clauses]
    data = {"x": X, "y": simulate(np.random.default_rng(2)), "w": np.full(ROWS, 20)}
    fit = shapedsl.parse(f"fit y ~ linear(x) {clauses}").solve(data)
    assert_allclose(deviations(fit, {"x": [0.0]}), expected, rtol=CLOSE)


def test_counts_that_are_fitted_exactly_keep_their_binomial_error():
    data = {"dose": ["low", "high"], "y": [0.2, 0.5], "w": [100, 400]}
    fit = shapedsl.parse("fit y ~ factor(dose) loss logistic weight w").solve(data)
    assert_allclose(deviations(fit, data), [0.04, 0.025], rtol=CLOSE)
