"""Read tables from files or memory against a declared schema, and write them."""

from vocabkit.io.tables.reader import (
    Row,
    Table,
    detect_binary_format,
    looks_like_table,
    read_table,
    read_table_lines,
)
from vocabkit.io.tables.schema import Column, Schema, TableError, normalize_column_name
from vocabkit.io.tables.writer import unescape_cell, validate_table_path, write_table

__all__ = [
    "Column",
    "Row",
    "Schema",
    "Table",
    "TableError",
    "detect_binary_format",
    "looks_like_table",
    "normalize_column_name",
    "read_table",
    "read_table_lines",
    "unescape_cell",
    "validate_table_path",
    "write_table",
]
