"""Bibliographic records: PubMed XML (also books, update files and the older MEDLINE XML), MEDLINE and RIS."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, repeat

from vocabkit.corpus.documents import (
    MAX_DOCUMENT_CHARACTERS,
    Document,
    Edition,
    ReaderItem,
)
from vocabkit.corpus.markup.elements import Element, extract_paragraphs
from vocabkit.corpus.markup.richtext import strip_markup
from vocabkit.corpus.metadata import parse_article_ids, parse_version
from vocabkit.corpus.readers.source import Reader, Source
from vocabkit.corpus.readers.xml_records import create_reader

_DELETIONS = ("DeleteCitation", "DeleteDocument")
_RECORD_TAGS = ("PubmedArticle", "MedlineCitation", "PubmedBookArticle", "BookDocument", *_DELETIONS)

# The DTD's other elements are not prose of the work: MeSH headings, keywords, the labels of an abstract's
# sections, a book's table of contents, and the statements of copyright and competing interests.
_USED_TAGS = (
    *("ArticleTitle", "BookTitle", "VernacularTitle", "Abstract", "OtherAbstract"),
    *("PMID", "ELocationID", "PublicationType"),
)
_LANGUAGE_CODES = {"en": "eng", "de": "ger", "es": "spa", "fr": "fre"}
_RETRACTED = "Retracted Publication"

_TRANSLATED_TITLE = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*+\])*+)\](\.?)")
_EDITORIAL_NOTE = re.compile(r"\(ABSTRACT TRUNCATED(?: AT \d+ WORDS)?\)|^\[?Not Available\]?\.?$")

_Fields = dict[str, list[str]]

_START_CHARACTERS = 2_000  # some providers put a few lines above the first record
# A tag is padded to four columns. An editor that collapses spaces leaves one.
_FIELD = re.compile(r"\ufeff?([A-Z][A-Z\d]{3}(?=-)|[A-Z][A-Z\d]{1,2}(?= {1,2}-)) {0,2}-(?: |$)")
_ASCII_TRANSLATION = str.maketrans("\xa0–—", " --")  # undoes a word processor's substitutions
_MEDLINE_START = re.compile(r"^(?:PMID- ?\d+|PMC - PMC\d+)\s*\n[A-Z]{2,4} {0,2}- ", re.MULTILINE)
_RIS_START = re.compile(r"^TY {1,2}- \w[\w ]*\s*\n[A-Z][A-Z\d] {1,2}-", re.MULTILINE)
# A section label in an abstract, which is an attribute in XML: `BACKGROUND: `, `DESIGN AND SETTING: `.
_LABEL = re.compile(r"(?:^|(?<=[.?!)\]%] ))(?:(?:[A-Z]{4}|AIM)[A-Z ,/&()'-]{0,80}|Publisher): ", re.MULTILINE)
_PUBMED_URL = re.compile(r"(?:pubmed\.ncbi\.nlm\.nih\.gov|nih\.gov/pubmed)/(\d+)")


def _parse_pubmed(record: Element, language: str) -> Document:
    elements: dict[str, list[Element]] = defaultdict(list)
    for element in record.iter(*_USED_TAGS):
        elements[element.tag].append(element)
    if record.tag in _DELETIONS:
        deleted_keys = (
            f"{(pmid.text or '').strip()}.{parse_version(pmid.get('Version'))}" for pmid in elements["PMID"]
        )
        return Document([], tuple(deleted_keys), edition=Edition.PUBMED_RECORD, is_metadata=True)

    def get_other_abstracts(code: str) -> list[Element]:
        return [other for other in elements["OtherAbstract"] if other.get("Language", "eng") == code]

    titles = elements["ArticleTitle"] or elements["BookTitle"]
    abstracts = elements["Abstract"] + get_other_abstracts("eng")
    if language != "en" and (original := get_other_abstracts(_LANGUAGE_CODES[language])):
        titles, abstracts = elements["VernacularTitle"], original
    parts = (part for abstract in abstracts for part in abstract.iterfind("AbstractText"))
    # Deeper `ArticleIdList` elements belong to cited works.
    id_lists = (*record.iterfind("ArticleIdList"), *record.iterfind("*/ArticleIdList"))
    ids = {element.get("IdType"): element.text for id_list in id_lists for element in id_list}
    dois = (element.text for element in elements["ELocationID"] if element.get("EIdType") == "doi")
    pmid = elements["PMID"][0] if elements["PMID"] else record.makeelement("PMID")
    return Document(
        _clean_citation(
            (text for title in titles for text in extract_paragraphs(title)),
            (text for part in parts for text in extract_paragraphs(part)),
        ),
        parse_article_ids(ids.get("pmc"), pmid.text, ids.get("doi") or next(dois, None)),
        edition=Edition.PUBMED_RECORD,
        version=parse_version(pmid.get("Version")),
        is_retracted=any(kind.text == _RETRACTED for kind in elements["PublicationType"]),
    )


def _clean_citation(titles: Iterable[str], abstracts: Iterable[str]) -> list[str]:
    """Return the distinct paragraphs of a citation, without MEDLINE's editorial notes."""
    paragraphs = [*map(_strip_title_brackets, titles), *abstracts]
    return list(dict.fromkeys(_EDITORIAL_NOTE.sub("", paragraph) for paragraph in paragraphs))


