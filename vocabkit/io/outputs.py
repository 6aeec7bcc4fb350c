"""Write outputs atomically, never over an existing one without `force`, and never over an input.

A directory is finished once it has `manifest.json`, which is written last. `create_output_directory` fills
a temporary directory and renames it. Work that can be resumed uses `vocabkit.io.jobs`.
"""

import errno
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vocabkit.errors import VocabkitError, WriteError, summarize_error
from vocabkit.io import ownership
from vocabkit.io.manifests import MANIFEST_FILE, STARTED_FILE, OutputLayout, create_manifest, find_manifest
from vocabkit.io.ownership import LOCK_FILE, PARTIAL_PREFIX, get_owned_files
from vocabkit.io.paths import InputPaths, as_path, list_files, protect_inputs, remove_path
from vocabkit.io.text import StrPath

_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ALREADY_EXISTS = "already exists; choose another name, or pass --force to replace it"


@contextmanager
def atomic_write(path: StrPath, *, force: bool = False, input_paths: InputPaths = None) -> Iterator[Path]:
    """Write a file that appears only if the block succeeds.

    Args:
        path: The output file.
        force: Whether to replace an existing file.
        input_paths: Everything that the command reads.

    Yields:
        The temporary path to write.

    Raises:
        VocabkitError: `path` is a directory or an input, exists without `force`, or cannot be written.
    """
    path = as_path(path, "output")
    protect_inputs(path, input_paths)  # first, so that --force is not suggested for an input
    _validate_output_file(path, force)
    with _reserve_partial_path(path, path) as partial:
        yield partial
        _sync_to_disk(partial)
        _validate_output_file(path, force)  # it may have been created during the block
        partial.replace(path)


@contextmanager
def create_output_directory(
    path: StrPath, *, force: bool = False, input_paths: InputPaths = None
) -> Iterator[Path]:
    """Write a command's output directory. Enter it before the work, so that a bad `path` fails at once.

    Args:
        path: The output directory.
        force: Whether to replace the files that vocabkit wrote there before.
        input_paths: Everything that the command reads.

    Yields:
        The temporary directory to fill. Call `write_manifest` on it last.

    Raises:
        VocabkitError: `path` fails `validate_output_directory`, contains an input, is locked, has a user's
            file where the new output needs one, or cannot be written.
    """
    path = as_path(path, "output")
    protect_inputs_in_directory(path, input_paths)
    validate_output_directory(path, force)
    lock = lock_directory(path) if (path / STARTED_FILE).exists() else nullcontext()
    with lock, atomic_directory(path) as directory:
        yield directory
        validate_output_directory(path, force)  # it may have been created during the block
        ownership.raise_if_user_files_conflict(directory, path, get_owned_files(path))


@contextmanager
def atomic_directory(path: StrPath, *, owned_files: set[str] | None = None) -> Iterator[Path]:
    """Write or replace a directory inside an output. Nothing changes unless the block succeeds.

    Args:
        path: The directory to write.
        owned_files: The existing files in `path` to remove. The default is `get_owned_files(path)`.

    Yields:
        The temporary directory to fill.

    Raises:
        WriteError: A write failed.
    """
    target = as_path(path).resolve()
    with _reserve_partial_path(target, Path(path)) as partial:
        partial.mkdir()
        yield partial
        new_files = _sync_directory(partial)
        if owned_files is None:
            owned_files = get_owned_files(target)
        if list_files(target) <= owned_files | new_files:
            previous = partial.with_name(f"{partial.name}-old")
            if target.exists():
                target.rename(previous)
            partial.rename(target)
            shutil.rmtree(previous, ignore_errors=True)
        else:  # the other files stay in place throughout
            clear_output(target, owned_files)
            ownership.move_files(partial, target)
            remove_path(target / STARTED_FILE)


