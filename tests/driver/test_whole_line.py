"""Verdicts on the whole line, against a continuation that shares no code with the package."""

from dataclasses import replace

import numpy as np
import pytest

import shapedsl
from shapedsl.model.fitted import Tail
from tests import oracle
from tests.export.targets import scattered
from tests.harness import GAUSSIAN, expansion_of, noisy, solve

DISTANCES = np.logspace(-6, 6, 2000)
LINE = np.r_[-DISTANCES[::-1], np.linspace(0, 1, 501), 1 + DISTANCES]
# A slope's tolerance adds up with distance, and so does its rounding.
ALLOWANCE = 1e-9 * np.maximum(abs(LINE), 1)
DATA = noisy(lambda x: x + x**2, rows=30, noise=0.03)
# Each constraint's slack, from the points, the values and the slopes.
SLACKS = {
    "f increasing": lambda x, f, df: df,
    "f convex": lambda x, f, df: np.diff(df),
    "f concave": lambda x, f, df: -np.diff(df),
    "f nonnegative": lambda x, f, df: f,
    "f <= 2.5": lambda x, f, df: 2.5 - f,
    "f lipschitz(2)": lambda x, f, df: 2 - abs(df),
    "f <= 2 * x + 1": lambda x, f, df: 2 * x + 1 - f,
    "x * df >= 0": lambda x, f, df: x * df,
    "f + df >= 0": lambda x, f, df: f + df,
    "f - x * df <= 1": lambda x, f, df: 1 - f + x * df,
}


def continued(fit, kind):
    """The values and slopes on the line, for joints at 0 and 1."""
    inside, places = np.unique(LINE.clip(0, 1), return_inverse=True)
    f, df = (oracle.derivatives(expansion_of(fit), inside, (n,))[places] for n in (0, 1))
    beyond = LINE - LINE.clip(0, 1)
    return (f + df * beyond, df) if kind == "linear" else (f, df * (beyond == 0))


def assert_verdicts_are_true(fit, kind):
    values, slopes = continued(fit, kind)
    assert (abs(fit["f"](LINE) - values) <= ALLOWANCE).all()
    for check in fit.verify("\n".join(SLACKS)).checks:
        slack = SLACKS[check.source](LINE, values, slopes)
        holds = (slack >= -ALLOWANCE[: len(slack)]).all()
        assert check.whole_line
        assert check.verdict == ("proved" if holds else "violated"), check.source


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("linear", "f convex; f nonnegative"),
        ("linear", "f concave; f <= 2.5"),
        ("linear", "f <= 2 * x + 1"),
        ("linear", "f + df >= 0; x * df >= 0"),
        ("constant", "f increasing; f lipschitz(2)"),
        ("constant", "f - x * df <= 1"),
    ],
)
def test_what_is_imposed_holds_and_every_verdict_is_true(kind, text):
    fit = solve(f"{GAUSSIAN}{text}\nextrapolate {kind}", DATA)
    assert fit.certificate.proved
    assert_verdicts_are_true(fit, kind)


def test_a_slope_that_breaks_a_bound_only_far_away_is_found():
    record = scattered("fit y ~ f(x); extrapolate linear", DATA | {"z": DATA["x"]})._record
    ((member, own),) = record.estimate.functions.items()
    line = replace(own, coefficients=0 * own.coefficients, constant=1.0, slopes=np.array([1e-5]))
    line = replace(line, continuation=replace(own.continuation, tails=(Tail(1e-5), Tail(1e-5))))
    fit = shapedsl.Fit(replace(record, estimate=replace(record.estimate, functions={member: line})))
    assert fit.verify("0 <= f <= 2.5 on [-1e4, 1e4]").proved
    assert_verdicts_are_true(fit, "linear")
    assert not fit.verify("f <= 2.5").proved


def test_an_interval_goes_on_along_tangents_and_keeps_its_bound():
    fit = solve(GAUSSIAN + "f convex; f nonnegative; extrapolate linear", DATA)
    lower, upper = fit.intervals({"x": [-2e6, -1e6, 1e6, 2e6]})
    assert lower.min() >= 0 and upper[[0, 3]] == pytest.approx(2 * upper[[1, 2]], rel=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"), [("f >= abs(x) - 99", "linear in `x`"), ("f <= g + 99", "different joints")]
)
def test_verify_warns_when_it_falls_short_of_the_line(text, cause):
    model = "fit y ~ f(x); fit z ~ g(x); g(2) <= 9; extrapolate linear"
    fit = scattered(model, DATA | {"z": DATA["y"]})
    with pytest.warns(shapedsl.ShapeWarning, match=f"W206.*on K only.*{cause}"):
        assert fit.verify(text).checks[0].whole_line is False
    assert fit.verify(f"{text} on K").proved


def test_a_soft_constraint_is_measured_on_its_region_only():
    fit = solve(GAUSSIAN + "f <= 2.5 penalty 100; extrapolate linear", DATA)
    (check,) = fit.certificate.checks
    assert (check.verdict, check.whole_line) == ("proved", False)
    assert fit["f"](10) > 10
