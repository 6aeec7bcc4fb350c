"""The settings of a fine-tuning run."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.settings import Settings
from vocabkit.training.trackers import TrackerName

RECIPES_DIRECTORY = Path(__file__).parent / "recipes"
COLUMN_SETTINGS = ("text_column", "second_text_column", "label_column", "id_column", "group_column")

Count = Annotated[int, msgspec.Meta(ge=1, le=1_000_000_000)]
Ratio = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Separator = Literal["|", ";", ","]
Truncation = Literal["auto", "longest_first", "only_first", "only_second", "head_tail"]


class FinetuneSettings(Settings, frozen=True, kw_only=True):
    """The data, length limits and hyperparameters of `finetune`.

    A hyperparameter that is None is chosen for the task, the architecture and the model.

    Attributes:
        train: The training file, relative to the working directory or else to the data directory.
        dev: The dev file, likewise.
        test: The test file, likewise.
        test_labels: A truth file for an unlabeled `test`.
        label_names: New names for labels, such as `{"0": "entailment"}`.
        dev_share: The fraction of train that is held out if there is no dev file.
        max_train: The limit on training examples. It keeps the same whole groups for every seed and model.
        max_eval: The same limit for dev and for test.
        abbreviations: `builtin`, or a table of abbreviations to expand in the texts.
        medquad: MedQuAD, as further training data for the `rqe` preset.
        reranker: A cross-encoder that replaces the presets' default.
        max_length: The limit in tokens, including the special ones.
        max_words: A limit in words that is applied first, and so is the same for every vocabulary.
        truncation: Which part of a long example is dropped. `auto` is sliding windows for `classify` and
            `multilabel`, and otherwise `longest_first`.
        architecture: `encoder` trains the whole model, and `compaggr` a CompAggr head on the frozen model.
        epochs: The number of epochs.
        min_steps: Epochs are added until there are this many steps.
        batch_size: The number of examples in a step.
        seed: The seed of initialization, shuffling and dropout.
        learning_rate: The peak learning rate of the top layer.
        layer_decay: The ratio of a layer's learning rate to that of the layer above.
        head_rate_factor: The ratio of the head's learning rate to `learning_rate`.
        weight_decay: AdamW's weight decay.
        clip_norm: The norm to which gradients are clipped.
        dropout: The dropout probability. With None, an encoder keeps its own.
        schedule: `linear` has warmup and decay, and `constant` neither.
        warmup_share: The fraction of the steps that warm up the linear schedule.
        early_stopping: Whether to stop on the dev loss, and restore the best weights.
        evaluations_per_epoch: How often early stopping computes the dev loss.
        patience: The number of evaluations without improvement after which it stops.
        precision: The floating-point precision.
        checkpoint_seconds: The interval between checkpoints.
        report_to: The tracker of the metrics: `tensorboard`, `mlflow`, `wandb`, `trackio` or `none`.
        chain: Data sets to train on first, in order, each as `PATH` or `TASK:PATH`.
        chain_epochs: The epochs of each of those stages. The default is `epochs`.
        chain_max_train: `max_train` for each stage.
        chain_cache: The directory of trained stages. The default is `chain-links` beside the output.
        listwise: Whether NLI submissions are decoded list-wise. Both methods are always scored.
        text_column: The column of the text, if it does not have a usual name.
        second_text_column: The column of a pair's second text.
        label_column: The column of the label. For multilabel, also comma-separated columns of 0 and 1.
        id_column: The column of the id.
        group_column: The column of a patient or a document, whose rows stay in one split.
        label_separator: For multilabel, the separator of labels, if it cannot be detected.
    """

    EXCLUDED_FROM_FINGERPRINT: ClassVar = frozenset({"checkpoint_seconds", "chain_cache", "report_to"})
    VERSION_1_DEFAULTS: ClassVar = {
        "truncation": "longest_first",
        "head_rate_factor": 1.0,
        "layer_decay": 1.0,
    }

    train: str | None = None
    dev: str | None = None
    test: str | None = None
    test_labels: str | None = None
    label_names: dict[str, str | int] = msgspec.field(default_factory=dict)
    dev_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.1
    max_train: Count | None = None
    max_eval: Count | None = None
    abbreviations: str | None = None
    medquad: str | None = None
    reranker: str | None = None

    max_length: Annotated[int, msgspec.Meta(ge=8, le=65_536)] = 128
    max_words: Annotated[int, msgspec.Meta(ge=2)] | None = None
    truncation: Truncation = "auto"

    architecture: Literal["encoder", "compaggr"] = "encoder"
    epochs: Count = 5
    min_steps: Annotated[int, msgspec.Meta(ge=0, le=1_000_000_000)] | None = None
    batch_size: Count = 16
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)] = 42
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    layer_decay: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    head_rate_factor: Annotated[float, msgspec.Meta(gt=0, le=1000)] | None = None
    weight_decay: Ratio | None = None
    clip_norm: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    dropout: Ratio | None = None
    schedule: Literal["linear", "constant"] | None = None
    warmup_share: Ratio = 0.1
    early_stopping: bool = False
    evaluations_per_epoch: Count = 5
    patience: Count = 4
    precision: Literal["auto", "fastest", "fp32", "tf32", "bf16", "fp16"] = "auto"
    checkpoint_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 20.0
    report_to: TrackerName = "tensorboard"

    chain: tuple[str, ...] = ()
    chain_epochs: Count | None = None
    chain_max_train: Count | None = None
    chain_cache: str | None = None

    listwise: bool = False

    text_column: str | None = None
    second_text_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    label_separator: Separator | None = None

    def __post_init__(self) -> None:
        if self.second_text_column and not self.text_column:
            raise VocabkitError("second_text_column requires text_column")

    def get_named_columns(self) -> dict[str, str]:
        """Return the value of each of `COLUMN_SETTINGS` that is set."""
        return {name: getattr(self, name) for name in COLUMN_SETTINGS if getattr(self, name)}
