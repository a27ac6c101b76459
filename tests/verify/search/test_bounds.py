"""Pieces, goals and margins, on inputs where one term alone keeps the bound true."""

import math
from fractions import Fraction

import numpy as np
import pytest

from shapedsl.verify.arithmetic import Interval
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import Budget
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.search.goals import Finding, Goal
from shapedsl.verify.search.pieces import Pieces
from tests.verify.cases import AXES, UNIT, at, check, form, line, region, setting
from tests.verify.exact import SPECK, exact, extremes, holds, model

pytestmark = pytest.mark.usefixtures("arithmetic")


WHOLE = Cells(np.zeros((1, 1)), np.ones((1, 1)))


def pieces(entries, cut=None):
    return Pieces(WHOLE, WHOLE, Bundle.of(entries), cut and Bundle.of([cut]), 1.0)


@pytest.mark.parametrize("cut", [None, model([0, 1])])
@pytest.mark.parametrize("g", [model([1], 0.25), model([1], SPECK), model([-SPECK], 1)])
def test_a_piece_is_bounded_below_its_error(g, cut):
    assert pieces([g], cut).bounded(-np.inf, np.inf).bound.item() <= extremes(g, 1)[0]


@pytest.mark.parametrize("error", [0.1, 0.3, 0.7])
def test_the_errors_of_a_matrixs_entries_add_up_along_a_row(error):
    # With −error in every entry, a 3 × 3 matrix has the eigenvalue −3·error.
    found = pieces([model([0], error)] * 6)
    assert found.error.item() >= 3 * Fraction(error)
    assert found.bounded(-np.inf, np.inf).bound.item() <= -3 * Fraction(error)


def test_the_cells_of_pieces_leave_no_gaps():
    random = np.random.default_rng(3)
    roots = Cells(*np.sort(random.normal(size=(2, 50, 1)), axis=0))
    shares = Cells(np.full((50, 1), 0.375), np.full((50, 1), 0.625))
    found = Pieces(roots, shares, None, None, 1.0).cells()
    for share in (Fraction(3, 8), Fraction(5, 8)):
        corners = exact(roots.lower) * (1 - share) + exact(roots.upper) * share
        assert holds(Interval(found.lower, found.upper), corners.ravel())


def encloser(fitted):
    return Encloser(EnclosedFit(*setting(fitted)), Budget(1000))


def test_a_model_that_failed_bounds_nothing():
    goal = Goal((form(constant="log(x)"),), np.ones(1), 0.0, encloser(line()))
    assert goal.models(AXES[:1], WHOLE, 1.0).models.error.item() == math.inf


def test_a_balanced_finding_is_restated_outwards():
    # diag(1, 3)·M·diag(1, 3) has the least eigenvalue 9·M₂₂, which the findings state exactly.
    entries = form(constant=9), form(), form(constant="x / 9")
    goal = Goal(entries, np.array([1.0, 3.0]), 0.0, encloser(line()))
    assert 0.11 < goal.unbalanced(Finding(1.0)).lower <= Fraction(1, 9)
    failed = Finding(-1.0, -1.0, {}, point={AXES[0]: -np.ones(1)})
    assert 0.11 < goal.unbalanced(failed).amount <= Fraction(1, 9)


@pytest.mark.parametrize("domain", [UNIT, region((1, 1))])
def test_a_margin_and_an_amount_lie_on_either_side_of_the_least_value(domain):
    found = check(line(), form(at(), constant="-x / 3"), domain)
    assert found.margin <= Fraction(-1, 3) <= -found.amount
