"""Aggregate per-example predictions into metrics, intervals and gains over a reference model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from vocabkit.evaluation.datasets import EvaluationDataset
from vocabkit.evaluation.results import ExampleOutcome, LinkingScore, ModelScore, OperatingPoint, PairedGain
from vocabkit.evaluation.statistics import (
    compute_mean_interval,
    compute_paired_gain,
    compute_spearman_gain,
    compute_spearman_interval,
    compute_spearman_terms,
)
from vocabkit.intervals import Interval
from vocabkit.linking import DEFAULT_MIN_CONFIDENCE, Link, Mention
from vocabkit.privacy.contamination import TrainingDataHashes, normalize_text_key

_CURVE_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The output of a model, an index or a baseline on a dataset.

    Each sequence has an item for each example, or is empty if it does not apply. `ExampleOutcome` and
    `ModelScore` describe the fields.
    """

    name: str
    metric_values: dict[str, list[float]]
    ranks: Sequence[int | None]
    answers: Sequence[str] = ()
    similarities: Sequence[float] = ()
    tokens: Sequence[tuple[str, ...]] = ()
    seen: Sequence[bool] = ()
    truncated_count: int = 0
    truncated_fraction: float = 0.0
    linking: LinkingScore | None = None


class LinkedMention(NamedTuple):
    """A mention, the ids of its correct concepts in an index's terminology, and that index's link."""

    mention: Mention
    gold_ids: frozenset[str]
    link: Link

    @property
    def rank(self) -> int | None:
        """The rank of the first correct link, among `link` and its runners-up."""
        for rank, link in enumerate((self.link, *self.link.runners_up), 1):
            ids = set(link.concept_ids)
            # Every linked concept must be correct, and a composite mention needs all of its concepts.
            if ids and (ids == self.gold_ids if self.mention.composite else ids <= self.gold_ids):
                return rank
        return None


def compute_model_score(
    dataset: EvaluationDataset, predictions: Predictions, reference: Predictions, seen: Sequence[bool]
) -> ModelScore:
    """Score `predictions` on the unseen examples, or on all examples if none is unseen.

    Args:
        dataset: The examples.
        predictions: The output to score.
        reference: The output to compute gains over. There are no gains if it is `predictions` itself.
        seen: Whether any model was trained on each example, so that all are scored on the same examples.
    """
    seen_indices = [index for index, is_seen in enumerate(seen) if is_seen]
    unseen_indices = [index for index, is_seen in enumerate(seen) if not is_seen]
    scored_indices = unseen_indices or seen_indices
    token_pairs = enumerate(zip(predictions.tokens, reference.tokens, strict=False))
    changed = {index for index, (tokens, reference_tokens) in token_pairs if tokens != reference_tokens}
    changed_indices = sorted(changed.intersection(scored_indices))

    def compute_gains(indices: Sequence[int]) -> dict[str, PairedGain]:
        if predictions is reference or not indices:
            return {}
        gains = _compute_gains(dataset, reference, predictions, indices)
        if unseen_indices:
            return gains
        return {name: replace(gain, low=None, high=None, significant=False) for name, gain in gains.items()}

    outcomes = (
        ExampleOutcome(
            credit=predictions.metric_values[dataset.measure][index],
            rank=predictions.ranks[index],
            answer=answer,
            tokens=predictions.tokens[index] if predictions.tokens else (),
            changed=index in changed,
            seen=predictions.seen[index],
            similarity=predictions.similarities[index] if predictions.similarities else None,
        )
        for index, answer in enumerate(predictions.answers)
    )
    return ModelScore(
        model=predictions.name,
        metrics=_compute_metrics(dataset, predictions, scored_indices),
        interval=_compute_interval(dataset, predictions, unseen_indices) if unseen_indices else None,
        gains=compute_gains(scored_indices),
        against=None if predictions is reference else reference.name,
        changed=len(changed_indices),
        gains_on_changed=compute_gains(changed_indices),
        seen_metrics=_compute_metrics(dataset, predictions, seen_indices) if seen_indices else {},
        cut_texts=predictions.truncated_count,
        unread_share=predictions.truncated_fraction,
        linking=predictions.linking,
        outcomes=tuple(outcomes),
    )


def compute_linking_score(items: Sequence[LinkedMention], hashes: TrainingDataHashes) -> LinkingScore:
    """Score an index's links, which were made without a threshold. `hashes` is its training data."""
    answerable = [item for item in items if item.gold_ids]
    hits_by_mention: dict[tuple[str, frozenset[str]], list[bool]] = defaultdict(list)
    for item in answerable:
        hits_by_mention[normalize_text_key(item.mention.text), item.gold_ids].append(item.rank == 1)
    unseen_accuracies = [
        fmean(hits) for (text, _), hits in hits_by_mention.items() if not hashes.has_text(text)
    ]
    links = [(item.link.confidence, item.rank == 1) for item in items if item.link.concept_ids]

    def compute_operating_point(threshold: float) -> OperatingPoint:
        confidences = [confidence for confidence, _ in links if confidence >= threshold]
        hit_count = sum(is_correct for confidence, is_correct in links if confidence >= threshold)
        return OperatingPoint(
            min_confidence=threshold,
            links=len(confidences),
            precision=hit_count / len(confidences) if confidences else None,
            recall=hit_count / len(answerable),
            mean_confidence=fmean(confidences) if confidences else None,
        )

    return LinkingScore(
        mentions=len(answerable),
        unanswerable=len(items) - len(answerable),
        accuracy=fmean(item.rank == 1 for item in answerable),
        distinct_unseen=len(unseen_accuracies),
        distinct_unseen_accuracy=fmean(unseen_accuracies) if unseen_accuracies else None,
        default=compute_operating_point(DEFAULT_MIN_CONFIDENCE),
        curve=tuple(map(compute_operating_point, _CURVE_THRESHOLDS)),
    )


def _compute_metrics(
    dataset: EvaluationDataset, predictions: Predictions, indices: Sequence[int]
) -> dict[str, float]:
    if dataset.kind == "similarity":  # a pair's value depends on its ranks, so the subset is ranked again
        similarities, ratings = np.take(predictions.similarities, indices), np.take(dataset.ratings, indices)
        return {"spearman": float(compute_spearman_terms(similarities, ratings).mean())}
    return {
        metric: fmean(values[index] for index in indices)
        for metric, values in predictions.metric_values.items()
    }


def _compute_interval(
    dataset: EvaluationDataset, predictions: Predictions, indices: Sequence[int]
) -> Interval | None:
    if dataset.kind == "similarity":
        similarities, ratings = np.take(predictions.similarities, indices), np.take(dataset.ratings, indices)
        return compute_spearman_interval(similarities, ratings)
    groups = [dataset.cases[index].group for index in indices]
    return compute_mean_interval(np.take(predictions.metric_values[dataset.measure], indices), groups)


def _compute_gains(
    dataset: EvaluationDataset, before: Predictions, after: Predictions, indices: Sequence[int]
) -> dict[str, PairedGain]:
    if dataset.kind == "similarity":
        columns = (before.similarities, after.similarities, dataset.ratings)
        return {"spearman": compute_spearman_gain(*(np.take(column, indices) for column in columns))}
    groups = [dataset.cases[index].group for index in indices]
    return {
        metric: compute_paired_gain(
            np.take(values, indices), np.take(after.metric_values[metric], indices), groups
        )
        for metric, values in before.metric_values.items()
        if metric in after.metric_values
    }
