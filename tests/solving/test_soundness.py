"""No `proved` of a random model is refuted. benchmarks/soundness.py runs 1,500 of them."""

from dataclasses import replace

import numpy as np
import pytest

from shapedsl.model.certificate import Certificate, Check
from tests.audits import examine
from tests.harness import GAUSSIAN, broken_on_grid, noisy, problem_of, refutations, solve
from tests.random_models import random_model
from tests.spline_models import spline_model


# Seeds 2 and 6 take as long as the rest together, and the soundness benchmark has them.
@pytest.mark.parametrize("seed", sorted({*range(30)} - {2, 6}))
def test_no_proof_is_refuted(seed):
    # A proof does not depend on the gap, and the last digits of the optimum cost the most.
    result = examine(model := random_model(seed), gap=0.05)
    assert result.refuted == ()
    assert result.outcome in ("optimal", "gap_missed"), result.detail
    assert result.proved or model.method == "sampled"


# 1085 is a surface of one straight span. The quantiles of 1382 cross by 2e-12 at a joint outside K.
# 1769 limits the slope of a concave curve whose inputs crowd over nine decades.
@pytest.mark.parametrize("seed", [1, 2, 3, 4, 6, 7, 8, 9, 1085, 1382, 1769])
def test_no_proof_about_a_spline_is_refuted(seed):
    result = examine(model := spline_model(seed), gap=0.05)
    assert result.refuted == ()
    assert result.outcome in ("optimal", "gap_missed"), result.detail
    assert result.proved or model.method == "sampled"


def test_a_differential_inequality_on_crowded_inputs_is_not_called_infeasible():
    assert examine(spline_model(1598), gap=0.05).refuted == ()


@pytest.mark.parametrize("seed", [67, 779, 879])
def test_an_integral_margin_holds_below_the_last_place_of_a_double(seed):
    model = random_model(seed)
    fit = solve(model.text, model.data, method=model.method)
    assert fit.certificate.proved
    assert refutations(problem_of(model.text, model.data), fit, samples=600) == []


def test_a_false_proof_would_be_refuted():
    data = noisy(lambda x: x + 0.3 * np.sin(9 * x))
    text = GAUSSIAN + "f increasing"
    fit = solve(text, data, method="sampled", cells=60)
    (check,) = fit.certificate.checks
    assert (check.verdict, refutations(problem_of(text, data), fit)) == ("violated", [])

    class Forged:
        _record = fit._record
        certificate = replace(fit.certificate, checks=(replace(check, verdict="proved"),))

    assert len(refutations(problem_of(text, data), Forged)) == 1


@pytest.mark.parametrize(
    ("claim", "holds"),
    [
        ("f convex on [0, 1]^2", False),
        ("f convex in x on [0, 1]^2", True),
        ("f == -1 on [0, 1]^2", False),
        ("f <= 0.26 on [0, 1]^2", False),
        ("f <= 0.26 on [0, 1]^2 where x + z <= 1", True),
    ],
)
def test_the_grid_check_reads_matrices_identities_and_cuts(claim, holds):
    x, z = (axis.ravel() for axis in np.meshgrid([0, 0.5, 1], [0, 0.5, 1]))
    data = {"x": x, "z": z, "y": x * z}
    text = "function f(x, z) kernel polynomial(2); fit y ~ f(x, z) ridge 0\n"
    record = solve(text, data)._record

    class Claimed:
        _record = record
        certificate = Certificate((Check("claim", claim, "proved", 0.0, 1e-6),))

    problem = problem_of(f"{text}claim: {claim}", data)
    assert (broken_on_grid(problem, Claimed, 400) == []) == holds
