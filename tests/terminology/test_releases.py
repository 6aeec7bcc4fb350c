"""Publishers' tables, as invented files in their layouts."""

import gzip
import io
import random
import zipfile

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.terminology import read_terminology


def format_atom(
    cui, text, *, lat="ENG", marks="S PF Y", aui="A0", sab="MSH", tty="ET", code="D1", suppress="N"
):
    ts, stt, ispref = marks.split()
    return f"{cui}|{lat}|{ts}|L1|{stt}|S1|{ispref}|{aui}||||{sab}|{tty}|{code}|{text}|0|{suppress}||\n"


def format_rf2(columns, *rows):
    lines = [f"id effectiveTime active moduleId {columns}".split()]
    lines += [
        [key, time, active, "9", *rest] for key, time, active, *rest in (row.split(",") for row in rows)
    ]
    return "".join("\t".join(cells) + "\r\n" for cells in lines)


def format_tsv(*rows):
    return "".join(row.replace(",", "\t") + "\n" for row in rows)


UMLS = {
    "META/MRCONSO.RRF": format_atom("C0000001", "Toe, Hot", marks="P VO Y")
    + format_atom("C0000001", "Hot toe", marks="P PF Y", aui="A1", tty="MH")
    + format_atom("C0000001", '"hot" toe (disorder)', sab="SNOMEDCT_US", tty="FN", code="7700001")
    + format_atom("C0000001", "HT", tty="ACR")
    + format_atom("C0000001", "sore toe", sab="CHV", code="NOCODE")
    + format_atom("C0000001", "Gutta", suppress="O")
    + format_atom("C0000001", "Orteil chaud", lat="FRE", marks="P PF Y", sab="MSHFRE")
    + format_atom("C0000002", "Foot", marks="P PF Y", aui="A2", code="D2")
    + format_atom("C0000003", "Hot big toe", marks="P PF Y", aui="A3", code="D3"),
    "META/MRDEF.RRF": "C0000001|A1|AT1||MSH|<p>A toe at < 50 C.</p>|N||\n"
    "C0000001|A1|AT2||MSHFRE|Un orteil.|N||\n"
    "C0000001|A1|AT3||MSH|Withdrawn.|O||\n",
    "META/MRSTY.RRF": "C0000001|T047|B2|Disease or Syndrome|AT4||\nC0000002|T023|A1|Body Part|AT5||\n"
    "C0000003|T184|A2|Sign or Symptom|AT6||\n",
    "META/MRREL.RRF": "C0000001|A1|AUI|PAR|C0000002|A2|AUI||R1||MSH|MSH|||N||\n"
    "C0000001|A1|AUI|CHD|C0000003|A3|AUI||R2||MSH|MSH|||N||\n"
    "C0000002|A2|AUI|RO|C0000003|A3|AUI||R3||MSH|MSH|||N||\n",
    "META/MRHIER.RRF": "C0000001|A1|1|A2|MSH||A2|||\nC0000002|A2|1||MSH|||||\n"
    "C0000003|A3|1|A1|MSH||A2.A1|||\n",
    "META/MRCUI.RRF": "C0000008|2020AA|SY|||C0000001|Y|\nC0000009|2020AA|RB|||C0000001|Y|\n",
    "META/MRSAT.RRF": "C0000001|L1|S1|A1|AUI|D1|AT1||MN|MSH|C01|N||\n",
}

