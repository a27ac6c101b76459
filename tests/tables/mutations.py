"""Seeded damage to the saved forms of a table."""

import random

import numpy as np

from shapedsl import ShapeError
from tests.tables.forms import PLAIN, REMARKED, WITH_OPTIONS, as_bytes, opened

_PIECES = [
    *(piece.encode() for piece in ",;\t| \"'\n\r#%$€-−.()eE0\0\ufeff\xa0²"),
    *b"NA inf 1e999 Total 1,234 03/04/2020 2024-02-30T25:00+99 sep=; --- \xff \x81".split(),
    *b"Mean SD N Source: Jan-24 2024Q1 T24:00 2020 Provisional".split(),
    b"9" * 400,
    b"\n\n",
]
_OPTIONS = {
    "header": ["none", "x, y", "x", 1, 2, 50],
    "skip": [0, 1, 50],
    "footer": [0, 1, 50],
    "separator": [",", ";", "tab", "space", "#", "\\", "'"],
    "encoding": ["utf-8", "utf-16", "utf-32", "utf-7", "cp500", "ascii"],
    "decimal": [".", ","],
    "dates": ["dmy", "ymd"],
    "missing": ["-", "", 0.0, "1e999", "1,5", ["x", -9.0]],
    "sheet": ["a", 2, 9],
}
_FORMS = [
    *((content, {}) for content in PLAIN.values()),
    *((content, {}) for content, _ in REMARKED.values()),
    *WITH_OPTIONS.values(),
]


def mutated(seed):
    """A file's bytes, and options for it."""
    rng = random.Random(seed)
    content, options = rng.choice(_FORMS)
    content = as_bytes(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        before, after = content[:start], content[start:]
        lines = content.splitlines(keepends=True)
        content = rng.choice(
            [
                before + rng.choice(_PIECES) + after,
                before + rng.choice(_PIECES) + after,
                before + rng.randbytes(1) + after[1:],
                before + after[rng.randint(1, 12) :],
                before,
                b"".join(rng.sample(lines, len(lines))),
                content.replace(rng.choice(_PIECES), rng.choice(_PIECES)),
            ]
        )
    if rng.random() < 0.3:
        name = rng.choice([*_OPTIONS])
        options = options | {name: rng.choice(_OPTIONS[name])}
    return content, options


def outcome(seed, path):
    """The error's code, or "read". Anything but a ShapeError or a sound table is raised."""
    content, options = mutated(seed)
    path.write_bytes(content)
    try:
        table = opened(path, **options)
        names = table.names[-2:]
        for name in names:
            labels = table.labels(name)
            assert len(labels.codes) == table.row_count
            assert set(labels.codes) - {-1} == set(range(len(labels.values)))
        for values in table.numbers(names).values():
            assert values.shape == (table.row_count,) and not np.isinf(values).any()
        assert [len(cells) for cells in table.rows()] == [len(table.header)] * table.row_count
        assert all(map(str, table.notes))
    except ShapeError as error:
        assert str(error)
        return error.diagnostics[0].code
    return "read"
