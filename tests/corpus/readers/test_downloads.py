"""PMC's bucket, PubMed's files, and what reference managers and text-mining services export."""

import json

import pytest

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.corpus.readers.pubtator import read_pubtator
from vocabkit.errors import VocabkitError

SEPARATOR = "=" * 30
PMC_TEXT = f"""
JOURNAL INFORMATION
{SEPARATOR}
Journal ID: J Invented

ARTICLE INFORMATION
{SEPARATOR}
PMCID: PMC8
PMID: 800

A title

Li Ann
License URL: https://creativecommons.org/licenses/by-nc/4.0/

{SEPARATOR}
It was short.

Dose\tPatients\t

References

1 Wu B. An old paper.
"""


@pytest.fixture
def bucket(make_article):
    """Article 7 has three versions, 8 only its plain text, and 9 is retracted."""

    def make_version(number, version, license_name, **metadata):
        name, text = f"PMC{number}.{version}", f"Article {number} in version {version}."
        metadata |= {
            "pmcid": f"PMC{number}",
            "version": version,
            "pmid": number * 100,
            "license_code": license_name,
        }
        return {
            f"{name}/{name}.json": json.dumps(metadata).encode(),
            f"{name}/{name}.pdf": b"%PDF-1.4",
            f"{name}/{name}.txt": text.encode() + b" As plain text.",
            f"{name}/{name}.xml": make_article(f"<p>{text}</p>", number),
            f"{name}/protocol.txt": b"A supplement.",
            f"{name}/broken.gz": b"\x1f\x8b\x08",
            f"metadata/{name}.json": json.dumps(metadata).encode(),
        }

    files = make_version(7, 1, "CC BY") | make_version(7, 10, "CC BY-NC") | make_version(7, 2, "CC BY")
    return files | {"PMC8.1/PMC8.1.txt": PMC_TEXT.encode()} | make_version(9, 1, "TDM", is_retracted=True)


def write_files(files, directory):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


@pytest.mark.parametrize("archived", [False, True])
def test_pmc_bucket_gives_best_version_with_metadata(archived, bucket, run_split, make_tar, tmp_path):
    source = make_tar(bucket) if archived else write_files(bucket, tmp_path / "pmc")
    corpus = run_split(source)
    assert corpus.sentences == [
        "Article 7 in version 10.",
        "A title",
        "It was short.",
        "Article 9 in version 1.",
    ]
    assert [
        (entry.article_ids, entry.licence, entry.version, entry.retracted) for entry in corpus.entries
    ] == [
        (("PMC7", "700"), "CC-BY-NC", 10, False),
        (("PMC8", "800"), "CC-BY-NC-4.0", 1, False),
        (("PMC9", "900"), "TDM", 1, True),
    ]
    assert (corpus.skipped, corpus.result.retracted) == ([], 1)
    assert corpus.result.passed_over["a figure, PDF or supplement of a PMC article"] == 12

    assert [entry.id for entry in run_split(source, drop_retracted=True).entries] == ["PMC7", "PMC8"]
    assert run_split(source, licences=("CC-BY",)).sentences == ["Article 7 in version 2."]
    (tmp_path / "ids").write_text("700\nPMC8\n")
    assert [entry.id for entry in run_split(source, exclude=str(tmp_path / "ids")).entries] == ["PMC9"]


@pytest.mark.parametrize("archived", [False, True])
def test_files_of_one_article_go_to_one_part(archived, bucket, make_tar, tmp_path):
    source = write_files({"all.tar.gz": make_tar(bucket)} if archived else bucket, tmp_path / "pmc")
    parts = [SplitSettings(splitter="fast", shard=f"{part}/3", drop_retracted=True) for part in range(3)]
    licences = [split(source, tmp_path / "out", part, workers=1).licences for part in parts]
    assert sorted(name for counted in licences for name in counted) == ["CC-BY-NC", "CC-BY-NC-4.0"]
    with open_corpus(tmp_path / "out") as corpus:
        assert ["Article 7 in version 10."] in corpus.documents("all")


