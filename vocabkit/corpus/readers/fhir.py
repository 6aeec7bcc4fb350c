"""FHIR JSON: the notes in DocumentReference and DiagnosticReport, as NDJSON, alone or in a Bundle."""

import base64
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from functools import partial
from typing import Any

import msgspec

from vocabkit.corpus.documents import (
    MAX_DOCUMENT_CHARACTERS,
    Document,
    Edition,
    ReaderItem,
    SkippedInput,
    UnreadableError,
    create_item,
)
from vocabkit.corpus.markup.richtext import strip_markup
from vocabkit.corpus.metadata import TEXT_COLUMNS, hash_patient_id
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.corpus.sentences.lines import split_paragraphs
from vocabkit.errors import VocabkitError
from vocabkit.io.text import decode_stream

# With sorted keys, `resourceType` follows the attachment and may be beyond `Source.start`.
_SIGNATURE = re.compile(r'"resourceType"\s*:\s*"[A-Z]|"attachment"\s*:\s*\{|"presentedForm"\s*:\s*\[')
_NOTE_TYPES = ("DocumentReference", "DiagnosticReport")
# In order of preference, since the attachments of one resource are the same note in several formats.
_MEDIA_TYPES = ("text/plain", "text/html", "application/xhtml+xml", "text/rtf", "application/rtf")

# Keys of `SplitResult.passed_over`.
_OTHER_RESOURCE = "FHIR resources other than DocumentReference and DiagnosticReport"
_ENTERED_IN_ERROR = "a FHIR note that was entered in error"
_NO_TEXT = "a FHIR note without inline text, HTML or RTF (a binary attachment, a URL or none)"


class _Attachment(msgspec.Struct, rename="camel"):
    content_type: str = ""
    data: str | None = None

    def parse_content_type(self) -> tuple[str, str | None]:
        """Return the media type and the charset."""
        header = Message()
        header["Content-Type"] = " ".join(self.content_type[:200].split())
        return self.content_type.partition(";")[0].strip().lower(), header.get_content_charset()


class _Content(msgspec.Struct):
    attachment: _Attachment


class _Identifier(msgspec.Struct):
    value: str = ""


class _Subject(msgspec.Struct):
    reference: str = ""
    identifier: _Identifier = msgspec.field(default_factory=_Identifier)

    def get_patient_id(self) -> str:
        """Return the id, which is the same for a relative, an absolute, a versioned and a URN reference."""
        return re.split(r"[/:]", self.reference.partition("/_history/")[0])[-1] or self.identifier.value


class _Note(msgspec.Struct, rename="camel"):
    id: str | int = ""
    status: str | None = None
    doc_status: str | None = None
    subject: _Subject | None = None
    content: list[_Content] = []
    presented_form: list[_Attachment] = []
    conclusion: str | None = None


def _is_fhir(source: Source) -> bool:
    start = source.start
    if source.settings.text_column or not start.startswith(("{", "[")) or not _SIGNATURE.search(start):
        return False
    try:
        record, _ = json.JSONDecoder().raw_decode(start.lstrip("[ \t\r\n"))
    except (ValueError, RecursionError):  # the first record is longer than `start`, or malformed
        return True
    # A row with a text column is a flattened export, which the table reader handles.
    is_resource = isinstance(record, dict) and "resourceType" in record
    return is_resource and not any(isinstance(record.get(column), str) for column in TEXT_COLUMNS)


def _read_fhir(source: Source) -> Iterator[ReaderItem]:
    has_other_resources = False
    for location, resource in _iter_resources(source):
        if not isinstance(resource, dict) or "resourceType" not in resource:
            yield SkippedInput(location, "not a FHIR resource: invalid JSON, too long, or no resourceType")
        elif resource["resourceType"] in _NOTE_TYPES:
            yield _convert_note(location, resource, source)
        else:
            has_other_resources = True
    if has_other_resources:
        yield SkippedInput(source.location, _OTHER_RESOURCE, is_ignored=True)


