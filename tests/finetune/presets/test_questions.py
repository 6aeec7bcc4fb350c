import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.finetune.presets.questions import (
    QUESTION_KINDS,
    QuestionIndex,
    extract_request,
    parse_faq,
    parse_title,
)

MESSAGE = (
    "My aunt in Leeds has had gout since March and her toes swell badly at night. Is cherry juice useful?"
)


@pytest.mark.parametrize("kind", QUESTION_KINDS)
def test_template_parses_to_its_kind_and_focus(kind):
    faq = parse_faq(QUESTION_KINDS[kind].template.format("Lyme Disease"))
    assert (faq.focus, faq.kinds) == ("lyme disease", {kind})


@pytest.mark.parametrize(
    ("text", "focus", "kinds"),
    [
        ("How Is Gout Diagnosed and Treated?", "gout", {"diagnosis", "treatment"}),
        ("What are survival rates for gout?", "rates gout", {"prognosis"}),
        ("What is (are) Radiation Therapy ?", "radiation therapy", {"information"}),
    ],
)
def test_parse_faq_handles_other_wordings(text, focus, kinds):
    assert parse_faq(text)[1:3] == (focus, kinds)


@pytest.mark.parametrize(
    ("title", "focus", "kinds", "form"),
    [
        ("Gout", "gout", set(), "page"),
        ("Influenza (flu)", "influenza", set(), "page"),
        ("Irritable bowel (IBS)", "irritable bowel", set(), "page"),
        ("Irritable bowel (IBS) (Treatment)", "irritable bowel", {"treatment"}, "section"),
        ("Gout (Outlook (Prognosis))", "gout", {"prognosis"}, "section"),
        ("Gout (Gout, Gouty arthritis, Treatable gout)", "gout", set(), "synonyms"),
        ("What causes Gout?", "gout", {"cause"}, "question"),
    ],
)
def test_parse_title_detects_form(title, focus, kinds, form):
    assert parse_title(f"{title}: Its symptoms (pain): many.")[1:] == (focus, kinds, form)


def test_extract_request_drops_narrative():
    assert extract_request(MESSAGE) == "Is cherry juice useful?"
    assert extract_request("Gout. Toes.") == "Gout. Toes."


@given(st.text(alphabet="(): ,?Wwhatis", max_size=60) | st.text())
def test_any_text_parses_and_is_its_own_duplicate(text):
    assert parse_title(text).kinds <= set(QUESTION_KINDS)
    assert QuestionIndex([text]).find_duplicate(text)


@pytest.mark.parametrize(
    "copy",
    [MESSAGE.upper(), f"Gout question. {MESSAGE} Thanks, NAME", MESSAGE.replace("Leeds", "[LOCATION]")],
)
def test_edited_copy_is_duplicate(copy):
    assert QuestionIndex([MESSAGE]).find_duplicate(copy)
    assert QuestionIndex([copy]).find_duplicate(MESSAGE)


def test_same_template_with_other_condition_is_not_duplicate():
    index = QuestionIndex(["What are the treatments for Gout ?", MESSAGE])
    assert index.find_duplicate("what are the treatments for gout")
    assert not index.find_duplicate("What are the treatments for Lupus ?")
    assert not index.find_duplicate("What causes Gout ?")
