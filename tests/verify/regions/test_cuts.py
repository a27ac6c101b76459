"""Regions with `where` cuts and balls."""

import math

import pytest

from shapedsl.model.forms import Aggregate
from tests import oracle
from tests.verify.cases import at, check, expansion, form, gaussian, hessian, line, region

SQUARE, CUBE = ((0, 0), (1, 1)), ((0, 0, 0), (1, 1, 1))
DISC = region(((-1, -1), (1, 1), "1 - x**2 - z**2"))
BALL = region(((-1, -1, -1), (1, 1, 1), "1 - x**2 - z**2 - v**2"))
FEW_CELLS = 20_000


def plane(*slopes):
    return expansion(gaussian([1] * len(slopes)), [[0] * len(slopes)], [0], slopes=slopes)


def bump(arity):
    return expansion(gaussian([1] * arity), [[0] * arity], [1])


@pytest.mark.parametrize(
    ("fitted", "domain", "least"),
    [
        (line(0, -1), region((0, 1, "0.3 - x")), -0.3),
        (plane(-1, -1), region((*SQUARE, "1 - x - z")), -1),
        (plane(-2, -3), region((*SQUARE, "1 - x - 2 * z", "1 - 2 * x - z")), -5 / 3),
        (plane(3, 4), DISC, -5),
        (plane(1, 2, 2), BALL, -3),
        (plane(1, 1), region(((-1, -1), (1, 1), "1 - x**2 - z**2", "x + 0.6")), -1.4),
        (bump(2), region((*SQUARE, "1 - x - z")), math.exp(-1 / 2)),
        (bump(3), region((*CUBE, "0.9 - x - z - v")), math.exp(-0.81 / 2)),
        # A segment, which has no interior.
        (plane(1, 2), region((*SQUARE, "1 - x - z", "x + z - 1")), 1),
        # Each box has its own cuts.
        (plane(-1, 0), region((*SQUARE, "0.25 - x"), (*SQUARE, "0.5 - x - z")), -0.5),
    ],
)
def test_a_least_value_on_the_boundary_is_pinned_down(fitted, domain, least):
    value = at(order=(0,) * len(domain.axes))
    held = check(fitted, form(value, constant=1e-8 - least), domain, budget=FEW_CELLS)
    assert held.verdict == "proved" and 0 <= held.margin <= 1.0001e-8
    broken = check(fitted, form(value, constant=-1e-7 - least), domain, budget=FEW_CELLS)
    assert broken.verdict == "violated" and broken.amount == pytest.approx(1e-7, 0.02)
    assert oracle.contains(domain, [*broken.witness.values()])


@pytest.mark.parametrize(("shift", "verdict"), [(1e-5, "proved"), (-1e-7, "violated")])
def test_a_constraint_may_bind_along_a_whole_circle(shift, verdict):
    left = form(at(order=(0, 0)), constant=shift - math.exp(-1 / 2))
    assert check(bump(2), left, DISC).verdict == verdict


@pytest.mark.parametrize(("square", "verdict"), [(0.9999, "proved"), (1.0001, "violated")])
def test_a_matrix_inequality_on_a_disc(square, verdict):
    bowl = expansion(gaussian((1, 1)), [[0, 0]], [-1])
    disc = region(((-2, -2), (2, 2), f"{square} - x**2 - z**2"))
    assert check(bowl, hessian(2), disc).verdict == verdict


def test_a_formula_may_be_undefined_beyond_a_cut():
    left = form(at(order=(0, 0)), constant="log(1.5 - x - z) + 1")
    found = check(plane(0, 0), left, region((*SQUARE, "1 - x - z")))
    assert 0.97 * (1 - math.log(2)) < found.margin <= 1 - math.log(2)


def test_nothing_is_asked_of_a_region_that_its_cuts_leave_empty():
    empty = region((*SQUARE, "x - 0.7", "0.3 - x"))
    assert check(plane(-1, -1), form(at(order=(0, 0))), empty).margin == math.inf


def integral(domain, constant=0, coefficient=1):
    body = form((coefficient, at(order=(0,) * len(domain.axes))), constant=constant)
    return Aggregate("integral", domain, body)


@pytest.mark.parametrize(
    ("fitted", "atom", "value"),
    [
        (bump(2), integral(DISC), 2 * math.pi * (1 - math.exp(-1 / 2))),
        (
            bump(3),
            integral(BALL),
            (2 * math.pi) ** 1.5 * math.erf(0.5**0.5) - 4 * math.pi / math.e**0.5,
        ),
        # By symmetry, half of the square's integral.
        (bump(2), integral(region((*SQUARE, "x - z"))), math.pi / 4 * math.erf(0.5**0.5) ** 2),
        (plane(1, 0, 0), integral(region((*CUBE, "1 - x - z - v")), coefficient="z"), 1 / 120),
        (plane(0, 0), integral(region((*SQUARE, "1 - x - 2 * z", "1 - 2 * x - z")), 1), 1 / 6),
        (plane(1, 0), integral(region((*SQUARE, "x - z"), ((1, 0), (2, 1)))), 1 / 3 + 3 / 2),
        # A cylinder whose box was rounded.
        (
            plane(1, 1, 0),
            integral(
                region(((0.2, 0, 0.6), (0.4, 2, 0.8), "0.1**2 - (x - 0.3)**2 - (v - 0.7)**2"))
            ),
            math.pi * 0.01 * 2 * 1.3,
        ),
    ],
)
def test_integrals_over_cut_regions(fitted, atom, value):
    assert check(fitted, form(atom, constant=-value), None, "==").verdict == "proved"
    assert check(fitted, form(atom, constant=1e-6 - value), None, "==").verdict == "violated"


@pytest.mark.parametrize(
    ("domain", "reason"),
    [
        (region(((-1, -1), (1, 1), "1 - x**2 - z**2", "x - z")), "part of a ball"),
        (region((*SQUARE, "1 - x**2 - z**2")), "part of a ball"),
        (region((*SQUARE, "x - z"), (*SQUARE, "x - 0.5")), "overlapping"),
    ],
)
def test_other_integrals_over_cuts_are_unknown(domain, reason):
    found = check(bump(2), form(integral(domain)), None)
    assert found.verdict == "unknown" and reason in found.reason
