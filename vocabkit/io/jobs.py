"""Jobs: outputs whose computation can be interrupted and resumed.

A job records its settings and inputs in `started.json`, so that the same command resumes it and another
command is rejected. Under `--force` it works in a hidden directory inside the output, and the previous
output stays intact until the new job has finished.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from vocabkit.errors import VocabkitError
from vocabkit.io import outputs, ownership
from vocabkit.io.manifests import (
    MANIFEST_FILE,
    STARTED_FILE,
    Manifest,
    OutputLayout,
    create_manifest,
    find_manifest,
    is_unfinished,
    read_manifest,
    read_manifest_file,
)
from vocabkit.io.ownership import COMMIT_DIRECTORY, LOCK_FILE, REPLACEMENT_DIRECTORY, get_owned_files
from vocabkit.io.paths import (
    InputPaths,
    as_path,
    iter_existing_paths,
    list_files,
    remove_path,
)
from vocabkit.io.text import StrPath, normalize_encoding
from vocabkit.progress import log_message
from vocabkit.settings import Settings, apply_version_1_defaults, migrate_settings, to_builtins


@dataclass(frozen=True)
class _JobRequest:
    """The arguments of `open_job` that are compared with the job in a directory."""

    kind: str
    settings: Settings | Mapping[str, Any]
    inputs: Mapping[str, Any]
    encoding: str | None = None
    extra_settings: Mapping[str, Any] = field(default_factory=dict)
    input_paths: Mapping[str, InputPaths] = field(default_factory=dict)
    min_resumable_version: int = 1

    def to_manifest(self, results: Any = None) -> Manifest:
        """Return the job's manifest with `results`, and without a file list."""
        settings = {**self.extra_settings, **to_builtins(self.settings)}
        encoding = normalize_encoding(self.encoding) if self.inputs else None
        return create_manifest(self.kind, settings, self.inputs, results, encoding)

    def should_restart(self, directory: Path) -> bool:
        """Return whether `directory` holds an unfinished job of this kind that is too old to resume."""
        if not is_unfinished(directory):
            return False
        stored = read_manifest_file(directory / STARTED_FILE)
        return stored.kind == self.kind and stored.format_version < self.min_resumable_version

    def describe_conflict(self, directory: Path) -> str:
        """Return how the started job in `directory` differs from this one, or "" if it can be used."""
        if self.should_restart(directory):
            return ""
        stored, requested = read_manifest_file(directory / STARTED_FILE), self.to_manifest()
        if stored.kind != requested.kind:
            return f"holds a {stored.kind}"
        if changes := self._list_setting_changes(directory, stored, requested):
            return f"was started with other settings: {'; '.join(changes[:5])}"
        # Version 1 recorded fewer inputs.
        names = stored.inputs | (requested.inputs if stored.format_version > 1 else {})
        changes = [
            _describe_changed_input(name, self.input_paths.get(name))
            for name in names
            if stored.inputs.get(name) != requested.inputs.get(name)
        ]
        return f"was started with other input: {'; '.join(changes)}" if changes else ""

    def _list_setting_changes(self, directory: Path, stored: Manifest, requested: Manifest) -> list[str]:
        stored_settings = dict(stored.settings)
        stored_extra_settings = {name: stored_settings.pop(name, None) for name in self.extra_settings}
        changes = [
            *_iter_setting_changes(stored_extra_settings, self.extra_settings),
            *_iter_setting_changes(stored_settings, self.settings),
        ]
        # Version 1 recorded no encoding. Its unfinished jobs resume, but a result may be wrongly decoded.
        checks_encoding = stored.format_version > 1 or (directory / MANIFEST_FILE).exists()
        if checks_encoding and "encoding" not in requested.settings:
            stored_encoding = (find_manifest(directory) or stored).encoding
            changes += _iter_setting_changes(stored_encoding, requested.encoding, ".--encoding")
        return changes


