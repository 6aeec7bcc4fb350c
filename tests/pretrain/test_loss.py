"""The optimized loss and its gradients equal the stock model's."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForMaskedLM, BertConfig, BertForPreTraining

from vocabkit.models.device import DeviceConfig
from vocabkit.models.layers import QuickDropout
from vocabkit.pretrain.engine import compute_gradient_norm
from vocabkit.pretrain.loss import CandidateSampler, PretrainingLoss

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ROWS, LENGTH, TOKENS = 4, 24, 101
CPU = DeviceConfig(torch.device("cpu"), "fp32")


def create_model_and_batch(layers=3, dropout=0.0, device="cpu"):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=TOKENS,
        hidden_size=64,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=96,
        initializer_range=0.1,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    model = BertForPreTraining(config)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.1)
    labels = torch.randint(TOKENS, (ROWS, 5))
    labels[0, 2:] = -100
    batch = (
        torch.randint(TOKENS, (ROWS, LENGTH)),
        torch.randint(2, (ROWS, LENGTH)),
        torch.rand(ROWS, LENGTH).argsort()[:, :5],
        labels,
        torch.randint(2, (ROWS,)),
    )
    return model.to(device), [tensor.to(device) for tensor in batch]


def compute_stock_loss(model, input_ids, types, positions, labels, next_sentence):
    labels = torch.full_like(input_ids, -100).scatter(1, positions, labels)
    return model(input_ids, token_type_ids=types, labels=labels, next_sentence_label=next_sentence).loss


def flatten_gradients(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def assert_matches_stock(model, batch, tolerance, compiler=None, *, fused, precision="fp32"):
    stock = deepcopy(model)
    expected = compute_stock_loss(stock, *batch)
    expected.backward()
    loss_module = PretrainingLoss(
        model, DeviceConfig(batch[0].device, precision), next_sentence=True, fused=fused
    )
    if compiler:
        loss_module.compile(backend=compiler, fullgraph=True, dynamic=False)
    sums = loss_module(*batch)
    loss = sums[0] / (batch[3] != -100).sum() + sums[1] / ROWS
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance)
    assert (flatten_gradients(model) - flatten_gradients(stock)).norm() < tolerance * flatten_gradients(
        stock
    ).norm()
    return stock


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("fused", [False, True])
def test_loss_and_gradients_match_transformers(layers, fused):
    model, batch = create_model_and_batch(layers)
    stock = assert_matches_stock(model, batch, 1e-5, fused=fused)
    for parameter, stock_parameter in zip(model.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(parameter.grad, stock_parameter.grad, atol=1e-5, rtol=1e-4)


def test_dropout_path_matches_transformers():
    assert_matches_stock(*create_model_and_batch(dropout=1e-12), 1e-5, fused=False)


@pytest.mark.slow
def test_fused_bf16_path_compiles_into_one_graph():
    assert_matches_stock(*create_model_and_batch(layers=2), 3e-2, "aot_eager", fused=True, precision="bf16")


@needs_gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 3e-2)])
@pytest.mark.slow
def test_gpu_loss_matches_transformers(precision, tolerance):
    assert_matches_stock(
        *create_model_and_batch(device="cuda"), tolerance, "inductor", fused=True, precision=precision
    )


def test_new_embeddings_receive_table_gradient():
    model, batch = create_model_and_batch()
    merged, ids = deepcopy(model), [3, 50, 100]
    PretrainingLoss(merged, CPU, next_sentence=True, fused=False)(*batch).sum().backward()
    separate = PretrainingLoss(model, CPU, next_sentence=True, fused=False, new_token_ids=ids)
    separate(*batch).sum().backward()
    torch.testing.assert_close(separate.new_rows.weight.grad, merged.get_input_embeddings().weight.grad[ids])
    assert not model.get_input_embeddings().weight.grad[ids].any()


@pytest.mark.slow
def test_family_loss_and_gradients_match_transformers(toy_model, family):
    narrow_window = {"local_attention": 8} if family == "modernbert" else {}
    model = AutoModelForMaskedLM.from_pretrained(toy_model(family), **narrow_window).eval()
    if family == "bert":
        model = BertForPreTraining.from_pretrained(toy_model(family, "pretraining")).eval()
    stock, (ids, _, positions, labels, next_sentence_label) = deepcopy(model), create_model_and_batch(1)[1]
    ids = ids.clamp_min(5)  # a padding token would move RoBERTa's positions, and examples have none
    logits = stock(ids)[0].gather(1, positions[..., None].expand(-1, -1, model.config.vocab_size))
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
    loss_module = PretrainingLoss(model, CPU, next_sentence=False, fused=False)
    loss = loss_module(ids, torch.zeros_like(ids), positions, labels, next_sentence_label)[0]
    (loss + expected).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    for parameter, stock_parameter in zip(model.parameters(), stock.parameters(), strict=True):
        assert (parameter.grad is not None) == parameter.requires_grad
        torch.testing.assert_close(parameter.grad, stock_parameter.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_dropout_does_not_trigger_recompilation():
    model, batch = create_model_and_batch(layers=1, dropout=0.1)
    loss_module, graphs = PretrainingLoss(model, CPU, next_sentence=True, fused=True), []
    loss_module.compile(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=False)
    assert len({loss_module(*batch)[0].item() for _ in range(3)}) == 3
    assert len(graphs) == 1


def test_sampled_softmax_approximates_full_softmax():
    model, batch = create_model_and_batch(layers=1)
    loss_module = PretrainingLoss(model, CPU, next_sentence=False, fused=False)

    def compute_loss_and_gradient(samples):
        model.zero_grad()
        loss = sum(loss_module(*batch, *map(torch.from_numpy, sample))[0] for sample in samples) / len(
            samples
        )
        loss.backward()
        return loss.item(), model.get_input_embeddings().weight.grad[1:]  # [PAD]'s embedding gets no gradient

    loss, gradient = compute_loss_and_gradient([()])
    for size, steps, tolerance in (TOKENS, 1, 1e-5), (TOKENS // 2, 40, 0.05):
        sampler = CandidateSampler(1 / np.arange(1, TOKENS + 1), size, seed=0)
        estimate, estimated_gradient = compute_loss_and_gradient(
            [sampler.sample_candidates(step) for step in range(steps)]
        )
        assert estimate == pytest.approx(loss, rel=tolerance / 5)
        assert (estimated_gradient - gradient).norm() < tolerance * gradient.norm()


@given(st.lists(st.floats(1e-9, 1), min_size=3, max_size=40), st.integers(2, 39), st.integers(0, 99))
def test_candidates_are_distinct_and_include_certain_tokens(frequencies, size, step):
    size = min(size, len(frequencies) - 1)
    sampler = CandidateSampler(np.array(frequencies), size, seed=1)
    candidates = set(sampler.sample_candidates(step)[0])
    assert sampler.inclusion.sum() == pytest.approx(size)
    assert len(candidates) == size
    assert candidates >= set(np.flatnonzero(sampler.inclusion == 1))


def test_quick_dropout_is_unbiased_and_seeded():
    dropout, ones = QuickDropout(0.1), torch.ones(999, 1001)
    torch.manual_seed(1)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=2e-3)
    assert first.mean() == pytest.approx(1, abs=2e-3)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=1e-3)
    torch.manual_seed(1)
    assert torch.equal(dropout(ones), first)
    assert torch.equal(dropout.eval()(ones), ones)


def test_gradient_norm_is_exact_for_embedding_table():
    torch.manual_seed(0)
    gradients = [torch.randn(32_000, 128) * torch.randn(32_000, 1).mul(2).exp(), torch.randn(128)]
    exact = torch.cat([gradient.flatten() for gradient in gradients]).double().norm()
    assert compute_gradient_norm(gradients).item() == pytest.approx(exact.item(), rel=1e-6)
