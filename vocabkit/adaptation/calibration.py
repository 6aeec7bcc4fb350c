"""Calibrate the trained student: the new tokens' masked-LM probabilities, and their weight in pooling."""

import math
import random
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from vocabkit.adaptation.context import AdaptationContext
from vocabkit.adaptation.data.corpus import get_continuation_flags, tokenize_sentences
from vocabkit.adaptation.data.lexicon import filter_words_by_tokens, generate_ordinary_windows
from vocabkit.adaptation.encoding import TokenizedTexts, encode_texts
from vocabkit.adaptation.training import make_embeddings_trainable
from vocabkit.models.encoder import Encoder
from vocabkit.models.masking import (
    LOGITS_CHUNK_SIZE,
    MASK_RATE,
    Array,
    MaskedSequence,
    compute_masked_features,
)
from vocabkit.morphology.word_formation import load_real_words
from vocabkit.tokenization.vocabulary import Vocabulary

OLD_TOKEN = -1

_WINDOW_RATIO = 1 / 7  # calibration windows per distillation window
# With `init="context"` only biases are fitted. More windows would dominate a large model's run time.
_MAX_CONTEXT_INIT_WINDOWS = 3_000
_CONTEXT_TOKENS = 14
# A background window has many masked words, so length is cheap. Short ones understate the new tokens' mass.
_BACKGROUND_CONTEXT_TOKENS = 48
_MIN_BACKGROUND_WINDOWS = 150

_NEWTON_STEPS = 3
_BIAS_STEPS = 3
# Penalties on moving an output embedding: for its effect as an input, and per dimension and example.
_SENSITIVITY_PENALTY = 40.0
_SAMPLE_SIZE_PENALTY = 0.1
_MAX_DISPLACEMENT = 0.2  # relative to the mean norm of the existing embeddings

_POOLING_SENTENCE_COUNT = 128
_POOLING_TARGET_FACTOR = 1.1  # a new token loses slightly more weight in a long text than in these sentences
_MAX_POOLING_STEP = 0.1  # relative to the norm of an embedding


def calibrate_mlm_head(context: AdaptationContext, sensitivity: Tensor | None) -> bool:
    """Run `fit_mlm_head` on the student and the corpus, with the sample size of the recipe."""
    recipe, settings, tokens = context.recipe, context.recipe.settings, context.new_tokens
    window_count = recipe.windows_per_token * _WINDOW_RATIO * (len(tokens.ids) - len(tokens.unseen_ids))
    return fit_mlm_head(
        context.student,
        context.data.corpus.train_sentences,
        tokens.ids,
        window_count=round(min(window_count, settings.max_examples * _WINDOW_RATIO)),
        seed=settings.seed,
        sensitivity=sensitivity,
        max_windows=_MAX_CONTEXT_INIT_WINDOWS * settings.effort if recipe.init == "context" else math.inf,
    )


@torch.no_grad()
def fit_mlm_head(
    encoder: Encoder,
    sentences: Sequence[str],
    new_ids: Sequence[int],
    *,
    window_count: int,
    seed: int,
    sensitivity: Tensor | None = None,
    max_windows: float = math.inf,
) -> bool:
    """Fit the output biases of `new_ids` in place, and their output embeddings where that is safe.

    Each new token becomes as probable as it is frequent. A sample of masked positions represents the corpus:
    some whose label is a new token and some whose label is an existing one, reweighted to their true
    frequencies. The model runs once, and all fitting reuses its features.

    Args:
        encoder: The model to change.
        sentences: Real text, which determines the frequency of each token.
        new_ids: The tokens to fit.
        window_count: The approximate number of their occurrences to sample.
        seed: The seed of the sample.
        sensitivity: `RowOptimizer.sensitivity`. Tied output embeddings are fitted only if it is given.
        max_windows: A bound on the expected number of sampled occurrences, even if some tokens get none.

    Returns:
        Whether anything was fitted. That needs a masked-LM head with a bias, new tokens and text.
    """
    if not encoder.has_masked_lm or not len(new_ids) or encoder.output_bias is None:
        return False
    sample = MaskedSample(
        encoder.vocabulary, sentences, new_ids, window_count, encoder.max_length - 2, seed, max_windows
    )
    if not sample.labels:
        return False
    fitter = _HeadFitter(encoder, encoder.output_bias, sample)
    if encoder.output_embeddings.data_ptr() != encoder.embeddings.data_ptr():
        width = encoder.output_embeddings.shape[1]
        fitter.fit_embeddings(encoder.output_embeddings.new_zeros(width, width))
    elif sensitivity is not None and encoder.output_type == "masked_lm":
        fitter.fit_embeddings(sensitivity)
    fitter.fit_biases(_BIAS_STEPS)
    return True


