"""Each suggestion of a reading error, followed to the clean file's result."""

import gzip
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest

import shapedsl
from shapedsl import DataError
from shapedsl.cli import main
from shapedsl.tables import open_table
from shapedsl.tables.advice import settings_in
from tests.tables.forms import LABELLED, ROWS, SEMICOLONS, SPACED, X, Y, as_bytes, text, workbook
from tests.tables.test_layouts import HALF_CONVERTED

nan = np.nan
GAPS = text(below=["..,7", "8,x", "?,-"])
WITH_GAPS = [[*X, nan, 8, nan], [*Y, 7, nan, nan]]
# The file, which of the options in its advice to take, and the columns that this gives.
BY_OPTION = {
    "markers": (GAPS, 0, WITH_GAPS),
    "an error value": ("x,y\n1,2\n2,#DIV/0!\n", 0, [[1, 2], [2, nan]]),
    "a first row that is no data": ("x,y\n1,n=2\n1,2\n3,4\n", 0, [[1, 3], [2, 4]]),
    "a short second line": (text("{n} {x} {y}", "n x y\nto check"), -1, [X, Y]),
    "metadata under the names": (text(header="x,y\nCode,D7\nKind,\nUnit,%\nBy,us"), -1, [X, Y]),
    "names on the first line": (text(header="x,y\nm,kg"), 1, [X, Y]),
    "names on the second line": (text(header="a,b\nx,y"), 0, [X, Y]),
    "a short last row": (text(below=["17"]), 0, [X, Y]),
    "a second table": (text(below=["", "a,b", *["1,2"] * 30]), -1, [X, Y]),
    "a last row with odd quotes": (text(below=['"1"2,3']), 0, [X, Y]),
    "a total": (text(**LABELLED, below=["Total,1,2"]), 0, [X, Y]),
    "a total that is data": (text(**LABELLED, below=["Total,1,2"]), 1, [[*X, 1], [*Y, 2]]),
    "a decimal point": ("x;y\n1.234;1\n", 0, [[1.234], [1]]),
    "a decimal comma": ("x;y\n1.234;1\n", 1, [[1234], [1]]),
    "the day first": ("x,y\n02/01/1970,1\n", 0, [[1], [1]]),
    "the month first": ("x,y\n02/01/1970,1\n", 1, [[31], [1]]),
    "a year after its month": ("x,y\nJan-24,1\nJan-25,2\n", 0, [[19723, 20089], [1, 2]]),
    "a year before its month": ("x,y\n24-Jan,1\n", 0, [[19723], [1]]),
    "stored dates": (workbook(a=HALF_CONVERTED), 0, [[19724, 19766], [1, 2]]),
    "a sheet": (workbook(a=ROWS, b=[[1, 2]] * 3), 0, [X, Y]),
    "an encoding": (text("{x},{y},、", "x,y,n").encode("shift-jis"), 0, [X, Y]),
}
# The file, words of its advice, and the edit that they ask for.
BY_EDIT = [
    (text().replace("-1250.5", "-1,250.5"), "quote it", ("-1,250.5", '"-1,250.5"')),
    (text("{x},{y},", "x,y,z").replace("2.25,", "2.25"), "empty cell", ("2.25", "2.25,")),
    (text().replace("400", "x,y\n400"), "remove it", ("\nx,y", "")),
    (text('{x},{y},"5" wide"', "x,y,z"), 'written ""', ('5" w', '5"" w')),
    (text("{x},{y},0", "x,y,x"), "rename one", ("y,x", "y,z")),
    (text().replace("4.125", "4.125 kg"), "plain number", (" kg", "")),
    (
        text().replace("4.125", '"4,125"').replace("2.25", '"2,25"'),
        "in one way",
        ('"(.),(.*)"', r"\1.\2"),
    ),
    (text().replace("4.125", "412.5%"), "in one way", ("412.5%", "4.125")),
    (text().replace("4.125", "inf"), "finite number", ("inf", "4.125")),
    (text().replace("400.0", "1971-02-30"), "as in 2024-01-31", ("1971-02-30", "400")),
    (text().replace("400.0", "400:00").replace("400:", "40:"), "a number first", ("40:00", "400")),
    (text().replace("400.0", "Feb-5"), "with its year", ("Feb-5", "400")),
]


def read(table):
    return [list(values) for values in table.numbers("xy").values()]


