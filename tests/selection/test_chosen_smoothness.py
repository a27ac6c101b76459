"""Smoothness that a model leaves out is chosen from the data, and recorded."""

import numpy as np
import pytest
from scipy import stats

from shapedsl import ModelError
from tests.harness import SHARED, noisy, solve

GRID = np.linspace(0.02, 0.98, 200)


def step(x):
    return 1 / (1 + np.exp(-20 * (x - 0.5)))


@pytest.mark.parametrize(
    ("truth", "shape", "loss"),
    [
        (step, "increasing", "squared"),
        (step, "increasing", "absolute"),
        (np.sqrt, "increasing and concave", "squared"),
        (lambda x: 4 * (x - 0.5) ** 2, "convex", "huber(0.2)"),
        (lambda x: 1 + np.sin(25 * x), "nonnegative", "squared"),
    ],
)
def test_the_chosen_fit_removes_most_of_the_noise(truth, shape, loss):
    fit = solve(f"fit y ~ f(x) loss {loss}; f {shape}", noisy(truth, rows=200, noise=0.1))
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert np.sqrt(np.mean((fit["f"](GRID) - truth(GRID)) ** 2)) < 0.04


@pytest.mark.parametrize(
    ("text", "written", "chosen"),
    [
        ("fit y ~ f(x)", {}, {"kernel", "ridge"}),
        ("fit y ~ f(x) ridge 1e-3", {"ridge": 1e-3}, {"kernel"}),
        ("function f(x) kernel gaussian(0.25); fit y ~ f(x)", {"bandwidth": 0.25}, {"ridge"}),
        ("function f(x) kernel gaussian; fit y ~ f(x) ridge 1e-3", {"ridge": 1e-3}, {"bandwidth"}),
        ("function f(x) kernel gaussian(0.25); fit y ~ f(x); norm(f) <= 2", {}, set()),
    ],
)
def test_only_what_is_left_out_is_chosen(text, written, chosen):
    settings = solve(text, noisy(step)).hyperparameters["f"]
    assert set(settings["chosen"]) - {"trend"} == chosen
    assert {name: settings[name] for name in written} == written


def test_writing_the_choice_into_the_model_gives_the_same_fit():
    data = noisy(step)
    fit = solve("fit y ~ f(x); f increasing", data)
    template = "function f(x) kernel {kernel} trend {trend}; fit y ~ f(x) ridge {ridge}"
    again = solve(template.format(**fit.hyperparameters["f"]) + "; f increasing", data)
    assert again.hyperparameters["f"]["chosen"] == []
    assert again["f"](GRID) == pytest.approx(fit["f"](GRID), abs=1e-3)


def test_the_choice_is_repeatable():
    first, second = (solve("fit y ~ f(x); f increasing", noisy(step)) for _ in range(2))
    assert first.hyperparameters == second.hyperparameters
    assert np.array_equal(first["f"](GRID), second["f"](GRID))


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([0, 1, 2, 3, 4, 5], [7] * 6, [7] * 6),
        ([0, 1, 2, 3, 4, 5], [1, 3, 5, 7, 9, 11], [1, 3, 5, 7, 9, 11]),
        ([0, 1], [0, 1], [0, 1]),
        ([0, 0, 0, 1, 1, 1], [0, 1, 2, 3, 4, 5], [1, 1, 1, 4, 4, 4]),
    ],
    ids=["constant", "no noise", "two rows", "two inputs"],
)
def test_data_that_say_nothing_about_smoothness_still_fit(x, y, expected):
    fit = solve("fit y ~ f(x); f increasing", {"x": x, "y": y})
    assert fit.certificate.proved
    assert fit.predict({"x": x}) == pytest.approx(expected, abs=1e-3)


def rmse(fit, truth, name="f"):
    return np.sqrt(np.mean((fit[name](GRID) - truth(GRID)) ** 2))


def pasted(fit):
    lines = fit.summary(choices=True).split("Chosen from the data")[1].split("\n\n")[0]
    return lines.split("\n", 1)[1]


def two_columns(truth, rows=150):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(size=(2, rows))
    return {"x": x, "z": z, "y": truth(x, z) + 0.1 * rng.standard_normal(rows)}


