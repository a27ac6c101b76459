"""One timed job: `python jobs.py NAME SETTINGS` prints its figures as JSON. Data is simulated.

A cold job counts the import of its library. A warm one is the median of three runs after a first.
A primed one follows a small job of its kind, which does the imports.
"""

import json
import resource
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.timing import tables

QUANTILES = """function q[tau in {0.1, 0.3, 0.5, 0.7, 0.9}](x) kernel gaussian(bandwidth = 0.15)
fit y ~ q[tau](x) loss pinball(tau) ridge 1e-6
q noncrossing
q increasing
"""
GIVEN = "function f(x) kernel gaussian(bandwidth = 0.15)\nfit y ~ f(x) ridge 1e-6\nf increasing"
AUTOMATIC = "function f(x)\nfit y ~ f(x)\nf increasing"
TAKEOFF = """function q[tau in {0.1, 0.3, 0.5, 0.7, 0.9}](time)
fit altitude ~ q[tau](time) loss pinball(tau)
q noncrossing
q increasing
"""
ROWS_PER_FILE = 500_000


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    return {"x": x, "y": 1 / (1 + np.exp(-20 * (x - 0.5))) + 0.1 * rng.standard_normal(rows)}


def write_parquet(rows, folder, terms=0):
    import pyarrow
    import pyarrow.parquet

    for part, first in enumerate(range(0, rows, ROWS_PER_FILE)):
        count = min(ROWS_PER_FILE, rows - first)
        columns = tables.rising(count, terms, part, True) if terms else simulated(count, part)
        table = pyarrow.table(columns)
        pyarrow.parquet.write_table(table, Path(folder) / f"part-{part:03}.parquet")


def solving(text, data, **options):
    """`text` is a model, or the path of one."""

    def solve():
        import shapedsl

        model = shapedsl.load(text) if isinstance(text, Path) else shapedsl.parse(text)
        try:
            fit = model.solve(data, **options)
        except shapedsl.ShapeError as error:
            return {"status": f"refused ({error.diagnostics[0].code})"}
        if not fit.certificate.proved:
            return {"status": "unproved"}
        return {"status": fit.status, "gap": fit.gap}

    return solve


def surface(shape, arguments):
    """The truth is flat on half of the cube, so that either shape binds on much of it."""
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(arguments)]
    inputs = rng.uniform(size=(arguments, 500))
    response = 4 * np.maximum(inputs.mean(axis=0) - 0.5, 0) + 0.1 * rng.standard_normal(500)
    call = f"f({', '.join(names)})"
    text = f"function {call} kernel gaussian(0.5); fit y ~ {call} ridge 1e-4; f {shape}"
    return solving(text, dict(zip(names, inputs, strict=True)) | {"y": response})


def fan(path):
    """Five quantiles of a table's last column on the others."""
    table = np.genfromtxt(path, delimiter=",", names=True)
    *names, response = table.dtype.names
    widths, listed = tuple(float(np.ptp(table[name])) / 2 for name in names), ", ".join(names)
    text = (
        f"function q[tau in {{0.1, 0.3, 0.5, 0.7, 0.9}}]({listed}) kernel gaussian({widths})\n"
        f"fit {response} ~ q[tau]({listed}) loss pinball(tau) ridge 1e-4; q noncrossing"
    )
    return solving(text, {name: table[name] for name in table.dtype.names})


def groups(count, rows=50):
    """An increasing curve for each group, of its own height, size and place."""
    rng, kinds = np.random.default_rng(0), np.arange(count).repeat(rows)
    level, size, place = rng.uniform([-1, 0.5, 0.2], [1, 1.5, 0.8], (count, 3))[kinds].T
    x = rng.uniform(size=len(kinds))
    y = level + size * np.tanh(10 * (x - place)) + 0.2 * rng.standard_normal(len(x))
    text = "function g[k in kind](x); fit y ~ g[kind](x); g increasing"
    return solving(text, {"x": x, "y": y, "kind": kinds})


def levels(count, rows=300):
    listed = ", ".join(f"{(i + 0.5) / count:.4f}" for i in range(count))
    text = f"function q[tau in {{{listed}}}](x); fit y ~ q[tau](x) loss pinball(tau)"
    return solving(text + "; q noncrossing; q increasing", simulated(rows))


def claims(rows, seed):
    """The error is that of the log frequency."""
    import shapedsl

    table, model = tables.claims(rows, seed), shapedsl.parse(tables.CLAIMS)

    def solve():
        fit = model.solve(table)
        misses = np.log(fit.predict(table) / table["exposure"]) - table["truth"]
        return {"status": fit.status, "error": float(np.sqrt(np.mean(misses**2)))}

    return solve


def wide_parquet(folder, terms, is_clustered=False):
    """On a cluster, the error is the largest difference from the fit that is made without one."""

    def solve():
        import shapedsl

        model = shapedsl.parse("fit y ~ f(*) loss logistic; f increasing")
        fit = model.solve(folder)
        if not is_clustered:
            return {"status": fit.status}
        from distributed import LocalCluster

        with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
            other = model.solve(folder, scheduler=cluster.scheduler_address)
        rows = tables.rising(10_000, terms)
        error = np.abs(fit.predict(rows) - other.predict(rows)).max()
        return {"status": other.status, "error": float(error)}

    return solve


def printed(path, balls):
    from benchmarks.timing.printed import solve_engel

    return lambda: {"status": solve_engel(path, balls).status}


def pygam(rows, search):
    data = simulated(rows)
    inputs = data["x"][:, None]

    def fit():
        from pygam import LinearGAM, s

        model = LinearGAM(s(0, constraints="monotonic_inc"))
        if search:
            model.gridsearch(inputs, data["y"], progress=False)
        else:
            model.fit(inputs, data["y"])

    return fit


JOBS = {
    "quantiles": lambda rows, **options: solving(QUANTILES, simulated(rows), **options),
    "given": lambda rows: solving(GIVEN, simulated(rows)),
    "automatic": lambda rows: solving(AUTOMATIC, simulated(rows)),
    "takeoff": lambda path: solving(TAKEOFF, path),
    "file": lambda path, **options: solving(Path(path), None, **options),
    "parquet": lambda folder: solving(GIVEN, folder),
    "write_parquet": lambda **settings: lambda: write_parquet(**settings),
    "claims": claims,
    "terms": lambda rows, count: solving(tables.written_out(count), tables.rising(rows, count)),
    "wide": lambda rows, count: solving("fit y ~ f(*); f increasing", tables.rising(rows, count)),
    "wide_parquet": wide_parquet,
    "surface": surface,
    "fan": fan,
    "groups": groups,
    "levels": levels,
    "printed": printed,
    "pygam": pygam,
}


def timed(work):
    started = time.process_time()
    return (work() or {}) | {"seconds": time.process_time() - started}


def measure(name, warm=False, primed=False, **settings):
    if primed:
        JOBS[name](rows=200)()
    work = JOBS[name](**settings)
    figures = timed(work)
    if warm:
        figures["seconds"] = statistics.median(timed(work)["seconds"] for _ in range(3))
    unit = 1 if sys.platform == "darwin" else 1024
    return figures | {"bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1], **json.loads(sys.argv[2]))))
