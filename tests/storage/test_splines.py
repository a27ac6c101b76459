"""A saved spline is the one that its model allows, or the file is refused with the cause."""

import json
from functools import reduce
from operator import getitem

import pytest

from shapedsl import DataError, load_fit
from shapedsl.storage.checksums import checksum
from tests.storage.keeping import FOLDER

KERNEL = ("bases", 0, "kernel")
TERM = (*KERNEL, "prior", 0)
NOT_WRITTEN = "is not the kernel that the model gives"


def test_the_fitted_knots_reach_beyond_the_written_ones():
    fit = load_fit(FOLDER / "version3" / "spline.fit")
    assert fit.hyperparameters["q"]["knots"] == [0, 0.1, 0.5, 0.5, 0.9, 1]
    assert fit.hyperparameters["q"]["degree"] == 2 and fit.verify().proved


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("spline", ("functions", "q", "members", 0, "coefficients"), [1, 2], "must have 7 entries"),
        ("spline", ("bases", 0, "centres"), [[0.5]], "must have 0 entries"),
        ("spline", (*KERNEL, "degree"), 3, NOT_WRITTEN),
        ("spline", (*KERNEL, "knots"), [[0, 0.1, 0.5, 0.6, 0.9, 1]], NOT_WRITTEN),
        ("spline", (*KERNEL, "knots"), [[-1, 0, 0.1, 0.5, 0.5, 0.9]], NOT_WRITTEN),
        ("interpolation", (*KERNEL, "degree"), 10**6, "from 1 to 9"),
        ("interpolation", (*KERNEL, "degree"), None, "from 1 to 9"),
        ("interpolation", (*KERNEL, "knots"), [[0]], "two ends"),
        ("interpolation", (*KERNEL, "knots"), [], "must have 1 entries"),
        ("interpolation", (*KERNEL, "knots"), [[0, 2, 1]], "knots must rise"),
        ("interpolation", (*KERNEL, "knots"), [[0, 0, 1]], "given 2 times"),
        ("interpolation", (*KERNEL, "knots"), [[0, "a"]], "knots"),
        ("interpolation", (*KERNEL, "knots"), [[*range(3000)]], "the limit is 2,502"),
        ("interpolation", (*KERNEL, "prior"), [], "is empty"),
        ("interpolation", (*TERM, "orders"), [7], "from 0 to 3"),
        ("interpolation", (*TERM, "multiple"), -1, "positive"),
        ("interpolation", (*TERM, "warps"), [[1]], "a scale for each"),
        ("interpolation", (*TERM, "roughness"), [], "must have 1 entries"),
        ("spline_surface", (*KERNEL, "axes"), [1, 0], "all of a function's arguments"),
        ("spline_surface", (*TERM, "multiple"), 5, NOT_WRITTEN),
    ],
)
def test_a_damaged_spline_is_refused(name, place, value, cause, tmp_path):
    document = json.loads((FOLDER / "version3" / f"{name}.fit").read_bytes())
    reduce(getitem, place[:-1], document)[place[-1]] = value
    with pytest.raises(DataError, match=f"E603.*{cause}"):
        load(document, tmp_path)


def test_a_huge_spline_and_one_in_a_sum_are_refused(tmp_path):
    document = json.loads((FOLDER / "version3" / "spline_surface.fit").read_bytes())
    document["model"]["text"] = "function f(x, z) kernel spline\nfit y ~ f(x, z) ridge 0.01"
    spline = document["bases"][0]["kernel"]
    spline["knots"] = [[*range(2000)]] * 2
    with pytest.raises(DataError, match=r"E603.*4,004,001 coefficients"):
        load(document, tmp_path)
    document["bases"][0]["kernel"] = {"type": "sum", "parts": [spline, spline]}
    with pytest.raises(DataError, match=r"E603.*stands alone"):
        load(document, tmp_path)


def load(document, folder):
    (path := folder / "bad.fit").write_text(json.dumps(document | {"checksum": checksum(document)}))
    return load_fit(path)
