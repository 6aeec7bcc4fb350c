"""Hard-wrapped text gives the sentences of the unwrapped text; intended line breaks end a sentence."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.data.source import create_source
from vocabkit.finetune.data.spans import find_paragraph_bounds, segment_document
from vocabkit.finetune.tasks import TASKS

PARAGRAPH = (
    "The man came to the ward late on Sunday with worsening Crohn disease and a new deep vein thrombosis. "
    "His sister has non-Hodgkin lymphoma, and Dr. Lee treated her for Graves disease in 2019. "
    "He takes folic acid every morning and denies chest pain."
)
ITEMS = ["Iron deficiency anaemia", "Gout", "1. Folic acid 5 mg daily", "2. Zinc", "- rest", "- fluids"]


def split_words(text):
    sentences = segment_document("note", "group", text)
    for sentence in sentences:
        assert all(map(text.startswith, sentence.words, sentence.starts))
    return [sentence.words for sentence in sentences]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize("change_case", [str, str.upper])
def test_wrapped_note_has_the_sentences_of_the_unwrapped_note(newline, change_case):
    lines = list(map(change_case, ["HISTORY", PARAGRAPH, "", "Problems:", *ITEMS, "", PARAGRAPH]))
    expected = [words for line in lines for words in split_words(line)]
    for width in range(40, 121):
        wrapped_lines = [part for line in lines for part in textwrap.wrap(line, width) or [""]]
        assert split_words(newline.join(wrapped_lines)) == expected, width


@pytest.mark.parametrize(
    "text",
    [
        "The man came to the ward late on Sunday with worsening\nCrohn disease.",
        "THE MAN CAME TO THE WARD LATE ON SUNDAY WITH DEEP VEIN\nTHROMBOSIS WHICH WAS TREATED AT ONCE "
        "WITH ORAL FOLIC\nACID",
    ],
)
def test_short_wrapped_note_is_one_sentence(text):
    assert split_words(text) == split_words(text.replace("\n", " "))


@pytest.mark.parametrize(
    "text",
    [
        "CHRONIC OBSTRUCTIVE PULMONARY DISEASE\nDIABETES MELLITUS\nGOUT",
        "DISCHARGE SUMMARY OF THE DEPARTMENT OF INTERNAL MEDICINE\nGout was treated.",
        "Assessment after the second course of oral antibiotics\nThe cough is gone.",
        "METFORMIN 500 MG TWICE DAILY WITH THE MORNING MEAL ONLY\nASPIRIN 81 MG ONCE DAILY.",
        "- chronic obstructive pulmonary disease since childhood\n- gout\n- asthma.",
    ],
)
def test_intended_line_breaks_end_sentences(text):
    assert split_words(text) == [words for line in text.split("\n") for words in split_words(line)]


def test_training_span_across_a_wrap_is_one_entity():
    text = "THE MAN CAME TO THE WARD LATE ON SUNDAY WITH DEEP VEIN\r\nTHROMBOSIS."
    records = [{"text": text, "spans": [[text.index("DEEP"), len(text) - 1, "Disease"]]}]
    (sentence,) = TASKS["ner"].read_examples(create_source(records, "records"), FinetuneSettings())
    assert sentence.label[-4:] == ("B-Disease", "I-Disease", "I-Disease", "O")


@given(st.lists(st.sampled_from(["WORD OF " * 4, "and so on ", "PLAN: ", "1. ", ".", "-", *"\n\r\f\x85 "])))
def test_paragraph_bounds_partition_the_text(parts):
    text = "".join(parts)
    assert "".join(text[start:end] for start, end in find_paragraph_bounds(text)) == text
