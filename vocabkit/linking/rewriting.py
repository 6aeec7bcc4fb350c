"""Rewrite a mention: expand abbreviations, split a coordination, gloss a word, or correct the spelling."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from vocabkit.abbreviations import (
    Expander,
    filter_unambiguous,
    find_defined_abbreviations,
    find_long_form,
    is_short_form,
    load_clinical_abbreviations,
    read_abbreviations,
)
from vocabkit.linking.attributes import compare_attributes, extract_attributes
from vocabkit.linking.names import RaggedArray
from vocabkit.linking.normalization import (
    fold_case,
    get_initials,
    is_acronym,
    is_common_word,
    split_words,
    stem_word,
)
from vocabkit.morphology.glossing import Glosser
from vocabkit.resources import RESOURCES

BRITISH_ABBREVIATIONS = RESOURCES / "linking" / "british_abbreviations.tsv"

_PARENTHETICAL = re.compile(r"\s*\(\s*([^();,]*[^();,\s])[^()]*\)")
_PARENTHESIS_START = re.compile(r" \(([^(),; ]{1,12})(?=[),; ])")
_REPEATED_WORD = re.compile(r"\b(\w{4,}) \1\b")
_CONJUNCTION = re.compile(r",? (?:and ?/ ?or|and|or|&) |(?<=[a-z]{3}) ?/ ?(?=[a-z]{3})", re.IGNORECASE)
_SIDE_ABBREVIATION = re.compile(r"(?<!\S)(?<!\d )\(?([lr])t?\)?\.?(?![^\s,])", re.IGNORECASE)
_MAX_PARENTHESES_PER_ABBREVIATION = 5
_MAX_CONJUNCTS = 5
_MAX_LONG_FORM_CANDIDATES = 300  # distinct mentions of a document

_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+(?:['’]s)?(?!\w)")
_APOSTROPHE = re.compile("['’]")
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH = 5, 40
_MIN_LENGTH_FOR_TWO_EDITS = 9
_MIN_GLOSS_CONFIDENCE = 0.8  # for a word's morphemes to show that it is a real term
_NAMES_PER_CHUNK = 2**16
_MAX_CACHED_WORDS = 2**16
_BRITISH_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[ao]e(?=.)", "e"),
        (r"(?<=\w\w)our", "or"),
        (r"(?<=[tb])re(?=s?$)", "er"),
        (r"leuc", "leuk"),
        (r"sulph", "sulf"),
        (r"(?<=\w{3}[iy])s(?=e[dr]?$|ing$|ation)", "z"),
    )
]


class Expansion(NamedTuple):
    """A mention with its abbreviations expanded.

    Attributes:
        senses: `text` with the built-in abbreviations expanded. An ambiguous abbreviation gives several.
        text: The mention, with only the abbreviations that its document defines expanded.
    """

    senses: tuple[str, ...]
    text: str

    @property
    def has_senses(self) -> bool:
        """Whether `senses` differs from `text`."""
        return self.senses != (self.text,)


class DocumentContext:
    """The abbreviations that a document defines, in its text or through its mentions of one type."""

    def __init__(self, document: str, mentions: Iterable[str]) -> None:
        self.document = document
        self._long_forms = find_defined_abbreviations(document) if document else {}
        texts = list(dict.fromkeys(" ".join(mention.split()) for mention in mentions)) if document else []
        candidates = [text for text in texts[:_MAX_LONG_FORM_CANDIDATES] if not is_short_form(text)]
        candidates = sorted(candidates, key=len)[::-1]
        for short_form in filter(is_short_form, texts):
            if long_form := self._find_long_mention(short_form, candidates):
                self._long_forms[short_form] = long_form
        for short_form, long_form in list(self._long_forms.items()):
            inflected_form = short_form[:-1] if short_form.endswith("s") else f"{short_form}s"
            self._long_forms.setdefault(inflected_form, long_form)
        self._expander = Expander(self._long_forms)

    @cached_property
    def stems(self) -> frozenset[str]:
        """The stems of the document's words."""
        return frozenset(map(stem_word, split_words(self.document)))

    def expand_mention(self, mention: str) -> Expansion:
        """Expand abbreviations. The document's definitions take precedence over the built-in list.

        >>> DocumentContext("Marsh fever (MF) is rare.", ["MF"]).expand_mention("mild MF").senses
        ('mild Marsh fever',)
        """
        text = original = " ".join(mention.split())
        if self._long_forms:
            bare = _PARENTHETICAL.sub(lambda match: "" if match[1] in self._long_forms else match[0], text)
            text = bare or text
            text = self._long_forms.get(text) or self._expander.expand(text)
            # A long form may itself contain a short form.
            text = _REPEATED_WORD.sub(r"\1", self._expander.expand(text))
        if text != original:
            return Expansion((text,), text)
        senses = _get_clinical_senses(text) or (_expand_sides(_load_clinical_expander().expand(text)),)
        return Expansion(senses, text)

    @cached_property
    def _parenthesis_offsets(self) -> dict[str, list[int]]:
        """For each token that opens a parenthesis, the offsets at which the text before it ends."""
        offsets = defaultdict(list)
        for match in _PARENTHESIS_START.finditer(self.document):
            offsets[match[1]].append(match.start())
        return offsets

    def _find_long_mention(self, short_form: str, mentions: Sequence[str]) -> str | None:
        """Return the mention that `short_form` abbreviates. A span is more reliable than the letters."""
        letters = set(filter(str.isalpha, short_form.lower()))
        offsets = self._parenthesis_offsets.get(short_form.partition(" ")[0], [])
        offsets = offsets[:_MAX_PARENTHESES_PER_ABBREVIATION]
        for text in mentions:
            if not letters.issubset(text.lower()):
                continue
            precedes_short_form = any(self.document.endswith(text, 0, offset) for offset in offsets)
            if precedes_short_form and short_form[0].lower() in get_initials(text):
                return max(text, self._long_forms.get(short_form, ""), key=len)
        if short_form in self._long_forms:
            return None
        long_forms = [
            text
            for text in mentions
            if text[0].lower() in letters and find_long_form(short_form, text) == text
        ]
        return max(long_forms, key=lambda text: len(letters.intersection(get_initials(text))), default=None)


