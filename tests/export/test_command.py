"""`shapedsl export`, on a fit solved from simulated data."""

import json
import subprocess
import sys

import numpy as np
import pytest

import shapedsl
from shapedsl.cli import entry, fits
from tests.fits.handmade import handmade

ALONE = """
import json, sys
sys.modules.update(shapedsl=None, scipy=None, sympy=None, pandas=None)
sys.path.insert(0, ".")
import fitted
print(json.dumps(fitted.predict(x=[1, 4.5], kind=["a", "b"]).tolist()))
"""


def export(*arguments):
    fits.export(entry._parse(["export", *map(str, arguments)]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    rows = [
        f"{x},{'ab'[j % 2]},{np.sqrt(x) + j % 2 + random.normal(0, 0.1)}"
        for j, x in enumerate(np.linspace(0, 5, 24))
    ]
    (folder / "t.csv").write_text("\n".join(["x,kind,y", *rows]))
    (folder / "m.shape").write_text(
        'data "t.csv"\nfunction f(x) kernel gaussian(2)\n'
        "fit y ~ f(x) + factor(kind) ridge 1e-4\nf increasing"
    )
    shapedsl.load(folder / "m.shape").solve().save(folder / "m.fit")
    return folder / "m.fit"


def test_the_python_file_runs_without_shapedsl(saved, tmp_path, capsys):
    export(saved, "--to", "python", "--out", tmp_path / "fitted.py")
    assert "1,000 probe rows" in capsys.readouterr().err
    ran = subprocess.run([sys.executable, "-I", "-c", ALONE], cwd=tmp_path, capture_output=True)
    expected = shapedsl.load_fit(saved).predict({"x": [1, 4.5], "kind": ["a", "b"]})
    assert not ran.stderr
    np.testing.assert_allclose(json.loads(ran.stdout), expected, rtol=1e-12)


@pytest.mark.parametrize("runtime", [True, False])
def test_the_onnx_file_is_checked_and_written_whole(saved, tmp_path, capsys, monkeypatch, runtime):
    onnx = pytest.importorskip("onnx")
    if not runtime:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    export(saved, "--to", "onnx", "--out", tmp_path / "m.onnx")
    said = capsys.readouterr().err
    assert "probe rows" in said and "warning" not in said
    assert [given.name for given in onnx.load(tmp_path / "m.onnx").graph.input] == ["x", "kind"]


def test_without_a_compiler_the_c_file_is_written_unchecked(saved, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    export(saved, "--to", "c", "--out", tmp_path / "m.c")
    said = capsys.readouterr().err
    assert "W691" in said and "probe rows" not in said
    assert "SHAPEDSL(predict)" in (tmp_path / "m.c").read_text("utf-8")


@pytest.mark.parametrize("name", ["m.fit", "m.shape", "t.csv"])
def test_no_input_is_overwritten(saved, name):
    before = saved.with_name(name).read_bytes()
    with pytest.raises(shapedsl.DataError, match="E605"):
        export(saved, "--to", "python", "--out", saved.with_name(name))
    assert saved.with_name(name).read_bytes() == before


def test_a_refusal_leaves_an_earlier_file(saved, tmp_path, monkeypatch):
    (out := tmp_path / "m.onnx").write_text("earlier")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(shapedsl.ModelError, match=r"\.\[onnx\]"):
        export(saved, "--to", "onnx", "--out", out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_model_with_nothing_to_predict_is_refused(tmp_path):
    handmade("variable b\nminimize b^2", {}).save(tmp_path / "b.fit")
    with pytest.raises(shapedsl.ModelError, match="nothing to export"):
        export(tmp_path / "b.fit", "--to", "c", "--out", tmp_path / "b.c")
