"""`read_table`: detect the format of a source, resolve its columns and stream its rows."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import IO, Any, Literal, Self

from vocabkit.io.tables.delimited import MAX_LINE_CHARACTERS, parse_delimited, parse_rows, split_line
from vocabkit.io.tables.records import parse_arrow, parse_json, parse_json_lines, parse_memory, parse_parquet
from vocabkit.io.tables.schema import (
    MAX_HEADER_ROWS,
    SAMPLE_ROWS,
    BadRowHandler,
    RawTable,
    Record,
    Schema,
    TableError,
    find_header_index,
    format_missing_column,
    index_header,
    normalize_column_name,
    resolve_columns,
)
from vocabkit.io.tables.workbooks import MAX_WORKBOOK_BYTES, parse_workbook
from vocabkit.io.tables.writer import unescape_cell
from vocabkit.io.text import (
    COMPRESSION_SIGNATURES,
    PEEK_BYTES,
    StrPath,
    decode_stream,
    decompress_stream,
    open_binary,
    translate_read_errors,
)

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_WORKBOOK_MEMBER = re.compile(rb"xl/(?:work|_rels|styles|theme|shared)|opendocument\.spreadsheet")
_JSON_SUFFIX = re.compile(r"\.(?:nd)?jsonl?(?:\.\w+)?$", re.IGNORECASE)
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*"')


@dataclass(slots=True, eq=False)
class Row:
    """One row of a `Table`. `row[name]` is the cell of a declared column, or None if the row has none.

    Attributes:
        table: The table that the row belongs to.
        number: The number of its last line in a text file, or its row number; from 1.
        record: All its cells, by the keys of `table.header`. Text formats and workbooks give strings.
    """

    table: "Table"
    number: int
    record: Record

    def __getitem__(self, name: str) -> Any:
        keys, coalesce = self.table._lookups[name]
        for key in keys:
            if key in self.record and not (coalesce and self.record[key] in (None, "")):
                return self.record[key]
        return None

    def get_text(self, name: str) -> str:
        """Return the cell of the declared column `name` as a stripped, unescaped and valid string."""
        cell = self[name]
        return "" if cell is None else unescape_cell(str(cell).strip()).encode(errors="replace").decode()

    @property
    def cells(self) -> list[Any]:
        """All cells in the order of `table.header`, with None for those that the row lacks."""
        return [self.record.get(key) for key in self.table.header]

    @property
    def location(self) -> str:
        """The row's name in messages, such as `notes.csv, line 3`."""
        return f"{self.table.name}, {self.table.unit} {self.number}"


