"""Models that only a fallback of the search or of the repair can solve."""

import numpy as np
import pytest

import shapedsl
from tests.harness import noisy, solve

DATA = noisy(lambda x: x + 0.3 * np.sin(9 * x), rows=30)

CASES = {
    # The constraint at 0.37 is the optimum, and the line f = x attains it.
    "a relaxation that is unbounded": (
        "matern(2.5, 0.3) trend constant; minimize f(0.37); f >= x on [0, 1]; f concave on [0, 1]",
        0.37,
    ),
    # The constant 1 is feasible, and f cannot exceed f(1).
    "a plateau with no data": (
        "gaussian(0.3) trend linear; maximize integral(f, [0, 1]); f increasing on [0, 1]; "
        "f(1) == 1; f(0.5) == 1; f >= abs(x - 0.5) on [0, 1]",
        1.0,
    ),
    # Only f = 0 is feasible, and the integral of x^4 is 1/5.
    "no room for a margin": (
        "polynomial(3) trend constant; minimize integral((f - x^2)^2, [0, 1]); "
        "f <= 0 on [0, 1]; f >= 0 on [0, 1]",
        0.2,
    ),
    # Only f = 1 is feasible.
    "noise in a bare trend": (
        "polynomial(3) trend linear; fit y ~ f(x) ridge 0; f(1) == 1; "
        "f increasing on [0, 1]; f decreasing on [0, 1]",
        np.mean((DATA["y"] - 1) ** 2),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_found_and_proved(case):
    text, optimum = CASES[case]
    fit = solve(f"function f(x) kernel {text}", DATA if "fit" in text else None)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(optimum, rel=1e-3)


def test_a_basis_that_cannot_meet_a_band_grows_until_it_does():
    band = "-0.01 <= f - sin(60 * x) <= 0.01 on [0, 1]"
    fit, x = solve(f"function f(x) kernel matern(2.5, 0.1); minimize norm(f)^2; {band}"), DATA["x"]
    assert fit.status == "optimal" and np.abs(fit["f"](x) - np.sin(60 * x)).max() <= 0.01 + 1e-8


def test_a_trajectory_that_dodges_between_points_is_a_contradiction():
    # At a speed of 0.9 it cannot travel 1 in a unit of time.
    with pytest.raises(shapedsl.InfeasibleError, match="E520"):
        solve(
            "trajectory x(t), v(t) on [0, 1] control u(t); "
            "dynamics diff(x, t) == v, diff(v, t) == u; "
            "x(0) == 0; v(0) == 0; v <= 0.9; x(1) == 1; minimize integral(u^2, [0, 1])"
        )
