"""The tables that `--data` names, and the advice on how to read them."""

import os
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from shapedsl.cli.codes import bad_usage
from shapedsl.diagnostics import Diagnostic
from shapedsl.tables import Content
from shapedsl.tables.advice import Settings, advising, respelt

STANDARD_INPUT = "-"


def data_from(values: Sequence[str]) -> Path | Content | dict[str, Path | Content] | None:
    """The `data` argument that these --data flags stand for. Standard input is read here."""
    pairs = [_table_and_path(value) for value in values]
    named = {name: path for name, path in pairs if name is not None}
    if len(pairs) > 1 and len(named) < len(pairs):
        raise bad_usage(
            "with several --data flags, each names a different table: --data TABLE=PATH"
        )
    if [*named.values()].count(STANDARD_INPUT) > 1:
        raise bad_usage("standard input can hold only one table")
    if pairs and not named:
        return _source(pairs[0][1])
    return {name: _source(path) for name, path in named.items()} or None


def data_paths(values: Sequence[str]) -> list[Path]:
    """The files that these flags read, with any that is redirected to standard input."""
    written = [_table_and_path(value)[1] for value in values]
    return [Path("/dev/stdin" if path == STANDARD_INPUT else path) for path in written]


def advising_option_flag() -> AbstractContextManager[None]:
    return advising(_flags)


def with_option_flag(found: Diagnostic) -> Diagnostic:
    return respelt(found, _flags)


def _flags(settings: Settings) -> str:
    pairs = (f"{name}={value}" for name, values in settings.items() for value in values)
    return " ".join(f"--option {shlex.quote(pair)}" for pair in pairs)


def _source(path: str) -> Path | Content:
    return Content(None) if path == STANDARD_INPUT else Path(path)


def _table_and_path(value: str) -> tuple[str | None, str]:
    name, equals, path = value.partition("=")
    if equals and name.isidentifier() and not os.path.lexists(value):
        return name, path
    return None, value
