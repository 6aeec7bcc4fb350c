"""Corpora tokenized once into memory-mapped Arrow files: each document's tokens, then a separator.

Any range can be read without an index, so neither memory nor startup time grows with the corpus.
"""

import mmap
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vocabkit.corpus import Corpus
from vocabkit.corpus.shards import Part, read_shard
from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.manifests import MANIFEST_FILE, fingerprint, read_manifest
from vocabkit.io.outputs import atomic_directory, translate_write_errors, write_manifest
from vocabkit.progress import track_progress
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.workers import count_available_cores, run_jobs

FORMAT_VERSION = 1
PARTS: tuple[Part, ...] = ("train", "validation")
CHUNK_TOKENS = 1 << 21
SAMPLE_BYTES = 16 << 20  # a dry run tokenizes about this much of a larger corpus's compressed shards
MAX_CACHED_WORDS = 500_000
MAX_CACHED_WORD_LENGTH = 50
READS_BETWEEN_RELEASES = 16  # one read can make megabytes resident

_ID_BYTES = 4
_GZIP_TRAILER_BYTES = 8
# Arrow's booleans are bits, which NumPy would have to copy.
_SCHEMA = pa.schema({"token": pa.int32(), "opens_sentence": pa.uint8()})


class TokenizedCorpus(msgspec.Struct, frozen=True):
    """The location and size of a corpus's tokens. A dry run has no `directory`."""

    name: str
    token_counts: dict[str, int]  # by part
    directory: str = ""
    is_estimate: bool = False

    def __post_init__(self) -> None:
        if not self.token_counts["train"]:
            raise VocabkitError(f"{self.name}: has no text to train on")


def tokenize_corpus(
    name: str, corpus: Corpus, vocabulary: Vocabulary, cache_directory: Path, workers: int | None = None
) -> TokenizedCorpus:
    """Tokenize `corpus` into a subdirectory of `cache_directory`, unless that already exists.

    Raises:
        VocabkitError: The corpus, which the message calls `name`, has no training text, or a write failed.
    """
    with translate_write_errors(cache_directory):
        inputs = {
            "corpus": corpus.fingerprint,
            "shards": fingerprint_shards(corpus),
            "vocabulary": vocabulary.fingerprint,
        }
        directory = cache_directory / fingerprint([FORMAT_VERSION, inputs])
        if not (directory / MANIFEST_FILE).exists():
            with atomic_directory(directory) as partial_directory:
                token_counts = _write_token_files(partial_directory, corpus, vocabulary, workers)
                write_manifest(partial_directory, "tokens", {"version": FORMAT_VERSION}, inputs, token_counts)
    return TokenizedCorpus(name, read_manifest(directory, "tokens").results, str(directory.resolve()))


