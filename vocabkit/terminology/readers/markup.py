"""Remove HTML, SNOMED CT markup and semantic tags from publishers' names and definitions."""

import html
import re
from collections.abc import Collection

_ATTRIBUTES = r"(?:\s++[\w:-]++\s*+=[^<>]*+)?\s*+/?"
_BLOCK_TAG = re.compile(rf"</?(?:br|dd|div|dl|dt|h[1-6]|hr|li|ol|p|table|td|th|tr|ul){_ATTRIBUTES}>", re.I)
_INLINE_TAG = re.compile(rf"</?(?:a|b|em|font|i|small|span|strong|sub|sup|u){_ATTRIBUTES}>", re.I)
_EXPONENT_TAG = re.compile(r"(?<=\d)<sup>(?=[-+−]?\d)", re.I)
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")
_SNOMED_SUBSCRIPT = re.compile(r">([\w+,-]{1,10})<")
_SNOMED_SUPERSCRIPT = re.compile(r"\^([\w+-]{1,10})\^")
# The semantic tags that end the fully specified names of SNOMED CT.
_TAG_LIST = """
    administration method, assessment scale, attribute, basic dose form, body structure, cell, cell structure,
    clinical drug, core metadata concept, disorder, disposition, dose form, environment,
    environment / location, ethnic group, event, finding, foundation metadata concept, geographic location,
    inactive concept, intended site, life style, link assertion, linkage concept, medicinal product,
    medicinal product form, metadata, morphologic abnormality, namespace concept, navigational concept,
    observable entity, occupation, organism, owl metadata concept, person, physical force, physical object,
    procedure, product, product name, qualifier value, racial group, real clinical drug,
    real medicinal product, record artifact, regime/therapy, release characteristic, religion/philosophy,
    role, situation, social concept, special concept, specimen, staging scale, state of matter, substance,
    supplier, transformation, tumor staging, unit of presentation
"""
_KNOWN_TAGS = frozenset(map(str.strip, _TAG_LIST.split(",")))


def strip_html_tags(text: str) -> str:
    """Remove HTML tags. An HTML parser would also remove the `<b>` of the allele `H2<b>`.

    >>> strip_html_tags("B<sub>12</sub> < 10<sup>3</sup>"), strip_html_tags("H2<b>")
    ('B12 < 10^3', 'H2<b>')
    """
    if "</" in text:
        text = _INLINE_TAG.sub("", _EXPONENT_TAG.sub("^", text))
    return _BLOCK_TAG.sub(" ", text) if "<" in text else text


def strip_html(text: str) -> str:
    """Remove HTML tags, and decode the character references that end in a semicolon."""
    text = strip_html_tags(text)
    return _CHARACTER_REFERENCE.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text


def strip_snomed_markup(text: str) -> str:
    """Apply `strip_html`, and remove SNOMED CT's subscript and superscript delimiters.

    >>> strip_snomed_markup("^57^Co B>12<")
    '57Co B12'
    """
    if "^" in text:
        text = _SNOMED_SUPERSCRIPT.sub(r"<sup>\1</sup>", text)
    text = strip_html(text)
    return _SNOMED_SUBSCRIPT.sub(r"\1", text) if "<" in text else text


def split_semantic_tag(
    name: str, *, is_fully_specified: bool = False, extra_tags: Collection[str] = ()
) -> tuple[str, str]:
    """Return `name` without its tag, and the tag or an empty string.

    With `is_fully_specified`, any parenthesized suffix after whitespace is a tag, since extensions and
    translations define their own. Otherwise it must be a known tag or one of `extra_tags`.

    >>> split_semantic_tag("Gout  (disorder)"), split_semantic_tag("Gout (acute)")
    (('Gout', 'disorder'), ('Gout (acute)', ''))
    """
    stem, _, suffix = name.rstrip().rpartition("(")
    if stem.strip() and suffix.endswith(")") and ")" not in (tag := suffix[:-1].strip()):
        is_known = tag.lower() in _KNOWN_TAGS or tag in extra_tags
        if is_known or (is_fully_specified and stem[-1].isspace()):
            return stem.rstrip(), tag
    return name, ""


def is_snomed_source(source: str) -> bool:
    """Return whether `source` is an edition of SNOMED CT, such as `SNOMED-CT`, `SNOMEDCT_US` or `SCTSPA`."""
    return source.upper().startswith(("SNOMED", "SCT"))
