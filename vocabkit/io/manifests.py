"""The description of an output: `manifest.json` once it is finished, and `started.json` for a job."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from vocabkit import __version__
from vocabkit.errors import VocabkitError
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath

MANIFEST_FILE = "manifest.json"
STARTED_FILE = "started.json"
FORMAT_VERSION = 2
_LIBRARIES = ("tokenizers", "sentencepiece", "spacy", "scispacy", "torch", "transformers", "deepspeed")


class Manifest(msgspec.Struct, frozen=True):
    """The content of `manifest.json` or `started.json`. Version 1 lacks `encoding` and `files`."""

    format_version: int
    kind: str  # such as "corpus", "vocabulary", "model", "pretraining", "run" or "study"
    settings: dict[str, Any]
    inputs: dict[str, Any]  # a fingerprint for each input
    results: dict[str, Any] = {}
    versions: dict[str, str] = {}
    encoding: str | None = None  # the `encoding` argument of a job
    files: list[str] | None = None  # the files that vocabkit wrote, except those of nested outputs


@dataclass(frozen=True)
class OutputLayout:
    """A stage's declaration of what it writes into its output directory.

    Each pattern is a regular expression for a whole relative path. `--force` may delete what matches, so
    a pattern must not match a file that a user might add.

    Attributes:
        kind: The manifest's `kind`.
        files: Result files, which the manifest lists.
        late_files: Result files that may be written after the manifest, and so be missing from its list.
        working_files: Temporary files of an unfinished job.
        nested_outputs: Directories that have a manifest of their own.
        resumable_files: A new job that fails is deleted, unless it has written one of these.
    """

    kind: str
    files: str = ""
    late_files: str = ""
    working_files: str = ""
    nested_outputs: str = ""
    resumable_files: str = ""


def create_manifest(
    kind: str, settings: Any, inputs: Mapping[str, Any], results: Any = None, encoding: str | None = None
) -> Manifest:
    """Return a manifest with the versions of the imported libraries, and without a file list.

    Args:
        kind: The kind of output.
        settings: The resolved settings, as a struct or a mapping.
        inputs: The fingerprint of each input, by name.
        results: Counts and scores, as a struct or a mapping.
        encoding: The encoding that was given for the inputs.
    """
    versions = {"vocabkit": __version__} | {
        name: str(getattr(sys.modules[name], "__version__", "")) for name in _LIBRARIES if name in sys.modules
    }
    encoded = msgspec.json.encode([settings, dict(inputs), results or {}], enc_hook=os.fspath)
    settings, inputs, results = msgspec.json.decode(encoded)
    return Manifest(FORMAT_VERSION, kind, settings, dict(inputs), results, versions, encoding)


def read_manifest(directory: StrPath, kind: str | None = None) -> Manifest:
    """Return the manifest of a finished output.

    Args:
        directory: The output directory.
        kind: The expected kind, or None for any.

    Raises:
        VocabkitError: The output is missing, unfinished, unreadable or of another kind.
    """
    directory = as_path(directory)
    raise_if_unfinished(directory)
    if not directory.exists():
        raise VocabkitError(f"{directory}: no such directory")
    if not (directory / MANIFEST_FILE).is_file():
        raise VocabkitError(f"{directory}: has no {MANIFEST_FILE}, so it is not a finished output")
    manifest = read_manifest_file(directory / MANIFEST_FILE)
    if kind and manifest.kind != kind:
        raise VocabkitError(f"{directory}: holds a {manifest.kind}, where a {kind} is needed")
    return manifest


def read_manifest_file(path: Path) -> Manifest:
    """Return the content of the `manifest.json` or `started.json` at `path`.

    Raises:
        VocabkitError: The file is not a manifest, or has a newer format version.
    """
    try:
        values = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        version = values.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise VocabkitError(f"{path}: format version {version} is newer than this vocabkit; upgrade it")
        return msgspec.convert(values, Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise VocabkitError(f"{path}: corrupt, or not written by vocabkit ({error})") from None


def find_manifest(directory: Path) -> Manifest | None:
    """Return the manifest of `directory`, finished or not, or None if it is not an output of vocabkit."""
    for name in (MANIFEST_FILE, STARTED_FILE):
        with suppress(VocabkitError, OSError):
            return read_manifest_file(directory / name)
    return None


def is_unfinished(directory: StrPath) -> bool:
    """Return whether `directory` holds a job that was interrupted or is still running."""
    return Path(directory, STARTED_FILE).exists() and not Path(directory, MANIFEST_FILE).exists()


def raise_if_unfinished(directory: StrPath) -> None:
    """Raise `VocabkitError` if `directory` holds an unfinished job."""
    if is_unfinished(directory):
        raise VocabkitError(f"{directory}: unfinished; run the command that started it again to continue it")


def fingerprint(value: Any) -> str:
    """Return a short hash of `value`, which must be serializable as JSON."""
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=os.fspath, order="sorted")).hexdigest()[:16]


def fingerprint_files(paths: Iterable[StrPath]) -> str:
    """Return a short hash of the contents of `paths`, which is independent of their names."""
    digests = []
    for path in paths:
        with open(path, "rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint(digests)
