import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from vocabkit.privacy import build_allowlist
from vocabkit.tokenization.editing import add_pieces
from vocabkit.tokenization.pipelines import create_trie_pattern
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import Vocabulary, load_vocabulary
from vocabkit.vocab.injection.terms import rank_phrases

CHARACTERS = string.ascii_lowercase + string.digits
LETTERS = Vocabulary(
    (*SPECIAL_TOKENS, *string.punctuation, *CHARACTERS, *(f"##{character}" for character in CHARACTERS))
)
WORDS = st.text("abc", min_size=2, max_size=7)


def test_savings_sum_to_tokenizer_saving():
    documents = [[f"pain in the {part} and pain in the back ({part})."] for part in ["leg", "arm", "hip"] * 3]
    ranked = rank_phrases(LETTERS, documents, 5, terms=True, allowlist=build_allowlist(documents))
    texts = [text for document in documents for text in document]
    before, after = (
        sum(map(len, v.encode(texts))) for v in (LETTERS, add_pieces(LETTERS, (c.piece for c in ranked)))
    )
    assert sum(candidate.saving for candidate in ranked) == before - after > before / 2


@given(
    st.sets(st.text("ab -]^\\(.", min_size=1, max_size=3), min_size=1, max_size=16),
    st.text("ab -]^\\(.", max_size=4),
)
def test_phrase_pattern_matches_longest_phrase(phrases, text):
    match = re.match(create_trie_pattern(phrases), text)
    assert (match and match[0]) == max(filter(text.startswith, phrases), key=len, default=None)


@pytest.fixture(scope="module")
def small_bpe(tmp_path_factory):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.train_from_iterator([" abc cab abca bba cc acab"], trainers.BpeTrainer(show_progress=False))
    tokenizer.save(str(path := tmp_path_factory.mktemp("bpe") / "tokenizer.json"))
    return load_vocabulary(path)


@given(
    st.lists(st.tuples(st.sampled_from(["", "##"]), WORDS).map("".join), max_size=6),
    st.lists(WORDS),
    st.booleans(),
)
def test_new_merges_are_reachable_and_split_no_base_token(small_bpe, pieces, words, eager):
    extended = add_pieces(small_bpe, pieces, eager=eager)
    model = extended.tokenizer().model
    assert all(len(model.tokenize(token)) == 1 for token in extended.tokens)
    for before, after in zip(small_bpe.encode(words), extended.encode(words), strict=True):
        assert before == after or max(after) >= len(small_bpe)
