import shutil

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.finetune.data.examples import Pair
from vocabkit.finetune.presets.hard_pairs import (
    Topic,
    create_pairs_from_answers,
    create_pairs_from_medquad,
    read_medquad,
)
from vocabkit.finetune.presets.questions import parse_faq

DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<Document><Focus>Ménière's Disease</Focus><Synonyms><Synonym>Ear hydrops</Synonym></Synonyms>
<QAPairs>
<QAPair><Question qtype="causes">What causes Ménière's Disease ?</Question><Answer/></QAPair></QAPairs>
</Document>"""
TOPIC = Topic("Ménière's Disease", ("Ear hydrops",), (("causes", "What causes Ménière's Disease ?"),))


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "clone" / "1_QA").mkdir(parents=True)
    (tmp_path / "clone" / "1_QA" / "1.xml").write_text(DOCUMENT, encoding="utf-8")
    (tmp_path / "clone" / "1_QA" / "._1.xml").write_bytes(b"\0\5")
    (tmp_path / "clone" / "readme.txt").write_text("Not XML")
    return tmp_path / "clone"


@pytest.mark.parametrize("packing", ["tar", "gztar", "zip"])
def test_medquad_directory_and_archive_give_same_topics(clone, packing):
    archive = clone.parent / shutil.make_archive(clone.parent / "packed", packing, clone)
    assert read_medquad(archive) == read_medquad(clone) == [TOPIC]
    archive.write_bytes(archive.read_bytes()[:150])
    with pytest.raises(VocabkitError, match="packed"):
        read_medquad(archive)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_medquad_file_is_read_in_any_encoding(tmp_path, encoding):
    (tmp_path / "1.XML").write_text(DOCUMENT, encoding=encoding, newline="\r\n")
    assert read_medquad(tmp_path / "1.XML") == [TOPIC]


@pytest.mark.parametrize(
    ("text", "pattern"), [("<Document>", r"1\.xml.*XML"), ("<article/>", "clone.*MedQuAD")]
)
def test_medquad_error_names_invalid_file(clone, text, pattern):
    (clone / "1_QA" / "1.xml").write_text(text)
    with pytest.raises(VocabkitError, match=pattern):
        read_medquad(clone)


@pytest.mark.slow
def test_real_medquad_gives_seeded_pairs_of_both_labels(shared_data):
    topics = read_medquad(shared_data / "consumer_health" / "medquad_sample.tar.gz")
    assert len(topics) > 1300
    pairs = list(create_pairs_from_medquad(topics, 1))
    assert 0.3 < sum(pair.label == "entailment" for pair in pairs) / len(pairs) < 0.6
    assert (
        pairs
        == list(create_pairs_from_medquad(topics[::-1], 1))
        != list(create_pairs_from_medquad(topics, 2))
    )


def test_negative_differs_in_kind_or_condition_but_not_both():
    topics = [
        Topic(name, (), (("causes", f"What causes {name} ?"),)) for name in ("Lung cancer", "Skin cancer")
    ]
    differences = set()
    for pair in create_pairs_from_medquad(topics, 0):
        faq = parse_faq(pair.second)
        differences.add((pair.label, faq.focus not in pair.first.lower(), faq.kinds != {"cause"}))
    negatives = {("not_entailment", True, False), ("not_entailment", False, True)}
    assert differences == {("entailment", False, False), *negatives}


def test_answer_titles_become_labeled_faqs():
    judged = [
        ("Gout (Treatment): Rest.", "correct"),
        ("What are the treatments for Gout ?: Ice.", "correct"),
        ("Gout (Causes): Urate.", "incorrect"),
        ("Gout: A whole page.", "correct"),
        ("Gout (Symptoms): Pain.", "correct"),
        ("Gout (Signs): Judged the other way.", "incorrect"),
    ]
    pairs = create_pairs_from_answers(
        [Pair("", "", "Gout. Any cure?", text, label) for text, label in judged]
    )
    assert [(pair.second, pair.label) for pair in pairs] == [
        ("What are the treatments for Gout ?", "entailment"),
        ("What causes Gout ?", "not_entailment"),
    ]
