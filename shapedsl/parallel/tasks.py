"""One piece of work, run alike in every process, with what it starts from and sends home."""

import io
import os
import pickle
import secrets
import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from shapedsl.diagnostics import ShapeError
from shapedsl.parallel.display import showing_on

State = TypeVar("State")

IN_TASK = ContextVar("in_task", default=False)

# Warning filters, BLAS threads and the verifier's precision belong to a whole process, and a
# cluster's worker may have several threads.
_ONE_AT_A_TIME = threading.Lock()
_LIMITING = threading.Lock()
_IMPORTED_AS = secrets.token_hex(8)


@dataclass(frozen=True)
class Reply:
    """What a task sends home: its value or its error, and its warnings."""

    value: Any
    error: ShapeError | None
    raised: tuple[tuple[str, type[Warning], str, int], ...]

    def open(self) -> Any:
        """Warn, and return or raise, as the work would have done here."""
        for warning in self.raised:
            warnings.warn_explicit(*warning)
        if self.error is not None:
            raise self.error
        return self.value


def run_here(function: Callable[[Any], Any], item: object) -> Any:
    """On one BLAS thread, since the number of threads changes how sums are rounded."""
    if IN_TASK.get():
        return function(item)
    token = IN_TASK.set(True)
    try:
        with _one_thread():
            return function(item)
    finally:
        IN_TASK.reset(token)


def this_process() -> str:
    """A name that no other process has, on any machine."""
    return f"{_IMPORTED_AS}-{os.getpid()}"


def run_away(function: Callable[[Any], Any], item: object, home: str) -> Reply:
    """An error travels as a value, so that the first in order is raised and not the fastest.

    Warnings travel too, unless this is the `home` process after all, whose filters are the user's.
    """
    value, error, is_home = None, None, home == this_process()
    nothing = nullcontext(list[warnings.WarningMessage]())
    recording = nothing if is_home else warnings.catch_warnings(record=True, action="always")
    with _ONE_AT_A_TIME, showing_on(None), recording as caught:
        try:
            value = run_here(function, item)
        except ShapeError as raised:
            error = raised
    found = tuple((str(w.message), w.category, w.filename, w.lineno) for w in caught)
    return Reply(value, error, found)


def _one_thread() -> Any:
    """Limit the pools that have several threads.

    One that another thread has limited is left out, or its limit would be restored for good.
    """
    with _LIMITING:
        libraries = _libraries()
        wide = [pool.filepath for pool in libraries.lib_controllers if pool.num_threads != 1]
        return libraries.select(filepath=wide).limit(limits=1)


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    # SciPy has a BLAS of its own, and only a library that is loaded can be limited.
    import_module("scipy.linalg")
    return ThreadpoolController()


class Pickled(Generic[State]):
    """A starting state. Each task gets a copy, with arrays laid out as they are in a worker."""

    def __init__(self, state: State) -> None:
        from cloudpickle import Pickler  # type: ignore[import-untyped]

        class WithRecipes(Pickler):  # type: ignore[misc]
            """A pickler that takes weak dictionaries too."""

            dispatch_table = Pickler.dispatch_table.new_child({WeakKeyDictionary: _entries})

        file = io.BytesIO()
        WithRecipes(file).dump(state)
        self._bytes = file.getvalue()

    def restore(self) -> State:
        state: State = pickle.loads(self._bytes)
        return state


def _entries(cache: WeakKeyDictionary[Any, Any]) -> tuple[object, ...]:
    return WeakKeyDictionary, (dict(cache),)
