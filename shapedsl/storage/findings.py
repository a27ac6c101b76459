"""The findings in a saved fit. Like its outcome they are a report, which no proof reads."""

import math
from typing import cast, get_args

from shapedsl.model.dates import Calendar
from shapedsl.model.findings import Findings, Found
from shapedsl.model.forms import IndexValue
from shapedsl.storage.entries import Entry
from shapedsl.storage.outcomes import read_pairs, strict_json, write_pairs


def write_findings(findings: Findings | None) -> object:
    """JSON has no infinity, so a bound that is one is marked as open."""
    if findings is None:
        return None
    answers = [
        vars(own) | {"open": [*map(math.isinf, (own.lower, own.upper))]} for own in findings.answers
    ]
    return {
        "statistics": write_pairs(findings.statistics),
        "outputs": [[label, write_pairs(own)] for label, own in findings.outputs.items()],
        "errors": write_pairs(findings.errors),
        "answers": strict_json(answers),
        "misfits": [*findings.misfits],
    }


def read_findings(entry: Entry) -> Findings | None:
    if entry.value is None:
        return None
    outputs = (own.items(2) for own in entry["outputs"].items())
    return Findings(
        read_pairs(entry["statistics"]) or {},
        {label.read(str): read_pairs(own) or {} for label, own in outputs},
        read_pairs(entry["errors"]) or {},
        tuple(map(_answer, entry["answers"].items())),
        entry["misfits"].read(tuple[str, ...]),
    )


def _answer(entry: Entry) -> Found:
    value, lower, upper = (
        math.nan if entry[key].value is None else entry[key].read(float)
        for key in ("value", "lower", "upper")
    )
    below, above = entry["open"].read(tuple[bool, bool])
    return Found(
        entry["name"].read(str),
        entry["index"].read(tuple[IndexValue, ...]),
        value,
        -math.inf if below else lower,
        math.inf if above else upper,
        cast(Calendar, entry["calendar"].choice(get_args(Calendar))),
        entry["notes"].read(tuple[str, ...]),
    )
