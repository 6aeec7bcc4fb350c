"""The results of `adapt`."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from vocabkit.adaptation.settings import Init


class ChangedWord(Struct, frozen=True):
    """A word that the adapted model tokenizes differently.

    Attributes:
        word: The word.
        before: Its tokens in the original model.
        after: Its tokens in the adapted model.
        cosine: The cosine similarity of the two models' vectors for it.
    """

    word: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    cosine: float


class AdaptCheck(Struct, frozen=True, kw_only=True):
    """A comparison of the adapted model with the original, on text that was not trained on.

    Attributes:
        text: Whether the sentences are held out from the corpus or built in.
        sentences: The number of sentences.
        changed_sentences: The number that are tokenized differently. `agreement` uses a sample of them.
        tokens_before: The token count of all sentences with the original vocabulary.
        tokens_after: Their token count with the new vocabulary.
        measure: `cosine`, `spearman`, `same_label`, `tag_f1`, `same_answer` or `same_prediction`.
        agreement: The value of `measure`, where 1 is perfect. None if there was nothing to measure, as when
            no sentence changed or a tagger tags nothing.
        harmful: Whether `agreement` is below the warning threshold of `measure`.
        most_changed: The words whose vectors changed most.
    """

    text: Literal["corpus", "built-in"]
    sentences: int
    changed_sentences: int
    tokens_before: int
    tokens_after: int
    measure: str
    agreement: float | None
    harmful: bool
    most_changed: tuple[ChangedWord, ...]


class GlossaryGain(Struct, frozen=True):
    """How often a synonym or definition of a held-out concept ranks that concept's name first.

    Attributes:
        concepts: The number of held-out concepts.
        queries: The number of their synonyms and definitions that were matched.
        top1_before: The top-1 accuracy of the original model.
        top1_after: The top-1 accuracy of the adapted model.
        low: The lower bound of the 95% interval of the gain. None if there are too few concepts.
        high: The upper bound.
    """

    concepts: int
    queries: int
    top1_before: float
    top1_after: float
    low: float | None
    high: float | None


class SearchCheck(Struct, frozen=True, kw_only=True):
    """How well sentences that were removed from held-out documents retrieve the rest of those documents.

    Attributes:
        kept: Whether the word vectors were added to the model. That requires `low` to be positive.
        passages: The number of encoded passages: one per abstract, several for a long document.
        held_out: The number of held-out documents.
        queries: The number of queries that were extracted from them.
        before: nDCG@10, from 0 to 1, without the word vectors. None if the corpus is too small to check.
        after: nDCG@10 with the word vectors.
        low: The lower bound of the 95% interval of the gain.
        high: The upper bound.
        new_tokens: The number of tokens that were added for the word vectors.
    """

    kept: bool
    passages: int
    held_out: int
    queries: int
    before: float | None = None
    after: float | None = None
    low: float | None = None
    high: float | None = None
    new_tokens: int = 0

    def format_summary(self) -> list[str]:
        """Return two lines: the measurement, and whether the word vectors were added."""
        if self.before is None or self.after is None:
            measurement = (
                f"Search: {self.passages:,} passages are too few to show a gain on. The check needs at least "
                "50 documents of two or more sentences."
            )
        else:
            interval = ""
            if self.low is not None and self.high is not None:
                interval = f" (gain {100 * self.low:+.1f} to {100 * self.high:+.1f})"
            measurement = (
                f"Search: {self.queries:,} queries extracted from {self.held_out:,} held-out documents find "
                f"them with nDCG@10 {100 * self.before:.1f} before and "
                f"{100 * self.after:.1f} after{interval}."
            )
        if not self.kept:
            return [
                measurement,
                "No gain is shown, so no word vectors were added: the model searches as it did.",
            ]
        return [
            measurement,
            f"Added word vectors from {self.passages:,} passages, with {self.new_tokens:,} new tokens. "
            "Real queries usually gain less: measure yours with `vocabkit evaluate`.",
        ]


class AdaptResult(Struct, frozen=True, kw_only=True):
    """The result of `adapt`. As a path, it is `output`.

    Attributes:
        output: The directory of the adapted model.
        init: The initialization method that was used.
        vocab_size: The size of the new vocabulary.
        shared_tokens: The number of tokens that keep their embeddings.
        new_tokens: The number of tokens that got new embeddings.
        dropped_tokens: The number of original tokens, other than `[unused]` slots, that were removed.
        examples: The number of text windows that the new embeddings were trained on.
        calibrated: Whether the new tokens' masked-LM biases were fitted to the corpus.
        fallback_tokens: The new tokens that are absent from the corpus, and were trained on synthetic text.
        check: The comparison with the original model. None if only `search` changed it.
        glossary: The gain on held-out concepts, if there are any.
        search: The result of `search`, if it was requested.
    """

    output: Path
    init: Init
    vocab_size: int
    shared_tokens: int
    new_tokens: int
    dropped_tokens: int
    examples: int
    calibrated: bool
    fallback_tokens: tuple[str, ...]
    check: AdaptCheck | None = None
    glossary: GlossaryGain | None = None
    search: SearchCheck | None = None

    def __fspath__(self) -> str:
        return str(self.output)
