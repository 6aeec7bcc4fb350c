"""`pretrain` in one process: its outputs, settings and errors."""

import errno
import gzip
import json
import re
import shutil
import signal
import threading
from dataclasses import replace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter
from transformers import (
    AutoModelForPreTraining,
    AutoTokenizer,
    BertForMaskedLM,
    BertForPreTraining,
    BertModel,
)

from vocabkit import VocabkitError
from vocabkit.io.manifests import read_manifest
from vocabkit.pretrain import load_recipe, pretrain
from vocabkit.pretrain.data import tokens
from vocabkit.privacy.contamination import read_training_hashes, write_training_hashes
from vocabkit.settings import apply_overrides
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.training.trainer import Trainer

pytestmark = pytest.mark.slow

TABLE = "bert.embeddings.word_embeddings.weight"


def load_weights(directory):
    return BertForPreTraining.from_pretrained(directory).state_dict()


def write_vocabulary(vocabulary, directory):
    directory.mkdir()
    save_vocabulary(vocabulary, directory)
    return directory


def test_exported_models_are_stock_bert_with_card(toy, reference):
    result = toy.train(reference, dropout=0)
    assert list(result.kept) == [2, 8, 12]
    for directory in *result.kept.values(), result.final:
        model, loading = AutoModelForPreTraining.from_pretrained(directory, output_loading_info=True)
        assert type(model) is BertForPreTraining
        assert not loading["missing_keys"]
        assert not loading["unexpected_keys"]
        ids = AutoTokenizer.from_pretrained(directory)("Gastritis.", add_special_tokens=False).input_ids
        assert [ids] == toy.vocabulary.encode(["Gastritis."])
        card, inputs = (directory / "README.md").read_text(), read_manifest(directory, "model").inputs
        assert f"| `medical` | `{inputs['corpus'][0]}` |" in card
        assert json.loads(card.split("```")[1].removeprefix("json"))["learning_rate"] == 5e-3
    assert not torch.equal(load_weights(result.kept[8])[TABLE], load_weights(result.final)[TABLE])


