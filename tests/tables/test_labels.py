import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shapedsl
from shapedsl.binding import read_columns
from shapedsl.diagnostics import DataError
from shapedsl.model.formulas import Column
from shapedsl.tables import open_table
from tests.export.targets import python_module
from tests.tables.forms import parquet

SIZES = ["small", "medium", "large"]
CELLS = ["large", None, "small", "large"]


def found(table):
    labels = table.labels("x")
    return list(labels.codes), labels.values


@pytest.mark.parametrize(
    ("cells", "codes", "values"),
    [
        (["10", "9", "", "9.0"], [1, 0, -1, 0], (9.0, 10.0)),
        (["yes", " no ", "NA", "yes"], [1, 0, -1, 1], ("no", "yes")),
        (["None", "drug", "2"], [1, 2, 0], ("2", "None", "drug")),
        (["true", "false"], [1, 0], (0.0, 1.0)),
        (
            ["9007199254740993", "9007199254740992"],
            [1, 0],
            ("9007199254740992", "9007199254740993"),
        ),
    ],
)
def test_a_file_and_a_frame_give_the_same_labels(table, cells, codes, values):
    file = table("x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert found(file) == found(open_table({"x": cells})) == (codes, values)


def test_a_frame_keeps_its_order_and_drops_unused_categories(table):
    pandas = pd.DataFrame({"x": pd.Categorical(CELLS, SIZES, ordered=True)})
    polars = pl.DataFrame({"x": pl.Series(CELLS, dtype=pl.Enum(SIZES))})
    stored = table(parquet(x=pa.array(pandas["x"])))
    for source in (pandas, polars, stored):
        assert found(open_table(source)) == ([1, -1, 0, 1], ("small", "large"))


def test_categories_with_no_order_are_sorted():
    frame = pl.DataFrame({"x": pl.Series(["b", "a", None], dtype=pl.Categorical)})
    assert found(open_table(frame)) == ([1, 0, -1], ("a", "b"))


def test_numeric_categories_keep_their_order():
    frame = pd.DataFrame({"x": pd.Categorical([1, 3, np.nan, 2], [3, 1, 2])})
    assert found(open_table(frame)) == ([1, 0, -1, 2], (3.0, 1.0, 2.0))


def test_categories_read_as_numbers_point_to_factor():
    table = open_table({"kind": ["a", "b", "a", "NA"], "x": ["unknown", "1", "2", "2"]})
    for name, is_category in ("kind", True), ("x", False):
        with pytest.raises(DataError) as caught:
            table.numbers([name])
        assert ("factor" in str(caught.value)) == is_category


def test_codes_that_are_one_number_are_merged_with_a_warning():
    table = open_table({"plain": ["1", "2", "", "1"], "code": ["250.0", "3", "", "250.00"]})
    assert (table.labels("plain").values, table.notes) == ((1, 2), ())
    assert table.labels("code").values == (3, 250)
    assert '"250.0" and "250.00"' in table.notes[0].message


PLACES = ["north side", "north\xa0side", "Zürich", "Zu\u0308rich\u200b"]


def test_labels_that_look_the_same_are_one_level():
    table = open_table({"x": PLACES})
    assert found(table) == ([1, 1, 0, 0], ("Zürich", "north side"))
    assert "look the same" in table.notes[0].message


@pytest.mark.parametrize("fitted", [PLACES[::2], PLACES[1::2]])
@pytest.mark.parametrize("written", PLACES[:2])
def test_a_model_a_new_table_and_exported_code_may_spell_a_level_otherwise(fitted, written):
    data = {"x": fitted * 2, "y": [1, 5, 3, 7]}
    text = f"""fit y ~ factor(x, levels = ["{PLACES[3]}", "{written}"])
        ask gap = factor(x)["{written}"]; ask own = mean(y where x == "{written}")"""
    fit = shapedsl.parse(text).solve(data)
    assert [own.value for own in fit.answers.values()] == pytest.approx([-4, 2])
    assert fit.predict({"x": PLACES}) == pytest.approx([2, 2, 6, 6])
    assert python_module(fit)["predict"](x=PLACES) == pytest.approx([2, 2, 6, 6])


def test_a_fit_whose_levels_look_the_same_still_tells_them_apart():
    column = Column("data", "x", levels=tuple(PLACES[:2]))
    assert list(read_columns(open_table({"x": PLACES[1::-1]}), [column])[column]) == [1, 0]


@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
def test_a_stray_word_among_dated_levels_is_named():
    days = ["2024-01-01", "2024-01-02", "2024-01-03"]
    fit = shapedsl.parse("fit y ~ random(x)").solve(
        {"x": days * 3, "y": [1, 5, 9, 2, 6, 8, 0, 4, 9]}
    )
    with pytest.raises(DataError, match=r'row 2, column `x`: "soon"'):
        fit.predict({"x": [days[0], "soon"]})
