"""`finetune` and `predict`. `score` and `compare` need no model, and are in `metrics`."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
from msgspec.structs import replace

from vocabkit.abbreviations import Expander, filter_unambiguous, read_abbreviations
from vocabkit.arguments import ModelInput, is_loaded_object, open_model, resolve_settings
from vocabkit.errors import VocabkitError, require_extra
from vocabkit.finetune.data.examples import Examples
from vocabkit.finetune.data.source import ExamplesInput, create_source
from vocabkit.finetune.data.splits import Splits, join_texts, mark_seen, read_inputs
from vocabkit.finetune.data.submissions import create_submission_table
from vocabkit.finetune.data.tables import drop_missing_column_settings
from vocabkit.finetune.defaults import resolve_run_settings
from vocabkit.finetune.prediction import Estimator, FitInputs, evaluate_split, predict_rows
from vocabkit.finetune.results import (
    FinetuneResult,
    PredictResult,
    Scores,
    attach_predictions,
    attach_run_directory,
    get_run_directory,
)
from vocabkit.finetune.settings import COLUMN_SETTINGS, FinetuneSettings
from vocabkit.finetune.sources import Sources, find_abbreviations_file, find_sources, read_stage
from vocabkit.finetune.tasks import get_task
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.jobs import Job, open_job
from vocabkit.io.manifests import MANIFEST_FILE, OutputLayout, read_manifest
from vocabkit.io.outputs import atomic_write, write_json
from vocabkit.io.paths import as_path, remove_path
from vocabkit.io.tables import validate_table_path
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.models.config import locate_model_directory, read_json
from vocabkit.privacy.contamination import read_training_hashes, write_training_hashes
from vocabkit.progress import log_message
from vocabkit.settings import apply_overrides, decode_stored_settings, to_builtins

METRICS_VERSION = 1

_ABBREVIATIONS_FILE = "abbreviations.json"
_RUN_LAYOUT = OutputLayout(
    "run",
    files=r"metrics\.jsonl?|dev\.(csv|cases\.json)|tracker\.json|tensorboard/events\.out\.tfevents\.[^/]+",
    working_files="scratch/.*",
    resumable_files="scratch/.+|model/.*",
)


class _AbbreviationsFile(msgspec.Struct):
    format_version: Literal[1]
    expansions: Mapping[str, str]


def finetune(
    task: str,
    data: ExamplesInput,
    output: StrPath,
    settings: FinetuneSettings | Mapping[str, Any] | None = None,
    *,
    model: ModelInput = None,
    preset: str | None = None,
    force: bool = False,
    encoding: str | None = None,
) -> FinetuneResult:
    """Train a model on labeled examples, and score it on dev and test.

    The same call resumes an interrupted run, and returns the stored result of a finished one.

    Args:
        task: `classify`, `multilabel`, `similarity`, `ner`, `nli`, `rqe` or `qa`.
        data: A directory with the splits, a training file, a `save_to_disk` or brat directory,
            `hf://datasets/ORG/NAME`, examples in memory, or a dict of files or examples by split.
        output: The directory for the model, the predictions and `metrics.json`.
        settings: The columns, length limits and hyperparameters, also as a dict. None uses the defaults.
        model: The encoder to start from: a directory, a Hub name, a result that wrote a model, or a loaded
            model, which is not modified. Required unless `preset` is given.
        preset: `best` selects the strongest method for `rqe` or `qa`.
        force: Whether to replace an existing run.
        encoding: The encoding of files that are not Unicode. None detects it.

    Returns:
        The scores and the training metrics. The result can be passed as a run, or as a model.

    Raises:
        VocabkitError: An argument or an input is invalid, `output` contains another run, the `train` extra
            is not installed, or training diverges or runs out of memory.
    """
    settings, output = resolve_settings(settings, FinetuneSettings), _convert_output_path(output)
    encoding = normalize_encoding(encoding)
    _validate_method(get_task(task), model, preset, settings)
    sources = find_sources(task, data, settings, encoding=encoding)
    with open_model(model, "model") as base_model:
        # `str` of a loaded model's copy is its display name, and the estimators need its path.
        model_path = Path(base_model) if isinstance(base_model, os.PathLike) else base_model
        result = _run_job(sources._replace(model=model_path), base_model, preset, output, force)
    return attach_run_directory(result, output)


def predict(
    run: StrPath,
    source: ExamplesInput,
    output: StrPath | None = None,
    *,
    force: bool = False,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> PredictResult:
    """Return a run's predictions for new data, which is processed exactly as the run's dev and test were.

    Args:
        run: The directory of a finished run, or the result of `finetune`.
        source: A table, a text file, a directory of text files, or examples in memory.
        output: The `.csv`, `.tsv` or `.jsonl` file to write. None writes no file.
        force: Whether to replace an existing file.
        columns: `text_column`, `second_text_column` and `id_column`, if they differ from the run's.
        encoding: The encoding of files that are not Unicode. None detects it.

    Returns:
        The predictions, which `to_pandas()` returns as a table, and the counts of the examples.

    Raises:
        VocabkitError: `run` is not a finished run, `source` is malformed or has the wrong number of texts,
            or `output` exists without `force` or is an input.
    """
    run, columns = as_path(get_run_directory(run, "run")), columns or {}
    output_path = None if output is None else _convert_output_path(output)
    if not isinstance(columns, Mapping):
        raise VocabkitError(f"columns must be a dict of column settings, not {type(columns).__name__}")
    manifest = read_manifest(run, "run")
    # The run's precision may not be available on this machine, and the input's labels are not used.
    stored_settings = {**manifest.settings, "precision": "auto", "label_separator": "|"}
    task, preset = get_task(stored_settings.pop("task")), stored_settings.pop("preset")
    settings = decode_stored_settings(FinetuneSettings, stored_settings, str(run / MANIFEST_FILE))
    if unknown := set(columns).difference(COLUMN_SETTINGS):
        raise VocabkitError(
            f"predict takes no setting '{min(unknown)}'; it takes {', '.join(COLUMN_SETTINGS)}"
        )
    text_columns = task.data_format.text_columns
    text_count = manifest.results.get("training", {}).get("texts")  # stored if the task allows either
    data = create_source(
        source,
        "the examples",
        parameter="source",
        text_count=text_count or (1 if text_columns.singles else 2),
        encoding=normalize_encoding(encoding),
    )
    require_extra("train")
    input_paths = [data.input_path, run / "model", *run.glob("*.json")]
    with (
        atomic_write(output_path, force=force, input_paths=input_paths) if output_path else nullcontext()
    ) as path:
        if output_path:
            validate_table_path(output_path)
        settings = apply_overrides(settings, columns)
        read_settings = drop_missing_column_settings(settings, data, text_columns, columns)
        examples = read_inputs(task, data, read_settings)
        if text_count and any(len(example.texts) != text_count for example in examples):
            expected = "a text" if text_count == 1 else "a pair of texts"
            raise VocabkitError(f"{data}: the run takes {expected} in each row; see --set text_column=NAME")
        examples = mark_seen(examples, read_training_hashes(run / "model"))
        if settings.abbreviations:
            stored = read_json(
                run / _ABBREVIATIONS_FILE, _AbbreviationsFile, "a list of abbreviations of version 1"
            )
            examples = _expand_abbreviations(examples, stored.expansions)
        with _configure_device(settings.precision, "set VOCABKIT_DEVICE=cpu"):
            predictor = _import_estimator(preset).load(task, run / "model", settings)
            rows, model_output = predict_rows(task, predictor, examples, settings)
        table = create_submission_table(task, examples, rows, is_run_output=False)
        if path:
            table.write_file(path)
    truncated_ratio = model_output.truncated_count / len(examples)
    result = PredictResult(task.name, None if output is None else str(output), len(examples), truncated_ratio)
    return attach_predictions(result, table.header, table.iter_typed_lines())


def _convert_output_path(output: StrPath) -> Path:
    if not isinstance(output, str | os.PathLike):
        raise VocabkitError(f"output must be a path, not {type(output).__name__}")
    return as_path(output, "output")


def _run_job(
    sources: Sources, base_model: StrPath | None, preset: str | None, output: Path, force: bool
) -> FinetuneResult:
    """Start or resume the run in `output`, or return its stored result."""
    settings, model = sources.settings, sources.model
    # Version 1 held out other examples, so its unfinished runs are restarted unless they have a dev file.
    should_restart = force or not (sources.files.dev or (output / MANIFEST_FILE).exists())
    settings = resolve_run_settings(settings, sources.task, None if preset else model, output, should_restart)
    sources = sources._replace(settings=settings)
    require_extra("train")
    extra_inputs = _import_estimator(preset).get_extra_inputs(sources)
    with open_job(
        output,
        _RUN_LAYOUT,
        settings,
        sources.compute_fingerprints(extra_inputs),
        extra_settings={"task": sources.task.name, "preset": preset},
        input_paths=sources.get_input_paths(extra_inputs),
        encoding=sources.encoding,
        force=force,
        min_resumable_version=1 if sources.files.dev else 2,
    ) as job:
        if job.finished:
            return msgspec.convert(job.finished.results, FinetuneResult)
        with _configure_device(settings.precision, "lower --set batch_size or max_length, with --force"):
            result = _train_and_evaluate(sources, base_model, preset, job, output)
        write_json(job.directory / "metrics.json", result)
        remove_path(job.directory / "scratch")
        job.finish(result)
    return msgspec.convert(to_builtins(result), FinetuneResult)  # equal to the stored result


def _train_and_evaluate(
    sources: Sources, base_model: StrPath | None, preset: str | None, job: Job, output: Path
) -> FinetuneResult:
    from vocabkit.finetune.model.baseline import TfidfBaseline

    task, settings, splits = sources.task, sources.settings, sources.read_splits()
    stages = tuple(read_stage(*stage, splits, settings) for stage in sources.stages)
    train, dev, test = splits.train, splits.dev, splits.test
    if len({len(example.texts) for example in (*train, *dev, *test)}) > 1:
        raise VocabkitError("some examples are single texts and some are pairs; name the columns of one kind")
    for note in splits.notes:
        log_message(note)

    # A preset scores no question with weights that were fitted to it, so nothing counts as seen.
    parent_models, trained_examples = [], []
    if sources.model and not preset:
        parent_models = [locate_model_directory(sources.model)]
        trained_examples = [*train, *(example for stage in stages for example in stage.splits.train)]
    hashes = read_training_hashes(*parent_models)
    dev, test = mark_seen(dev, hashes, trained_examples), mark_seen(test, hashes, trained_examples)
    expansions = None
    if settings.abbreviations:
        path = find_abbreviations_file(settings.abbreviations)
        expansions = filter_unambiguous(read_abbreviations(path, encoding=sources.encoding))
        train, dev, test = (_expand_abbreviations(examples, expansions) for examples in (train, dev, test))

    splits_without_test_labels = Splits(train, dev, [example.remove_label() for example in test])
    fit_inputs = FitInputs(sources, splits_without_test_labels, job.directory / "scratch", output, stages)
    predictor, training_metrics = _import_estimator(preset).fit(fit_inputs)
    baseline = TfidfBaseline(task, train) if task.is_text_classifier else None
    scores: dict[str, Any] = {}
    with job.add_files() as directory:
        for split, examples in (("dev", dev), ("test", test)):
            if examples:
                path = directory / f"{split}.csv"
                scores[split] = evaluate_split(task, predictor, baseline, examples, path, settings)
        if expansions is not None:
            write_json(directory / _ABBREVIATIONS_FILE, _AbbreviationsFile(1, expansions))
    with job.replace_subdirectory("model") as directory:
        predictor.save(directory)
        write_training_hashes(directory, texts=map(join_texts, trained_examples), inherit=parent_models)
        _write_model_card(directory, sources, base_model, training_metrics, scores)
    return FinetuneResult(
        format_version=METRICS_VERSION,
        task=task.name,
        model=None if base_model is None else str(base_model),
        preset=preset,
        **scores,
        training=training_metrics,
        files={split: [file.name for file in files] for split, files in sources.files.to_dict().items()},
        notes=list(splits.notes),
    )


def _expand_abbreviations(pairs: Examples, expansions: Mapping[str, str]) -> Examples:
    expand = cache(Expander(expansions).expand)
    return [replace(pair, first=expand(pair.first), second=expand(pair.second)) for pair in pairs]


def _configure_device(precision: str, out_of_memory_advice: str) -> AbstractContextManager[None]:
    from vocabkit.models.device import create_device_config

    device_config = create_device_config(precision)
    device_config.log_device()
    return device_config.configure_runtime(out_of_memory_advice)


def _write_model_card(
    directory: Path,
    sources: Sources,
    base_model: StrPath | None,
    training_metrics: dict[str, Any],
    scores: Mapping[str, Scores | None],
) -> None:
    from vocabkit.models.card import write_model_card

    task, is_preset = sources.task, "encoder" in training_metrics
    if is_preset:
        step = f"Kept frozen under the {task.name} preset's head, which only vocabkit applies."
    elif sources.settings.architecture == "compaggr":
        step = f"Kept frozen under a CompAggr head for {task.name}, which only vocabkit applies."
    else:
        step = f"Fine-tuned for {task.name} on {training_metrics['examples']:,} examples."
        if sources.stages:
            step = f"Trained on {len(sources.stages)} other set(s). {step}"
    details: dict[str, str | int | float] = {}
    for split, split_scores in scores.items():
        if split_scores is None:
            continue
        if split_scores.count:
            details |= {f"{split} {metric}": getattr(split_scores, metric) for metric in task.metrics}
        details[f"{split} examples"] = split_scores.count
        if split_scores.seen:
            details[f"{split} examples seen in training, not scored above"] = split_scores.seen.count
        if split == "dev" and is_preset:
            details["dev method"] = "cross-validation, which also selected the features"
    details["seed"] = sources.settings.seed
    write_model_card(directory, training_metrics.get("encoder", base_model), step, details=details)


def _validate_method(task: Task, model: ModelInput, preset: str | None, settings: FinetuneSettings) -> None:
    task.validate_settings(settings)
    if preset is None:
        if model is None:
            raise VocabkitError("name a model with --model, or for rqe and qa use --preset best")
        if settings.medquad or settings.reranker:
            raise VocabkitError("the settings medquad and reranker are only for --preset best")
    elif preset != "best" or task.name not in ("rqe", "qa"):
        raise VocabkitError(f"there is no preset '{preset}' for {task.name}; there is 'best', for rqe and qa")
    elif is_loaded_object(model):
        raise VocabkitError("with a preset, model must be a directory or a Hub name, which the run refers to")
    elif settings.chain or settings.architecture != "encoder":
        raise VocabkitError("the settings chain and architecture do not apply to --preset")


def _import_estimator(preset: str | None) -> Estimator:
    """Import the method lazily, because it needs torch."""
    module = f"presets.{preset}" if preset else "model.training"
    return cast(Estimator, import_module(f"vocabkit.finetune.{module}"))
