"""Sample training and held-out documents from a corpus, and text windows around the new tokens in them."""

import copy
import random
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import batched, chain, count, cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vocabkit.corpus import Corpus
from vocabkit.corpus.sampling import read_documents
from vocabkit.privacy import TokenAllowlist, build_allowlist
from vocabkit.tokenization.tokens import MAX_WORD_LENGTH
from vocabkit.tokenization.vocabulary import Vocabulary

Documents = list[list[str]]

_MAX_PHRASE_SENTENCES = 100_000
"""With phrases, whole sentences must be tokenized, which is slow. Phrases are frequent, so this suffices."""

_MAX_HELD_OUT_WORDS = 200_000
_HELD_OUT_INTERVAL = 10

_MAX_WINDOWS_PER_OCCURRENCE = 8  # further windows around the same occurrence add little
_CHARACTERS_PER_EXTRA_TOKEN = 9
_MIN_CHARACTERS_PER_TOKEN = 4  # a low estimate for running text, so that a long window is seldom truncated


@dataclass(frozen=True)
class CorpusSample:
    """Documents of a corpus, each a list of sentences.

    Attributes:
        train: The documents to train on.
        held_out: The documents to check on.
        min_sources: The number of independent sources that a word needs to be in `allowlist`.
    """

    train: Documents
    held_out: Documents
    min_sources: int

    @cached_property
    def allowlist(self) -> TokenAllowlist:
        """The words that may become tokens or appear in an output."""
        return build_allowlist([*self.train, *self.held_out], min_sources=self.min_sources)

    @property
    def train_sentences(self) -> list[str]:
        """The sentences of all training documents."""
        return list(chain.from_iterable(self.train))


def sample_corpus(corpus: Corpus, max_words: int, min_sources: int, seed: int) -> CorpusSample:
    """Sample up to `max_words` words for training.

    If `corpus` has no validation part, every tenth document is held out. With fewer than ten documents,
    every tenth sentence is.
    """
    train = list(read_documents(corpus, "train", max_words, seed))
    held_out = list(read_documents(corpus, "validation", _MAX_HELD_OUT_WORDS, seed))
    if held_out:
        return CorpusSample(train, held_out, min_sources)
    selection = slice(_HELD_OUT_INTERVAL - 1, None, _HELD_OUT_INTERVAL)
    if len(train) >= _HELD_OUT_INTERVAL:
        held_out = train[selection]
        del train[selection]
    else:
        for document in train:
            if document[selection]:
                held_out.append(copy.copy(document))  # unlike a slice, a copy preserves the document's source
                held_out[-1][:] = document[selection]
                del document[selection]
    return CorpusSample(train, list(_limit_words(held_out, _MAX_HELD_OUT_WORDS)), min_sources)


