"""The hard cases beside these tests, and a plain curve to vary."""

from pathlib import Path

import numpy as np

import shapedsl

CASES = Path(__file__).parent / "cases"
RISING = "fit y ~ f(x)\nf increasing\n"


def case(name):
    return shapedsl.load(CASES / f"{name}.shape")


def rows_of(name):
    table = np.genfromtxt(CASES / f"{name}.csv", delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names}


def step(rows=120, noise=0.05, seed=0):
    """Noisy values of tanh(x − 5) on [0, 10]."""
    x = np.linspace(0, 10, rows)
    return {"x": x, "y": np.tanh(x - 5) + noise * np.random.default_rng(seed).normal(size=rows)}


def error_from_step(fit, level=0.0):
    x = np.linspace(0.5, 9.5, 200)
    return np.abs(fit["f"](x) - level - np.tanh(x - 5)).max()
