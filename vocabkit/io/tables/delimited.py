"""Parse CSV, TSV and plain lists. clevercsv chooses among the dialects, and `csv` parses."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from vocabkit.io.tables.schema import (
    SEPARATORS,
    BadRowHandler,
    RawTable,
    Schema,
    TableError,
    create_header_error,
    find_header_index,
)

MAX_LINE_CHARACTERS = 50_000_000

_SAMPLE_CHARACTERS = 100_000
_SAMPLE_LINES = 200
_RARELY_QUOTED = "\t|"  # in most files with these separators, a quote is a literal character
_ROW_ID = re.compile(r"[\w.:-]{0,100}\d")
_TABLE_SUFFIX = re.compile(r"\.[ct]sv(?:\.\w+)?$", re.IGNORECASE)


def parse_delimited(
    head: list[str], lines: Iterator[str], schema: Schema, source: str, on_bad_row: BadRowHandler
) -> RawTable:
    """Find the header in `head`, the first of `lines`, and parse the rows below it."""
    lines = validate_lines(lines, source)
    is_list = not schema.separators and not _TABLE_SUFFIX.search(source)
    head_rows = [split_line(line)[1] for line in head]
    index = find_header_index(head_rows, schema, is_list=is_list)
    if index is not None:
        separator, header = split_line(head[index])
        skip_spaces = not schema.verbatim or f"{separator} " in head[index]
        below = islice(lines, index + 1, None)
        if is_list and len(header) == 1 and not head[index].startswith('"'):
            return RawTable(header, _parse_list(below, index + 1), "line")
        rows = parse_rows(below, separator, source, on_bad_row, index + 1, skip_spaces=skip_spaces)
        return RawTable(header, rows, "line")
    if schema.positional is None or not (is_list or schema.separators):
        if not head:
            raise TableError(source, None, "the file is empty")
        raise create_header_error(schema, source, head_rows)
    rows = _parse_list(lines, 0) if is_list else parse_rows(lines, schema.separators, source, on_bad_row)
    return RawTable(None, rows, "line", has_header=False)


def validate_lines(lines: Iterable[str], source: str) -> Iterator[str]:
    """Yield `lines`, and raise `TableError` at one that exceeds `MAX_LINE_CHARACTERS`."""
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise TableError(source, number, f"longer than {MAX_LINE_CHARACTERS:,} characters")
        yield line


def split_line(line: str) -> tuple[str, list[str]]:
    """Return the most frequent separator of a possible header line, and its stripped cells."""
    line = line[:_SAMPLE_CHARACTERS].partition("\r")[0].partition("\n")[0]
    separator = max(SEPARATORS, key=re.sub(r'"[^"]*"', "", line).count)
    cells = next(_create_reader([line], separator, '"', skip_spaces=True, strict=False), [])
    return separator, [cell.strip() for cell in cells]


def parse_rows(
    lines: Iterator[str],
    separators: str,
    source: str,
    on_bad_row: BadRowHandler,
    number: int = 0,
    *,
    skip_spaces: bool = True,
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its last line. `number` counts the lines before `lines`."""
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    separator, quote = _detect_dialect(sample, separators)
    lines = chain(sample, lines)
    row_lines: list[str] = []  # the lines that the parser has consumed for the current row
    retry_lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in chain([retry_lines.pop()] if retry_lines else [], lines):
            row_lines.append(line)
            yield line

    while True:
        try:
            for cells in _create_reader(read_lines(), separator, quote, skip_spaces):
                count = len(row_lines)
                if count > 1 and all(_is_complete_row(line, separator, len(cells)) for line in row_lines):
                    reason = f"two stray quotes join {count} rows; quote those cells, or use TSV"
                    on_bad_row(TableError(source, number + 1, reason))
                else:
                    yield number + count, cells
                number += count
                row_lines.clear()
            return
        except csv.Error:
            if len(row_lines) > 1 and '"' in row_lines[-1]:  # that quote may open a valid row
                retry_lines.append(row_lines.pop())
            # The quotes of these lines are literal, unless spaces after a closing quote align the columns.
            is_aligned = len(row_lines) == 1 and re.search(
                rf'" +({re.escape(separator)}|$)', row_lines[0].rstrip("\r\n")
            )
            reader = _create_reader(row_lines, separator, '"' if is_aligned else "", skip_spaces, False)
            rows = enumerate(reader, number + 1)
            if separator not in _RARELY_QUOTED and row_lines[0].count('"') % 2:
                on_bad_row(TableError(source, next(rows)[0], "a quoted cell is never closed"))
            yield from rows
            number += len(row_lines)
            row_lines.clear()


def _parse_list(lines: Iterable[str], lines_before: int) -> Iterator[tuple[int, list[str]]]:
    return ((number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, lines_before + 1))


def _is_complete_row(line: str, separator: str, width: int) -> bool:
    """Return whether `line` has `width` cells and starts with an id."""
    return line.count(separator) == width - 1 > 0 and bool(_ROW_ID.fullmatch(line.partition(separator)[0]))


def _detect_dialect(sample: Sequence[str], separators: str) -> tuple[str, str]:
    """Return the separator that splits the most rows, and the quote that makes them most uniform."""
    lines = [line[:_SAMPLE_CHARACTERS].rstrip("\r\n") for line in sample if line.strip()]
    text = "\n".join(lines)
    candidates = [separator for separator in separators if separator in text] or [separators[0]]
    if len(candidates) == 1 and not (candidates[0] in _RARELY_QUOTED and '"' in text):
        return candidates[0], '"'
    from clevercsv.detect_pattern import make_abstraction, pattern_score  # slow to import
    from clevercsv.dialect import SimpleDialect

    def count_split_rows(separator: str) -> int:
        # clevercsv's own choice favours more columns, and so the commas and bars in a cell of synonyms.
        rows = make_abstraction(text, SimpleDialect(separator, '"', "")).split("R")
        return sum("D" in row for row in rows[len(rows) > 2 :])  # the first row may be a title

    separator = max(candidates, key=count_split_rows)
    widths = {line.count(separator) for line in lines}
    quotes = ['"', ""] if separator in _RARELY_QUOTED and len(widths) == 1 and 0 not in widths else ['"']
    return separator, max(quotes, key=lambda quote: pattern_score(text, SimpleDialect(separator, quote, "")))


def _create_reader(
    lines: Iterable[str], separator: str, quote: str, skip_spaces: bool, strict: bool = True
) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=skip_spaces and separator != "\t",
        strict=strict,
    )
