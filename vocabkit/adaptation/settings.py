"""The settings of `adapt`."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.settings import Settings

Init = Literal["distill", "subpiece", "mean", "keep", "meaning", "context"]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Count = Annotated[int, Meta(ge=1, le=10**9)]


class AdaptSettings(Settings, frozen=True, kw_only=True):
    """The settings of `adapt`.

    Attributes:
        init: How new embeddings are initialized and trained. With a vocabulary, the default is `distill` if
            there is a corpus, and otherwise `subpiece`. Without one it is `meaning`, except `distill` with
            `shorten`, `search` or a task head, and `context` for a masked LM with only a corpus.
        terms: The maximum number of corpus words that `context` adds.
        seed: The seed of all random draws.
        examples: The average number of corpus windows per new token. The default depends on the model.
        max_examples: The total number of corpus windows. Each new token that occurs gets at least one.
        window: The approximate number of context tokens around the word that contains a new token.
        layers: The depth at which a masked LM's hidden states are distilled, if it has that many layers.
        learning_rate: The initial step size, as a fraction of the embeddings' standard deviation.
        corpus_words: The maximum number of words that are sampled from the corpus.
        train: `embeddings` changes no existing weight. `all` also trains the layers.
        shorten: Add the terms and phrases that save this percentage of the corpus's tokens.
        effort: A multiplier of the amount of training, and therefore of the run time.
        layer_learning_rate: The peak learning rate of the layers with `train="all"`.
        held_out: The fraction of a glossary's concepts, at most 500, that is reserved to measure the gain.
        min_documents: The number of independent sources, such as patients, that a word or phrase of the
            corpus needs to become a token.
        precision: The training precision. `auto` is bf16 where the GPU or CPU supports it. The weights and
            the check stay in fp32.
        search: Whether to add vectors for the corpus's words to each text's vector, to improve retrieval.
        checkpoint_seconds: The interval between checkpoints.
    """

    EXCLUDED_FROM_FINGERPRINT: ClassVar = frozenset({"checkpoint_seconds"})

    init: Init | None = None
    terms: Annotated[int, Meta(ge=0, le=1_000_000)] = 20_000
    seed: Seed = 0
    examples: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    max_examples: Count = 100_000
    window: Annotated[int, Meta(ge=2, le=510)] | None = None
    layers: Count = 8
    learning_rate: Annotated[float, Meta(gt=0, le=10)] = 0.2
    corpus_words: Count = 20_000_000
    train: Literal["embeddings", "all"] = "embeddings"
    shorten: Annotated[float, Meta(gt=0, le=60)] | None = None
    effort: Annotated[float, Meta(gt=0, le=100)] = 1.0
    layer_learning_rate: Annotated[float, Meta(gt=0, le=0.01)] = 1e-4
    held_out: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    min_documents: Annotated[int, Meta(ge=2)] = 3
    precision: Literal["auto", "fp32", "tf32", "bf16", "fp16"] = "auto"
    search: bool = False
    checkpoint_seconds: Annotated[float, Meta(ge=0)] = 60

    def validate_inputs(self, *, has_corpus: bool, has_vocab: bool) -> None:
        """Raise `VocabkitError` if a setting needs a missing corpus, or conflicts with a given vocabulary."""
        if self.shorten and has_vocab:
            raise VocabkitError("--shorten selects the tokens itself, so it cannot go with --vocab")
        if has_corpus:
            return
        if self.shorten:
            raise VocabkitError("--shorten finds its terms and phrases in text: pass --corpus")
        if self.search:
            raise VocabkitError("--search learns from the documents that are to be searched: pass --corpus")
        if self.init == "distill" and has_vocab:
            raise VocabkitError("distill learns from text: pass --corpus, or choose --init subpiece")
        if self.init == "context":
            raise VocabkitError("context learns from text: pass --corpus, or choose --init meaning")

    def resolve_init(
        self,
        *,
        has_corpus: bool,
        has_vocab: bool = True,
        has_head: bool = False,
        has_glossary: bool = False,
        is_masked_lm: bool = False,
    ) -> "AdaptSettings":
        """Return a copy whose `init` is set, by default to the method that suits the inputs and the model.

        Raises:
            VocabkitError: `validate_inputs` fails.
        """
        self.validate_inputs(has_corpus=has_corpus, has_vocab=has_vocab)
        if self.init:
            return self
        if has_vocab:
            return replace(self, init="distill" if has_corpus else "subpiece")
        if self.shorten or has_head or (self.search and not has_glossary):
            return replace(self, init="distill")
        precedes_pretraining = is_masked_lm and has_corpus and not has_glossary and self.train != "all"
        return replace(self, init="context" if precedes_pretraining else "meaning")
