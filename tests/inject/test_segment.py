import json
import os
import subprocess
import sys
from itertools import product
from string import ascii_lowercase

import pytest

from vocabkit.vocab import load_vocabulary, segment
from vocabkit.vocab.api import STOCK


@pytest.mark.slow
def test_segment_defaults_to_stock_and_injected_bert(run_cli):
    stdout = run_cli("segment", "arthralgias").stdout
    assert all(text in stdout for text in ("art ##hra ##l ##gia ##s", "arthr ##algia ##s", "joint", "pain"))


@pytest.mark.slow
def test_bigram_filter_does_not_change_result():
    """`segment` skips the tokens and entries that cannot occur in its text."""
    all_bigrams = " ".join(map("".join, product(ascii_lowercase, repeat=2)))
    words = ["therapies", "Septicæmia", "ileitides", "x", "bacteria", "5-HT", "naïve", "[MASK]", "stenoses"]
    together = segment(f"{' '.join(words)} {all_bigrams}").words
    assert [segment(word).words[0] for word in words] == list(together[: len(words)])


def test_segment_reads_stdin_with_named_vocabulary(run_cli, save_base):
    base = str(save_base("otitis"))
    result = json.loads(run_cli("segment", "--vocab", base, "--json", stdin="\ufeffOtitis,\r\nab").stdout)
    assert [word["cuts"][base] for word in result["words"]] == [["otitis", ","], ["a", "##b"]]
    assert [part["text"] for part in result["words"][0]["morphemes"]] == ["ot", "itis"]


def test_segment_escapes_and_truncates_cells(run_cli, save_base):
    stdout = run_cli("segment", "--vocab", save_base(), "\x1b[2Jitis", "a" * 100_000, "\udcff").stdout
    assert "\x1b" not in stdout
    assert len(stdout) < 3000


def test_segment_rejects_missing_vocabulary(run_cli, tmp_path):
    assert "absent" in run_cli("segment", "otitis", "--vocab", tmp_path / "absent", code=1).stderr


def test_segment_uses_meanings_of_user_list(save_base, write_affixes):
    result = segment("zorbitis", [save_base()], [write_affixes("zorb/o: ball\n-itis: swelling")])
    assert [part.meaning for part in result.words[0].morphemes] == ["ball", "swelling"]


@pytest.mark.slow
def test_segment_shows_morphemes_offline(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "vocabkit", "segment", "arthralgias"]
    completed = subprocess.run(command, env=offline, capture_output=True, text=True, check=True)
    assert "arthr + algia + s" in completed.stdout
    assert "BERT" in completed.stderr


@pytest.mark.slow
def test_segment_imports_no_heavy_library():
    load_vocabulary(STOCK)
    command = [sys.executable, "-X", "importtime", "-m", "vocabkit", "segment", "arthralgias"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tokenizers" in imported
    assert not imported & {"torch", "transformers", "spacy", "numpy"}


def test_segment_rejects_oversized_word(run_cli, save_base):
    completed = run_cli("segment", "--vocab", save_base(), stdin="b" * 3_000_000, code=1)
    assert "100,000" in completed.stderr


@pytest.mark.parametrize("model_type", ["roberta", "xlm-roberta", "mpnet"])
@pytest.mark.slow
def test_segment_glosses_word_in_each_family(toy_model, model_type):
    (word,) = segment("nephralgia", [toy_model(model_type)]).words
    (tokens,) = word.cuts.values()
    assert "".join(tokens).replace("##", "") == "nephralgia"  # the same notation for all families
    assert word.gloss == "kidney pain"


def test_segment_glosses_each_word(save_base):
    words = segment("An Otitis-like, nontender", [save_base()]).words
    assert [word.gloss for word in words] == ["", "inflammation of the ear", "not tender"]