def generate_splits(text: str) -> Iterator[tuple[str, ...]]:
    """Yield each way to split a coordination into mentions, which may share its first or last words.

    >>> list(generate_splits("breast and ovarian cancer"))
    [('breast cancer', 'ovarian cancer'), ('breast', 'ovarian cancer')]
    >>> next(generate_splits("cancer of the breast or ovary"))
    ('cancer of the breast', 'cancer of the ovary')
    """
    segments = _CONJUNCTION.split(text)
    conjuncts = [part.split() for segment in segments for part in segment.split(", ") if part.strip()]
    if len(segments) < 2 or not 2 <= len(conjuncts) <= _MAX_CONJUNCTS:
        return
    first, *middle, last = conjuncts
    prefix, suffix = first[:-1], last[1:]
    affixes = [([], suffix), (prefix, suffix), (prefix, []), ([], suffix[-1:])]
    splits = []
    for shared_prefix, shared_suffix in [*filter(any, affixes), ([], [])]:
        middle_parts = [shared_prefix + words + shared_suffix for words in middle]
        splits.append(tuple(map(" ".join, [first + shared_suffix, *middle_parts, shared_prefix + last])))
    yield from dict.fromkeys(splits)


@lru_cache(2**14)
def get_glosses(text: str) -> tuple[str, ...]:
    """Return the gloss of a one-word mention, if any. A drug has none, since its gloss is only its class.

    >>> get_glosses("Nephropathy")
    ('kidney disease',)
    """
    explanation = load_glosser().explain(text.lower()) if text.isalpha() else None
    return explanation.glosses[:1] if explanation and not explanation.is_drug else ()


@cache
def load_glosser() -> Glosser:
    """Return the shared `Glosser` of the built-in lexicon."""
    return Glosser()


def _get_clinical_senses(text: str) -> tuple[str, ...]:
    senses = _load_senses()
    if text in senses or is_common_word(text):
        return senses.get(text, ())
    return senses.get(text.upper()) or senses.get(text.removesuffix("s").upper(), ())


def _expand_sides(text: str) -> str:
    """Expand `L`, `R`, `lt` and `rt` where `extract_attributes` reads them as a side."""
    if " " not in text or not _SIDE_ABBREVIATION.search(text):
        return text
    if ("side", "") not in extract_attributes(text).values:
        return text
    return _SIDE_ABBREVIATION.sub(lambda match: "left" if match[1] in "lL" else "right", text)


@cache
def _load_senses() -> dict[str, tuple[str, ...]]:
    """The British list is separate, because the bytes of the clinical list identify stored runs."""
    return {**read_abbreviations(BRITISH_ABBREVIATIONS, encoding="utf-8"), **load_clinical_abbreviations()}


@cache
def _load_clinical_expander() -> Expander:
    return Expander(filter_unambiguous(_load_senses()))


