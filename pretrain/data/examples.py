"""Masked examples, built from token streams. Example k depends only on the seed, the series and k.

Each epoch divides a corpus into windows of one sequence, from a new offset, and takes them in a new order.
For next-sentence prediction, a window is split at a sentence start, and in half of the examples its second
segment is replaced by distant text of the same corpus:

    [CLS] ... end of a sentence . [SEP] the next sentence, or a random one ... [SEP]
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vocabkit.pretrain.data.rng import Integers, StatelessRng, derive_key
from vocabkit.pretrain.data.tokens import TokenizedCorpus, TokenStream
from vocabkit.pretrain.settings import Recipe
from vocabkit.tokenization.tokens import is_continuation, is_reserved
from vocabkit.tokenization.vocabulary import Vocabulary

IGNORE_INDEX = -100  # the label that torch's losses skip
# Of the selected tokens; the rest stay unchanged.
MASK_TOKEN_RATIO = 0.8
RANDOM_TOKEN_RATIO = 0.1

MIX_PERIOD = 10_000  # the order of corpora repeats after about this many examples: the weights' resolution
# Token frequencies are estimated from this many tokens of each corpus, in this many windows.
FREQUENCY_TOKENS = 1 << 22
FREQUENCY_WINDOWS = 1024

# The boundary before a token, in increasing preference as the start of the second segment.
_DOCUMENT_EDGE, _INSIDE_WORD, _WORD_START, _SENTENCE_START = range(4)


class MaskedBatch(NamedTuple):
    """The inputs and labels of a batch, with one row for each example."""

    input_ids: Integers
    token_type_ids: Integers
    positions: Integers  # of the tokens to predict; equally many in every row, so that shapes are static
    labels: Integers  # the original token at each of `positions`, or IGNORE_INDEX for an unused slot
    next_sentence_label: Integers  # 1 if the second segment is random


class Masker:
    """BERT's masking, for a whole batch at once. With `whole_words`, a phrase token counts as one word."""

    def __init__(self, vocabulary: Vocabulary, whole_words: bool) -> None:
        self.whole_words = whole_words
        self.mask_id = vocabulary.get_special_id("mask")
        self.is_maskable = np.isin(np.arange(len(vocabulary)), list(vocabulary.special.values()), invert=True)
        self.continues_word = np.array(
            [
                is_continuation(piece) and not vocabulary.is_phrase(token_id)
                for token_id, piece in enumerate(vocabulary.pieces)
            ]
        )
        is_text = [bool(token.strip()) and not is_reserved(token) for token in vocabulary.tokens]
        self.replacement_ids = np.flatnonzero(self.is_maskable & is_text)

    def mask_tokens(
        self, rows: Integers, rate: float, rng: StatelessRng
    ) -> tuple[Integers, Integers, Integers]:
        """Mask the fraction `rate` of each row, and return `input_ids`, `positions` and `labels`."""
        positions, is_selected = self._select_positions(rows, rate, rng)
        slot_count = positions.shape[1]
        original_ids = np.take_along_axis(rows, positions, axis=1)
        actions = rng.draw_uniform("fate", slot_count)
        random_indices = rng.draw_integers("replacement", len(self.replacement_ids), slot_count)
        visible_ids = np.select(
            [
                is_selected & (actions < MASK_TOKEN_RATIO),
                is_selected & (actions < MASK_TOKEN_RATIO + RANDOM_TOKEN_RATIO),
            ],
            [self.mask_id, self.replacement_ids[random_indices]],
            original_ids,
        )
        input_ids = rows.copy()
        np.put_along_axis(input_ids, positions, visible_ids, axis=1)
        return input_ids, positions, np.where(is_selected, original_ids, IGNORE_INDEX)

    def _select_positions(
        self, rows: Integers, rate: float, rng: StatelessRng
    ) -> tuple[Integers, NDArray[np.bool_]]:
        """Return a fixed number of positions for each row, and which of them are used."""
        length = rows.shape[1]
        slot_count = max(1, round(rate * (length - 2)))
        is_maskable = self.is_maskable[rows]
        maskable_counts = is_maskable.sum(axis=1, keepdims=True)
        target_counts = np.rint(rate * maskable_counts).clip(1, slot_count).astype(np.int64)

        # The tokens with the lowest scores are selected. The tokens of a whole word have one score.
        scores = rng.draw_uniform("lot", length)
        if self.whole_words:
            starts_word = ~(self.continues_word[rows] & np.roll(is_maskable, 1, axis=1))
            word_starts = np.maximum.accumulate(np.where(starts_word, np.arange(length), 0), axis=1)
            scores = np.take_along_axis(scores, word_starts, axis=1)
        scores[~is_maskable] = np.inf
        order = np.argsort(scores, axis=1, kind="stable")
        scores = np.take_along_axis(scores, order, axis=1)
        # The comparison is strict, so that a word that does not fit completely is not selected.
        is_selected = scores[:, :slot_count] < np.take_along_axis(scores, target_counts, axis=1)
        return order[:, :slot_count], is_selected


