"""The results of the vocabulary stage. Field names are the keys of `--json`."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from vocabkit.tabular import StatefulResult, TabularResult
from vocabkit.tokenization.vocabulary import Segmenter

Origin = Literal["lexicon", "stem", "term", "phrase", "step"]


class _DirectoryResult(StatefulResult, frozen=True):
    @property
    def output(self) -> Path:
        """The output directory, which the result stands for as a path. Manifests and `--json` omit it."""
        return Path(self.get_state("directory"))

    def __fspath__(self) -> str:
        return str(self.output)


class BuildResult(_DirectoryResult, frozen=True):
    """The result of `build_vocab`.

    Attributes:
        size: The number of tokens, which is below `requested_size` if the corpus is small.
        requested_size: `BuildSettings.size`.
        algorithm: The trainer that was used.
        words: The number of whitespace-separated words in the training part of the corpus.
        distinct_words: The number of distinct normalized words.
        morphemes: The tokens in the reserved slots, most used first.
    """

    size: int
    requested_size: int
    algorithm: str
    words: int
    distinct_words: int
    morphemes: tuple[str, ...]


class ConvertResult(_DirectoryResult, frozen=True):
    """The result of `convert`.

    Attributes:
        size: The number of tokens.
        pieces: The number of pieces in the SentencePiece file: the sum of the next three fields.
        kept: The number of pieces that became tokens unchanged.
        normalised: The number of pieces that became tokens after normalization.
        dropped: The number of other pieces, by reason.
        characters_added: The number of tokens that were added to complete the alphabet.
        user_defined_symbols: The symbols that became added tokens. They are counted in `kept`.
    """

    size: int
    pieces: int
    kept: int
    normalised: int
    dropped: dict[str, int]
    characters_added: int
    user_defined_symbols: tuple[str, ...] = ()


class UnreachableToken(msgspec.Struct, frozen=True):
    """A token that no text produces.

    Attributes:
        id: The token's id.
        token: The token.
        cause: The reason why it is unreachable.
        inherited: Whether it was unreachable before the injection that wrote this vocabulary.
    """

    id: int
    token: str
    cause: str
    inherited: bool = False


class DuplicateToken(msgspec.Struct, frozen=True):
    """A `token` that has several `ids`."""

    token: str
    ids: tuple[int, ...]


class CheckResult(msgspec.Struct, frozen=True):
    """The result of `check`.

    Attributes:
        ok: Whether no error was found.
        size: The number of tokens.
        cased: Whether capitals are kept.
        segmenter: `wordpiece`, `bpe` or `unigram`.
        unreachable: The tokens that no text produces.
        duplicates: The tokens that have several ids.
        missing_special: The special tokens that an encoder needs and the vocabulary lacks.
        missing_characters: The missing tokens of the required alphabet. Without `x`, a word that starts with
            x is `[UNK]`; without `##x`, a word with a later x is.
        disagreements: Inconsistencies between the tokenizer's files, or between them and the model.
        inherited_faults: For an output of `inject`, the number of errors that its base had too; else None.
        new_faults: For an output of `inject`, the number of other errors; else None.
        word_boundary_error: A message if almost no token can start a word, so that common words are split.
    """

    ok: bool
    size: int
    cased: bool
    segmenter: str
    unreachable: tuple[UnreachableToken, ...]
    duplicates: tuple[DuplicateToken, ...]
    missing_special: tuple[str, ...]
    missing_characters: tuple[str, ...]
    disagreements: tuple[str, ...]
    inherited_faults: int | None = None
    new_faults: int | None = None
    word_boundary_error: str | None = None


class VocabularyOverlap(msgspec.Struct, frozen=True):
    """One vocabulary or lexicon in an `OverlapResult`.

    Attributes:
        name: Its name or path.
        tokens: The number of its distinct tokens, without special tokens and unused slots.
        own: The number of those that no other source has.
        own_share: `own` as a fraction of `tokens`.
    """

    name: str
    tokens: int
    own: int
    own_share: float


class PairOverlap(msgspec.Struct, frozen=True):
    """The number of tokens `shared` by the sources `first` and `second`, and its fraction of each."""

    first: str
    second: str
    shared: int
    share_of_first: float
    share_of_second: float


class OverlapResult(TabularResult, msgspec.Struct, frozen=True):
    """The result of `overlap`.

    Attributes:
        vocabularies: The counts of each source, in order.
        pairs: The counts of each pair of sources, in the order of `itertools.combinations`.
        shared_by_all: The number of tokens that every source has.
    """

    vocabularies: tuple[VocabularyOverlap, ...]
    pairs: tuple[PairOverlap, ...]
    shared_by_all: int

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each of `pairs`."""
        return [msgspec.structs.asdict(pair) for pair in self.pairs]


