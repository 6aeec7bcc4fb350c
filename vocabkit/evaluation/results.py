"""The results of `evaluate` and `probe`. Metrics are fractions; field names are the keys of `--json`."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from vocabkit.tabular import TabularResult

DatasetKind = Literal["matching", "similarity", "retrieval"]

METRICS: dict[DatasetKind, tuple[str, ...]] = {
    "matching": ("top1", "top5", "mrr"),
    "similarity": ("spearman",),
    "retrieval": ("ndcg10", "recall100"),
}
"""The metrics of each kind of dataset. The first is the main metric."""


class EvaluationExample(Struct, frozen=True):
    """A query, or a rated pair.

    Attributes:
        id: Unique within the dataset.
        group: Shared by the examples that have the same answer, which are resampled together.
        texts: The query, or both texts of the pair.
        truth: The name of a correct concept, the start of a relevant document, or the rating.
    """

    id: str
    group: str
    texts: tuple[str, ...]
    truth: str


class ExampleOutcome(Struct, frozen=True):
    """One model's result on one example.

    Attributes:
        credit: The example's value of the main metric, which is the mean of these values.
        rank: The rank of the best correct candidate. None for a pair, and if an index's top 5 lack it.
        answer: The name of the top concept, the start of the top document, or the pair's similarity.
        tokens: The model's tokens for the example's texts.
        changed: Whether `tokens` differ from those of the first model.
        seen: Whether this model was trained on the example's text or concept.
        similarity: The similarity of a pair, as it was ranked. `answer` has fewer digits.
    """

    credit: float
    rank: int | None
    answer: str
    tokens: tuple[str, ...]
    changed: bool
    seen: bool = False
    similarity: float | None = None


class PairedGain(Struct, frozen=True):
    """The difference of a metric between two models on the same examples.

    Attributes:
        mean: The difference.
        low: The lower bound of its 95% interval. None if there are too few examples.
        high: The upper bound, or None likewise.
        p: The p-value of a permutation test.
        significant: Whether the interval excludes zero and `p` is below 0.05.
    """

    mean: float
    low: float | None
    high: float | None
    p: float
    significant: bool


class OperatingPoint(Struct, frozen=True):
    """The links of an index at one confidence threshold.

    Attributes:
        min_confidence: The threshold.
        links: The number of mentions that get a code.
        precision: The fraction of the links that are correct. None if there are no links.
        recall: The fraction of the answerable mentions that are linked correctly.
        mean_confidence: The mean confidence of the links. None if there are no links.
    """

    min_confidence: float
    links: int
    precision: float | None
    recall: float
    mean_confidence: float | None


class LinkingScore(Struct, frozen=True, kw_only=True):
    """The metrics of an index on all mentions of a dataset, seen or not, against the index's terminology.

    Attributes:
        mentions: The number of answerable mentions: those whose concept is in the terminology.
        unanswerable: The number of other mentions. A link for one of them is incorrect.
        accuracy: The fraction of the answerable mentions whose top candidate is correct.
        distinct_unseen: The number of distinct mentions that are in no examples or training data.
        distinct_unseen_accuracy: The accuracy on those, or None if there are none.
        default: The links at the default `min_confidence` of `link`.
        curve: The links at thresholds from 0 to 0.95.
    """

    mentions: int
    unanswerable: int
    accuracy: float
    distinct_unseen: int
    distinct_unseen_accuracy: float | None
    default: OperatingPoint
    curve: tuple[OperatingPoint, ...]


class ModelScore(Struct, frozen=True, kw_only=True):
    """The metrics of one model, index or baseline on the unseen examples of one dataset.

    If every example was seen, the metrics cover all of them, without intervals, and no gain is significant.

    Attributes:
        model: Its name.
        metrics: The value of each metric.
        interval: The 95% interval of the main metric. None if there are too few examples.
        gains: The difference from `against`, by metric. Empty for the first model.
        against: The first model. For a later model's fusion with BM25, the first model's fusion.
        changed: The number of examples that it tokenizes differently from the first model.
        gains_on_changed: `gains`, on those examples only.
        seen_metrics: The metrics on the examples that any of the models was trained on.
        cut_texts: The number of truncated texts.
        unread_share: The fraction of the dataset's characters that truncation removed.
        linking: Further metrics of an index. None for a model.
        outcomes: The result on each example of the dataset, in order. Empty for a baseline.
    """

    model: str
    metrics: dict[str, float]
    interval: tuple[float, float] | None
    gains: dict[str, PairedGain]
    against: str | None = None
    changed: int
    gains_on_changed: dict[str, PairedGain]
    seen_metrics: dict[str, float] = {}
    cut_texts: int = 0
    unread_share: float = 0.0
    linking: LinkingScore | None = None
    outcomes: tuple[ExampleOutcome, ...]


class DatasetResult(Struct, frozen=True, kw_only=True):
    """The scores of every model on one dataset.

    Attributes:
        name: The dataset's name, from its path.
        kind: Its task.
        measure: The main metric.
        case_count: The number of examples.
        seen_count: The number of examples that any of the models was trained on.
        candidate_count: The number of concepts or documents; 0 for similarity.
        left_out: The number of queries that were skipped, because no candidate is correct.
        missing_documents: The number of relevant documents that are not in the corpus. As in trec_eval,
            they count as missed.
        scores: One for each model, in order.
        baselines: One for each baseline.
        cases: The examples.
        files: The files that the dataset was read from.
    """

    name: str
    kind: DatasetKind
    measure: str
    case_count: int
    seen_count: int = 0
    candidate_count: int
    left_out: int
    missing_documents: int = 0
    scores: tuple[ModelScore, ...]
    baselines: tuple[ModelScore, ...] = ()
    cases: tuple[EvaluationExample, ...]
    files: tuple[str, ...] = ()


class ModelConfiguration(Struct, frozen=True, kw_only=True):
    """How a model encoded the texts.

    Attributes:
        model: Its name.
        pooling: Its pooling modes.
        similarity: Its similarity function. Empty for an index.
        max_length: The maximum token count of a document. None is unlimited.
        query_prompt: The prefix of each query.
        document_prompt: The prefix of each concept name or document.
    """

    model: str
    pooling: str
    similarity: str
    max_length: int | None
    query_prompt: str = ""
    document_prompt: str = ""


class EvaluateResult(TabularResult, Struct, frozen=True):
    """The result of `evaluate`.

    Attributes:
        models: The configuration of each model, in order.
        sets: The scores on each dataset.
        precision: The precision that the models ran in.
    """

    models: tuple[ModelConfiguration, ...]
    sets: tuple[DatasetResult, ...]
    precision: str = "fp32"

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each dataset and model or baseline. `gain` is that of the metric `measure`."""
        metrics = dict.fromkeys(metric for dataset in self.sets for metric in METRICS[dataset.kind])
        return [
            {
                "dataset": dataset.name,
                "model": score.model,
                **{metric: score.metrics.get(metric) for metric in metrics},
                "measure": dataset.measure,
                "against": score.against,
                "gain": gain and gain.mean,
                "gain_low": gain and gain.low,
                "gain_high": gain and gain.high,
                "significant": gain and gain.significant,
            }
            for dataset in self.sets
            for score in (*dataset.scores, *dataset.baselines)
            for gain in [score.gains.get(dataset.measure)]
        ]


