"""Extract text from the elements that JATS and PubMed allow in a paragraph, a title or a caption.

The tree is edited in place and then serialized in one call, because a walk in Python would dominate the time.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache

from lxml import etree

from vocabkit.corpus.markup.citations import CLOSE, MARK, NUMBERED, OPEN, drop_citations
from vocabkit.corpus.markup.formulas import END, SUB, SUP, render_mathml, render_scripts, render_tex

Element = etree._Element


class Treatment(Enum):
    """How an element is converted to text."""

    INLINE = auto()  # its text continues the surrounding text. This is the default for an unknown element
    SCRIPT = auto()  # inline, with a caret or an underscore if the meaning requires one
    FORMULA = auto()  # inline if it has a short linear form, and otherwise dropped
    ALTERNATIVES = auto()  # only its first child with text is kept
    LINK = auto()  # inline, unless it cites a work or a footnote
    WORD = auto()  # inline, but never joined to an adjacent word
    PARAGRAPH = auto()  # starts and ends a paragraph
    DEFINITION = auto()  # continues the line of its term
    FLOAT = auto()  # its caption follows the paragraph that it interrupts
    DROPPED = auto()  # removed, with any brackets around only it. The adjacent words stay separate
    SPACE = auto()  # replaced by a space
    HIDDEN = auto()  # removed without a space, since it may be inside a word


# JATS 1.3 (Archiving), the older NLM tag sets, and PubMed's DTD.
TREATMENTS = {
    Treatment.INLINE: """
        bold italic monospace overline roman sans-serif sc underline fixed-case styled-content
        named-content abbrev ruby rb email ext-link uri inline-supplementary-material related-article
        related-object target x chem-struct inline-formula textual-form funding-source award-id font
        b i u DispFormula""",
    Treatment.SCRIPT: "sup sub inf",
    Treatment.FORMULA: "{*}math tex-math",
    Treatment.ALTERNATIVES: "alternatives name-alternatives collab-alternatives aff-alternatives",
    Treatment.LINK: "xref",
    Treatment.WORD: """
        preformat term address addr-line city state postal-code country phone fax institution
        institution-wrap aff collab name string-name surname given-names prefix suffix degrees role date
        string-date day month season year era article-title chapter-title source publisher-name
        publisher-loc edition volume issue fpage lpage isbn issn pub-id size price product""",
    Treatment.PARAGRAPH: """
        p title subtitle sec app abstract caption list list-item def-list def-item term-head def-head
        disp-quote speech speaker statement verse-group verse-line question-wrap question-wrap-group
        question question-preamble option answer answer-set explanation""",
    Treatment.DEFINITION: "def",
    Treatment.FLOAT: "fig fig-group table-wrap table-wrap-group supplementary-material media boxed-text",
    Treatment.DROPPED: """
        {*}table array table-wrap-foot legend graphic inline-graphic inline-media private-char alt-text
        long-desc disp-formula disp-formula-group chem-struct-wrap code strike fn fn-group ref-list
        mixed-citation element-citation citation nlm-citation citation-alternatives permissions
        copyright-statement attrib sec-meta kwd-group subj-group contrib-group glossary ack bio
        author-comment open-access sig-block""",
    Treatment.SPACE: "label object-id institution-id alt-title break hr",
    Treatment.HIDDEN: """
        index-term index-term-range-end milestone-start milestone-end overline-start overline-end
        underline-start underline-end rt rp""",
}

_BREAK, _GAP = "\ufdd3", "\ufdd7"  # noncharacters: a paragraph break, and a word boundary
_GAP_IN_WORD = re.compile(rf"{_GAP}(?<=[^\s(\[“‘/{_GAP}-].){_GAP}*+(?=[\w(\[])")
_REFERENCE_TYPES = {"bibr", "ref", "bib", "fn", "table-fn", "aff", "author-notes", "corresp"}
_REFERENCE_ID = re.compile(r"(?i)(?:b|bib|r|ref|cr|cit)\d")
_SUPERSCRIPT_CITATIONS = re.compile(rf"[\s\d,;–—−‐()\[\]{MARK}-]*")
_SUPERSCRIPT_NUMBERS = re.compile(r"\[\d[\d,– -]*\]|\d{1,3}(?:[,–-] ?\d{1,3})*")
_CLAUSE_END = re.compile(r"(?:[a-z]{3}|\)|et al)[.,;]$")
_POWER_BASE = re.compile(r"(?:[×·*]|\d\s?x)\s?10$|/\s?[cmµμ]?m$")
_NEW_SENTENCE = re.compile(r"\s*[A-Z][a-z]")
_SIZE = r"[\d.]+ ?[KMGkmg][Bb]"
_FILE_NOTE = re.compile(rf"\((?:{_SIZE} )?[A-Z][A-Z\d]{{1,4}}(?: {_SIZE})?\)\.?")  # (179 KB PDF)
_TRAILING_DOI = re.compile(r"(?:^ ?(?i:doi:? ?)?|(?<=\.) ?DOI: ?)(?:https?://[\w.]*doi\.org/)?10\.\d+/\S+ ?$")


def extract_paragraphs(root: Element) -> list[str]:
    """Return the paragraphs under `root`, which is modified in place.

    >>> extract_paragraphs(etree.XML("<p>We plated 10<sup>5</sup> cells<fn>Twice.</fn>.</p>"))
    ['We plated 10^5 cells.']
    """
    for element in reversed(list(root.iter())) if len(root) else ():  # children before their parent
        if handler := _get_handler(element.tag):
            handler(element)
    text = render_scripts(drop_citations(get_text(root)))
    if _GAP in text:
        text = _GAP_IN_WORD.sub(" ", text).replace(_GAP, "")
    parts = filter(None, text.split(_BREAK))
    return [_TRAILING_DOI.sub("", part) if "10." in part and "/" in part else part for part in parts]


def get_text(element: Element) -> str:
    """Return all text in `element`, without its tail."""
    if not len(element):
        return element.text or ""
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def _drop_element(element: Element) -> None:
    """A displayed formula often includes its sentence's period, so a capital after it starts a new one."""
    ends_sentence = element.tag == "disp-formula" and _NEW_SENTENCE.match(element.tail or "")
    _replace_content(element, _BREAK if ends_sentence else f" {MARK} ")


