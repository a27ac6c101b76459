"""A fit's problem with the choices that its solve made, so that no draw makes them again."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.lowering.treatment import relaxable
from shapedsl.model.checked import Function, Trend
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.selection.settings import with_settings
from shapedsl.spaces.spec import Setting

_LEAST_GAP = 1e-6
# A chosen ridge suits the curve as a whole, and is too strong for its sharpest bends.
UNDERSMOOTHING = 10.0


def settled_problem(record: Record, undersmooth: bool = True) -> Problem:
    divisor = UNDERSMOOTHING if undersmooth else 1.0
    settings = {f.name: _setting(record, f, divisor) for f in record.model.functions}
    return with_settings(record.problem, settings)


def options_for(record: Record, options: Options) -> Options:
    """Draws promise what the fit did: hard ones would say little of a fit that is not."""
    outcome, multipliers = record.outcome, None
    if outcome.method == "penalty":
        multipliers = {name: outcome.multipliers.get(name, 0.0) for name in relaxable(record.model)}
    # Sampling error raises the loss by about 1/rows of itself, and the covers must cost less.
    rows = max(record.rows[fit.table].used for fit in record.model.fits)
    is_cheap = all(len(function.arguments) == 1 for function in record.model.functions)
    gap = min(options.gap, max(0.5 / rows, _LEAST_GAP)) if is_cheap else options.gap
    return replace(options, method=outcome.method, multipliers=multipliers, gap=gap)


def _setting(record: Record, function: Function, divisor: float) -> Setting:
    entry = record.outcome.hyperparameters.get(function.name)
    known = entry if isinstance(entry, Mapping) else {}
    trend, chosen = function.trend or known.get("trend", "linear"), known.get("chosen")
    has_ridge = isinstance(chosen, list | tuple) and "ridge" in chosen
    ridge = known.get("ridge") if has_ridge else None
    is_usable = isinstance(ridge, int | float) and 0 <= ridge < math.inf
    if trend not in get_args(Trend) or (has_ridge and not is_usable):
        message = f"the saved fit is damaged: it has no usable trend or ridge for `{function.name}`"
        raise DataError(Diagnostic(codes.DAMAGED_FIT, message, suggestion="solve the model again"))
    kernel = record.estimate.functions[function.members[0]].kernel
    return Setting(kernel, trend, ridge and ridge / divisor)
