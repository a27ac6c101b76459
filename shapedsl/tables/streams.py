"""Tables that can be read a piece at a time: Parquet, and Dask data frames."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, Span
from shapedsl.tables import codes
from shapedsl.tables.arrays import categories_of, cells_of, merged_order, pandas_categoricals
from shapedsl.tables.columns import Cells
from shapedsl.tables.files import Content, damage_reported, import_extra, is_folder
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table

PARQUET_START = b"PAR1\x15"

_BATCH_ROWS = 65_536
_SUFFIXES = (".parquet", ".parq", ".pq")
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class ParquetTable(Table):
    """A file, or the files under a folder. A subfolder such as `year=2024` adds a column."""

    is_stream = True

    def __init__(self, source: Content | Path, options: ReadOptions, span: Span | None) -> None:
        self._span, others = span, list[Path]()
        if isinstance(source, Content):
            label, path, self._parts = source.label, source.path, [source]
        else:
            label, path = str(source), source
            files = {file: _is_parquet(file) for file in _files(source)}
            self._parts = [Content(file, span) for file, is_part in files.items() if is_part]
            others = [file.relative_to(source) for file, is_part in files.items() if not is_part]
        if not self._parts:
            message = f"cannot read the table {label}: it is a directory with no Parquet file"
            raise DataError(Diagnostic(codes.UNREADABLE_FILE, message, span))
        self._folder = source if isinstance(source, Path) else None
        self._parquet = import_extra("pyarrow.parquet", "parquet", label, span)
        fields: dict[str, None] = {}
        self._counts = []
        for part in self._parts:
            with self._file(part) as file:
                self._counts.append(int(file.metadata.num_rows))
                own = file.schema_arrow.names
            if len(set(own)) < len(own):
                twice = next(name for name in own if own.count(name) > 1)
                message = f"{part.label}: two columns have the same name, `{twice}`"
                raise DataError(Diagnostic(codes.BAD_HEADER, message, span, "rename one of them"))
            # Keys come first, so that the files' last column stays the table's last.
            fields |= dict.fromkeys([*self._keys(part), *own])
        self._fields = [*fields]
        header = ["" if _INDEX.fullmatch(name) else name.strip() for name in fields]
        super().__init__(label, header, options, path)
        self.row_count = sum(self._counts)
        if others:
            message = f"{label}: {others[0]} is not Parquet"
            more = f", nor are {len(others) - 1} more" * (len(others) > 1)
            self._note(codes.LAYOUT_DETECTED, f"{message}{more}; only Parquet files are read")

    def place(self, row: int) -> str:
        if self._folder is None:
            return super().place(row)
        index = int(np.searchsorted(np.cumsum(self._counts), row))
        own = row - sum(self._counts[:index])
        return f"{self.label}, row {row} (row {own} of {self._parts[index].label})"

    def _pieces(
        self, positions: Sequence[int], as_written: bool = False
    ) -> Iterator[Sequence[Cells]]:
        wanted = [self._fields[position] for position in positions]
        for part, count in zip(self._parts, self._counts, strict=True):
            keys = self._keys(part)
            with self._file(part) as file:
                stored = [name for name in wanted if name in file.schema_arrow.names]
                if absent := [name for name in wanted if name not in (*stored, *keys)]:
                    message = f"{self.label}: `{absent[0]}` is missing in the files that lack it"
                    self._note(codes.LAYOUT_DETECTED, message)
                for batch in file.iter_batches(_BATCH_ROWS, columns=stored, use_threads=False):
                    batch.validate(full=True)
                    count -= len(batch)
                    yield [
                        _cells(batch, name, part.label, as_written)
                        if name in stored
                        else [keys.get(name, "")] * len(batch)
                        for name in wanted
                    ]
                if count:
                    raise ValueError("it does not hold as many rows as it says")

    def _written_pieces(self) -> Iterator[Sequence[Cells]]:
        return self._pieces(range(len(self.header)), as_written=True)

    def _categories(self, position: int) -> Sequence[object] | None:
        name, orders = self._fields[position], []
        for part in self._parts:
            with self._file(part) as file:
                schema = file.schema_arrow
                is_from_pandas = name in pandas_categoricals(schema)
                if name not in schema.names:
                    continue
                if not hasattr(schema.field(name).type, "ordered"):
                    # Of categories that are not text, Parquet keeps only the frame's word.
                    return [] if is_from_pandas else None
                for group in range(file.num_row_groups):
                    for batch in islice(file.iter_batches(_BATCH_ROWS, [group], [name]), 1):
                        orders.append(categories_of(batch[name], is_from_pandas) or [])
                        if len(batch) > batch[name].null_count and not orders[-1]:
                            return []
        return merged_order(orders) if orders else None

    @contextmanager
    def _file(self, part: Content) -> Iterator[Any]:
        with part.open() as stream, damage_reported(part.label, "Parquet", self._span):
            # In nanoseconds, Spark's INT96 times would wrap round outside the years 1678 to 2261.
            yield self._parquet.ParquetFile(
                stream, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )

    def _keys(self, part: Content) -> dict[str, str]:
        if self._folder is None or part.path is None:
            return {}
        pairs = (name.partition("=") for name in part.path.relative_to(self._folder).parent.parts)
        return {unquote(k): "" if v == _NO_KEY else unquote(v) for k, equals, v in pairs if equals}


class DaskTable(Table):
    """A Dask data frame, computed a partition at a time. Dask is never imported."""

    is_stream = True

    def __init__(self, label: str, frame: Any, options: ReadOptions) -> None:
        super().__init__(label, [str(name).strip() for name in frame.columns], options)
        self._frame = frame

    @cached_property
    def row_count(self) -> int:  # type: ignore[override]
        with damage_reported(self.label, "a Dask data frame"):
            return len(self._frame)

    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        labels = [self._frame.columns[position] for position in positions]
        with damage_reported(self.label, "a Dask data frame"):
            for partition in self._frame[labels].to_delayed():
                piece = partition.compute()
                yield [cells_of(piece[label], self.label) for label in labels]

    def _categories(self, position: int) -> Sequence[object] | None:
        column = self._frame[self._frame.columns[position]]
        if hasattr(column.dtype, "categories") and column.cat.known:
            return categories_of(column)
        if not hasattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "ordered"):
            return None
        with damage_reported(self.label, "a Dask data frame"):
            return merged_order(categories_of(own.compute()) or () for own in column.to_delayed())


def parquet_files(folder: Path) -> list[Path]:
    return [*filter(_is_parquet, _files(folder))]


def _files(folder: Path) -> list[Path]:
    """In natural order, so that part.2 precedes part.10.

    As in Arrow's datasets, links are followed, and names that start with `.` or `_` are left.
    """
    found, walked = [], set()
    for place, folders, names in os.walk(folder, followlinks=True) if is_folder(folder) else ():
        is_new = (real := os.path.realpath(place)) not in walked
        walked.add(real)
        folders[:] = sorted(name for name in folders if is_new and name[0] not in "._")
        found += [Path(place, name) for name in names if is_new and name[0] not in "._"]
    files = filter(Path.is_file, found)
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _is_parquet(path: Path) -> bool:
    """By its suffix or its start. One that cannot be opened counts, so that reading says why."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(PARQUET_START)) == PARQUET_START
    return True


def _cells(batch: Any, name: str, label: str, as_written: bool) -> Cells:
    column, field = batch[name], batch.schema.field(name)
    if as_written and getattr(field.type, "tz", None):
        from pyarrow import compute

        column = compute.strftime(column, "%Y-%m-%dT%H:%M:%S%Ez")
    return cells_of(column, f"{label}: column `{name}`", field)
