"""Reading parsed JSON that may be wrong in any way, with the path to whatever is."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from shapedsl.model.formulas import Array

Value = TypeVar("Value")
TOO_DEEP = "it is nested too deeply"
_MAX_DEPTH = 300


class Damaged(Exception):
    """A fault in a saved fit. Its arguments are the cause, then any diagnostics of the model."""


@dataclass(frozen=True)
class Entry:
    """A value in a JSON document, and the path to it."""

    value: Any
    path: str = ""

    def fault(self, complaint: str) -> Damaged:
        return Damaged(f"`{self.path}` {complaint}")

    def read(self, kind: type[Value]) -> Value:
        """The value as any type that msgspec knows, dataclasses among them."""
        try:
            return msgspec.convert(self.value, kind)
        except (msgspec.ValidationError, UnicodeError) as error:
            cause, _, within = str(error).partition(" - at `$")
            raise Damaged(f"`{self.path}{within.rstrip('`')}` is wrong: {cause}") from None

    def optional(self, kind: type[Value]) -> Value | None:
        return None if self.value is None else self.read(kind)

    def get(self, key: str, default: object = None) -> "Entry":
        if not isinstance(self.value, dict):
            raise self.fault("must be an object")
        return Entry(self.value.get(key, default), f"{self.path}.{key}".lstrip("."))

    def __getitem__(self, key: str) -> "Entry":
        child = self.get(key)
        if key not in self.value:
            raise child.fault("is missing")
        return child

    def entries(self) -> dict[str, "Entry"]:
        return {key: self[key] for key in self.read(dict)}

    def items(self, count: int | None = None, most: int = sys.maxsize) -> list["Entry"]:
        values = self._counted(self.read(list), count)
        if len(values) > most:
            raise self.fault(f"has {len(values):,} entries, and the limit is {most:,}")
        return [*map(self._child, range(len(values)))]

    def choice(self, choices: Collection[str]) -> str:
        if (choice := self.read(str)) not in choices:
            raise self.fault(f"must be one of {', '.join(choices)}")
        return choice

    def positive(self) -> float:
        if (value := self.read(float)) <= 0:
            raise self.fault("must be positive")
        return value

    def whole(self, least: int = 0, most: int = 2**53) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            raise self.fault(f"must be a whole number from {least} to {most}")
        return self.value

    def vector(self, count: int | None = None) -> Array:
        return np.array(self._counted(self.read(list[float]), count))

    def matrix(self, rows: int, columns: int) -> Array:
        return np.array([row.vector(columns) for row in self.items(rows)]).reshape(rows, columns)

    def require_finite(self, depth: int = 0) -> None:
        """Require of a list or an object that its depth is bounded and every number finite."""
        if depth >= _MAX_DEPTH:
            raise Damaged(TOO_DEEP)
        is_object = isinstance(self.value, dict)
        for key, value in self.value.items() if is_object else enumerate(self.value):
            if isinstance(value, dict | list):
                self._child(key).require_finite(depth + 1)
            elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
                raise self._child(key).fault("must be a finite number")

    def _child(self, key: str | int) -> "Entry":
        return self[key] if isinstance(key, str) else Entry(self.value[key], f"{self.path}[{key}]")

    def _counted(self, values: list[Value], count: int | None) -> list[Value]:
        if count is not None and len(values) != count:
            raise self.fault(f"must have {count} entries, not {len(values)}")
        return values
