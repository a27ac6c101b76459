import numpy as np
import pandas as pd
import pytest
from pyarrow import dataset

from shapedsl import DataError
from shapedsl.tables import open_table
from tests.tables.forms import parquet


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, columns in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(parquet(**columns))
        (tmp_path / "_SUCCESS").touch()
        return open_table(tmp_path)

    return write


def pieces(table, name="x"):
    return [list(chunk[name]) for chunk in table.chunks([name])]


def test_a_folder_is_read_file_by_file_in_natural_order(folder):
    table = folder({"p.10.parquet": {"x": [2.5]}, "p.2.parquet": {"x": [1, None], "s": ["a", "b"]}})
    assert (table.is_stream, table.row_count) == (True, 3)
    np.testing.assert_equal(pieces(table), [[1, np.nan], [2.5]])
    np.testing.assert_equal(table.numbers("x")["x"], [1, np.nan, 2.5])


def test_a_long_file_comes_in_pieces(table):
    found = pieces(table(parquet(x=np.arange(100_000))))
    assert len(found) > 1 and np.array_equal(np.concatenate(found), np.arange(100_000))


def test_subfolders_are_columns(folder):
    table = folder({"year=2023/a.parquet": {"x": [1, 2]}, "year=2024/a.parquet": {"x": [3]}})
    assert table.names == ("year", "x")
    assert pieces(table, "year") == [[2023, 2023], [2024]]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"x": [3, np.inf]}, r"row 4 \(row 2 of .*b\.parquet\), column `x`: .* infinite"),
        ({"x": ["3", "oops"]}, "row 4 .* not a number"),
        ({"x": ["2,5"]}, "disagree on the decimal mark"),
    ],
)
def test_chunks_are_checked_like_any_cells(folder, second, cause):
    chunks = folder({"a.parquet": {"x": ["1.234", "2"]}, "b.parquet": second}).chunks("x")
    assert list(next(chunks)["x"]) == [1.234, 2]
    with pytest.raises(DataError, match=cause):
        next(chunks)


def test_any_other_table_is_one_chunk():
    table = open_table({"x": [1, 2]})
    assert (table.is_stream, pieces(table)) == (False, [[1, 2]])


def test_a_dask_frame_is_computed_a_partition_at_a_time():
    dask = pytest.importorskip("dask.dataframe")
    computed = []

    def partition(number):
        computed.append(number)
        return pd.DataFrame({"x": [number, np.inf if number == 2 else 0.5], "s": ["a", "b"]})

    frame = dask.from_map(partition, range(3), meta=partition(0).iloc[:0])
    computed.clear()
    table = open_table(frame)
    chunks = table.chunks("x")
    assert table.is_stream and not computed
    assert list(next(chunks)["x"]) == [0, 0.5] and computed == [0]
    with pytest.raises(DataError, match="row 6, column `x`: the value is infinite"):
        list(chunks)
    assert (table.row_count, table.labels("s").values) == (6, ("a", "b"))


def test_a_folder_holds_what_arrow_s_dataset_reads(folder, tmp_path):
    names = ["000000_0", "a.parquet.gzip", "b/c.parquet", "_temporary/d.parquet", ".e.parquet"]
    table = folder({name: {"x": [n]} for n, name in enumerate(names)})
    expected = dataset.dataset(tmp_path).to_table()["x"].to_pylist()
    assert (list(table.numbers("x")["x"]), table.notes) == (expected, ()) and len(expected) == 3


def test_a_file_that_is_not_parquet_is_named_and_left(folder, tmp_path):
    (tmp_path / "README.md").write_text("Some sales.")
    table = folder({"a": {"x": [1]}})
    assert table.row_count == 1 and "README.md is not Parquet" in table.notes[0].message


def test_linked_folders_are_read_once(folder, tmp_path, tmp_path_factory):
    (other := tmp_path_factory.mktemp("other") / "b").write_bytes(parquet(x=[2]))
    (tmp_path / "link").symlink_to(other.parent)
    (other.parent / "back").symlink_to(tmp_path)
    assert pieces(folder({"a": {"x": [1]}})) == [[1], [2]]


def test_a_column_that_a_file_lacks_is_missing_there(folder):
    table = folder({"a": {"x": [1], "y": [2]}, "b": {"y": [3, 4]}})
    np.testing.assert_equal(table.numbers("x")["x"], [1, np.nan, np.nan])
    assert "`x` is missing in the files" in table.notes[0].message
