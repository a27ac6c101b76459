"""The kinds of fit that are kept as files, in kept/versionN, with what they predicted when saved.

`python -m tests.storage.keeping` adds the files that the current format version lacks. A file of a
released version is never written again.
"""

import json
from pathlib import Path

import numpy as np

from shapedsl.storage.loading import VERSION
from tests.harness import solve

FOLDER = Path(__file__).with_name("kept")
# The last two rows lie outside the data.
NEW_ROWS = {
    "x": [0.15, 0.5, 0.95, -0.5, 1.75],
    "z": [0.8, 0.1, 0.45, 0.3, 0.6],
    "kind": ["b", "a", "ç", "a", "b"],
    "size": [1, 2, 2, 1, 1],
}
MODELS = {
    "family": """param lam = 0.01
function q[tau in {0.25, 0.75}](x) kernel gaussian(0.6) trend linear coupling [[1, 0.5], [0.5, 1]]
fit y ~ q[tau](x) loss pinball(tau) ridge lam
q noncrossing
q increasing on [0, max(x)]""",
    "factors": """function g[k in kind](x) kernel polynomial(2)
fit y ~ g[kind](x) + factor(size, increasing) + linear(z) ridge 0.01
g increasing
predicted <= 2 on rows""",
    "poisson": """function f(x) kernel gaussian(0.6)
fit n ~ f(x) + factor(kind) + log(size) loss poisson ridge 0.1
f concave within 0.5""",
    "logistic": """function f(x) kernel laplace(1)
fit answer ~ f(x) loss logistic weight size ridge 0.05
f(0) <= f(1)""",
    "density": """function p(x) kernel periodic(2, 1)
fit density p(x) on [0, 1] ridge 0.01
p decreasing on [0.5, 1]""",
    "two_arguments": """function f(x, z) kernel gaussian((2, 3))
fit y ~ f(x, z) ridge 0.01
f increasing in x on [0, 1]^2 where x + z <= 1.5""",
    "kernels": """kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)
function f(x, z) kernel 2 * cauchy(s = 2, of = x) * matern(2.5, 3, of = z) + linear trend none
variable b in [0, 5]
fit y ~ f(x, z) + b loss huber(0.1) ridge 0.01
f(0, 0) == 0""",
    "extrapolation": """fit y ~ f(x)
f increasing and convex
extrapolate linear""",
    "beyond": """function q[tau in {0.25, 0.75}](x) kernel gaussian(1) trend linear
fit y ~ q[tau](x) loss pinball(tau) ridge 0.01
q noncrossing; q increasing; -0.2 <= q <= 1.5""",
    "held": """function f(x, z) kernel gaussian(1, of = x) * periodic(1, 2, of = z)
fit y ~ f(x, z) ridge 0.01
f >= -1""",
    "trajectory": """trajectory p(t), v(t) on [0, 1] control u(t)
dynamics p' == v, v' == u - 1
minimize 0.5 * integral(u^2, [0, 1])
p(0) == 0; v(0) == 1; p(1) == 0; v(1) == -1
p <= 0.2""",
    "identity": """function p[i in 1..2](x) kernel matern(2.5, 1)
fit y ~ p[1](x) ridge 0.01
p[1] + p[2] == 1
extrapolate constant""",
    "integer": """function f(x) kernel gaussian(1)
variable k integer in [0, 9]
fit n ~ f(x) ridge 0.01
f(1) == k""",
    "matrix": """function f(x, z) kernel gaussian(2)
fit y ~ f(x, z) ridge 0.01
f convex on ball((0.5, 0.5), 0.5)""",
    "gamma": """param lam in {0.01, 0.1}
function f(u) kernel gaussian(1)
fit size ~ f(log(x + 1)) loss gamma ridge lam
integral(f, [0, 0.5]) >= 0.1; norm(f) <= 3""",
    "tweedie": """function f(x) kernel matern(1.5, 1)
fit n ~ f(x) + linear(z) loss tweedie(1.5) ridge 0.1
f increasing penalty 10""",
    "spline": """function q[tau in {0.25, 0.75}](x) kernel spline(2, [0.1, 0.5, 0.5, 0.9])
fit y ~ q[tau](x) loss pinball(tau)
q noncrossing; q increasing; q <= 1.5""",
    "spline_surface": """function f(x, z) kernel spline(2, ([0, 0.01, 1], [0, 1]), prior = (
    term(order = (2, 0), warp = ([0, 0.1], []), roughness = ([1, 4], [])) + 2 * term(order = 1)))
fit y ~ f(x, z) ridge 0.01
f convex""",
    "interpolation": """function f(x) kernel spline
interpolate n ~ f(x)
f increasing""",
    "wide": """function f(x, z, size, kind) interactions 1
fit y ~ f(x, z, size, kind)
f increasing in x; predicted <= 2""",
    "random": """fit n ~ g(x) + linear(z) + random(kind) + random(kind) * x loss negbin missing keep
g increasing""",
    "sum": """fit y ~ g(x) + h(x, z) + k(x, size)
predicted increasing in x""",
    "answers": """fit y ~ f(log(x + 1)) + factor(kind)
f increasing
ask half = inverse(f, 0.3); ask peak = argmax(f); ask level = predicted(0.5)""",
    "groups": """fit size ~ sum(z * f(x) where x > 0.1 by size) ridge 0.1
f increasing; sum(f(x) by kind) <= 3 on rows where size == 1""",
    "windows": """fit y ~ integral(f(t), [x, x + z]) ridge 0.01
mean(f(x) where kind == "a") <= mean(f(x) where kind != "a")""",
    "censored": """fit [y - 0.02 * size, y] ~ f(x)
f increasing""",
    "hazard": """fit hazard(x, answer == "yes") ~ h(x) + linear(z)
h increasing""",
    "logconcave": """fit density p(x) on [-1, 2]
p logconcave""",
    "bounded_control": """trajectory p(t), v(t) on [0, 1] control u(t)
dynamics p' == v, v' == u
minimize integral(u^2)
p(0) == 0; v(0) == 0; p(1) == 1; v(1) == 0
-5 <= u <= 5""",
    "turn": """fit y ~ f(x)
f convex then concave at bend""",
    "dates": """function q[k in batch](day) kernel gaussian(60)
fit y ~ q[batch](day) + linear(x * (day - 2024-01-01)) + factor(shift) ridge 0.01
q increasing""",
    "no_data": """function f(x) kernel gaussian(0.5) trend none
minimize norm(f)
f(0) == 0; f(1) == 1; f increasing on [0, 1]""",
}
# A trajectory reads no table, and has values only on its interval.
NEW_TIMES = {"t": [0, 0.15, 0.5, 0.95, 1]}
NEW_DATES = {
    "day": ["2024-01-20", "2024-03-05 06:00", "2024-04-01"],
    "batch": ["2023-11-01", "2023-12-01", "2023-11-01"],
    "shift": ["2023-10-02 08:00", "2023-10-02 08:00", "2023-10-02 16:00"],
    "x": [0.15, 0.5, 0.95],
}


