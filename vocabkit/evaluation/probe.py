"""Compute the code length of the same masked words under each model, and compare each with the first.

The bits are those of a decodable code. A sentence's masked words are encoded together: first the token count
of each, then every first token, then every second token given the first ones, and so on.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from vocabkit.corpus import CorpusInput, open_corpus
from vocabkit.errors import VocabkitError
from vocabkit.evaluation.probe_sample import ProbeSample, Tokenization
from vocabkit.evaluation.results import Estimate, ModelProbe, ProbeResult
from vocabkit.evaluation.settings import ProbeSettings
from vocabkit.intervals import compute_ratio_interval
from vocabkit.io.manifests import find_manifest
from vocabkit.io.paths import as_list, as_path
from vocabkit.io.text import StrPath
from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import Encoder, load_encoder
from vocabkit.models.masking import LOGITS_CHUNK_SIZE, Array, MaskedSequence, compute_masked_features
from vocabkit.models.resizing import NEW_TOKEN, map_token_ids
from vocabkit.progress import log_message
from vocabkit.tokenization.vocabulary import Vocabulary


@dataclass(frozen=True)
class _MaskedPredictions:
    """A model's distribution at each masked token, in text order, stored as the factors of its logits."""

    word_indices: Array  # the masked word of each token
    target_ids: Array
    features: Tensor
    embeddings: Tensor
    biases: Tensor

    def iter_log_probabilities(
        self, token_ids: Array | slice = slice(None), rows: Array | slice = slice(None)
    ) -> Iterator[Tensor]:
        """Yield, in chunks, the distributions at `rows`, normalized over `token_ids`."""
        embeddings, biases = self.embeddings[token_ids], self.biases[token_ids]
        for features in self.features[rows].split(LOGITS_CHUNK_SIZE):
            yield torch.addmm(biases, features, embeddings.T).log_softmax(1)


@dataclass(frozen=True)
class _ModelOutput:
    """One model's output on the sample."""

    name: str
    tokenization: Tokenization
    reference_ids: Array  # the first model's id for each token, or `NEW_TOKEN`
    predictions: _MaskedPredictions
    length_bits: Array  # for each masked word
    word_bits: Array  # for each masked word, including `length_bits`
    new_token_probabilities: Array  # at each masked token


@torch.no_grad()
def probe_models(
    models: Sequence[StrPath], sources: CorpusInput, settings: ProbeSettings, encoding: str | None
) -> ProbeResult:
    """Run `probe` with validated arguments."""
    vocabularies, max_lengths = zip(*map(_inspect_model, models), strict=True)
    if len({vocabulary.cased for vocabulary in vocabularies}) > 1:
        log_message(
            "cased models also predict case and accents, so they are not comparable with uncased ones"
        )
    if len({vocabulary.family.marks_spaces for vocabulary in vocabularies}) > 1:
        log_message("BPE and SentencePiece models also predict spaces, which WordPiece models do not")
    with open_corpus(sources, encoding=encoding) as corpus:
        is_training_corpus = any(corpus.fingerprint in _get_corpus_fingerprints(model) for model in models)
        if settings.part == "auto" and is_training_corpus and corpus.document_count("validation"):
            # Even a small validation part is better than training data, which would bias the result.
            settings = replace(settings, part="validation")
        sample = ProbeSample(corpus, vocabularies, min(max_lengths) - 2, settings)

    reference = _run_model(models[0], sample.tokenizations[0], sample, vocabularies[0])
    reports = [_summarize_output(reference, sample)]
    for model, tokenization in zip(models[1:], sample.tokenizations[1:], strict=True):
        output = _run_model(model, tokenization, sample, vocabularies[0])
        reports.append(_compare_outputs(output, reference, sample))
    return ProbeResult(
        part=sample.part,
        documents=int(sample.document_indices.max()) + 1,
        words=len(sample.positions),
        characters=int(sample.character_counts.sum()),
        unknown_words=sample.unknown_word_count,
        models=tuple(reports),
    )


def compute_length_bits(tokenization: Tokenization, sample: ProbeSample) -> Array:
    """Return the code length of each masked word's token count, which the masks reveal to the model.

    The code is fitted to the sample's unmasked words, and reserves one count for lengths that they lack.
    """
    lengths = np.array([len(ids) for ids in sample.get_masked_words(tokenization)])
    unmasked_counts = Counter(map(len, chain.from_iterable(tokenization))) - Counter(lengths.tolist())
    counts = np.array([unmasked_counts[length] for length in lengths.tolist()])
    return np.asarray(-np.log2((counts + 1 / (lengths * (lengths + 1))) / (unmasked_counts.total() + 1)))


