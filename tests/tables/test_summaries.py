"""Blocks of statistics under a table are refused whole, and data that resemble them are not."""

import re
import statistics

import numpy as np
import pytest

from shapedsl import DataError
from shapedsl.tables.statistics import ColumnEnds
from tests.tables.forms import workbook

X = [*range(1, 13)]
Y = [round(100 + 5 * x**0.5 + (-1) ** x, 2) for x in X]
STATISTICS = {
    "Mean": statistics.mean,
    "SD": statistics.stdev,
    "Min": min,
    "Max": max,
    "Median": statistics.median,
    "N": len,
    "Total": sum,
    "SEM": lambda values: statistics.stdev(values) / len(values) ** 0.5,
}
BLOCKS = ["Mean", "Total", "Mean SD", "Max Min", "N Median SEM", "SD Max N Mean Median Min Total"]


def rows(names, labels, x=X, y=Y):
    """With `labels` in a column of their own, in that of x, or nowhere."""
    body = [("id", "x", "y"), *((f"S{n}", *row) for n, row in enumerate(zip(x, y, strict=True)))]
    block = [(name, *(round(STATISTICS[name](own), 2) for own in (x, y))) for name in names]
    if labels == "in x":
        block = [(None, name, last) for name, _, last in block]
    if labels == "unknown":
        block = [(f"Stat {n}", *row[1:]) for n, row in enumerate(block)]
    first = labels in ("in x", "none")
    return [row[first:] for row in body], [row[first:] for row in block]


def as_text(lines):
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def refusal(table):
    with pytest.raises(DataError, match="E311") as caught:
        table.numbers("xy")
    return str(caught.value), int(re.search(r"footer = (\d+)", str(caught.value))[1])


@pytest.mark.parametrize("save", [as_text, lambda lines: workbook(a=lines)], ids=["text", "xlsx"])
@pytest.mark.parametrize("gap", [[], [()]], ids=["joined", "set off"])
@pytest.mark.parametrize("labels", ["own", "in x", "none", "unknown"])
@pytest.mark.parametrize("names", BLOCKS)
def test_the_footer_that_is_suggested_gives_the_clean_table(table, names, labels, gap, save):
    body, block = rows(names.split(), labels)
    content = save([*body, *gap, *block])
    assert refusal(table(content))[1] == len(block)
    found = table(content, footer=len(block)).numbers("xy")
    assert [*map(list, found.values())] == [X, Y]


def test_the_error_names_every_row(table):
    body, block = rows(["Mean", "SD", "Min", "Max"], "own")
    message, _ = refusal(table(as_text([*body, (), *block])))
    assert 'rows 13 to 16 (line 15 to line 18): these rows, labelled "Mean", "SD", "Min"' in message


@pytest.mark.parametrize("footer", [None, 1, 2, 3])
@pytest.mark.parametrize("labels", ["own", "none"])
def test_the_footer_covers_the_notes_below_and_extends_one_that_is_short(table, labels, footer):
    body, block = rows(["Mean", "SD"], labels)
    content = as_text([*body, *block, (), ["Source: our lab"], ["Notes: none"]])
    assert refusal(table(content, **{"footer": footer} if footer else {}))[1] == 4


@pytest.mark.parametrize("last", ["n=12,n=12", "12", "1,2,3,4"])
def test_the_footer_for_a_bad_row_covers_the_statistics_above_it(table, last):
    body, block = rows(["Mean", "SD"], "none")
    with pytest.raises(DataError, match="footer = 3"):
        table(as_text([*body, *block, [last]])).numbers("xy")


def test_statistics_are_found_under_a_long_table_with_gaps(table):
    x, y = np.random.default_rng(0).lognormal(size=(2, 3000)).round(3).tolist()
    body, block = rows(["Median", "Mean", "N"], "none", x, y)
    assert refusal(table(as_text([*body[:99], ("", "NA"), *body[99:], *block])))[1] == 3


