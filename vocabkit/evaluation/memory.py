"""Evaluation data in memory. It is written to temporary files, so that one loader detects every layout."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import translate_write_errors
from vocabkit.io.tables import Schema, read_table
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath

EvaluationData = StrPath | Iterable[Any]
"""Paths, or tables in memory: one, a list, or a dict whose keys are the file names of a layout."""


@contextmanager
def open_data_paths(data: EvaluationData) -> Iterator[tuple[list[StrPath], Path | None]]:
    """Yield a path for each dataset in `data`, and the temporary directory, if any is in memory.

    Raises:
        VocabkitError: `data` has an unsupported type, or a malformed table.
    """
    sources = _list_sources(data)
    if all(map(_is_path, sources)):
        yield sources, None
        return
    with create_temporary_directory() as root:
        try:
            with translate_write_errors(root):
                paths = [
                    _write_source(source, root, "data" if len(sources) == 1 else f"data-{number}")
                    for number, source in enumerate(sources, 1)
                ]
            yield paths, root
        except VocabkitError as error:
            error.args = tuple(
                replace_temporary_paths(item, root) if isinstance(item, str) else item for item in error.args
            )
            raise


def replace_temporary_paths(text: str, root: Path | None) -> str:
    """Replace each path under `root` in `text` with the name of its table, such as `data/queries`."""
    if root is None:
        return text
    return re.sub(re.escape(f"{root}{os.sep}") + r"([\w /\\-]+)(?:\.jsonl|\.tsv)?", r"\1", text)


def _list_sources(data: Any) -> list[Any]:
    if _is_path(data) or _is_frame(data) or isinstance(data, Mapping):
        return [data]
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise VocabkitError(
            f"data: expected paths, DataFrames, datasets, a list of rows or a dict; got {type(data).__name__}"
        )
    items = list(data)
    return items if all(_is_path(item) or _is_table(item) for item in items) else [items]


def _write_source(source: Any, root: Path, name: str) -> StrPath:
    if isinstance(source, str | os.PathLike):
        return source
    if not (isinstance(source, Mapping) and source and all(map(_is_table, source.values()))):
        return _write_table(source, root, name)
    (root / name).mkdir()
    for key, table in source.items():
        if not re.fullmatch(r"[\w -]{1,100}", str(key)):
            raise VocabkitError(f"data: the key {key!r:.40} must consist of letters, digits, spaces, _ and -")
        _write_table(table, root, f"{name}/{key}")
    return root / name


def _write_table(source: Any, root: Path, name: str) -> Path:
    is_positional = isinstance(source, list | tuple) and all(isinstance(row, list | tuple) for row in source)
    path = root / f"{name}.{'tsv' if is_positional else 'jsonl'}"
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        if is_positional:
            csv.writer(file, delimiter="\t").writerows(source)
        else:
            for row in read_table(source, Schema(positional=()), name=name):
                file.write(json.dumps(dict(row.record), default=str) + "\n")
    return path


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_frame(value: object) -> bool:
    return hasattr(value, "columns") or hasattr(value, "column_names")


def _is_table(value: object) -> bool:
    """Distinguish a table, or a dict of tables, from a row and from a column."""
    if isinstance(value, Mapping):
        return bool(value) and all(
            isinstance(item, Iterable) and not _is_path(item) for item in value.values()
        )
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping | tuple)
    return _is_frame(value)
