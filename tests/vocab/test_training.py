import json
import os
import subprocess
import sys

import pytest

from vocabkit.corpus import open_corpus
from vocabkit.errors import VocabkitError
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.vocab import BuildSettings, build_vocab, check, load_vocabulary
from vocabkit.vocab.counts import count_words
from vocabkit.vocab.measures import measure_documents
from vocabkit.vocab.training import prune_tokens


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
@pytest.mark.parametrize("cased", [False, True])
def test_build_vocab_passes_check_and_covers_clinical_text(invented_corpus, tmp_path, algorithm, cased):
    build_vocab(invented_corpus, tmp_path / "out", BuildSettings(size=600, algorithm=algorithm, cased=cased))
    vocabulary = load_vocabulary(tmp_path / "out")
    assert check(tmp_path / "out").ok
    assert "[UNK]" not in vocabulary.cut(["Is 5 µg of IL-1β safe? ΔT ≥ 2°C ± 1, 10³/mm² ↑"])[0]
    assert vocabulary.cut(["AIDS"]) == [["AIDS" if cased else "aids"]]


def test_build_vocab_reaches_exact_size(built_vocab):
    assert len(load_vocabulary(built_vocab)) == 600


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_build_vocab_is_independent_of_hash_seed(invented_corpus, tmp_path, algorithm):
    for seed in "12":
        command = [
            "build-vocab",
            invented_corpus,
            "-o",
            tmp_path / seed,
            "--size=500",
            "--algorithm",
            algorithm,
        ]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "vocabkit", *command], env=environment, check=True)
    first, second = ({file.name: file.read_bytes() for file in (tmp_path / seed).iterdir()} for seed in "12")
    assert first == second
    assert set(first) == {
        "vocab.txt",
        "tokenizer.json",
        "tokenizer_config.json",
        "manifest.json",
        "seen.json",
    }


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_build_vocab_logs_smaller_size_for_small_corpus(run_cli, tmp_path, algorithm):
    (tmp_path / "note.txt").write_text("The patient had gastritis.\n")
    run = run_cli(
        "build-vocab", tmp_path / "note.txt", "-o", tmp_path / "out", "--algorithm", algorithm, "--json"
    )
    assert json.loads(run.stdout)["size"] == len(load_vocabulary(tmp_path / "out")) < 1000
    assert "32,000" in run.stderr


def test_reserved_morphemes_count_towards_size(invented_corpus, built_vocab, tmp_path):
    (tmp_path / "affixes.txt").write_text("xantho-\n-zygous\n-itis\n")
    settings = BuildSettings(size=600, morphemes=2, affixes=(str(tmp_path / "affixes.txt"),))
    result = build_vocab(invented_corpus, tmp_path / "out", settings)
    vocabulary = load_vocabulary(tmp_path / "out")
    assert len(vocabulary) == 600
    assert len(result.morphemes) == 2
    assert set(result.morphemes) <= set(vocabulary.tokens) - set(load_vocabulary(built_vocab).tokens)


@pytest.mark.parametrize(
    ("settings", "parameter"),
    [
        (BuildSettings(size=50), "size"),
        (BuildSettings(form="bpe", algorithm="unigram"), "algorithm"),
        (BuildSettings(size=-1), "size"),
        (BuildSettings(morphemes=32_000), "morphemes"),
    ],
)
def test_build_vocab_rejects_invalid_settings_without_output(invented_corpus, tmp_path, settings, parameter):
    with pytest.raises(VocabkitError, match=parameter):
        build_vocab(invented_corpus, tmp_path / "out", settings)
    assert not list(tmp_path.iterdir())


def test_prune_removes_intermediate_merges_and_keeps_protected_tokens():
    tokens = ["ra", "ran", "rand", "random", "##ly", "zz"]
    assert prune_tokens(tokens, 3, {"random": 5, "randomly": 1}, {"zz"}) == ["random", "##ly", "zz"]


@pytest.mark.slow
def test_small_built_vocabulary_beats_bert_on_real_articles(shared_data, tiny_bert, tmp_path):
    build_vocab(
        shared_data / "pmc" / "oa_trials_xml.PMC001xxxxxx.tar.gz", tmp_path / "out", BuildSettings(size=8000)
    )
    with open_corpus(shared_data / "pmc" / "oa_trials_xml.PMC000xxxxxx.tar.gz") as corpus:
        unseen = count_words(corpus, Normalizer(), part="all")
    built, stock = (
        measure_documents(load_vocabulary(name), unseen).tokens_per_word
        for name in (tmp_path / "out", tiny_bert)
    )
    assert 1 < built < stock