def test_split_reads_legacy_pmc_packages(run_split, make_tar, make_article, tmp_path):
    package = {"PMC5/paper.nxml": make_article("<p>Five.</p>", 5), "PMC5/data.txt": b"A supplement."}
    text = b"==== Front\nJ Invented 12345\n==== Body\nSix.\n\nMore.\n==== Refs\nWu B."
    files = {"PMC5.tar.gz": make_tar(package), "bulk.tar.gz": make_tar({"PMC000xxxxxx/PMC6.txt": text})}
    corpus = run_split(files)
    assert (corpus.documents, corpus.entries[1].id) == ([["Five."], ["Six.", "More."]], "PMC6")
    assert run_split(write_files(package, tmp_path / "unpacked")).sentences == ["Five."]


def make_citation(pmid, title, version=1, more="", ids=""):
    inner = f'<PMID Version="{version}">{pmid}</PMID>'
    inner += f"<Article><ArticleTitle>{title}</ArticleTitle></Article>{more}"
    data = f"<PubmedData><ArticleIdList>{ids}</ArticleIdList></PubmedData>"
    return f"<PubmedArticle><MedlineCitation>{inner}</MedlineCitation>{data}</PubmedArticle>"


def make_article_set(*records):
    return f"<PubmedArticleSet>{''.join(records)}</PubmedArticleSet>".encode()


def test_pubmed_applies_versions_and_deletions(run_split):
    pmc = '<ArticleId IdType="pmc">PMC4</ArticleId>'
    baseline = make_article_set(
        *(
            make_citation(1, "One, third.", 3),
            make_citation(1, "One, second.", 2),
            make_citation(1, "One, first."),
        ),
        *(
            make_citation(2, "Two, second.", 2),
            make_citation(2, "Two, first."),
            make_citation(3, "Three, gone."),
        ),
        make_citation(4, "Four, also in PMC.", ids=pmc),
    )
    deleted = "".join(f'<PMID Version="{v}">{pmid}</PMID>' for pmid, v in [(1, 3), (2, 1), (3, 1), (4, 1)])
    files = {"a": baseline, "b": make_article_set(f"<DeleteCitation>{deleted}</DeleteCitation>")}
    corpus = run_split(files | {"c": make_article_set(make_citation(3, "Three, back."))})
    assert (corpus.sentences, corpus.result.duplicates) == (
        ["One, second.", "Two, second.", "Three, back."],
        5,
    )


def test_pubmed_reads_books_and_other_abstracts(run_split):
    def make_book(pmid, chapter):
        title = "<Book><BookTitle>A book</BookTitle></Book>"
        abstract = f"<Abstract><AbstractText>On {pmid}.</AbstractText>"
        abstract += "<CopyrightInformation>Ours.</CopyrightInformation></Abstract>"
        contents = "<Sections><Section><SectionTitle>Contents</SectionTitle></Section></Sections>"
        return f"<BookDocument><PMID>{pmid}</PMID>{title}{chapter}{abstract}{contents}</BookDocument>"

    books = make_book(1, "") + make_book(2, "<ArticleTitle>A chapter</ArticleTitle>") + make_book(3, "")
    saved_set = f"<BookDocumentSet>{books}<DeleteDocument><PMID>3</PMID></DeleteDocument></BookDocumentSet>"
    for xml in (
        saved_set.encode(),
        make_article_set(
            *(
                f"<PubmedBookArticle>{record}</PubmedBookArticle>"
                for record in (make_book(1, ""), make_book(2, "<ArticleTitle>A chapter</ArticleTitle>"))
            )
        ),
    ):
        assert run_split(xml).documents == [["A book", "On 1."], ["A chapter", "On 2."]]

    others = (
        "<VernacularTitle>Ruhe.</VernacularTitle><PublicationType>Retracted Publication</PublicationType>"
    )
    for language, text in [("ger", "Sie half."), ("eng", "It took 10<sup>2</sup> h.")]:
        others += f'<OtherAbstract Language="{language}"><AbstractText>{text}</AbstractText></OtherAbstract>'
    medline = (
        b"PMID- 5\nTI  - [Rest].\nTT  - Ruhe.\nPT  - Retracted Publication\n"
        b"OAB - Sie half.\nOABL- ger\nOAB - It took 10<sup>2</sup>\n      h.\nOABL- eng\n"
    )
    for source in (make_article_set(make_citation(5, "[Rest].", more=others)), medline):
        english = run_split(source)
        assert (english.sentences, english.entries[0].retracted) == (["Rest.", "It took 10^2 h."], True)
        assert run_split(source, language="de").sentences == ["Ruhe.", "Sie half."]


