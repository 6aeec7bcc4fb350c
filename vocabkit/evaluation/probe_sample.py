"""The sample of `probe`: random sentences, and the words that are masked for every model.

If a token of any model spans several words, those words are merged for all models. Each model then encodes
the same characters, in its own tokens, given the same context.
"""

import heapq
import random
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer, models, normalizers, pre_tokenizers

from vocabkit.corpus import Corpus
from vocabkit.corpus.sampling import read_documents
from vocabkit.errors import VocabkitError
from vocabkit.evaluation.settings import ProbeSettings
from vocabkit.models.masking import MASK_RATE, Array
from vocabkit.tokenization.vocabulary import Vocabulary

MIN_VALIDATION_DOCUMENTS = 20
MIN_VALIDATION_WORDS = 10_000
MAX_SENTENCE_WORDS = 96
MAX_WORD_CHARACTERS = 1000

WordTokens = list[tuple[int, ...]]
"""One model's token ids for each word of a sentence."""
Tokenization = list[WordTokens]
"""One model's token ids for each word of each sentence."""


class ProbeSample:
    """Sentences from `corpus`, tokenized with each of `vocabularies` and truncated to `max_tokens`.

    Attributes:
        part: The part of the corpus that was sampled.
        tokenizations: One for each vocabulary.
        mask: Whether each word is masked, with shape (sentences, `MAX_SENTENCE_WORDS`).
        unknown_word_count: The number of selected words that stay unmasked, because of an unknown token.
        positions: The sentence index and the word index of each masked word.
        sentence_indices: The sentence of each masked word.
        document_indices: The document of each masked word, numbered from 0 without gaps.
        character_counts: The length of each masked word.

    Raises:
        VocabkitError: The corpus has no word that can be masked.
    """

    def __init__(
        self, corpus: Corpus, vocabularies: Sequence[Vocabulary], max_tokens: int, settings: ProbeSettings
    ) -> None:
        self.part = _select_part(corpus, settings)
        sentences = _sample_sentences(corpus, self.part, settings)
        if not any(text for _, text in sentences):
            raise VocabkitError(f"the corpus has no text in its '{self.part}' part")
        aligner = _WordAligner(vocabularies, max_tokens)
        alignments = [aligner.align(text) for _, text in sentences]
        self.tokenizations: list[Tokenization] = [
            [alignment.tokens[index] for alignment in alignments] for index in range(len(vocabularies))
        ]

        selected = _sample_mask([len(alignment.word_lengths) for alignment in alignments], settings)
        # The unknown token is easy to predict, so masking it would reward a vocabulary for its gaps.
        self.mask = selected.copy()
        for vocabulary, tokenization in zip(vocabularies, self.tokenizations, strict=True):
            for sentence, word in np.argwhere(selected).tolist():
                ids = tokenization[sentence][word]
                self.mask[sentence, word] &= bool(ids) and vocabulary.special.get("unk") not in ids
        self.unknown_word_count = int(selected.sum() - self.mask.sum())
        if not self.mask.any():
            raise VocabkitError("the corpus has too few words that every model tokenizes without [UNK]")

        self.positions: list[list[int]] = np.argwhere(self.mask).tolist()
        self.sentence_indices = np.nonzero(self.mask)[0]
        self.character_counts = np.array(
            [alignments[sentence].word_lengths[word] for sentence, word in self.positions]
        )
        documents = np.array([document for document, _ in sentences])[self.sentence_indices]
        self.document_indices = np.unique(documents, return_inverse=True)[1]

    def get_masked_words(self, tokenization: Tokenization) -> WordTokens:
        """Return the token ids of each masked word."""
        return [tokenization[sentence][word] for sentence, word in self.positions]


class _Alignment(NamedTuple):
    word_lengths: list[int]
    tokens: list[WordTokens]  # one for each vocabulary


