"""Trajectories: the system's matrices, derivatives through the dynamics, and quadratic costs."""

import numpy as np
import pytest

from shapedsl.model.forms import Evaluation, Member, Norm
from shapedsl.model.formulas import Argument, evaluate, number
from shapedsl.model.printing import kernel_text
from tests.semantics.models import checked, parts

HEAD = "trajectory x(t), v(t) on [0, 2] control u(t)\n"
PLAIN = HEAD + "dynamics x' == v, v' == u\n"
SPRING = HEAD + "dynamics 2 * v' + 3 * x == u - 5; dynamics dx == v\n"


def value(form, outputs, t):
    """A form of outputs and their squares, at one instant."""
    total = evaluate(form.constant, {Argument("t"): t})
    for atom, coefficient in form.terms:
        if isinstance(atom, Evaluation):
            assert atom.order == (0, 0)
            own = outputs[int(number(atom.point[1]))]
        else:
            assert atom.exponent == 2 and np.all(evaluate(coefficient, {Argument("t"): t}) > 0)
            own = value(atom.operands[0], outputs, t) ** 2
        total = total + evaluate(coefficient, {Argument("t"): t}) * own
    return total


def test_the_system_has_the_matrices_of_its_equations():
    (function,) = checked(SPRING).functions
    system = function.kernel
    assert (function.arguments, function.trend) == (("t", "output"), "none")
    assert (system.states, system.controls, system.drift) == (("x", "v", "1"), ("u",), True)
    assert [[*map(number, row)] for row in system.rates] == [[0, 1, 0], [-1.5, 0, -2.5], [0, 0, 0]]
    assert [[*map(number, row)] for row in system.gains] == [[0], [0.5], [0]]
    assert not checked(PLAIN).functions[0].kernel.drift


def test_the_system_prints_as_its_dynamics():
    (function,) = checked(SPRING).functions
    text, interval = kernel_text(function.kernel, function.arguments).split(" on ")
    assert (checked(HEAD + text), interval) == (checked(SPRING), "[0, 2]")


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("x increasing", "v >= 0 on [0, 2]"),
        ("x convex", "u >= 0 on [0, 2]"),
        ("v lipschitz(3)", "-3 <= u <= 3"),
        ("x'(1) == 2", "v(1) == 2"),
        ("diff(t * x, t) <= 1", "x + t * v <= 1"),
        ("x(2 * t) increasing on [0, 1]", "2 * v(2 * t) >= 0 on [0, 1]"),
        ("integral(x''^2) <= 1", "integral(u^2, [0, 2]) <= 1"),
        ("norm(x) <= 1", "norm(v) <= 1"),
    ],
)
def test_derivatives_go_through_the_dynamics(text, same):
    assert parts(PLAIN + text) == parts(PLAIN + same)


def test_a_norm_is_the_whole_trajectorys_and_labels_use_the_names_written():
    assert [*parts(PLAIN + "norm(v) <= 1")[0].form.atoms()] == [Norm((Member("trajectory"),))]
    assert [part.label for part in parts(PLAIN + "x increasing and v <= t")] == [
        "dx >= 0",
        "v <= t",
    ]


@pytest.mark.parametrize(
    "cost",
    [
        "x**2 + x*v + v**2",
        "0.01*x**2 + 0.06*x*v + 0.09*v**2",
        "1e-12*x**2 - x*u + 1e12*u**2",
        "(x - t)**2 + (x - t)*(u + 1) + u**2 + t*v",
        "exp(-t) * (2*x**2 + 2*v**2 + 2*u**2 - x*v - v*u + x*u)",
        "(x + 1)*(x + 2)",
    ],
)
def test_completing_squares_keeps_the_value(cost):
    (objective,) = checked(f"{SPRING}minimize integral({cost})").objectives
    x, v, u, t = np.random.default_rng(0).normal(size=(4, 10))
    expected = eval(cost, {"x": x, "v": v, "u": u, "t": t, "exp": np.exp})
    found = value(objective.form.terms[0][0].body, [x, v, 1, u], t)
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-15)


def test_a_second_derivative_has_the_drift_as_a_constant():
    (objective,) = checked(SPRING + "minimize integral(x''^2)").objectives
    found = value(objective.form.terms[0][0].body, [1.0, 7.0, np.nan, 4.0], 0.0)
    assert found == pytest.approx(((4 - 5 - 3 * 1) / 2) ** 2)


def test_a_fit_does_not_shorten_the_interval():
    assert parts(PLAIN + "fit y ~ x(time)\nx >= 0") == parts(PLAIN + "x >= 0 on [0, 2]")
