"""The words that give a statement its kind."""

from collections.abc import Sequence

from shapedsl.model.shape_words import SHAPE_WORDS

DECLARING_WORDS = ("data", "param", "set", "function", "kernel", "variable", "let")
# Each with the example that a syntax error shows.
STATEMENT_WORDS = {
    "data": 'data "table.csv"',
    "param": "param a = 0.5",
    "set": "set S = [0, 1]",
    "function": "function f(x) kernel gaussian(bandwidth = 1) trend linear",
    "kernel": "kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)",
    "variable": "variable b in [0, 5]",
    "let": "let total(x) = f(x) + g(x)",
    "fit": "fit y ~ f(x) loss absolute weight w ridge 1e-3",
    "interpolate": "interpolate y ~ f(x)",
    "ask": "ask ec50 = inverse(f, 50)",
    "minimize": "minimize norm(f)",
    "maximize": "maximize f(0) - norm(f)^2",
    "trajectory": "trajectory x(t), v(t) on [0, 1] control u(t)",
    "dynamics": "dynamics x' == v, v' == u",
    "extrapolate": "extrapolate linear",
}
# Those whose right side declares functions by use, and is what `predict` gives.
FITTING_WORDS = ("fit", "interpolate")
# These are names wherever a name makes sense.
UNRESERVED_WORDS = ("interpolate", "ask")
RESERVED_WORDS = STATEMENT_WORDS.keys() - set(UNRESERVED_WORDS)


def statement_word(texts: Sequence[str]) -> str | None:
    """The word that these tokens start with, unless it is a name there."""
    first, second = [*texts, "_"][:2]
    is_named = second[0] == "`" or (second.isidentifier() and second not in SHAPE_WORDS)
    is_marked = "~" in texts if first == "interpolate" else "=" in texts[2:3]
    return (
        first if first in (STATEMENT_WORDS if is_named or is_marked else RESERVED_WORDS) else None
    )
