"""The tables that `--data` names, and the advice on how to read them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from shapedsl.cli.codes import bad_usage
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import Content

STANDARD_INPUT = "-"

_SETTINGS = re.compile(r"(?:the table )?(?:the option )?`(\w+ = [^`]+)`")
_SETTING = re.compile(r'(\w+) = ("[^"]*"|[^,]+)')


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


@contextmanager
def advising_option_flag() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(*map(with_option_flag, error.diagnostics)) from None


def with_option_flag(found: Diagnostic) -> Diagnostic:
    """A table's advice is written for a `data` statement, and here --option takes its place."""

    def flags(written: re.Match[str]) -> str:
        pairs = (name + "=" + value.strip('"') for name, value in _SETTING.findall(written[1]))
        return f"`{' '.join(f'--option {shlex.quote(pair)}' for pair in pairs)}`"

    advice = found.suggestion and _SETTINGS.sub(flags, found.suggestion)
    return replace(found, suggestion=advice)


def _source(path: str) -> Path | Content:
    return Content(None) if path == STANDARD_INPUT else Path(path)


def _table_and_path(value: str) -> tuple[str | None, str]:
    name, equals, path = value.partition("=")
    if equals and name.isidentifier() and not os.path.lexists(value):
        return name, path
    return None, value
