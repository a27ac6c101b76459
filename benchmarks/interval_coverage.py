"""How often `fit.intervals` holds the truth, on simulated data with automatic smoothness.

    python benchmarks/interval_coverage.py [--rows 200] [--seeds 40] [--draws 39] [--skip-proofs]

Coverage is the share of a grid at which the interval holds the truth, averaged over data sets.
"""

import argparse
import time
import warnings
from contextlib import ExitStack
from unittest import mock

import numpy as np
from contest.cases import EVEN
from scipy.special import expit
from scipy.stats import norm

import shapedsl
from shapedsl.inference import drawing, noise, refits
from shapedsl.model.certificate import Certificate

NOISE = 0.1
GRID = np.linspace(0.02, 0.98, 49)
# The least coverage is taken over stretches of the grid: at single points it is mostly noise.
STRETCHES = 7


def with_noise(truth):
    return lambda x, rng: truth(x) + NOISE * rng.standard_normal(len(x))


def spread(x):
    return NOISE * (0.5 + x)


def chance(x):
    return expit(5 * np.sqrt(x) - 3)


def rate(x):
    return 1 + 8 * x**2


# Each has a model, the truth, and a way to simulate responses.
CASES = {
    name: (f"fit y ~ f(x); f {case.shape}", case.truth, with_noise(case.truth))
    for name, case in EVEN.items()
} | {
    "0.8 quantile": (
        "fit y ~ f(x) loss pinball(0.8); f increasing",
        lambda x: np.sqrt(x) + spread(x) * norm.ppf(0.8),
        lambda x, rng: np.sqrt(x) + spread(x) * rng.standard_normal(len(x)),
    ),
    "logistic": (
        "fit y ~ f(x) loss logistic; f increasing",
        chance,
        lambda x, rng: rng.binomial(1, chance(x)),
    ),
    "Poisson": (
        "fit y ~ f(x) loss poisson; f increasing",
        rate,
        lambda x, rng: rng.poisson(rate(x)),
    ),
}


def measure(text, truth, simulate, args):
    model, held, widths, seconds = shapedsl.parse(text), [], [], []
    for seed in range(args.first, args.first + args.seeds):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=args.rows)
        fit = model.solve({"x": x, "y": simulate(x, rng)})
        started = time.process_time()
        lower, upper = fit.intervals({"x": GRID}, args.level, draws=args.draws, seed=seed)
        seconds.append(time.process_time() - started)
        held.append((lower <= truth(GRID)) & (truth(GRID) <= upper))
        widths.append(np.mean(upper - lower))
    shares = 100 * np.mean(held, axis=1)
    error = shares.std(ddof=1) / np.sqrt(len(shares))
    stretches = 100 * np.mean(held, axis=0).reshape(STRETCHES, -1).mean(axis=1)
    where = GRID.reshape(STRETCHES, -1)[stretches.argmin()]
    return (
        f"{shares.mean():.1f} ± {error:.1f}",
        f"{stretches.min():.0f} on [{where[0]:.2f}, {where[-1]:.2f}]",
        f"{np.mean(widths):.3f}",
        f"{1000 * np.median(seconds) / args.draws:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--level", type=float, default=0.95)
    parser.add_argument("--draws", type=int, default=39)
    parser.add_argument("--skip-proofs", action="store_true", help="of the draws, to save time")
    parser.add_argument("--no-prior", action="store_true", help="leave the ridge's centre at zero")
    parser.add_argument("--undersmoothing", type=float, default=drawing.UNDERSMOOTHING)
    args = parser.parse_args()
    # The grid may reach just past the data.
    warnings.filterwarnings("ignore", r"warning\[W601\]")
    print("| Truth | Coverage, % | Worst seventh, % | Mean width | CPU ms a draw |")
    print("|---" * 5 + "|")
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(drawing, "UNDERSMOOTHING", args.undersmoothing))
        if args.skip_proofs:
            patches.enter_context(mock.patch.object(refits, "certify", lambda *_: Certificate(())))
        if args.no_prior:
            patches.enter_context(mock.patch.object(noise, "_prior", lambda *_: 0.0))
        for name in args.cases or CASES:
            print(f"| {name} | {' | '.join(measure(*CASES[name], args))} |", flush=True)


if __name__ == "__main__":
    main()