class MaskedSample:
    """Masked windows of at most `max_tokens` tokens. `fit_mlm_head` documents the other arguments.

    A word is masked from the target token onward, as when its tokens are predicted from left to right. Arrays
    over new tokens are in the order of their ids.

    Attributes:
        sequences: The masked windows.
        labels: For each target position, the index of a new token, or `OLD_TOKEN`.
        token_count: The number of tokens in the text.
        is_new: For each token id, whether it is new.
        counts: The number of occurrences of each new token.
        sample_counts: The number of windows of each new token.
        sample_weights: The number of occurrences that one window of each new token represents.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        sentences: Sequence[str],
        new_ids: Sequence[int],
        window_count: int,
        max_tokens: int,
        seed: int,
        max_windows: float = math.inf,
    ) -> None:
        self._rng = random.Random(seed)
        self._max_tokens = max_tokens
        self._mask_id = vocabulary.get_special_id("mask")
        self._is_continuation = get_continuation_flags(vocabulary)
        self._token_ids, self._sentence_offsets = tokenize_sentences(vocabulary, sentences)
        self.token_count = len(self._token_ids)
        self.is_new = np.isin(np.arange(len(vocabulary)), new_ids)
        self.sequences: list[MaskedSequence] = []
        self.labels: list[int] = []

        token_ids = np.frombuffer(self._token_ids, np.int32)
        positions = np.flatnonzero(self.is_new[token_ids])
        positions = positions[np.argsort(token_ids[positions], kind="stable")]
        self.counts = np.bincount(token_ids[positions], minlength=len(vocabulary))[self.is_new]
        weights = np.sqrt(self.counts)  # oversamples rare tokens
        quotas = np.minimum(np.ceil(max(window_count, 1) * weights / max(weights.sum(), 1)), self.counts)
        keep_probability = min(max_windows / max(quotas.sum(), 1), 1)
        self.sample_weights = self.counts / np.maximum(quotas, 1) / keep_probability
        self.sample_counts = np.random.default_rng(seed).binomial(quotas.astype(int), keep_probability)

        for label, end in enumerate(self.counts.cumsum()):
            indices = range(end - self.counts[label], end)
            for index in self._rng.sample(indices, int(self.sample_counts[label])):
                self._add_new_token_window(int(positions[index]), label)
        if self.token_count:
            for _ in range(max(len(self.sequences) // 3, _MIN_BACKGROUND_WINDOWS)):
                self._add_background_window(self._rng.randrange(self.token_count))

    def _add_new_token_window(self, position: int, label: int) -> None:
        ids, word_spans, target = self._extract_window(position, _CONTEXT_TOKENS)
        for start, end in word_spans:
            if start <= target < end:
                ids[target:end] = [self._mask_id] * (end - target)
            elif self._rng.random() < MASK_RATE:
                ids[start:end] = [self._mask_id] * (end - start)
        self.sequences.append(MaskedSequence(ids, [target]))
        self.labels.append(label)

    def _add_background_window(self, position: int) -> None:
        ids, word_spans, _ = self._extract_window(position, _BACKGROUND_CONTEXT_TOKENS)
        targets = []
        for start, end in word_spans:
            # Long words are selected more often, so that every token has the same probability.
            if self._rng.random() < MASK_RATE * (end - start):
                target = self._rng.randrange(start, end)
                if not self.is_new[ids[target]]:
                    targets.append(target)
                ids[target:end] = [self._mask_id] * (end - target)
        self.sequences.append(MaskedSequence(ids, targets))
        self.labels += [OLD_TOKEN] * len(targets)

    def _extract_window(
        self, position: int, context_size: int
    ) -> tuple[list[int], list[tuple[int, int]], int]:
        """Return the ids and spans of the words around `position` in its sentence, and its new index."""
        sentence_index = bisect_right(self._sentence_offsets, position)
        sentence_start, sentence_end = self._sentence_offsets[sentence_index - 1 : sentence_index + 1]
        left_size = round(context_size * self._rng.uniform(0.25, 0.75))
        start = max(min(position - left_size, sentence_end - context_size - 1), sentence_start)
        end = min(start + context_size + 1, sentence_end)
        while start > sentence_start and self._is_continuation[self._token_ids[start]]:
            start -= 1
        while end < sentence_end and self._is_continuation[self._token_ids[end]]:
            end += 1
        start = max(start, min(position - self._max_tokens // 2, end - self._max_tokens))
        ids = self._token_ids[start : min(end, start + self._max_tokens)].tolist()
        word_starts = [
            index for index, token_id in enumerate(ids) if index == 0 or not self._is_continuation[token_id]
        ]
        return ids, list(pairwise([*word_starts, len(ids)])), position - start


class _HeadFitter:
    """Changes the new tokens' rows of a masked-LM head, given its features on a sample."""

    def __init__(self, encoder: Encoder, biases: Tensor, sample: MaskedSample) -> None:
        self.embeddings = encoder.output_embeddings
        self.biases = biases
        self.features = compute_masked_features(encoder, sample.sequences, "calibrating the masked-LM head")
        labels = np.array(sample.labels)
        self.labels = torch.from_numpy(labels).to(encoder.device)
        self.is_new = torch.from_numpy(sample.is_new).to(encoder.device)
        self.sample_counts = self._to_tensor(sample.sample_counts)[:, None]
        self.frequencies = self._to_tensor(_smooth_counts(sample.counts) / sample.token_count)
        old_label_count = max(sample.labels.count(OLD_TOKEN), 1)
        old_token_weight = (sample.token_count - sample.counts.sum()) / old_label_count
        weights = np.append(sample.sample_weights, old_token_weight)[labels]
        self.weights = self._to_tensor(weights / weights.sum())

        old_embeddings, old_biases = self.embeddings[~self.is_new], biases[~self.is_new]
        # Filled in place: small results between large temporaries fragment the heap by gigabytes.
        self.old_log_sums = torch.empty_like(self.weights)
        for features, log_sums in zip(
            self.features.split(LOGITS_CHUNK_SIZE), self.old_log_sums.split(LOGITS_CHUNK_SIZE), strict=True
        ):
            log_sums.copy_(torch.addmm(old_biases, features, old_embeddings.T).logsumexp(1))

    def fit_biases(self, step_count: int) -> None:
        """Apply iterative scaling: scale each token by the ratio of its frequency to its probability."""
        for _ in range(step_count):
            probabilities, _ = self._compute_expectations()
            self.biases[self.is_new] += (self.frequencies / probabilities).log()

    def fit_embeddings(self, sensitivity: Tensor) -> None:
        """Take Newton steps on the masked-LM loss, from each token's predicted to its observed contexts.

        A tied embedding is also the token's input, so `sensitivity` penalizes the directions that affect the
        encoder. Displacements that few examples support are penalized too.
        """
        mean = self.weights @ self.features
        centered = self.features - mean
        width = len(mean)
        covariance = (centered.T * self.weights) @ centered
        # A small sample understates the variance in most directions.
        covariance.diagonal().add_(covariance.diag().mean() * (0.05 + width / len(centered)))
        penalty = sensitivity * (covariance.trace() / sensitivity.trace().clamp(min=1e-20))
        # In this basis `covariance` is the identity and `penalty` is diagonal, so each solve is a division.
        whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T
        eigenvalues, rotation = torch.linalg.eigh(whitening.T @ penalty @ whitening)
        basis = whitening @ rotation

        counts = self.sample_counts.clamp(min=1)
        has_new_label = self.labels != OLD_TOKEN
        observed = centered.new_zeros(len(counts), width)
        observed = observed.index_add_(0, self.labels[has_new_label], self.features[has_new_label]) / counts
        ridge = _SENSITIVITY_PENALTY * eigenvalues + _SAMPLE_SIZE_PENALTY * width / counts
        displacement = torch.zeros_like(observed)
        max_distance = _MAX_DISPLACEMENT * self.embeddings[~self.is_new].norm(dim=1).mean()
        for _ in range(_NEWTON_STEPS):
            self.fit_biases(1)
            _, predicted = self._compute_expectations()
            gradient = (observed - predicted) @ basis - ridge * displacement
            step = gradient / (1 + ridge) * (self.sample_counts > 0)
            # A barely trained model has nearly constant features, which would allow unbounded steps.
            distance = ((displacement + step) @ basis.T).norm(dim=1, keepdim=True)
            step = (displacement + step) * (max_distance / distance).clamp(max=1) - displacement
            displacement += step
            self.embeddings[self.is_new] += step @ basis.T
            self.biases[self.is_new] -= step @ basis.T @ mean

    def _compute_expectations(self) -> tuple[Tensor, Tensor]:
        """Return each new token's mean probability, and its probability-weighted mean of the features."""
        embeddings, biases = self.embeddings[self.is_new], self.biases[self.is_new]
        probabilities, feature_sums = torch.zeros_like(biases), torch.zeros_like(embeddings)
        chunks = (
            values.split(LOGITS_CHUNK_SIZE) for values in (self.features, self.old_log_sums, self.weights)
        )
        for features, old_log_sums, weights in zip(*chunks, strict=True):
            logits = torch.addmm(biases, features, embeddings.T)
            logits -= torch.logaddexp(old_log_sums, logits.logsumexp(1))[:, None]
            # The lower bound avoids subnormal numbers, which are very slow on a CPU.
            weighted = logits.clamp_(min=-40).exp_().mul_(weights[:, None])
            probabilities += weighted.sum(0)
            feature_sums.addmm_(weighted.T, features)
        return probabilities, feature_sums / probabilities[:, None]

    def _to_tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.embeddings.device)


