"""Details of the publishers' specifications, on invented files."""

import gzip
import json

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.terminology import Concept, Terminology, read_terminology, write_glossary

PURL = "http://purl.obolibrary.org/obo/"


def read_files(directory, files, **filters):
    for name, content in files.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_terminology(directory, **filters)


def get_names(terminology):
    return {concept.id: concept.names for concept in terminology.concepts}


def format_order_file(*rows):
    return "".join(f"{index:05} {code:7} 1 {name:60} {name}\n" for index, (code, name) in enumerate(rows))


def format_atom(cui, name, source="MSH", term_type="ET"):
    return f"{cui}|ENG||||||1||||{source}|{term_type}|1|{name}||N||\n"


def format_relationship(parent, child, source, relation="CHD", attribute=""):
    return f"{parent}||CUI|{relation}|{child}||CUI|{attribute}|R1||{source}||||||\n"


def format_tabular(diagnoses):
    return f"<ICD10CM.tabular><chapter><section>{diagnoses}</section></chapter></ICD10CM.tabular>"


@pytest.mark.parametrize("file_name", ["icd10cm_codes_2030.txt", "renamed.txt"])
def test_icd_category_with_two_letters(tmp_path, file_name):
    terminology = read_files(tmp_path, {file_name: "Q998    Odd toe\nQA1234  Toe gene disorder\n"})
    [concept] = terminology.resolve("ICD10:QA1.234")
    assert (concept.id, concept.namespace, concept.parents) == ("QA1234", "ICD10CM", ("QA1",))


@pytest.mark.parametrize("has_pcs_category", [True, False])
def test_icd_cm_and_pcs_have_separate_namespaces(tmp_path, has_pcs_category):
    files = {
        "icd10cm_order_2030.txt": format_order_file(("C01", "Toe growth"), ("C011", "Big toe growth")),
        "icd10pcs_codes_2030.txt": "C0101ZZ Scan of toe\nCW1YYZZ Scan of foot\n",
    }
    if has_pcs_category:
        files["icd10pcs_order_2030.txt"] = format_order_file(("C01", "Scans"))
    terminology = read_files(tmp_path, files)
    assert [concept.names for concept in terminology.resolve("ICD10CM:C01")] == [("Toe growth",)]
    assert [concept.name for concept in terminology.resolve("ICD10PCS:C01")] == ["Scans"] * has_pcs_category
    assert terminology.resolve("CW1YYZZ")[0].namespace == "ICD10PCS"
    assert list(get_names(read_terminology(tmp_path, branches=["ICD10CM:C01"]))) == ["C01", "C011"]
    assert "C0101ZZ" in get_names(read_terminology(tmp_path, branches=["ICD10PCS:C01"]))


def test_icd_includes_notes_and_excluded_seventh_characters(tmp_path):
    extensions = "".join(f'<extension char="{character}">visit</extension>' for character in "ADS")
    leaves = "".join(f"<diag><name>S98.1X{digit}</name><desc>Toe</desc></diag>" for digit in "156")
    xml = format_tabular(
        "<diag><name>S98</name><desc>Toe injury</desc><includes><note>stubbed toe</note></includes>"
        "<excludes1><note>stubbed finger</note></excludes1><notes><note>7th characters D and S do not\napply "
        "to codes in category S98 with 6th character 5 - loss within 1 day, or 6 - other loss.</note></notes>"
        f"<sevenChrDef>{extensions}</sevenChrDef>{leaves}</diag>"
    )
    names = get_names(read_files(tmp_path, {"tabular.xml": xml}))
    assert names["S98"] == ("Toe injury", "stubbed toe")
    assert [code[-2:] for code in names if len(code) == 8] == ["1A", "1D", "1S", "5A", "6A"]


@pytest.mark.parametrize("root", ["101", "Toezol", "RxNorm:7101"])
def test_omop_branch_uses_the_ancestor_table(tmp_path, root):
    files = {
        "CONCEPT.csv": "concept_id,concept_name,domain_id,vocabulary_id,concept_class_id,concept_code,"
        "invalid_reason\n101,toezol,Drug,RxNorm,I,7101,\n102,toezol 1 MG,Drug,RxNorm,C,7102,\n"
        "103,toezol pack,Drug,RxNorm,P,7103,\n104,water,Drug,RxNorm,I,7104,\n",
        "CONCEPT_ANCESTOR.csv": "ancestor_concept_id,descendant_concept_id,min_levels_of_separation\n"
        "101,101,0\n101,102,1\n101,103,3\n104,104,0\n",
    }
    terminology = read_files(tmp_path, files, branches=[root])
    parents = {concept.id: concept.parents for concept in terminology.concepts}
    assert parents == {"101": (), "102": ("101",), "103": ()}


