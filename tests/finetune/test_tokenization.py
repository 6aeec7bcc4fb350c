import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.data.examples import Pair, Sentence, SingleText
from vocabkit.finetune.model.tokenization import ExampleTokenizer, truncate_pair
from vocabkit.finetune.tasks import TASKS

TRUNCATIONS = st.sampled_from(["longest_first", "only_first", "only_second", "head_tail"])


@given(st.integers(0, 30), st.integers(0, 30), st.integers(2, 40), TRUNCATIONS)
def test_truncate_pair_fills_budget_and_empties_neither_text(first, second, budget, truncation):
    kept = truncate_pair(list(range(first)), list(range(second)), budget, truncation)
    assert len(kept[0]) + len(kept[1]) == min(budget, first + second)
    assert (bool(kept[0]), bool(kept[1])) == (bool(first), bool(second))


@pytest.mark.parametrize(
    ("truncation", "expected"),
    [
        ("longest_first", ("abcd", "1234")),
        ("only_first", ("ab", "123456")),
        ("only_second", ("abcdef", "12")),
        ("head_tail", ("abef", "1256")),
    ],
)
def test_truncate_pair_applies_each_strategy(truncation, expected):
    assert tuple(map("".join, truncate_pair(list("abcdef"), list("123456"), 8, truncation))) == expected


@given(st.integers(1, 12), st.integers(1, 12))
def test_pair_ids_match_tokenizer(vocabulary, first, second):
    texts = " ".join(["takes", "pains"] * 6).split()[:first], [f"w{n}" for n in range(second)]
    pair = Pair("1", "g", " ".join(texts[0]), " ".join(texts[1]))
    encoder = ExampleTokenizer(vocabulary, FinetuneSettings(max_length=16), [])
    [row] = encoder.encode_joined([pair])
    reference = vocabulary.tokenizer()
    assert (
        encoder.truncated.total
        == encoder.truncated.by_max_length
        == (len(reference.encode(pair.first, pair.second)) > 16)
    )
    reference.enable_truncation(16)
    expected = reference.encode(pair.first, pair.second)
    assert (row.sequences[0].ids, row.sequences[0].type_ids) == (expected.ids, expected.type_ids)


@given(st.integers(1, 60), st.integers(0, 60))
def test_windows_cover_every_token_of_both_texts(vocabulary, first, second):
    texts = " ".join(f"w{n}" for n in range(first)), " ".join(f"w{n}" for n in range(second))
    pair = (Pair if second else SingleText)("1", "g", *texts)
    encoder = ExampleTokenizer(vocabulary, FinetuneSettings(max_length=16), [])
    [row] = encoder.encode_windows([pair])
    assert not encoder.truncated.total and max(len(window.ids) for window in row.sequences) <= 16
    read = {
        (kind, vocabulary.tokens[n])
        for ids, kinds, _ in row.sequences
        for n, kind in zip(ids, kinds, strict=True)
    }
    assert read >= {(side, word) for side, text in enumerate(texts) for word in text.split()}


def test_max_words_truncates_before_tokenizing(vocabulary):
    encoder = ExampleTokenizer(vocabulary, FinetuneSettings(max_words=4), [])
    [row] = encoder.encode_joined([Pair("1", "g", "pains pains pains", "w1 w2 w3")])
    assert (
        " ".join(vocabulary.tokens[i] for i in row.sequences[0].ids)
        == "[CLS] pain ##s pain ##s [SEP] w1 w2 [SEP]"
    )
    assert (encoder.truncated.total, encoder.truncated.by_max_length) == (1, 0)


@pytest.mark.parametrize("settings", [FinetuneSettings(max_length=8), FinetuneSettings(max_words=3)])
def test_every_word_of_long_sentence_is_tagged(vocabulary, settings):
    words, tags = ("pains", "\u200b", "w1", "." * 20, "w2") * 2, ("B", "I", "O", "O", "B") * 2
    encoder = ExampleTokenizer(vocabulary, settings, ["O", "B", "I"])
    rows = encoder.encode_sentences([Sentence("1", "g", words, tags)])
    firsts = [
        vocabulary.tokens[row.sequences[0].ids[index]]
        for row in rows
        for index in row.sequences[0].word_starts
    ]
    assert firsts == ["pain", ".", "w1", ".", "w2"] * 2
    assert [target for row in rows for target in row.targets] == [1, 2, 0, 0, 1] * 2
    assert (encoder.truncated.total, encoder.truncated.by_max_length) == (1, settings.max_words is None)
    assert max(row.length for row in rows) <= settings.max_length


def decode_nli_labels(cases, listwise=True):
    pairs = [Pair(name, group, group, name) for name, group, _ in cases]
    rows = TASKS["nli"].decode_outputs(
        pairs,
        np.array([row for _, _, row in cases]),
        TASKS["nli"].labels.names,
        FinetuneSettings(listwise=listwise),
    )
    return {row.id: row.label[0] for row in rows}


def test_listwise_decoding_maximizes_joint_probability():
    cases = [("a", "P", [0.6, 0.39, 0.01]), ("b", "P", [0.55, 0.05, 0.4]), ("c", "P", [0.04, 0.01, 0.95])]
    others = [("d", "Q", [0.9, 0.1, 0.0]), ("e", "Q", [0.9, 0.1, 0.0])]
    assert decode_nli_labels(cases + others) == {"a": "n", "b": "e", "c": "c", "d": "e", "e": "e"}
    assert decode_nli_labels(cases, listwise=False) == {"a": "e", "b": "e", "c": "c"}


@given(st.lists(st.lists(st.sampled_from([0.0, 0.2, 0.5]), min_size=3, max_size=3), min_size=8, max_size=8))
def test_listwise_decoding_is_independent_of_row_order(probabilities):
    cases = [(f"h{number}", f"P{number // 3}", row) for number, row in enumerate(probabilities)]
    assert decode_nli_labels(cases) == decode_nli_labels(random.Random(0).sample(cases, len(cases)))


def test_qa_ranks_answers_within_question():
    answers = [
        Pair(name, "g", "", "", None, name[0], rank) for rank, name in enumerate(["1a", "2a", "1b", "1c"])
    ]
    rows = TASKS["qa"].decode_outputs(
        answers,
        np.array([[0.8, 0.2], [0.1, 0.9], [0.3, 0.7], [0.3, 0.7]]),
        TASKS["qa"].labels.names,
        FinetuneSettings(),
    )
    assert [(row.id, row.label) for row in rows] == [
        ("1b", "correct"),
        ("1c", "correct"),
        ("1a", "incorrect"),
        ("2a", "correct"),
    ]
