"""The morpheme posteriors of the probabilistic grammar."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.morphology.likelihood import ProbabilisticGrammar

FRAGMENTS = ["nephr", "o", "itis", "s", "hyper", "x", "ly", "e"]


@pytest.fixture(scope="module")
def grammar(lexicon):
    return ProbabilisticGrammar(lexicon)


@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=6).map("".join))
def test_posteriors_of_each_letter_sum_to_at_most_one(grammar, word):
    posteriors = grammar.compute_posteriors(word)
    for index in range(len(word)):
        assert sum(span.probability for span in posteriors if span.start <= index < span.end) < 1 + 1e-9
