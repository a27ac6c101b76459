"""Forms, on inputs where one term alone keeps the bound true."""

import mpmath as mp
import numpy as np
import pytest

from shapedsl.verify.forms.encloser import Encloser, _reduce
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import Budget
from shapedsl.verify.regions.cells import Cells
from tests.verify.cases import AXES, at, expansion, form, gaussian, setting
from tests.verify.exact import allows, between, fraction, holds

pytestmark = pytest.mark.usefixtures("arithmetic")


WHOLE = Cells(np.zeros((1, 1)), np.ones((1, 1)))


def encloser(fitted):
    return Encloser(EnclosedFit(*setting(fitted)), Budget(1000))


def test_a_form_keeps_the_errors_of_its_atoms():
    coarse = encloser(expansion(gaussian(1), [0], [1]))
    coarse.units[at()] = 1.0
    assert allows(coarse.models(form(at()), AXES[:1], WHOLE, 0.1), fraction(mp.exp(-0.5)), 1)
    # An atom that does not vary is a single number, known only to within an interval.
    assert allows(coarse.models(form(at(0.5)), AXES[:1], WHOLE, 0.1), fraction(mp.exp(-0.125)), 1)


@pytest.mark.parametrize(("kind", "least", "most"), [("min", 0, 2), ("max", 1, 3)])
def test_an_extreme_over_rows_holds_that_of_any_values(kind, least, most):
    found = _reduce(kind, between([0, 1], [3, 2]))
    assert holds(found, [least]) and holds(found, [most])
