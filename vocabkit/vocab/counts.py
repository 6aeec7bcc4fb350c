"""Count the words of a corpus as BERT splits them, in parallel and within a memory limit."""

import string
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from vocabkit.progress import log_message, track_progress
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.tokens import MAX_WORD_LENGTH
from vocabkit.tokenization.vocabulary import Vocabulary

if TYPE_CHECKING:
    from vocabkit.corpus import Corpus

MAX_DISTINCT_WORDS = 1_000_000
# Below this many compressed bytes, starting processes takes longer than counting.
_MIN_PARALLEL_BYTES = 2_000_000

_PUNCTUATION = string.punctuation.encode()
_NOT_PUNCTUATION = bytes(set(range(256)) - set(_PUNCTUATION))
_CONTROL_CHARACTERS = bytes({*range(32), 127} - set(b"\t\n\r"))
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_NON_SPACE_TO_X = bytes(ord(" " if bytes([code]).isspace() else "x") for code in range(256))


@dataclass(frozen=True)
class WordCounts:
    """The frequencies of normalized words, most frequent first. Each punctuation mark is a word.

    Attributes:
        occurrences: How often each word occurs.
        documents: How many documents contain each word.
        running_words: The number of whitespace-separated words in the text.
        dropped_occurrences: The occurrences of rare words that were dropped to stay within the limit.
    """

    occurrences: Mapping[str, int]
    documents: Mapping[str, int]
    running_words: int
    dropped_occurrences: int = 0

    def select_words(self, words: Container[str]) -> "WordCounts":
        """Return the counts of `words` only. `running_words` is unchanged."""
        occurrences = {word: count for word, count in self.occurrences.items() if word in words}
        documents = {word: self.documents[word] for word in occurrences}
        return replace(self, occurrences=occurrences, documents=documents)


class _WordCounter:
    """Accumulates `WordCounts`. Words are UTF-8 bytes, which are smaller than strings and faster to split."""

    def __init__(self, max_words: int) -> None:
        self.max_words = max_words
        self.occurrences: Counter[bytes] = Counter()
        self.documents: Counter[bytes] = Counter()
        self.running_words = 0
        self.dropped_occurrences = 0

    def add(self, occurrences: Counter[bytes], documents: Iterable[bytes], running_words: int) -> None:
        """Add counts. `documents` is a `Counter`, or the distinct words of one document."""
        self.occurrences.update(occurrences)
        self.documents.update(documents)
        self.running_words += running_words
        if len(self.occurrences) > self.max_words:
            # Dropping down to three quarters of the limit keeps this step rare.
            for word, count in self.occurrences.most_common()[self.max_words * 3 // 4 :]:
                self.dropped_occurrences += count
                del self.occurrences[word], self.documents[word]

    def to_counts(self) -> WordCounts:
        """Return the words by descending frequency, with ties in byte order."""
        occurrences, documents = {}, {}
        for word in sorted(sorted(self.occurrences), key=self.occurrences.__getitem__, reverse=True):
            text = word.decode()
            occurrences[text], documents[text] = self.occurrences[word], self.documents[word]
        return WordCounts(occurrences, documents, self.running_words, self.dropped_occurrences)


def count_words(
    corpus: "Corpus",
    normalizer: Normalizer,
    *,
    part: Literal["train", "validation", "all"] = "train",
    workers: int | None = None,
    max_words: int = MAX_DISTINCT_WORDS,
) -> WordCounts:
    """Count the words of an open corpus.

    Args:
        corpus: The corpus.
        normalizer: The options that define a word, usually `Vocabulary.normalizer`.
        part: The part of `corpus` to count.
        workers: The number of processes; None uses all cores. The result does not depend on it.
        max_words: The most distinct words to keep. The rarest are dropped.
    """
    from vocabkit.workers import count_available_cores, run_jobs

    shards = corpus.shards(part)
    if sum(shard.stat().st_size for shard in shards) < _MIN_PARALLEL_BYTES:
        workers = 1
    total = _WordCounter(max_words)
    with track_progress("counting words", len(shards)) as advance:
        count_shard = partial(_count_shard, normalizer=normalizer, max_words=max_words)
        for counter in run_jobs(count_shard, shards, min(workers or count_available_cores(), len(shards))):
            total.add(counter.occurrences, counter.documents, counter.running_words)
            total.dropped_occurrences += counter.dropped_occurrences
            advance()
    if total.dropped_occurrences:
        log_message(
            f"the corpus has more distinct words than max_words={max_words:,}: "
            f"{total.dropped_occurrences:,} occurrences of the rarest are dropped"
        )
    return total.to_counts()


def count_documents(documents: Iterable[Sequence[str]], normalizer: Normalizer) -> WordCounts:
    """Like `count_words`, for `documents` that are each a sequence of sentences."""
    return _count_bert_words(documents, normalizer, MAX_DISTINCT_WORDS).to_counts()


def count_raw_words(documents: Iterable[Sequence[str]], max_words: int = MAX_DISTINCT_WORDS) -> WordCounts:
    """Count whitespace-separated words without normalization, for the families other than WordPiece."""
    counter = _WordCounter(max_words)
    for sentences in documents:
        words = Counter(" ".join(sentences).encode(errors="ignore").split())
        counter.add(words, words.keys(), words.total())
    return counter.to_counts()


def count_token_ids(vocabulary: Vocabulary, word_counts: Mapping[str, int]) -> Counter[int]:
    """Return how often each token id occurs if each word of `word_counts` is tokenized separately."""
    id_counts: Counter[int] = Counter()
    for word, count in word_counts.items():
        for token_id in vocabulary.encode(word):
            id_counts[token_id] += count
    return id_counts


def _count_shard(shard: Path, normalizer: Normalizer, max_words: int) -> _WordCounter:
    from vocabkit.corpus.shards import read_shard

    return _count_bert_words(read_shard(shard), normalizer, max_words)


def _count_bert_words(
    documents: Iterable[Sequence[str]], normalizer: Normalizer, max_words: int
) -> _WordCounter:
    """Split ASCII with `bytes` methods, which match BERT and are much faster, and the rest with BERT."""
    translation = _PUNCTUATION_TO_SPACE if normalizer.cased else _PUNCTUATION_TO_SPACE.lower()
    split_words = normalizer.create_word_splitter()

    @lru_cache(maxsize=50_000)
    def split_chunk(chunk: bytes) -> list[bytes]:
        # Every word over the limit is `[UNK]`, so one extra character is enough to keep.
        return [word[: MAX_WORD_LENGTH + 1].encode() for word in split_words(chunk.decode())]

    counter = _WordCounter(max_words)
    for sentences in documents:
        text = " ".join(["", *sentences]).encode(errors="ignore")
        words = Counter(text.translate(translation, _CONTROL_CHARACTERS).split())
        unsplit_chunks = [chunk for chunk in words if len(chunk) > MAX_WORD_LENGTH or not chunk.isascii()]
        chunk_counts = {chunk: words.pop(chunk) for chunk in unsplit_chunks}
        for chunk, count in chunk_counts.items():
            for word in split_chunk(chunk):
                words[word] += count
        punctuation = text.translate(None, _NOT_PUNCTUATION)
        words.update({bytes([code]): punctuation.count(code) for code in sorted(set(punctuation))})
        counter.add(words, words.keys(), text.translate(_NON_SPACE_TO_X).count(b" x"))
    return counter
