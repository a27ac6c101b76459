"""Work in other processes of this machine, through joblib."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from shapedsl.diagnostics import Diagnostic, SolveError
from shapedsl.parallel import codes
from shapedsl.parallel.tasks import Reply, run_away, this_process

# joblib has one pool for the process, and work that fails kills every worker in it.
_POOL = threading.Lock()


class _Abandoned(Exception):
    """The signal that the replies still to come are not wanted."""


@contextmanager
def workers_reserved(wanted: int) -> Iterator[int]:
    """How many workers this thread may use: one, itself, while another thread has the pool."""
    is_ours = wanted > 1 and _POOL.acquire(blocking=False)
    try:
        yield wanted if is_ours else 1
    finally:
        if is_ours:
            _POOL.release()


def worker_count(jobs: int | None) -> int:
    if jobs != -1:
        return int(jobs or 1)
    import joblib

    return int(joblib.cpu_count())


def in_processes(
    function: Callable[[Any], Any], items: Sequence[object], workers: int
) -> Generator[Reply, None, None]:
    import joblib

    # Without memory maps, a worker's arrays are writable and aligned as they are here.
    pool = joblib.Parallel(workers, "loky", return_as="generator", batch_size=1, max_nbytes=None)
    replies = None
    try:
        with _workers_deaf_to_interrupts():
            task = joblib.delayed(partial(_run_for, os.getpid(), this_process(), function))
            replies = pool(map(task, items))
        for _ in items:
            yield next(replies)
        next(replies, None)
    except BrokenExecutor:
        message = "a worker process was killed, perhaps for lack of memory; try fewer `jobs`"
        raise SolveError(Diagnostic(codes.WORKER_LOST, message)) from None
    finally:
        # This kills any busy workers. So would closing, but with a warning of the unused results.
        if replies is not None:
            with suppress(_Abandoned):
                replies.throw(_Abandoned())


def _run_for(parent: int, home: str, function: Callable[[Any], Any], item: object) -> Reply:
    # joblib stays in the calling process where that may have no children.
    if os.name == "posix" and os.getpid() != parent:
        _end_with(parent)
    return run_away(function, item, home)


@cache
def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _workers_deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process on a terminal. Only this one should act, and end the others."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_tracker

    # Workers inherit the mask, but starting a tracker clears it.
    resource_tracker.ensure_running()
    loky_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
