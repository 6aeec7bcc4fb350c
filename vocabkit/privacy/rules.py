"""The rules that admit a word with enough sources to the allowlist, by its class and its usage.

The cues that mark a word in a sentence as a name or as a term are listed in `cues.txt`.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from vocabkit.corpus.provenance import SourcedDocument
from vocabkit.privacy.word_classes import (
    classify_word,
    is_listed,
    load_cues,
    load_medical_words,
    load_names,
    load_terms,
    resembles_name,
)

WORD = re.compile(r"[^\W_]+")
TOKEN = re.compile(r"[^\W_]+|\S")

_MAX_NAME_WORDS = 3
_MAX_NAME_DISTANCE = 10
_NAME_JOINERS = ("-", "'", "’", "s")
_SENTENCE_OPENERS = frozenset('.:;?!"“•*#)')

MIN_UNKNOWN_WORD_SOURCES = 20
"""The number of sources that an unlisted word needs in notes."""
_MIN_UNKNOWN_WORD_CONTEXTS = 10
_MIN_COMMON_NOUN_CONTEXTS = 5
_MIN_RESEARCH_SCORE = 3
_MIN_ARTICLE_SCORE = 7
_MAX_ACRONYM_LENGTH = 4
_MAX_SYMBOL_LENGTH = 6  # CRISPR
# Three digits that are not a round number may be a group of a phone number.
_MEASURE = re.compile(r"(?:\d\d?|[1-9]\d[05])(?:st|nd|rd|th|[mckd]?[glm]|mcg|cc|x|s|hz|fr)?|[a-z]\d\d?")


def normalize_word(text: str) -> str:
    """Return `text` in lower case and without accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def has_capital(word: str) -> bool:
    """Return whether `word` is capitalized like a name, and unlike a symbol.

    >>> [has_capital(word) for word in ("Okafor", "McCoy", "RNAi", "Foxp3", "OKAFOR")]
    [True, True, False, False, False]
    """
    return word.isalpha() and word[0].isupper() and word[1:2].islower() and word[-1].islower()


class SentenceCues:
    """A tokenized sentence. Each method takes the index of a token.

    Attributes:
        raw_tokens: The words and punctuation marks as written.
        tokens: The same after `normalize_word`.
    """

    def __init__(self, text: str) -> None:
        self.raw_tokens = TOKEN.findall(text)
        if text.isascii():
            self.tokens = TOKEN.findall(text.lower())
        else:
            self.tokens = [normalize_word(token) or token for token in self.raw_tokens]

    def hash_context(self, index: int, radius: int) -> int:
        """Hash the words within `radius` tokens. Copies of a line match even if their numbers differ."""
        window = self.tokens[max(index - radius, 0) : index + radius + 1]
        return hash(tuple(filter(str.isalpha, window)))

    def is_capitalized(self, index: int) -> bool:
        """Return whether the word has a capital other than at the start of a sentence."""
        is_sentence_start = index == 0 or self.tokens[index - 1] in _SENTENCE_OPENERS
        return not is_sentence_start and has_capital(self.raw_tokens[index])

    def is_used_as_term(self, index: int) -> bool:
        """Return whether the word is used as an eponym, brand or drug: `Crohn's disease`, `Lasix 40 mg`."""
        following = [
            token for token in self.tokens[index + 1 : index + 5] if token not in (*_NAME_JOINERS, ".")
        ]
        if not following:
            return False
        cues = load_cues()
        return following[0] in cues["term"] or (
            following[0][0].isdigit() and not cues["dose"].isdisjoint(following)
        )

    def is_possessive(self, index: int) -> bool:
        """Return whether the word is followed by `'s`, or ends in `s'`."""
        following = self.tokens[index + 1 : index + 3]
        return following[:1] in (["'"], ["’"]) and (following[1:] == ["s"] or self.tokens[index][-1] == "s")

    def follows_article(self, index: int) -> bool:
        """Return whether the word follows a determiner or an adjective such as `mild`."""
        return index > 0 and self.tokens[index - 1] in load_cues()["article"]

    def is_used_as_common_word(self, index: int) -> bool:
        """Return whether the word follows an article, or is adjacent to a medical word."""
        neighbors = (self.tokens[index - 1] if index else "", *self.tokens[index + 1 : index + 2])
        return self.follows_article(index) or not load_medical_words().isdisjoint(neighbors)

    def may_be_name(self, index: int) -> bool:
        """Return whether a cue, a capital or the name list marks the word, and it is not an eponym."""
        if index in self.name_indices:
            return True
        token = self.tokens[index]
        is_proper = self.is_capitalized(index) or token in load_names()
        if token in load_cues()["also"]:  # `Hope's test` is not an eponym
            return is_proper or self.is_possessive(index)
        return is_proper and token not in load_terms() and not self.is_used_as_term(index)

    @cached_property
    def name_indices(self) -> set[int]:
        """The indices of the words that a title, a role or a kind of location marks as a name."""
        indices: set[int] = set()
        tokens, cues, name_cues = self.tokens, load_cues(), _load_name_cues()
        for index, token in enumerate(tokens):
            if token not in name_cues:
                continue
            if token in cues["title"] or token in cues["role"]:
                indices.update(self._scan_name(index, 1, is_strong_cue=token in cues["title"]))
            if token in cues["head"] or token in cues["host"]:
                indices.update(self._scan_name(index, -1, is_strong_cue=token in cues["head"]))
            is_location = (
                token in cues["land"]
                and index > 1
                and tokens[index - 1] not in cues["function"]
                and tokens[index - 2] in cues["locative"]
            )
            is_name_pair = index > 0 and token in cues["also"] and tokens[index - 1] in cues["also"]
            if is_location or is_name_pair:
                indices.update((index - 1, index))
        return indices

    def _scan_name(self, cue_index: int, step: int, *, is_strong_cue: bool) -> Iterator[int]:
        """Yield the name words on one side of a cue. An ordinary word counts only next to a strong cue."""
        cues, word_count = load_cues(), 0
        stop = min(max(cue_index + _MAX_NAME_DISTANCE * step, -1), len(self.tokens))
        for index in range(cue_index + step, stop, step):
            token = self.tokens[index]
            is_initial_or_mark = token in ".,:#(" or (len(token) == 1 and token.isalpha())
            if token in _NAME_JOINERS or (not word_count and is_initial_or_mark):
                continue
            if not token[0].isalnum() or token in cues["function"]:
                return
            if is_listed(token) and token not in cues["also"] and (word_count or not is_strong_cue):
                return
            yield index
            word_count += 1
            if word_count == _MAX_NAME_WORDS:
                return