def training_rows():
    x, row = np.linspace(0, 1, 12), np.arange(12)
    return {
        "x": x,
        "z": (7 * x) % 1,
        "kind": ["a", "b", "ç"] * 4,
        "size": 1 + row % 2,
        "n": row // 3,
        "answer": np.where(np.isin(row, [3, 6, 8, 9, 11]), "yes", "no"),
        "y": x**2 + np.sin(40 * x) / 10,
    }


def dated_rows():
    rows, row = training_rows(), np.arange(12)
    return {
        "day": np.datetime64("2024-01-01") + 10 * row,
        "batch": ["2023-11-01", "2023-12-01"] * 6,
        "shift": ["2023-10-02 08:00", "2023-10-02 08:00", "2023-10-02 16:00"] * 4,
        "x": rows["z"],
        "y": np.sin(row / 2.5),
    }


def add_missing_files():
    (folder := FOLDER / f"version{VERSION}").mkdir(parents=True, exist_ok=True)
    for name, text in MODELS.items():
        if not (path := folder / f"{name}.fit").exists():
            data, rows = (None, NEW_TIMES) if "dynamics" in text else (training_rows(), NEW_ROWS)
            if name == "dates":
                data, rows = dated_rows(), NEW_DATES
            fit = solve(text, data)
            fit.save(path)
            expected = {"rows": rows, "predictions": fit.predict(rows).tolist()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    add_missing_files()
