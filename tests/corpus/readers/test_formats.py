import bz2
import csv
import gzip
import io
import json
import lzma
import textwrap
import zipfile
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.corpus import SplitSettings
from vocabkit.corpus.readers import plaintext
from vocabkit.corpus.readers.source import Scanner
from vocabkit.errors import VocabkitError

DOCUMENTS = [
    [
        "Sjögren’s syndrome is a chronic disease of the glands that make tears and saliva.",
        "It is treated with anti-inflammatory drugs, and with artificial tears.",
    ],
    ['The dose was 5 µg, "as usual", for all of the patients who took part in the trial.', "Nobody left it."],
]
TEXTS = [" ".join(document) for document in DOCUMENTS]


def format_table(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [("ROW_ID", "TEXT"), *enumerate(TEXTS)]
    )
    return text.getvalue()


def format_records(template):
    return "".join(template.format(text, number + 10_000) for number, text in enumerate(TEXTS))


def fold_lines(text):
    return textwrap.fill(text, 50, subsequent_indent=" " * 6, break_on_hyphens=False)


BIOC = [{"id": "d", "infons": {}, "passages": [{"infons": {}, "text": text}]} for text in TEXTS]
FORMATS = {
    "sentences": "\n\n".join("\n".join(document) for document in DOCUMENTS),
    "paragraphs": "\n \n\n".join(TEXTS) + "\n",
    "wrapped": "\n\n".join(textwrap.fill(text, 37) for text in TEXTS),
    "jsonl": "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in TEXTS),
    "json": json.dumps([{"Text": text} for text in TEXTS], indent=1),
    "csv": format_table(","),
    "csv with a title": "Export of notes\n\n" + format_table(";"),
    "tsv": format_table("\t"),
    "jats": '<?xml version="1.0" encoding="UTF-8"?>\n<set>'
    + format_records("<article><body><p>{}</p></body></article>")
    + "</set>",
    "pubmed": format_records(
        "<MedlineCitation><PMID>{1}</PMID><Abstract><AbstractText>{0}</AbstractText></Abstract></MedlineCitation>"
    ),
    "bioc xml": "<collection>"
    + format_records("<document><passage><text>{}</text></passage></document>")
    + "</collection>",
    "bioc json": json.dumps([{"infons": {}, "documents": [document]} for document in BIOC]),
    "pubtator3": json.dumps({"PubTator3": BIOC}),
    "pubtator": format_records("{1}|t|\n{1}|a|{0}\n{1}\t1\t4\tThe\tChemical\tD1\n\n"),
    "medline": "\n".join(
        f"PMID- {number}\nOWN - NLM\nAB  - {fold_lines(text)}\nMH  - Eye\n"
        for number, text in enumerate(TEXTS, 1)
    ),
    "ris": "Provider: a library\n\n"
    + format_records("TY  - JOUR\nAU  - Li, A.\nAB  - {0}\nKW  - eye\ngland\nER  - \n"),
    "cord19": "\n".join(
        json.dumps({"paper_id": "a", "body_text": [{"text": text}]}, indent=1) for text in TEXTS
    ),
    "bioc jsonl": "\n".join(map(json.dumps, BIOC)),
}


