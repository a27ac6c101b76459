"""Counts of days since 1970-01-01, as dates and as text."""

import datetime as dt
import math
from collections.abc import Callable
from typing import TypeAlias

from shapedsl.diagnostics.layout import figure
from shapedsl.model.findings import Calendar, Found

Shown: TypeAlias = float | dt.date | None

_EPOCH = dt.datetime(1970, 1, 1)
_SECONDS = 86_400


def as_shown(value: float, calendar: Calendar, rounded: Callable[[float], int] = round) -> Shown:
    """A number as it is. A date is the first or the last there is if it is beyond those."""
    if calendar == "none":
        return value
    if math.isnan(value):
        return None
    try:
        if calendar == "days":
            return (_EPOCH + dt.timedelta(days=rounded(value))).date()
        return _EPOCH + dt.timedelta(seconds=rounded(value * _SECONDS))
    except OverflowError:
        kind = dt.date if calendar == "days" else dt.datetime
        return kind.max if value > 0 else kind.min


def shown_ends(found: Found) -> tuple[Shown, Shown, Shown]:
    """An answer's value and its bounds. Those of a date are rounded outwards."""
    return (
        as_shown(found.value, found.calendar),
        as_shown(found.lower, found.calendar, math.floor),
        as_shown(found.upper, found.calendar, math.ceil),
    )


def digits_between(low: float, high: float) -> int:
    """The significant digits that tell two numbers apart, with one or two to spare."""
    if not 0 < (width := high - low) < math.inf:
        return 4
    return min(max(math.ceil(math.log10(max(abs(low), abs(high)) / width)) + 2, 3), 15)


def range_text(name: str, low: float, high: float, calendar: Calendar = "none") -> str:
    digits = digits_between(low, high)
    first, last = (
        figure(own, digits) if calendar == "none" else str(as_shown(own, calendar))
        for own in (low, high)
    )
    return f"{name} = {first}" if first == last else f"{name} in [{first}, {last}]"