class Table:
    """An open table. Iterate over it once to get its rows; empty rows of a file are skipped.

    Iteration closes it. To stop earlier, use it as a context manager.

    Attributes:
        name: The table's name in messages.
        header: Each column's unique key, mapped to its name as written. An unnamed third column has the key
            `column_3`, and a repeated `code` the key `code_2`. JSON objects, dicts and rows without a header
            contribute the columns of the first `SAMPLE_ROWS` rows at once, and others as they are read.
        columns: The key in `header` of each declared column that was found.
        has_header: False if the file had no header, so that `Schema.positional` was assumed.
        sheet: The name of the worksheet that was chosen, or None.
        unit: `line` or `row`, which `Row.number` counts.
    """

    def __init__(self, raw: RawTable, schema: Schema, name: str, on_bad_row: BadRowHandler) -> None:
        self.name, self.unit, self.sheet, self.has_header = name, raw.unit, raw.sheet, raw.has_header
        self.header = index_header((raw.header if raw.has_header else schema.positional) or ())
        self._schema, self._on_bad_row, self._resources = schema, on_bad_row, ExitStack()
        if not raw.has_header:
            rows = self._convert_positional_rows(raw.rows)
        elif raw.header is None:
            rows = self._convert_mappings(raw.rows)
        else:
            rows = self._convert_sequences(raw.rows, is_text=raw.unit == "line")
        sample, self._rows = _read_ahead(rows, SAMPLE_ROWS)
        records = [row.record for row in sample]
        self.columns = resolve_columns(schema, self.header, records, name) if self.header else {}
        self._lookups: dict[str, tuple[list[str], bool]] = {}
        for column in schema.columns:
            # JSON objects may differ from row to row, so the other aliases remain candidates.
            keys = [self.columns[column.name]] if column.name in self.columns else []
            if (column.coalesce or raw.header is None) and (keys or not column.paired_with):
                keys += [key for key in column.get_preferred_keys() if key not in self.columns.values()]
            self._lookups[column.name] = (keys, column.coalesce)

    def __iter__(self) -> Iterator[Row]:
        required = [
            (column, self._lookups[column.name][0])
            for column in self._schema.columns
            if column.required and self.has_header
        ]
        with self._resources:
            for row in self._rows:
                for column, keys in required:
                    if keys[0] not in row.record and row.record.keys().isdisjoint(keys):
                        self._report_bad_row(row.number, format_missing_column(column, "in this row"))
                        break
                else:
                    yield row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def describe_column(self, name: str) -> str:
        """Return a message that tells the user which column was chosen for the resolved column `name`."""
        key = self.columns[name]
        column = f"column '{self.header[key] or key}'" if self.has_header else "each line"
        sheet = f" of sheet '{self.sheet}'" if self.sheet else ""
        return f"{self.name}: reading the {name} from {column}{sheet}"

    def _convert_sequences(self, rows: Iterable[tuple[int, Any]], *, is_text: bool) -> Iterator[Row]:
        keys, width = list(self.header), len(self.header)
        for number, cells in rows:
            if len(cells) > width and any(map(str.strip, cells[width:])):
                self._report_bad_row(number, f"{len(cells)} cells under {width} columns")
            elif not is_text or any(map(str.strip, cells)):
                yield Row(self, number, dict(zip(keys, cells)))  # noqa: B905 (a keyword argument is slower)

    def _convert_mappings(self, rows: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        keys: dict[str, str] = {}
        for number, mapping in rows:
            if not mapping.keys() <= keys.keys():
                for name in mapping:
                    keys[name] = normalize_column_name(name)
                    self.header.setdefault(keys[name], name)
            yield Row(self, number, {keys[name]: cell for name, cell in mapping.items()})

    def _convert_positional_rows(self, rows: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        """Without a header, a row's width is that of its last cell with text."""
        for number, raw_cells in rows:
            cells = list(raw_cells if self._schema.verbatim else map(str.strip, raw_cells))
            while cells and not cells[-1].strip():
                cells.pop()
            self.header.update((f"column_{n + 1}", "") for n in range(len(self.header), len(cells)))
            if cells:
                yield Row(self, number, dict(zip(self.header, cells, strict=False)))

    def _report_bad_row(self, number: int, reason: str) -> None:
        self._on_bad_row(TableError(self.name, number, reason, self.unit))


def _raise_error(error: Exception) -> Any:
    raise error


def read_table(
    source: StrPath | IO[bytes] | Iterable[Any],
    schema: Schema,
    *,
    name: str | None = None,
    encoding: str | None = None,
    on_bad_row: BadRowHandler = _raise_error,
) -> Table:
    """Open a table and resolve its columns.

    Args:
        source: A path or an open binary stream, which the table closes: CSV, TSV, JSON Lines, JSON, Parquet,
            Arrow, a workbook or a plain list, compressed or not. The format is detected from the content.
            Or data in memory: a pandas, Polars or Arrow table, a `datasets.Dataset`, a dict of columns, or
            an iterable of dicts, tuples or strings.
        schema: The columns to find.
        name: The table's name in messages. The default is the path, or `the data`.
        encoding: The encoding of text that is not Unicode. None detects it.
        on_bad_row: Receives the error of each malformed row, which is then skipped. The default raises it.

    Returns:
        The table, whose rows are read as it is iterated.

    Raises:
        TableError: A required column is missing, several columns or sheets could be meant, a size limit is
            exceeded, or the content is malformed. The last two may also be raised during iteration.
        VocabkitError: The file cannot be opened, decompressed or decoded.

    >>> from vocabkit.io.tables import Column
    >>> schema = Schema([Column("text", aliases=["note"])])
    >>> [(row.number, row["text"]) for row in read_table(io.BytesIO(b"Ward 3\\nID;Note\\n7;Fever"), schema)]
    [(3, 'Fever')]
    """
    name = name or (str(source) if isinstance(source, str | os.PathLike) else "the data")
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "readinto"):
        return Table(parse_memory(source, schema, name, on_bad_row), schema, name, on_bad_row)
    with ExitStack() as resources:
        raw = resources.enter_context(_open_file(source, schema, name, encoding, on_bad_row))
        table = Table(raw, schema, name, on_bad_row)
        table._resources = resources.pop_all()
    return table


def read_table_lines(
    lines: Iterable[str], schema: Schema, *, name: str, on_bad_row: BadRowHandler = _raise_error
) -> Table:
    """Open a table in text that is already decoded. Otherwise the same as `read_table`.

    Args:
        lines: A text stream, or lines with their line endings. They are not closed.
        schema: The columns to find.
        name: The table's name in messages.
        on_bad_row: Receives the error of each malformed row, which is then skipped. The default raises it.

    Returns:
        The table, whose rows are read as it is iterated.

    Raises:
        TableError: As for `read_table`.
    """
    return Table(_parse_text(lines, schema, name, on_bad_row), schema, name, on_bad_row)


def detect_binary_format(head: bytes) -> Literal["parquet", "arrow", "workbook"] | None:
    """Return the binary table format of a file, or None for any other content.

    Args:
        head: The first kilobytes of the file, decompressed.

    Returns:
        The format. Old Word and Outlook files start like an xls file, so they also give `workbook`.
    """
    if head.startswith(b"PAR1") and (b"\0" in head or head[4:5] == b"\x15"):
        return "parquet"
    if head.startswith((b"\xff\xff\xff\xff", b"ARROW1")) and b"\0" in head:
        return "arrow"
    if head.startswith(_OLE_SIGNATURE) or (head.startswith(b"PK\3\4") and _WORKBOOK_MEMBER.search(head)):
        return "workbook"
    return None


def looks_like_table(start: str, schema: Schema) -> bool:
    r"""Tell a table from prose, for a stage that accepts both.

    Args:
        start: The first kilobytes of the text.
        schema: The columns to find.

    Returns:
        Whether the text is JSON objects, or has a header of several names above a row of the same width.

    >>> from vocabkit.io.tables import Column
    >>> schema = Schema([Column("note")])
    >>> looks_like_table("id,note\n1,Fever.", schema), looks_like_table("Note, rest.\nThen, eat.", schema)
    (True, False)
    """
    if _JSON_OBJECT.match(start) or _JSON_ARRAY.match(start):
        return True
    lines = io.StringIO(start, newline=None).readlines()
    index = find_header_index([split_line(line)[1] for line in lines[:MAX_HEADER_ROWS]], schema)
    if index is None:
        return False
    separator, names = split_line(lines[index])
    errors: list[TableError] = []  # a quoted cell may continue beyond `start`
    rows = parse_rows(iter(lines[index + 1 :]), separator, "", errors.append)
    first_row = next((cells for _, cells in rows if cells), [""])
    is_spaced = separator in ",;" and f"{separator} " in lines[index]
    is_prose = any(
        key.count("_") > (1 if is_spaced else 5) or (is_spaced and key.endswith((".", "!", "?", ":")))
        for key in map(normalize_column_name, names)
    )
    return len(names) > 1 and (bool(errors) or len(first_row) == len(names)) and not is_prose


@contextmanager
def _open_file(
    source: Any, schema: Schema, name: str, encoding: str | None, on_bad_row: BadRowHandler
) -> Iterator[RawTable]:
    """Parse a path or a binary stream, and close it after the block."""
    is_path = isinstance(source, str | os.PathLike)
    opened = open_binary(source) if is_path else io.BufferedReader(source, PEEK_BYTES)
    with opened as file, translate_read_errors(name):
        is_compressed = file.peek().startswith(COMPRESSION_SIGNATURES)
        content = io.BufferedReader(decompress_stream(file), PEEK_BYTES) if is_compressed else file
        if detect_binary_format(content.peek()):
            yield _parse_binary(content, schema, name, is_seekable=not is_compressed and file.seekable())
            return
        with decode_stream(content, name, encoding=encoding, newline="" if schema.verbatim else None) as text:
            yield _parse_text(text, schema, name, on_bad_row)


def _parse_binary(file: io.BufferedReader, schema: Schema, name: str, *, is_seekable: bool) -> RawTable:
    binary_format = detect_binary_format(file.peek())
    if binary_format == "arrow":
        return parse_arrow(file, schema, name)
    seekable: IO[bytes] = file
    if not is_seekable:
        seekable = io.BytesIO(file.read(MAX_WORKBOOK_BYTES))
        if file.peek():
            raise TableError(name, None, f"over {MAX_WORKBOOK_BYTES:,} bytes; extract it to a file")
    return (parse_parquet if binary_format == "parquet" else parse_workbook)(seekable, schema, name)


def _parse_text(text: Iterable[str], schema: Schema, name: str, on_bad_row: BadRowHandler) -> RawTable:
    # An overlong line arrives in chunks, which only the parser of JSON arrays accepts.
    readline = getattr(text, "readline", None)
    chunks = iter(partial(readline, MAX_LINE_CHARACTERS + 1), "") if readline else iter(text)
    head, lines = _read_ahead(chunks, SAMPLE_ROWS if schema.find_header else MAX_HEADER_ROWS, get_length=len)
    first_line, second_line, *_ = [*(line.strip() for line in head if line.strip()), "", ""]
    start = first_line[:1000] + second_line[:1000]
    if _JSON_ARRAY.match(start) or (start.startswith("[") and _JSON_SUFFIX.search(name)) or start == "[{":
        return parse_json(lines, schema, name, on_bad_row)
    if _JSON_OBJECT.match(start) and not first_line.endswith("}") and second_line.startswith('"'):
        return parse_json(lines, schema, name, on_bad_row)
    # Any lines above the first JSON object are bad rows, unless one of them is a header.
    index = next((index for index, line in enumerate(head) if _JSON_OBJECT.match(line)), None)
    if (
        index is not None
        and find_header_index([split_line(line)[1] for line in head[:index]], schema) is None
    ):
        return parse_json_lines(lines, name, on_bad_row)
    if start.startswith("{") and _JSON_SUFFIX.search(name):
        return parse_json_lines(lines, name, on_bad_row)
    return parse_delimited(head, lines, schema, name, on_bad_row)


def _read_ahead[Item](
    items: Iterator[Item], count: int, get_length: Callable[[Item], int] = lambda item: 0
) -> tuple[list[Item], Iterator[Item]]:
    """Return the first `count` items and an iterator of all. A read error is deferred to its position.

    Fewer items are returned once the sum of their `get_length` exceeds `MAX_LINE_CHARACTERS`.
    """
    head: list[Item] = []
    total_length = 0
    try:
        for item in islice(items, count):
            head.append(item)
            total_length += get_length(item)
            if total_length > MAX_LINE_CHARACTERS:
                break
    except Exception as error:
        if not head:
            raise
        return head, chain(head, map(_raise_error, [error]))
    return head, chain(head, items)
