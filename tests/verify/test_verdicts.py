"""Finite conditions, tolerances, and how checks are put together."""

import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from shapedsl.model.checked import Constraint, Part, VariableRange
from shapedsl.model.forms import Aggregate, Member, Nonlinear, Norm, Variable
from shapedsl.model.formulas import Number
from shapedsl.model.kernels import Polynomial
from shapedsl.model.regions import Rows
from shapedsl.verify import certify
from tests import oracle
from tests.verify.cases import (
    SQUARE,
    UNIT,
    F,
    G,
    at,
    check,
    expansion,
    form,
    gaussian,
    line,
    matern,
    region,
    setting,
    users,
)
from tests.verify.random_cases import KERNELS, PLANAR_KERNELS

ROWS = Rows("data")
BUMP = expansion(gaussian(0.2), [0.5], [1])
# x², as (1 + x)² less a line.
PARABOLA = expansion(Polynomial((0,), 2), [1], [1], constant=-1, slopes=-2)


def assert_equals(functions, atom, value, **options):
    """The verifier proves that the atom has this value, and refutes one that is a little off."""
    found = check(functions, form(atom, constant=-value), None, "==", **options)
    assert found.verdict == "proved"
    assert found.residual == -found.margin <= found.tolerance < 1e-5 * abs(value)
    off = check(functions, form(atom, constant=-value - 9 * found.tolerance), None, "==", **options)
    assert (off.verdict, off.witness) == ("violated", {})
    assert off.amount == pytest.approx(9 * found.tolerance, rel=0.01)


