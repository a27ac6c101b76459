"""Several threads of one process use the package at once, and share none of its settings."""

import json
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import shapedsl
from shapedsl.diagnostics.muting import warnings_muted
from shapedsl.model.options import Options
from shapedsl.parallel import display, run_each
from shapedsl.parallel.processes import workers_reserved
from shapedsl.parallel.tasks import run_away, this_process
from tests.listing.cases import CASES, POINTS
from tests.parallel import work

PATIENCE = 120  # Seconds after which a test that has deadlocked fails.

FROM_A_COLD_START = """
import json, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import shapedsl

def solve(text):
    together.wait()
    return shapedsl.parse(text).solve(points if "fit" in text else None).objective

texts, points = json.load(sys.stdin)
together, before = threading.Barrier(len(texts)), warnings.filters[:]
with ThreadPoolExecutor(len(texts)) as pool:
    print(json.dumps([*pool.map(solve, texts)]))
assert [entry for entry in warnings.filters if entry in before] == before
for _, message, category, _, _ in set(warnings.filters) - set(before):
    assert message or category.__module__.startswith(("numpy", "scipy", "sympy")), category
"""


def overlapped(enter):
    """Two threads call `enter(inside)`. The first one in is also the first one out."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        enter(lambda: (first_in.set(), second_in.wait(PATIENCE)))
        first_out.set()

    def second():
        first_in.wait(PATIENCE)
        enter(lambda: (second_in.set(), first_out.wait(PATIENCE)))

    with ThreadPoolExecutor(2) as pool:
        for done in [pool.submit(first), pool.submit(second)]:
            done.result()


def test_threads_solve_from_a_cold_start():
    """Each also imports what it needs. A library may add a filter for its own warnings only."""
    cases = [CASES[name] for name in ("squares", "norm", "exp", "powers", "integer")]
    given = json.dumps([[case.text for case in cases], POINTS])
    command = [sys.executable, "-c", FROM_A_COLD_START]
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx([case.optimum for case in cases], rel=1e-5)


def test_overlapping_solves_leave_the_filters_alone(monkeypatch):
    from cvxpy.reductions.solvers.solving_chain import SolvingChain

    solve, own, seen = SolvingChain.solve_via_data, threading.local(), []

    def paused(*given, **named):
        own.inside()
        seen.append(warnings.filters[:])
        return solve(*given, **named)

    def enter(inside):
        own.inside = inside
        shapedsl.parse("variable a\nminimize a^2 - a").solve(solver="clarabel")

    enter(None)  # Imports are over before the filters are noted.
    monkeypatch.setattr(SolvingChain, "solve_via_data", paused)
    before = warnings.filters[:]
    overlapped(enter)
    assert len(seen) >= 2 and all(filters == before for filters in [*seen, warnings.filters])


@pytest.mark.filterwarnings("error")
def test_no_warning_of_cvxpy_needs_a_filter(monkeypatch):
    from shapedsl.solvers import cvxpy_backend

    export = shapedsl.parse(CASES["semidefinite"].text).compile()._export
    monkeypatch.setitem(cvxpy_backend._SETTINGS, "scs", {"max_iters": 5})
    assert cvxpy_backend.solve(export.form, "scs", None).detail == "optimal_inaccurate"


def test_an_estimator_predicts_under_the_users_filters(monkeypatch):
    pytest.importorskip("sklearn", reason="the extra `sklearn` is not installed")
    from shapedsl.sklearn import ShapeRegressor

    x = np.array(POINTS["x"])[:, None]
    estimator = ShapeRegressor("f increasing", kernel="linear", ridge=1e-3).fit(x, x[:, 0])
    predict, seen = shapedsl.fits.fit.predict, []
    monkeypatch.setattr(
        shapedsl.fits.fit,
        "predict",
        lambda *given: seen.append(warnings.filters) or predict(*given),
    )
    estimator.predict(x)
    assert seen[0] is warnings.filters


def test_overlapping_pictures_leave_matplotlib_and_the_filters_alone():
    matplotlib = pytest.importorskip("matplotlib", reason="the extra `plot` is not installed")
    from matplotlib.figure import Figure

    from shapedsl.reports.plots.files import rendered

    def draw(_):
        (figure := Figure((1, 1))).text(0, 0, "价")
        return rendered(figure, "svg")

    alone, before = draw(0), (warnings.filters[:], matplotlib.rcParams["svg.fonttype"])
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(draw, range(24))) == {alone}
    assert (warnings.filters, matplotlib.rcParams["svg.fonttype"]) == before


def test_muting_is_for_one_thread_and_keeps_what_others_set():
    def other():
        warnings.warn("theirs", stacklevel=1)
        warnings.simplefilter("ignore", BytesWarning, append=True)

    with warnings.catch_warnings(record=True, action="always") as shown:
        before = warnings.filters[:]
        with warnings_muted() as heard, ThreadPoolExecutor(1) as pool:
            warnings.warn("ours", stacklevel=1)
            pool.submit(other).result()
        assert warnings.filters == [*before, ("ignore", None, BytesWarning, None, 0)]
    assert (heard, [str(warning.message) for warning in shown]) == (["ours"], ["theirs"])


def test_a_task_that_stays_at_home_warns_directly():
    with pytest.warns(shapedsl.ShapeWarning, match="about 0"):
        assert not run_away(work.complain, 0, this_process()).raised


def test_overlapping_tasks_give_the_blas_threads_back():
    def widths():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    run_each(abs, [0], Options(), "")  # This loads every BLAS.
    original = widths()
    with ThreadPoolExecutor(1) as pool:
        # Set from a thread that then ends, since threadpoolctl lets only one thread hold a limit.
        pool.submit(threadpool_limits, 2, "blas").result()
    try:
        before = widths()
        overlapped(lambda inside: run_each(lambda _: inside(), [0], Options(), ""))
        assert widths() == before
    finally:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, max(original, default=1), "blas").result()


def test_a_thread_works_alone_while_another_has_the_workers():
    with workers_reserved(2) as count, ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(run_each, work.process_id, range(2), Options(jobs=2), "").result()
    assert (count, theirs) == (2, [work.process_id(None)] * 2)


def test_only_one_thread_draws_its_progress(monkeypatch):
    painters = []
    monkeypatch.setattr(display._StatusLine, "redraw_until", lambda line, _: painters.append(line))
    monkeypatch.setattr(display, "_terminal", lambda: sys.stderr)

    def enter(inside):
        with display.progress("work"):
            inside()

    overlapped(enter)
    assert len(painters) == 1
