"""Integrals through charts, on inputs where one term alone keeps the bound true."""

from dataclasses import dataclass
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest

from shapedsl.verify.arithmetic import Interval
from shapedsl.verify.limits import Budget
from shapedsl.verify.regions import integrals
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.regions.charts import Chart, charts_of
from tests.verify.cases import AXES, region
from tests.verify.exact import GRAIN, between, holds, model, value

pytestmark = pytest.mark.usefixtures("arithmetic")


WHOLE = Cells(np.zeros((1, 1)), np.ones((1, 1)))


@dataclass
class Path(Chart):
    """A chart of one axis, whose points are known to within `blur`."""

    place: object
    jacobian: float = 1.0
    blur: float = 0.0
    angles: tuple = (0.0,)
    lower: float = -1.0
    upper: float = 1.0
    may_overhang: bool = True

    def image(self, parameters):
        x = self.place(parameters[0]) + between(-self.blur, self.blur)
        return [x], Interval.of(self.jacobian)


def integral(models, chart):
    """Of a model on [−1, 1], over the chart's image."""
    box = Cells(-np.ones((1, 1)), np.ones((1, 1)))
    return integrals._integral(models, box, chart, WHOLE, Budget(10**6))


@pytest.mark.parametrize(
    ("models", "chart", "truth"),
    [
        (model([0], 0.25), Path(lambda s: s), 0.25),
        # The top power is small beside the error, so it is dropped.
        (model([0, 0, 0.125], 1), Path(lambda s: s), 1 + Fraction(1, 24)),
        (model([0, 1]), Path(lambda s: s * 0.5, blur=0.25), 0.5),
        (model([0, 0, 4 * GRAIN]), Path(lambda s: s, 1e300), Fraction(4 * GRAIN * 1e300) / 3),
        # The region ends before the image does.
        (model([1]), Path(lambda s: s * 2.0 - 1.0, 2.0, upper=0.5), 1.5),
    ],
)
def test_an_integral_through_a_chart_holds_the_truth(models, chart, truth):
    found = integral(models, chart)
    assert found.is_finite() and holds(found, [truth])


def test_an_integral_over_more_turns_than_the_rule_can_follow_holds_the_truth():
    found = integral(model([0, 1]), Path(lambda s: (s * 800.0).cos(), angles=(800.0,)))
    assert found.is_finite() and holds(found, [mp.sin(800) / 800])


def test_an_integral_covers_the_rounding_of_its_values_in_any_order(monkeypatch):
    def slope_last(coefficients, points):
        order = [0, *range(2, len(coefficients)), 1]
        return np.cumsum(np.vander(points[0], len(order), True)[:, order] * coefficients[order], 1)[
            :, -1
        ]

    monkeypatch.setattr(integrals, "_evaluate", slope_last)
    models = model([1, -1, *[1e-16] * 120, 1e-13])
    assert holds(integral(models, Path(lambda s: s * 0.0 + 1.0)), [value(models, 1)])


def test_the_rule_is_exact_for_the_integrand_times_the_jacobian():
    # The integral of x over the triangle 0 ≤ z ≤ x ≤ 1, where x = (1 + t)/2.
    (chart,) = charts_of(region(((0, 0), (1, 1), "x - z")).boxes[0], AXES[:2])
    square = Cells(np.zeros((1, 2)), np.ones((1, 2)))
    found = integrals._integral(model([[0.5], [0.5]]), square, chart, square, Budget(10**6))
    assert holds(found, [Fraction(1, 3)])


def test_a_ball_that_overhangs_its_box_is_modelled_whole():
    box = region(((-1, -1), (1 - 1e-10, 1), "1 - x**2 - z**2")).boxes[0]
    (chart,) = charts_of(box, AXES[:2])
    quarter = Cells(np.zeros((1, 2)), np.array([[1, 0.25]]))
    assert integrals._bounding_boxes(chart, quarter).upper[0, 0] >= 1
    assert chart.angles[1] >= 2 * mp.pi


@pytest.mark.parametrize("rate", [3.0, 1e-9, 3e-9, 7e-9, 1e-200])
def test_the_error_of_the_midpoint_rule_is_bounded(rate):
    # cos(rate·(s − 1/2)) is 1 at the node, and its mean is sinc(rate/2).
    with mp.workdps(500):
        assert integrals._miss(1, rate) >= 1 - mp.sinc(mp.mpf(rate) / 2)