FSN, SYNONYM, DEFINITION = "900000000000003001", "900000000000013009", "900000000000550004"
PREFERRED, US, GB = "900000000000548007", "900000000000509007", "900000000000508004"
COMPONENTS = {
    "Terminology/sct2_Concept_{}_INT.txt": (
        "definitionStatusId",
        *("1000001,20240101,1,7", "2000001,20240101,1,7", "3000001,20240101,0,7", "4000001,20240101,0,7"),
        "3000001,20020131,1,7",
    ),
    "Terminology/sct2_Description_{}-en_INT.txt": (
        "conceptId languageCode typeId term caseSignificanceId",
        f"11,20240101,1,1000001,en,{FSN},Swelling of toe (& foot) (disorder),7",
        f"12,20240101,1,1000001,en,{SYNONYM},Toe oedema,7",
        f"13,20240101,1,1000001,en,{SYNONYM},Toe edema,7",
        f'14,20240101,1,1000001,en,{SYNONYM},"Fat toe (acute),7',
        f"15,20240101,0,1000001,en,{SYNONYM},Dropsy,7",
        f"21,20240101,1,2000001,en,{FSN},Swelling (finding),7",
        f"31,20240101,1,3000001,en,{FSN},Old toe (disorder),7",
        f"15,20020131,1,1000001,en,{SYNONYM},Dropsy,7",
    ),
    "Terminology/sct2_TextDefinition_{}-en_INT.txt": (
        "conceptId languageCode typeId term caseSignificanceId",
        f"16,20240101,1,1000001,en,{DEFINITION},Fluid in a toe.,7",
        f"16,20020131,1,1000001,en,{DEFINITION},Fluid.,7",
    ),
    "Terminology/sct2_Relationship_{}_INT.txt": (
        "sourceId destinationId relationshipGroup typeId characteristicTypeId modifierId",
        *("1,20240101,1,1000001,2000001,0,116680003,7,7", "2,20240101,1,2000001,1000001,0,363698007,7,7"),
        *("3,20240101,0,1000001,4000001,0,116680003,7,7", "3,20020131,1,1000001,4000001,0,116680003,7,7"),
    ),
    "Refset/Language/der2_cRefset_Language{}-en_INT.txt": (
        "refsetId referencedComponentId acceptabilityId",
        *(f"a,20240101,1,{GB},12,{PREFERRED}", f"b,20240101,1,{US},13,{PREFERRED}"),
        *(f"c,20240101,1,{US},11,{PREFERRED}", f"d,20240101,0,{US},12,{PREFERRED}"),
        f"d,20020131,1,{US},12,{PREFERRED}",
    ),
    "Refset/Content/der2_cRefset_Association{}_INT.txt": (
        "refsetId referencedComponentId targetComponentId",
        "e,20240101,1,900000000000527005,3000001,1000001",
        "f,20240101,1,900000000000526001,4000001,3000001",
        "g,20240101,1,900000000000523009,3000001,2000001",
        "e,20020131,1,900000000000527005,3000001,2000001",
    ),
}
# Each file's last row is history, which only the Full release has.
SNOMED = {
    f"{kind}/{name.format(kind)}": format_rf2(*rows[:end])
    for kind, end in (("Full", None), ("Snapshot", -1), ("Delta", 2))
    for name, rows in COMPONENTS.items()
}

OMOP = {
    "CONCEPT.csv": format_tsv(
        "concept_id,concept_name,domain_id,vocabulary_id,concept_class_id,standard_concept,concept_code,"
        "valid_start_date,valid_end_date,invalid_reason",
        '1,"Hot toe,Condition,SNOMED,Disorder,S,7700001,20020131,20991231,',
        '2,Needle 2",Device,HCPCS,HCPCS,,A1,20020131,20991231,',
        "3,Old toe,Condition,SNOMED,Disorder,,7700003,20020131,20100101,U",
        "4,Older toe,Condition,ICD9CM,code,,274.0,20020131,20100101,D",
        "5,Spanish language,Language,Language,Qualifier,S,es,20020131,20991231,",
    ),
    "CONCEPT_SYNONYM.csv": format_tsv(
        "concept_id,concept_synonym_name,language_concept_id",
        "1,Red toe,4180186",
        "1,Dedo,5",
        "3,Gutta,4180186",
    ),
    "CONCEPT_RELATIONSHIP.csv": format_tsv(
        "concept_id_1,concept_id_2,relationship_id,valid_start_date,valid_end_date,invalid_reason",
        *(
            "3,1,Concept replaced by,1,2,",
            "3,2,Maps to,1,2,",
            "4,1,Maps to,1,2,",
            "1,2,Is a,1,2,",
            "1,5,Is a,1,2,D",
        ),
    ),
    "VOCABULARY.csv": format_tsv("vocabulary_id,vocabulary_name", "SNOMED,Snomed"),
}

