"""The values that the readers produce and the worker processes consume."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import msgspec

MAX_DOCUMENT_CHARACTERS = 16_000_000  # including markup; a long article has 500,000
UNKNOWN_LICENSE = "unknown"


class UnreadableError(Exception):
    """A document or file must be skipped. The message has no location, which the handler adds."""


class NotProseError(UnreadableError):
    """A file is valid, but is not prose. The message says what it is."""


class Edition(IntEnum):
    """The form in which a document arrived. Corpora store these numbers, and `deduplication` ranks them."""

    PUBMED_RECORD = 0
    TEXT = 1
    FULL_TEXT = 2
    PMC_FULL_TEXT = 3
    ROW = 4  # of a table or an export, which may have several texts under one id
    EXTRACTED_TEXT = 5  # a full text whose markup a third party has removed


class Document(msgspec.Struct):
    """A parsed document.

    Attributes:
        paragraphs: Its text, not yet cleaned.
        article_ids: The ids that are valid across files: PMC id, PMID and DOI, in that order.
        local_id: An id that may recur in another file, such as a row's.
        license_name: A name from `metadata.parse_license`.
        edition: The form in which it arrived.
        piece_index: Its index, if a text was too long for one document and was divided.
        is_split: Whether each of `paragraphs` is already one sentence.
        version: The version of a PMC article or PubMed record, or 0 if none is stated.
        is_retracted: Whether the source marks it as retracted.
        is_manuscript: Whether it is the author's manuscript, and not the published version.
        patient_key: A result of `metadata.hash_patient_id`.
        is_metadata: Whether it has no text and describes other documents: PubMed deletions or PMC metadata.
    """

    paragraphs: list[str]
    article_ids: tuple[str, ...] = ()
    local_id: str = ""
    license_name: str = UNKNOWN_LICENSE
    edition: Edition = Edition.TEXT
    piece_index: int = 0
    is_split: bool = False
    version: int = 0
    is_retracted: bool = False
    is_manuscript: bool = False
    patient_key: str = ""
    is_metadata: bool = False


class RawDocument(msgspec.Struct):
    """An unparsed document. The main process extracts it from its file, and a worker calls `parse(content)`.

    Attributes:
        location: The file, and the position in it.
        parse: A picklable function. It raises `UnreadableError` for malformed content.
        content: The argument of `parse`.
        size: The length of `content` in characters, which determines the batches.
    """

    location: str
    parse: Callable[[Any], Document]
    content: Any
    size: int


class SkippedInput(msgspec.Struct, omit_defaults=True):
    """A document or file that was not read: a line of `skipped.jsonl` or `passed_over.jsonl`.

    Attributes:
        location: The file, and the position in it.
        reason: The explanation for the user.
        is_truncated: Whether the rest of the file is lost, and not only one document.
        is_discarded: Whether the documents that were already read from `location` are dropped too.
        is_ignored: Whether the file is valid, but is not prose.
    """

    location: str = msgspec.field(name="place")
    reason: str = msgspec.field(name="cause")
    is_truncated: bool = msgspec.field(default=False, name="cut_off")
    is_discarded: bool = msgspec.field(default=False, name="discarded")
    is_ignored: bool = msgspec.field(default=False, name="passed_over")


ReaderItem = RawDocument | SkippedInput


def create_item(location: str, parse: Callable[[Any], Document], content: Any, size: int) -> ReaderItem:
    """Return a `RawDocument`, or a `SkippedInput` if `size` exceeds `MAX_DOCUMENT_CHARACTERS`."""
    if size > MAX_DOCUMENT_CHARACTERS:
        return SkippedInput(location, f"longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters")
    return RawDocument(location, parse, content, size)
