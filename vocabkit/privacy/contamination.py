"""`seen.json`: hashes of the texts and concepts on which a model, run or index was trained.

Anyone can hash a guess, so a full hash of `Jo Bloggs has HIV` would allow a dictionary attack with a list of
names. A text's hash is therefore truncated to a false positive rate of 1 in 1,000, which makes such a search
useless. An evaluation loses a random 0.1% of its unseen examples, which does not bias its score.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from vocabkit.errors import VocabkitError
from vocabkit.io.outputs import atomic_write
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath

if TYPE_CHECKING:
    from vocabkit.terminology import Concept

TRAINING_HASHES_FILE = "seen.json"
_FORMAT_VERSION = 1

_Kind = Literal["texts", "concepts"]
_INVERSE_FALSE_POSITIVE_RATE: dict[_Kind, int] = {"texts": 1000, "concepts": 10**8}


class _HashSet(msgspec.Struct, frozen=True):
    """The hashes of one kind from one training run."""

    kind: _Kind
    salt: str
    modulus: Annotated[int, msgspec.Meta(ge=1)]
    gaps: tuple[int, ...]  # the sorted hashes, delta-encoded


class _HashFile(msgspec.Struct):
    format_version: int
    trainings: list[_HashSet] = []


class TrainingDataHashes:
    """The training data of one or more output directories. It is false if they have no hashes."""

    def __init__(self, hash_sets: Iterable[_HashSet] = ()) -> None:
        self._hashes = {hash_set: frozenset(accumulate(hash_set.gaps)) for hash_set in hash_sets}

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def has_text(self, text: str, *, names: bool = True) -> bool:
        """Return whether `text` was a training text or, with `names`, a concept name, in any case."""
        return self._contains_key(normalize_text_key(text), ("texts", "concepts") if names else ("texts",))

    def has_concept(self, concept: "Concept") -> bool:
        """Return whether `concept` has a name or id of a training concept."""
        return any(self._contains_key(key, ("concepts",)) for key in _get_concept_keys(concept))

    def _contains_key(self, key: str, kinds: Sequence[_Kind]) -> bool:
        return any(
            _hash_key(key, hash_set.salt) % hash_set.modulus in hashes
            for hash_set, hashes in self._hashes.items()
            if hash_set.kind in kinds
        )


def normalize_text_key(text: str) -> str:
    """Return `text` without differences in case, spacing and most punctuation.

    >>> normalize_text_key("Type-2  Diabetes."), normalize_text_key("ER+") == normalize_text_key("ER-")
    ('type 2 diabetes', False)
    """
    return " ".join(re.findall(r"\w+|[+<>]|-(?!\w)", unicodedata.normalize("NFKC", text).casefold())) or text


def read_training_hashes(*directories: StrPath) -> TrainingDataHashes:
    """Read the training data hashes of output directories.

    Args:
        directories: The directories. One without a `seen.json` adds nothing.

    Returns:
        The union of their hashes.

    Raises:
        VocabkitError: A `seen.json` is corrupt or has a newer format version.
    """
    return TrainingDataHashes(_read_hash_sets(directories))


def write_training_hashes(
    directory: StrPath,
    *,
    texts: Iterable[str] = (),
    concepts: Iterable["Concept"] = (),
    inherit: Iterable[StrPath] = (),
) -> None:
    """Add hashes to the `seen.json` of `directory`. Nothing is written if there are none.

    Args:
        directory: The output directory.
        texts: The training texts.
        concepts: The training concepts.
        inherit: The directories from which this one was derived, whose hashes are copied.

    Raises:
        VocabkitError: An existing `seen.json` cannot be read, or the new one cannot be written.
    """
    hash_sets = _read_hash_sets([*inherit, directory])
    keys_by_kind: dict[_Kind, set[str]] = {
        "texts": set(map(normalize_text_key, texts)),
        "concepts": {key for concept in concepts for key in _get_concept_keys(concept)},
    }
    hash_sets += [_create_hash_set(kind, keys) for kind, keys in keys_by_kind.items() if keys]
    if hash_sets:
        with atomic_write(Path(directory, TRAINING_HASHES_FILE), force=True) as temporary_path:
            temporary_path.write_bytes(
                msgspec.json.encode(_HashFile(_FORMAT_VERSION, list(dict.fromkeys(hash_sets))))
            )


def _get_concept_keys(concept: "Concept") -> list[str]:
    keys = list(map(normalize_text_key, concept.names))
    if re.search(r"\d{6}", concept.id):  # a shorter number means something else in each file
        keys.append("id:" + re.sub(r"^\w+:(?=[A-Z])", "", concept.id.upper()))  # MESH:D003924 is D003924
    return keys


def _create_hash_set(kind: _Kind, keys: set[str]) -> _HashSet:
    # The salt is derived from all keys, so that a repeated job writes the same bytes.
    salt = f"{sum(_hash_key(key, '') for key in keys) % 2**32:08x}"
    modulus = len(keys) * _INVERSE_FALSE_POSITIVE_RATE[kind]
    hashes = sorted({_hash_key(key, salt) % modulus for key in keys})
    return _HashSet(kind, salt, modulus, tuple(after - before for before, after in pairwise([0, *hashes])))


def _hash_key(key: str, salt: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{salt}{key}".encode(errors="replace")).digest()[:8])


def _read_hash_sets(directories: Iterable[StrPath]) -> list[_HashSet]:
    hash_sets = []
    paths = (as_path(directory) / TRAINING_HASHES_FILE for directory in directories)
    for path in filter(Path.is_file, paths):
        try:
            values = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
            if isinstance(version := values.get("format_version"), int) and version > _FORMAT_VERSION:
                raise VocabkitError(
                    f"{path}: format version {version} is newer than this vocabkit; upgrade it"
                )
            hash_sets += msgspec.convert(values, _HashFile).trainings
        except (msgspec.DecodeError, RecursionError) as error:
            raise VocabkitError(f"{path}: corrupt, or not written by vocabkit ({error})") from None
    return hash_sets
