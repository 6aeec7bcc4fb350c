"""Tables, with one document per row: JSON, JSON Lines, CSV, workbooks, Parquet and Arrow."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO, Any

from vocabkit.corpus.documents import Document, Edition, ReaderItem, SkippedInput, create_item
from vocabkit.corpus.markup.richtext import strip_markup
from vocabkit.corpus.metadata import (
    ID_COLUMNS,
    PATIENT_COLUMNS,
    TEXT_COLUMNS,
    hash_patient_id,
    normalize_license,
    parse_article_ids,
)
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.corpus.readers.xml_records import get_first_tags
from vocabkit.corpus.sentences.lines import split_paragraphs
from vocabkit.corpus.settings import SplitSettings
from vocabkit.io import tables

_TEXT_OPTION = "--text-column"
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
_METADATA_COLUMNS = [
    tables.Column(name, aliases, required=False, coalesce=True)
    for name, *aliases in (
        ID_COLUMNS,
        ("pmcid",),
        ("pmid", "pubmed_id"),
        ("doi",),
        ("licence", "license"),
        PATIENT_COLUMNS,
    )
]


@cache
def create_schema(text_column: str | None, option: str = _TEXT_OPTION) -> tables.Schema:
    """Return the schema of a table of documents. Error messages name `option` for choosing the text."""
    text = tables.Column("text", TEXT_COLUMNS, coalesce=True, override=text_column, option=option)
    title = tables.Column("title", required=False)
    return tables.Schema([text, title, *_METADATA_COLUMNS], declared_only=True)


def _is_binary_table(source: Source) -> bool:
    binary_format = tables.detect_binary_format(source.head)
    if binary_format == "workbook":  # old Word and Outlook files have the signature of an xls file
        return source.head.startswith(b"PK") or source.suffix == "xls"
    return binary_format is not None


def _is_text_table(source: Source) -> bool:
    if get_first_tags(source):
        return False
    text_column = source.settings.text_column
    # Other aliases are not accepted as a single column: in prose, a line with only `Abstract` is a heading.
    is_single_column = source.start.partition("\n")[0].strip('"') == (text_column or "text")
    return (
        source.suffix in ("csv", "tsv", "jsonl")
        or is_single_column
        or tables.looks_like_table(source.start, create_schema(text_column))
    )


def _read_text_table(source: Source) -> Iterator[ReaderItem]:
    return _read_rows(source, partial(tables.read_table_lines, source.scanner))


def _read_binary_table(source: Source) -> Iterator[ReaderItem]:
    member = source.member
    binary_format = tables.detect_binary_format(source.head)
    file: IO[bytes]
    if binary_format == "arrow":
        file = member.stream
    elif member.disk_file:
        # The table closes its file, and the progress bar still needs the original.
        file = open(member.disk_file.fileno(), "rb", closefd=False)  # noqa: SIM115
        file.seek(0)
    else:
        file = member.get_seekable("Parquet" if binary_format == "parquet" else "Excel")
    return _read_rows(source, partial(tables.read_table, file))


def _read_rows(source: Source, open_table: Callable[..., tables.Table]) -> Iterator[ReaderItem]:
    bad_rows: list[SkippedInput] = []

    def record_bad_row(error: tables.TableError) -> None:
        bad_rows.append(SkippedInput(error.location, error.reason))

    schema = create_schema(source.settings.text_column)
    try:
        for row in open_table(schema, name=source.location, on_bad_row=record_bad_row):
            yield from bad_rows
            bad_rows.clear()
            yield _convert_row(row, source.settings)
    except tables.TableError as error:
        is_column_error = _TEXT_OPTION in error.reason
        bad_rows.append(SkippedInput(error.location, error.reason, is_truncated=not is_column_error))
    yield from bad_rows


def _convert_row(row: tables.Row, settings: SplitSettings) -> ReaderItem:
    cells = [row["text"]] if settings.text_column else _select_text_cells(row)
    texts = [text for cell in cells for text in (cell if isinstance(cell, list) else [cell]) if text]
    if not all(isinstance(text, str) for text in texts):
        return SkippedInput(row.location, "its text is not a string or a list of strings")
    metadata = [_format_metadata(row[column.name]) for column in _METADATA_COLUMNS]
    parse = partial(_parse_row, settings.format, metadata)
    return create_item(row.location, parse, texts, sum(map(len, texts)))


def _select_text_cells(row: tables.Row) -> list[Any]:
    """Return the title, the abstract and the body. The first two are omitted if the body starts with them."""
    title, abstract, body = row["title"], row.record.get("abstract"), row["text"]
    if body is abstract:  # `abstract` is the last alias of the text
        return [title, abstract]

    def is_repeated(cell: Any) -> bool:
        return isinstance(body, str) and isinstance(cell, str) and cell in body[: 2 * len(cell) + 500]

    return [*(cell for cell in (title, abstract) if not is_repeated(cell)), body]


def _format_metadata(cell: Any) -> str:
    return str(cell).strip()[:300] if isinstance(cell, str | int | float) else ""


def _parse_row(layout: str, metadata: list[str], texts: list[str]) -> Document:
    row_id, pmc, pmid, doi, license_name, patient_id = metadata
    if not pmc and row_id.upper().startswith("PMC"):
        pmc = row_id
    return Document(
        [paragraph for text in texts for paragraph in split_paragraphs(strip_markup(text), layout)],
        parse_article_ids(pmc, pmid, doi),
        row_id,
        normalize_license(license_name),
        Edition.ROW,
        is_split=layout == "sentences",
        patient_key=hash_patient_id(patient_id),
    )


BINARY_READER = Reader(_is_binary_table, _read_binary_table)
JSON_READER = Reader(lambda source: bool(_JSON_START.match(source.start)), _read_text_table)
CSV_READER = Reader(_is_text_table, _read_text_table)
