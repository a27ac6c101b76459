"""Reading parsed JSON that may be wrong in any way, with the path to whatever is."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shapedsl.model.formulas import Array

Value = TypeVar("Value")
_MAX_DEPTH = 300


class Damaged(Exception):
    """A saved fit does not follow its format."""


@dataclass(frozen=True)
class Field:
    value: object
    path: str = ""
    depth: int = 0

    def fault(self, complaint: str) -> Damaged:
        return Damaged(f"`{self.path}` {complaint}")

    def __getitem__(self, key: str) -> "Field":
        entries = self._mapping()
        child = self._child(entries.get(key), f"{self.path}.{key}".lstrip("."))
        if key not in entries:
            raise child.fault("is missing")
        return child

    def entries(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self._mapping()}

    def items(self, count: int | None = None) -> list["Field"]:
        values = self._list(count)
        return [self._child(value, f"{self.path}[{i}]") for i, value in enumerate(values)]

    def at_most(self, count: int) -> "Field":
        if (length := len(self._list(None))) > count:
            raise self.fault(f"has {length:,} entries, and the limit is {count:,}")
        return self

    def optional(self, read: Callable[["Field"], Value]) -> Value | None:
        return None if self.value is None else read(self)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.fault("must be text")
        return self.value

    def choice(self, choices: Collection[Value]) -> Value:
        for choice in choices:
            if choice == self.value:
                return choice
        raise self.fault(f"must be one of {', '.join(map(str, choices))}")

    def number(self) -> float:
        if isinstance(self.value, int | float) and not isinstance(self.value, bool):
            try:
                if math.isfinite(self.value):
                    return float(self.value)
            except OverflowError:
                pass
        raise self.fault("must be a finite number")

    def positive(self) -> float:
        if self.number() <= 0:
            raise self.fault("must be positive")
        return self.number()

    def whole(self, least: int = 0, most: int = 2**53) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            raise self.fault(f"must be a whole number from {least} to {most}")
        return self.value

    def vector(self, count: int | None = None) -> Array:
        values = self._list(count)
        if (
            set(map(type, values)) <= {float}
            and np.isfinite(array := np.array(values, float)).all()
        ):
            return array
        return np.array([item.number() for item in self.items()], dtype=float)

    def matrix(self, rows: int, columns: int) -> Array:
        return np.array([row.vector(columns) for row in self.items(rows)]).reshape(rows, columns)

    def _mapping(self) -> dict[str, object]:
        if not isinstance(self.value, dict):
            raise self.fault("must be an object")
        return self.value

    def _list(self, count: int | None) -> list[object]:
        if not isinstance(self.value, list):
            raise self.fault("must be a list")
        if count is not None and len(self.value) != count:
            raise self.fault(f"must have {count} entries, not {len(self.value)}")
        return self.value

    def _child(self, value: object, path: str) -> "Field":
        if self.depth >= _MAX_DEPTH:
            raise Damaged("it is nested too deeply")
        return Field(value, path, self.depth + 1)
