"""The interface of a method (full fine-tuning or a preset), and the evaluation of its fitted model."""

from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from vocabkit.finetune.data.examples import Examples, LabelRow
from vocabkit.finetune.data.splits import Splits
from vocabkit.finetune.data.submissions import create_submission_table
from vocabkit.finetune.metrics.cases import Case, match_cases, write_cases
from vocabkit.finetune.metrics.scoring import compute_scores
from vocabkit.finetune.results import Scores
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.sources import ChainStage, NamedInputs, Sources
from vocabkit.finetune.tasks.base import Outputs, Task

_MAX_OUTPUT_VALUES = 4_000_000  # examples times labels in memory


class FitInputs(NamedTuple):
    """The arguments of `Estimator.fit`."""

    sources: Sources
    splits: Splits  # `test` has no labels, and is included only so that added data can exclude its texts
    scratch_directory: Path  # survives an interruption, and is removed when the run finishes
    output_directory: Path
    stages: tuple[ChainStage, ...] = ()


class ModelOutput(NamedTuple):
    """The result of `Predictor.predict`."""

    outputs: Outputs
    truncated_count: int = 0
    overflow_count: int = 0  # examples that exceeded `max_length` even after `max_words`


class Predictor(Protocol):
    """A fitted model."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the output columns."""

    def predict(self, examples: Examples) -> ModelOutput:
        """Return the outputs for unlabeled `examples`."""


class SavablePredictor(Predictor, Protocol):
    """A fitted model that `Estimator.load` can restore."""

    def save(self, directory: Path) -> None: ...


class Estimator(Protocol):
    """A module with these three functions."""

    def get_extra_inputs(self, sources: Sources) -> NamedInputs:
        """Return the models and files that only this method reads."""

    def fit(self, inputs: FitInputs) -> tuple[SavablePredictor, dict[str, Any]]:
        """Return the model, and training metrics for `metrics.json`. They must contain no example's text."""

    def load(self, task: Task, directory: Path, settings: FinetuneSettings) -> Predictor:
        """Load the model that `save` wrote to `directory`."""


def predict_rows(
    task: Task, predictor: Predictor, examples: Examples, settings: FinetuneSettings
) -> tuple[list[LabelRow], ModelOutput]:
    """Predict `examples`. Their labels are removed first, so they cannot affect the result.

    Returns:
        A row for each example, and the model's output. Its `outputs` cover the examples that have a text;
        with custom labels, only the last chunk of them.
    """
    inputs = [example.remove_label() for example in examples if not example.origin.is_blank]
    # A task with fixed labels has few of them, and may decode the examples of a group jointly.
    chunk_size = max(len(inputs) if task.labels.names else _MAX_OUTPUT_VALUES // len(predictor.labels), 1)
    rows: list[LabelRow] = []
    outputs, truncated_count, overflow_count = None, 0, 0
    for chunk in map(list, batched(inputs, chunk_size)):
        outputs, chunk_truncated_count, chunk_overflow_count = predictor.predict(chunk)
        rows += task.decode_outputs(chunk, outputs, predictor.labels, settings)
        truncated_count += chunk_truncated_count
        overflow_count += chunk_overflow_count
    decoded_rows = iter(rows)
    rows = [example.to_row("") if example.origin.is_blank else next(decoded_rows) for example in examples]
    return rows, ModelOutput(outputs, truncated_count, overflow_count)


def evaluate_split(
    task: Task,
    predictor: Predictor,
    baseline: Predictor | None,
    examples: Examples,
    path: Path,
    settings: FinetuneSettings,
) -> Scores | None:
    """Write a split's submission to `path`. If it has labels, write its cases too, and return its scores."""
    rows, model_output = predict_rows(task, predictor, examples, settings)
    create_submission_table(task, examples, rows, is_run_output=True).write_file(path)
    truth = task.get_true_rows(examples)
    if not truth:
        return None
    cases = match_cases(rows, truth)[: len(truth)]
    write_cases(path.parent, path.stem, _add_fractions(task, cases))
    scores = compute_scores(task, rows, truth)
    if scores.count:
        nonblank_examples = [example for example in examples if not example.origin.is_blank]
        scores = task.extend_scores(scores, nonblank_examples, model_output.outputs)
    if scores.count and baseline:
        baseline_rows, _ = predict_rows(task, baseline, examples, settings)
        baseline_cases = match_cases(baseline_rows, truth)[: len(truth)]
        scores = replace(scores, tfidf=task.main_metric([case for case in baseline_cases if not case.seen]))
    return replace(
        scores,
        cut_share=model_output.truncated_count / len(examples),
        overflow_share=model_output.overflow_count / len(examples) if settings.max_words else None,
    )


def _add_fractions(task: Task, cases: list[Case]) -> list[Case]:
    """Give each unseen case its terms of the main metric, which studies resample."""
    unseen_cases = [case for case in cases if not case.seen]
    fractions = iter(task.main_metric.compute_case_fractions(unseen_cases) if unseen_cases else ())
    updated_cases = []
    for case in cases:
        numerator, denominator = (0, 0) if case.seen else next(fractions)
        updated_cases.append(replace(case, numerator=numerator, denominator=denominator))
    return updated_cases
