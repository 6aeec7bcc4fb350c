"""Arguments that Python callers pass as objects: settings as dicts, and loaded models and tokenizers."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.hub import get_cached_commit, resolve_model_path
from vocabkit.io.paths import as_path
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath
from vocabkit.settings import Settings, decode_overrides, get_defaults, to_builtins

ModelInput = Any
"""A path, a Hub name, a loaded model or tokenizer, or a `(model, tokenizer)` pair. It is not a union of the
classes, since importing them is slow."""

_MODEL_CLASSES = ("PreTrainedModel",)
_SENTENCE_CLASSES = ("SentenceTransformer", "CrossEncoder", "SparseEncoder")
_TOKENIZER_CLASSES = ("PreTrainedTokenizerBase", "Tokenizer", "BaseTokenizer")
_LIBRARIES = ("transformers", "sentence_transformers", "tokenizers")
# The files of a model's source that the loaded object does not hold.
_METADATA_FILES = ("README.md", "LICENSE*", "NOTICE*", "manifest.json", "new_tokens.json", "seen.json")
_POOLING_FILES = ("modules.json", "config_sentence_transformers.json", "sentence_*_config.json", "[1-9]_*/*")
_TOKENIZER_FILES = ("tokenizer*.json", "vocab.*", "*_tokens*.json", "merges.txt", "*.model")


@dataclass(frozen=True)
class SavedModel(os.PathLike[str]):
    """A loaded object's temporary copy. `os.fspath` gives its directory, and `str` its display name.

    Attributes:
        directory: The temporary directory.
        name: The name in messages and results.
        hub_name: The Hub model that the object was loaded from, or an empty string.
    """

    directory: Path
    name: str
    hub_name: str

    def __fspath__(self) -> str:
        return str(self.directory)

    def __str__(self) -> str:
        return self.name


def resolve_settings[S: Settings](
    value: object,
    settings_type: type[S],
    parameter: str = "settings",
    *,
    load: Callable[[StrPath], S] | None = None,
) -> S:
    """Return validated settings from None, a `settings_type`, or a dict whose keys may be dotted.

    With `load`, `value` may be a path or a built-in name, which `load` reads, and must not be None.

    Raises:
        VocabkitError: `value` has another type or an invalid setting. The message starts with `parameter`.
    """
    if load and isinstance(value, str | os.PathLike):
        return load(value)
    if value is None and not load:
        value = {}
    if not isinstance(value, settings_type | Mapping):
        other = "a path or a built-in name" if load else "None"
        raise VocabkitError(
            f"{parameter}: expected {settings_type.__name__}, a dict, or {other}; got {type(value).__name__}"
        )
    try:
        overrides = to_builtins(dict(value) if isinstance(value, Mapping) else value)
    except TypeError as error:
        raise VocabkitError(f"{parameter}: a value has an unsupported type ({error})") from None
    overrides = dict(sorted(overrides.items(), key=lambda item: item[0].count(".")))  # parents first
    return decode_overrides(settings_type, to_builtins(get_defaults(settings_type)), overrides, parameter)


def is_loaded_object(value: object) -> bool:
    """Return whether `value` is a loaded model, a loaded tokenizer, or a `(model, tokenizer)` pair."""
    return _is_pair(value) or _is_instance(value, (*_MODEL_CLASSES, *_SENTENCE_CLASSES, *_TOKENIZER_CLASSES))


def describe_model(value: ModelInput) -> str:
    """Return the display name of `value`. A loaded object's is not a path, as its weights may differ."""
    if not is_loaded_object(value):
        return str(value) if isinstance(value, SavedModel) else os.fspath(value)
    model = value[0] if _is_pair(value) else value
    return f"{_get_hub_name(model) or Path(_get_source(model)).name or type(model).__name__} (in memory)"


@contextmanager
def open_model(value: ModelInput, parameter: str) -> Iterator[Any]:
    """Yield a path or a Hub name for `value`. None stays None.

    A loaded object is not modified. It is saved in a private temporary directory, and yielded as a
    `SavedModel`. A `PreTrainedModel` outside a pair gets the tokenizer at its `name_or_path`.

    Raises:
        VocabkitError: `value` has another type, or cannot be saved. The message starts with `parameter`.
    """
    if value is None:
        yield None
    else:
        with open_models([value], parameter) as (path,):
            yield path


@contextmanager
def open_models(values: ModelInput | Sequence[ModelInput], parameter: str) -> Iterator[list[StrPath]]:
    """Yield a list of what `open_model` yields for one model or several. Display names are unique."""
    is_collection = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
    is_single = not is_collection or isinstance(values, os.PathLike) or is_loaded_object(values)
    paths: list[StrPath] = []
    with ExitStack() as stack:
        for number, value in enumerate([values] if is_single else values, 1):
            if isinstance(value, str | os.PathLike):
                paths.append(value if isinstance(value, str | SavedModel) else Path(value))
            elif is_loaded_object(value):
                name = describe_model(value)
                name += f" #{number}" if name in map(str, paths) else ""
                paths.append(stack.enter_context(_open_saved_copy(value, name, parameter)))
            else:
                raise VocabkitError(
                    f"{parameter}: expected a path, a Hub name, or a loaded PreTrainedModel, "
                    f"SentenceTransformer, CrossEncoder or tokenizer; got {type(value).__name__}"
                )
        yield paths


