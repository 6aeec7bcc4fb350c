from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vocabkit.corpus import open_corpus
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.vocab import counts
from vocabkit.vocab.counts import count_documents, count_words

texts = st.text("aB1 .-#_\t\x00\x0b\x1f\x7féİΣβ–中\u0301\xa0\u200b\ufffd", max_size=25) | st.text(max_size=10)
normalizers = st.builds(Normalizer, st.booleans(), st.none() | st.booleans(), st.booleans())


@given(st.lists(st.lists(texts, max_size=3), max_size=4), normalizers)
@example([["Café cafe IL-1β; x–x"], ["CAFE"]], Normalizer())
def test_counts_match_bert_pre_tokenizer(documents, normalizer):
    words = [normalizer.create_word_splitter()(" ".join(document)) for document in documents]
    result = count_documents(documents, normalizer)
    assert result.occurrences == Counter(word for document in words for word in document)
    assert result.documents == Counter(word for document in words for word in set(document))


def test_running_words_are_whitespace_separated():
    assert count_documents([["IL-6 fell (p<0.05).", " Twice  over "]], Normalizer()).running_words == 5


def test_overlong_word_is_truncated():
    assert list(count_documents([["acgt" * 10_000]], Normalizer()).occurrences) == [("acgt" * 26)[:101]]


@pytest.mark.slow
def test_max_words_drops_rarest_words_independently_of_workers(invented_corpus, monkeypatch, capsys):
    monkeypatch.setattr(counts, "_MIN_PARALLEL_BYTES", 0)
    with open_corpus(invented_corpus) as corpus:
        assert len(corpus.shards("all")) > 1
        exact = count_words(corpus, Normalizer(), part="all")
        one, two = (
            count_words(corpus, Normalizer(), part="all", workers=count, max_words=200) for count in (1, 2)
        )
    assert list(one.occurrences.items()) == list(two.occurrences.items())
    assert len(one.occurrences) <= 200 < len(exact.occurrences)
    assert (one.occurrences["patients"], one.documents["patients"]) == (480, 40)
    assert sum(one.occurrences.values()) + one.dropped_occurrences == sum(exact.occurrences.values())
    assert "max_words=200" in capsys.readouterr().err