LOINC = {
    "AccessoryFiles/PanelsAndForms/Loinc.csv": "LOINC_NUM,LONG_COMMON_NAME\n1-8,Salt in Sweat\n",
    "AccessoryFiles/ConsumerName/ConsumerName.csv": '"LoincNumber","ConsumerName"\n"1-8","Salt, Sweat"\n',
    "AccessoryFiles/Hierarchy/ComponentHierarchyBySystem.csv": "PATH_TO_ROOT,SEQUENCE,IMMEDIATE_PARENT,CODE\n"
    "LP1-1,1,LP1-1,LP2-2\nLP1-1.LP2-2,1,LP2-2,1-8\n",
    "AccessoryFiles/LinguisticVariants/frFR18LinguisticVariant.csv": "LOINC_NUM,LONG_COMMON_NAME\n1-8,Sel\n",
    "LoincTable/Loinc.csv": '"LOINC_NUM","COMPONENT","CLASS","STATUS","CONSUMER_NAME",'
    '"RELATEDNAMES2","SHORTNAME",'
    '"LONG_COMMON_NAME"\n"1-8","Salt","CHEM","ACTIVE","Sweat test","Level; Pt","Salt Swt","Salt in Sweat"\n'
    '"2-6","Salt","CHEM","DEPRECATED","","","","Old salt"\n"3-4","Salt","UA","DISCOURAGED","","","","Salt"\n',
    "LoincTable/MapTo.csv": '"LOINC","MAP_TO","COMMENT"\n"2-6","1-8",""\n"3-4","1-8",""\n',
}

CODES = [("S99", "Toe harm", "Toe harm"), ("S991", "Bent toe NOS", "Bent toe, unspecified")]
ICD = {
    "icd10cm-codes-2030.txt": f"{CODES[1][0]:8}{CODES[1][2]}\n",
    "icd10cm-order-2030.txt": "".join(f"0000{n} {c:7} {n} {s:60} {t}\n" for n, (c, s, t) in enumerate(CODES)),
    "icd10cm-order-addenda-2030.txt": "Add:         1 S992    New toe\n",
    "icd10cm-tabular-2030.xml": """<ICD10CM.tabular><version>2030</version><chapter><name>19</name><section>
        <diag><name>S99</name><desc>Toe harm</desc><excludes1><note>finger harm</note></excludes1>
        <sevenChrDef><extension char="A">initial encounter</extension></sevenChrDef>
        <diag><name>S99.1</name><desc>Bent toe, unspecified</desc>
        <inclusionTerm><note>Crooked toe</note></inclusionTerm></diag></diag></section></chapter>
  </ICD10CM.tabular>""",
}


def create_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory


def get_names(terminology):
    return {concept.id: concept.names for concept in terminology.concepts}


@pytest.mark.parametrize(
    "files", [UMLS, SNOMED, OMOP, LOINC, ICD], ids=["UMLS", "SNOMED", "OMOP", "LOINC", "ICD"]
)
def test_zip_and_directory_give_same_concepts(tmp_path, files):
    (tmp_path / "r.zip").write_bytes(create_zip({f"r/{name}": text for name, text in files.items()}))
    terminology = read_terminology(tmp_path / "r.zip")
    assert terminology.concepts == read_terminology(write_files(tmp_path / "r", files)).concepts
    assert terminology.files == (tmp_path / "r.zip",)


@pytest.mark.parametrize("missing_file", ["META/MRREL.RRF", "META/MRHIER.RRF"])
def test_read_umls_with_side_files(tmp_path, missing_file):
    write_files(tmp_path, {name: text for name, text in UMLS.items() if name != missing_file})
    umls = read_terminology(tmp_path / "META/MRCONSO.RRF")
    toe, foot, big_toe = umls.concepts
    assert toe.names == ("Hot toe", "Toe, Hot", '"hot" toe', "HT", "sore toe")
    assert toe.kinds == ("preferred", "synonym", "synonym", "abbreviation", "lay")
    assert toe.definitions == ("A toe at < 50 C.",)
    assert (toe.parents, foot.parents, big_toe.parents) == ((foot.id,), (), (toe.id,))
    for key in ("UMLS:C0000001", "C0000008", "MESH:D1", "D1", "SNOMEDCT:7700001"):
        assert umls.resolve(key) == (toe,)
    assert not umls.resolve("C0000009") and not umls.resolve("MESH:C0000001")
    assert umls.left_out == {"suppressed names": 1, "names in other languages": 1}
    assert len(umls.files) == 5
    (tmp_path / "own.csv").write_text("cui,term\nC0000008,red toe\n")
    assert read_terminology([tmp_path / "META", tmp_path / "own.csv"]).concepts[0].names[-1] == "red toe"


