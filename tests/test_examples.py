"""Models on real data, against optima from a separate implementation.

They and their data are kept beside the checkout, not in it.
"""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import shapedsl
from tests.harness import SHARED, broken_on_grid, noisy, problem_of, solve

EXAMPLES = SHARED / "examples"
# Each imposes the constraints on a fine grid with no margin, or is a closed form.
OPTIMA = {
    "engel": 133.966,
    "takeoff": 8.2307,
    "calibration": 0.122136,
    "options": 0.12171,
    "catenary": 1.544595,
    "corn": 211.88,
    "bryson_denham": 4,
}
REFERENCE_ERROR = 1e-4

pytestmark = pytest.mark.skipif(not EXAMPLES.is_dir(), reason="there is no ../shared/examples")


def solved_and_checked(name, data=None, **options):
    model = shapedsl.load(EXAMPLES / f"{name}.shape")
    fit = solve(model, data, **options)
    assert fit.certificate.proved
    # test_models.py already gives the same Engel model its 100,000 points.
    points = 10_000 if name == "engel" else 100_000
    assert broken_on_grid(problem_of(model, data), fit, points) == []
    return fit


@pytest.mark.parametrize(("name", "best"), OPTIMA.items())
def test_an_example_comes_within_a_fifth_of_a_percent_of_its_optimum(name, best):
    fit = solved_and_checked(name)
    assert fit.status == "optimal"
    assert best * (1 - REFERENCE_ERROR) <= fit.objective <= best * 1.002
    assert fit.lower_bound <= best * (1 + REFERENCE_ERROR)


def test_the_card_needs_only_a_table():
    data = noisy(np.square, rows=200)
    fit = solved_and_checked("card", data)
    assert fit.status == "optimal"
    assert np.sqrt(np.mean((fit.predict(data) - data["x"] ** 2) ** 2)) < 0.03


def test_thirty_balls_reproduce_the_catenarys_reference():
    fit = solved_and_checked("catenary", tightening="ball", cells=30)
    assert fit.objective == pytest.approx(1.974609, abs=2e-6)


def columns(name):
    return np.loadtxt(SHARED / "data" / f"{name}.csv", delimiter=",", skiprows=1).T


@pytest.mark.parametrize("name", ["battery_graphite_ocp", "battery_nmc_ocp"])
def test_a_battery_curve_falls_strictly_from_empty_to_full(name):
    charge, volts = columns(name)
    model = "fit ocp ~ f(sto); df <= -0.001; extrapolate linear"
    fit, grid = solve(model, {"sto": charge, "ocp": volts}), np.linspace(0, 1, 2001)
    f = fit["f"]
    assert fit.certificate.proved and fit.certificate.checks[0].whole_line
    assert (np.diff(f(grid)) / np.diff(grid)).max() <= -0.001 + 1e-6
    assert np.sqrt(np.mean((f(charge) - volts) ** 2)) < 0.005
    assert f.inverse(f(grid[::100])) == pytest.approx(grid[::100], abs=1e-6)


def test_the_half_effect_dose_of_ryegrass_is_near_a_log_logistic_models():
    length, dose = columns("ryegrass")
    fit = solve("fit rootl ~ f(conc); f decreasing", {"conc": dose, "rootl": length})
    f = fit["f"]
    assert fit.certificate.proved
    assert np.diff(f(np.linspace(0, 30, 3001))).max() <= 1e-8

    def logistic(x, low, high, half, power):
        return low + (high - low) / (1 + (x / half) ** power)

    best, covariance = curve_fit(logistic, dose, length, [0.5, 8, 3, 3])
    found = f.inverse((f(0) + f(30)) / 2)
    assert found == pytest.approx(best[2], abs=2 * np.sqrt(covariance[2, 2]))
