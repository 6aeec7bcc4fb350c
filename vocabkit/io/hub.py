"""Resolve models, vocabularies and data sets on the Hub. All files of a Hub model come from one commit."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError, require_extra
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath

_HUB_NAME = re.compile(r"(?P<model>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>\w[\w.-]*(/\w[\w.-]*)*))?", re.ASCII)
_DATASET_URL = re.compile(
    r"hf://datasets/(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.%-]+))?(/(?P<config>[^/]+))?/?", re.ASCII
)
# If one of these is missing from the cache, the model would be mistaken for another kind of model.
_ESSENTIAL_FILES = ("config.json", "model.safetensors", "modules.json")
_resolved_commits: dict[tuple[str, str], str] = {}  # by model and revision, fixed for this process


class HubError(VocabkitError):
    """A Hub model or data set could not be downloaded."""


def resolve_model_path(name: StrPath, files: Sequence[str]) -> Path:
    """Return the local path of a model, and download its files if necessary.

    Args:
        name: A local path, or a Hub name. `org/model@revision` pins a branch, a tag or a commit. A cached
            model stays at its commit, so that a job can resume and needs no network.
        files: Names or glob patterns of the files to download, if the model has them.

    Returns:
        `name` if it exists locally, or else the snapshot directory in the Hub cache.

    Raises:
        VocabkitError: `name` is neither an existing path nor a Hub name.
        HubError: The model or revision does not exist, or the download failed.
    """
    if (path := as_path(name)).exists():
        return path
    match = _HUB_NAME.fullmatch(name) if isinstance(name, str) else None
    if not match or _is_mistyped_path(match["model"]):
        raise VocabkitError(f"{name}: no such file or directory")
    from huggingface_hub.errors import RevisionNotFoundError

    model, revision = match["model"], match["revision"] or "main"
    try:
        if commit := _get_local_commit(model, revision):
            try:
                return _download_snapshot(model, revision, commit, files)
            except RevisionNotFoundError:  # the Hub has deleted the cached commit
                if (model, revision) in _resolved_commits:
                    raise
        return _download_snapshot(model, revision, _resolve_commit(model, revision), files)
    except VocabkitError:
        raise
    except RevisionNotFoundError:
        raise HubError(f"{model}: the Hub has no revision '{revision}' of it") from None
    except Exception as error:  # the client propagates the exceptions of its HTTP library
        raise _to_hub_error(str(name), error) from error


def get_cached_commit(name: str) -> str | None:
    """Return the commit of the Hub model `name` in the cache, or None. This needs no network."""
    from huggingface_hub import try_to_load_from_cache

    match = _HUB_NAME.fullmatch(name)
    if not match or not (commit := _get_local_commit(match["model"], match["revision"] or "main")):
        return None
    config_path = try_to_load_from_cache(match["model"], "config.json", revision=commit)
    return commit if isinstance(config_path, str) else None


def is_hub_dataset(value: object) -> bool:
    """Return whether `value` is a string with the scheme `hf://`. `load_hub_dataset` validates the rest.

    >>> is_hub_dataset("hf://datasets/org/notes"), is_hub_dataset("org/notes")
    (True, False)
    """
    return isinstance(value, str) and value.startswith("hf://")


def load_hub_dataset(url: str, *, streaming: bool) -> dict[str, Any]:
    """Return the splits of a Hub data set, by name. No host other than `HF_ENDPOINT` is asked for metadata.

    Args:
        url: `hf://datasets/ORG/NAME[@REVISION][/CONFIG]`. A slash in the revision is written `%2F`.
        streaming: Whether to return `IterableDataset`s, which download while they are iterated. Iterate them
            inside `translate_dataset_errors`.

    Raises:
        VocabkitError: `url` is malformed, or `datasets` is not installed.
        HubError: The data set, revision or config does not exist, or the download failed.
    """
    from unittest.mock import patch
    from urllib.parse import unquote

    if not (match := _DATASET_URL.fullmatch(url)):
        raise VocabkitError(f"{url}: expected hf://datasets/ORG/NAME[@REVISION][/CONFIG]")
    require_extra("train")
    import datasets

    with (
        translate_dataset_errors(url),
        # These two would send the name of a private data set to fixed hosts, whatever `HF_ENDPOINT` is.
        patch.multiple(datasets.config, HF_UPDATE_DOWNLOAD_COUNTS=False, USE_PARQUET_EXPORT=False),
    ):
        # With the scheme, `datasets` does not prefer a local directory of the same name.
        path, revision = f"hf://datasets/{match['name']}", match["revision"] and unquote(match["revision"])
        splits = datasets.load_dataset(path, match["config"], revision=revision, streaming=streaming)
    return {str(name): dataset for name, dataset in splits.items()}


@contextmanager
def translate_dataset_errors(url: str) -> Iterator[None]:
    """Raise any failure to read the data set `url` as a one-line `HubError`, without the libraries' logs."""
    from datasets import utils

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("datasets", "huggingface_hub")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not utils.are_progress_bars_disabled():
            stack.callback(utils.enable_progress_bars)
            utils.disable_progress_bars()
        try:
            yield
        except VocabkitError:
            raise
        except Exception as error:  # `datasets` propagates the exceptions of its HTTP client and its parsers
            reason = " ".join(str(error).split("Example of usage")[0].split())[:400]
            raise HubError(f"{url}: could not be read ({type(error).__name__}: {reason})") from error


