"""Losses, weights, trends and tables, against solutions found another way."""

import numpy as np
import pytest

from tests.harness import noisy, solve
from tests.refine.dense_grid import Radial, Unknown, mean_loss, optimum

KERNEL = Radial(0.25)
GRID = np.linspace(0, 1, 401)
HEAD = f"function f(x) kernel {KERNEL}\n"


def wavy(x):
    return x + 0.3 * np.sin(8 * x)


def assert_optimal(fit, best):
    assert fit.status == "optimal"
    assert best * (1 - 1e-6) <= fit.objective <= best * (1 + 1.1e-3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared", "absolute", "huber(0.1)", "pinball(0.8)"])
def test_each_loss_with_repeated_rows_and_an_outlier(loss, weighted):
    rng, data = np.random.default_rng(1), noisy(wavy, rows=50)
    data["x"] = data["x"].round(1)
    data["y"][7] += 3
    data["w"] = rng.integers(0, 5, 50).astype(float) if weighted else np.ones(50)
    fit = solve(f"{HEAD}fit y ~ f(x) loss {loss}{' weight w' * weighted} ridge 1e-4; df >= 0", data)
    f = Unknown(KERNEL, [(data["x"], 0), (GRID, 1)])
    cost = mean_loss(loss, data["y"] - f.values[0], data["w"]) + 1e-4 * f.squared_norm
    assert_optimal(fit, optimum(cost, [f.values[1] >= 0]))


@pytest.mark.parametrize("trend", ["none", "constant", "linear"])
def test_least_squares_is_kernel_ridge_with_an_unpenalized_trend(trend):
    data = noisy(lambda x: 5 + 3 * wavy(x), rows=40)
    x, y, weights = data["x"], data["y"], 1 + data["x"]
    fit = solve(
        f"function f(x) kernel {KERNEL} trend {trend}; fit y ~ f(x) weight 1 + x ridge 1e-3", data
    )
    free = np.vander(x, ["none", "constant", "linear"].index(trend))
    gram, count = KERNEL.gram(x, 0, x, 0), free.shape[1]
    system = np.block(
        [[gram + np.diag(1e-3 * weights.sum() / weights), free], [free.T, np.zeros((count, count))]]
    )
    expected = np.hstack([gram, free]) @ np.linalg.solve(system, np.append(y, np.zeros(count)))
    assert fit.predict(data) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "statistic"),
    [
        ("squared", np.mean),
        ("absolute", np.median),
        ("pinball(0.3)", lambda y: np.quantile(y, 0.3, method="inverted_cdf")),
    ],
)
def test_a_constant_is_the_losss_own_statistic(loss, statistic):
    data = noisy(np.exp, rows=41)
    assert solve(f"variable b; fit y ~ b loss {loss}", data)["b"] == pytest.approx(
        statistic(data["y"]), abs=1e-5
    )


def test_a_familys_losses_and_ridges_are_summed():
    data = noisy(wavy, rows=30)
    fit = solve(
        f"function q[t in {{0.3, 0.8}}](x) kernel {KERNEL}\n"
        "fit y ~ q[t](x) loss pinball(t) ridge 1e-3\nq[0.8] >= q[0.3] + 0.2",
        data,
    )
    low, high = (Unknown(KERNEL, [(data["x"], 0), (GRID, 0)]) for _ in range(2))
    cost = sum(
        mean_loss(loss, data["y"] - q.values[0]) + 1e-3 * q.squared_norm
        for loss, q in (("pinball(0.3)", low), ("pinball(0.8)", high))
    )
    assert_optimal(fit, optimum(cost, [high.values[1] >= low.values[1] + 0.2]))


def test_several_tables_with_a_constraint_across_unlike_functions():
    first, second = noisy(wavy, rows=20), noisy(lambda x: 0.5 + 0 * x, rows=35, seed=1)
    fit = solve(
        f"data a; data b\n{HEAD}function g(x) kernel gaussian(0.5) trend linear\n"
        "fit a.y ~ f(a.x) ridge 1e-4; fit b.y ~ g(b.x) loss absolute ridge 1e-2; f <= g",
        {"a": first, "b": second},
    )
    f = Unknown(KERNEL, [(first["x"], 0), (GRID, 0)])
    g = Unknown(Radial(0.5), [(second["x"], 0), (GRID, 0)], "linear")
    cost = mean_loss("squared", first["y"] - f.values[0]) + 1e-4 * f.squared_norm
    cost += mean_loss("absolute", second["y"] - g.values[0]) + 1e-2 * g.squared_norm
    assert_optimal(fit, optimum(cost, [f.values[1] <= g.values[1]]))


def test_one_function_fitted_to_values_and_to_slopes():
    values, slopes = noisy(np.sin, rows=10), noisy(np.cos, rows=25, seed=1)
    fit = solve(
        f"data a; data b\n{HEAD}"
        "fit a.y ~ f(a.x) ridge 1e-4; fit b.y ~ df(b.x) ridge 2e-4; f concave",
        {"a": values, "b": slopes},
    )
    f = Unknown(KERNEL, [(values["x"], 0), (slopes["x"], 1), (GRID, 2)])
    cost = mean_loss("squared", values["y"] - f.values[0]) + 3e-4 * f.squared_norm
    cost += mean_loss("squared", slopes["y"] - f.values[1])
    assert_optimal(fit, optimum(cost, [f.values[2] <= 0]))


def test_a_norm_bound_in_place_of_a_ridge_and_a_band_on_rows():
    data = noisy(wavy, rows=30)
    fit = solve(f"{HEAD}fit y ~ f(x); norm(f) <= 0.6; f(x) >= y - 0.2 on rows", data)
    f = Unknown(KERNEL, [(data["x"], 0)])
    conditions = [f.squared_norm <= 0.36, f.values[0] >= data["y"] - 0.2]
    assert_optimal(fit, optimum(mean_loss("squared", data["y"] - f.values[0]), conditions))