def _iter_resources(source: Source) -> Iterator[tuple[str, Any]]:
    """Yield each resource with its location. Bundles, which may be nested, give their entries."""
    if source.suffix in ("ndjson", "jsonl") and not re.match(r"\[|\{\s*\n", source.start):
        lines = enumerate(source.scanner, 1)
        values = ((f"line {number}", _parse_line(line)) for number, line in lines if line.strip())
    else:
        records = enumerate(source.scanner.iter_json_values(), 1)
        values = ((f"resource {number}", value) for number, (value, _) in records)
    for position, value in values:
        stack = [(f"{source.location}, {position}", value)]
        while stack:
            location, resource = stack.pop()
            is_bundle = isinstance(resource, dict) and resource.get("resourceType") == "Bundle"
            if is_bundle and isinstance(entries := resource.get("entry", []), list):
                stack += [
                    (f"{location}, entry {number}", entry["resource"])
                    for number, entry in enumerate(entries, 1)
                    if isinstance(entry, dict) and "resource" in entry
                ][::-1]
            else:
                yield location, resource


def _parse_line(line: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line, strict=False)
    return None


def _convert_note(location: str, resource: dict[str, Any], source: Source) -> ReaderItem:
    try:
        note = msgspec.convert(resource, _Note)
    except (msgspec.ValidationError, UnicodeError) as error:
        return SkippedInput(location, f"not a valid {resource['resourceType']}: {error}")
    if "entered-in-error" in (note.status, note.doc_status):
        return SkippedInput(location, _ENTERED_IN_ERROR, is_ignored=True)
    attachments = _select_attachments(note)
    if not attachments and not note.conclusion:
        return SkippedInput(location, _NO_TEXT, is_ignored=True)
    # Only the selected attachments are sent to the worker.
    note = msgspec.structs.replace(note, content=[], presented_form=attachments)
    size = sum(len(attachment.data or "") for attachment in attachments) + len(note.conclusion or "")
    return create_item(location, partial(_parse_note, source.settings.encoding), note, size)


def _select_attachments(note: _Note) -> list[_Attachment]:
    """Return the inline attachments of the most preferred media type that `note` has."""
    attachments = [*(content.attachment for content in note.content), *note.presented_form]
    typed = [
        (attachment.parse_content_type()[0], attachment) for attachment in attachments if attachment.data
    ]
    for preferred_type in _MEDIA_TYPES:
        if selected := [attachment for media_type, attachment in typed if media_type == preferred_type]:
            return selected
    return []


def _parse_note(encoding: str | None, note: _Note) -> Document:
    texts = [_decode_attachment(attachment, encoding) for attachment in note.presented_form]
    return Document(
        [
            paragraph
            for text in texts or [note.conclusion or ""]
            for paragraph in split_paragraphs(strip_markup(text), "auto")
        ],
        local_id=str(note.id)[:300],
        edition=Edition.ROW,
        patient_key=hash_patient_id(note.subject.get_patient_id() if note.subject else ""),
    )


def _decode_attachment(attachment: _Attachment, encoding: str | None) -> str:
    encoding = attachment.parse_content_type()[1] or encoding
    try:
        data = base64.b64decode("".join((attachment.data or "").split()), validate=True)
        stream = io.BufferedReader(io.BytesIO(data))
        with decode_stream(stream, "attachment", encoding=encoding, on_detect=lambda _: None) as file:
            text = file.read(MAX_DOCUMENT_CHARACTERS)
    except (ValueError, EOFError, OSError, VocabkitError) as error:
        raise UnreadableError(f"the attachment's data is not base64-encoded text ({error})") from None
    if "\0" in text.rstrip("\0") or text.startswith("%PDF-"):
        raise UnreadableError("the attachment's contentType is text, but its data is binary")
    return text


READER = Reader(_is_fhir, _read_fhir)