class ExampleSampler:
    """Builds any example of a weighted mix of token streams."""

    def __init__(
        self, streams: Sequence[TokenStream], weights: Sequence[float], vocabulary: Vocabulary, recipe: Recipe
    ) -> None:
        self.streams = streams
        self.recipe = recipe
        self.cls_id = vocabulary.get_special_id("cls")
        self.sep_id = vocabulary.get_special_id("sep")
        self.masker = Masker(vocabulary, recipe.whole_word_masking)
        # Each stream's slots are spread evenly over the period, so that every batch has the mix's ratios.
        self.slot_counts = np.array([max(1, round(MIX_PERIOD * weight / sum(weights))) for weight in weights])
        ordinals = np.concatenate([np.arange(count) for count in self.slot_counts])
        order = np.argsort((ordinals + 0.5) / np.repeat(self.slot_counts, self.slot_counts), kind="stable")
        self.slot_sources = np.repeat(np.arange(len(streams)), self.slot_counts)[order]
        self.slot_ordinals = ordinals[order]  # the earlier slots of the same stream in the period

    def build_batch(
        self, series: str, seq_len: int, indices: Integers, mask_rate: float | None = None
    ) -> MaskedBatch:
        """Build the examples at `indices`.

        Args:
            series: Names an independent sequence of examples, such as a phase or the validation set.
            seq_len: The tokens in each example, including special tokens.
            indices: The examples' indices in the series.
            mask_rate: Overrides the recipe's `mask_rate`.
        """
        is_paired = self.recipe.next_sentence
        width = seq_len - (3 if is_paired else 2)
        rng = StatelessRng(derive_key(self.recipe.seed, series), indices)
        sources, starts = self._locate_windows(series, width, indices)
        if is_paired:
            rows, type_ids, is_random = self._build_pairs(sources, starts, width, rng)
        else:
            rows, _ = self._read_windows(sources, starts, width)
            type_ids, is_random = np.zeros_like(rows), np.zeros_like(indices)
        rows = np.pad(rows, ((0, 0), (1, 1)), constant_values=((0, 0), (self.cls_id, self.sep_id)))
        type_ids = np.pad(type_ids, ((0, 0), (1, 1)), constant_values=((0, 0), (0, int(is_paired))))
        input_ids, positions, labels = self.masker.mask_tokens(rows, mask_rate or self.recipe.mask_rate, rng)
        return MaskedBatch(input_ids, type_ids, positions, labels, is_random)

    def estimate_frequencies(self, vocab_size: int) -> NDArray[np.float64]:
        """Return each token's relative frequency in the mix, from evenly spaced windows. None is zero."""
        frequencies = np.zeros(vocab_size)
        for stream, slot_count in zip(self.streams, self.slot_counts, strict=True):
            width = min(len(stream), FREQUENCY_TOKENS) // FREQUENCY_WINDOWS + 1
            windows = np.empty((FREQUENCY_WINDOWS, width), np.int64)
            starts_sentence = np.empty(width, np.bool_)
            for index, window in enumerate(windows):
                stream.read_into(index * len(stream) // FREQUENCY_WINDOWS, window, starts_sentence)
            counts = np.bincount(windows.ravel(), minlength=vocab_size) + 1
            frequencies += slot_count * counts / (windows.size + vocab_size)
        frequencies /= frequencies.sum()
        return frequencies

    def _locate_windows(self, series: str, width: int, indices: Integers) -> tuple[Integers, Integers]:
        """Return each example's stream index and its first token's offset in that stream."""
        periods, slots = np.divmod(indices, len(self.slot_sources))
        sources = self.slot_sources[slots]
        indices_in_stream = periods * self.slot_counts[sources] + self.slot_ordinals[slots]
        starts = np.empty_like(indices)
        for source in np.unique(sources).tolist():
            is_from_source = sources == source
            token_count = len(self.streams[source])
            window_count = max(1, token_count // width)
            epochs, indices_in_epoch = np.divmod(indices_in_stream[is_from_source], window_count)
            epoch_rng = StatelessRng(derive_key(self.recipe.seed, series, source), epochs)
            offsets = epoch_rng.draw_integers("offset", token_count)[:, 0]
            starts[is_from_source] = (
                offsets + epoch_rng.permute_indices(indices_in_epoch, window_count) * width
            )
        return sources, starts

    def _read_windows(
        self, sources: Integers, starts: Integers, width: int
    ) -> tuple[Integers, NDArray[np.int8]]:
        """Return the windows' token ids, and the kind of boundary before each token."""
        ids = np.empty((len(starts), width), dtype=np.int64)
        starts_sentence = np.empty(ids.shape, dtype=np.bool_)
        for row, (source, start) in enumerate(zip(sources.tolist(), starts.tolist(), strict=True)):
            self.streams[source].read_into(start, ids[row], starts_sentence[row])
        boundaries = np.full(ids.shape, _WORD_START, dtype=np.int8)
        boundaries[self.masker.continues_word[ids]] = _INSIDE_WORD
        boundaries[starts_sentence] = _SENTENCE_START
        ends_document = ids == self.sep_id
        boundaries[ends_document] = _DOCUMENT_EDGE
        boundaries[:, 1:][ends_document[:, :-1]] = _DOCUMENT_EDGE
        return ids, boundaries

    def _build_pairs(
        self, sources: Integers, starts: Integers, width: int, rng: StatelessRng
    ) -> tuple[Integers, Integers, Integers]:
        """Return rows of two segments around a separator, their token types, and which rows are random."""
        ids, boundaries = self._read_windows(sources, starts, width)
        splits = 1 + np.argmax(boundaries[:, 1:] + rng.draw_uniform("cut", width - 1), axis=1, keepdims=True)

        # A random segment is at least a quarter of the corpus away, and so from another document.
        stream_lengths = np.array([len(stream) for stream in self.streams])[sources]
        distances = (stream_lengths * (0.25 + 0.5 * rng.draw_uniform("elsewhere", 1)[:, 0])).astype(np.int64)
        distant_ids, distant_boundaries = self._read_windows(sources, starts + distances, 2 * width)
        # It starts at the same kind of boundary as the true segment, which would otherwise leak the label.
        is_same_kind = distant_boundaries[:, 1:width] == np.take_along_axis(boundaries, splits, axis=1)
        random_starts = width + 1 + np.argmax(is_same_kind, axis=1, keepdims=True)
        is_random = rng.draw_integers("strange", 2)

        columns = np.arange(width + 1)
        is_second = columns > splits
        second_starts = np.where(is_random, random_starts, splits)
        source_columns = np.where(is_second, second_starts + columns - splits - 1, columns)
        rows = np.take_along_axis(np.concatenate([ids, distant_ids], axis=1), source_columns, axis=1)
        rows[columns == splits] = self.sep_id
        return rows, is_second.astype(np.int64), is_random[:, 0]


def open_example_sampler(
    corpora: Sequence[TokenizedCorpus], part: str, vocabulary: Vocabulary, recipe: Recipe
) -> ExampleSampler | None:
    """Return a sampler over the `part` ("train" or "validation") of `corpora`, or None if all are empty."""
    streams, weights = [], []
    for corpus, weight in zip(corpora, recipe.corpus_weights or (1.0,), strict=True):
        if corpus.token_counts[part]:
            streams.append(TokenStream(Path(corpus.directory), part, corpus.token_counts[part]))
            weights.append(weight)
    return ExampleSampler(streams, weights, vocabulary, recipe) if streams else None