def test_read_rxnorm_with_side_files(tmp_path):
    files = {
        "RXNCONSO.RRF": format_atom("71", "TOEZOL TAB", "MMSL", "PT")
        + format_atom("71", "toezol tablet", "RXNORM", "PSN")
        + format_atom("72", "toeZOL", "RXNORM", "TMSY")
        + format_atom("72", "toezol", "RXNORM", "IN")
        + format_atom("71", "toezol Oral Tablet", "RXNORM", "SCDF"),
        "RXNSTY.RRF": "71|T200|A1|Clinical Drug|||\n72|T121|A1|Pharmacologic Substance|||\n",
        "RXNREL.RRF": format_relationship("72", "71", "RXNORM", "RO", "has_ingredient")
        + format_relationship("71", "72", "RXNORM", "RO", "ingredient_of"),
        "RXNCUI.RRF": "60|v1|v2|1|71|\n61|v1|v2|2|71|\n61|v1|v2|2|72|\n",
    }
    tablet, ingredient = read_files(tmp_path, files).concepts
    assert (tablet.name, tablet.parents, tablet.other_ids) == ("toezol Oral Tablet", ("72",), ("60",))
    assert (ingredient.name, ingredient.parents) == ("toezol", ())
    assert read_terminology(tmp_path / "RXNCONSO.RRF", types=["T200"]).concepts == (tablet,)


def test_umls_branch_stays_within_one_source(tmp_path):
    edges = [(1, 2, "MSH"), (2, 3, "MSH"), (2, 4, "NCI"), (1, 5, "NCI")]
    files = {
        "MRCONSO.RRF": "".join(format_atom(f"C000000{index}", f"toe {index}") for index in range(1, 6)),
        "MRREL.RRF": "".join(
            format_relationship(f"C000000{parent}", f"C000000{child}", source)
            for parent, child, source in edges
        ),
    }
    assert read_files(tmp_path, files, branches=["toe 1"]).terms() == ["toe 1", "toe 2", "toe 3", "toe 5"]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_umls_parts_split_at_any_byte(tmp_path, suffix):
    content = (format_atom("C0000001", "Zeh größer") + format_atom("C0000002", "趾 β")).encode()
    compress = gzip.compress if suffix else bytes
    for offset in range(1, len(content)):
        parts = {"aa": content[:offset], "ab": content[offset:]}
        files = {f"MRCONSO.RRF.{part}{suffix}": compress(data) for part, data in parts.items()}
        assert read_files(tmp_path, files).terms() == ["Zeh größer", "趾 β"]


def test_missing_umls_part_is_named(tmp_path):
    files = {f"MRCONSO.RRF.{part}": format_atom("C0000001", "toe") for part in ("aa", "ac")}
    with pytest.raises(VocabkitError, match=r"\.ab\b"):
        read_files(tmp_path, files)


def test_truncated_umls_part_is_named(tmp_path):
    content = gzip.compress(format_atom("C0000001", "toe").encode())
    with pytest.raises(VocabkitError, match=r"MRCONSO\.RRF\.ab\.gz"):
        read_files(tmp_path, {"MRCONSO.RRF.aa.gz": content, "MRCONSO.RRF.ab.gz": content[:-12]})


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("NCI", "<i>T. toei</i> T<sub>4</sub> &amp; &#946;", "T. toei T4 & β"),
        ("NCI", "10<SUP>9</SUP>/L", "10^9/L"),
        ("NCI", "size <a and >b, macro&microscopic", "size <a and >b, macro&microscopic"),
        ("LNC", "Toe^post^dose", "Toe^post^dose"),
        ("SNOMEDCT_US", "^99m^Tc T>4<", "99mTc T4"),
        ("MTH", "Hot toe (finding)", "Hot toe"),
        ("MTH", "Hot toe (acute)", "Hot toe (acute)"),
    ],
)
def test_umls_names_are_plain_text(tmp_path, source, text, expected):
    assert read_files(tmp_path, {"MRCONSO.RRF": format_atom("C0000001", text, source)}).terms() == [expected]


