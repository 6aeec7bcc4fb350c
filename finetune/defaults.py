"""Choose the hyperparameters that the user left unset, for the task, the architecture and the model."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks.base import Task
from vocabkit.finetune.tasks.mediqa import MediqaTask
from vocabkit.io.jobs import get_working_directory, restore_version_1_defaults
from vocabkit.io.manifests import STARTED_FILE, read_manifest_file
from vocabkit.io.text import StrPath
from vocabkit.models.config import read_config

_BERT_LEARNING_RATE = 5e-5
_BERT_HIDDEN_SIZE = 768
_VERSION_1_MAX_LEARNING_RATE = 5e-4


class ScalingConstants(NamedTuple):
    """The constants from which the defaults outside MEDIQA are derived. Studies hash them, in this order."""

    learning_rate: float = 7.5e-5  # of the top layer, at BERT's hidden size
    max_learning_rate: float = 5e-4
    layer_decay: float = 0.8
    min_embedding_rate_ratio: float = 0.06  # of the top layer's rate, however deep the model is
    head_rate_factor: float = 10.0
    max_head_rate: float = 5e-3
    min_steps: int = 200


SCALING = ScalingConstants()

_PUBLISHED_HYPERPARAMETERS: dict[str, dict[str, float | str]] = {
    "encoder": {
        "learning_rate": _BERT_LEARNING_RATE,
        "weight_decay": 0.01,
        "clip_norm": 1.0,
        "schedule": "linear",
    },
    "compaggr": {
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "clip_norm": 5.0,
        "schedule": "constant",
        "dropout": 0.7,
    },
}


def resolve_settings(settings: FinetuneSettings, task: Task, model: StrPath) -> FinetuneSettings:
    """Fill in the published values for MEDIQA's tasks, and values scaled to `model` for the others."""
    if not isinstance(task, MediqaTask):
        settings = _scale_to_model(settings, model)
    if settings.truncation == "auto" and not task.supports_windows:
        settings = replace(settings, truncation="longest_first")
    published = _PUBLISHED_HYPERPARAMETERS[settings.architecture]
    return _fill_unset(settings, head_rate_factor=1.0, layer_decay=1.0, **published)


def resolve_run_settings(
    settings: FinetuneSettings, task: Task, model: StrPath | None, output: Path, should_restart: bool
) -> FinetuneSettings:
    """As `resolve_settings`, except that a run of format version 1 in `output` keeps its values."""
    settings = restore_version_1_defaults(output, settings, should_restart)
    resolved = settings if model is None else resolve_settings(settings, task, model)
    started_file = get_working_directory(output, force=False) / STARTED_FILE
    if should_restart or not started_file.is_file():
        return resolved
    manifest = read_manifest_file(started_file)
    if manifest.format_version > 1:
        return resolved
    for name in ("learning_rate", "min_steps"):
        stored_value = manifest.settings.get(name)
        if getattr(settings, name) in (None, stored_value or 0):
            resolved = replace(resolved, **{name: stored_value})
    return resolved


def apply_version_1_hyperparameters(
    settings: FinetuneSettings, task: Task, model: StrPath
) -> FinetuneSettings:
    """Fill in version 1's learning rate and steps, for a new run that is compared with its runs."""
    if task.head == "token_logits":
        return _fill_unset(settings, learning_rate=_BERT_LEARNING_RATE, min_steps=0)
    if isinstance(task, MediqaTask):
        return settings
    hidden_size, _ = _get_model_dimensions(model)
    learning_rate = min(_BERT_LEARNING_RATE * _BERT_HIDDEN_SIZE / hidden_size, _VERSION_1_MAX_LEARNING_RATE)
    return _fill_unset(settings, learning_rate=round(learning_rate, 7))


def _scale_to_model(settings: FinetuneSettings, model: StrPath) -> FinetuneSettings:
    hidden_size, layer_count = _get_model_dimensions(model)
    scaled_rate = min(
        SCALING.learning_rate * (_BERT_HIDDEN_SIZE / hidden_size) ** 2, SCALING.max_learning_rate
    )
    learning_rate = settings.learning_rate or round(scaled_rate, 7)
    layer_decay = round(max(SCALING.layer_decay, SCALING.min_embedding_rate_ratio ** (1 / layer_count)), 2)
    if scaled_rate >= SCALING.max_learning_rate:
        layer_decay = 1.0  # the capped rate is low enough for every layer
    return _fill_unset(
        settings,
        learning_rate=learning_rate,
        layer_decay=layer_decay,
        # At the encoder's rate, a new head is still undertrained when training ends.
        head_rate_factor=max(min(SCALING.head_rate_factor, SCALING.max_head_rate / learning_rate), 1.0),
        min_steps=SCALING.min_steps if settings.epochs == FinetuneSettings().epochs else None,
    )


def _get_model_dimensions(model: StrPath) -> tuple[int, int]:
    """Return `(hidden_size, num_hidden_layers)` from the config of `model`."""
    config = read_config(model)
    hidden_size = config.get("hidden_size") or config.get("dim") or _BERT_HIDDEN_SIZE
    return hidden_size, config.get("num_hidden_layers") or config.get("n_layers") or 1


def _fill_unset(settings: FinetuneSettings, **defaults: Any) -> FinetuneSettings:
    return replace(
        settings, **{name: value for name, value in defaults.items() if getattr(settings, name) is None}
    )
