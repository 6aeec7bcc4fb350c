"""The default injection into stock BERT, which `segment` shows."""

import gzip
from collections import Counter

import pytest

from vocabkit.vocab import inject, load_vocabulary
from vocabkit.vocab.api import DEFAULT_PIECES, STOCK

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def default_result(tmp_path_factory):
    return inject(STOCK, tmp_path_factory.mktemp("default") / "medical")


def test_default_fills_slots_with_stored_pieces(default_result):
    assert (default_result.slots_filled, default_result.appended) == (994, 0)
    assert all(token.meaning for token in default_result.added)
    pieces = sorted(token.token for token in default_result.added)
    assert pieces == DEFAULT_PIECES.read_text().split(), "run: python benchmarks/inject_default_pieces.py"
    assert load_vocabulary(default_result.output).cut(["arthralgias", "gastrectomy", "hepatomegaly"]) == [
        ["arthr", "##algia", "##s"],
        ["gastr", "##ectomy"],
        ["hepato", "##megaly"],
    ]


def test_default_changes_few_ordinary_words(default_result, shared_data):
    words = Counter()
    for path in (shared_data / "general").glob("*.gz"):
        with gzip.open(path, "rt", encoding="utf-8", errors="replace") as file:
            words.update(file.read().split())
    tokenizations = zip(
        words.values(),
        load_vocabulary(STOCK).cut(words),
        load_vocabulary(default_result.output).cut(words),
        strict=True,
    )
    assert sum(count for count, before, after in tokenizations if before != after) <= 0.003 * words.total()