@pytest.mark.parametrize(
    ("declaration", "rest"),
    [
        ("", "f increasing"),
        ("", "fit y ~ f(x) + g(z); f increasing"),
        (
            "function q[tau in {0.25, 0.75}](x) coupling [[1, 0.9], [0.9, 1]]",
            "fit y ~ q[tau](x) loss pinball(tau); q noncrossing",
        ),
    ],
    ids=["implied fit", "additive", "coupled family"],
)
def test_the_summary_s_text_gives_the_same_fit(declaration, rest):
    data = two_columns(lambda x, z: step(x) + z**2, rows=60)
    data = data if "fit" in rest else {"x": data["x"], "y": data["y"]}
    fit = solve(f"{declaration}\n{rest}", data)
    again = solve(f"{pasted(fit)}\n{rest}", data)
    assert all(entry["chosen"] == [] for entry in again.hyperparameters.values())
    assert again.predict(data) == pytest.approx(fit.predict(data), abs=1e-9)


@pytest.mark.parametrize("loss", ["squared", "pinball(0.3)"])
def test_the_choice_does_not_depend_on_units_or_shifts(loss):
    text, data = f"fit y ~ f(x) loss {loss}; f increasing", noisy(step)
    moved = {"x": 3e4 * data["x"] - 7e6, "y": 2e-3 * data["y"] + 50}
    first, second = solve(text, data), solve(text, moved)
    assert (second.predict(moved) - 50) / 2e-3 == pytest.approx(first.predict(data), abs=2e-3)
    knots = [np.array(fit.hyperparameters["f"]["knots"]) for fit in (first, second)]
    assert knots[1] == pytest.approx(3e4 * knots[0] - 7e6, abs=1e-3)


def test_the_ridge_of_a_written_kernel_is_the_reml_one():
    x, y = noisy(step, rows=150).values()
    gram = np.exp(-((x[:, None] - x) ** 2) / (2 * 0.1**2))
    contrasts = np.linalg.svd(np.ones((1, len(x))))[2][1:]
    values, vectors = np.linalg.eigh(contrasts @ gram @ contrasts.T)
    squares, ridges = (vectors.T @ contrasts @ y) ** 2, np.logspace(-6, 0, 200)
    variances = 1 + values / (len(x) * ridges[:, None])
    scores = len(values) * np.log((squares / variances).sum(axis=1)) + np.log(variances).sum(axis=1)
    expected = np.exp(np.average(np.log(ridges), weights=np.exp((scores.min() - scores) / 2)))
    fit = solve("function f(x) kernel gaussian(0.1); fit y ~ f(x)", {"x": x, "y": y})
    # The mean is taken over half decades, which moves one this sharp by up to an eighth.
    assert fit.hyperparameters["f"]["ridge"] == pytest.approx(expected, rel=0.15)


def test_each_term_and_each_argument_gets_its_own_smoothness():
    data = two_columns(lambda x, z: np.sin(12 * x) + z)
    terms = solve("fit y ~ f(x) + g(z)", data)
    assert np.std(terms["f"](GRID) - np.sin(12 * GRID)) < 0.04
    assert np.std(terms["g"](GRID) - GRID) < 0.02
    x, z = np.meshgrid(GRID, GRID[::20])
    surface = solve("fit y ~ f(x, z)", data)["f"](x.ravel(), z.ravel())
    assert np.std(surface - (np.sin(12 * x) + z).ravel()) < 0.05
    fit = solve("function f(x, z) kernel gaussian; fit y ~ f(x, z)", data)
    along_x, along_z = fit.hyperparameters["f"]["bandwidth"]
    assert along_z > 4 * along_x


@pytest.mark.parametrize(
    ("loss", "draw"),
    [
        ("poisson", lambda rng, eta: rng.poisson(np.exp(eta))),
        ("gamma", lambda rng, eta: rng.gamma(4, np.exp(eta) / 4)),
        ("logistic weight 10", lambda rng, eta: rng.binomial(10, 1 / (1 + np.exp(-eta))) / 10),
    ],
)
def test_a_likelihood_finds_a_step_in_its_link(loss, draw):
    x = np.linspace(0, 1, 300)
    data = {"x": x, "y": draw(np.random.default_rng(0), 2 * step(x))}
    fit = solve(f"fit y ~ f(x) loss {loss}; f increasing", data)
    # The nearest straight line is off by 0.31.
    assert rmse(fit, lambda x: 2 * step(x)) < 0.2


