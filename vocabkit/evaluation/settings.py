"""The settings of `evaluate` and `probe`."""

from typing import Annotated, Literal

from msgspec import Meta

from vocabkit.settings import Settings


class EvaluateSettings(Settings, frozen=True, kw_only=True):
    """The settings of `evaluate`, which apply to every model.

    Attributes:
        query_prompt: The prefix of queries and rated texts. None keeps each model's prompt.
        document_prompt: The prefix of concept names and documents. None keeps each model's prompt.
        max_length: Truncate texts to this many tokens, if that is below a model's maximum length.
        batch_tokens: The number of tokens in a batch. None selects 2,048 on a CPU and 32,768 on a GPU.
        precision: A lower precision is faster, and reorders close candidates.
        baselines: Whether to also score character TF-IDF for matching, and BM25 for retrieval.
    """

    query_prompt: str | None = None
    document_prompt: str | None = None
    max_length: Annotated[int, Meta(ge=4, le=10**6)] | None = None
    batch_tokens: Annotated[int, Meta(ge=1, le=10**7)] | None = None
    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32"
    baselines: bool = True


class ProbeSettings(Settings, frozen=True, kw_only=True):
    """The settings of `probe`.

    Attributes:
        words: The approximate number of masked words. Run time is proportional to it.
        part: The part of the corpus to sample. `auto` selects `validation` if that part is large enough,
            or if a model was trained on the rest of the corpus.
        seed: The seed for sampling sentences and masks.
        corpus_words: The maximum number of words that are read to sample the sentences from.
    """

    words: Annotated[int, Meta(ge=1, le=200_000)] = 10_000
    part: Literal["auto", "validation", "all"] = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    corpus_words: Annotated[int, Meta(ge=1, le=10**9)] = 20_000_000