def _smooth_counts(counts: Array) -> Array:
    """Divide the mass of the tokens seen once among the unseen ones (Good-Turing), at most 0.5 for each."""
    is_unseen = counts == 0
    singleton_count = max(int(np.sum(counts == 1)), 1)
    return np.where(is_unseen, min(singleton_count / max(int(is_unseen.sum()), 1), 0.5), counts)


def calibrate_pooling_weight(context: AdaptationContext) -> None:
    """Shift the student's lexicon tokens in place, until words weigh as much as in the teacher.

    A rare word's many pieces gave it a large weight in mean pooling. Its fewer new tokens have a fifth less,
    and least squares does not correct that, since it shrinks what it cannot fit. Retrieval depends on rare
    words, so all tokens of the lexicon are moved together in the direction that increases their weight most.
    """
    teacher, student = context.teacher, context.student
    lexicon_ids = context.new_tokens.lexicon_ids
    words = filter_words_by_tokens(student.vocabulary, lexicon_ids, load_real_words())
    if not words:
        return
    rng = context.create_rng("emphasis")
    windows = generate_ordinary_windows(teacher.vocabulary, _POOLING_SENTENCE_COUNT, rng)
    sentences = [window.to_text() for window in windows]
    texts = []
    for sentence in sentences:
        word, sentence_words = rng.choice(words), sentence.split()
        sentence_words.insert(rng.randint(0, len(sentence_words)), word)
        texts.append(" ".join(sentence_words))

    teacher_distance = _compute_mean_distance(encode_texts(teacher, texts), encode_texts(teacher, sentences))
    target = _POOLING_TARGET_FACTOR * teacher_distance
    sentence_vectors = encode_texts(student, sentences)
    tokenized_texts = TokenizedTexts(student, texts)
    rows = [row for row, token_id in enumerate(context.new_tokens.ids) if token_id in lexicon_ids]
    with make_embeddings_trainable(student, context.new_tokens.ids) as embeddings:
        max_length = _MAX_POOLING_STEP * embeddings.detach()[rows].norm(dim=1).mean()
        for _ in range(_NEWTON_STEPS):
            distance = _compute_mean_distance(tokenized_texts.encode(range(len(texts))), sentence_vectors)
            gradient = torch.autograd.grad(distance, embeddings)[0][rows].sum(0)
            with torch.no_grad():
                gradient_norm = gradient.norm().clamp(min=1e-12)
                step_length = ((target - distance) / gradient_norm).clamp(-max_length, max_length)
                embeddings[rows] += step_length * gradient / gradient_norm


def _compute_mean_distance(first: Tensor, second: Tensor) -> Tensor:
    distance: Tensor = (first - second).norm(dim=1).mean()
    return distance
