"""Every family can be pretrained, and is exported as a stock model with no untrained weights."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM, AutoTokenizer, pipeline

from vocabkit import VocabkitError
from vocabkit.embeddings import ProbeSettings, probe
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

SHORT = {"config": {}, "steps": 3, "keep_models": [], "validation_tokens": 256}


def load_stock_model(directory):
    model, loading = AutoModelForMaskedLM.from_pretrained(directory, output_loading_info=True)
    assert not loading["missing_keys"]
    return model


def test_family_continues_with_supported_tasks(toy, toy_model, family, tmp_path):
    source = toy_model(family)
    result = toy.train(tmp_path, model=source, dropout=0.05, optimizer="muon", sampled_softmax=50, **SHORT)
    before, after = load_stock_model(source), load_stock_model(result.final)
    assert type(after) is type(before)
    assert not any(map(torch.equal, before.parameters(), after.parameters()))
    assert ("nsp_loss" in toy.read_rows(tmp_path)[1]) == (family == "bert")
    assert (
        toy.read_rows(tmp_path)[-1]["validation_mlm_loss"] < toy.read_rows(tmp_path)[0]["validation_mlm_loss"]
    )
    old, new = (AutoTokenizer.from_pretrained(directory) for directory in (source, result.final))
    assert new("The gastritis, again.") == old("The gastritis, again.")


@pytest.mark.parametrize(("kind", "tokenizer"), [("modernbert", "bert"), ("bert", "roberta")])
def test_new_model_accepts_other_family_vocabulary(toy, toy_model, tmp_path, kind, tokenizer):
    vocab = toy_model(tokenizer)
    result = toy.train(tmp_path, vocab=vocab, family=kind, steps=2)
    fill = pipeline("fill-mask", str(result.final))
    assert fill.model.config.model_type == kind
    assert len(fill(f"The {fill.tokenizer.mask_token} fell.")) == 5
    text = "The gastritis, again."
    assert fill.tokenizer(text).input_ids == AutoTokenizer.from_pretrained(vocab)(text).input_ids


def test_size_config_selects_any_family(toy, toy_model, tmp_path):
    size = str(toy_model("roberta") / "config.json")
    result = toy.train(tmp_path / "run", vocab=toy_model("roberta"), size=size, **SHORT)
    assert load_stock_model(result.final).config.model_type == "roberta"
    with pytest.raises(VocabkitError, match=r"padding token.*id 1"):
        toy.train(tmp_path / "other", size=size, **SHORT)


def test_untrained_head_is_not_exported(toy, tmp_path):
    result = toy.train(tmp_path, next_sentence=False, steps=2)
    names = load_file(result.final / "model.safetensors")
    assert not [name for name in names if "pooler" in name or "seq_relationship" in name]
    assert json.loads((result.final / "config.json").read_text())["architectures"] == ["BertForMaskedLM"]
    load_stock_model(result.final)


@pytest.mark.parametrize(("head", "warning"), [("token_logits", "task head"), ("sentence_vector", "pooling")])
def test_added_and_dropped_heads_are_reported(toy, toy_model, tmp_path, capsys, head, warning):
    load_stock_model(toy.train(tmp_path, model=toy_model("mpnet", head), **SHORT).final)
    stderr = capsys.readouterr().err
    assert "masked-LM head" in stderr
    assert warning in stderr
    assert "next-sentence" not in stderr


def test_pretrain_rejects_unsupported_architecture(toy, toy_model, tmp_path):
    directory = shutil.copytree(toy_model(), tmp_path / "model")
    (directory / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(VocabkitError, match="gpt2"):
        toy.train(tmp_path / "run", model=directory)


def test_model_with_phrases_is_pretrained_and_probed(toy, tmp_path):
    (vocab := tmp_path / "vocab").mkdir()
    save_vocabulary(add_pieces(toy.vocabulary, [f"the {stem}" for stem in toy.medical_stems]), vocab)
    models = [
        toy.train(tmp_path / f"run-{number}", vocab=source, whole_word_masking=True, steps=4)
        for number, source in enumerate((toy.vocab, vocab))
    ]
    assert load_vocabulary(models[1].final).has_phrases
    assert models[1].plan.corpora[0].tokens < models[0].plan.corpora[0].tokens
    report = probe([model.final for model in models], toy.corpus, ProbeSettings(words=100))
    words, phrases = (model.bits_per_character.value for model in report.models)
    assert phrases == pytest.approx(words, rel=0.5)
