"""How often the interval of an `ask` holds the truth, on simulated data with nothing tuned.

    python benchmarks/answer_coverage.py [CASE …] [--seeds 200] [--first 0]

The width is the median one. An interval that the data do not bound counts as holding the truth if
that is on its open side, and the share of those is given.
"""

import numpy as np
from scipy.special import expit
from simulation.cases import CASES as CURVES
from simulation.cases import curve, simulated
from simulation.running import run

import shapedsl

HALF = "inverse(f, (f(0) + f(1)) / 2)"


def hump(x):
    return x / 0.3 * np.exp(1 - x / 0.3)


def chance(x):
    return expit(8 * x - 3.2)


# Each has the data, the question and its true answer.
CASES = {
    "EC50, sigmoid": (CURVES["sigmoid"], HALF, 0.5),
    "EC50, dilution series": (CURVES["dilution series"], "inverse(f, 0.5)", 8.0),
    "EC50, hyperbola": (curve("increasing", lambda x: x / (x + 0.1)), HALF, 1 / 12),
    "EC50, probability": (
        curve(
            "increasing", chance, lambda x, rng: rng.binomial(1, chance(x)), loss="loss logistic"
        ),
        "inverse(predicted, 0.5)",
        0.4,
    ),
    "peak, parabola": (curve("concave", lambda x: -4 * (x - 0.6) ** 2), "argmax(f)", 0.6),
    "peak, skewed": (curve(">= -1", hump), "argmax(f)", 0.3),
    "peak, narrow": (curve(">= -1", lambda x: np.exp(-50 * (x - 0.4) ** 2)), "argmax(f)", 0.4),
    "height of that": (curve(">= -1", lambda x: np.exp(-50 * (x - 0.4) ** 2)), "max(f)", 1.0),
    "slope": (CURVES["root"], "df(0.25)", 1.0),
    "integral": (CURVES["hinge"], "integral(f, [0.1, 0.9])", 0.16),
}


def measure(entry, seeds):
    case, question, truth = entry
    model = shapedsl.parse(f"{case.model}; ask it = {question}")
    found = [model.solve(simulated(case, seed)[0]).answers["it"] for seed in seeds]
    return (
        f"{100 * np.mean([own.lower <= truth <= own.upper for own in found]):.1f}",
        f"{np.median([own.upper - own.lower for own in found]):.3f}",
        f"{100 * np.mean([not own.is_bounded for own in found]):.1f}",
    )


if __name__ == "__main__":
    run(__doc__, CASES, measure, ("Coverage, %", "Width", "Not bounded, %"))
