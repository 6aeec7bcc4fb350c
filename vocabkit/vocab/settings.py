"""The settings of `build_vocab` and `inject`."""

from typing import Annotated, Literal

import msgspec

from vocabkit.morphology.lexicon import BUILTIN
from vocabkit.privacy import MIN_SOURCES
from vocabkit.settings import Settings
from vocabkit.vocab.counts import MAX_DISTINCT_WORDS

MAX_PHRASES = 100_000

_Count = Annotated[int, msgspec.Meta(ge=0)]


class BuildSettings(Settings, frozen=True, kw_only=True):
    """How `build_vocab` trains a vocabulary.

    Attributes:
        size: The number of tokens, including special tokens, the alphabet and reserved morphemes.
        algorithm: SentencePiece's trainer for the `wordpiece` form. The other forms have one trainer each.
        cased: Whether capitals and accents are kept.
        morphemes: The number of slots reserved for pieces of the lexicon that training would omit.
        affixes: The lexicon for `morphemes`: files, directories and `builtin`.
        max_words: The most distinct words that are counted, which limits memory. The rarest are dropped.
        form: The tokenizer family to write.
    """

    size: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 32_000
    algorithm: Literal["unigram", "bpe"] = "bpe"
    cased: bool = False
    morphemes: Annotated[int, msgspec.Meta(ge=0)] = 0
    affixes: tuple[str, ...] = (BUILTIN,)
    max_words: Annotated[int, msgspec.Meta(ge=1_000)] = MAX_DISTINCT_WORDS
    form: Literal["wordpiece", "bpe", "unigram"] = "wordpiece"


class InjectSettings(Settings, frozen=True, kw_only=True):
    """The token budgets and selection options of `inject`.

    Attributes:
        affixes: Affix list files or directories. `builtin` is vocabkit's own lexicon.
        morphemes: Maximum number of morphemes to add. None is the number of unused slots, or 994 if there
            are none.
        terms: Maximum number of whole words to add from the corpus.
        segmenter: The segmenter of the result. None keeps that of the base vocabulary.
        min_documents: Number of independent sources, such as patients, in which a term, phrase or learned
            stem must occur.
        phrases: Maximum number of multi-word tokens to add from the corpus and the glossary.
        glossary_terms: Maximum number of whole words to add from the glossary.
    """

    affixes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = (BUILTIN,)
    morphemes: _Count | None = None
    terms: _Count = 0
    segmenter: Literal["wordpiece", "unigram"] | None = None
    min_documents: Annotated[int, msgspec.Meta(ge=2)] = MIN_SOURCES
    phrases: Annotated[int, msgspec.Meta(ge=0, le=MAX_PHRASES)] = 0
    glossary_terms: _Count = 2000
