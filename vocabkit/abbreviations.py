"""Detect the abbreviations that a text defines, read lists of abbreviations, and expand them.

>>> find_defined_abbreviations("Wilson disease (WD; OMIM 277900) and myotonic dystrophy (DM) are rare.")
{'WD': 'Wilson disease', 'DM': 'myotonic dystrophy'}
>>> load_clinical_abbreviations()["HTN"], len(load_clinical_abbreviations()["MS"]) > 1
(('hypertension',), True)
>>> Expander({"OR": "operating room", "CHF": "congestive heart failure"}).expand("CHF or pain in the OR")
'congestive heart failure or pain in the operating room'
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from types import MappingProxyType

from vocabkit.errors import VocabkitError
from vocabkit.io.paths import as_path
from vocabkit.io.tables import Column, Schema, read_table
from vocabkit.io.text import StrPath
from vocabkit.resources import RESOURCES

CLINICAL_ABBREVIATIONS = RESOURCES / "abbreviations" / "clinical.tsv"
MAX_ABBREVIATION_CHARACTERS = 60

_SCHEMA = Schema(
    [
        Column(
            "abbreviation",
            ["abbreviation/shorthand", "abbr", "acronym", "short", "short_form"],
            coalesce=True,
        ),
        Column("expansion", ["meaning", "definition", "long", "long_form", "sense"], coalesce=True),
    ]
)

_MAX_DEFINITION_CHARACTERS = 160
_BRACKETED = re.compile(rf"(?<=\s)[(\[]\s?([^()\[\]]{{2,{_MAX_DEFINITION_CHARACTERS}}})[)\]]")
_TRAILING_REMARK = re.compile(r"\s*[,;:]\s.*| or .*", re.S)  # as in (WD; OMIM 277900)
_SHORT_FORM = re.compile(r"(?=.{2,12}$)[^\W_][\w./&+-]*(?: [A-Z\d][\w-]*)?(?<![./&-])")
_CLAUSE_END = re.compile(r"[.;:?!]\s|[(\[]|\n\s*\n")
_INNER_BRACKETS = re.compile(r"\s[(\[][^()\[\]]*[)\]]")
_WORD = re.compile(r"[^\W_]+(?:['’]s\b)?")
_FUNCTION_WORDS = frozenset("a an and as at by for from in is of on or the to was were with".split())  # noqa: SIM905

# Not inside a word, a contraction or a dotted form; and not the start of a name such as CA-125.
_TOKEN_START = re.compile(r"(?<!\w)(?<!\w['’.])\S")
_TOKEN_END = re.compile(r"(?!\w|\.[^\W\d]|-\d|['’](?!s\b)\w)")
_WORD_BEFORE = re.compile(r"(\w+) $")
_WORD_AFTER = re.compile(r" (\w+)")


def find_defined_abbreviations(text: str) -> dict[str, str]:
    """Return the long form of each abbreviation that `text` defines, as `long form (LF)` or `LF (long form)`.

    This follows Schwartz and Hearst (2003), but among the long forms that contain the letters, it selects
    the one whose initials match best. The first definition wins. The run time is linear in `len(text)`.
    """
    long_forms: dict[str, str] = {}
    for match in _BRACKETED.finditer(text):
        prefix = text[max(match.start() - _MAX_DEFINITION_CHARACTERS, 0) : match.start()]
        prefix = " ".join(_CLAUSE_END.split(_INNER_BRACKETS.sub("", prefix).rstrip())[-1].split())
        content = " ".join(_TRAILING_REMARK.sub("", match[1]).split())
        previous_word = prefix.rpartition(" ")[2]
        if is_short_form(content):
            if long_form := find_long_form(content, prefix):
                long_forms.setdefault(content, long_form)
        elif is_short_form(previous_word) and find_long_form(previous_word, content) == content:
            long_forms.setdefault(previous_word, content)
    return long_forms


def is_short_form(text: str) -> bool:
    """Return whether `text` has the shape of an abbreviation: short, with capitals that a word lacks.

    >>> [is_short_form(text) for text in ("HNPCC", "vWD", "A-T", "Hb", "Gout", "gout", "P = 0.2", "1998")]
    [True, True, True, True, False, False, False, False]
    """
    has_capitals = any(map(str.isupper, text[1:])) or (text[:1].isupper() and len(text) < 4)
    is_numbered = text[:1].isupper() and text[-1:].isdigit()
    return bool((has_capitals or is_numbered) and _SHORT_FORM.fullmatch(text))


def find_long_form(short_form: str, text: str) -> str | None:
    """Return the suffix of `text` that `short_form` abbreviates, or None."""
    letters = "".join(filter(str.isalnum, re.sub(r"(?<=[A-Z])s$", "", short_form))).lower()
    max_word_count = min(len(letters) + 5, 2 * len(letters) + 1)
    matches = list(_WORD.finditer(text))[-max_word_count:]
    words = [match[0].lower() for match in matches]
    scores = {}
    for start in reversed(range(len(words))):
        score = None if words[start] in _FUNCTION_WORDS else _score_alignment(letters, words[start:])
        if score is not None:
            scores[start] = score
    if not scores:
        return None
    long_form = text[matches[max(scores, key=scores.__getitem__)].start() :].strip(" ,\"'“”")
    return long_form if len(long_form) > len(short_form) + 1 and short_form not in long_form.split() else None


def _score_alignment(letters: str, words: Sequence[str]) -> float | None:
    """Return the number of initials that `letters` match, minus a cost for skipped words, or None."""
    # Initials in another order, as in myotonic dystrophy (DM), score less than any good alignment.
    permuted_score = 0.85 if sorted(letters) == sorted(word[0] for word in words) else None
    if words[0][0] != letters[0]:
        return permuted_score
    scores = {0: 0.0}  # the best score for each number of aligned letters
    for index, word in enumerate(words):
        skip_cost = 0.15 if word in _FUNCTION_WORDS else 1.1
        next_scores = {count: score - skip_cost for count, score in scores.items()} if index else {}
        for count, score in scores.items():
            offset, gain = 0, float(letters[count : count + 1] == word[0])
            for next_count, letter in enumerate(letters[count:], count + 1):
                offset = word.find(letter, offset) + 1
                if not offset:
                    break
                next_scores[next_count] = max(next_scores.get(next_count, -len(words)), score + gain)
        scores = next_scores
    score = scores.get(len(letters), 0.0)
    return score if score > 0.5 else permuted_score


def read_abbreviations(path: StrPath, *, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Read a table of abbreviations.

    Args:
        path: A table with the columns `abbreviation` and `expansion`. Several senses of an abbreviation are
            in separate rows, or separated by semicolons.
        encoding: The file's encoding if it is not UTF-8. None detects it.

    Returns:
        The senses of each abbreviation.

    Raises:
        VocabkitError: The table is empty, or a row lacks a value or has an overlong abbreviation.
    """
    senses: dict[str, dict[str, str]] = {}
    with read_table(as_path(path), _SCHEMA, encoding=encoding) as table:
        for row in table:
            short_form = " ".join(row.get_text("abbreviation").split())
            long_forms = " ".join(row.get_text("expansion").split())
            if not short_form or not long_forms:
                raise VocabkitError(f"{row.location}: needs both an abbreviation and an expansion")
            if len(short_form) > MAX_ABBREVIATION_CHARACTERS:
                raise VocabkitError(
                    f"{row.location}: abbreviation of over {MAX_ABBREVIATION_CHARACTERS} characters"
                )
            for sense in filter(None, map(str.strip, long_forms.split(";"))):
                senses.setdefault(short_form, {}).setdefault(sense.lower(), sense)
    if not senses:
        raise VocabkitError(f"{path}: contains no abbreviations")
    return {short_form: tuple(unique_senses.values()) for short_form, unique_senses in senses.items()}