def test_exports_give_article_ids(run_split):
    medline = b"PMID- 1\nTI  - One.\nLID - 10.1/A [doi]\nAID - S1 [pii]\nPMC - PMC11\n\nPMID- 2\nBTI - Two.\n"
    ris = (
        b"TY  - JOUR\nT1  - Three.\nN2  - Short.\nAN  - 3\nDB  - PubMed\nC2  - PMC33\nER  -\n"
        b"TY  - CONF\nTI  - Four.\nAN  - 4\nDO  - https://doi.org/10.1/m\nER  -\n"
        b"TY  - CONF\nTI\xc2\xa0 - Five.\nDO  - 10.1/m\nER  -\n"
    )
    passages = [{"infons": {"type": "front"}, "text": "Six."}]
    pubtator3 = json.dumps({"PubTator3": [{"id": "66", "pmid": 6, "pmcid": "PMC66", "passages": passages}]})
    corpus = run_split(
        {"a": medline, "b": ris, "c": pubtator3.encode(), "d": b"7|t|Seven.\n7|a|It was\nwrapped.\n"}
    )
    assert corpus.sentences == [
        "One.",
        "Two.",
        "Three.",
        "Short.",
        "Four.",
        "Five.",
        "Six.",
        "Seven.",
        "It was wrapped.",
    ]
    assert [entry.article_ids for entry in corpus.entries] == [
        *(("PMC11", "1", "10.1/a"), ("2",), ("PMC33", "3"), ("10.1/m",), ("10.1/m",), ("PMC66", "6"), ("7",))
    ]


def test_cord19_drops_citations_and_duplicate_parse(run_split):
    def make_paper(paper_id, text):
        spans = [{"start": 10, "end": 13}, {"start": 14, "end": 16}, {"start": 90, "end": 99}]
        front = {"title": "A title that is long enough to tell one paper from another", "authors": []}
        rest = {"ref_entries": {"FIGREF0": {"text": "A caption."}}, "back_matter": [{"text": "Thanks."}]}
        body = [{"text": f"It spread [1, 2] {text}.", "cite_spans": spans, "section": "Results"}]
        return json.dumps({"paper_id": paper_id, "metadata": front, "body_text": body, **rest}).encode()

    corpus = run_split({"pdf.json": make_paper("ab12", "fa st"), "PMC3.xml.json": make_paper("PMC3", "fast")})
    assert (corpus.sentences[1:], corpus.entries[0].id) == (["It spread fast.", "A caption."], "PMC3")


def test_rows_with_equal_id_are_not_duplicates(run_split, make_article):
    rows = b"pmid,text\n5,One.\n5,Two.\n5,Two.\n6,An abstract.\n"
    full_text = make_article("<p>Full.</p>", meta='<article-id pub-id-type="pmid">6</article-id>')
    assert run_split({"a.csv": rows, "b.xml": full_text}).sentences == ["One.", "Two.", "Full."]


NOT_PROSE = {
    "a.pdf": b"%PDF-1.7\n",
    "b.txt": b"{\\rtf1\\ansi It hurt.}",
    "c.R": b"x <- 1\n",
    "d": b"import sys\nrows = open(sys.argv[1])\nfor row in rows:\n    print(row)\n",
    "e.dat": bytes([200, 1, 2, 150, 3, 4, 220]),
    "f.txt": b">gene one\n" + b"ACGT" * 15 + b"\n" + b"TTGA" * 15,
    "g.txt": b"0.42 1.7 33\n" * 10,
    "h.txt": b"She O\nhas O\ngout B-Disease\n",
    "i.txt": b"@article{li2020,\n title={Rest}\n}",
    "j.html": b"<html><body><p>Hi</p></body></html>",
    "k.txt": b"7\tIt hurt.\n8\tIt healed.\n9\tIt came back.\n",
    "README.md": b"About these notes.",
    ".hidden/note.txt": b"Hidden.",
}


