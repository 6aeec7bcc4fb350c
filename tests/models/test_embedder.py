import json
import shutil

import pytest
import torch
from sentence_transformers import SentenceTransformer
from toy_models import write_stock_model
from transformers import AutoModel, AutoTokenizer

from vocabkit import VocabkitError
from vocabkit.models.encoder import load_embedder, load_encoder
from vocabkit.models.sentence_files import compute_embedder_fingerprint

LONG = "The patient had pain. " * 60 + "Gout."
TEXTS = ["No Fever.", LONG, "The Patient had nephralgia for a week.", ""]
METHODS = {"query": "encode_query", "document": "encode_document", "text": "encode"}
MODEL, TEXT, POOLING = (
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)


def copy_with_changes(model, directory, changes):
    shutil.copytree(model, directory)
    for file, values in changes.items():
        (directory / file).write_text(json.dumps(json.loads((directory / file).read_text()) | values))
    return directory


def assert_matches_stock(encoder, stock, *, trainable=False):
    for role, method in METHODS.items():
        expected = getattr(stock, method)(TEXTS, convert_to_tensor=True).to_dense()
        torch.testing.assert_close(encoder.encode(TEXTS, role).to_dense(), expected)
        if trainable:
            torch.testing.assert_close(
                encoder.encode_tokens(encoder.get_tokenizer(role).tokenize(TEXTS), role), expected
            )


@pytest.mark.parametrize(
    "changes",
    [
        {TEXT: {"do_lower_case": True}},
        {TEXT: {"query_length": 8, "document_length": 12}},
        {POOLING: {"include_prompt": False}},
        {MODEL: {"prompts": {"document": "", "ask": "ask: "}, "default_prompt_name": "ask"}},
        {MODEL: {"prompts": {"passage": "the text: "}, "truncate_dim": 7}},
    ],
)
def test_both_loaders_match_sentence_transformers(toy_model, tmp_path, changes):
    directory = copy_with_changes(toy_model("roberta", "sentence_vector"), tmp_path / "model", changes)
    stock = SentenceTransformer(str(directory), device="cpu")
    assert_matches_stock(load_embedder(directory), stock, trainable=True)
    assert_matches_stock(load_encoder(directory), stock, trainable=True)


@pytest.mark.parametrize(
    ("kind", "pattern", "max_length"),
    [
        ("router", "Router", 20),
        ("splade", "SPLADE", 20),
        ("static", "static", None),
        ("second_table", "--search", 20),
    ],
)
def test_other_architectures_encode_but_are_not_adaptable(toy_model, tmp_path, kind, pattern, max_length):
    stock = write_stock_model(tmp_path / kind, kind, toy_model())
    encoder = load_embedder(tmp_path / kind)
    assert_matches_stock(encoder, stock)
    assert encoder.get_tokenizer("document").max_length == max_length
    assert encoder.get_tokenizer("query").split_text("The pain")[0] == "the"
    assert bool(encoder.get_tokenizer("document").count_truncated_characters(LONG)) == bool(max_length)
    with pytest.raises(VocabkitError, match=pattern):
        load_encoder(tmp_path / kind)
    before = compute_embedder_fingerprint(tmp_path / kind)
    assert compute_embedder_fingerprint(shutil.copytree(tmp_path / kind, tmp_path / "copy")) == before
    max((tmp_path / "copy").rglob("*.safetensors"), key=lambda file: len(file.parts)).write_bytes(b"other")
    assert compute_embedder_fingerprint(tmp_path / "copy") != before


def test_bare_model_uses_mean_pooling(toy_model, family):
    directory = toy_model(family, "masked_lm")
    tokens = AutoTokenizer.from_pretrained(directory)(TEXTS[0], return_tensors="pt")
    expected = AutoModel.from_pretrained(directory)(tokens["input_ids"])[0].mean(1)[0]
    vectors = load_embedder(directory).encode(TEXTS)
    torch.testing.assert_close(vectors[0], expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(load_encoder(directory).encode(TEXTS), vectors)


def test_count_truncated_characters(toy_model):
    encoder = load_embedder(toy_model(), max_length=5, query_prompt="a ")
    count = encoder.get_tokenizer("document").count_truncated_characters
    assert [count("a b c"), count("a b c d e"), count("a " * 5000)] == [0, 4, 9995]
    assert encoder.get_tokenizer("query").count_truncated_characters("a b c") == 2


@pytest.mark.parametrize(
    ("name", "card", "prompt"),
    [
        ("e5-small-v2", "", "passage: "),
        ("copy", "model-index: [{name: multilingual-e5-base}]", "passage: "),
        ("ours", "base_model: intfloat/e5-small-v2\nvocabkit_lineage: [a]", "passage: "),
        ("theirs", "base_model: intfloat/e5-small-v2", ""),
    ],
)
def test_local_e5_gets_prompts(toy_model, tmp_path, name, card, prompt):
    directory = shutil.copytree(toy_model(), tmp_path / name)
    (directory / "README.md").write_text(f"---\n{card}\n---\n")
    assert load_embedder(directory).get_tokenizer("document").prompt == prompt


def test_load_embedder_rejects_incomplete_models(toy_model, tmp_path):
    deep = copy_with_changes(toy_model(), tmp_path / "deep", {"config.json": {"num_hidden_layers": 3}})
    no_tokenizer = shutil.copytree(
        toy_model(), tmp_path / "no_tokenizer", ignore=shutil.ignore_patterns("tok*", "vocab*")
    )
    for pattern, directory in {
        "16 .*layer.2": deep,
        "tokenizer.json": no_tokenizer,
        " 10 ": toy_model(vocab_size=10),
    }.items():
        with pytest.raises(VocabkitError, match=pattern):
            load_embedder(directory)
