import gzip
import json
import random

import openpyxl
import pytest

from vocabkit.errors import VocabkitError
from vocabkit.terminology import Concept, read_terminology

GOUT = Concept("X:1", "Gout, acute", ("podagra", "gouty attack"), ("A sore joint, from urate.",))
FLU = Concept("X:2", "Influenza")
OBO = r"""format-version: 1.2

[Term]
id: X:1
name: Gout, acute ! a comment
synonym: "Gout, acute" EXACT layperson []
synonym: "podagra" EXACT [PMID:1]
exact_synonym: "gouty attack" []
synonym: "gutta" EXACT obsolete_synonym []
def: "A sore joint,\nfrom urate." [X:me] {by="me"}

[Typedef]
id: part_of
name: part of

[Term]
id: X:3
name: Vapours
is_obsolete: true

[Term]
id: Y:1

[Term]
id: X:2 ! flu
name: Influenza {source="me"}"""
ROWS = [
    {"Concept ID": "X:1", "name": GOUT.name, "synonyms": list(GOUT.synonyms), "def": GOUT.definitions[0]},
    {"Concept ID": "X:2", "name": "Influenza", "synonyms": [], "def": None},
]
FORMATS = {
    "g.obo": OBO,
    "g.jsonl": "\n".join(map(json.dumps, ROWS)),
    "wide.csv": 'Our terms, 2026\nID,Term,Synonyms,Definition\nX:1,"Gout, acute",podagra|gouty attack,'
    '"A sore joint, from urate."\n,,,\nX:2,Influenza,,\n',
    "columns.csv": "code;Disease;Synonym 1;Synonym 2;Meaning\n"
    "X:1;Gout, acute;podagra;gouty attack;A sore joint, from urate.\nX:2;Influenza\n",
    "long.txt": "mesh_id\tterm\tdefinition\nX:1\tGout, acute\nX:2\tInfluenza\n"
    "X:1\tpodagra\tA sore joint, from urate.\nX:1\tgouty  attack\nX:1\tpodagra\n",
    "bare.tsv": "Terms\nX:1\tGout, acute\tpodagra|gouty attack\tA sore joint, from urate.\nX:2\tInfluenza\n",
}


def read_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_terminology(tmp_path / name)


@pytest.mark.parametrize("name", FORMATS)
def test_formats_give_same_concepts_and_fingerprint(tmp_path, name):
    glossary = read_file(tmp_path, name, FORMATS[name])
    assert glossary.concepts == (GOUT, FLU)
    (tmp_path / name).write_bytes(gzip.compress(FORMATS[name].replace("\n", "\r\n").encode("utf-16")))
    assert read_terminology([tmp_path / name]).fingerprint == glossary.fingerprint
    assert glossary.fingerprint == read_file(tmp_path, "o", OBO).fingerprint
    assert glossary.fingerprint != read_file(tmp_path, "o", OBO.replace("urate", "salt")).fingerprint


@pytest.mark.slow
def test_read_parquet(tmp_path):
    import pyarrow
    from pyarrow import parquet

    parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "g")
    assert read_terminology(tmp_path / "g").concepts == (GOUT, FLU)


def test_inexact_synonyms_are_not_names(tmp_path):
    text = (
        '[Term]\nid: X:1\nname: Gout\nsynonym: "arthritis" BROAD []\nsynonym: "\\"rich\\" toe" RELATED []\n'
    )
    glossary = read_file(tmp_path, "g", text)
    assert glossary.concepts == (Concept("X:1", "Gout", related=("arthritis", '"rich" toe')),)
    assert glossary.terms() == ["Gout"]


@pytest.mark.parametrize("title", ["", "Term\n", "# ours\n\n"])
def test_list_keeps_commas_and_terms_that_match_headings(tmp_path, title):
    terms = ["Gout, acute", "Diabetes, type 2", "Flu, avian", "label", "5-HT", "Rash, mild", "name"]
    glossary = read_file(tmp_path, "terms.txt", title + "\n".join([*terms, terms[0]]))
    assert glossary.concepts == tuple(Concept(term, term) for term in terms)