def _strip_title_brackets(title: str) -> str:
    """Remove the brackets that mark a translated title. `[3H]thymidine in [Ca]` is unchanged."""
    match = _TRANSLATED_TITLE.fullmatch(title)
    return match[1] + match[2] if match else title


def _iter_records(source: Source, start_tags: tuple[str, ...]) -> Iterator[tuple[_Fields, int]]:
    """Yield the fields and the size of each record. A line without a tag continues the previous field."""
    fields: dict[str, list[list[str]]] = defaultdict(list)
    field_lines: list[str] = []
    size = 0
    start_tag = ""  # the first of `start_tags` in the file, which starts every record
    for line in source.scanner:
        if match := _FIELD.match(line if line.isascii() else line[:20].translate(_ASCII_TRANSLATION)):
            tag = match[1]
            if tag == start_tag or (not start_tag and tag in start_tags):
                if start_tag:
                    yield _join_lines(fields), size
                fields, size, start_tag = defaultdict(list), 0, tag
            field_lines, line = [], line[match.end() :]
            if start_tag and size <= MAX_DOCUMENT_CHARACTERS:
                fields[tag].append(field_lines)
        size += len(line) + 1
        if size <= MAX_DOCUMENT_CHARACTERS:
            field_lines.append(line.strip())
    if start_tag:
        yield _join_lines(fields), size


def _join_lines(fields: dict[str, list[list[str]]]) -> _Fields:
    return defaultdict(
        list, {tag: [" ".join(lines).strip() for lines in values] for tag, values in fields.items()}
    )


def _parse_medline(language: str, fields: _Fields) -> Document:
    def get_other_abstracts(code: str) -> list[str]:
        codes = chain(fields["OABL"], repeat("eng"))
        return [text for text, text_code in zip(fields["OAB"], codes, strict=False) if text_code == code]

    titles, abstracts = fields["TI"] or fields["BTI"], fields["AB"] + get_other_abstracts("eng")
    if language != "en" and (original := get_other_abstracts(_LANGUAGE_CODES[language])):
        titles, abstracts = fields["TT"], original
    dois = [text.removesuffix("[doi]") for text in fields["AID"] + fields["LID"] if text.endswith("[doi]")]
    return Document(
        _extract_paragraphs(titles, abstracts),
        parse_article_ids(_get_first(fields["PMC"]), _get_first(fields["PMID"]), _get_first(dois)),
        edition=Edition.PUBMED_RECORD,
        is_retracted=_RETRACTED in fields["PT"],
    )


def _parse_ris(language: str, fields: _Fields) -> Document:
    """RIS has no tag for a PMID. Providers use the accession number, a custom field, or only a URL."""
    is_from_pubmed = re.search(r"(?i)pubmed|medline|\bnlm\b", " ".join(fields["DB"] + fields["DP"]))
    pmids = [
        *fields["PMID"],
        *_PUBMED_URL.findall(" ".join(fields["UR"] + fields["L2"])),
        *(fields["AN"] if is_from_pubmed else []),
        *filter(str.isdigit, fields["C2"]),
    ]
    pmc = _get_first(re.findall(r"PMC\d+", " ".join(fields["C2"] + fields["U2"])))
    ids = parse_article_ids(pmc, _get_first(pmids), _get_first(fields["DO"]))
    titles = fields["TI"] or fields["T1"] or fields["CT"] or fields["BT"]
    local_id = "" if ids[:1] and "/" not in ids[0] else _get_first(fields["AN"] + fields["ID"])[:300]
    return Document(
        _extract_paragraphs(titles[:1], fields["AB"] or fields["N2"]), ids, local_id, edition=Edition.ROW
    )


def _extract_paragraphs(titles: list[str], abstracts: list[str]) -> list[str]:
    lines = (line for text in abstracts for line in _LABEL.sub("\n", strip_markup(text)).split("\n"))
    return _clean_citation(map(strip_markup, titles), lines)


def _get_first(values: list[str]) -> str:
    return values[0] if values else ""


def _create_tagged_reader(
    start_pattern: re.Pattern[str], start_tags: tuple[str, ...], parse: Callable[[str, _Fields], Document]
) -> Reader:
    """Return a reader of a format that has a tag before each field."""

    def has_first_record(source: Source) -> bool:
        start = source.start[:_START_CHARACTERS]
        has_tag = "TY" in start or "PM" in start  # a shortcut for most files
        return has_tag and bool(start_pattern.search(start.translate(_ASCII_TRANSLATION)))

    def read_documents(source: Source) -> Iterator[ReaderItem]:
        parse_fields = partial(parse, source.settings.language)
        return source.iter_documents(parse_fields, _iter_records(source, start_tags))

    return Reader(has_first_record, read_documents)


PUBMED_READER = create_reader(_RECORD_TAGS, _parse_pubmed)
MEDLINE_READER = _create_tagged_reader(_MEDLINE_START, ("PMID", "PMC"), _parse_medline)
RIS_READER = _create_tagged_reader(_RIS_START, ("TY",), _parse_ris)
