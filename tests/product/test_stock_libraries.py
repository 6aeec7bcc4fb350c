"""What `adapt` writes is used as docs/models.md shows, by libraries that know nothing of vocabkit."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from documented import blocks
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoTokenizer, pipeline

from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
MODELS = {
    "embedder": ("mpnet", "sentence_vector"),
    "reranker": ("xlm-roberta", "reranker"),
    "tagger": ("roberta", "token_logits"),
    "masked-lm": ("bert", "masked_lm"),
}
OLD_TEXT, NEW_TEXT = "The patient had pain.", "The patient had nephralgia."


@pytest.fixture(scope="module")
def directory(toy_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapted")
    for name, kind in MODELS.items():
        vocabulary = tmp_path_factory.mktemp("vocabulary")
        save_vocabulary(add_pieces(load_vocabulary(toy_model(*kind)), ["nephralgia"]), vocabulary)
        adapt(toy_model(*kind), vocabulary, directory / name, AdaptSettings(init="subpiece"))
    return directory


def compute_outputs(name, model, text):
    if name == "embedder":
        return SentenceTransformer(str(model)).encode(text).tolist()
    if name == "reranker":
        return CrossEncoder(str(model)).predict([("pain", text)]).tolist()
    return pipeline("token-classification", model=str(model), ignore_labels=[])(text)


@pytest.mark.parametrize("name", ["embedder", "reranker", "tagger"])
def test_outputs_change_only_for_text_with_new_tokens(directory, toy_model, name):
    before, after = toy_model(*MODELS[name]), directory / name
    assert compute_outputs(name, after, OLD_TEXT) == compute_outputs(name, before, OLD_TEXT)
    assert compute_outputs(name, after, NEW_TEXT) != compute_outputs(name, before, NEW_TEXT)
    assert any("nephralgia" in token for token in AutoTokenizer.from_pretrained(after).tokenize(NEW_TEXT))


def test_docs_examples_run_and_onnx_matches_torch(directory, capsys, onnxruntime):
    with chdir(directory):
        exec("\n".join(blocks(PAGE, "python")), {})
    assert "(2, 24)" in capsys.readouterr().out
    texts = [NEW_TEXT, "No fever.", OLD_TEXT]
    model = SentenceTransformer(str(directory / "embedder"))
    batch, session = model.preprocess(texts), onnxruntime.InferenceSession(directory / "embedder.onnx")
    (exported,) = session.run(None, {name: batch[name].numpy() for name in ("input_ids", "attention_mask")})
    np.testing.assert_allclose(exported, model.encode(texts), atol=1e-5)
