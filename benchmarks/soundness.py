"""Solve random models, and try to refute every verdict.

Usage: python benchmarks/soundness.py [COUNT] [--first SEED] [--kind KIND] [--workers N]
                                      [--time-limit SECONDS]

The seeds draw in turn from random_models.py, awkward_models.py and spline_models.py of tests/. Each
model is feasible by construction. Proofs are checked in high precision and against predictions on
fine grids, `optimal` against simple rivals, and every fit is saved and loaded. The exit status is 1
if any of that finds a fault, a model is called infeasible, or a solve ends in a traceback.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.audits import examine
from tests.awkward_models import awkward_model
from tests.random_models import random_model
from tests.spline_models import spline_model

KINDS = {"plain": random_model, "awkward": awkward_model, "spline": spline_model}


def examined(seed, kinds, time_limit):
    return examine(KINDS[kinds[seed % len(kinds)]](seed), time_limit=time_limit)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", nargs="?", type=int, default=1500)
    parser.add_argument("--first", type=int, default=0, help="the first model's seed")
    parser.add_argument("--kind", choices=KINDS, help="draw only these models")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for each model")
    options = parser.parse_args()

    started, results = time.perf_counter(), {}
    kinds = [options.kind] if options.kind else [*KINDS]
    seeds = range(options.first, options.first + options.count)
    with ProcessPoolExecutor(options.workers) as pool:
        found = pool.map(partial(examined, kinds=kinds, time_limit=options.time_limit), seeds)
        for seed, result in zip(seeds, found, strict=True):
            results[seed] = result
            if result.outcome != "optimal":
                print(f"seed {seed}: {result.outcome}: {result.detail}", flush=True)
            for refutation in result.refuted:
                print(f"seed {seed}: REFUTED: {refutation}", flush=True)
            if len(results) % 20 == 0:
                print(f"{len(results)} of {options.count} done", flush=True)

    print(f"\n{len(results)} models in {time.perf_counter() - started:.0f} s")
    for turn, kind in enumerate(kinds):
        outcomes = Counter(own.outcome for n, own in results.items() if n % len(kinds) == turn)
        print(f"{kind}: {', '.join(f'{count} {name}' for name, count in outcomes.most_common())}")
    refuted = sum(len(result.refuted) for result in results.values())
    print(f"{sum(result.proved for result in results.values())} constraints proved")
    print(f"{refuted} verdicts refuted")
    return int(bool(refuted))


if __name__ == "__main__":
    sys.exit(main())
