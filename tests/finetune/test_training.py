import json
import random
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.defaults import resolve_settings
from vocabkit.finetune.model import training
from vocabkit.finetune.model.networks import (
    CompAggr,
    EncoderWithHead,
    collate_sequences,
    compute_bert_hidden_states,
)
from vocabkit.finetune.model.tokenization import EncodedExample
from vocabkit.finetune.tasks import TASKS
from vocabkit.models.device import seed_torch

QUICK = {"epochs": 2, "learning_rate": 1e-2}


@pytest.fixture(scope="module")
def pairs(mednli):
    return TASKS["nli"].read_examples(Source(mednli / "mli_train_v1.jsonl"), FinetuneSettings())


def build_network(model, labels=TASKS["nli"].labels.names, **changes):
    with seed_torch(0):
        return EncoderWithHead(
            TASKS["nli"], model, resolve_settings(FinetuneSettings(**changes), TASKS["nli"], model), labels
        )


def load_weights(run):
    return load_file(run / "model" / "model.safetensors")


@pytest.mark.parametrize("is_training", [False, True])
def test_cpu_forward_matches_transformers_logits_and_gradients(toy_bert, pairs, is_training):
    network = build_network(toy_bert, dropout=0.0).train(is_training)
    rows = network.encode_examples(pairs[:9])[0]
    batch = collate_sequences(network.encoder, [row.sequences[0] for row in rows])
    ours, stock = network(rows), network.model(**batch).logits
    torch.testing.assert_close(ours, stock)
    gradients = [torch.autograd.grad(logits.square().sum(), network.parameters()) for logits in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    every_token = compute_bert_hidden_states(network.model.bert, batch, first_token_only=False)
    reference = network.model.bert(**batch)
    real = batch["attention_mask"].bool()
    torch.testing.assert_close(every_token[real], reference.last_hidden_state[real])


def test_padding_is_masked_under_dropout(toy_bert, pairs):
    network = build_network(toy_bert, dropout=1e-9).train()
    rows = network.encode_examples(pairs[:9])[0]
    batch = collate_sequences(network.encoder, [row.sequences[0] for row in rows])
    assert not batch["attention_mask"].all()
    torch.testing.assert_close(network(rows), network.eval().model(**batch).logits)


def test_embedding_subset_matches_training_full_table(toy_bert, pairs, tmp_path, monkeypatch):
    def train_embeddings():
        network = build_network(toy_bert, weight_decay=0.5, layer_decay=0.7, **QUICK)
        with seed_torch(0):
            training.train_network(network, network.encode_examples(pairs)[0], [], tmp_path, "training")
        return network.model.get_input_embeddings().weight

    subset_weights = train_embeddings()
    monkeypatch.setattr(training, "EmbeddingSubset", lambda *_: None)
    torch.testing.assert_close(subset_weights, train_embeddings(), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(
        subset_weights[-1], build_network(toy_bert).model.get_input_embeddings().weight[-1], atol=1e-3
    )


def test_layer_decay_scales_learning_rates(toy_bert, pairs, tmp_path):
    network = build_network(
        toy_bert, layer_decay=0.5, head_rate_factor=4, learning_rate=1e-3, weight_decay=0.0, epochs=1
    )
    before = {name: weight.detach().clone() for name, weight in network.model.named_parameters()}
    training.train_network(network, network.encode_examples(pairs[:9])[0], [], tmp_path, "")
    # Adam's first step moves a weight by the learning rate.
    moved = {name: (w - before[name]).abs().max().item() for name, w in network.model.named_parameters()}
    layers = (f"bert.encoder.layer.{n}.output.dense" for n in (0, 1))
    names = ["bert.embeddings.word_embeddings", *layers, "bert.pooler.dense", "classifier"]
    assert [moved[f"{name}.weight"] for name in names] == pytest.approx(
        [2.5e-4, 5e-4, 1e-3, 1e-3, 4e-3], 0.01
    )


@pytest.mark.parametrize(
    ("width", "depth", "rate", "decay"),
    [(128, 2, 5e-4, 1), (384, 6, 3e-4, 0.8), (768, 12, 7.5e-5, 0.8), (1024, 24, 4.22e-5, 0.89)],
)
def test_default_rates_follow_model_dimensions(tmp_path, width, depth, rate, decay):
    config = {"model_type": "bert", "hidden_size": width, "num_hidden_layers": depth}
    (tmp_path / "config.json").write_text(json.dumps(config))
    scaled, published = (
        resolve_settings(FinetuneSettings(), task, tmp_path) for task in (TASKS["ner"], TASKS["nli"])
    )
    assert (scaled.learning_rate, scaled.layer_decay) == (rate, decay)
    assert (published.learning_rate, published.layer_decay) == (5e-5, 1)


def test_batches_cover_each_example_once_with_little_padding():
    rows = [EncodedExample(random.Random(n).randrange(5, 100), (), (n,)) for n in range(1000)]
    batches = list(training.iter_batches(rows, batch_size=16, epochs=1, seed=42))
    assert sorted(row for batch in batches for row in batch) == sorted(rows)
    padded = sum(len(batch) * max(row.length for row in batch) for batch in batches)
    assert padded < 1.05 * sum(row.length for row in rows)


@pytest.mark.parametrize("architecture", ["encoder", "compaggr"])
@pytest.mark.slow
def test_interrupted_run_resumes_to_same_weights(toy_bert, mednli, tmp_path, monkeypatch, architecture):
    settings = FinetuneSettings(architecture=architecture, checkpoint_seconds=0, early_stopping=True, **QUICK)
    whole = finetune("nli", mednli, tmp_path / "whole", settings, model=toy_bert)
    record, steps = training.History.record_train_loss, []

    def interrupt_once(state, *rest):
        steps.append(state.step)
        if len(steps) == 5:
            raise KeyboardInterrupt
        record(state, *rest)

    monkeypatch.setattr(training.History, "record_train_loss", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        finetune("nli", mednli, tmp_path / "truncated", settings, model=toy_bert)
    assert not (tmp_path / "truncated/manifest.json").exists()
    assert finetune("nli", mednli, tmp_path / "truncated", settings, model=toy_bert) == whole
    assert steps[:6] == [0, 1, 2, 3, 4, 4]
    torch.testing.assert_close(
        load_weights(tmp_path / "truncated"), load_weights(tmp_path / "whole"), atol=0, rtol=0
    )
    assert not (tmp_path / "truncated/scratch").exists()


def test_corrupt_checkpoint_is_reported_and_ignored(toy_bert, pairs, tmp_path, capsys):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04")
    network = build_network(toy_bert, epochs=1)
    assert (
        training.train_network(network, network.encode_examples(pairs)[0], [], tmp_path, "training")["steps"]
        == 6
    )
    assert "checkpoint.pt" in capsys.readouterr().err


def test_early_stopping_restores_best_weights(toy_bert, pairs, tmp_path):
    network = build_network(toy_bert, early_stopping=True, epochs=20, batch_size=10, learning_rate=1e-2)
    rows = network.encode_examples(pairs)[0]
    contrary = [row._replace(targets=((row.targets[0] + 1) % 3,)) for row in rows]
    with seed_torch(0):
        metrics = training.train_network(network, rows, contrary, tmp_path, "training")
    losses = metrics["dev_losses"]
    assert metrics["steps"] == 2 * len(losses) < metrics["planned_steps"]  # five times in ten steps
    assert (min(losses), metrics["kept_step"]) == (losses[-5], metrics["steps"] - 8)
    kept = network.compute_loss(network.predict_logits(contrary), contrary)
    assert kept.item() == pytest.approx(min(losses))


def test_head_rows_are_copied_by_label_name(toy_bert, tmp_path):
    before = build_network(toy_bert, labels=("CONTRADICTION", "Neutral", "supports"))
    before.save(tmp_path)
    old = before.model.classifier.weight
    assert torch.equal(build_network(tmp_path).model.classifier.weight, old.flip(0))
    assert torch.equal(
        build_network(tmp_path, labels=TASKS["rqe"].labels.names).model.classifier.weight[1], old[2]
    )


@pytest.mark.slow
def test_shared_chain_prefix_is_trained_once(toy_bert, mednli, tmp_path, make_records, save_jsonl):
    first = save_jsonl(
        tmp_path / "first.jsonl", make_records(20, start=44)
    )  # four of its premises are in test
    (tmp_path / "second.tsv").write_text("chq\tfaq\tlabel\nw1\tyes\ttrue\nw2\tnever\tfalse\n")

    def run(name, *chain, **changes):
        settings = FinetuneSettings(chain=chain, **{**QUICK, **changes})
        return finetune("nli", mednli, tmp_path / name, settings, model=toy_bert).training["chain"]

    [link] = run("short", str(first))
    assert (link["reused"], link["examples"], link["left_out"]) == (False, 48, 12)
    assert [link["reused"] for link in run("long", str(first), f"rqe:{tmp_path}/second.tsv")] == [True, False]
    assert run("repeated", str(first))[0]["reused"]
    torch.testing.assert_close(
        load_weights(tmp_path / "repeated"), load_weights(tmp_path / "short"), atol=0, rtol=0
    )
    assert not torch.equal(
        *(load_weights(tmp_path / name)["classifier.weight"] for name in ("short", "long"))
    )
    assert not run("other", str(first), seed=1)[0]["reused"]
    with pytest.raises(VocabkitError, match=r"mli_test_v1\.jsonl"):
        run("leak", str(mednli / "mli_test_v1.jsonl"))


def test_compaggr_has_published_shape_and_ignores_padding(toy_bert, pairs):
    settings = resolve_settings(FinetuneSettings(architecture="compaggr"), TASKS["nli"], toy_bert)
    assert (settings.clip_norm, settings.dropout, settings.weight_decay) == (5, 0.7, 0)
    network = CompAggr(TASKS["nli"], toy_bert, settings, TASKS["nli"].labels.names).eval()
    shapes = [tuple(layer.weight.shape) for layer in network.head.convolutions]
    assert shapes == [(100, 100, width) for width in range(1, 6)]
    assert not any(weight.requires_grad for weight in network.model.parameters())
    rows = network.encode_examples(pairs[:9])[0]
    torch.testing.assert_close(network(rows), torch.cat([network([row]) for row in rows]))


@pytest.mark.slow
def test_changed_tokenizer_or_stage_model_is_not_reused(toy_bert, mednli, tmp_path, make_records, save_jsonl):
    model = shutil.copytree(toy_bert, tmp_path / "start")
    chain = [str(save_jsonl(tmp_path / f"{start}.jsonl", make_records(4, start))) for start in (50, 60)]

    def run(name):
        settings = FinetuneSettings(chain=tuple(chain), epochs=1, max_train=3, max_eval=3)
        return finetune("nli", mednli, tmp_path / name, settings, model=model).training["chain"]

    shutil.copy(model / "model.safetensors", Path(run("a")[0]["folder"], "model"))
    assert [stage["reused"] for stage in run("b")] == [True, False]
    (model / "added_tokens.json").write_text("{}")
    assert not run("c")[0]["reused"]
    with pytest.raises(VocabkitError, match="tokenizer"):
        run("a")
