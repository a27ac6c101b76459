"""Writing an output file: all of it or nothing, and never over an input."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.records import codes
from shapedsl.tables import parquet_files


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Fail now if `open_output` would, so that no work is lost."""
    with _explained(path):
        _require_free(path, inputs)
        if not _is_stream(path):
            temporary = _beside(path)
            temporary.touch(exist_ok=False)
            temporary.unlink()


@contextlib.contextmanager
def open_output(path: Path, inputs: Iterable[Path]) -> Iterator[TextIO]:
    """A UTF-8 file that takes the place of `path` only once it is complete and on disk."""
    with _explained(path):
        _require_free(path, inputs)
        if _is_stream(path):
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        temporary = _beside(path)
        try:
            with temporary.open("x", encoding="utf-8", newline="") as file:
                if path.exists():
                    temporary.chmod(stat.S_IMODE(path.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(os.path.realpath(path))
        finally:
            temporary.unlink(missing_ok=True)


def _require_free(path: Path, inputs: Iterable[Path]) -> None:
    # This is what would be replaced. Unlike the system, it finds a file behind `missing/..`.
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise _cannot_write(path, "it is a directory")
    if not target.is_file():
        return
    files = (file for source in inputs for file in (source, *parquet_files(source)))
    if any(_is_input(target, file) for file in files):
        message = f"will not write over {path}: it is one of the inputs"
        raise DataError(Diagnostic(codes.OVERWRITES_INPUT, message, None, "choose another name"))
    if not os.access(target, os.W_OK):
        raise _cannot_write(path, "the file is read-only")


def _is_input(target: Path, file: Path) -> bool:
    """A fit that was moved has lost the way to its inputs, but still knows their names."""
    return target.samefile(file) if os.path.exists(file) else target.name == file.name  # noqa: PTH110


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced."""
    return path.exists() and not path.is_file()


def _beside(path: Path) -> Path:
    return Path(os.path.realpath(path)).with_name(f".shapedsl-{secrets.token_hex(6)}.tmp")


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    if "\0" in str(path):
        raise _cannot_write(path, "that is not a valid path")
    try:
        yield
    except BrokenPipeError:
        raise
    except FileNotFoundError:
        raise _cannot_write(path, "its directory does not exist") from None
    except OSError as error:
        raise _cannot_write(path, (error.strerror or str(error)).lower()) from None


def _cannot_write(path: Path, reason: str) -> DataError:
    return DataError(Diagnostic(codes.CANNOT_WRITE, f"cannot write {path}: {reason}"))
