"""Named entity recognition: tag the words that name an entity with its type.

The examples come from CoNLL, PubTator, brat, tables of words and tags or of texts and spans, and raw text.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar

from msgspec import to_builtins
from msgspec.structs import replace

from vocabkit.corpus.readers.pubtator import is_pubtator, parse_pubtator
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.annotations import UNANNOTATED, parse_list
from vocabkit.finetune.data.brat import is_brat_directory, read_brat_rows
from vocabkit.finetune.data.conll import (
    OUTSIDE,
    convert_to_bio,
    extract_entities,
    is_conll,
    parse_tag,
    read_conll,
)
from vocabkit.finetune.data.examples import (
    DocumentSentence,
    Examples,
    LabelRow,
    Origin,
    Sentence,
    group_by,
    hash_text,
    join_tags,
    make_ids_unique,
    split_tags,
)
from vocabkit.finetune.data.labels import LabelMapper, Labels, clean_label
from vocabkit.finetune.data.source import TABLE_SUFFIXES, Source
from vocabkit.finetune.data.spans import EntitySpan, align_span, convert_spans_to_tags, segment_document
from vocabkit.finetune.data.tables import TEXT_ALIASES, TextColumns, TextRow, assign_ids, read_accepted_rows
from vocabkit.finetune.metrics.cases import create_micro_metrics
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import SEEN_COLUMN, DataFormat, Outputs, Submission, Task
from vocabkit.io.tables import Row, Schema, looks_like_table, normalize_column_name, unescape_cell
from vocabkit.io.text import open_text
from vocabkit.progress import log_message

_Lines = list[tuple[str, list[str]]]  # the location and the cells of each

_WORD_ALIASES = ("tokens", "words")
_NER_COLUMNS = TextColumns(pairs=(), singles=(*_WORD_ALIASES, *TEXT_ALIASES))

_TAG_ALIASES = ("ner_tags", "tags", "ner", "labels", "label")
_UNAMBIGUOUS_SPAN_ALIASES = ("entities", "spans", "ents", "annotations")
_SPAN_ALIASES = (*_UNAMBIGUOUS_SPAN_ALIASES, "labels", "label")
_SPAN_FIELD_ALIASES = (
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
    ("label", "type", "entity_group", "entity", "labels"),
)
_SPAN_TEXT_ALIASES = ("text", "mention", "span_text", "entity_text", "surface")
_PARSED_WORDS = "<words>"  # a record key that is distinct from column names


class _Tags(Labels):
    def get_output_labels(self, examples: Examples) -> tuple[str, ...]:
        suffixes = sorted({tag[1:] for sentence in examples for tag in sentence.label if tag != OUTSIDE})
        return (OUTSIDE, *(prefix + suffix for suffix in suffixes for prefix in "BI"))

    def get_majority_label(self, true_labels: Sequence[str]) -> str:
        return OUTSIDE


class NerTask(Task):
    name = "ner"
    labels = _Tags(name)
    metrics: ClassVar = create_micro_metrics(lambda label: extract_entities(split_tags(label)))
    data_format = DataFormat(
        text_columns=_NER_COLUMNS,
        group_name="document or sentence",
        suffixes=(".conll", ".iob", ".iob2", ".bio", ".tsv", ".txt", ".pubtator", *TABLE_SUFFIXES),
        filters_by_filename=True,
    )
    head = "token_logits"
    supported_settings = frozenset()

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        """The format is detected from the content."""
        schema, map_label = _NER_COLUMNS.create_schema(settings), LabelMapper(source, settings)
        if source.path and is_brat_directory(source.path):
            return _segment_rows(read_brat_rows(source), source, _SPAN_ALIASES, map_label)
        if is_pubtator(source.prefix):
            return _segment_rows(_read_pubtator_rows(source), source, _SPAN_ALIASES, map_label)
        if source.prefix and not looks_like_table(source.prefix, schema) and is_conll(source.prefix):
            return read_conll(source)
        if source.is_table(schema):
            return _read_table(source, schema, settings, map_label)
        rows = [TextRow(name, {}, (text,), name) for name, text in source.read_documents().items()]
        return _segment_rows(rows, source, (), map_label)

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        """A sentence's confidence is that of its least certain word."""
        word_choices = zip(outputs.argmax(1).tolist(), outputs.max(1).tolist(), strict=True)
        rows = []
        for sentence in examples:
            indices, confidences = zip(*islice(word_choices, len(sentence.words)), strict=True)
            label = join_tags(convert_to_bio([labels[index] for index in indices]))
            rows.append(replace(sentence.to_row(label, min(confidences)), word_confidences=confidences))
        return rows

    def get_true_rows(self, examples: Examples) -> list[LabelRow]:
        return [example.to_row(join_tags(example.label)) for example in examples if example.label is not None]

    def format_submission(
        self, examples: Examples, rows: Sequence[LabelRow], *, include_text: bool
    ) -> Submission:
        """Write a line per entity for running text, and a line per word for pre-split input."""
        if not isinstance(examples[0], DocumentSentence):
            word_lines = (
                (row, (row.original_id, number, tag))
                for row in rows
                for number, tag in enumerate(split_tags(row.label), 1)
            )
            return Submission(("id", "word", "label"), word_lines, has_header=False)
        columns = ["id", "start", "end", "label", "confidence"]
        if include_text:
            columns.append("text")
        if _has_ambiguous_ids(examples):
            columns.append("row")
        entity_lines = (
            (row, [entity[column] for column in columns])
            for sentence, row in zip(examples, rows, strict=True)
            for entity in _format_entities(sentence, row)
        )
        return Submission(tuple(columns), entity_lines)

    def read_submission(self, source: Source, examples: Examples) -> list[LabelRow]:
        """Parse either layout of `format_submission` into the tags of `examples`."""
        lines = list(source.read_cells())
        if not lines:
            raise VocabkitError(f"{source}: the file is empty")
        header = list(map(normalize_column_name, lines[0][1]))
        if isinstance(examples[0], DocumentSentence):
            return _parse_entity_lines(source, header, lines[1:], examples)
        if header[1:2] == ["word"]:
            lines = [(location, cells[:3]) for location, cells in lines[1:]]
        return _parse_word_lines(lines, examples)


