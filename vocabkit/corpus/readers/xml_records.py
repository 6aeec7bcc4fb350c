"""Split an XML file into records, and parse each record separately.

Splitting at the tags, before any parsing, distributes one large file over all workers and confines an error
to its record. It also drops the DOCTYPE, so the parser never sees a DTD, a file name or a URL.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from html.entities import html5
from itertools import islice

from lxml import etree

from vocabkit.corpus.documents import (
    MAX_DOCUMENT_CHARACTERS,
    Document,
    ReaderItem,
    SkippedInput,
    UnreadableError,
    create_item,
)
from vocabkit.corpus.markup.elements import Element
from vocabkit.corpus.readers.source import Reader, Scanner, Source

MAX_TAGS = 1_000_000  # a parsed tag takes about 200 bytes
MAX_DEPTH = 256  # libxml2's limit
MAX_PROLOG_CHARACTERS = 1_000_000
MAX_ENTITY_CHARACTERS = 1_000

_PARSER = etree.XMLParser(
    resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True, remove_pis=True
)
# The elements that are emptied before parsing, by the start of the record. They would take most of the time.
_UNUSED_TAGS = {
    "<art": ("ref-list", "tbody", "thead", "contrib-group"),
    "<Pub": ("ReferenceList", "AuthorList", "MeshHeadingList", "ChemicalList", "History"),
    "<Med": ("AuthorList", "MeshHeadingList", "ChemicalList"),
}
_UNPARSED_SECTIONS = {"<!--": re.compile("-->"), "<![CDATA[": re.compile(r"\]\]>")}
_XML_START = re.compile(r"<[?!]|<([\w:-]++)(?:\s+[\w:-]+\s*=|>\s*<|>.*</\1>)", re.DOTALL)
_OPENING_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<([A-Za-z][\w:.-]*)", re.DOTALL)
_NAMESPACE = re.compile(r"""xmlns:([A-Za-z][\w-]{0,20})\s*=\s*["']([\w:/.#-]{1,200})["']""")
_DEFAULT_NAMESPACE = re.compile(r"""\sxmlns=["'][^"']*["']""")
_DEFAULT_NAMESPACES = {  # the DTD declares these, so an article need not
    "xlink": "http://www.w3.org/1999/xlink",
    "mml": "http://www.w3.org/1998/Math/MathML",
    "ali": "http://www.niso.org/schemas/ali/1.0/",
    "xsi": "http://www.w3.org/2001/XMLSchema-instance",
}

_DECLARATION = re.compile(r"""<!ENTITY\s++([\w.-]++)\s++(?:"([^"]*+)"|'([^']*+)')""")
_NON_XML_ENTITY = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)([A-Za-z][\w.-]*+);")
_NAMED_ENTITY = re.compile(rf"<!\[CDATA\[.*?(?:\]\]>|\Z)|{_NON_XML_ENTITY.pattern}", re.DOTALL)
# Older articles use ISO's names for Greek letters (`&agr;`, `&Dgr;`), which HTML lacks.
_ISO_NAMES = "a b g d e z ee th i k l m n x o p r sf s t u ph kh ps oh"
_ISO_GREEK = dict(zip(_ISO_NAMES.split(), "αβγδεζηθικλμνξοπρςστυφχψω", strict=True))


def get_first_tags(source: Source) -> list[str]:
    """Return the first few element names of an XML file, or an empty list if it is not XML."""
    if not _XML_START.match(source.start):
        return []
    return _find_opening_tags(source.start) or [""]


def create_reader(tags: tuple[str, ...], parse: Callable[[Element, str], Document]) -> Reader:
    """Return a reader of files that have one of `tags` near the start, other than HTML with `<article>`.

    `parse` receives the element of each record, and the language setting.
    """

    def has_record_tag(source: Source) -> bool:
        leading_tags = get_first_tags(source)
        return not set(tags).isdisjoint(leading_tags) and leading_tags[0].lower() != "html"

    return Reader(has_record_tag, partial(read_records, tags=tags, parse=parse))


@lru_cache(maxsize=2)  # each XML reader asks for the same text
def _find_opening_tags(text: str) -> list[str]:
    return list(islice(filter(None, (match[1] for match in _OPENING_TAG.finditer(text))), 50))


def read_records(
    source: Source, tags: tuple[str, ...], parse: Callable[[Element, str], Document]
) -> Iterator[ReaderItem]:
    """Yield a document for each element whose name is in `tags`."""
    scanner = source.scanner
    first_record = _find_tag(scanner, _compile_tag_pattern("", *tags), MAX_PROLOG_CHARACTERS, 0)
    if not first_record:
        raise UnreadableError(f"has no <{tags[0]}> element")
    prolog = scanner.read(first_record[0])
    namespaces = _DEFAULT_NAMESPACES | dict(_NAMESPACE.findall(prolog)[:50])
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in namespaces.items())
    entities = _parse_entity_declarations(prolog)
    parse_text = partial(_parse_record, parse, source.settings.language, declarations, entities)

    root_tags = _find_opening_tags(prolog)[:1]  # empty if the record is the root
    pattern = _compile_tag_pattern("/?", *tags, *root_tags)
    number, is_root_open = 0, bool(root_tags)
    while tag := scanner.skip_to(pattern):
        if tag[1:-1] not in tags:
            if tag in _UNPARSED_SECTIONS:
                scanner.skip_to(_UNPARSED_SECTIONS[tag])
            elif tag.strip("</>\t\n ") in root_tags:
                is_root_open = not tag.startswith("</")
            scanner.read(1)
            continue
        number += 1
        location = f"{source.location}, document {number}" if root_tags or number > 1 else source.location
        yield _read_record(scanner, tag[1:-1], location, parse_text)
    if is_root_open:
        yield SkippedInput(source.location, f"truncated: <{root_tags[0]}> is never closed", is_truncated=True)


