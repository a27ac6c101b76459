"""Which constraints `extrapolate` extends, what it adds to them, and what it refuses."""

import pytest

import shapedsl
from shapedsl import semantics
from shapedsl.diagnostics import Source
from shapedsl.model.formulas import number
from tests.harness import noisy, solve

HEAD = "set K = [1, 2]\nfunction f(x) kernel gaussian(1)\nminimize norm(f)\n"


def checked(text, kind):
    return semantics.check(Source("<test>", f"{HEAD}{text}\nextrapolate {kind}"))


def ends(model):
    """Each end condition as (point, order, factor) for each term, and then its constant."""
    return {
        (
            *((number(a.point[0]), a.order[0], number(factor)) for a, factor in part.form.terms),
            number(part.form.constant),
        )
        for constraint in model.constraints
        for part in constraint.parts
        if part.reach == "end"
    }


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("f increasing; f convex; df >= 0.1", "linear", set()),
        ("f increasing; 0 <= f <= 1", "constant", set()),
        ("f >= 0", "linear", {((1, 1, -1), 0), ((2, 1, 1), 0)}),
        ("f <= 3 * x", "linear", {((1, 1, 1), -3), ((2, 1, -1), 3)}),
        ("x * df >= 0", "linear", {((1, 1, -1), 0), ((2, 1, 1), 0)}),
        ("d2f <= 5", "constant", {((1, 1, -1), 0), ((2, 1, 1), 0)}),
        ("f - df >= 1", "constant", {((1, 0, 1), -1), ((2, 0, 1), -1)}),
        ("f >= 0; f(7) <= 1", "linear", {((1, 1, -1), 0), ((7, 1, 1), 0)}),
        ("f >= 0 on K; f <= 1 penalty 2", "linear", set()),
    ],
)
def test_end_conditions(text, kind, expected):
    model = checked(text, kind)
    assert ends(model) == expected
    assert not model.warnings


@pytest.mark.parametrize(
    ("text", "lower", "upper"),
    [
        ("", 1, 2),
        ("f(-3) == 0", -3, 2),
        ("f(10 - 2 * x) >= 0 on [0, 1]", 1, 10),
        ("integral(f, [0, 5]) == 1", 0, 5),
    ],
)
def test_the_joints_hold_every_place_that_is_named(text, lower, upper):
    rule = checked(text, "linear").functions[0].extrapolation
    assert (number(rule.lower), number(rule.upper)) == (lower, upper)


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("df >= 0.1", "constant", "no function has df >= 0.1"),
        ("f >= x", "constant", "far to the right"),
        ("d2f >= 1", "linear", "no function has"),
        ("f convex", "constant", "only a constant"),
        ("f convex; f <= 1", "linear", "only a constant"),
        ("f increasing; f concave; f nonnegative", "linear", "only a constant"),
        ("df >= 0.1; f <= 1", "linear", "no `f` meets"),
        ("", "linaer", "linear"),
        ("extrapolate linear", "linear", "already"),
    ],
)
def test_refusals(text, kind, words):
    with pytest.raises(shapedsl.ModelError, match=words) as caught:
        checked(text, kind)
    assert caught.value.diagnostics[0].suggestion


@pytest.mark.parametrize(
    "text", ["f >= exp(-x)", "x * f >= 0", "d3f >= 0", "f(x + 1) >= f(x)", "[[f, 1], [1, f]] >> 0"]
)
def test_what_cannot_extend_keeps_its_region_with_a_warning(text):
    model = checked(text, "linear")
    assert [warning.code for warning in model.warnings] == ["W206"]
    assert [part.reach for part in model.constraints[0].parts] == ["region"]


def test_functions_of_several_arguments_are_not_continued():
    text = "function g(u, v) kernel gaussian(1)\nminimize norm(g)\n"
    assert "`g` has several arguments" in checked(text, "linear").warnings[0].message
    with pytest.raises(shapedsl.ModelError, match="the model uses none"):
        semantics.check(Source("<test>", text + "extrapolate linear"))


def test_a_tangent_needs_a_derivative():
    text = "function f(x) kernel laplace(1)\nfit y ~ f(x)\nextrapolate linear"
    with pytest.raises(shapedsl.ModelError, match="E216"):
        semantics.check(Source("<test>", text))


def test_a_bound_from_the_data_is_refused_once_it_is_known():
    with pytest.raises(shapedsl.ModelError, match="beyond the left joint"):
        solve("fit y ~ f(x)\ndf >= mean(y)\nextrapolate constant", noisy(lambda x: 1 + x))


def test_the_embedding_writes_the_statement():
    m = shapedsl.Model()
    f = m.function("f", "x", kernel="gaussian(1)")
    m.fit(m.column("y"), f(m.column("x")), ridge=1e-3)
    m.extrapolate("constant")
    fit = solve(m, noisy(lambda x: x, rows=10))
    assert fit["f"](9) == pytest.approx(fit["f"](1))
