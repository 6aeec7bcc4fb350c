import runpy
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.corpus.sentences.lines import split_paragraphs

STORY = (
    "She fell on the stairs of her house on day 2. She could not stand afterwards and was brought in by her "
    "son, who says that she has been unsteady for weeks and eats little"
)
NOTE = [
    f"HISTORY: {STORY}",
    "Home medications:",
    "warfarin 5 mg at night",
    "calcium with vitamin D",
    "fish oil",
    "PHYSICAL EXAMINATION",
    "LUNGS: Clear on both sides, with no wheeze and no crackles at either of the bases",
    "Abdomen: Soft.",
    "PLAN:",
    "1. Keep her in bed until the films of the hip have been read by a radiologist, then walk b.i.d.",
    "2. Hold warfarin",
    "- call the son",
]


@pytest.mark.parametrize("case", [str, str.upper])
@pytest.mark.parametrize("width", [44, 60, 72, 79])
def test_paragraphs_are_independent_of_wrapping(width, case):
    wrapped = "\n".join(textwrap.fill(line, width) for line in NOTE)
    assert split_paragraphs(case(wrapped)) == split_paragraphs(case("\n".join(NOTE))) == list(map(case, NOTE))


def test_short_section_uses_file_margin(run_split):
    text = f"{textwrap.fill(STORY, 50)}.\n\nALLERGIES:\npenicillin and its relatives\nlatex\n"
    assert run_split(text.encode()).documents[1] == ["ALLERGIES:", "penicillin and its relatives", "latex"]


@pytest.mark.parametrize(
    "text",
    [
        "has COPD |PAST MEDICAL HISTORY: none |PLAN: rest",
        "PHYSICAL EXAM: |VITAL SIGNS: stable",
        "1. LUNGS: clear",
        "The ratio was 2 (95% CI: 1 to 3) in the BACK: see above",
    ],
)
def test_inline_headings_start_paragraphs(text):
    assert split_paragraphs(text.replace("|", "")) == text.split("|")


@given(
    st.lists(st.sampled_from([*"\n\n  .:,-", "the", "1. ", "PLAN:", "aspirin 5 mg", "word " * 8])).map(
        "".join
    )
)
def test_split_paragraphs_keeps_every_character(text):
    for layout in ("auto", "wrapped"):
        assert "".join("".join(split_paragraphs(text, layout)).split()) == "".join(text.split())


def test_sentence_f1_on_labeled_notes(shared_data):
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "corpus_notes.py"))
    notes = benchmark["load_labeled_notes"](shared_data, "tuning")
    for rewrite in benchmark["FORMS"].values():
        predicted = benchmark["split_with_vocabkit"]([rewrite(text) for text, _ in notes])
        assert benchmark["compute_sentence_f1"](notes, predicted) >= 0.99
