import shutil

import pytest
from huggingface_hub import ModelCard

from vocabkit.models.card import REENCODE_WARNING, write_model_card
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import load_vocabulary

BASE_CARD = """\ufeff---\r
license: apache-2.0\r
language: [en, no]\r
tags: [medical]\r
pipeline_tag: text-ranking\r
model-index: [{name: old, results: []}]\r
---\r
A private remark.\r
"""


@pytest.fixture
def derive_model(toy_model, tmp_path):
    def create(base, name, head="reranker", **options):
        directory = shutil.copytree(toy_model("bert", head), tmp_path / name)
        write_model_card(directory, base, f"Step {name}.", **options)
        return directory, ModelCard.load(directory / "README.md")

    return create


def test_card_continues_lineage_and_license_without_paths(derive_model, toy_model, tmp_path):
    base = shutil.copytree(toy_model("bert", "reranker"), tmp_path / "ward-7")
    (base / "README.md").write_bytes(BASE_CARD.encode())
    first, card = derive_model(base, "one", details={"tokens": 12000, "note": "a|b\n<script>"})
    assert card.data.pipeline_tag == "text-ranking"
    assert "| tokens | 12,000 |" in card.text and r"| note | a\|b \<script\> |" in card.text
    _, card = derive_model(first, "two", "token_logits")
    assert card.data.to_dict() == {
        "license": "apache-2.0",
        "language": ["en", "no"],
        "tags": ["medical", "vocabkit"],
        "library_name": "transformers",
        "pipeline_tag": "token-classification",
        "vocabkit_lineage": ["Started from a local model.", "Step one.", "Step two."],
    }
    assert not any(private in card.content for private in ("ward-7", str(tmp_path), "private remark"))


def test_card_names_hub_base_across_steps(derive_model, tiny_bert):
    first, _ = derive_model(tiny_bert, "one", "sentence_vector")
    _, card = derive_model(first, "two", "sentence_vector")
    assert (card.data.base_model, card.data.license) == (tiny_bert, "apache-2.0")
    assert card.data.library_name == "sentence-transformers"
    assert f"1. Started from {tiny_bert}.\n2. Step one.\n3. Step two." in card.text


@pytest.mark.parametrize("content", [b"", b"---\n: [\n---\n", b"---\n- a list\n---\n", b"\xff\xfe\x00"])
def test_card_ignores_invalid_base_card(derive_model, content):
    base, card = derive_model(None, "one")
    assert card.data.vocabkit_lineage == ["Started from random weights.", "Step one."]
    (base / "README.md").write_bytes(content)
    assert derive_model(base, "two")[1].data.vocabkit_lineage == ["Started from a local model.", "Step two."]


def test_card_lists_runtimes_and_reencode_warning(derive_model, toy_model):
    assert REENCODE_WARNING not in derive_model(None, "reranker")[1].text
    directory, card = derive_model(None, "embedder", "sentence_vector", notes=["A note."])
    assert REENCODE_WARNING in card.text and "A note." in card.text and "cannot" not in card.text
    save_vocabulary(add_pieces(load_vocabulary(directory), ["the patient"]), directory)
    write_model_card(directory, None, "Phrases.")
    assert "llama.cpp and Ollama cannot" in (directory / "README.md").read_text()
