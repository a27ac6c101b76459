"""The part that every exported Python file shares. All below this line is copied into it."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

_BLOCK = 24_000
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_TICKS = 86_400_000  # The milliseconds in a day.
_UNSEEN_MARKS = str.maketrans(
    "\xa0\u2007\u2009\u202f", "    ", "\xad\u200b\u200e\u200f\u2060\ufeff"
)
_WORDS = {"true": 1.0, "false": 0.0, "none": np.nan, "nat": np.nan}


def run(
    evaluate: Callable[[Any], tuple[Sequence[Any], Sequence[Any]]],
    inputs: Mapping[str, tuple[Mapping[str, int], Sequence[str], bool]],
    faults: Sequence[str],
    step: int,
    columns: Mapping[str, Any],
    dated: Mapping[str, bool],
    epoch: Any,
) -> Any:
    """`inputs` has each column's levels of text, its missing markers, and if it takes others.

    `dated` says whether a column held dates, where that is known.
    """
    if absent := [name for name in inputs if name not in columns]:
        raise TypeError(f"predict() needs the columns {absent}")
    read = [_column(name, columns[name], *reader) for name, reader in inputs.items()]
    for place, (name, (_, markers, _)) in enumerate(inputs.items()):
        if name in dated:
            read[place] = _as_fitted(name, columns[name], read[place], markers, dated[name], epoch)
    sizes = {np.size(columns[name]) for name in columns if not inputs}
    sizes |= {len(column) for column in read if column.ndim}
    if len(sizes) > 1:
        raise ValueError(f"the columns differ in length: {sorted(sizes)}")
    count, blocks = max(sizes, default=1), []
    read = [np.broadcast_to(column, count) for column in read]
    for start in range(0, count or 1, step):
        with np.errstate(all="ignore"):
            values, found = evaluate([column[start : start + step] for column in read])
        for fault, rows in zip(faults, found, strict=True):
            if rows.any():
                raise ValueError(f"row {start + rows.argmax() + 1}: {fault}")
        size = min(step, count - start)
        blocks.append(np.column_stack([np.broadcast_to(value, size) for value in values]))
    result = np.concatenate(blocks)
    return result[:, 0] if result.shape[1] == 1 else result


def series(section: Any, centres: Any, weights: Any, needed: Any, point: Any) -> Any:
    """The weighted sum of the sections, in blocks that stay in the processor's cache."""
    needed, *point = np.broadcast_arrays(needed, *point)
    rows, result = np.flatnonzero(needed), np.zeros(needed.shape)
    step = max(1, _BLOCK // len(weights))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        values = section([x[block, None] for x in point], centres)
        result[block] = np.broadcast_to(values, (len(block), len(weights))) @ weights
    return result


def _as_fitted(
    name: str, given: Any, values: Any, markers: Sequence[str], is_dated: bool, epoch: Any
) -> Any:
    """The values, which must be dates if the fit's were, and plain numbers if not."""
    cells = np.asarray(given)
    are_dates = np.full(cells.shape, cells.dtype.kind == "M")
    if cells.dtype.kind not in "biufM":
        are_dates = np.array([*map(_is_date, cells.flat)], bool).reshape(cells.shape)
    gaps = [float(marker) for marker in markers if _is_plain(marker)]
    strays = np.isfinite(values) & ~np.isin(values, gaps) & (are_dates != is_dated)
    if not strays.any():
        return values
    if is_dated and epoch is not None:
        start = _days(np.datetime64(epoch))
        # A serial number holds its time of day less exactly, and a level must be met exactly.
        days = np.round((values + start) * _TICKS) / _TICKS if start else values
        return np.where(strays, days, values)
    fault = "a date, but the fit had plain numbers there"
    if is_dated:
        fault = (
            "a plain number, but the fit had dates there: give dates, or call "
            "predict('1899-12-30', ...) for a spreadsheet's serial numbers, "
            "or predict('1970-01-01', ...) for days since 1970"
        )
    row = int(strays.argmax())
    raise ValueError(f"row {row + 1}: `{name}` is {_text(cells.flat[row])}, {fault}")


def _is_date(cell: Any) -> bool:
    text = _text(cell)
    return text.lower() not in _WORDS and not _is_plain(text)


def _is_plain(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _column(
    name: str, given: Any, labels: Mapping[str, int], markers: Sequence[str], takes_unseen: bool
) -> Any:
    # Beside text in a list, NumPy would turn numbers into text.
    cells = np.asarray(given, object if labels else None)
    if cells.ndim > 1:
        raise ValueError(f"`{name}` must have one dimension, not the shape {cells.shape}")
    masked = np.ma.getmaskarray(given) if np.ma.isMaskedArray(given) else np.False_
    if cells.dtype.kind in "biuf":
        return np.where(masked, np.nan, cells.astype(float))
    if cells.dtype.kind == "M":
        return np.where(masked, np.nan, _days(cells))
    absent = {marker.lower() for marker in markers}
    values = np.full(cells.shape, np.nan)
    for row in np.flatnonzero(~np.broadcast_to(masked, cells.shape)):
        cell = cells.flat[row]
        try:
            values.flat[row] = _place(cell, labels, markers) if labels else _number(cell, absent)
        except (KeyError, TypeError, ValueError, OverflowError):
            if takes_unseen:
                values.flat[row] = np.inf  # No level has this number.
                continue
            fault = "a level that the fit has not seen" if labels else "not a number or an ISO date"
            raise ValueError(f"row {row + 1}: `{name}` is {_text(cell)!r}, {fault}") from None
    return values


def _place(cell: Any, places: Mapping[str, int], markers: Sequence[str]) -> float:
    text = _text(cell)
    if text not in places and text not in markers:
        text = unicodedata.normalize("NFC", text.translate(_UNSEEN_MARKS)).strip()
    is_null = not isinstance(cell, str) and text in ("None", "NaT", "nan", "<NA>")
    return np.nan if is_null or (text in markers and text not in places) else places[text]


def _number(cell: Any, absent: set[str]) -> float:
    text = _text(cell)
    if text.lower() in absent:
        return np.nan
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if isinstance(cell, np.datetime64):
        return float(_days(cell))
    if "_" in text:
        raise ValueError(text)
    try:
        return float(text)
    except ValueError:
        # As pandas prints a month or a quarter.
        if period := re.fullmatch(r"(\d{4})(?:-(\d\d)|Q([1-4]))", text):
            text = f"{period[1]}-{int(period[2] or 3 * int(period[3]) - 2):02}-01"
        moment = datetime.datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / datetime.timedelta(1)


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "replace").strip()
    if isinstance(cell, (float, np.floating)):
        return repr(float(cell)).removesuffix(".0")
    return str(cell).strip()


def _days(moments: Any) -> Any:
    return (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
