"""Tables that are already in memory: data frames, Arrow tables, dicts and structured arrays."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import codes
from shapedsl.tables.arrays import categories_of, cells_of, is_arrow, pandas_categoricals
from shapedsl.tables.columns import Cells
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table


class MemoryTable(Table):
    """A table whose columns the caller holds."""

    def __init__(self, label: str, data: Any, options: ReadOptions) -> None:
        labels, self._columns = _split(label, data)
        super().__init__(label, [str(name).strip() for name in labels], options)
        self._arrow_schema: Any = data.schema if is_arrow(data) else None
        if not self.names:
            raise _not_a_table(f"{label} has no columns")
        lengths = [
            self._length(name, column)
            for name, column in zip(self.header, self._columns, strict=True)
        ]
        self.row_count = lengths[0]
        for name, length in zip(self.header, lengths, strict=True):
            if length != lengths[0]:
                raise _not_a_table(
                    f"{label}: the columns differ in length: "
                    f"`{self.header[0]}` has {lengths[0]} values and `{name}` has {length}"
                )

    def _length(self, name: str, column: Any) -> int:
        if np.isscalar(column) or getattr(column, "shape", None) == ():
            return 1
        if isinstance(column, Set | Mapping) or not hasattr(column, "__len__"):
            message = f"{self.label}: column `{name}` is a {type(column).__name__}"
            raise _not_a_table(message, "a column is a list or an array, with one value per row")
        return len(column)

    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        yield [self._cells_at(position) for position in positions]

    def _categories(self, position: int) -> Sequence[object] | None:
        schema = self._arrow_schema
        is_from_pandas = bool(schema) and schema[position].name in pandas_categoricals(schema)
        return categories_of(self._columns[position], is_from_pandas)

    def _cells_at(self, position: int) -> Cells:
        place, schema = f"{self.label}: column `{self.header[position]}`", self._arrow_schema
        values = cells_of(self._columns[position], place, schema[position] if schema else None)
        if values.size != self.row_count:
            message = f"{place} has the shape {values.shape}"
            raise _not_a_table(message, "a column has one value per row")
        return values.reshape(-1)


def is_table(data: object) -> bool:
    """Whether this is a whole table, as opposed to one column."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def _split(label: str, data: Any) -> tuple[Sequence[object], Sequence[Any]]:
    """The column labels and the columns. Frames are known by their methods, never imported."""
    if isinstance(data, Mapping):
        return list(data), list(data.values())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return data.dtype.names, [data[name] for name in data.dtype.names]
    if is_table(data) and hasattr(data, "iloc"):
        return list(data.columns), [data.iloc[:, place] for place in range(len(data.columns))]
    if is_table(data) and hasattr(data, "get_columns"):
        return data.columns, data.get_columns()
    if is_table(data) and hasattr(data, "column_names"):
        return data.column_names, data.columns
    advice = "give a path, a data frame, or a dict of columns such as {'x': [1, 2], 'y': [3, 4]}"
    if hasattr(type(data), "collect"):
        advice = "call .collect() on it first"
    raise _not_a_table(f"{label} is a {type(data).__name__}, not a table", advice)


def _not_a_table(message: str, advice: str | None = None) -> DataError:
    return DataError(Diagnostic(codes.NOT_A_TABLE, message, suggestion=advice))
