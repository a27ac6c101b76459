"""Simulated rows with a response for each loss."""

import numpy as np

CURVE = "function f(x) kernel gaussian(0.5)\n"
SECOND = "function g(z) kernel gaussian(0.5)\n"


def table(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, rows))
    kind, exposure = rng.choice(["a", "b", "c"], rows), rng.uniform(1, 4, rows)
    link = x**2 + 0.8 * z + 0.5 * (kind == "b") - 0.7
    chance, trials = 1 / (1 + np.exp(-link)), rng.integers(1, 9, rows)
    return {
        "x": x,
        "z": z,
        "kind": kind,
        "exposure": exposure,
        "trials": trials,
        "y": link + 0.2 * rng.standard_normal(rows),
        "event": rng.random(rows) < chance,
        "hits": rng.binomial(trials, chance),
        "count": rng.poisson(exposure * np.exp(link)),
        "size": rng.gamma(3, np.exp(link) / 3),
        "claim": rng.gamma(rng.poisson(np.exp(link)) * 2.0, 0.5),
    }


def design(data):
    kind = data["kind"]
    return np.column_stack([np.ones(len(kind)), data["x"], kind == "b", kind == "c"])


def codes(found):
    return [diagnostic.code for diagnostic in found]