@pytest.mark.parametrize("name", KERNELS | PLANAR_KERNELS)
def test_values_at_and_beside_the_centres(name):
    (kernel, smoothness), arity = (KERNELS | PLANAR_KERNELS)[name], 1 + (name in PLANAR_KERNELS)
    centres, orders = np.array([[0.3, 0.6], [0.8, 0.1]])[:, :arity], np.zeros((2, arity))
    orders[0, 0] = smoothness // 2
    fitted, order = (
        expansion(kernel, centres, [1, 2], orders),
        (0,) * (arity - 1) + (smoothness // 2,),
    )
    # On the centre itself, the oracle sees the kink that rounded constants leave in a kernel.
    points = centres[0] + np.array([[0], [1e-13], [0.2]])[int(name == "rounded") :]
    fast = oracle.derivatives(fitted, points, order)
    for point, quick in zip(points, fast, strict=True):
        value = float(oracle.derivative(fitted, point, order))
        assert float(quick) == pytest.approx(value, rel=1e-12, abs=1e-12)
        found = check(fitted, form(at(*point, order=order), constant=-value), None, "==")
        assert found.residual < 1e-14 * max(1, abs(value))


def test_rows_name_the_worst_row():
    x = np.random.default_rng(0).random(3000)
    y = np.exp(-((x - 0.5) ** 2) / 0.08)
    left = form(at("X"), constant="-Y")
    assert check(BUMP, left, ROWS, "==", columns={"X": x, "Y": y}).residual < 1e-10
    y[1234] += 1e-7
    found = check(BUMP, left, ROWS, columns={"X": x, "Y": y})
    assert (found.verdict, found.witness) == ("violated", {"row": 1235})
    assert found.amount == pytest.approx(1e-7) == found.residual


def test_points_of_a_finite_region_and_transformed_columns():
    found = check(PARABOLA, form(at(), constant=-1), region((2, 2), (0.5, 0.5)))
    assert (found.witness, found.amount) == ({"x": 0.5}, pytest.approx(0.75))
    found = check(PARABOLA, form(at("sqrt(X)"), constant=-1), ROWS, columns={"X": [3, 2]})
    assert (found.margin, found.residual) == (pytest.approx(1), 0)
    for left in (form(at("sqrt(X)")), form(at("X"), constant="log(X)")):
        assert "undefined" in check(PARABOLA, left, ROWS, columns={"X": [3, -2]}).reason
    assert "values of Y" in check(PARABOLA, form(at("Y")), ROWS, columns={"X": [3]}).reason


@pytest.mark.parametrize(("kind", "value"), [("sum", 14), ("mean", 14 / 3), ("min", 1), ("max", 9)])
def test_aggregates_over_rows(kind, value):
    assert_equals(PARABOLA, Aggregate(kind, ROWS, form(at("X"))), value, columns={"X": [2, 1, 3]})


def nonlinear(name, *operands, exponent=None):
    return Nonlinear(name, operands, exponent)


@pytest.mark.parametrize(
    ("fitted", "body", "value"),
    [
        (BUMP, at(), 0.2 * math.sqrt(2 * math.pi) * math.erf(2.5 / math.sqrt(2))),
        (expansion(matern(0.5, 1), [0.3], [1]), at(), 2 - math.exp(-0.3) - math.exp(-0.7)),
        (PARABOLA, ("sqrt(x)", at()), 2 / 7),
        (PARABOLA, nonlinear("power", form(at(order=2)), exponent=2), 4),
        (PARABOLA, nonlinear("abs", form(at(), constant=-0.09)), 1 / 3 - 0.09 + 0.036),
        (PARABOLA, nonlinear("max", form(at()), form(constant=0.09)), 1 / 3 + 0.018),
        (PARABOLA, nonlinear("min", form(at()), form(constant=0.09)), 0.09 - 0.018),
        (PARABOLA, nonlinear("exp", form(at(order=1))), (math.e**2 - 1) / 2),
        (PARABOLA, nonlinear("log", form(at(), constant=1)), math.log(2) - 2 + math.pi / 2),
        (line(-0.3, 1), nonlinear("power", form(at()), exponent=3), (0.3**4 + 0.7**4) / 4),
        (line(1, 3), nonlinear("power", form(at()), exponent=0.5), 14 / 9),
    ],
)
def test_integrals_count_overlaps_once(fitted, body, value):
    integral = Aggregate("integral", region((0, 0.75), (0.25, 1), (0.5, 0.5)), form(body))
    assert_equals(fitted, integral, value)
    assert oracle.form_value(form(integral), *setting(fitted)) == pytest.approx(value, rel=1e-6)


def test_an_integral_in_two_arguments():
    fitted = expansion(gaussian((0.5, 0.25)), [[0, 0]], [1])
    value = math.pi / 16 * math.erf(2 / math.sqrt(2)) * math.erf(4 / math.sqrt(2))
    assert_equals(fitted, Aggregate("integral", SQUARE, form(at(order=(0, 0)))), value)


def test_integrals_that_cannot_be_enclosed_are_unknown():
    logarithm = Aggregate("integral", UNIT, form(nonlinear("log", form(at()))))
    assert "undefined" in check(line(-0.5, 1), form(logarithm, constant=99), None).reason
    size = Aggregate("integral", UNIT, form(nonlinear("abs", form(at()))))
    found = check(line(-0.3, 1), form(size, constant=-0.29), None, "==", budget=300)
    assert found.verdict == "unknown"
    assert "300 cells" in found.reason


@pytest.mark.parametrize(
    ("atom", "value"),
    [
        (nonlinear("abs", form(at(2), constant=-7)), 3),
        (nonlinear("max", form(at(1)), form(at(3)), form(at(2))), 9),
        (nonlinear("min", form(at(3)), form(at(2))), 4),
        (nonlinear("exp", form(at(2))), math.exp(4)),
        (nonlinear("log", form(at(2))), math.log(4)),
        (nonlinear("power", form((-1, at(2))), exponent=1.5), 8),
        (nonlinear("power", form(at(2)), exponent=0.25), math.sqrt(2)),
    ],
)
def test_nonlinear_atoms(atom, value):
    assert_equals(PARABOLA, atom, value)


def test_norms_are_recomputed_and_exclude_the_trend():
    # A value and a slope at one point are orthogonal, with squared norms 1 and 1/ℓ².
    first = expansion(gaussian(0.5), [0.2, 0.2], [3, 2], [0, 1], constant=50, slopes=9)
    assert_equals(first, Norm((F,)), 5)
    assert_equals({F: first, G: expansion(matern(0.5, 1), [0], [12])}, Norm((F, G)), 13)
    for kernel in (gaussian(0.3), matern(2.5, 0.3), users("1 / (1 + dist**2)")):
        fitted = expansion(kernel, [0.5, 0.5 + 1e-12], [1e12, -1e12])
        assert_equals(fitted, Norm((F,)), float(oracle.norm([fitted])))
    bound = form((-1, Norm((F,))), constant=10)
    assert check(line(3), bound, None).margin == 10
    assert "positive definite" in check(expansion(users("-1 - dot"), [1], [1]), bound, None).reason


def test_the_tolerance_follows_the_spread_the_extent_and_the_coefficients():
    def tolerance(left, fitted=BUMP, domain=UNIT, **options):
        return check(fitted, left, domain, **options).tolerance / 1e-9

    left = form(("3 * x", at(order=2)), at(), constant=500)
    assert tolerance(left, spread=2, extent=(0, 10)) == pytest.approx(3 * 2 / 100 + 2)
    # With one centre and no data, the bump is measured by its fall within half a bandwidth.
    fall = 1 - math.exp(-1 / 8)
    assert tolerance(left, domain=region((0, 2))) == pytest.approx(fall * (6 / 4 + 1))
    assert tolerance(form(at(9, order=1)), domain=None) == pytest.approx(fall / 0.2)
    assert tolerance(form(at()), spread=1e30) == pytest.approx(1000 * fall)
    assert tolerance(form(at()), spread=math.nan) == pytest.approx(fall)
    assert tolerance(form(at()), line(), spread=1e30) == 0
    assert check(line(), form(at()), spread=1).margin == 0
    assert check(line(), form(at(), constant=-1e-20), spread=1e30).verdict == "violated"
    assert check(line(), form(at(), constant="sin(x)")).verdict == "proved"


def test_a_statement_reports_its_worst_part_and_whether_it_is_promised():
    def part(constant, label):
        return Part(form(at(), constant=constant), ">=", UNIT, label)

    undefined = part("log(x - 2)", "undefined")
    statements = (
        Constraint("a", (part(2, "far"), part(1, "near")), text="f >= -1"),
        Constraint("b", (part(-1, "bad"), part(-2, "worse"), undefined), penalty=Number(1.0)),
        Constraint("c", (part(1, "fine"), undefined), within=Number(1.0)),
    )
    certificate = certify(*setting(line(0, 1), constraints=statements))
    assert [(c.name, c.verdict, c.part, c.hard) for c in certificate.checks] == [
        ("a", "proved", "near", True),
        ("b", "violated", "worse", False),
        ("c", "unknown", "undefined", False),
    ]
    assert certificate.proved
    assert (certificate.checks[0].source, certificate.checks[0].residual) == ("f >= -1", None)


@pytest.mark.parametrize(
    ("value", "verdict", "part"),
    [
        (3, "proved", "z[1] integer"),
        (-1e-12, "proved", "z[1] >= 0"),
        (6, "violated", "z[1] <= 5"),
        (2.5, "violated", "z[1] integer"),
        (math.nan, "unknown", "z[1] >= 0"),
    ],
)
def test_variables_are_checked_against_their_ranges(value, verdict, part):
    z, free = Variable("z", (1.0,)), Variable("free")
    problem, estimate = setting({}, {z: value, free: 0.0})
    ranges = VariableRange(z, Number(0.0), Number(5.0), integer=True), VariableRange(free)
    problem = replace(problem, model=replace(problem.model, variables=ranges))
    (found,) = certify(problem, estimate).checks
    assert (found.name, found.verdict, found.part) == ("z[1]", verdict, part)
    assert certify(problem, estimate, []).checks == ()


def test_a_broken_member_does_not_spoil_its_family():
    sound, broken = Member("q", (1.0,)), Member("q", (2.0,))
    functions = {sound: line(1), broken: line(math.nan)}
    assert check(functions, form(at(member=sound))).verdict == "proved"
    assert check(functions, form(at(member=broken))).verdict == "unknown"


def test_the_verifier_loads_nothing_of_the_solver():
    code = "import sys, shapedsl.verify; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = [name.split(".") for name in run.stdout.split()]
    own = {name[1] for name in loaded if name[0] == "shapedsl" and len(name) > 1}
    assert own == {"diagnostics", "model", "verify"}
    assert not {name[0] for name in loaded} & {"sympy", "scipy", "cvxpy"}
