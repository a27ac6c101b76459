"""Convex objectives and conditions, against optima derived by hand."""

from math import erf, exp, log, pi, sqrt

import numpy as np
import pytest

from tests.harness import solve

TABLE = {"y": np.array([1.0, 2.0, 4.0, 9.0, 10.0])}
F = "function f(x) kernel gaussian(1) trend none\n"
# With f(0) = 0 and a constant trend, this kernel gives the lines through the origin.
LINE = "function f(x) kernel linear; f(0) == 0\n"
# ∫∫ k over the unit square, which is the squared norm of the integral's representer.
DOUBLE_INTEGRAL = sqrt(2 * pi) * erf(1 / sqrt(2)) - 2 * (1 - exp(-0.5))

VARIABLES = [
    ("variable a in [0, 5]; variable b; maximize a + b; a + 2*b <= 4; b >= -1", 4.5, 5),
    ("variable a; minimize abs(a - 3) + (a - 1)^2", 1.75, 1.5),
    ("variable a; minimize max(2 - a, a / 2, a - 3)", 2 / 3, 4 / 3),
    ("variable a; maximize min(a, 6 - 2*a)", 2, 2),
    ("variable a; minimize exp(a) - 2*a", 2 - 2 * log(2), log(2)),
    ("variable a; maximize 3*log(a) - a", 3 * log(3) - 3, 3),
    ("variable a; maximize sqrt(a) - a/4", 1, 4),
    ("variable a; maximize a^0.25 - a/32", 1.5, 16),
    ("variable a; minimize abs(a)^1.5 + 3*a", -4, -4),
    ("variable a; minimize a^4 - 4*a", -3, 1),
    ("variable a; minimize exp(abs(a - 1)) + max(3 - a, 0)^2 * 0.25", 2, 1),
    ("variable a; maximize a; exp(a) <= 5", log(5), log(5)),
    ("variable a; minimize a; log(a) >= 2", exp(2), exp(2)),
    ("variable a; variable b; maximize 3*a + 4*b; a^2 + b^2 <= 1", 5, 0.6),
    ("variable a; variable b; maximize 2*a + b; abs(a) + abs(b - 1) <= 3", 7, 3),
    ("variable a; variable b; minimize a + 4*b; sqrt(a) + sqrt(b) >= 5", 20, 16),
    ("variable a; maximize log(a) - 1e6 * a", log(1e-6) - 1, 1e-6),
    ("variable a; minimize (a - 1e6)^2 + 1e6 * a", 0.75e12, 5e5),
]
OVER_ROWS = [
    ("variable a; minimize mean((y - a)^2)", 13.36, 5.2),
    ("variable a; minimize sum(abs(y - a))", 16, 4),
    ("variable a; minimize max(abs(y - a))", 4.5, 5.5),
    ("variable a; maximize mean(y * log(a)) - a", 5.2 * log(5.2) - 5.2, 5.2),
    ("variable a; minimize a; mean(max(y - a, 0)) <= 1", 7, 7),
    ("variable a; maximize a; a * y <= 1 + y on rows", 1.1, 1.1),
]
FUNCTIONS = [
    (F + "minimize norm(f)^2; integral(f, [0, 1]) == 1", 1 / DOUBLE_INTEGRAL),
    (F + "maximize integral(f, [0, 1]); norm(f) <= 3", 3 * sqrt(DOUBLE_INTEGRAL)),
    (F + "minimize norm(f); integral(df, [0, 1] | [0.5, 2]) >= 1", 1 / sqrt(2 - 2 * exp(-2))),
    (F + "minimize norm(f); d2f(0) == 1", 1 / sqrt(3)),
    (F + "minimize norm(f)^2 - 2 * f(0) - 2 * df(0)", -2),
    (F + "maximize log(f(0)) - norm(f)", -1),
    (F + "minimize exp(norm(f)) + abs(f(0) - 0.5) * 9", exp(0.5)),
    (F + "minimize norm(f); min(f(0), f(1)) >= 1", sqrt(2 / (1 + exp(-0.5)))),
    (F + "minimize norm(f); f >= 1 on {0, 1}", sqrt(2 / (1 + exp(-0.5)))),
    (LINE + "minimize integral((f - x^2)^2, [0, 1])", 1 / 80),
    (LINE + "minimize integral((f - sqrt(x))^2, [0, 1])", 1 / 50),
    (LINE + "minimize integral(abs(f - 1), [0, 1])", sqrt(2) - 1),
    (LINE + "maximize df(0); integral(exp(f), [0, 1]) <= exp(1) - 1", 1),
    (LINE + "variable b; minimize b; -b <= f - x^2 <= b on [0, 1]", 3 - 2 * sqrt(2)),
    (LINE + "minimize df(0); f >= sin(3 * x) on [0, 1]", 3),
    (LINE + "minimize df(0); f >= log(x) on [1, 5]", exp(-1)),
]


@pytest.mark.parametrize(("text", "best", "at"), VARIABLES + OVER_ROWS)
def test_variables(text, best, at):
    fit = solve(text, TABLE if (text, best, at) in OVER_ROWS else None)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(best, rel=1e-5)
    assert fit["a"] == pytest.approx(at, rel=2e-3)
    assert (-1 if "maximize" in text else 1) * (fit.lower_bound - best) <= 1e-8 * abs(best)


@pytest.mark.parametrize(("text", "best"), FUNCTIONS)
def test_functions(text, best):
    fit = solve(text, gap=1e-4)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(best, rel=1e-4)
    assert (-1 if "maximize" in text else 1) * (fit.lower_bound - best) <= 1e-8 * abs(best)


def test_a_polynomial_through_the_origin_is_proved():
    text = "function f(x) kernel polynomial(2); minimize norm(f); f(0) == 0; f(1) == 1; f(2) == 0"
    assert solve(text)["f"](3) == pytest.approx(3 * (2 - 3))


def test_a_sum_over_an_index():
    fit = solve("variable p[i in 1..3]; maximize sum(i * log(p[i])); sum(p[i]) == 1")
    assert [fit["p"][i] for i in (1, 2, 3)] == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=1e-4)


@pytest.mark.parametrize(
    ("ending", "best"),
    [
        ("minimize norm(q); q(0) == i", sqrt(1 + 4)),
        ("maximize sum(q[i](0)); norm(q) <= 3", 6),
    ],
)
def test_a_familys_norm_is_joint_in_an_objective_and_per_member_in_a_bound(ending, best):
    fit = solve(f"function q[i in 1..2](x) kernel gaussian(1) trend none; {ending}")
    assert fit.objective == pytest.approx(best, rel=1e-5)


def test_a_mean_over_rows_and_a_bound_that_reads_it():
    x = np.linspace(0, 1, 11)
    text = "function f(x) kernel linear; fit y ~ f(x) ridge 0; mean(f(x)) == 2; f <= mean(f(x)) + 1"
    fit = solve(text, {"x": x, "y": 5 * x})
    assert fit["f"](x) == pytest.approx(1 + 2 * x, abs=1e-3)
