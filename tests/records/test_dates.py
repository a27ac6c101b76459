"""A fit remembers which inputs were dates, and holds every new table to that."""

import datetime as dt
import json
import pickle
import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapedsl import DataError, ShapeWarning, load_fit
from shapedsl.cli import main
from shapedsl.export import export
from shapedsl.model.checked import TableOption
from shapedsl.sklearn import ShapeRegressor
from shapedsl.storage.checksums import checksum
from shapedsl.tables import open_new_table
from tests.harness import solve
from tests.storage.keeping import FOLDER, NEW_DATES

pytestmark = pytest.mark.filterwarnings("ignore:.*W(311|601)")

SPREADSHEET, UNIX = "1899-12-30", "1970-01-01"
ROW = np.arange(24)
DATA = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-01", periods=24, freq="10D"),
        "shift": pd.to_datetime(["2023-10-02 08:00", "2023-10-02 16:20"] * 12),
        "x": ROW * 7 % 5,
        "y": ROW / 10 + ROW % 2 + np.random.default_rng(0).normal(0, 0.1, 24),
    }
)
NEW = DATA.iloc[[20, 3, 8]].reset_index(drop=True)
MODEL = """function f(t) kernel gaussian(90)
fit y ~ f(day) + factor(shift) + linear(x) ridge 1e-3
f increasing"""


def counted(frame, epoch, names=("day", "shift")):
    origin, day = pd.Timestamp(epoch), pd.Timedelta(days=1)
    return frame.assign(**{name: (pd.to_datetime(frame[name]) - origin) / day for name in names})


def with_epoch(data, epoch):
    return open_new_table(data, "data", [], [TableOption("epoch", epoch)])


@pytest.fixture(scope="module")
def fit():
    return pickle.loads(pickle.dumps(solve(MODEL, DATA)))


def test_the_refusal_names_the_cell_and_the_date_that_each_epoch_makes(fit):
    with pytest.raises(DataError) as caught:
        fit.predict(NEW.assign(day=[None, 45474, 45475]))
    (found,) = caught.value.diagnostics
    assert found.code == "E316" and "the data, row 2, column `day`: 45474 is" in found.message
    for epoch in (SPREADSHEET, UNIX):
        then = dt.date.fromisoformat(epoch) + dt.timedelta(45474)
        assert f'table(data, epoch="{epoch}")`, which makes this {then}' in found.suggestion


@pytest.mark.parametrize("epoch", [SPREADSHEET, UNIX])
@pytest.mark.parametrize("names", [("day",), ("shift",), ("day", "shift")])
def test_each_reader_refuses_numbers_and_takes_them_with_an_epoch(fit, epoch, names):
    readers = [
        fit.predict,
        lambda data: fit.explain(data)["f(day)"],
        lambda data: fit.intervals(data, draws=200, training=DATA),
        lambda data: fit.verify("f(day) <= 100 on rows", data).checks[0].margin,
    ]
    for read in readers:
        with pytest.raises(DataError, match=f"E316.*column `{names[0]}`"):
            read(counted(NEW, epoch, names))
        assert_allclose(read(with_epoch(counted(NEW, epoch, names), epoch)), read(NEW), rtol=1e-12)


def test_rows_to_draw_and_training_rows_are_held_to_the_dates_too(fit):
    with pytest.raises(DataError, match="E316"):
        fit.plot(counted(NEW, SPREADSHEET))
    with pytest.raises(DataError, match="E316"):
        fit.intervals(NEW, training=counted(DATA, SPREADSHEET))
    training = with_epoch(counted(DATA, SPREADSHEET), SPREADSHEET)
    found, expected = (fit.intervals(NEW, draws=200, training=own) for own in (training, DATA))
    assert_allclose(found, expected)


