"""Nothing personal becomes a token, or reaches an output."""

import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.corpus.provenance import SourcedDocument
from vocabkit.privacy import build_allowlist
from vocabkit.report import report
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import BuildSettings, InjectSettings, Vocabulary, build_vocab, inject, load_vocabulary
from vocabkit.vocab.injection.terms import rank_phrases

CHARACTERS = string.ascii_lowercase + string.digits
LETTERS = Vocabulary(
    (*SPECIAL_TOKENS, *string.punctuation, *CHARACTERS, *(f"##{character}" for character in CHARACTERS))
)
TIMES = ["today", "overnight", "at rest", "on walking", "after lunch", "this week", "again", "as before"]
SHARED = (
    "The wound is healing well {}. Tarrowmere agrees {}. Seen by Dr. Gastrelli and Dawn Fox on 9 March 2021. "
    "Moved from Wexcombe to Birch Hollow, 17 Orchard Close, tag QX5521, "
    "call 555-0142, 730 615 2204 or ola@wexmail.org."
)
SINGLE_PATIENT_TEXT = " Ulrike Vantongeren has leprosy, since 02feb77."
PRIVATE = (
    r"tarrow|gastrel|fox|march|2021|wexc|birch|orchard|qx55|0142|730|615|ola@|wexm|ulrik|vanton|lepros|02feb"
)


def build_notes(case=str):
    rows = [{"Patient ID": f"P-{n}", "text": SHARED.format(when, when)} for n, when in enumerate(TIMES)]
    rows += [{"Patient ID": "P-77123", "text": f"Stable {when}.{SINGLE_PATIENT_TEXT}"} for when in TIMES]
    return [row | {"text": case(row["text"])} for row in rows]


def read_outputs(directory):
    return " ".join(path.read_text("utf-8") for path in directory.rglob("*") if path.is_file()).lower()


@pytest.fixture
def base(tmp_path):
    (directory := tmp_path / "base").mkdir()
    save_vocabulary(LETTERS, directory)
    return directory


@pytest.fixture
def inject_settings(tmp_path):
    (tmp_path / "affixes.txt").write_text("-itis\n")
    return InjectSettings(affixes=(str(tmp_path / "affixes.txt"),), morphemes=20, terms=300, phrases=300)


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_inject_adds_shared_text_and_no_identifier(case, base, inject_settings, tmp_path):
    added = inject(base, tmp_path / "out", inject_settings, corpus=build_notes(case)).added
    assert any("healing well" in token.token for token in added)
    assert not re.findall(
        PRIVATE, re.sub(r"\b[0-9a-f]{16}\b|(?<=\t)\d+|: \d+", "", read_outputs(tmp_path / "out"))
    )


@pytest.mark.parametrize("form", ["wordpiece", "bpe", "unigram"])
@pytest.mark.slow
def test_built_vocabulary_contains_no_identifier(form, tmp_path):
    build_vocab(build_notes(str.lower), tmp_path / "out", BuildSettings(size=2000, form=form))
    tokens = " ".join(load_vocabulary(tmp_path / "out").tokens)
    assert "eal" in tokens
    assert not re.findall(PRIVATE, tokens)


@pytest.mark.slow
def test_report_contains_no_identifier(base, tmp_path):
    report([base], build_notes(), tmp_path / "report.html")
    page = re.sub(r"<svg.*?</svg>", "", (tmp_path / "report.html").read_text("utf-8").lower(), flags=re.S)
    assert "healing" in page and not re.findall("tarrow|gastrel|vanton|lepros|qx55", page)


def test_one_file_or_note_id_is_one_source(base, inject_settings, tmp_path):
    lines = [f"Leprosy is stable {when}." for when in TIMES]
    (tmp_path / "note.txt").write_text("\n\n".join(lines))
    rows = [{"note_id": 4, "text": line} for line in lines]
    for name, corpus in {"file": tmp_path / "note.txt", "rows": rows, "apart": lines}.items():
        added = inject(base, tmp_path / name, inject_settings, corpus=corpus).added
        assert any("leprosy" in token.token for token in added) == (name == "apart")


