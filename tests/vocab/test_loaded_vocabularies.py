"""Tokenizers, vocabularies and settings that are passed as objects."""

import pytest
from transformers import AutoTokenizer

from vocabkit.errors import VocabkitError
from vocabkit.report import report
from vocabkit.vocab import build_vocab, check, convert, inject, load_vocabulary, overlap, segment

CORPUS = [f"The patient in bed {number} has a fever and a cough. She went home." for number in range(8)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("loaded") / "vocabulary"
    build_vocab(CORPUS, path, {"size": 1000}, workers=1)
    return path


@pytest.mark.parametrize("load", [AutoTokenizer.from_pretrained, load_vocabulary])
def test_loaded_vocabulary_equals_its_directory(directory, tmp_path, load):
    loaded = load(directory)
    assert load_vocabulary(loaded).tokens == load_vocabulary(directory).tokens
    assert check(loaded).ok
    first, second = segment("feverish", [loaded, directory]).words[0].cuts.values()
    assert first == second
    assert [source.own for source in overlap([loaded, directory]).vocabularies] == [0, 0]
    expected = inject(directory, tmp_path / "expected", {"morphemes": 0}, glossary=["podagra"])
    result = inject(loaded, tmp_path / "result", {"morphemes": 0}, glossary={"term": ["podagra"]})
    assert result.added == expected.added != ()
    corpus = [*CORPUS, "A new note about a rash."]
    expected_count = report([directory], corpus, tmp_path / "expected.html").held_out_documents
    assert report([loaded], corpus, tmp_path / "result.html").held_out_documents == expected_count


@pytest.mark.parametrize(
    ("parameter", "call"),
    [
        ("source", lambda path: load_vocabulary(7)),
        ("vocab", lambda path: check(7)),
        ("vocab", lambda path: inject(7, path)),
        ("vocabs", lambda path: segment("fever", [7])),
        ("vocabs", lambda path: report(7, CORPUS, path.with_suffix(".html"))),
        ("sources", lambda path: overlap([7, 8])),
        ("sentencepiece", lambda path: convert(7, path)),
        ("settings", lambda path: build_vocab(CORPUS, path, 7)),
    ],
)
def test_wrong_type_names_the_parameter(tmp_path, parameter, call):
    with pytest.raises(VocabkitError, match=f"^{parameter}:"):
        call(tmp_path / "output")
