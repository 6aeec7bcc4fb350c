"""PubTator's text format: a title line, an abstract line, then a line for each mention or relation.

>>> lines = ["7|t|Rest for gout.", "7|a|It helps.", "7\\t9\\t13\\tgout\\tDisease\\tD006073"]
>>> [(mention.text, mention.concept_ids) for mention in next(parse_pubtator(lines, "example")).mentions]
[('gout', ('D006073',))]
"""

import re
from collections.abc import Iterable, Iterator

import msgspec

from vocabkit.corpus.documents import Document, Edition, RawDocument, ReaderItem
from vocabkit.corpus.metadata import parse_article_ids
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.errors import VocabkitError
from vocabkit.io.text import StrPath, open_text

_PASSAGE = re.compile(r"([^\s|]{1,100}) ?\| ?([ta]) ?\|(.*)")
_ID_SEPARATOR = re.compile(r"[|+,;]")
_MAX_WRAPPED_CHARACTERS = 100_000  # of an abstract that is joined from several lines
_NO_CONCEPT = {"", "-", "-1", "None"}


class Annotation(msgspec.Struct, frozen=True):
    """A span of `AnnotatedText.text`, with its entity type and the concepts that it is linked to."""

    start: int
    end: int
    text: str
    type: str
    concept_ids: tuple[str, ...]


class AnnotatedText(msgspec.Struct):
    """One PubTator document."""

    id: str
    title: str = ""
    abstract: str = ""
    mentions: list[Annotation] = []

    @property
    def text(self) -> str:
        """The text that the offsets of `mentions` refer to."""
        return f"{self.title} {self.abstract}"


def is_pubtator(start: str) -> bool:
    """Return whether `start` begins a PubTator file. Up to two lines may precede the first title."""
    passages = map(_PASSAGE.match, start.lstrip().split("\n", 3)[:3])
    return any(passage and passage[2] == "t" for passage in passages)


def read_pubtator(path: StrPath, *, encoding: str | None = None) -> Iterator[AnnotatedText]:
    """Yield each document of a file, with its mentions. Relations are ignored.

    Raises:
        VocabkitError: The file has no document, or a mention is malformed or differs from the text.
    """
    with open_text(path, encoding=encoding) as lines:
        yield from parse_pubtator(lines, str(path))


def parse_pubtator(lines: Iterable[str], name: str, *, mentions: bool = True) -> Iterator[AnnotatedText]:
    """Parse `lines` as `read_pubtator` does. `mentions=False` reads only the text, and raises no error."""
    document = None
    for number, line in enumerate(lines, 1):
        if passage := _PASSAGE.match(line.rstrip("\r\n")):
            identifier, kind, text = passage.groups()
            if not document or kind == "t" or identifier != document.id or document.abstract:
                if document:
                    yield document
                document = AnnotatedText(identifier)
            if kind == "t":
                document.title = text.rstrip("\t")
            else:
                document.abstract = text.rstrip("\t")
        elif mentions and document and (mention := _parse_mention(line, document, f"{name}, line {number}")):
            document.mentions.append(mention)
        elif not mentions and document and _is_continuation(line, document):
            document.abstract += f" {line.strip()}"
    if document:
        yield document
    elif mentions:
        raise VocabkitError(f"{name}: not in PubTator's format, whose documents begin with a line ID|t|TITLE")


def _is_continuation(line: str, document: AnnotatedText) -> bool:
    """Return whether `line` continues a hard-wrapped abstract."""
    is_text = line.strip() and "\t" not in line and not line.startswith(document.id)
    return bool(is_text) and 0 < len(document.abstract) < _MAX_WRAPPED_CHARACTERS


def _read_documents(source: Source) -> Iterator[ReaderItem]:
    for number, document in enumerate(parse_pubtator(source.scanner, source.location, mentions=False), 1):
        yield RawDocument(
            f"{source.location}, document {number}", _convert_document, document, len(document.text)
        )


def _convert_document(document: AnnotatedText) -> Document:
    ids = parse_article_ids(document.id if document.id.startswith("PMC") else None, document.id, None)
    return Document([document.title, document.abstract], ids, document.id, edition=Edition.ROW)


def _parse_mention(line: str, document: AnnotatedText, location: str) -> Annotation | None:
    cells = [cell.strip() for cell in line.split("\t")]
    is_relation = len(cells) >= 4 and not cells[1].isdecimal()  # it has its type in that column
    if is_relation or not any(cells):
        return None
    if len(cells) < 5 or not re.fullmatch(r"\d{1,9} \d{1,9}", f"{cells[1]} {cells[2]}"):
        raise VocabkitError(
            f"{location}: expected an id, a start, an end, a mention and a type, between tabs"
        )
    if cells[0] != document.id:
        raise VocabkitError(f"{location}: the mention's id differs from that of the title above it")
    start, end = int(cells[1]), int(cells[2])
    text = document.text[start:end]
    # Published corpora replace quotes with spaces in the mention column.
    if not 0 < len(text) == end - start or re.sub(r"\W", "", text) != re.sub(r"\W", "", cells[3]):
        raise VocabkitError(f"{location}: the text at characters {start} to {end} differs from the mention")
    id_texts = map(str.strip, _ID_SEPARATOR.split(cells[5] if len(cells) > 5 else ""))
    concept_ids = tuple(concept_id for concept_id in id_texts if concept_id not in _NO_CONCEPT)
    return Annotation(start, end, text, cells[4], concept_ids)


READER = Reader(lambda source: is_pubtator(source.start), _read_documents)
