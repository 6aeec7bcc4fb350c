"""Compare mentions with their candidate names, by attributes and word by word."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vocabkit.linking.attributes import Attributes, compare_attributes, extract_attributes
from vocabkit.linking.names import Array, NameTable, get_stem_bucket
from vocabkit.linking.normalization import stem_word
from vocabkit.linking.rewriting import load_glosser
from vocabkit.linking.vectors import Encode, normalize_vectors

_MAX_CACHED_WORDS = 50_000
_UNRELATED_COSINE, _SYNONYM_COSINE = 0.2, 0.87  # of two words, measured from the model's floor
_MAX_VECTOR_SIMILARITY = 0.95  # only a stem or the lexicon gives 1: `glioma` is not `glioblastoma`
_MIN_DERIVATION_LENGTH = 3  # characters of a suffix that makes another noun, as in `alcoholism`
_ADJECTIVE_SUFFIXES = ("al", "ar", "ary", "ic", "ac", "ous")
_MIN_FAMILY_SIZE = 12  # concepts
_MIN_IMPLIED_GAIN = -0.01  # in mean cosine
_MIN_IDF = 1e-3

# Penalties on a pair's similarity, chosen on training and dev sets.
_CONFLICT_PENALTY = 0.23
_UNSHARED_ATTRIBUTE_PENALTY = 0.06
_OTHER_NUMBER_PENALTY = 0.09
_ADDED_WORDS_PENALTY = 0.06
_UNCOVERED_PREFERRED_NAME_PENALTY = 0.14
_UNMATCHED_MENTION_WORD_PENALTY = 0.07
_ADDED_DISORDER_WORD_PENALTY = 0.03
_EXAMPLE_PENALTY = 0.04  # stands in for the penalties that cannot be computed without its text
_MEAN_PENALTY = 0.08  # is added back, which keeps scores on the scale of stored calibrations

MAX_SCORE_CHANGE = _MEAN_PENALTY
"""The upper bound of `PairComparison.score_change`, since no penalty is negative."""


class PairComparison(NamedTuple):
    """How one candidate name differs from the mention."""

    has_conflict: bool
    is_narrower: bool
    """Whether the name only adds words to the mention, or adds a subtype's attribute."""
    has_other_number: bool
    is_paraphrase: bool
    """Whether the two differ only by synonyms, notation or words that the rest implies."""
    score_change: float


class _Candidate(NamedTuple):
    concept: int
    name: Attributes
    """For an example, whose text is not stored, this is `preferred_name`."""
    preferred_name: Attributes
    is_example: bool


class NameComparer:
    """Compares mentions with names, and caches the word vectors that this needs."""

    def __init__(self, names: NameTable, encode: Encode, floor: float) -> None:
        self._names, self._encode, self._floor = names, encode, floor
        self._word_vectors: dict[str, Array] = {}

    def compare_pairs(
        self, texts: Sequence[str], text_indices: Array, rows: Array, exact: Array
    ) -> list[PairComparison]:
        """Compare `texts[text_indices[n]]` with the name in `rows[n]`. Each text's pairs come best first."""
        bounds = text_indices.searchsorted(np.arange(len(texts) + 1))
        candidates = [self._get_candidate(row) for row in rows.tolist()]
        mentions = list(map(extract_attributes, texts))
        names = (name for candidate in candidates for name in (candidate.name, candidate.preferred_name))
        self._cache_vectors([*mentions, *names])
        comparisons = []
        for mention, start, stop in zip(mentions, bounds[:-1], bounds[1:], strict=True):
            if start < stop:
                comparisons += self._compare_candidates(mention, candidates[start:stop], exact[start:stop])
        return comparisons

    def has_conflict(self, text: str, row: int) -> bool:
        """Return whether the attributes of `text` conflict with those of the name in `row`."""
        return compare_attributes(extract_attributes(text), self._get_candidate(row).name).has_conflict

    def _get_candidate(self, row: int) -> _Candidate:
        concept = int(self._names.concepts[row])
        preferred_name = self._names.concept_names.get_text(concept)
        name = extract_attributes(self._names.texts.get_text(row) or preferred_name)
        return _Candidate(concept, name, extract_attributes(preferred_name), bool(self._names.uses[row]))

    def _compare_candidates(
        self, mention: Attributes, candidates: Sequence[_Candidate], exact: Array
    ) -> list[PairComparison]:
        texts = (text for candidate in candidates for text in (candidate.name, candidate.preferred_name))
        words = list(dict.fromkeys(word for text in texts for word in text.words))
        matrix = self._compute_similarities(words, mention.words)
        similarities = dict(zip(words, matrix.tolist(), strict=True))
        idf_values = self._names.stem_idf[list(map(get_stem_bucket, words))].clip(min=_MIN_IDF)
        idf = dict(zip(words, idf_values.tolist(), strict=True))
        comparisons = [
            _compare_pair(mention, candidate, is_exact, similarities, idf)
            for candidate, is_exact in zip(candidates, exact.tolist(), strict=True)
        ]
        if comparisons[0].is_narrower and not exact.any() and self._is_qualifier_implied(mention, candidates):
            comparisons[0] = PairComparison(False, False, False, True, _MEAN_PENALTY)
        return comparisons

    def _is_qualifier_implied(self, mention: Attributes, candidates: Sequence[_Candidate]) -> bool:
        """Return whether the other kinds of `mention` share the qualifier of the first candidate.

        Adding `bone` moves the vector of `fracture` towards the other fractures. Adding `brain` moves that of
        `edema` away from the other edemas. `Alcohol abuse` is not a kind of `alcohol` at all.
        """
        family = [
            name
            for name in {candidate.concept: candidate.preferred_name for candidate in candidates}.values()
            if set(mention.words) < set(name.words)
        ]
        kind_count = sum(name.head == mention.head for name in family)
        if len(family) < _MIN_FAMILY_SIZE or kind_count < 2 or family[0] != candidates[0].preferred_name:
            return False
        if any(compare_attributes(mention, family[0])):
            return False
        qualifiers = [[word for word in name.words if word not in mention.words] for name in family]
        texts = [" ".join([*words, *mention.words]) for words in ([], *qualifiers)]
        bare, qualified, *others = normalize_vectors(self._encode(texts))
        return bool(np.mean(others, 0) @ (qualified - bare) > _MIN_IMPLIED_GAIN)

    def _compute_similarities(self, first_words: Sequence[str], second_words: Sequence[str]) -> Array:
        """Return a matrix from 0 for unrelated words to 1 for synonyms and words of one stem."""
        first_vectors, second_vectors = (
            normalize_vectors(np.array([self._word_vectors[word] for word in words]))
            for words in (first_words, second_words)
        )
        cosines = (first_vectors @ second_vectors.T - self._floor) / (1 - self._floor)
        similarities: Array = np.interp(
            cosines, (_UNRELATED_COSINE, _SYNONYM_COSINE), (0, _MAX_VECTOR_SIMILARITY)
        )
        for column, second_word in enumerate(second_words):
            stem, meanings = _get_meanings(second_word)
            for row, (other_stem, other_meanings) in enumerate(map(_get_meanings, first_words)):
                if stem in other_meanings or other_stem in meanings:
                    similarities[row, column] = 1
        return similarities

    def _cache_vectors(self, texts: Iterable[Attributes]) -> None:
        if len(self._word_vectors) > _MAX_CACHED_WORDS:
            self._word_vectors.clear()
        words = {word for attributes in texts for word in attributes.words}
        if new_words := sorted(word for word in words if word not in self._word_vectors):
            self._word_vectors.update(zip(new_words, self._encode(new_words), strict=True))


