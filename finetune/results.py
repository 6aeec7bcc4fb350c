"""The results of `finetune`, `predict`, `score` and `compare`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.intervals import Interval
from vocabkit.io.text import StrPath
from vocabkit.tabular import StatefulResult, TabularResult

if TYPE_CHECKING:
    import pandas


class Majority(msgspec.Struct, frozen=True):
    """The baseline that always predicts the most frequent true label.

    Attributes:
        label: That label. For ratings, the median.
        score: Its value of the main metric.
    """

    label: str
    score: float


class SeenScores(msgspec.Struct, frozen=True):
    """The examples whose text or patient the model was trained on.

    Attributes:
        count: Their number.
        score: The main metric on them.
        score_of_all: The main metric on the seen and unseen examples together, as a shared task computes it.
    """

    count: int
    score: float
    score_of_all: float


class Scores(TabularResult, msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The metrics of a split or a submission, on the examples that the model was not trained on.

    A metric is None if the task does not have it, or if every example was seen in training.

    Attributes:
        accuracy: The fraction of correct examples. For multilabel, all of an example's labels must match.
        f1: NER's F1, over entities with the exact span and type.
        precision: Over entities, labels or accepted answers.
        recall: Over entities or labels.
        mrr: QA's mean reciprocal rank.
        spearman: Spearman's correlation. For QA it is the official one, which ranks answer ids as strings.
        rank_correlation: For QA, Spearman's correlation of the ranks.
        pointwise_accuracy: For NLI, with each pair decoded independently.
        listwise_accuracy: For NLI, with each label used once among a premise's three hypotheses.
        micro_f1: The F1 of all labels' decisions together.
        macro_f1: The mean F1 of the labels.
        pearson: Pearson's correlation of the ratings.
        intervals: The 95% bootstrap interval of each metric, the main one first. None with too few groups.
        majority: The majority baseline.
        count: The number of scored examples.
        groups: The number of groups that the intervals resample.
        resampled_by: What a group is, such as `premise`.
        seen: The scores of the examples that were in training, if there are any.
        missing: From `score`, the ids without a prediction, which count as errors.
        unknown: From `score`, the predicted ids that the truth lacks.
        duplicates: From `score`, the number of repeated predictions, of which the first counts.
        tfidf: From `finetune`, the main metric of TF-IDF with logistic regression on the same examples.
        cut_share: From `finetune`, the fraction of examples that were truncated.
        overflow_share: From `finetune`, the fraction truncated by `max_length` even after `max_words`.
        listwise_groups: From `finetune`, the number of NLI premises with three hypotheses.
        pointwise_groups: From `finetune`, the number of other premises.
        given_order: From `finetune`, QA's metrics if every answer is accepted in its retrieval order.
    """

    accuracy: float | None = None
    f1: float | None = None
    precision: float | None = None
    recall: float | None = None
    mrr: float | None = None
    spearman: float | None = None
    rank_correlation: float | None = None
    pointwise_accuracy: float | None = None
    listwise_accuracy: float | None = None
    micro_f1: float | None = None
    macro_f1: float | None = None
    pearson: float | None = None
    intervals: dict[str, Interval | None]
    majority: Majority
    count: int
    groups: int
    resampled_by: str
    seen: SeenScores | None = None
    missing: tuple[str, ...] | None = None
    unknown: tuple[str, ...] | None = None
    duplicates: int | None = None
    tfidf: float | None = None
    cut_share: float | None = None
    overflow_share: float | None = None
    listwise_groups: int | None = None
    pointwise_groups: int | None = None
    given_order: dict[str, float] | None = None

    def to_records(self) -> list[dict[str, Any]]:
        """Return a row for each metric, the main one first: `metric`, `score`, `low`, `high` and `count`."""
        return [
            {"metric": name, **_format_score(getattr(self, name), interval), "count": self.count}
            for name, interval in self.intervals.items()
        ]


class FinetuneResult(StatefulResult, TabularResult, frozen=True, kw_only=True, omit_defaults=True):
    """The result of `finetune`, which is also the content of `metrics.json`.

    It can be passed as a run to `predict`, `score` and `compare`. As a path, it is the run's `model/`.

    Attributes:
        format_version: The version of this format.
        task: The task's name.
        model: The initial model, if one was named.
        preset: The preset, if one was used.
        dev: The scores on dev.
        test: The scores on test, if it has labels.
        training: Training metrics, such as `examples`, `steps` and `epoch_losses`.
        files: The file names of each split.
        notes: Messages about missing splits and labels.
    """

    format_version: int
    task: str
    model: str | None = None
    preset: str | None = None
    dev: Scores
    test: Scores | None = None
    training: dict[str, Any]
    files: dict[str, list[str]]
    notes: list[str]

    def __fspath__(self) -> str:
        return os.path.join(get_run_directory(self, "run"), "model")

    def to_records(self) -> list[dict[str, Any]]:
        """Return the rows of the dev and test scores, with the column `split`."""
        splits = {"dev": self.dev, "test": self.test}
        return [
            {"split": split, **record}
            for split, scores in splits.items()
            if scores
            for record in scores.to_records()
        ]


