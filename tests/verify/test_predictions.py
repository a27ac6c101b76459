"""A formula that obeys a constraint is not proved if its doubles may not."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import shapedsl
from shapedsl.model.fitted import Tail
from shapedsl.verify.forms.fit import EnclosedFit
from tests.verify.cases import (
    F,
    at,
    check,
    expansion,
    form,
    gaussian,
    line,
    of_formula,
    region,
    setting,
)

# Two bumps 1e-12 apart make a smooth wave of height 2, and doubles lose about 1e-4 of it.
WAVE = expansion(gaussian(0.3), [0.5, 0.5 + 1e-12], [1e12, -1e12])


def test_the_bound_covers_what_a_steep_line_loses():
    fit, x = EnclosedFit(*setting(line(0, 1e12 / 3))), np.linspace(0.1, 1, 20)
    lost = [float(abs(Fraction(1e12 / 3 * a) - Fraction(1e12 / 3) * Fraction(a))) for a in x]
    assert max(lost) > 0
    assert (lost <= fit.function(F).rounding(fit.at(x[:, None]), (0,))).all()


@pytest.mark.parametrize(("factor", "verdict"), [(1, "proved"), (1e4, "unknown")])
def test_a_bound_at_a_point_needs_room_for_the_rounding_of_its_terms(factor, verdict):
    # The wave is within 1e-11 of zero at its middle.
    found = check(WAVE, form((factor, at(0.5)), constant=0.1), None)
    assert (of_formula(found), found.verdict) == ("proved", verdict)


@pytest.mark.parametrize(("bound", "verdict"), [(0.1, "proved"), (1e-5, "unknown")])
def test_a_bound_on_a_region_needs_room_where_it_is_tight(bound, verdict):
    # The line dwarfs the wave, so their sum is least at the middle, and is zero there.
    steep = replace(WAVE, slopes=np.array([1e6]), origin=np.array([0.5]))
    found = check(steep, form(at(), constant=bound), region((0.5, 1)), spread=1e6)
    assert (of_formula(found), found.verdict) == ("proved", verdict)


def test_a_shape_is_unknown_where_values_may_be_out_of_order():
    found = check(replace(WAVE, slopes=np.array([20.0])), form(at(order=1)), spread=5)
    assert (of_formula(found), found.verdict) == ("proved", "unknown")
    assert "its terms cancel" in found.reason


def test_end_slopes_far_from_the_tangents_are_not_proved_convex():
    x = np.linspace(0, 1, 20)
    text = "function f(x) kernel gaussian(1); fit y ~ f(x) ridge 1e-6; f convex; extrapolate linear"
    record = shapedsl.parse(text).solve({"x": x, "y": x**2})._record
    ((member, own),) = record.estimate.functions.items()
    level = replace(own.continuation, tails=(own.continuation.tails[0], Tail()))
    bent = {member: replace(own, continuation=level)}
    fit = shapedsl.Fit(replace(record, estimate=replace(record.estimate, functions=bent)))
    assert not fit.certificate.proved
    assert not fit.verify("f convex on [0, 2]").proved
