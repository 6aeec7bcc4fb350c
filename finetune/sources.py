"""A run's inputs, including the stages of its transfer chain, and their fingerprints. Needs no torch."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec

from vocabkit.abbreviations import CLINICAL_ABBREVIATIONS
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.labels import find_label_file
from vocabkit.finetune.data.layout import SplitFiles, find_files, find_stage_files
from vocabkit.finetune.data.source import ExamplesInput, Source, fingerprint_sources
from vocabkit.finetune.data.splits import Splits, hold_out_dev, read_splits, read_training, subsample_groups
from vocabkit.finetune.data.tables import drop_missing_column_settings
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks import TASKS, get_task
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.hub import is_hub_dataset, resolve_model_path
from vocabkit.io.manifests import fingerprint, fingerprint_files
from vocabkit.io.paths import InputPaths, as_path
from vocabkit.io.text import StrPath
from vocabkit.models.config import compute_model_fingerprint
from vocabkit.privacy.contamination import normalize_text_key
from vocabkit.progress import log_message

_TOKENIZER_PATTERNS = ("vocab.*", "merges.txt", "*.model", "tokenizer*.json", "*_tokens*.json")

NamedInputs = Mapping[str, tuple[Source, ...] | StrPath]  # data sources or a model, by their stored name

# The settings that a stage's training depends on. Runs that differ in any other can share the stage.
_STAGE_SETTINGS = (
    *("max_length", "max_words", "truncation", "architecture", "batch_size", "seed", "learning_rate"),
    *("head_rate_factor", "weight_decay", "clip_norm", "dropout", "schedule", "warmup_share"),
    *("early_stopping", "evaluations_per_epoch", "patience", "precision", "layer_decay"),
)


class Sources(NamedTuple):
    """A run's inputs, located but not yet read."""

    task: Task
    data: Path | None  # as the user named it; None if it is in memory
    files: SplitFiles
    stages: list[tuple[Task, tuple[Source, ...]]]
    settings: FinetuneSettings
    model: StrPath | None  # None selects a preset's default
    encoding: str | None

    def read_splits(self) -> Splits:
        """Read train, dev and test."""
        return read_splits(self.task, self.files, self.settings)

    def get_input_paths(self, extra_inputs: NamedInputs | None = None) -> dict[str, InputPaths]:
        """Return the paths of each input that is not in memory."""
        paths: dict[str, InputPaths] = {}
        for name, value in self._list_inputs(extra_inputs).items():
            if isinstance(value, tuple):
                paths[name] = tuple(source.input_path for source in value if source.input_path)
            else:
                paths[name] = value
        return paths

    def compute_fingerprints(self, extra_inputs: NamedInputs | None = None) -> dict[str, str]:
        """Return a hash of each input's content, which is independent of its path."""
        return {
            name: fingerprint_sources(value) if isinstance(value, tuple) else _fingerprint_weights(value)
            for name, value in self._list_inputs(extra_inputs).items()
        }

    def _list_inputs(self, extra_inputs: NamedInputs | None) -> NamedInputs:
        inputs = self.files.to_dict()
        inputs |= {f"link {number}": files for number, (_, files) in enumerate(self.stages, 1)}
        label_files = dict.fromkeys(find_label_file(source) for files in inputs.values() for source in files)
        if not self.task.labels.names and any(label_files):
            inputs["label list"] = _wrap_paths(filter(None, label_files))
        if self.settings.abbreviations:
            inputs["abbreviations"] = _wrap_paths([find_abbreviations_file(self.settings.abbreviations)])
        if self.settings.medquad:
            path = as_path(self.settings.medquad)
            if not path.exists():
                raise VocabkitError(f"medquad={path}: no such file or directory")
            inputs["medquad"] = _wrap_paths(sorted(path.rglob("*.xml")) if path.is_dir() else [path])
        model_inputs: NamedInputs = {}
        if self.model:
            model_inputs = {"model": self.model, "tokenizer": _wrap_paths(_list_tokenizer_files(self.model))}
        return {**inputs, **model_inputs, **(extra_inputs or {})}


