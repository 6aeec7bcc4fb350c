import csv
import gzip
import io
import json
import pickle
import random
from collections import namedtuple
from contextlib import suppress
from dataclasses import replace

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.io.tables import (
    Column,
    Schema,
    TableError,
    looks_like_table,
    read_table,
    read_table_lines,
    unescape_cell,
    write_table,
)

NOTES = [{"note_id": "1", "text": 'Fever, then a 2" rash.'}, {"note_id": "2", "text": "Rest; fluids."}]
TEXT = Schema([Column("text")])
HEADERLESS = Schema(positional=())
MENTION = Column(
    "mention",
    aliases=["term"],
    ambiguous_aliases=["text", "diagnosis", "problem"],
    fallback_aliases=["name", "description"],
    option="--text-column",
)
MENTIONS = Schema([MENTION, Column("type", required=False)], positional=["text"], separators="")


def open_table(text, schema=TEXT, name="t", **options):
    return read_table(io.BytesIO(text.encode()), schema, name=name, **options)


def read_records(text, schema=TEXT, **options):
    return [row.record for row in open_table(text, schema, **options)]


def read_cells(text):
    return [list(record.values()) for record in read_records(text, HEADERLESS)]


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("title", ["", "Ward 3, exported today\r\n\r\n", "sep=;\n"])
def test_separator_title_and_header_case_do_not_change_rows(tmp_path, separator, title):
    text = io.StringIO()
    rows = [["Note-ID", " TEXT"], NOTES[0].values(), ["", ""], NOTES[1].values()]
    csv.writer(text, delimiter=separator).writerows(rows)
    (tmp_path / "notes").write_bytes(gzip.compress((title + text.getvalue()).encode("utf-16")))
    assert [row.record for row in read_table(tmp_path / "notes", TEXT)] == NOTES


def test_encoding_is_an_argument():
    stream = io.BytesIO("text\n5 µg\n".encode("mac_roman"))
    assert [row["text"] for row in read_table(stream, TEXT, encoding="mac_roman")] == ["5 µg"]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, NOTES)) + "\n\n",
        json.dumps(NOTES),
        json.dumps(NOTES, indent=2),
        "\n".join(json.dumps(note, indent=2) for note in NOTES),
    ],
)
def test_json_layouts_give_the_same_records(text):
    assert read_records(text) == NOTES


def test_json_array_is_streamed_up_to_a_truncation():
    notes = [{"text": "fever " * number} for number in range(1, 400)]
    rows = []
    with pytest.raises(TableError, match=r"notes\.json"):
        for row in open_table(json.dumps(notes, indent=1)[:-20], name="notes.json"):
            rows.append(row.record)
    assert rows == notes[:-1]


def test_json_objects_may_differ_in_their_fields():
    lines = ['{"Text": "a"}'] * 100 + ['{"body": "b", "Ward": 3}', '{"other": 1}', "[1]", "{"]
    errors = []
    table = open_table("\n".join(lines), Schema([Column("text", ["body"])]), on_bad_row=errors.append)
    *_, last = table
    assert (last["text"], last.cells, last.location) == ("b", [None, "b", 3, None], "t, line 101")
    assert table.header["ward"] == "Ward"
    assert [error.number for error in errors] == [102, 103, 104]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_parquet_and_arrow_give_the_same_records(compress):
    import pyarrow
    from pyarrow import ipc, parquet

    arrow_table = pyarrow.Table.from_pylist(NOTES).rename_columns(["Note ID", "Text"])
    buffers = [io.BytesIO() for _ in range(3)]
    parquet.write_table(arrow_table, buffers[0])
    for create_writer, buffer in zip([ipc.new_file, ipc.new_stream], buffers[1:], strict=True):
        with create_writer(buffer, arrow_table.schema) as writer:
            writer.write_table(arrow_table)
    for content in (compress(buffer.getvalue()) for buffer in buffers):
        assert [row.record for row in read_table(io.BytesIO(content), TEXT)] == NOTES
        with read_table(io.BytesIO(content), replace(TEXT, declared_only=True)) as table:
            assert table.header == {"text": "Text"}
        with pytest.raises(TableError, match=r"term.*Note ID, Text"):
            read_table(io.BytesIO(content), Schema([Column("term")], declared_only=True))
    assert [row.record for row in read_table(arrow_table, TEXT)] == NOTES
    with pytest.raises(TableError, match=r"notes\.parquet"):
        read_table(io.BytesIO(buffers[0].getvalue()[:-20]), TEXT, name="notes.parquet")


