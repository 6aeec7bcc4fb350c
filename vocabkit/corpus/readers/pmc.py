"""An article as PubMed Central distributes it: JATS XML, metadata as JSON, and plain text.

From JATS, the title, abstracts, body, captions and appendices are read, in one language.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from vocabkit.corpus.documents import (
    MAX_DOCUMENT_CHARACTERS,
    Document,
    Edition,
    RawDocument,
    ReaderItem,
    UnreadableError,
    create_item,
)
from vocabkit.corpus.markup.elements import Element, extract_paragraphs, get_text
from vocabkit.corpus.metadata import (
    PmcFilename,
    normalize_license,
    parse_article_ids,
    parse_license,
    parse_pmc_filename,
    parse_version,
)
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.corpus.readers.xml_records import create_reader

_LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
_PEER_REVIEW = re.compile("report|review|decision|reply|response|comment")
# Other back matter is acknowledgements, funding and competing interests.
_BACK_MATTER_PROSE = re.compile(r"(?i)\W*(?:appendi|annex|(?:\w+ ){0,2}methods\b)")
_FRONT_MATTER = (
    "title-group/article-title",
    "title-group/subtitle",
    "title-group/trans-title-group/*",
    "title-group/trans-title",
    "abstract",
    "trans-abstract",
)

_TEXT_START = re.compile(r"\W*JOURNAL INFORMATION\s*\n\W?={20}|==== Front\n")
_SEPARATOR = re.compile(r"^\W?={20,}+\W?$", re.MULTILINE)
_FIELD = re.compile(r"^(PMCID|PMID|DOI|License|License URL): *(.*)$", re.MULTILINE)
_REFERENCES = re.compile(
    r"^(?:==== Refs|references?|literature cited|bibliography):? *$", re.I | re.MULTILINE
)


def _parse_article(article: Element, language: str) -> Document:
    ids = {
        element.get("pub-id-type"): element.text
        for element in article.iterfind("front/article-meta/article-id")
    }
    article_ids = parse_article_ids(
        ids.get("pmc") or ids.get("pmcid") or ids.get("pmc-uid"), ids.get("pmid"), ids.get("doi")
    )
    edition = Edition.PMC_FULL_TEXT if article_ids and article_ids[0].startswith("PMC") else Edition.FULL_TEXT
    if article.find("body") is None:
        edition = Edition.TEXT
    version = parse_version((ids.get("pmcid-ver") or "").rpartition(".")[2])
    license_name = _extract_license(article)
    paragraphs = [
        paragraph for part in _select_parts(article, language) for paragraph in extract_paragraphs(part)
    ]
    return Document(paragraphs, article_ids, license_name=license_name, edition=edition, version=version)


def _select_parts(article: Element, target_language: str) -> list[Element]:
    """Return the parts in `target_language` if the main text is among them, else those in the original."""
    parts = [(_get_language(part), part) for part in _iter_parts(article)]
    main_language = _get_language(article)
    main_tag = "body" if any(part.tag == "body" for _, part in parts) else "abstract"
    has_target_language = any(
        language == target_language and part.tag.endswith(main_tag) for language, part in parts
    )
    if has_target_language and (main_language or "en") != target_language:
        return [part for language, part in parts if language == target_language]
    languages = {main_language} if main_language else {"", "en", target_language}
    return [part for language, part in parts if language in languages and not _is_translation(part)]


def _iter_parts(article: Element) -> Iterator[Element]:
    for meta in (*article.iterfind("front/article-meta"), *article.iterfind("front-stub")):
        for path in _FRONT_MATTER:
            yield from meta.iterfind(path)
    for child in article:
        if child.tag in ("body", "floats-group", "floats-wrap"):
            yield child
        elif child.tag == "back":
            yield from (part for section in child for part in _iter_back_matter(section))
        elif child.tag == "sub-article" and not _PEER_REVIEW.search(child.get("article-type", "")):
            yield from _iter_parts(child)


def _iter_back_matter(section: Element) -> Iterator[Element]:
    names = (section.get("sec-type", ""), section.findtext("title") or "")
    if section.tag in ("app-group", "app") or (
        section.tag == "sec" and any(map(_BACK_MATTER_PROSE.match, names))
    ):
        yield section
    else:
        yield from (
            caption for caption in section.iter("caption") if next(caption.iterancestors()).tag != "media"
        )


def _get_language(element: Element) -> str:
    """Return a two-letter code in lower case, or "" if none is stated. Older articles write `EN`."""
    languages = (container.get(_LANGUAGE_ATTRIBUTE) for container in (element, *element.iterancestors()))
    return next(filter(None, languages), "")[:2].lower()


def _is_translation(part: Element) -> bool:
    article_types = (article.get("article-type") for article in part.iterancestors("sub-article"))
    return part.tag.startswith("trans-") or "translation" in article_types


def _extract_license(article: Element) -> str:
    meta = article.find("front/article-meta")
    containers = (
        [] if meta is None else list(meta.iter("{*}license", "{*}license_ref", "copyright-statement"))
    )
    attribute_values = [
        value
        for container in containers
        for element in container.iter()
        for value in map(str, element.values())
    ]
    return parse_license(" ".join([*attribute_values, *map(get_text, containers)]))


def _is_metadata(source: Source) -> bool:
    filename = parse_pmc_filename(source.location)
    if filename and filename.version and filename.extension == "json" and '"pmcid"' in source.start[:1000]:
        return '"passages"' not in source.start
    return source.suffix == "json" and all(f'"{key}"' in source.start for key in ("xml_url", "license_code"))


def _is_article_text(source: Source) -> bool:
    filename = parse_pmc_filename(source.location)
    return bool(
        (filename and filename.version and filename.extension == "txt") or _TEXT_START.match(source.start)
    )


def apply_filename(items: Iterator[ReaderItem], filename: PmcFilename) -> Iterator[ReaderItem]:
    """Give each document the version in `filename`, and its PMC id if the content has none."""
    for item in items:
        if isinstance(item, RawDocument):
            item = msgspec.structs.replace(item, parse=partial(_parse_with_filename, filename, item.parse))
        yield item


def _parse_with_filename(filename: PmcFilename, parse: Callable[[Any], Document], content: Any) -> Document:
    document = parse(content)
    if not any(article_id.startswith("PMC") for article_id in document.article_ids):
        document.article_ids = (f"PMC{filename.number}", *document.article_ids)
    document.version = filename.version or document.version
    return document


def _read_whole_file(source: Source, parse: Callable[[str], Document]) -> Iterator[ReaderItem]:
    text = source.scanner.read(MAX_DOCUMENT_CHARACTERS + 1)
    yield create_item(source.location, parse, text, len(text))


def _parse_metadata(text: str) -> Document:
    try:
        fields = {key: str(value) for key, value in json.loads(text).items() if value is not None}
    except (ValueError, RecursionError, AttributeError):
        raise UnreadableError("PMC metadata must be one JSON object") from None
    return Document(
        [],
        parse_article_ids(fields.get("pmcid"), fields.get("pmid"), fields.get("doi")),
        license_name=normalize_license(fields.get("license_code", "")),
        edition=Edition.PMC_FULL_TEXT,
        version=parse_version(fields.get("version")),
        is_retracted=fields.get("is_retracted", "").lower() in ("true", "yes"),
        is_manuscript=fields.get("is_manuscript", "").lower() in ("true", "yes"),
        is_metadata=True,
    )


def _parse_text(text: str) -> Document:
    """Lines of equals signs separate the journal information, the article information and the body."""
    sections = _SEPARATOR.split(text, maxsplit=3)
    if len(sections) == 4:  # the title is between the ids and the authors
        front, title, body = sections[2], sections[2].strip().split("\n\n")[1:2], sections[3]
    elif "\n==== Body\n" in text:  # the retired packages, whose front matter has no line breaks
        front, _, body = text.partition("\n==== Body\n")
        title = []
    else:
        front, title, body = text[:5000], [], _FIELD.sub("", text)
    fields = dict(_FIELD.findall(front))
    heading_offsets = [heading.start() for heading in _REFERENCES.finditer(body)]
    lines = body[: heading_offsets[-1] if heading_offsets else None].split("\n")
    return Document(
        [*title, *(line for line in lines if "\t" not in line)],  # a line with a tab is a table row
        parse_article_ids(fields.get("PMCID"), fields.get("PMID"), fields.get("DOI")),
        license_name=parse_license(f"{fields.get('License URL', '')} {fields.get('License', '')}"),
        edition=Edition.EXTRACTED_TEXT,
    )


JATS_READER = create_reader(("article",), _parse_article)
METADATA_READER = Reader(_is_metadata, partial(_read_whole_file, parse=_parse_metadata))
TEXT_READER = Reader(_is_article_text, partial(_read_whole_file, parse=_parse_text))