def _compare_pair(
    mention: Attributes,
    candidate: _Candidate,
    is_exact: bool,
    similarities: Mapping[str, Sequence[float]],
    idf: Mapping[str, float],
) -> PairComparison:
    """`similarities` holds, for each word of the candidate, its similarity to each word of `mention`."""
    name, preferred_name = candidate.name, candidate.preferred_name
    difference = compare_attributes(mention, name, None if is_exact else preferred_name)
    if candidate.is_example:
        # The user coded the same words, but their hash does not tell `.5 mg` from `5 mg`.
        is_trusted = is_exact and not (mention.quantities and name.quantities)
        has_conflict = difference.has_conflict and not is_trusted
        return PairComparison(
            has_conflict, False, False, False, -_EXAMPLE_PENALTY - _CONFLICT_PENALTY * has_conflict
        )

    # The similarity of each text's worst-matched word to the words of the other text.
    name_match = min(max(similarities[word]) for word in name.words)
    mention_match = min(map(max, zip(*(similarities[word] for word in name.words), strict=True)))
    contains_mention = mention_match == 1
    is_within_mention = name_match == 1 and not _is_derived_noun(name, mention)
    # A drug's name adds its salt and route to the ingredient and strength that identify it.
    has_same_strength = bool(name.quantities) and not difference.has_other_number
    adds_words = contains_mention and not is_within_mention and not has_same_strength
    has_same_side = ("laterality", "") in mention.values and not any(difference)
    is_paraphrase = (
        (contains_mention and (is_within_mention or has_same_strength))
        or (is_within_mention and has_same_side)
    ) and not (difference.has_conflict or difference.has_other_number)
    is_paraphrase &= mention.has_disorder_word == name.has_disorder_word
    preferred_coverage = fmean(
        [max(similarities[word]) for word in preferred_name.words],
        [idf[word] for word in preferred_name.words],
    )
    penalty = (
        _CONFLICT_PENALTY * difference.has_conflict
        + _UNSHARED_ATTRIBUTE_PENALTY * (difference.added_count + difference.omitted_count)
        + _ADDED_DISORDER_WORD_PENALTY * (name.has_disorder_word > mention.has_disorder_word)
        + _OTHER_NUMBER_PENALTY * difference.has_other_number
        + _ADDED_WORDS_PENALTY * adds_words
        + _UNCOVERED_PREFERRED_NAME_PENALTY * (1 - preferred_coverage)
        + _UNMATCHED_MENTION_WORD_PENALTY * (1 - mention_match)
    )
    return PairComparison(
        difference.has_conflict,
        adds_words or difference.adds_subtype,
        difference.has_other_number,
        is_paraphrase,
        _MEAN_PENALTY - penalty,
    )


@lru_cache(2**16)
def _get_meanings(word: str) -> tuple[str, frozenset[str]]:
    """Return the stem of `word`, and the stems that mean the same: `kidney` for `renal`."""
    stem = stem_word(word)
    explanation = load_glosser().explain(word) if word.endswith(_ADJECTIVE_SUFFIXES) else None
    if not explanation or len(explanation.parts) > 2 or explanation.parts[0].kind != "root":
        return stem, frozenset([stem])
    return stem, frozenset([stem, *map(stem_word, re.split("[,;] ", explanation.parts[0].meaning))])


def _is_derived_noun(name: Attributes, mention: Attributes) -> bool:
    word, *other_words = mention.words
    return not other_words and any(
        name_word.startswith(word) and len(name_word) >= len(word) + _MIN_DERIVATION_LENGTH
        for name_word in name.words
    )
