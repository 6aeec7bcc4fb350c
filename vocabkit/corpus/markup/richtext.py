r"""Plain text from a table cell or a record's field that holds HTML or RTF.

>>> strip_markup("<style>p {color: red}</style><P>BP <120 on <DATE> &amp; stable.</P>").strip()
'BP <120 on <DATE> & stable.'
>>> strip_markup(r"{\rtf1{\fonttbl{\f0 Arial;}}\b No rash.\b0}")
'No rash.'
"""

import html
import re
from collections.abc import Mapping

from lxml import etree
from lxml.html import defs
from striprtf.striprtf import rtf_to_text

from vocabkit.corpus.documents import UnreadableError
from vocabkit.corpus.markup.formulas import END, SUB, SUP, render_scripts

_RTF_START = re.compile(r"[\s\ufeff]*+\{\\rtf")
_ENTITY = re.compile(r"&(?:#[xX]?[\dA-Fa-f]{1,6}|[a-zA-Z][a-zA-Z\d]{1,7});")
_NAME = r"[a-zA-Z][\w:.-]*+"
# Attributes without a value are accepted only after one with a value, since `a<b or n>3` is text.
_ATTRIBUTES = rf"\s++{_NAME}\s*+=[^<>]*+"
_TAG = re.compile(rf"<(?P<end>/)?(?:jats:)?(?P<name>{_NAME})(?P<attributes>{_ATTRIBUTES}|\s*+/)?\s*+>")
_DECLARATION = r"<!--|<!\[|<!(?i:doctype)|<\?xml"
_MARKUP_START = re.compile(rf"{_TAG.pattern}|(?P<declaration>{_DECLARATION})|{_ENTITY.pattern}|[<&]")
_ESCAPED_END_TAG = re.compile(r"&lt;/(?:p|div|span|html)&gt;", re.IGNORECASE)

_SCRIPT_MARKERS = {"sup": SUP, "sub": SUB, "inf": SUB}
_HIDDEN_TAGS = frozenset({"head", "style", "script", "template", "xml"})
_CELL_TAGS = frozenset({"td", "th"})
_BLOCK_TAGS = (defs.block_tags - {"del", "ins"} - _CELL_TAGS) | {
    *("br", "article", "section", "header", "footer", "figcaption", "sec", "title")
}
_KNOWN_TAGS = defs.tags | _BLOCK_TAGS | {"inf", "italic", "bold", "sc"}
# These are markup without an end tag too. `<ADDRESS>` or `<TIME>` alone is a de-identification placeholder.
_UNPAIRED_TAGS = frozenset("html body br hr p div li tr td th span font b i u em strong sup sub".split())  # noqa: SIM905


def strip_markup(text: str) -> str:
    """Return the visible text of `text`, with a line for each block. Plain text only loses its entities."""
    if _RTF_START.match(text):
        return _convert_rtf(text)
    if "<" not in text and _ESCAPED_END_TAG.search(text):
        text = html.unescape(text)
    tags = list(_TAG.finditer(text))
    closed_names = {tag["name"].lower() for tag in tags if tag["end"]} | _UNPAIRED_TAGS

    def is_markup(tag: re.Match[str]) -> bool:
        return bool(tag["attributes"]) or tag["name"].lower() in closed_names

    def escape_text(match: re.Match[str]) -> str:
        if match["name"]:
            return match[0].replace("jats:", "", 1) if is_markup(match) else html.escape(match[0])
        return html.escape(match[0]) if len(match[0]) == 1 else match[0]

    names = {tag["name"].lower() for tag in tags if is_markup(tag)}
    if names.isdisjoint(_KNOWN_TAGS):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    # In plain text with a few tags, line breaks still separate headings and list items.
    is_document = text.lstrip().startswith("<") and not names.isdisjoint(_BLOCK_TAGS - {"br"})
    collector = _TextCollector(keep_line_breaks=not is_document)
    parser = etree.HTMLParser(target=collector, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring(_MARKUP_START.sub(escape_text, text).replace("\0", " ").encode(errors="ignore"), parser)
    return render_scripts("".join(collector.parts))


def _convert_rtf(text: str) -> str:
    try:
        plain_text: str = rtf_to_text(re.sub(r"\\cell\b ?", " ", text), errors="replace")
    except (LookupError, ValueError, TypeError, OverflowError) as error:
        raise UnreadableError(f"invalid RTF ({type(error).__name__})") from None
    return plain_text


class _TextCollector:
    """An lxml parser target that collects visible text. It builds no tree, so nesting is unlimited."""

    def __init__(self, *, keep_line_breaks: bool) -> None:
        self.parts: list[str] = []
        self._states = [(False, keep_line_breaks)]
        """For each open element, `(is_hidden, keep_line_breaks)`."""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_hidden, keep_line_breaks = self._states[-1]
        style = "".join(dict(attributes).get("style", "").lower().split())
        is_hidden = is_hidden or tag in _HIDDEN_TAGS or "display:none" in style
        self._states.append((is_hidden, keep_line_breaks or tag == "pre" or "white-space:pre" in style))
        if tag in _BLOCK_TAGS:
            self.parts.append("\n")
        self.data(" " if tag in _CELL_TAGS else _SCRIPT_MARKERS.get(tag, ""))

    def end(self, tag: str) -> None:
        self.data(END if tag in _SCRIPT_MARKERS else "")
        if tag in _BLOCK_TAGS and tag != "br":
            self.parts.append("\n")
        self._states.pop()

    def data(self, text: str) -> None:
        is_hidden, keep_line_breaks = self._states[-1]
        if not is_hidden:
            self.parts.append(text if keep_line_breaks else text.replace("\n", " "))

    def close(self) -> None:
        """Required by lxml."""