def test_inverted_term_is_not_a_header(tmp_path):
    terms = ["Gout", "Code, Genetic", "Flu"]
    assert read_file(tmp_path, "terms.txt", "\n".join(terms)).terms() == terms


def test_read_table_without_id_or_term_column(tmp_path):
    pairs = read_file(tmp_path, "g.csv", "myalgia,muscle pain\nmyalgia,sore muscles\notalgia,earache\n")
    assert [concept.names for concept in pairs.concepts] == [
        ("myalgia", "muscle pain", "sore muscles"),
        ("otalgia", "earache"),
    ]
    assert read_file(tmp_path, "g.csv", "code,description\nM10,Gout\n").concepts == (Concept("M10", "Gout"),)


def test_merge_uses_concept_ids_but_not_row_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("id,term\n1,gout\nX:2,flu\n")
    (tmp_path / "b.csv").write_text("id,term\n1,rash\nX:2,grippe\n")
    concepts = read_terminology([tmp_path / "a.csv", tmp_path / "b.csv"]).concepts
    assert [concept.names for concept in concepts] == [("gout",), ("flu", "grippe"), ("rash",)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n", "/g: "),
        ("id,term\n", "/g: "),
        ("id,term\n1,gout\n2,\n", "/g, line 3"),
        ("[Term]\nid: X:1\nname: a\nsynonym: b EXACT []\n", "/g, line 4.*synonym"),
        ('<?xml version="1.0"?>\n<terms/>', "/g: .*<terms>"),
        ('{\n "terms": []\n}', "/g: .*JSON"),
        ("a" * 30_000, "/g, line 1.*20,000"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_error_names_location(tmp_path, text, expected):
    with pytest.raises(VocabkitError, match=expected):
        read_file(tmp_path, "g", text)


def test_corrupt_table_is_read_or_raises_vocabkit_error(tmp_path):
    rng = random.Random(0)
    for name, text in [*FORMATS.items()] * 40:
        characters = list(text)
        for _ in range(4):
            characters[rng.randrange(len(text))] = rng.choice(['"', "\\", "\t", "\n", ",", "[", "", "|"])
        try:
            concepts = read_file(tmp_path, name, "".join(characters)).concepts
        except VocabkitError as error:
            assert name in str(error)
        else:
            assert all(concept.id and concept.name for concept in concepts)


def read_csv(tmp_path, rows, **options):
    (tmp_path / "g.csv").write_text(rows.replace(" / ", "\n"))
    return read_terminology(tmp_path / "g.csv", **options)


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ("Clinical term,Everyday words / otalgia,earache", ["otalgia|earache"]),
        (
            "Abbr.,Meaning / MS,multiple sclerosis / MS,mitral stenosis",
            ["multiple sclerosis|MS", "mitral stenosis|MS"],
        ),
        ("Acronym,Stands for / NA,noradrenaline / NA,gout", ["noradrenaline|NA", "gout"]),
        (
            "row_id,icd9_code,short_title,long_title / 7,2749,Gout NOS,Gout unspecified",
            ["Gout unspecified|Gout NOS"],
        ),
        ("Code,Short Description,Long Description / J11,Flu NOS,Influenza", ["Influenza|Flu NOS"]),
        (
            "class,medication,Brand names / analgesic,paracetamol,Panadol; Tylenol",
            ["paracetamol|Panadol|Tylenol"],
        ),
        (
            "id,term,synonyms / NA,gout,NA / NA,flu,grippe / unknown,rash, / unknown,itch,",
            ["gout", "flu|grippe", "rash", "itch"],
        ),
        ("id,term / C1,noradrenaline / C1,NA / C2,None", ["noradrenaline|NA", "None"]),
        ("chapter_id,term / 1,gout / 1,lupus", ["gout", "lupus"]),
        ("disease_id,term / 7,gout / 7,podagra", ["gout|podagra"]),
        (",term,synonyms / 0,gout,\"['podagra', 'toe, hot']\" / 1,flu,[]", ["gout|podagra|toe, hot", "flu"]),
        (
            'term,aliases / T2D,"Diabetes, type 2, NIDDM" / glycol,"1,2-diol,diol"',
            ["T2D|Diabetes, type 2|NIDDM", "glycol|1,2-diol|diol"],
        ),
        ("Kennung,Befund / M10,Gicht / J11,Grippe", ["Gicht", "Grippe"]),
        ("Our terms,2026 / id,term / C1,gout", ["gout"]),
        ("# id,term / C1,gout / C2,flu", ["gout", "flu"]),
        ("gout,C0018099 / flu,C0021400", ["gout", "flu"]),
        ("blood count,CBC / fever,pyrexia", ["blood count|CBC", "fever|pyrexia"]),
        ("id,term / C1,Sjo\u0308gren / C1,Sj\xf6gren", ["Sj\xf6gren"]),
        ("term,Origin" + " / gout,Latin" * 20, ["gout"]),
        ("CD4 / IL6 / NA", ["CD4", "IL6", "NA"]),
        ("0010  Cholera / 00581 Food poisoning", ["Cholera", "Food poisoning"]),
        ("CUI,LAT,STR,SUPPRESS / C1,ENG,gout,N / C1,FRE,goutte,N / C1,ENG,gutta,O", ["gout"]),
        ("cui,name,name_status / C1,podagra|hot toe,A / C1,gout,P", ["gout|podagra|hot toe"]),
    ],
)
def test_role_inference_selects_name_columns(tmp_path, rows, names):
    assert ["|".join(concept.names) for concept in read_csv(tmp_path, rows).concepts] == names


