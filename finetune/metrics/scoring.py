"""`score` computes a task's metrics on a submission, and `compare` their difference between two runs."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from vocabkit.arguments import resolve_settings
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Examples, LabelRow, format_cell, group_by, split_tags
from vocabkit.finetune.data.labels import CustomLabels, match_class_numbers, normalize_label
from vocabkit.finetune.data.source import ExamplesInput, Source, create_source
from vocabkit.finetune.data.splits import mark_seen
from vocabkit.finetune.data.submissions import match_ids, read_label_rows, read_truth
from vocabkit.finetune.metrics.cases import Case, get_cases_path, match_cases, read_cases
from vocabkit.finetune.results import (
    ComparedRun,
    Comparison,
    Disagreement,
    Majority,
    PredictResult,
    Scores,
    SeenScores,
    get_run_directory,
)
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks import get_task
from vocabkit.finetune.tasks.base import Task
from vocabkit.intervals import bootstrap_interval
from vocabkit.io.manifests import read_manifest
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.privacy.contamination import read_training_hashes
from vocabkit.progress import log_message

_MAX_DENSE_LABELS = 200  # with more labels, a confusion matrix omits its zeros


def score(
    task: str,
    submission: ExamplesInput | PredictResult,
    truth: ExamplesInput,
    *,
    pairs: ExamplesInput | None = None,
    settings: FinetuneSettings | Mapping[str, Any] | None = None,
    run: StrPath | None = None,
    encoding: str | None = None,
) -> Scores:
    """Score predictions against the true labels. For MEDIQA, the scores are those of its evaluator.

    Args:
        task: `classify`, `multilabel`, `similarity`, `ner`, `nli`, `rqe` or `qa`.
        submission: The predictions, as a path, a table in memory or the result of `predict`.
        truth: A truth file of ids and labels, or the labeled data itself.
        pairs: The data, if `truth` is a truth file. It tells which pairs share a premise or a question, so
            that the intervals resample those groups.
        settings: They name the columns and labels of the data, as for `finetune`.
        run: The run that predicted, as a directory or the result of `finetune`. Texts that it was trained
            on are scored separately. It is not needed for a run's own submission, or for one with the
            column `seen`.
        encoding: The encoding of files that are not Unicode. None detects it.

    Returns:
        The metrics with their intervals, and the ids that are missing, unknown or repeated.

    Raises:
        VocabkitError: `task` is unknown, an input is malformed, or `truth` has no labels.
    """
    definition, settings = get_task(task), resolve_settings(settings, FinetuneSettings)
    encoding = normalize_encoding(encoding)
    run = None if run is None else get_run_directory(run, "run")
    if isinstance(submission, PredictResult):
        submission = submission.to_records()
    source = create_source(
        submission, "the predictions", parameter="submission", text_count=1, encoding=encoding
    )
    true_source = create_source(truth, "the true examples", parameter="truth", encoding=encoding)
    # The column settings describe `pairs`, if it is given.
    truth_settings = settings if pairs is None else FinetuneSettings(label_separator=settings.label_separator)
    examples, true_rows = read_truth(definition, true_source, truth_settings)
    predictions = definition.read_submission(source, examples)
    if predictions is None:
        # If a true label contains a comma or a semicolon, a predicted one may too.
        has_punctuation = any(re.search("[,;]", row.label) for row in true_rows)
        submission_settings = replace(truth_settings, label_separator="|" if has_punctuation else None)
        predictions = read_label_rows(definition, source, submission_settings)
    if pairs is not None:
        pair_source = create_source(pairs, "the pairs", parameter="pairs", encoding=encoding)
        examples = definition.read_examples(pair_source, settings)
        true_rows = _copy_groups(true_rows, examples, true_source, pair_source)
    true_rows = _apply_run_metadata(true_rows, examples, source, run)
    predictions = _match_labels(definition, match_ids(predictions, true_rows), true_rows, source)

    predicted_names = {row.key: row.name for row in predictions}
    true_names = {row.key: row.name for row in true_rows}
    known_keys = true_names.keys() | {example.key for example in examples if example.origin.exclusion}
    return replace(
        compute_scores(definition, predictions, true_rows),
        missing=tuple(name for key, name in true_names.items() if key not in predicted_names),
        unknown=tuple(name for key, name in predicted_names.items() if key not in known_keys),
        duplicates=len(predictions) - len(predicted_names),
    )


def compute_scores(task: Task, predictions: Sequence[LabelRow], truth: Sequence[LabelRow]) -> Scores:
    """Compute each of the task's metrics and its interval, on the examples that were not in training."""
    all_cases = match_cases(predictions, truth)
    cases = [case for case in all_cases if not case.seen]
    seen_cases = [case for case in all_cases if case.seen]
    labeled_cases = [case for case in all_cases[: len(truth)] if not case.seen]
    values: dict[str, Any] = {name: metric(cases) for name, metric in task.metrics.items() if labeled_cases}
    seen_scores = None
    if seen_cases:
        seen_scores = SeenScores(len(seen_cases), task.main_metric(seen_cases), task.main_metric(all_cases))
    return Scores(
        **values,
        intervals={name: metric.compute_interval(cases) for name, metric in task.metrics.items()},
        majority=_score_majority_baseline(task, labeled_cases or seen_cases),
        count=len(labeled_cases),
        groups=len({case.group for case in cases}),
        resampled_by=task.data_format.group_name if truth[0].group or truth[0].question_id else "pair",
        seen=seen_scores,
    )


