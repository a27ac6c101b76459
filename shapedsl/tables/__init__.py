"""Tables from files and from memory. What is detected is noted, and what is ambiguous refused."""

from shapedsl.tables.cells import is_number
from shapedsl.tables.encodings import read_text
from shapedsl.tables.files import Content, as_path
from shapedsl.tables.labels import Labels
from shapedsl.tables.names import (
    holds_labels,
    is_saved,
    knows_levels,
    levels_in,
    loose_schema,
    own_name,
)
from shapedsl.tables.sources import (
    given_tables,
    is_by_table,
    no_data,
    open_new_table,
    open_table,
    read_options,
    resolve,
    schema_of,
    table_label,
)
from shapedsl.tables.streams import parquet_files
from shapedsl.tables.table import Table

__all__ = [
    "Content",
    "Labels",
    "Table",
    "as_path",
    "given_tables",
    "holds_labels",
    "is_by_table",
    "is_number",
    "is_saved",
    "knows_levels",
    "levels_in",
    "loose_schema",
    "no_data",
    "open_new_table",
    "open_table",
    "own_name",
    "parquet_files",
    "read_options",
    "read_text",
    "resolve",
    "schema_of",
    "table_label",
]
