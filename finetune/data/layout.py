"""Find the file of each split in a data directory: a MEDIQA2019 clone, MedNLI, SNLI, CoNLL or a user's."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from vocabkit.corpus.inputs import input_paths
from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.brat import is_brat_directory
from vocabkit.finetune.data.examples import format_cell
from vocabkit.finetune.data.source import (
    ExamplesInput,
    Source,
    create_source,
    get_suffix,
    is_saved_dataset,
    open_path,
)
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks import TASKS
from vocabkit.finetune.tasks.base import Task
from vocabkit.io.hub import is_hub_dataset, load_hub_dataset
from vocabkit.io.paths import as_path
from vocabkit.progress import log_message

_SPLIT_BY_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "develop", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILE_SETTINGS = ("train", "dev", "test", "test_labels")
_SET_NAME = re.compile(r"(train|develop|dev|valid|test)set")  # as in NCBItrainset_corpus.txt
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class SplitFiles(NamedTuple):
    """The sources of a run's splits."""

    train: tuple[Source, ...]
    dev: Source | None = None  # if None, part of train is held out
    test: Source | None = None
    test_labels: Source | None = None
    note: str = ""  # what replaced a missing training file

    def to_dict(self) -> dict[str, tuple[Source, ...]]:
        """Return the sources of each split that exists."""
        others = {"dev": self.dev, "test": self.test, "test_labels": self.test_labels}
        return {"train": self.train, **{split: (source,) for split, source in others.items() if source}}


def find_files(
    task: Task, data: ExamplesInput, settings: FinetuneSettings, encoding: str | None = None
) -> SplitFiles:
    """Return the files that `settings` name, and for the other splits those that are named after them."""
    if is_hub_dataset(data):
        return _convert_mapping(task, load_hub_dataset(str(data), streaming=False), settings, encoding)
    if isinstance(data, Mapping) and not _SPLIT_BY_WORD.keys().isdisjoint(data):
        return _convert_mapping(task, data, settings, encoding)
    if not isinstance(data, str | PathLike):
        return _convert_mapping(task, {"train": data}, settings, encoding)
    data_path = input_paths(data)[0]
    if not data_path.exists():
        raise VocabkitError(f"{data_path}: no such file or directory")

    candidates = _list_split_paths(task, data_path) if data_path.is_dir() else None
    directory = data_path.parent if candidates is None else data_path
    train, dev, test, test_labels = (
        _resolve_setting(task, settings, name, directory) for name in _FILE_SETTINGS
    )
    if candidates is None:
        train = train or data_path
    named_paths = {path.resolve() for path in (train, dev, test, test_labels) if path}
    candidates = [path for path in candidates or () if path.resolve() not in named_paths]
    dev = dev or _get_single_file(_filter_by_split(candidates, "dev"), "dev", directory)
    test = test or _get_single_file(_filter_by_split(candidates, "test"), "test", directory)
    if test_labels and not test:
        raise VocabkitError(f"{test_labels}: test_labels needs a test file; name it with --set test=FILE")

    train_paths, note = [train] if train else _find_training_files(candidates, directory), ""
    if not train_paths:
        if dev is None:
            advice = f"name it with --set train=FILE{task.data_format.missing_data_hint}"
            raise VocabkitError(f"{directory}: found no {task.name} training file; {advice}")
        train_paths = _find_unassigned_files(candidates, get_suffix(dev))
        if len(train_paths) == 1:
            note = f"no file is named train: training on {train_paths[0].name}, which is neither dev nor test"
        else:
            note = f"no file is named train: training on part of {dev.name}"
            train_paths, dev = [dev], None
    dev_source, test_source, label_source = (
        open_path(path, encoding) if path else None for path in (dev, test, test_labels)
    )
    train_sources = tuple(open_path(path, encoding) for path in train_paths)
    return SplitFiles(train_sources, dev_source, test_source, label_source, note)


def find_stage_files(task: Task, data: str, encoding: str | None) -> tuple[Source, ...]:
    """Return the sources that a stage of a chain trains on."""
    if is_hub_dataset(data):
        return find_files(task, data, FinetuneSettings(), encoding).train
    path = as_path(data)
    paths = _find_training_files(_list_split_paths(task, path) or [], path) if path.is_dir() else []
    if paths:
        return tuple(open_path(file, encoding) for file in paths)
    return find_files(task, path, FinetuneSettings(), encoding).train


