"""Decide which files in an output vocabkit owns. All other files are the user's, and are never removed."""

import filecmp
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import (
    MANIFEST_FILE,
    STARTED_FILE,
    Manifest,
    OutputLayout,
    find_manifest,
    is_unfinished,
)
from vocabkit.io.paths import list_files, remove_path

LOCK_FILE = ".lock"
PARTIAL_PREFIX = ".partial-"
REPLACEMENT_DIRECTORY = ".successor"  # where a job works under --force
COMMIT_DIRECTORY = ".moving-in"  # the replacement, once the previous output has been removed

# The files that earlier releases wrote without listing them: a version 1 manifest and an unfinished job have
# no file list, and no manifest lists its nested outputs. A stage declares new names in its own layout.
_TOKENIZER = r"tokenizer(_config)?\.json|vocab\.txt"
_MODEL = (
    rf"{_TOKENIZER}|config\.json|model\.safetensors|README\.md"
    r"|modules\.json|config_sentence_transformers\.json|sentence_[\w-]+_config\.json"
    r"|\d+_[A-Z]\w+/(config\.json|model\.safetensors|pytorch_model\.bin)?"
)
_FINETUNED_MODEL = rf"model/((reranker/)?({_MODEL})|compaggr\.safetensors|head\.json)"
_RELEASED_LAYOUTS = (
    OutputLayout(
        "corpus",
        files=r"(skipped|passed_over)\.jsonl",
        late_files=r"(part-\d+-of-\d+\.)?(train|validation)-\d{5,}\.(txt\.gz|documents\.jsonl)|\.chunks/.*",
        nested_outputs=r"part-\d+-of-\d+",
    ),
    OutputLayout("vocabulary", files=rf"{_TOKENIZER}|(added|rejected)\.tsv"),
    OutputLayout(
        "model",
        files=rf"{_MODEL}|new_tokens\.json|added\.tsv",
        working_files=r"chosen-vocabulary/.*|training\.pt",
    ),
    OutputLayout(
        "pretraining",
        files=r"metrics\.jsonl",
        late_files=r"tensorboard/events\.out\.tfevents\.[^/]+|(checkpoints|kept|tokens)/\.partial-.*"
        r"|checkpoints/step-\d+(\.damaged(-\d+)?)?/(manifest\.json|(weights|optimizer)\.safetensors)",
        nested_outputs=r"final|kept/step-\d+|tokens/[0-9a-f]{16}",
    ),
    OutputLayout("tokens", files=r"(train|validation)\.arrow"),
    OutputLayout(
        "run",
        files=rf"{_FINETUNED_MODEL}|(dev|test)\.(csv|cases\.json)|(metrics|abbreviations)\.json",
        working_files="scratch/.*",
    ),
    OutputLayout("link", files=_FINETUNED_MODEL, working_files="scratch/.*"),
    OutputLayout(
        "linking index",
        files=r"vectors\.npy|clusters\.faiss|terminology\.msgpack|seen\.json|(names|parts)/[\w.]+\.npy",
    ),
    OutputLayout(
        "study",
        files=r"results\.(json|md|tex)|report\.html|steps/(seconds|commits|pretrain-\w+\.recipe)\.json"
        r"|charts/(\d+-[\w-]*|pretraining-loss|bits-per-character)\.svg",
        late_files=r"steps/\.partial-.*",
        nested_outputs=r"steps/([a-z-]+-|chain-links/)[0-9a-f]{16}",
    ),
)


def get_owned_files(directory: Path, layout: OutputLayout | None = None) -> set[str]:
    """Return the files that vocabkit wrote as part of an output, or of the outputs nested in it.

    Args:
        directory: The output directory. One without a manifest has no owned files.
        layout: The calling stage's layout. It is ignored if the output is of another kind.

    Returns:
        A subset of `list_files(directory)`.
    """
    if not (manifest := find_manifest(directory)):
        return set()
    files, empty_layout = list_files(directory), OutputLayout(manifest.kind)
    released = next((known for known in _RELEASED_LAYOUTS if known.kind == manifest.kind), empty_layout)
    owned = set(filter(_is_internal, files))
    if manifest.files is None:
        named_files = match_files(files, released.files)
        owned.update(name for name in named_files if not _is_user_file(directory, manifest, name))
    else:
        owned.update(files.intersection(manifest.files))

    layout = layout if layout and layout.kind == manifest.kind else empty_layout
    owned |= match_files(files, layout.late_files, released.late_files)
    if manifest.files is None and is_unfinished(directory):
        owned |= match_files(files, layout.files, layout.working_files, released.working_files)
    for nested in _find_nested_outputs(files, layout.nested_outputs, released.nested_outputs):
        owned.update(f"{nested}/{name}" for name in get_owned_files(directory / nested))
    return owned


