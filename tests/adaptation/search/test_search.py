import json
import random
import re
import shutil
from collections import Counter

import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from vocabkit.adaptation.search.export import export_word_vectors
from vocabkit.adaptation.search.pipeline import (
    CorpusPassage,
    add_word_vectors,
    extract_queries,
    sample_passages,
)
from vocabkit.adaptation.search.terms import group_words, select_terms
from vocabkit.adaptation.search.word_vectors import WordVectors
from vocabkit.corpus import open_corpus
from vocabkit.embeddings import AdaptSettings, adapt
from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import load_embedder
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.vocabulary import load_vocabulary

TEXTS = [
    "Nephropathy, nephropathy and more nephropathy: the kidneys' nephropathies.",
    "Anemia in 3 cohorts",
    "",
    "?!",
    "the " * 300,
]


@pytest.fixture(scope="module")
def topics(toy_sentences):
    counts = Counter(re.findall(r"\b[a-z]{7,9}[^s\W]\b", " ".join(toy_sentences)))
    return [word for word, _ in counts.most_common(60)]


def generate_notes(topics, *, coherent=True, count=150):
    """Two sentences each, which have their three words in common if `coherent`."""
    rng, rows = random.Random(0), []
    for number in range(count):
        first = rng.sample(topics, 3)
        second = rng.sample(first if coherent else topics, 3)
        text = "The {} of {} and {}. A {} with {} or {}.".format(*first, *second)
        rows.append({"patient_id": number, "text": text})
    return rows


def copy_and_add_word_vectors(model, directory, rows):
    shutil.copytree(model, directory)
    with open_corpus(rows) as corpus:
        return add_word_vectors(directory, corpus, create_device_config("fp32"), seed=0, effort=0.01)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def searcher(toy_model, tmp_path_factory, topics):
    directory = tmp_path_factory.mktemp("search") / "searcher"
    private = [{"patient_id": 999, "text": f"Zofia Brzezinski has {word}. ZK4471."} for word in topics[:5]]
    return directory, copy_and_add_word_vectors(
        toy_model("bert", "sentence_vector"), directory, generate_notes(topics) + private
    )


@pytest.mark.slow
def test_exported_model_retrieves_unseen_documents(searcher, toy_model, topics):
    directory, check = searcher
    assert check.kept and 0 < check.low < check.after - check.before < check.high
    assert f"{check.new_tokens} new tokens" in check.format_summary()[1]
    triples = [topics[start : start + 3] for start in range(0, 60, 3)]
    documents, queries = [" and ".join(triple) for triple in triples], [f"{c} {a}" for a, _, c in triples]

    def count_hits(model):
        scores = model.similarity(model.encode(queries), model.encode(documents))
        return (scores.argmax(1) == torch.arange(20)).sum()

    new, old = (
        SentenceTransformer(str(directory)),
        SentenceTransformer(str(toy_model("bert", "sentence_vector"))),
    )
    assert new.get_embedding_dimension() == old.get_embedding_dimension() == 24
    assert count_hits(new) >= count_hits(old) + 5


@pytest.mark.slow
def test_marked_tokens_preserve_hidden_states(searcher, toy_model, topics):
    texts = [*TEXTS, " ".join(topics[:6]), f"({topics[0].upper()})-{topics[1]}s ±{topics[2]}\ue000"]
    ids, states = [], []
    for directory in (searcher[0], toy_model("bert", "sentence_vector")):
        batch = AutoTokenizer.from_pretrained(directory)(
            texts, padding=True, truncation=True, return_tensors="pt"
        )
        ids.append(batch.input_ids)
        states.append(AutoModel.from_pretrained(directory)(**batch).last_hidden_state)
    assert (ids[0] != ids[1]).sum() >= 6
    assert torch.equal(*states)


@pytest.mark.slow
def test_private_words_get_no_token(searcher, toy_model, topics):
    new, old = load_vocabulary(searcher[0]), load_vocabulary(toy_model("bert", "sentence_vector"))
    assert new.encode(topics[0]) != old.encode(topics[0])
    assert new.encode("Zofia Brzezinski ZK4471") == old.encode("Zofia Brzezinski ZK4471")


@pytest.mark.slow
def test_card_warns_about_other_runtimes(toy_model, tmp_path, topics):
    settings = AdaptSettings(search=True, effort=0.01, precision="fp32")
    result = adapt(
        toy_model("bert", "sentence_vector"), None, tmp_path / "out", settings, corpus=generate_notes(topics)
    )
    assert result.search.kept and result.check is None
    assert "Plain `transformers`" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize("options", [{"coherent": False}, {"count": 20}])
@pytest.mark.slow
def test_model_is_unchanged_without_gain(toy_model, tmp_path, topics, options):
    model = toy_model("bert", "sentence_vector")
    check = copy_and_add_word_vectors(model, tmp_path / "out", generate_notes(topics, **options))
    assert not check.kept and (check.before is None) == ("count" in options)
    assert "no word vectors were added" in check.format_summary()[-1]
    assert read_files(tmp_path / "out") == read_files(model)


