"""Attributes, quantities and spelling correction, which need no model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocabkit.linking.attributes import compare_attributes, extract_attributes
from vocabkit.linking.names import RaggedArray
from vocabkit.linking.rewriting import SpellingCorrector


def compare_texts(mention, name):
    return compare_attributes(extract_attributes(mention), extract_attributes(name))


@pytest.mark.parametrize(
    ("mention", "name"),
    [
        ("nonrheumatic valve disorder", "Rheumatic valve disorder"),
        ("non-pressure ulcer", "Pressure ulcer"),
        ("unruptured aneurysm", "Ruptured aneurysm"),
        ("typical flutter", "Atypical flutter"),
        ("hernia without obstruction", "Hernia with obstruction"),
        ("hernia with gangrene, without obstruction", "Hernia with obstruction, without gangrene"),
        ("normal reflexes", "Reflex disturbance"),
        ("hypokalemia", "High blood potassium"),
        ("high-frequency hearing loss", "Low-frequency hearing loss"),
        ("epidural abscess", "Subdural abscess"),
        ("ER+ tumor", "ER-negative tumor"),
        ("R hip pain", "Pain in left hip"),
        ("both ankles swollen", "Swollen right ankle"),
        ("left-to-right shunt", "Right-to-left shunt"),
        ("third nerve palsy", "Nerve VI palsy"),
        ("hepatitis A", "Hepatitis B"),
        ("haloperidol .5 mg", "haloperidol 5 MG"),
        ("fentanyl 50 mg", "fentanyl 50 MCG"),
        ("morphine 10mg/5ml", "morphine 10 MG/ML"),
        ("ezetimibe/simvastatin 20/10 mg", "ezetimibe 10 MG / simvastatin 20 MG"),
        ("simvastatin 10 mg, ezetimibe 20 mg", "ezetimibe 10 MG / simvastatin 20 MG"),
        ("ramipril 5 mg tablet", "ramipril 5 MG Oral Capsule"),
    ],
)
def test_different_values_conflict(mention, name):
    assert compare_texts(mention, name).has_conflict


@pytest.mark.parametrize(
    ("mention", "name"),
    [
        ("nondiabetic coma", "Non-diabetic coma"),
        ("areflexia", "Loss of reflexes"),
        ("hypothalamic overactivity", "Increased hypothalamic activity"),
        ("lt hip pain", "Pain in left hip"),
        ("severe gout", "Gout"),
        ("a 3rd nerve palsy", "Third nerve palsy"),
        ("collagen 10 defect", "Collagen X defect"),
        ("digoxin 125 µg", "digoxin 0.125 MG"),
        ("morphine 10mg/5ml", "morphine 2 MG/ML"),
        ("cefazolin 1,000 mg", "cefazolin 1 g"),
        ("hydrocortisone 1% cream", "hydrocortisone 10 MG/ML Topical Cream"),
        ("ezetimibe/simvastatin 10/20 mg", "ezetimibe 10 MG / simvastatin 20 MG"),
    ],
)
def test_equal_or_broader_name_is_compatible(mention, name):
    comparison = compare_texts(mention, name)
    assert not comparison.has_conflict and not comparison.adds_subtype


@pytest.mark.parametrize("name", ["Left otitis", "Severe otitis", "Otitis type 2", "Recurrent otitis"])
def test_added_attribute_makes_a_subtype(name):
    assert compare_texts("otitis", name).adds_subtype


FRAGMENTS = [*"05.,/-+ %µ½٣(", " ", "mg", "ml", "non", "without", "left", "L", "x", "type", "normal", "pain"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join))
def test_text_does_not_differ_from_itself(text):
    assert not any(compare_texts(text, text))


@pytest.fixture(scope="module")
def corrector():
    names = "Pancreatitis|Tinnitus|Hodgkin's disease|Leukemia|Fiber|Ileum|Dysphagia|Hypertension|Prednisone"
    return SpellingCorrector(
        RaggedArray.from_texts([*names.split("|"), "Perineal tear", "Metformin", "Exostosis"])
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Acute pancraetitis", "Acute pancreatitis"),
        ("tinitus", "tinnitus"),
        ("hodgkin's", "hodgkin's"),
        ("hodkin's", "hodgkin's"),
        ("leucaemia", "leukemia"),
        ("fibre", "fiber"),
        ("metformen 500", "metformin 500"),
    ],
)
def test_misspelling_is_corrected(corrector, text, expected):
    assert corrector.correct_text(text) == expected


@pytest.mark.parametrize(
    "text", ["ilium", "dysphasia", "hypotension", "prednisolone", "peroneal", "enostosis"]
)
def test_real_word_is_not_corrected(corrector, text):
    assert corrector.correct_text(text) == text
