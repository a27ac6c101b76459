"""The shipped penalty models, and seeded problems whose answers are known independently."""

import numpy as np

import shapedsl
from tests.harness import CHECKOUT, noisy

MODELS = CHECKOUT / "models" / "penalty"
WAVY = noisy(lambda x: x + 0.3 * np.sin(9 * x), rows=30)
SMOOTH = "function f(x) kernel gaussian(0.3)\nfit y ~ f(x) ridge 1e-4\n"

# PC at θ = (1, 0.25) gives a = 1, b = 0.25 and the loss 4 + 2 · 0.75², with duals (4, 3).
SEPARATE = """variable a; variable b
minimize (a - 3)^2 + 2 * (b - 1)^2
first: a <= 0
second: b <= 0
"""
# Nearly parallel, and in different units. At θ = (2, 1600) both bind: a = b = 1, with the loss
# 1 + 0.8², and the duals solve (2, 1.6) = λ₁ (1, 1) + λ₂ (1000, 600), so they are (1, 0.001).
COUPLED = """variable a; variable b
minimize (a - 2)^2 + (b - 1.8)^2
first: a + b <= 0
second: 1000 * a + 600 * b <= 0
"""


def shipped(name):
    return shapedsl.load(MODELS / f"{name}.shape")


def kinds(path):
    return {finding.kind for finding in path.findings}


def finding(path, kind):
    return next(found for found in path.findings if found.kind == kind)


def random_program(seed, integer=False):
    """Three variables pulled to targets, and two constraints that the targets break."""
    rng = np.random.default_rng(seed)
    targets, rows = rng.uniform(1, 4, 3).round(2), rng.uniform(0.1, 1, (2, 3)).round(2)
    term = "abs(y[{}] - {})" if integer else "(y[{}] - {})^2"
    lines = [
        "variable y[i in 1..3]" + " integer in [0, 4]" * integer,
        "minimize " + " + ".join(term.format(i, t) for i, t in enumerate(targets, 1)),
    ]
    for name, row in zip("ab", rows, strict=True):
        lines.append(f"{name}: {' + '.join(f'{c} * y[{i}]' for i, c in enumerate(row, 1))} <= 0.5")
    return shapedsl.parse("\n".join(lines)), targets, rows