@pytest.mark.parametrize(
    ("family", "head"),
    [("bert", "sentence_vector"), ("mpnet", "masked_lm"), ("roberta", "encoder"), ("xlm-roberta", "encoder")],
)
@pytest.mark.slow
def test_exported_modules_match_fitted_vectors(toy_model, tmp_path, family, head):
    directory = shutil.copytree(toy_model(family, head), tmp_path / "model")
    encoder, vocabulary = load_embedder(directory), load_vocabulary(directory)
    words = [group_words(encoding.ids, vocabulary) for encoding in encoder.get_tokenizer().tokenize(TEXTS)]
    terms, encoded = select_terms(words, vocabulary, ()), torch.nn.functional.normalize(encoder.encode(TEXTS))
    assert bool(terms.new_ids) == (family in ("bert", "mpnet"))
    width = encoded.shape[1]
    vectors = WordVectors(torch.randn(width, width), torch.randn(terms.size, width))
    export_word_vectors(directory, encoder.sentence_model, terms, vectors)

    expected = vectors.embed(encoded, terms.count(words))
    assert torch.allclose(load_embedder(directory).encode(TEXTS), expected, atol=2e-3)
    assert torch.allclose(
        load_embedder(directory, create_device_config("bf16")).encode(TEXTS), expected, atol=0.05
    )
    entries = json.loads((directory / "modules.json").read_text())
    assert all(module["type"].startswith("sentence_transformers.") for module in entries)


def test_marks_preserve_pieces_offsets_and_decoding(toy_model, topics):
    old = add_pieces(load_vocabulary(toy_model("bert", "encoder")), [f"{topics[0]} of"])
    words = [*topics, *(word + "s" for word in topics), "naïvety", "β2x"]
    terms = select_terms([group_words(old.encode(" ".join(words)), old)], old, ())
    copied = [*range(len(old)), *(word[-1] for word in terms.new_ids)]
    assert len(set(terms.vocabulary.tokens)) == len(copied) > len(old) + 100
    stock, marked, rng = old.tokenizer(), terms.vocabulary.tokenizer(), random.Random(0)
    for word, token in terms.new_ids.items():
        assert marked.encode(stock.decode(word)).ids[-2] == token
    for _ in range(500):
        parts = rng.choices([*words, "of", "X", "7"], k=6), rng.choices([*" \n-(’±«_中\ue001", " ", ""], k=6)
        text = "".join(word + gap for word, gap in zip(*parts, strict=True))
        before, after = stock.encode(text), marked.encode(text)
        assert [copied[token] for token in after.ids] == before.ids, text
        assert (after.offsets, marked.decode(after.ids)) == (before.offsets, stock.decode(before.ids))


def test_inflections_map_to_one_term(toy_model):
    vocabulary = load_vocabulary(toy_model("bert", "encoder"))
    texts = [group_words(ids, vocabulary) for ids in vocabulary.encode(["stenting", "stented", "stunted"])]
    terms = select_terms(texts, vocabulary, ())
    first, second, third = terms.term_ids[list(terms.new_ids.values())]
    assert first == second != third


@pytest.mark.slow
def test_onnx_export_matches_sentence_transformers(searcher, tmp_path, topics, onnxruntime):
    class Embedder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = SentenceTransformer(str(searcher[0]), device="cpu")

        def forward(self, input_ids, attention_mask):
            return self.model({"input_ids": input_ids, "attention_mask": attention_mask})[
                "sentence_embedding"
            ]

    embedder, names, path = Embedder().eval(), ("input_ids", "attention_mask"), tmp_path / "model.onnx"
    example = embedder.model.preprocess(["a pain", "an ache in the side"])
    shapes = [{0: "texts", 1: "tokens"}] * 2
    torch.onnx.export(embedder, tuple(example[name] for name in names), path, dynamic_shapes=shapes)
    texts = [*TEXTS, " ".join(topics[:3] * 2)]
    batch = embedder.model.preprocess(texts)
    (vectors,) = onnxruntime.InferenceSession(path).run(None, {name: batch[name].numpy() for name in names})
    assert vectors == pytest.approx(embedder.model.encode(texts), abs=1e-5)


def test_sample_passages_is_bounded_and_even():
    with open_corpus([f"Case {n} came in. " + "It went on and on. " * 20 for n in range(300)]) as corpus:
        few, many = sample_passages(corpus, 30, 50), sample_passages(corpus, 1000, 50)
    cases = sorted(int(passage.text.split()[1]) for passage in few)
    assert len(cases) == 30 and cases[0] < 30 and cases[-1] > 270
    assert Counter(Counter(passage.document_index for passage in many).values()) == {2: 300}


def test_extract_queries_removes_duplicate_sentences():
    title = "Gout in the left toe."
    passage = CorpusPassage([title, "It hurt at night a lot.", title], 0)
    (query,), rest = extract_queries(passage, 3, random.Random(0))
    assert query in title and rest == "It hurt at night a lot."
    assert extract_queries(CorpusPassage([title], 0), 3, random.Random(0)) == ([], title)