def test_umls_filters(tmp_path):
    def read_umls(**filters):
        return read_terminology(write_files(tmp_path, UMLS), **filters)

    [french] = read_umls(languages=["French"]).concepts
    assert (french.names, french.definitions) == (("Orteil chaud",), ("Un orteil.",))
    assert read_umls(languages=["all"]).concepts[0].names[::5] == ("Hot toe", "Orteil chaud")
    assert get_names(read_umls(sources=["snomedct"])) == {"C0000001": ('"hot" toe',)}
    assert list(get_names(read_umls(types=["T023", "sign or symptom"]))) == ["C0000002", "C0000003"]
    assert list(get_names(read_umls(branches=["hot toe"]))) == ["C0000001", "C0000003"]
    assert list(get_names(read_umls(branches=["C0000002"], types=["T184"]))) == ["C0000003"]
    for filters, expected in [
        ({"sources": ["MSH", "MESSH"]}, "--source MESSH.*CHV, MSH"),
        ({"types": ["T1"]}, "--semantic-type T1"),
        ({"languages": ["de"]}, "--language de.*ENG, FRE"),
        ({"branches": ["C7"]}, "--branch C7"),
    ]:
        with pytest.raises(VocabkitError, match=expected):
            read_umls(**filters)


def test_read_umls_split_or_unsorted(tmp_path):
    text = UMLS["META/MRCONSO.RRF"]
    (tmp_path / "whole").write_text(text)
    whole = read_terminology(tmp_path / "whole")
    rng = random.Random(0)
    for offset in [text.index("\n"), text.index("\n") - 1, *rng.sample(range(1, len(text)), 20)]:
        parts = {"MRCONSO.RRF.aa.gz": text[:offset], "MRCONSO.RRF.ab.gz": text[offset:]}
        inner = create_zip({name: gzip.compress(part.encode()) for name, part in parts.items()})
        (tmp_path / "full.zip").write_bytes(create_zip({"2030aa-1-meta.nlm": inner}))
        assert read_terminology(tmp_path / "full.zip").concepts == whole.concepts
        (tmp_path / "mixed").write_text("".join(rng.sample(text.splitlines(True), text.count("\n"))))
        [toe] = read_terminology(tmp_path / "mixed").resolve("C0000001")
        assert (toe.name, set(toe.names)) == ("Hot toe", set(whole.concepts[0].names))


def test_single_language_is_the_default(tmp_path):
    (tmp_path / "g").write_text(format_atom("C0000001", "Gota", lat="SPA"))
    assert read_terminology(tmp_path / "g").terms() == ["Gota"]


@pytest.mark.parametrize("part", [".", "Full", "Snapshot/Terminology/sct2_Description_Snapshot-en_INT.txt"])
def test_read_snomed_release_types(tmp_path, part):
    snomed = read_terminology(write_files(tmp_path, SNOMED) / part)
    assert get_names(snomed) == {
        "1000001": ("Toe edema", "Swelling of toe (& foot)", "Toe oedema", '"Fat toe (acute)'),
        "2000001": ("Swelling",),
    }
    toe, swelling = snomed.concepts
    assert (toe.definitions, toe.types) == (("Fluid in a toe.",), ("disorder",))
    assert (toe.parents, swelling.parents) == (("2000001",), ())
    assert snomed.resolve("SCTID:3000001") == snomed.resolve("4000001") == (toe,)


