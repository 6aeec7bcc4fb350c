"""Read a user's glossary: a list of terms, or a table with or without a header, such as MedCAT's CSV."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import takewhile
from statistics import median_low
from typing import Any

from vocabkit.errors import VocabkitError
from vocabkit.io.tables import Column, Schema, Table, TableError, read_table, read_table_lines, unescape_cell
from vocabkit.io.tables.delimited import split_line
from vocabkit.terminology.collector import ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.readers.cells import UserTable, build_concepts
from vocabkit.terminology.readers.columns import (
    NAME_ROLES,
    assign_roles,
    infer_role,
    is_code_column,
    normalize_heading,
)
from vocabkit.terminology.readers.files import GlossaryFile

MAX_COLUMNS = 1000
MAX_HEADER_LINES = 70

# Of a workbook's sheets, the one with such a column is read.
_TERM_HEADINGS = """terms name preferred_name preferred_term preferred_label canonical_name concept_name
heading label str concept word phrase abbreviation acronym synonym synonyms"""
_COMMENT = re.compile(r"\s*(?:#(?:\s|$)|//|```)")
_HEADER_COMMENT_MARKER = re.compile(r"^\s*(?:#+|//) *(?=\w)")
_LEADING_CODE = re.compile(r"(?:[A-Z]?\d|[A-Z]+:)[\w.:-]{2,}( +)(?=\S)")
_UNAMBIGUOUS_HEADING = re.compile(r"\w+|.* (?:terms?|names?|synonyms?|ids?|descriptions?)")

_NumberedRow = tuple[int, list[str]]


def is_table(file: GlossaryFile) -> bool:
    """Return whether `file` is text or a binary table."""
    return file.is_text or bool(file.binary_format)


def is_medcat(file: GlossaryFile) -> bool:
    """Return whether `file` has the columns of MedCAT's CSV."""
    return any(
        file.find_header("cui", "name", column) for column in ("name_status", "ontologies", "type_ids")
    )


