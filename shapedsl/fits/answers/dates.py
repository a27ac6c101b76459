"""Dates as the arguments of a fitted function."""

import datetime as dt

import numpy as np

from shapedsl.binding import codes
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.calendars import Calendars
from shapedsl.model.dates import Calendar
from shapedsl.model.formulas import Array
from shapedsl.tables import open_table


def days_given(name: str, given: object, calendar: Calendar, fitted: Calendars) -> Array | None:
    """Dates as counts of days, read as a table's column is. None if they are anything else.

    An argument that a fit gave plain numbers refuses them.
    """
    try:
        cells = np.asarray(given)
        kinds = str | dt.date | np.datetime64
        if cells.dtype.kind not in "MU" and not (
            cells.dtype.kind == "O" and any(isinstance(cell, kinds) for cell in cells.flat)
        ):
            return None
        table = open_table({name: cells.ravel()})
        days = table.numbers([name])[name]
    except (DataError, TypeError, ValueError):
        return None
    if cells.dtype.kind != "M" and not table.holds_dates(name):
        return None
    if calendar == "none" and fitted.columns and not fitted.are_recovered:
        message = f"the argument `{name}` is given a date, but the fit had plain numbers there"
        advice = "give numbers in the units in which the fit read that argument"
        raise DataError(Diagnostic(codes.OTHER_CALENDAR, message, None, advice))
    return np.where(np.ma.getmask(given), np.nan, days.reshape(cells.shape))  # type: ignore[call-overload]
