"""Lines that could pass for names or for data: units, and years that name columns."""

import re
from collections.abc import Sequence, Set

import numpy as np

from shapedsl.tables.lines import Line

_BRACKETED = re.compile(r"\(.*\)|\[.*\]|")
_UNIT_OR_NAME = "day|hour|minute|second|week|month|year|degree|count"
_SYMBOL = (
    r"[fpnuµμmcdhkMG]?(?:[mgslLMVAWJN]|mol|Hz|Pa|eV|Wh|bar|rad|[Oo]hm|Ω|cal|Gy|Sv|pc|Jy)|[Khd%‰°$€£1-]"
    rf"|(?:°|deg_?)[CFKTNE]?|(?:min|sec|hr|yr)s?|(?:{_UNIT_OR_NAME})s"
    r"|mo|dy|mn|wk|pp[mbt]|dB|rpm|psi|atm|mmHg|ft|in|lbs?|mph|kts?|n?mi|ha|mag|a\.u\.|USD|EUR|GBP|Å"
)
_POWER = rf"(?:{_SYMBOL})(?:\^?-?[1-4]|[⁻¹²³]+)?"
_UNIT = re.compile(rf"{_POWER}(?:[/*·. ]{_POWER}){{0,4}}")
_MULTIPLE = re.compile(r"[kKM]|bn|mn|thousands?|millions?|billions?|percent")
_SENTENCE = re.compile(r"[A-Z][a-z]+(?: [a-z]{2,})+")
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
_NEAR_A_YEAR = re.compile(r"(?:[7-9]|[1-5]\d)\d\d(?:[.,]\d+)?")
_LONGEST_STEP = 10


def is_bracketed(line: Line) -> bool:
    return all(map(_BRACKETED.fullmatch, line.cells))


def is_unit(text: str) -> bool:
    """Whether this, after a number, would be part of its meaning."""
    return bool(_UNIT.fullmatch(text) or _MULTIPLE.fullmatch(text))


def is_units_of(line: Line, names: Line) -> bool:
    """Whether most of the line's cells are units, under a line that has fewer and is no title."""
    found, above = (
        sum(bool(_BRACKETED.fullmatch(c) or _UNIT.fullmatch(c)) for c in own.cells if c)
        for own in (line, names)
    )
    count = sum(not re.fullmatch(_UNIT_OR_NAME, line.cells[place]) for place in line.filled)
    is_title = _SENTENCE.fullmatch(" ".join(names.cells)) and not is_bracketed(line)
    return 2 * found > count and found > above and not is_title


def names_years(line: Line, places: Set[int], rows: Sequence[Line]) -> bool:
    """Whether the line's values, at these places, are years in order that head the rows.

    Over numbers of about their size, they must also be close together.
    """
    cells = [line.cells[place] for place in sorted(places)]
    if not cells or not rows or not all(map(_YEAR.fullmatch, cells)):
        return False
    steps = np.diff([*map(int, cells)])
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    below = [[row.cells[place] for place in sorted(places & row.values)] for row in rows]
    alike = [_NEAR_A_YEAR.fullmatch(cell) is not None for own in below for cell in own]
    if alike and not any(alike[: len(cells)]) and 2 * sum(alike) < len(alike):
        return True
    years = [_YEAR.fullmatch(cell) is not None for own in below for cell in own]
    return len(steps) > 0 and abs(steps).max() <= _LONGEST_STEP and 2 * sum(years) <= len(years)
