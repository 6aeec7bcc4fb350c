"""`link`'s inputs and its table, the commands, and the spaCy component."""

import csv
import json
import shutil

import openpyxl
import pytest

from vocabkit.errors import VocabkitError
from vocabkit.linking import index, link

NOTE = "  Marsh fever (MF).\r\nNo MF today."
PUBTATOR = "7|t|Marsh fever (MF).\n7|a|MF and gout.\n7\t18\t20\tMF\tDisease\tT:1\n7\t25\t29\tgout\tDisease\n"


@pytest.fixture
def link_files(linker, tmp_path):
    """Write the files, link the first, and return the output's rows."""

    def write_and_link(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        options = {key: tmp_path / value if key == "notes" else value for key, value in options.items()}
        link(linker, tmp_path / next(iter(files)), tmp_path / "out.csv", **options)
        with (tmp_path / "out.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    return write_and_link


def test_link_preserves_rows_and_columns(link_files):
    rows = link_files(
        {"in.csv": "MRN;Term;Confidence\n007;HTN;high\n007;;\nNA;a bicycle;low\n"}, runners_up=1
    )
    assert list(rows[0]) == [
        *("MRN", "Term", "input_Confidence", "concept_id", "concept_name", "matched_name", "confidence"),
        *("assertion", "runner_up_1_id", "runner_up_1_name", "runner_up_1_confidence"),
    ]
    assert [list(row.values())[:6] for row in rows] == [
        ["007", "HTN", "high", "T:1", "Hypertension", "Hypertension"],
        ["007", "", "", "", "", ""],
        ["NA", "a bicycle", "low", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"in.txt": PUBTATOR}, {}),
        ({"in.txt": "marsh fever\n\ngout, \n"}, {}),
        ({"in.csv": "Dx,text\nmarsh fever,\ngout,\n"}, {"text_column": "Dx"}),
        ({"in.jsonl": f'{json.dumps({"mention": "MF", "text": NOTE})}\n{{"mention": "gout"}}'}, {}),
        ({"in.csv": f'note,start,end\n"{NOTE}",24,26\ngout,0,4\n'}, {}),
        (
            {
                "in.csv": "id,start,end,label,confidence,text\n3,24,26,D,0.9,MF\n3,0,4,D,0.9,gout\n",
                "notes.csv": f'id,text\n3,gout\n3,"{NOTE}"\n',
            },
            {"notes": "notes.csv"},
        ),
        (
            {"in.csv": "id,start,end\n2,24,26\n1,0,4\n", "notes.csv": f'text\ngout\n"{NOTE}"\n'},
            {"notes": "notes.csv"},
        ),
        (
            {"in.csv": "id,start,end,text\na.txt,24,26,MF\nb,0,4,gout\n", "n/a.txt": NOTE, "n/b.txt": "gout"},
            {"notes": "n"},
        ),
    ],
)
def test_link_reads_input_formats(link_files, files, options):
    assert [row["concept_id"] for row in link_files(files, **options)] == ["T:4", "T:10"]


@pytest.mark.parametrize(
    ("table", "location"),
    [
        ("id,start,end,text\n9,0,4,gout\n", "line 2:.*notes.csv.* id"),
        ("id,start,end,text\n1,1,5,gout\n", "line 2:.*notes.csv.*start"),
        ("id,start,end,text\n1,x,5,gout\n", "line 2:.*start"),
        (f"id,text\n1,{'gout ' * 999}\n", "line 2:.*2,000"),
        ("id,text\n", "in.csv:"),
        ("id,colour\n1,red\n", "in.csv:.*--text-column"),
    ],
)
def test_invalid_input_leaves_no_output(link_files, tmp_path, table, location):
    with pytest.raises(VocabkitError, match=location):
        link_files({"in.csv": table, "notes.csv": "id,text\n1,gout\n"}, notes="notes.csv")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("problem,text\nasthma,Seen for gout\n", "problem, text"),
        ("text,Problem List\nSeen for gout,asthma\n", "text, Problem List"),
        ("Diagnoses,text\nasthma,Seen for gout\n", "Diagnoses, text"),
        ("id,Admission Diagnosis,Final Diagnosis\n1,asthma,gout\n", "Admission Diagnosis, Final Diagnosis"),
        ("Name,Reason\nAda Quill,asthma attack\n", "Name, Reason"),
    ],
)
def test_ambiguous_mention_column_is_rejected(link_files, table, columns):
    with pytest.raises(VocabkitError, match=f"{columns}.*--text-column"):
        link_files({"in.csv": table})


def test_columns_that_describe_the_mention_are_not_ambiguous(link_files):
    (row,) = link_files({"in.csv": "Problem,Problem Status,Diagnosis Date\ngout,active,2024-05-01\n"})
    assert row["concept_id"] == "T:10"


