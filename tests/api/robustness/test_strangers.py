"""A model or a saved fit is data. Python written into one is never run."""

import contextlib
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import shapedsl
from shapedsl.storage.checksums import checksum
from tests.harness import solve

# Without spaces, so that it survives SymPy's splitting of names.
PYTHON = "__import__('os').mkdir('ran')"
X = np.linspace(0, 1, 8)
USER_KERNEL = """kernel k(a, b, s) = exp(-dist(a, b)^2 / s)
function f(x) kernel k(s = 1)
fit y ~ f(x) ridge 0.01
f increasing on [0, max(x)]"""


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not Path("ran").exists()


@pytest.mark.parametrize("place", ["exp(-dist(a, b)^2 / s)", "0.01", "max(x)", "f increasing"])
def test_python_in_a_model_is_refused(place):
    with pytest.raises(shapedsl.ModelError):
        solve(USER_KERNEL.replace(place, PYTHON), {"x": X, "y": X})


def test_python_as_a_param_is_refused():
    with pytest.raises(shapedsl.ShapeError):
        solve(f"param p = 1\n{USER_KERNEL}", {"x": X, "y": X}, params={"p": PYTHON})


def test_python_as_a_column_or_a_label_stays_text():
    text = USER_KERNEL.replace("(x)", f"(`{PYTHON}`)").replace(" ridge", " + factor(g) ridge")
    text = text.replace(f"function f(`{PYTHON}`)", "function f(x)")
    rows = {PYTHON: X, "g": [PYTHON, "b"] * 4, "y": X}
    solve(text, rows).save("a.fit")
    fit = shapedsl.load_fit("a.fit")
    assert fit.certificate.proved and fit.predict(rows) == pytest.approx(X, abs=0.1)


def test_python_in_any_text_of_a_saved_fit_is_not_run():
    solve(USER_KERNEL, {"x": X, "y": X}).save("a.fit")
    pieces, refused = Path("a.fit").read_text().split('"'), 0
    for place in range(1, len(pieces), 2):
        document = json.loads('"'.join([*pieces[:place], PYTHON, *pieces[place + 1 :]]))
        Path("b.fit").write_text(json.dumps(document | {"checksum": checksum(document)}))
        refused += 1
        with contextlib.suppress(shapedsl.ShapeError):
            fit = shapedsl.load_fit("b.fit")
            assert fit.predict({"x": X}).shape == X.shape and fit.summary()
            refused -= 1
    assert refused > len(pieces) / 4


@pytest.mark.skipif(not Path(os.devnull).is_char_device(), reason="needs a path for a device")
def test_a_device_is_not_read_as_a_table():
    with pytest.raises(shapedsl.DataError, match="it is a device"):
        solve(f'data "{os.devnull}"\nfit y ~ f(x)')


class Trap:
    def __reduce__(self):
        return Path.mkdir, (Path("ran"),)


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_pickle_is_not_unpickled(protocol):
    Path("trap.pkl").write_bytes(pickle.dumps(Trap(), protocol))
    for read in (shapedsl.load_fit, shapedsl.load, shapedsl.parse("f increasing").solve):
        with pytest.raises(shapedsl.ShapeError):
            read("trap.pkl")
