"""Finding a saved fit's training rows again, and `predict --interval`."""

import csv
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapedsl
from shapedsl import DataError, load_fit
from shapedsl.cli import main
from shapedsl.records import with_training, with_training_if_found
from shapedsl.storage.checksums import checksum

X = np.linspace(0, 1, 30)
Y = X**2 + 0.1 * np.random.default_rng(0).standard_normal(30)
FEW = {"level": 0.8, "draws": 9}
PREDICT = ["predict", "study/fits/a.fit", "--data", "new.csv"]


def write(path, y=Y):
    rows = (f"{a!r},{b!r},note" for a, b in zip(X.tolist(), y.tolist(), strict=True))
    Path(path).write_text("\n".join(["x,y,unused", *rows, "0.5,,dropped"]) + "\n")


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study/fits").mkdir(parents=True)
    Path("new.csv").write_text("x,name\n0.3,a\n,b\n")
    write("study/rows.csv")
    model = shapedsl.parse("function f(x) kernel gaussian; fit y ~ f(x); f increasing")
    with pytest.warns(shapedsl.ShapeWarning, match="dropped 1"):
        fit = model.solve("study/rows.csv")
    fit.save("study/fits/a.fit")
    return fit


def point_at(path):
    document = json.loads(Path("study/fits/a.fit").read_text())
    document["tables"]["data"]["path"] = path
    del document["checksum"]
    Path("study/fits/a.fit").write_text(json.dumps(document | {"checksum": checksum(document)}))


def test_a_moved_folder_gives_the_same_intervals(fit):
    expected = fit.intervals({"x": X}, **FEW)
    assert_allclose(pickle.loads(pickle.dumps(fit)).intervals({"x": X}, **FEW), expected, atol=1e-7)
    Path("study").rename("moved")
    saved = json.loads(Path("moved/fits/a.fit").read_text())
    assert saved["tables"]["data"]["path"] == "../rows.csv"
    assert_allclose(load_fit("moved/fits/a.fit").intervals({"x": X}, **FEW), expected, atol=1e-7)


def test_the_same_rows_match_from_memory_even_if_parsed_less_exactly(fit):
    Path("study/rows.csv").unlink()
    record = load_fit("study/fits/a.fit")._record
    assert with_training_if_found(record) is None
    found = with_training(record, {"y": np.nextafter(Y, 9), "x": X}).problem.columns
    assert_array_equal(next(v for column, v in found.items() if column.name == "x"), X)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"x": X, "y": Y + 1e-8 * (X == 1)}, "a value differs"),
        ({"x": X[1:], "y": Y[1:]}, "29 complete rows, and the fit used 30"),
    ],
)
def test_other_rows_are_refused(fit, rows, cause):
    with pytest.raises(DataError, match=f"E631.*{cause}"):
        fit.intervals({"x": X}, training=rows)


@pytest.mark.parametrize("text", ["private,words\n1,2\n", "x,y\n1,private\n", "x,y\n1,2\n"])
def test_what_is_at_the_saved_path_is_never_shown(fit, text):
    Path("study/rows.csv").write_text(text)
    with pytest.raises(DataError, match=r"E630.*no longer holds them") as caught:
        load_fit("study/fits/a.fit").intervals({"x": X})
    assert "private" not in str(caught.value) and caught.value.__context__ is None


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_at_the_saved_path_is_not_opened(fit):
    os.mkfifo("study/fits/pipe")
    point_at("pipe")
    assert with_training_if_found(load_fit("study/fits/a.fit")._record) is None


@pytest.mark.parametrize("path", ["/rows.csv", "C:/rows.csv", "a\0b", 3])
def test_only_a_relative_path_loads(fit, path):
    point_at(path)
    with pytest.raises(DataError, match=r"E603.*tables\.data\.path"):
        load_fit("study/fits/a.fit")


def test_the_command_adds_the_bounds(fit, capsys):
    assert main([*PREDICT, "--interval", "0.8", "--draws", "9"]) == 0
    header, first, second = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["x", "name", "predicted_y", "lower_y", "upper_y"]
    expected = np.ravel(fit.intervals({"x": [0.3]}, **FEW))
    assert_allclose([*map(float, first[3:])], expected, atol=1e-7)
    assert second[2:] == ["", "", ""]


def test_the_command_asks_for_rows_that_have_gone(fit, capsys):
    Path("study/rows.csv").rename("kept.csv")
    assert main([*PREDICT, "--interval"]) == 2
    assert "--training PATH" in capsys.readouterr().err
    assert main([*PREDICT, "--interval", "0.5", "--draws", "3", "--training", "kept.csv"]) == 0


def test_the_command_refuses_stray_flags_and_keeps_the_training_file(fit, capsys):
    assert main([*PREDICT, "--draws", "50"]) == 2
    assert "--draws needs --interval" in capsys.readouterr().err
    assert main([*PREDICT, "--interval", "--out", "study/rows.csv"]) == 2
    assert "E605" in capsys.readouterr().err