@contextmanager
def atomic_merge(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose files are moved into `directory` if the block succeeds."""
    with _reserve_partial_path(directory / "added", directory) as partial:
        partial.mkdir()
        yield partial
        _sync_directory(partial)
        ownership.move_files(partial, directory)


def write_json(path: StrPath, value: Any) -> None:
    """Write `value` atomically as indented JSON, replacing `path`, which is inside an output."""
    with atomic_write(path, force=True) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)) + b"\n")


def write_manifest(
    directory: StrPath,
    layout: OutputLayout | str,
    settings: Any,
    inputs: Mapping[str, Any],
    results: Any = None,
) -> None:
    """Mark a directory as finished, and list its files.

    Args:
        directory: The output directory.
        layout: The stage's layout. For a temporary directory from this module, the kind is enough.
        settings: The resolved settings, as a struct or a mapping.
        inputs: The fingerprint of each input, by name.
        results: Counts and scores, as a struct or a mapping.
    """
    layout = OutputLayout(layout) if isinstance(layout, str) else layout
    manifest = create_manifest(layout.kind, settings, inputs, results)
    files = ownership.list_manifest_files(Path(directory), layout)
    write_json(Path(directory, MANIFEST_FILE), replace(manifest, files=files))


def protect_inputs_in_directory(path: Path, input_paths: InputPaths, kind: str | None = None) -> None:
    """Call `protect_inputs` for the directory `path`, which an output of `kind` will replace."""
    # A corpus in an input directory is read with it, except by the `split` that rewrites that corpus.
    manifest = find_manifest(path)
    is_corpus = manifest is not None and manifest.kind == "corpus"
    protect_inputs(path, input_paths, is_data=is_corpus and kind != "corpus")


def validate_output_directory(path: Path, force: bool) -> None:
    """Raise `VocabkitError` unless `path` is missing or empty, or is an output of vocabkit and `force`."""
    if not path.exists() or (path.is_dir() and all(map(_is_startup_file, path.iterdir()))):
        return
    # Even with --force, `-o .` or `-o data` must not cost a user their files.
    if not path.is_dir() or not find_manifest(path):
        raise VocabkitError(f"{path}: already exists and is not an output of vocabkit; choose another name")
    if not force:
        raise VocabkitError(f"{path}: {_ALREADY_EXISTS}")


def clear_output(directory: Path, owned_files: set[str]) -> None:
    """Remove `owned_files` from `directory`, which stays an unfinished output even if this is interrupted."""
    if manifest := find_manifest(directory):
        write_json(directory / STARTED_FILE, replace(manifest, files=sorted(owned_files)))
        remove_path(directory / MANIFEST_FILE)
    ownership.remove_files(directory, owned_files - {STARTED_FILE, LOCK_FILE})


def remove_partial_files(directory: Path) -> None:
    """Remove the temporary files that a killed process left in `directory`, whose lock the caller holds."""
    for path in list(directory.glob(f"{PARTIAL_PREFIX}*")):
        remove_path(path)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the write lock of `directory`, or raise `VocabkitError` if another process does."""
    import filelock

    try:
        lock = filelock.FileLock(directory / LOCK_FILE, blocking=False).acquire()
    except filelock.Timeout:
        raise VocabkitError(f"{directory}: another process is writing here") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                (directory / LOCK_FILE).unlink()


@contextmanager
def make_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents, and remove them if the block fails and leaves them empty."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        with suppress(OSError):
            for path in missing:
                path.rmdir()
        raise


@contextmanager
def translate_write_errors(path: StrPath) -> Iterator[None]:
    """Convert any exception of a library that saves to `path` in the block to `WriteError`."""
    try:
        yield
    except VocabkitError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or summarize_error(error)
        raise WriteError(getattr(error, "errno", None), reason, os.fspath(path)) from error


@contextmanager
def translate_os_errors(path: Path, display_path: Path) -> Iterator[None]:
    """Convert an `OSError` at or under `path` to a `WriteError` that names `display_path`."""
    try:
        yield
    except OSError as error:
        if isinstance(error.filename, str | os.PathLike):
            is_write_error = Path(error.filename).absolute().is_relative_to(path.absolute())
        else:  # a write to an open file fails without a file name
            is_write_error = error.errno in _NO_SPACE_ERRORS
        if not is_write_error:
            raise
        raise WriteError(error.errno, error.strerror, os.fspath(display_path)) from error


def _validate_output_file(path: Path, force: bool) -> None:
    if path.is_dir():
        raise VocabkitError(f"{path}: is a directory; name a file")
    if path.exists() and not force:
        raise VocabkitError(f"{path}: {_ALREADY_EXISTS}")


def _is_startup_file(path: Path) -> bool:
    """Return whether `path` was left by a job that was killed before it wrote `started.json`."""
    return path.name == LOCK_FILE or path.match(f"{PARTIAL_PREFIX}*-{STARTED_FILE}")


@contextmanager
def _reserve_partial_path(path: Path, display_path: Path) -> Iterator[Path]:
    """Yield an unused temporary path beside `path`, and remove what is left there afterwards."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name[-100:]}")
    with make_directory(path.parent), translate_os_errors(partial, display_path):
        remove_path(partial)
        try:
            yield partial
        finally:
            with suppress(OSError):
                remove_path(partial)


def _sync_directory(directory: Path) -> set[str]:
    """Flush the files under `directory`, and return their relative paths."""
    names = list_files(directory)
    for name in names:
        _sync_to_disk(directory / name)
    return names


def _sync_to_disk(path: Path) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