@dataclass
class Job:
    """A job that this process has opened.

    Attributes:
        directory: Where to work. It may be moved when the job finishes, so store no path to it.
        finished: The manifest, if the job had already finished and there is nothing to do.
    """

    directory: Path
    finished: Manifest | None
    layout: OutputLayout
    request: _JobRequest
    is_discarded: bool = False
    added_files: set[str] = field(default_factory=set)

    @contextmanager
    def add_files(self) -> Iterator[Path]:
        """Yield a temporary directory. If the block succeeds, its files join the job and its manifest."""
        with outputs.atomic_merge(self.directory) as partial:
            yield partial
            names = list_files(partial)
        self.added_files |= names

    @contextmanager
    def replace_subdirectory(self, name: str) -> Iterator[Path]:
        """Yield a temporary directory. If the block succeeds, it replaces the owned files under `name`."""
        prefix = f"{name}/"
        job_files = get_owned_files(self.directory, self.layout) | self.added_files
        owned_files = {path.removeprefix(prefix) for path in job_files if path.startswith(prefix)} - {""}
        with outputs.atomic_directory(self.directory / name, owned_files=owned_files) as partial:
            yield partial
            names = list_files(partial)
        self.added_files.update(prefix + path for path in names)

    def finish(
        self,
        results: Any = None,
        *,
        settings: Any = None,
        inputs: Mapping[str, Any] | None = None,
        versions: Mapping[str, str] | None = None,
    ) -> None:
        """Write the manifest, which marks the job as finished.

        Args:
            results: Counts and scores, as a struct or a mapping.
            settings: Settings to record instead of those that identify the job.
            inputs: Fingerprints to record with `settings`.
            versions: The versions of libraries that only worker processes have imported.
        """
        if settings is None:
            manifest = self.request.to_manifest(results)
        else:
            manifest = create_manifest(self.layout.kind, settings, inputs or {}, results)
        files = ownership.list_manifest_files(self.directory, self.layout, self.added_files)
        manifest = replace(manifest, files=files, versions={**manifest.versions, **(versions or {})})
        outputs.write_json(self.directory / MANIFEST_FILE, manifest)

    def discard(self) -> None:
        """Have the job's files deleted if an exception follows, even if they could be resumed."""
        self.is_discarded = True


@contextmanager
def open_job(
    output: StrPath,
    layout: OutputLayout,
    settings: Settings | Mapping[str, Any],
    inputs: Mapping[str, Any],
    *,
    extra_settings: Mapping[str, Any] | None = None,
    input_paths: Mapping[str, InputPaths] | None = None,
    encoding: str | None = None,
    force: bool = False,
    reopen: bool = False,
    min_resumable_version: int = 1,
) -> Iterator[Job]:
    """Start or resume the job in a directory, or find that it has finished.

    Args:
        output: The output directory.
        layout: The kind of output, and the files that the stage writes.
        settings: The resolved settings.
        inputs: The fingerprint of each input, by name.
        extra_settings: Further values that identify the job, stored beside `settings`.
        input_paths: Everything that the command reads. Keys that are also in `inputs` appear in messages.
        encoding: The encoding that was given for the inputs.
        force: Whether to replace an existing output.
        reopen: Whether to continue in a finished job too.
        min_resumable_version: An unfinished job of a lower format version is restarted.

    Yields:
        The job. Unless its `finished` is set, do the work in its `directory` and call its `finish`.

    Raises:
        VocabkitError: `output` is not vocabkit's, holds another job, is locked or cannot be written, or
            replacing it would delete an input or a user's file.
    """
    output = as_path(output, "output")
    request = _JobRequest(
        layout.kind,
        settings,
        inputs,
        encoding,
        extra_settings or {},
        input_paths or {},
        min_resumable_version,
    )
    _resume_commit(output)
    directory = _select_directory(output, request, force)
    if directory == output and (output / MANIFEST_FILE).exists() and not reopen:
        yield Job(output, read_manifest(output), layout, request)  # without the lock: it may be read-only
        return
    with (
        outputs.make_directory(output),
        outputs.translate_os_errors(output, output),
        outputs.lock_directory(output),
    ):
        directory = _select_directory(output, request, force)  # again, since it may have changed
        if force and directory != output:
            remove_path(directory)
        if should_restart := request.should_restart(directory):
            log_message(f"{output}: an earlier vocabkit began this in another way, so it starts over")
            ownership.remove_files(directory, get_owned_files(directory) - {STARTED_FILE, LOCK_FILE})
        is_new = not (directory / STARTED_FILE).exists()
        is_finished = (directory / MANIFEST_FILE).exists() and not reopen
        job = Job(directory, read_manifest(directory) if is_finished else None, layout, request)
        with _clean_up_on_failure(job, output, is_new):
            if is_new or should_restart:
                outputs.write_json(directory / STARTED_FILE, request.to_manifest())
            outputs.remove_partial_files(directory)
            yield job
        if directory != output and (directory / MANIFEST_FILE).exists():
            _commit_replacement(output, layout)


def get_working_directory(output: Path, force: bool) -> Path:
    """Return the `directory` that `open_job` would use for `output` and `force`, if the settings match."""
    replacement = output / REPLACEMENT_DIRECTORY
    return replacement if (force and _has_job(output)) or (replacement / STARTED_FILE).exists() else output


def find_job(
    directories: Iterable[Path],
    kind: str,
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    encoding: str | None = None,
) -> Path | None:
    """Return the first of `directories` that holds a job, finished or not, or else None.

    Args:
        directories: The candidates, which need not exist.
        kind: The job's kind.
        settings: As for `open_job`.
        inputs: As for `open_job`.
        encoding: As for `open_job`.
    """
    request = _JobRequest(kind, settings, inputs, encoding)
    started = (path for path in directories if (path / STARTED_FILE).exists() and find_manifest(path))
    return next((path for path in started if not request.describe_conflict(path)), None)


