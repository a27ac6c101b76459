import datetime
import io
import re
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from shapedsl import DataError, ModelError, parse
from tests.tables.forms import (
    PLAIN,
    PROSE,
    REMARKED,
    ROWS,
    SPACED,
    WITH_OPTIONS,
    X,
    Y,
    merged,
    ods,
    text,
    workbook,
)

# What a spreadsheet that expects the month first makes of 1 and 13 February.
HALF_CONVERTED = [("x", "y"), (datetime.date(2024, 1, 2), 1), ("13/02/2024", 2)]


def read(table, names="xy"):
    return [list(values) for values in table.numbers(names).values()]


@pytest.mark.parametrize("form", PLAIN)
def test_plain_forms_give_the_clean_table_quietly(table, form):
    found = table(PLAIN[form])
    assert (read(found), found.row_count, found.notes) == ([X, Y], len(X), ())


@pytest.mark.parametrize("form", REMARKED)
def test_what_is_detected_is_said(table, form):
    content, remark = REMARKED[form]
    found = table(content)
    assert read(found) == [X, Y]
    assert any(re.search(remark, note.message) for note in found.notes), found.notes


@pytest.mark.parametrize("form", WITH_OPTIONS)
def test_options_settle_a_form_quietly(table, form):
    content, options = WITH_OPTIONS[form]
    found = table(content, **options)
    assert (read(found), found.notes) == ([X, Y], ())