@cache
def _load_name_cues() -> frozenset[str]:
    kinds = ("title", "role", "head", "host", "land", "also")
    return frozenset(word for kind in kinds for word in load_cues()[kind])


class DocumentStyle(NamedTuple):
    """The document properties that determine what a word's case and neighbors mean."""

    is_research: bool
    is_article: bool
    """Whether it is published, or has many more cues than `is_research` requires."""
    is_english: bool
    is_mixed_case: bool


@dataclass(slots=True)
class WordEvidence:
    """Usage statistics of a word, from its first occurrence in each source.

    The counts are over distinct contexts, so that a template counts once.

    Attributes:
        sources: The hashes of the independent sources.
        contexts: The hashes of the distinct contexts.
        name_count: Marked as a name by a cue.
        proper_count: Marked as a name, or capitalized and not used as a term.
        term_count: Used as an eponym, brand or drug.
        common_count: Used as a term or as a common word.
        title_case_count: With an initial capital in mixed-case text, including at the start of a sentence.
        personal_count: Marked as a name, possessive or capitalized, even before a dose or `disease`.
        generic_count: In a case and position that a name does not have.
        common_noun_count: After an English article, and in lower case within mixed-case text.
        research_term_count: Used as an eponym or brand in a research paper.
        research_word_count: Not a proper noun, in a research paper.
    """

    sources: tuple[int, ...] = ()
    contexts: tuple[int, ...] = ()
    name_count: int = 0
    proper_count: int = 0
    term_count: int = 0
    common_count: int = 0
    title_case_count: int = 0
    personal_count: int = 0
    generic_count: int = 0
    common_noun_count: int = 0
    research_term_count: int = 0
    research_word_count: int = 0

    def add_occurrence(
        self, sentence: SentenceCues, index: int, source: int, style: DocumentStyle, *, has_patient: bool
    ) -> None:
        """Record the word at `index` of `sentence` as its first use in `source`."""
        # Copies of a line in a note are often slightly edited.
        context = sentence.hash_context(index, 50 if style.is_research else 3)
        is_copy = context in self.contexts
        if has_patient or not is_copy:
            self.sources += (source,)
        if is_copy:
            return
        self.contexts += (context,)
        word = sentence.raw_tokens[index]
        is_term, is_named = sentence.is_used_as_term(index), index in sentence.name_indices
        is_capitalized, is_possessive = sentence.is_capitalized(index), sentence.is_possessive(index)
        is_proper = is_named or (is_capitalized and not is_term)
        is_personal = is_named or is_possessive or is_capitalized
        self.name_count += is_named
        self.proper_count += is_proper
        self.term_count += is_term and not is_named
        self.common_count += is_term or (not is_proper and sentence.is_used_as_common_word(index))
        self.title_case_count += style.is_mixed_case and word[0].isupper()
        self.personal_count += is_personal
        if not is_personal and _is_generic_use(sentence, index, style):
            self.generic_count += 1
            is_lower_case = style.is_mixed_case and word.islower()
            self.common_noun_count += is_lower_case and style.is_english and sentence.follows_article(index)
        if style.is_research and not is_named:
            # At the start of a sentence a capital is no evidence. Short gene names have one too: Wnt, Myc.
            is_name_cased = len(word) >= 4 and has_capital(word)
            if not style.is_article:  # a note can resemble a paper, so context does not override a capital
                is_long_upper_case = word.isalpha() and word.isupper() and len(word) > _MAX_SYMBOL_LENGTH
                is_name_cased = is_name_cased or is_possessive or is_long_upper_case
            self.research_term_count += is_term and (style.is_article or not is_name_cased)
            self.research_word_count += not is_name_cased

    def is_public(self, word: str) -> bool:
        """Return whether the evidence admits `word` to the allowlist."""
        word_class, total = classify_word(word), len(self.contexts)
        if word_class == "term":
            return self.name_count < (0.8 if self.term_count else 0.4) * total
        if self.research_term_count >= max(2, total / 2):
            return True
        if word_class == "ordinary" or _MEASURE.fullmatch(word):
            return self.personal_count < 0.8 * total and (
                self.name_count < 0.3 * total or self.common_count >= self.name_count / 2
            )
        if word_class == "name":
            return False
        if self.research_word_count >= total / 2:
            return True
        if word_class == "derived":
            if self.title_case_count > 0.9 * total and resembles_name(word):
                return False
            return self.name_count <= 0.2 * total and self.personal_count <= 0.6 * total
        if not self.personal_count and self.common_noun_count >= max(_MIN_COMMON_NOUN_CONTEXTS, 0.8 * total):
            return True
        return (
            len(self.sources) >= MIN_UNKNOWN_WORD_SOURCES
            and self.name_count <= 0.1 * total
            and self.personal_count <= 0.35 * total
            and self.generic_count >= max(_MIN_UNKNOWN_WORD_CONTEXTS, 0.5 * total)
        )


