"""Find the concepts whose names best match a text: retrieve by vector and by stems, then rerank."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from vocabkit.linking.attributes import generate_numeral_variants
from vocabkit.linking.comparison import MAX_SCORE_CHANGE, NameComparer, PairComparison
from vocabkit.linking.names import (
    BUCKET_COUNT,
    Array,
    LexicalFeatures,
    NameTable,
    RaggedArray,
    hash_word_bags,
)
from vocabkit.linking.normalization import is_acronym, is_common_word, split_words, stem_word
from vocabkit.linking.results import NAMES_DIRECTORY
from vocabkit.linking.rewriting import SpellingCorrector
from vocabkit.linking.vectors import Encode, VectorIndex, normalize_vectors, reuse_word_vectors

_NEIGHBOR_COUNT = 64  # names
_SHORTLIST_SIZE = 32  # names, whose attributes and words are compared with the text
_MAX_NAMES_PER_CONCEPT = 3  # on the shortlist
_CANDIDATE_COUNT = 12  # concepts
_BATCH_SIZE = 256  # texts
_MAX_CACHED_TEXTS = 20_000
_SCORE_DECIMALS = 5  # scores that are equal to this precision tie

# A similarity is at most 1. These weights were chosen on training and dev sets.
_TRIGRAM_WEIGHT = 0.3
_UNCOVERED_NAME_PENALTY = 0.05
_WRONG_CASE_PENALTY = 0.4
_EXACT_BONUS = 0.15
_PREFERRED_BONUS = 0.06
_EXAMPLE_BONUS = 0.1
_SAME_CASE_BONUS = 0.02
# These multiply the logarithm of the number of examples of a name, and of a concept.
_NAME_FREQUENCY_WEIGHT = 0.04
_CONCEPT_FREQUENCY_WEIGHT = 0.01


class ConceptMatch(NamedTuple):
    """A candidate concept for a text, represented by its best name.

    Attributes:
        concept: The index of the concept.
        row: The row of the name.
        score: The ranking score.
        similarity: The part of `score` that comes from the vectors, trigrams and stems.
        exact: Whether the name has the words of the text, in any order.
        same_stems: Whether the name has the stems of the text, or is a paraphrase of it.
        name_coverage: The IDF-weighted fraction of the name's stems that the text has.
        has_other_number: Whether only one of the two has some number or letter.
        is_excluded: Whether the name conflicts with the text in an attribute, or is narrower.
        acronym: Whether the name is an acronym.
    """

    concept: int
    row: int
    score: float
    similarity: float
    exact: bool
    same_stems: bool
    name_coverage: float
    has_other_number: bool
    is_excluded: bool
    acronym: bool


class _Pairs(NamedTuple):
    """The columns of a table of (text, name) pairs."""

    text_indices: Array
    rows: Array
    similarity: Array
    exact: Array
    same_stems: Array
    name_coverage: Array
    same_case: Array
    wrong_case: Array  # the text is a common word, and the name is an acronym

    def select(self, selection: Array) -> "_Pairs":
        return _Pairs(*(column[selection] for column in self))


@dataclass(frozen=True, repr=False)
class Matcher:
    """The candidate generator of an index.

    Attributes:
        names: The names and concepts.
        vectors: The vector of each name.
        encode: Encodes mentions.
        floor: The mean cosine of unrelated names, which differs much between models.
        comparer: Compares a mention with the names on its shortlist.
        corrector: Corrects a mention's spelling.
        hidden_rows: A mask of the names to ignore, for calibration.
    """

    names: NameTable
    vectors: VectorIndex
    encode: Encode
    floor: float
    comparer: NameComparer
    corrector: SpellingCorrector
    hidden_rows: Array | None = None
    _cache: dict[tuple[str, float | None], list[ConceptMatch]] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, directory: Path, encode: Encode, floor: float) -> Self:
        """Map the names and vectors of the index in `directory`."""
        names = NameTable.load(directory / NAMES_DIRECTORY)
        comparer = NameComparer(names, reuse_word_vectors(directory, encode), floor)
        return cls(names, VectorIndex(directory), encode, floor, comparer, SpellingCorrector(names.texts))

    def match_texts(
        self, texts: Iterable[str], pruning_margin: float | None = None
    ) -> dict[str, list[ConceptMatch]]:
        """Return the candidates for each text, best first.

        Args:
            texts: The texts to match.
            pruning_margin: If all exact matches of a text lead every other name by more than this margin,
                the other names are dropped without being compared. None keeps them.
        """
        if len(self._cache) > _MAX_CACHED_TEXTS:
            self._cache.clear()
        keys = dict.fromkeys((text, pruning_margin) for text in texts)
        if new_keys := [key for key in keys if key not in self._cache]:
            new_texts = [self._normalize_text(text) for text, _ in new_keys]
            queries = self.encode(new_texts)
            for start in range(0, len(new_texts), _BATCH_SIZE):
                batch = slice(start, start + _BATCH_SIZE)
                candidates = self.match_encoded(new_texts[batch], queries[batch], pruning_margin)
                self._cache.update(zip(new_keys[batch], candidates, strict=True))
        return {text: self._cache[text, margin] for text, margin in keys}

    def match_encoded(
        self, texts: Sequence[str], queries: Array, pruning_margin: float | None = None
    ) -> list[list[ConceptMatch]]:
        """Run `match_texts` on `texts` whose vectors are `queries`, without spelling correction."""
        pairs = self._select_shortlist(self._retrieve_pairs(texts, queries))
        if pruning_margin is not None:
            pairs = self._prune_inexact_pairs(texts, pairs, pruning_margin)
        return self._rerank_pairs(texts, pairs)

    def _retrieve_pairs(self, texts: Sequence[str], queries: Array) -> _Pairs:
        names, features = self.names, LexicalFeatures.from_texts(texts)
        text_indices, rows, cosines = self._search_names(features, queries)
        shared, text_total, name_total = _compute_overlap(
            features.trigrams, names.spellings.trigrams, text_indices, rows, names.trigram_idf**2
        )
        similarity = (1 - _TRIGRAM_WEIGHT) * (cosines - self.floor) / (1 - self.floor)
        similarity += _TRIGRAM_WEIGHT * shared / np.sqrt(text_total * name_total)

        wrong_case = np.array(list(map(is_common_word, texts)))[text_indices] & names.acronyms[rows]
        shared, _, name_total = _compute_overlap(
            features.stems, names.spellings.stems, text_indices, rows, names.stem_idf
        )
        name_coverage = np.where(wrong_case, 0, shared / name_total)
        similarity -= _WRONG_CASE_PENALTY * wrong_case + _UNCOVERED_NAME_PENALTY * (1 - name_coverage)
        return _Pairs(
            text_indices=text_indices,
            rows=rows,
            similarity=similarity,
            exact=(features.word_keys[text_indices] == names.spellings.word_keys[rows]) & ~wrong_case,
            same_stems=(features.stem_keys[text_indices] == names.spellings.stem_keys[rows]) & ~wrong_case,
            name_coverage=name_coverage,
            same_case=np.array(list(map(is_acronym, texts)))[text_indices] == names.acronyms[rows],
            wrong_case=wrong_case,
        )

    def _search_names(self, features: LexicalFeatures, queries: Array) -> tuple[Array, Array, Array]:
        """Return the text index, row and cosine of the nearest names, and of names with the same stems."""
        query_indices = np.arange(len(queries))
        near_rows, near_cosines = self.vectors.search(queries, _NEIGHBOR_COUNT)
        row_groups = [self.names.find_rows(key)[-_NEIGHBOR_COUNT:] for key in features.stem_keys]
        stem_indices, stem_rows = query_indices.repeat(list(map(len, row_groups))), np.concatenate(row_groups)
        stem_vectors = normalize_vectors(self.vectors.values[stem_rows])
        stem_cosines = (stem_vectors * normalize_vectors(queries)[stem_indices]).sum(1)
        text_indices = np.concatenate([query_indices.repeat(near_rows.shape[1]), stem_indices])
        rows = np.concatenate([near_rows.ravel(), stem_rows])
        cosines = np.concatenate([near_cosines.ravel(), stem_cosines])
        visible = slice(None) if self.hidden_rows is None else ~self.hidden_rows[rows]
        return text_indices[visible], rows[visible], cosines[visible]

    def _select_shortlist(self, pairs: _Pairs) -> _Pairs:
        """Return the best distinct pairs of each text, best first, with few names of any one concept."""
        names, rows, text_indices = self.names, pairs.rows, pairs.text_indices
        priorities = pairs.similarity + pairs.exact * (1 + names.uses[rows] + names.preferred[rows])
        _, indices = np.unique(text_indices << 32 | rows, return_index=True)
        concept_groups = text_indices << 32 | names.concepts[rows]
        indices = _select_top(indices, concept_groups, rows, priorities, _MAX_NAMES_PER_CONCEPT)
        return pairs.select(_select_top(indices, text_indices, rows, priorities, _SHORTLIST_SIZE))

    def _prune_inexact_pairs(self, texts: Sequence[str], pairs: _Pairs, margin: float) -> _Pairs:
        """Keep only the exact pairs of a text, if each leads the upper bound of all others by `margin`."""
        exact, inexact = pairs.select(pairs.exact), pairs.select(~pairs.exact)
        min_exact_scores = np.full(len(texts), np.inf)
        scores = self._score_exact_pairs(exact) + self._get_concept_priors(exact.rows)
        np.minimum.at(min_exact_scores, exact.text_indices, scores)
        max_inexact_scores = np.zeros(len(texts))
        upper_bounds = inexact.similarity + MAX_SCORE_CHANGE + self._get_concept_priors(inexact.rows)
        np.maximum.at(max_inexact_scores, inexact.text_indices, upper_bounds)
        leads = min_exact_scores - max_inexact_scores
        is_decided = np.isfinite(leads) & (leads > margin + 10**-_SCORE_DECIMALS)
        for text_index, row in zip(exact.text_indices.tolist(), exact.rows.tolist(), strict=True):
            if self.comparer.has_conflict(texts[text_index], row):  # then the pair is not exact after all
                is_decided[text_index] = False
        return pairs.select(pairs.exact | ~is_decided[pairs.text_indices])

    def _rerank_pairs(self, texts: Sequence[str], pairs: _Pairs) -> list[list[ConceptMatch]]:
        rows, text_indices = pairs.rows, pairs.text_indices
        comparisons = self.comparer.compare_pairs(texts, text_indices, rows, pairs.exact)
        *flags, score_changes = np.array(comparisons, float).reshape(-1, len(PairComparison._fields)).T
        has_conflict, is_narrower, has_other_number, is_paraphrase = np.array(flags, bool)
        is_paraphrase &= ~pairs.wrong_case
        exact = pairs.exact & ~has_conflict
        scores = np.where(exact, self._score_exact_pairs(pairs), pairs.similarity + score_changes)
        scores += self._get_concept_priors(rows)

        concepts = self.names.concepts[rows]
        indices = _select_top(np.arange(len(rows)), text_indices << 32 | concepts, rows, scores, 1)
        indices = _select_top(indices, text_indices, rows, scores, _CANDIDATE_COUNT)
        columns = {
            "concept": concepts,
            "row": rows,
            "score": scores,
            "similarity": pairs.similarity,
            "exact": exact,
            "same_stems": (pairs.same_stems & ~has_conflict) | is_paraphrase,
            "name_coverage": np.maximum(pairs.name_coverage, is_paraphrase),
            "has_other_number": has_other_number,
            "is_excluded": has_conflict | (is_narrower & ~exact),
            "acronym": self.names.acronyms[rows],
        }
        matches = map(ConceptMatch, *(columns[name][indices].tolist() for name in ConceptMatch._fields))
        candidates: list[list[ConceptMatch]] = [[] for _ in texts]
        for text_index, match in zip(text_indices[indices].tolist(), matches, strict=True):
            candidates[text_index].append(match)
        return candidates

    def _score_exact_pairs(self, pairs: _Pairs) -> Array:
        """Return the score that each pair has if it is exact, without the prior of its concept."""
        example_counts = self.names.uses[pairs.rows]
        bonus = _PREFERRED_BONUS * self.names.preferred[pairs.rows] + _SAME_CASE_BONUS * pairs.same_case
        bonus += _EXAMPLE_BONUS * (example_counts > 0) + _NAME_FREQUENCY_WEIGHT * np.log1p(example_counts)
        scores: Array = 1 - (1 - pairs.similarity) / 4 + _EXACT_BONUS + bonus
        return scores

    def _get_concept_priors(self, rows: Array) -> Array:
        priors: Array = _CONCEPT_FREQUENCY_WEIGHT * np.log1p(self._example_counts[self.names.concepts[rows]])
        return priors

    def _normalize_text(self, text: str) -> str:
        """Return `text` in the terminology's spelling and numerals. A name or an example is unchanged."""
        if self._has_name(text):
            return text
        text = self.corrector.correct_text(text)
        return next(filter(self._has_name, generate_numeral_variants(text)), text)

    def _has_name(self, text: str) -> bool:
        words = split_words(text)
        word_key, stem_key = hash_word_bags([words, map(stem_word, words)])
        rows = self.names.find_rows(stem_key)
        if self.hidden_rows is not None:
            rows = rows[~self.hidden_rows[rows]]
        return word_key in self.names.spellings.word_keys[rows]

    @cached_property
    def _example_counts(self) -> Array:
        """The number of examples of each concept."""
        rows = np.flatnonzero(self.names.uses)
        return np.bincount(self.names.concepts[rows], self.names.uses[rows], len(self.names.concept_ids))


