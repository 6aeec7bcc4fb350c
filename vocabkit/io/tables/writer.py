"""Write CSV, TSV and JSON Lines files whose cells cannot run as formulas or control a terminal."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from vocabkit.errors import VocabkitError
from vocabkit.io.tables.schema import index_header
from vocabkit.io.text import StrPath

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![0-9.,]*(?:[eE][+-]?\d+|%)?\s*\Z))")  # but not a signed number
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


def validate_table_path(path: StrPath) -> None:
    """Check that `write_table` can write to `path`, before any work is done.

    Raises:
        VocabkitError: The suffix of `path` is not `.csv`, `.tsv` or `.jsonl`.
    """
    if Path(path).suffix.lower() not in _SEPARATORS:
        raise VocabkitError(f"{path}: the name must end in .csv, .tsv or .jsonl, which chooses the format")


def write_table(
    path: StrPath,
    rows: Iterable[Iterable[object]],
    header: Sequence[str] | None = None,
    *,
    verbatim: Collection[str] = (),
) -> None:
    """Write a table in UTF-8. In CSV and TSV, a cell that would run as a formula gets a leading apostrophe.

    Args:
        path: The file to create or replace. Its suffix, `.csv`, `.tsv` or `.jsonl`, chooses the format.
        rows: The cells of each row. None is an empty cell. JSON Lines changes no value.
        header: The column names. Without them, JSON Lines takes its keys from the first row.
        verbatim: The names in `header` of columns that are copied from the user's input. Their cells keep
            their whitespace and line breaks; other cells are stripped and written on one line.

    Raises:
        VocabkitError: The suffix of `path` is not supported.
    """
    validate_table_path(path)
    with open(path, "w", encoding="utf-8", newline="") as file:
        if not (separator := _SEPARATORS[Path(path).suffix.lower()]):
            _write_json_lines(file, rows, header)
            return
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        verbatim_indices = {index for index, name in enumerate(header or ()) if name in verbatim}
        if header:
            writer.writerow(map(_escape_cell, header))
        for row in rows:
            writer.writerow(
                _escape_verbatim_cell(cell) if index in verbatim_indices else _escape_cell(cell)
                for index, cell in enumerate(row)
            )


def unescape_cell(cell: str) -> str:
    """Return `cell` without the apostrophe that `write_table` puts before a possible formula.

    >>> unescape_cell("'-itis"), unescape_cell("'tis")
    ('-itis', "'tis")
    """
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _write_json_lines(file: TextIO, rows: Iterable[Iterable[object]], header: Sequence[str] | None) -> None:
    rows = iter(rows)
    keys: dict[str, None] = {}
    for unique_key, name in index_header(header or map(str, next(rows, ()))).items():
        keys[name if name and name not in keys else unique_key] = None
    for row in rows:
        line = json.dumps(dict(zip(keys, row, strict=False)), ensure_ascii=False, default=str)
        file.write(_CONTROL_CHARACTERS.sub(lambda match: json.dumps(match[0])[1:-1], line) + "\n")


def _escape_cell(cell: object) -> str:
    text = "" if cell is None else _CONTROL_CHARACTERS.sub(" ", str(cell)).strip()
    return f"'{text}" if _FORMULA.match(text) else text


def _escape_verbatim_cell(cell: object) -> str:
    """Keep the length of the text, and do not escape it twice. `csv` would not quote a lone `\\r`."""
    text = "" if cell is None else re.sub(r"\r(?!\n)", "\n", str(cell))
    text = _CONTROL_CHARACTERS.sub(lambda match: re.sub(r"[^\t\r\n]", " ", match[0]), text)
    return f"'{text}" if _FORMULA.match(text) and not text.startswith("'") else text