def advice_for(make, *args, **options):
    with pytest.raises(DataError) as caught:
        read(make(*args, **options))
    return caught.value.diagnostics[0].suggestion


def options_in(advice):
    def value(written):
        return float(written) if re.fullmatch(r"-?\d+", written) else written

    found = map(settings_in, re.findall(r"`(\w+ = [^`]+)`", advice))
    return [{name: [*map(value, values)] for name, values in own.items()} for own in found]


@pytest.mark.parametrize("form", BY_OPTION)
def test_the_option_that_is_suggested_settles_the_file(table, form):
    content, choice, expected = BY_OPTION[form]
    options = options_in(advice_for(table, content))[choice]
    np.testing.assert_equal(read(table(content, **options)), expected)


@pytest.mark.parametrize(("content", "words", "edit"), BY_EDIT, ids=[own[1] for own in BY_EDIT])
def test_the_edit_that_is_suggested_mends_the_file(table, content, words, edit):
    assert words in advice_for(table, content)
    assert read(table(re.sub(*edit, content))) == [X, Y]


def test_a_line_of_counting_numbers_is_names_or_data_as_advised(table):
    as_names, as_data = options_in(advice_for(table, content := "0,1\n2.5,3.5\n"))
    assert list(table(content, **as_names).numbers("1")["1"]) == [3.5]
    assert list(table(content, **as_data).numbers(["column2"])["column2"]) == [1, 3.5]


@pytest.mark.parametrize(
    ("form", "choice", "expected"),
    [
        (text(below=["", "Source: a survey"]), 0, [X, Y]),
        (text(**LABELLED, below=["Note: lost,,"]), 1, [[*X, nan], [*Y, nan]]),
        (text("{x} {y}", "# x y\n# a b"), 1, [X, Y]),
    ],
)
def test_the_option_that_a_warning_suggests_silences_it(table, form, choice, expected):
    (first := table(form)).numbers(first.names[-1:])
    again = table(form, **options_in(first.notes[0].suggestion)[choice])
    np.testing.assert_equal((read(again), again.notes), (expected, ()))


def test_advice_on_markers_keeps_those_that_were_given(table):
    options = options_in(advice_for(table, GAPS, missing=["x", -999.0]))[0]
    assert options == {"missing": ["x", -999, "..", "?", "-"]}


def test_a_misjudged_layout_is_settled_by_its_options(table):
    content = text("{x}:{y}:a", "x:y:z,w")
    with pytest.raises(DataError, match="`separator`"):
        list(table(content).rows())
    assert read(table(content, separator=":")) == [X, Y]


def test_a_lazy_frame_is_read_once_collected():
    lazy = pl.LazyFrame({"x": X, "y": Y})
    assert ".collect()" in advice_for(open_table, lazy)
    assert read(open_table(lazy.collect())) == [X, Y]


def test_labels_and_limits_fit_as_advised():
    frame = pd.DataFrame({"x": ["a", "b"] * 3, "y": Y})
    assert "factor(column)" in advice_for(open_table, frame)
    fit = shapedsl.parse("fit y ~ factor(x)").solve(frame)
    assert fit.predict({"x": ["a"]})[0] == pytest.approx(np.mean(Y[::2]))
    assert "fit [lo, hi]" in advice_for(open_table, {"x": X, "y": ["<2", *Y[1:]]})
    ends = {"lo": [None, *Y[1:]], "hi": [2, *Y[1:]], "x": X}
    assert shapedsl.parse("fit [lo, hi] ~ linear(x)").solve(ends).dropped_rows == 0


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    fit = shapedsl.parse("fit y ~ linear(x)").solve({"x": [0, 1, 2], "y": [1, 3, 5]})
    fit.save(path := tmp_path_factory.mktemp("line") / "line.fit")
    return fit, path


NEW_FILES = {
    "markers": ('x,n\n1,a\n..,b\n"a, b",c\n2,d\n', [3, nan, nan, 5]),
    "a header and a skip": (text(**SPACED).replace("x y", "x y\nm kg"), 2 * np.array(X) + 1),
    "a decimal mark": (text(**SEMICOLONS).split("\n")[0] + "\n1,500;1\n", [4]),
}


