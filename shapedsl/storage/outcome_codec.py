"""The outcome of a solve in a saved fit. It is a report: no proof reads it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from shapedsl.diagnostics import Diagnostic, Source, Span
from shapedsl.model.options import METHODS
from shapedsl.model.outcome import Activity, Contact, Outcome, Status, Violation
from shapedsl.storage.fields import Field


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
        {
            "name": entry.name,
            "price": entry.price,
            "cells": entry.cells,
            "contacts": [asdict(contact) for contact in entry.contacts],
        }
        for entry in outcome.activity
    ]
    warnings = [_write_warning(warning, source) for warning in outcome.warnings]
    return strict_json(outcome_figures(outcome) | {"activity": activity, "warnings": warnings})


def read_outcome(field: Field, source: Source) -> Outcome:
    return Outcome(
        status=field["status"].choice(get_args(Status)),
        method=field["method"].choice(METHODS),
        objective=_number_or_nan(field["objective"]),
        lower_bound=field["lower_bound"].optional(Field.number),
        gap=field["gap"].optional(Field.number),
        bound_scope=field["bound_scope"].choice(("rkhs", "basis", None)),
        distance_bound=field["distance_bound"].optional(Field.number),
        solver=field["solver"].text(),
        seconds=field["seconds"].number(),
        proof_seconds=field["proof_seconds"].number(),
        hyperparameters={
            name: _read_plain(entry) for name, entry in field["hyperparameters"].entries().items()
        },
        activity=tuple(map(_read_activity, field["activity"].items())),
        loss=_number_or_nan(field["loss"]),
        violations={name: _read_violation(field, name) for name in field["violations"].entries()},
        multipliers={
            name: entry.number() for name, entry in field["multipliers"].entries().items()
        },
        solves=field["solves"].whole(),
        warnings=tuple(_read_warning(entry, source) for entry in field["warnings"].items()),
    )


def _write_warning(warning: Diagnostic, source: Source) -> dict[str, object]:
    span = warning.span
    return {
        "code": warning.code,
        "message": warning.message,
        "span": [span.start, span.end] if span and span.source == source else None,
        "suggestion": warning.suggestion,
    }


def _read_warning(field: Field, source: Source) -> Diagnostic:
    def read_span(ends: Field) -> Span:
        return Span(source, *(end.whole(0, len(source.text)) for end in ends.items(2)))

    span, suggestion = field["span"].optional(read_span), field["suggestion"].optional(Field.text)
    return Diagnostic(field["code"].text(), field["message"].text(), span, suggestion)


def _read_violation(outcome: Field, name: str) -> Violation:
    keys = ("violations", "worst_violations", "shares_violated")
    return Violation(*(_number_or_nan(outcome[key][name]) for key in keys))


def _read_activity(field: Field) -> Activity:
    contacts = tuple(map(_read_contact, field["contacts"].items()))
    price = _number_or_nan(field["price"])
    return Activity(field["name"].text(), price, contacts, field["cells"].whole())


def _read_contact(field: Field) -> Contact:
    ends = {name: entry.items(2) for name, entry in field["where"].entries().items()}
    where = {name: (low.number(), high.number()) for name, (low, high) in ends.items()}
    return Contact(field["part"].text(), where)


def _read_plain(field: Field) -> object:
    if isinstance(field.value, dict):
        return {name: _read_plain(entry) for name, entry in field.entries().items()}
    if isinstance(field.value, list):
        return [_read_plain(item) for item in field.items()]
    return field.value if isinstance(field.value, str | bool | None) else field.number()


def _number_or_nan(field: Field) -> float:
    return math.nan if field.value is None else field.number()
