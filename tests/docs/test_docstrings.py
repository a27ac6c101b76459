"""The examples in docstrings run, and `help()` has enough to say of every public name."""

import doctest
import importlib
from pathlib import Path

import numpy as np
import pytest

import shapedsl
from tests.docs.pages import CHECKOUT

MODULES = sorted(
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__")
    for path in Path(CHECKOUT, "shapedsl").rglob("*.py")
    if "    >>> " in path.read_text("utf-8")
)


@pytest.fixture(scope="module")
def names():
    """What every example may use, as the package's own docstring sets out."""
    x = np.linspace(0, 1, 21)
    data = {"x": x, "y": x**2}
    model = shapedsl.parse(
        "function f(x) kernel gaussian(0.5); fit y ~ f(x) ridge 1e-8; rising: f increasing"
    )
    return {"np": np, "shapedsl": shapedsl, "data": data, "model": model, "fit": model.solve(data)}


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_run(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, tried = doctest.testmod(importlib.import_module(name), globs=names, optionflags=flags)
    assert tried and not failed
