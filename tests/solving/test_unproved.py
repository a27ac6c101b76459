"""A fit that breaks its shape is repaired, refused or called violated, but never passed."""

from dataclasses import replace

import numpy as np
import pytest

import shapedsl
from shapedsl.solvers import Solver
from shapedsl.spaces.iterate import Iterate
from tests import oracle
from tests.harness import GAUSSIAN, broken_on_grid, expansion_of, noisy, problem_of, solve

WAVY = noisy(lambda x: x + 0.3 * np.sin(9 * x))
RISING = GAUSSIAN + "rising: f increasing"


def tilt_fits(monkeypatch, count):
    """Take 0.01 off the slope of the first `count` fits, on their way to the verifier."""
    estimate, calls = Iterate.estimate, []

    def tilted(iterate):
        found = estimate(iterate)
        calls.append(found)
        if len(calls) > count:
            return found
        functions = {m: replace(e, slopes=e.slopes - 0.01) for m, e in found.functions.items()}
        return replace(found, functions=functions)

    monkeypatch.setattr(Iterate, "estimate", tilted)
    return calls


def assert_falls_at_its_witness(fit):
    (check,) = fit.certificate.checks
    assert (check.verdict, fit.certificate.proved) == ("violated", False)
    assert 0 <= check.witness["x"] <= 1
    slope = oracle.derivative(expansion_of(fit), check.witness["x"], (1,))
    assert check.margin <= slope <= -check.amount < -check.tolerance


@pytest.mark.parametrize("constraint", ["f(0.9) <= 0.6", "f <= 0.6 on rows", "f <= 0.6"])
def test_a_solver_that_falls_just_short_is_made_up_for(constraint, monkeypatch):
    text, exact_solve, backoffs = GAUSSIAN + constraint, Solver.solve, []
    best = solve(text, WAVY).objective

    def sloppy(solver, program, start, backoff=0.0):
        backoffs.append(backoff)
        eased = (replace(b, offset=b.offset + 3e-7 * (b.cone == "nonneg")) for b in program.blocks)
        return exact_solve(solver, replace(program, blocks=tuple(eased)), start, backoff)

    monkeypatch.setattr(Solver, "solve", sloppy)
    fit = solve(text, WAVY)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert broken_on_grid(problem_of(text, WAVY), fit, 5001) == []
    assert fit.objective == pytest.approx(best, rel=1e-3)
    if constraint != "f <= 0.6":  # A cover's own margins may absorb the shortfall.
        assert max(backoffs) > 5e-7


def test_a_fit_that_the_verifier_refuses_is_solved_again(monkeypatch):
    calls = tilt_fits(monkeypatch, 1)
    fit = solve(RISING, WAVY)
    assert len(calls) > 1
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert broken_on_grid(problem_of(RISING, WAVY), fit, 5001) == []


def test_a_fit_past_repair_is_an_error_with_the_fit_attached(monkeypatch):
    tilt_fits(monkeypatch, np.inf)
    with pytest.raises(shapedsl.SolveError, match=r"rising .* fails by .* at x = ") as caught:
        solve(RISING, WAVY)
    diagnostic, fit = caught.value.diagnostics[0], caught.value.fit
    assert (diagnostic.code, diagnostic.span.line, fit.status) == ("E533", 3, "unproved")
    assert "NOT PROVED" in fit.summary()
    assert_falls_at_its_witness(fit)


@pytest.mark.parametrize("cells", [4, 12, None])
def test_a_sampled_fit_that_dips_between_its_points_is_violated(cells):
    fit = solve(RISING, WAVY, method="sampled", cells=cells)
    assert_falls_at_its_witness(fit)
    assert "promises nothing" in fit.summary()
    assert broken_on_grid(problem_of(RISING, WAVY), fit, 5001) != []
    if cells:
        assert fit["f"].diff("x")(np.linspace(0, 1, cells + 1)).min() > -1e-7


def test_each_method_gives_up_more_for_more_shape():
    methods = ("unconstrained", "sampled", "hard")
    free, sampled, hard = (solve(RISING, WAVY, method=method).objective for method in methods)
    assert free < sampled < hard


def test_every_method_keeps_equalities():
    fit = solve(RISING + "\npinned: f(0) == 0.25", WAVY, method="unconstrained")
    assert [check.verdict for check in fit.certificate.checks] == ["violated", "proved"]
    assert fit["f"](0) == pytest.approx(0.25, abs=1e-10)
