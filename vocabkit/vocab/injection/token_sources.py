"""The token sources of `adapt`, other than morphemes. Each returns `vocabulary` with more tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from statistics import fmean

from vocabkit.morphology.lexicon import load_lexicon
from vocabkit.morphology.word_formation import load_plain_words, load_research_words
from vocabkit.privacy import ALLOW_ALL_WORDS, SOURCES, TokenAllowlist
from vocabkit.progress import log_message
from vocabkit.tokenization.editing import add_pieces, normalize_piece
from vocabkit.tokenization.tokens import AddedToken
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.counts import count_documents
from vocabkit.vocab.injection.extension import Extension, extend_vocabulary
from vocabkit.vocab.injection.protection import add_safe_tokens
from vocabkit.vocab.injection.terms import Candidate, rank_phrases
from vocabkit.vocab.settings import InjectSettings

Documents = Sequence[Sequence[str]]

MAX_SHORTENING_TOKENS = 16_000

_MIN_ABBREVIATION_LENGTH = 3
_VOWELS = frozenset("aeiouy")

_MAX_GLOSSARY_PHRASES = 1500
_MIN_CONCEPTS_PER_PHRASE = 3
# A phrase that starts or ends with a function word, such as `of the`, would change ordinary text.
_TERM_PHRASE = re.compile(r"(\w{4,}|\d\w*)\W(.*\W)?\w{3,}(?<!\Wthe)(?<!\Wand)(?<!\Wwith)", re.IGNORECASE)

_CANDIDATES_PER_PERCENT = 400
_SAVING_MARGIN = 1.03  # the held-out text is a sample, and the saving should hold on another one
_SEARCH_STEP = 25
# Every token needs training, however rare. That cost is counted as this many extra uses per million words.
_FIXED_USES_PER_MILLION = 30


def add_plain_words(vocabulary: Vocabulary, base: Vocabulary) -> Vocabulary:
    """Add the clinical words that have a listed lay gloss and are not tokens of `base`."""
    return add_safe_tokens(vocabulary, [word for word in load_plain_words() if word not in base.piece_ids])


def add_research_words(vocabulary: Vocabulary, base: Vocabulary) -> Vocabulary:
    """Add the research words that `vocabulary` tokenizes differently from `base`.

    A morpheme also matches where it is misleading, as in `pro ##genit ##or`.
    """
    words = sorted(load_research_words())
    encodings = zip(words, base.encode(words), vocabulary.encode(words), strict=True)
    return add_pieces(vocabulary, (word for word, base_ids, new_ids in encodings if base_ids != new_ids))


def add_abbreviations(vocabulary: Vocabulary, base: Vocabulary, abbreviations: Collection[str]) -> Vocabulary:
    """Add each abbreviation as a piece if that is safe, and otherwise as a case-sensitive whole-word token.

    A piece matches in any letter case, but also at the start of longer words. An uncased `base` already has
    `mi`, and can get `MI` only as an added token. Only WordPiece tokenizes the text around one as before.
    """
    vocabulary = add_safe_tokens(vocabulary, filter(_cannot_start_word, abbreviations))
    if vocabulary.segmenter != "wordpiece":
        return vocabulary
    missing = [short for short in abbreviations if short not in vocabulary.ids and not short.islower()]
    exact = [
        short
        for short, token_ids in zip(missing, vocabulary.encode(missing), strict=True)
        if len(token_ids) > 1 or normalize_piece(vocabulary, short) in base.piece_ids
    ]
    added = [AddedToken(short, single_word=True, normalized=False) for short in exact]
    return replace(vocabulary, tokens=(*vocabulary.tokens, *exact), added=(*vocabulary.added, *added))


def add_glossary_terms(
    vocabulary: Vocabulary, concept_names: Sequence[Sequence[str]], *, phrases: bool
) -> Vocabulary:
    """Add the most frequent words in the names of each concept and, with `phrases`, the recurring phrases."""
    names = chain.from_iterable(concept_names)
    extension = extend_vocabulary(vocabulary, load_lexicon(), None, InjectSettings(), glossary=names)
    if not phrases:
        return extension.vocabulary
    candidates = rank_phrases(
        vocabulary, concept_names, _MAX_GLOSSARY_PHRASES, _MIN_CONCEPTS_PER_PHRASE, allowlist=ALLOW_ALL_WORDS
    )
    pieces = [candidate.piece for candidate in candidates if _TERM_PHRASE.fullmatch(candidate.piece)]
    return add_pieces(extension.vocabulary, pieces)


def add_corpus_terms(
    vocabulary: Vocabulary, documents: Documents, *, count: int, min_sources: int, allowlist: TokenAllowlist
) -> Vocabulary:
    """Add up to `count` words of `allowlist` that occur in `min_sources` sources and save the most tokens."""
    extension = _extend_with_terms(vocabulary, documents, count, min_sources, allowlist)
    if count and not extension.added:
        log_message(
            f"no new term is shared by {min_sources} {SOURCES}, so the vocabulary stays as it is; "
            "give it more text"
        )
    return extension.vocabulary


def add_shortening_tokens(
    vocabulary: Vocabulary,
    base: Vocabulary,
    documents: Documents,
    held_out_documents: Documents,
    *,
    percent: float,
    phrases: bool,
    min_sources: int,
    allowlist: TokenAllowlist,
    measure_drift: Callable[[Sequence[str]], Sequence[float]],
) -> Vocabulary:
    """Add the fewest terms and phrases that save `percent` of the tokens, or all if that is not reached.

    Args:
        vocabulary: The vocabulary to extend.
        base: The vocabulary against which the saving is measured.
        documents: The source of the candidates, each document a sequence of sentences.
        held_out_documents: The text on which the saving is measured. If it is empty, `documents` are used.
        percent: The target saving.
        phrases: Whether a token may span words.
        min_sources: Number of independent sources in which a candidate must occur.
        allowlist: The words that may occur in a token.
        measure_drift: Returns for each piece a positive measure of how much it changes the model's output.
            Candidates are ranked by their saving per unit of drift.

    Returns:
        The extended vocabulary.
    """
    limit = min(int(_CANDIDATES_PER_PERCENT * percent) + 1000, MAX_SHORTENING_TOKENS)
    if phrases:
        candidates = rank_phrases(vocabulary, documents, limit, min_sources, terms=True, allowlist=allowlist)
    else:
        candidates = _find_term_candidates(vocabulary, documents, limit, min_sources, allowlist)
    ranked = []
    if candidates:
        drifts = measure_drift([candidate.piece for candidate in candidates])
        ranked = _rank_by_saving_per_drift(candidates, drifts, documents)
    sentences = list(chain.from_iterable(held_out_documents or documents))
    base_length = max(sum(map(len, base.encode(sentences))), 1)

    @cache
    def compute_saving(token_count: int) -> float:
        length = sum(map(len, add_pieces(vocabulary, ranked[:token_count]).encode(sentences)))
        return 100 * (1 - length / base_length)

    counts = range(0, len(ranked), _SEARCH_STEP)
    count = _SEARCH_STEP * bisect_left(counts, _SAVING_MARGIN * percent, key=compute_saving)
    if compute_saving(count) < percent:
        log_message(
            f"only {compute_saving(count):.1f}% of the held-out tokens could be saved, not {percent:g}%; a "
            f"term or phrase must occur in {min_sources} independent sources, so more text may give more"
        )
    return add_pieces(vocabulary, ranked[:count])


def _cannot_start_word(abbreviation: str) -> bool:
    """Return whether `abbreviation` is too long or too unpronounceable to be the start of a word.

    >>> [_cannot_start_word(short) for short in ("HTN", "COPD", "FAP", "HUS", "CF", "A-T")]
    [True, True, False, False, False, False]
    """
    letters = abbreviation.lower()
    is_syllable = len(letters) <= _MIN_ABBREVIATION_LENGTH and not _VOWELS.isdisjoint(letters)
    return letters.isalnum() and len(letters) >= _MIN_ABBREVIATION_LENGTH and not is_syllable


def _extend_with_terms(
    vocabulary: Vocabulary, documents: Documents, count: int, min_sources: int, allowlist: TokenAllowlist
) -> Extension:
    settings = InjectSettings(terms=count, min_documents=min_sources)
    counts = count_documents(documents, vocabulary.normalizer)
    return extend_vocabulary(vocabulary, load_lexicon(), counts, settings, allowlist=allowlist)


def _find_term_candidates(
    vocabulary: Vocabulary, documents: Documents, limit: int, min_sources: int, allowlist: TokenAllowlist
) -> list[Candidate]:
    extension = _extend_with_terms(vocabulary, documents, limit, min_sources, allowlist)
    candidates = []
    for token in extension.added:
        if token.origin == "term" and token.count:
            term = extension.vocabulary.pieces[token.id]
            saving = token.count * (len(vocabulary.encode(term)) - 1)
            candidates.append(Candidate(term, saving, token.count))
    return candidates


def _rank_by_saving_per_drift(
    candidates: Sequence[Candidate], drifts: Sequence[float], documents: Documents
) -> list[str]:
    word_count = sum(sentence.count(" ") + 1 for document in documents for sentence in document)
    fixed_cost = _FIXED_USES_PER_MILLION * word_count / 1e6 * fmean(drifts)
    ratios = {
        candidate.piece: candidate.saving / (candidate.count * drift + fixed_cost)
        for candidate, drift in zip(candidates, drifts, strict=True)
    }
    return sorted(ratios, key=ratios.__getitem__, reverse=True)