def test_survival_refuses_numbers_for_its_dates():
    rows = DATA.assign(end=DATA.day + pd.to_timedelta(5 + ROW % 7, "D"), died=ROW % 2)
    fit = solve("variable a; fit hazard(day, end, died) ~ a", rows)
    serials = counted(rows, SPREADSHEET, ("day", "end"))
    with pytest.raises(DataError, match="E316"):
        fit.survival(serials)
    spans = 5 + ROW % 7
    expected = np.exp(-spans * 12 / spans.sum())
    assert_allclose(fit.survival(with_epoch(serials, SPREADSHEET)), expected, rtol=1e-2)


def test_a_new_level_of_random_is_not_mistaken_for_a_serial_number():
    fit = solve("fit y ~ linear(x) + random(shift)", DATA)
    with pytest.raises(DataError, match="E316"):
        fit.predict(counted(NEW, SPREADSHEET))
    serials = with_epoch(counted(NEW, SPREADSHEET), SPREADSHEET)
    assert_array_equal(fit.predict(serials), fit.predict(NEW))
    effects = fit["random(shift)"]
    assert effects["2023-10-02 16:20:00"] - effects[DATA["shift"][0]] == pytest.approx(1, abs=0.3)


def test_dates_are_refused_where_the_fit_had_numbers_and_gaps_are_neither(fit):
    with pytest.raises(DataError, match=r"E316.*row 1, column `x`: 2024-07-19 is a date"):
        fit.predict(NEW.assign(x=NEW.day))
    for gaps in ({"day": np.nan}, {"day": ""}, {"x": pd.NaT}, {"shift": None}):
        assert np.isnan(fit.predict(NEW.assign(**gaps))).all()
    # Its count of days is zero, which a table takes for any unit.
    assert np.isfinite(fit.predict(NEW.assign(day="1970-01-01"))).all()


def test_a_function_that_no_fit_statement_reads_knows_its_dates():
    fit = solve("function f(t) kernel gaussian(90)\nminimize norm(f)\nf(day) >= y on rows", DATA)
    with pytest.raises(DataError, match=r"E316.*`t`"):
        fit.predict({"t": [45474]})
    assert fit.predict({"t": ["2024-01-02"]}) == pytest.approx(fit["f"](19724))


def test_a_direct_call_takes_days_or_dates(fit):
    f, day = fit["f"], dt.date(2024, 3, 1)
    days = (day - dt.date(1970, 1, 1)).days
    for given in (day, "2024-03-01", np.datetime64(day, "ns"), pd.Timestamp(day, tz="UTC")):
        assert f(given) == f(days)
    assert_array_equal(f(t=[[day], [None]]), f([[days], [np.nan]]))
    assert f.integral(day, "2024-03-11") == f.integral(days, days + 10)
    assert f.inverse(f(days + 3), on=(day, "2024-03-11")) == pytest.approx(days + 3)
    assert f.argmax(on=np.array([day, "2024-03-11"], "M8[ns]")) == days + 10
    with pytest.raises(DataError, match=r"E613.*t in \[2024-03-01, 2024-03-11\]"):
        f.inverse(100, on=(days, days + 10))
    with pytest.raises(DataError, match="E316"):
        solve("function f(u) kernel linear; fit y ~ f(day - 2024-01-01) ridge 1", DATA)["f"](day)