@cache
def load_clinical_abbreviations() -> Mapping[str, tuple[str, ...]]:
    """Return the senses of each built-in abbreviation. The keys are case-sensitive."""
    return MappingProxyType(read_abbreviations(CLINICAL_ABBREVIATIONS))


def filter_unambiguous(senses: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the long form of each abbreviation that has exactly one sense."""
    return {short_form: long_forms[0] for short_form, long_forms in senses.items() if len(long_forms) == 1}


class Expander:
    """Replace abbreviations by their `expansions`, where they match whole tokens in the same letter case."""

    def __init__(self, expansions: Mapping[str, str]) -> None:
        self.expansions = expansions
        self._lengths = sorted({len(short_form) for short_form in expansions}, reverse=True)

    def expand(self, text: str) -> str:
        """Return `text` with each abbreviation replaced. The longest match wins."""
        parts, offset = [], 0
        for match in _TOKEN_START.finditer(text):
            start = match.start()
            if start >= offset and (short_form := self._match_abbreviation(text, start)):
                parts += [text[offset:start], self.expansions[short_form]]
                offset = start + len(short_form)
        return "".join(parts) + text[offset:]

    def _match_abbreviation(self, text: str, start: int) -> str | None:
        for length in self._lengths:
            end = start + length
            token = text[start:end]
            if token in self.expansions and end <= len(text) and _TOKEN_END.match(text, end):
                return None if token.isupper() and self._has_uppercase_context(text, start, end) else token
        return None

    def _has_uppercase_context(self, text: str, start: int, end: int) -> bool:
        """In `PAIN OR FEVER`, upper case does not indicate an abbreviation."""
        neighbors = (_WORD_BEFORE.search(text, max(start - 30, 0), start), _WORD_AFTER.match(text, end))
        words = [match[1] for match in neighbors if match and match[1].isalpha()]
        return all(word.isupper() for word in words) and any(word not in self.expansions for word in words)
