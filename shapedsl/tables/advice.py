"""Advice names a table's options as a `data` statement writes them. Other callers respell them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TypeAlias

from shapedsl.diagnostics import DataError, Diagnostic

# Each option's values, without their quotes. Only `missing` has several.
Settings: TypeAlias = Mapping[str, Sequence[str]]

_SPELLING: ContextVar[Callable[[Settings], str]] = ContextVar("spelling")
_SETTINGS = re.compile(r"(?:the table )?(?:the option )?`(\w+ = [^`]+)`")
_SETTING = re.compile(r'(\w+) = (\[(?:"[^"]*"|[^]"])*\]|"[^"]*"|[^,]+)')
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_VALUE = re.compile(r'"([^"]*)"|([^][, ]+)')


def settings_in(written: str) -> Settings:
    """Those of text such as `header = 1, missing = ["x", -9]`."""
    found = _SETTING.findall(written)
    return {name: [*map("".join, _VALUE.findall(values))] for name, values in found}


def respelt(found: Diagnostic, spell: Callable[[Settings], str]) -> Diagnostic:
    advice = found.suggestion and _SETTINGS.sub(
        lambda written: f"`{spell(settings_in(written[1]))}`", found.suggestion
    )
    return replace(found, suggestion=advice)


def as_call(settings: Settings) -> str:
    """For a caller in Python, where no `data` statement is at hand."""
    spelt = {
        name: [own if _NUMBER.fullmatch(own) else f'"{own}"' for own in values]
        for name, values in settings.items()
    }
    lists = {name: f"[{', '.join(own)}]" if own[1:] else own[0] for name, own in spelt.items()}
    return f"shapedsl.table(data, {', '.join(f'{name}={own}' for name, own in lists.items())})"


@contextmanager
def advising(spell: Callable[[Settings], str]) -> Iterator[None]:
    """The outermost caller, which is the one that the user called, has its way."""
    token = _SPELLING.set(spell := _SPELLING.get(spell))
    try:
        yield
    except DataError as error:
        raise type(error)(*(respelt(found, spell) for found in error.diagnostics)) from None
    finally:
        _SPELLING.reset(token)