def _is_generic_use(sentence: SentenceCues, index: int, style: DocumentStyle) -> bool:
    """Return whether the word at `index` is evidence against a name. A following dose or noun is none."""
    word = sentence.raw_tokens[index]
    if style.is_mixed_case and word.islower():
        return not style.is_english or sentence.is_used_as_common_word(index)
    is_case_neutral = not style.is_mixed_case or (word.isupper() and len(word) <= _MAX_ACRONYM_LENGTH)
    return style.is_english and is_case_neutral and sentence.follows_article(index)


def detect_style(document: SourcedDocument) -> DocumentStyle:
    """Classify `document`. It is a note unless it is published or has the wording of an English paper."""
    if document.is_published:
        return DocumentStyle(is_research=True, is_article=True, is_english=True, is_mixed_case=True)
    text, cues = " ".join(document), load_cues()
    words = set(WORD.findall(normalize_word(text)))
    is_mixed_case = not (text.islower() or text.isupper())
    is_english = "the" in words or len(cues["foreign"] & words) < 2
    # Abstracts also say `patient` or `MS`, so each cue of records only lowers the score.
    cue_score = len(cues["research"] & words) + document.has_article_id - 3 * len(cues["record"] & words)
    is_about_person = document.has_patient or not cues["person"].isdisjoint(words)
    is_research = cue_score >= _MIN_RESEARCH_SCORE and is_mixed_case and not is_about_person
    is_article = is_research and cue_score >= _MIN_ARTICLE_SCORE
    return DocumentStyle(is_research, is_article, is_english, is_mixed_case)
