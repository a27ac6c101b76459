"""A space that the verifier has never seen goes through the interface to a verdict."""

from dataclasses import dataclass

import numpy as np
import pytest

from shapedsl.verify.arithmetic import Interval, Polynomials
from shapedsl.verify.spaces.catalogue import SPACES
from shapedsl.verify.spaces.interface import EnclosedFunction
from tests.verify.cases import at, check, expansion, form, of_formula, region


@dataclass(frozen=True)
class Ramps:
    """Stands in a fit's `kernel` for the space of sums Σⱼ cⱼ · max(x − yⱼ, 0)."""


class EnclosedRamps(EnclosedFunction):
    def admits(self, order):
        return order[0] <= 1

    def vanishes(self, order):
        return order[0] > 1

    def breakpoints(self, axis):
        return self.landmarks[:, 0]

    def _slopes(self, places):
        """Each term's slope to the right of each place."""
        return (places[:, None] >= self.breakpoints(0)) * self.expansion.coefficients

    def values(self, points, order, kind, accuracy=0.0):
        (spans,) = points.spans
        runs = kind.of(1.0) if order[0] else spans.centre_from(self.breakpoints(0), kind)
        return (runs * self._slopes(spans.cover.lo)).sum()

    def _models(self, patches, order, accuracy):
        """Cells end at the breakpoints, so a line on each has no remainder."""
        powers = [self.values(patches, order, Interval)]
        if not order[0]:
            powers.append(self.values(patches, (1,), Interval) * patches.spans[0].radius(Interval))
        return Polynomials.enclosing(Interval.stack(powers).rearranged(np.transpose))


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setitem(SPACES, Ramps, EnclosedRamps)


# It rises from 0 to 1 on [1/4, 1/2], stays there until 3/4, and falls to 1/2 at x = 1.
MESA = expansion(Ramps(), [0.25, 0.5, 0.75], [4, -4, -2])


def test_a_bound_is_proved_with_its_margin():
    found = check(MESA, form(at(), constant=-0.25), region((0.375, 1)))
    assert found.verdict == "proved" and found.margin == pytest.approx(0.25)


def test_a_bound_is_violated_at_a_witness():
    found = check(MESA, form((-1, at()), constant="1.25 - x"))
    assert (found.verdict, found.witness) == ("violated", {"x": 0.75})
    assert found.amount == pytest.approx(0.5)


def test_predictions_that_cancel_leave_the_verdict_unknown():
    # The two ramps make a step of height 1, and doubles may lose 1e-4 of it, far over the slack.
    step = expansion(Ramps(), [0.5, 0.5 + 2.0**-40], [2.0**40, -(2.0**40)])
    found = check(step, form(at(0.9), constant=1e-6 - 1), None)
    assert (of_formula(found), found.verdict) == ("proved", "unknown")


def test_a_derivative_that_exists_only_between_the_breakpoints_is_not_proved():
    found = check(MESA, form(at(order=2)))
    assert found.verdict == "unknown" and "no derivative of order 2" in found.reason
