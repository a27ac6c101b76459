"""What a fit and its rows say together: measures of fit, standard errors and answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from shapedsl.model.dates import Calendar, Shown, as_shown
from shapedsl.model.forms import IndexValue


@dataclass(frozen=True)
class Found:
    """The answer to one `ask`, in numbers. NaN is no value, and an infinity is no bound."""

    name: str
    index: tuple[IndexValue, ...]
    value: float
    lower: float
    upper: float
    calendar: Calendar = "none"
    notes: tuple[str, ...] = ()


def shown_ends(found: Found) -> tuple[Shown, Shown, Shown]:
    """An answer's value and its bounds. Those of a date are rounded outwards."""
    return (
        as_shown(found.value, found.calendar),
        as_shown(found.lower, found.calendar, math.floor),
        as_shown(found.upper, found.calendar, math.ceil),
    )


@dataclass(frozen=True)
class Findings:
    """`statistics` are for the whole fit, and `outputs` has them for each of several outputs.

    `errors` are the variables' standard errors, by their `key`. `misfits` say in words
    where the residuals show structure.
    """

    statistics: Mapping[str, float] = field(default_factory=dict)
    outputs: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)
    answers: tuple[Found, ...] = ()
    misfits: tuple[str, ...] = ()
