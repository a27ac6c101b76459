"""Models with a way to simulate their data, and the truth at the rows where they are scored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from contest.cases import EVEN
from scipy.special import expit
from scipy.stats import norm

ROWS, NOISE, SCORED = 200, 0.1, 49
SHARES = np.linspace(0.02, 0.98, SCORED)


class Case(NamedTuple):
    """`inputs` makes the columns of a table, and `response` its y. `truth` is what is predicted."""

    model: str
    truth: Callable
    inputs: Callable
    response: Callable
    scored: dict
    cluster: str | None = None


def curve(shape, truth, response=None, inputs=None, scored=SHARES, loss=""):
    response = response or (lambda x, rng: truth(x) + NOISE * rng.standard_normal(len(x)))
    inputs = inputs or (lambda rng: rng.uniform(size=ROWS))
    return Case(
        f"fit y ~ f(x) {loss}; f {shape}",
        lambda rows: truth(rows["x"]),
        lambda rng: {"x": inputs(rng)},
        lambda rows, rng: response(rows["x"], rng),
        {"x": scored},
    )


def spread(x):
    return NOISE * (0.5 + x)


def chance(x):
    return expit(5 * np.sqrt(x) - 3)


def rate(x):
    return 1 + 8 * x**2


def saturation(x):
    return x / (8 + x)


def wide_inputs(rng, count=1000):
    numbers = {name: rng.uniform(size=count) for name in "acd"}
    return numbers | {"b": rng.lognormal(size=count), "kind": rng.choice([*"pqrs"], count)}


def wide_truth(rows):
    curves = np.sqrt(rows["a"]) + 1 / (1 + rows["b"]) + np.sin(5 * rows["c"]) / 3
    return curves + 0.3 * (rows["kind"] == "q") + 0.6 * rows["a"] * rows["c"]


def wide():
    scored = wide_inputs(np.random.default_rng(10**6), SCORED)
    return Case(
        "fit y ~ f(a, b, c, d, kind); f increasing in a; f decreasing in b",
        wide_truth,
        wide_inputs,
        lambda rows, rng: wide_truth(rows) + 3 * NOISE * rng.standard_normal(len(rows["a"])),
        scored | {"a": SHARES},
    )


def clustered(terms, slopes, cluster):
    """25 children are each seen 8 times. Each has a level, and perhaps a slope, of its own."""

    def inputs(rng):
        return {"x": rng.uniform(size=ROWS), "child": np.arange(ROWS) // 8}

    def response(rows, rng):
        x, (level, slope) = rows["x"], rng.standard_normal((2, 25))[:, rows["child"]]
        own = 2 * level + slopes * slope * (x - 0.5) + rng.standard_normal(len(x)) / 2
        return np.sqrt(x) + NOISE * own

    model, scored = f"fit y ~ {terms}; f increasing", {"x": SHARES, "child": np.full(SCORED, -1)}
    return Case(model, lambda rows: np.sqrt(rows["x"]), inputs, response, scored, cluster)


CASES = {name: curve(case.shape, case.truth) for name, case in EVEN.items()} | {
    "0.8 quantile": curve(
        "increasing",
        lambda x: np.sqrt(x) + spread(x) * norm.ppf(0.8),
        lambda x, rng: np.sqrt(x) + spread(x) * rng.standard_normal(len(x)),
        loss="loss pinball(0.8)",
    ),
    "probability": curve(
        "increasing", chance, lambda x, rng: rng.binomial(1, chance(x)), loss="loss logistic"
    ),
    "rate": curve("increasing", rate, lambda x, rng: rng.poisson(rate(x)), loss="loss poisson"),
    "skewed inputs": curve(
        "decreasing",
        lambda x: 1 / (1 + x),
        inputs=lambda rng: rng.lognormal(0, 1.5, ROWS),
        scored=np.exp(1.5 * norm.ppf(SHARES)),
    ),
    "unequal noise": curve(
        "increasing",
        lambda x: expit(8 * x - 4),
        lambda x, rng: expit(8 * x - 4) + (0.02 + 0.3 * x) * rng.standard_normal(len(x)),
    ),
    "dilution series": curve(
        "increasing",
        saturation,
        lambda x, rng: saturation(x) + 0.03 * rng.standard_normal(len(x)),
        lambda rng: np.tile(100 / 3.0 ** np.arange(8), 3),
        np.geomspace(100 / 3**7, 100, SCORED),
    ),
    "wide table": wide(),
    "clusters": clustered("f(x)", 3, "child"),
    "random term": clustered("f(x) + random(child)", 0, None),
}


def simulated(case, seed):
    """A table, and a new response at each scored row."""
    rng = np.random.default_rng(seed)
    rows = case.inputs(rng)
    rows["y"] = case.response(rows, rng)
    new = case.scored | ({"child": np.arange(SCORED) % 25} if "child" in rows else {})
    return rows, case.response(new, rng)
