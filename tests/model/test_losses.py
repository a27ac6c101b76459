import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from shapedsl.model.censoring import censoring
from shapedsl.model.checked import LossClause, Output
from shapedsl.model.forms import Form
from shapedsl.model.formulas import OPEN_ABOVE, OPEN_BELOW, Column, Number
from shapedsl.model.losses import LOSSES, Smooth
from shapedsl.program.cbf import Notes, cbf_lines
from shapedsl.program.standard_form import standard_form
from tests.listing.conic import read_cbf
from tests.solvers.programs import LIKELIHOODS, RESIDUAL_LOSSES, block, loss, loss_of, program

PARAMETERS = RESIDUAL_LOSSES | LIKELIHOODS | {"density": 0}
VALUES, TARGETS = np.array([0.2, 0.7, 1.3, 2.0]), np.array([0.9, 0.5, 1.0, 0.1])


@pytest.mark.parametrize("name", PARAMETERS)
def test_derivatives_match_differences(name):
    function = loss_of(name, PARAMETERS[name])

    def difference(of):
        return (of(VALUES + 1e-6, TARGETS) - of(VALUES - 1e-6, TARGETS)) / 2e-6

    assert_allclose(function.slope(VALUES, TARGETS), difference(function.value), 1e-6)
    if isinstance(function, Smooth):
        assert_allclose(function.curvature(VALUES, TARGETS), difference(function.slope), 1e-6)


@pytest.mark.parametrize("name", PARAMETERS)
def test_supports_lie_under_the_loss_whatever_slopes_are_wanted(name):
    function = loss_of(name, PARAMETERS[name])
    heights, slopes = function.support(VALUES, TARGETS, np.array([-50, -0.1, 0.2, 50]))
    for move in np.linspace(-5, 5, 101):
        assert np.all(heights + slopes * move <= function.value(VALUES + move, TARGETS) + 1e-12)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_deviance_vanishes_at_the_target(name):
    targets = np.array([0.1, 0.5, 0.9])
    values = np.log(targets / (1 - targets) if name == "logistic" else targets)
    assert_allclose(loss_of(name, LIKELIHOODS[name]).value(values, targets), 0, atol=1e-14)


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_exported_cones_give_the_loss(name, tmp_path):
    own = loss(name, np.eye(4), TARGETS, PARAMETERS[name], offsets=VALUES / 4)
    form = standard_form(program([0] * 4, block("zero", np.eye(4), -0.75 * VALUES), losses=[own]))
    lines = cbf_lines(form, 1.0, False, Notes([], [""] * len(form.blocks), []))
    (tmp_path / "loss.cbf").write_text("\n".join(lines) + "\n")
    expected = own.function.value(VALUES, TARGETS).mean()
    assert read_cbf(tmp_path / "loss.cbf").optimum() == pytest.approx(expected, rel=1e-6)


def test_every_loss_is_tested():
    # The first is twice a pinball loss, and the second has a test of its own.
    assert set(LOSSES) - set(PARAMETERS) == {"absolute", "censored"}


@pytest.mark.parametrize("miss", [-400, -9, -0.3, 0, 2, 45])
@pytest.mark.parametrize("width", [OPEN_BELOW, OPEN_ABOVE, 1e-3, 1, 30])
def test_an_intervals_loss_keeps_its_digits_far_in_the_tails(miss, width):
    def exact(z):
        if width < 0:
            return -mp.log(mp.ncdf(z if width == OPEN_ABOVE else -z))
        half, z = mp.mpf(width) / 2, abs(z)
        return mp.log(mp.erf(half / mp.sqrt(2)) / (mp.ncdf(half - z) - mp.ncdf(-half - z)))

    with mp.workdps(60):
        expected = [float(own) for own in mp.diffs(exact, miss, 2)]
    found = censoring(np.array([2.0 * miss]), np.array([width * (2 if width > 0 else 1)]), 2.0)
    assert_allclose(np.ravel(found), expected, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("absolute", 1 * 3 + 2 * 1), ("density", -np.log(4) - 2 * np.log(4e-6))],
)
def test_held_out_loss_is_weighted_and_finite(name, expected):
    weight = Column("data", "w")
    output = Output("y", Number(1.0), Form(), LossClause(name), weight)
    found = output.held_out(np.array([4.0, 0.0]), {weight: np.array([1.0, 2.0])})
    assert found == pytest.approx((expected, 3))
