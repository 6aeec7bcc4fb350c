"""Read the texts of a table, with each row's id and the group that a split must keep together."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from vocabkit.corpus.metadata import PATIENT_COLUMNS
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import (
    EXCLUDED_SPAN_COUNT,
    UNANNOTATED,
    flatten_label_studio_item,
    select_accepted,
)
from vocabkit.finetune.data.examples import (
    Origin,
    Pair,
    SingleText,
    clean_text,
    hash_text,
    hash_words,
    make_ids_unique,
)
from vocabkit.finetune.data.source import JSON_SUFFIXES, Record, Source, get_suffix
from vocabkit.finetune.settings import COLUMN_SETTINGS, FinetuneSettings
from vocabkit.io.tables import Column, Row, Schema, Table, normalize_column_name, read_table

# The first pair that a table has is used: HealthVer has `question` beside `evidence`.
PAIR_ALIASES = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("prem", "hyp"),
    ("evidence", "claim"),
    ("chq", "faq"),
    ("question1", "question2"),
    ("question", "answer"),
    ("text_a", "text_b"),
    *(
        (stem + first, stem + second)
        for stem in ("text", "sentence", "sent", "term", "word")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
)
TEXT_ALIASES = ("text", "sentence", "note", "note_text", "abstract", "transcription", "content", "body")

_MEDIQA_ID_ALIASES = ("answer_id", "aid", "pairid", "pair_id", "pid", "id")
# The names under which a table may have each id column of a submission.
ID_ALIASES = {
    "pair_id": _MEDIQA_ID_ALIASES,
    "answer_id": _MEDIQA_ID_ALIASES,
    "question_id": ("question_id", "qid"),
    "id": ("id", "pair_id", "pairid", "note_id", "doc_id", "document_id", "idx", "index", "pmid"),
}

_RECORD_KIND = "encounter|visit|admission|hadm|stay|episode|case|record|note|doc|document|report|accession"
_RECORD_ID = re.compile(rf"({_RECORD_KIND})[_.]?(id|key|no|nr|num|number)|pmid|pmcid|csn")
_OTHER_ID = re.compile(
    rf"(.*[_.]|row|study|sample|text|sentence|item|pair|u|uu|gu)(id|key)|.*[_.](no|nr|num|number)|id[_.].*"
    rf"|idx|index|key|identifier|row|{_RECORD_KIND}"
)
_MAX_ID_CHARACTERS = 100  # a column named `note` or `report` may also contain the text


class TextColumns(NamedTuple):
    """The usual names of a task's text columns. A table that has a pair is read as pairs."""

    pairs: Sequence[tuple[str, str]] = PAIR_ALIASES
    singles: Sequence[str] = TEXT_ALIASES

    def create_schema(self, settings: FinetuneSettings) -> Schema:
        """Return the schema of the text column and, if the task accepts pairs, of `text_pair`."""
        name, *aliases = [*(first for first, _ in self.pairs), *self.singles]
        option = (
            "--set text_column=NAME" if self.singles else "--set text_column=A --set second_text_column=B"
        )
        columns = [Column(name, aliases, override=settings.text_column, option=option)]
        if self.pairs:
            second_column = Column(
                "text_pair",
                [second for _, second in self.pairs[1:]],
                required=not self.singles,
                override=settings.second_text_column,
                option="--set second_text_column=NAME",
                paired_with=name,
            )
            columns.append(second_column)
        return Schema(columns, verbatim=True)


class TextRow(NamedTuple):
    """A table row whose label has not been parsed yet."""

    location: str
    record: Record
    texts: tuple[str, ...]  # as written
    id: str = ""
    group: str = ""  # empty unless a column provides it
    origin: Origin = Origin()

    def to_example(self, label: str | None, *, requires_both_texts: bool = False) -> Pair:
        """Return the example. A row without text gets no label, in training or from `predict`."""
        texts, origin = list(map(clean_text, self.texts)), self.origin
        has_text = all(texts) if requires_both_texts else any(texts)
        if not has_text:
            label, origin = None, replace(origin, is_blank=True)
        group = self.group or origin.text or hash_words(texts[0])
        if len(texts) == 2:
            return Pair(self.id, group, texts[0], texts[1], label, origin=origin)
        return SingleText(self.id, group, texts[0], "", label, origin=origin)


