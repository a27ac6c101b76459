"""How often `fit.intervals` holds the truth, on simulated data with nothing tuned.

    python benchmarks/interval_coverage.py [CASE …] [--seeds 200] [--first 0]

Coverage is the share of the scored rows at which the interval holds the truth, averaged over data
sets. A band counts if it holds all of them. The cost is the CPU time of the first interval over
that of the fit.
"""

import time

import numpy as np
from simulation.cases import CASES, simulated
from simulation.running import run

import shapedsl

# The least coverage is taken over stretches of the rows: at single rows it is mostly noise.
STRETCHES = 7
HEADINGS = "Coverage, %", "Worst seventh, %", "Mean width", "Band, %", "New rows, %", "Cost"


def holds(bounds, values):
    return (bounds.lower <= values) & (values <= bounds.upper)


def measure(case, seeds):
    model, truth = shapedsl.parse(case.model), case.truth(case.scored)
    held, widths, bands, observed, costs = [], [], [], [], []
    for seed in seeds:
        rows, new = simulated(case, seed)
        started = time.process_time()
        fit, solved = model.solve(rows), time.process_time()
        bounds = fit.intervals(case.scored, cluster=case.cluster)
        costs.append((time.process_time() - solved) / (solved - started))
        held.append(holds(bounds, truth))
        widths.append(np.mean(bounds.upper - bounds.lower))
        band = fit.intervals(case.scored, cluster=case.cluster, simultaneous=True)
        bands.append(holds(band, truth).all())
        bounds = fit.intervals(case.scored, cluster=case.cluster, kind="prediction")
        observed.append(holds(bounds, new))
    shares = 100 * np.mean(held, axis=1)
    stretches = 100 * np.mean(held, axis=0).reshape(STRETCHES, -1).mean(axis=1)
    return (
        f"{shares.mean():.1f} ± {shares.std(ddof=1) / np.sqrt(len(shares)):.1f}",
        f"{stretches.min():.0f}",
        f"{np.mean(widths):.3f}",
        f"{100 * np.mean(bands):.1f}",
        f"{100 * np.mean(observed):.1f}",
        f"{np.median(costs):.1f}",
    )


if __name__ == "__main__":
    run(__doc__, CASES, measure, HEADINGS)