def read_user_table(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read a list or table, and assign a role to each column."""
    [file] = files
    table = _load_table(file, collector.requested_roles)
    if not table.row_numbers:
        raise VocabkitError(f"{file}: contains no terms; write one on each line, or give a table")
    table.clear_missing_values()
    explicit_roles = {}
    for name, role in collector.requested_roles.items():
        headings = [
            heading
            for number, heading in enumerate(table.columns, 1)
            if name == str(number) or _is_same_heading(name, heading)
        ]
        for heading in ["*"] if name == "*" else headings:
            explicit_roles[heading] = role
            collector.matched_column_names.add(name)
    roles = assign_roles(table.columns, explicit_roles, table.name, has_header=table.has_header)
    for heading, role in roles.items():
        if table.has_header and any(table.columns[heading]):
            collector.assigned_roles[heading or "(unnamed)"] = role
    return build_concepts(table, roles, explicit_roles, collector)


def convert_workbook(file: GlossaryFile, column_names: Collection[str]) -> GlossaryFile:
    """Return a workbook's glossary sheet as TSV, so that any format can be detected in it.

    Args:
        file: Any file. It is returned unchanged unless it is a workbook.
        column_names: The columns that the user named, which also identify the sheet.

    Raises:
        TableError: The workbook is corrupt or too large, or several sheets could be the glossary.
    """
    if file.binary_format != "workbook":
        return file
    schema = Schema(
        [Column("term", [*_TERM_HEADINGS.split(), *column_names], required=False)],
        positional=(),
        find_header=partial(_find_header, column_names=column_names, is_delimited=True),
    )
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    with file.entry.open_raw() as binary:
        table = read_table(binary, schema, name=str(file))
        if table.has_header:
            writer.writerow(table.header.values())
        row_count = int(table.has_header)
        for row in table:
            text.write("\n" * (row.number - row_count - 1))  # line numbers in errors stay row numbers
            writer.writerow(row.record.values())
            row_count = row.number
    content = text.getvalue().encode(errors="replace")
    entry = replace(file.entry, disk_bytes=len(content), open_raw=lambda: nullcontext(io.BytesIO(content)))
    return GlossaryFile(entry, "utf-8")


def _load_table(file: GlossaryFile, column_names: Collection[str]) -> UserTable:
    name = str(file)
    if file.binary_format:
        with file.entry.open_raw() as binary:
            return _collect_headed_table(read_table(binary, Schema(), name=name))
    if re.match(r'\s*\{\s*"', file.head):
        return _collect_headed_table(read_table_lines(file.iter_lines(), Schema(), name=name))

    head = file.head.split("\n")[:200]
    sample = [line for line in head if line.strip() and not _COMMENT.match(line)]
    separators = "".join(mark for mark in "\t;,|" if 2 * sum(mark in line for line in sample) > len(sample))
    is_csv = ".csv" in file.name.lower()
    # In a list, "Diabetes mellitus, type 2" is one term and not two headings.
    is_delimited = bool(separators) and (is_csv or separators != "," or ", " not in sample[0])
    head_rows = [split_line(line)[1] for line in head[:MAX_HEADER_LINES]]
    header_index = _find_header(head_rows, column_names, is_delimited=is_delimited)
    # Comments are handled here, because a term under a header may start with `#`, as in "# of teeth".
    schema = Schema(positional=(), find_header=lambda rows: header_index)
    if header_index is not None:
        return _collect_headed_table(read_table_lines(file.iter_lines(), schema, name=name))

    # Terms contain commas, so a comma separates cells only in a CSV file or after a code.
    first_cells = [line.partition(",")[0] for line in sample]
    if not is_csv and not (is_code_column(first_cells) and min(map(len, first_cells)) > 2):
        separators = separators.replace(",", "")
    lines = ("\n" if _COMMENT.match(line) else line for line in file.iter_lines())
    if separators:
        table = read_table_lines(lines, replace(schema, separators=separators), name=name)
        rows = [(row.number, list(row.record.values())) for row in table]
    else:
        rows = list(_parse_list(lines, sample, name))
    records = (
        (number, {str(position): cell for position, cell in enumerate(cells, 1)})
        for number, cells in _drop_titles(rows)
    )
    return _collect_columns(records, UserTable(name, has_header=False))


def _find_header(
    rows: Sequence[list[str]], column_names: Collection[str], *, is_delimited: bool
) -> int | None:
    """Return the index of the header in `rows`, or None.

    A header has two known headings, or one of `column_names`, and may be commented out. If `is_delimited`,
    the first row also qualifies with one known heading, or if it differs in form from the rows below.
    """
    table_rows: list[_NumberedRow] = []
    comment_rows: list[_NumberedRow] = []
    for index, cells in enumerate(rows[:MAX_HEADER_LINES]):
        if sum(map(bool, cells)) > 1:
            first_cell = _HEADER_COMMENT_MARKER.sub("", cells[0])
            is_comment = first_cell != cells[0] or _COMMENT.match(first_cell)
            (comment_rows if is_comment else table_rows).append((index, [first_cell, *cells[1:]]))
    if not table_rows:
        return None
    width = median_low(len(cells) for _, cells in table_rows)
    title_count = len(list(takewhile(lambda row: len(row[1]) < width, table_rows)))
    names = [name for name in column_names if name != "*" and not name.isdecimal()]
    candidates = [
        (index, cells) for index, cells in comment_rows if index < table_rows[0][0] and len(cells) >= width
    ]
    for index, cells in candidates + table_rows[: title_count + 3]:
        has_named_column = any(_is_same_heading(name, cell) for name in names for cell in cells)
        known_count = sum(1 for cell in cells if cell and infer_role(cell))
        if has_named_column or (_has_unambiguous_heading(cells) and known_count > 1):
            return index
    (index, first_row), *other_rows = table_rows[title_count:]
    body = [cells for _, cells in other_rows]
    if is_delimited and (_has_unambiguous_heading(first_row) or _differs_from_body(first_row, body)):
        return index
    return None


def _differs_from_body(row: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Return whether `row` has a word above a column of codes, or is the only capitalized row."""
    if len(body) < 2:
        return False
    for index, cell in enumerate(row):
        if re.fullmatch(r"\D{3,}", cell) and is_code_column(
            [cells[index] for cells in body if index < len(cells)]
        ):
            return True
    is_capitalized = re.compile("[A-Z][a-z]").match
    return all(map(is_capitalized, row)) and not any(is_capitalized(cell) for cells in body for cell in cells)


def _has_unambiguous_heading(cells: Sequence[str]) -> bool:
    """Accept `Term` or `Clinic synonyms`, but not `blood count`, although it also matches a role."""
    return any(
        cell and infer_role(cell) and _UNAMBIGUOUS_HEADING.fullmatch(normalize_heading(cell))
        for cell in cells
    )


def _is_same_heading(first: str, second: str) -> bool:
    return re.sub(r"[\W_]", "", first.lower()) == re.sub(r"[\W_]", "", second.lower())


def _parse_list(lines: Iterable[str], sample: Sequence[str], name: str) -> Iterator[_NumberedRow]:
    """Yield the term of each line. A tab, or the space after a fixed-width code, separates further cells."""
    if len(sample) > 2 and median_low(line.count(" ") for line in sample) > 20:
        raise VocabkitError(f"{name}: is running text, not a list of terms; give such a file as --corpus")
    # ICD-9-CM and ICD-10-PCS are published with a fixed-width column of codes.
    codes = list(filter(None, map(_LEADING_CODE.match, sample)))
    is_aligned = any(len(code[1]) > 1 for code in codes) or len({code.end() for code in codes}) == 1
    has_codes = len(codes) > max(1, 0.9 * len(sample)) and (is_aligned or len(codes) > 9)
    for line_number, line in enumerate(lines, 1):
        text = line.strip().rstrip(",;")
        if len(text) > 1 and text[0] == text[-1] == '"' and "\t" not in text:
            text = text[1:-1].replace('""', '"')
        if text:
            yield line_number, text.split(None, 1) if has_codes else text.split("\t")


def _drop_titles(rows: list[_NumberedRow]) -> list[_NumberedRow]:
    """Remove the heading of a list, and the one-cell rows of a table that starts with a column of codes."""
    head = [row for index, row in enumerate(rows[:4]) if not _is_list_heading(row[1], is_first=index == 0)]
    rows = head + rows[4:]
    multi_cell_rows = [(number, cells) for number, cells in rows if len(cells) > 1]
    return multi_cell_rows if is_code_column([cells[0] for _, cells in multi_cell_rows]) else rows


def _is_list_heading(cells: Sequence[str], *, is_first: bool) -> bool:
    if len(cells) != 1:
        return False
    if is_first and infer_role(cells[0]) in ("term", "subject?", "abbreviation"):
        return _has_unambiguous_heading(cells)
    return cells[0].lower() in ("term", "terms", "name", "names")


def _collect_headed_table(source: Table) -> UserTable:
    """Load `source`, and key its columns by their headings as written. A repeated one gets its number."""
    records = ((row.number, row.record) for row in source)
    table = _collect_columns(records, UserTable(source.name, has_header=True))
    columns: dict[str, list[str]] = {}
    for number, (key, heading) in enumerate(source.header.items(), 1):
        if number == 1:
            heading = _HEADER_COMMENT_MARKER.sub("", heading)
        if heading in columns:
            heading = f"{heading or 'unnamed'} {number}"
        if key in table.columns:
            columns[heading] = table.columns[key]
    return replace(table, columns=columns)


def _collect_columns(records: Iterable[tuple[int, dict[str, Any]]], table: UserTable) -> UserTable:
    """Append `records` to the columns of the empty `table`, as text."""
    nested_keys: dict[str, None] = {}
    for row_number, record in records:
        if len(record) == 1 and _COMMENT.match(str(*record.values())):
            continue
        for key, value in record.items():
            if key not in table.columns:
                table.columns[key] = [""] * len(table.row_numbers)
                if len(table.columns) > MAX_COLUMNS:
                    reason = f"over {MAX_COLUMNS:,} columns; give each concept its own row"
                    raise TableError(table.name, row_number, reason)
            if not isinstance(value, str) and _is_nested(value):
                nested_keys[key] = None
                value = None
            table.columns[key].append(_format_cell(value))
        table.row_numbers.append(row_number)
        if len(record) < len(table.columns):
            for key in table.columns.keys() - record.keys():
                table.columns[key].append("")
    for key in nested_keys:
        if len(table.row_numbers) == 1 or infer_role(key) in NAME_ROLES:
            raise VocabkitError(f"{table.name}: nested JSON under '{key[:40]}'; give flat records")
    return table


def _is_nested(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict)


def _format_cell(value: Any) -> str:
    if isinstance(value, list):  # the trailing `|` prevents a split at any other separator
        return "".join(f"{item}|" for item in value if item is not None)
    return "" if value is None else unescape_cell(str(value).strip())