class Estimate(Struct, frozen=True):
    """A metric of `probe`, with a bootstrap interval over documents.

    Attributes:
        value: The metric.
        low: The lower bound of its 95% interval. None if there are too few documents.
        high: The upper bound, or None likewise.
        count: The number of masked words or tokens that it is computed from.
    """

    value: float
    low: float | None
    high: float | None
    count: int


class ModelProbe(Struct, frozen=True, kw_only=True):
    """The metrics of `probe` for one model. A metric is None if no masked word qualifies for it.

    Attributes:
        model: Its name.
        bits_per_character: The code length of the masked words.
        length_bits_per_character: The part of `bits_per_character` that encodes the words' token counts.
        difference: `bits_per_character` minus that of the first model, paired by word.
        changed_bits_per_character: On the words that it tokenizes differently from the first model.
        changed_difference: `difference` on those words.
        unchanged_bits_per_character: On the other words.
        unchanged_difference: `difference` on the other words.
        drift: The KL divergence from the first model, in nats per masked token.
        new_token_probability: The mean total probability of the tokens that the first model lacks.
        new_token_share: The fraction of masked tokens that are new. `new_token_probability` should be close.
        document_sums: The bits and characters of each document, in the same order for every model.
    """

    model: str
    bits_per_character: Estimate
    length_bits_per_character: float
    difference: Estimate | None = None
    changed_bits_per_character: Estimate | None = None
    changed_difference: Estimate | None = None
    unchanged_bits_per_character: Estimate | None = None
    unchanged_difference: Estimate | None = None
    drift: Estimate | None = None
    new_token_probability: Estimate | None = None
    new_token_share: Estimate | None = None
    document_sums: tuple[tuple[float, int], ...]


class ProbeResult(TabularResult, Struct, frozen=True, kw_only=True):
    """The result of `probe`.

    Attributes:
        part: The part of the corpus that was sampled.
        documents: The number of documents with a masked word.
        words: The number of masked words.
        characters: Their total length.
        unknown_words: The number of sampled words that stay unmasked, because a model maps them to `[UNK]`.
        models: The metrics of each model, in order.
    """

    part: Literal["validation", "all"]
    documents: int
    words: int
    characters: int
    unknown_words: int
    models: tuple[ModelProbe, ...]

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row for each model and each `Estimate` that it has."""
        return [
            {"model": model.model, "metric": metric, **asdict(estimate)}
            for model in self.models
            for metric, estimate in asdict(model).items()
            if isinstance(estimate, Estimate)
        ]
