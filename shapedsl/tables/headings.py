"""Lines that could pass for names or for data: units, and years that name columns."""

import re
from collections.abc import Sequence, Set

import numpy as np

from shapedsl.tables.lines import Line

_BRACKETED = re.compile(r"\(.*\)|\[.*\]|")
_SYMBOL = (
    r"[fpnuµμmcdhkMG]?(?:[mgslLMVAWJN]|mol|Hz|Pa|eV|Wh|bar|rad|[Oo]hm|Ω|cal|Gy|Sv|pc|Jy)|[Khd%‰°$€£1-]"
    r"|(?:°|deg_?)[CFKTNE]?|(?i:min|sec|hr|yr|day|hour|minute|second|week|month|year|degree|count)s?"
    r"|mo|dy|mn|wk|pp[mbt]|dB|rpm|psi|atm|mmHg|ft|in|lbs?|mph|kts?|n?mi|ha|mag|a\.u\.|USD|EUR|GBP|Å"
)
_POWER = rf"(?:{_SYMBOL})(?:\^?-?[1-4]|[⁻¹²³]+)?"
_UNIT = re.compile(rf"{_POWER}(?:[/*·. ]{_POWER}){{0,4}}")
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
_LONGEST_STEP = 10


def is_bracketed(line: Line) -> bool:
    return all(map(_BRACKETED.fullmatch, line.cells))


def is_units_of(line: Line, names: Line) -> bool:
    """Whether most of the line's cells are units, and more of them than in the line above."""
    found, above = (
        sum(bool(_BRACKETED.fullmatch(c) or _UNIT.fullmatch(c)) for c in own.cells if c)
        for own in (line, names)
    )
    return 2 * found > len(line.filled) and found > above


def names_years(line: Line, places: Set[int], rows: Sequence[Line]) -> bool:
    """Whether the line's values, at these places, are years in order that head the rows.

    Over other numbers of four digits, they must also be close together.
    """
    cells = [line.cells[place] for place in sorted(places)]
    if not cells or not rows or not all(map(_YEAR.fullmatch, cells)):
        return False
    steps = np.diff([*map(int, cells)])
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    below = [[row.cells[place] for place in sorted(places & row.values)] for row in rows]
    alike = [len(cell) == 4 and cell.isdigit() for own in below for cell in own]
    if alike and not any(alike[: len(cells)]) and 2 * sum(alike) < len(alike):
        return True
    years = [_YEAR.fullmatch(cell) is not None for own in below for cell in own]
    return len(steps) > 0 and abs(steps).max() <= _LONGEST_STEP and 2 * sum(years) <= len(years)
