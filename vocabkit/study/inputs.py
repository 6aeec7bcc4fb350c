"""Assign the paths of `--corpus` and `--data` to a study's corpora and tasks, and fingerprint inputs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from vocabkit.corpus import SplitSettings
from vocabkit.corpus.shards import find_corpora
from vocabkit.errors import VocabkitError
from vocabkit.evaluation.discovery import load_datasets
from vocabkit.finetune.data.splits import read_training
from vocabkit.finetune.sources import find_sources
from vocabkit.io.hub import is_hub_dataset
from vocabkit.io.manifests import MANIFEST_FILE, fingerprint, fingerprint_files
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath
from vocabkit.progress import log_message
from vocabkit.resources import RESOURCES
from vocabkit.study.settings import MAIN_CORPUS, ZERO_SHOT_KINDS, Arm, Study

MAX_HASHED_BYTES = 2_000_000_000  # a larger input is identified by its files' names, sizes and times


def assign_inputs(
    study: Study, corpus: Sequence[StrPath], data: Sequence[StrPath], encoding: str | None = None
) -> Study:
    """Return `study` with the paths of `--corpus [NAME=]PATH` and `--data [TASK=]PATH` instead of its own.

    Raises:
        VocabkitError: A path is missing, a name is unknown, or data matches no task or is ambiguous.
    """
    new_corpora: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for argument in corpus:
        name, path = _parse_named_path(argument, list(study.corpora))
        new_corpora[name or MAIN_CORPUS] += (path,)
    corpora = study.corpora | new_corpora

    data_paths: dict[str, str] = {}
    names = list(dict.fromkeys([*study.tasks, *map(study.kind, study.tasks)]))
    for argument in data:
        name, path = _parse_named_path(argument, names)
        for task in [name] if name in study.tasks else _match_tasks(study, name, path, encoding):
            if data_paths.setdefault(task, path) != path:
                raise VocabkitError(
                    f"{data_paths[task]} and {path} could both be the data of {task}; "
                    f"name each one's task, as in --data {task}=PATH"
                )
    tasks = study.tasks | {task: study.tasks[task] | {"data": path} for task, path in data_paths.items()}
    return replace(study, corpus=corpora.pop(MAIN_CORPUS), other_corpora=dict(corpora), tasks=tasks)


def select_runnable(study: Study) -> tuple[Study, list[str]]:
    """Return `study` without the tasks and arms that lack data, and the warnings, which are also logged.

    Raises:
        VocabkitError: The baseline lacks a corpus, or there is neither a task nor a corpus.
    """
    tasks = {name: task for name, task in study.tasks.items() if task.get("data")}
    warnings = [f"{name} is left out: pass --data {name}=PATH" for name in study.tasks if name not in tasks]
    arms = dict(study.arms)
    for name, arm in study.arms.items():
        if missing_corpora := [corpus for corpus in arm.corpora if not study.corpora[corpus]]:
            reason = f"pass --corpus {missing_corpora[0]}=PATH"
        elif arm.after and arm.after not in arms:
            reason = f"it comes after {arm.after}"
        else:
            continue
        if study.baseline_variant in study.rows(name):
            raise VocabkitError(f"the baseline, {name}, cannot run: {reason}")
        warnings.append(f"{name} is left out: {reason}")
        del arms[name]
    if study.split != SplitSettings() and is_split_corpus(study.corpora[MAIN_CORPUS]):
        warnings.append(
            "The corpus is already split, so the study's [split] settings were not applied to it."
        )

    unmodified_arms = defaultdict(list)
    for name, arm in arms.items():
        if arm.model and arm == Arm(model=arm.model):
            unmodified_arms[arm.model].append(name)
    warnings += [
        f'{" and ".join(names)} are the same model. To adapt one, write adapt = {{ init = "meaning" }}.'
        for names in unmodified_arms.values()
        if len(names) > 1
    ]
    if not tasks and not study.corpus:
        raise VocabkitError(f"there is nothing to measure; {warnings[0]}")
    for warning in warnings:
        log_message(warning)
    return replace(study, tasks=tasks, arms=arms), warnings


def is_corpus_missing(study: Study) -> bool:
    """Return whether `study` needs a corpus and has none. Without one, it can only score tasks."""

    def needs_corpus(arm: Arm) -> bool:
        uses_default_init = (arm.model or arm.after) and arm.has_vocabulary and not arm.adapt.init
        return bool(arm.recipe or arm.learns_from_corpus or (uses_default_init and arm.use_corpus))

    return not study.corpus and (not study.tasks or any(map(needs_corpus, study.arms.values())))


def is_split_corpus(paths: Sequence[str]) -> bool:
    """Return whether all `paths` are outputs of `split`."""
    return bool(paths) and all(Path(path).is_dir() and find_corpora(Path(path), within=2) for path in paths)


def fingerprint_corpus(paths: Sequence[str]) -> str:
    """Return the fingerprint of a raw corpus from its files, or of a split one from its shards' digests."""
    if is_split_corpus(paths):
        parts = (part for path in paths for part in find_corpora(Path(path), within=2))
        return fingerprint([shard.digest for part in parts for _, shard in part.list_shards("all")])
    return fingerprint([fingerprint_input(_resolve_existing_path(path)) for path in paths])


