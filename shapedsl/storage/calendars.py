"""A fit's calendars in its file, and what a file from before version 7 says of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import cast, get_args

import numpy as np

from shapedsl.binding.calendars import calendar_of
from shapedsl.model.calendars import Calendars
from shapedsl.model.checked import CheckedModel
from shapedsl.model.dates import Calendar
from shapedsl.model.formulas import Column, Reduction
from shapedsl.model.outcome import Outcome
from shapedsl.storage.entries import Entry
from shapedsl.storage.trees import read_formula
from shapedsl.tables import own_name, table_label
from shapedsl.tables.codes import SPELLING_DETECTED
from shapedsl.tables.dates import read_date

# The wording of W311 in the releases that wrote versions 1 to 6.
_DATES_NOTED = re.compile(
    r"(?P<table>.*?), column `(?P<column>.*)`: dates(?:, \w+ first,)? are counted in days since "
    r"1970-01-01: .* is (?P<days>-?\d+(?:\.\d+)?(?:e[-+]\d+)?)",
    re.DOTALL,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d{3})?)?")


def write_calendars(calendars: Calendars) -> object:
    columns = [[*key, own] for key, own in calendars.columns.items()]
    return {"columns": columns, "recovered": calendars.are_recovered}


def read_calendars(document: Entry, labelled: Iterable[Column]) -> Calendars:
    """Those of the columns. The arguments' follow from the model."""
    if document["version"].whole() < 7:
        return _recovered(document, labelled)
    entry = document["calendars"]
    columns = {
        (table.read(str), name.read(str)): cast(Calendar, own.choice(get_args(Calendar)))
        for table, name, own in (row.items(3) for row in entry["columns"].items())
    }
    return Calendars(columns, entry["recovered"].read(bool))


def with_dated_parts(outcome: Outcome, model: CheckedModel) -> Outcome:
    """Before version 7, the label of a part that binds had a count of days for a dated index."""

    def counted(label: str) -> str:
        return _DATE.sub(lambda found: _count(found[0]), label)

    labels = {counted(part.label): part.label for part in model.parts}
    activity = (
        replace(
            own,
            contacts=tuple(
                replace(c, part=labels.get(counted(c.part), c.part)) for c in own.contacts
            ),
        )
        for own in outcome.activity
    )
    return replace(outcome, activity=tuple(activity))


def _count(text: str) -> str:
    return repr(found[0]["ymd"]).removesuffix(".0") if (found := read_date(text)) else text


def _recovered(document: Entry, labelled: Iterable[Column]) -> Calendars:
    """A column of dates was noted in a warning, unless the option `dates` was given."""
    warnings = document["outcome"]["warnings"].items()
    messages = (w["message"].read(str) for w in warnings if w["code"].value == SPELLING_DETECTED)
    notes = [*filter(None, map(_DATES_NOTED.fullmatch, messages))]
    known = _known_values(document, labelled) if notes else {}
    names = {table: own.read(list[str]) for table, own in document["schema"].entries().items()}
    columns: dict[tuple[str, str], Calendar] = {}
    for note in notes:
        days = float(note["days"])
        keys = [key for key in known if own_name(names.get(key[0], ()), key[1]) == note["column"]]
        if keys[1:]:
            # Several tables have the name. A warning calls its table by its file, if it has one.
            named = [key for key in keys if _is_called(document, key[0], note["table"])]
            keys = named or [key for key in keys if min(known[key]) <= days <= max(known[key])]
        columns |= {key: calendar_of(np.array([days, *known[key]])) for key in keys}
    return Calendars(columns, are_recovered=True)


def _known_values(
    document: Entry, labelled: Iterable[Column]
) -> Mapping[tuple[str, str], Sequence[float]]:
    """The ends of each column of numbers that the fit read, or its numeric levels."""
    known: dict[tuple[str, str], list[float]] = {}
    for entry in document["facts"].items():
        match read_formula(entry["formula"]):
            case Reduction("min" | "max", _, Column(table, name, _, ())):
                known.setdefault((table, name), []).append(entry["value"].read(float))
    for column in labelled:
        if numbers := [level for level in column.levels if not isinstance(level, str)]:
            known[column.table, column.name] = numbers
    return known


def _is_called(document: Entry, table: str, label: str) -> bool:
    entry = document["tables"].entries().get(table)
    path = entry and entry.get("path").optional(str)
    return label == table_label(table) or bool(path and PurePath(label).name == PurePath(path).name)