def restore_version_1_defaults[S: Settings](output: StrPath, settings: S, force: bool = False) -> S:
    """Return the settings with which the same command resumes a job of format version 1.

    Args:
        output: The output directory. If it holds no such job, `settings` are returned unchanged.
        settings: The requested settings. One at today's default gets the default that the job began with.
        force: Whether the job will be replaced, and so takes today's defaults.
    """
    started_file = get_working_directory(as_path(output, "output"), force=False) / STARTED_FILE
    if force or not started_file.is_file() or (stored := read_manifest_file(started_file)).format_version > 1:
        return settings
    restored = apply_version_1_defaults(settings, stored.settings)
    changes = _iter_setting_changes(to_builtins(restored), settings)
    if old_defaults := "; ".join(change.partition(", and")[0] for change in changes):
        log_message(f"{output}: keeps an earlier vocabkit's defaults ({old_defaults}); --force takes today's")
    return restored


def _has_job(directory: Path) -> bool:
    return (directory / STARTED_FILE).exists() or (directory / MANIFEST_FILE).exists()


def _select_directory(output: Path, request: _JobRequest, force: bool) -> Path:
    """Return `output` or its replacement directory, or raise `VocabkitError`. Nothing is written."""
    outputs.validate_output_directory(output, force=True)
    replacement = output / REPLACEMENT_DIRECTORY
    is_pending = (replacement / STARTED_FILE).exists()
    if (force and _has_job(output)) or (is_pending and not request.describe_conflict(replacement)):
        outputs.protect_inputs_in_directory(output, request.input_paths, request.kind)
        return replacement
    if not (output / STARTED_FILE).exists():
        outputs.validate_output_directory(output, force)
    elif conflict := request.describe_conflict(output):
        raise VocabkitError(f"{output}: {conflict}; choose another directory, or pass --force to start again")
    return output


def _iter_setting_changes(stored: Any, current: Any, key_path: str = "") -> Iterator[str]:
    """Yield a description of each difference that can affect a job's result.

    Args:
        stored: Settings from a manifest, as JSON values.
        current: The requested settings.
        key_path: The key of these values, with a dot before each component.
    """
    if isinstance(current, Settings) and isinstance(stored, dict):
        stored = migrate_settings(type(current), stored)
        for key, value in {**dict.fromkeys(stored), **asdict(current)}.items():
            if key not in current.EXCLUDED_FROM_FINGERPRINT:
                yield from _iter_setting_changes(stored.get(key), value, f"{key_path}.{key}")
    elif isinstance(current, Mapping) and isinstance(stored, dict):
        for key in {**stored, **current}:
            yield from _iter_setting_changes(stored.get(key), current.get(key), f"{key_path}.{key}")
    elif isinstance(current, list | tuple) and isinstance(stored, list) and len(stored) == len(current):
        for index, value in enumerate(current):
            yield from _iter_setting_changes(stored[index], value, f"{key_path}.{index}")
    elif stored != to_builtins(current):
        old, new = ("unset" if value is None else str(value)[:80] for value in (stored, to_builtins(current)))
        yield f"{key_path[1:]} was {old}, and is now {new}"


def _describe_changed_input(name: str, input_paths: InputPaths) -> str:
    paths = [input_paths] if isinstance(input_paths, str) else list(iter_existing_paths(input_paths))
    listing = ", ".join(map(str, paths[:3])) + (", ..." if len(paths) > 3 else "")
    return f"{name} ({listing}) has changed" if listing else f"{name} has changed"


@contextmanager
def _clean_up_on_failure(job: Job, output: Path, is_new: bool) -> Iterator[None]:
    """Delete a failed job that has nothing to resume, so that the corrected command needs no --force."""
    try:
        yield
    except Exception:
        files = list_files(job.directory) if is_new else get_owned_files(job.directory, job.layout)
        if job.is_discarded or (is_new and not ownership.match_files(files, job.layout.resumable_files)):
            ownership.remove_files(job.directory, files - {LOCK_FILE})
            if job.directory != output:
                remove_path(job.directory)
        raise


def _commit_replacement(output: Path, layout: OutputLayout) -> None:
    """Replace the owned files of `output` with the finished job in its replacement directory."""
    replacement, prefix = output / REPLACEMENT_DIRECTORY, f"{REPLACEMENT_DIRECTORY}/"
    owned_files = {name for name in get_owned_files(output, layout) if not name.startswith(prefix)}
    ownership.raise_if_user_files_conflict(replacement, output, owned_files)
    outputs.clear_output(output, owned_files)
    ownership.move_files(replacement.rename(output / COMMIT_DIRECTORY), output)


def _resume_commit(output: Path) -> None:
    """Complete a `_commit_replacement` that was interrupted while it moved files."""
    if (output / COMMIT_DIRECTORY).exists():
        with outputs.lock_directory(output):
            ownership.move_files(output / COMMIT_DIRECTORY, output)
