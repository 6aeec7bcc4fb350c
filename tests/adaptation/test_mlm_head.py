import pytest
import torch

from vocabkit.adaptation.calibration import OLD_TOKEN, MaskedSample, fit_mlm_head
from vocabkit.models.encoder import load_encoder
from vocabkit.models.masking import MaskedSequence, compute_masked_features
from vocabkit.tokenization.editing import add_pieces, find_new_ids

PIECES = ["treatment", "##itis", "of the", "zzyzx"]


def load_extended_encoder(model):
    encoder = load_encoder(model)
    old = encoder.vocabulary
    new = add_pieces(old, PIECES)
    new_ids = find_new_ids(new, old)
    encoder.replace_vocabulary(new, [[] if i in new_ids else [i] for i in range(len(new))])
    return encoder, new_ids


def compute_probability_ratio(encoder, new_ids, sentences):
    """Return the new tokens' total probability over their frequency, with every seventh token masked."""
    mask, encoded = encoder.vocabulary.get_special_id("mask"), encoder.vocabulary.encode(sentences)
    sequences = [
        MaskedSequence(
            [mask if index % 7 == 3 else i for index, i in enumerate(ids[:60])],
            list(range(3, len(ids[:60]), 7)),
        )
        for ids in encoded[::3]
    ]
    probabilities = encoder.masked_lm_head.compute_logits(
        compute_masked_features(encoder, sequences, "")
    ).softmax(1)
    frequency = sum(i in new_ids for ids in encoded for i in ids) / sum(map(len, encoded))
    return probabilities[:, new_ids].sum(1).mean().item() / frequency


def test_fit_changes_only_new_biases_to_match_frequency(toy_model, family, toy_sentences):
    encoder, new_ids = load_extended_encoder(toy_model(family))
    embeddings, biases = encoder.embeddings.clone(), encoder.output_bias.clone()
    encoder.output_bias[new_ids] = -20
    assert fit_mlm_head(encoder, toy_sentences, new_ids, window_count=30, seed=0)
    assert 0.6 < compute_probability_ratio(encoder, new_ids, toy_sentences) < 1.6
    assert torch.equal(encoder.embeddings, embeddings)
    assert (encoder.output_bias != biases).nonzero().flatten().tolist() == new_ids


@pytest.mark.parametrize("tied", [True, False])
def test_fit_moves_only_seen_output_embeddings_within_bound(toy_model, toy_sentences, tied):
    encoder, new_ids = load_extended_encoder(toy_model("bert", tie_word_embeddings=tied))
    inputs, outputs = encoder.embeddings.clone(), encoder.output_embeddings.clone()
    fit_mlm_head(encoder, toy_sentences, new_ids, window_count=30, seed=0, sensitivity=torch.eye(32))
    distances = (encoder.output_embeddings - outputs).norm(dim=1)
    assert distances.nonzero().flatten().tolist() == [encoder.vocabulary.ids[token] for token in PIECES[:3]]
    assert distances.max() < 0.25 * outputs.norm(dim=1).mean()
    assert torch.equal(encoder.embeddings, inputs) != tied


def test_fit_returns_false_without_head_bias_or_text(toy_model, toy_sentences):
    for model, text in [
        (toy_model("bert", "encoder"), toy_sentences),
        (toy_model("modernbert", decoder_bias=False), toy_sentences),
        (toy_model(), []),
    ]:
        encoder, new_ids = load_extended_encoder(model)
        assert not fit_mlm_head(encoder, text, new_ids, window_count=30, seed=0)


def test_sample_respects_max_tokens_and_masks_targets(toy_model, toy_sentences):
    encoder, new_ids = load_extended_encoder(toy_model())
    text = [*toy_sentences, f"{'q' * 90}itis and {'x' * 5000} of the {'q' * 40}itis"]
    sample = MaskedSample(encoder.vocabulary, text, new_ids, 10_000, 10, seed=0)
    mask = encoder.vocabulary.get_special_id("mask")
    assert all(
        len(ids) <= 10 and all(ids[index] == mask for index in target_positions)
        for ids, target_positions in sample.sequences
    )
    assert [sample.labels.count(rank) for rank in range(4)] == sample.counts.tolist()
    assert (
        sum(len(sequence.target_positions) for sequence in sample.sequences)
        == len(sample.labels)
        > sample.labels.count(OLD_TOKEN)
        > 0
    )


@pytest.mark.slow
def test_limited_sample_is_unbiased(toy_model, toy_sentences):
    encoder, new_ids = load_extended_encoder(toy_model())
    samples = [
        MaskedSample(encoder.vocabulary, toy_sentences, new_ids, 30, 60, n, max_windows=10) for n in range(40)
    ]
    assert sum(sample.sample_counts.sum() for sample in samples) / 40 == pytest.approx(10, rel=0.15)
    represented = sum(sample.sample_counts @ sample.sample_weights for sample in samples) / 40
    assert represented == pytest.approx(samples[0].counts.sum(), rel=0.15)
