"""Distillation: the student on its new tokens must reproduce the teacher on the old ones.

The loss compares the head output (a vector, logits or tags) and the hidden states, which carry far more
signal per passage. States are compared at the shared tokens, which a new token must leave unchanged, and with
a small weight over each span that is tokenized differently.
"""

import random
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import torch
from tokenizers import Encoding
from torch import Tensor

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import Window, sample_long_windows
from vocabkit.adaptation.data.lexicon import MeaningLookup, generate_ordinary_windows
from vocabkit.adaptation.encoding import get_training_roles
from vocabkit.adaptation.objectives.base import Objective, compute_relative_error, create_epoch_batches
from vocabkit.models.encoder import Encoder, EncoderOutput
from vocabkit.models.tokenizer import Batch, Passage, Role

_MASK_RATE = 0.1
_EXTRA_NEIGHBOR_MASK_RATE = 0.4  # a poor embedding does most harm to the prediction of an adjacent word

_SPAN_WEIGHT = 0.05
_STATE_WEIGHTS = {"sentence_vector": 0.3, "token_logits": 0.5, "spans": 0.5}  # 1 for other output types
_CHARACTERS_PER_TOKEN = 5
_ORDINARY_WINDOWS = 3_000
_LONG_WINDOWS = 1_200
_MAX_LONG_WINDOW_TOKENS = 256


class AlignedBatch(NamedTuple):
    """The same passages as inputs of both models.

    The tensors have shape (2, count). Row 0 indexes the flattened positions of `teacher_inputs`, and row 1
    those of `student_inputs`.

    Attributes:
        teacher_inputs: The batch in the original vocabulary.
        student_inputs: The batch in the new vocabulary.
        shared: The tokens that are identical in both.
        starts: Each student token, with the teacher token that contains its first character.
        ends: Each student token, with the teacher token that contains its last character.
        word_starts: The subset of `starts` at which a word begins.
        masked: For a masked LM, the subset of `shared` that is masked in both batches.
    """

    teacher_inputs: Batch
    student_inputs: Batch
    shared: Tensor
    starts: Tensor
    ends: Tensor
    word_starts: Tensor
    masked: Tensor


class TokenMatch(NamedTuple):
    """The teacher tokens, from `first` to `last`, that cover the characters of one student token."""

    first: int
    last: int
    is_identical: bool


def align_batch(
    teacher: Encoder, student: Encoder, passages: Sequence[Passage], role: Role, rng: random.Random
) -> AlignedBatch:
    """Tokenize `passages` for both models and align them. `rng` selects a masked LM's masked tokens."""
    teacher_tokenizer, student_tokenizer = teacher.get_tokenizer(role), student.get_tokenizer(role)
    old_encodings, new_encodings = teacher_tokenizer.tokenize(passages), student_tokenizer.tokenize(passages)
    old_width, new_width = max(map(len, old_encodings)), max(map(len, new_encodings))
    records = []
    for row, passage in enumerate(student_tokenizer.add_prompt(passages)):
        word_ids = [None, *new_encodings[row].word_ids]
        for position, match in enumerate(align_tokens(old_encodings[row], new_encodings[row], passage)):
            previous_word_id, word_id = word_ids[position : position + 2]
            positions = (
                row * old_width + match.first,
                row * old_width + match.last,
                row * new_width + position,
            )
            records.append(
                (*positions, match.is_identical, word_id is None, word_id not in (None, previous_word_id))
            )
    columns = torch.tensor(records, device=student.device).T
    starts, ends = columns[[0, 2]], columns[[1, 2]]
    is_identical, is_special, is_word_start = columns[3:].bool()

    teacher_inputs = teacher_tokenizer.collate(old_encodings, teacher.device)
    student_inputs = student_tokenizer.collate(new_encodings, student.device)
    is_masked = torch.zeros_like(is_identical)
    if student.output_type == "masked_lm":
        rates = _MASK_RATE + _EXTRA_NEIGHBOR_MASK_RATE * ~(is_identical.roll(1) & is_identical.roll(-1))
        is_masked = is_identical & ~is_special & (rates.new_tensor([rng.random() for _ in records]) < rates)
        teacher_inputs["input_ids"].view(-1)[starts[0, is_masked]] = teacher.vocabulary.get_special_id("mask")
        student_inputs["input_ids"].view(-1)[starts[1, is_masked]] = student.vocabulary.get_special_id("mask")
    return AlignedBatch(
        teacher_inputs,
        student_inputs,
        shared=starts[:, is_identical],
        starts=starts,
        ends=ends,
        word_starts=starts[:, is_word_start],
        masked=starts[:, is_masked],
    )


