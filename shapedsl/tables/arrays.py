"""A library's column as cells, with nothing lost. Libraries are known by their methods."""

import importlib
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.tables import codes

# From here on, distinct whole numbers can be the same double.
EXACT_INTEGERS = 2.0**53

_PERIOD, _UUID = "pandas.period", "arrow.uuid"
# Arrow's types that NumPy holds as they are, but for a time's zone.
_NUMPY_TYPE = re.compile(r"u?int|(half)?float|double|bool|date|timestamp|duration|(large_)?string$")


def cells_of(column: Any, place: str = "", field: Any = None) -> NDArray[Any]:
    """Of a NumPy type where one holds every cell, and else of objects.

    `place` names the column in messages. An Arrow `field` may name a type that is not registered.
    """
    if isinstance(column, np.ma.MaskedArray):
        values = _objects(column.data.flat).reshape(column.shape)
        values[np.ma.getmaskarray(column)] = None
        return values
    if str(getattr(column, "dtype", "")).startswith("Extension"):  # Arrow's, held by polars.
        frame = column.to_frame().to_arrow()
        column, field = frame.column(0), frame.field(0)
    if (arrow := _as_arrow(column)) is not None:
        pieces = [_arrow_cells(c, getattr(field, "metadata", None) or {}, place) for c in arrow]
        is_mixed = len({piece.dtype for piece in pieces}) > 1
        return np.concatenate(pieces or [np.empty(0)], dtype=object if is_mixed else None)
    if isinstance(column, list | tuple):
        # NumPy would turn a mixed list into text, and refuses a ragged one.
        is_plain = set(map(type, column)) <= {float, int, np.float64}
        return _exact(np.asarray(column), column) if is_plain else _objects(column)
    if str(getattr(column, "dtype", "")).endswith("Int128"):
        return _objects(column.to_list())
    return _exact(np.asarray(column), column)


def categories_of(column: Any, is_from_pandas: bool = False) -> list[object] | None:
    """A categorical column's categories in their order, or none of them if they have no order.

    It is None for any other column. `is_from_pandas` says that Arrow has a frame's own order.
    """
    if (arrow := _as_arrow(column)) is not None:
        coded = [chunk for chunk in arrow if hasattr(chunk, "dictionary")]
        if not is_from_pandas and coded and _is_only_encoded(coded):
            return []
        own = (cells_of(chunk.dictionary) for chunk in coded)
        return merged_order(own) if coded else None
    if (categories := getattr(getattr(column, "dtype", None), "categories", None)) is None:
        return None
    return categories.to_list() if hasattr(categories, "to_list") else []


def merged_order(orders: Iterable[Iterable[object]]) -> list[object]:
    """One order from those of a column's parts, each of which may lack some categories."""
    merged: list[object] = []
    for order in dict.fromkeys(map(tuple, orders)):
        known, before, waiting = {*merged}, {}, list[object]()
        for category in order:
            if category in known:
                before[category], waiting = waiting, []
            else:
                waiting.append(category)
        merged = [own for old in merged for own in (*before.get(old, ()), old)] + waiting
    return merged


def pandas_categoricals(schema: Any) -> set[str]:
    """The columns of an Arrow schema that were categorical in the frame that it was made from."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}


def is_arrow(data: object) -> bool:
    return type(data).__module__.partition(".")[0] == "pyarrow"


def _as_arrow(column: Any) -> Sequence[Any] | None:
    """The chunks of a column that Arrow holds."""
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        column = getattr(column, "array", column).__arrow_array__()
    if is_arrow(column) and hasattr(column, "null_count"):
        return getattr(column, "chunks", [column])
    return None


def _arrow_cells(chunk: Any, metadata: Mapping[bytes, bytes], place: str) -> NDArray[Any]:
    if hasattr(chunk, "dictionary_decode"):
        chunk = chunk.dictionary_decode()
    extension = metadata.get(b"ARROW:extension:name", b"").decode()
    settings = metadata.get(b"ARROW:extension:metadata", b"")
    if hasattr(chunk.type, "extension_name"):
        if (extension := chunk.type.extension_name) == _PERIOD:
            settings = chunk.type.__arrow_ext_serialize__()
        chunk = chunk.storage
    if extension == _PERIOD:
        return _periods(chunk.to_pylist(), json.loads(settings)["freq"], place)
    if extension == _UUID:
        return _objects(cell and uuid.UUID(bytes=cell) for cell in chunk.to_pylist())
    if _NUMPY_TYPE.match(str(chunk.type)):
        return _exact(chunk.to_numpy(zero_copy_only=False), chunk)
    return _objects(chunk.to_pylist())


def _is_only_encoded(chunks: Sequence[Any]) -> bool:
    """Whether a dictionary just lists the values as they were met, as Arrow and polars encode them.

    Both use indices of 32 bits. Frames whose categories have an order use as few as will do.
    """
    if chunks[0].type.ordered or chunks[0].type.index_type.bit_width != 32:
        return False
    met = chunks[0].indices.drop_null().unique().to_pylist()
    return str(chunks[0].type.index_type) == "uint32" or met == [*range(len(met))]


def _exact(values: NDArray[Any], column: Any) -> NDArray[Any]:
    """Beside a missing cell, whole numbers are converted to doubles, which rounds long ids."""
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    if values.dtype.kind != "f" or values.ndim != 1 or "float" in kind or "double" in kind:
        return values
    if not (np.abs(values[np.isfinite(values)]) >= EXACT_INTEGERS).any():
        return values
    return _objects(column.to_pylist() if is_arrow(column) else column)


def _objects(cells: Iterable[object]) -> NDArray[Any]:
    return np.fromiter(cells, dtype=object)


def _periods(counts: Iterable[int | None], unit: str, place: str) -> NDArray[Any]:
    """Arrow stores a period as a count of months or the like, which is no user's number."""
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        message = f"{place} holds periods, which only pandas can read"
        advice = "install pandas, or save the column as dates"
        raise DataError(Diagnostic(codes.MISSING_EXTRA, message, suggestion=advice)) from None
    return _objects(n if n is None else pandas.Period(ordinal=n, freq=unit) for n in counts)