def _read_record(scanner: Scanner, tag: str, location: str, parse: Callable[[str], Document]) -> ReaderItem:
    """Consume one `tag` element. One that is never closed ends where the next one starts."""
    size = MAX_DOCUMENT_CHARACTERS + 1
    if end := _find_tag(scanner, _compile_tag_pattern("/?", tag), MAX_DOCUMENT_CHARACTERS, 1):
        offset, end_tag = end
        size = offset + len(end_tag) if end_tag.startswith("</") else offset
    text = scanner.read(size)
    lacks_bracket = end and not text.endswith(">")  # the pattern also matches `</article` and a space
    return create_item(location, parse, text + ">" if lacks_bracket else text, len(text))


def _compile_tag_pattern(slash: str, *tags: str) -> re.Pattern[str]:
    return re.compile(rf"<(?:{slash}(?:{'|'.join(map(re.escape, tags))})[\s>]|!--|!\[CDATA\[)")


def _find_tag(scanner: Scanner, pattern: re.Pattern[str], limit: int, start: int) -> tuple[int, str] | None:
    """Like `Scanner.find`, but skip comments and CDATA sections."""
    while (match := scanner.find(pattern, limit, start)) and match[1] in _UNPARSED_SECTIONS:
        if not (end := scanner.find(_UNPARSED_SECTIONS[match[1]], limit, match[0])):
            return None
        start = end[0]
    return match


def _parse_entity_declarations(prolog: str) -> dict[str, str]:
    entities = {name: double or single for name, double, single in _DECLARATION.findall(prolog)}
    for name, value in entities.items():
        if len(value) > MAX_ENTITY_CHARACTERS or entities.keys() & _NAMED_ENTITY.findall(value):
            limit = f"an entity may hold {MAX_ENTITY_CHARACTERS:,} characters and no other entity"
            raise UnreadableError(f"the entity '{name[:40]}' exceeds the limit on expansion: {limit}")
    return entities


def _expand_entities(text: str, declared: dict[str, str]) -> str:
    if not _NON_XML_ENTITY.search(text):
        return text
    remaining_characters = MAX_DOCUMENT_CHARACTERS - len(text)

    def expand(match: re.Match[str]) -> str:
        nonlocal remaining_characters
        name = match[1]
        if not name:  # a CDATA section
            return match[0]
        if name not in declared:
            return "".join(f"&#{ord(character)};" for character in _resolve_entity(name))
        remaining_characters -= len(declared[name])
        if remaining_characters < 0:
            raise UnreadableError(
                f"its entities expand beyond the limit of {MAX_DOCUMENT_CHARACTERS:,} characters"
            )
        return _expand_entities(declared[name], {})

    return _NAMED_ENTITY.sub(expand, text)


def _resolve_entity(entity: str) -> str:
    """Return the characters of a named entity, or a space if it is unknown or external."""
    if entity.endswith("gr") and (letter := _ISO_GREEK.get(entity[:-2].lower())):
        return letter.upper() if entity[0].isupper() else letter
    return html5.get(f"{entity};", " ")


def _remove_content(text: str, tag: str) -> str:
    """Empty every `tag` element in `text`."""
    *closed, rest = text.split(f"</{tag}>")
    for index, piece in enumerate(closed):
        if (start := piece.rfind(f"<{tag}")) >= 0:
            closed[index] = piece[: piece.find(">", start) + 1 or None]
    return f"</{tag}>".join([*closed, rest])


def _parse_record(
    parse: Callable[[Element, str], Document],
    language: str,
    namespaces: str,
    entities: dict[str, str],
    text: str,
) -> Document:
    for tag in _UNUSED_TAGS.get(text[:4], ()):
        text = _remove_content(text, tag)
    opening, bracket, rest = _expand_entities(text, entities).partition(">")
    if rest.count("<") > MAX_TAGS:
        raise UnreadableError(f"more than the limit of {MAX_TAGS:,} tags")
    wrapped = f"<set {namespaces}>{_DEFAULT_NAMESPACE.sub('', opening)}{bracket}{rest}</set>"
    try:
        return parse(etree.fromstring(wrapped.encode(errors="replace"), _PARSER)[0], language)
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg.lower():
            raise UnreadableError(f"nested deeper than the limit of {MAX_DEPTH} elements") from None
        reason = re.sub(
            r"(?:mismatch: (\S+) line \d+ and set\b).*", r"mismatch: <\1> is never closed", error.msg
        )
        reason = re.split(r"\n|: <!--", reason)[0]  # the rest quotes the text, which may be private
        raise UnreadableError(f"malformed XML: {reason[:200]}") from None
