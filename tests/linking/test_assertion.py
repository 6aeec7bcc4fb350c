"""Assertions: cue scope, cues within a mention, offsets, and the three interfaces."""

import csv
import random
import re
import time

import pytest

from vocabkit.linking import Linker, Mention, index, link
from vocabkit.linking.assertion import classify_mentions, classify_span, find_finding

NOTE = "No gout last year. Gout since May."


@pytest.mark.parametrize(
    ("expected", "note"),
    [
        ("present", "No fever, but gout."),
        ("present", "She does not smoke and has gout."),
        ("present", "Her mother says that she has gout."),
        ("present", "Brought in by his father for gout."),
        ("present", "No improvement in her gout."),
        ("present", "Pneumonia ruled out, gout persists."),
        ("present", "He has gout, and pneumonia was ruled out."),
        ("present", "No fever\ngout"),
        ("present", "- no fever\n- gout"),
        ("present", "Lungs: no wheeze, Joints: gout"),
        ("present", "Gout: no change."),
        ("present", "FAMILY HISTORY: Asthma.\nASSESSMENT: Gout."),
        ("present", "Family history: asthma. Assessment: gout."),
        ("present", "Family history: asthma\r\n\r\nKnown gout."),
        ("present", "Family history of asthma. Gout."),
        ("negated", "Denies fever, chills, or gout."),
        ("negated", "He doesn’t have gout."),
        ("negated", "NO EVIDENCE OF\r\nGOUT."),
        ("negated", "On direct questioning this morning she firmly denies fever, joint\nswelling or gout."),
        ("negated", "Gout is absent."),
        ("negated", "Gout and asthma were ruled out."),
        ("negated", "Gout: no\nAsthma: yes"),
        ("negated", "Denies the following: fever, gout."),
        ("negated", "Negative for:\n- fever\n- gout"),
        ("negated", "No family history of gout."),
        ("family", "Her mother had gout."),
        ("family", "Gout in his maternal aunt."),
        ("family", "FAMILY HISTORY:\n\n1. Asthma.\n2. Gout."),
        ("family", "FAMILY HISTORY\nAsthma. Gout."),
        ("family", "Father: asthma, gout"),
        ("hypothetical", "Return if gout develops."),
        ("hypothetical", "R/O gout."),
        ("hypothetical", "Gout cannot be ruled out."),
        ("hypothetical", "Risks include, but are not limited to, bleeding and gout."),
    ],
)
def test_cue_scope(expected, note):
    assert classify_span(note, re.search("(?i)gout", note).span()) == expected


@pytest.mark.parametrize(
    ("text", "concept_id", "assertion"),
    [
        ("gout", "T:10", "present"),
        ("no gout", "T:10", "negated"),
        ("Patient denies any history of asthma.", "T:17", "negated"),
        ("asthma was ruled out", "T:17", "negated"),
        ("asthma, ruled out", "T:17", "negated"),
        ("no HTN", "T:1", "negated"),
        ("family history of breast cancer", "T:2", "family"),
        ("breast cancer in her mother", "T:2", "family"),
        ("possible marsh fever", "T:4", "hypothetical"),
        ("no bicycle", "", ""),
        ("", "", ""),
    ],
)
def test_cue_within_mention(linker, text, concept_id, assertion):
    [result] = linker.link([text])
    assert (result.concept_id, result.assertion) == (concept_id, assertion)


@pytest.mark.parametrize("text", ["no-reflow phenomenon", "migraine without aura", "no", "absent/small ear"])
def test_text_without_a_removable_cue_is_unchanged(text):
    assert find_finding(text) == (0, len(text))


@pytest.mark.slow
def test_terminology_name_keeps_its_cue(model, tmp_path):
    names = ["Absent reflexes", "Family history of gout", "Gout", "Gout without tophi", "Asthma"]
    (tmp_path / "terms.csv").write_text("id,name\n" + "".join(f"T:{i},{n}\n" for i, n in enumerate(names)))
    index(model, tmp_path / "terms.csv", tmp_path / "index", precision="fp32")
    mentions = [Mention(name, f"Noted: {name}.") for name in names]
    linker = Linker.load(tmp_path / "index")
    [absence] = linker.link(["no reflexes"], min_confidence=0)
    assert (absence.concept_name, absence.assertion) == ("Absent reflexes", "present")
    links = linker.link(mentions, min_confidence=0)
    assert [(result.concept_name, result.assertion) for result in links] == [
        (name, "present") for name in names
    ]


def test_offsets_select_the_occurrence(linker):
    mentions = [
        Mention("gout", NOTE, start=3, end=7),
        Mention("gout", NOTE, start=19, end=23),
        Mention("gout", NOTE),
        Mention("gout", "No gout. Denies GOUT."),
        Mention("gout", "No gout.", start=100, end=104),
        Mention("gout", "No asthma."),
    ]
    expected = ["negated", "present", "present", "negated", "negated", "present"]
    assert [result.assertion for result in linker.link(mentions)] == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", f"note,start,end\n{NOTE},3,7\n{NOTE},19,23\n"),
        ("in.csv", f"mention,note,start,end\ngout,{NOTE},3,7\nGout,{NOTE},19,23\n"),
        ("in.txt", f"7|t|{NOTE}\n7|a|\n7\t3\t7\tgout\tDisease\n7\t19\t23\tGout\tDisease\n"),
    ],
)
def test_input_offsets_reach_the_assertion_column(linker, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    link(linker, tmp_path / name, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["assertion"] for row in csv.DictReader(file)] == ["negated", "present"]


@pytest.mark.parametrize("resolve_abbreviations", [True, False])
@pytest.mark.slow
def test_spacy_span_extension(index_directory, resolve_abbreviations):
    import spacy

    import vocabkit.linking.component  # noqa: F401

    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "DISEASE", "pattern": [{"LOWER": "gout"}]}])
    config = {"index": str(index_directory), "resolve_abbreviations": resolve_abbreviations}
    nlp.add_pipe("vocabkit_linker", config=config)
    assert [entity._.assertion for entity in nlp(NOTE).ents] == ["negated", "present"]


@pytest.mark.slow
def test_runtime_is_linear_in_note_length():
    def measure_seconds(sentence_count):
        note = "".join(f"{'Seen today. ' * 80}No lesion{number}. " for number in range(sentence_count))
        mentions = [Mention(f"lesion{number}", note) for number in range(sentence_count)]
        start = time.process_time()
        assertions = classify_mentions(mentions, [(0, len(mention.text)) for mention in mentions])
        assert set(assertions) == {"negated"}
        return time.process_time() - start

    measure_seconds(1)
    assert measure_seconds(1200) < 30 * measure_seconds(120)


def test_random_text_gives_a_valid_span_and_assertion():
    generator = random.Random(0)
    fragments = ["no", "the", "gout", "mother", "if", "ruled out", "FH:", "<finding>", "İ", *"\n\r.,:-() "]
    for _ in range(500):
        text = generator.choice(["", " "]).join(generator.choices(fragments, k=generator.randrange(8)))
        start, end = find_finding(text)
        assert 0 <= start <= end <= len(text)
        [assertion] = classify_mentions([Mention(text, f"Seen. {text}")], [(start, end)])
        assert assertion in ("present", "negated", "family", "hypothetical")
        assert (start, end) == (0, len(text)) or assertion != "present"