def test_a_column_that_is_read_as_labels_is_checked(table):
    with pytest.raises(DataError, match="footer = 2"):
        table(as_text([row for part in rows(["Mean", "SD"], "own") for row in part])).labels("id")


@pytest.mark.parametrize(
    "lines",
    [
        [*((x, 2 * x) for x in X), *((x, 2 * x) for x in X)],
        [(x, 2**x) for x in range(40)],
        [(x, min(x, 8)) for x in sorted(X * 3)],
        [(1, 1)] * 30,
        [*zip(X, Y, strict=True), (0, 0)],
        [(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0), (0, 0)],
        [("OH", 3, 5), ("OK", 8, 1), ("OR", 2, 9), ("PA", 5, 2), ("SC", 7, 7), ("SD", 4, 6)],
        [(wind, x, x * x % 7) for x, wind in enumerate(["N", "SE", "W"] * 3 + ["N", "SE"])],
        [(wind, x, x * x % 7) for x, wind in enumerate(["W", "NW"] * 4 + ["N", "SE"])],
        [(name, x, x * x % 7) for x, name in enumerate(["minimum", "low", "a", "b", "maximum"])],
        [(name, x, x * x % 7) for x, name in enumerate(["mean", "sd"] * 6)],
        [("Ann", 31, 5), ("Bo", 28, 1), ("Cy", 52, 9), ("Di", 45, 2), ("Max", 37, 7)],
    ],
)
def test_rows_that_resemble_statistics_are_data(table, lines):
    found = table(as_text([("id", "x", "y")[-len(lines[0]) :], *lines]))
    assert (len(found.numbers("xy")["y"]), found.notes) == (len(lines), ())


def test_small_tables_of_small_whole_numbers_are_not_refused(table):
    rng = np.random.default_rng(1)
    for _ in range(200):
        cells = rng.integers(0, rng.choice([2, 5, 12, 60], 2), (rng.integers(5, 40), 2))
        assert len(table(as_text([("x", "y"), *cells])).numbers("xy")["x"]) == len(cells)


@pytest.mark.parametrize("count", [9, 40, 1000])
def test_each_statistic_is_that_of_the_rows_above(count):
    rng = np.random.default_rng(count)
    above = rng.normal(50, 9, count)
    mean, deviation, levels = above.mean(), above.std(ddof=1), [0, 25, 50, 75, 100]
    block = [above.sum(), mean, deviation, above.std(), deviation**2, deviation / count**0.5]
    block += [deviation / mean, 100 * deviation / mean, count, *np.percentile(above, levels)]
    block += [np.ptp(above)]
    misses = ColumnEnds([np.r_[above, block]], len(block) + 5).misses[0, 5, 5:]
    assert np.array_equal(np.isfinite(misses), np.eye(len(block)))


@pytest.mark.parametrize(
    "labels",
    [
        "Mean,SD,Skewness,Kurtosis",
        "Mean,SD,Mean + 2SD,Mean - 2SD,LOD,LOQ",
        "Mean,SD,Mean,SD",
        "Geometric Mean,Geometric CV%,Mean,SD",
        "Weighted average",
    ],
)
def test_labels_mark_a_block_whatever_its_numbers(table, labels):
    block = [(label, 0.5, n) for n, label in enumerate(labels.split(","))]
    assert refusal(table(as_text([*rows([], "own")[0], *block])))[1] == len(block)


def test_each_group_s_summaries_are_pointed_out(table):
    (header, *body), block = rows(["Mean", "SD"], "own")
    content = as_text([header, *body[:6], *block, *body[6:], *block])
    assert refusal(table(content))[1] == 2
    (found := table(content, footer=2)).numbers("xy")
    assert '"Mean" is read as data' in found.notes[0].message


def test_summaries_beside_the_table_are_no_rows(table):
    lines = [("x", "y"), *zip(X, Y, strict=True)]
    lines[-2:] = [(*row, None, name, 1) for row, name in zip(lines[-2:], STATISTICS, strict=False)]
    assert list(table(workbook(a=lines)).numbers("xy")["y"]) == Y