def test_in_memory_sources_give_the_same_records():
    import pandas

    Note = namedtuple("Note", "note_id text")
    schema = replace(TEXT, positional=["note_id", "text"])
    columns = {key: [note[key] for note in NOTES] for key in NOTES[0]}
    tuples = [tuple(note.values()) for note in NOTES]
    for data in (NOTES, iter(NOTES), columns, pandas.DataFrame(NOTES), tuples, [Note(*t) for t in tuples]):
        assert [row.record for row in read_table(data, schema)] == NOTES
    for data in (["a", None], pandas.Series(["a", None]), pandas.DataFrame({"report": ["a", None]})):
        assert [row["text"] for row in read_table(data, TEXT)] == ["a", None]


def test_dataset_class_labels_become_names():
    from datasets import ClassLabel, Dataset

    dataset = Dataset.from_dict({"text": ["a", "b"], "label": [1, -1]})
    dataset = dataset.cast_column("label", ClassLabel(names=["benign", "malignant"]))
    assert [row.cells for row in read_table(dataset, TEXT)] == [["a", "malignant"], ["b", None]]


@pytest.mark.parametrize("data", [7, [7], {"text": "a"}, {"text": ["a"], "id": []}])
def test_invalid_in_memory_data_is_named(data):
    with pytest.raises(TableError, match="the examples"):
        read_table(data, TEXT, name="the examples")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,Text\n1,gout\n", "Text"),
        ("text,ward\ngout,Cardiology\n", "text"),
        ("Text,Mention\nHas gout.,gout\n", "Mention"),
        ("Name,Diagnosis\nAda Vole,gout\n", "Diagnosis"),
        ("diagnosis_code,diagnosis\nM10,gout\n", "diagnosis"),
        ("code,date,name,type\nMESH:D1,2024-01-01,gout,Disease\n", "name"),
    ],
)
def test_evident_column_is_chosen(text, expected):
    table = open_table(text, MENTIONS)
    assert f"'{expected}'" in table.describe_column("mention")
    assert [row["mention"] for row in table] == ["gout"]


@pytest.mark.parametrize(
    "header", ["problem,text", "Name,Main Diagnosis", "Name,Complaint", "text,finalDiagnosis2", "term,Term"]
)
def test_ambiguous_columns_need_the_override(header):
    first, second = header.split(",")
    text = f"id,{header}\n1,Ada Vole,gout\n"
    second = "term_2" if second == "Term" else second
    with pytest.raises(TableError, match=f"{first}, {second}.*--text-column"):
        open_table(text, MENTIONS)
    schema = Schema([replace(MENTION, override=second)])
    assert [row["mention"] for row in open_table(text, schema)] == ["gout"]


@pytest.mark.parametrize("text", ["id,complaint\n1,gout\n", '{"complaint": "gout"}\n'])
def test_missing_column_error_names_the_option(text):
    with pytest.raises(TableError, match=r"mention.*--text-column"):
        open_table(text, MENTIONS, name="t.csv")
    with pytest.raises(TableError, match=r"dx.*--text-column"):
        open_table(text, Schema([replace(MENTION, override="dx", required=False)]))


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("question,evidence,claim", {"text": "evidence", "text_pair": "claim"}),
        ("question,answer,claim", {"text": "question", "text_pair": "answer"}),
        ("sentence,answer", {"text": "sentence"}),
    ],
)
def test_paired_columns_match_as_pairs(header, expected):
    first = Column("text", ["evidence", "question", "text", "sentence"])
    second = Column("text_pair", ["claim", "answer"], required=False, paired_with="text")
    with open_table(f"{header}\n", Schema([first, second])) as table:
        assert table.columns == expected


def test_coalesce_takes_the_first_nonempty_alias():
    schema = Schema([Column("text", ["body"], coalesce=True)])
    assert [row["text"] for row in open_table("body,text\na,b\nc,\n", schema)] == ["b", "c"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flu\ncough\nproblem\nrash\n", ["flu", "cough", "problem", "rash"]),
        ("flu\nproblem\n", ["flu", "problem"]),
        ("flu\npain, problem\nrash\n", ["flu", "pain, problem", "rash"]),
        ("Term\ngout, acute\n", ["gout, acute"]),
        ("Ward 3\n\nTerm\ngout\n", ["gout"]),
        ("Ward 3\nid\tterm\n1\tgout\n", ["gout"]),
    ],
)
def test_list_item_is_not_taken_for_a_header(text, expected):
    assert [row["mention"] for row in open_table(text, MENTIONS)] == expected