def test_the_command_line_gives_advice_that_can_be_pasted(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit.save("m.fit")
    counted(DATA, SPREADSHEET).to_csv("serials.csv", index=False)
    for command in ("verify", "plot --out p.svg", "report --out r.html", "predict --out p.csv"):
        arguments = [*command.split(), "m.fit", "--data", "serials.csv"]
        assert main(arguments) == 2
        advice = re.search("serial numbers, give `(.*?)`", capsys.readouterr().err)[1]
        assert main([*arguments, *shlex.split(advice)]) == 0
    assert_allclose(pd.read_csv("p.csv").predicted_y, fit.predict(DATA))


def test_exported_python_refuses_as_the_fit_does(fit):
    module = {}
    exec(content := export(fit._record, "python").content, module)
    predict, expected = module["predict"], fit.predict(NEW)
    assert re.search(rb"\d: day, a date\n", content) and re.search(rb"\d: x\n", content)
    assert_allclose(predict(**NEW), expected)
    assert_allclose(predict(**NEW.astype(str)), expected)
    for epoch in (SPREADSHEET, UNIX):
        with pytest.raises(ValueError, match=f"row 1: `day` is .*predict\\('{epoch}'"):
            predict(**counted(NEW, epoch, ["day"]))
        assert_allclose(predict(epoch, **counted(NEW, epoch)), expected)
    with pytest.raises(ValueError, match=r"`x` is .*a date"):
        predict(**NEW.assign(x=NEW.day))


def test_an_estimator_refuses_in_both_directions():
    dated, serials = DATA[["day"]], counted(DATA, SPREADSHEET)[["day"]]
    estimator = ShapeRegressor(kernel="linear", ridge=1e-6).fit(dated, DATA.y)
    with pytest.raises(ValueError, match="E316") as caught:
        estimator.predict(serials)
    call = re.search("use `(.*?)`", str(caught.value))[1]
    converted = serials.assign(day=eval(call, {"pandas": pd, "column": serials.day}))
    assert_allclose(estimator.predict(converted), estimator.predict(dated))
    with pytest.raises(DataError, match=r"E316.*is a date"):
        estimator.fit(serials, DATA.y).predict(dated)


@pytest.mark.parametrize("version", [1, 6])
def test_an_older_file_prints_dates_and_warns_of_numbers_that_it_still_takes(version):
    path, rows = FOLDER / f"version{version}" / "dates.fit", pd.DataFrame(NEW_DATES)
    rows["day"] = pd.to_datetime(rows.day, format="ISO8601")
    expected = json.loads(path.with_suffix(".json").read_bytes())["predictions"]
    names = "day", "batch", "shift"
    for old in (load_fit(path), pickle.loads(pickle.dumps(load_fit(path)))):
        assert re.search(r"dq\[2023-11-01\] >= 0 binds at day = 2024-0", old.summary())
        with pytest.warns(ShapeWarning, match=r"W316.*reads days since 1970-01-01"):
            assert_allclose(old.predict(counted(rows, UNIX, names)), expected, atol=1e-7)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*W316")
            serials = with_epoch(counted(rows, SPREADSHEET, names), SPREADSHEET)
            assert_allclose(old.predict(serials), expected, atol=1e-7)
            assert np.isfinite(old.predict(rows.assign(x=rows.day))).all()


def test_an_older_fit_is_exported_to_count_from_1970_unless_told_otherwise():
    old, module = load_fit(FOLDER / "version6" / "dates.fit"), {}
    exec(export(old._record, "python").content, module)
    rows = pd.DataFrame(NEW_DATES).iloc[[0, 2]]
    expected, predict = old.predict(rows), module["predict"]
    assert_allclose(predict(**counted(rows, UNIX)), expected)
    assert_allclose(predict(SPREADSHEET, **counted(rows, SPREADSHEET)), expected)


def test_an_older_file_that_names_no_dates_says_that_it_ignores_an_epoch():
    with pytest.warns(ShapeWarning, match=r"W316.*`epoch` is not applied"):
        load_fit(FOLDER / "version6" / "family.fit").predict(with_epoch({"x": [0.5]}, UNIX))


def test_an_older_file_tells_apart_two_tables_with_one_column_name(tmp_path):
    text = """data a; data b
        function f(t) kernel gaussian(90); function g(t) kernel gaussian(90)
        fit a.y ~ f(a.day) ridge 1; fit b.y ~ g(b.day) ridge 1; extrapolate constant"""
    solve(text, {"a": counted(DATA, UNIX), "b": DATA}).save(path := tmp_path / "m.fit")
    document = json.loads(path.read_bytes()) | {"version": 6}
    del document["calendars"]
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    summary = load_fit(path).summary()
    assert re.search(r"f .* outside \[19723, ", summary)
    assert re.search(r"g .* outside \[2024-01-01, ", summary)