class PredictResult(StatefulResult, TabularResult, frozen=True):
    """The result of `predict`. Its table is that of a `.jsonl` output, and can be passed to `score`.

    Attributes:
        task: The run's task.
        output: The path of the predictions. None if no file was written.
        examples: The number of examples. For NER, the number of sentences.
        cut_share: The fraction of examples that were truncated.
    """

    task: str
    output: str | None
    examples: int
    cut_share: float

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each row of the predictions."""
        columns = self.get_state("columns")
        return [dict(zip(columns, cells, strict=True)) for cells in self.get_state("rows")]

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the predictions as a DataFrame, which has its columns even without rows."""
        return super().to_pandas().reindex(columns=self.get_state("columns"))


class ComparedRun(msgspec.Struct, frozen=True):
    """One side of a `Comparison`.

    Attributes:
        run: The run's directory.
        score: The main metric on the compared examples.
        interval: Its 95% interval. None with too few groups.
        confidence_when_right: The mean confidence of the correct predictions, if there are any.
        confidence_when_wrong: The mean confidence of the errors, if there are any.
        confusion: Counts by true label and then predicted label. For NER, they count words.
        cases_left_out: The number of examples that the other run lacks.
    """

    run: str
    score: float
    interval: Interval | None
    confidence_when_right: float | None
    confidence_when_wrong: float | None
    confusion: dict[str, dict[str, int]]
    cases_left_out: int


class Disagreement(msgspec.Struct, frozen=True):
    """An example's id and true label, with the different predictions of two runs and their confidences."""

    id: str
    truth: str
    first: str
    second: str
    first_confidence: float
    second_confidence: float


class Comparison(TabularResult, msgspec.Struct, frozen=True, kw_only=True):
    """Two runs on the examples that they share and that neither was trained on.

    A rating is neither correct nor incorrect, so for similarity the four counts and `mcnemar_p` are None.

    Attributes:
        task: The task's name.
        split: `dev` or `test`.
        measure: The name of the main metric.
        first: The first run's scores.
        second: The second run's scores.
        majority: The score of the majority baseline.
        seen: The number of shared examples that are excluded because either run was trained on them.
        both_right: The number of examples that both runs predicted correctly.
        only_first_right: The number that only the first did.
        only_second_right: The number that only the second did.
        neither_right: The number that neither did.
        mcnemar_p: McNemar's exact two-sided p-value, which assumes independent examples.
        difference: The second score minus the first.
        difference_interval: Its paired 95% interval, resampled by group. None with too few groups.
        disagreements: The examples with different predictions, the most confident first.
    """

    task: str
    split: str
    measure: str
    first: ComparedRun
    second: ComparedRun
    majority: float
    seen: int
    both_right: int | None
    only_first_right: int | None
    only_second_right: int | None
    neither_right: int | None
    mcnemar_p: float | None
    difference: float
    difference_interval: Interval | None
    disagreements: list[Disagreement]

    def to_records(self) -> list[dict[str, Any]]:
        """Return a row for each run and one for their difference, which has `mcnemar_p`."""
        rows = [(run.run, run.score, run.interval, None) for run in (self.first, self.second)]
        difference = ("second minus first", self.difference, self.difference_interval, self.mcnemar_p)
        return [
            {"run": name, "metric": self.measure, **_format_score(score, interval), "mcnemar_p": p_value}
            for name, score, interval, p_value in (*rows, difference)
        ]


def attach_run_directory(result: FinetuneResult, directory: Path) -> FinetuneResult:
    """Record in `result` that its run is in `directory`, and return it."""
    return result.attach_state(directory=directory.absolute())


def attach_predictions(result: PredictResult, columns: list[str], rows: Iterable[list[Any]]) -> PredictResult:
    """Record the table of predictions in `result`, and return it."""
    return result.attach_state(columns=columns, rows=list(rows))


def get_run_directory(run: StrPath, parameter: str) -> StrPath:
    """Return the directory of `run`, a path or a `FinetuneResult`. An error names `parameter`."""
    if isinstance(run, FinetuneResult):
        return Path(run.get_state("directory"))
    if not isinstance(run, str | os.PathLike):
        raise VocabkitError(
            f"{parameter} must be a run's directory or the result of finetune, not {type(run).__name__}"
        )
    return run


def _format_score(score: float | None, interval: Interval | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {"score": score, "low": low, "high": high}