def find_sources(
    task: str,
    data: ExamplesInput,
    settings: FinetuneSettings,
    model: StrPath | None = None,
    *,
    encoding: str | None = None,
) -> Sources:
    """Find the files of a task's splits and of its chain. The arguments are those of `finetune`."""
    definition = get_task(task)
    stages = [_find_stage(entry, definition, encoding) for entry in settings.chain]
    files = find_files(definition, data, settings, encoding)
    data_path = as_path(data) if isinstance(data, str | PathLike) and not is_hub_dataset(data) else None
    return Sources(definition, data_path, files, stages, settings, model, encoding)


def find_abbreviations_file(value: str) -> Path:
    """Return the file that the setting `abbreviations` names."""
    path = CLINICAL_ABBREVIATIONS if value == "builtin" else as_path(value)
    if not path.is_file():
        raise VocabkitError(f"abbreviations={value}: no such file; name one, or 'builtin'")
    return path


def fingerprint_model(model: StrPath) -> str:
    """Return a hash of the config, the weights and the tokenizer of `model`."""
    return fingerprint([_fingerprint_weights(model), fingerprint_files(_list_tokenizer_files(model))])


def _wrap_paths(paths: Iterable[Path]) -> tuple[Source, ...]:
    return tuple(map(Source, paths))


def _list_tokenizer_files(model: StrPath) -> list[Path]:
    directory = resolve_model_path(model, _TOKENIZER_PATTERNS)
    return sorted(path for pattern in _TOKENIZER_PATTERNS for path in directory.glob(pattern))


def _fingerprint_weights(model: StrPath) -> str:
    # Stored runs contain this value, so the files that it covers cannot change.
    patterns = ("vocab.*", "tokenizer*.json", "compaggr.*")
    auxiliary_files = sorted(path for pattern in patterns for path in Path(model).glob(pattern))
    return fingerprint([compute_model_fingerprint(model), fingerprint_files(auxiliary_files)])


class ChainStage(NamedTuple):
    """The examples of one stage."""

    name: str
    task: Task
    splits: Splits
    excluded_count: int  # examples with a text or a patient that the target is scored on

    def compute_fingerprint(self) -> str:
        """Return a hash of the fields that affect training."""
        splits = msgspec.to_builtins(self.splits)
        for example in (*splits["train"], *splits["dev"]):
            del example["origin"], example["seen"]
        return fingerprint(splits)


def _find_stage(entry: str, target: Task, encoding: str | None) -> tuple[Task, tuple[Source, ...]]:
    """Return the task and the files of a chain's `entry`: `TASK:PATH`, or `PATH` for the `target` task."""
    prefix, colon, remainder = entry.partition(":")
    task, path = (TASKS[prefix], remainder) if colon and prefix in TASKS else (target, entry)
    if task.head != target.head:
        raise VocabkitError(f"chain={entry}: a chain labels either whole texts or words, not both")
    return task, find_stage_files(task, path, encoding)


def get_stage_settings(settings: FinetuneSettings) -> FinetuneSettings:
    """Return the settings with which a run's stages are trained."""
    return FinetuneSettings(
        epochs=settings.chain_epochs or settings.epochs,
        checkpoint_seconds=settings.checkpoint_seconds,
        **{name: getattr(settings, name) for name in _STAGE_SETTINGS},
    )


def read_stage(
    task: Task, files: tuple[Source, ...], target: Splits, settings: FinetuneSettings
) -> ChainStage:
    """Read a stage's examples, except those with a patient or a first text of the `target`'s dev or test."""
    read_settings = drop_missing_column_settings(settings, files[0], task.data_format.text_columns)
    examples, notes = read_training(task, files, read_settings)
    for note in notes:
        log_message(f"{files[0]}: {note}")
    evaluated = (*target.dev, *target.test)
    texts = {normalize_text_key(example.texts[0]) for example in evaluated}
    patients = {example.origin.patient for example in evaluated} - {""}
    train = [
        example
        for example in examples
        if normalize_text_key(example.texts[0]) not in texts and example.origin.patient not in patients
    ]
    if not train:
        raise VocabkitError(f"{files[0]}: cannot be a stage: all of it is in the target's dev or test")
    excluded_count = len(examples) - len(train)
    train, dev = hold_out_dev(train, settings.dev_share, files[0]) if settings.early_stopping else (train, [])
    splits = Splits(
        subsample_groups(train, settings.chain_max_train), subsample_groups(dev, settings.max_eval), []
    )
    return ChainStage(files[0].name, task, splits, excluded_count)
