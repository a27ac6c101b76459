import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from shapedsl import DataError
from shapedsl.tables import open_table
from tests.tables.forms import parquet

FRAME = pd.DataFrame({"x": pd.PeriodIndex(["2024Q1", None, "2024Q3"], freq="Q"), "y": [1, 2, 3]})
# As Arrow shows it where pandas has not registered its types. Quarters count from 1970.
MARK = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "Q-DEC"}'}
UNREGISTERED = pa.table(
    {"x": [216, None, 218], "y": [1, 2, 3]},
    schema=pa.schema([pa.field("x", pa.int64(), metadata=MARK), pa.field("y", pa.int64())]),
)
IN_MEMORY = {
    "frame": FRAME,
    "arrow": pa.table(FRAME),
    "unregistered": UNREGISTERED,
    "arrow columns": {name: pa.array(FRAME[name]) for name in FRAME},
    "arrow dictionary": pa.table(FRAME).set_column(
        0, "x", pa.DictionaryArray.from_arrays([0, None, 2], pa.array(FRAME["x"]))
    ),
    "frame on arrow": pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", [*IN_MEMORY, "parquet"])
def test_a_period_is_read_as_its_first_day(form, table):
    opened = table(parquet(**FRAME)) if form == "parquet" else open_table(IN_MEMORY[form])
    assert list(opened.numbers("y")["y"]) == [1, 2, 3]
    days = np.array(["2024-01-01", "NaT", "2024-07-01"], "M8[D]") - np.datetime64("1970-01-01")
    np.testing.assert_equal(opened.numbers("x")["x"], days / np.timedelta64(1, "D"))
    assert opened.labels("x").values == tuple(days[::2].astype(float))


@pytest.mark.parametrize("chunks", [[[1, None], [3]], [["1", None], ["3"]]])
def test_a_missing_cell_of_a_dictionary_stays_missing(chunks):
    column = pa.chunked_array([pa.array(chunk).dictionary_encode() for chunk in chunks])
    np.testing.assert_equal(open_table(pa.table({"x": column})).numbers("x")["x"], [1, np.nan, 3])


def test_periods_without_pandas_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(DataError, match=r"E315.*column `x` holds periods"):
        open_table(UNREGISTERED).numbers("x")


def test_an_arrow_scalar_is_no_column():
    with pytest.raises(DataError, match=r"E310.*column `x`"):
        open_table({"x": pa.scalar([1])}).numbers("x")
