"""The time limit covers every stage. Time here passes only when a test says that it does."""

import time

import numpy as np
import pytest

import shapedsl
from shapedsl import driver
from shapedsl.kernels import nodes
from shapedsl.refine import loop
from shapedsl.selection import choosing
from shapedsl.selection.scoring import EvidenceScorer
from shapedsl.solving import proving
from shapedsl.verify import verdicts
from tests.harness import noisy, solve

WAVY = noisy(lambda x: x + 0.3 * np.sin(9 * x))
RISING = "fit y ~ f(x); f increasing; f <= 1"
ROUGH = "function f(x) kernel matern(2.5, 0.3); fit y ~ f(x) ridge 1e-5; f increasing"


class Clock:
    def __init__(self, monkeypatch):
        self.spent, self._patch = 0.0, monkeypatch.setattr
        for name in ("time", "monotonic"):
            start = getattr(time, name)()
            self._patch(time, name, lambda start=start: start + self.spent)

    def charge(self, owner, name, seconds):
        plain = getattr(owner, name)

        def slow(*arguments, **keywords):
            self.spent += seconds
            return plain(*arguments, **keywords)

        self._patch(owner, name, slow)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def test_reading_counts(clock):
    clock.charge(driver, "gather", 120)
    with pytest.raises(shapedsl.SolveError, match=r"E532.*100 s"):
        solve(RISING, WAVY, time_limit=100)


def test_choosing_stops_in_the_middle_of_a_grid_and_leaves_time_for_a_fit(clock):
    clock.charge(EvidenceScorer, "score", 20)
    text = f"function f(x) kernel gaussian; {RISING}"
    assert solve(text, WAVY, time_limit=100).certificate.proved
    assert clock.spent == 40


def test_choosing_a_spline_stops_before_it_adds_knots(clock):
    steep = noisy(lambda x: np.tanh(60 * (x - 0.5)), rows=300, noise=0.01)
    unhurried = solve(RISING, steep)
    clock.charge(EvidenceScorer, "quadratic", 40)
    hurried = solve(RISING, steep, time_limit=100)
    assert hurried.certificate.proved and clock.spent == 40
    few, many = (len(fit.hyperparameters["f"]["knots"]) for fit in (hurried, unhurried))
    assert few < many


def test_a_proof_that_cannot_end_in_time_is_broken_off(clock):
    clock.charge(verdicts, "_check_part", 10)
    claims = "".join(f"; f <= {bound}" for bound in range(2, 30))
    with pytest.raises(shapedsl.SolveError, match="E532"):
        solve(RISING + claims, WAVY, time_limit=100)
    assert clock.spent <= 120


def test_the_derivatives_of_a_dear_kernel_are_broken_off(clock):
    clock.charge(nodes.Differentiator, "_derive", 5)
    text = "function f(x) kernel matern(2.5, 0.3) * periodic(2.5, 1); fit y ~ f(x) ridge 1e-5"
    with pytest.raises(shapedsl.SolveError, match="E532"):
        solve(text + "; f convex", WAVY, time_limit=100)
    assert clock.spent <= 120


@pytest.mark.parametrize("proof", [30, 45])
def test_refinement_leaves_time_for_the_proof(clock, proof):
    clock.charge(loop, "_tighten", 26)
    clock.charge(proving, "certify", proof)
    fit = solve(ROUGH, WAVY, time_limit=100, gap=1e-12)
    assert fit.certificate.proved and clock.spent <= 120
    assert fit.status == "gap_missed" and "time limit" in fit.warnings[0].suggestion


@pytest.mark.parametrize("kernel", ["kernel spline(knots = 20)", "kernel gaussian(0.2)"])
def test_too_many_tied_curves_are_refused_before_any_is_chosen(kernel, monkeypatch):
    monkeypatch.delattr(choosing, "surrogate_of")
    x = np.linspace(0, 1, 1500)
    data = {"x": x, "y": x, "g": np.arange(1500) % 500}
    with pytest.raises(shapedsl.ModelError, match=r"E511.*coefficients"):
        solve(f"function f[k in g](x) {kernel}; fit y ~ f[g](x); f[0] <= f[499]", data)
