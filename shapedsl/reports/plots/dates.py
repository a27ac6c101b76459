"""Axes of dates, which a fit holds as days since 1970-01-01."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, get_epoch

from shapedsl.records.record import Record
from shapedsl.reports.plots.calendars import FIRST_DAY, LAST_DAY, first_days
from shapedsl.reports.plots.canvas import Panel, text


def with_dates(record: Record, panels: Iterable[Panel]) -> list[Panel]:
    """The panels, with dates on each axis that is named after a column of them."""
    firsts = {text(column.name): day for column, day in first_days(record).items()}
    is_same_epoch = np.datetime64(get_epoch()) == np.datetime64("1970-01-01")  # type: ignore[no-untyped-call]
    return [partial(_draw, panel, firsts) if is_same_epoch else panel for panel in panels]


def _draw(panel: Panel, firsts: Mapping[str, float], axes: Axes) -> None:
    panel(axes)
    for axis in (axes.xaxis, axes.yaxis):
        first = firsts.get(axis.get_label_text().partition(" (at ")[0])
        low, high = axis.get_view_interval()
        # An argument may share a column's name, and yet be given a shifted value.
        if first is None or not FIRST_DAY < low < high < LAST_DAY or high < first:
            continue
        locator = AutoDateLocator(tz="UTC", minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC"))  # type: ignore[no-untyped-call]
