"""Matching a model's column names with a header's, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial

_GAP = re.compile(r"[\s_\u200b\ufeff]+|(?<=\w)[.-](?=[^\W\d])")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\s_]+(?=\d)")

# The labels in a table's column, or None where they are not known.
LevelSource = Callable[[str, str], tuple[float | str, ...] | None]


class ColumnNames(tuple[str, ...]):
    """A table's names. One that differs from exactly one of them in case or spacing is `in` it."""

    # Names that other tables have exactly, and that therefore mean their columns.
    taken: frozenset[str] = frozenset()
    levels: Callable[[str], tuple[float | str, ...] | None] | None = None
    holds_labels: Callable[[str], bool] | None = None
    is_saved: bool = False

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        found = self.matches(name)
        return found == [name] or (len(found) == 1 and name not in self.taken)

    def matches(self, name: str) -> list[str]:
        near = self._by_key.get(_key(name), [])
        return [name] if name in near else near

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self:
            groups.setdefault(_key(name), []).append(name)
        return groups


def loose_schema(
    schema: Mapping[str, Iterable[str]],
    levels: LevelSource | None = None,
    holds_labels: Callable[[str, str], bool] | None = None,
    is_saved: bool = False,
) -> dict[str, tuple[str, ...]]:
    """The same names, for the checker to match as the tables themselves do."""
    loose = {table: ColumnNames(names) for table, names in schema.items()}
    taken = frozenset(name for names in loose.values() for name in names)
    for table, names in loose.items():
        names.taken, names.is_saved = taken, is_saved
        names.levels = levels and partial(levels, table)
        names.holds_labels = holds_labels and partial(holds_labels, table)
    return dict(loose)


def levels_in(
    schema: Mapping[str, Iterable[str]], table: str, name: str
) -> tuple[float | str, ...] | None:
    """A column's labels, if the schema knows them."""
    names = schema.get(table)
    return names.levels(name) if isinstance(names, ColumnNames) and names.levels else None


def knows_levels(schema: Mapping[str, Iterable[str]], table: str) -> bool:
    return isinstance(names := schema.get(table), ColumnNames) and names.levels is not None


def is_saved(schema: Mapping[str, Iterable[str]], table: str) -> bool:
    """Whether a fit recorded the schema, which then knows only what that fit read as labels."""
    return isinstance(names := schema.get(table), ColumnNames) and names.is_saved


def holds_labels(schema: Mapping[str, Iterable[str]], table: str, name: str) -> bool:
    """Whether the schema knows a column to be text or categorical."""
    names = schema.get(table)
    if not isinstance(names, ColumnNames) or name not in names:
        return False
    return names.holds_labels is not None and names.holds_labels(name)


def own_name(names: Iterable[str], name: str) -> str:
    """How the header spells a column."""
    header = names if isinstance(names, ColumnNames) else ColumnNames(names)
    return next(iter(header.matches(name)), name)


def _key(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _GAP.sub("", _BETWEEN_DIGITS.sub("/", folded))