def _score_majority_baseline(task: Task, cases: Sequence[Case]) -> Majority:
    """Score the constant prediction of the most frequent true label."""
    label = task.labels.get_majority_label([case.truth for case in cases])
    return Majority(label, task.main_metric([replace(case, predicted=label) for case in cases]))


def _copy_groups(
    rows: list[LabelRow], pairs: Examples, true_source: Source, pair_source: Source
) -> list[LabelRow]:
    rows, groups = match_ids(rows, pairs), {pair.key: pair.group for pair in pairs}
    if missing := [row.name for row in rows if row.key not in groups]:
        raise VocabkitError(
            f"{pair_source}: lacks {len(missing):,} ids of {true_source}, such as {format_cell(missing[0])}"
        )
    return [replace(row, group=groups[row.key]) for row in rows]


def _apply_run_metadata(
    rows: list[LabelRow], examples: Examples, submission: Source, run: StrPath | None
) -> list[LabelRow]:
    """Set `seen` and missing groups from the cases that are stored beside `submission`, or from `run`."""
    stored_cases: dict[str, Case] = {}
    if (path := submission.path) and get_cases_path(path.parent, path.stem).is_file():
        stored_cases = {case.id: case for case in read_cases(path.parent, path.stem)}
    seen_names = {name for name, case in stored_cases.items() if case.seen}
    if run is not None:
        read_manifest(run, "run")
        if not examples:
            raise VocabkitError(
                "--run needs the texts: pass the labeled data as --truth, or add --pairs FILE"
            )
        hashes = read_training_hashes(as_path(run) / "model")
        seen_names = {example.name for example in mark_seen(examples, hashes) if example.seen}
    if all(row.name in stored_cases for row in rows):
        rows = [replace(row, group=row.group or stored_cases[row.name].group) for row in rows]
    return [replace(row, seen=row.name in seen_names) for row in rows]


def _match_labels(task: Task, rows: list[LabelRow], truth: list[LabelRow], source: Source) -> list[LabelRow]:
    """Write custom labels as `truth` does, and log a message if the two sides share none."""
    if not isinstance(task.labels, CustomLabels):
        return rows
    true_labels = {row.label for row in truth}
    variants = group_by(true_labels, normalize_label)
    labels_by_key = {key: labels[0] for key, labels in variants.items() if len(labels) == 1}
    numbers = match_class_numbers({row.label for row in rows} - {""}, true_labels)
    rows = [
        replace(row, label=numbers.get(row.label) or labels_by_key.get(normalize_label(row.label), row.label))
        for row in rows
    ]
    predicted_labels = set(task.labels.get_output_labels(rows))
    if predicted_labels and predicted_labels.isdisjoint(task.labels.get_output_labels(truth)):
        log_message(
            f"{source}: none of its labels is in the truth; label_names can rename the truth's labels"
        )
    return rows


