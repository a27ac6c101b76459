"""Reading a file, with an account of why it cannot be read."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from shapedsl.diagnostics import DataError, Diagnostic, ShapeError, Span, did_you_mean
from shapedsl.tables import codes

_START_BYTES = 8
_MOST_TEXT_MEGABYTES = 256


class Content:
    """A table's bytes, to be read any number of times. Those of a pipe are kept for that."""

    def __init__(self, path: Path | None, span: Span | None = None) -> None:
        """Without a path, this is standard input."""
        self.path = path
        self.span = span
        self.label = "standard input" if path is None else str(path)
        self._stored: Path | bytes
        if path is None:
            self._stored = _standard_input()
        else:
            with _explained(path, "table", span):
                if path.is_char_device() or path.is_block_device():
                    raise OSError(errno.ENODEV, "it is a device, which may never end")
                self._stored = path.absolute() if path.is_file() else path.read_bytes()
        with self.open() as file:
            self.start = file.read(_START_BYTES)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if isinstance(self._stored, bytes):
            yield io.BytesIO(self._stored)
            return
        with (
            _explained(self.path or self._stored, "table", self.span, OSError),
            self._stored.open("rb") as file,
        ):
            yield file


def import_extra(module: str, extra: str, label: str, span: Span | None) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        message = f"reading {label} needs an extra: pip install '.[{extra}]', in a clone"
        raise DataError(Diagnostic(codes.MISSING_EXTRA, message, span)) from None


@contextmanager
def damage_reported(label: str, what: str, span: Span | None = None) -> Iterator[None]:
    """Around a library's reader, which may raise anything for a damaged file."""
    try:
        yield
    except (ShapeError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        message = f"cannot read {label} as {what}: {reason}"
        raise DataError(Diagnostic(codes.UNREADABLE_FILE, message, span)) from None


def as_path(path: str | os.PathLike[str], what: str) -> Path:
    try:
        return Path(path)
    except TypeError:
        message = f"the {what} must be a path, not a {type(path).__name__}"
        raise DataError(Diagnostic(codes.UNREADABLE_FILE, message)) from None


def read_bytes(path: Path, what: str) -> bytes:
    """A whole file of moderate size. `what` says what it should hold."""
    with _explained(path, what, None), path.open("rb") as file:
        blocks = [*islice(iter(lambda: file.read(2**20), b""), _MOST_TEXT_MEGABYTES + 1)]
    if len(blocks) > _MOST_TEXT_MEGABYTES:
        message = f"{path} is not a {what}: it is over the limit of {_MOST_TEXT_MEGABYTES} MB"
        raise DataError(Diagnostic(codes.UNREADABLE_FILE, message))
    return b"".join(blocks)


def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        message = "`--data -` reads standard input, but nothing is piped in"
        raise DataError(Diagnostic(codes.UNREADABLE_FILE, message))
    return sys.stdin.buffer.read()


@contextmanager
def _explained(
    path: Path,
    what: str,
    span: Span | None,
    caught: type[Exception] | tuple[type[Exception], ...] = (OSError, ValueError),
) -> Iterator[None]:
    try:
        yield
    except caught as error:
        message = f"cannot read the {what} {path}: {_reason(path, error)}"
        advice = _similar_file(path) if isinstance(error, FileNotFoundError) else None
        raise DataError(Diagnostic(codes.UNREADABLE_FILE, message, span, advice)) from None


def _reason(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, OSError):
        is_directory = isinstance(error, IsADirectoryError | PermissionError) and is_folder(path)
        return "it is a directory" if is_directory else (error.strerror or str(error)).lower()
    return "that is not a valid path"


def is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def _similar_file(path: Path) -> str | None:
    try:
        return did_you_mean(path.name, (other.name for other in path.parent.iterdir()))
    except OSError:
        return None
