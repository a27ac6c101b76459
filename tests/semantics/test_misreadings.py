"""Models that surely mean something else are refused, and each spelling that is offered works."""

import re

import numpy as np
import pytest
from scipy.special import expit

import shapedsl
from shapedsl.diagnostics import Source
from shapedsl.editing.document import Document
from tests.driver.simulated import CURVE, SECOND, codes, table
from tests.harness import solve

DATA = table(80)
X = {"x": np.linspace(DATA["x"].min(), DATA["x"].max(), 2000)}
LOGIT = f"{CURVE}fit event ~ f(x) loss logistic ridge 1e-3\n"
LOG = f"{CURVE}fit count ~ f(x) loss poisson ridge 1e-3\n"
GROUPS = "function h[k in kind](x) kernel gaussian(0.5)\nfit event ~ h[kind](x) loss logistic\n"
SUM = f"{CURVE}{SECOND}fit y ~ f(x) + g(z) ridge 1e-3\n"
TOTAL = f"{CURVE}let t(x, z, kind) = f(x) + linear(z) + factor(kind)\nfit size ~ t(x, z, kind) "


def refusal(text, code):
    """The first error, which is the same with data, without it, and in an editor."""
    model = shapedsl.Model(text)
    found = [Document(Source("<model>", str(model)), None).diagnostics()]
    for call in (
        lambda: shapedsl.parse(text),
        lambda: model.check(DATA),
        lambda: model.solve(DATA),
    ):
        with pytest.raises(shapedsl.ModelError) as raised:
            call()
        found.append(raised.value.diagnostics)
    assert all({*codes(own)} == {code} for own in found)
    return found[-1][0]


def spellings(diagnostic):
    return re.findall(r"`([^`]+)`", diagnostic.suggestion)


@pytest.mark.parametrize(
    ("model", "bound"),
    [
        (LOGIT, "1 >= f >= 0"),
        (LOGIT, "f <= 1"),
        (LOGIT, "f >= 0 and f <= 1"),
        (LOGIT, "0.1 <= f(x) <= 0.9 on [0.2, 0.4]"),
        (LOGIT, "f increasing and nonnegative"),
        (LOGIT + "param cap = 1\n", "f <= cap on rows"),
        (LOGIT + "fit y ~ g(z)\n", "f <= 0.9"),
        (LOG, "0 <= f <= 20"),
        (LOG, "f(0.5) <= 1"),
        (LOG.replace("poisson", "tweedie(1.5)"), "name: f nonnegative"),
        (GROUPS, "h >= 0"),
        (GROUPS, 'h["a"] <= 1'),
        (GROUPS, "h[kind](x) >= 0 on rows"),
        (TOTAL + "loss gamma\n", "t nonnegative"),
        (SUM.replace("fit y", "fit count").replace("ridge", "loss poisson ridge"), "f + g >= 0"),
    ],
)
def test_a_bound_on_a_whole_logit_or_log_mean_is_refused(model, bound):
    found = refusal(model + bound, "E234")
    assert found.span.text in bound and spellings(found)
    for spelling in spellings(found):
        assert shapedsl.parse(model + spelling).check(DATA).warnings == ()


@pytest.mark.parametrize(
    ("model", "bound", "inverse", "ends"),
    [
        (LOGIT, "0 <= f <= 1", expit, (0, 1)),
        (LOGIT, "0.45 <= f <= 0.55", expit, (0.45, 0.55)),
        (LOGIT, "0.45 <= f <= 0.55 within 1e-12", expit, (0.45, 0.55)),
        (LOG.replace("count", "claim"), "f nonnegative", np.exp, (0, np.inf)),
    ],
)
def test_the_offered_bounds_have_the_two_meanings(model, bound, inverse, ends):
    free = solve(model, DATA).predict(X)
    offers = spellings(refusal(model + bound, "E234"))
    for spelling, (low, high) in zip(offers, (ends, inverse(ends)), strict=True):
        found = solve(model + spelling, DATA).predict(X)
        assert low - 1e-4 <= found.min() and found.max() <= high + 1e-4
        assert found.min() == pytest.approx(max(low, free.min()), abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        LOGIT + "-3 <= f <= 1",
        LOGIT + "f >= 0; f <= 4",
        LOGIT + "f nonpositive; df >= 0; f(0) == 0",
        LOGIT + "f >= 1",
        LOGIT + "param odds = log(2); f <= odds",
        LOGIT + "fit y ~ g(z); 0 <= g <= 1",
        LOG + "1 <= f <= 3",
        "fit count ~ f(x) + log(exposure) loss poisson; f >= 0",
        "fit event ~ f(x) + g(z) loss logistic; 0 <= f <= 1",
        "function p[i in 1..2](x); fit event ~ p[1](x) + p[2](z) loss logistic; 0 <= p[1] <= 1",
        "function p[i in 1..2](x); fit event ~ p[1](x) loss logistic; fit y ~ p[2](x); p[2] >= 0",
        "function s(x); fit y ~ s(x) + s(z)",
        "fit y ~ F(x) - F(z); F increasing; 0 <= F <= 1",
        "fit y ~ (f(x) + f(z)) / 2",
        "fit y ~ size * D(x) + claim * D(z)",
        "fit y ~ f(x) + f(1 - x) + f(0)",
        "fit y ~ f(x); fit size ~ f(z)",
        SUM + "f >= 0; g >= 0",
        'function h[k in kind](x); fit y ~ h[kind](x) + factor(kind, levels = ["c", "b", "a"])'
        "; predicted >= 0",
        SUM + "0 <= g <= 1",
        SUM + "g(0) == 0",
        SUM + "g >= 0; mean(f) == 0",
        SUM + "g >= 0; integral(g) <= 1",
        SUM + "g increasing; g(1) >= g(0) + 1; norm(g) <= 3",
        SUM + "predicted >= 0; f + g <= 1",
        SUM + "g >= 0; minimize mean(g^2)",
        SUM + "g >= 0; variable top; g <= top; minimize top",
        SUM + "g >= 0; extrapolate linear",
        SUM + "(z - 0.5) * g >= 0",
        SUM.replace("0.5)\n", "0.5) trend none\n", 1) + "g >= 0",
        "fit y ~ f(x) + z * g(x); f >= 0",
        'fit y ~ f(x) + factor(kind); f >= 0; factor(kind)["b"] == 0',
        'fit y ~ f(x) + factor(kind); factor(kind)["a"] <= factor(kind)["b"]',
        "fit y ~ f(x) + linear(x); f increasing; linear(x) increasing",
        "variable b in [0, inf]; fit y ~ f(x) + b; f >= 0",
        "function q[t in {0.2, 0.8}](x); fit y ~ q(x) + linear(z) loss pinball(t); q noncrossing",
    ],
)
def test_a_model_that_may_mean_what_it_says_is_accepted(text):
    assert shapedsl.parse(text).check(DATA).rows


