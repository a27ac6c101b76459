"""How long each model's proof takes, beside the rest of its solve.

It runs the models under models/, and those in ../shared/examples if that folder exists. Each is
solved twice and the second run is shown, so that imports and derivations are left out.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import shapedsl
from tests.harness import CHECKOUT, SHARED, noisy, outcome_of, solve


def row(path):
    model = shapedsl.load(path)
    # A model that names no file is meant for any table of x and y.
    data = noisy(lambda x: x**2, rows=200) if model.check().missing else None
    solve(model, data)
    fit = solve(model, data)
    proof = outcome_of(fit).proof_seconds
    rest = outcome_of(fit).seconds - proof
    gap = "none" if fit.gap is None else f"{fit.gap:.1e}"
    figures = f"{fit.objective:12.7g} {gap:>8} {rest:8.3f} {proof:8.3f} {proof / rest:6.2f}"
    return f"{figures}  {fit.status}{'' if fit.certificate.proved else ', not proved'}"


def main():
    paths = [*sorted(CHECKOUT.glob("models/**/*.shape")), *sorted(SHARED.glob("examples/*.shape"))]
    print(f"{'model':36} {'objective':>12} {'gap':>8} {'solve s':>8} {'proof s':>8} {'ratio':>6}")
    for path in paths:
        name = path.relative_to(CHECKOUT if path.is_relative_to(CHECKOUT) else SHARED)
        try:
            figures = row(path)
        except shapedsl.ShapeError as error:
            figures = f"not solved: {error.diagnostics[0].code} {error.diagnostics[0].message}"
        print(f"{name!s:36} {figures}", flush=True)


if __name__ == "__main__":
    main()
