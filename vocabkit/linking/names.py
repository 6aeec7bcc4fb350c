"""The names and concepts of an index, as memory-mapped arrays, so that a million names open at once.

The field names of these dataclasses are the names of the stored files.
"""

import hashlib
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vocabkit.linking.normalization import get_initials, is_acronym, is_specifier, split_words, stem_word
from vocabkit.terminology import Concept

Array = NDArray[Any]

BUCKET_COUNT = 2**16  # for hashed stems and trigrams
_SPECIFIER_BUCKET_COUNT = 2**11  # the first buckets are reserved for specifiers
_COMPOSITE_SEPARATOR = "\t"


class Name(NamedTuple):
    """One row of an index.

    Attributes:
        text: A name from the terminology, or an example's text.
        concept: The index of its concept. Composites follow the terminology's concepts.
        preferred: Whether it is the concept's preferred name.
        uses: The number of example documents that contain it. 0 for a name from the terminology.
    """

    text: str
    concept: int
    preferred: bool = False
    uses: int = 0


@dataclass(frozen=True)
class RaggedArray:
    """Rows of different lengths. Row `i` is `values[starts[i] : starts[i + 1]]`."""

    values: Array
    starts: Array

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[int]], typecode: str) -> Self:
        """Concatenate `rows`, whose values fit the `array` module's `typecode`."""
        values, starts = array(typecode), array("q", [0])
        for row in rows:
            values.extend(row)
            starts.append(len(values))
        return cls(np.array(values), np.array(starts))

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Self:
        """Store each text as a row of UTF-8 bytes."""
        return cls.from_rows((text.encode(errors="replace") for text in texts), "B")

    def __len__(self) -> int:
        return len(self.starts) - 1

    def get_text(self, row: int) -> str:
        """Decode `row` as UTF-8."""
        return self.values[self.starts[row] : self.starts[row + 1]].tobytes().decode()

    def iter_texts(self) -> Iterator[str]:
        """Decode each row as UTF-8."""
        return map(self.get_text, range(len(self)))

    def join_rows(self, start_row: int, stop_row: int) -> bytes:
        """Return the bytes of these rows, separated by spaces."""
        offsets = self.starts[start_row : stop_row + 1]
        return np.insert(self.values[offsets[0] : offsets[-1]], offsets[1:] - offsets[0], ord(" ")).tobytes()

    def gather_rows(self, rows: Array) -> tuple[Array, Array]:
        """Return the concatenated values of `rows`, and for each value the index of its row in `rows`."""
        starts = self.starts[rows]
        lengths = self.starts[rows + 1] - starts
        row_indices = np.repeat(np.arange(len(rows)), lengths)
        shifts = starts - (lengths.cumsum() - lengths)
        return self.values[np.arange(len(row_indices)) + shifts[row_indices]], row_indices


@dataclass(frozen=True)
class LexicalFeatures:
    """The hashed features of texts, with an item or row for each text.

    Attributes:
        word_keys: A hash of all words, in any order.
        stem_keys: A hash of all stems, in any order.
        stems: The bucket of each stem.
        trigrams: The bucket of each character trigram.
    """

    word_keys: Array
    stem_keys: Array
    stems: RaggedArray
    trigrams: RaggedArray

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Self:
        """Compute the features of `texts`."""
        rows = [split_words(text) for text in texts]
        trigrams = (sorted(set().union(*map(_get_trigram_buckets, words))) for words in rows)
        return cls(
            word_keys=hash_word_bags(rows),
            stem_keys=hash_word_bags(map(stem_word, words) for words in rows),
            stems=RaggedArray.from_rows((sorted(set(map(get_stem_bucket, words))) for words in rows), "H"),
            trigrams=RaggedArray.from_rows(trigrams, "H"),
        )