def test_non_prose_files_are_counted_by_reason(run_cli, run_split, tmp_path):
    prose = ["Name:\tAnn", "Age:\t70", "Na = 140", "Return if it hurts", "> Is it bad?", "BP 120/80 (high)"]
    directory = write_files(NOT_PROSE | {"note.txt": "\n".join(prose).encode()}, tmp_path / "mixed")
    corpus = run_split(directory)
    assert (corpus.sentences, corpus.skipped) == ([line.replace("\t", " ") for line in prose], [])
    listed = (corpus.directory / "passed_over.jsonl").read_text().splitlines()
    assert len(listed) == sum(corpus.result.passed_over.values()) == len(NOT_PROSE)
    stdout = run_cli("split", directory, "-o", tmp_path / "out", "--splitter", "fast").stdout
    assert f"passed_over.jsonl): {len(NOT_PROSE)}" in stdout and "2: program code" in stdout
    with pytest.raises(VocabkitError, match=r"/d: .*code"):
        run_split(directory / "d")
    assert run_split(directory / "d", format="sentences").sentences[0] == "import sys"


def test_read_pubtator_parses_and_validates_mentions(tmp_path):
    path = tmp_path / "set.txt"
    lines = ["4|t|Gout.", '4|a|Rest "helps".', "4\t0\t4\tGout\tDisease\tD1|OMIM:2", "4\tCID\tD1\tD2"]
    path.write_text("\r\n".join([*lines, "4\t6\t18\tRest  helps \tCure\t-1", "", "5|t|Flu."]), "utf-8-sig")
    first, second = read_pubtator(path)
    assert [(mention.text, mention.type, mention.concept_ids) for mention in first.mentions] == [
        ("Gout", "Disease", ("D1", "OMIM:2")),
        ('Rest "helps"', "Cure", ()),
    ]
    assert (second.id, second.title, second.mentions) == ("5", "Flu.", [])
    path.write_text("\n".join([*lines, "4\t1\t5\tGout\tDisease"]))
    with pytest.raises(VocabkitError, match=r"set\.txt, line 5: .* 1 to 5"):
        list(read_pubtator(path))


def test_split_reads_real_pubtator(run_split, shared_data):
    path = shared_data / "linking" / "bc5cdr" / "CDR_TrainingSet.PubTator.txt.gz"
    assert sum(len(document.mentions) for document in read_pubtator(path)) == 9385
    corpus = run_split(path)
    assert len(corpus.documents) == 500 and not any("|a|" in sentence for sentence in corpus.sentences)


@pytest.mark.parametrize("licences", [(), ("CC-BY",)])
def test_published_version_outranks_later_manuscript(licences, make_article, run_split, tmp_path):
    files = {}
    for version, license_name, text in ((1, "CC BY", "As published."), (2, "TDM", "As submitted.")):
        metadata = {
            "pmcid": "PMC5",
            "version": version,
            "license_code": license_name,
            "is_manuscript": version == 2,
        }
        files[f"PMC5.{version}/PMC5.{version}.json"] = json.dumps(metadata).encode()
        files[f"PMC5.{version}/PMC5.{version}.xml"] = make_article(f"<p>{text}</p>", 5)
    source = write_files(files, tmp_path / "pmc")
    assert run_split(source, licences=licences).sentences == ["As published."]
    assert run_split(source, licences=("TDM",)).sentences == ["As submitted."]


def test_medline_drops_abstract_labels(run_split):
    abstract = "AIM: To count (n=4). DESIGN, SETTING: One ward. MRI: not done. We saw NAFLD: it was mild."
    assert run_split(f"PMID- 12\nTI  - Gout.\nAB  - {abstract}\n".encode()).sentences == [
        *("Gout.", "To count (n=4).", "One ward.", "MRI: not done.", "We saw NAFLD: it was mild.")
    ]


@pytest.mark.parametrize("archived", [False, True])
def test_beir_directory_gives_documents_without_queries(archived, run_split, make_tar, tmp_path):
    files = {
        "set/queries.jsonl": b'{"_id": "q1", "text": "What hurts?"}\n',
        "set/corpus.jsonl": b'{"_id": "d1", "title": "Gout", "text": "It hurts."}\n',
        "set/qrels/dev.tsv": b"query-id\tcorpus-id\tscore\nq1\td1\t1\n",
    }
    corpus = run_split(make_tar(files) if archived else write_files(files, tmp_path / "beir"))
    assert (corpus.documents, corpus.skipped) == ([["Gout", "It hurts."]], [])
