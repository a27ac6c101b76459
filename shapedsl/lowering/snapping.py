"""Spline coefficients that equalities make equal, made so to the last bit.

Equalities hold only to rounding. A plateau must be exactly flat for `increasing` to need no
tolerance, and exactly at its bound for a prediction there to be that number.
"""

from dataclasses import replace

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.lowering.scales import Scales
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Array, Number
from shapedsl.model.regions import Rows
from shapedsl.spaces.iterate import Iterate

# Shares of a value, and of its function's natural size: above what rounding leaves of an equality.
_SAME, _SAME_NEAR_ZERO = 2.0**-44, 2.0**-54


def snapped(iterate: Iterate, scales: Scales) -> Iterate:
    """With each run of nearly equal coefficients at one value, a written one if it is there."""
    model, coordinates = scales.problem.model, dict(iterate.coordinates)
    for function in (own for own in model.functions if iterate.spaces[own.name].is_local):
        written = []
        for part in model.parts:
            match part.form.terms, part.form.constant:
                case ((Evaluation(member, order), Number(factor)),), constant:
                    if member.function != function.name or not factor or any(order):
                        continue
                    if isinstance(constant, Number):
                        written.append(-constant.value / factor + 0.0)
                    elif isinstance(part.domain, Rows) and part.relation == "==":
                        values = Points.of(scales.problem, part.domain).evaluate(constant)
                        written += (-values / factor + 0.0).tolist()
        own = np.array([coordinates[member] for member in function.members])
        merged = _merged(np.append(written, own), _SAME_NEAR_ZERO * scales.values[function.name])
        rows = merged[len(written) :].reshape(own.shape)
        coordinates.update(zip(function.members, rows, strict=True))
    return replace(iterate, coordinates=coordinates)


def _merged(values: Array, reach: float) -> Array:
    """Each value replaced by the first of those that steps within `reach` join it to."""
    order = np.argsort(values)
    is_new = np.append(True, np.diff(values[order]) > reach + _SAME * np.abs(values[order][1:]))
    merged = np.empty_like(values)
    merged[order] = values[np.minimum.reduceat(order, np.flatnonzero(is_new))][
        np.cumsum(is_new) - 1
    ]
    return merged