@contextmanager
def _open_saved_copy(value: Any, name: str, parameter: str) -> Iterator[SavedModel]:
    model, tokenizer = value if _is_pair(value) else (None, value)
    if model is None and not _is_instance(value, _TOKENIZER_CLASSES):
        model, tokenizer = value, None
    main_object = tokenizer if model is None else model
    with create_temporary_directory() as root:
        # The prompts of some models are inferred from the directory's name.
        directory = root / (Path(_get_source(main_object)).name.strip(".") or "model")
        directory.mkdir()
        try:
            if model is not None:
                _save_model(model, directory)
                _copy_source_files(model, directory, needs_tokenizer=tokenizer is None)
            if tokenizer is not None:
                _save_tokenizer(tokenizer, directory)
        except Exception as error:  # each library and weight format has its own exceptions
            raise VocabkitError(f"{parameter}: {name} cannot be saved: {summarize_error(error)}") from error
        try:
            yield SavedModel(directory, name, _get_hub_name(main_object))
        except VocabkitError as error:
            error.args = tuple(
                item.replace(str(directory), name) if isinstance(item, str) else item for item in error.args
            )
            raise


def _save_model(model: Any, directory: Path) -> None:
    from transformers.utils import logging

    with ExitStack() as stack:
        for module in model.modules():
            if _is_instance(module, _MODEL_CLASSES):  # saving overwrites these attributes
                for key in ("dtype", "architectures"):
                    stack.callback(setattr, module.config, key, getattr(module.config, key, None))
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            stack.callback(logging.enable_progress_bar)
        stack.enter_context(redirect_stdout(sys.stderr))  # saving may import DeepSpeed, which prints
        options = {"create_model_card": False} if _is_instance(model, _SENTENCE_CLASSES) else {}
        model.save_pretrained(str(directory), **options)


def _save_tokenizer(tokenizer: Any, directory: Path) -> None:
    if not hasattr(tokenizer, "save_pretrained"):
        tokenizer.save(str(directory / "tokenizer.json"))
        return
    tokenizer = deepcopy(tokenizer)
    if backend := getattr(tokenizer, "backend_tokenizer", None):  # it retains the options of the last call
        backend.no_padding()
        backend.no_truncation()
    tokenizer.save_pretrained(directory)


def _copy_source_files(model: Any, directory: Path, *, needs_tokenizer: bool) -> None:
    """Copy the files that `model` does not hold from the directory or Hub model that it was loaded from."""
    _copy_matching_files(model, _METADATA_FILES, directory)
    if _is_instance(model, _SENTENCE_CLASSES):
        return
    if model.base_model is model:
        _copy_matching_files(model, _POOLING_FILES, directory)
    if needs_tokenizer and not _copy_matching_files(model, _TOKENIZER_FILES, directory):
        raise VocabkitError("no tokenizer is available at its name_or_path; pass a (model, tokenizer) pair")


def _copy_matching_files(model: Any, patterns: Sequence[str], directory: Path) -> bool:
    """Return whether any file was copied. The source may have been deleted, or be unreachable."""
    source, paths = _get_source(model), []
    if _get_hub_name(model) and (commit := getattr(_get_config(model), "_commit_hash", None)):
        source += f"@{commit}"
    if _get_hub_name(model) or (source and as_path(source).is_dir()):
        with suppress(VocabkitError):
            root = resolve_model_path(source, ["config.json", *patterns])
            paths = [path for pattern in patterns for path in root.glob(pattern) if path.is_file()]
    for path in paths:
        destination = directory / path.relative_to(root)
        destination.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, destination)
    return bool(paths)


def _get_config(value: Any) -> Any:
    model = value.transformers_model if _is_instance(value, _SENTENCE_CLASSES) else value
    return getattr(model, "config", None)


def _get_source(value: Any) -> str:
    """Return the path or Hub name that `value` was loaded from, or an empty string."""
    return str(getattr(_get_config(value) or value, "name_or_path", None) or "")


def _get_hub_name(value: Any) -> str:
    """Return the source of `value` if it is in the Hub cache. A deleted directory's path may be private."""
    source = _get_source(value)
    if not source or as_path(source).exists():
        return ""
    commit = getattr(_get_config(value), "_commit_hash", None)
    return source if get_cached_commit(f"{source}@{commit}" if commit else source) else ""


def _is_pair(value: object) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) == 2
        and _is_instance(value[0], _MODEL_CLASSES)
        and _is_instance(value[1], _TOKENIZER_CLASSES)
    )


def _is_instance(value: object, class_names: Sequence[str]) -> bool:
    """Like `isinstance` for classes of `_LIBRARIES`, without importing them."""
    return any(
        base.__name__ in class_names and base.__module__.partition(".")[0] in _LIBRARIES
        for base in type(value).__mro__
    )
