"""The lattice paths used in selection match the real tokenizers."""

from hypothesis import given
from hypothesis import strategies as st

from vocabkit.tokenization.tokens import SPECIAL_TOKENS, UNK
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.lattice import (
    build_edges,
    convert_to_scores,
    find_greedy_path,
    find_viterbi_path,
)

WORDS = st.text("abc", min_size=1, max_size=9)
PIECES = st.tuples(st.sampled_from(["", "##"]), st.text("abc", min_size=1, max_size=4)).map("".join)
COSTS = st.dictionaries(PIECES, st.floats(-2, 30), max_size=25)
LETTERS = {marker + letter: 9.0 for marker in ("", "##") for letter in "abc"}


def create_unigram(costs):
    tokens = (*SPECIAL_TOKENS, *costs)
    return Vocabulary(tokens, segmenter="unigram", scores=convert_to_scores(tokens, costs, ()))


@given(st.lists(PIECES, unique=True, min_size=8), WORDS)
def test_greedy_path_matches_wordpiece(pieces, word):
    vocabulary = Vocabulary((*SPECIAL_TOKENS, *pieces))
    path = find_greedy_path(build_edges(word, vocabulary.ids, {}), len(word), [0.0] * len(vocabulary))
    assert ([vocabulary.tokens[edge[2]] for edge in path] or [UNK]) == vocabulary.cut([word])[0]


@given(COSTS, WORDS)
def test_viterbi_path_matches_unigram(costs, word):
    vocabulary = create_unigram(LETTERS | costs)
    final_costs = [-score for score in vocabulary.scores]
    path_cost = sum(
        final_costs[edge[2]]
        for edge in find_viterbi_path(build_edges(word, vocabulary.ids, {}), len(word), final_costs)
    )
    assert abs(path_cost - sum(final_costs[token_id] for token_id in vocabulary.encode([word])[0])) < 1e-6


@given(COSTS)
def test_whole_word_token_is_never_split(costs):
    words = [token for token in costs if not token.startswith("##")]
    assert create_unigram(LETTERS | costs).cut(words) == [[word] for word in words]