def _format_entities(sentence: DocumentSentence, row: LabelRow) -> Iterator[dict[str, object]]:
    for first, stop, entity_type in sorted(extract_entities(split_tags(row.label))):
        start, end = sentence.starts[first], sentence.starts[stop - 1] + len(sentence.words[stop - 1])
        yield {
            "id": sentence.document if sentence.origin.id is None else sentence.origin.id,
            "start": start,
            "end": end,
            "label": entity_type or "entity",
            "confidence": f"{min(row.word_confidences[first:stop]):.4f}",
            "text": sentence.text[start - sentence.starts[0] : end - sentence.starts[0]],
            "row": sentence.origin.row,
        }


def _has_ambiguous_ids(sentences: Examples) -> bool:
    """Return whether an id is blank or repeated, so that only a row number identifies a document."""
    return any(
        sentence.origin.id is not None and sentence.origin.id.strip() != sentence.document
        for sentence in sentences
    )


def _parse_entity_lines(
    source: Source, header: list[str], lines: _Lines, examples: Examples
) -> list[LabelRow]:
    key = "row" if _has_ambiguous_ids(examples) else "id"
    is_empty_table = source.path is None and not lines  # in memory, only the rows have column names
    if not is_empty_table and not {key, "start", "end", "label"}.issubset(header):
        raise VocabkitError(
            f"{source}: expected a header with {key}, start, end and label, as predict writes"
        )
    records = ((location, dict(zip(header, cells, strict=False))) for location, cells in lines)
    records_by_document = group_by(records, lambda line: unescape_cell(line[1].get(key, "")))
    documents = group_by(
        examples, lambda sentence: sentence.document if key == "id" else str(sentence.origin.row)
    )
    # An earlier release wrote `Side_effect` for `Side effect`.
    types = {tag[2:].replace(" ", "_"): tag[2:] for sentence in examples for tag in sentence.label or ()}
    rows = []
    for document, sentences in documents.items():
        is_seen_by_span = {
            _parse_span(record, location): record.get(SEEN_COLUMN) == "1"
            for location, record in records_by_document.pop(document, ())
        }
        spans = [span._replace(type=types.get(span.type, span.type)) for span in is_seen_by_span]
        labels, _ = convert_spans_to_tags(sentences, spans)
        seen_labels, _ = convert_spans_to_tags(sentences, filter(is_seen_by_span.get, is_seen_by_span))
        for sentence, tags, seen_tags in zip(sentences, labels, seen_labels, strict=True):
            rows.append(replace(sentence.to_row(join_tags(tags)), seen=set(seen_tags) != {OUTSIDE}))
    return rows + [LabelRow(unknown_document, OUTSIDE) for unknown_document in records_by_document]