class Morpheme(msgspec.Struct, frozen=True):
    """A part of a word.

    Attributes:
        text: Its letters in the word.
        kind: Its function. A `stem` is a part that the lexicon does not list.
        form: Its entry in the lexicon, such as `arthr/o`.
        meaning: The meaning of that entry.
    """

    text: str
    kind: Literal["prefix", "root", "suffix", "inflection", "stem"]
    form: str
    meaning: str


class SegmentedWord(msgspec.Struct, frozen=True):
    """One whitespace-separated word in a `SegmentResult`.

    Attributes:
        word: The word as written.
        cuts: Its pieces, by the name of each vocabulary.
        morphemes: Its morphemes. Empty for an ordinary word, and if the analysis is uncertain.
        gloss: The combined meaning of the morphemes, such as `kidney pain`.
    """

    word: str
    cuts: dict[str, list[str]]
    morphemes: tuple[Morpheme, ...]
    gloss: str = ""


class SegmentResult(TabularResult, msgspec.Struct, frozen=True):
    """The result of `segment`.

    Attributes:
        vocabularies: The names of the vocabularies.
        words: The words of the text, in order.
        missing: The reason why there are no pieces, if stock BERT's vocabulary could not be loaded.
    """

    vocabularies: tuple[str, ...]
    words: tuple[SegmentedWord, ...]
    missing: str | None = None

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each word and vocabulary, or for each word if there is no vocabulary."""
        return [
            {
                "word": word.word,
                "vocabulary": name,
                "tokens": " ".join(word.cuts[name]) if name else None,
                "token_count": len(word.cuts[name]) if name else None,
                "morphemes": " + ".join(morpheme.text for morpheme in word.morphemes),
                "gloss": word.gloss,
            }
            for word in self.words
            for name in self.vocabularies or (None,)
        ]


class AddedToken(msgspec.Struct, frozen=True):
    """One new token, and one row of `added.tsv`.

    Attributes:
        token: The token as the tokenizer family writes it.
        id: Its id in the new vocabulary.
        origin: `lexicon` for a listed morpheme, `stem` for one learned from corpus words, `term` for a whole
            word, `phrase` for several words, and `step` for an intermediate BPE merge.
        meaning: The meaning in the lexicon, or an empty string.
        count: Number of occurrences in the tokenized corpus, or None without a corpus.
        source: `builtin`, the file name of a user's affix list, `glossary`, or empty for the corpus.
    """

    token: str
    id: int
    origin: Origin
    meaning: str
    count: int | None
    source: str


class RejectedToken(msgspec.Struct, frozen=True):
    """One candidate that was not added, and one row of `rejected.tsv`.

    Attributes:
        token: The candidate in WordPiece notation.
        origin: As in `AddedToken`.
        reason: Why it was rejected.
    """

    token: str
    origin: Origin
    reason: str


class InjectResult(TabularResult, msgspec.Struct, frozen=True):
    """A summary of the vocabulary that `inject` wrote. As a path, it is `output`.

    Attributes:
        output: The output directory.
        segmenter: The segmenter of the new vocabulary.
        size: Its number of tokens.
        slots_filled: Number of new tokens that replaced `[unused]` slots.
        appended: Number of new tokens after the last id of the base vocabulary.
        added: The new tokens: morphemes, then terms, then phrases, each in descending order of gain.
        rejected: The rejected candidates, sorted by token.
    """

    output: Path
    segmenter: Segmenter
    size: int
    slots_filled: int
    appended: int
    added: tuple[AddedToken, ...]
    rejected: tuple[RejectedToken, ...]

    def __fspath__(self) -> str:
        return str(self.output)

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each of `added`."""
        return [msgspec.structs.asdict(token) for token in self.added]
