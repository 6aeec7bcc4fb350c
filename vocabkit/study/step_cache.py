"""A study's steps, and their content-addressed directories.

A step's directory is named by a hash of its inputs and settings. So arms share identical steps, a finished
step never runs again, and a changed setting, default or input moves a step and its dependents to new
directories. Stored studies depend on these names: neither the hash nor a hashed value may change.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from vocabkit.errors import VocabkitError
from vocabkit.io.hub import get_cached_commit
from vocabkit.io.manifests import MANIFEST_FILE, STARTED_FILE, find_manifest, fingerprint, read_manifest_file
from vocabkit.io.outputs import write_json
from vocabkit.io.paths import as_path
from vocabkit.progress import log_message
from vocabkit.settings import (
    Settings,
    apply_version_1_defaults,
    get_defaults,
    get_fingerprint_settings,
    to_builtins,
)
from vocabkit.study.inputs import fingerprint_input

STEPS_DIRECTORY = "steps"
_SECONDS_FILE = "seconds.json"
_COMMITS_FILE = "commits.json"
# Format version 1 gained these after its first release, and hashed each only if it was not at its default.
_LATE_SETTINGS = {
    "split": "encoding language drop_retracted",
    "build-vocab": "form",
    "inject": "phrases glossary_terms",
    "adapt": "train shorten effort layer_learning_rate held_out min_documents",
    "pretrain": "decay_share optimizer muon_lr_scale family frequency_bias sampled_softmax phases.mask_rate",
    "finetune": "text_column second_text_column label_column id_column group_column min_steps precision",
}
_SPLIT_NAMES = ("train", "dev", "test", "test_labels")


@dataclass(eq=False)
class Step:
    """One call of a stage.

    Attributes:
        kind: The stage's command.
        detail: What distinguishes the step in plans and reports.
        description: The progress line.
        directory: The step's output.
        settings: The stage's settings.
        inputs: The corpora, vocabularies and models that it reads.
        extra_keys: Any other values that determine its result.
        run: Runs the step, given `directory`.
        variants: The names of the variants that need the step.
    """

    kind: str
    detail: str
    description: str
    directory: Path
    settings: Settings
    inputs: Sequence["Artifact"]
    extra_keys: Mapping[str, Any]
    run: Callable[[Path], object]
    variants: list[str] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return (self.directory / MANIFEST_FILE).exists()

    @property
    def label(self) -> str:
        return f"{self.kind} ({self.detail})"

    @property
    def output(self) -> "Artifact":
        return Artifact((str(self.directory),), self.directory.name.rpartition("-")[2], self)


class Artifact(NamedTuple):
    """A corpus, a vocabulary or a model.

    Attributes:
        paths: Its paths or Hub name. Only a corpus may have several.
        key: Its fingerprint, which is hashed into the names of the steps that read it.
        step: The step that produces it, or None for a user's input.
        glossary: The glossary files on which the study's steps trained a model.
    """

    paths: tuple[str, ...]
    key: str
    step: Step | None = None
    glossary: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return self.paths[0]

    @property
    def is_ready(self) -> bool:
        return not self.step or self.step.is_finished

    def get_lineage(self) -> list[Step]:
        """Return the steps that produce the artifact, in topological order."""
        if not self.step:
            return []
        ancestors = (step for artifact in self.step.inputs for step in artifact.get_lineage())
        return [*dict.fromkeys(ancestors), self.step]


class StepCache:
    """Name the steps, and record their run times and the commits of the Hub models that they used.

    Args:
        study_directory: The directory that contains `STEPS_DIRECTORY`.
        encoding: The canonical name of the inputs' encoding, which is part of every hash.
        ignore_stored: Whether to ignore the directory's content, because it is about to be removed.

    Attributes:
        steps: The added steps by directory, each after its dependencies.
        version_1: The stored steps, if the directory has format version 1.
        seconds: The run time of each finished step, by directory name.
    """

    def __init__(
        self, study_directory: Path, *, encoding: str | None = None, ignore_stored: bool = False
    ) -> None:
        self.directory = study_directory / STEPS_DIRECTORY
        self.encoding = encoding
        self.steps: dict[Path, Step] = {}
        self.version_1: _Version1Steps | None = None
        self.seconds: dict[str, float] = {}
        self._commits: dict[str, str] = {}
        self._hub_models: set[str] = set()
        if ignore_stored:
            return
        started_file = study_directory / STARTED_FILE
        if not encoding and started_file.exists() and read_manifest_file(started_file).format_version == 1:
            self.version_1 = _Version1Steps(self.directory)
        self._commits = _read_mapping(self.directory / _COMMITS_FILE, dict[str, str])
        try:
            self.seconds = _read_mapping(self.directory / _SECONDS_FILE, dict[str, float])
        except VocabkitError as error:
            log_message(f"{error}; continuing without the run times of earlier steps")

    def add_step(
        self,
        kind: str,
        settings: Settings,
        inputs: Sequence[Artifact],
        run: Callable[[Path], object],
        *,
        detail: str = "",
        description: str = "",
        extra_keys: Mapping[str, Any] | None = None,
    ) -> Step:
        """Return the step with this identity, and add it if it is new.

        The parameters are attributes of `Step`. The identity is `kind`, `settings`, the keys of `inputs`,
        and `extra_keys`.
        """
        input_keys, extra_keys = [artifact.key for artifact in inputs], extra_keys or {}
        # The hash has two halves, so that a release with more settings can still find a step by its inputs.
        input_hash = fingerprint([kind, input_keys, extra_keys, self.encoding])[:8]
        settings_hash = fingerprint(get_fingerprint_settings(settings))[:8]
        directory = self.directory / f"{kind}-{input_hash}{settings_hash}"
        if self.version_1:
            directory = self.version_1.find_step(kind, settings, input_keys, extra_keys) or directory
        step = Step(kind, detail, description, directory, settings, inputs, extra_keys, run)
        return self.steps.setdefault(directory, step)

    def add_input(self, name: str) -> Artifact:
        """Return a user's model or vocabulary as an artifact.

        A local one is identified by content. A Hub model is identified by name, and also by commit if that
        differs from the first commit that the study used.
        """
        if as_path(name).exists():
            return Artifact((name,), fingerprint_input(name))
        self._hub_models.add(name)
        commit = get_cached_commit(name)
        has_new_commit = commit and self._commits.get(name, commit) != commit
        return Artifact((name,), f"{name}@{commit}" if has_new_commit else name)

    def record_step(self, step: Step, seconds: float) -> None:
        """Store the run time of `step`, and the commits of any Hub models that it downloaded."""
        self.seconds[step.directory.name] = round(seconds, 1)
        write_json(self.directory / _SECONDS_FILE, self.seconds)
        new_commits = {
            name: commit
            for name in self._hub_models - self._commits.keys()
            if (commit := get_cached_commit(name))
        }
        if new_commits:
            self._commits |= new_commits
            write_json(self.directory / _COMMITS_FILE, self._commits)


class _Version1Steps:
    """The steps of format version 1 in `directory`. They are not moved, because users refer to their paths.

    A step's name is the only record of its inputs, so that version's hash is recomputed from the settings
    that the steps stored. `evaluate` steps are never reused: they did not mark seen examples.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._manifests = {}
        for path in sorted(directory.glob("*-*")):
            manifest = find_manifest(path)
            if manifest and manifest.format_version == 1:
                self._manifests[path] = manifest

    def find_step(
        self, kind: str, settings: Settings, input_keys: list[str], extra_keys: Mapping[str, Any]
    ) -> Path | None:
        """Return the directory of the stored step with the identity of `StepCache.add_step`, or None."""
        stored_settings = [
            manifest.settings
            for path, manifest in self._manifests.items()
            if path.name.startswith(f"{kind}-")
        ]
        if not stored_settings or kind == "evaluate":
            return None
        late_names = _LATE_SETTINGS.get(kind, "").split()
        hashed = _select_hashed_settings(apply_version_1_defaults(settings), stored_settings[0], late_names)
        if kind == "finetune":
            return self._find_finetune_step(hashed, stored_settings, input_keys, extra_keys)
        if kind == "pretrain":
            return self._find_directory(
                kind, [hashed, extra_keys["steps"], extra_keys["continued"]], input_keys
            )
        has_files = extra_keys.get("files") or kind in ("split", "build-vocab")
        return self._find_directory(kind, [hashed, extra_keys["files"]] if has_files else hashed, input_keys)

    def _find_finetune_step(
        self,
        hashed: dict[str, Any],
        stored_settings: Sequence[dict[str, Any]],
        input_keys: list[str],
        extra_keys: Mapping[str, Any],
    ) -> Path | None:
        """Try both releases' hashes. The first hashed the checkpoint settings, but not a chain's content."""
        files: dict[str, str] = extra_keys["files"]
        splits_hash = fingerprint({name: digest for name, digest in files.items() if name in _SPLIT_NAMES})
        path_hashes = [
            fingerprint_input(name) for name in (*hashed["chain"], hashed["abbreviations"]) if name
        ]
        other_hashes = [
            digest for name, digest in files.items() if name not in (*_SPLIT_NAMES, "abbreviations")
        ]
        checkpointing = {(stored["checkpoint_seconds"], stored["chain_cache"]) for stored in stored_settings}
        candidates = [(20.0, None, other_hashes), *((*values, []) for values in checkpointing)]
        for checkpoint_seconds, chain_cache, content_hashes in candidates:
            settings = hashed | {"checkpoint_seconds": checkpoint_seconds, "chain_cache": chain_cache}
            definition = [extra_keys["task"], splits_hash, [settings, path_hashes + content_hashes]]
            directory = self._find_directory("finetune", definition, input_keys)
            if directory and (content_hashes or files.items() <= self._manifests[directory].inputs.items()):
                return directory
        return None

    def _find_directory(self, kind: str, definition: Any, input_keys: list[str]) -> Path | None:
        directory = self._directory / f"{kind}-{fingerprint([kind, definition, input_keys])}"
        return directory if directory in self._manifests else None


def _select_hashed_settings(
    settings: Settings, stored: Mapping[str, Any], late_names: Sequence[str]
) -> dict[str, Any]:
    """Return what version 1 hashed. A newer setting is included if changed, so no stored step matches."""
    defaults = to_builtins({**get_defaults(type(settings)), **settings.VERSION_1_DEFAULTS})
    hashed = {
        name: value
        for name, value in get_fingerprint_settings(settings).items()
        if (name in stored and name not in late_names) or value != defaults.get(name)
    }
    if "phases" in hashed:
        late_phase_names = [name.removeprefix("phases.") for name in late_names]
        hashed["phases"] = [
            _select_hashed_settings(phase, stored["phases"][0], late_phase_names)
            for phase in asdict(settings)["phases"]
        ]
    return hashed


def _read_mapping[Value](path: Path, mapping_type: type[dict[str, Value]]) -> dict[str, Value]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=mapping_type) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise VocabkitError(f"{path}: corrupt ({error})") from None
