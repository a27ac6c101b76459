"""The cost of being refused at each limit, and of a job ten times the usual size.

Each job runs in a process of its own, on simulated data. The figures are its processor time after
imports, and that process's peak memory. Needs a system with fork.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import shapedsl
from tests.api.robustness.oversized import CASES, TABLE
from tests.harness import GAUSSIAN, noisy, solve

ROWS = noisy(np.sqrt, rows=300)
RISING = f"{GAUSSIAN}f increasing"


def rows(count):
    return RISING, noisy(np.sqrt, rows=count), {}


def members(count):
    family = f"function q[i in 1..{count}](x) kernel gaussian(0.4)\n"
    loss = f"loss pinball(i / {count + 1}) ridge 1e-4"
    return f"{family}fit y ~ q[i](x) {loss}\nq noncrossing", ROWS, {}


def constraints(count):
    tangents = (f"f <= {p / 2:.4f} + x / {2 * p:.4f}\n" for p in np.linspace(0.3, 1, count))
    return GAUSSIAN + "".join(tangents), ROWS, {}


def terms(count):
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.uniform(size=1000) for i in range(count)}
    table["y"] = sum(map(np.sqrt, table.values())) + rng.normal(0, 0.1, 1000)
    each = [f"function f{i}(x{i}) kernel gaussian(0.4); f{i} increasing\n" for i in range(count)]
    total = " + ".join(f"f{i}(x{i})" for i in range(count))
    return f"{''.join(each)}fit y ~ {total} ridge 1e-4", table, {}


def cells(count):
    return f"{RISING} and concave", ROWS, {"cells": count}


USUAL = {rows: 100_000, members: 5, constraints: 10, terms: 4, cells: 1000}


def measure(label, text, table, options):
    start = time.process_time()
    try:
        result = solve(text, table, **options, time_limit=600).status
    except shapedsl.ShapeError as error:
        result = error.diagnostics[0].code
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:26} {seconds:7.2f} {megabytes:6.0f}  {result}", flush=True)


def apart(*job):
    process = multiprocessing.get_context("fork").Process(target=measure, args=job)
    process.start()
    process.join()


def main():
    solve(RISING, ROWS)  # The imports are then paid for.
    print(f"{'job':26} {'seconds':>7} {'MB':>6}  result", flush=True)
    for name, (text, _, options) in CASES.items():
        apart(name, text, TABLE, options)
    for job, usual in USUAL.items():
        for count in (usual, 10 * usual):
            apart(f"{count:,} {job.__name__}", *job(count))


if __name__ == "__main__":
    main()
