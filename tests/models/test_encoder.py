import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from vocabkit.errors import VocabkitError
from vocabkit.models.config import FAMILIES
from vocabkit.models.encoder import load_encoder
from vocabkit.tokenization.editing import add_pieces, find_new_ids
from vocabkit.tokenization.vocabulary import load_vocabulary

TEXTS = ["The patients had pain in the knee after the trial.", "No fever."]
FORWARD_CASES = [
    *((family, head) for family in FAMILIES for head in ("masked_lm", "sequence_logits")),
    *((family, head) for family in ("bert", "modernbert") for head in ("encoder", "token_logits", "spans")),
]
ROUND_TRIPS = [
    *((family, "pretraining", {}) for family in FAMILIES),
    *((family, "masked_lm", {"tie_word_embeddings": False}) for family in ("bert", "roberta", "electra")),
    ("mpnet", "token_logits", {"dtype": torch.float16}),
    ("modernbert", "token_logits", {"dtype": torch.bfloat16}),
]


def load_stock_model(directory):
    model_class = getattr(
        transformers, json.loads((directory / "config.json").read_text())["architectures"][0]
    )
    model, report = model_class.from_pretrained(directory, output_loading_info=True, dtype=torch.float32)
    assert not report["missing_keys"]
    return model


def tokenize_texts(directory, *second):
    return transformers.AutoTokenizer.from_pretrained(directory)(
        TEXTS, *second, padding=True, return_tensors="pt"
    )


def run_encoder(encoder, inputs):
    """Return the input embeddings of `inputs`, which require gradients, and the encoder's output."""
    embedded = encoder.embeddings[inputs.input_ids].requires_grad_()
    with encoder.model.get_input_embeddings().register_forward_hook(lambda *_: embedded):
        return embedded, encoder(dict(inputs))


def save_with_new_tokens(directory, output):
    """Save the model with two more tokens, each the mean of two old ones."""
    encoder = load_encoder(directory)
    old = encoder.vocabulary
    new = add_pieces(old, ["nephro", "##algia"])
    added = set(find_new_ids(new, old))
    encoder.replace_vocabulary(new, [[50, 51] if i in added else [i] for i in range(len(new))])
    output.mkdir(exist_ok=True)
    encoder.save(output)
    return sorted(added)


def copy_model(directory, target, weights=None, **config):
    shutil.copytree(directory, target)
    values = json.loads((target / "config.json").read_text()) | config
    (target / "config.json").write_text(json.dumps({k: v for k, v in values.items() if v is not None}))
    if weights:
        save_file(weights(load_file(directory / "model.safetensors")), target / "model.safetensors")
    return target


def assert_old_weights_unchanged(before, after, new_ids, tokens):
    assert before.keys() == after.keys()
    for key, old in before.items():
        old_rows = [i for i in range(tokens) if i not in new_ids] if len(old) == tokens else slice(None)
        assert after[key].dtype == old.dtype and torch.equal(after[key][old_rows], old[old_rows]), key