def compare(first: StrPath, second: StrPath, *, split: str | None = None) -> Comparison:
    """Compare two runs on the examples that they share and that neither was trained on.

    Args:
        first: The directory of a finished run, or the result of `finetune`.
        second: Another run of the same task.
        split: `dev` or `test`. The default is `test` if both runs have its labels, and otherwise `dev`.

    Returns:
        Both scores, their difference with a paired interval, McNemar's test and the disagreements.

    Raises:
        VocabkitError: A directory is not a finished run, or the runs share no unseen example of `split`.
    """
    first, second = get_run_directory(first, "first"), get_run_directory(second, "second")
    name, other_name = (read_manifest(run, "run").settings["task"] for run in (first, second))
    if name != other_name:
        raise VocabkitError(
            f"{first} is a run of {name} and {second} of {other_name}; they share no examples"
        )
    if not split:
        split = "test" if all(get_cases_path(run, "test").exists() for run in (first, second)) else "dev"
    all_first_cases, all_second_cases = read_cases(first, split), read_cases(second, split)
    second_by_key = {_get_key(case): case for case in all_second_cases}
    shared_pairs = [
        (case, second_by_key[_get_key(case)]) for case in all_first_cases if _get_key(case) in second_by_key
    ]
    if not shared_pairs:
        raise VocabkitError(
            f"{first} and {second} share no {split} examples; were they run on the same data?"
        )
    pairs = [(a, b) for a, b in shared_pairs if not (a.seen or b.seen)]
    if not pairs:
        raise VocabkitError(
            f"{first} or {second} was trained on every {split} example, so none can be compared"
        )

    task = get_task(name)
    metric, is_regression = task.main_metric, task.problem_type == "regression"
    first_cases, second_cases = [a for a, _ in pairs], [b for _, b in pairs]
    groups = list(
        zip(metric.summarize_groups(first_cases), metric.summarize_groups(second_cases), strict=True)
    )

    def compute_difference(sample: list[tuple[object, object]]) -> float:
        return metric.combine([b for _, b in sample]) - metric.combine([a for a, _ in sample])

    outcomes = Counter((a.is_correct, b.is_correct) for a, b in pairs)
    disagreements = [
        Disagreement(a.id, a.truth, a.predicted, b.predicted, a.confidence, b.confidence)
        for a, b in pairs
        if a.predicted != b.predicted and not is_regression
    ]
    return Comparison(
        task=name,
        split=split,
        measure=task.measure,
        first=_summarize_run(task, first, first_cases, len(all_first_cases) - len(shared_pairs)),
        second=_summarize_run(task, second, second_cases, len(all_second_cases) - len(shared_pairs)),
        majority=_score_majority_baseline(task, first_cases).score,
        seen=len(shared_pairs) - len(pairs),
        both_right=None if is_regression else outcomes[True, True],
        only_first_right=None if is_regression else outcomes[True, False],
        only_second_right=None if is_regression else outcomes[False, True],
        neither_right=None if is_regression else outcomes[False, False],
        mcnemar_p=None if is_regression else compute_mcnemar_p(outcomes[True, False], outcomes[False, True]),
        difference=compute_difference(groups),
        difference_interval=bootstrap_interval(groups, compute_difference),
        disagreements=sorted(disagreements, key=lambda case: -case.first_confidence - case.second_confidence),
    )


def compute_mcnemar_p(only_first_count: int, only_second_count: int) -> float:
    """Return the p-value of `scipy.stats.binomtest` on the discordant pairs. The core install lacks SciPy."""
    total = only_first_count + only_second_count
    log_scale = math.lgamma(total + 1) - total * math.log(2)
    tail_probability = sum(
        math.exp(log_scale - math.lgamma(count + 1) - math.lgamma(total - count + 1))
        for count in range(min(only_first_count, only_second_count) + 1)
    )
    return min(1.0, 2 * tail_probability)


def _get_key(case: Case) -> tuple[str, str, str]:
    return case.id, case.group, case.truth


def _summarize_run(task: Task, run: StrPath, cases: list[Case], unshared_count: int) -> ComparedRun:
    classified_cases = [] if task.problem_type == "regression" else cases
    correct_confidences = [case.confidence for case in classified_cases if case.is_correct]
    error_confidences = [case.confidence for case in classified_cases if not case.is_correct]
    has_single_label = task.problem_type == "single_label_classification"
    return ComparedRun(
        run=str(run),
        score=task.main_metric(cases),
        interval=task.main_metric.compute_interval(cases),
        confidence_when_right=fmean(correct_confidences) if correct_confidences else None,
        confidence_when_wrong=fmean(error_confidences) if error_confidences else None,
        confusion=_compute_confusion_matrix(task, cases) if has_single_label else {},
        cases_left_out=unshared_count,
    )


def _compute_confusion_matrix(task: Task, cases: list[Case]) -> dict[str, dict[str, int]]:
    counts = Counter[tuple[str, str]]()
    for case in cases:
        if task.head == "token_logits":
            counts.update(zip(split_tags(case.truth), split_tags(case.predicted), strict=True))
        else:
            counts[case.truth, case.predicted] += 1
    labels = dict.fromkeys([*task.labels.names, *sorted({label for pair in counts for label in pair})])
    dense_labels = list(labels) if len(labels) <= _MAX_DENSE_LABELS else []
    matrix = {label: dict.fromkeys(dense_labels, 0) for label in labels}
    for (truth, predicted), count in counts.items():
        matrix[truth][predicted] = count
    return matrix