class _WordAligner:
    """Split a sentence at the word boundaries that are token boundaries in every vocabulary."""

    def __init__(self, vocabularies: Sequence[Vocabulary], max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._tokenizers = [vocabulary.tokenizer() for vocabulary in vocabularies]
        for tokenizer in self._tokenizers:
            tokenizer.encode_special_tokens = True  # "[MASK]" in an article is ordinary text
        self._word_tokenizer = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))
        self._word_tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
        self._word_tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()

    def align(self, sentence: str) -> _Alignment:
        """Return the merged words of `sentence`, truncated to those that fit every model."""
        spans = self._word_tokenizer.encode(sentence).offsets
        if not spans:
            return _Alignment([], [[] for _ in self._tokenizers])
        encodings = [tokenizer.encode(sentence, add_special_tokens=False) for tokenizer in self._tokenizers]
        word_ranges = [_get_word_ranges(encoding, spans) for encoding in encodings]
        is_boundary = [True] * len(spans)
        for ranges in word_ranges:
            for first, last in ranges:
                for word in range(first + 1, last + 1):
                    is_boundary[word] = False
        merged_indices = [count - 1 for count in accumulate(is_boundary)]

        lengths = [0] * (merged_indices[-1] + 1)
        for word, (start, end) in zip(merged_indices, spans, strict=True):
            lengths[word] += end - start
        tokens: list[WordTokens] = [[()] * len(lengths) for _ in encodings]
        for words, encoding, ranges in zip(tokens, encodings, word_ranges, strict=True):
            for token_id, (first, _) in zip(encoding.ids, ranges, strict=True):
                words[merged_indices[first]] += (token_id,)
        max_token_counts = (max(map(len, word_ids)) for word_ids in zip(*tokens, strict=True))
        word_count = min(
            bisect_right(list(accumulate(max_token_counts)), self._max_tokens), MAX_SENTENCE_WORDS
        )
        return _Alignment(lengths[:word_count], [words[:word_count] for words in tokens])


def _get_word_ranges(encoding: Encoding, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the first and the last word that each token overlaps. A space belongs to the next word."""
    starts, ends = zip(*spans, strict=True)
    return [
        (min(bisect_right(ends, start), len(spans) - 1), bisect_left(starts, end) - 1)
        for start, end in encoding.offsets
    ]


def _select_part(corpus: Corpus, settings: ProbeSettings) -> Literal["validation", "all"]:
    if settings.part != "auto":
        return settings.part
    word_count = 0
    for document_count, document in enumerate(corpus.documents("validation"), start=1):
        word_count += sum(len(sentence.split()) for sentence in document)
        if document_count >= MIN_VALIDATION_DOCUMENTS and word_count >= MIN_VALIDATION_WORDS:
            return "validation"
    return "all"


def _sample_sentences(
    corpus: Corpus, part: Literal["validation", "all"], settings: ProbeSettings
) -> list[tuple[int, str]]:
    """Return enough random sentences for `settings.words` masked words, each with its document index."""
    rng = random.Random(settings.seed)
    documents = read_documents(corpus, part, settings.corpus_words, settings.seed)
    population = ((index, sentence) for index, document in enumerate(documents) for sentence in document)
    sentences, word_count = [], 0
    for index, sentence in heapq.nsmallest(settings.words * 2 + 1000, population, key=lambda _: rng.random()):
        words = [word[:MAX_WORD_CHARACTERS] for word in sentence.split()[:MAX_SENTENCE_WORDS]]
        sentences.append((index, " ".join(words)))
        word_count += len(words)
        # The margin also gives a small sample enough text to estimate the distribution of token counts.
        if word_count > settings.words / MASK_RATE + MIN_VALIDATION_WORDS:
            break
    return sentences


def _sample_mask(word_counts: Sequence[int], settings: ProbeSettings) -> Array:
    """Select each word with probability `MASK_RATE`, up to the sentence that reaches `settings.words`."""
    mask = np.random.default_rng(settings.seed).random((len(word_counts), MAX_SENTENCE_WORDS)) < MASK_RATE
    mask &= np.arange(MAX_SENTENCE_WORDS) < np.array(word_counts)[:, None]
    sentence_counts = mask.sum(axis=1)
    preceding_counts = sentence_counts.cumsum() - sentence_counts
    mask[preceding_counts >= settings.words] = False
    return mask