def _parse_word_lines(lines: _Lines, examples: Examples) -> list[LabelRow]:
    lengths = {sentence.id: len(sentence.words) for sentence in examples}
    tags_by_id: dict[str, dict[int, str]] = {}
    occurrences = Counter[str]()  # with a repeated id, each word number 1 starts another sentence
    for location, cells in lines:
        if len(cells) != 3 or not (cells[1].isdecimal() and len(cells[1]) < 10):
            raise VocabkitError(f"{location}: expected a sentence id, a word number and a tag")
        sentence_id, number = unescape_cell(cells[0]), int(cells[1])
        if number == 1:
            occurrences[sentence_id] += 1
        numbered_id = f"{sentence_id}#{occurrences[sentence_id]}"
        if numbered_id in lengths:
            sentence_id = numbered_id
        if not 1 <= number <= lengths.get(sentence_id, number):
            raise VocabkitError(f"{location}: the sentence has no word {number}")
        tags_by_id.setdefault(sentence_id, {}).setdefault(number, parse_tag(cells[2], location))
    rows = []
    for sentence_id, tags in tags_by_id.items():
        numbers = range(1, lengths.get(sentence_id, 1) + 1)
        rows.append(LabelRow(sentence_id, join_tags([tags.get(number, OUTSIDE) for number in numbers])))
    return rows


def _parse_span(value: Any, location: str, map_label: Callable[[Any, str], str] = clean_label) -> EntitySpan:
    """Parse `[start, end, type]`, or an object with such keys."""
    if isinstance(value, Mapping):
        value = [next((value[key] for key in keys if key in value), None) for keys in _SPAN_FIELD_ALIASES]
    start, end, label = value[:3] if isinstance(value, list | tuple) and len(value) >= 3 else [None] * 3
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    offsets = str(start), str(end)
    if label in (None, "") or not all(offset.isdecimal() and len(offset) < 10 for offset in offsets):
        raise VocabkitError(
            f'{location}: each entity needs a start, an end and a label, as in [0, 7, "Drug"]'
        )
    return EntitySpan(int(offsets[0]), int(offsets[1]), map_label(label, location))


def _read_pubtator_rows(source: Source) -> list[TextRow]:
    with open_text(str(source), encoding=source.encoding) as lines:
        documents = list(parse_pubtator(lines, str(source)))
    unique_ids = make_ids_unique(document.id for document in documents)
    rows = []
    for number, (document, unique_id) in enumerate(zip(documents, unique_ids, strict=True), 1):
        location, record = f"{source}, document {document.id}", {"spans": to_builtins(document.mentions)}
        origin = Origin(document.id, number)
        rows.append(TextRow(location, record, (document.text,), unique_id, origin=origin))
    return rows


def _read_table(
    source: Source, schema: Schema, settings: FinetuneSettings, map_label: LabelMapper
) -> Examples:
    table, table_rows = read_accepted_rows(source, schema, settings)
    text_keys = schema.columns[0].get_preferred_keys()
    rows = assign_ids([_convert_row(row, text_keys, settings) for row in table_rows], table.header, settings)
    label_keys = [normalize_column_name(settings.label_column)] if settings.label_column else []
    word_rows = [row for row in rows if _PARSED_WORDS in row.record]
    if not word_rows:
        return _segment_rows(rows, source, label_keys or _SPAN_ALIASES, map_label)
    for row in rows:
        if _PARSED_WORDS not in row.record and row.texts[0].strip():
            raise VocabkitError(f"{row.location}: has a text, where other rows have a list of words")
    return [_create_sentence(row, label_keys or _TAG_ALIASES, map_label) for row in word_rows]