def _compute_overlap(
    text_buckets: RaggedArray, name_buckets: RaggedArray, text_indices: Array, rows: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Return for each pair the total weight of the shared buckets, of the text's, and of the name's."""
    text_count = len(text_buckets)
    buckets, bucket_texts = text_buckets.gather_rows(np.arange(text_count))
    has_bucket = np.zeros((text_count, BUCKET_COUNT), bool)
    has_bucket[bucket_texts, buckets] = True
    text_totals = np.bincount(bucket_texts, weights[buckets], text_count)
    buckets, bucket_pairs = name_buckets.gather_rows(rows)
    is_shared = has_bucket[text_indices[bucket_pairs], buckets]
    shared_totals = np.bincount(bucket_pairs, weights[buckets] * is_shared, len(rows))
    return shared_totals, text_totals[text_indices], np.bincount(bucket_pairs, weights[buckets], len(rows))


def _select_top(indices: Array, groups: Array, rows: Array, scores: Array, limit: int) -> Array:
    """Return the best `limit` of `indices` in each group, by group and score. Lower rows win ties."""
    indices = indices[np.lexsort((rows[indices], -scores[indices].round(_SCORE_DECIMALS), groups[indices]))]
    ranks = np.arange(len(indices)) - groups[indices].searchsorted(groups[indices])
    selected: Array = indices[ranks < limit]
    return selected
