"""Tables that can be read a piece at a time: Parquet, and Dask data frames."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, Span
from shapedsl.tables import codes
from shapedsl.tables.columns import Cells
from shapedsl.tables.files import Content, damage_reported, import_extra, is_folder
from shapedsl.tables.memory_table import arrow_cells, categories_of
from shapedsl.tables.options import ReadOptions
from shapedsl.tables.table import Table

_BATCH_ROWS = 65_536
_SUFFIXES = (".parquet", ".parq", ".pq")
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class ParquetTable(Table):
    """A file, or the files under a folder. A subfolder such as `year=2024` adds a column."""

    is_stream = True

    def __init__(self, source: Content | Path, options: ReadOptions, span: Span | None) -> None:
        self._span = span
        if isinstance(source, Content):
            label, path, self._parts = source.label, source.path, [source]
        else:
            label, path = str(source), source
            self._parts = [Content(file, span) for file in parquet_files(source)]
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

    def place(self, row: int) -> str:
        if self._folder is None:
            return super().place(row)
        index = int(np.searchsorted(np.cumsum(self._counts), row))
        own = row - sum(self._counts[:index])
        return f"{self.label}, row {row} (row {own} of {self._parts[index].label})"

    def _pieces(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        wanted = [self._fields[position] for position in positions]
        for part, count in zip(self._parts, self._counts, strict=True):
            keys = self._keys(part)
            with self._file(part) as file:
                stored = [name for name in wanted if name in file.schema_arrow.names]
                if absent := [name for name in wanted if name not in (*stored, *keys)]:
                    message = f"{part.label} has no column `{absent[0]}`, as other files there do"
                    raise DataError(Diagnostic(codes.MISSING_COLUMN, message, self._span))
                for batch in file.iter_batches(_BATCH_ROWS, columns=stored, use_threads=False):
                    batch.validate(full=True)
                    count -= len(batch)
                    yield [
                        _cells(batch, name, part.label)
                        if name in stored
                        else [keys[name]] * len(batch)
                        for name in wanted
                    ]
                if count:
                    raise ValueError("it does not hold as many rows as it says")

    def _categories(self, position: int) -> Sequence[object]:
        name = self._fields[position]
        with self._file(self._parts[0]) as file:
            schema = file.schema_arrow
            if name not in schema.names or not getattr(schema.field(name).type, "ordered", False):
                return ()
            batch = next(file.iter_batches(1, columns=[name]), None)
            return () if batch is None else list(batch[name].dictionary.to_pylist())

    def _is_categorical(self, position: int) -> bool:
        name = self._fields[position]
        with self._file(self._parts[0]) as file:
            schema = file.schema_arrow
            # Parquet keeps a frame's categories of numbers only in the frame's own metadata.
            columns = (schema.pandas_metadata or {}).get("columns", ())
        return any(c.get("name") == name and c.get("pandas_type") == "categorical" for c in columns)

    @contextmanager
    def _file(self, part: Content) -> Iterator[Any]:
        with part.open() as stream, damage_reported(part.label, "Parquet", self._span):
            yield self._parquet.ParquetFile(stream, pre_buffer=False)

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
                yield [np.asarray(piece[label]) for label in labels]

    def _categories(self, position: int) -> Sequence[object]:
        return categories_of(self._frame[self._frame.columns[position]])


def parquet_files(folder: Path) -> list[Path]:
    """In natural order, so that part.2 precedes part.10. Hidden and `_metadata` files are left."""
    if not is_folder(folder):
        return []
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _cells(batch: Any, name: str, label: str) -> Cells:
    return arrow_cells(batch[name], batch.schema.field(name).metadata, f"{label}: column `{name}`")
