"""One line of progress on standard error, if that is a terminal and the work is slow."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TextIO

from shapedsl.diagnostics import printable

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_DRAWING = threading.Lock()
_ON_SHOW = threading.Lock()  # The terminal has room for one thread's line.


@dataclass
class Stage:
    """A step of the work. `done` counts up to `total`, if known, and `note` is any other news."""

    label: str
    total: int | None = None
    done: int = 0
    note: str = ""

    def advance(self, count: int = 1) -> None:
        self.done += count

    def __str__(self) -> str:
        count = f"{self.done:,}/{self.total:,}" if self.total else f"{self.done:,}"
        parts = (self.label, count if self.total or self.done else "", self.note)
        return " ".join(filter(None, parts))


@dataclass
class _StatusLine:
    """The line on which the open stages are shown. Without a stream, it shows nothing."""

    stream: TextIO | None
    stages: list[Stage] = field(default_factory=list)
    width: int = 0

    def redraw_until(self, finished: threading.Event) -> None:
        started, pause = time.monotonic(), _QUIET_SECONDS
        while not finished.wait(pause):
            news = ": ".join(filter(None, map(str, self.stages)))
            self.show(f"[{time.monotonic() - started:.0f} s] {news}")
            pause = _REDRAW_SECONDS

    def show(self, text: str) -> None:
        if self.stream is None:
            return
        # A terminal that has gone away is no reason to stop the work.
        with _DRAWING, suppress(OSError, ValueError):
            if not (text or self.width):
                return
            room = (os.get_terminal_size(self.stream.fileno()).columns or 80) - 1
            text = printable(text).replace("\n", " ")[:room]
            self.stream.write("\r" + text.ljust(min(self.width, room)) + "\r" * (not text))
            self.stream.flush()
            self.width = len(text)


_LINE: ContextVar[_StatusLine | None] = ContextVar("line", default=None)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Stage]:
    """Show a stage of work. One that starts inside another is shown after it, on the same line."""
    line, stage = _LINE.get(), Stage(label, total)
    if line is None:
        with showing_on(_terminal()), progress(label, total) as stage:
            yield stage
        return
    line.stages.append(stage)
    try:
        yield stage
    finally:
        line.stages.pop()


def report_progress(note: str) -> None:
    """Give the innermost stage, if there is one, this note."""
    if (line := _LINE.get()) is not None and line.stages:
        line.stages[-1].note = note


def progress_paused() -> AbstractContextManager[object]:
    """No thread draws its line meanwhile."""
    return _DRAWING


def erase_progress() -> None:
    """Make room for a message. The line comes back below it."""
    if (line := _LINE.get()) is not None:
        line.show("")


@contextmanager
def showing_on(stream: TextIO | None) -> Iterator[None]:
    line, finished = _StatusLine(stream), threading.Event()
    painter = threading.Thread(target=line.redraw_until, args=(finished,), daemon=True)
    token = _LINE.set(line)
    is_shown = stream is not None and _ON_SHOW.acquire(blocking=False)
    try:
        if is_shown:
            painter.start()
        yield
    finally:
        _LINE.reset(token)
        finished.set()
        if is_shown:
            _ON_SHOW.release()
        if painter.is_alive():
            painter.join()
        line.show("")


def _terminal() -> TextIO | None:
    with suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr
    return None