def _get_corpus_fingerprints(model: StrPath) -> list[StrPath]:
    """Return the fingerprints of the corpora that `adapt` or `pretrain` trained `model` on."""
    manifest = find_manifest(as_path(model))
    return as_list(manifest.inputs.get("corpus") or ()) if manifest else []


def _inspect_model(model: StrPath) -> tuple[Vocabulary, int]:
    """Validate `model` before any is run. Its weights are released, so that only one model is in memory."""
    encoder = load_encoder(model)
    if not encoder.has_masked_lm:
        raise VocabkitError(
            f"{model}: has no trained masked-LM head, so it cannot predict words; "
            "`vocabkit evaluate` compares encoders without one"
        )
    return encoder.vocabulary, encoder.max_length


def _run_model(
    model: StrPath, tokenization: Tokenization, sample: ProbeSample, reference_vocabulary: Vocabulary
) -> _ModelOutput:
    device_config = create_device_config("fp32")
    with device_config.configure_runtime("lower --set words, or set VOCABKIT_DEVICE=cpu"):
        encoder = load_encoder(model).to(device_config.device)
        predictions = _predict_masked_tokens(encoder, tokenization, sample)
        reference_ids = np.array(map_token_ids(reference_vocabulary, encoder.vocabulary))
        token_bits, new_probabilities = _score_tokens(predictions, np.flatnonzero(reference_ids == NEW_TOKEN))
    if not np.isfinite(token_bits).all():
        raise VocabkitError(f"{model}: its predictions are not finite; its weights are corrupt")
    length_bits = compute_length_bits(tokenization, sample)
    word_bits = np.bincount(predictions.word_indices, token_bits) + length_bits
    return _ModelOutput(
        str(model), tokenization, reference_ids, predictions, length_bits, word_bits, new_probabilities
    )


def _predict_masked_tokens(
    encoder: Encoder, tokenization: Tokenization, sample: ProbeSample
) -> _MaskedPredictions:
    """Run each sentence once for each token of its longest masked word."""
    masked_words = sample.get_masked_words(tokenization)
    mask_id = encoder.vocabulary.get_special_id("mask")
    row_offsets = [0, *accumulate(map(len, masked_words))]
    sequences, rows = [], []
    for sentence, group in groupby(range(len(masked_words)), lambda index: sample.positions[index][0]):
        words, word_indices = tokenization[sentence], list(group)
        token_offsets = [0, *accumulate(map(len, words))]
        for step in range(max(len(masked_words[index]) for index in word_indices)):
            sequence = MaskedSequence(list(chain.from_iterable(words)), [])
            for index in word_indices:
                masked_count = len(masked_words[index]) - step
                if masked_count > 0:
                    position = token_offsets[sample.positions[index][1]] + step
                    sequence.ids[position : position + masked_count] = [mask_id] * masked_count
                    sequence.target_positions.append(position)
                    rows.append(row_offsets[index] + step)
            sequences.append(sequence)
    features = compute_masked_features(encoder, sequences, f"probing {encoder.name}")
    embeddings, biases = encoder.output_embeddings[: len(encoder.vocabulary)], encoder.output_bias
    return _MaskedPredictions(
        word_indices=np.repeat(np.arange(len(masked_words)), np.diff(row_offsets)),
        target_ids=np.array(list(chain.from_iterable(masked_words))),
        features=features[torch.from_numpy(np.argsort(rows))],
        embeddings=embeddings,
        biases=embeddings.new_zeros(len(embeddings)) if biases is None else biases[: len(embeddings)],
    )


def _score_tokens(predictions: _MaskedPredictions, new_ids: Array) -> tuple[Array, Array]:
    """Return the bits of each masked token, and the total probability of `new_ids` at its position."""
    targets = torch.from_numpy(predictions.target_ids).to(predictions.features.device)
    chunks = zip(predictions.iter_log_probabilities(), targets.split(LOGITS_CHUNK_SIZE), strict=True)
    # Lists of floats: small tensors that outlive large temporaries fragment the heap by gigabytes.
    bits, new_probabilities = [], []
    for log_probabilities, target_ids in chunks:
        bits += (log_probabilities.gather(1, target_ids[:, None])[:, 0] / -math.log(2)).tolist()
        new_probabilities += log_probabilities[:, new_ids].exp().sum(1).tolist()
    return np.array(bits), np.array(new_probabilities)


