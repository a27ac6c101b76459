"""Where to look for a param that has no candidates: around a value that suits the data's units."""

from collections.abc import Iterator

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.lowering.objective import lower_objective
from shapedsl.lowering.scales import Scales, natural_scales
from shapedsl.model.checked import Part
from shapedsl.model.forms import Evaluation, Norm
from shapedsl.model.formulas import Array, number
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.selection.settings import default_settings, with_settings
from shapedsl.selection.surrogate import few_rows
from shapedsl.spaces.catalogue import first_spaces, specs

# Multiples of a setting's natural size, the likeliest first so that it wins a tie.
_BANDWIDTHS = 2.0 ** np.array([-2, -1, 0, 1, -3, -4])
_RIDGES = 10.0 ** np.array([-4, -3, -2, -1, 0, -5, -6, -7, -8])
_OTHERS = 10.0 ** np.array([0, -0.5, 0.5, -1, 1, -2, 2, -3])


def first_values(at_one: Problem, at_two: Problem) -> Array:
    """From the model with the param at 1 and at 2, which shows what the param sets."""
    few, doubled = (with_settings(few_rows(p), default_settings(p)) for p in (at_one, at_two))
    spaces = first_spaces(few, 0.9)
    scales = natural_scales(few, spaces)
    losses = lower_objective(scales, spaces).losses
    cost = sum(
        float(own.weights @ own.function.cost(misses, own.targets))
        for own in losses
        for misses in [scales.of_rows(own.values)[own.index]]
    )
    ones, twos = (dict(_settings(problem, scales, cost)) for problem in (few, doubled))
    for key, (one, wanted) in ones.items():
        two = twos.get(key, (one, wanted))[0]
        if one != two:
            # The setting is taken to be a power of the param, or failing that to rise with it.
            power = np.log2(two / one) if one * two > 0 else 0.0
            is_power = abs(power) > 0.2 and np.isclose(2 * power, round(2 * power))
            return np.asarray(
                np.abs(wanted / one) ** (1 / power) if is_power else wanted / abs(two - one)
            )
    return np.asarray(_OTHERS)


def _settings(
    problem: Problem, scales: Scales, cost: float
) -> Iterator[tuple[object, tuple[float, Array]]]:
    """Each setting that has a natural size: its key, its value, and the values worth trying."""
    for spec in specs(problem.model):
        for place, (length, span) in enumerate(spec.lengths()):
            yield (spec.name, "length", place), (length, span * _BANDWIDTHS)
    spaces = first_spaces(problem, 0.9)
    for members, ridge in lower_objective(natural_scales(problem, spaces), spaces).ridges.items():
        yield members, (ridge, cost / scales.of_norm(members[0][0].function) ** 2 * _RIDGES)
    for constraint in problem.model.constraints:
        for place, part in enumerate(constraint.parts):
            points = Points.of(problem, part.domain)
            size = _natural_size(part, points, scales)
            bound = float(np.mean(points.evaluate(part.form.constant)))
            yield (constraint.name, place), (bound, size * _OTHERS)
            index = size * _volume(part, points)
            if constraint.penalty is not None:
                yield (
                    (constraint.name, "penalty"),
                    (number(constraint.penalty), cost / index * _OTHERS),
                )
            if constraint.within is not None:
                yield (constraint.name, "within"), (number(constraint.within), index / 10 * _OTHERS)


def _natural_size(part: Part, points: Points, scales: Scales) -> float:
    size = 0.0
    for atom, coefficient in part.form.terms:
        factor = float(np.abs(points.evaluate(coefficient)).mean())
        if isinstance(atom, Evaluation):
            size += factor * scales.of_derivative(atom.member.function, atom.order)
        elif isinstance(atom, Norm):
            size += factor * scales.of_norm(atom.members[0].function)
    return size or 1.0


def _volume(part: Part, points: Points) -> float:
    if not isinstance(part.domain, Region) or part.is_finite:
        return points.count
    widths = (np.diff(box.corners(), axis=0) for box in part.domain.boxes)
    return sum(float(np.prod(own[own > 0])) for own in widths if own.any())
