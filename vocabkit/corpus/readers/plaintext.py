"""Plain text, and the heuristics that keep other files from being read as prose.

A blank line ends a document. A line is a sentence, a paragraph, or part of a hard-wrapped paragraph.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from vocabkit.corpus.documents import Document, RawDocument, ReaderItem
from vocabkit.corpus.readers.source import Reader, Scanner, Source
from vocabkit.corpus.readers.xml_records import get_first_tags
from vocabkit.corpus.sentences.lines import Margin, find_margin, split_paragraphs
from vocabkit.io.text import BYTE_ORDER_MARKS

# Text of this length without a blank line is assumed to be many documents with unmarked boundaries.
# It is divided into pieces, so that it can be sampled, held out and counted like other input.
MAX_UNBROKEN_CHARACTERS = 250_000
PIECE_CHARACTERS = 20_000

_BLANK_LINE = re.compile(r"\n[^\S\n]{0,200}\n")
_NON_WHITESPACE = re.compile(r"\S")
_PIECE_ENDS = [re.compile(end) for end in (r"(?<=[.?!]) ?\n", r"\n", r"(?<=[a-z]{4}[.?!]) (?=[A-Z])", r" ")]

# The kinds of file that are not prose. They are keys of `SplitResult.passed_over`.
BINARY = "binary data"
_CODE, _MARKUP, _DATA = "program code or settings", "markup that has no reader", "data, and not prose"
_OFFICE, _PDF = "an Office file; save it as text or CSV", "PDF or PostScript; extract its text first"
_REFERENCES = "references in a form that has no reader; export them as RIS or MEDLINE"

_BINARY_SIGNATURES = {
    _PDF: (b"%PDF", b"%!PS"),
    _OFFICE: (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"\xef\xbb\xbf{\\rtf"),
    "an image": (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*"),
}
_CONTROL_BYTES = bytes([*range(9), *range(14, 26)])
_SUFFIXES = {
    _CODE: "py ipynb r rmd sh bash bat ps1 js ts java c h cpp cs go rs rb pl php m jl sas do sps sql css"
    " yaml yml toml ini cfg conf lock",
    _MARKUP: "html htm xhtml svg tex sty xsl xsd dtd eml mht",
    _REFERENCES: "bib enw ciw",
    _DATA: "log fa fasta fastq fq gb gff gtf bed vcf sam pdb cif sdf mol nwk obo owl ttl"
    " conll conllu ann hl7",
}
_KIND_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_START_PATTERNS = {
    _CODE: re.compile(r"#! ?/|<\?php"),
    _MARKUP: re.compile(r"(?:%.*\n\s*)*+\\(?:documentclass|begin\{)|\{\\rtf|(?:MIME-Version|Received): "),
    _REFERENCES: re.compile(r"(?:%.*\n\s*)*+@[A-Za-z]+\{[^\s,]*,|%0 [A-Z]|FN (?:Clarivate|Thomson|ISI)"),
    _DATA: re.compile(r"MSH\|\^|##fileformat=|format-version: |-DOCSTART-|LOCUS {5}|version https://git-lfs"),
}
_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 4_000
_CODE_LINE = re.compile(
    r"import [\w.]+(?: as \w+|, .*|;)?$|from [\w.]+ import |(?:def|class|function) \w+ ?[(:]|#include\b"
    r"|[a-z_][\w.]*\(.*\);?$|[a-z_][\w.$\[\]]* ?(?:=|<-) ?(?:[\w.]*[(\[{\"'])|.*[{}];?$|return\b[^.]*$"
    r"|(?:for|if|while) .*[^.]:$|(?:SELECT|CREATE TABLE|INSERT INTO) .*(?:FROM|;|\()"
)
# A token with its CoNLL tag, a long string without spaces such as a sequence or a URL, or a log line.
_DATA_LINE = re.compile(
    r"\S+(?:[ \t]\S+){0,3}[ \t](?:O|[BI]-\w+)$|[!-~]{40,}$|[>@]\S.*"
    r"|\W?\d{4}-\d\d-\d\d[T ][\d:.,Z]+\W+[A-Z]{4,}\b"
)
_INNER_TAB = re.compile(r"(?<=[^\s:.)•*-])\t")  # except after a label or a list marker
_WORD = re.compile(r"[^\W\d_]{2}")


def classify_binary(source: Source) -> str | None:
    """Return the kind of a binary file, or None for text."""
    head = source.head
    for kind, signatures in _BINARY_SIGNATURES.items():
        if head.startswith(signatures):
            return kind
    if head.startswith(BYTE_ORDER_MARKS) or re.match(r"(?i)utf.?(?:16|32)", source.settings.encoding or ""):
        return None
    # Exports from hospital systems often have a few control characters. Random data has 1 NUL in 256 bytes.
    sample = head[:_SAMPLE_CHARACTERS]
    control_count = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    is_binary = head.count(0) * 1000 > max(len(head), 2000) or control_count * 25 > max(len(sample), 50)
    return BINARY if is_binary else None


def classify_suffix(source: Source) -> str | None:
    """Return the kind of a text file according to its suffix, or None if it may be prose."""
    return _KIND_BY_SUFFIX.get(source.suffix)


def classify_content(source: Source) -> str | None:
    """Return the kind of a text file according to its first lines, or None if it may be prose."""
    start = source.start[:_SAMPLE_CHARACTERS]
    for kind, pattern in _START_PATTERNS.items():
        if pattern.match(start):
            return kind
    lines = [line[:300] for line in map(str.strip, start.split("\n")) if line][:_SAMPLE_LINES]
    if 2 * sum(bool(_CODE_LINE.match(line)) for line in lines) > max(len(lines), 2):
        return _CODE
    is_quoted_message = all(line.startswith(">") for line in lines)
    data_line_count = sum(bool(_DATA_LINE.match(line)) for line in lines)
    if data_line_count >= max(0.9 * len(lines), 2) and not is_quoted_message:
        return _DATA
    tokens = re.split(r"[\s,;]+", start, maxsplit=200)[:200]
    if len(tokens) >= 20 and sum(bool(_WORD.search(token)) for token in tokens) < 0.15 * len(tokens):
        return _DATA
    line_counts = Counter(len(_INNER_TAB.findall(line)) for line in lines)
    if any(tab_count and count >= max(0.9 * len(lines), 3) for tab_count, count in line_counts.items()):
        return "a table without a known text column; name it with --text-column"
    return None


def _is_plain_text(source: Source) -> bool:
    """The suffix is checked too, so that a corrupt `.xml` or `.json` file is not read as prose."""
    return not get_first_tags(source) and source.suffix not in ("xml", "nxml", "json")


def _read_documents(source: Source) -> Iterator[ReaderItem]:
    layout = source.settings.format
    margin = None if layout in ("paragraphs", "sentences") else find_margin(source.start)
    number = 0
    while source.scanner.skip_to(_NON_WHITESPACE):
        for piece_index, text in enumerate(_read_pieces(source.scanner)):
            number += 1
            parse = partial(_parse_text, layout, margin, piece_index)
            yield RawDocument(f"{source.location}, document {number}", parse, text, len(text))


def _read_pieces(scanner: Scanner) -> Iterator[str]:
    """Yield the text up to the next blank line, in several pieces if it is too long."""
    limit = MAX_UNBROKEN_CHARACTERS
    while not (blank_line := scanner.find(_BLANK_LINE, limit)) and len(scanner.peek(limit + 1)) > limit:
        limit = 2 * PIECE_CHARACTERS
        matches = (scanner.find(pattern, limit, PIECE_CHARACTERS) for pattern in _PIECE_ENDS)
        end = next(filter(None, matches), None)
        yield scanner.read(end[0] if end else limit)
    yield scanner.read(blank_line[0] if blank_line else limit)


def _parse_text(layout: str, margin: Margin | None, piece_index: int, text: str) -> Document:
    paragraphs = split_paragraphs(text, layout, margin)
    return Document(paragraphs, piece_index=piece_index, is_split=layout == "sentences")


READER = Reader(_is_plain_text, _read_documents)
