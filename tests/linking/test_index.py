"""An index as a stored format: resumed, reused, checked, and free of the examples' text."""

import json
import shutil
from itertools import product

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.linking import Linker, index, indexer, is_index, vectors
from vocabkit.linking.names import LexicalFeatures
from vocabkit.privacy.contamination import read_training_hashes

pytestmark = pytest.mark.slow

EXAMPLES = """mention,note,code
podagra of Zebedee,,T:10
swelling,,T:9
wheezy gout,,T:10|T:17
BWD,Ms Quillon has bog water disease (BWD).,T:4
unheard-of thing,,X:99
"""


def read_arrays(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*.npy")}


@pytest.fixture
def encoded_batches(monkeypatch):
    """The texts that `index` encodes, in parts of eight."""
    batches = []

    def encode(encoder, texts):
        batches.append(list(texts))
        return vectors.encode_texts(encoder, texts)

    monkeypatch.setattr(indexer, "encode_texts", encode)
    monkeypatch.setattr(indexer, "PART_SIZE", 8)
    return batches


def test_examples_are_linked_without_storing_their_text(
    model, glossary, index_directory, tmp_path, encoded_batches
):
    (tmp_path / "coded.csv").write_text(EXAMPLES)
    result = index(model, glossary, tmp_path / "own", examples=tmp_path / "coded.csv", reuse=index_directory)
    assert (result.examples, result.unknown_examples) == (4, 1)
    assert "Asthma" not in [text for batch in encoded_batches for text in batch]
    assert result.calibration.weights != Linker.load(index_directory).metadata.calibration.weights

    links = Linker.load(tmp_path / "own").link(
        ["Podagra of Zebedee", "swelling", "wheezy gout", "bog water disease"]
    )
    assert [link.concept_id for link in links] == ["T:10", "T:9", "T:10|T:17", "T:4"]
    assert links[0].matched_names == ("(an example)",)
    stored = b"".join(file.read_bytes() for file in (tmp_path / "own").rglob("*") if file.is_file()).lower()
    assert b"gout" in stored and not any(word in stored for word in (b"zebedee", b"quillon", b"bog water"))
    assert read_training_hashes(tmp_path / "own").has_text("wheezy gout")


def test_index_rejects_examples_of_another_terminology(model, glossary, tmp_path):
    (tmp_path / "coded.csv").write_text("text,code\ngout,M10.9\n")
    with pytest.raises(VocabkitError, match=r"coded\.csv.*T:1"):
        index(model, glossary, tmp_path / "own", examples=tmp_path / "coded.csv")
    assert not (tmp_path / "own").exists()


def test_interrupted_index_resumes(model, glossary, tmp_path, encoded_batches, monkeypatch):
    index(model, glossary, tmp_path / "reference")
    parts, record_batch = list(encoded_batches), indexer.encode_texts

    def encode_or_interrupt(encoder, texts):
        if list(texts) == parts[2]:
            raise KeyboardInterrupt
        return record_batch(encoder, texts)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(indexer, "encode_texts", encode_or_interrupt)
        index(model, glossary, tmp_path / "resumed")
    assert is_index(tmp_path / "resumed") and not is_index(model)
    with pytest.raises(VocabkitError, match="resumed:"):
        Linker.load(tmp_path / "resumed")
    encoded_batches.clear()
    index(model, glossary, tmp_path / "resumed")
    assert encoded_batches == parts[2:]
    assert read_arrays(tmp_path / "resumed") == read_arrays(tmp_path / "reference")


def test_approximate_search_matches_exact_search(model, tmp_path, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_EXACT_SEARCH_NAMES", 100)
    parts = [("marsh", "bog", "hill", "river", "city"), ("fever", "cough", "rash", "ache"), range(35)]
    (tmp_path / "terms.txt").write_text(
        "\n".join("{} {} of type {}".format(*words) for words in product(*parts))
    )
    index(model, tmp_path / "terms.txt", tmp_path / "large")
    approximate, exact = Linker.load(tmp_path / "large"), Linker.load(tmp_path / "large")
    assert approximate.matcher.vectors.clusters.ntotal == 700
    exact.matcher.vectors.clusters = None
    texts = ["bad marsh fever of type 3", "hill rash of type 12 again", "city cough, 7"]
    assert approximate.link(texts, min_confidence=0)[0].concept_ids
    queries = exact.matcher.encode(texts)
    cosines, expected = (
        linker.matcher.vectors.search(queries, 64)[1].max(1) for linker in (approximate, exact)
    )
    assert cosines == pytest.approx(expected, abs=1e-5)


def test_stored_word_vectors_replace_encoding(index_directory, tmp_path, monkeypatch):
    without_words = shutil.copytree(index_directory, tmp_path / "index")
    manifest = json.loads((without_words / "manifest.json").read_text())
    for name in ("words.txt", "word_vectors.npy"):
        (without_words / name).unlink()
        del manifest["results"]["sizes"][name]
    (without_words / "manifest.json").write_text(json.dumps(manifest))
    encode_texts, encoded_texts = vectors.encode_texts, []

    def record_texts(encoder, texts):
        encoded_texts.extend(texts)
        return encode_texts(encoder, texts)

    monkeypatch.setattr(vectors, "encode_texts", record_texts)
    links = Linker.load(index_directory).link("painful kidney", runners_up=3)
    assert encoded_texts == ["painful kidney", "painful"]
    assert Linker.load(without_words).link("painful kidney", runners_up=3) == links
    assert "sclerosis" in encoded_texts


def test_index_accepts_single_name(model, tmp_path):
    (tmp_path / "one.txt").write_text("gout\n")
    index(model, tmp_path / "one.txt", tmp_path / "index")
    links = Linker.load(tmp_path / "index").link(["Gout", "a cold"], runners_up=2)
    assert [link.concept_id for link in links] == ["gout", ""]


def test_load_validates_model(model, toy_model, glossary, tmp_path):
    index(shutil.copytree(model, tmp_path / "model"), glossary, tmp_path / "index")
    (tmp_path / "model").rename(tmp_path / "moved")
    with pytest.raises(VocabkitError, match="--model"):
        Linker.load(tmp_path / "index")
    assert Linker.load(tmp_path / "index", model=tmp_path / "moved").link("gout")[0].concept_id == "T:10"
    with pytest.raises(VocabkitError, match=toy_model("roberta").name):
        Linker.load(tmp_path / "index", model=toy_model("roberta"))
    with pytest.raises(VocabkitError, match="/index:"):
        index(toy_model("roberta"), glossary, tmp_path / "other", reuse=tmp_path / "index")


def test_load_rejects_truncated_or_newer_index(index_directory, tmp_path):
    copy = shutil.copytree(index_directory, tmp_path / "copy")
    (copy / "vectors.npy").write_bytes((index_directory / "vectors.npy").read_bytes()[:-9])
    with pytest.raises(VocabkitError, match=r"vectors\.npy:"):
        Linker.load(copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["results"]["format_version"] += 1
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(VocabkitError, match="version 3"):
        Linker.load(copy)


def test_stored_hashes_do_not_change():
    """Indexes hold them, so other values need a new format version and a migration."""
    features = LexicalFeatures.from_texts(["Hypoxic tumours, type II"])
    assert (features.word_keys[0], features.stem_keys[0]) == (
        13751944131429995511,
        10017369779353667187,
    )
    assert (features.stems.values.tolist(), features.trigrams.values.sum()) == (
        [1549, 10929, 18103, 42793],
        572701,
    )
