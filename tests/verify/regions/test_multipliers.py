"""Bounds within cuts, on inputs where one term alone keeps the bound true."""

from fractions import Fraction

import numpy as np
import pytest

from shapedsl.verify.arithmetic import Polynomials
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.regions import cuts
from tests.verify.cases import AXES, formula
from tests.verify.exact import GRAIN, model, value

pytestmark = pytest.mark.usefixtures("arithmetic")


def test_only_what_is_sure_counts_as_inside_or_outside_a_cut():
    # The cut is −x²/3 or so, which 192 bits cannot tell from zero beside 1.
    barely = cuts.Cuts((formula("(1 - x * x / 3) - 1"),), AXES[:1])
    assert barely.hold(np.array([[0.0], [1e-40]])).tolist() == [True, False]
    models = Polynomials(np.array([[-2.0], [-0.5], [0.5], [2.0]]), np.ones(4))
    outside, inside = cuts.sides(Bundle(models, 1))
    assert outside.tolist() == [True, False, False, False]
    assert inside.tolist() == [False, False, False, True]


def test_a_point_is_pulled_past_the_rounding_of_a_cut():
    third = cuts.Cuts((formula("3 * x - 1"),), AXES[:1])
    (x,) = third.pulled_in(np.array([1 / 3]), np.zeros(1), np.ones(1))
    assert 0 <= 3 * Fraction(x) - 1 < 1e-12


def bound_within(entries, *limits):
    wish = np.full(len(entries[0]), np.inf)
    return cuts.bound_within(Bundle.of(entries), Bundle.of(limits), wish)[0]


def test_a_cut_may_lie_anywhere_within_its_error():
    assert -0.26 < bound_within([model([0, -1])], model([0, -1], 0.25)).item() <= -0.25


def test_a_cut_that_is_zero_throughout_does_not_spoil_the_bound():
    assert -0.01 < bound_within([model([0, 1])], model([0, 1]), model([0.0])).item() <= 0


def test_a_multiplier_is_never_negative(monkeypatch):
    prices = np.zeros(1), np.full((1, 1), -1.0)
    monkeypatch.setattr(cuts._Simplex, "prices", lambda *_: prices)
    assert bound_within([model([0.0])], model([1.0])).item() <= 0


@pytest.mark.parametrize("seed", range(8))
def test_a_bound_within_a_cut_covers_the_rounding_of_the_coefficients(seed):
    # A multiple of (1 − t²)¹⁶, whose terms cancel at the ends, on a slope.
    powers = np.polynomial.polynomial.polypow([1, 0, -1], 16) * np.random.default_rng(seed).random()
    g = model(powers + np.eye(33)[1] / 1000)
    assert bound_within([g], model([1.0])).item() <= value(g, -1)


def test_the_errors_of_a_matrixs_coefficients_add_up_along_a_row(monkeypatch):
    plain = Polynomials.bernstein

    def raised(self, with_error=True):
        """Coefficients that are too high by all of the error that they declare."""
        found, error = plain(self, with_error)
        return found + 0.25, error + 0.25

    monkeypatch.setattr(Polynomials, "bernstein", raised)
    assert bound_within([model([-1.0])] * 3, model([1.0])).item() <= -2


@pytest.mark.parametrize(("large", "step"), [(1.9, 2.0**-52), (0.0, GRAIN)])
def test_a_bound_within_cuts_covers_the_rounding_of_any_multipliers(monkeypatch, large, step):
    """Copies of one cut get small multipliers, whose sum rounds one way at each end of the cell."""
    random, count, copies = np.random.default_rng(2), 400, 64
    small = random.uniform(0.05, 1, count) * step
    mu = np.column_stack([np.full(count, large), *[small] * (copies - 1)])
    monkeypatch.setattr(cuts._Simplex, "prices", lambda _, rows: (0 * small[rows] - 1, mu[rows]))
    # The lines are given by their values at the ends, which are their Bernstein coefficients.
    monkeypatch.setattr(Polynomials, "bernstein", lambda p, **_: (p.coefficients, p.error))
    cut = np.column_stack([-np.ones(count), random.uniform(0.3, 1, count)])
    # g is below a multiple of the cut, so it is negative where the cut is zero.
    multiple = large + small * copies * random.uniform(0.3, 1.7, count)
    g = np.nextafter(cut * multiple[:, None], -np.inf)
    g, cut = (Polynomials(lines, np.zeros(count)) for lines in (g, cut))
    assert (bound_within([g], *[cut] * copies) < 0).all()
