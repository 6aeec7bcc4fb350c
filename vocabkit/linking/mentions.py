"""Mentions, the reader of mentions that have gold codes, and the resolution of those codes to concepts."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import msgspec

from vocabkit.corpus.readers.pubtator import AnnotatedText, is_pubtator, read_pubtator
from vocabkit.errors import VocabkitError
from vocabkit.io.paths import as_path
from vocabkit.io.tables import Column, Row, Schema, detect_binary_format, read_table
from vocabkit.io.text import PEEK_BYTES, open_binary, open_text
from vocabkit.progress import log_message
from vocabkit.terminology import Concept, Terminology
from vocabkit.terminology.ids import split_id
from vocabkit.terminology.memory import TableInput, resolve_table

MAX_MENTION_CHARACTERS = 2000
DOCUMENT_COLUMNS = ("note", "context", "document", "abstract", "sentence")

_TEXT_NAMES = ("mention", "entity", "text", "query", "term")
_CODE_NAMES = (
    *("ids", "concept_ids", "concept_id", "cuis", "cui", "codes", "code"),
    *("labels", "label", "answer", "gold", "mesh_id", "hpo_id", "id"),
)
CODED_MENTION_COLUMNS = (Column("mention", _TEXT_NAMES), Column("ids", _CODE_NAMES))
_CODED_MENTIONS_SCHEMA = Schema([*CODED_MENTION_COLUMNS, Column("note", DOCUMENT_COLUMNS, required=False)])

# PubTator writes the ids of these mention types as bare numbers, each from its own database.
_DATABASE_BY_TYPE = {
    **dict.fromkeys(("gene", "geneorgeneproduct", "protein", "familyname"), "NCBIGENE"),
    **dict.fromkeys(("species", "organism", "organismtaxon", "strain"), "NCBITAXON"),
}
_MIN_DATABASE_SIMILARITY = 0.35
_MAX_COMPARED_MENTIONS = 500
_MAX_COMPARED_NAMES = 20
_MAX_COMPARED_CHARACTERS = 100


class Mention(msgspec.Struct, frozen=True):
    """A term to link. Mentions with the same `document` and `type` are context for each other.

    Attributes:
        text: The term.
        document: The whole note or abstract.
        type: The entity type, such as `Disease`.
        ids: Its gold codes, as they are written. Linking never reads them.
        id: Its name in reports.
        composite: Whether it refers to all of `ids`, rather than to any one of them.
        start: The offset of `text` in `document`. It selects the occurrence that gives the assertion.
        end: The offset after its last character.
    """

    text: str
    document: str = ""
    type: str = ""
    ids: tuple[str, ...] = ()
    id: str = ""
    composite: bool = False
    start: int | None = None
    end: int | None = None


class _ResolvedId(NamedTuple):
    concepts: tuple[Concept, ...]
    database: str | None  # of a numeric id, or "" for an unknown one. None if the id is unambiguous


def read_coded_mentions(
    path: TableInput, *, encoding: str | None = None, name: str = "path"
) -> Iterator[Mention]:
    """Read mentions with their gold codes.

    Args:
        path: A PubTator file, or a table with a column of texts and a column of codes. It may be in memory.
        encoding: The file's encoding if it is not UTF-8. None detects it.
        name: The name of a table in memory, for messages.

    Yields:
        Each mention, in order.

    Raises:
        VocabkitError: The file is malformed, a column is missing or ambiguous, or a mention is empty.
    """
    source = resolve_table(path, name)
    if isinstance(source, str | os.PathLike):
        source = as_path(source)
        name = str(source)
        if is_pubtator_file(source, encoding):
            for document in read_pubtator(source, encoding=encoding):
                yield from iter_document_mentions(document)
            return
    with read_table(source, _CODED_MENTIONS_SCHEMA, name=name, encoding=encoding) as table:
        for number, row in enumerate(table, 1):
            text, codes = _get_joined_text(row, "mention"), _get_joined_text(row, "ids")
            if not text:
                raise VocabkitError(f"{row.location}: the mention is empty")
            other_keys = set(row.record).difference(_TEXT_NAMES, DOCUMENT_COLUMNS, ["id"])
            if other_keys and other_keys.isdisjoint(_CODE_NAMES):
                raise VocabkitError(f"{name}: `id` may be a row id; name the column of gold codes `ids`")
            # A glossary without ids uses its names as ids, and those may contain commas.
            ids = dict.fromkeys(part.strip() for part in [*codes.split("|"), *re.split("[|;,]", codes)])
            yield Mention(text, str(row["note"] or ""), ids=tuple(filter(None, ids)), id=str(number))


def is_pubtator_file(path: Path, encoding: str | None) -> bool:
    """Return whether the file at `path` starts like a PubTator file."""
    with open_binary(path) as file:
        if detect_binary_format(file.peek()):
            return False
    with open_text(path, encoding=encoding) as stream:
        return is_pubtator(stream.read(PEEK_BYTES))


def iter_document_mentions(document: AnnotatedText) -> Iterator[Mention]:
    """Yield the mentions of a PubTator document."""
    text = document.text
    for number, span in enumerate(document.mentions, 1):
        ids, mention_id = span.concept_ids, f"{document.id}:{number}"
        yield Mention(span.text, text, span.type, ids, mention_id, len(ids) > 1, span.start, span.end)


def group_by_document(mentions: Iterable[Mention], fallback_size: int) -> list[list[int]]:
    """Group indices by document and type. Mentions without a document form groups of `fallback_size`."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, mention in enumerate(mentions):
        groups[(mention.document, mention.type) if mention.document else index // fallback_size].append(index)
    return list(groups.values())


def validate_mention_length(text: str, location: str) -> None:
    """Raise `VocabkitError`, naming `location`, if `text` exceeds `MAX_MENTION_CHARACTERS`."""
    if len(text) > MAX_MENTION_CHARACTERS:
        raise VocabkitError(
            f"{location}: a mention of over {MAX_MENTION_CHARACTERS:,} characters; "
            "find the entities of a note first, as `predict` does"
        )


def resolve_gold_concepts(mentions: Sequence[Mention], terminology: Terminology) -> list[tuple[Concept, ...]]:
    """Return for each mention the concepts of `terminology` that its `ids` refer to."""
    resolved = [[_resolve_id(key, mention.type, terminology) for key in mention.ids] for mention in mentions]
    accepted_databases = (None, _detect_database(mentions, resolved))
    gold_concepts = []
    for resolved_ids in resolved:
        concepts_by_id = {
            concept.id: concept
            for concepts, database in resolved_ids
            if database in accepted_databases
            for concept in concepts
        }
        gold_concepts.append(tuple(concepts_by_id.values()))
    return gold_concepts


def _get_joined_text(row: Row, column: str) -> str:
    """Return the text of a cell. The items of a list are joined by bars."""
    cell = row[column]
    if not isinstance(cell, list):
        return row.get_text(column)
    return "|".join(str(item) for item in cell if item is not None).strip().encode(errors="replace").decode()


def _resolve_id(concept_id: str, mention_type: str, terminology: Terminology) -> _ResolvedId:
    prefix, code = split_id(concept_id)
    if not code.isdecimal():
        return _ResolvedId(terminology.resolve(concept_id), None)
    database = prefix or _DATABASE_BY_TYPE.get(mention_type.lower(), "")
    if database not in _DATABASE_BY_TYPE.values():
        return _ResolvedId(terminology.resolve(concept_id), "")
    concepts = terminology.resolve(f"{database}:{code}")
    has_prefix = any(split_id(concept.id)[0] == database for concept in concepts)
    return _ResolvedId(concepts, None if has_prefix else database)


def _detect_database(mentions: Sequence[Mention], resolved: Sequence[Sequence[_ResolvedId]]) -> str | None:
    """Return the database of the terminology's numeric ids: the one whose mentions resemble its names."""
    pairs_by_database: dict[str, list[tuple[Mention, Concept]]] = defaultdict(list)
    for mention, resolved_ids in zip(mentions, resolved, strict=True):
        for concepts, database in resolved_ids:
            if database is not None:
                pairs_by_database[database] += [(mention, concept) for concept in concepts]
    if len(pairs_by_database) < 2:
        return next(iter(pairs_by_database), None)
    similarities = {
        database: fmean(_compute_name_similarity(*pair) for pair in pairs[:_MAX_COMPARED_MENTIONS])
        for database, pairs in pairs_by_database.items()
        if pairs
    }
    plausible_databases = [key for key, value in similarities.items() if value >= _MIN_DATABASE_SIMILARITY]
    selected = max(plausible_databases, key=similarities.__getitem__, default=None)
    other_types = {
        mention.type for key, pairs in pairs_by_database.items() if key != selected for mention, _ in pairs
    }
    if other_types:
        log_message(
            f"the numeric ids of {', '.join(sorted(other_types))} mentions are from another database, "
            "and are not resolved"
        )
    return selected


def _compute_name_similarity(mention: Mention, concept: Concept) -> float:
    text = mention.text[:_MAX_COMPARED_CHARACTERS].lower()
    names = (name[:_MAX_COMPARED_CHARACTERS].lower() for name in concept.names[:_MAX_COMPARED_NAMES])
    return max(SequenceMatcher(None, text, name).ratio() for name in names)