@dataclass(frozen=True)
class NameTable:
    """The columns of an index's names and concepts. `Name` describes `concepts`, `preferred` and `uses`.

    Attributes:
        texts: The text of each name. It is empty for an example.
        spellings: The lexical features of each name.
        acronyms: Whether each name is an acronym. All false if most names are in upper case.
        sorted_stem_keys: `spellings.stem_keys`, sorted for binary search.
        stem_key_order: The row of each of `sorted_stem_keys`.
        stem_idf: The inverse document frequency of each stem bucket.
        trigram_idf: The inverse document frequency of each trigram bucket.
        concept_ids: The id of each concept, or the ids of a composite.
        concept_names: The preferred name of each concept, or those of a composite.
    """

    texts: RaggedArray
    spellings: LexicalFeatures
    concepts: Array
    preferred: Array
    acronyms: Array
    uses: Array
    sorted_stem_keys: Array
    stem_key_order: Array
    stem_idf: Array
    trigram_idf: Array
    concept_ids: RaggedArray
    concept_names: RaggedArray

    @classmethod
    def from_names(cls, names: Sequence[Name], concepts: Sequence[Sequence[Concept]]) -> Self:
        """Build the table. Each item of `concepts` has one concept, or the several of a composite."""
        features = LexicalFeatures.from_texts(name.text for name in names)
        order = features.stem_keys.argsort(kind="stable")
        is_cased = 2 * sum(name.text.isupper() for name in names) < len(names)
        join = _COMPOSITE_SEPARATOR.join
        return cls(
            texts=RaggedArray.from_texts("" if name.uses else name.text for name in names),
            spellings=features,
            concepts=np.array([name.concept for name in names], np.int32),
            preferred=np.array([name.preferred for name in names]),
            acronyms=np.array([is_cased and is_acronym(name.text) for name in names]),
            uses=np.array([name.uses for name in names], np.int32),
            sorted_stem_keys=features.stem_keys[order],
            stem_key_order=order.astype(np.int32),
            stem_idf=_compute_idf(features.stems),
            trigram_idf=_compute_idf(features.trigrams),
            concept_ids=RaggedArray.from_texts(join(part.id for part in parts) for parts in concepts),
            concept_names=RaggedArray.from_texts(join(part.name for part in parts) for parts in concepts),
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Map the arrays in `directory`."""
        table: Self = _load_arrays(cls, directory, "")
        return table

    def save(self, directory: Path) -> None:
        """Write each array to `directory`."""
        _save_arrays(self, directory, "")

    @cached_property
    def concepts_by_initials(self) -> dict[str, set[int]]:
        """The concepts whose preferred name has three words, keyed by its lower-case initials."""
        concepts = defaultdict(set)
        for concept, name in enumerate(self.concept_names.iter_texts()):
            initials = get_initials(name)
            if len(initials) == 3:
                concepts["".join(initials)].add(concept)
        return concepts

    def get_concept_ids(self, concept: int) -> list[str]:
        """Return the id of `concept`, or the ids of a composite."""
        return self.concept_ids.get_text(concept).split(_COMPOSITE_SEPARATOR)

    def get_concept_names(self, concept: int) -> list[str]:
        """Return the preferred name for each of `get_concept_ids`."""
        return self.concept_names.get_text(concept).split(_COMPOSITE_SEPARATOR)

    def find_rows(self, stem_key: np.uint64) -> Array:
        """Return the rows of the names that have this hash of their stems."""
        keys = self.sorted_stem_keys
        return self.stem_key_order[keys.searchsorted(stem_key, "left") : keys.searchsorted(stem_key, "right")]


def hash_word_bags(rows: Iterable[Iterable[str]]) -> Array:
    """Return a 64-bit hash of each row's words. Only the order of numbers affects it."""
    keys = (" ".join(sorted(words, key=lambda word: "" if word.isdigit() else word)) for words in rows)
    digests = (hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")


@lru_cache(2**16)
def get_stem_bucket(word: str) -> int:
    """Return the hash bucket of the stem of `word`."""
    code = zlib.crc32(stem_word(word).encode(errors="replace"))
    if is_specifier(word):
        return code % _SPECIFIER_BUCKET_COUNT
    return _SPECIFIER_BUCKET_COUNT + code % (BUCKET_COUNT - _SPECIFIER_BUCKET_COUNT)


@lru_cache(2**15)
def _get_trigram_buckets(word: str) -> tuple[int, ...]:
    padded = f" {word} "
    trigrams = (padded[start : start + 3] for start in range(len(word)))
    return tuple(zlib.crc32(trigram.encode(errors="replace")) % BUCKET_COUNT for trigram in trigrams)


def _compute_idf(features: RaggedArray) -> Array:
    counts = np.bincount(features.values, minlength=BUCKET_COUNT)
    idf: Array = np.log((len(features) + 2) / (counts + 1)).astype(np.float32)
    return idf


def _save_arrays(instance: Any, directory: Path, prefix: str) -> None:
    for field in fields(instance):
        value = getattr(instance, field.name)
        if isinstance(value, np.ndarray):
            np.save(directory / f"{prefix}{field.name}.npy", value)
        else:
            _save_arrays(value, directory, f"{prefix}{field.name}.")


def _load_arrays(dataclass_type: Any, directory: Path, prefix: str) -> Any:
    values = []
    for field in fields(dataclass_type):
        if field.type == Array:
            values.append(np.asarray(np.load(directory / f"{prefix}{field.name}.npy", mmap_mode="r")))
        else:
            values.append(_load_arrays(field.type, directory, f"{prefix}{field.name}."))
    return dataclass_type(*values)