def test_metrics_and_tensorboard_agree(toy, reference):
    rows = [row for row in toy.read_rows(reference) if "loss" in row]
    assert [(row["step"], row["seq_len"]) for row in rows] == [(n, 16 if n < 9 else 32) for n in range(1, 13)]
    assert all(row["tokens_per_second"] > 0 and "validation_loss" not in row for row in rows)
    assert rows[0]["seconds_left"] > rows[-1]["seconds_left"] == 0
    events = EventAccumulator(str(reference / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx([row["loss"] for row in rows])
    assert [event.step for event in events.Scalars("validation_loss")] == [0, 5, 8, 8, 10, 12]


def test_finished_run_is_returned_and_global_state_restored(toy, tmp_path):
    state, handler = torch.get_rng_state(), signal.getsignal(signal.SIGTERM)
    first = toy.train(tmp_path, steps=3)
    assert torch.equal(torch.get_rng_state(), state)
    assert signal.getsignal(signal.SIGTERM) == handler
    assert (first.tokens, first.kept[12].name) == (7 * (2 * 16 + 32), "step-000003")
    rows = toy.read_rows(tmp_path)
    assert toy.train(tmp_path, steps=3, checkpoint_every=7) == first
    assert toy.read_rows(tmp_path) == rows


def test_validation_loss_falls_in_both_phases(toy, tmp_path):
    # A low learning rate keeps the model from converging on the toy corpus in the first phase.
    toy.train(tmp_path, steps=45, learning_rate=1e-3, decay_to=1, validate_every=99, checkpoint_every=99)
    start, short, long_start, long = (
        row["validation_loss"] for row in toy.read_rows(tmp_path) if "loss" not in row
    )
    assert short < start - 0.1
    assert long < long_start - 0.03


def test_gradient_accumulation_does_not_affect_result(toy, reference, tmp_path):
    toy.train(tmp_path, dropout=0, micro_batch_tokens=9999)
    toy.assert_same_run(tmp_path, reference, tolerance=1e-5)


def test_bf16_approximates_fp32(toy, reference, tmp_path):
    assert toy.train(tmp_path, dropout=0, precision="bf16").plan.precision == "bf16"
    assert toy.read_losses(tmp_path) == pytest.approx(toy.read_losses(reference), abs=0.02)


def test_out_of_memory_error_suggests_micro_batch_tokens(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(VocabkitError, match=r"out of memory.*--set micro_batch_tokens=112,"):
        toy.train(tmp_path, micro_batch_tokens=9999)  # the largest micro-batch is still 7 * 32 tokens


def test_run_logs_device_and_preserves_compile_cache(toy, tmp_path, capsys):
    graphs = []
    double = torch.compile(lambda x: 2 * x, backend=lambda graph, _: graphs.append(graph) or graph)
    double(torch.ones(1))
    toy.train(tmp_path, steps=2)
    double(torch.ones(1))
    assert len(graphs) == 1
    assert re.search(r"running on the CPU .* in fp32", capsys.readouterr().err)


def test_weighted_mix_with_unigram_and_whole_word_masking(toy, tmp_path):
    unigram = replace(toy.vocabulary, segmenter="unigram", scores=(-1.0,) * len(toy.vocabulary))
    sources, vocab = [toy.corpus, toy.general], write_vocabulary(unigram, tmp_path / "vocab")
    result = toy.train(
        tmp_path / "run", corpus=sources, vocab=vocab, corpus_weights=[3, 1], whole_word_masking=True
    )
    assert [(corpus.name, corpus.share) for corpus in result.plan.corpora] == [
        ("medical", 0.75),
        ("general", 0.25),
    ]
    assert AutoTokenizer.from_pretrained(result.final).tokenize("gastritis") == ["▁gastr", "itis"]


def test_in_memory_texts_train_alone_and_mixed(toy, tmp_path):
    notes = [f"The {stem}itis. The {stem}osis." for stem in toy.medical_stems]
    listed = toy.train(tmp_path / "list", corpus=notes, steps=2)
    assert toy.train(tmp_path / "once", corpus=iter(notes), steps=2).loss == listed.loss
    mixed = toy.train(tmp_path / "mix", corpus=[notes, toy.general], corpus_weights=[1, 3], steps=2)
    assert [corpus.name for corpus in mixed.plan.corpora] == ["text in memory", "general"]
    with pytest.raises(VocabkitError, match="corpus"):
        toy.train(tmp_path / "list", corpus=notes[1:], steps=2)


def test_tensorboard_write_failure_raises_one_error(toy, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    thread_errors = []
    monkeypatch.setattr(threading, "excepthook", thread_errors.append)
    monkeypatch.setattr(RecordWriter, "write", raise_disk_full)
    with pytest.raises(VocabkitError, match="No space left"):
        toy.train(tmp_path, steps=2)
    assert not thread_errors


def test_corpus_shorter_than_seq_len_trains_without_validation(toy, tmp_path, capsys):
    (tmp_path / "note.txt").write_text("The gastritis. The nephrosis.\n")
    result = toy.train(tmp_path / "run", corpus=tmp_path / "note.txt", steps=2)
    assert result.loss > 0
    assert result.validation_loss is None
    assert "no validation loss" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [BertForMaskedLM, BertModel])
def test_missing_next_sentence_head_is_added(toy, reference, tmp_path, capsys, kind):
    kind.from_pretrained(reference / "final").save_pretrained(
        write_vocabulary(toy.vocabulary, tmp_path / "headless")
    )
    first, second = (toy.train(tmp_path / name, model=tmp_path / "headless", steps=2) for name in "ab")
    assert "next-sentence head" in capsys.readouterr().err
    torch.testing.assert_close(load_weights(first.final), load_weights(second.final), atol=0, rtol=0)


def test_disabled_next_sentence_head_is_unchanged(toy, reference, tmp_path):
    result = toy.train(tmp_path, model=reference / "final", next_sentence=False, steps=2)
    before, after = load_weights(reference / "final"), load_weights(result.final)
    assert {name.split(".")[1] for name in before if torch.equal(before[name], after[name])} == {
        "pooler",
        "seq_relationship",
    }
    assert all(row["loss"] == row["mlm_loss"] for row in toy.read_rows(tmp_path) if "loss" in row)


@pytest.fixture
def adapted(reference, tmp_path):
    directory = shutil.copytree(reference / "final", tmp_path / "adapted")
    (directory / "new_tokens.json").write_text('{"format_version": 1, "ids": [8, 9]}')
    return directory


def test_new_tokens_only_phase_freezes_other_weights(toy, run_ranks, adapted, tmp_path):
    overrides = {"phases.0.new_tokens_only": True, "dropout": 0}
    result = toy.train(tmp_path / "run", model=adapted, **overrides)
    before, after = load_weights(adapted), load_weights(result.kept[8])
    assert (before[TABLE] != after[TABLE]).any(dim=1).nonzero().flatten().tolist() == [8, 9]
    assert all(torch.equal(before[name], after[name]) for name in before if "encoder" in name)
    assert (after[TABLE] != load_weights(result.final)[TABLE]).any(dim=1).all()

    command = toy.build_arguments(tmp_path / "ranks", "--model", adapted, zero_stage=2, **overrides)
    run_ranks(command, 2, failure=("kill", 7))
    assert run_ranks(command, 2)[0] == [0, 0]
    toy.assert_same_run(tmp_path / "ranks", tmp_path / "run", tolerance=1e-5)


def compute_embedding_update(toy, model, output, **overrides):
    """Return the change of the embedding table in the first step."""
    result = toy.train(output, model=model, steps=2, **overrides)
    return load_weights(result.kept[2])[TABLE] - load_weights(model)[TABLE]


def test_new_token_lr_scale_multiplies_update(toy, adapted, tmp_path):
    expected = compute_embedding_update(toy, adapted, tmp_path / "unscaled")
    expected[[8, 9]] *= 10
    actual = compute_embedding_update(toy, adapted, tmp_path / "scaled", new_token_lr_scale=10)
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-4)


def test_stored_learning_rate_ratio_multiplies_update(toy, adapted, tmp_path):
    expected = compute_embedding_update(toy, adapted, tmp_path / "unscaled")
    expected[[8, 9]] *= 0.1
    (adapted / "new_tokens.json").write_text('{"format_version": 1, "ids": [8, 9], "rate_share": 0.1}')
    actual = compute_embedding_update(toy, adapted, tmp_path / "scaled")
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=1e-4)


def test_resume_rejects_changed_inputs_and_settings(toy, tmp_path, monkeypatch):
    corpus, output = shutil.copytree(toy.corpus, tmp_path / "corpus"), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "train_step", lambda *_: 1 / 0)
        toy.train(output, corpus=corpus)
    overrides = {
        "corpus .*general": {"corpus": toy.general},
        "vocabulary .*cased": {
            "vocab": write_vocabulary(replace(toy.vocabulary, cased=True), tmp_path / "cased")
        },
        "phases.1.seq_len.*32.*24": {"phases.1.seq_len": 24},
        "steps.*12.*20": {"steps": 20},
    }
    for message, change in overrides.items():
        with pytest.raises(VocabkitError, match=message):
            toy.train(output, **change)
    next(corpus.glob("*.txt.gz")).write_bytes(gzip.compress(b"The edited shard.\n\n"))
    with pytest.raises(VocabkitError, match="corpus_shards"):
        toy.train(output, corpus=corpus)


