"""`loss negbin`, with its theta written or estimated."""

import numpy as np
import pytest
from scipy import optimize, stats

import shapedsl
from shapedsl.model.losses import NegativeBinomial, Poisson
from tests.harness import solve

CURVE = "fit y ~ f(x) + log(exposure) loss negbin\nf increasing"


def counts(theta, rows=2000, level=1.0):
    rng = np.random.default_rng(0)
    x, exposure = rng.random(rows), rng.uniform(0.5, 2, rows)
    means = exposure * np.exp(level + 1.5 * x**2)
    mixed = means * rng.gamma(theta, 1 / theta, rows) if theta else means
    return {"x": x, "exposure": exposure, "y": rng.poisson(mixed).astype(float)}


def log_likelihood(theta, means, y):
    return stats.nbinom.logpmf(y, theta, theta / (theta + means))


@pytest.fixture(scope="module")
def curve():
    return solve(CURVE, counts(3))


def test_the_likeliest_theta_is_scipys():
    data, weights = counts(0.7), np.arange(2000) % 3
    y, means = data["y"], data["exposure"] * 4
    best = optimize.minimize_scalar(
        lambda theta: -weights @ log_likelihood(theta, means, y), bounds=(0.1, 10)
    )
    for scale in (1, 1e-6):
        found = NegativeBinomial().likeliest(np.log(means), y, scale * weights)
        assert found == pytest.approx(best.x, rel=1e-4)


def test_a_large_theta_gives_poissons_loss():
    values, y = np.array([-400, -3, 0, 2, 13.8155]), np.array([1, 0, 4, 7, 1e6])
    assert NegativeBinomial(1e18).value(values, y) == pytest.approx(Poisson().value(values, y))


@pytest.mark.parametrize("written", ["", "(2)", "(theta = 2)"])
def test_a_parametric_fit_agrees_with_statsmodels(written):
    sm, data = pytest.importorskip("statsmodels.api"), counts(3)
    given = data["y"], sm.add_constant(data["x"])
    fit = solve(f"fit y ~ linear(x) + log(exposure) loss negbin{written}", data)
    if written:
        family = sm.families.NegativeBinomial(alpha=0.5)
        peer = sm.GLM(*given, family, exposure=data["exposure"]).fit()
        assert fit.loss == pytest.approx(peer.deviance / 2 / 2000) and not fit.hyperparameters
    else:
        peer = sm.NegativeBinomial(*given, exposure=data["exposure"]).fit(method="newton", disp=0)
        assert fit.hyperparameters["theta"] == pytest.approx(1 / peer.params[2], rel=1e-3)
    assert [fit["intercept"], fit["linear(x)"]] == pytest.approx(peer.params[:2], abs=2e-4)


def test_a_curve_and_its_theta_are_recovered(curve):
    theta, x = curve.hyperparameters["theta"], np.linspace(0.1, 0.9, 9)
    assert curve.status == "optimal" and theta == pytest.approx(3, rel=0.1)
    assert curve["f"](x) == pytest.approx(1 + 1.5 * x**2, abs=0.1)
    assert f"`loss negbin({theta:g})` keeps it" in curve.summary()
    assert "param theta" not in curve.summary(choices=True)


@pytest.mark.parametrize("level", [-2, 1, 9])
def test_poisson_counts_get_a_large_theta(level):
    data = counts(None, level=level)
    fit = solve(CURVE, data)
    assert fit.status == "optimal" and data["y"].mean() / fit.hyperparameters["theta"] < 0.1


def test_a_saved_fit_keeps_theta_for_its_intervals(curve, tmp_path):
    data, at = counts(3), {"x": [0.3, 0.7], "exposure": [1, 1]}
    curve.save(tmp_path / "a.fit")
    loaded = shapedsl.load_fit(tmp_path / "a.fit")
    theta = loaded.hyperparameters["theta"]
    kept = CURVE.replace("negbin", f"negbin({theta})")
    bands = [fit.intervals(at, 0.8, training=data) for fit in (loaded, solve(kept, data))]
    assert bands[0].upper - bands[0].lower == pytest.approx(bands[1].upper - bands[1].lower, 0.05)


def test_intervals_have_the_width_of_the_variance():
    data = counts(0.5) | {"exposure": np.ones(2000)}
    fit = solve("variable a\nfit y ~ a + log(exposure) loss negbin", data)
    band, mean = fit.intervals({"exposure": [1.0]}, 0.9, draws=400), data["y"].mean()
    deviation = np.sqrt((mean + mean**2 / fit.hyperparameters["theta"]) / 2000)
    assert band.upper - band.lower == pytest.approx(2 * 1.645 * deviation, rel=0.25)


def test_held_out_losses_use_the_estimate():
    data = counts(20, rows=600)
    comparison = shapedsl.Model(CURVE).compare(data, holdout=0.3)
    assert comparison.hyperparameters["theta"] == pytest.approx(20, rel=0.4)
    # Half a deviance is about a half for each row, and under a theta of 1 it would be 0.15.
    assert comparison["hard"].held_out_loss == pytest.approx(0.55, abs=0.12)


def test_each_fit_has_its_own_and_a_taken_key_is_numbered():
    data = counts(3) | {"z": counts(0.5)["y"]}
    fits = "fit y ~ theta(x) + log(exposure) loss negbin\nfit z ~ g(x) + log(exposure) loss negbin"
    chosen = solve(fits, data).hyperparameters
    assert "kernel" in chosen["theta"]
    assert [chosen["theta 2"], chosen["theta 3"]] == pytest.approx([3, 0.5], rel=0.15)


def test_a_param_is_tuned_beside_it():
    fit = solve(f"param slope in {{0.1, 5}}\n{CURVE}\nf lipschitz(slope)", counts(3, rows=400))
    assert fit.hyperparameters["slope"] == 5
    assert fit.hyperparameters["theta"] == pytest.approx(3, rel=0.3)


def test_bad_input_is_refused():
    with pytest.raises(shapedsl.ModelError, match="theta must be positive"):
        solve("fit y ~ f(x) loss negbin(0)", counts(3))
    with pytest.raises(shapedsl.DataError, match="zero or more"):
        solve("fit y - 1 ~ f(x) loss negbin", counts(3))