def _summarize_output(output: _ModelOutput, sample: ProbeSample) -> ModelProbe:
    document_bits = np.bincount(sample.document_indices, output.word_bits)
    document_lengths = np.bincount(sample.document_indices, sample.character_counts).astype(int)
    return ModelProbe(
        model=output.name,
        bits_per_character=_estimate_ratio(
            sample.document_indices, output.word_bits, sample.character_counts
        ),
        length_bits_per_character=float(output.length_bits.sum() / document_lengths.sum()),
        document_sums=tuple(zip(document_bits.tolist(), document_lengths.tolist(), strict=True)),
    )


def _compare_outputs(output: _ModelOutput, reference: _ModelOutput, sample: ProbeSample) -> ModelProbe:
    def estimate_per_character(bits: Array, word_mask: Array) -> Estimate | None:
        if not word_mask.any():
            return None
        documents, lengths = sample.document_indices[word_mask], sample.character_counts[word_mask]
        return _estimate_ratio(documents, bits[word_mask], lengths)

    def estimate_per_token(values: Array, word_indices: Array) -> Estimate:
        return _estimate_ratio(sample.document_indices[word_indices], values, np.ones(len(word_indices)))

    retokenized = _flag_retokenized_words(output, reference, sample)
    is_changed = retokenized[sample.mask]
    difference = output.word_bits - reference.word_bits
    report = replace(
        _summarize_output(output, sample),
        difference=_estimate_ratio(sample.document_indices, difference, sample.character_counts),
        changed_bits_per_character=estimate_per_character(output.word_bits, is_changed),
        changed_difference=estimate_per_character(difference, is_changed),
        unchanged_bits_per_character=estimate_per_character(output.word_bits, ~is_changed),
        unchanged_difference=estimate_per_character(difference, ~is_changed),
    )

    # Drift is measured in sentences whose retokenized words are all unmasked: a masked one would differ in
    # its number of masks, whatever its embedding.
    word_indices = output.predictions.word_indices
    is_drift_sentence = retokenized.any(axis=1) & ~(retokenized & sample.mask).any(axis=1)
    is_drift_word = is_drift_sentence[sample.sentence_indices]
    if is_drift_word.any():
        drift = _compute_divergence(reference, output, is_drift_word)
        report = replace(report, drift=estimate_per_token(drift, word_indices[is_drift_word[word_indices]]))
    is_new = output.reference_ids == NEW_TOKEN
    if is_new.any():
        report = replace(
            report,
            new_token_probability=estimate_per_token(output.new_token_probabilities, word_indices),
            new_token_share=estimate_per_token(is_new[output.predictions.target_ids], word_indices),
        )
    return report


def _flag_retokenized_words(output: _ModelOutput, reference: _ModelOutput, sample: ProbeSample) -> Array:
    """Return whether the two models tokenize each word differently, in the shape of `sample.mask`."""
    flags = np.zeros_like(sample.mask)
    reference_ids = output.reference_ids.tolist()
    for row, words, reference_words in zip(flags, output.tokenization, reference.tokenization, strict=True):
        for index, (ids, expected_ids) in enumerate(zip(words, reference_words, strict=True)):
            row[index] = tuple(reference_ids[token_id] for token_id in ids) != expected_ids
    return flags


def _compute_divergence(reference: _ModelOutput, output: _ModelOutput, word_mask: Array) -> Array:
    """Return KL(reference || output) in nats, over the shared tokens, at each token of the selected words.

    Both models must tokenize the words of `word_mask` identically.
    """

    def iter_distributions(predictions: _MaskedPredictions, token_ids: Array) -> Iterator[Tensor]:
        rows = np.flatnonzero(word_mask[predictions.word_indices])
        return predictions.iter_log_probabilities(token_ids, rows)

    shared_ids = np.flatnonzero(output.reference_ids >= 0)
    divergences = []
    for log_p, log_q in zip(
        iter_distributions(reference.predictions, output.reference_ids[shared_ids]),
        iter_distributions(output.predictions, shared_ids),
        strict=True,
    ):
        divergences += ((log_p - log_q) * log_p.exp()).sum(1).tolist()
    return np.array(divergences)


def _estimate_ratio(document_indices: Array, numerators: Array, denominators: Array) -> Estimate:
    sums = zip(
        np.bincount(document_indices, numerators), np.bincount(document_indices, denominators), strict=True
    )
    groups = [(float(numerator), float(denominator)) for numerator, denominator in sums if denominator]
    low, high = compute_ratio_interval(groups) or (None, None)
    return Estimate(float(numerators.sum() / denominators.sum()), low, high, len(document_indices))