def _is_mistyped_path(name: str) -> bool:
    # If a directory `runs` exists, `runs/medcial` is a typo and not someone else's model.
    return name.endswith((".txt", ".json")) or ("/" in name and Path(name).parent.is_dir())


def _get_local_commit(model: str, revision: str) -> str | None:
    from huggingface_hub.errors import HFValidationError, RevisionResolutionError

    with suppress(RevisionResolutionError, HFValidationError):
        return _resolved_commits.get((model, revision)) or _resolve_commit(model, revision, offline=True)
    return None


def _resolve_commit(model: str, revision: str, offline: bool = False) -> str:
    from huggingface_hub import resolve_revision

    return resolve_revision(model, revision=revision, local_files_only=offline).resolved


def _download_snapshot(model: str, revision: str, commit: str, files: Sequence[str]) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            directory = snapshot_download(model, revision=commit, allow_patterns=list(files))
    except errors.LocalEntryNotFoundError:
        _raise_if_not_cached(model, commit, files)
        raise
    _raise_if_not_cached(model, commit, files)  # offline, the client returns an incomplete snapshot
    _resolved_commits[model, revision] = commit
    return Path(directory)


def _raise_if_not_cached(model: str, commit: str, files: Sequence[str]) -> None:
    from huggingface_hub import errors, get_cached_repo_tree, try_to_load_from_cache

    try:
        paths = (file.path for file in get_cached_repo_tree(model, revision=commit))
        required = requested = [path for path in paths if any(fnmatchcase(path, name) for name in files)]
    except errors.CachedRepoTreeNotFoundError:  # another library filled the cache without a file list
        required, requested = list(_ESSENTIAL_FILES), [name for name in files if "*" not in name]
    missing = [name for name in requested if try_to_load_from_cache(model, name, revision=commit) is None]
    if set(missing) & set(required):
        missing.sort(key=lambda name: name not in required)
        listing = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        raise HubError(
            f"{model}: the cache lacks {listing}, and the Hub cannot be reached; "
            "run the command once with a network, or give the model's directory"
        )


def _to_hub_error(name: str, error: Exception) -> HubError:
    prefix = f"{name}: no such directory, and"
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if response is not None and response.status_code in (401, 403, 404):
        return HubError(f"{prefix} the Hub has no model of that name that you can access")
    if isinstance(error, OSError) and error.strerror:
        destination = error.filename or "the cache"
        return HubError(f"{prefix} it could not be downloaded into {destination} ({error.strerror})")
    return HubError(f"{prefix} it is not cached and could not be downloaded from the Hub (no network?)")
