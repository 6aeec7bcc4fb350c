"""Tables that Python callers pass in memory instead of paths."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.io.archives import FileEntry
from vocabkit.io.tables import Schema, read_table
from vocabkit.io.text import StrPath
from vocabkit.tabular import TabularResult
from vocabkit.terminology.readers.files import GlossaryFile

TableInput = Any
"""A path, a DataFrame, a `datasets` object, a dict of columns, or an iterable of strings or dicts."""

_FILE_NAME = re.compile(
    r"(?i)\.(?:[ct]sv|txt|jsonl?|xlsx?|ods|parquet|arrow|obo|owl|xml|rrf|pubtator|zip|gz|bz2|xz|zst)$"
)
_SAMPLE_SIZE = 100


def resolve_table(value: TableInput, parameter: str) -> TableInput:
    """Return a path unchanged, and a table in a form that `read_table` can read repeatedly.

    Raises:
        VocabkitError: `value` is neither. The message starts with `parameter`.
    """
    if isinstance(value, TabularResult):
        return value.to_records()
    if isinstance(value, str | os.PathLike):
        return value
    if isinstance(value, Mapping) and hasattr(value, "column_names") and len(value) == 1:
        return next(iter(value.values()))  # the only split of a `DatasetDict`
    if hasattr(value, "itertuples") and any(name and name not in value.columns for name in value.index.names):
        return value.reset_index()  # a named pandas index, such as the ids
    if isinstance(value, bytes) or not (isinstance(value, Iterable) or hasattr(value, "column_names")):
        raise VocabkitError(
            f"{parameter}: expected a path, a DataFrame, a Dataset, a dict of columns, or a list of strings "
            f"or dicts; got {type(value).__name__}"
        )
    is_frame = isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "column_names")
    return value if is_frame else list(value)


def find_paths(table: TableInput) -> list[StrPath] | None:
    """Return the paths that a result of `resolve_table` names, or None if it holds data.

    A list of strings names paths if at least half of them exist or look like file names. So a misspelled
    path is an error, and one term that is also a directory's name is not.
    """
    if isinstance(table, str | os.PathLike):
        return [table]
    if not isinstance(table, list) or not all(isinstance(item, str | os.PathLike) for item in table):
        return None
    sample = table[:_SAMPLE_SIZE]
    return table if 2 * sum(map(_is_path, sample)) >= len(sample) else None


def convert_table(table: TableInput, name: str) -> GlossaryFile:
    """Return `table` as JSON Lines in memory, which is read like a file called `name`."""
    content = "".join(_iter_json_lines(table, name)).encode()
    entry = FileEntry(Path(name), Path(name), len(content), lambda: nullcontext(io.BytesIO(content)))
    return GlossaryFile(entry, "utf-8")


def _is_path(item: StrPath) -> bool:
    if not isinstance(item, str) or _FILE_NAME.search(item):
        return True
    path = os.path.expanduser(item)
    return os.path.isabs(path) or os.path.exists(path) or os.path.isdir(os.path.dirname(path))


def _iter_json_lines(data: TableInput, name: str) -> Iterator[str]:
    if isinstance(data, list) and any(type(item) in (list, tuple) for item in data):
        raise VocabkitError(f"{name}: a row is a list or a tuple, without column names; pass dicts")
    table = read_table(data, Schema(positional=["term"]), name=name)
    for row in table:
        record: dict[str, object] = {}
        for key, cell in row.record.items():
            heading = table.header.get(key, key)
            # pandas stores integer ids as floats if one is missing.
            is_integer = isinstance(cell, float) and cell.is_integer()
            record[key if heading in record else heading] = int(cell) if is_integer else cell
        yield json.dumps(record, default=str) + "\n"
