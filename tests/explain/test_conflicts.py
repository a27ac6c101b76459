"""A model without a fit says what was established, and by which lines."""

import numpy as np
import pytest

import shapedsl
from tests.harness import GAUSSIAN, MATERN, noisy, solve

DATA = noisy(lambda x: x, rows=20)
BYSTANDERS = ["f >= -50", "df(0.3) <= 90"]
CONTRADICTIONS = [
    (GAUSSIAN, ["f increasing", "f(0) == 1", "f(1) == 0"]),
    (MATERN, ["f increasing", "f(0.2) >= f(0.7) + 0.001"]),
    (GAUSSIAN, ["f convex", "f(0) == 0", "f(0.5) == 1", "f(1) == 0"]),
    (GAUSSIAN, ["f >= 1 on [0, 0.6]", "f <= 0 on [0.5, 1]"]),
    (GAUSSIAN, ["df >= 2", "0 <= f <= 1"]),
    (GAUSSIAN, ["f >= 1", "integral(f, [0, 1]) <= 0.5"]),
    (GAUSSIAN, ["f(0) == 1", "2 * f(0) == 3"]),
    (GAUSSIAN, ["x <= f <= 0.5"]),
]


def named(constraints):
    return "\n".join(f"{name}: {text}" for name, text in constraints.items())


def failure(kind, text, data=None, **options):
    with pytest.raises(kind) as caught:
        solve(text, data, **options)
    return caught.value, caught.value.diagnostics[0]


@pytest.mark.parametrize(("head", "culprits"), CONTRADICTIONS, ids=lambda v: "; ".join(v)[:40])
def test_a_contradiction_names_its_culprits_and_no_others(head, culprits):
    guilty = {f"rule{i}": text for i, text in enumerate(culprits)}
    text = head + named({"before": BYSTANDERS[0], **guilty, "after": BYSTANDERS[1]})
    error, diagnostic = failure(shapedsl.InfeasibleError, text, DATA)
    assert (error.conflict, error.cause, diagnostic.code) == ([*guilty], "contradiction", "E520")
    for line, (name, written) in enumerate(guilty.items(), start=4):
        assert f"{name}, line {line}: {written}" in str(error)
    assert not any(bystander in str(error) for bystander in BYSTANDERS)


def test_of_two_conflicts_one_is_named_and_it_is_minimal():
    rules = {"up": "f increasing", "start": "f(0) == 1", "mid": "f(0.5) == 0.5", "end": "f(1) == 0"}
    error, _ = failure(shapedsl.InfeasibleError, GAUSSIAN + named(rules), DATA)
    conflict = {name: rules[name] for name in error.conflict}
    assert len(conflict) == 3
    failure(shapedsl.InfeasibleError, GAUSSIAN + named(conflict), DATA)
    for left_out in conflict:
        rest = {name: text for name, text in conflict.items() if name != left_out}
        assert solve(GAUSSIAN + named(rest), DATA).certificate.proved


def test_a_variables_range_can_be_a_culprit():
    text = "variable a in [0, 1]\nvariable b in [0, 9]\nminimize b\nbig: a >= 2"
    error, _ = failure(shapedsl.InfeasibleError, text)
    assert (error.conflict, error.cause) == (["a", "big"], "contradiction")
    assert "a, line 1: variable a in [0, 1]" in str(error)


def test_a_poor_space_is_not_called_a_contradiction():
    rules = named({"a": "f(0) == 0", "b": "f(1) == 1", "c": "f(2) == 0", "d": "f(3) <= 7"})
    text = "function f(x) kernel {}; minimize norm(f)\n" + rules
    error, diagnostic = failure(shapedsl.InfeasibleError, text.format("linear"))
    assert (error.conflict, error.cause, diagnostic.code) == (["a", "b", "c"], "space", "E521")
    assert "b, line 3: f(1) == 1" in str(error)
    assert solve(text.format("gaussian(1)")).certificate.proved


def test_a_bound_on_the_norm_can_make_the_space_too_poor():
    """|f(0)| ≤ ‖f‖, since k(0, 0) = 1."""
    text = "function f(x) kernel gaussian(0.3) trend none; minimize f(0.5)\n"
    text += named({"small": "norm(f) <= {}", "high": "f(0) == 2", "idle": "f(1) <= 7"})
    error, diagnostic = failure(shapedsl.InfeasibleError, text.format(1.99))
    assert (error.conflict, error.cause) == (["small", "high"], "space")
    assert "norm" in diagnostic.suggestion
    assert solve(text.format(2.01)).certificate.proved


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"cells": 1}, "`cells`"), ({"cells": 2, "tightening": "ball"}, "`tightening`")],
)
def test_a_coarse_cover_is_blamed_and_its_advice_works(options, advice):
    text = GAUSSIAN + named({"steep": "df >= 1", "idle": "f <= 9"})
    error, diagnostic = failure(shapedsl.InfeasibleError, text, DATA, **options)
    assert (error.conflict, error.cause, diagnostic.code) == (["steep"], "cover", "E522")
    assert advice in diagnostic.suggestion
    assert solve(text, DATA).status == "optimal"


@pytest.mark.parametrize(
    ("text", "advice", "cure"),
    [
        ("variable a; variable b in [0, 1]\nminimize a + b", "`a` has no bound", "a >= 0"),
        (
            "function f(x) kernel gaussian(0.3) trend none\nmaximize f(1); f increasing on [0, 1]",
            "`norm(f) <= R`",
            "norm(f) <= 2",
        ),
        (
            "function f(x) kernel gaussian(0.3)\nmaximize f(1); norm(f) <= 1",
            "the trend of `f`",
            "f(0) == 0",
        ),
    ],
)
def test_an_unbounded_model_says_what_is_missing(text, advice, cure):
    error, diagnostic = failure(shapedsl.SolveError, text)
    assert (diagnostic.code, diagnostic.span.line, error.fit) == ("E530", 2, None)
    assert advice in diagnostic.suggestion
    assert "`b`" not in diagnostic.suggestion
    assert solve(f"{text}; {cure}").certificate.proved


def test_a_method_that_drops_the_only_bound_is_mentioned():
    text = "function f(x) kernel gaussian(0.3); maximize f(1); norm(f) <= 1; f <= 1 on [0, 1]"
    _, diagnostic = failure(shapedsl.SolveError, text, method="unconstrained")
    assert "`unconstrained`" in diagnostic.suggestion


def test_running_out_of_time_is_not_called_a_conflict():
    error, diagnostic = failure(shapedsl.SolveError, GAUSSIAN + "f convex", DATA, time_limit=1e-9)
    assert (diagnostic.code, error.fit) == ("E532", None)


@pytest.mark.parametrize(
    ("rows", "options"), [(20, {"cells": 10**7}), (10_000, {"basis": "representer"})]
)
def test_a_program_past_the_size_limit_is_refused(rows, options):
    data = noisy(np.sqrt, rows)
    _, diagnostic = failure(shapedsl.ModelError, GAUSSIAN + "f increasing", data, **options)
    assert diagnostic.code == "E511"
    assert f"`{next(iter(options))}`" in diagnostic.suggestion


def test_data_that_make_the_objective_concave_are_refused():
    text = "variable a; minimize mean((y - 3) * abs(a))"
    assert failure(shapedsl.ModelError, text, {"y": [1.0, 2.0, 4.0]})[1].code == "E510"
