"""Fits to sums, integrals, intervals, times and samples: their error, and their coverage.

Each case is drawn from a known truth with the seeds from `--first`. The error is the root mean
square on a grid, and the coverage is the share of its points whose 95% interval holds the truth.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import shapedsl

Array = Any
Table = dict[str, Array]


class Case(NamedTuple):
    """A model, its data, and what it should predict for the rows `at`."""

    model: str
    draw: Callable[[np.random.Generator], Table]
    at: Table
    truth: Array
    kind: str = "confidence"


def discount(t: Array) -> Array:
    """Of forward rates that rise from 2% to 4.5%."""
    return np.exp(-0.045 * t + 0.1 * (1 - np.exp(-t / 4)))


def bonds(rng: np.random.Generator, count: int = 40) -> Table:
    """A row for each half-yearly payment. Prices, per 100, have a noise of 0.05."""
    rows = []
    for bond, maturity in enumerate(np.linspace(0.75, 30, count) - rng.uniform(0, 0.25, count)):
        t = np.arange(maturity, 0, -0.5)
        cash = rng.uniform(1, 7) / 2 + 100 * (t == maturity)
        price = cash @ discount(t) + rng.normal(0, 0.05)
        rows += [(bond, *own, price) for own in zip(t, cash, strict=True)]
    return dict(zip(("bond", "t", "cash", "price"), np.transpose(rows), strict=True))


def windows(rng: np.random.Generator) -> Table:
    lo = rng.uniform(0, 9, 200)
    hi = lo + rng.uniform(0.1, 2, 200)
    return {
        "lo": lo,
        "hi": hi,
        "m": (np.cos(lo) - np.cos(hi)) / (hi - lo) + rng.normal(0, 0.1, 200),
    }


def censored(rng: np.random.Generator, limit: float) -> Table:
    x = rng.random(200)
    y = 3 * x**2 + rng.normal(0, 0.3, 200)
    return {"x": x, "lo": np.where(y < limit, np.nan, y), "hi": np.maximum(y, limit)}


def tobit(rng: np.random.Generator) -> Table:
    x = rng.random(200)
    y = 3 * x + rng.normal(0, 1, 200)
    return {"x": x, "lo": np.where(y < 2.5, np.nan, y), "hi": np.maximum(y, 2.5)}


def lifetimes(rng: np.random.Generator, shape: float, count: int = 400) -> Table:
    age = rng.normal(size=count)
    times, ends = rng.weibull(shape, count) * np.exp(-age / 2 / shape), rng.uniform(0, 3, count)
    return {"time": np.minimum(times, ends), "status": 1 * (times <= ends), "age": age}


def density(truth: Any, end: float, shape: str) -> Case:
    x = np.linspace(*truth.ppf([0.01, 0.99]), 50)
    model = f"fit density p(x) on [{truth.support()[0]}, {end}]; {shape}"
    return Case(model, lambda rng: {"x": truth.rvs(500, rng)}, {"x": x}, truth.pdf(x))


def cases() -> dict[str, Case]:
    t, x, times = np.linspace(0.25, 29.5, 50), np.linspace(0.02, 0.98, 50), np.linspace(0.05, 2, 50)
    subjects, hazard = {"time": times, "age": 0 * times}, "fit hazard(time, status) ~ {} + f(age)"
    flows = {"bond": np.arange(50), "t": t, "cash": 1 + 0 * t}
    narrow = {"lo": 10 * x, "hi": 10 * x + 1e-6}
    rising, curve = hazard.format("h(time)") + "; h increasing", "fit [lo, hi] ~ f(x); f increasing"
    found = {
        "discount curve": Case(
            "fit price ~ sum(cash * D(t) by bond); D(0) == 1; D decreasing",
            bonds,
            flows,
            discount(t),
        ),
        "means of windows": Case(
            "fit m ~ integral(f(t), [lo, hi]) / (hi - lo)", windows, narrow, np.sin(10 * x)
        ),
        "line, 77% censored": Case("fit [lo, hi] ~ linear(x)", tobit, {"x": x}, 3 * x),
        "curve, 26% censored": Case(curve, lambda rng: censored(rng, 0.2), {"x": x}, 3 * x**2),
        "curve, 57% censored": Case(curve, lambda rng: censored(rng, 1), {"x": x}, 3 * x**2),
        "rising hazard": Case(rising, lambda rng: lifetimes(rng, 1.5), subjects, 1.5 * times**0.5),
        "its survival": Case(
            rising, lambda rng: lifetimes(rng, 1.5), subjects, np.exp(-(times**1.5)), "survival"
        ),
        "survival of 40, in log time": Case(
            hazard.format("h(log(time))"),
            lambda rng: lifetimes(rng, 0.5, 40),
            subjects,
            np.exp(-(times**0.5)),
            "survival",
        ),
    }
    for name, truth, end in (
        ("gamma of shape 2", stats.gamma(2), 20),
        ("gamma of shape 3", stats.gamma(3), 25),
        ("gamma of shape 6", stats.gamma(6), 30),
        ("exponential", stats.expon(), 20),
        ("uniform", stats.uniform(), 1),
    ):
        found[f"{name}, log-concave"] = density(truth, end, "p logconcave")
        found[f"{name}, no shape"] = density(truth, end, "")
    return found


def score(case: Case, seed: int) -> tuple[float, float, float, float]:
    started = time.process_time()
    fit = shapedsl.parse(case.model).solve(case.draw(np.random.default_rng(seed)))
    seconds = time.process_time() - started
    misses = (fit.survival if case.kind == "survival" else fit.predict)(case.at) - case.truth
    lower, upper = fit.intervals(case.at, kind=case.kind)
    covered = np.mean((lower <= case.truth) & (case.truth <= upper))
    return np.sqrt(np.mean(misses**2)), np.abs(misses).max(), covered, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    args = parser.parse_args()
    warnings.simplefilter("ignore", shapedsl.ShapeWarning)
    print("| Case | Mean error | Largest miss | Coverage | CPU seconds |\n|---|---|---|---|---|")
    for name, case in cases().items():
        if args.only in name:
            seeds = range(args.first, args.first + args.sets)
            errors, worst, covered, seconds = np.transpose([score(case, seed) for seed in seeds])
            figures = f"{errors.mean():.2g} | {worst.max():.2g} | {covered.mean():.1%}"
            print(f"| {name} | {figures} | {np.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()
