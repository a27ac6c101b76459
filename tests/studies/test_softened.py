"""`penalty` and `within` beside hard constraints, and C against an integral of our own."""

import numpy as np
import pytest
from pytest import approx

from tests.harness import solve
from tests.studies.cases import SEPARATE, SMOOTH, WAVY


def midpoints(count):
    return (np.arange(count) + 0.5) / count


def below_zero(values):
    return np.maximum(-values, 0).mean()


def verdicts(fit):
    return {check.name: check.verdict for check in fit.certificate.checks}


@pytest.mark.parametrize("clause", ["penalty 4", "within 1"])
def test_a_softened_condition_beside_a_hard_one(clause):
    fit = solve(SEPARATE.replace("a <= 0", f"a <= 0 {clause}"))
    assert (fit["a"], fit["b"], fit.loss) == approx((1, 0, 6), abs=1e-3)
    assert fit.objective == approx(10 if "penalty" in clause else 6, abs=1e-4)
    assert fit.multipliers == approx({"first": 4}, abs=1e-2)
    assert verdicts(fit) == {"first": "violated", "second": "proved"}
    assert fit.certificate.proved


def test_every_method_keeps_a_written_penalty():
    text = SEPARATE.replace("a <= 0", "a <= 0 penalty 4")
    for options, b in (({"method": "unconstrained"}, 1), ({"method": "sampled"}, 0)):
        fit = solve(text, **options)
        assert (fit["a"], fit["b"]) == approx((1, b), abs=1e-3)
    fit = solve(text, method="penalty", multipliers=2)
    assert (fit["a"], fit["b"]) == approx((1, 0.5), abs=1e-3)


@pytest.mark.parametrize("clause", ["penalty 0.01", "within 0.2"])
def test_a_softened_shape_beside_a_hard_one(clause):
    fit, x = solve(f"{SMOOTH}rising: f increasing {clause}\ncap: f <= 0.7", WAVY), midpoints(50_000)
    assert verdicts(fit) == {"rising": "violated", "cap": "proved"}
    assert 0.69 < fit["f"](x).max() <= 0.7 + 1e-9
    index = below_zero(fit["f"].diff("x")(x))
    assert fit.violations == approx({"rising": index, "cap": 0}, rel=1e-5)
    if "within" in clause:
        assert 0.19 < index <= 0.2
    else:
        assert fit.objective - fit.loss == approx(0.01 * index, rel=1e-5)


def test_a_fit_cannot_hide_between_the_nodes_of_a_coarse_cover():
    text = "function f(x) kernel gaussian(0.05)\nfit y ~ f(x) ridge 1e-6\nf increasing"
    fit = solve(text, WAVY, method="sampled", cells=4)
    index = below_zero(fit["f"].diff("x")(midpoints(100_000)))
    assert index > 0.1
    assert fit.violations["c1"] == approx(index, rel=1e-5)


def test_c_sums_over_parts_and_members():
    text = """function q[tau in {0.25, 0.75}](x) kernel gaussian(0.3)
    fit y ~ q[tau](x) loss pinball(tau) ridge 1e-4
    q increasing and concave"""
    fit, x = solve(text, WAVY, method="penalty", multipliers=1e-4), midpoints(50_000)
    members = [fit["q"][tau] for tau in (0.25, 0.75)]
    index = sum(below_zero(q.diff("x")(x)) + below_zero(-q.diff("x", "x")(x)) for q in members)
    assert fit.violations["c1"] == approx(index, rel=1e-5)


def test_c_in_two_arguments():
    x, z = np.random.default_rng(0).uniform(size=(2, 25))
    text = """function f(x, z) kernel gaussian(0.7)
    fit y ~ f(x, z) ridge 1e-3
    f increasing in x on [0, 1] * [0, 2]"""
    fit = solve(text, {"x": x, "z": z, "y": np.sin(3 * x) * z}, method="unconstrained")
    grid = [axis.ravel() for axis in np.meshgrid(midpoints(300), 2 * midpoints(300))]
    assert fit.violations["c1"] == approx(2 * below_zero(fit["f"].diff("x")(*grid)), rel=1e-3)


def test_a_matrix_inequality_integrates_its_most_negative_eigenvalue():
    # The eigenvalues are 1/2 - f ± f'. Where both are negative, only the lesser counts.
    text = SMOOTH + "matrix: [[0.5 - f, df], [df, 0.5 - f]] >> 0 on [0, 1] penalty 0.001"
    fit, x = solve(text, WAVY), midpoints(20_000)
    centre, slope = 0.5 - fit["f"](x), (fit["f"](x + 1e-5) - fit["f"](x - 1e-5)) / 2e-5
    assert below_zero(centre + np.abs(slope)) > 0.001
    assert fit.violations["matrix"] == approx(below_zero(centre - np.abs(slope)), rel=1e-3)
    assert fit.objective - fit.loss == approx(0.001 * fit.violations["matrix"], rel=0.02)
