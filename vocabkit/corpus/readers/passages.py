"""Articles that a third party has already divided into passages: BioC (XML, JSON, PubTator3) and CORD-19."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from vocabkit.corpus.documents import Document, Edition, ReaderItem, UnreadableError
from vocabkit.corpus.markup.citations import CLOSE, MARK, NUMBERED, OPEN, drop_citations
from vocabkit.corpus.markup.elements import Element
from vocabkit.corpus.metadata import normalize_license, parse_article_ids
from vocabkit.corpus.readers.source import Reader, Scanner, Source
from vocabkit.corpus.readers.xml_records import get_first_tags, read_records
from vocabkit.io.manifests import fingerprint

_BIOC_JSON_START = re.compile(r'(?:\[\s*)?\{\s*".*?(?<=")(?:passages|documents)"\s*:\s*\[\s*[{\]]', re.DOTALL)
_BIOC_DOCUMENTS = re.compile(r'"(?:documents|PubTator3)"\s*:\s*\[')
# NCBI names a passage's kind in `type` and `section_type`, Auto-CORPus in `iao_name_1`.
_KIND_KEYS = ("type", "section_type", "iao_name_1")
_NOT_PROSE = re.compile(
    r"ref(?:erences?)?(?: section)?|table|table_foot\w*|footnote.*|formula|keywords?(?: section)?|abbr.*"
    r"|ack.*|auth_cont|comp_int|review_info|(?:author|conflict|funding|notes).* section|notes section",
    re.IGNORECASE,
)

# After a long list of authors, `body_text` may be beyond `Source.start`.
_CORD19_SIGNATURE = re.compile(r'"body_text"\s*:\s*\[\s*[{\]]|"authors"\s*:\s*\[\s*\{\s*"first"')
_MIN_UNIQUE_TITLE_LETTERS = 40


class _Passage(msgspec.Struct):
    text: str | None = None
    infons: dict[str, Any] = {}
    sentences: "list[_Passage]" = []


class _BiocDocument(msgspec.Struct):
    passages: list[_Passage]
    id: str | int = ""
    pmid: str | int | None = None  # only PubTator3 has `pmid` and `pmcid`
    pmcid: str | None = None
    infons: dict[str, Any] = {}


def _is_bioc(source: Source) -> bool:
    is_json = re.match(r'\[?\s*\{\s*"PubTator3"', source.start) or (
        '"infons"' in source.start and _BIOC_JSON_START.match(source.start)
    )
    return bool(is_json) or get_first_tags(source)[:1] == ["collection"]


def _read_bioc(source: Source) -> Iterator[ReaderItem]:
    if source.start.startswith("<"):
        return read_records(source, ("document",), _parse_bioc_xml)
    if _BIOC_DOCUMENTS.search(source.start):
        return source.iter_documents(_parse_bioc_json, _iter_collections(source.scanner))
    return source.iter_documents(_parse_bioc_json, source.scanner.iter_json_values())


def _iter_collections(scanner: Scanner) -> Iterator[tuple[Any, int]]:
    """Yield each document of one or several BioC collections in JSON, with its size."""
    while opening := scanner.skip_to(_BIOC_DOCUMENTS):
        scanner.read(len(opening))
        yield from scanner.iter_json_values()
        if not scanner.peek(1):
            raise EOFError("JSON: the list of documents is never closed")


def _parse_bioc_json(value: Any) -> Document:
    try:
        return _convert_bioc(msgspec.convert(value, _BiocDocument))
    except (msgspec.ValidationError, RecursionError) as error:
        raise UnreadableError(f"not a BioC document: {error}") from None


def _parse_bioc_xml(document: Element, language: str) -> Document:
    passages = [_parse_passage(passage) for passage in document.iterfind("passage")]
    return _convert_bioc(
        _BiocDocument(passages, document.findtext("id") or "", infons=_parse_infons(document))
    )


def _parse_passage(element: Element) -> _Passage:
    sentences = [_Passage(sentence.findtext("text")) for sentence in element.iterfind("sentence")]
    return _Passage(element.findtext("text"), _parse_infons(element), sentences)


def _parse_infons(element: Element) -> dict[str, Any]:
    return {infon.get("key", ""): infon.text for infon in element.iterfind("infon")}


def _convert_bioc(document: _BiocDocument) -> Document:
    paragraphs = []
    for passage in document.passages:
        kinds = [str(passage.infons.get(key) or "") for key in _KIND_KEYS]
        if "caption" in kinds[0] or not any(map(_NOT_PROSE.fullmatch, kinds)):
            paragraphs += [passage.text] if passage.text else [part.text or "" for part in passage.sentences]
    first_infons = document.passages[0].infons if document.passages else {}
    infons = {key: str(value) for key, value in (first_infons | document.infons).items() if value}
    local_id = str(document.id).strip()
    is_abstract = [passage.infons.get("type") for passage in document.passages] == ["title", "abstract"]
    pmc = infons.get("article-id_pmc") or document.pmcid or (local_id if local_id.startswith("PMC") else None)
    # By convention, the id of a title and abstract is a PMID. A short one is more likely a sequence number.
    stated_pmid = infons.get("article-id_pmid") or str(document.pmid or "")
    pmid = stated_pmid or (local_id if is_abstract and len(local_id) > 4 else None)
    return Document(
        paragraphs,
        parse_article_ids(pmc, pmid, infons.get("article-id_doi")),
        "" if pmc else local_id,
        normalize_license(infons.get("license", "")),
        Edition.FULL_TEXT if pmc and not is_abstract else Edition.TEXT,
    )


class _Citation(msgspec.Struct):
    start: int | None = None
    end: int | None = None


class _Paragraph(msgspec.Struct):
    text: str | None = None
    cite_spans: list[_Citation] = []


class _Metadata(msgspec.Struct):
    title: str | None = None
    abstract: list[_Paragraph] = []  # as in the schema; the files have it at the top level


class _Paper(msgspec.Struct):
    paper_id: str | int
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    abstract: list[_Paragraph] = []
    body_text: list[_Paragraph] = []
    ref_entries: dict[str, _Paragraph] = {}  # figures and tables


def _is_cord19(source: Source) -> bool:
    start = source.start
    return start.startswith(("{", "[")) and '"paper_id"' in start and bool(_CORD19_SIGNATURE.search(start))


def _read_cord19(source: Source) -> Iterator[ReaderItem]:
    return source.iter_documents(_parse_cord19, source.scanner.iter_json_values())


def _parse_cord19(value: Any) -> Document:
    try:
        paper = msgspec.convert(value, _Paper)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"not a CORD-19 paper: {error}") from None
    title, paper_id = paper.metadata.title or "", str(paper.paper_id)[:300]
    parts = [*(paper.abstract or paper.metadata.abstract), *paper.body_text, *paper.ref_entries.values()]
    ids = parse_article_ids(paper_id if paper_id.startswith("PMC") else None, None, None)
    edition = Edition.EXTRACTED_TEXT if ids else Edition.TEXT
    # The PDF parse and the PMC parse of a paper have only the title in common.
    letters = re.sub(r"[^a-z\d]", "", title.lower())
    if len(letters) >= _MIN_UNIQUE_TITLE_LETTERS:
        ids += (f"title:{fingerprint(letters)}",)
    return Document([title, *map(_remove_citations, parts)], ids, paper_id, edition=edition)


def _remove_citations(paragraph: _Paragraph) -> str:
    text, pieces, offset = paragraph.text or "", [], 0
    for start, end in sorted((span.start or 0, span.end or 0) for span in paragraph.cite_spans):
        if offset <= start < end <= len(text):
            citation = text[start:end]
            if NUMBERED.fullmatch(citation):  # a span may include one bracket of a list, as in `[1,`
                opening = citation[0] if citation[0] in "([" else ""
                closing = citation[-1] if citation[-1] in ")]" else ""
                pieces += [text[offset:start], opening, MARK, closing]
            else:
                pieces += [text[offset:start], OPEN, citation, CLOSE]
            offset = end
    return drop_citations("".join(pieces) + text[offset:])


BIOC_READER = Reader(_is_bioc, _read_bioc)
CORD19_READER = Reader(_is_cord19, _read_cord19)