def make_zip(members, method=zipfile.ZIP_DEFLATED):
    archived = io.BytesIO()
    with zipfile.ZipFile(archived, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return archived.getvalue()


@pytest.mark.parametrize("name", FORMATS)
def test_format_is_detected_in_any_encoding(name, run_split):
    text = FORMATS[name]
    for content in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")):
        assert run_split(content).documents == DOCUMENTS
    assert run_split(text.encode("cp1252")).documents == DOCUMENTS


def test_split_reads_nested_archives(run_split, make_tar):
    text = FORMATS["jsonl"].encode()
    auxiliary_files = {
        "figure.jpg": b"\xff\xd8" + bytes(500),
        "README.txt": b"Not text.",
        "__MACOSX/._a": b"Nor this.",
    }
    nested = make_tar(
        {"./inner.zip": make_zip({"a/b.gz": gzip.compress(text), **auxiliary_files}), **auxiliary_files}
    )
    for archived in (
        gzip.compress(text),
        bz2.compress(text),
        lzma.compress(text),
        make_tar({"a": text}, "w"),
        nested,
    ):
        corpus = run_split(archived)
        assert (corpus.documents, corpus.skipped) == (DOCUMENTS, [])


@pytest.mark.parametrize("kind", ["tar.gz", "tar", "zip", "stored zip", "set"])
def test_truncated_file_gives_preceding_documents(kind, run_split, make_tar, make_articles):
    members = make_articles(40)
    archived = {
        "tar.gz": make_tar(members),
        "tar": make_tar(members, "w")[: 40 * 1024],  # half of this ends between two members
        "zip": make_zip(members),
        "stored zip": make_zip(members, zipfile.ZIP_STORED),
        "set": b"<set>" + b"".join(members.values()) + b"</set>",
    }[kind]
    whole, half = run_split(members).documents, run_split(archived[: len(archived) // 2])
    assert 15 <= len(half.documents) < 30
    assert half.documents == whole[: len(half.documents)]
    assert len(half.result.cut_off) == 1


@pytest.mark.slow
def test_split_reads_parquet_and_saved_datasets(run_split, tmp_path):
    from datasets import Dataset, DatasetDict

    rows = Dataset.from_dict({"pmid": [11, 12], "text": TEXTS, "license": ["CC BY", "MIT"]})
    rows.to_parquet(tmp_path / "rows")
    DatasetDict(train=rows).save_to_disk(tmp_path / "saved")
    for source in (tmp_path / "rows", tmp_path / "saved", make_zip({"a": (tmp_path / "rows").read_bytes()})):
        corpus = run_split(source)
        assert (corpus.documents, corpus.skipped) == (DOCUMENTS, [])
        assert [(entry.id, entry.licence) for entry in corpus.entries] == [("11", "CC-BY"), ("12", "MIT")]
    with pytest.raises(VocabkitError, match=r"story.*pmid, text, license"):
        run_split(tmp_path / "rows", text_column="story")


def test_malformed_row_is_skipped_alone(run_split):
    corpus = run_split(
        b'{"text": "One."}\n{"text": \n{"text": 3}\n{"id": 4}\n{"text": null}\n{"text": "Two."}\n'
    )
    assert corpus.documents == [["One."], ["Two."]]
    assert [item["place"][-6:] for item in corpus.skipped] == ["line 2", "line 3", "line 4"]
    assert corpus.result.empty == 1


def test_stray_quote_does_not_merge_rows(run_split):
    tsv = run_split(b'id\ttext\n1\t"No," she said.\n2\t"Open.\n3\tThree.\n4\t"Two\nlines."\n')
    assert tsv.documents == [['"No," she said.'], ['"Open.'], ["Three."], ["Two", "lines."]]
    comma = run_split(b'id,text\n1,One.\n2,"Open.\n3,Three.\n')
    assert comma.sentences == ["One.", "Three."]
    assert [item["place"][-6:] for item in comma.skipped] == ["line 3"]


def test_html_in_cell_is_stripped(run_split):
    cell = "<h4>Aim</h4>10<sup>3</sup> CO<sub>2</sub> in <i>E. coli</i> &amp; yeast, p<0.05 and a<b or n>3."
    corpus = run_split({"a.jsonl": b"# exported today\n" + json.dumps({"abstract": cell}).encode()})
    assert corpus.sentences == ["Aim", "10^3 CO2 in E. coli & yeast, p<0.05 and a<b or n>3."]
    assert [item["place"][-6:] for item in corpus.skipped] == ["line 1"]


def test_split_reads_unnamed_zip_member(run_split):
    """Found by fuzzing."""
    assert run_split(make_zip({"@@@@@": "One."}).replace(b"@@@@@", bytes(5))).sentences == ["One."]


def test_text_column_overrides_aliases(run_split):
    files = {"notes.csv": b"id,Story\n1,She is well.\n"}
    with pytest.raises(VocabkitError, match=r"notes\.csv: .*--text-column"):
        run_split(files)
    assert run_split(files, text_column="Story").sentences == ["She is well."]


def test_wrapped_note_in_cell_is_unwrapped(run_split):
    note = "HISTORY:\n" + textwrap.fill(TEXTS[0].replace("treated", "treated at [**Hospital 12**]"), 50)
    assert run_split(f'ID,TEXT\n1,"{note}"\n'.encode()).sentences == [
        "HISTORY:",
        DOCUMENTS[0][0],
        DOCUMENTS[0][1].replace("treated", "treated at"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Abstract\nIt is short.",
        "<unk> is a token.\nSo is <b>.",
        "[1] came first.",
        "Title, text, and more\nNo.",
    ],
)
def test_prose_is_not_detected_as_markup(text, run_split):
    assert run_split(text.encode()).sentences == text.split("\n")


def test_format_overrides_layout_detection(run_split):
    text = b"One. Two\nthree."
    assert run_split(text).sentences == ["One.", "Two", "three."]
    assert run_split(text, format="wrapped").sentences == ["One.", "Two three."]
    assert run_split(text, format="sentences").sentences == ["One. Two", "three."]


@pytest.mark.parametrize("separator", ["\n", " "])
def test_long_text_is_divided_into_documents(separator, run_split):
    sentence = "The same sentence comes again."
    corpus = run_split(separator.join([sentence] * 20_000).encode())
    assert corpus.sentences == [sentence] * 20_000
    assert max(map(len, corpus.documents)) < 1500


@given(st.lists(st.text("ab. \n", max_size=30), max_size=8).map("\n".join), st.integers(1, 9))
def test_documents_are_independent_of_block_size(text, block_size):
    as_lines = SplitSettings(format="sentences")

    def read_documents():
        items = plaintext.READER.read(
            SimpleNamespace(location="", scanner=Scanner(io.StringIO(text)), start="", settings=as_lines)
        )
        return [item.content.split() for item in items]

    with pytest.MonkeyPatch.context() as patch:
        whole = read_documents()
        patch.setattr("vocabkit.corpus.readers.source.BLOCK_CHARACTERS", block_size)
        assert read_documents() == whole
    assert [word for words in whole for word in words] == text.split()


def test_pubmed_updates_revise_and_delete(run_split):
    def make_record(pmid, title):
        cited = '<Reference><ArticleIdList><ArticleId IdType="pmc">9</ArticleId></ArticleIdList></Reference>'
        citation = (
            f"<MedlineCitation><PMID>{pmid}</PMID><ArticleTitle>{title}</ArticleTitle></MedlineCitation>"
        )
        return f"<PubmedArticle>{citation}<PubmedData>{cited}</PubmedData></PubmedArticle>"

    baseline = (
        make_record(1, "Old.")
        + make_record(2, "Withdrawn.")
        + make_record(3, "[CO<sub>2</sub> in [Ca] flux].")
    )
    update = make_record(1, "New.") + "<DeleteCitation><PMID>2</PMID></DeleteCitation>"
    files = {
        name: f"<PubmedArticleSet>{xml}</PubmedArticleSet>".encode()
        for name, xml in [("a", baseline), ("b", update)]
    }
    assert run_split(files).sentences == ["CO2 in [Ca] flux.", "New."]


def test_split_reads_real_pubmed(run_split, shared_data):
    counts = {"medsamp2014": 161, "pubmed26n1334": 30, "pubmed26n1335": 30, "pubmedsample18n0001": 177}
    for name, citations in counts.items():
        result = run_split(shared_data / "formats" / "medline" / f"{name}.xml.gz").result
        assert (result.documents + result.empty + result.duplicates, result.skipped) == (citations, 0)
        assert result.documents >= 0.95 * citations


def test_split_reads_real_bioc(run_split, shared_data):
    directory = shared_data / "formats" / "bioc"
    from_xml = run_split(directory / "collection.xml")
    assert len(from_xml.documents) == 10
    assert from_xml.documents == run_split(directory / "collection.json").documents
    full_text = run_split(directory / "PMC8885717_bioc.json")
    assert [entry.id for entry in full_text.entries] == ["PMC8885717"]
    assert len(full_text.sentences) > 100
    assert not [
        sentence
        for sentence in full_text.sentences
        if sentence.startswith("Keywords:") or "[PubMed]" in sentence
    ]


@pytest.mark.parametrize("encoding", ["shift_jis", "gb18030", "utf-32"])
def test_encoding_is_applied_or_detected_and_logged(encoding, run_split, capsys):
    text = "患者の血圧は正常だ。"
    assert run_split(text.encode(encoding), encoding=encoding).sentences == [text]
    detected = run_split({"a": text.encode(encoding), "b": text.encode(encoding)}).sentences
    messages = capsys.readouterr().err.splitlines()
    if encoding == "utf-32":
        assert (detected, messages) == ([text], [])
    else:
        assert len(messages) == 1 and "/a and 1 " in messages[0] and "--encoding" in messages[0]


def test_commas_and_stray_quotes_lose_no_text(run_split):
    prose = ["Text, as it was, stayed.", "Later, it changed, a little."]
    assert run_split("\n".join(prose).encode()).sentences == prose
    assert len(run_split(b'id\ttext\n1\t"Open.\n2\tTwo.\n3\tIt was 4"\n').documents) == 3


def test_row_text_combines_title_abstract_and_body(run_split):
    rows = [
        {"title": "Gout", "abstract": "It hurts.", "text": "Rest helps."},
        {"title": "Flu", "abstract": "Flu spreads."},
        {"title": "Rash", "text": "Rash itches."},
    ]
    assert run_split("\n".join(map(json.dumps, rows)).encode()).documents == [
        ["Gout", "It hurts.", "Rest helps."],
        ["Flu", "Flu spreads."],
        ["Rash itches."],
    ]


def test_truncated_json_array_gives_preceding_documents(run_split):
    corpus = run_split(b'[{"text": "One."}, {"text": "Two."}, {"text": "Thr')
    assert (corpus.sentences, len(corpus.result.cut_off)) == (["One.", "Two."], 1)
