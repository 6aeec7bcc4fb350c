"""Morpheme tokens for words with known meanings, in forms that the base tokenizer reaches.

A morpheme's listed form is not sufficient: WordPiece splits `rivaroxaban` as `ri ##var ##ox`, and has then
passed the start of `##xaban`. So the words are tokenized repeatedly, and for each missed morpheme a piece is
proposed that starts at a token boundary (`##oxaban`). `select_tokens` then filters the proposals.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from vocabkit.morphology.glossing import Explanation, Glosser, Part
from vocabkit.morphology.word_formation import load_common_english, load_plain_words, load_research_words
from vocabkit.progress import track_progress
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.tokens import CONTINUATION, get_surface_form
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.protection import ProtectedWordScorer
from vocabkit.vocab.injection.selection import select_tokens

MAX_MORPHEMES = 12_000

_PROPOSAL_ROUNDS = 3
# For a piece in fewer words, the accidental matches cost more than the true ones gain.
_MIN_WORD_COUNT = 4
_DRUG_WEIGHT = 2  # an invented name represents many real ones
# A new token loses information that a research word's original pieces had. For each research word that a
# piece changes, it must occur in this fraction of the generated words.
_RESEARCH_WORD_COST = 1 / 4000
_MIN_COVERAGE = 0.7
# Shorter pieces occur in names and in other languages, which no list of ordinary words contains.
_MIN_LENGTH = 5
_MIN_LINKED_LENGTH = 4
_MAX_ACCIDENTAL_LENGTH = 9


class TokenSpan(NamedTuple):
    """A token id and its character offsets in a word."""

    id: int
    start: int
    end: int


def add_morphemes(base: Vocabulary, words: Sequence[Explanation]) -> Vocabulary:
    """Return `base` with tokens for the morphemes of `words`. A word that is one token stays one token."""
    words = [explanation for explanation in words if explanation.word not in base.piece_ids]
    candidates, vocabulary = _propose_candidates(base, words)
    id_counts = Counter(chain.from_iterable(vocabulary.encode([explanation.word for explanation in words])))
    counts = {vocabulary.pieces[token_id]: count for token_id, count in id_counts.items()}
    scorer = ProtectedWordScorer(
        partial(_add_morpheme_tokens, base),
        {piece: counts[piece] for piece in candidates if counts.get(piece, 0) > 1},
        sorted(load_research_words()),
        occurrence_cost=_RESEARCH_WORD_COST * len(words),
    )
    select_tokens(scorer, MAX_MORPHEMES)
    return scorer.vocabulary


def protect_listed_words(vocabulary: Vocabulary, base: Vocabulary) -> Vocabulary:
    """Remove the morphemes added to `base` that occur in a listed research or clinical word.

    A trained task head depends on the original pieces of these words, which no new token reproduces.
    """
    gains = {piece: 0.0 for piece in vocabulary.pieces if piece and piece not in base.piece_ids}
    words = sorted(load_research_words().union(load_plain_words()))
    scorer = ProtectedWordScorer(
        partial(_add_morpheme_tokens, base), gains, words, cached_vocabulary=vocabulary
    )
    select_tokens(scorer, len(gains))
    return scorer.vocabulary


def infer_token_meanings(
    vocabulary: Vocabulary, token_ids: Sequence[int], words: Sequence[Explanation]
) -> dict[int, tuple[str, ...]]:
    """Return the meanings of the morphemes that each token most often covers in `words`, if there are any."""
    requested_ids = set(token_ids)
    counts: dict[int, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for explanation, spans in _tokenize_explanations(vocabulary, words):
        parts = _get_content_parts(explanation)
        for token_id, start, end in spans:
            if token_id in requested_ids:
                counts[token_id][tuple(part.meaning for part in parts if _covers_part(start, end, part))] += 1
    best = {token_id: counter.most_common(1)[0][0] for token_id, counter in counts.items()}
    return {token_id: meanings for token_id, meanings in best.items() if meanings}


def tokenize_with_offsets(vocabulary: Vocabulary, words: Sequence[str]) -> Iterator[list[TokenSpan]]:
    """Yield the tokens of each word, as tokenized inside a sentence."""
    prefix = vocabulary.family.word_prefix
    texts = [prefix + word for word in words]
    for encoding in vocabulary.tokenizer().encode_batch(texts, add_special_tokens=False):
        yield [
            TokenSpan(token_id, max(start - len(prefix), 0), end - len(prefix))
            for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
        ]


def get_whole_words(vocabulary: Vocabulary) -> list[str]:
    """Return the alphabetic word-initial pieces of three or more letters, or `["a"]` if there are none."""
    return [piece for piece in vocabulary.pieces if piece.isalpha() and len(piece) > 2] or ["a"]


def _propose_candidates(base: Vocabulary, words: Sequence[Explanation]) -> tuple[list[str], Vocabulary]:
    """Return the proposed pieces, and `base` with all of them."""
    accidental_counts = _count_ordinary_substrings(base)
    candidates: list[str] = []
    vocabulary = base
    with track_progress("proposing morphemes", _PROPOSAL_ROUNDS) as advance:
        for round_index in range(_PROPOSAL_ROUNDS):
            proposals: Counter[str] = Counter()
            unresolved: dict[str, Explanation] = {}
            for explanation, spans in _tokenize_explanations(vocabulary, words):
                for part in _get_content_parts(explanation):
                    if any(_represents_part(span, part, vocabulary, base) for span in spans):
                        continue
                    unresolved[explanation.word] = explanation
                    # The first round proposes the listed form, regardless of token boundaries.
                    for piece in _generate_pieces(explanation, part, spans if round_index else []):
                        max_accidental = len(get_surface_form(piece)) - _MIN_LINKED_LENGTH
                        if piece not in vocabulary.piece_ids and accidental_counts[piece] <= max_accidental:
                            proposals[piece] += _DRUG_WEIGHT if explanation.is_drug else 1
                            break
            candidates += [piece for piece, count in proposals.most_common() if count >= _MIN_WORD_COUNT]
            vocabulary = _add_morpheme_tokens(base, candidates)
            words = list(unresolved.values())
            advance()
    return candidates, vocabulary


def _add_morpheme_tokens(base: Vocabulary, pieces: Sequence[str]) -> Vocabulary:
    # Under Unigram a morpheme gets the median score, and so wins over any two tokens that would spell it.
    median_score = sorted(base.scores)[len(base) // 2] if base.scores else 0.0
    return add_pieces(base, pieces, eager=True, scores=dict.fromkeys(pieces, median_score))


def _tokenize_explanations(
    vocabulary: Vocabulary, words: Sequence[Explanation]
) -> Iterator[tuple[Explanation, list[TokenSpan]]]:
    spans = tokenize_with_offsets(vocabulary, [explanation.word for explanation in words])
    return zip(words, spans, strict=True)


def _get_content_parts(explanation: Explanation) -> list[Part]:
    """Return the morphemes, except the short endings that only form a noun or an adjective."""
    return [
        part
        for part in explanation.parts
        if part.meaning and part.kind != "inflection" and (part.kind != "suffix" or part.end - part.start > 3)
    ]


def _covers_part(start: int, end: int, part: Part) -> bool:
    overlap = min(end, part.end) - max(start, part.start)
    return overlap >= min(_MIN_COVERAGE * (part.end - part.start), _MIN_LENGTH)


def _represents_part(span: TokenSpan, part: Part, vocabulary: Vocabulary, base: Vocabulary) -> bool:
    """A base token is not trained, so it must contain the whole morpheme. A new token must cover most."""
    if vocabulary.tokens[span.id] in base.ids:
        return span.start <= part.start and span.end >= part.end
    return _covers_part(span.start, span.end, part)


def _generate_pieces(explanation: Explanation, part: Part, spans: Sequence[TokenSpan]) -> Iterator[str]:
    """Yield the pieces that cover `part` and start at a boundary of `spans`, the most general first."""
    word = explanation.word
    offsets = [(part.start, part.end)]
    if spans:
        first = next(span for span in spans if span.end > part.start)
        offsets = [(first.end, part.end)] if first.start < part.start else []
        for other in explanation.parts:
            if other.end >= part.end and other.kind != "stem":
                offsets.append((first.start, other.end))
    for start, end in offsets:
        is_linked = part.kind == "root" and end == part.end and word[end - 1] == "o"
        min_length = _MIN_LINKED_LENGTH if is_linked or part.kind == "drug stem" else _MIN_LENGTH
        if end - start >= min_length and _covers_part(start, end, part):
            yield CONTINUATION + word[start:end] if start else word[:end]


def _count_ordinary_substrings(base: Vocabulary) -> Counter[str]:
    """Count each piece in common English and in the whole words of `base`, which represent rarer words."""
    glosser, counts = Glosser(), Counter[str]()
    for word in {*map(str.lower, get_whole_words(base)), *load_common_english()}:
        if word.isascii() and len(word) >= _MIN_LENGTH and not glosser.explain(word):
            for start in range(len(word)):
                marker = CONTINUATION if start else ""
                ends = range(start + _MIN_LINKED_LENGTH, min(len(word), start + _MAX_ACCIDENTAL_LENGTH) + 1)
                counts.update([marker + word[start:end] for end in ends])
    return counts
