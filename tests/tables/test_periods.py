"""Months and quarters as dates."""

import calendar
import datetime as dt

import pandas as pd
import polars as pl
import pytest

import shapedsl
from shapedsl import DataError
from shapedsl.tables import open_table
from tests.export.targets import python_module
from tests.tables.forms import parquet


def days(*parts):
    return (dt.date(*parts) - dt.date(1970, 1, 1)).days


def read(cells):
    return list(open_table({"x": cells}).numbers("x")["x"])


def named(months):
    return [f"{calendar.month_abbr[month]}-{number:02}" for number, month in months]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024 JUL", "2024-Jul", "July 2024", "Jul-2024", "Jul '24", "2024-07", "2024/07"),
        *("07/2024", "2024M07", "2024Q3", "2024 Q3", "2024-Q3", "Q3 2024", "3Q24", "2024H2"),
        *("2024-06-30 24:00", "2024-06-30T24:00:00", "30/06/2024 24:00"),
    ],
)
def test_a_period_is_its_first_day_and_24_00_the_next_one(cell):
    assert read([cell]) == [days(2024, 7, 1)]


@pytest.mark.parametrize("cell", ["2024Q5", "2024-13", "2024 ABC", "2024-06-30 24:01", "10-19"])
def test_lookalikes_are_no_dates(cell):
    with pytest.raises(DataError, match="E310"):
        read([cell])


@pytest.mark.parametrize(
    "months",
    [
        [(24, month) for month in range(1, 13)],
        [(23, 11), (23, 12), (24, 2), (24, 3)],
        [(year, month) for year in range(1, 25) for month in (1, 4, 7, 10)],
        [(0, 1), (1, 1), (2, 1)],
    ],
)
def test_a_column_settles_that_two_digits_are_a_year(months):
    expected = [days(2000 + year, month, 1) for year, month in months]
    assert read(named(months)) == expected
    assert read(["-".join(cell.split("-")[::-1]) for cell in named(months)]) == expected


@pytest.mark.parametrize("step", [1, 7, 400])
@pytest.mark.parametrize("count", [20, 365])
def test_days_with_no_year_are_not_taken_for_months(step, count):
    dates = (dt.date(2023, 1, 24) + dt.timedelta(n) for n in range(0, count, step))
    with pytest.raises(DataError, match=r"E312.*could be the month 2024-01, or day 24"):
        read(named((date.day, date.month) for date in dates))


QUARTERS = {"q": ["Q1 2024", "Q4 2023"] * 4, "y": [5, 1, 7, 3] * 2}


@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
@pytest.mark.parametrize(
    "text",
    [
        'fit y ~ factor(q); ask rise = factor(q)["Q1 2024"]',
        'fit y ~ factor(q, levels = ["Q4 2023", "Q1 2024"]); ask rise = factor(q)[2024-01-01]',
        'variable a[k in {"Q4 2023", "Q1 2024"}]; fit y ~ a[q]; ask rise = a["Q1 2024"] - 2',
        'fit y ~ factor(q); ask rise = mean(y where q == "Q1 2024") - 2',
    ],
)
def test_a_model_names_a_period_as_its_table_does_or_by_its_first_day(text, tmp_path):
    shapedsl.parse(text).solve(QUARTERS).save(tmp_path / "a.fit")
    fit = shapedsl.load_fit(tmp_path / "a.fit")
    assert fit.answers["rise"].value == pytest.approx(4, 1e-5)
    assert fit.predict({"q": ["2023Q4", "2024Q1"]}) == pytest.approx([2, 6], 1e-5)


@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
@pytest.mark.parametrize("term", ["random(q)", "factor(q)", "f(*)"])
def test_a_period_is_one_level_however_it_is_spelt(term, tmp_path):
    frame = pd.DataFrame(QUARTERS).assign(q=pd.PeriodIndex(["2024Q1", "2023Q4"] * 4, freq="Q"))
    fit = shapedsl.parse(f"fit y ~ {term}").solve(frame.astype({"q": "category"}))
    expected = fit.predict(frame)
    assert expected[0] > expected[1] + 1
    frame.to_parquet(tmp_path / "t")
    for other in (QUARTERS, {"q": frame.q.dt.start_time}, pl.read_parquet(tmp_path / "t")):
        assert fit.predict(other) == pytest.approx(expected)
    assert python_module(fit)["predict"](**frame) == pytest.approx(expected)
    with pytest.raises(DataError, match="E316"):
        fit.predict({"q": [45292]})


@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
@pytest.mark.parametrize("level", ["Q1 2024", "2024Q1", "2024-01-01"])
def test_a_program_selects_a_period_as_a_model_does(level):
    fit = shapedsl.parse("fit y ~ factor(q)").solve(QUARTERS)
    assert fit["factor(q)"][level] == pytest.approx(4, 1e-5)


def test_the_last_piece_of_a_stream_can_settle_its_years(tmp_path):
    for month in ("Jan", "Feb"):
        (tmp_path / month).write_bytes(parquet(x=[f"{month}-24"]))
    found = [chunk["x"][0] for chunk in open_table(tmp_path).chunks("x")]
    assert found == [days(2024, 2, 1), days(2024, 1, 1)]


@pytest.mark.parametrize("cells", ["31-Mar 30-Jun 30-Sep 31-Dec", "14-Jan 15-Feb 14-Mar 15-Apr"])
def test_much_the_same_day_of_each_month_is_not_taken_for_years(cells):
    with pytest.raises(DataError, match="E312"):
        read(cells.split())
