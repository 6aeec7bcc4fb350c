"""Parse the sources whose cells have types: JSON, JSON Lines, Parquet, Arrow and in-memory data."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from importlib.util import find_spec
from typing import IO, Any

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.tables.delimited import MAX_LINE_CHARACTERS, validate_lines
from vocabkit.io.tables.schema import BadRowHandler, RawTable, Schema, TableError, normalize_column_name

MAX_EXPANSION_RATIO = 200  # of a Parquet file or a workbook, beyond the first 32 MB

_BATCH_ROWS = 64
_JSON_VALUE_START = re.compile(r"[^\s,]")


def validate_expansion(expanded_bytes: int, file: IO[bytes], source: str) -> None:
    """Raise `TableError` if `expanded_bytes` is out of proportion to the size of `file`."""
    if expanded_bytes > 32_000_000 + MAX_EXPANSION_RATIO * file.seek(0, io.SEEK_END):
        raise TableError(source, None, f"expands to over {MAX_EXPANSION_RATIO} times its size")


def parse_json_lines(lines: Iterable[str], source: str, on_bad_row: BadRowHandler) -> RawTable:
    """Parse one JSON object per line."""

    def read_rows() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(validate_lines(lines, source), 1):
            if not line.strip():
                continue
            try:
                value = json.loads(line)
            except (ValueError, RecursionError) as error:
                on_bad_row(TableError(source, number, f"not valid JSON ({summarize_error(error)})"))
                continue
            if isinstance(value, dict):
                yield number, value
            else:
                on_bad_row(TableError(source, number, "not a JSON object"))

    return RawTable(None, read_rows(), "line")


def parse_json(chunks: Iterator[str], schema: Schema, source: str, on_bad_row: BadRowHandler) -> RawTable:
    """Parse a JSON array, or consecutive objects of several lines each, without loading the whole text."""
    return RawTable(None, _convert_items(_read_json_values(chunks, source), schema, source, on_bad_row))


def parse_parquet(file: IO[bytes], schema: Schema, source: str) -> RawTable:
    """Parse a seekable Parquet file."""
    with _translate_arrow_errors(source):
        from pyarrow import parquet

        reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        validate_expansion(sum(group.total_byte_size for group in groups), file, source)
        names = _select_columns(reader.schema_arrow.names, schema)
        batches = reader.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
        return RawTable(names, enumerate(_read_arrow_rows(batches, source), 1))


def parse_arrow(stream: io.BufferedReader, schema: Schema, source: str) -> RawTable:
    """Parse an Arrow stream or file, as `datasets` saves them."""
    with _translate_arrow_errors(source):
        from pyarrow import ipc

        if stream.peek().startswith(b"ARROW1"):
            stream.read(8)  # the file format is the stream format after this signature
        reader = ipc.open_stream(stream)
        names = _select_columns(reader.schema.names, schema)
        batches = (batch.select(names) for batch in reader)
        return RawTable(names, enumerate(_read_arrow_rows(batches, source), 1))


def parse_memory(data: Any, schema: Schema, source: str, on_bad_row: BadRowHandler) -> RawTable:
    """Parse a data frame, a dataset, a dict of columns, or an iterable of dicts, tuples or strings."""
    names, rows = _split_frame(data, source)
    if not names:
        return RawTable(None, _convert_items(rows, schema, source, on_bad_row))
    header = [str(name) for name in names]
    is_overridden = any(column.override for column in schema.columns)
    if (
        len(header) == 1
        and not is_overridden
        and normalize_column_name(header[0]) not in schema.get_all_keys()
    ):
        header = list(_get_item_header(schema)[:1]) if schema.columns else header
    # A `datasets.Dataset` stores class labels as integers, and their names in `features`.
    features = getattr(data, "features", None)
    features = features if isinstance(features, Mapping) else {}
    label_names = [_get_label_names(features.get(name)) for name in names]
    converted_rows = (list(map(_convert_cell, cells, label_names)) for cells in rows)
    return RawTable(header, enumerate(converted_rows, 1))


def _read_json_values(chunks: Iterator[str], source: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    text = next(filter(None, map(str.lstrip, chunks)), "")
    is_array = text.startswith("[")
    position = int(is_array)
    while True:
        start = _JSON_VALUE_START.search(text, position)
        position = start.start() if start else len(text)
        if is_array and start and start[0] == "]":
            return
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            # The value may be incomplete. Doubling the buffer keeps the retries linear.
            parts, missing_size = [text[position:]], max(len(text) - position, 65_536)
            while missing_size > 0 and len(parts[0]) <= MAX_LINE_CHARACTERS and (chunk := next(chunks, "")):
                parts.append(chunk)
                missing_size -= len(chunk)
            if len(parts) > 1:
                text, position = "".join(parts), 0
            elif start or is_array:
                reason = f"not valid JSON, or truncated ({getattr(error, 'msg', summarize_error(error))})"
                raise TableError(source, None, reason) from None
            else:
                return
        else:
            yield value


def _select_columns(names: list[str], schema: Schema) -> list[str]:
    """Return the columns to read. If the text column is not evident, the error should list all of them."""
    keys = set(map(normalize_column_name, names))
    is_evident = all(keys.intersection(column.get_preferred_keys()) for column in schema.get_key_columns())
    if not schema.declared_only or not is_evident:
        return names
    declared_keys = schema.get_all_keys()
    return [name for name in names if normalize_column_name(name) in declared_keys]


def _read_arrow_rows(batches: Iterable[Any], source: str) -> Iterator[Sequence[Any]]:
    with _translate_arrow_errors(source):
        for batch in batches:
            for offset in range(0, len(batch), _BATCH_ROWS):
                columns = batch.slice(offset, _BATCH_ROWS).columns
                yield from zip(*(column.to_pylist() for column in columns), strict=True)


@contextmanager
def _translate_arrow_errors(source: str) -> Iterator[None]:
    if not find_spec("pyarrow"):
        raise VocabkitError(f"{source}: Parquet and Arrow files need pyarrow; run: pip install pyarrow")
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError) as error:
        raise TableError(source, None, f"corrupt or truncated file ({summarize_error(error)})") from None


def _split_frame(data: Any, source: str) -> tuple[list[Any], Iterable[Any]]:
    """Return the column names of `data` and its rows. Without names, the rows are its items."""
    if isinstance(data, Mapping):
        columns = list(data.values())
        are_columns = all(isinstance(c, Sized) and not isinstance(c, str | Mapping) for c in columns)
        if not are_columns or hasattr(data, "column_names") or len(set(map(len, columns))) != 1:
            raise TableError(
                source, None, "a dict must hold columns of equal length; pass one split, or a list"
            )
        return list(data), zip(*columns, strict=True)
    if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
        raise TableError(source, None, f"expected a path, rows or a table, got {type(data).__name__}")
    if hasattr(data, "itertuples"):  # pandas
        return list(data.columns), data.itertuples(index=False, name=None)
    if hasattr(data, "iter_rows"):  # Polars
        return list(data.columns), data.iter_rows()
    if hasattr(data, "to_batches"):  # pyarrow
        return list(data.column_names), _read_arrow_rows(data.to_batches(), source)
    if hasattr(data, "with_format") and (names := data.column_names):  # datasets
        return list(names), ([row[name] for name in names] for row in data.with_format(None))
    return [], data


def _get_item_header(schema: Schema) -> Sequence[str]:
    """Return the column names of an item that is a string or a tuple."""
    return schema.positional or [column.override or column.name for column in schema.columns[:1]] or ["text"]


def _convert_items(
    items: Iterable[Any], schema: Schema, source: str, on_bad_row: BadRowHandler
) -> Iterator[tuple[int, Any]]:
    """Yield each item as a mapping. With a header of one name, a list of strings is a single cell."""
    header = _get_item_header(schema)
    for number, item in enumerate(items, 1):
        value = item._asdict() if hasattr(item, "_asdict") else _convert_cell(item)
        if isinstance(value, Mapping):
            yield number, {str(name): _convert_cell(cell) for name, cell in value.items()}
        elif isinstance(value, list) and len(header) > 1 and len(value) <= len(header):
            yield number, dict(zip(header, value, strict=False))
        elif value is None or isinstance(value, str) or (len(header) == 1 and _is_string_list(value)):
            yield number, {header[0]: value}
        else:
            reason = f"expected a string, a dict or a tuple ({', '.join(header)}), got {type(item).__name__}"
            on_bad_row(TableError(source, number, reason, "row"))


def _is_string_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _get_label_names(feature: Any) -> list[str] | None:
    return getattr(getattr(feature, "feature", feature), "names", None)


def _convert_cell(cell: Any, label_names: list[str] | None = None) -> Any:
    """Convert NumPy values, tuples, sets, missing values and class labels to their JSON equivalents."""
    if type(cell) is str:
        return cell
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    if isinstance(cell, tuple | list):
        return [_convert_cell(item, label_names) for item in cell]
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    if label_names and cell is not None:
        return label_names[cell] if cell >= 0 else None
    return cell
