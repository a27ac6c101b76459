import subprocess
import sys

import pytest

from shapedsl import ModelError, semantics
from shapedsl.diagnostics import Source
from shapedsl.kernels import validate

ON_UNIT = "function f(x) kernel k; minimize norm(f); f >= 1 on [0, 1]"
IN_PLANE = "function f(x, z) kernel k; minimize norm(f); f >= 1 on [0, 1]^2"
AWAITING_DATA = "function f(x) kernel k; fit y ~ f(x)"


def complaints(body, rest=ON_UNIT):
    model = semantics.check(Source("m.shape", f"kernel k(a, b) = {body}\n{rest}"))
    try:
        validate(model)
    except ModelError as error:
        return error.diagnostics
    return ()


def codes(body, rest=ON_UNIT):
    return [diagnostic.code for diagnostic in complaints(body, rest)]


@pytest.mark.parametrize("rest", [ON_UNIT, IN_PLANE, AWAITING_DATA])
@pytest.mark.parametrize(
    "body",
    [
        "1 / (1 + dist(a, b)^2 / 4)",
        "exp(-dist(a, b)^2 / 1e-12)",
        "1e-20 * exp(-dist(a, b)^2 / 1e12)",
        "(1 + sqrt(3) * dist(a, b) / 0.3) * exp(-sqrt(3) * dist(a, b) / 0.3)",
        "1 / (1 + dist(a, b))",
        "(2 + dot(a, b))^3",
        "exp(dot(a, b)) + exp(-dist(a, b)) * dot(a, b)",
        "1e6 + (1 + dist(a, b)^2)^(-0.3)",
    ],
)
def test_valid_kernels_pass(body, rest):
    assert codes(body, rest) == []


@pytest.mark.parametrize("rest", [ON_UNIT, AWAITING_DATA])
@pytest.mark.parametrize(
    "body",
    [
        "min(a, b)",
        "min(a, b) - a * b",
        "min(a, b) * exp(-(a - b)^2)",
        "min(a, b)^2 * (3 * max(a, b) - min(a, b)) / 6",
        "1 - abs(a - b)",
        "cos(7 * (a - b))",
        "1 / (1 - a * b / 2)",
    ],
)
def test_valid_kernels_of_one_argument_pass(body, rest):
    assert codes(body, rest) == []


@pytest.mark.parametrize("rest", [ON_UNIT, AWAITING_DATA])
@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("E401", "exp(-(a - 2 * b)^2)"),
        ("E401", "exp(-(a - b)^2) * (1 + (a - b) / 1000)"),
        ("E402", "exp(-dist(a, b)^4)"),
        ("E402", "exp(-(dist(a, b) / 1e-6)^4)"),
        ("E402", "exp(-(dist(a, b) / 1e6)^3)"),
        ("E402", "dist(a, b)"),
        ("E402", "1 - dist(a, b)^2"),
        ("E402", "tanh(a * b - 1) - 1"),
        ("E402", "tanh(a * b)"),
        ("E402", "-exp(-dist(a, b))"),
        ("E402", "exp(-(a - b)^2) - 0.01 * exp(-4 * (a - b)^2)"),
        ("E403", "exp(-dist(a, b)^1.5)"),
        ("E403", "exp(-sqrt(dist(a, b)))"),
        ("E403", "sin(a - b) / (a - b)"),
        ("E403", "1 / dist(a, b)"),
        ("E403", "1 / (1 - dist(a, b)^2)"),
        ("E403", "max(0, 1 - dist(a, b))"),
        ("E403", "exp(min(a, b))"),
        ("E403", "(1 + a * b)^100000"),
        ("E403", "(-2)^dist(a, b)"),
    ],
)
def test_invalid_kernels_are_refused_at_their_place(code, body, rest):
    (diagnostic,) = complaints(body, rest)
    assert diagnostic.code == code
    assert "`k`" in diagnostic.message
    assert diagnostic.span is not None


def test_the_domain_decides():
    assert codes("1 / (1 - 1e12 * a * b)", AWAITING_DATA) == []
    assert codes("min(a, b) - 1900", AWAITING_DATA) == []
    assert codes("min(a, b)", ON_UNIT.replace("[0, 1]", "[-0.01, 1]")) == ["E402"]
    assert codes("min(a, b)", f"{ON_UNIT}; f(-3) == 0") == ["E402"]
    assert codes("min(a, b)", f"{ON_UNIT}; integral(f(x - 2), [0, 1]) == 0") == ["E402"]
    assert codes("1 / (1 - a * b / 2)", ON_UNIT.replace("[0, 1]", "[0, 2]")) == ["E403"]
    assert codes("cos(dist(a, b))", IN_PLANE) == ["E402"]


def test_a_derivative_that_the_kernel_lacks_is_reported_at_its_statement():
    body = "(1 + dist(a, b)) * exp(-dist(a, b))"
    (diagnostic,) = complaints(body, f"{ON_UNIT}\nf increasing on [0, 1]\nf convex on [0, 1]")
    assert (diagnostic.code, diagnostic.span.line) == ("E404", 4)
    assert "up to order 1" in diagnostic.message


def test_all_faults_come_in_one_error():
    assert codes("-exp(-dist(a, b))", f"{ON_UNIT}; df(0) == 0") == ["E402", "E404"]


def test_settings_that_await_data_are_skipped():
    text = (
        "kernel k(a, b, s) = exp(-dist(a, b)^4 / s); function f(x) kernel k(s = {}); fit y ~ f(x)"
    )
    validate(semantics.check(Source("m.shape", text.format("max(x)"))))
    with pytest.raises(ModelError, match="not positive definite"):
        validate(semantics.check(Source("m.shape", text.format("2"))))


def test_a_model_with_no_users_kernel_loads_no_sympy():
    script = """
import sys
from shapedsl import kernels, semantics
from shapedsl.diagnostics import Source
kernels.validate(semantics.check(Source("m", "function f(x) kernel gaussian(1); fit y ~ f(x)")))
sys.exit("sympy" in sys.modules or "scipy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