def fingerprint_input(name: StrPath) -> str:
    """Return the fingerprint of a local file or directory. Any other `name` is its own fingerprint."""
    path = as_path(name)
    if not path.exists():
        return str(name)
    files = [file for file in list_input_files(path) if file == path or file.name != MANIFEST_FILE]
    if sum(file.stat().st_size for file in files) <= MAX_HASHED_BYTES:
        return fingerprint_files(files)
    return fingerprint([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def fingerprint_resources(*directories: str) -> list[str]:
    """Return the fingerprints of these directories of `RESOURCES`, which an upgrade may change."""
    return [fingerprint_input(RESOURCES / directory) for directory in directories]


def list_input_files(path: Path) -> list[Path]:
    """Return the file `path`, or the sorted files under the directory `path`."""
    return [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())


def _parse_named_path(argument: StrPath, names: Sequence[str]) -> tuple[str | None, str]:
    """Split `[NAME=]PATH` into one of `names` or None, and an absolute path."""
    name, separator, path = str(argument).partition("=")
    if not separator or Path(argument).exists():
        return None, _resolve_existing_path(argument)
    if name not in names:
        raise VocabkitError(f"{argument}: the study has no '{name}'; choose from {', '.join(names)}")
    return name, _resolve_existing_path(path)


def _resolve_existing_path(source: StrPath) -> str:
    if is_hub_dataset(source):
        return str(source)
    path = as_path(source)
    if not path.exists():
        raise VocabkitError(f"{source}: no such file or directory")
    return str(path.resolve())


def _match_tasks(study: Study, kind: str | None, path: str, encoding: str | None) -> list[str]:
    """Return the tasks of `kind`, or else those that can read `path`. Tasks without data take priority."""
    candidates_by_kind = defaultdict(list)
    for task in study.tasks:
        if study.kind(task) == kind or (not kind and _can_read(study, task, path, encoding)):
            candidates_by_kind[study.kind(task)].append(task)
    if not candidates_by_kind:
        raise VocabkitError(
            f"{path}: found data for none of the study's tasks ({', '.join(study.tasks)}); "
            "name its task, as in --data NAME=PATH"
        )
    tasks = []
    for candidates in candidates_by_kind.values():
        selected = [task for task in candidates if not study.tasks[task].get("data")] or candidates
        if len({study.tasks[task].get("data") for task in selected}) > 1:
            raise VocabkitError(
                f"{path}: could be the data of {' or '.join(selected)}; "
                f"name one, as in --data {selected[0]}=PATH"
            )
        tasks += selected
    return tasks


def _can_read(study: Study, task: str, path: str, encoding: str | None) -> bool:
    kind = study.kind(task)
    try:
        if kind in ZERO_SHOT_KINDS:
            datasets = load_datasets(path, study.tasks[task].get("glossary"), encoding=encoding)
            return all(kind in (dataset.kind, "evaluate") for dataset in datasets)
        sources = find_sources(kind, path, study.get_finetune_settings(task), encoding=encoding)
        read_training(sources.task, sources.files.train[:1], sources.settings)
    except VocabkitError:
        return False
    return True