def _convert_row(row: Row, text_keys: Sequence[str], settings: FinetuneSettings) -> TextRow:
    """Use the row's list of words, unless it also has a text with spans, as annotation tools write."""
    cells = {key: row.record[key] for key in text_keys if key in row.record}
    words = next(filter(None, (_parse_words(cell, key) for key, cell in cells.items())), None)
    text = next(
        (cell for key, cell in cells.items() if key not in _WORD_ALIASES or settings.text_column), None
    )
    has_spans = isinstance(text, str) and _get_first_value(row.record, _UNAMBIGUOUS_SPAN_ALIASES) is not None
    if words and (settings.label_column or not has_spans):
        return TextRow(row.location, row.record | {_PARSED_WORDS: words}, (" ".join(words),))
    if isinstance(text, str) or not any(cells.values()):
        return TextRow(row.location, row.record, (text or "",))
    raise VocabkitError(f"{row.location}: {next(iter(cells))} must be a text or a list of words")


def _parse_words(cell: Any, key: str) -> tuple[str, ...] | None:
    words = cell if isinstance(cell, list) else None
    if key in _WORD_ALIASES and isinstance(cell, str):
        words = parse_list(cell)
        if words is None:
            words = cell.split()
    return tuple(words) if words and all(isinstance(word, str) for word in words) else None


def _create_sentence(row: TextRow, tag_keys: Sequence[str], map_label: LabelMapper) -> Sentence:
    words = row.record[_PARSED_WORDS]
    sentence = Sentence(row.id, row.group or hash_text(repr(list(words))), words, origin=row.origin)
    cell = _get_first_value(row.record, tag_keys)
    if UNANNOTATED in row.record or cell is None:
        return sentence
    tags = parse_list(cell) or str(cell).split()
    if len(tags) != len(words):
        raise VocabkitError(f"{row.location}: has {len(words)} words but {len(tags)} tags")
    tags = [parse_tag(map_label(tag, row.location), row.location) for tag in tags]
    return replace(sentence, label=convert_to_bio(tags))


def _segment_rows(
    rows: list[TextRow], source: Source, span_keys: Sequence[str], map_label: LabelMapper
) -> Examples:
    """Split the texts into tagged sentences. If any text has entities, one without them is a negative."""
    row_spans = [list(_parse_spans(row, span_keys, map_label)) for row in rows]
    is_labeled = any(row_spans) or any(row.origin.excluded_span_count for row in rows)
    examples: Examples = []
    inexact_total = 0
    for row, spans in zip(rows, row_spans, strict=True):
        sentences = segment_document(row.id, row.group or hash_text(row.texts[0]), row.texts[0], row.origin)
        if is_labeled and UNANNOTATED not in row.record:
            labels, inexact_count = convert_spans_to_tags(sentences, spans)
            sentences = [
                replace(sentence, label=tags) for sentence, tags in zip(sentences, labels, strict=True)
            ]
            inexact_total += inexact_count
        examples += sentences
    if inexact_total:
        log_message(
            f"{source}: {inexact_total:,} of {sum(map(len, row_spans)):,} entities overlap a longer one, end "
            "inside a word or cross a sentence boundary; they are left out, widened or divided"
        )
    return examples


def _parse_spans(row: TextRow, span_keys: Sequence[str], map_label: LabelMapper) -> Iterator[EntitySpan]:
    if UNANNOTATED in row.record:
        return
    cell, text = _get_first_value(row.record, span_keys), row.texts[0]
    if isinstance(cell, Mapping):  # spaCy's {"entities": [...]}, or one list for each field
        columns = [values for values in cell.values() if isinstance(values, list)]
        transposed = [dict(zip(cell, values, strict=False)) for values in zip(*columns, strict=False)]
        cell = cell.get("entities", transposed)
    for value in parse_list(cell) or ():
        span = _parse_span(value, row.location, map_label)
        subject = f"{row.location}: the entity at {span.start} to {span.end}"
        span_text = _get_first_value(value, _SPAN_TEXT_ALIASES) if isinstance(value, Mapping) else None
        aligned_span = align_span(span, span_text, text) if isinstance(span_text, str) else span
        if aligned_span is None:
            raise VocabkitError(f"{subject} quotes other words than the text has there")
        if not aligned_span.start < aligned_span.end <= len(text):
            raise VocabkitError(f"{subject} is not within its {len(text):,} characters")
        yield aligned_span


def _get_first_value(record: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)