def align_tokens(old: Encoding, new: Encoding, passage: Passage) -> list[TokenMatch]:
    """Return a match for each token of `new`. Text that was truncated from `old` matches its last token."""
    if old.tokens == new.tokens:
        return [TokenMatch(index, index, True) for index in range(len(new))]
    old_tokens = list(zip(_get_token_spans(old, passage), old.tokens, strict=True))
    old_starts = [(segment, start) for (segment, start, _), _ in old_tokens]
    matches = []
    for new_token in zip(_get_token_spans(new, passage), new.tokens, strict=True):
        segment, start, end = new_token[0]
        first = max(bisect_right(old_starts, (segment, start)) - 1, 0)
        last = max(bisect_right(old_starts, (segment, end - 1)) - 1, first)
        # A token that is only a space has the span of the next letter, so two tokens may have the same start.
        if first and old_tokens[first - 1] == new_token:
            first = last = first - 1
        matches.append(TokenMatch(first, last, old_tokens[first] == new_token))
    return matches


def _get_token_spans(encoding: Encoding, passage: Passage) -> list[tuple[int, int, int]]:
    """Return the ascending `(segment, start, end)` of each token. Texts and special tokens are segments."""
    texts = (passage,) if isinstance(passage, str) else passage
    spans, segment = [], 0
    for sequence_id, (start, end) in zip(encoding.sequence_ids, encoding.offsets, strict=True):
        if sequence_id is None:
            spans.append((segment + 1, 0, 1))
            segment += 2
            continue
        if texts[sequence_id][start : start + 1].isspace():  # some tokenizers include the preceding space
            start += 1
        spans.append((segment, start, max(end, start + 1)))
    return spans