@pytest.mark.parametrize(
    ("rows", "expected", "columns", "names"),
    [
        ("term,Bedside / otalgia,earache", "Bedside=?", {"bedside": "lay"}, ["otalgia|earache"]),
        ("Disease,Symptom / gout,pain", "Disease=?, Symptom=?", {"1": "term", "*": "ignore"}, ["gout"]),
        ("batch_id,term / 1,gout / 1,flu", "batch_id=?", {"batch_id": "ignore"}, ["gout", "flu"]),
        ("name,label / gout,ILL / flu,ILL", "label=?", {"label": "type"}, ["gout", "flu"]),
        (
            "Jargon,Said / otalgia,earache / emesis,vomit",
            "Said=?",
            {"Jargon": "term", "Said": "ignore"},
            ["otalgia", "emesis"],
        ),
        ("gout,joint / lupus,joint / sprain,joint", "2=?", {"2": "type"}, ["gout", "lupus", "sprain"]),
        (
            'term,synonyms / "Toe, Hot","Foot, Red"',
            "synonyms=synonym",
            {"synonyms": "synonym"},
            ["Toe, Hot|Foot, Red"],
        ),
        (
            'term,brand / ibuprofen,"Advil, Brufen"',
            "brand=synonyms",
            {"brand": "synonyms"},
            ["ibuprofen|Advil|Brufen"],
        ),
    ],
)
def test_ambiguous_column_requires_explicit_role(tmp_path, rows, expected, columns, names):
    with pytest.raises(VocabkitError, match="--column") as error:
        read_csv(tmp_path, rows)
    assert expected in str(error.value)
    assert [
        "|".join(concept.names) for concept in read_csv(tmp_path, rows, columns=columns).concepts
    ] == names


@pytest.mark.parametrize(
    ("columns", "expected"), [({"x": "term"}, "--column x"), ({"term": "x"}, "--column term=x")]
)
def test_read_rejects_unknown_column_or_role(tmp_path, columns, expected):
    with pytest.raises(VocabkitError, match=expected):
        read_csv(tmp_path, "id,term / C1,gout", columns=columns)


