"""`Task`: everything that differs between tasks. No code outside a task's module tests its name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Examples, LabelRow
from vocabkit.finetune.data.labels import LabelMapper, Labels
from vocabkit.finetune.data.source import TABLE_SUFFIXES, Source
from vocabkit.finetune.data.tables import TextColumns, read_text_rows
from vocabkit.finetune.metrics.cases import Metric
from vocabkit.finetune.results import Scores
from vocabkit.finetune.settings import FinetuneSettings

SEEN_COLUMN = "seen"  # 1 if the model was trained on the text
PAIR_SETTINGS = frozenset({"abbreviations", "test_labels", "second_text_column"})

_TASK_SPECIFIC_SETTINGS = PAIR_SETTINGS | {"architecture", "listwise", "label_separator"}

Outputs = Any  # a NumPy array with a column for each label, and a row for each example or word
ProblemType = Literal["single_label_classification", "multi_label_classification", "regression"]


class DataFormat(NamedTuple):
    """How a task's files are found and laid out. The defaults describe a user's table of texts."""

    text_columns: TextColumns = TextColumns()
    id_columns: tuple[str, ...] = ("id",)  # of a submission, before the label
    group_name: str = "text or group"  # the unit that confidence intervals resample
    suffixes: tuple[str, ...] = (*TABLE_SUFFIXES, ".txt")  # in order of preference
    filters_by_filename: bool = False  # whether files named after another such task are ignored
    missing_data_hint: str = ""


class Submission(NamedTuple):
    """Predictions as a table."""

    columns: tuple[str, ...]
    lines: Iterable[tuple[LabelRow, Sequence[object]]]  # a prediction, and the cells of one of its lines
    has_header: bool = True


class Task:
    """A fine-tuning task. The defaults are those of single-label classification.

    A subclass sets `name`, `labels` and `metrics`, and overrides what differs.

    Attributes:
        name: The name on the command line.
        labels: The label set and its parser.
        metrics: Each field of `Scores` that the task reports. The main metric is first.
        data_format: How files are found and laid out.
        head: Whether the model labels texts or words.
        problem_type: The loss, under the name that `transformers` uses.
        supported_settings: Those of the task-specific settings that apply.
    """

    name: ClassVar[str]
    labels: ClassVar[Labels]
    metrics: ClassVar[Mapping[str, Metric]]
    data_format: ClassVar[DataFormat] = DataFormat()
    head: ClassVar[Literal["sequence_logits", "token_logits"]] = "sequence_logits"
    problem_type: ClassVar[ProblemType] = "single_label_classification"
    supported_settings: ClassVar[frozenset[str]] = PAIR_SETTINGS

    @property
    def measure(self) -> str:
        """The name of the main metric, which `compare` and studies report."""
        return next(iter(self.metrics))

    @property
    def main_metric(self) -> Metric:
        return self.metrics[self.measure]

    @property
    def is_text_classifier(self) -> bool:
        return self.head == "sequence_logits" and self.problem_type != "regression"

    @property
    def supports_windows(self) -> bool:
        """Whether `truncation=auto` reads a long text in sliding windows."""
        return self.is_text_classifier and not self.labels.names

    def read_examples(self, source: Source, settings: FinetuneSettings) -> Examples:
        """Return all examples of `source` in order, labeled or not. Fixed labels are validated."""
        map_label = LabelMapper(source, settings)
        examples = []
        for row in read_text_rows(source, self.data_format.text_columns, settings):
            cell = self.labels.get_cell(row.record, settings)
            label = None if cell is None else map_label(cell, row.location)
            if label and self.labels.names:
                label = self.labels.parse_label(label, row.location)
            examples.append(row.to_example(label))
        return examples

    def validate_settings(self, settings: FinetuneSettings) -> None:
        """Raise `VocabkitError` for a setting that the task would ignore."""
        for name in sorted(_TASK_SPECIFIC_SETTINGS - self.supported_settings):
            value = getattr(settings, name)
            if value and value != getattr(FinetuneSettings(), name):
                raise VocabkitError(f"the setting {name}={value} does not apply to {self.name}")

    def infer_settings(self, train: Source, settings: FinetuneSettings) -> FinetuneSettings:
        """Complete `settings` with what the training file shows about the format of all splits."""
        return settings

    def decode_outputs(
        self, examples: Examples, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> list[LabelRow]:
        """Convert the model's `outputs` for `examples` to predictions. `labels` name the columns."""
        return decode_argmax(examples, outputs, labels)

    def get_true_rows(self, examples: Examples) -> list[LabelRow]:
        """Return the true labels, in the order that the metrics expect."""
        return [example.to_row(example.label) for example in examples if example.label is not None]

    def extend_scores(self, scores: Scores, examples: Examples, outputs: Outputs) -> Scores:
        """Add the scores that only a run can compute, because they need the texts or the `outputs`."""
        return scores

    def format_submission(
        self, examples: Examples, rows: Sequence[LabelRow], *, include_text: bool
    ) -> Submission:
        """Lay out the predictions `rows`. The table may quote `examples` only if `include_text`."""
        lines = (
            (row, (row.original_id, row.label, f"{row.confidence:.4f}" if row.confidence else ""))
            for row in rows
        )
        return Submission(("id", "label", "confidence"), lines)

    def read_submission(self, source: Source, examples: Examples) -> list[LabelRow] | None:
        """Parse a submission in the task's own layout. None means that it has one label per line."""
        return None


def decode_argmax(examples: Examples, outputs: Outputs, labels: Sequence[str]) -> list[LabelRow]:
    """Give each example its most probable label."""
    choices = zip(examples, outputs.argmax(1).tolist(), outputs.max(1).tolist(), strict=True)
    return [example.to_row(labels[index], probability) for example, index, probability in choices]