class SpellingCorrector:
    """Replaces a word that is neither in the terminology nor a real word by its one nearest word."""

    def __init__(self, name_texts: RaggedArray) -> None:
        self._name_texts = name_texts
        self._corrections: dict[str, str | None] = {}

    def correct_text(self, text: str) -> str:
        """Return `text` with each misspelled word replaced. Other words keep their case."""
        if len(self._corrections) > _MAX_CACHED_WORDS:
            self._corrections.clear()
        return _WORD.sub(lambda match: self._correct_word(match[0]), text)

    def _correct_word(self, word: str) -> str:
        if not _MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH or is_acronym(word):
            return word
        folded = fold_case(word).replace("’", "'")
        if folded not in self._corrections:
            self._corrections[folded] = self._find_correction(folded)
        return self._corrections[folded] or word

    def _find_correction(self, surface_form: str) -> str | None:
        word = _APOSTROPHE.sub("", surface_form)
        if surface_form in self._vocabulary or surface_form.removesuffix("'s") in self._vocabulary:
            return None
        if variant := self._words_by_american_spelling.get(_to_american_spelling(word)):
            return variant
        if surface_form in _load_dictionary() or word.removesuffix("s") in self._vocabulary:
            return None
        explanation = load_glosser().explain(word)
        if explanation and not explanation.is_drug and explanation.confidence >= _MIN_GLOSS_CONFIDENCE:
            # Only a wrongly doubled letter is corrected: `peroneal` is not `perineal`.
            return self._words_by_single_letters.get(_collapse_double_letters(word))
        choices = self._words_by_initial.get(word[:1], {})
        neighbors = process.extract(word, choices, scorer=OSA.distance, score_cutoff=2, limit=None)
        is_drug = bool(explanation and explanation.is_drug)
        distances = {
            correction: distance
            for letters, distance, correction in neighbors
            if _is_plausible_typo(word, letters, int(distance), is_drug)
        }
        nearest = sorted(key for key in distances if distances[key] == min(distances.values()))
        if len({stem_word(split_words(correction)[0]) for correction in nearest}) != 1:
            return None
        comparison = compare_attributes(extract_attributes(word), extract_attributes(nearest[0]))
        return None if comparison.has_conflict or comparison.has_other_number else nearest[0]

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        texts, tokens = self._name_texts, set[bytes]()
        for first_row in range(0, len(texts), _NAMES_PER_CHUNK):
            tokens.update(texts.join_rows(first_row, first_row + _NAMES_PER_CHUNK).lower().split())
        folded = fold_case(b" ".join(tokens).decode()).replace("’", "'")
        words = set(_WORD.findall(folded))
        return frozenset(words | {word.removesuffix("'s") for word in words})

    @cached_property
    def _words_by_initial(self) -> dict[str, dict[str, str]]:
        """For each first letter, the words that begin with it, mapped to their letters."""
        groups: dict[str, dict[str, str]] = defaultdict(dict)
        for word in self._vocabulary:
            if len(word) >= _MIN_WORD_LENGTH:
                groups[word[0]][word] = _APOSTROPHE.sub("", word)
        return groups

    @cached_property
    def _words_by_american_spelling(self) -> dict[str, str]:
        return {_to_american_spelling(word): word for word in sorted(self._vocabulary, reverse=True)}

    @cached_property
    def _words_by_single_letters(self) -> dict[str, str]:
        return {_collapse_double_letters(word): word for word in sorted(self._vocabulary)}


def _is_plausible_typo(word: str, correction: str, distance: int, is_drug: bool) -> bool:
    """A replaced consonant often makes another term (`enostosis`, `exostosis`), so it is not a typo.

    Drug names differ in few letters, so a word with a drug's stem may not gain or lose a consonant either.
    """
    same_consonants = _get_consonants(word) == _get_consonants(correction)
    is_anagram = sorted(word) == sorted(correction)
    if is_drug:
        return distance <= 1 and (same_consonants or is_anagram)
    if distance <= 1:
        return same_consonants or is_anagram or len(word) != len(correction)
    return is_anagram or (same_consonants and len(word) >= _MIN_LENGTH_FOR_TWO_EDITS)


def _get_consonants(word: str) -> str:
    """Return the consonants of `word`, with one letter for those that may sound alike."""
    return re.sub("[aeiouyh]", "", _collapse_double_letters(re.sub("[ksz]", "c", word)))


def _collapse_double_letters(word: str) -> str:
    return re.sub(r"(.)\1", r"\1", word)


def _to_american_spelling(word: str) -> str:
    for pattern, replacement in _BRITISH_SPELLINGS:
        word = pattern.sub(replacement, word)
    return word


@cache
def _load_dictionary() -> SpellChecker:
    return SpellChecker(language="en")
