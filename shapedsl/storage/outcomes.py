"""The outcome of a solve in a saved fit. It is a report: no proof reads it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_type_hints

import numpy as np

from shapedsl.diagnostics import Diagnostic, Source, Span
from shapedsl.model.options import METHODS
from shapedsl.model.outcome import Activity, Contact, Outcome, Violation
from shapedsl.storage.entries import Entry


def strict_json(value: object) -> Any:
    """The value in plain JSON types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def outcome_figures(outcome: Outcome) -> dict[str, object]:
    """What both a saved fit and `solve --json` say of the outcome."""
    return {
        "status": outcome.status,
        "method": outcome.method,
        "objective": outcome.objective,
        "loss": outcome.loss,
        "violations": {name: found.index for name, found in outcome.violations.items()},
        "worst_violations": {name: found.worst for name, found in outcome.violations.items()},
        "shares_violated": {name: found.share for name, found in outcome.violations.items()},
        "multipliers": outcome.multipliers,
        "lower_bound": outcome.lower_bound,
        "gap": outcome.gap,
        "bound_scope": outcome.bound_scope,
        "distance_bound": outcome.distance_bound,
        "hyperparameters": outcome.hyperparameters,
        "solver": outcome.solver,
        "solves": outcome.solves,
        "seconds": outcome.seconds,
        "proof_seconds": outcome.proof_seconds,
    }


def write_outcome(outcome: Outcome, source: Source) -> object:
    activity = [
        {"name": a.name, "price": a.price, "cells": a.cells, "contacts": [*map(asdict, a.contacts)]}
        for a in outcome.activity
    ]
    warnings = [_write_warning(warning, source) for warning in outcome.warnings]
    more = {"activity": activity, "warnings": warnings, "whole_line": outcome.whole_line}
    return strict_json(outcome_figures(outcome) | more)


def read_outcome(entry: Entry, source: Source) -> Outcome:
    measures = [entry[key] for key in ("violations", "worst_violations", "shares_violated")]
    found: dict[str, Any] = {
        "method": entry["method"].choice(METHODS),
        "objective": _number_or_nan(entry["objective"]),
        "loss": _number_or_nan(entry["loss"]),
        "solves": entry["solves"].whole(),
        "violations": {
            name: Violation(*(_number_or_nan(measure[name]) for measure in measures))
            for name in measures[0].entries()
        },
        "activity": tuple(map(_read_activity, entry["activity"].items())),
        "warnings": tuple(_read_warning(own, source) for own in entry["warnings"].items()),
        "whole_line": entry.get("whole_line", []).read(tuple[str, ...]),
    }
    # The other fields are saved as they are.
    others = {name: kind for name, kind in get_type_hints(Outcome).items() if name not in found}
    return Outcome(**found, **{name: entry[name].read(kind) for name, kind in others.items()})


def write_pairs(numbers: Mapping[str, float] | None) -> object:
    """Named numbers as pairs, whose order no tool that rewrites JSON will change."""
    return None if numbers is None else strict_json([*numbers.items()])


def read_pairs(entry: Entry) -> dict[str, float] | None:
    if entry.value is None:
        return None
    pairs = (own.items(2) for own in entry.items())
    return {name.read(str): _number_or_nan(value) for name, value in pairs}


def _write_warning(warning: Diagnostic, source: Source) -> dict[str, object]:
    span = warning.span
    ends = [span.start, span.end] if span and span.source == source else None
    return vars(warning) | {"span": ends}


def _read_warning(entry: Entry, source: Source) -> Diagnostic:
    span = None
    if entry["span"].value is not None:
        span = Span(source, *(end.whole(0, len(source.text)) for end in entry["span"].items(2)))
    suggestion = entry["suggestion"].optional(str)
    return Diagnostic(entry["code"].read(str), entry["message"].read(str), span, suggestion)


def _read_activity(entry: Entry) -> Activity:
    price, contacts = _number_or_nan(entry["price"]), entry["contacts"].read(tuple[Contact, ...])
    return Activity(entry["name"].read(str), price, contacts, entry["cells"].whole())


def _number_or_nan(entry: Entry) -> float:
    return math.nan if entry.value is None else entry.read(float)
