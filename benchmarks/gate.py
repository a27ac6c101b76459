"""The regression gate: what two commits make of the same models.

Usage: python benchmarks/gate.py [OLD [NEW]] [--random COUNT]

OLD is HEAD by default, and NEW is the working tree. The models are those under models/, those in
../shared/examples if that folder exists, and some seeded random ones. The exit status is 1 if a
status, a verdict or a warning differs, if an objective or a prediction moves by more than the gap
allows, or if NEW takes over a tenth more CPU time in all.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import shapedsl
from shapedsl.functionals.sites import hull, sites
from shapedsl.model.kernels import LinearSystem
from shapedsl.records.trajectories import signals_of
from tests.harness import CHECKOUT, SHARED, noisy, problem_of
from tests.random_models import random_model

RUNNER = Path(__file__).with_name("gating") / "runner.py"
GAP = 1e-3
# A loss is quadratic at its least, so fits within the gap differ by about its root.
PREDICTIONS = GAP**0.5
SLOWER = 1.1


def cases(count):
    """Each model by name, as the runner takes it."""
    found = {}
    for path in sorted([*CHECKOUT.glob("models/**/*.shape"), *SHARED.glob("examples/*.shape")]):
        model = shapedsl.load(path)
        # A model that names no file is meant for any table of x and y.
        data = noisy(np.square, rows=200) if model.check().missing else None
        case = {"path": str(path), "data": data, "method": "hard", "probes": probes(model, data)}
        found[f"{path.parent.name}/{path.stem}"] = case
    for seed in range(count):
        own = random_model(seed)
        found[f"random/{seed}"] = vars(own) | {"probes": probes(own.text, own.data)}
    return found


def probes(model, data):
    """For each function, state and control, seeded points in the box where the model reads it."""
    problem, rng = problem_of(model, data), np.random.default_rng(0)
    found, read = {}, sites(problem)
    for function in problem.model.functions:
        low, high = hull(read[function.name], len(function.arguments))
        points = rng.uniform(low, high, (200, len(low))).T
        if isinstance(function.kernel, LinearSystem):
            found |= dict.fromkeys(signals_of(problem.model), points[:1])
        else:
            found[function.name] = points
    return found


def results(commit, listed):
    """The runner's results under one commit, or under the working tree for None."""
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = Path(folder, "commit.tar")
            subprocess.run(["git", "archive", "-o", archive, commit], cwd=CHECKOUT, check=True)
            with tarfile.open(archive) as files:
                files.extractall(folder, filter="data")
        threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        done = subprocess.run(
            [sys.executable, RUNNER],
            input=pickle.dumps(listed),
            stdout=subprocess.PIPE,
            env=os.environ | threads | {"PYTHONPATH": folder if commit else str(CHECKOUT)},
            check=True,
        )
    return pickle.loads(done.stdout)


def differences(old, new):
    """In words, how two results for one model differ."""
    for key in ("status", "verdicts", "warnings"):
        if old.get(key) != new.get(key):
            yield f"{key} {old.get(key)} -> {new.get(key)}"
    if "objective" not in old.keys() & new.keys():
        return
    if not np.isclose(old["objective"], new["objective"], rtol=GAP, atol=0):
        yield f"objective {old['objective']:.7g} -> {new['objective']:.7g}"
    for name, before in old["values"].items():
        moved = np.sqrt(np.mean((new["values"][name] - before) ** 2))
        size = np.std(before) or np.abs(before).max() or 1.0
        if not moved <= PREDICTIONS * size:
            yield f"`{name}` moves by {moved / size:.2g} of its spread"


def is_identical(old, new):
    values = (np.array_equal(v, new["values"][name]) for name, v in old.get("values", {}).items())
    return old.get("objective") == new.get("objective") and all(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("old", nargs="?", default="HEAD")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--random", type=int, default=60, help="how many random models")
    options = parser.parse_args()

    listed = cases(options.random)
    # Side by side, both commits meet the same load on the machine.
    with ThreadPoolExecutor(2) as pool:
        old, new = pool.map(results, (options.old, options.new), (listed, listed))
    changed = identical = 0
    for name in listed:
        found = [*differences(old[name], new[name])]
        changed += bool(found)
        identical += not found and is_identical(old[name], new[name])
        ratio = new[name]["seconds"] / old[name]["seconds"]
        print(f"{name:30} {new[name]['status']:11} time x{ratio:5.2f}  {'; '.join(found)}".rstrip())
    before, after = (sum(own["seconds"] for own in side.values()) for side in (old, new))
    print(f"\n{len(listed)} models: {changed} changed, {identical} identical to the last bit")
    print(f"CPU time x{after / before:.2f}")
    return int(changed > 0 or after > SLOWER * before)


if __name__ == "__main__":
    sys.exit(main())
