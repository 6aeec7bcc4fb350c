"""Vocabulary arguments: paths, Hub names, loaded tokenizers and models, and `Vocabulary` objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from vocabkit.arguments import ModelInput, SavedModel, is_loaded_object, open_models
from vocabkit.io.tempdirs import create_temporary_directory
from vocabkit.io.text import StrPath
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.vocabulary import Vocabulary

VocabularyInput = ModelInput
"""A path, a Hub name, a `Vocabulary`, or a loaded tokenizer or model."""


class VocabularySource(NamedTuple):
    """An opened vocabulary argument.

    Attributes:
        path: The path or Hub name to load.
        name: The name in messages and results.
        origin: Where the record of its training documents is: `path`, or the directory it was loaded from.
    """

    path: StrPath
    name: str
    origin: StrPath


@contextmanager
def open_vocabularies(values: VocabularyInput, parameter: str) -> Iterator[list[VocabularySource]]:
    """Yield the source of one vocabulary or several. An object is saved in a temporary directory.

    Raises:
        VocabkitError: A value has another type, or cannot be saved.
    """
    is_single = isinstance(values, str | bytes | os.PathLike | Mapping | Vocabulary) or is_loaded_object(
        values
    )
    items = list(values) if isinstance(values, Iterable) and not is_single else [values]
    with ExitStack() as stack:
        arguments = list(items)
        for index, item in enumerate(items):
            if isinstance(item, Vocabulary):
                directory = stack.enter_context(create_temporary_directory())
                save_vocabulary(item, directory)
                arguments[index] = SavedModel(directory, f"vocabulary {index + 1} (in memory)", "")
        paths = stack.enter_context(open_models(arguments, parameter))
        yield [
            VocabularySource(os.fspath(path), str(path), _find_origin(item) or os.fspath(path))
            for item, path in zip(items, paths, strict=True)
        ]


@contextmanager
def open_vocabulary(value: VocabularyInput, parameter: str) -> Iterator[VocabularySource]:
    """Like `open_vocabularies`, for exactly one vocabulary."""
    with open_vocabularies([value], parameter) as (source,):
        yield source


def record_origin(vocabulary: Vocabulary, origin: StrPath) -> None:
    """Set `name_or_path`, as `transformers` does, so that `report` finds the training documents."""
    vars(vocabulary)["name_or_path"] = os.path.abspath(os.path.expanduser(origin))


def _find_origin(value: VocabularyInput) -> str:
    """Return the existing path that `value` was loaded from, or an empty string."""
    value = value[-1] if isinstance(value, tuple) else value
    path = str(getattr(value, "name_or_path", ""))
    return path if os.path.exists(path) else ""
