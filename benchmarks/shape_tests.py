"""How often `test` rejects a shape at the 5% level, and how often a solve warns with W503.

    python benchmarks/shape_tests.py [CASE …] [--seeds 200] [--first 0]

A dip is four standard deviations of the noise deep, and a tenth of the range wide at its top.
"""

import numpy as np
from simulation.cases import CASES as CURVES
from simulation.cases import NOISE, curve, simulated
from simulation.running import run

import shapedsl


def flat(x):
    return 0 * x


def box(x):
    return -4 * NOISE * (np.abs(x - 0.5) < 0.05)


def wedge(x):
    return -4 * NOISE * np.maximum(1 - np.abs(x - 0.5) / 0.05, 0)


TRUE = ("line", "sigmoid", "hinge", "two steps", "0.8 quantile", "unequal noise", "dilution series")
CASES = {
    "flat": curve("increasing", flat),
    "flat, as convex": curve("convex", flat),
    "flat, unequal noise": curve("increasing", flat, lambda x, rng: rng.normal(0, 0.02 + 0.3 * x)),
    "flat, heavy tails": curve("increasing", flat, lambda x, rng: rng.standard_t(3, len(x))),
    "flat, 20 rows": curve("increasing", flat, inputs=lambda rng: rng.uniform(size=20)),
    "flat probability": curve(
        "increasing", flat, lambda x, rng: rng.binomial(1, 0.2, len(x)), loss="loss logistic"
    ),
    "flat median": curve("increasing", flat, loss="loss absolute"),
    "jump": curve("increasing", lambda x: 2.0 * (x > 0.6)),
    **{name: CURVES[name] for name in (*TRUE, "clusters")},
    "dip in a flat": curve("increasing", box),
    "dip in a line": curve("increasing", lambda x: x + box(x)),
    "V in a flat": curve("increasing", wedge),
    "V in a line": curve("increasing", lambda x: x + wedge(x)),
}


def measure(case, seeds):
    model, rejected, warned = shapedsl.parse(case.model), [], []
    for rows, _ in (simulated(case, seed) for seed in seeds):
        rejected.append(model.test(rows, cluster=case.cluster).p_values["c1"] <= 0.05)
        warned.append(any(own.code == "W503" for own in model.solve(rows).warnings))
    return f"{100 * np.mean(rejected):.1f}", f"{100 * np.mean(warned):.1f}"


if __name__ == "__main__":
    run(__doc__, CASES, measure, ("Rejected, %", "W503, %"))
