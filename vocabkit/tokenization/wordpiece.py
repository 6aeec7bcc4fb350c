"""WordPiece (BERT, DistilBERT, MPNet, ELECTRA): greedy longest match, with `##` before a continuation."""

import unicodedata
from collections.abc import Collection, Container, Mapping
from functools import cache
from typing import Any

from tokenizers import pre_tokenizers

from vocabkit.tokenization.family import ModelData, NewTokens, TokenizerFamily
from vocabkit.tokenization.pipelines import (
    Json,
    add_whitespace_collapse,
    create_phrase_splitter,
    escape_character_class,
)
from vocabkit.tokenization.tokens import CONTINUATION, MAX_WORD_LENGTH, get_surface_form, is_continuation

_pre_tokenize = pre_tokenizers.BertPreTokenizer().pre_tokenize_str


class WordPiece(TokenizerFamily):
    """The family whose tokens are their own pieces."""

    marks_spaces = False

    def to_piece(self, token: str) -> str:
        return token

    def to_token(self, piece: str) -> str:
        return piece

    def spans_words(self, piece: str) -> bool:
        text = get_surface_form(piece)
        return not (text.isascii() and text.isalnum()) and len(_pre_tokenize(text)) > 1

    def can_produce(self, piece: str) -> bool:
        if not is_continuation(piece):
            return len(piece) <= MAX_WORD_LENGTH
        shortest_word = "a" + get_surface_form(piece)
        return len(shortest_word) <= MAX_WORD_LENGTH and len(_pre_tokenize(shortest_word)) == 1

    def encode_continuation(self, text: str, model: Any, ids: Mapping[str, int]) -> list[int]:
        tokens = tokenize_greedily(text, ids, CONTINUATION)
        return [ids[token if token in ids else model.unk_token] for token in tokens]

    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        return {"vocab": {token: token_id for token_id, token in enumerate(data.tokens)}}

    def extend_model(self, data: ModelData, new: NewTokens) -> ModelData:
        return ModelData((*data.tokens, *new.tokens))

    def add_phrase_splitter(self, pipeline: Json, phrases: Collection[str]) -> Json:
        punctuation = _get_punctuation_class()
        splitter = create_phrase_splitter(
            phrases,
            start=r"(?=\S)",
            end=rf"(?:(?![^\s{punctuation}])|(?<=[{punctuation}]))",
            word=rf"[^\s{punctuation}]+|[{punctuation}]",
        )
        normalizer = add_whitespace_collapse(pipeline["normalizer"])
        return pipeline | {"normalizer": normalizer, "pre_tokenizer": splitter}


def tokenize_greedily(
    word: str, tokens: Container[str], prefix: str = "", max_first_length: int | None = None
) -> list[str]:
    """Split `word` as WordPiece does, assuming that every single character is a token.

    Args:
        word: A normalized word.
        tokens: The tokens to match.
        prefix: `CONTINUATION` if `word` is the rest of a word.
        max_first_length: The most characters that the first token may cover.
    """
    pieces = []
    end = max_first_length or len(word)
    while word:
        while end > 1 and prefix + word[:end] not in tokens:
            end -= 1
        pieces.append(prefix + word[:end])
        word, prefix = word[end:], CONTINUATION
        end = len(word)
    return pieces


@cache
def _get_punctuation_class() -> str:
    """Return the characters that BERT splits on, escaped. `\\p{P}` follows a later Unicode version."""
    symbols = (chr(code) for code in range(0x20000) if unicodedata.category(chr(code))[0] in "PS")
    punctuation = "".join(symbol for symbol in symbols if len(_pre_tokenize("a" + symbol)) > 1)
    return escape_character_class(punctuation)