def test_read_omop_with_side_files(tmp_path):
    omop = read_terminology(write_files(tmp_path, OMOP) / "CONCEPT.csv")
    assert get_names(omop) == {"1": ('"Hot toe', "Red toe"), "2": ('Needle 2"',), "5": ("Spanish language",)}
    toe = omop.concepts[0]
    assert toe.parents == ("2",)
    assert {omop.resolve(key) for key in ("3", "4", "7700001", "SNOMED:7700003", "ICD9CM:274.0")} == {(toe,)}
    assert get_names(read_terminology(tmp_path, languages=["es"])) == {"1": ("Dedo",)}
    assert list(get_names(read_terminology(tmp_path, types=["Device"], sources=["HCPCS"]))) == ["2"]
    named = read_terminology([tmp_path / "CONCEPT_SYNONYM.csv", tmp_path / "CONCEPT.csv"])
    assert named.concepts == omop.concepts


def test_read_loinc_with_side_files(tmp_path):
    loinc = read_terminology(write_files(tmp_path, LOINC))
    assert get_names(loinc) == {
        "1-8": ("Salt in Sweat", "Salt Swt", "Sweat test", "Salt, Sweat"),
        "3-4": ("Salt",),
    }
    assert loinc.concepts[0].other_ids == ("2-6",)
    assert get_names(read_terminology(tmp_path, languages=["fr"], branches=["LP1-1"])) == {"1-8": ("Sel",)}


def test_read_icd10_text_and_xml(tmp_path):
    icd = read_terminology(write_files(tmp_path, ICD))
    assert get_names(icd) == {
        "S99": ("Toe harm",),
        "S991": ("Bent toe, unspecified", "Bent toe NOS", "Crooked toe"),
    }
    assert icd.resolve("ICD10:S99.1")[0].parents == ("S99",)
    codes = read_terminology(tmp_path / "icd10cm-codes-2030.txt", branches=["S99"])
    assert get_names(codes) == {"S991": ("Bent toe, unspecified",)}
    [first_visit] = read_terminology(tmp_path / "icd10cm-tabular-2030.xml").resolve("S991XXA")
    assert (first_visit.name, first_visit.parents) == ("Bent toe, unspecified, initial encounter", ("S99.1",))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {name: text for name, text in SNOMED.items() if "Delta" in name},
            "sct2_Description_Delta.*Snapshot",
        ),
        ({"MRCONSO.RRF": UMLS["META/MRCONSO.RRF"][:-20]}, "MRCONSO.RRF, line 9"),
        ({"MRDEF.RRF": UMLS["META/MRDEF.RRF"]}, "MRDEF.RRF.*MRCONSO.RRF"),
        ({"CONCEPT.csv": OMOP["CONCEPT.csv"] + "6\tcut"}, "CONCEPT.csv, line 7"),
        ({"a.csv": "term\ngout", "b.csv": "term\nflu"}, "a.csv, b.csv"),
    ],
)
def test_read_rejects_incomplete_release(tmp_path, files, expected):
    with pytest.raises(VocabkitError, match=expected):
        read_terminology(write_files(tmp_path, files))


def test_read_rejects_truncated_and_oversized_archives(tmp_path):
    (tmp_path / "cut.zip").write_bytes(create_zip(UMLS)[:-40])
    with pytest.raises(VocabkitError, match=r"cut\.zip"):
        read_terminology(tmp_path / "cut.zip")
    (tmp_path / "g.gz").write_bytes(gzip.compress(b"[Term]\n") + gzip.compress(b" " * 10**6 + b"\n") * 99)
    with pytest.raises(VocabkitError, match=r"g\.gz.*200"):
        read_terminology(tmp_path / "g.gz")


@pytest.mark.slow
def test_corrupt_release_is_read_or_raises_vocabkit_error(tmp_path):
    rng = random.Random(0)
    for number, files in enumerate([UMLS, SNOMED, OMOP, LOINC, ICD] * 30):
        name = rng.choice(list(files))
        characters = list(files[name])
        for _ in range(3):
            characters[rng.randrange(len(characters))] = rng.choice(['"', "\t", "\n", ",", "<", "", "|"])
        try:
            terminology = read_terminology(
                write_files(tmp_path / str(number % 5), files | {name: "".join(characters)})
            )
        except VocabkitError as error:
            assert str(tmp_path) in str(error)
        else:
            assert all(concept.id and concept.name for concept in terminology.concepts)