@pytest.mark.parametrize("form", NEW_FILES)
def test_the_advice_of_predict_is_a_call_in_python_and_flags_in_a_shell(
    line, form, tmp_path, capsys
):
    (fit, saved), (content, expected) = line, NEW_FILES[form]
    (path := tmp_path / "new.csv").write_bytes(as_bytes(content))
    pick = 0 if form == "markers" else -1
    call = re.findall(r"`(shapedsl\.table.*?)`", advice_for(fit.predict, path))[pick]
    found = fit.predict(eval(call, {"shapedsl": shapedsl, "data": path}))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    command = ["predict", str(saved), "--data", str(path)]
    assert main(command) == 2
    flags = re.findall(r"`(--option.*?)`", " ".join(capsys.readouterr().err.split()))[pick]
    assert main(command + shlex.split(flags)) == 0
    cells = [row.rpartition(",")[2] for row in capsys.readouterr().out.splitlines()[1:]]
    np.testing.assert_allclose([float(cell or "nan") for cell in cells], expected, rtol=1e-6)


@pytest.mark.parametrize("opening", ['data "{path}"', "data"])
def test_a_model_lists_its_markers(tmp_path, opening):
    (path := tmp_path / "t.csv").write_text("x,y\n0,1\n1,3\n2,5\n3,..\n4,x\n5,-9\n6,1900-01-01\n")
    model = (
        f'{opening.format(path=path)} (missing = ["..", "x", -9, 1900-01-01]); fit y ~ linear(x)'
    )
    with pytest.warns(shapedsl.ShapeWarning, match="dropped 4 of 7"):
        fit = shapedsl.parse(model).solve(path)
    given = shapedsl.table({"x": [9, "..", "?"]}, missing="?")
    np.testing.assert_allclose(fit.predict(given), [19, nan, nan], rtol=1e-6)


def test_the_builder_and_init_write_lists_of_markers(tmp_path, capsys):
    (model := shapedsl.Model()).data(missing=["..", -9])
    assert str(model).strip() == 'data (missing = ["..", -9])'
    (path := tmp_path / "t.csv").write_text(text(below=["..,1", "1,x"]))
    assert main(["init", str(path), "--option", "missing=..", "--option", "missing=x"]) == 0
    assert '(missing = ["..", "x"])' in capsys.readouterr().out


def test_no_footer_is_suggested_where_many_rows_follow(table):
    assert "footer" not in advice_for(table, text(below=["", "7,ND", *["8,9"] * 20]))


@pytest.mark.parametrize("markers", [np.array([-9, -8]), range(-9, -7), pd.Series([-9.0, -8.0])])
def test_markers_may_come_in_any_list(markers):
    found = open_table(shapedsl.table({"x": [-9, -8, 1]}, missing=markers)).numbers("x")["x"]
    np.testing.assert_equal(found, [nan, nan, 1])


def test_options_take_python_s_own_values_and_refuse_others(tmp_path):
    (path := tmp_path / "t.csv").write_text(text(header=None))
    given = open_table(shapedsl.table(path, header=["x", "y"], epoch=pd.Timestamp("1970-01-03")))
    assert (read(given), given.epoch) == ([X, Y], 2)
    with pytest.raises(shapedsl.ModelError, match="not a dict"):
        shapedsl.table(path, missing={"y": -999})


@pytest.mark.parametrize(
    ("given", "words", "mended"),
    [
        (gzip.compress(text().encode()), "unpack it", text()),
        ("x,y\n2020 Q1,1\n1970 JAN,2\n", "one kind of period", "x,y\n1970 JAN,2\n"),
        ("x,y\n1,1\n-,2\n", "write 0", "x,y\n0,2\n"),
        (text(header="x,yy"), "`yy`", text()),
        ("", "a line of names", text()),
    ],
    ids=["compressed", "periods", "dash", "name", "empty"],
)
def test_a_file_that_is_saved_again_as_advised_is_read(table, given, words, mended):
    assert words in advice_for(table, given)
    assert read(table(mended)) == ([X, Y] if mended == text() else [[0], [2]])


@pytest.mark.parametrize(
    ("column", "words", "mend"),
    [
        (np.array(X) + 0j, "real part", np.real),
        (dict(enumerate(X)), "a list or an array", lambda own: [*own.values()]),
        (np.array([X, X]).T, "one value per row", lambda own: own[:, 0]),
    ],
)
def test_a_column_that_is_converted_as_advised_is_read(column, words, mend):
    assert words in advice_for(open_table, {"x": column, "y": Y})
    assert read(open_table({"x": mend(column), "y": Y})) == [X, Y]
