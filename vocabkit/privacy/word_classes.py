"""Classify a word without a corpus: by the lists of terms, English and names, or as an identifier."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Literal

from vocabkit.morphology.glossing import Glosser
from vocabkit.morphology.lexicon import DRUG, load_lexicon
from vocabkit.morphology.word_formation import (
    load_base_words,
    load_common_english,
    load_common_names,
    load_simple_terms,
    read_lines,
    read_words,
)
from vocabkit.resources import RESOURCES

WordClass = Literal["term", "ordinary", "derived", "name", "unknown"]

_DIRECTORY = RESOURCES / "privacy"
_PREFIXES = ("", "re", "un", "non", "pre", "post", "de", "dis", "mis", "over", "under", "inter", "sub")
# Not -er, -man or -son, which form surnames.
_SUFFIXES = (
    *("", "s", "es", "ies", "ed", "ied", "ing", "ings", "ly", "ally", "ily", "al", "ic", "ical", "ous"),
    *("ive", "ity", "ities", "ness", "ment", "ments", "able", "ion", "ions", "ation", "ations", "ated"),
    *("ized", "ised", "ization", "ist"),
)
_MIN_STEM_LENGTH = 4
_load_builtin_lexicon = cache(load_lexicon)

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?|sept?(?:ember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_ORDINAL = r"\d(?:st|nd|rd|th)?"
# Gene names have up to three consecutive digits (cd133), and up to two such groups (slc25a13).
_CODE = re.compile(
    rf"\d{{4}}|(?:\d\D*){{5}}|\d\D+\d+\D+\d|{_ORDINAL}(?:{_MONTHS}|may)|^(?:{_MONTHS}|may)\d\d"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_SMALL_NUMBER = re.compile(r"\d{1,2}|\d\.\d|0\.\d{1,3}")
_DATE = re.compile(rf"\b(?:{_MONTHS})\b|\bmay\W*\d|\d\w*\W*(?:of )?may\b(?! \w)", re.IGNORECASE)
_WRITTEN_DATE = re.compile(
    rf"\b(?:(?:{_MONTHS}|may)\.? \d{{1,4}}\w*|\d?{_ORDINAL} (?:of )?(?:{_MONTHS}|may(?! [a-z]))\b)"
    r"(?:,? \d{4})?",
    re.IGNORECASE,
)
_STREET = re.compile(
    r"\b\d{1,6}\w?,? (?:[a-z'-]{2,20} ){1,2}(?:st|dr|way|close|place|pl|ct|circle|parkway|row|walk)\b",
    re.IGNORECASE,
)
_SPACED_NUMBER = re.compile(r"\b\d{2,5}\)?(?: \d{2,5}\b){2,8}|\b\d{3}\)? \d{3,4}\b")
_IDENTIFIER_PREFILTER = re.compile(r"[\d@/]|\.\w")
_WEB_ADDRESS = re.compile(r"\w@\w|://|\bwww\.|\.(?:com|org|net|edu|gov)\b", re.IGNORECASE)
_JOINED_NUMBERS = re.compile(r"[^\W\d][-/.]\d+[-/.]\d{3}|\d[-/.:]\d+[-/.:]\d|\d{3}[-/. ]\d{3}|\d{4}")


@cache
def load_cues() -> dict[str, frozenset[str]]:
    """Return the words of each kind in `resources/privacy/cues.txt`."""
    words_by_kind: dict[str, list[str]] = defaultdict(list)
    for kind, *words in map(str.split, read_lines(_DIRECTORY / "cues.txt")):
        words_by_kind[kind] += words
    return {kind: frozenset(words) for kind, words in words_by_kind.items()}


@cache
def load_terms() -> frozenset[str]:
    """Return eponyms, brands, abbreviations and drugs: capitalized words that identify nobody."""
    drugs = {entry.example.lower() for entry in _load_builtin_lexicon().entries if entry.classes == DRUG}
    return frozenset(read_words(_DIRECTORY / "terms.txt")) | drugs


@cache
def load_names() -> frozenset[str]:
    """Return common names of people, places, months and days."""
    return load_common_names().union(read_words(_DIRECTORY / "names.txt"))


@cache
def load_medical_words() -> frozenset[str]:
    """Return the listed medical words that are neither names nor common English."""
    examples = {word for entry in _load_builtin_lexicon().entries for word in entry.example.lower().split()}
    return (
        load_simple_terms().union(load_base_words(), examples).difference(load_names(), load_common_english())
    )


def is_listed(word: str) -> bool:
    """Return whether the lower-case `word` is a listed term or ordinary word."""
    return word in load_terms() or word in _load_ordinary_words()


def classify_word(word: str) -> WordClass:
    """Classify a lower-case word. A `derived` word consists of known parts, as a name may by accident.

    >>> [classify_word(word) for word in ("crohn", "table", "hepatosplenomegaly", "smith", "nephropoulos")]
    ['term', 'ordinary', 'derived', 'name', 'unknown']
    """
    forms = (word, word.removesuffix("s"))
    if not load_terms().isdisjoint(forms):
        return "term"
    if word in load_names():
        return "name"
    if not _load_ordinary_words().isdisjoint(forms):
        return "ordinary"
    return "derived" if any(map(is_listed, _generate_stems(word))) or _has_reliable_gloss(word) else "unknown"


def resembles_name(word: str) -> bool:
    """Return whether a word is `derived` only by an English suffix or a drug stem, as many surnames are.

    >>> [resembles_name(word) for word in ("manning", "nontender", "hepatosplenomegaly")]
    [True, False, False]
    """
    if _has_reliable_gloss(word):
        explanation = _get_glosser().explain(word)
        return explanation is not None and explanation.is_drug
    return any(map(is_listed, _generate_stems(word, prefixes=("",))))


@cache
def _load_ordinary_words() -> frozenset[str]:
    entries = _load_builtin_lexicon().entries
    meaning_words = {word for entry in entries for word in entry.meaning.replace(",", "").split()}
    words = {
        *load_common_english(),
        *read_words(_DIRECTORY / "ordinary.txt"),
        *load_cues()["function"],
        *filter(str.islower, meaning_words),
    }
    return load_medical_words() | (words - load_names())


@cache
def _get_glosser() -> Glosser:
    return Glosser(_load_builtin_lexicon())


def _generate_stems(word: str, prefixes: tuple[str, ...] = _PREFIXES) -> Iterator[str]:
    """Yield the words from which `word` could be derived by an English prefix and suffix."""
    for prefix in filter(word.startswith, prefixes):
        remainder = word.removeprefix(prefix)
        for suffix in filter(remainder.endswith, _SUFFIXES):
            stem = remainder.removesuffix(suffix)
            if len(stem) < _MIN_STEM_LENGTH:
                continue
            yield stem
            if suffix.startswith(("a", "e", "i", "o")):
                yield from (f"{stem}e", f"{stem}y")
                if stem[-1] == stem[-2]:
                    yield stem[:-1]


def _has_reliable_gloss(word: str) -> bool:
    """Return whether the morphemes of `word` are unlikely to match by accident.

    An unlisted stem before a suffix does (`Jonaitis`), as does a drug stem that is short or not final.
    """
    explanation = _get_glosser().explain(word)
    if explanation is None or len(word) < 7:
        return False
    if not explanation.is_drug:
        stems = (word[part.start : part.end] for part in explanation.parts if part.kind == "stem")
        return all(is_listed(stem) or is_listed(f"{stem}e") for stem in stems)
    last = explanation.parts[-1]
    return last.kind == "drug stem" and last.end - last.start > 4


def is_code(word: str) -> bool:
    """Return whether the lower-case `word` is a record number or a date.

    >>> [is_code(word) for word in ("zk4471", "14mar61", "a1b2c3", "tp53", "cyp3a4")]
    [True, True, True, False, False]
    """
    return not word.isalpha() and bool(_CODE.search(word))


def is_identifier(chunk: str) -> bool:
    """Return whether the whitespace-delimited `chunk` is a date, a long number, a URL or an email address.

    >>> [is_identifier(chunk) for chunk in ("3/14/19", "555-014", "jo@ward.org", "il-6", "0.05")]
    [True, True, True, False, False]
    """
    return not chunk.isalpha() and bool(_JOINED_NUMBERS.search(chunk) or _WEB_ADDRESS.search(chunk))


def split_at_identifiers(text: str) -> list[str]:
    """Return the parts of `text` between identifiers, so that no phrase contains part of one.

    >>> split_at_identifiers("On March 14, 2019 or 3/14/19 at noon")
    ['On ', ' or ', ' at noon']
    """
    if not _IDENTIFIER_PREFILTER.search(text):
        return [text]
    chunks = _SPACED_NUMBER.sub("\0", _WRITTEN_DATE.sub("\0", text)).split(" ")
    masked_text = " ".join("\0" if is_identifier(chunk) else chunk for chunk in chunks)
    return _STREET.sub("\0", masked_text).split("\0")


def contains_identifier(phrase: str) -> bool:
    """Return whether `phrase` contains more than one small number, part of a date, or a web address.

    >>> [contains_identifier(phrase) for phrase in ("p < 0.001", "on 3 march", "in 2019", "3/14")]
    [False, True, True, True]
    """
    numbers = _NUMBER.findall(phrase)
    is_small = len(numbers) < 2 and all(map(_SMALL_NUMBER.fullmatch, numbers))
    return not is_small or bool(_DATE.search(phrase) or _WEB_ADDRESS.search(phrase))
