"""Dates, counted in days since 1970-01-01."""

import datetime as dt
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.tables.options import DATE_ORDERS

_EPOCH = dt.datetime(1970, 1, 1)
_DAY = dt.timedelta(days=1)
# Not from `calendar`, whose names follow the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_DAY_NUMBER = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_FIXED_ORDER = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)" + _TIME,
        rf"{_DAY_NUMBER}\.?[-/ ]?(?P<m>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}{_TIME}",
        rf"(?P<m>[a-z]{{3,9}})\.?[-/ ]{_DAY_NUMBER},?[-/ ]{_YEAR}{_TIME}",
    )
]
_LONG_YEAR, _NAME = r"(?P<y>[12]\d{3})", r"(?P<m>[a-z]{3,9})\.?"
_PERIODS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_LONG_YEAR}[-/](?P<m>\d\d)",
        r"(?P<m>\d\d?)[-/](?P<y>(?:19|20)\d\d)",
        rf"{_LONG_YEAR}[-/ ]?{_NAME}",
        rf"{_NAME}(?:[-/ ]?|, ){_LONG_YEAR}",
        rf"{_NAME}[- ]?'(?P<y>\d\d)",
        rf"{_NAME}[-/ ]?(?P<short>(?P<y>\d\d))",
        rf"(?P<short>(?P<y>\d\d))[-/ ]{_NAME}",
        rf"{_LONG_YEAR}[-/: ]?(?P<kind>[qhm])(?P<n>\d\d?)",
        r"(?P<kind>[qh])(?P<n>\d)(?:[-/ ]| ?')(?P<y>[12]\d{3}|\d\d)",
        r"(?P<n>\d)(?P<kind>[qh])[- ]?(?P<y>[12]\d{3}|\d\d)",
    )
]
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
_NO_YEAR = re.compile(r"\d\d?[-/ ]([a-z]{3,9})|([a-z]{3,9})\.?[-/ ]\d\d?", re.ASCII)
_OPEN_ORDER = re.compile(
    r"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{4}|\d\d?)" + _TIME, re.ASCII
)
_ISO = re.compile(r"(?:[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?)?", re.ASCII)
# As POSIX reads a year of two digits.
_FIRST_SHORT_YEAR = 69
_LONGEST_MONTH = 31


class ShortYear(NamedTuple):
    """The parts of `Jan-24` or `24-Jan`, whose `number` could also be a day."""

    month: int
    number: int
    is_first: bool


class Period(NamedTuple):
    """A month, a quarter or a half year, by its first day."""

    start: float
    months: int
    short_year: ShortYear | None


def days_of(moment: dt.date) -> float:
    """A time with a zone is counted in UTC."""
    if not isinstance(moment, dt.datetime):
        return float(moment.toordinal() - _EPOCH.toordinal())
    return (moment - (_EPOCH.replace(tzinfo=dt.UTC) if moment.tzinfo else _EPOCH)) / _DAY


def days_in(moments: NDArray[Any]) -> Array:
    """The same for an array of datetime64, with NaN for NaT."""
    elapsed = moments.astype("datetime64[us]") - np.datetime64(_EPOCH)
    return np.asarray(elapsed / np.timedelta64(_DAY), dtype=float)


def iso_days(cells: Iterable[Any]) -> Array | None:
    """The quick way, if every cell is empty or an ISO date, with any time in whole seconds."""
    try:
        texts = list(cells)
        if all(_ISO.fullmatch(text) for text in texts):
            return days_in(np.array(texts, dtype="datetime64[s]"))
    except (TypeError, ValueError):
        pass
    return None


def read_date(text: str) -> tuple[dict[str, float], bool] | None:
    """The days under each order of day, month and year that gives a date, and if it has a zone."""
    text = text.lower()
    if match := _OPEN_ORDER.fullmatch(text):
        parts = match.groupdict()
        written = match.group("a", "b", "c")
        found = {o: _days(parts | dict(zip(o, written, strict=True))) for o in DATE_ORDERS}
    elif match := next(filter(None, (form.fullmatch(text) for form in _FIXED_ORDER)), None):
        parts = match.groupdict()
        found = dict.fromkeys(DATE_ORDERS, _days(parts))
    else:
        return None
    days = {order: value for order, value in found.items() if value is not None}
    return (days, bool(parts.get("zone"))) if days else None


def read_period(text: str) -> Period | None:
    text = text.lower()
    forms = _PERIODS if text[:1].isdigit() or text[-1:].isdigit() else ()
    if not (match := next(filter(None, (form.fullmatch(text) for form in forms)), None)):
        return None
    parts = match.groupdict()
    months = _MONTHS_IN[parts.get("kind", "m")]
    if "kind" in parts:
        parts["m"] = str((int(parts["n"]) - 1) * months + 1)
    if (start := _days(parts)) is None:
        return None
    if "short" not in parts:
        return Period(start, months, None)
    return Period(
        start, months, ShortYear(int(_MONTHS[parts["m"]]), int(parts["y"]), not match.start("y"))
    )


def is_day_of_month(text: str) -> bool:
    match = _NO_YEAR.fullmatch(text.lower())
    return match is not None and (match[1] or match[2]) in _MONTHS


def are_years(cells: Collection[ShortYear]) -> bool:
    """Whether a column's distinct cells show that their numbers are years, and not days.

    They do if one is no day, if a few consecutive numbers serve more months than that in order, or
    if the months that they would name follow at equal steps of less than a year.
    """
    numbers = {cell.number for cell in cells}
    if not all(0 < number <= _LONGEST_MONTH for number in numbers):
        return True
    months = [*dict.fromkeys(12 * cell.number + cell.month for cell in cells)]
    steps, is_sorted = np.diff(sorted(months)), sorted(months) in (months, months[::-1])
    is_run = max(numbers) - min(numbers) < len(numbers) and (is_sorted or len(numbers) == 1)
    is_even = len(steps) > 1 and steps.min() == steps.max() < 12
    return bool(is_even or (is_run and len(numbers) < len({cell.month for cell in cells})))


def _days(parts: dict[str, str]) -> float | None:
    year, hour = int(parts["y"]), int(parts.get("hour") or 0)
    if len(parts["y"]) == 1 or (parts.get("half") and not 1 <= hour <= 12):
        return None
    if len(parts["y"]) == 2:
        year += 1900 if year >= _FIRST_SHORT_YEAR else 2000
    if parts.get("half"):
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    minute, seconds = int(parts.get("minute") or 0), (parts.get("second") or "0").replace(",", ".")
    is_days_end = (hour, minute, float(seconds)) == (24, 0, 0)
    try:
        month, day = int(_MONTHS.get(parts["m"], parts["m"])), int(parts.get("d", 1))
        moment = dt.datetime(year, month, day, 0 if is_days_end else hour, minute)
    except ValueError:
        return None
    zone = _zone_minutes(parts.get("zone") or "z")
    ahead = dt.timedelta(days=is_days_end, seconds=float(seconds), minutes=-zone)
    return (moment - _EPOCH + ahead) / _DAY


def _zone_minutes(zone: str) -> int:
    if zone.isalpha():
        return 0
    digits = zone[1:].replace(":", "")
    return (-1 if zone[0] == "-" else 1) * (60 * int(digits[:2]) + int(digits[2:] or 0))