def estimate_token_count(
    name: str, corpus: Corpus, vocabulary: Vocabulary, workers: int | None
) -> TokenizedCorpus:
    """Count the training tokens of evenly spaced shards without writing, and extrapolate by file size."""
    shards = corpus.shards("train")
    total_bytes = sum(shard.stat().st_size for shard in shards)
    sample = shards[:: 1 + total_bytes // SAMPLE_BYTES]
    token_count = sum(
        len(table) for tables in _tokenize_shards(sample, vocabulary, workers) for table in tables
    )
    scale = total_bytes / sum(shard.stat().st_size for shard in sample) if token_count else 0
    return TokenizedCorpus(name, {"train": round(token_count * scale)}, is_estimate=len(sample) < len(shards))


def fingerprint_shards(corpus: Corpus) -> str:
    """Hash the shards' gzip trailers (CRC and length), which detects edits without reading the text."""
    trailers = []
    for shard in corpus.shards("all"):
        with shard.open("rb") as file:
            file.seek(max(0, shard.stat().st_size - _GZIP_TRAILER_BYTES))
            trailers.append(file.read())
    return fingerprint(trailers)


def iter_token_tables(documents: Iterable[list[str]], vocabulary: Vocabulary) -> Iterator[pa.Table]:
    """Yield the tokens of `documents`, which are lists of sentences, in tables of about `CHUNK_TOKENS`."""
    if vocabulary.fingerprint not in _word_caches:
        _word_caches.clear()
        _word_caches[vocabulary.fingerprint] = _WordCache(vocabulary)
    cache = _word_caches[vocabulary.fingerprint]
    ids = bytearray()
    sentence_starts: list[int] = []
    for document in documents:
        has_text = False
        for sentence_ids in filter(None, map(cache.encode_sentence, document)):
            if len(ids) >= CHUNK_TOKENS * _ID_BYTES:
                yield _build_table(ids, sentence_starts)
                ids, sentence_starts = bytearray(), []
            sentence_starts.append(len(ids) // _ID_BYTES)
            ids += sentence_ids
            has_text = True
        if has_text:
            ids += cache.end_of_document
    if ids:
        yield _build_table(ids, sentence_starts)


class TokenStream:
    """One part of a tokenized corpus, read as a circular buffer.

    It maps the file itself, since pages read through a `datasets.Dataset` would stay resident.

    Raises:
        VocabkitError: The file is unreadable, or does not have `expected_length` tokens.
    """

    def __init__(self, directory: Path, part: str, expected_length: int) -> None:
        path = directory / f"{part}.arrow"
        self._id_chunks = []
        self._sentence_start_chunks = []
        self._offsets = [0]
        self._read_count = 0
        try:
            with path.open("rb") as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            for chunk in pa.ipc.open_stream(pa.py_buffer(self._map)):
                self._id_chunks.append(np.frombuffer(chunk["token"].buffers()[1], np.int32))
                self._sentence_start_chunks.append(
                    np.frombuffer(chunk["opens_sentence"].buffers()[1], np.uint8)
                )
                self._offsets.append(len(self) + len(chunk))
                self._release_pages()
            if len(self) != expected_length:
                raise ValueError(f"expected {expected_length:,} tokens, got {len(self):,}")
        except (OSError, ValueError) as error:
            raise VocabkitError(
                f"{path}: cannot be loaded ({summarize_error(error)}); every node must see this directory, "
                "and if it is corrupt, delete it to tokenize the corpus again"
            ) from None

    def __len__(self) -> int:
        return self._offsets[-1]

    def read_into(self, start: int, ids: NDArray[np.int64], starts_sentence: NDArray[np.bool_]) -> None:
        """Fill `ids` and `starts_sentence` from the offset `start`, wrapping around at the end."""
        filled = 0
        while filled < len(ids):
            position = (start + filled) % len(self)
            chunk = bisect_right(self._offsets, position) - 1
            count = min(len(ids) - filled, self._offsets[chunk + 1] - position)
            first = position - self._offsets[chunk]
            source, target = slice(first, first + count), slice(filled, filled + count)
            ids[target] = self._id_chunks[chunk][source]
            starts_sentence[target] = self._sentence_start_chunks[chunk][source]
            filled += count
        self._read_count += 1
        if self._read_count % READS_BETWEEN_RELEASES == 0:
            self._release_pages()

    def _release_pages(self) -> None:
        """Drop the mapped pages from this process's resident memory. They stay in the page cache."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)


class _WordCache(dict[str, bytes]):
    """Each word's token ids as packed int32. Most words recur, and only phrase tokens span a space."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.tokenizer = vocabulary.tokenizer()
        self.tokenizer.encode_special_tokens = True  # "[MASK]" in an article is ordinary text
        self.word_prefix = vocabulary.family.word_prefix  # byte-level BPE includes the space before a word
        has_phrases = vocabulary.has_phrases or any(
            " " in token.content and token.content.strip() for token in vocabulary.added
        )
        self.separator = "\n" if has_phrases else " "
        self.end_of_document = array("i", [vocabulary.get_special_id("sep")]).tobytes()

    def __missing__(self, word: str) -> bytes:
        if len(self) >= MAX_CACHED_WORDS:
            self.clear()
        encoding = self.tokenizer.encode(self.word_prefix + word, add_special_tokens=False)
        ids = array("i", encoding.ids).tobytes()
        if len(word) <= MAX_CACHED_WORD_LENGTH:
            self[word] = ids
        return ids

    def encode_sentence(self, sentence: str) -> bytes:
        return b"".join(map(self.__getitem__, sentence.split(self.separator)))


# By vocabulary fingerprint. It is global so that a worker process reuses it for its next shard.
_word_caches: dict[str, _WordCache] = {}


def _write_token_files(
    directory: Path, corpus: Corpus, vocabulary: Vocabulary, workers: int | None
) -> dict[str, int]:
    """Write an Arrow file for each part, and return the parts' token counts."""
    token_counts: dict[str, int] = dict.fromkeys(PARTS, 0)
    with track_progress("tokenizing shards", sum(len(corpus.shards(part)) for part in PARTS)) as advance:
        for part in PARTS:
            with (directory / f"{part}.arrow").open("wb") as file, pa.ipc.new_stream(file, _SCHEMA) as writer:
                for tables in _tokenize_shards(corpus.shards(part), vocabulary, workers):
                    for table in tables:
                        writer.write_table(table)
                        token_counts[part] += len(table)
                    advance()
    return token_counts


def _tokenize_shards(
    shards: Sequence[Path], vocabulary: Vocabulary, workers: int | None
) -> Iterator[list[pa.Table]]:
    """Yield each shard's tables, in order."""
    worker_count = max(1, min(workers or count_available_cores(), len(shards)))
    try:
        yield from run_jobs(partial(_tokenize_shard, vocabulary), list(shards), worker_count)
    finally:
        _word_caches.clear()


def _tokenize_shard(vocabulary: Vocabulary, shard: Path) -> list[pa.Table]:
    return list(iter_token_tables(read_shard(shard), vocabulary))


def _build_table(ids: bytearray, sentence_starts: list[int]) -> pa.Table:
    tokens = np.frombuffer(ids, dtype=np.int32)
    starts_sentence = np.zeros(len(tokens), dtype=np.uint8)
    starts_sentence[sentence_starts] = 1
    return pa.table([tokens, starts_sentence], schema=_SCHEMA)
