"""Identify the source of each document: its patient, record or article. Sources are independent."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vocabkit.corpus.documents import Edition
from vocabkit.corpus.shards import read_entries, read_shard

# In plain text, a blank line may separate two records or two paragraphs of one. Few records exceed this size.
_RECORD_CHARACTERS = 50_000
_POSITION_SUFFIX = re.compile(r", (?:document|line|row) \d+$")


class SourcedDocument(list[str]):
    """The sentences of a document, with its origin.

    Attributes:
        source: A key that is equal for the documents of one patient or one record.
        has_patient: Whether a column identified its patient.
        is_published: Whether it is a published article.
        has_article_id: Whether it has a PMC id, a DOI, or a number that may be a PMID.
    """

    def __init__(
        self,
        sentences: Iterable[str],
        source: str,
        *,
        has_patient: bool = False,
        is_published: bool = False,
        has_article_id: bool = False,
    ) -> None:
        super().__init__(sentences)
        self.source = source
        self.has_patient = has_patient
        self.is_published = is_published
        self.has_article_id = has_article_id


def to_sourced_document(document: Sequence[str], index: int) -> SourcedDocument:
    """Return `document` if it has a source, and otherwise give it a source that is unique to `index`."""
    return document if isinstance(document, SourcedDocument) else SourcedDocument(document, f"#{index}")


def read_sourced_documents(shard_path: Path) -> Iterator[SourcedDocument]:
    """Yield a shard's documents. A source is a patient, an article, a row id, or a section of a text file."""
    current_file, offset = "", 0
    for entry, sentences in zip(read_entries(shard_path), read_shard(shard_path), strict=False):
        file = _POSITION_SUFFIX.sub("", entry.source)
        if file != current_file:
            current_file, offset = file, 0
        if entry.patient or entry.article_ids:
            source = entry.patient or entry.article_ids[0]
        elif entry.edition == Edition.TEXT and entry.id == entry.source.rpartition("/")[2]:
            source = f"{file} {offset // _RECORD_CHARACTERS}"
        else:
            source = f"{file} {entry.id}"
        offset += entry.characters
        # A bare number is no evidence of publication: it may be a note's number in a format for articles.
        has_only_numeric_ids = all(map(str.isdigit, entry.article_ids))
        is_article = entry.edition not in (Edition.TEXT, Edition.ROW) or not has_only_numeric_ids
        yield SourcedDocument(
            sentences,
            source,
            has_patient=bool(entry.patient),
            is_published=is_article and not entry.patient,
            has_article_id=bool(entry.article_ids),
        )
