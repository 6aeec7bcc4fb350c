"""The input of `link`: a table or list of terms, entities with their notes, or a PubTator file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from vocabkit.corpus.metadata import TEXT_COLUMNS
from vocabkit.corpus.readers.pubtator import read_pubtator
from vocabkit.errors import VocabkitError
from vocabkit.io.tables import Column, Row, Schema, Table, read_table, unescape_cell
from vocabkit.io.text import read_text
from vocabkit.linking.mentions import (
    DOCUMENT_COLUMNS,
    Mention,
    is_pubtator_file,
    iter_document_mentions,
    validate_mention_length,
)
from vocabkit.progress import log_message
from vocabkit.terminology.memory import TableInput

MAX_NOTE_CHARACTERS = 10_000_000

_PUBTATOR_HEADER = ("id", "start", "end", "text", "type", "input_ids")
_NOTES_SCHEMA = Schema([Column("text", TEXT_COLUMNS)], verbatim=True)


class MentionRow(NamedTuple):
    """An input row's cells, which are copied to the output, and its mention."""

    cells: Sequence[object]
    mention: Mention


@contextmanager
def open_mention_table(
    source: TableInput, notes_source: TableInput, text_column: str | None, encoding: str | None
) -> Iterator[tuple[Sequence[str], Iterator[MentionRow]]]:
    """Open the input of `link`, and log which column has the mentions. A source is a `Path`, or in memory.

    Yields:
        The column names as they are written, and the rows.

    Raises:
        VocabkitError: No column or several columns could hold the mentions, or a row is invalid.
    """
    has_notes = notes_source is not None
    name = str(source) if isinstance(source, Path) else "mentions"
    if isinstance(source, Path) and source.is_dir():
        raise VocabkitError(f"{name}: is a directory; name a table of mentions, or a PubTator file")
    if isinstance(source, Path) and is_pubtator_file(source, encoding):
        if has_notes:
            raise VocabkitError(f"{name}: a PubTator file contains its documents, so omit --notes")
        yield _PUBTATOR_HEADER, _iter_pubtator_rows(source, encoding)
        return
    with read_table(source, _create_schema(text_column), name=name, encoding=encoding) as table:
        has_offsets = "start" in table.columns and "end" in table.columns
        if "mention" in table.columns:
            log_message(table.describe_column("mention"))
        elif not (has_offsets and (has_notes or "note" in table.columns)):
            raise VocabkitError(
                f"{name}: has no column of mentions; name it with --text-column, or give --notes"
            )
        notes = _NoteLookup(notes_source, list(table.header), encoding) if has_notes else None
        yield list(table.header.values()), _iter_table_rows(table, notes, has_offsets)


def _create_schema(text_column: str | None) -> Schema:
    mention_column = Column(
        "mention",
        aliases=["entity", "query", "term"],
        ambiguous_aliases=[
            *("text", "diagnosis", "problem", "phrase", "condition", "complaint", "dx", "finding"),
            *("symptom", "drug", "medication"),
        ],
        fallback_aliases=["name", "description"],
        required=False,
        override=text_column,
        option="--text-column",
    )
    columns = [
        mention_column,
        Column("start", required=False),
        Column("end", required=False),
        Column("type", ["entity_type", "label"], required=False),
        Column("note", [*DOCUMENT_COLUMNS, *TEXT_COLUMNS], required=False),
    ]
    return Schema(columns, positional=["text"], separators="", verbatim=True)


def _iter_pubtator_rows(path: Path, encoding: str | None) -> Iterator[MentionRow]:
    for document in read_pubtator(path, encoding=encoding):
        for mention in iter_document_mentions(document):
            ids = "|".join(mention.ids)
            cells = (document.id, mention.start, mention.end, mention.text, mention.type, ids)
            yield MentionRow(cells, mention)