def read_text_rows(
    source: Source, columns: TextColumns, settings: FinetuneSettings, id_column: str = "id"
) -> list[TextRow]:
    """Read a table. A task on single texts also accepts a text on each line, or in each file of a directory.

    Args:
        source: The input.
        columns: The task's text columns.
        settings: They may name other columns.
        id_column: A key of `ID_ALIASES`.
    """
    schema = columns.create_schema(settings)
    if columns.singles and not source.is_table(schema):
        texts = source.read_documents()
        if not source.is_directory():
            lines = enumerate(re.split(r"\r\n?|\n", texts[source.name]), 1)
            texts = {str(number): line for number, line in lines if line.strip()}
        return [TextRow(str(source), {}, (text,), name) for name, text in texts.items()]

    table, rows = read_accepted_rows(source, schema, settings)
    has_answer_as_text = table.columns.get("text_pair") == "answer" and not settings.second_text_column
    if has_answer_as_text and rows and not any("answer" in row.record for row in rows):
        # `select_accepted` consumed the column, so it was Prodigy's decision and not the second text.
        pairs = [pair for pair in columns.pairs if pair[1] != "answer"]
        return read_text_rows(source, columns._replace(pairs=pairs), settings, id_column)
    text_rows = [TextRow(row.location, row.record, _get_texts(row)) for row in rows]
    return assign_ids(text_rows, table.header, settings, id_column)


def read_accepted_rows(source: Source, schema: Schema, settings: FinetuneSettings) -> tuple[Table, list[Row]]:
    """Read a table or an annotation tool's export, and mark the records whose annotation is not usable."""
    table = _open_table(source, schema)
    rows = list(table)
    select_accepted([row.record for row in rows], settings.label_column)
    return table, rows


def drop_missing_column_settings(
    settings: FinetuneSettings, source: Source, columns: TextColumns, keep: Collection[str] = ()
) -> FinetuneSettings:
    """Reset the column settings that applied to the training data and that `source` lacks, except `keep`."""
    named_columns = settings.get_named_columns()
    aliases = [*(first for first, _ in columns.pairs), *columns.singles]
    schema = Schema([Column(settings.text_column or "text", aliases, required=False)])
    header: Collection[str] = ()
    if named_columns and source.is_table(schema) and not source.is_xml():
        with _open_table(source, schema) as table:
            header = table.header
    missing = set()
    for setting, name in named_columns.items():
        key = normalize_column_name(name)
        if key not in header and key.partition(",")[0] not in header:
            missing.add(setting)
    if missing & {"text_column", "second_text_column"}:
        missing |= {"text_column", "second_text_column"}
    return replace(settings, **dict.fromkeys(missing.difference(keep)))


def assign_ids(
    rows: list[TextRow], header: Mapping[str, str], settings: FinetuneSettings, id_column: str = "id"
) -> list[TextRow]:
    """Return `rows` with their ids, groups and origins. Without an id column, the row number is the id."""
    for setting in ("id_column", "group_column"):
        name = getattr(settings, setting)
        for row in rows if name else ():
            if normalize_column_name(name) not in row.record:
                raise VocabkitError(f"{row.location}: lacks the column {name}, which {setting} names")
    named_keys = {name: normalize_column_name(getattr(settings, name) or "") for name in COLUMN_SETTINGS}
    id_key, group_key = named_keys.pop("id_column"), named_keys.pop("group_column")
    aliases, is_mediqa = ID_ALIASES[id_column], id_column != "id"
    columns = _find_id_columns(rows, {id_key, group_key, *aliases} - {""}, set(named_keys.values()))
    id_key = id_key or next((key for key in aliases if key in columns), "")
    patient_keys = (
        key for key in PATIENT_COLUMNS if key in columns and (key != id_key or key not in aliases)
    )
    group_key = patient_key = group_key or next(patient_keys, "")
    if not group_key and not is_mediqa:  # a repeated id identifies a patient or a document
        candidates = (id_key, *filter(_RECORD_ID.fullmatch, columns))
        group_key = next((key for key in candidates if _has_duplicates(columns.get(key, []))), "")

    ids = columns.get(id_key) or [str(number) for number in range(1, len(rows) + 1)]
    copied_columns = {key: cells for key, cells in columns.items() if key != id_key or key != "id"}
    if is_mediqa and id_key:
        copied_columns = {}  # MEDIQA's submission format has no room for further ids
    elif not is_mediqa and rows and not columns:
        copied_columns = _find_leading_id_column(rows)

    identified_rows = []
    for index, (row, unique_id) in enumerate(zip(rows, make_ids_unique(ids), strict=True)):
        group_cell = columns[group_key][index].strip() if group_key in columns else ""
        group = hash_text(group_cell) if group_cell.lower() not in ("", "-", "na", "nan") else ""
        origin = Origin(
            id=ids[index],
            row=index + 1,
            columns=tuple(
                (header.get(key, key) or "index", cells[index]) for key, cells in copied_columns.items()
            ),
            patient=group if patient_key else "",
            text=hash_words(row.texts[0]),
            exclusion=row.record.get(UNANNOTATED, ""),
            excluded_span_count=row.record.get(EXCLUDED_SPAN_COUNT, 0),
        )
        identified_rows.append(row._replace(id=unique_id, group=group, origin=origin))
    return identified_rows


