"""Numbers and columns for people to read."""

import re
import unicodedata
from collections.abc import Sequence


def figure(value: float, digits: int = 4) -> str:
    """The value to so many significant digits, in a form that a model accepts too."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    text = f"{rounded:.0f}" if 10**digits <= abs(rounded) < 1e6 else f"{rounded:.{digits}g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def aligned(rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> list[str]:
    """One line for each row, after the header. A column with nothing in it is left out."""
    if not rows:
        return []
    filled = [place for place in range(len(rows[0])) if any(row[place] for row in rows)]
    table = [[row[place] for place in filled] for row in ([header, *rows] if header else rows)]
    widths = [max(map(display_width, column)) for column in zip(*table, strict=True)]
    padded = (map(_padded, row, widths) for row in table)
    return ["  ".join(cells).rstrip() for cells in padded]


def display_width(text: str) -> int:
    """The columns that it takes in a terminal."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _padded(text: str, width: int) -> str:
    return text + " " * (width - display_width(text))
