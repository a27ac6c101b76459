"""Raising and collecting errors.

A ModelError with no diagnostics abandons a statement whose cause has been reported already.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from shapedsl.diagnostics import ColumnError, Diagnostic, ModelError, Span
from shapedsl.semantics import codes

MAX_ERRORS = 100

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def error(code: str, message: str, span: Span | None, advice: str | None = None) -> ModelError:
    return ModelError(Diagnostic(code, message, span, advice))


def listing(names: Iterable[str], conjunction: str = "and") -> str:
    """`a`, `b` and `c`; a long list is cut short."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 12:
        return f"{', '.join(quoted[:10])} {conjunction} {len(quoted) - 10} more"
    return f" {conjunction} ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


class Report:
    """Errors and warnings, one for each code and place, however often a place is expanded."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, Span | str], Diagnostic] = {}
        self._errors = 0
        self.failed = False

    def add(self, *diagnostics: Diagnostic) -> None:
        for diagnostic in diagnostics:
            key = diagnostic.code, diagnostic.span or diagnostic.message
            if diagnostic.severity == "error":
                self._errors += key not in self._found
                self.failed = True
            self._found.setdefault(key, diagnostic)

    @property
    def is_full(self) -> bool:
        return self._errors >= MAX_ERRORS

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except ModelError as failure:
            self.add(*failure.diagnostics)
            self.failed = True

    def of_severity(self, severity: str) -> tuple[Diagnostic, ...]:
        found = (d for d in self._found.values() if d.severity == severity)
        return tuple(sorted(found, key=lambda d: d.span.start if d.span else -1))

    def raise_errors(self) -> None:
        if self.failed:
            errors = self.of_severity("error")
            missing = any(diagnostic.code == codes.MISSING_COLUMN for diagnostic in errors)
            raise (ColumnError if missing else ModelError)(*errors)


def each(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Like `map`, except that one failure does not hide the others."""
    report, results = Report(), []
    for item in items:
        with report.catching():
            results.append(function(item))
        if report.is_full:
            break
    report.raise_errors()
    return results


def each_joined(
    function: Callable[[_Item], list[_Result]], items: Sequence[_Item]
) -> list[_Result]:
    return [result for results in each(function, items) for result in results]