@pytest.mark.parametrize(("model_type", "head"), FORWARD_CASES)
def test_forward_matches_transformers_and_propagates_gradients(toy_model, model_type, head):
    directory = toy_model(model_type, head)
    encoder, inputs = load_encoder(directory), tokenize_texts(directory, TEXTS[::-1])
    assert (encoder.output_type, encoder.max_length, encoder.has_masked_lm) == (
        head,
        128,
        head == "masked_lm",
    )
    embedded, (hidden, value) = run_encoder(encoder, inputs)
    expected, mask = (
        load_stock_model(directory)(**inputs, output_hidden_states=True),
        inputs.attention_mask.bool(),
    )
    if head == "masked_lm":
        value = encoder.masked_lm_head.compute_logits(value)
    expected_output = torch.stack([expected[0], expected[1]], -1) if head == "spans" else expected[0]
    if head == "encoder":
        expected_output = (expected_output * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    selection = slice(None) if head in ("sequence_logits", "encoder") else mask
    torch.testing.assert_close(value[selection], expected_output[selection])
    torch.testing.assert_close(hidden[mask], expected.hidden_states[-1][mask])
    assert torch.autograd.grad(value[selection].square().sum(), embedded)[0][mask].abs().sum(-1).all()


def test_compute_hidden_states_limits_layers(toy_model, family, tmp_path):
    directory = toy_model(family)
    encoder, inputs = load_encoder(directory), tokenize_texts(directory)
    options = {"layer_types": ["full_attention"]} if family == "modernbert" else {}
    shallow = load_encoder(
        directory, **{"n_layers" if family == "distilbert" else "num_hidden_layers": 1}, **options
    )
    first = encoder.compute_hidden_states(inputs, layer_count=1)
    torch.testing.assert_close(first, shallow.compute_hidden_states(inputs))
    assert not torch.allclose(first, encoder.compute_hidden_states(inputs))


@pytest.mark.parametrize(("model_type", "head", "options"), ROUND_TRIPS)
def test_save_preserves_checkpoint_format(toy_model, model_type, head, options, tmp_path):
    directory = toy_model(model_type, head, **options)
    new_ids = save_with_new_tokens(directory, tmp_path)
    before, after = (json.loads((path / "config.json").read_text()) for path in (directory, tmp_path))
    assert after == before | {"vocab_size": len(load_vocabulary(tmp_path))}
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    weights = [load_file(path / "model.safetensors") for path in (directory, tmp_path)]
    assert_old_weights_unchanged(*weights, new_ids, before["vocab_size"])
    old, new = (load_stock_model(path)(**tokenize_texts(path))[0] for path in (directory, tmp_path))
    if head == "token_logits":
        assert torch.equal(old, new)
    else:  # output embeddings and biases are means, so logits are too
        torch.testing.assert_close(new[..., new_ids[-1]], old[..., [50, 51]].mean(-1))


@pytest.mark.skipif(transformers.__version__.startswith("5.17."), reason="it cannot load this head itself")
def test_deberta_non_legacy_head_is_resized(toy_model, tmp_path):
    directory = toy_model("deberta-v2", legacy=False)
    new_ids = save_with_new_tokens(directory, tmp_path)
    encoder, inputs = load_encoder(tmp_path), tokenize_texts(tmp_path)
    logits = encoder.masked_lm_head.compute_logits(run_encoder(encoder, inputs)[1].head_output)
    torch.testing.assert_close(logits, load_stock_model(tmp_path)(**inputs).logits)
    assert logits.shape[-1] == new_ids[-1] + 1


def test_save_preserves_sentence_modules(toy_model, tmp_path):
    from sentence_transformers import SentenceTransformer

    def encode_texts(directory):
        return SentenceTransformer(str(directory), device="cpu").encode(TEXTS, convert_to_tensor=True)

    directory = toy_model("mpnet", "sentence_vector")
    encoder = load_encoder(directory)
    assert (encoder.output_type, encoder.max_length) == ("sentence_vector", 96)
    torch.testing.assert_close(
        run_encoder(encoder, tokenize_texts(directory))[1].head_output, encode_texts(directory)
    )
    save_with_new_tokens(directory, tmp_path / "same")
    assert torch.equal(encode_texts(tmp_path / "same"), encode_texts(directory))
    for name in ("modules.json", "2_Dense/model.safetensors", "sentence_bert_config.json"):
        assert (tmp_path / "same" / name).read_bytes() == (directory / name).read_bytes()

    # The layout that today's sentence-transformers writes.
    SentenceTransformer(str(directory), device="cpu").save(str(tmp_path / "saved"), create_model_card=False)
    encoder = load_encoder(tmp_path / "saved")
    assert encoder.max_length == 96
    torch.testing.assert_close(
        run_encoder(encoder, tokenize_texts(directory))[1].head_output, encode_texts(directory)
    )


def test_load_rejects_foreign_modules(toy_model, tmp_path):
    directory = copy_model(toy_model("bert", "sentence_vector"), tmp_path / "custom")
    listed = (directory / "modules.json").read_text()
    (directory / "modules.json").write_text(
        listed.replace("sentence_transformers.models.Dense", "mine.Dense")
    )
    with pytest.raises(VocabkitError, match=r"mine\.Dense"):
        load_encoder(directory)
    (directory / "modules.json").write_text(listed.replace("2_Dense", "../out"))
    with pytest.raises(VocabkitError, match=r"modules\.json.*\.\./out"):
        load_encoder(directory)


def test_save_preserves_legacy_names_and_unused_weights(toy_model, tmp_path):
    """No model type, LayerNorm.gamma, a pickle, and weights that its class does not use."""
    directory = copy_model(
        toy_model("bert", "pretraining"), tmp_path / "old", model_type=None, architectures=["BertForMaskedLM"]
    )
    weights = load_file(directory / "model.safetensors")
    weights = {key.replace("Norm.weight", "Norm.gamma"): value.clone() for key, value in weights.items()}
    (directory / "model.safetensors").unlink()
    table = weights["bert.embeddings.word_embeddings.weight"]
    torch.save(weights | {"cls.predictions.decoder.weight": table}, directory / "pytorch_model.bin")
    new_ids = save_with_new_tokens(directory, tmp_path / "out")
    assert_old_weights_unchanged(
        weights, load_file(tmp_path / "out" / "model.safetensors"), new_ids, len(table)
    )
    assert type(transformers.AutoModel.from_pretrained(tmp_path / "out")).__name__ == "BertModel"
    assert not load_encoder(tmp_path / "out", head="pretraining").untrained


def test_declared_head_without_weights_is_ignored(toy_model, tmp_path, capsys):
    for declared in ("BertForMaskedLM", "BertForSequenceClassification"):
        directory = copy_model(toy_model("bert", "encoder"), tmp_path / declared, architectures=[declared])
        assert load_encoder(directory).output_type == "encoder"
        save_with_new_tokens(directory, tmp_path / "out")
        assert (
            load_file(tmp_path / "out" / "model.safetensors").keys()
            == load_file(directory / "model.safetensors").keys()
        )
    assert "classifier.bias" in capsys.readouterr().err


def test_load_detects_untrained_masked_lm_head(toy_model, tmp_path):
    directory = copy_model(toy_model("bert", "encoder"), tmp_path / "model")
    transformers.BertForPreTraining.from_pretrained(toy_model("bert", "encoder")).save_pretrained(directory)
    encoder = load_encoder(directory)
    assert (encoder.output_type, encoder.has_masked_lm) == ("encoder", False)
    with pytest.raises(VocabkitError, match=re.escape(str(directory))):
        encoder.masked_lm_head.transform(torch.zeros(1, 32))


def test_load_with_head_is_trainable(toy_model, family, tmp_path):
    encoder = load_encoder(toy_model(family), head="token_logits", num_labels=5)
    assert encoder.untrained == {"classifier.weight", "classifier.bias"}
    assert encoder.output_type == "token_logits" and all(
        weight.requires_grad for weight in encoder.parameters()
    )
    encoder.save(tmp_path)
    assert load_stock_model(tmp_path).classifier.out_features == 5
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def test_load_rejects_invalid_models(toy_model, tmp_path):
    model = toy_model()
    google = copy_model(model, tmp_path / "google")
    (google / "config.json").rename(google / "bert_config.json")
    damaged = copy_model(model, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"not weights")
    for pattern, directory in {
        "gpt2.*bert": copy_model(model, tmp_path / "gpt", model_type="gpt2"),
        "bert_config.json.* config.json": google,
        "damaged": damaged,
        "pad_token_id.*'0'": copy_model(model, tmp_path / "text", pad_token_id="0"),
        "is_decoder": copy_model(model, tmp_path / "decoder", is_decoder=True),
        "16 .*layer.2": copy_model(model, tmp_path / "deep", num_hidden_layers=3),
        " 10 ": toy_model(vocab_size=10),
    }.items():
        with pytest.raises(VocabkitError, match=pattern):
            load_encoder(directory)


def test_replace_vocabulary_rejects_moved_roberta_padding(toy_model):
    other = load_vocabulary(toy_model("bert"))
    with pytest.raises(VocabkitError, match="id 1"):
        load_encoder(toy_model("roberta")).replace_vocabulary(other, [[]] * len(other))
