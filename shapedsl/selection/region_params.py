"""Where to look for an `auto` param that stands in a region: among the inputs along its axes."""

from collections.abc import Callable, Sequence

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.model.checked import Param
from shapedsl.model.forms import Evaluation
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows

# Shares of the rows and of their range, the middle first so that it wins a tie.
_SHARES = np.array([4, 3, 5, 2, 6, 1, 7, 0, 8]) / 8
_HALVINGS = 4


def first_places(param: Param, problem: Problem) -> list[float]:
    """Halfway between even steps in rank and in position, as skewed inputs need both."""
    found: list[float] = []
    for axis in param.axes:
        inputs = [
            Points.of(problem, Rows(fit.table)).evaluate(x)
            for fit in problem.model.fits
            for atom in dict.fromkeys(a for own in fit.outputs for a in own.prediction.atoms())
            if isinstance(atom, Evaluation)
            for name, x in zip(
                problem.model.function(atom.member.function).arguments, atom.point, strict=True
            )
            if name == axis
        ]
        if inputs:
            x = np.unique(np.concatenate(inputs))
            found += ((np.quantile(x, _SHARES) + x[0] + _SHARES * np.ptp(x)) / 2).tolist()
    return [*dict.fromkeys(_rounded(own, found) for own in found)]


def narrow_down(values: Sequence[float], best_of: Callable[[Sequence[float]], float]) -> None:
    """Try a grid, then halve the steps beside the best, which `best_of` gives for more values."""
    tried, best = {*values}, best_of(values)
    for _ in range(_HALVINGS):
        grid = sorted(tried | {best})
        place = grid.index(best)
        more = [_rounded((best + own) / 2, values) for own in grid[max(place - 1, 0) : place + 2]]
        tried, best = tried | {*more}, best_of(more)


def _rounded(value: float, values: Sequence[float]) -> float:
    """To about four digits of their range, however far that is from zero."""
    width = max(values) - min(values)
    return round(value, 4 - int(np.ceil(np.log10(width)))) if width else value