def _iter_table_rows(table: Table, notes: "_NoteLookup | None", has_offsets: bool) -> Iterator[MentionRow]:
    keys = dict.fromkeys(table.header)  # in JSON, `table.header` may grow while the rows are read
    has_text = "mention" in table.columns
    row = None
    for row in table:
        if new_keys := row.record.keys() - keys:
            raise VocabkitError(
                f"{row.location}: has the field {min(new_keys)}, which the first 100 rows lack"
            )
        span = _parse_span(row) if has_offsets else None
        if has_offsets and not span and (notes or not has_text):
            raise VocabkitError(f"{row.location}: start and end must be integers")
        text = _to_text(row["mention"])
        note = notes.find_note(row, text, span) if notes else _to_text(row["note"])
        if span and not has_text:
            text = note[span]
        validate_mention_length(text, row.location)
        start, end = (span.start, span.stop) if span else (None, None)
        mention_type = _to_text(row["type"]) if has_offsets else ""
        cells = [row.record.get(key) for key in keys] if table.has_header else [text.strip()]
        yield MentionRow(cells, Mention(text, note, type=mention_type, start=start, end=end))
    if row is None and table.has_header:
        raise VocabkitError(f"{table.name}: has a header but no mentions")


class _NoteLookup:
    """The texts that entities were found in: a table, a text file or a directory of text files.

    A table is joined on the columns that it shares with the entities. Otherwise an entity's `id` is a file
    name or a row number.
    """

    def __init__(self, source: TableInput, entity_keys: Sequence[str], encoding: str | None) -> None:
        self._name = str(source) if isinstance(source, Path) else "notes"
        self._join_keys = ["id"]
        self._notes_by_key: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._notes_by_row: dict[int, str] = {}
        if isinstance(source, Path) and source.is_dir():
            self._read_files(source, sorted(source.rglob("*.[tT][xX][tT]")), encoding)
        elif isinstance(source, Path) and source.suffix.lower() == ".txt":
            self._read_files(source.parent, [source], encoding)
        else:
            self._read_table(source, entity_keys, encoding)

    def find_note(self, row: Row, text: str, span: slice | None) -> str:
        """Return the note of the entity in `row`. Ids may repeat, so it must have `text` at `span`."""
        notes = self._notes_by_key.get(self._get_join_values(row), [])
        row_note = self._notes_by_row.get(_parse_integer(row.record.get("row")) or 0)
        if row_note in notes:
            notes = [row_note, *notes]
        for note in notes:
            if not span or not text or note[span].split() == text.split():
                return note
        if notes:
            raise VocabkitError(f"{row.location}: its note in {self._name} has other text from start to end")
        raise VocabkitError(
            f"{row.location}: no note in {self._name} has its {' and '.join(self._join_keys)}"
        )

    def _read_files(self, directory: Path, paths: Sequence[Path], encoding: str | None) -> None:
        for path in paths:
            relative_path = path.relative_to(directory)
            note = read_text(path, MAX_NOTE_CHARACTERS, encoding=encoding, newline="")
            for name in {relative_path.as_posix(), relative_path.with_suffix("").as_posix()}:
                self._notes_by_key[(name,)].append(note)

    def _read_table(self, source: TableInput, entity_keys: Sequence[str], encoding: str | None) -> None:
        content_keys = {*_create_schema(None).get_all_keys(), "confidence", "row"}
        # These may be the document itself in a table of terms, but in a table of notes they are its id.
        content_keys -= set(DOCUMENT_COLUMNS).difference(TEXT_COLUMNS)
        with read_table(source, _NOTES_SCHEMA, name=self._name, encoding=encoding) as table:
            shared_keys = [key for key in entity_keys if key in table.header and key not in content_keys]
            self._join_keys = shared_keys or self._join_keys
            for number, row in enumerate(table, 1):
                note = self._notes_by_row[number] = _to_text(row["text"])
                self._notes_by_key[self._get_join_values(row) if shared_keys else (str(number),)].append(note)

    def _get_join_values(self, row: Row) -> tuple[str, ...]:
        return tuple(_to_text(row.record.get(key)).strip() for key in self._join_keys)


def _parse_span(row: Row) -> slice | None:
    start, end = _parse_integer(row["start"]), _parse_integer(row["end"])
    return None if start is None or end is None else slice(start, end)


def _parse_integer(cell: object) -> int | None:
    digits = _to_text(cell).strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def _to_text(cell: object) -> str:
    """Unlike `Row.get_text`, this keeps leading whitespace, so that offsets stay valid."""
    return "" if cell is None else unescape_cell(str(cell)).encode(errors="replace").decode()
