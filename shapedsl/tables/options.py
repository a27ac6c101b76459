"""The options of a `data` statement."""

import codecs
import datetime as dt
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shapedsl.diagnostics import Diagnostic, ModelError, Span, did_you_mean
from shapedsl.model.checked import TableOption
from shapedsl.tables import codes

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")
CELL_OPTIONS = ("decimal", "dates", "epoch", "missing")
LAYOUT_OPTIONS = ("header", "skip", "footer")
MOST_LINES = 10_000

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a table. None leaves a choice to be detected.

    `header` is the line that holds the names, or else the names of a table that has no such line.
    `epoch` is the day from which plain numbers count, where a fit expects dates.
    `hints` were written for another file, and only settle what this one leaves open.
    """

    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | tuple[str, ...] | None = None
    skip: int | None = None
    footer: int | None = None
    decimal: str | None = None
    dates: str | None = None
    epoch: dt.date | None = None
    missing: tuple[str | float, ...] = ()
    hints: "ReadOptions | None" = None
    written: tuple[TableOption, ...] = field(default=(), compare=False)

    def hint(self, name: str) -> Any:
        return getattr(self.hints, name, None)

    def span(self, name: str) -> Span | None:
        return next((option.span for option in self.written if option.name == name), None)

    def require_only(self, names: Collection[str], what: str) -> None:
        for option in self.written:
            if option.name not in names:
                raise _bad(option, f"`{option.name}` does not apply to {what}", "leave it out")

    def as_hints(self) -> "ReadOptions":
        return ReadOptions(epoch=self.epoch, missing=self.missing, hints=self)

    def amended(self, options: Sequence[TableOption]) -> "ReadOptions":
        """Each `missing` adds a marker. Any other option replaces its value."""
        values: dict[str, Any] = {"missing": self.missing}
        for option in options:
            if option.name not in _OPTIONS:
                advice = did_you_mean(option.name, _OPTIONS)
                advice = advice or f"the options are {', '.join(_OPTIONS)}"
                raise _bad(option, f"a table has no option `{option.name}`", advice)
            if option.name == "missing":
                values["missing"] += (option.value,)
                continue
            if option.name in values:
                raise _bad(option, f"`{option.name}` is given twice")
            convert, expected = _OPTIONS[option.name]
            values[option.name] = convert(option.value)
            if values[option.name] is None:
                raise _bad(option, f"`{option.name}` must be {expected}")
        return replace(self, written=(*options, *self.written), **values)


def _bad(option: TableOption, message: str, advice: str | None = None) -> ModelError:
    return ModelError(Diagnostic(codes.BAD_OPTION, message, option.span, advice))


def _count(value: str | float, least: int = 0) -> int | None:
    is_count = not isinstance(value, str) and least <= value <= MOST_LINES and value == int(value)
    return int(value) if is_count else None


def _sheet(value: str | float) -> str | int | None:
    return (value or None) if isinstance(value, str) else _count(value, 1)


def _separator(value: str | float) -> str | None:
    mark = _SEPARATOR_WORDS.get(str(value), str(value))
    return mark if len(mark) == 1 and not mark.isalnum() and mark not in '"\r\n\0' else None


def _encoding(value: str | float) -> str | None:
    try:
        "x".encode(str(value))
        name = codecs.lookup(str(value)).name
    except (LookupError, ValueError):
        return None
    # These count as text encodings in Python, but no table is saved in them.
    return None if name in ("idna", "punycode") or "escape" in name else name


def _header(value: str | float) -> int | tuple[str, ...] | None:
    if not isinstance(value, str):
        return _count(value, 1)
    names = tuple(name.strip() for name in value.split(","))
    return () if value == "none" else names if any(names) else None


def _epoch(value: str | float) -> dt.date | None:
    try:
        return dt.date.fromisoformat(value) if isinstance(value, str) else None
    except ValueError:
        return None


def _one_of(choices: Sequence[str]) -> Callable[[str | float], object]:
    return lambda value: value if value in choices else None


_ROW_COUNT = f"a whole number of rows, from 0 to {MOST_LINES:,}"
_OPTIONS: dict[str, tuple[Callable[[str | float], object], str]] = {
    "sheet": (_sheet, "a sheet's name in quotes, or its position counted from 1"),
    "separator": (_separator, 'one punctuation mark such as ";", or tab, or space'),
    "encoding": (_encoding, 'the name of an encoding, such as "utf-8" or "shift-jis"'),
    "header": (_header, f'a line number up to {MOST_LINES:,}, none, or names such as "x, y"'),
    "skip": (_count, _ROW_COUNT),
    "footer": (_count, _ROW_COUNT),
    "decimal": (_one_of(DECIMAL_MARKS), '"." or ","'),
    "dates": (_one_of(DATE_ORDERS), "dmy, mdy or ymd"),
    "epoch": (_epoch, "a date, such as 1899-12-30 for a spreadsheet's serial numbers"),
    "missing": (lambda value: value, "a number or text, or a list of them"),
}
