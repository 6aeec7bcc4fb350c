import gzip
import json

import openpyxl
import pytest

from vocabkit.errors import VocabkitError
from vocabkit.evaluation.discovery import load_datasets

PUBTATOR = (
    "7|t|Gout and flu.\n7|a|No rash.\n7\t0\t4\tGout\tDisease\tMESH:D1\n"
    "7\t9\t12\tflu\tDisease\tD9|D2\n7\t17\t21\trash\tDisease\t-1\n"
)
BEIR = {
    "b/corpus.jsonl": '{"_id": 1, "title": "Gout", "text": "It hurts."}\n{"_id": "2", "text": ""}\n',
    "b/queries.jsonl": "\n".join(json.dumps({"_id": key, "text": f"ask {key}"}) for key in "qrs"),
    "b/qrels/train.tsv": "r\t2\t1\n",
    "b/qrels/dev.tsv": "query-id\tcorpus-id\tscore\nq\t1\t2\nq\t2\t0\nq\tmissing\t1\nr\t2\t0\n",
}
MATCHING = {
    "m/queries.tsv": "text\tids\nsore toe\tD1|D2\ngrippe\tD2\nitch\tD3\n",
    "m/concepts.tsv": "id\tname\nD1\tGout\nD2\tFlu\nD1\tPodagra\n",
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def test_load_datasets_detects_dataset_kinds(tmp_path):
    others = {"pairs.txt": "a\tb\t1\nc\td\t2\n", "README.txt": "Ours.", "x.txt": PUBTATOR}
    write_files(tmp_path, BEIR | MATCHING | others | {"mesh.tsv": MATCHING["m/concepts.tsv"]})
    datasets = load_datasets(tmp_path, tmp_path / "mesh.tsv")
    assert [(dataset.name, dataset.measure) for dataset in datasets] == [
        ("b/dev", "ndcg10"),
        ("m", "top1"),
        ("pairs", "spearman"),
        ("x", "top1"),
    ]
    retrieval, matching, _, mentions = datasets
    assert (retrieval.relevance, retrieval.skipped_count) == ([{"1": 2, "missing": 1}], 1)
    assert (retrieval.missing_document_count, retrieval.split) == (1, "dev")
    assert [(document.id, document.name) for document in retrieval.candidates()] == [
        ("1", "Gout It hurts."),
        ("2", ""),
    ]
    assert (matching.relevance, matching.skipped_count) == ([{"D1": 1, "D2": 1}, {"D2": 1}], 1)
    assert (matching.candidate_count, matching.candidate_text_count) == (2, 3)
    assert [(*example.texts, example.truth) for example in mentions.cases] == [
        ("Gout", "Gout"),
        ("flu", "Flu"),
    ]
    assert mentions.skipped_count == 1


def test_qrels_path_selects_split(tmp_path):
    (dataset,) = load_datasets(write_files(tmp_path, BEIR) / "b/qrels/train.tsv")
    assert (dataset.name, dataset.relevance) == ("b/train", [{"2": 1}])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qrels/test.csv", "score,by,corpus-id,query-id\n3,me,2,q\n"),
        ("qrels/test.tsv", "qid\tcid\tscore\nq\t2\t3\n"),
        ("qrels/test.tsv", "q\t0\t2\t3\nq\t0\t1\t-1\n"),
        ("qrels.txt", "q Q0  2 3\r\nq Q0  1 0\r\n"),
        ("test.qrels", "q 4.5 2 3\n"),
        ("qrels", "q 2 3\n"),
    ],
)
def test_qrels_formats_are_equivalent(tmp_path, name, text):
    write_files(
        tmp_path,
        {file: content for file, content in BEIR.items() if "qrels" not in file} | {f"b/{name}": text},
    )
    for path in ("b", f"b/{name}"):
        assert load_datasets(tmp_path / path)[0].relevance == [{"2": 3}]


def test_gold_codes_are_verbatim_and_not_row_ids(tmp_path):
    concepts = "id\tname\n1\tGout\n41\tSepsis\n41.0\tStrep sepsis\nC0000007\tFlu\n"
    queries = "id\ttext\tlabel\n1\tstrep\t41.0\n41\tgrippe\tUMLS:C0000007\n"
    (dataset,) = load_datasets(write_files(tmp_path, {"concepts.tsv": concepts, "queries.tsv": queries}))
    assert dataset.relevance == [{"41.0": 1}, {"C0000007": 1}]
    with pytest.raises(VocabkitError, match="`ids`"):
        load_datasets(write_files(tmp_path, {"queries.tsv": queries.replace("label", "what")}))


@pytest.mark.parametrize(
    ("concepts", "expected_text"),
    [
        ("7\tinsulin receptor\n8\tamylase\n", "insulin"),
        ("7\tzebrafish\n8\tbrown rat\n", "rats"),
        ("NCBIGene:7\tX\nNCBIGene:8\trats\n", "insulin"),
    ],
)
def test_gene_ids_are_not_species_ids(tmp_path, concepts, expected_text):
    text = "5|t|insulin in rats\n5|a|No.\n5\t0\t7\tinsulin\tGene\t7\n5\t11\t15\trats\tSpecies\t8\n"
    write_files(tmp_path, {"p": text, "g.tsv": f"id\tname\n{concepts}"})
    (dataset,) = load_datasets(tmp_path / "p", tmp_path / "g.tsv")
    assert (dataset.get_example_texts(), dataset.skipped_count) == ([expected_text], 1)