def test_a_density_keeps_two_modes_apart():
    rng = np.random.default_rng(0)
    x = rng.choice([0.3, 0.7], 300) + 0.06 * rng.standard_normal(300)

    def truth(x):
        return (stats.norm.pdf(x, 0.3, 0.06) + stats.norm.pdf(x, 0.7, 0.06)) / 2

    rivals = (stats.gaussian_kde(x, width)(GRID) - truth(GRID) for width in (0.1, 0.15, 0.2, 0.3))
    fit = solve("fit density p(x) on [0, 1]", {"x": x})
    assert rmse(fit, truth, "p") < 1.2 * min(np.std(misses) for misses in rivals)


def test_a_far_outlier_in_x_does_not_blur_the_rest():
    data = noisy(step, rows=100)
    data["x"][-1] = 60
    fit = solve("fit y ~ f(x); f increasing", data)
    assert fit.certificate.proved and rmse(fit, step) < 0.04


def test_many_rows_all_count():
    def ripple(x):
        return x + 0.003 * np.sin(40 * x)

    # In a few thousand of these rows the ripple, of size 0.002, would be lost in the noise.
    assert rmse(solve("fit y ~ f(x)", noisy(ripple, rows=200_000)), ripple) < 0.0014


def test_a_trajectory_is_listed_only_for_its_chosen_ridge():
    system = "trajectory p(t), v(t) on [0, 1] control u(t); dynamics p' == v, v' == u\n"
    assert solve(f"{system}minimize norm(p); p(1) == 1").hyperparameters == {}
    data = noisy(step, rows=30)
    fit = solve(f"{system}fit y ~ p(x)", data)
    again = solve(f"{system}fit y ~ p(x)\n{pasted(fit)}", data)
    assert again.objective == pytest.approx(fit.objective) and rmse(fit, step, "p") < 0.07


@pytest.mark.parametrize("name", ["battery_graphite_ocp", "battery_nmc_ocp"])
def test_a_cliff_beside_a_plateau_is_followed(name):
    if not (path := SHARED / "data" / f"{name}.csv").exists():
        pytest.skip("the shared data are not here")
    fit = solve("fit ocp ~ f(sto); df <= -0.001", path)
    charge, volts = np.loadtxt(path, delimiter=",", skiprows=1).T
    assert fit.certificate.proved and np.std(fit["f"](charge) - volts) < 0.005


@pytest.mark.parametrize(
    ("loss", "response"),
    [("logistic", lambda x: 1.0 * (x > 0.5)), ("poisson", lambda x: 3.0 * (x == 1))],
)
def test_a_slope_that_would_run_away_is_not_chosen(loss, response):
    x = np.linspace(0, 1, 8)
    fit = solve(f"fit y ~ f(x) loss {loss}; f increasing", {"x": x, "y": response(x)})
    assert fit.hyperparameters["f"]["trend"] == "constant"
    assert (fit.status, [*fit.warnings]) == ("optimal", [])


def test_slopes_that_separate_the_classes_only_together_are_not_both_chosen():
    data = two_columns(lambda x, z: x, rows=12)
    data["y"] = 1.0 * (data["x"] > data["z"])
    fit = solve("fit y ~ f(x) + g(z) loss logistic", data)
    assert "constant" in {entry["trend"] for entry in fit.hyperparameters.values()}
    assert not fit.warnings


@pytest.mark.parametrize("ridge", ["ridge 1", "ridge lam; param lam = auto"])
def test_a_region_too_wide_to_solve_is_refused_before_anything_is_chosen(ridge):
    names = [f"x{j}" for j in range(40)]
    data = dict(zip([*names, "y"], np.random.default_rng(0).normal(size=(41, 20)), strict=True))
    with pytest.raises(ModelError, match="runs over 40 arguments"):
        solve(f"f increasing; fit y ~ f({', '.join(names)}) {ridge}", data)


def test_a_term_gets_the_knots_for_nineteen_waves():
    data = two_columns(lambda x, z: np.sin(120 * x) + z, rows=400)
    fit = solve("fit y ~ f(x) + g(z)", data)
    assert np.std(fit["f"](GRID) - np.sin(120 * GRID)) < 0.06


def test_a_concave_fit_beside_a_far_outlier_meets_its_gap():
    def saturation(x):
        return x / (x + 0.2)

    data = noisy(saturation, rows=100)
    data["x"][-1], data["y"][-1] = 20, saturation(20)
    fit = solve("fit y ~ f(x); f increasing and concave", data)
    assert fit.status == "optimal" and rmse(fit, saturation) < 0.04
