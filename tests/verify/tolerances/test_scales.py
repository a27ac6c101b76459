"""Plainly false claims, which a tolerance of the wrong scale would let through."""

import math

import pytest

from shapedsl.model.forms import Aggregate, Member, Variable
from shapedsl.model.kernels import Polynomial
from tests.verify.cases import (
    UNIT,
    at,
    check,
    expansion,
    form,
    gaussian,
    line,
    output,
    region,
    system,
)

T = Variable("t")
# In no fit; fitted; and fitted beside something far larger, or to a constant response.
SETTINGS = [{}, {"spread": 0.1, "extent": (0, 1)}, {"spread": 1e9, "extent": (0, 1)}]


def bell(**trend):
    """exp(−x²/2), which falls and is concave on (0, 1)."""
    return expansion(gaussian(1), [0], [1], **trend)


@pytest.mark.parametrize("options", [*SETTINGS, {"spread": 1e-5, "extent": (0.5, 0.50001)}])
@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-12, 0])
def test_a_narrow_region_hides_nothing(width, options):
    for left in form(at(order=1)), form(at(order=2)), form((-1, at(order=3))):
        found = check(bell(), left, region((0.5, 0.5 + width)), **options)
        assert found.verdict == "violated" and found.tolerance < 1e-6


def test_a_narrow_region_hides_nothing_without_a_bandwidth():
    cap = expansion(Polynomial((0,), 2), [1], [-1])
    assert check(cap, form(at(order=2)), region((0, 1e-6))).verdict == "violated"


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("level", [1e9, -1e12, 1e30])
def test_a_level_hides_nothing_of_a_derivative(level, options):
    for left, domain in (form(at(order=1)), UNIT), (form(at(0.5, order=1)), None):
        found = check(bell(constant=level), left, domain, **options)
        assert found.verdict == "violated" and found.tolerance < 1e-6
    assert check(bell(slopes=level), form(at(order=2)), **options).verdict == "violated"


@pytest.mark.parametrize("options", SETTINGS)
def test_a_level_is_allowed_its_rounding_and_no_more(options):
    mean = math.sqrt(math.pi / 2) * math.erf(0.5**0.5)
    for atom, value in (at(0), 1), (Aggregate("integral", UNIT, form(at())), mean):
        for miss, verdict in (2e-7, "proved"), (1e-4, "violated"):
            left = form(atom, constant=-1e9 - value - miss)
            assert check(bell(constant=1e9), left, None, "==", **options).verdict == verdict
    below = form(T, (-1, at()))
    found = check(bell(constant=1e9), below, variables={T: 1e9 + 0.999}, **options)
    assert found.verdict == "violated"


def test_another_members_level_hides_nothing():
    low, high = Member("q", (1.0,)), Member("q", (2.0,))
    family = {low: bell(), high: bell(constant=1e12)}
    assert check(family, form(at(member=low), constant=-0.7)).verdict == "violated"


def test_a_wide_region_or_a_steep_coefficient_hides_nothing():
    assert check(line(-1, 1), form(at()), region((0, 1e10)), extent=(0, 1)).verdict == "violated"
    assert check(line(-0.1, 1), form(("exp(30 * x)", at()))).verdict == "violated"


def test_an_integral_is_measured_by_what_its_cuts_leave():
    corner = Aggregate("integral", region(((0, 0), (1, 1), "1e-5 - x - z")), form(at(order=(0, 0))))
    fitted = expansion(gaussian((1, 1)), [[0, 0]], [-1])
    assert check(fitted, form(corner), None).verdict == "violated"


@pytest.mark.parametrize(
    ("left", "value"),
    [(form(T, constant=-1e9), 1e9 - 1e-3), (form(T, constant=-1e-12), 0), (form((1e-12, T)), -5)],
)
def test_variables_are_measured_in_their_own_terms(left, value):
    assert check({}, left, None, variables={T: value}).verdict == "violated"


def test_a_states_level_hides_nothing():
    # With x' = u, the section at s is 1 + min(s, t), so this is 1e9 − t.
    falling = expansion(system([[0]], [[1]]), [[0, 0], [1, 0]], [1e9 + 1, -1])
    assert check(falling, form(output(0), constant=0.99 - 1e9)).verdict == "violated"
    assert check(falling, form(output(0), constant=1 - 1e9)).verdict == "proved"