def test_chosen_column_is_logged(link_files, capsys):
    link_files({"in.csv": "Ward,Diagnosis\n3,gout\n"})
    assert "'Diagnosis'" in capsys.readouterr().err


def test_unnamed_columns_are_copied(link_files):
    (row,) = link_files({"in.csv": ",term\n41,gout\n"})
    assert (row[""], row["term"], row["concept_id"]) == ("41", "gout", "T:10")


def test_column_name_within_list_is_not_a_header(link_files):
    rows = link_files({"in.txt": "gout\nasthma\nproblem\nedema\n"})
    assert [row["text"] for row in rows] == ["gout", "asthma", "problem", "edema"]


def test_copied_formulas_are_escaped(link_files):
    (row,) = link_files({"in.csv": "term,a,b\ngout,=1+1,@SUM(A1)\n"})
    assert (row["a"], row["b"]) == ("'=1+1", "'@SUM(A1)")


def test_workbook_cells_are_copied_as_displayed(linker, tmp_path):
    workbook = openpyxl.Workbook()
    for number in range(9):
        workbook.active.append([f"Instruction {number}"])
    sheet = workbook.create_sheet("visits")
    for row in [["Patient", "Term"], [42, "gout"], [None, "asthma"]]:
        sheet.append(row)
    sheet["A2"].number_format = "0000"
    sheet.merge_cells("A2:A3")
    workbook.save(tmp_path / "in.xlsx")
    link(linker, tmp_path / "in.xlsx", tmp_path / "out.csv")
    rows = [line.split(",")[:3] for line in (tmp_path / "out.csv").read_text().splitlines()[1:]]
    assert rows == [["0042", "gout", "T:10"], ["0042", "asthma", "T:17"]]


def test_encoding_applies_to_mentions_and_notes(linker, tmp_path):
    (tmp_path / "in.csv").write_text("id,start,end,text\nZoë,4,8,gout\n", "mac_roman")
    (tmp_path / "notes.csv").write_text("id,text\nZoë,Zoë gout\n", "mac_roman")
    link(
        linker, tmp_path / "in.csv", tmp_path / "out.csv", notes=tmp_path / "notes.csv", encoding="mac_roman"
    )
    assert "Zoë,4,8,gout,T:10" in (tmp_path / "out.csv").read_text("utf-8")


@pytest.mark.slow
def test_force_does_not_replace_file_of_indexed_model(model, glossary, tmp_path):
    model_directory = shutil.copytree(model, tmp_path / "model")
    (model_directory / "scores.csv").write_text("kept")
    index(model_directory, glossary, tmp_path / "index")
    with pytest.raises(VocabkitError, match=r"scores\.csv"):
        link(tmp_path / "index", glossary, model_directory / "scores.csv", text_column="name", force=True)


@pytest.mark.slow
def test_commands_index_and_link(run_cli, model, glossary, tmp_path):
    source, index_directory = tmp_path / "in.csv", tmp_path / "index"
    source.write_text("text\ngout\nbicycle\n")
    assert "17 concepts" in run_cli("index", model, "--glossary", glossary, "-o", index_directory).stdout
    run_cli("index", model, "--glossary", glossary, "-o", index_directory, "--force")
    assert "1 of 2" in run_cli("link", index_directory, source, "-o", tmp_path / "a.csv").stdout
    forced = run_cli(
        "link", index_directory, source, "-o", tmp_path / "b.jsonl", "--min-confidence", 0, "--json"
    )
    assert json.loads(forced.stdout)["coded"] == 2
    assert "in.csv" in run_cli("link", index_directory, source, "-o", source, "--force", code=1).stderr


@pytest.mark.slow
def test_spacy_component_sets_scispacy_attributes(index_directory):
    import spacy

    import vocabkit.linking.component  # noqa: F401

    nlp = spacy.blank("en")
    patterns = [
        {"label": "DISEASE", "pattern": text} for text in ("MF", "bicycle", "breast and ovarian cancer")
    ]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    kb = nlp.add_pipe(
        "vocabkit_linker", config={"index": str(index_directory), "resolve_abbreviations": True}
    ).kb
    entities = nlp("Marsh fever (MF), a bicycle, breast and ovarian cancer.").ents
    assert [entity.kb_id_ for entity in entities] == ["T:4", "", "T:2|T:3"]
    assert [[key for key, _ in entity._.kb_ents] for entity in entities] == [["T:4"], [], ["T:2", "T:3"]]
    assert kb.cui_to_entity["T:4"].canonical_name == "Marsh fever"
    assert not nlp("").ents