@pytest.mark.parametrize("row", ["{x},{y}", "{x}\t{y}", "{x};{y};"])
@pytest.mark.parametrize("above", [[], ["Survey of 2024"]])
def test_a_table_with_no_header_keeps_its_first_row(table, row, above):
    found = table(text(row, None, above))
    assert read(found, found.names) == [X, Y]
    assert "no header, so the columns are `column1`, `column2`" in found.notes[0].message


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("x\n1\n\n3\n\n", "x", [1, np.nan, 3]),
        ("x\n1,5\n2,25\n", "x", [1.5, 2.25]),
        ("x\n1 500\n2 250\n", "x", [1500, 2250]),
        ("x y\n1 500\n2 250\n", "y", [500, 250]),
        ("1,\n2,5\n3,4\n", "column1", [1, 2, 3]),
        ("id,x\n#1,5\n#2,6\n#3,7\n", "x", [5, 6, 7]),
        ("#,x\n1,5\n2,6\n", "x", [5, 6]),
        ("x,y\n#N/A,5\n2,6\n", "y", [5, 6]),
        ("x,y\n1,\n,2\n3,4\n", "x", [1, np.nan, 3]),
        ("x,y\nNA,NA\n3,4\n", "x", [np.nan, 3]),
        ("Na,K\n1,2\n", "Na", [1]),
        ("x,2019\n1,2\n3,4\n", "2019", [2, 4]),
        ("x;y (a, b)\n1,5;2\n", "x", [1.5]),
        ("note,x\nrun 1 2 3 b,5\nrun 4 5 6 c,7\n", "x", [5, 7]),
        ("kind,x\naverage,1\ngood,2\nbad,3\naverage,4\n", "x", [1, 2, 3, 4]),
        ("x,y\n", "x", []),
        ('"g" "x"\n"5\\"x7" 1\n"b" 2\n', "x", [1, 2]),
        ('g,x\n"C:\\",1\n"a\\""b",2\n', "x", [1, 2]),
        ("Dose mg,y\n1,2\n", "dose_mg", [1]),
        ("dose.mg,y\n1,2\n", "DoseMg", [1]),
        ("X,x\n1,2\n", "x", [2]),
        ("note,x,note\ninf,1,2024-01-01\n1_0,2,a\n", "x", [1, 2]),
    ],
)
def test_lookalikes_are_read_as_meant(table, content, name, expected):
    np.testing.assert_equal(table(content).numbers([name])[name], expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        pytest.param("x" * 200_000, "(?s)no column `x`.{0,300}$", id="a long line"),
        ("x,y\n1,2\n1,5,3\n", r"row 2 \(line 3\): 3 cells, but the header has 2"),
        ("x,y\n1,5,3\n2,5,4\n", "3 cells, but the header has 2"),
        ("x,y\n1,5,3,5\n2,5,4,5\n", "4 cells, but the header has 2"),
        ("x mg y\n1.5 2\n3 4\n", "2 cells, but the header has 3"),
        (workbook(a=[*ROWS, {"XFD": 1}, *[[]] * 2000, [1]]), "stray cells"),
        ("x,y\n1\n2\n", "1 cell, but"),
        ("x,y\n1,950\n2,1,200\n", "(?s)3 cells.*separator inside a number"),
        ("x,y\n1,2\nx,y\n3,4\n5,6\n", r"(?s)row 2 \(line 3\).*repeats the header"),
        ("x,y\n1,#DIV/0!\n2,3\n3,4\n", 'missing = "#DIV/0!"'),
        ("x\ty\n1.234 €\t1\n12.345 €\t2\n", "could be 1.234 or 1234"),
        (workbook(a=[("x", "y"), (950, 1), ("1.250", 2)]), "could be 1.25 or 1250"),
        (workbook(a=HALF_CONVERTED), r"(?s)row 2 .* may have swapped.*dates = dmy"),
        ("x,y,x\n1,2,3\n", r"header \(line 1\): columns 1 and 3 have the same name"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: the quotes"),
        ("0,1\n2.5,3.5\n", "(?s)names from pandas.*header = none"),
        (text(header="x,y\nm,kg"), "`header = 2` .* `header = 1, skip = 1`"),
        (text(below=["Total,23.375"]), r'(?s)row 7 \(line 8\): .*"Total".*footer = 1'),
        (text(below=["17"]), r"(?s)row 7 \(line 8\): 1 cell.*footer = 1"),
        (text("a{n},{x},{y}", "n,x,y", below=["Total,1,2"]), r"(?s)labelled .Total.*footer = 1"),
        (text("a{n},{x},{y}", "n,x,y", below=["All,1,2"]), r"(?s)labelled .All.*footer = 1"),
        (text(below=[f"{sum(X)},{sum(Y)}"]), r"(?s)row 7 .* summarizes .*footer = 1"),
        ("x_1,X1,x,Y,y_\n1,2,3,4,5\n", "did you mean `Y` or `y_`"),
        (b"x,y\n1,2\n\x81,3\n", r"not UTF-8 or Windows-1252 text \(line 3\)"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", r"null bytes \(line 3\)"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"PK\x03\x04rest", "cannot read .* as a workbook"),
        (b"PAR1\x15rest", "cannot read .* as Parquet"),
        (workbook(a=ROWS, b=ROWS), '(?s)several sheets: "a", "b".*sheet = "a"'),
        (workbook(a=[[], *ROWS, [7, "n.a."]]), r"row 7 \(sheet row 9\), column `y`"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_is_refused_with_its_cause(table, content, cause):
    with pytest.raises(DataError, match=cause):
        table(content).numbers("xy")


def test_a_row_like_a_total_can_be_declared_data(table):
    assert read(table("n,x\na,1\nb,2\nTotal,3\n", footer=0), "x") == [[1, 2, 3]]


def test_a_footer_that_is_too_short_leaves_no_total_behind(table):
    with pytest.raises(DataError, match="footer = 2"):
        read(table("n,x\na,1\nb,2\nGrand total,3\nSource: a survey\n", footer=1), "x")


def test_a_subtotal_is_pointed_out(table):
    found = table("n,x\na,1\nSubtotal,1\nb,2\nc,3\nd,4\n")
    assert len(read(found, "x")[0]) == 5 and '"Subtotal" is read as data' in found.notes[0].message


def test_a_subtotal_far_down_is_pointed_out(table):
    found = table("n,x\n" + "a,1\n" * 400 + "Subtotal,400\n" + "b,2\n" * 9)
    assert len(read(found, "x")[0]) == 410 and "Subtotal" in found.notes[0].message


def test_points_that_may_group_thousands_are_pointed_out(table):
    found = table("x\ty\n1.234\t1\n987\t2\n")
    assert read(found, "x") == [[1.234, 987]] and 'decimal = ","' in found.notes[0].message
    assert read(table("x\ty\n1.234\t1\n987\t2\n", decimal=","), "x") == [[1234, 987]]


def test_stored_dates_can_be_declared_right(table):
    assert read(table(workbook(a=HALF_CONVERTED), dates="dmy"), "x") == [[19724, 19766]]


def test_a_cell_merged_over_rows_fills_them(table):
    book = openpyxl.Workbook()
    for row in [[], [None, "x", "y"], [None, 1, 5], [None, None, 6], [None, 2, 7], [None, None, 8]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(file := io.BytesIO())
    np.testing.assert_equal(read(table(file.getvalue())), [[1, 1, 2, np.nan], [5, 6, 7, 8]])


def test_formulas_that_were_never_computed_are_named_as_the_cause(tmp_path):
    (path := tmp_path / "t.xlsx").write_bytes(workbook(a=[("x", "y"), (1, "=A2"), (2, "=A3")]))
    with pytest.raises(DataError, match=r"(?s)missing value in `y`.*formulas"):
        parse("fit y ~ f(x)").solve(path)


def test_a_marker_in_the_first_row_is_no_second_header(table):
    np.testing.assert_equal(read(table("n,x\na,n.a.\nb,2\n", missing="n.a."), "x"), [[np.nan, 2]])


def test_two_names_do_not_share_a_column(table):
    with pytest.raises(DataError, match="no column `t`"):
        table("T,y\n1,2\n").numbers(["t", "T"])


def test_rows_are_counted_through_a_long_file(table):
    rows = [f"{i},{i}" for i in range(1, 3001)]
    rows[1200] += "\n\n# a comment"
    assert read(table("\n".join(["x,y", *rows])), "y") == [list(range(1, 3001))]
    rows[2499] = "1,oops"
    with pytest.raises(DataError, match=r"row 2500 \(line 2503\)"):
        table("\n".join(["x,y", *rows])).numbers("y")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decimals": ","}, "did you mean `decimal`"),
        ({"decimal": ";"}, "must be"),
        ({"dates": "dym"}, "dmy, mdy or ymd"),
        ({"header": 0.0}, "line number"),
        ({"footer": 1.5}, "whole number"),
        ({"separator": '"'}, "punctuation"),
        ({"encoding": "rot13"}, "name of an encoding"),
        ({"sheet": "a"}, "does not apply to a text file"),
    ],
)
def test_bad_options(table, options, cause):
    with pytest.raises(ModelError, match=cause):
        table(text(), **options)


def test_a_sheet_that_is_not_there(table):
    with pytest.raises(DataError, match=r"(?s)no sheet .Reslts.*did you mean `Results`"):
        table(workbook(Results=ROWS), sheet="Reslts")


@pytest.mark.parametrize(
    ("form", "module", "extra"),
    [("xlsx", "python_calamine", "excel"), ("parquet", "pyarrow.parquet", "parquet")],
)
def test_an_absent_extra_is_named(table, monkeypatch, form, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"pip install '.\[{extra}\]'"):
        table(PLAIN[form])


@pytest.mark.parametrize("above", [[], ["Output by year", ""]])
@pytest.mark.parametrize(
    "names", ["id,2020,2021", ",2021,2020", "id,Jan-24,Feb-24", "id,1990,2020"]
)
def test_years_and_months_name_columns(table, names, above):
    found = table(text("s{n},{x},{y}", names, above))
    assert read(found, names.split(",")[1:]) == [X, Y]


@pytest.mark.parametrize(
    "content",
    ["1990,1995\n1991,1999\n1992,2001\n", "a,1999\nb,2500\nc,3000\n", "a,2000\nb,900.5\nc,9\n"],
)
def test_a_first_row_of_years_over_their_like_is_data(table, content):
    assert table(content).row_count == 3


@pytest.mark.parametrize("save", [merged, ods])
def test_merged_cells_give_their_value_and_their_name_to_those_they_cover(table, save):
    rows = [("dose", "Control", None, "Treated"), (None, "mean", "sd", "mean", "sd")]
    rows += [(1, 5, 2, 6, 1), (None, 7, None, 8, 3), (2, 9, 1, 4, 4)]
    found = table(save(rows, "A1:A2", "B1:C1", "D1:E1", "A3:A4", "B4:C4"))
    assert read(found, ["dose", "control_sd", "Treated mean"]) == [[1, 1, 2], [2, 7, 1], [6, 8, 4]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x y\n1 2\n3 4 5\n6 7\n", "3 cells"),
        ("x y z\n1 2 Leeds\n3 4 New York\n5 6 Hull\n", "4 cells"),
        ("z x y\nLeeds 1 2\nNew York 3 4\nHull 5 6\n", "4 cells"),
        (text("s{n},{x},{y}", "n,x,y", below=["s7,5"]), "2 cells"),
        (text(below=["", "7,n.d."]), "is a limit"),
        (text(below=["", "85 and over,1"]), "not a number"),
        (text("s{n},{x},{y}", "n,x,y", below=["", "East Field C,1,ND"]), "is a limit"),
        (text("s{n} {x} {y}", "n x y", below=["District of Columbia 1 2"]), "5 cells"),
        (text(**SPACED, below=["7 3 million"]), "3 cells"),
        (text(**SPACED, below=["1 2019 figures are provisional"]), "5 cells"),
        ("x,y\n2020 Q1,1\n2020 JAN,2\n", "periods of different lengths"),
        (text(below=["", '"7,8', "9,10"]), "quotes do not pair up"),
        (text(below=["", "Source: a survey", "7.5,8.5"]), "1 cell"),
    ],
)
def test_a_faulty_row_is_no_remark_and_no_note(table, content, cause):
    with pytest.raises(DataError, match=cause):
        table(content).numbers("xy")


def test_last_rows_that_have_only_a_label_are_kept(table):
    assert table(text("s{n},{x},{y}", "n,x,y", below=["", "Key West,,", "s8,,"])).row_count == 8


@pytest.mark.parametrize("count", [255, 511, 512, 758, 767, 768, 1280])
def test_notes_are_found_wherever_a_long_file_ends(table, count):
    found = table("\n".join(["x,y", *(f"{i},1" for i in range(count)), "", *PROSE]))
    assert read(found, "x") == [[*range(count)]] and sum(1 for _ in found.rows()) == count


def test_last_rows_with_text_in_unused_columns_are_kept(table):
    found = table(
        text("Site A,{x},{y},7,20", "n,x,y,a,b", below=["", *["*Site B,1,2,n.d.,n.d."] * 3])
    )
    assert (read(found), found.notes) == ([[*X, 1, 1, 1], [*Y, 2, 2, 2]], ())


@pytest.mark.parametrize("comments", ["Growth data\n# day count", "Diode sweep\n# V A"])
def test_names_that_could_be_units_are_names_under_a_title(table, comments):
    assert read(table(text("{x} {y}", f"# {comments}")), comments.split()[-2:]) == [X, Y]


def test_a_weather_station_s_file_is_read_with_its_markers(table):
    above = [
        "Northfield (an airport)",
        "Lat 51.4 Lon -0.4, 25m up",
        "Estimates have a * after them.",
    ]
    above += ["Sunshine that a sensor took is marked with a #, and the rest is not."]
    rows = [f"{1950 + n // 12} {n % 12 + 1} {n / 10} 7.5 ---" for n in range(400)]
    rows += ["1983 5 8.1* 7.5 58.8#", "1983 6 9.2 7.5 60.1# Provisional"]
    found = table("\n".join([*above, "yyyy mm x rain y", "  degC mm hours", *rows]), missing="---")
    np.testing.assert_equal(
        [own[-3:] for own in read(found)], [[39.9, 8.1, 9.2], [np.nan, 58.8, 60.1]]
    )
    assert found.row_count == 402 and any("footnote's sign" in own.message for own in found.notes)


def test_stars_are_part_of_a_label(table):
    found = table("x,y\n3*,1\n4*,2\n3,3\n")
    assert (found.labels("x").values, found.notes) == (("3", "3*", "4*"), ())


def test_a_frame_with_several_levels_of_names_is_read_back_from_its_workbook(table):
    names = pd.MultiIndex.from_product([["A", "B"], ["mean", "sd"]])
    index = pd.MultiIndex.from_tuples([(5, 1), (5, 2), (6, 1)], names=["x", "run"])
    pd.DataFrame(np.arange(12).reshape(3, 4), index, names).to_excel(file := io.BytesIO())
    assert read(table(file.getvalue()), ["x", "B mean"]) == [[5, 5, 6], [2, 6, 10]]


def test_a_table_of_labels_under_a_title_with_a_number_is_no_footnote(table):
    found = table("Sites of 2024 to date,\n\nsite,kind\nnorth side,dark red\nsouth,pale green\n")
    assert (found.names, found.row_count) == (("site", "kind"), 2)


def test_labels_with_spaces_and_numbers_are_one_column(table):
    assert table("age band\n10 to 19\n20 to 29\n85 and over\n").names == ("age band",)
