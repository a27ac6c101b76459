"""The ways in which one level can be written."""

import re
import unicodedata
from collections.abc import Collection
from typing import TypeVar

from shapedsl.tables.dates import read_period

_Label = TypeVar("_Label")

_LONG_NUMBER = re.compile(r"-?[0-9]{16,20}")
# No-break and thin spaces become plain ones, and marks of no width go.
_UNSEEN_MARKS = str.maketrans(
    "\xa0\u2007\u2009\u202f", "    ", "\xad\u200b\u200e\u200f\u2060\ufeff"
)


def appearance(label: str) -> str:
    """The plain spelling of a label, which all that look the same share."""
    if label.isascii():
        return label
    return unicodedata.normalize("NFC", label.translate(_UNSEEN_MARKS)).strip()


def level_like(levels: Collection[_Label], label: _Label) -> _Label:
    """The level that is the label, looks the same, or is the same period. With none, the label."""
    if label in levels:
        return label
    meaning = _meaning(label)
    return next((level for level in levels if _meaning(level) == meaning), label)


def before_version_7(label: str, has_gaps: bool) -> str:
    """An id as a level of an older saved fit: its bytes as text, or beside a gap as a double."""
    if has_gaps and _LONG_NUMBER.fullmatch(label):
        return repr(float(label)).removesuffix(".0")
    try:
        text = bytes.fromhex(label.replace("-", "")).decode("utf-8", "replace").strip()
    except ValueError:
        return label
    # Bytes that are text never come as hexadecimal, so the label `41` is not the level `A`.
    return label if text.isprintable() and "\ufffd" not in text else text


def _meaning(label: object) -> object:
    if not isinstance(label, str):
        return label
    period = read_period(plain := appearance(label))
    return period.start if period else plain
