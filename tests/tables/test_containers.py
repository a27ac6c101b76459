"""One table gives the same columns, and so the same fit, from every container."""

import csv
import datetime as dt
import decimal
import io
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapedsl
from shapedsl.cli import main
from shapedsl.sklearn import ShapeRegressor
from shapedsl.tables import open_table
from tests.tables.forms import parquet

WORDS = ["yes", "no", "maybe", "Zürich"]
MOMENTS = st.datetimes(dt.datetime(1500, 1, 1)).map(lambda t: t.replace(microsecond=0))
# Each type of column: its cells, and its dtype in pandas.
TYPES = {
    "doubles": (st.floats(-1e15, 1e15), "float64"),
    "counts": (st.integers(-9, 9), "Int64"),
    "ids": (st.integers(2**62, 2**62 + 3), "Int64"),
    "unsigned ids": (st.integers(2**64 - 4, 2**64 - 1), "UInt64"),
    "truths": (st.booleans(), "boolean"),
    "words": (st.sampled_from(WORDS), "string"),
    "decimals": (st.integers(-999, 999).map(lambda n: decimal.Decimal(n) / 4), "object"),
    "days": (MOMENTS.map(dt.datetime.date), "object"),
    "times": (MOMENTS, "datetime64[us]"),
    "zoned times": (MOMENTS.map(lambda t: t.replace(tzinfo=dt.UTC)), "datetime64[us, UTC]"),
    "categories": (st.sampled_from(WORDS), pd.CategoricalDtype(WORDS)),
    "ordered categories": (st.sampled_from(WORDS), pd.CategoricalDtype(WORDS, ordered=True)),
}


def containers(frame, folder):
    """Each keeps the order of a frame's categories."""
    arrow, half = pa.Table.from_pandas(frame, preserve_index=False), len(frame) // 2
    pq.write_table(arrow, folder / "t.parquet", row_group_size=2)
    (folder / "parts").mkdir()
    pq.write_table(arrow[:half], folder / "parts" / "0")
    pq.write_table(arrow[half:], folder / "parts" / "1.parquet.gzip", compression="gzip")
    polars = pl.from_arrow(arrow)
    if hasattr(frame["x"], "cat"):
        polars = polars.with_columns(
            pl.col("x").cast(pl.String).cast(pl.Enum(frame["x"].cat.categories))
        )
    polars.write_parquet(folder / "polars.parquet")
    return {
        "pandas": frame,
        "series": dict(frame),
        "arrow": arrow,
        "arrow in chunks": pa.concat_tables([arrow[:half], arrow[half:]]),
        "arrow columns": {name: arrow[name] for name in arrow.column_names},
        "frame on arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": polars,
        "polars as arrow": polars.to_arrow(),
        "dask": dd.from_map(
            lambda rows: frame[rows], [slice(half), slice(half, None)], meta=frame[:0]
        ),
        "dask on arrow": dd.from_pandas(arrow.to_pandas(types_mapper=pd.ArrowDtype), 2),
        **{path.name: path for path in folder.iterdir()},
    }


def expected_number(cell):
    if isinstance(cell, dt.date):
        return (np.datetime64(cell.isoformat()[:19], "s") - np.datetime64(0, "s")).astype(
            int
        ) / 86400
    return np.nan if cell is None else float(cell)


@pytest.mark.parametrize("kind", TYPES)
@settings(derandomize=True, deadline=None, max_examples=6)
@given(data=st.data())
def test_every_container_gives_the_same_column(kind, data, tmp_path_factory):
    strategy, dtype = TYPES[kind]
    cells = [
        data.draw(strategy),
        *data.draw(st.lists(strategy | st.none(), min_size=3, max_size=6)),
    ]
    cells = data.draw(st.permutations(cells))
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object).astype(dtype), "n": 1})
    sources = containers(frame, folder := tmp_path_factory.mktemp("t"))
    is_categorical, is_text = "categories" in kind, isinstance(next(filter(None, [*cells, 1])), str)
    if not is_categorical:
        (folder / "t.csv").write_text(
            "x,n\n" + "".join(f"{c if c is not None else ''},1\n" for c in cells)
        )
        sources |= {"list": {"x": cells}, "text": folder / "t.csv"}
    levels = sorted({*cells} - {None}, key=WORDS.index if is_categorical else None)
    codes = [-1 if cell is None else levels.index(cell) for cell in cells]
    for name, source in sources.items():
        table = open_table(source)
        assert list(table.labels("x").codes) == codes, name
        assert table.holds_labels("x") == is_text, name
        if not is_text:
            found = table.numbers("x")["x"]
            np.testing.assert_allclose(found, [*map(expected_number, cells)], 1e-15, err_msg=name)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("first", ["yes", "no"])
def test_every_container_gives_a_logistic_fit_the_same_event(tmp_path, is_ordered, first):
    cells = [first, *sorted(["yes"] * (16 - (first == "yes")) + ["no"] * (5 - (first == "no")))] * 2
    frame = pd.DataFrame({"x": pd.Categorical(cells, ["yes", "no"], is_ordered)})
    model = shapedsl.parse("fit x ~ factor(run) loss logistic")
    for name, source in containers(frame.assign(run=np.repeat([1, 2], 21)), tmp_path).items():
        assert model.solve(source).predict({"run": [1]})[0] == pytest.approx(5 / 21, 1e-4), name


