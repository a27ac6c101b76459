"""Counts of days since 1970-01-01, and the one way in which a coordinate is printed."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

from shapedsl.diagnostics.layout import figure

# Whether a number is a count of days, and if so whether its column has times of day.
Calendar: TypeAlias = Literal["none", "days", "times"]
Shown: TypeAlias = float | dt.date | None

# The years 1 to 9999, which are all that can be named.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
SECONDS = 86_400
_EPOCH = dt.datetime(1970, 1, 1)


class Day(float):
    """A level that is a date, or a date that a model writes. It equals its count of days."""

    __slots__ = ()

    @property
    def text(self) -> str:
        return coordinate_text(self, "times" if self % 1 else "days")


def as_shown(value: float, calendar: Calendar, rounded: Callable[[float], int] = round) -> Shown:
    """A number as it is. A date is the first or the last there is if it is beyond those."""
    if calendar == "none":
        return value
    if math.isnan(value):
        return None
    try:
        if calendar == "days":
            return (_EPOCH + dt.timedelta(days=rounded(value))).date()
        return _EPOCH + dt.timedelta(seconds=rounded(value * SECONDS))
    except OverflowError:
        kind = dt.date if calendar == "days" else dt.datetime
        return kind.max if value > 0 else kind.min


def coordinate_text(
    value: float, calendar: Calendar, digits: int = 6, is_rough: bool = False
) -> str:
    """A date, with its time of day if it has one; any other number to so many digits.

    A place that `is_rough` is rounded to a day, or to a second where the data have times.
    """
    if calendar == "none" or not FIRST_DAY <= value <= LAST_DAY:
        return figure(value, digits)
    if is_rough or (calendar == "days" and not value % 1):
        return str(as_shown(value, calendar))
    if calendar == "times" and (ticks := round(1000 * SECONDS * value)) % 1000:
        return (_EPOCH + dt.timedelta(milliseconds=ticks)).isoformat(" ", "milliseconds")
    return str(as_shown(value, "times"))


def written_text(value: float, digits: int = 6) -> str:
    """A number of a model: a date if it was written as one."""
    return value.text if isinstance(value, Day) else figure(value, digits)


def point_text(
    point: Mapping[str, float], calendars: Mapping[str, Calendar], digits: int = 6
) -> str:
    """Each coordinate with its name, as in `day = 2024-01-31, x = 2`."""
    return ", ".join(
        f"{name} = {coordinate_text(value, calendars.get(name, 'none'), digits)}"
        for name, value in point.items()
    )


def stretch_text(name: str, low: float, high: float, calendars: Mapping[str, Calendar]) -> str:
    first, last = (coordinate_text(own, calendars.get(name, "none")) for own in (low, high))
    return f"{name} from {first} to {last}"


def digits_between(low: float, high: float) -> int:
    """The significant digits that tell two numbers apart, with one or two to spare."""
    if not 0 < (width := high - low) < math.inf:
        return 4
    return min(max(math.ceil(math.log10(max(abs(low), abs(high)) / width)) + 2, 3), 15)


def range_text(name: str, low: float, high: float, calendar: Calendar) -> str:
    digits = digits_between(low, high)
    first, last = (coordinate_text(own, calendar, digits, is_rough=True) for own in (low, high))
    return f"{name} = {first}" if first == last else f"{name} in [{first}, {last}]"