def _convert_mapping(
    task: Task, data: Mapping[str, Any], settings: FinetuneSettings, encoding: str | None
) -> SplitFiles:
    """Convert a mapping such as a `DatasetDict`. A file that `settings` name replaces its split."""
    sources: dict[str, Source] = {}
    for key, examples in data.items():
        split = _SPLIT_BY_WORD.get(key)
        if split is None:
            log_message(
                f"the split {format_cell(str(key))} is not train, dev, validation or test; ignoring it"
            )
        elif split not in sources:
            sources[split] = create_source(examples, f"the {split} examples", encoding=encoding)
    for name in _FILE_SETTINGS:
        if path := _resolve_setting(task, settings, name, Path()):
            sources[name] = open_path(path, encoding)
    if "train" not in sources:
        raise VocabkitError("the data has no train split")
    dev, test, test_labels = map(sources.get, ("dev", "test", "test_labels"))
    return SplitFiles((sources["train"],), dev, test, test_labels)


def _resolve_setting(task: Task, settings: FinetuneSettings, name: str, directory: Path) -> Path | None:
    """Return the file of the setting `name`, relative to the working directory or else to `directory`."""
    value = getattr(settings, name)
    if value is None:
        return None
    for path in (as_path(value), directory.joinpath(value)):
        if path.is_file() or _is_data_directory(task, path):
            return path
    raise VocabkitError(f"{name}={value}: no such file, here or in {directory}")


def _is_data_directory(task: Task, path: Path) -> bool:
    """Return whether `path` is a directory that is read as one source."""
    return path.is_dir() and (
        is_saved_dataset(path) or (task.head == "token_logits" and is_brat_directory(path))
    )


def _list_split_paths(task: Task, directory: Path) -> list[Path] | None:
    """List the files or subdirectories that may be splits. None means that `directory` is one split."""
    files = _list_candidates(task, directory)
    if any(not path.with_suffix(".ann").exists() for path in _filter_by_split(files, "train")):
        return files
    subdirectories = [
        path
        for path in sorted(directory.iterdir())
        if _split_name(path) & _SPLIT_BY_WORD.keys() and _is_data_directory(task, path)
    ]
    return subdirectories or (None if _is_data_directory(task, directory) else files)


def _list_candidates(task: Task, directory: Path) -> list[Path]:
    """List the task's data files in `directory` and in subdirectories that are named after the task."""
    suffixes, entries = task.data_format.suffixes, sorted(directory.iterdir())
    subdirectories = [path for path in entries if path.is_dir() and task.name in _split_name(path)]
    entries += sorted(path for subdirectory in subdirectories for path in subdirectory.iterdir())
    files = [
        path
        for path in entries
        if path.is_file() and get_suffix(path) in suffixes and not path.name.startswith((".", "~"))
    ]
    if task.data_format.filters_by_filename:
        task_names = {name for name, other in TASKS.items() if other.data_format.filters_by_filename}
        files = [
            path for path in files if task.name in _split_name(path) or not _split_name(path) & task_names
        ]
    return sorted(files, key=lambda path: suffixes.index(get_suffix(path)))


def _find_training_files(candidates: list[Path], directory: Path) -> list[Path]:
    paths = _filter_by_split(candidates, "train")
    # QA has two training sets, and the Hub's data sets are sharded: train-00000-of-00002.parquet.
    if not all(get_suffix(path) == ".xml" or "of" in path.name.split("-") for path in paths):
        _get_single_file(paths, "train", directory)
    return paths


def _find_unassigned_files(candidates: list[Path], suffix: str) -> list[Path]:
    """Return the data files with `suffix` whose names mention no split."""
    return [
        path
        for path in candidates
        if get_suffix(path) == suffix
        and not _split_name(path) & {"readme", "license", *_SPLIT_BY_WORD}
        and path.name != "labels.txt"
    ]


def _filter_by_split(candidates: list[Path], split: str) -> list[Path]:
    """Return the files of `split` in the most preferred format. `train_dev.tsv` belongs to no split."""
    paths = [path for path in candidates if split in map(_SPLIT_BY_WORD.get, _split_name(path))]
    paths = [path for path in paths if get_suffix(path) == get_suffix(paths[0])]
    labeled_paths = [path for path in paths if get_suffix(path) == ".xml" and "labels" in _split_name(path)]
    return labeled_paths or [path for path in paths if len(_split_name(path) & _SPLIT_BY_WORD.keys()) == 1]


def _get_single_file(paths: list[Path], split: str, directory: Path) -> Path | None:
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths[:5])
        raise VocabkitError(
            f"{directory}: several files could be {split} ({names}); choose with --set {split}=FILE"
        )
    return paths[0] if paths else None


def _split_name(path: Path) -> set[str]:
    """Return the lowercase words of a file name."""
    return {word.lower() for word in _WORD.findall(path.name)} | set(_SET_NAME.findall(path.name))