class Distillation(Objective[AlignedBatch]):
    """Matches the teacher's outputs on every window that no gloss objective trains on."""

    def __init__(self, context: AdaptationContext, windows: Sequence[Window]) -> None:
        self._teacher, self._student = context.teacher, context.student
        self._layer_count = context.recipe.settings.layers
        if context.recipe.trains_only_vectors:
            lookup = MeaningLookup(context.data.synthetic_words)
            windows = [window for window in windows if not lookup.find_meaning(window.middle)]
        if context.recipe.trains_layers:
            windows = [*windows, *_sample_anchor_windows(context)]

        rng, roles = context.create_rng("distillation"), get_training_roles(self._student)
        passages = _create_passages(windows, self._student, rng)
        lengths = [len("".join(passage)) // _CHARACTERS_PER_TOKEN + 2 for passage in passages]
        self.batches = [
            align_batch(
                self._teacher, self._student, [passages[index] for index in indices], rng.choice(roles), rng
            )
            for indices in create_epoch_batches(lengths, rng, self._student.device)
        ]

    def compute_loss(self, batch: AlignedBatch) -> Tensor:
        with torch.no_grad():
            target_states, target = self._run_encoder(self._teacher, batch.teacher_inputs)
        states, output = self._run_encoder(self._student, batch.student_inputs)
        output_type = self._student.output_type
        loss = _STATE_WEIGHTS.get(output_type, 1.0) * _compute_state_error(states, target_states, batch)
        match output_type:
            case "masked_lm":
                return loss + _compute_aligned_error(batch.masked, states, target_states)
            case "token_logits":
                return loss + _compute_aligned_error(batch.starts, output, target)
            case "spans":
                loss = loss + _compute_aligned_error(batch.starts, output[..., :1], target[..., :1])
                return loss + _compute_aligned_error(batch.ends, output[..., 1:], target[..., 1:])
            case "sequence_logits":
                loss = loss + compute_relative_error(states[:, 0], target_states[:, 0])
        return loss + compute_relative_error(output, target)

    def _run_encoder(self, encoder: Encoder, inputs: Batch) -> EncoderOutput:
        """Run `encoder`. A masked LM stops after `settings.layers` layers, and its head is not run."""
        if encoder.output_type != "masked_lm":
            return encoder.forward(inputs)
        with encoder.device_config.autocast():
            states = encoder.compute_hidden_states(inputs, self._layer_count).float()
        return EncoderOutput(states, states)


def is_pair_model(encoder: Encoder) -> bool:
    """Return whether the input of `encoder` is a query and a text: it predicts spans or a single score."""
    return encoder.output_type == "spans" or (
        encoder.output_type == "sequence_logits" and len(encoder.labels) == 1
    )


def _sample_anchor_windows(context: AdaptationContext) -> list[Window]:
    """Return the windows that keep trained layers from drifting on general text and at late positions."""
    recipe = context.recipe
    count = recipe.scale_count(_ORDINARY_WINDOWS)
    windows = list(
        generate_ordinary_windows(context.teacher.vocabulary, count, context.create_rng("ordinary"))
    )
    if recipe.settings.shorten:
        count = recipe.scale_count(_LONG_WINDOWS)
        max_tokens = min(context.student.max_length, _MAX_LONG_WINDOW_TOKENS)
        windows += sample_long_windows(
            context.data.corpus.train, count, max_tokens, context.create_rng("long")
        )
    return windows


def _create_passages(windows: Sequence[Window], encoder: Encoder, rng: random.Random) -> list[Passage]:
    """Convert `windows` to the input form of `encoder`: single texts, or pairs of a query and a text."""
    pair_rate = 0.0
    if is_pair_model(encoder):
        pair_rate = 0.9
    elif encoder.output_type == "sequence_logits":
        pair_rate = 0.2
    passages: list[Passage] = []
    for window in windows:
        if rng.random() < pair_rate:
            query_window = window if rng.random() < 0.7 else rng.choice(windows)
            passages.append((_sample_query(query_window, rng), window.to_text()))
        else:
            passages.append(window.to_text())
    return passages


def _sample_query(window: Window, rng: random.Random) -> str:
    """Return a few words from the middle of `window`, as a user might search for it."""
    candidates = [
        *((word, 0.5) for word in window.before.split()[-3:]),
        (window.middle, 0.8),
        *((word, 0.5) for word in window.after.split()[:3]),
    ]
    return " ".join(word for word, probability in candidates if rng.random() < probability) or window.middle


def _compute_aligned_error(alignment: Tensor, actual: Tensor, target: Tensor) -> Tensor:
    return compute_relative_error(actual.flatten(0, 1)[alignment[1]], target.flatten(0, 1)[alignment[0]])


def _compute_state_error(states: Tensor, target_states: Tensor, batch: AlignedBatch) -> Tensor:
    means, lengths = _average_spans(states, batch.student_inputs, batch.shared[1])
    target_means, target_lengths = _average_spans(target_states, batch.teacher_inputs, batch.shared[0])
    is_in_both = (lengths > 0) & (target_lengths > 0)
    span_error = compute_relative_error(means[is_in_both], target_means[is_in_both])
    return _compute_aligned_error(batch.shared, states, target_states) + _SPAN_WEIGHT * span_error


def _average_spans(states: Tensor, inputs: Batch, shared_positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean state and the length of the span of unshared tokens before each shared token."""
    states = states.flatten(0, 1)
    is_unshared = inputs["attention_mask"].flatten().bool()
    is_unshared[shared_positions] = False
    span_ids = torch.searchsorted(shared_positions.contiguous(), is_unshared.nonzero()[:, 0])
    lengths = span_ids.bincount(minlength=len(shared_positions) + 1)
    sums = states.new_zeros(len(lengths), states.shape[1]).index_add(0, span_ids, states[is_unshared])
    return sums / lengths.clamp(min=1)[:, None], lengths