def list_manifest_files(directory: Path, layout: OutputLayout, added_files: Iterable[str] = ()) -> list[str]:
    """Return the sorted file list for a new manifest.

    Args:
        directory: The output directory. If it is a temporary one, all of its files are vocabkit's.
        layout: The stage's layout.
        added_files: Relative paths that vocabkit wrote, besides those that match `layout`.
    """
    files = {name for name in list_files(directory) if not _is_internal(name)}
    if not directory.name.startswith((PARTIAL_PREFIX, REPLACEMENT_DIRECTORY)):
        previous = find_manifest(directory)
        listed_files = {*added_files, *((previous and previous.files) or ())}
        files = (files & listed_files) | match_files(files, layout.files, layout.late_files)
    return sorted(files - match_files(files, layout.working_files, f"({layout.nested_outputs})/.*"))


def match_files(files: Iterable[str], *patterns: str) -> set[str]:
    """Return the `files` that fully match one of the regular expressions in `patterns`."""
    return set(filter(re.compile("|".join(patterns), re.DOTALL).fullmatch, files))


def raise_if_user_files_conflict(new_directory: Path, output: Path, owned_files: set[str]) -> None:
    """Check that a new output can move in beside the user's files. An identical file is no conflict.

    Args:
        new_directory: The temporary directory with the new output.
        output: The directory that it will replace.
        owned_files: The files in `output` that may be removed.

    Raises:
        VocabkitError: The new output needs a path that a user's file or directory has.
    """
    user_files = list_files(output) - owned_files
    for name in sorted(list_files(new_directory)) if user_files else ():
        is_directory = name.endswith("/")
        if name in user_files and (is_directory or filecmp.cmp(new_directory / name, output / name, False)):
            continue
        required_paths = [path.as_posix() for path in (*Path(name).parents, Path(name))]
        conflicts = [path for path in required_paths if path in user_files]
        if conflicts or any(user_file.startswith(f"{name}/") for user_file in user_files):
            raise VocabkitError(
                f"{output / (conflicts[0] if conflicts else name)}: vocabkit did not write this, and the new "
                "output needs its name; move it away and run the command again"
            )


def remove_files(directory: Path, names: set[str]) -> None:
    """Remove the files `names` from `directory`, and the subdirectories that become empty.

    Manifests are removed last, so that the remaining files are still owned after an interruption.
    """
    manifests = (MANIFEST_FILE, STARTED_FILE)
    for name in sorted(names, key=lambda name: (name.endswith(manifests), -name.count("/"))):
        remove_path(directory / name)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (directory / parent).rmdir()


def move_files(source: Path, target: Path) -> None:
    """Merge the directory `source` into `target`. The manifest is moved last."""
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name == MANIFEST_FILE):
        if entry.is_dir() and (target / entry.name).is_dir():
            move_files(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)
    source.rmdir()


def _is_user_file(directory: Path, manifest: Manifest, name: str) -> bool:
    """Return whether `name` is the user's file, although it matches the released layout."""
    if name.endswith("README.md"):
        return not (directory / name).is_file() or b"vocabkit" not in (directory / name).read_bytes()
    if name.endswith(".tsv") and manifest.kind == "vocabulary":
        return "terms" not in manifest.settings
    if name == "test.csv" and "files" in manifest.results:
        return not manifest.results["files"].get("test")
    return name == "abbreviations.json" and not manifest.settings.get("abbreviations")


def _is_internal(name: str) -> bool:
    prefixes = (PARTIAL_PREFIX, f"{REPLACEMENT_DIRECTORY}/", f"{COMMIT_DIRECTORY}/")
    return name in (MANIFEST_FILE, STARTED_FILE, LOCK_FILE) or name.startswith(prefixes)


def _find_nested_outputs(files: set[str], *patterns: str) -> set[str]:
    prefix = re.compile(f"({'|'.join(patterns)})/")
    return {match[1] for name in files if (match := prefix.match(name))}
