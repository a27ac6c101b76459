"""Models that leave little room, or whose sizes mislead."""

import mpmath
import numpy as np
import pytest

import shapedsl
from tests.harness import GAUSSIAN, MATERN, codes, noisy, solve

BOWL = noisy(lambda x: 4 * (x - 0.5) ** 2)
SMALLEST = "function f(x) kernel gaussian(1) trend {}; minimize norm(f)\n"


@pytest.mark.parametrize(
    ("claim", "spelled_out"),
    [
        ("(x - 0.4) * df >= 0", "f decreasing on [0, 0.4]; f increasing on [0.4, 1]"),
        ("(x - 0.3) * d2f >= 0", "f concave on [0, 0.3]; f convex on [0.3, 1]"),
        (
            "f >= (x - 0.5)^2; f <= 5 * (x - 0.5)^2",
            "f(0.5) == 0; (x - 0.5)^2 <= f <= 5 * (x - 0.5)^2",
        ),
    ],
)
def test_a_point_where_formulas_vanish_or_meet_need_not_be_named(claim, spelled_out):
    fit, named = solve(GAUSSIAN + claim, BOWL), solve(GAUSSIAN + spelled_out, BOWL)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(named.objective, rel=1e-3)


def test_a_forced_plateau_is_named_with_its_causes():
    text = "function f(x) kernel matern(2.5, 1); minimize norm(f)\n"
    text += "through: f(x) == y on rows; rising: f increasing on [0, 4]; f <= 9 on [0, 4]"
    with pytest.raises(shapedsl.InfeasibleError, match="for all x from 1 to 2") as caught:
        solve(text, {"x": [0, 1, 2, 3, 4], "y": [0, 1, 1, 3, 3.1]})
    assert (caught.value.conflict, caught.value.cause) == (["through", "rising"], "cover")


@pytest.mark.parametrize("head", [GAUSSIAN, MATERN])
def test_a_plateau_that_only_a_constant_meets_is_refused(head):
    with pytest.raises(shapedsl.InfeasibleError, match=r"x from 0\.8 to 1"):
        solve(head + "f increasing; f <= 1; f(0.8) == 1", noisy(lambda x: np.minimum(1, x / 0.8)))


def test_a_bound_on_total_variation_is_proved():
    fit = solve(GAUSSIAN + "integral(abs(df), [0, 1]) <= 1", BOWL)
    assert fit.certificate.proved
    assert 0.998 < np.abs(np.diff(fit["f"](np.linspace(0, 1, 20_001)))).sum() <= 1


def test_a_narrow_region_does_not_set_the_functions_size():
    # Values (1, 1) against the Gram matrix [[1, −1], [−1, 3]] of f(0) and f″(0) give a norm of √3.
    fit = solve(SMALLEST.format("none") + "f(0) == 1; d2f >= 1 on [0, 0.00001]")
    assert fit.objective == pytest.approx(np.sqrt(3), rel=1e-3)


def test_a_large_level_does_not_hide_the_shape():
    text = SMALLEST.format("constant") + "f(0) == {}; f(1) == {}; f increasing and convex on [0, 1]"
    near, far = solve(text.format(0, 1)), solve(text.format(1e6, 1e6 + 1))
    assert far.status == "optimal" and far.objective == pytest.approx(near.objective, rel=1e-3)
    with pytest.raises(shapedsl.InfeasibleError):
        solve(text.format(1e9, 1e9 - 0.5))


def test_a_large_level_does_not_hide_the_optimum():
    # With a free constant, the least norm for a fall of d is d/‖k(0, ·) − k(1, ·)‖.
    fit = solve(SMALLEST.format("constant") + "f(0) == 1e9; f(1) == 1e9 - 0.5")
    assert fit.objective == pytest.approx(0.5 / np.sqrt(2 - 2 * np.exp(-0.5)), rel=1e-5)
    data = BOWL | {"y": BOWL["y"] + 1e9}
    assert solve(GAUSSIAN + "variable t; minimize t; f <= t", data).certificate.proved


def test_a_constant_input_leaves_room_for_slopes_across_it():
    text = "function f(x, z) kernel gaussian(0.2); fit y ~ f(x, z) ridge 1e-5; f convex"
    fit = solve(text, BOWL | {"z": 0 * BOWL["x"]})
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(solve(GAUSSIAN + "f convex", BOWL).objective, rel=0.05)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GAUSSIAN.replace("0.2", "1e-9") + "f increasing", "bandwidths; the limit"),
        (
            "function p[i in 1..1000](x); function q[i in 1..1000](x); function f(x); fit y ~ f(x)",
            "2,001 functions",
        ),
        (
            "function q[i in 1..400](x) kernel gaussian(0.2); fit y ~ q[i](x); q[1] <= q[400]",
            "coefficients that are tied together",
        ),
    ],
)
def test_a_solve_that_is_too_large_is_refused(text, said):
    with pytest.raises(shapedsl.ModelError, match=said):
        solve(text, BOWL)


def test_the_lower_bound_holds_at_a_ridge_near_rounding():
    x, ridge = np.linspace(0, 1, 25), 1e-13
    text = f"function f(x) kernel gaussian(0.2) trend none; fit y ~ f(x) ridge {ridge}"
    fit = solve(text, {"x": x, "y": 1.0 * (x > 0.5)})
    with mpmath.workdps(50):
        inputs, y = [*map(mpmath.mpf, x)], mpmath.matrix((1.0 * (x > 0.5)).tolist())
        gram = mpmath.matrix([[mpmath.exp(-12.5 * (a - b) ** 2) for a in inputs] for b in inputs])
        best = ridge * (y.T * mpmath.lu_solve(gram + 25 * ridge * mpmath.eye(25), y))[0]
    assert fit.lower_bound <= best


def test_a_function_with_no_ridge_warns_that_its_bound_is_the_basiss():
    text = "function f(x) kernel gaussian(0.3); fit y ~ f(x) ridge 0"
    assert "W504" in codes(solve(text, noisy(lambda x: 1.0 * (x > 0.5), 25, noise=0)))


def test_rounding_noise_does_not_contradict_a_constraint():
    assert codes(solve(GAUSSIAN + "f increasing", noisy(lambda x: 3 + 0 * x, noise=0))) == []


def test_a_sampled_contradiction_is_not_blamed_on_the_kernel():
    with pytest.raises(shapedsl.InfeasibleError) as caught:
        solve(GAUSSIAN + "f >= 1; f <= 0", BOWL, method="sampled")
    assert caught.value.cause == "contradiction"


def test_a_fallback_to_clarabel_is_reported():
    fit = solve("variable a; minimize exp(a) - a")
    assert fit.objective == pytest.approx(1) and "W505" in codes(fit)


def test_a_region_far_from_the_data_costs_the_fit_nothing():
    far, free = solve(GAUSSIAN + "f increasing on [1e6, 1e6 + 1]", BOWL), solve(GAUSSIAN, BOWL)
    assert far.status == "optimal" and far.objective == pytest.approx(free.objective, rel=2e-3)


def test_a_row_too_far_out_is_named_and_the_constraint_is_not_blamed():
    data = noisy(lambda x: x**2, rows=30)
    data["x"][4] = 99999
    text = "function f(x) kernel matern(1.5, 6e3); fit y ~ f(x) ridge 1e-13; f increasing"
    advice = {w.code: w.suggestion for w in solve(text, data, cells=8).warnings}
    assert "`x` is 99999 in row 5" in advice.get("W501", advice.get("W502"))
    assert "W503" not in advice