def test_custom_header_search():
    schema = Schema(find_header=lambda rows: rows.index(["Code", "Label"]))
    assert read_records("Export\nCode,Label\nD1,gout\n", schema) == [{"code": "D1", "label": "gout"}]


def test_read_ahead_of_one_line_json_array_is_bounded(monkeypatch):
    monkeypatch.setattr("vocabkit.io.tables.reader.MAX_LINE_CHARACTERS", 100_000)
    stream = io.StringIO(json.dumps([{"text": "The fever fell."}] * 50_000))
    table = read_table_lines(stream, Schema([Column("text")]), name="notes.json")
    assert stream.tell() < 300_000
    assert sum(row["text"] == "The fever fell." for row in table) == 50_000


def test_unnamed_and_repeated_columns_are_preserved():
    table = open_table(",,Code,code,TEXT\nP1,V1,a,b,gout\n")
    assert list(table.header.values()) == ["", "", "Code", "code", "TEXT"]
    assert [row.cells for row in table] == [["P1", "V1", "a", "b", "gout"]]


def test_verbatim_keeps_spaces_and_line_endings():
    text = 'id,text\r\n 007, a\r\n2," b\r\nc"\r\n'
    verbatim_records = read_records(text, replace(TEXT, verbatim=True))
    assert verbatim_records == [{"id": " 007", "text": " a"}, {"id": "2", "text": " b\r\nc"}]
    assert [record["text"] for record in read_records(text)] == ["a", " b\nc"]


@pytest.mark.parametrize("separator", "\t,;")
def test_two_stray_quotes_do_not_join_rows(separator):
    texts = ['"The cast came off.', "No pain.", 'It had slipped 1"']
    text = f"id{separator}text\n" + "".join(f"n{n}{separator}{cell}\n" for n, cell in enumerate(texts))
    if separator == "\t":
        assert [record["text"] for record in read_records(text)] == texts
    else:
        with pytest.raises(TableError, match="line 2"):
            read_records(text)


def test_stray_quotes_in_tsv_without_ids_are_literal():
    text = 'text\tother\tlabel\nA cut\t"Deep\tyes\nA nail\tOf 2"\tno\n"Wide\tBy 3"\tno\n'
    assert [record["label"] for record in read_records(text)] == ["yes", "no", "no"]


@pytest.mark.parametrize(
    ("separator", "cell"),
    [(",", 'Fever\n{""a"": 1}'), ("\t", "Vitals:\nBP\t120\nWell."), ("\t", "One.\n\nTwo.")],
)
def test_multiline_cell_is_one_cell(separator, cell):
    records = read_records(f'id{separator}text\n1{separator}"{cell}"\n')
    assert records == [{"id": "1", "text": cell.replace('""', '"')}]


@pytest.mark.parametrize(("separator", "rows_before"), [(",", 0), ("\t", 0), ("\t", 500)])
def test_leading_quote_is_literal(separator, rows_before):
    text = f"id{separator}text\n" + f"1{separator}Rest.\n" * rows_before + f'2{separator}"Ouch" he said\n'
    assert read_records(text)[-1]["text"] == '"Ouch" he said'


def test_space_aligned_columns_are_parsed():
    assert read_records('text          , id\n"Fever, mild" , 1\n') == [{"text": "Fever, mild ", "id": "1"}]


def test_csv_writer_output_round_trips():
    rng = random.Random(0)
    words = ["fever", ", ", '"', "; ", "\n", " of ", '2"', "|"]
    for separator in "\t,;|" * 50:
        rows = [[str(n), "A" + "".join(rng.choices(words, k=8)), "end"] for n in range(5)]
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows([["id", "text", "x"], *rows])
        text.seek(0)
        assert [row.cells for row in read_table_lines(text, TEXT, name="t")] == rows


def test_random_text_gives_rows_or_table_error():
    rng = random.Random(0)
    for _ in range(2000):
        separator, newline = rng.choice("\t,;|"), rng.choice([None, ""])
        body = "".join(rng.choices(['"', '"', *"\t,;|\n\r\0 a1"], k=20))
        for prefix, schema in [("", HEADERLESS), ("", MENTIONS), ('[{"text":', TEXT)]:
            with suppress(TableError):
                table = read_table_lines(io.StringIO(prefix + body, newline), schema, name="t")
                assert all(row.record for row in table)
        stream = io.StringIO(f"id{separator}text\n{body}", newline)
        numbers = [row.number for row in read_table_lines(stream, TEXT, name="t", on_bad_row=[].append)]
        assert numbers == sorted(set(numbers))


