"""Glosses of real words, abstention on ordinary words, and the word generator."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.morphology.generation import generate_medical_words
from vocabkit.morphology.glossing import Glosser
from vocabkit.morphology.lexicon import DRUG, Lexicon, load_lexicon
from vocabkit.morphology.word_formation import load_common_english, load_simple_terms

ORDINARY = ["an", "or", "in", "otter", "postcard", "secretary", "temporary", "concept", "april", "penal"]


@pytest.fixture(scope="module")
def glosser(lexicon):
    return Glosser(lexicon)


@pytest.fixture(scope="module")
def generated_words(lexicon):
    return generate_medical_words(36_000, 1, lexicon)


def get_part_texts(explanation):
    return [explanation.word[part.start : part.end] for part in explanation.parts]


@pytest.mark.parametrize(
    ("parts", "gloss"),
    [
        ("nephr ectomy", "removal of the kidney"),
        ("arthr algia s", "joint pain"),
        ("arthr itides", "inflammation of the joint"),
        ("hepato spleno megaly", "enlarged liver and spleen"),
        ("hypo natr emia", "low sodium in the blood"),
        ("thrombocyto penia", "low platelet count"),
        ("brachy dactyly", "short fingers"),
        ("hydro nephr osis", "water in the kidney"),
        ("hypo plasia", "underdevelopment"),
        ("dys phagia", "difficulty swallowing"),
        ("sub lingu al", "under the tongue"),
        ("post prandi al", "after meal"),
        ("a febr ile", "without fever"),
        ("ren al", "kidney"),
        ("cervic al", "neck"),
        ("cervic itis", "inflammation of the cervix"),
        ("pneumon itis", "inflammation of the lung"),
        ("non painful", "not painful"),
        ("zorbul ectomy", "removal of the zorbul"),
    ],
)
def test_term_has_expected_morphemes_and_gloss(glosser, parts, gloss):
    explanation = glosser.explain(parts.replace(" ", ""))
    assert (get_part_texts(explanation), explanation.glosses[0]) == (parts.split(), gloss)


@pytest.mark.parametrize(
    ("parts", "gloss"),
    [
        ("zant olol", "beta blocker"),
        ("zanto pril", "ACE inhibitor"),
        ("oxel astine", "histamine H1 receptor antagonist"),  # and no ox + elastin + e
        ("zanto prazole", "proton pump inhibitor"),
        ("zanto piprazole", "atypical antipsychotic"),  # the longest stem wins
        ("zanto vastatin", "HMG-CoA reductase inhibitor"),
        ("hydrochloro thiazide", "thiazide diuretic"),  # and the rest of a name is not glossed
        ("cef zantime", "cephalosporin antibiotic"),
        ("zanto predni sone", "corticosteroid"),
    ],
)
def test_drug_is_glossed_by_stem_only(glosser, parts, gloss):
    explanation = glosser.explain(parts.replace(" ", ""))
    assert (get_part_texts(explanation), explanation.is_drug, gloss in explanation.glosses) == (
        parts.split(),
        True,
        True,
    )
    assert sum(bool(part.meaning) for part in explanation.parts) == 1


@pytest.mark.parametrize("word", ["sitosterol", "polypeptide", "deoxycytidine", "vinylbenzene", "globulin"])
def test_chemical_with_drug_like_ending_is_not_drug(glosser, word):
    assert not glosser.explain(word).is_drug


@pytest.mark.parametrize("word", ["dihydrouracil", "oxopentan", "sulfatide"])
def test_chemical_is_not_split_to_match_stem(glosser, word):
    assert not glosser.explain(word).is_drug


@pytest.mark.parametrize("parts", ["yl sulfamoyl", "prop ane diol", "contra indication"])
def test_word_is_split_at_morpheme_boundaries(glosser, parts):
    assert get_part_texts(glosser.explain(parts.replace(" ", ""))) == parts.split()


@pytest.mark.parametrize("word", [*ORDINARY, "aspirin", "troponin", "endocatch", "neuroquick"])
def test_ordinary_and_doubtful_words_have_no_gloss(glosser, word):
    assert glosser.explain(word) is None


@pytest.mark.slow
def test_under_one_percent_of_common_words_are_glossed(glosser):
    words = random.Random(0).sample(sorted(set(load_common_english()) - load_simple_terms()), 3000)
    assert sum(glosser.explain(word) is not None for word in words) < 30


def test_common_english_is_sorted():
    assert load_common_english() == sorted(load_common_english())


def test_extra_ordinary_words_need_more_evidence(lexicon, glosser):
    assert glosser.explain("zantolol")
    assert Glosser(lexicon, ["zantolol"]).explain("zantolol") is None


def test_every_simple_term_is_explained(glosser):
    assert [term for term in sorted(load_simple_terms()) if not glosser.explain(term)] == []


FRAGMENTS = [
    "nephr",
    "o",
    "itis",
    "s",
    "hyper",
    "a",
    "x",
    "al",
    "ly",
    "e",
    "olol",
    "cef",
    "meth",
    "yl",
    "é",
    "non",
]


@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=25))
def test_explanation_covers_word_exactly(glosser, pieces):
    word = "".join(pieces)
    if explanation := glosser.explain(word):
        assert "".join(get_part_texts(explanation)) == explanation.word == word
        assert 0.5 <= explanation.confidence <= 1
        assert all(gloss and "{" not in gloss for gloss in explanation.glosses)


def test_user_meanings_override_builtin_patterns(write_affixes):
    lexicon = load_lexicon(["builtin", write_affixes("zorb/o: ball\n-itis: flare\n-quax: sleeping drug")])
    glosser = Glosser(lexicon)
    assert glosser.explain("zorbectomy").glosses[0] == "removal of the ball"
    assert glosser.explain("nephritis").glosses[0] == "kidney flare"
    assert get_part_texts(glosser.explain("tilmoquax")) == ["tilmo", "quax"]


@pytest.mark.slow
def test_generated_words_are_distinct_and_seeded(generated_words, lexicon):
    assert len({explanation.word for explanation in generated_words}) == 36_000
    assert sum(explanation.is_drug for explanation in generated_words) == 36_000 // 5
    assert all(
        "".join(get_part_texts(explanation)) == explanation.word and explanation.glosses
        for explanation in generated_words
    )
    small_lexicon = Lexicon(tuple(e for e in lexicon.entries if e.forms[0].kind != "root" or e.written < "b"))
    assert (
        generate_medical_words(300, 2, small_lexicon)
        == generate_medical_words(300, 2, small_lexicon)
        != generate_medical_words(300, 3, small_lexicon)
    )


def test_list_without_classes_generates_nothing(write_affixes):
    assert generate_medical_words(100, 0, load_lexicon([write_affixes("zorb/o: ball\n-itis: flare")])) == []


@pytest.mark.slow
def test_generated_words_include_real_words_and_all_drug_stems(generated_words, lexicon):
    real = "gastritis nephrectomy hypokalemia microcephaly hematuria renal dyspnea cholelithiasis alopecia"
    assert set(real.split()) <= {explanation.word for explanation in generated_words}
    forms = {part.form for explanation in generated_words for part in explanation.parts}
    assert [
        entry.written for entry in lexicon.entries if entry.classes == DRUG and entry.written not in forms
    ] == []


@pytest.mark.slow
def test_glosser_recovers_most_generated_glosses(generated_words, glosser):
    same = [
        (parsed := glosser.explain(explanation.word)) and parsed.glosses == explanation.glosses
        for explanation in generated_words[:1000]
    ]
    assert sum(map(bool, same)) > 800
