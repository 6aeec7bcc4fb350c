"""Convert examples to token ids, with truncation or sliding windows, and locate each word's first token."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokenizers import Tokenizer

from vocabkit.finetune.data.examples import Pair, Sentence
from vocabkit.finetune.settings import FinetuneSettings, Truncation
from vocabkit.finetune.tasks.base import ProblemType
from vocabkit.tokenization.vocabulary import Vocabulary

_WORD = re.compile(r"\w+|[^\w\s]")


class TokenSequence(NamedTuple):
    """The input of one pass through the encoder."""

    ids: list[int]
    type_ids: list[int]
    word_starts: Sequence[int] = ()  # the index of each word's first token


class EncodedExample(NamedTuple):
    """A network's input. These sort by length and then content, which is independent of the file's order."""

    length: int
    sequences: tuple[TokenSequence, ...]  # the windows of a long text or, for CompAggr, the two texts
    targets: tuple[float, ...]  # a rating or label indices; for a sentence, one for each word


@dataclass
class TruncationCounts:
    """The number of examples that exceeded either limit, and that exceeded `max_length`."""

    total: int = 0
    by_max_length: int = 0

    def add_example(self, exceeds_max_words: bool, exceeds_max_length: bool) -> None:
        self.total += exceeds_max_words or exceeds_max_length
        self.by_max_length += exceeds_max_length


class ExampleTokenizer:
    """Each `encode_` method returns the inputs for its examples, in order, and updates `truncated`."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: FinetuneSettings,
        labels: Sequence[str],
        problem_type: ProblemType = "single_label_classification",
    ) -> None:
        self.truncated = TruncationCounts()
        self._tokenizer, self._settings, self._problem_type = vocabulary.tokenizer(), settings, problem_type
        self._label_ids = {label: index for index, label in enumerate(labels)}
        # No more words than this can fit, even if every token is the longest phrase.
        phrases = (piece for piece in vocabulary.pieces if " " in piece) if vocabulary.has_phrases else ()
        max_phrase_words = max((len(phrase.split()) for phrase in phrases), default=1)
        self._word_capacity = settings.max_length * max_phrase_words
        self._templates = {1: _Template(self._tokenizer, "a"), 2: _Template(self._tokenizer, "a", "b")}
        self._cache: dict[str, list[int]] = {}

    def encode_joined(self, pairs: Sequence[Pair]) -> list[EncodedExample]:
        """Encode each text, or both texts of a pair, as one truncated sequence."""
        encoded = []
        for pair in pairs:
            template = self._templates[len(pair.texts)]
            budget = self._settings.max_length - template.special_count
            texts, exceeds_max_words = self._truncate_words(pair)
            first, second = map(self._tokenize, texts)
            token_lists = truncate_pair(first, second, budget, self._settings.truncation)
            sequence = template.apply(*token_lists[: len(pair.texts)])
            self.truncated.add_example(exceeds_max_words, len(first) + len(second) > budget)
            encoded.append(EncodedExample(len(sequence.ids), (sequence,), self._get_targets(pair)))
        return encoded

    def encode_windows(self, pairs: Sequence[Pair]) -> list[EncodedExample]:
        """As `encode_joined`, but cover a long example with windows that overlap by a quarter."""
        encoded = []
        for pair in pairs:
            template = self._templates[len(pair.texts)]
            texts = [pair.first, pair.second]
            if self._settings.max_words:
                word_lists = truncate_pair(
                    pair.first.split(), pair.second.split(), self._settings.max_words, "auto"
                )
                texts = [" ".join(words) for words in word_lists]
            first, second = map(self._tokenize, texts)
            heads = truncate_pair(first, second, self._settings.max_length - template.special_count, "auto")
            sides = [_split_windows(first, len(heads[0])), _split_windows(second, len(heads[1]))]
            count = max(map(len, sides))
            windows = tuple(
                template.apply(*(side[index * len(side) // count] for side in sides[: len(pair.texts)]))
                for index in range(count)
            )
            self.truncated.total += texts != [pair.first, pair.second]
            length = sum(len(window.ids) for window in windows)
            encoded.append(EncodedExample(length, windows, self._get_targets(pair)))
        return encoded

    def encode_separately(self, pairs: Sequence[Pair]) -> list[EncodedExample]:
        """Encode each text of a pair as a separate sequence, with its word starts."""
        encoded = []
        budget = self._settings.max_length - self._templates[2].special_count
        for pair in pairs:
            texts, exceeds_max_words = self._truncate_words(pair)
            word_lists = [_WORD.findall(text) or ["."] for text in texts]
            # Truncate the word index of each token, so that a word is kept if any of its tokens is.
            first, second = (
                [index for index, word in enumerate(words) for _ in self._tokenize_word(word)]
                for words in word_lists
            )
            selected_indices = truncate_pair(first, second, budget, self._settings.truncation)
            sequences = tuple(
                next(self._pack_words([words[index] for index in dict.fromkeys(indices)]))
                for words, indices in zip(word_lists, selected_indices, strict=True)
            )
            self.truncated.add_example(exceeds_max_words, len(first) + len(second) > budget)
            encoded.append(EncodedExample(len(sequences[0].ids), sequences, self._get_targets(pair)))
        return encoded

    def encode_sentences(self, sentences: Sequence[Sentence]) -> list[EncodedExample]:
        """Encode words for tagging. A long sentence gives several inputs, so that every word is tagged.

        Each word is tokenized separately, so no phrase token can span two words.
        """
        encoded = []
        for sentence in sentences:
            tags = tuple(self._label_ids[tag] for tag in sentence.label or ())
            step = self._settings.max_words or len(sentence.words)
            chunks = [sentence.words[start : start + step] for start in range(0, len(sentence.words), step)]
            sequences = [sequence for chunk in chunks for sequence in self._pack_words(chunk)]
            offset = 0
            for sequence in sequences:
                end = offset + len(sequence.word_starts)
                encoded.append(EncodedExample(len(sequence.ids), (sequence,), tags[offset:end]))
                offset = end
            self.truncated.add_example(len(chunks) > 1, exceeds_max_length=len(sequences) > len(chunks))
        return encoded

    def _truncate_words(self, pair: Pair) -> tuple[list[str], bool]:
        """Apply `max_words`, and drop words that could never fit. Also return whether any was dropped."""
        word_lists, truncation = (pair.first.split(), pair.second.split()), self._settings.truncation
        word_count = sum(map(len, word_lists))
        if self._settings.max_words:
            word_lists = truncate_pair(*word_lists, self._settings.max_words, truncation)
        truncated = [_truncate(words, self._word_capacity, truncation) for words in word_lists]
        return [" ".join(words) for words in truncated], sum(map(len, truncated)) < word_count

    def _pack_words(self, words: Sequence[str]) -> Iterator[TokenSequence]:
        """Yield consecutive sequences of whole words."""
        template = self._templates[1]
        budget = self._settings.max_length - template.special_count
        offset = len(template.special_tokens[0].ids)
        ids: list[int] = []
        starts: list[int] = []
        for word in words:
            word_ids = self._tokenize_word(word)[:budget]
            if len(ids) + len(word_ids) > budget:
                yield template.apply(ids)._replace(word_starts=starts)
                ids, starts = [], []
            starts.append(offset + len(ids))
            ids += word_ids
        yield template.apply(ids)._replace(word_starts=starts)

    def _tokenize_word(self, word: str) -> list[int]:
        # The space marks a word's start for byte-level tokenizers. An invisible word still needs a token.
        return self._tokenize(f" {word}") or self._tokenize(" .")

    def _tokenize(self, text: str) -> list[int]:
        if text not in self._cache:
            self._cache[text] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return self._cache[text]

    def _get_targets(self, pair: Pair) -> tuple[float, ...]:
        if pair.label is None:
            return ()
        if self._problem_type == "regression":
            return (float(pair.label),)
        if self._problem_type == "multi_label_classification":
            return tuple(self._label_ids[name] for name in pair.label.split("|") if name)
        return (self._label_ids[pair.label],)


def truncate_pair[Item](
    first: list[Item], second: list[Item], budget: int, truncation: Truncation
) -> tuple[list[Item], list[Item]]:
    """Truncate two lists of words or tokens to `budget` items in total."""
    if len(first) + len(second) <= budget:
        return first, second
    # The first list gets this quota however long the second is. Neither is cut below a quarter.
    quarter, half = max(budget // 4, 1), (budget + (len(first) > len(second))) // 2
    quota = {"only_first": quarter, "only_second": budget - quarter}.get(truncation, half)
    first_length = min(len(first), max(quota, budget - len(second)))
    return _truncate(first, first_length, truncation), _truncate(second, budget - first_length, truncation)


def _split_windows(ids: list[int], size: int) -> list[list[int]]:
    """Return the windows of a tokenizer's `return_overflowing_tokens`, with a `stride` of `size // 4`.

    >>> _split_windows([1, 2, 3, 4, 5, 6], 4), _split_windows([], 0)
    ([[1, 2, 3, 4], [4, 5, 6]], [[]])
    """
    if not ids:
        return [[]]
    overlap = size // 4
    return [ids[start : start + size] for start in range(0, len(ids) - overlap, size - overlap)]


def _truncate[Item](items: list[Item], length: int, truncation: Truncation) -> list[Item]:
    if truncation != "head_tail" or len(items) <= length:
        return items[:length]
    return items[: length - length // 2] + items[len(items) - length // 2 :]


class _Template:
    """Adds a tokenizer's special tokens to truncated ids. Their positions are inferred from sample texts."""

    def __init__(self, tokenizer: Tokenizer, *texts: str) -> None:
        sample = tokenizer.encode(*texts)
        self.special_tokens = [TokenSequence([], []) for _ in range(len(texts) + 1)]  # before, between, after
        self.text_type_ids = [0] * len(texts)
        gap = 0
        for token_id, type_id, text_index in zip(
            sample.ids, sample.type_ids, sample.sequence_ids, strict=True
        ):
            if text_index is None:
                self.special_tokens[gap].ids.append(token_id)
                self.special_tokens[gap].type_ids.append(type_id)
            else:
                gap, self.text_type_ids[text_index] = text_index + 1, type_id
        self.special_count = sum(len(tokens.ids) for tokens in self.special_tokens)

    def apply(self, *texts: list[int]) -> TokenSequence:
        ids, type_ids = list(self.special_tokens[0].ids), list(self.special_tokens[0].type_ids)
        for text, type_id, suffix in zip(texts, self.text_type_ids, self.special_tokens[1:], strict=True):
            ids += text + suffix.ids
            type_ids += [type_id] * len(text) + suffix.type_ids
        return TokenSequence(ids, type_ids)
