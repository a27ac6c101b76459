"""A space that the compiler has never seen goes from a model's text to a proved fit.

It has what a spline has: sparse features, a penalty with a null space, and no remainder.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from scipy import optimize, sparse

from shapedsl import ModelError
from shapedsl.model.fitted import Expansion
from shapedsl.model.kernel_words import KERNEL_WORDS, KernelEntry
from shapedsl.spaces.catalogue import SPECS
from shapedsl.spaces.fitted import FITTED
from shapedsl.spaces.interface import Space
from shapedsl.spaces.spec import SpaceSpec
from shapedsl.verify.spaces.catalogue import SPACES
from tests.harness import noisy, solve
from tests.verify.spaces.test_interface import EnclosedRamps

KNOTS = np.linspace(0, 1, 9)
BENDS = np.diff(np.eye(len(KNOTS)), 2, axis=0)
# What the trend leaves out has a norm too: the whole rise, and then the first value.
PENALTIES = {"linear": BENDS, "constant": np.vstack([BENDS, np.eye(9)[8] - np.eye(9)[0]])}
PENALTIES["none"] = np.vstack([PENALTIES["constant"], np.eye(9)[0]])
DATA = noisy(lambda x: x + 0.3 * np.sin(9 * x))


@dataclass(frozen=True)
class Hats:
    """What `kernel hats` stands for: broken lines, whose norm is that of their bends."""

    axes: tuple


class HatSpace(Space):
    """Its coordinates are the values at the knots."""

    is_local, length_scales, breakpoints = True, np.array([np.inf]), KNOTS[:, None]

    @cached_property
    def penalty(self):
        return sparse.csr_array(PENALTIES[self.trend])

    @cached_property
    def null_space(self):
        return self.trend_features((0,), self.breakpoints)

    def features(self, order, points, side=None, repeatable=False):
        near = points if side is None else side
        spans = np.clip(np.searchsorted(KNOTS, near[:, 0], "right") - 1, 0, len(KNOTS) - 2)
        rise = 8 * (points[:, 0] - KNOTS[spans])
        shares = [(1 - rise, rise), (0 * rise - 8, 0 * rise + 8), (0 * rise, 0 * rise)]
        places = np.tile(np.arange(len(spans)), 2), np.concatenate([spans, spans + 1])
        return sparse.csr_array((np.concatenate(shares[min(*order, 2)]), places), (len(rise), 9))

    def admits(self, order):
        return order[0] <= 1

    def remainder(self, order, boxes):
        middles = (boxes.lower + boxes.upper) / 2
        basis = np.linalg.pinv(PENALTIES[self.trend])
        ends = (self.features(order, end, middles) @ basis for end in (boxes.lower, boxes.upper))
        return np.maximum(*(np.linalg.norm(end, axis=1) for end in ends))

    def fitted(self, values):
        terms = KNOTS[1:-1, None], np.zeros((7, 1), int), 8 * BENDS @ values
        return Expansion(self.kernel, *terms, values[0], 8 * np.diff(values[:2]), np.zeros(1))


class HatSpec(SpaceSpec):
    def first_space(self, problem, sites, cut, fineness):
        return HatSpace(self.function.kernel, self.function.trend, np.array([0.5]), np.ones(1))


class FittedHats:
    length_scales, breakpoints, is_rough = HatSpace.length_scales, HatSpace.breakpoints, True

    def __init__(self, fitted):
        self._fitted = fitted

    def admits(self, order):
        return order[0] <= 1

    def derivatives(self, points, orders, side=None):
        own, runs = self._fitted, points - KNOTS[1:-1]
        values = own.constant + points @ own.slopes + np.maximum(runs, 0) @ own.coefficients
        slopes = own.slopes + (runs >= 0) @ own.coefficients
        return np.array([slopes if order else values for (order,) in orders])


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setitem(KERNEL_WORDS, "hats", KernelEntry("Broken lines.", Hats))
    monkeypatch.setitem(SPECS, Hats, HatSpec)
    monkeypatch.setitem(FITTED, Hats, FittedHats)
    monkeypatch.setitem(SPACES, Hats, EnclosedRamps)


def best_rising(trend, ridge):
    """The least objective and its values, as a start plus rises that are not negative."""
    hats = np.column_stack([np.interp(DATA["x"], KNOTS, own) for own in np.eye(9)])
    scale, sums = np.sqrt(len(hats)), np.tri(9)
    design = np.vstack([hats / scale, np.sqrt(ridge) * PENALTIES[trend]]) @ sums
    targets = np.append(DATA["y"] / scale, np.zeros(len(PENALTIES[trend])))
    found = optimize.lsq_linear(design, targets, ([-np.inf, *[0] * 8], np.inf), "bvls")
    return 2 * found.cost, sums @ found.x


@pytest.mark.parametrize("ridge", ["ridge 1e-3", ""])
@pytest.mark.parametrize("trend", PENALTIES)
def test_a_rising_fit_is_the_best_and_is_proved(trend, ridge):
    text = f"function f(x) kernel hats trend {trend}; fit y ~ f(x) {ridge}; f increasing"
    fit = solve(text, DATA)
    objective, values = best_rising(trend, fit.hyperparameters["f"]["ridge"])
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert fit.objective == pytest.approx(objective, rel=1e-6)
    assert fit["f"](KNOTS) == pytest.approx(values, abs=1e-4)
    assert "hats" in fit.summary(verbose=True)


def test_a_derivative_that_the_space_lacks_is_refused():
    with pytest.raises(ModelError, match=r"E216.*order 2"):
        solve("function f(x) kernel hats; fit y ~ f(x); f convex", DATA)