@pytest.mark.parametrize("line", ["2,b,c", '2,"b', "2"])
def test_bad_row_is_raised_or_passed_to_the_handler(line):
    text, errors = f"id,text\n1,a\n{line}\n3,d\n", []
    with pytest.raises(TableError, match=r"^t, line 3: ") as caught:
        read_records(text)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert [record["id"] for record in read_records(text, on_bad_row=errors.append)] == ["1", "3"]
    assert [error.location for error in errors] == ["t, line 3"]


@pytest.mark.parametrize(
    "text",
    [
        "gout, acute\t0,5\nflu, mild\t1\n",
        'Scores\n"gout, acute","0,5",\n,,\n"flu, mild", 1\n',
        "gout, acute;0,5\nflu, mild;1",
    ],
)
def test_headerless_rows_are_positional(text):
    table = open_table(text, Schema([Column("term"), Column("score")], positional=["term", "score"]))
    assert not table.has_header
    rows = [(row["term"], row["score"]) for row in table if row["score"]]
    assert rows == [("gout, acute", "0,5"), ("flu, mild", "1")]


@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("names", ["gout|podagra|gouty arthritis", "gout, acute, primary"])
def test_punctuation_in_cells_is_not_the_separator(separator, names):
    rows, text = [["D1", names], ["D2", names]], io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    assert read_cells("Export, May\n" + text.getvalue())[1:] == rows


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("Export\nid,note\n1,Fever.\n", True),
        ("id, note\n1, Fever.\n", True),
        ('id,note\n1,"Fever and', True),
        ('{"note": "Fever."}', True),
        ("Note, the cast came off.\nA day later, it hurt.\n", False),
        ("Note, no pain.\nLater, some.\n", False),
        ("Note\nNo pain.\n", False),
    ],
)
def test_looks_like_table_rejects_prose(start, expected):
    assert looks_like_table(start, Schema([Column("note")])) is expected


@pytest.mark.parametrize("name", ["t.tsv", "t.csv"])
def test_write_table_escapes_formulas_and_control_characters(tmp_path, name):
    cells = ["=1+1", "'=1", "-itis", "@x", 'a, "b"', "-2.5"]
    write_table(tmp_path / name, [cells, ["red\x1b[31m", " =x", "a\tb\nc", "\u202e\x9b", None, 3]])
    first, second = (row.cells for row in read_table(tmp_path / name, HEADERLESS))
    assert first == ["'=1+1", "''=1", "'-itis", "'@x", 'a, "b"', "-2.5"]
    assert list(map(unescape_cell, first)) == cells
    assert second == ["red [31m", "'=x", "a b c", "", "", "3"]


def test_write_table_changes_verbatim_cells_only_to_escape_formulas(tmp_path):
    unchanged, formulas = [" 007", "a\r\n\tb", "-0,5", "'=1"], ["=C3&D3", "@B9", "+1-800", " =1", "-A12"]
    write_table(tmp_path / "t.csv", [[cell] for cell in unchanged + formulas], ["text"], verbatim=["text"])
    cells = [row["text"] for row in read_table(tmp_path / "t.csv", replace(TEXT, verbatim=True))]
    assert cells == unchanged + [f"'{cell}" for cell in formulas]
    assert list(map(unescape_cell, cells[len(unchanged) :])) == formulas


def test_write_table_chooses_the_format_by_suffix(tmp_path):
    write_table(tmp_path / "t.JSONL", [["=é\n\x9b", 0.5, 1, 2]], ["ID", "", "", "ID"])
    expected = '{"ID": "=é\\n\\u009b", "column_2": 0.5, "column_3": 1, "id_2": 2}\n'
    assert (tmp_path / "t.JSONL").read_text("utf-8") == expected
    with pytest.raises(VocabkitError, match=r"t\.xlsx"):
        write_table(tmp_path / "t.xlsx", [])
    assert not (tmp_path / "t.xlsx").exists()


def test_two_optional_columns_identify_a_header():
    schema = Schema([Column(name, required=False) for name in ("mention", "start", "end")])
    assert [(row["mention"], row["end"]) for row in open_table("End\nstart,end\n1,5\n", schema)] == [
        (None, "5")
    ]
