"""The interface that each tokenizer family implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from vocabkit.tokenization.pipelines import Json
from vocabkit.tokenization.tokens import CONTINUATION

Merge = tuple[str, str]


class ModelData(NamedTuple):
    """The part of a tokenizer that new tokens extend: tokens and unigram scores by id, merges by rank."""

    tokens: tuple[str, ...]
    scores: tuple[float, ...] | None = None
    merges: tuple[Merge, ...] = ()


class NewTokens(NamedTuple):
    """Tokens to add to a model.

    Attributes:
        tokens: The tokens, none of which the model has.
        phrases: Those of `tokens` that the pre-tokenizer will keep whole.
        scores: The minimum unigram score of some of `tokens`.
        eager: Whether BPE merges them as early as is safe, instead of last.
    """

    tokens: list[str]
    phrases: Collection[str]
    scores: Mapping[str, float]
    eager: bool


class TokenizerFamily(ABC):
    """How a kind of tokenizer writes tokens, splits words and takes new tokens. Instances have no state."""

    word_prefix = ""
    """The text that a word needs before it to be tokenized as it is inside a sentence."""
    marks_spaces = True
    """Whether tokens distinguish `(p` from `( p`."""
    is_converted = False
    """Whether a unigram model has replaced the original one, as by `inject --segmenter unigram`."""

    @abstractmethod
    def to_piece(self, token: str) -> str:
        """Return the piece that `token` represents."""

    @abstractmethod
    def to_token(self, piece: str) -> str:
        """Return the token that represents `piece`."""

    @abstractmethod
    def spans_words(self, piece: str) -> bool:
        """Return whether the family's standard pre-tokenizer splits `piece`."""

    @abstractmethod
    def serialize_model(self, data: ModelData, added: Collection[str], phrases: Collection[str]) -> Json:
        """Return the keys of `model` in `tokenizer.json` for `data`, whose tokens include the other two."""

    @abstractmethod
    def extend_model(self, data: ModelData, new: NewTokens) -> ModelData:
        """Return `data` with `new` appended, and with any scores, merges or tokens that `new` needs."""

    @abstractmethod
    def add_phrase_splitter(self, pipeline: Json, phrases: Collection[str]) -> Json:
        """Return `pipeline` with a pre-tokenizer that keeps `phrases` whole, and splits the rest alike."""

    def to_model_token(self, token: str) -> str:
        """Return the string that the model of `tokenizers` matches for `token`."""
        return token

    def can_produce(self, piece: str) -> bool:
        """Return whether the tokenization of any text could contain the normalized `piece`."""
        return True

    def encode_continuation(self, text: str, model: Any, ids: Mapping[str, int]) -> list[int]:
        """Return the ids of `text` as the rest of a word, from the `tokenizers` model or the token `ids`."""
        word = self.to_model_token(self.to_token(CONTINUATION + text))
        return [token.id for token in model.tokenize(word)]
