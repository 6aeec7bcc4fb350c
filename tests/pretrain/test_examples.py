"""Tokens, masks and examples."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from vocabkit import VocabkitError
from vocabkit.corpus import open_corpus
from vocabkit.pretrain import Recipe
from vocabkit.pretrain.data import tokens
from vocabkit.pretrain.data.examples import IGNORE_INDEX, ExampleSampler, Masker, open_example_sampler
from vocabkit.pretrain.data.rng import StatelessRng
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.tokens import SPECIAL_TOKENS, AddedToken
from vocabkit.tokenization.vocabulary import Vocabulary, load_vocabulary

PAD, UNK, CLS, SEP, MASK = range(5)


def unmask_batch(batch):
    rows = batch.input_ids.copy()
    visible_ids = np.take_along_axis(rows, batch.positions, axis=1)
    np.put_along_axis(
        rows, batch.positions, np.where(batch.labels == IGNORE_INDEX, visible_ids, batch.labels), axis=1
    )
    return rows


def tokenize_to_cache(corpus, vocabulary, cache):
    with open_corpus(corpus) as opened:
        return tokens.tokenize_corpus("corpus", opened, vocabulary, cache)


@given(st.integers(1, 700), st.integers(0, 2**62))
def test_permute_indices_is_a_permutation(size, key):
    order = StatelessRng(key, [0] * size).permute_indices(np.arange(size), size)
    assert sorted(order) == list(range(size))


def test_masker_neither_selects_nor_inserts_special_tokens():
    vocabulary = Vocabulary((*SPECIAL_TOKENS, "[unused0]", "", "a", "b"))
    rows = np.tile([CLS, 7, SEP, PAD], (2000, 1))
    input_ids, positions, labels = Masker(vocabulary, False).mask_tokens(
        rows, 0.15, StatelessRng(1, range(2000))
    )
    assert (positions == 1).all()
    assert (labels == 7).all()
    assert (input_ids[:, [0, 2, 3]] == [CLS, SEP, PAD]).all()
    assert set(input_ids[:, 1]) == {MASK, 7, 8}


@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_masking_ratios_match_bert(rate):
    vocabulary = Vocabulary((*SPECIAL_TOKENS, *map(str, range(2000))))
    rows = np.random.default_rng(0).integers(5, 2005, (1000, 128))
    rows[:, 0], rows[:, -1] = CLS, SEP
    input_ids, positions, labels = Masker(vocabulary, False).mask_tokens(
        rows, rate, StatelessRng(1, range(1000))
    )
    visible_ids = np.take_along_axis(input_ids, positions, axis=1)
    assert (labels != IGNORE_INDEX).sum() / (1000 * 126) == pytest.approx(rate, abs=0.005)
    assert (visible_ids == MASK).mean() == pytest.approx(0.8, abs=0.01)
    assert (visible_ids == labels).mean() == pytest.approx(0.1, abs=0.01)
    assert np.bincount(positions.ravel())[1:].min() > 0.7 * 1000 * rate


@given(st.lists(st.sampled_from([UNK, SEP, 5, 6, 6]), min_size=6, max_size=40), st.integers(0, 99))
def test_whole_word_masking_never_splits_a_word(middle, key):
    rows = np.array([[CLS, *middle, SEP]])
    masker = Masker(Vocabulary((*SPECIAL_TOKENS, "a", "##b")), whole_words=True)
    _, positions, labels = masker.mask_tokens(rows, 0.4, StatelessRng(key, [0]))
    selected = set(positions[labels != IGNORE_INDEX])
    assert all(rows[0, position] > MASK for position in selected)
    for position in range(1, len(middle) + 1):
        if rows[0, position] == 6 and rows[0, position - 1] > MASK:
            assert (position in selected) == (position - 1 in selected)


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "phrases"])
@given(st.lists(st.lists(st.text("abAé σΣ.中\u00a0\u0301\t", max_size=12), max_size=3), max_size=4))
def test_word_cache_matches_tokenizer(kind, documents):
    vocabulary = Vocabulary(
        (*SPECIAL_TOKENS, "a", "b", "e", "σ", ".", "中", "ab", "##a", "##b", "##σ", "a b")
    )
    if kind == "unigram":
        vocabulary = replace(vocabulary, segmenter="unigram", scores=(-1.0,) * len(vocabulary))
    if kind == "phrases":
        vocabulary = replace(vocabulary, added=(AddedToken("a b"),))
    document_ids = ([token for ids in vocabulary.encode(document) for token in ids] for document in documents)
    expected = [token for ids in document_ids if ids for token in (*ids, SEP)]
    tables = tokens.iter_token_tables(documents, vocabulary)
    assert [token for table in tables for token in table["token"].to_pylist()] == expected


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "modernbert"])
@pytest.mark.parametrize("phrases", [(), ("of the", "in patients with")])
@pytest.mark.slow
def test_word_cache_matches_every_tokenizer_family(toy_model, toy_sentences, kind, phrases):
    vocabulary = add_pieces(load_vocabulary(toy_model(kind)), phrases)
    sentences = [*toy_sentences[:50], "Pain (of the knee), in patients with gout: 5 µg."]
    (table,) = tokens.iter_token_tables([sentences], vocabulary)
    ids = table["token"].to_pylist()
    assert ids == [*chain.from_iterable(vocabulary.encode(sentences)), vocabulary.get_special_id("sep")]
    assert any(map(vocabulary.is_phrase, ids)) == bool(phrases)


@pytest.mark.slow
def test_whole_word_masking_treats_phrase_as_one_word(toy_model):
    vocabulary = add_pieces(load_vocabulary(toy_model("roberta")), ["##, and"])
    *word, phrase = ids = vocabulary.encode("nephrolithotomy, and")
    assert len(word) > 1 and vocabulary.is_phrase(phrase)
    rows = np.tile([vocabulary.get_special_id("cls"), *ids * 4, vocabulary.get_special_id("sep")], (200, 1))
    _, positions, labels = Masker(vocabulary, True).mask_tokens(rows, 0.4, StatelessRng(1, range(200)))
    selected = np.zeros(rows.shape, dtype=bool)
    np.put_along_axis(selected, positions, labels != IGNORE_INDEX, axis=1)
    pieces, phrases = selected[:, 1 : len(ids)], selected[:, len(ids)]
    assert (pieces == pieces[:, :1]).all()
    assert len(set(zip(pieces[:, 0], phrases, strict=True))) == 4


@pytest.mark.slow
def test_parallel_tokenization_matches_serial(toy, tmp_path):
    def read_token_file(workers):
        with open_corpus([toy.corpus, toy.general]) as corpus:
            assert len(corpus.shards("train")) > 1
            result = tokens.tokenize_corpus(
                "corpus", corpus, toy.vocabulary, tmp_path / str(workers), workers
            )
        return Path(result.directory, "train.arrow").read_bytes()

    assert read_token_file(2) == read_token_file(1)


def test_special_tokens_in_text_are_tokenized_as_text(toy):
    (table,) = tokens.iter_token_tables([["the [MASK] [SEP] the"]], toy.vocabulary)
    assert not {MASK, SEP} & set(table["token"].to_pylist()[:-1])


def test_chunk_and_cache_sizes_do_not_affect_examples(toy, tmp_path, monkeypatch):
    def build_batch(cache):
        corpus = tokenize_to_cache(toy.corpus, toy.vocabulary, cache)
        return open_example_sampler([corpus], "train", toy.vocabulary, Recipe()).build_batch(
            "a", 32, np.arange(200)
        )

    whole = build_batch(tmp_path / "whole")
    monkeypatch.setattr(tokens, "CHUNK_TOKENS", 20)
    monkeypatch.setattr(tokens, "MAX_CACHED_WORDS", 3)
    np.testing.assert_equal(build_batch(tmp_path / "chunks"), whole)


def test_token_cache_is_reused_and_corruption_is_reported(toy, tmp_path):
    corpus = tokenize_to_cache(toy.corpus, toy.vocabulary, tmp_path)
    (file,) = tmp_path.glob("*/train.arrow")
    assert len(Dataset.from_file(str(file))) == corpus.token_counts["train"]
    file.write_bytes(file.read_bytes()[:-500])
    assert tokenize_to_cache(toy.corpus, toy.vocabulary, tmp_path) == corpus
    with pytest.raises(VocabkitError, match=r"train\.arrow"):
        open_example_sampler([corpus], "train", toy.vocabulary, Recipe())


class SequentialStream:
    """A stream in which each token id is its offset plus 5, and a sentence starts every ten tokens."""

    def __len__(self):
        return 3000

    def read_into(self, start, ids, starts_sentence):
        offsets = (start + np.arange(len(ids))) % len(self)
        ids[:], starts_sentence[:] = offsets + 5, offsets % 10 == 0


def create_sequential_sampler(**overrides):
    vocabulary = Vocabulary((*SPECIAL_TOKENS, *map(str, range(3000))))
    return ExampleSampler([SequentialStream()], [1], vocabulary, Recipe(**overrides))


def test_epoch_covers_every_token_once_in_new_order():
    rows = unmask_batch(create_sequential_sampler(next_sentence=False).build_batch("a", 32, np.arange(200)))[
        :, 1:-1
    ]
    for epoch in rows[:100], rows[100:]:
        assert sorted(epoch.ravel()) == list(range(5, 3005))
    assert (rows[:100, 0] != rows[100:, 0]).mean() > 0.9


def test_frequencies_follow_text_and_are_positive():
    frequencies = create_sequential_sampler().estimate_frequencies(3100)
    assert frequencies.sum() == pytest.approx(1)
    assert frequencies[5:3005].min() > frequencies[3005:].max() > 0


def test_pair_splits_at_sentence_with_correct_label():
    batch = create_sequential_sampler().build_batch("a", 32, np.arange(400))
    for row, types, is_random in zip(
        unmask_batch(batch), batch.token_type_ids, batch.next_sentence_label, strict=True
    ):
        middle, end = np.flatnonzero(row == SEP)
        assert (row[0], end) == (CLS, 31)
        assert 1 < middle < 30
        assert list(types) == [0] * (middle + 1) + [1] * (31 - middle)
        assert (row[middle + 1] - 5) % 10 == 0
        assert ((row[middle + 1] - row[middle - 1]) % 3000 == 1) == (not is_random)
    assert batch.next_sentence_label.mean() == pytest.approx(0.5, abs=0.08)


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=5), st.booleans())
def test_example_depends_only_on_seed_and_index(indices, whole_words):
    examples = create_sequential_sampler(whole_word_masking=whole_words)
    together = examples.build_batch("a", 32, np.array(indices))
    alone = examples.build_batch("a", 32, np.array(indices[-1:]))
    np.testing.assert_equal([part[-1:] for part in together], list(alone))
    reseeded = create_sequential_sampler(seed=1).build_batch("a", 32, np.array(indices))
    assert (reseeded.input_ids != together.input_ids).any()


def test_every_batch_follows_corpus_weights(toy, tmp_path):
    corpora = [tokenize_to_cache(corpus, toy.vocabulary, tmp_path) for corpus in (toy.corpus, toy.general)]
    examples = open_example_sampler(corpora, "train", toy.vocabulary, Recipe(corpus_weights=(3, 1)))
    general = [toy.vocabulary.ids[stem] for stem in toy.general_stems]
    for first in 0, 32, 9_984, 10**9:
        rows = unmask_batch(examples.build_batch("a", 32, first + np.arange(32)))
        assert Counter(np.isin(rows, general).any(axis=1).tolist()) == {False: 24, True: 8}