def test_a_dictionary_that_only_encodes_its_cells_gives_them_no_order(table):
    cells = ["yes", "no", "yes"]
    polars = pl.DataFrame({"x": pl.Series(cells, dtype=pl.Categorical)})
    encoded = pa.array(cells).dictionary_encode()
    for source in (polars, polars.to_arrow(), {"x": encoded}, table(parquet(x=encoded))):
        assert open_table(source).labels("x").values == ("no", "yes")


def test_parts_that_each_lack_some_categories_keep_their_order():
    orders = [["low", "high"], ["low", "mid", "high", "top"]]
    chunks = [pa.array(pd.Categorical(own, own)) for own in orders]
    assert open_table({"x": pa.chunked_array(chunks)}).labels("x").values == tuple(orders[1])


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_integers_of_128_bits_are_numbers_or_ids(dtype):
    frame = pl.DataFrame(
        {"x": [1, None, 3], "id": [2**100, 2**100 + 1, None]}, dict.fromkeys(["x", "id"], dtype)
    )
    np.testing.assert_equal(open_table(frame).numbers("x")["x"], [1, np.nan, 3])
    assert open_table(frame).labels("id").values == (str(2**100), str(2**100 + 1))


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_binary_ids_are_distinct_levels(table, kind):
    ids = [uuid.UUID(int=2**127 + n).bytes for n in (200, 201, 200)]
    assert list(table(parquet(x=pa.array(ids, kind))).labels("x").codes) == [0, 1, 0]


def test_int96_times_keep_their_year(tmp_path):
    moments = [dt.datetime(1500, 1, 1), dt.datetime(9999, 12, 31, 12)]
    pq.write_table(pa.table({"x": moments}), tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert list(open_table(tmp_path / "t").numbers("x")["x"]) == [*map(expected_number, moments)]


def test_predict_passes_every_column_through_whole(tmp_path, capsys):
    ids, zone = [uuid.UUID(int=2**127 + n) for n in range(3)], dt.timezone(dt.timedelta(hours=2))
    moment = dt.datetime(2024, 7, 1, 9, 30, tzinfo=zone)
    columns = {
        "id": (pa.array([2**62 + 1, None, 2**62 + 2]), [str(2**62 + 1), "", str(2**62 + 2)]),
        "uuid": (pa.array([own.bytes for own in ids], pa.uuid()), [*map(str, ids)]),
        "hash": (pa.array([b"\xff\x00", b"text", None]), ["ff00", "text", ""]),
        "when": (pa.array([moment] * 3), ["2024-07-01T09:30:00.000000+02:00"] * 3),
        "list": (pa.array([[*range(2000)], [], None]), [str([*range(2000)]), "[]", ""]),
        "wait": (pa.array([dt.timedelta(hours=36), None, None]), ["1 day, 12:00:00", "", ""]),
        "name": (pa.array([" a ", "NA", "007"]), [" a ", "NA", "007"]),
        "price": (pa.array([decimal.Decimal("0.10")] * 3), ["0.10"] * 3),
    }
    given = {name: cells for name, (cells, _) in columns.items()}
    (tmp_path / "new").write_bytes(parquet(x=[0, 1, 2], **given))
    shapedsl.parse("fit y ~ linear(x)").solve({"x": [0, 1, 2], "y": [1, 2, 4]}).save(
        tmp_path / "fit"
    )
    assert main(["predict", str(tmp_path / "fit"), "--data", str(tmp_path / "new")]) == 0
    rows = [*csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert {name: [row[name] for row in rows] for name in columns} == {
        name: texts for name, (_, texts) in columns.items()
    }


@pytest.mark.parametrize("is_labelled", [False, True])
def test_an_estimator_takes_every_frame(is_labelled):
    x = np.arange(12)
    columns = {"x": x, "kind": ["a", "b"] * 6 if is_labelled else x % 2}
    wide = pl.DataFrame(columns).with_columns(pl.col("x").cast(pl.Int128))
    for frame in (pa.table(columns), wide):
        fitted = ShapeRegressor("fit y ~ linear(x) + factor(kind)").fit(frame, y := 2 * x + x % 2)
        np.testing.assert_allclose(fitted.predict(frame), y, atol=1e-5)


@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
def test_an_estimator_reads_markers_and_dates_among_objects():
    x = np.arange(30.0)
    frame = pd.DataFrame({"x": x % 7, "day": pd.date_range("2024-01-01", periods=30)})
    gaps = frame.assign(x=np.where(x % 10, x % 7, np.nan))
    expected = ShapeRegressor().fit(gaps, x).predict(gaps)
    fitted = ShapeRegressor('data (missing = [-999, ".."])').fit(gaps.fillna(-999).to_numpy(), x)
    np.testing.assert_allclose(
        fitted.predict(gaps.astype(object).fillna("..").to_numpy()), expected
    )
