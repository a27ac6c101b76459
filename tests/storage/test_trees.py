"""Kernels are saved by their fields, and a wrong field is named."""

from dataclasses import dataclass

import pytest

from shapedsl.model.formulas import Formula, Number
from shapedsl.model.kernels import ScaledKernel
from shapedsl.storage import trees
from shapedsl.storage.entries import Damaged, Entry


@dataclass(frozen=True)
class Knotted:
    axes: tuple[int, ...]
    knots: tuple[tuple[Formula, ...], ...] | None
    tension: Formula | None
    degree: int = 3


def test_a_new_kind_of_kernel_needs_only_its_name(monkeypatch):
    monkeypatch.setitem(trees._KINDS, "knotted", Knotted)
    monkeypatch.setitem(trees._TAGS, Knotted, "knotted")
    written = ScaledKernel(Number(2.0), Knotted((1,), None, None))
    fitted = ScaledKernel(Number(2.0), Knotted((1,), ((Number(0.0), Number(0.5)),), Number(4.0)))
    part = {"type": "knotted", "axes": [1], "knots": [[0.0, 0.5]], "tension": 4.0, "degree": 3}
    tree = {"type": "scaled", "factor": 2.0, "kernel": part}
    assert trees.write_tree(fitted) == tree
    assert trees.read_kernel(Entry(tree), 2, written) == fitted
    assert trees.read_kernel(Entry(tree | {"kernel": part | {"degree": 2}}), 2, written) is None
    with pytest.raises(Damaged, match=r"`kernel.knots\[0\]\[1\]` is wrong: Expected `float`"):
        trees.read_kernel(Entry(tree | {"kernel": part | {"knots": [[0, "a"]]}}), 2, written)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"type": "spiky"}, "k.type` must be one of"),
        ({"axes": [0, 0]}, "k.axes` must name"),
        ({"axes": [2]}, r"k.axes\[0\]` must be a whole number from 0 to 1"),
        ({"bandwidth": None}, "k.bandwidth` is wrong"),
        ({"bandwidth": [1, 2]}, "k.bandwidth` must have 1 entries"),
        ({"bandwidth": [0]}, "k` is wrong: a bandwidth must be positive"),
        ({"nu": None}, "k.nu` is wrong"),
        ({"nu": 2}, "k.nu` must be a half-integer"),
        ({"type": "polynomial", "degree": 101}, "k.degree` must be a whole number"),
        ({"type": "sum", "parts": []}, "k.parts` is empty"),
        (
            {"type": "user", "name": "k", "settings": {}, "body": ["exp"]},
            "k.body` is not a formula",
        ),
    ],
)
def test_a_chosen_kernel_is_checked(change, cause):
    tree = {"type": "matern", "axes": [0], "bandwidth": [1.5], "nu": 2.5}
    with pytest.raises(Damaged, match=cause):
        trees.read_kernel(Entry(tree | change, "k"), 2, None)