def get_first_text(record: Record, keys: Iterable[str]) -> str:
    """Return the first nonempty cell under `keys`. `-`, which SNLI writes for no consensus, is empty."""
    cells = (_to_text(record.get(key)).strip() for key in keys)
    return next((cell for cell in cells if cell not in ("", "-")), "")


def is_id_column(key: str) -> bool:
    """Return whether the normalized column name `key` looks like that of an id.

    >>> [is_id_column(name) for name in ("hadm_id", "mrn", "encounterid", "covid")]
    [True, True, True, False]
    """
    return key in (*PATIENT_COLUMNS, "id") or bool(_RECORD_ID.fullmatch(key) or _OTHER_ID.fullmatch(key))


def _open_table(source: Source, schema: Schema) -> Table:
    """Open `source`. The items of a JSON array are flattened first, since they may be Label Studio's."""
    if source.prefix.startswith("[") and source.path and get_suffix(source.path) in JSON_SUFFIXES:
        records = [flatten_label_studio_item(row) for row in source.read_table(Schema())]
        return read_table(records, schema, name=str(source))
    return source.read_table(schema)


def _get_texts(row: Row) -> tuple[str, ...]:
    cells = [row["text"]]
    if row.table.columns.get("text_pair") in row.record or row["text_pair"] is not None:
        cells.append(row["text_pair"])
    if not all(cell is None or isinstance(cell, str) for cell in cells):
        raise VocabkitError(f"{row.location}: {' and '.join(row.table.columns.values())} must be text")
    return tuple(cell or "" for cell in cells)


def _find_id_columns(
    rows: list[TextRow], expected_keys: Collection[str], excluded_keys: Collection[str]
) -> dict[str, list[str]]:
    """Return the cells of each nonempty column that is in `expected_keys` or looks like an id."""
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row.record):
        if key in expected_keys or (is_id_column(key) and key not in excluded_keys):
            cells = [_to_text(row.record.get(key)) for row in rows]
            if any(map(str.strip, cells)) and (key in expected_keys or _are_ids(key, cells)):
                columns[key] = cells
    return columns


def _are_ids(key: str, cells: list[str]) -> bool:
    if max(map(len, cells)) > _MAX_ID_CHARACTERS:
        return False
    # A bare `subject` or `note` is an id only if it is numbered; otherwise it may be a topic or a text.
    is_ambiguous = key == "subject" or re.fullmatch(_RECORD_KIND, key)
    return not is_ambiguous or all(re.fullmatch(r"(\S*\d\S*)?", cell) for cell in cells)


def _find_leading_id_column(rows: list[TextRow]) -> dict[str, list[str]]:
    """Return the first column if it contains distinct codes, such as the unnamed index of pandas."""
    key, first_cell = next(iter(rows[0].record.items()))
    cells = [_to_text(row.record.get(key)) for row in rows]
    are_codes = all(re.fullmatch(r"[\w./-]{0,30}\d[\w./-]{0,30}", cell) for cell in cells)
    is_id = are_codes and not _has_duplicates(cells) and first_cell not in rows[0].texts
    return {key: cells} if is_id else {}


def _has_duplicates(cells: list[str]) -> bool:
    values = list(filter(None, map(str.strip, cells)))
    return len(set(values)) < len(values)


def _to_text(cell: Any) -> str:
    return "" if cell is None else str(cell).encode(errors="replace").decode()
