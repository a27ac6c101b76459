"""A change of shape at an unknown place: its time beside a monotone fit, and its statistics.

Usage: python benchmarks/turns.py [--seeds 100]

Each time is the CPU time of a whole solve, over that of `increasing` on the same rows in this run.
"""

import argparse
import time
import warnings

import numpy as np

import shapedsl

TIMED = {
    "spline": "fit y ~ f(x)",
    "spline, median": "fit y ~ f(x) loss absolute",
    "spline, logistic": "fit hit ~ f(x) loss logistic",
    "Gaussian kernel": "function f(x) kernel gaussian(0.1); fit y ~ f(x) ridge 1e-4",
    "10 members": "function f[k in kind](x); fit y ~ f[kind](x)",
    "3 noncrossing quantiles": (
        "function f[t in {0.1, 0.5, 0.9}](x); fit y ~ f[t](x) loss pinball(t); f noncrossing"
    ),
}
# The shape, the truth, and its place where it has just one.
TRUTHS = {
    "bump": ("unimodal", lambda x: np.exp(-50 * (x - 0.4) ** 2), 0.4),
    "skewed bump": ("unimodal", lambda x: 10 * x * np.exp(1 - 10 * x), 0.1),
    "flat": ("unimodal", lambda x: 0 * x, None),
    "logistic curve": ("sigmoid", lambda x: 1 / (1 + np.exp(-20 * (x - 0.6))), 0.6),
    "line": ("sigmoid", lambda x: x, None),
    "two bumps (false)": ("unimodal", lambda x: 0.5 * np.sin(2 * np.pi * x) ** 2, None),
}


def random_rows(seed):
    """One to three bumps, so that most tables have several places that are locally the best."""
    rng = np.random.default_rng(seed)
    x, count = rng.uniform(size=300), rng.integers(1, 4)
    places, heights = rng.uniform(size=(count, 1)), rng.uniform(0.5, 1, count)
    truth = heights @ np.exp(-(((x - places) / 0.1) ** 2))
    hit = 1.0 * (rng.uniform(size=300) < 0.1 + 0.8 * truth)
    kind = [f"k{own}" for own in np.arange(300) % 10]
    return {"x": x, "y": truth + 0.15 * rng.normal(size=300), "hit": hit, "kind": kind}


def timed(text, rows):
    started = time.process_time()
    fit = shapedsl.parse(text).solve(rows)
    return time.process_time() - started, fit.status == "optimal"


def print_times(seeds):
    print("| Model | Median ratio | Worst ratio | Gap met |\n" + "|---" * 4 + "|")
    for name, head in TIMED.items():
        timed(f"{head}; f unimodal", random_rows(seeds))  # The first solve pays for imports.
        ratios, met = [], 0
        for rows in map(random_rows, range(seeds)):
            seconds, is_optimal = timed(f"{head}; f unimodal", rows)
            ratios.append(seconds / timed(f"{head}; f increasing", rows)[0])
            met += is_optimal
        print(f"| {name} | {np.median(ratios):.1f} | {max(ratios):.1f} | {met} of {seeds} |")


def print_statistics(seeds):
    print("\n| Truth | Shape | Interval holds the place | Rejected at 5% | W503 |")
    print("|---" * 5 + "|")
    for name, (shape, truth, place) in TRUTHS.items():
        model, found = shapedsl.parse(f"fit y ~ f(x); f {shape} at m"), []
        for rng in map(np.random.default_rng, range(seeds)):
            x = rng.uniform(size=200)
            fit = model.solve(rows := {"x": x, "y": truth(x) + 0.2 * rng.normal(size=200)})
            holds = place and fit.answers["m"].lower <= place <= fit.answers["m"].upper
            is_rejected = model.test(rows, draws=199).p_values["c1"] <= 0.05
            found.append([bool(holds), is_rejected, "W503" in (w.code for w in fit.warnings)])
        holds, rejected, warned = (f"{own:.0%}" for own in np.mean(found, axis=0))
        print(f"| {name} | `{shape}` | {holds if place else ''} | {rejected} | {warned} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100)
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore", shapedsl.ShapeWarning)
    print_times(max(seeds // 5, 1))
    print_statistics(seeds)


if __name__ == "__main__":
    main()
