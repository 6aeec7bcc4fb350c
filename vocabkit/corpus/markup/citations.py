"""Remove citations from running text, with the brackets and commas around them.

A reader replaces a numbered citation with `MARK`, and puts `OPEN` and `CLOSE` around an author-year one:

    recurs [MARK,MARK].                      recurs.
    recurs (SF-36; OPEN Li, 2020 CLOSE).     recurs (SF-36).
    as OPEN Li (2020) CLOSE found            as Li (2020) found     (it is the subject)
"""

import re

# Noncharacters, which Unicode reserves for internal use.
MARK, OPEN, CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"

NUMBERED = re.compile(
    r"[\W_]*+(?:(?:refs?\W*+)?S?\d{1,3}+[a-z]?(?:[\W_]++|\Z))*+|\W*[a-z]\W*|\[.*\]", re.I | re.S
)

_MARKER_RUN = re.compile(rf"{MARK}(?:[ ,;–—−‐‑-]{{0,4}}{MARK})++")
_SPACES = "\n\t\r\xa0\u2002\u2003\u2005\u2009\u200a\u202f"
_DOUBLE_SPACE = re.compile("   *")
_BRACKETED = re.compile(rf"[(\[]([^()\[\]{MARK}{OPEN}]{{0,400}}+[{MARK}{OPEN}][^()\[\]]{{0,2000}}+)[)\]]")
_PUNCTUATION = re.compile(r"[,;:?!)\]]|\.(?!\d)")
_AUTHOR_YEAR_CITATION = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*+){CLOSE}")
_NAME = r"(?:(?:[A-ZÀ-Þ][\w'’.-]{0,30}+|et|al\.?|and|&|van|von|de[nr]?),? )"
_AUTHORS_BEFORE_YEAR = re.compile(rf"(?<![^ ]){_NAME}{{1,10}}+(?={OPEN}\d{{4}})")
_FILLER = re.compile(
    r"(?:[\W\d]|\b(?:see|also|e\.?g|i\.e|cf|refs?|references?|and|or|but|for|an?|recent|reviews?|reviewed"
    r"|in|by|examples?|instance|pp?|(?<=\d)[a-z])\b)*+",
    re.IGNORECASE,
)


def drop_citations(text: str) -> str:
    """Return `text` without its marked citations, and with single spaces."""
    for space in _SPACES:  # several times as fast as splitting into words
        text = text.replace(space, " ")
    if "  " in text:
        text = _DOUBLE_SPACE.sub(" ", text)
    if OPEN in text:
        text = _AUTHOR_YEAR_CITATION.sub(_balance_brackets, text)
    elif MARK not in text:
        return text
    text = _MARKER_RUN.sub(MARK, text).replace(f"[{MARK}]", MARK).replace(f"({MARK})", MARK)
    text = _BRACKETED.sub(_remove_bracketed_citations, text).replace(OPEN, "").replace(CLOSE, "")
    return _remove_markers(_MARKER_RUN.sub(MARK, text))


def _balance_brackets(citation: re.Match[str]) -> str:
    """Move parentheses out of a citation. Publishers often put only one of a pair inside the link."""
    inner = citation[1].strip()
    before = "(" if inner.startswith("(") else ""
    after = ")" if inner.endswith(")") and "(" not in inner[1:] else ""
    return f"{before}{OPEN}{inner.removeprefix(before).removesuffix(after)}{CLOSE}{after}"


def _remove_bracketed_citations(group: re.Match[str]) -> str:
    inner = _AUTHOR_YEAR_CITATION.sub(MARK, _AUTHORS_BEFORE_YEAR.sub("", group[1]))
    if MARK not in inner:
        return group[0]
    parts = (part.strip() for part in inner.split(";") if MARK not in part or not _is_filler(part))
    remaining = "; ".join(part.strip(f" ,:{MARK}") for part in parts)
    return f"{group[0][0]}{remaining}{group[0][-1]}" if remaining else MARK


def _is_filler(part: str) -> bool:
    """Return whether `part` has only citations, `see`, `e.g.` or page numbers. `45% MARK` is content."""
    return bool(_FILLER.fullmatch(part)) and not re.search(r"\d", part.partition(MARK)[0])


def _remove_markers(text: str) -> str:
    """Remove each `MARK` without joining words, leaving a space before punctuation, or doubling it."""
    first, *rest = text.split(MARK)
    remaining = [first]
    for piece in rest:
        before, after = remaining[-1].rstrip(" "), piece.lstrip(" ")
        if _PUNCTUATION.match(after):
            is_doubled = before.endswith(after[0]) and after[0] not in ")]"  # `et al. MARK.`
            remaining[-1], piece = (before, after[1:]) if is_doubled else (before.rstrip(",;"), after)
        elif before.endswith(("(", "[")):
            piece = after
        elif before != remaining[-1] or after != piece or after[:1].isalnum() or after[:1] in "([":
            remaining[-1], piece = before, " " + after
        remaining.append(piece)
    return "".join(remaining)