def test_verify_refuses_a_question_on_the_wrong_scale():
    fit = solve(LOGIT, DATA)
    with pytest.raises(shapedsl.ModelError, match=r"(?s)E234.*`predicted >= 0\.5`"):
        fit.verify("f >= 0")
    assert fit.verify("predicted >= 0; f >= -9").proved


def test_one_undeclared_function_of_two_columns_is_refused():
    found = refusal("fit y ~ s(x) + s(z)", "E235")
    assert spellings(found) == ["f(x) + g(z)", "function s(x)"]
    apart, shared = (
        solve("fit y ~ f(x) + g(z)", DATA),
        solve("function s(x); fit y ~ s(x) + s(z)", DATA),
    )
    assert "g" in apart and "s" in shared and apart.status == shared.status == "optimal"
    found = refusal("param g = 2; fit y ~ linear(size) + f(log(x)) + f(z) + f(claim)", "E235")
    assert spellings(found)[0] == "linear(size) + f(log(x)) + h(z) + f1(claim)"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (SUM + "g >= 5", "g >= 5"),
        (SUM + "g increasing and g <= 0 on rows", "g <= 0"),
        (SUM + "g >= 0; f <= 1", "g >= 0"),
        (SUM + "g(0) >= 1 penalty 3", "g(0) >= 1"),
        (SUM + "mean(g) >= 1; predicted <= 2", "mean(g) >= 1"),
        (SUM + "g >= 0; extrapolate constant", "g >= 0"),
        ("fit y ~ f(x) + g(z) + h(size); f >= 0; g >= 0", "f >= 0"),
        ("fit y ~ f(x) + factor(kind); f nonnegative", "f nonnegative"),
        ("fit y ~ linear(x) + factor(kind); factor(kind) >= 0", "factor(kind) >= 0"),
        ("fit y ~ F(x) - F(z); F >= 0", "F >= 0"),
        ("variable b in [0, inf]; fit y ~ f(x) + b; f <= 0", "f <= 0"),
        ("function f(x) trend linear; fit y ~ f(x) + linear(x); f increasing", "f increasing"),
        ("fit y ~ f(x) + linear(x); f increasing", "f increasing"),
    ],
)
def test_an_inequality_that_a_free_constant_meets_is_refused(text, place):
    assert refusal(text, "E236").span.text == place


@pytest.mark.parametrize("other", ["", "variable level; fit size / 100 ~ level\n"])
def test_each_offer_for_a_vacuous_inequality_restricts_the_predictions(other):
    model = SUM + other
    total, anchor = spellings(refusal(model + "g <= 0.2", "E236"))
    free = solve(model, DATA).objective
    on_total, on_term = solve(model + total, DATA), solve(f"{model}g <= 0.2; {anchor}", DATA)
    assert (on_total["f"](DATA["x"]) + on_total["g"](DATA["z"])).max() <= 0.2 + 1e-8
    assert on_term["g"](DATA["z"].min()) == pytest.approx(0.2)
    assert min(on_total.objective, on_term.objective) > 1.1 * free


def test_the_anchor_that_is_offered_is_on_the_axis_that_the_fit_reads():
    found = refusal("function g(u); fit y ~ f(x) + g(exp(z)); g >= 0", "E236")
    assert spellings(found)[-1] == "g(min(exp(z))) == 0"


def test_an_equality_that_fixes_the_constant_changes_no_prediction():
    fit = solve(SUM + "g(0) == 5", DATA)
    assert fit.predict(DATA) == pytest.approx(solve(SUM, DATA).predict(DATA), abs=1e-5)
    assert not fit.warnings