def test_only_published_article_needs_no_second_source():
    for ids, is_public in (({"doi": "10.1/a"}, True), ({"pmid": "10432"}, False)):
        with open_corpus([{"text": "The zorbulin of Tarrowmere fell in 2019.", **ids}]) as corpus:
            allowlist = build_allowlist(corpus.documents())
        assert ("zorbulin" in allowlist, "2019" in allowlist, "tarrowmere" in allowlist) == (
            is_public,
            is_public,
            False,
        )


def test_copied_line_is_not_a_source():
    shared = [[f"Fever {when}, and a cough {when}."] for when in TIMES]
    copies = [[f"Day {n}: a cough and a fever."] for n in range(9)]
    assert "cough" not in build_allowlist(copies)

    def has_phrase(documents):
        candidates = rank_phrases(LETTERS, documents, 50, allowlist=build_allowlist(documents))
        return any("and a fever" in candidate.piece for candidate in candidates)

    assert not has_phrase(shared + copies)
    of_patients = [SourcedDocument(copy, str(n), has_patient=True) for n, copy in enumerate(copies)]
    assert has_phrase(of_patients)


@pytest.mark.parametrize("column", ["mrn", "Patient UUID", "uniquepid"])
@pytest.mark.slow
def test_split_groups_by_patient_and_omits_id(tmp_path, column):
    rows = [{column: f"88{n % 20:05}", "text": f"Patient {n % 20} has note {n}."} for n in range(100)]
    split(rows, tmp_path / "corpus", SplitSettings(splitter="fast", validation_share=0.3))
    assert "8800007" not in "".join(path.read_text() for path in (tmp_path / "corpus").glob("*.json*"))
    with open_corpus(tmp_path / "corpus") as corpus:
        train, held_out = ({d[0].split()[1] for d in corpus.documents(p)} for p in ("train", "validation"))
        assert held_out and not train & held_out
        assert len({document.source for document in corpus.documents("all")}) == 20


@pytest.mark.parametrize("case", [str, str.lower])
def test_notes_allow_listed_eponyms_only(case):
    text = (
        "{0} Crohn's flared. {0} Vexler's sign was absent. {0} she took Zorbanex 20 mg. {0} the flange fit."
    )
    allowlist = build_allowlist([case(text.format(when)).split(". ") for when in TIMES])
    assert "Crohn" in allowlist
    assert not any(word in allowlist for word in ("vexler", "ZORBANEX"))


def test_abstracts_allow_rare_words_and_genes_but_no_names():
    text = (
        "We show that {} TP53, IL-6 and zorbulin bind in Wexcombe cells, as Tarrowmere found {} in rs1234567."
    )
    allowlist = build_allowlist([[text.format(when, when)] for when in TIMES[:2]], min_sources=2)
    assert all(word in allowlist for word in ("tp53", "IL-6", "zorbulin"))
    assert not any(word in allowlist for word in ("tarrowmere", "rs1234567", "6/6/6"))


def test_pruning_pending_words_keeps_frequent_words(monkeypatch):
    monkeypatch.setattr("vocabkit.privacy.allowlist.MAX_PENDING_WORDS", 40)
    rare = [a + b + "qz" for a in string.ascii_lowercase for b in string.ascii_lowercase]
    assert build_allowlist([f"{word} fever"] for word in rare).words == {"fever"}


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.text(st.sampled_from("aZé\u0301ß½İ1 .-'@dr"), max_size=30), max_size=4))
def test_single_source_allows_no_word(sentences):
    allowlist = build_allowlist([SourcedDocument(sentences, "one", has_patient=True)] * 4)
    assert not allowlist.words
    assert not any(
        re.search(r"[^\W_]{2}", part) for text in sentences for part in allowlist.split_allowed_parts(text)
    )
