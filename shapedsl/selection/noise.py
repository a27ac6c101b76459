"""How the noise of a curve's rows changes along its input.

Evidence that takes the noise as even would read a noisy stretch as a rough one. So rows count by
their precision while a prior is chosen, and the prior then makes up for the fit's own weights.
"""

import numpy as np

from shapedsl.model.chance import lots
from shapedsl.model.formulas import Array
from shapedsl.selection.binning import drawn
from shapedsl.spaces.spec import Precisions

_ROWS_PER_GROUP, _MOST_GROUPS, _MOST_ROWS = 20, 12, 5000
# The misses of neighbouring rows are correlated, and worth this much freedom each.
_FREEDOM = 18 / 35
# In standard deviations of Bartlett's statistic: unevenness below this is put down to chance.
_CHANCE = 3.0
_WIDEST_RATIO, _LEAST_OPPOSED = 1e4, 1 / 3


def precisions_along(inputs: Array, targets: Array, weights: Array) -> Precisions | None:
    """From each row's miss of the line through its neighbours. None if the noise seems even."""
    rows = np.flatnonzero(weights)
    if (count := min(len(rows) // _ROWS_PER_GROUP, _MOST_GROUPS)) < 2:
        return None
    rows = rows[drawn(len(rows), _MOST_ROWS)] if len(rows) > _MOST_ROWS else rows
    # Tables are often sorted by the response among equal inputs.
    rows = rows[np.lexsort([lots(len(rows)), inputs[rows]])]
    x, y, variances = inputs[rows], targets[rows], 1 / weights[rows]
    widths = x[2:] - x[:-2]
    before = np.divide(x[2:] - x[1:-1], widths, out=np.full(len(widths), 0.5), where=widths > 0)
    misses = y[1:-1] - before * y[:-2] - (1 - before) * y[2:]
    expected = variances[1:-1] + before**2 * variances[:-2] + (1 - before) ** 2 * variances[2:]
    groups = np.arange(len(misses)) * count // len(misses)
    squares = np.bincount(groups, misses**2 / expected) / np.bincount(groups)
    # Noise makes neighbouring misses opposed, by two thirds of their squares. A bend does not.
    opposed = -np.bincount(groups[1:], misses[1:] * misses[:-1]) / (
        np.bincount(groups, misses**2) + 1e-300
    )
    is_noise = np.flatnonzero((opposed > _LEAST_OPPOSED) | (squares == 0))
    if len(is_noise) < 2 or not 0 < squares[is_noise].max() < np.inf:
        return None
    logs = np.log(np.maximum(squares[is_noise], squares[is_noise].max() / _WIDEST_RATIO))
    logs = np.interp(np.arange(count), is_noise, logs)
    logs -= logs.mean()
    statistic = _FREEDOM * len(misses) * np.log(np.exp(logs).mean())
    if statistic <= (usual := count - 1 + _CHANCE * np.sqrt(2 * (count - 1))):
        return None
    logs = np.concatenate([[1.5 * logs[0] - logs[1] / 2], logs, [1.5 * logs[-1] - logs[-2] / 2]])
    ranks = np.concatenate([[0], np.arange(count) + 0.5, [count]]) / count
    at_rows = np.interp(np.linspace(0, 1, len(x)), ranks, (1 - usual / statistic) * logs)
    places, same = np.unique(x, return_inverse=True)
    return Precisions(places, np.exp(-np.bincount(same, at_rows) / np.bincount(same)))