def test_pretrain_rejects_mismatched_vocabulary(toy, reference, tmp_path):
    other = write_vocabulary(
        replace(toy.vocabulary, tokens=(*toy.vocabulary.tokens[:-1], "##oma")), tmp_path / "other"
    )
    with pytest.raises(VocabkitError, match=r"'##oma'.*'##algia'.*vocabkit adapt"):
        toy.train(tmp_path / "run", model=reference / "final", vocab=other)
    swapped = shutil.copytree(reference / "final", tmp_path / "swapped")
    shutil.copytree(other, swapped, dirs_exist_ok=True)
    with pytest.raises(VocabkitError, match=r"swapped.*tokenizer files"):
        toy.train(tmp_path / "run", model=swapped)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"phases.1.seq_len": 64}, "seq_len 64.*32"),
        ({"size": "huge"}, "size.*huge"),
        ({"config.hiden_size": 8}, "hiden_size"),
        ({"config.num_attention_heads": 3}, "config.*16.*3"),
        ({"config.hidden_size": "wide"}, "hidden_size"),
        ({"corpus_weights": [1, 2]}, "corpus_weights"),
        ({"new_token_lr_scale": 5}, "new_token_lr_scale"),
    ],
)
def test_invalid_run_is_rejected_before_writing(toy, tmp_path, overrides, message):
    with pytest.raises(VocabkitError, match=message):
        toy.train(tmp_path / "run", **overrides)
    assert not (tmp_path / "run").exists()