def test_skipped_first_row_is_logged(tmp_path, capsys):
    (dataset,) = load_datasets(write_files(tmp_path, {"p": "a\tb\t\nc\td\t1\ne\tf\t２\n"}) / "p")
    assert dataset.ratings == [1, 2]
    assert "p, line 1:" in capsys.readouterr().err


def test_queries_are_read_from_spreadsheet_export(tmp_path):
    write_files(tmp_path, {"m/Concepts.csv": "ID;Name\n11;Gout\n12;Flu\n"})
    text = "Our queries\r\nID;Text;Concept ID\r\n1;sore toe;11\r\n;;\r\n2;grippe;12, 11\r\n"
    (tmp_path / "m/queries.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    for path in ("m", "m/queries.csv.gz"):
        assert load_datasets(tmp_path / path)[0].relevance == [{"11": 1}, {"12": 1, "11": 1}]


@pytest.mark.parametrize(
    "text",
    [
        "gout, acute\ttoe\t0.5\nflu\tcold\t2\n",
        "Ratings\nFirst;Second;Mean\ngout, acute;toe;0,5\nflu;cold;2\n",
        'Score,Pair ID,Sentence 1,Sentence 2\n0.5,7,"gout, acute",toe\n2,8,flu,cold\n',
        '{"text_a": "gout, acute", "text_b": "toe", "score": 0.5}\n'
        '{"text_a": "flu", "text_b": "cold", "score": 2}',
    ],
)
def test_similarity_formats_are_equivalent(tmp_path, text):
    (dataset,) = load_datasets(write_files(tmp_path, {"p": text}) / "p")
    assert [example.texts for example in dataset.cases] == [("gout, acute", "toe"), ("flu", "cold")]
    assert dataset.ratings == [0.5, 2]


@pytest.mark.parametrize(
    ("files", "path", "location"),
    [
        ({}, "absent", "absent:"),
        ({"d/notes.pdf": ""}, "d", "/d:"),
        ({"p": "Some prose.\n"}, "p", "/p:"),
        ({"p": "a\tb\t1\nc\td\tnan\n"}, "p", "p, line 2:"),
        ({"p": "a\tb\thigh\nc\td\t1\ne\tf\t2\ng\t\t3\n"}, "p", "p, line 4:"),
        ({"p": "a\tb\tNaN\nc\td\t1\ne\tf\t2\n"}, "p", "p, line 1:"),
        ({"p": "a\tb\t1\nc\td\t1\n"}, "p", "/p:.*ratings"),
        ({"p": "1\ta\t1\n2\tb\t0\n"}, "p", "/p:.*first column"),
        ({"p": PUBTATOR}, "p", "--glossary"),
        (MATCHING | {"m/concepts.tsv": "id\tname\nX1\tGout\n"}, "m", "X1"),
        (MATCHING | {"m/queries.tsv": "text\tids\n\tD1\n"}, "m", "queries.tsv, line 2:"),
        (MATCHING | {"m/queries.csv": ""}, "m", "queries.csv.*queries.tsv"),
        (BEIR | {"b/qrels/test.tsv": "z\t1\t1\n"}, "b", " z .*queries.jsonl"),
        (BEIR | {"b/qrels/test.tsv": "q\t9\t1\n"}, "b", "test.tsv:.*corpus.jsonl"),
        (BEIR | {"b/corpus.jsonl": '{"_id": 1, "text": "a"}\n' * 2}, "b", "corpus.jsonl:.* 1$"),
        ({"b/corpus.jsonl": ""}, "b", "/b:.*qrels"),
    ],
)
def test_load_datasets_rejects_invalid_data(tmp_path, files, path, location):
    with pytest.raises(VocabkitError, match=location):
        load_datasets(write_files(tmp_path, files) / path)


def test_datasets_are_read_from_workbooks(tmp_path):
    for name, rows in {
        "m/queries.xlsx": [["Text", "IDs"], ["sore toe", "41.0"], ["grippe", 41]],
        "m/concepts.xlsx": [["ID", "Name"], ["41.0", "Gout"], [41, "Flu"]],
        "pairs.xlsx": [["gout", "toe", 0.5], ["flu", "cold", 2]],
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        for cell in workbook.active[2]:
            if cell.value == "41.0":
                cell.value, cell.number_format = 41, "0.0"
        workbook.save(tmp_path / name)
    matching, similarity = load_datasets(tmp_path)
    assert (matching.relevance, similarity.ratings) == ([{"41.0": 1}, {"41": 1}], [0.5, 2])


def test_encoding_applies_to_every_file(tmp_path):
    files = {
        "m/queries.tsv": "text\tids\nMénière\tD1\n",
        "m/concepts.tsv": "id\tname\nD1\tMénière disease\n",
        "pairs.tsv": "Ménière\tear\t1\nflu\tcold\t2\n",
    }
    (tmp_path / "m").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text, "mac_roman")
    matching, similarity = load_datasets(tmp_path, encoding="mac_roman")
    assert (matching.cases[0].texts, matching.cases[0].truth) == (("Ménière",), "Ménière disease")
    assert similarity.cases[0].texts == ("Ménière", "ear")
