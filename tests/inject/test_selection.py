"""The token selector and the token sources of `adapt`, without a model."""

import string
from functools import partial

import pytest

from vocabkit.morphology.glossing import Glosser
from vocabkit.privacy import ALLOW_ALL_WORDS
from vocabkit.tokenization.editing import add_pieces, find_new_ids
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import Vocabulary
from vocabkit.vocab.injection.morphemes import add_morphemes, infer_token_meanings, protect_listed_words
from vocabkit.vocab.injection.protection import ProtectedWordScorer, add_safe_tokens
from vocabkit.vocab.injection.selection import select_tokens
from vocabkit.vocab.injection.token_sources import add_shortening_tokens

LETTERS = string.ascii_lowercase
BASE = Vocabulary((*SPECIAL_TOKENS, *LETTERS, *(f"##{letter}" for letter in LETTERS)))


def get_new_tokens(vocabulary):
    return [vocabulary.tokens[token_id] for token_id in find_new_ids(vocabulary, BASE)]


def test_selector_keeps_preferred_then_highest_gain_within_budget():
    scorer = ProtectedWordScorer(partial(add_pieces, BASE), {"aa": 1, "bb": 5, "cc": 2, "dd": 9}, [])
    selection = select_tokens(scorer, 2, preferred={"aa"})
    assert (selection.pieces, set(selection.rejected)) == (["aa", "dd"], {"bb", "cc"})


def test_selector_removes_shorter_piece_exposed_in_protected_word():
    scorer = ProtectedWordScorer(
        partial(add_pieces, BASE), dict.fromkeys(["pesk", "pes", "zorb"], 0), ["pesky"]
    )
    assert select_tokens(scorer, 3).pieces == get_new_tokens(scorer.vocabulary) == ["zorb"]


@pytest.mark.parametrize(("gain", "expected"), [(3, []), (4, ["pes"])])
def test_gain_must_cover_occurrences_in_protected_words(gain, expected):
    scorer = ProtectedWordScorer(
        partial(add_pieces, BASE), {"pes": gain}, ["pesky", "pest"], occurrence_cost=2
    )
    assert select_tokens(scorer, 1).pieces == expected


def test_add_safe_tokens_skips_part_of_common_word():
    assert get_new_tokens(add_safe_tokens(BASE, ["postc", "HTN"])) == ["htn"]


def test_protect_listed_words_removes_piece_of_research_word():
    vocabulary = protect_listed_words(add_pieces(BASE, ["apopt", "zorb"]), BASE)
    assert get_new_tokens(vocabulary) == ["zorb"]


@pytest.mark.slow
def test_add_morphemes_gives_shared_suffix_a_token_with_its_meaning():
    glosser = Glosser()
    words = [glosser.explain(f"{root}ectomy") for root in ("nephr", "gastr", "hepat", "splen", "hyster")]
    vocabulary = add_morphemes(BASE, words)
    assert get_new_tokens(vocabulary) == ["##ectomy"]
    meanings = infer_token_meanings(vocabulary, find_new_ids(vocabulary, BASE), words)
    assert meanings == {vocabulary.ids["##ectomy"]: (words[0].parts[-1].meaning,)}


@pytest.mark.parametrize(("high_drift", "low_drift"), [("fever", "cough"), ("cough", "fever")])
def test_shortening_ranks_low_drift_first(high_drift, low_drift):
    documents = [[f"{letter} fever", f"cough {letter}"] for letter in "abcd"]
    vocabulary = add_shortening_tokens(
        BASE,
        BASE,
        documents,
        [],
        percent=10,
        phrases=True,
        min_sources=3,
        allowlist=ALLOW_ALL_WORDS,
        measure_drift=lambda pieces: [1.0 if piece == high_drift else 0.1 for piece in pieces],
    )
    assert get_new_tokens(vocabulary) == [low_drift, high_drift]
