"""Models past a limit, each with the code that refuses it and its options."""

import numpy as np

_RNG = np.random.default_rng(0)
TABLE = {name: _RNG.uniform(size=200) for name in ["x", "y", *(f"x{i}" for i in range(13))]}


def _fit(count=0, kernel="gaussian(1)"):
    call = f"f({', '.join(f'x{i}' for i in range(count)) or 'x'})"
    return f"function {call} kernel {kernel}\nfit y ~ {call} ridge 1e-4\n"


_LETS = "".join(f"let a{i + 1}(x) = a{i}(x) + sin(a{i}(x))\n" for i in range(60))
_INDICES = "".join(f"variable {name}[{name}i in 1..1000]\n" for name in "abc")

CASES = {
    "characters": (_fit() + "f(0) <= 1\n" * 10**6, "E107", {}),
    "tokens": (f"{_fit()}f <= 2{'^2' * 99_000}", "E107", {}),
    "unclosed quotes": ("“a" * 99_000, "E103", {}),
    "nesting": (f"{_fit()}f <= {'(' * 1000}1{')' * 1000}", "E107", {}),
    "lets that double": (f"{_fit()}let a0(x) = x\n{_LETS}f <= a60", "E224", {}),
    "indices that multiply": (f"{_INDICES}a[ai] + b[bi] <= c[ci]", "E224", {}),
    "derivative order": (f"{_fit()}diff(f{', x' * 9}) >= 0", "E224", {}),
    "kernel": (
        f"kernel k(a, b) = {'tanh(1 + ' * 16}dot(a, b){')' * 16}\n{_fit(0, 'k')}",
        "E403",
        {},
    ),
    "exponents": (f"{_fit()}f <= 9^9^9", "E211", {}),
    "magnitude": (f"{_fit()}f <= 1e300", "E325", {}),
    "family": ("function q[i in 1..1000000000000](x)\nfit y ~ q[i](x)", "E224", {}),
    "functions": (
        "function q[i in 1..900](x) kernel gaussian; fit y ~ q[i](x); q[1] == q[2]",
        "E511",
        {},
    ),
    "bandwidths": (f"{_fit(0, 'gaussian(1e-5)')}f increasing", "E511", {}),
    "points": (f"{_fit(10)}f >= 0 on {{1, 2, 3, 4, 5, 6, 7}}^10", "E224", {}),
    "axes": (f"{_fit(13)}f increasing", "E511", {}),
    "cover": (f"{_fit(8)}f increasing", "E511", {}),
    "cells": (f"{_fit()}f increasing", "E511", {"cells": 10**12}),
    "polynomial": (f"{_fit(10, 'polynomial(30)')}f increasing", "E511", {}),
    "representers": (
        f"{_fit()}f increasing",
        "E511",
        {"cells": 20_000, "tightening": "ball", "basis": "representer"},
    ),
}