@pytest.mark.parametrize("name", ["Hot toe  (disorder)", "Hot toe\xa0(disorder) ", "Hot toe(disorder)"])
@pytest.mark.parametrize(
    "template",
    [
        "id\teffectiveTime\tactive\tmoduleId\tconceptId\tlanguageCode\ttypeId\tterm\n"
        "1\t20300101\t1\t9\t7700001\ten\t900000000000003001\t{}\n",
        "cui,name,name_status,ontologies\nS-77,Red toe,A,SNOMED-CT\nS-77,{},P,SNOMED-CT\n",
        "code\tFSN\nX1\t{}\n",
    ],
    ids=["RF2", "MedCAT", "table"],
)
def test_semantic_tag_becomes_the_type(tmp_path, template, name):
    terminology = read_files(tmp_path, {"terms.txt": template.format(name)})
    [concept] = terminology.concepts
    assert (concept.name, concept.types) == ("Hot toe", ("disorder",))
    write_glossary(terminology, tmp_path / "output.tsv")
    assert get_names(read_terminology(tmp_path / "output.tsv")) == get_names(terminology)


def test_other_tables_keep_parenthesized_suffixes(tmp_path):
    assert read_files(tmp_path, {"terms.csv": "id,term\nX1,Cast (procedure)\n"}).terms() == [
        "Cast (procedure)"
    ]


def test_drug_names_with_related_scope_are_names(tmp_path):
    obo = (
        '[Term]\nid: X:1\nname: toezol\nsynonym: "toezolum" RELATED INN []\n'
        'synonym: "Toex" RELATED chebi:BRAND_NAME []\nsynonym: "Toex Plus" NARROW BRAND_NAME []\n'
        'synonym: "C2H6" RELATED FORMULA []\n'
    )
    assert read_files(tmp_path, {"drugs.obo": obo}).terms() == ["toezol", "toezolum", "Toex"]


@pytest.mark.parametrize("class_type", [{"type": "CLASS"}, {}])
def test_obographs_skips_untyped_annotation_nodes(tmp_path, class_type):
    synonym = {"pred": "hasRelatedSynonym", "val": "Toex", "synonymType": f"{PURL}XO_9"}
    nodes = [
        {"id": f"{PURL}XO_1", "lbl": "toezol", "meta": {"synonyms": [synonym]}, **class_type},
        {"id": f"{PURL}XO_2", "lbl": "water"},
        {"id": f"{PURL}XO_9", "lbl": "brand name"},
        {"id": f"{PURL}xo#slim", "lbl": "a subset"},
    ]
    terminology = read_files(tmp_path, {"xo.json": json.dumps({"graphs": [{"nodes": nodes}]})})
    assert get_names(terminology) == {"XO:1": ("toezol", "Toex"), "XO:2": ("water",)}


def test_loinc_translation_with_only_parts(tmp_path):
    header = "LOINC_NUM,COMPONENT,PROPERTY,TIME_ASPCT,SYSTEM,SCALE_TYP,METHOD_TYP,LONG_COMMON_NAME\n"
    files = {
        "Loinc.csv": header + "1-8,Salt,MCnc,Pt,Sweat,Qn,,Salt in Sweat\n",
        "esES12LinguisticVariant.csv": header + "1-8,Sal,Masa,Punto,Sudor,Qn,,\n",
    }
    assert read_files(tmp_path, files, languages=["es"]).terms() == ["Sal:Masa:Punto:Sudor:Qn"]


@pytest.mark.parametrize(
    ("url", "curie"),
    [
        ("https://www.omim.org/entry/990001", "MIM:990001"),
        ("http://snomed.info/id/7700001", "SCTID:7700001"),
        ("https://loinc.org/1-8/", "LOINC:1-8"),
        ("http://id.nlm.nih.gov/mesh/2030/D900001", "MESH:D900001"),
        ("https://identifiers.org/hgnc:990001", "HGNC:990001"),
        ("http://linkedlifedata.com/resource/umls/id/C9000001", "UMLS:C9000001"),
        ("http://purl.uniprot.org/uniprot/Q0XXX1", "UniProtKB:Q0XXX1"),
        (f"{PURL}PR_Q0XXX1-2", "PR:Q0XXX1-2"),
        (f"{PURL}APOLLO_SV_0001", "APOLLO_SV:0001"),
    ],
)
def test_url_and_curie_are_one_id(url, curie):
    for stored_id, query in [(url, curie), (curie, url)]:
        terminology = Terminology([Concept(stored_id, "toe")])
        assert terminology.resolve(query) == terminology.concepts
        assert not terminology.resolve(f"OTHER:{curie.partition(':')[2]}")
