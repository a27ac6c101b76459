"""Which pairs a wide function has: added in rounds, by what each explains of the residuals."""

from functools import partial
from itertools import combinations

import numpy as np

from shapedsl.additive.posterior import Posterior
from shapedsl.additive.products import Block
from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import Term
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Wide
from shapedsl.parallel import Deadline, report_progress

_ROUNDS, _EAGER_ROUNDS, _PAIRS_A_ROUND = 6, 3, 6
# Twice the log of the evidence that a pair needs: at first, and after the eager rounds. It must
# also explain this share of what is left unexplained, or nobody would care to read it.
_LEAST_SCORE, _PLAIN_SCORE, _LEAST_SHARE = 1.0, 25.0, 2e-4
_SCREENED_WAVES, _SCREENED_POWER = 5, 4
_TRIED = 10.0 ** np.arange(-1, 9, 0.5)
_LEAST_FREEDOM = 0.2


def choose_terms(regression: Regression, model: CheckedModel, deadline: Deadline) -> None:
    """Settle the variances and the pairs. Once the deadline has passed, no more are tried."""
    posterior, tried = regression.settle(is_stale=False), set[object]()
    for done in range(_ROUNDS):
        _prune(regression, posterior)
        least = _LEAST_SCORE if done < _EAGER_ROUNDS else _PLAIN_SCORE
        least += _LEAST_SHARE * regression.unexplained
        found = []
        for member in () if deadline.has_passed else regression.sum.atoms:
            if isinstance(wide := model.function(member.function).kernel, Wide):
                kept = sum(t.is_chosen and t.owner == member for t in regression.terms)
                room = _PAIRS_A_ROUND if wide.most_pairs is None else int(wide.most_pairs) - kept
                found += _best_pairs(regression, member, min(room, _PAIRS_A_ROUND), least, tried)
        if not found:
            break
        regression.sum.terms += found
        report_progress(f"{sum(term.is_chosen for term in regression.terms)} pairs")
        posterior = regression.settle()
    else:
        _prune(regression, posterior)


def _prune(regression: Regression, posterior: Posterior) -> None:
    """Leave out the weights that their priors hold at zero, and the pairs that have no others."""
    count = len(regression.weights) - len(posterior.is_on)
    in_use = regression.split(np.append(posterior.is_on, np.ones(count, bool)))
    freedoms = regression.split(np.append(posterior.freedoms, np.ones(count)))
    for term, is_on, own in zip(regression.terms, in_use, freedoms, strict=True):
        term.in_use[term.in_use] = is_on
        if term.is_chosen and own.sum() < _LEAST_FREEDOM:
            regression.sum.terms.remove(term)


def _best_pairs(
    regression: Regression, member: Member, most: int, least: float, tried: set[object]
) -> list[Term]:
    """Waves along the ranks are nearly orthogonal, so each product of two is scored on its own."""
    total = regression.sum
    if most <= 0 or len(axes := total.pairable(member)) < 2:
        return []
    sides, frequencies = [], []
    for place, patterns in (total.side(member, axis) for axis in axes):
        picks = np.flatnonzero(patterns.frequencies <= _SCREENED_WAVES)
        sides.append(Block((place,), (patterns.bins,), (picks,), (), None, np.zeros(len(picks))))
        frequencies.append(patterns.frequencies[picks])
    main = next(term for term in total.terms if term.owner == member)
    reading, multiplier = regression.reading(), regression.multiplier_of(main)
    sums = regression.add_up(partial(reading.screened, sides=sides, multiplier=multiplier))
    fall = np.concatenate(frequencies) ** (-_SCREENED_POWER / 2)
    slopes, curvatures = (own / regression.dispersion for own in sums)
    slopes, curvatures = slopes * np.outer(fall, fall), curvatures * np.outer(fall, fall) ** 2
    starts = np.cumsum([0, *map(len, frequencies)])[:-1]

    def by_pair(values: Array, reduce: np.ufunc = np.add) -> Array:
        return reduce.reduceat(reduce.reduceat(values, starts), starts, axis=1)

    units = 1 / np.maximum(by_pair(curvatures, np.maximum), 1e-300)
    owners = np.repeat(np.arange(len(axes)), [*map(len, frequencies)])
    sizes, gains = (own * units[owners][:, owners] for own in (curvatures, slopes**2))
    scores = np.array([by_pair(t * gains / (1 + t * sizes) - np.log1p(t * sizes)) for t in _TRIED])
    best, found = scores.max(axis=0), []
    pairs = [(i, j) for i, j in combinations(range(len(axes)), 2) if best[i, j] > least]
    pairs = [(i, j) for i, j in pairs if (member, axes[i], axes[j]) not in tried]
    for i, j in sorted(pairs, key=lambda pair: -best[pair])[:most]:
        tried.add((member, axes[i], axes[j]))
        term = total.product(member, (axes[i], axes[j]))
        term.variances *= _TRIED[scores[:, i, j].argmax()] * units[i, j] / len(term.variances)
        found.append(term)
    return found
