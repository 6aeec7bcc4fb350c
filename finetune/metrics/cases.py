"""`Case`, a run's outcome on one labeled example without its text, and `Metric`, a function of cases."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import LabelRow, group_by
from vocabkit.intervals import Interval, bootstrap_interval
from vocabkit.io.manifests import read_manifest
from vocabkit.io.text import StrPath
from vocabkit.models.config import read_json

CASES_VERSION = 1


class Case(msgspec.Struct, frozen=True):
    """An example's true and predicted label. Either is empty if that side lacks the example."""

    id: str
    group: str
    truth: str  # for NER, the result of `join_tags`
    predicted: str
    confidence: float = 0.0  # the probability of the prediction
    rank: int = 0  # among the predictions for the same question
    # Summed over a run's cases, the ratio of these two is the task's main metric.
    numerator: float = msgspec.field(default=0.0, name="credit")
    denominator: float = msgspec.field(default=0.0, name="weight")
    seen: bool = False  # the model was trained on the text or the patient, so both terms are 0

    @property
    def is_correct(self) -> bool:
        return self.truth == self.predicted


class _CaseFile(msgspec.Struct):
    format_version: int
    cases: list[Case]


def match_cases(predictions: Sequence[LabelRow], truth: Sequence[LabelRow]) -> list[Case]:
    """Return a case for each row of `truth`, followed by any unknown answers to its questions.

    As in MEDIQA's evaluator, the first of duplicate predictions counts, and only once if `truth` repeats it.
    """
    predictions_by_key = {key: rows[0] for key, rows in group_by(predictions, lambda row: row.key).items()}
    questions = group_by(predictions_by_key.values(), lambda row: row.question_id).values()
    ranks = {row.key: rank for rows in questions for rank, row in enumerate(rows, 1) if row.question_id}
    groups = {row.question_id: row.group for row in truth if row.question_id}
    true_keys = {row.key for row in truth}
    unknown_answers = [
        replace(row, label="", group=groups[row.question_id])
        for row in predictions_by_key.values()
        if row.question_id in groups and row.key not in true_keys
    ]
    cases = []
    for true_row in (*truth, *unknown_answers):
        prediction = predictions_by_key.get(true_row.key, LabelRow("", ""))
        case = Case(
            id=true_row.name,
            group=true_row.group or true_row.question_id or true_row.id,
            truth=true_row.label,
            predicted=prediction.label,
            confidence=prediction.confidence,
            rank=ranks.get(true_row.key, 0),
            seen=true_row.seen or prediction.seen,
        )
        cases.append(case)
        if case.is_correct:
            predictions_by_key.pop(true_row.key, None)
    return cases


def get_cases_path(run: StrPath, split: str) -> Path:
    return Path(run, f"{split}.cases.json")


def write_cases(directory: Path, split: str, cases: list[Case]) -> None:
    """Write the cases of `split` into a run's temporary `directory`."""
    get_cases_path(directory, split).write_bytes(msgspec.json.encode(_CaseFile(CASES_VERSION, cases)))


def read_cases(run: StrPath, split: str) -> list[Case]:
    """Return the cases of a finished run's `dev` or `test` split."""
    read_manifest(run, "run")
    path = get_cases_path(run, split)
    if not path.is_file():
        raise VocabkitError(f"{run}: has no labeled {split} split")
    case_file: _CaseFile = read_json(path, _CaseFile, "a list of cases, or corrupt")
    if case_file.format_version > CASES_VERSION:
        raise VocabkitError(f"{path}: format version {case_file.format_version} is newer than this vocabkit")
    return case_file.cases


def compute_ratio(fractions: Sequence[tuple[float, float]]) -> float:
    """Divide the sum of the numerators by the sum of the denominators, or return 0."""
    denominator: float = sum(map(itemgetter(1), fractions))
    return sum(map(itemgetter(0), fractions)) / denominator if denominator else 0.0


class Metric(NamedTuple):
    """A function of cases. It has two steps, so that the bootstrap reads the cases only once.

    Attributes:
        summarize: Reduces the cases of one group, by default to a numerator and a denominator.
        combine: Computes the metric from the summaries of the groups.
        decompose: Replaces `summarize` in `compute_case_fractions`, for a metric that is not a ratio.

    >>> ACCURACY([Case("1", "g", "yes", "yes"), Case("2", "g", "yes", "no")])
    0.5
    """

    summarize: Callable[[Sequence[Case]], Any]
    combine: Callable[[Sequence[Any]], float] = compute_ratio
    decompose: Callable[[Sequence[Case]], list[tuple[float, float]]] | None = None

    def __call__(self, cases: Sequence[Case]) -> float:
        return self.combine(self.summarize_groups(cases))

    def summarize_groups(self, cases: Sequence[Case]) -> list[Any]:
        """Return the summary of each group, in the order of the group names."""
        groups = group_by(cases, lambda case: case.group)
        return [self.summarize(groups[name]) for name in sorted(groups)]

    def compute_case_fractions(self, cases: Sequence[Case]) -> list[tuple[float, float]]:
        """Return each case's numerator and denominator, whose `compute_ratio` is the metric."""
        return self.decompose(cases) if self.decompose else [self.summarize([case]) for case in cases]

    def compute_interval(self, cases: Sequence[Case]) -> Interval | None:
        """Return the 95% interval. Sorting makes it independent of the row order and the group names."""
        return bootstrap_interval(sorted(self.summarize_groups(cases)), self.combine)


def _summarize_accuracy(cases: Sequence[Case]) -> tuple[float, float]:
    labeled_cases = [case for case in cases if case.truth]
    return sum(case.is_correct for case in labeled_cases), len(labeled_cases)


ACCURACY = Metric(_summarize_accuracy)


def create_micro_metrics(split_label: Callable[[str], Set[Any]]) -> dict[str, Metric]:
    """Return micro-averaged F1, precision and recall. `split_label` gives items such as entities."""
    split_label = lru_cache(maxsize=4096)(split_label)

    def create_metric(true_weight: int, predicted_weight: int) -> Metric:
        def summarize(cases: Sequence[Case]) -> tuple[float, float]:
            numerator = denominator = 0
            for case in cases:
                truth, predicted = split_label(case.truth), split_label(case.predicted)
                numerator += (true_weight + predicted_weight) * len(truth & predicted)
                denominator += true_weight * len(truth) + predicted_weight * len(predicted)
            return numerator, denominator

        return Metric(summarize)

    return {"f1": create_metric(1, 1), "precision": create_metric(0, 1), "recall": create_metric(1, 0)}


def create_macro_f1(split_label: Callable[[str], Set[str]]) -> Metric:
    """Return the mean F1 of the labels that are true or predicted at least once."""

    def summarize(cases: Sequence[Case]) -> list[str]:
        """List `+label` for each true positive, and `-label` for each error."""
        outcomes = []
        for case in cases:
            truth, predicted = split_label(case.truth), split_label(case.predicted)
            outcomes += [f"+{label}" for label in truth & predicted]
            outcomes += [f"-{label}" for label in truth ^ predicted]
        return sorted(outcomes)

    def combine(groups: Sequence[list[str]]) -> float:
        counts = Counter(chain.from_iterable(groups))
        labels = sorted({outcome[1:] for outcome in counts})
        scores = [
            2 * counts[f"+{label}"] / (2 * counts[f"+{label}"] + counts[f"-{label}"]) for label in labels
        ]
        return sum(scores) / max(len(scores), 1)

    return Metric(summarize, combine)