def test_force_protects_input_model(toy, reference):
    with pytest.raises(VocabkitError, match="final"):
        pretrain(toy.create_recipe(), toy.corpus, reference, model=reference / "final", force=True)


def test_force_protects_input_recipe(toy, reference, tmp_path):
    output = shutil.copytree(reference, tmp_path / "run")
    with pytest.raises(VocabkitError, match=r"toy\.toml"):
        pretrain(shutil.copy(toy.recipe_file, output), toy.corpus, output, vocab=toy.vocab, force=True)


def test_force_protects_size_config(toy, reference, tmp_path):
    output = shutil.copytree(reference, tmp_path / "run")
    recipe = toy.create_recipe(size=str(output / "final" / "config.json"))
    with pytest.raises(VocabkitError, match=r"config\.json"):
        pretrain(recipe, toy.corpus, output, vocab=toy.vocab, force=True)


def test_encoding_decodes_recipe_and_corpus(toy, run_cli, tmp_path):
    recipe, corpus = tmp_path / "recipe.toml", tmp_path / "note.txt"
    recipe.write_text(toy.recipe_file.read_text(), encoding="cp500")
    corpus.write_text("The gastritis. The nephrosis.\n", encoding="cp500")
    command = ["pretrain", recipe, "--corpus", corpus, "--vocab", toy.vocab, "-o", tmp_path / "run"]
    plan = json.loads(run_cli(*command, "--encoding", "cp500", "--dry-run", "--json").stdout)["plan"]
    assert plan["corpora"][0]["tokens"] == 9  # two sentences of four tokens, and a separator


def test_finished_run_contains_no_tokens(reference):
    assert not list(reference.rglob("*.arrow"))


def test_training_hashes_are_inherited(toy, adapted, tmp_path):
    write_training_hashes(adapted, texts=["kidney stone"])
    assert read_training_hashes(toy.train(tmp_path / "run", model=adapted, steps=2).final).has_text(
        "Kidney stone"
    )


def test_size_accepts_config_file(toy, reference, tmp_path):
    result = toy.train(tmp_path, size=str(reference / "final" / "config.json"), config={}, steps=2)
    assert json.loads((result.final / "config.json").read_text())["hidden_size"] == 16


def test_dry_run_prints_plan_and_writes_nothing(toy, reference, run_cli, tmp_path):
    command = toy.build_arguments(tmp_path / "run", "--dry-run")
    text = run_cli(*command, "--local_rank=0").stdout
    assert all(word in text for word in ("12 steps", "1,792 tokens", "passes", "accumulation"))
    assert json.loads(run_cli(*command, "--json").stdout)["plan"] == read_manifest(reference).results["plan"]
    assert not (tmp_path / "run").exists()


def test_dry_run_extrapolates_token_count(toy, tmp_path, monkeypatch):
    def plan_corpus():
        sources = [toy.corpus, toy.general]
        return pretrain(toy.create_recipe(), sources, tmp_path, vocab=toy.vocab, dry_run=True).plan.corpora[0]

    exact = plan_corpus()
    monkeypatch.setattr(tokens, "SAMPLE_BYTES", 1)
    estimate = plan_corpus()
    assert (exact.estimated, estimate.estimated) == (False, True)
    assert estimate.tokens == pytest.approx(exact.tokens, rel=0.1)


def test_bert_tiny_learns_from_real_articles(shared_data, tiny_bert, tmp_path):
    small_batches = {"batch_size": 4, "learning_rate": 1e-4, "validation_tokens": 4096}
    recipe = apply_overrides(load_recipe("continued-tiny"), small_batches)
    pretrain(recipe, shared_data / "pmc" / "plos_starter.tar.gz", tmp_path, model=tiny_bert, steps=30)
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    before, after, *_ = (row["validation_mlm_loss"] for row in rows if "loss" not in row)
    assert after < before < 6