def _select_alternative(alternatives: Element) -> None:
    texts = (text for text in map(get_text, alternatives) if text.strip(f" \n\t{MARK}"))
    _replace_content(alternatives, next(texts, f" {MARK} "))


def _mark_word(element: Element) -> None:
    element.text, element.tail = _GAP + (element.text or ""), _GAP + (element.tail or "")


def _render_formula(formula: Element) -> None:
    text = render_tex(formula.text or "") if formula.tag == "tex-math" else render_mathml(formula)
    _replace_content(formula, f"{_GAP}{text}{_GAP}" if text else f" {MARK} ")
    # Older articles give MathML and TeX side by side, with no `<alternatives>` round them.
    other = formula.getnext()
    is_bare = text and _get_parent_tag(formula) == "inline-formula" and not (formula.tail or "").strip()
    if is_bare and other is not None and other.tag != formula.tag and other.tag.endswith("math"):
        _replace_content(other, "")


def _mark_paragraph(block: Element) -> None:
    block.text, block.tail = _BREAK + (block.text or ""), _BREAK + (block.tail or "")


def _attach_definition(definition: Element) -> None:
    """Keep a definition on the line of its term. An abbreviation's is a tooltip, and is dropped."""
    is_tooltip = _get_parent_tag(definition) == "abbrev"
    _replace_content(definition, "" if is_tooltip else " " + get_text(definition).lstrip(f" \t\n{_BREAK}"))


def _move_float(floating: Element) -> None:
    """Move a figure, table or box after the paragraph that it interrupts."""
    for note in floating.iterfind("caption/p") if floating.tag == "supplementary-material" else ():
        if _FILE_NOTE.fullmatch(get_text(note).strip(f" \t\n{_BREAK}")):
            _replace_content(note, "")
    if floating.tag == "media" and _get_parent_tag(floating) == "supplementary-material":
        _replace_content(floating, " ")  # "Click here for additional data file."
    elif (paragraph := next(floating.iterancestors("p"), None)) is not None:
        section = etree.Element("sec")
        section.text, section.tail = _BREAK + get_text(floating), _BREAK + (paragraph.tail or "")
        paragraph.tail = None
        paragraph.addnext(section)
        _replace_content(floating, " ")


def _mark_citation(link: Element) -> None:
    kind = link.get("ref-type")
    if kind in _REFERENCE_TYPES or (not kind and _REFERENCE_ID.match(link.get("rid", ""))):
        text = get_text(link).replace(SUP, "").replace(END, "") if len(link) else link.text or ""
        # Typesetters wrongly link the 6 of `5 × 10^6` to the sixth reference.
        if not link.tail and (parent := link.getparent()) is not None and _is_power(parent):
            return
        _replace_content(link, MARK if NUMBERED.fullmatch(text) else f"{OPEN}{text}{CLOSE}")


def _is_power(element: Element) -> bool:
    return (
        element.tag == "sup" and len(element) == 1 and bool(_POWER_BASE.search(_get_preceding_text(element)))
    )


def _mark_script(script: Element) -> None:
    """A superscript may be a citation: `<sup>MARK,4</sup>`, or `shown.<sup>12</sup>` without a link."""
    text = get_text(script)
    if script.tag != "sup":
        marked = f"{SUB}{text}{END}"
    elif MARK in text or OPEN in text:
        marked = MARK if _SUPERSCRIPT_CITATIONS.fullmatch(text) else text
    elif _SUPERSCRIPT_NUMBERS.fullmatch(text) and (
        text[0] == "[" or _CLAUSE_END.search(_get_preceding_text(script))
    ):
        marked = MARK
    else:
        marked = f"{SUP}{text}{END}"
    _replace_content(script, marked)


def _get_preceding_text(element: Element) -> str:
    previous, parent = element.getprevious(), element.getparent()
    before = previous.tail if previous is not None else parent.text if parent is not None else ""
    return (before or "")[-8:]


def _get_parent_tag(element: Element) -> str:
    parent = element.getparent()
    return "" if parent is None else parent.tag


def _replace_content(element: Element, text: str) -> None:
    if len(element):
        element.clear(keep_tail=True)  # type: ignore[call-arg]
    element.text = text


_HANDLERS: dict[Treatment, Callable[[Element], None]] = {
    Treatment.SCRIPT: _mark_script,
    Treatment.FORMULA: _render_formula,
    Treatment.ALTERNATIVES: _select_alternative,
    Treatment.LINK: _mark_citation,
    Treatment.WORD: _mark_word,
    Treatment.PARAGRAPH: _mark_paragraph,
    Treatment.DEFINITION: _attach_definition,
    Treatment.FLOAT: _move_float,
    Treatment.DROPPED: _drop_element,
    Treatment.SPACE: lambda element: _replace_content(element, " "),
    Treatment.HIDDEN: lambda element: _replace_content(element, ""),
}


@lru_cache(maxsize=1024)
def _get_handler(tag: str) -> Callable[[Element], None] | None:
    """Calling this for every element is faster than passing all the tags to `Element.iter`."""
    names = {str(tag), "{*}" + str(tag).rpartition("}")[2]}
    for treatment, handler in _HANDLERS.items():
        if not names.isdisjoint(TREATMENTS[treatment].split()):
            return handler
    return None