def tokenize_sentences(vocabulary: Vocabulary, sentences: Sequence[str]) -> tuple["array[int]", list[int]]:
    """Return the concatenated token ids of `sentences`, and each sentence's offset followed by the total."""

    @cache
    def encode_word(word: str) -> list[int]:
        return vocabulary.encode(word[: MAX_WORD_LENGTH + 1])

    if vocabulary.has_phrases:
        sentences = sentences[:: len(sentences) // _MAX_PHRASE_SENTENCES + 1]
    token_ids, offsets = array("i"), [0]
    for sentence in sentences:
        if vocabulary.has_phrases:
            token_ids.extend(vocabulary.encode(sentence))
        else:
            token_ids.extend(chain.from_iterable(map(encode_word, sentence.split())))
        offsets.append(len(token_ids))
    return token_ids, offsets


def get_continuation_flags(vocabulary: Vocabulary) -> list[bool]:
    """Return, for each token id, whether it continues a word. Attached punctuation does not."""
    return [piece[:2] == "##" and piece[2:3].isalnum() for piece in vocabulary.pieces]


def _limit_words(documents: Documents, max_words: int) -> Iterator[list[str]]:
    word_count = 0
    for document in documents:
        yield document
        word_count += sum(sentence.count(" ") + 1 for sentence in document)
        if word_count >= max_words:
            return


class Window(NamedTuple):
    """A word or phrase that contains a new token, `middle`, with the text `before` and `after` it."""

    before: str
    middle: str
    after: str

    def to_text(self, middle: str | None = None) -> str:
        """Join the three parts, optionally with another `middle`."""
        return " ".join(filter(None, (self.before, middle or self.middle, self.after)))


class OccurrenceIndex:
    """The occurrences of `token_ids` in `sentences`.

    Attributes:
        counts: The number of occurrences of each of `token_ids`.
    """

    def __init__(self, sentences: Sequence[str], vocabulary: Vocabulary, token_ids: Sequence[int]) -> None:
        self._sentences = sentences
        self._token_indices = {token_id: index for index, token_id in enumerate(token_ids)}
        scan = self._scan_sentences if vocabulary.has_phrases else self._scan_words
        token_indices, *columns = scan(vocabulary)
        # A row of (sentence, first word, last word) for each occurrence, sorted by token.
        self._locations = np.stack(columns, axis=1)[np.argsort(token_indices, kind="stable")]
        self.counts = np.bincount(token_indices, minlength=len(token_ids))

    def sample_windows(
        self, window_count: int, context_sizes: Sequence[int], rng: random.Random
    ) -> list[Window]:
        """Return about `window_count` windows, each with one of `context_sizes` as its context token count.

        A token's quota is proportional to the square root of its count, which oversamples rare tokens.
        """
        weights = np.sqrt(self.counts)
        quotas = np.ceil(window_count * weights / max(weights.sum(), 1))
        quotas = np.minimum(quotas, self.counts * _MAX_WINDOWS_PER_OCCURRENCE)
        windows = []
        for end, total, quota in zip(self.counts.cumsum(), self.counts, map(int, quotas), strict=True):
            rows = rng.sample(range(end - total, end), min(quota, int(total)))
            for row in islice(cycle(rows), quota):
                sentence_index, first, last = self._locations[row].tolist()
                sentence = self._sentences[sentence_index]
                windows.append(_extract_window(sentence, first, last, rng.choice(context_sizes), rng))
        return windows

    def _scan_words(self, vocabulary: Vocabulary) -> tuple[NDArray[Any], ...]:
        """Return each occurrence's token, sentence, first word and last word. Tokenize each word once."""
        word_ids: dict[str, int] = {}  # the id of a word is the position of its first occurrence
        stream, sentence_offsets, next_ids = array("i"), array("q"), count()
        for sentence in self._sentences:
            sentence_offsets.append(len(stream))
            stream.extend(map(word_ids.setdefault, sentence.split(" "), next_ids))
        words = [word for word in word_ids if len(word) <= MAX_WORD_LENGTH]
        word_tokens = {
            word_ids[word]: [
                self._token_indices[token_id] for token_id in ids if token_id in self._token_indices
            ]
            for word, ids in zip(words, vocabulary.encode(words), strict=True)
        }
        token_counts = np.zeros(len(stream), np.int8)
        token_counts[list(word_tokens)] = [len(tokens) for tokens in word_tokens.values()]

        text = np.frombuffer(stream, np.int32)
        positions = np.flatnonzero(token_counts[text])
        tokens = chain.from_iterable(word_tokens[word_id] for word_id in text[positions].tolist())
        token_indices = np.fromiter(tokens, np.int64)
        positions = np.repeat(positions, token_counts[text[positions]])
        sentence_indices = np.searchsorted(sentence_offsets, positions, side="right") - 1
        word_indices = positions - np.asarray(sentence_offsets)[sentence_indices]
        return token_indices, sentence_indices, word_indices, word_indices

    def _scan_sentences(self, vocabulary: Vocabulary) -> tuple[NDArray[Any], ...]:
        """Return the same as `_scan_words`, for a vocabulary whose tokens may span words."""
        tokenizer, records = vocabulary.tokenizer(), array("i")
        stride = len(self._sentences) // _MAX_PHRASE_SENTENCES + 1
        for indices in batched(range(0, len(self._sentences), stride), 2000):
            sentences = [self._sentences[index] for index in indices]
            encodings = tokenizer.encode_batch(sentences, add_special_tokens=False)
            for index, sentence, encoding in zip(indices, sentences, encodings, strict=True):
                first_word, offset = 0, 0
                for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
                    if token_id in self._token_indices:
                        first_word += sentence.count(" ", offset, start + 1)
                        offset = start + 1
                        last_word = first_word + sentence.count(" ", offset, end - 1)
                        records.extend((self._token_indices[token_id], index, first_word, last_word))
        return tuple(np.frombuffer(records, np.int32).reshape(-1, 4).T)


def sample_long_windows(
    documents: Documents, window_count: int, max_tokens: int, rng: random.Random
) -> Iterator[Window]:
    """Yield running text that starts with a sentence and has up to about `max_tokens` tokens."""
    for document in rng.choices(documents, [len(document) for document in documents], k=window_count):
        start = rng.randrange(len(document))
        character_count = rng.randint(max_tokens // 4, max_tokens) * _MIN_CHARACTERS_PER_TOKEN
        words = " ".join(document[start : start + max_tokens])[:character_count].split(" ")
        words = words[:-1] or words  # the last word may be incomplete
        middle = rng.randrange(len(words))
        yield Window(" ".join(words[:middle]), words[middle], " ".join(words[middle + 1 :]))


def _extract_window(sentence: str, first: int, last: int, context_size: int, rng: random.Random) -> Window:
    """Return the words from `first` to `last` with about `context_size` tokens, on random sides."""
    words = sentence.split(" ", last + context_size + 1)
    left_probability = rng.uniform(0.25, 0.75)
    start, end = first, last + 1
    while context_size > 0 and (start > 0 or end < len(words)):
        if start > 0 and (end == len(words) or rng.random() < left_probability):
            start -= 1
            word = words[start]
        else:
            word = words[end]
            end += 1
        context_size -= len(word) // _CHARACTERS_PER_EXTRA_TOKEN + (1 if word.isalpha() else 2)
    parts = words[start:first], words[first : last + 1], words[last + 1 : end]
    return Window(*(" ".join(word[:MAX_WORD_LENGTH] for word in part) for part in parts))
