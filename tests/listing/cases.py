"""Small models whose optima are known in closed form, at least one for each kind of cone."""

import math
from functools import cache
from typing import NamedTuple

import pytest

import shapedsl

POINTS = {"x": [0.0, 1, 2, 3], "y": [4.0, 3, 2, 1]}
RISING = "function f(x) kernel linear\nf increasing on [0, 3]\nfit y ~ f(x) ridge 1e-3"


class Case(NamedTuple):
    text: str
    optimum: float
    cone: str


CASES = {
    "linear": Case("variable a in [0, 4]; variable b in [1, 9]\nminimize 7 - a + 2*b", 5, "L+"),
    "maximum": Case("variable a in [0, 4]\nmaximize 1e5 * a - 3", 399_997, "L+"),
    # The least norm with f(0) = 2 is 2/√k(0, 0).
    "norm": Case(
        "function f(x) kernel gaussian(bandwidth = 1) trend none\n"
        "minimize norm(f)\nf(0) >= 2\nf >= -1 on [0, 2]",
        2,
        "Q",
    ),
    # The best rising line through falling points is their mean, or for |r| a median.
    "squares": Case(RISING, 1.25, "QR"),
    "spline": Case(RISING.replace("linear", "spline(2, [0, 1, 3])"), 1.25, "L+"),
    # The natural spline through (0, 0), (1, 1) and (2, 0) is 1.5x − x³/2, with ∫f″² = 6.
    "interpolating spline": Case(
        "function f(x) kernel spline(3, [0, 1, 2])\nminimize integral(d2f^2, [0, 2])\n"
        "f(0) == 0; f(1) == 1; f(2) == 0; f concave on [0, 2]",
        6,
        "QR",
    ),
    "absolute": Case(f"{RISING} loss absolute", 1, "L+"),
    "huber": Case(f"{RISING} loss huber(1)", (0.125 + 1) / 2, "QR"),
    "exp": Case("variable a\nminimize exp(a) - 3*a", 3 - 3 * math.log(3), "EXP"),
    "log": Case("variable a in [0.1, 9]\nmaximize log(a) - a/2", math.log(2) - 1, "EXP"),
    # a³ − 12a is least at 2, and b/4 − b^¼ at 1.
    "powers": Case(
        "variable a in [0, 9]; variable b in [0, 9]\nminimize abs(a)^3 - 12*a + b/4 - b^0.25",
        -16.75,
        "POW",
    ),
    # The least eigenvalue is a − √2.
    "semidefinite": Case(
        "variable a\nminimize a\n[[a, 1, 0], [1, a, 1], [0, 1, a]] >> 0", math.sqrt(2), "PSD"
    ),
    # By Schur complements, a ≥ 1² + 2²/4 + 3²/9 and b ≥ 5² + a².
    "semidefinite of two sizes": Case(
        "variable a; variable b in [0, 99]\nminimize b + (a - 1)^2\n"
        "[[a, 1, 2, 3], [1, 1, 0, 0], [2, 0, 4, 0], [3, 0, 0, 9]] >> 0\n"
        "[[1, 0, 5], [0, 1, a], [5, a, b]] >> 0",
        38,
        "PSD",
    ),
    "integer": Case(
        "variable a in [0, 0.5]; variable n integer in [0, 9]\nmaximize a + 3*n\n2*n + a <= 7.75",
        9.5,
        "L+",
    ),
    "integer equality": Case(
        "variable a in [0, 1]; variable n integer in [0, 9]\nminimize a\nn + a == 2.25", 0.25, "L="
    ),
    "integer squares": Case("variable n integer in [0, 9]\nminimize (n - 2.3)^2", 0.09, "QR"),
    "all pinned": Case("variable a\nminimize 2*a\na == 3", 6, "L="),
}


@cache
def compiled(name):
    if name == "integer squares":
        pytest.importorskip("pyscipopt", reason="SCIP is not installed")
    text = CASES[name].text
    return shapedsl.parse(text).compile(POINTS if "fit" in text else None)
