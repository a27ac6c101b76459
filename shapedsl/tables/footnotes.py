"""Telling the notes under a table from its last rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from itertools import pairwise, takewhile

from shapedsl.tables.lines import Line
from shapedsl.tables.summaries import has_summary_label

_HEADING = re.compile(
    r"(?:(?:foot)?notes?|sources?|key|legend|symbols?|quelle|fuente|n\.?b\.?)(?: \d+)? ?(?::|$)"
    r"|[_=`]{3,}$|\(\d+ rows?\b|copyright |©|[*†‡]+ ?\w|[(\[]\w[)\]] \w",
    re.IGNORECASE,
)
_FEWEST_IN_PROSE = 3
# Fewer lines with values may be the titles of a table of labels.
_FEWEST_ROWS = 3


def sampled_rows(sample: Sequence[Line]) -> Sequence[Line]:
    """A sample without the text at its end, which in a short table can outnumber the rows."""
    counts = Counter(len(line.values) for line in sample)
    # Numbered notes have a value each, so a line with more of them counts for much more.
    usual = max(counts, key=lambda count: counts[count] * count**2, default=0)

    def is_text(line: Line) -> bool:
        is_sparse = 2 * len(line.values) <= usual
        return is_sparse and (not line.values or _is_prose(line) or has_summary_label(line.cells))

    text = sum(1 for _ in takewhile(is_text, reversed(sample)))
    return sample[: len(sample) - text] if usual and counts[usual] >= _FEWEST_ROWS else sample


def first_note(
    backwards: Iterable[Line], of_values: Set[int], fits: Callable[[Line], bool], width: int
) -> Line | None:
    """The line that opens the notes. No line from there on reads as a row.

    `backwards` has the last lines that are not blank, the last one first.
    """
    notes: list[Line] = []
    for line in backwards:
        notes.append(line)
        if not _could_be_note(line, of_values, fits(line)):
            break
    for above, line in pairwise(reversed(notes)):
        is_set_off, is_lone = above.end < line.number, len(line.filled) == 1 < width
        has_values, is_prose = bool(line.values & of_values), _is_prose(line)
        is_heading = _is_heading(line)
        if fits(line) and not line.words & of_values:
            # As a row this would be read without fault, with its values missing.
            opens = is_lone and (is_heading or (is_set_off and is_prose))
        elif is_set_off:
            opens = is_heading or is_prose or not has_values
        else:
            # Between spaces, a label of several words pushes its row's numbers to the end.
            is_odd = len(line.filled) == 1 or not (fits(line) or line.extent - 1 in line.values)
            opens = is_heading or (is_prose and is_odd and not has_values)
        if opens:
            return line
    return None


def _could_be_note(line: Line, of_values: Set[int], fits: bool) -> bool:
    """A note may start with its number. Any other value makes a row of a line that fits."""
    values = line.values - {min(line.filled, default=0)}
    if not fits:
        return not line.values or len(line.words) > 2 * len(values)
    return not values & of_values and (bool(line.words) or not line.values)


def _is_heading(line: Line) -> bool:
    return _HEADING.match(" ".join(filter(None, line.cells))) is not None


def _is_prose(line: Line) -> bool:
    count = sum(len(line.cells[place].split(maxsplit=_FEWEST_IN_PROSE)) for place in line.words)
    return count >= _FEWEST_IN_PROSE
