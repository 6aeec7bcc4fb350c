"""Add tokens to a vocabulary without changing any existing id.

>>> from vocabkit.tokenization.tokens import SPECIAL_TOKENS
>>> base = Vocabulary((*SPECIAL_TOKENS, "gastr", "in", "it"))
>>> add_pieces(base, ["##itis", "in it"]).cut("Gastritis in  it")
['gastr', '##itis', 'in it']
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from vocabkit.tokenization.family import ModelData, NewTokens
from vocabkit.tokenization.pipelines import validate_phrase_support
from vocabkit.tokenization.tokens import (
    CONTINUATION,
    MAX_WORD_LENGTH,
    get_surface_form,
    is_continuation,
    is_unused_slot,
)
from vocabkit.tokenization.vocabulary import Vocabulary


def add_pieces(
    vocabulary: Vocabulary,
    pieces: Iterable[str],
    *,
    scores: Mapping[str, float] | None = None,
    eager: bool = False,
) -> Vocabulary:
    """Add a token for each piece, first in the unused slots and then after the last id.

    A text without a new token keeps its ids. With Unigram and BPE, a new token by default only joins old
    tokens. A morpheme must also move their boundaries, which needs `scores` or `eager`.

    Args:
        vocabulary: The vocabulary to extend.
        pieces: The pieces to add. Those that exist, or that `normalize_piece` rejects, are skipped.
        scores: For Unigram, the minimum score of some of `pieces`.
        eager: For BPE, whether to merge the new tokens as early as is safe, instead of last.

    Returns:
        The extended vocabulary. With BPE it also has the intermediate tokens of the new merges.

    Raises:
        VocabkitError: A piece spans words, and the pre-tokenizer does not support phrases.
    """
    family, scores = vocabulary.family, scores or {}
    piece_by_token = {}
    for piece in pieces:
        normalized_piece = normalize_piece(vocabulary, piece)
        if normalized_piece:
            piece_by_token[family.to_token(normalized_piece)] = piece
    tokens = [token for token in piece_by_token if token not in vocabulary.ids]
    if not tokens:
        return vocabulary
    phrases = {token for token in tokens if family.spans_words(family.to_piece(token))}
    if phrases and not vocabulary.phrases:
        validate_phrase_support(vocabulary.pipeline)
    token_scores = {token: scores[piece] for token, piece in piece_by_token.items() if piece in scores}

    size = len(vocabulary)
    data = ModelData(vocabulary.tokens, vocabulary.scores, vocabulary.merges)
    data = family.extend_model(data, NewTokens(tokens, phrases, token_scores, eager))
    slots = find_unused_slots(vocabulary)[: len(data.tokens) - size]
    replaced_tokens = {vocabulary.tokens[slot] for slot in slots}
    return replace(
        vocabulary,
        tokens=_move_into_slots(data.tokens, size, slots),
        scores=data.scores and _move_into_slots(data.scores, size, slots),
        merges=data.merges,
        added=tuple(token for token in vocabulary.added if token.content not in replaced_tokens),
        phrases=vocabulary.phrases | phrases,
    )


def disable_phrases(vocabulary: Vocabulary) -> Vocabulary:
    """Return a vocabulary with the same tokens and ids that never produces one of `vocabulary.phrases`."""
    if not vocabulary.phrases:
        return vocabulary
    pipeline = vocabulary.family.add_phrase_splitter(vocabulary.resolved_pipeline, ())
    return replace(vocabulary, phrases=frozenset(), pipeline=pipeline)


def normalize_piece(vocabulary: Vocabulary, piece: str) -> str | None:
    """Return `piece` after the normalizer of `vocabulary`, or None if no text could produce it."""
    family, text = vocabulary.family, get_surface_form(piece)
    if not (text.isascii() and text.isalpha() and text.islower()):
        text = " ".join(vocabulary.normalize(text).split())
    if not text or len(text) > MAX_WORD_LENGTH or any(token.content in text for token in vocabulary.added):
        return None
    piece = CONTINUATION + text if is_continuation(piece) else text
    if is_continuation(piece) and family.spans_words(piece):
        # A phrase can directly follow a word only if it starts with punctuation.
        if text[0].isalnum():
            return None
        if not family.marks_spaces:
            piece = text
    return piece if family.can_produce(piece) else None


def find_unused_slots(vocabulary: Vocabulary) -> list[int]:
    """Return the ids of the placeholders, such as `[unused0]`, that new tokens may replace.

    A placeholder is in use if it is a special token, or if it is an added token while others are not.
    ModernBERT registers all its placeholders as added tokens, and uses none.
    """
    tokens = vocabulary.tokens
    added = {token.content for token in vocabulary.added}
    special = {token.content for token in vocabulary.added if token.special}
    special.update(vocabulary.special_tokens.values())
    slots = [
        token_id
        for token_id in sorted(vocabulary.special_ids)
        if is_unused_slot(tokens[token_id]) and tokens[token_id] not in special
    ]
    return [token_id for token_id in slots if tokens[token_id] not in added] or slots


def find_new_ids(vocabulary: Vocabulary, base: Vocabulary) -> list[int]:
    """Return the ids of the tokens of `vocabulary` that `base` lacks."""
    return [token_id for token_id, token in enumerate(vocabulary.tokens) if token not in base.ids]


def _move_into_slots[T](values: Sequence[T], size: int, slots: Sequence[int]) -> tuple[T, ...]:
    """Move the values from index `size` on to the indices `slots`, and keep the remainder at the end."""
    moved = list(values[:size])
    for slot, value in zip(slots, values[size:], strict=False):
        moved[slot] = value
    return (*moved, *values[size + len(slots) :])
