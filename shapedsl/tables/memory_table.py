"""Tables that are already in memory: data frames, Arrow tables, dicts and structured arrays."""

import importlib
import json
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import codes
from shapedsl.tables.columns import Cells
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table

_PERIOD = "pandas.period"


class MemoryTable(Table):
    """A table whose columns the caller holds."""

    def __init__(self, label: str, data: Any, options: ReadOptions) -> None:
        labels, self._columns = _split(label, data)
        super().__init__(label, [str(name).strip() for name in labels], options)
        self._arrow_schema = data.schema if _is_arrow(data) else None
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

    def _categories(self, position: int) -> Sequence[object]:
        return categories_of(self._columns[position])

    def _cells_at(self, position: int) -> Cells:
        column, schema = self._columns[position], self._arrow_schema
        place = f"{self.label}: column `{self.header[position]}`"
        if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
            column = getattr(column, "array", column).__arrow_array__()
        if _is_arrow(column) and hasattr(column, "null_count"):
            values = arrow_cells(column, schema[position].metadata if schema else None, place)
        else:
            values = _as_array(column)
        if values.size != self.row_count:
            message = f"{place} has the shape {values.shape}"
            raise _not_a_table(message, "a column has one value per row")
        return values.reshape(-1)


def categories_of(column: Any) -> list[object]:
    """The categories of a pandas categorical or a polars enum, in their order."""
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    return [] if categories is None or not hasattr(categories, "to_list") else categories.to_list()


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


def _as_array(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ma.MaskedArray):
        values = np.array(list(column.data.flat), dtype=object).reshape(column.shape)
        values[np.ma.getmaskarray(column)] = None
        return values
    if isinstance(column, list | tuple) and not set(map(type, column)) <= {float, int, np.float64}:
        # NumPy would turn a mixed list into text, and refuses a ragged one.
        return np.fromiter(column, dtype=object, count=len(column))
    return np.asarray(column)


def _not_a_table(message: str, advice: str | None = None) -> DataError:
    return DataError(Diagnostic(codes.NOT_A_TABLE, message, suggestion=advice))


def _is_arrow(data: object) -> bool:
    return type(data).__module__.partition(".")[0] == "pyarrow"


def arrow_cells(column: Any, metadata: Mapping[bytes, bytes] | None, place: str) -> NDArray[Any]:
    """An Arrow column's cells. Its field's `metadata` may name a type that is not registered."""
    # Converted whole, a chunked dictionary would give its missing cells a value.
    if chunks := getattr(column, "chunks", None):
        return np.concatenate([arrow_cells(chunk, metadata, place) for chunk in chunks])
    if hasattr(column, "dictionary_decode"):
        column = column.dictionary_decode()
    if getattr(column.type, "extension_name", None) == _PERIOD:
        return _periods(column.cast("int64"), column.type.__arrow_ext_serialize__(), place)
    if metadata and metadata.get(b"ARROW:extension:name") == _PERIOD.encode():
        return _periods(column, metadata[b"ARROW:extension:metadata"], place)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _periods(counts: Any, settings: bytes, place: str) -> NDArray[Any]:
    """Arrow stores a period as a count of months or the like, which is no user's number."""
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        message = f"{place} holds periods, which only pandas can read"
        advice = "install pandas, or save the column as dates"
        raise DataError(Diagnostic(codes.MISSING_EXTRA, message, suggestion=advice)) from None
    unit = json.loads(settings)["freq"]
    periods = [n if n is None else pandas.Period(ordinal=n, freq=unit) for n in counts.to_pylist()]
    return np.array(periods, dtype=object)
