"""A main effect's knots: more where its residuals stand out, and none that it does not need."""

from functools import partial

import numpy as np

from shapedsl.additive.inputs import Numbers
from shapedsl.additive.posterior import Posterior
from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import SIDE_SPANS, Term
from shapedsl.parallel import Deadline, report_progress
from shapedsl.program.matrix import Indices

_ROUNDS, _CELLS_A_SPAN = 6, 4
# The χ² of a span's cells that noise passes once in 100,000 spans, and a share of the unexplained.
_PLAIN, _LEAST_SHARE = 28.0, 1e-4
# The spans to which a main effect may be cut down, if it loses less than this much χ² by that.
_FEWER_SPANS, _NEGLIGIBLE = (2, 4, 8, 16), 0.1
# A jump is so many times as steep as a gap beside it, and more by this much χ².
_STEEPER, _JUMP = 2.0, 9.0
_MOST_KNOTS, _MOST_IN_ALL = 150, 2500


def with_knots_enough(regression: Regression, deadline: Deadline) -> Posterior:
    """Settle the terms that a sum starts with, and halve spans for as long as some stand out."""
    posterior, total = regression.settle(is_stale=False), regression.sum
    curves = {t.inputs[0]: t for t in total.terms if len(t.inputs) == 1 and t.is_numeric}
    numbers = {j: own for j in curves if isinstance(own := total.inputs[j], Numbers)}
    for _ in range(_ROUNDS if curves else 0):
        if deadline.has_passed or sum(len(own.knots) for own in numbers.values()) > _MOST_IN_ALL:
            break
        places = [
            (j, regression.multiplier_of(term), numbers[j].count) for j, term in curves.items()
        ]
        sums = regression.add_up(partial(regression.reading().by_bin, inputs=places))
        least, halved = _PLAIN + _LEAST_SHARE * regression.unexplained, []
        ends = np.cumsum([own.count for own in numbers.values()])[:-1]
        for (place, own), by_bin in zip(numbers.items(), np.split(sums, ends, axis=1), strict=True):
            spans = np.searchsorted(own.knots[1:-1], own.middles[:-1])
            firsts, counts = np.searchsorted(spans, spans), np.bincount(spans)[spans]
            cells = (
                _CELLS_A_SPAN * spans + _CELLS_A_SPAN * (np.arange(len(spans)) - firsts) // counts
            )
            size = _CELLS_A_SPAN * (len(own.knots) - 1)
            slopes, curvatures = (np.bincount(cells, row[:-1], size) for row in by_bin)
            scores = slopes**2 / np.maximum(curvatures, 1e-300) / regression.dispersion
            standing = scores.reshape(-1, _CELLS_A_SPAN).sum(axis=1) > least
            if len(own.knots) < _MOST_KNOTS and own.halve(np.flatnonzero(standing)):
                halved.append(place)
        for term in (t for t in total.terms if len(t.inputs) == 1 and t.is_numeric):
            (place,), (axis,) = term.inputs, (side.axis for side in term.patterns)
            if axis and place not in halved and len(axis.knots) < _MOST_KNOTS:
                halved += [place] * numbers[place].divide(_jumps(regression, term), axis.degree)
        if not halved:
            break
        total.renew(halved)
        report_progress(f"{sum(len(own.knots) for own in numbers.values()):,} knots")
        posterior = regression.settle()
    return posterior


def _jumps(regression: Regression, term: Term) -> Indices:
    """The gaps between bins over which a shaped effect plainly outruns its slope on either side.

    Its spline may pass through the bins all the same, but only by swinging between them.
    """
    own, shares = regression.sum.inputs[term.inputs[0]], regression.sum.shares[term.inputs[0]]
    if not isinstance(own, Numbers) or own.count < 4 or not own.is_shaped:
        return np.zeros(0, np.intp)
    widths = np.diff(own.middles[:-1])
    slopes = np.diff(term.patterns[0].bins[:-1] @ term.weights) / widths
    beside = np.pad(np.abs(slopes), 1, "reflect")
    excess = np.maximum(np.abs(slopes) - _STEEPER * np.minimum(beside[2:], beside[:-2]), 0) * widths
    errors = 1 / np.maximum(regression.information(term) * shares[:-1], 1e-300)
    return np.flatnonzero(excess**2 > _JUMP * (errors[1:] + errors[:-1]))


def drop_spare_knots(regression: Regression) -> None:
    """Every span that is kept may cost a row in a constraint, however flat the effect is."""
    total = regression.sum
    paired = {place for term in total.terms if term.inputs[1:] for place in term.inputs}
    for term in (term for term in total.terms if len(term.inputs) == 1 and term.is_numeric):
        (place,), (fine,) = term.inputs, term.patterns
        own, spreads = total.inputs[place], np.sqrt(term.prior * term.in_use)
        assert isinstance(own, Numbers) and fine.axis is not None
        if len(_jumps(regression, term)):
            continue
        information = regression.information(term)
        for spans in (n for n in _FEWER_SPANS if n < len(own.knots) - 1):
            if place in paired and spans < SIDE_SPANS[2]:
                continue
            coarse = own.projected(fine, total.shares[place], own.axis(spans, fine.axis.degree))
            lost = (fine.bins - coarse.bins) * np.sqrt(information * total.shares[place])[:, None]
            if np.sum((lost @ term.weights) ** 2) + np.sum((lost * spreads) ** 2) < _NEGLIGIBLE:
                term.patterns = (coarse,)
                break
