"""Least eigenvalues, on inputs where one term alone keeps the bound true."""

import math
from fractions import Fraction

import numpy as np
import pytest

from shapedsl.verify.arithmetic import Interval, eigenvalues
from tests.verify.exact import GRAIN, holds

pytestmark = pytest.mark.usefixtures("arithmetic")


def is_below_eigenvalues(bound, triangle):
    """Whether the matrix less the bound is positive semidefinite, by exact elimination."""
    size = math.isqrt(2 * len(triangle))
    rows, columns = np.triu_indices(size)
    rest = np.empty((size, size), dtype=object)
    rest[rows, columns] = rest[columns, rows] = [*map(Fraction, triangle)]
    rest[range(size), range(size)] -= Fraction(bound)
    while len(rest):
        pivot, row, rest = rest[0, 0], rest[0, 1:], rest[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        rest = rest - np.outer(row, row) / (pivot or 1)
    return True


@pytest.mark.parametrize(("size", "unit", "step"), [(2, 1, 2.0**-52), (4, 300 * GRAIN, GRAIN)])
def test_an_eigenvalue_bound_holds_whatever_the_guess(monkeypatch, size, unit, step):
    """The guesses close in from above, so some pass the elimination by rounding alone."""
    random, (rows, columns) = np.random.default_rng(0), np.triu_indices(size)
    factors = random.uniform(0.7, 1, (size, 600 // size))
    entries = factors[rows] * factors[columns] * unit
    for most in (2, 25, 32):
        monkeypatch.setattr(
            eigenvalues, "_estimates", lambda e, n=most: (n - 4 * random.random(e.shape[1])) * step
        )
        bounds, _ = eigenvalues.least_eigenvalue(entries[:, :, None])
        assert all(map(is_below_eigenvalues, bounds, entries.T))


def test_an_eigenvalue_bound_holds_when_every_guess_fails(monkeypatch):
    monkeypatch.setattr(eigenvalues, "_estimates", lambda entries: np.ones(entries.shape[1]))
    entries = -np.random.default_rng(1).random(20) * np.ones((6, 1))
    bounds, _ = eigenvalues.least_eigenvalue(entries[:, :, None])
    assert all(map(is_below_eigenvalues, bounds, entries.T))


def test_the_least_eigenvalue_of_a_wide_matrix_is_enclosed():
    # Adding e to every entry of [[2, 1], [1, 2]] or its mirror moves an eigenvalue by 2e.
    middle = np.array([[2.0], [-1.0], [2.0]])
    entries = Interval(middle - 0.25, middle + 0.25)
    found = eigenvalues.enclose_least_eigenvalue(entries)
    assert holds(found, [0.5]) and holds(found, [1.5]) and found.lo > 0.49
    assert eigenvalues.least_eigenvalue_ceiling(entries[:, 0], np.ones(2)) >= 1.5