def test_merge_uses_short_numeric_ids(tmp_path):
    (tmp_path / "a.csv").write_text("id,term\n250,diabetes\n250.0,plain diabetes\n")
    (tmp_path / "b.csv").write_text("id,term\n250,sugar\n")
    concepts = read_terminology([tmp_path / "a.csv", tmp_path / "b.csv"]).concepts
    assert [concept.names for concept in concepts] == [("diabetes", "sugar"), ("plain diabetes",)]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('# ours\n@prefix x: <http://x.org/> .\nx:a x:label "gout" .', "Turtle"),
        ('<http://x.org/a> <http://x.org/label> "gout" .', "N-Triples"),
        ("Prefix(:=<http://x.org/>)\nOntology()", "functional"),
        ('<?xml version="1.0"?>\n<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
        ('{"id": "a", "resourceType": "ValueSet", "name": "Ours"}', "FHIR"),
        ('{"name": "Ours", "items": [{"term": "gout"}]}', "nested JSON"),
        ("*NEWRECORD\nMH = Gout\n", "MeSH in ASCII"),
        ("<!DOCTYPE html>\n<html><body>Log in</body></html>", "web page"),
        ("C0000001|A1|AT1||MSH|N|\nC0000002|A2|AT2||MSH|N|\n", "MRCONSO"),
        ("# ChemicalName\tChemicalID\tDiseaseName\tDiseaseID\nx\tC1\ty\tD1\n", "associations"),
        ("1|t|Gout.\n1|a|It hurts.\n", "PubTator"),
        (("word " * 30 + "\n") * 3, "--corpus"),
        ("\0\1\2" * 99, "/g: .*Parquet"),
    ],
    ids=lambda value: value[:12].strip("\0"),
)
def test_unsupported_format_error_names_format(tmp_path, text, name):
    with pytest.raises(VocabkitError, match=name):
        read_file(tmp_path, "g", text)


@pytest.mark.parametrize("first", ["Diabetes mellitus, type 2", "Disease, Alzheimer", "Test, glucose"])
def test_first_term_of_list_is_not_a_header(tmp_path, first):
    terms = [first, "Hypertension, essential", "Gout"]
    (tmp_path / "terms.txt").write_text("\n".join(terms))
    assert list(read_terminology(tmp_path / "terms.txt").terms()) == terms


@pytest.mark.parametrize(("heading", "prefix"), [("CUI", "UMLS"), ("umls_cui", "UMLS"), ("RxCUI", "RXNORM")])
def test_second_code_column_becomes_prefixed_xref(tmp_path, heading, prefix):
    (tmp_path / "terms.csv").write_text(f"concept_id,term,{heading}\nX:1,gout,C0018099\n")
    (concept,) = read_terminology(tmp_path / "terms.csv").resolve(f"{prefix}:C0018099")
    assert concept.xrefs == (f"{prefix}:C0018099",)


def test_term_under_header_may_start_with_hash(tmp_path):
    terminology = read_csv(tmp_path, "term,synonym / # a comment / # NOF,hip fracture")
    assert terminology.terms() == ["# NOF", "hip fracture"]


def test_repeated_headings_are_all_read(tmp_path):
    terminology = read_csv(tmp_path, "term,synonym,synonym / gout,podagra,hot toe")
    assert terminology.terms() == ["gout", "podagra", "hot toe"]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_workbook_selects_sheet_with_terms(tmp_path):
    changes = [["Date", "Author", "Comment"], *[["2030-01-01", "Kim", "added a term"]] * 9]
    terms = [["Our terms"], ["id", "term"], ["X:1", 'hot "toe"'], ["X:1", "gout"]]
    path = write_workbook(tmp_path / "g.xlsx", Changes=changes, Terms=terms)
    assert read_terminology(path).concepts == (Concept("X:1", 'hot "toe"', ("gout",)),)


def test_workbook_rejects_two_sheets_with_terms(tmp_path):
    rows = [["id", "term"], ["X:1", "gout"]]
    with pytest.raises(VocabkitError, match=r"Old.*New"):
        read_terminology(write_workbook(tmp_path / "g.xlsx", Old=rows, New=rows))


def test_workbook_error_names_row_number(tmp_path):
    rows = [["Our terms"], ["id", "term"], ["X:1", "gout"], [], ["X:2"]]
    with pytest.raises(VocabkitError, match=r"g\.xlsx, line 5"):
        read_terminology(write_workbook(tmp_path / "g.xlsx", Terms=rows))


def test_workbook_may_contain_published_format(tmp_path):
    rows = [["LOINC_NUM", "LONG_COMMON_NAME"], ["1-8", "Salt"]]
    terminology = read_terminology(write_workbook(tmp_path / "g.xlsx", Terms=rows))
    assert (terminology.formats, terminology.terms()) == (("LOINC",), ["Salt"])
