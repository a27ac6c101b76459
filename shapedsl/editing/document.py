"""One version of an open model, with its tables' columns. Places are offsets in its text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

from shapedsl import semantics
from shapedsl.diagnostics import Diagnostic, ModelError, ShapeError, Source
from shapedsl.editing import codes
from shapedsl.editing.lexemes import Lexeme, Role, Statement, read_statements
from shapedsl.editing.symbols import Symbols
from shapedsl.model.checked import TableSource
from shapedsl.tables import loose_schema, resolve

# A larger file would hold up typing while it is opened.
_MAX_BYTES = 64 * 2**20


@dataclass
class Columns:
    """The columns and paths of those of a model's tables that could be read, by table."""

    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    problems: list[Diagnostic] = field(default_factory=list)
    is_complete: bool = False


class Document:
    """An open model. `folder` is where its data paths start; None if it is not yet saved."""

    def __init__(self, source: Source, folder: Path | None) -> None:
        self.source = source
        self.text = source.text
        self.folder = folder

    @cached_property
    def statements(self) -> list[Statement]:
        return read_statements(self.text)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.statements)

    @cached_property
    def columns(self) -> Columns:
        if self.folder is None:
            return Columns()
        try:
            return _find_columns(semantics.table_sources(self.source), self.folder)
        except ModelError:
            return Columns()  # `diagnostics` meets the same errors.

    def diagnostics(self) -> list[Diagnostic]:
        """What `check` finds without reading a cell or testing a user's kernel."""
        schema = loose_schema(self.columns.names) if self.columns.is_complete else None
        try:
            found = semantics.admit(self.source, None, schema).warnings
        except ModelError as error:
            found = error.diagnostics
        return [*self.columns.problems, *found]

    def lexeme_at(self, offset: int) -> tuple[Lexeme, Statement] | None:
        """The word, name or text that the cursor is in or just after."""
        touching = [
            (lexeme, statement)
            for statement in self.statements
            for lexeme in statement
            if lexeme.start <= offset <= lexeme.end and lexeme.role not in (Role.SIGN, Role.PREFIX)
        ]
        return touching[-1] if touching else None

    def tables_with(self, lexeme: Lexeme) -> list[str]:
        """The tables that have the column which this lexeme may name."""
        if lexeme.role not in (Role.NAME, Role.COLUMN) or lexeme.is_applied:
            return []
        dot = lexeme.before
        named = dot.before.text if dot and dot.text == "." and dot.before else None
        tables = (table for table, names in self.columns.names.items() if lexeme.name in names)
        return [table for table in tables if named in (None, table)]


def _find_columns(tables: Sequence[TableSource], folder: Path) -> Columns:
    found = Columns()
    for table in tables:
        if table.path is None:
            continue
        path = folder / table.path
        version = _version(path)
        if version is None or version[0] > _MAX_BYTES:
            reason = "was not found" if version is None else "is large"
            message = f"{table.path} {reason}, so the model's columns are not checked here"
            found.problems.append(Diagnostic(codes.COLUMNS_UNCHECKED, message, table.span))
            continue
        names, problems = _read(table, folder, version)
        found.problems += [replace(problem, span=table.span) for problem in problems]
        if not problems:
            found.names[table.name], found.paths[table.name] = names, path
    found.is_complete = len(found.names) == len(tables)
    return found


def _version(path: Path) -> tuple[int, int] | None:
    """None for anything but a file or a folder of Parquet files: reading a pipe would never end."""
    try:
        status = path.stat()
        return (status.st_size, status.st_mtime_ns) if path.is_file() or path.is_dir() else None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=64)
def _read(
    table: TableSource, folder: Path, version: tuple[int, int]
) -> tuple[tuple[str, ...], tuple[Diagnostic, ...]]:
    try:
        return resolve([table], None, folder)[table.name].names, ()
    except ShapeError as error:
        return (), error.diagnostics
