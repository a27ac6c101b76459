"""Breaking work off when its time is up. Each thread has a clock of its own."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_END: ContextVar[float] = ContextVar("end", default=math.inf)


class OutOfTimeError(Exception):
    """A checkpoint was passed too late."""


@contextmanager
def allowing(seconds: float | None) -> Iterator[None]:
    """Give the work inside so long, or any time for None, whatever the work outside was given."""
    token = _END.set(math.inf if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _END.reset(token)


def seconds_left() -> float:
    """For work that takes a limit of its own. It is infinite where there is none."""
    return max(_END.get() - time.monotonic(), 0.0)


def checkpoint() -> None:
    """For steps that long work repeats, such as evaluating a kernel."""
    if time.monotonic() >= _END.get():
        raise OutOfTimeError
