"""The slopes of linear continuations, which must meet their conditions exactly.

An expansion's slope at a joint meets them only to rounding, and a slope of −10⁻¹¹ takes a function
far below its bound at a distance of 10¹².
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from shapedsl.lowering.treatment import Plan
from shapedsl.model import tails
from shapedsl.model.checked import CheckedModel, Part
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array, number
from shapedsl.spaces import with_tangents

# A slope that a projection shrinks to this share of what it was has been taken to zero.
_CANCELLED = 1e-12


def with_end_slopes(estimate: Estimate, model: CheckedModel, plan: Plan) -> Estimate:
    """With the tangents' slopes, each moved as little as the hard constraints ask."""
    estimate = with_tangents(estimate, model)
    sloped = {m: own.end_slopes for m, own in estimate.functions.items() if own.end_slopes}
    places = {member: place for place, member in enumerate(sloped)}
    rows = [
        row for part in _conditions(model, plan) for row in _rows(part, model, estimate, places)
    ]
    if not rows:
        return estimate
    slopes = _projected(np.ravel([*sloped.values()]), np.array(rows)).reshape(-1, 2).tolist()
    moved = {
        member: replace(estimate.functions[member], end_slopes=(left, right))
        for member, (left, right) in zip(sloped, slopes, strict=True)
    }
    return replace(estimate, functions={**estimate.functions, **moved})


def _conditions(model: CheckedModel, plan: Plan) -> Iterator[Part]:
    for constraint in model.constraints:
        for part in constraint.parts:
            if part.reach == "line" and plan.treatment(constraint, part) == "hard":
                rule = model.function(tails.moving(part.forms)[0].member.function).extrapolation
                assert rule is not None
                yield from tails.slope_conditions(part, rule)


def _rows(
    part: Part, model: CheckedModel, estimate: Estimate, places: Mapping[Member, int]
) -> list[Array]:
    """Rows that are to be nonnegative: a factor for each slope, and then the constant."""
    row = np.append(np.zeros(2 * len(places)), number(part.form.constant))
    for atom, factor in part.form.terms:
        if found := tails.end_slope(atom, model):
            row[2 * places[found[0]] + found[1]] += number(factor)
        elif isinstance(atom, Variable):
            row[-1] += number(factor) * estimate.variables[atom]
        else:
            return []  # The solver's backoff has to serve, and the verifier says if it does.
    return [row, -row] if part.relation == "==" else [row]


def _projected(start: Array, rows: Array) -> Array:
    """The nearest slopes at which every row that was broken on the way is zero."""
    slopes, held = start, np.zeros(len(rows), bool)
    factors, constants = rows[:, :-1], rows[:, -1]
    while (broken := (factors @ slopes + constants < 0) & ~held).any():
        held |= broken
        slopes = slopes - np.linalg.lstsq(factors[held], (factors @ slopes + constants)[held])[0]
        tied = factors[held].any(axis=0)
        slopes[tied & (np.abs(slopes) <= _CANCELLED * np.abs(start - slopes).max())] = 0.0
    return slopes
