"""Reading a user's tables and entities, from files in common variants and from memory."""

import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.data.conll import extract_entities
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.spans import EntitySpan, convert_spans_to_tags, segment_document
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS


@pytest.fixture
def read_file(tmp_path):
    def run(task, content, name="data.csv", **changes):
        (tmp_path / name).write_bytes(content.encode())
        return TASKS[task].read_examples(Source(tmp_path / name), FinetuneSettings(**changes))

    return run


def read_splits(task, data, **changes):
    return find_sources(task, data, FinetuneSettings(**changes)).read_splits()


def list_entities(sentences):
    return [
        (" ".join(item.words[start:end]), kind)
        for item in sentences
        for start, end, kind in sorted(extract_entities(item.label))
    ]


@pytest.mark.parametrize(
    ("content", "changes"),
    [
        ("text,label\nSore toe,foot care\nRed eye,2\n", {}),
        ("\ufeffWard export\r\n\r\nClass;Note\r\nfoot  care;Sore toe\r\n;\r\n2;Red eye\r\n", {}),
        ('{"Sentence": "Sore toe", "label": ["foot care"]}\n{"Sentence": "Red eye", "label": 2}\n', {}),
        (
            "Story\tWard\ttext\nSore toe\tfoot care\tx\nRed eye\t2\ty\n",
            {"text_column": "story", "label_column": "Ward"},
        ),
        ("text,label\nSore toe,F\nRed eye,2\n", {"label_names": {"f": "foot care"}}),
    ],
)
def test_classify_reads_table_variants(read_file, content, changes):
    examples = read_file("classify", content, **changes)
    assert [(item.id, item.texts, item.label) for item in examples] == [
        ("1", ("Sore toe",), "foot care"),
        ("2", ("Red eye",), "2"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "text,labels\na,skin|bone\nb,\nc,eye\n",
        'text,labels\na,"bone,skin"\nb\nc,eye\n',
        "text,tags\na,\"['bone', 'skin']\"\nb,[]\nc,['eye']\n",
        "text,labels\na,['bone' 'skin']\nb,[]\nc,['eye']\n",
        '{"text": "a", "labels": [0, 2]}\n{"text": "b", "labels": null}\n{"text": "c", "labels": [1]}\n',
        '{"text": "a", "labels": [1, 0, 1]}\n{"text": "b", "labels": [0, 0, 0]}\n'
        '{"text": "c", "labels": [0, 1, 0]}\n',
        "labels\tsentence\n0_1,1_0,2_1\ta\n0_0,1_0,2_0\tb\n0_0,1_1,2_0\tc\n",
        "id,text,Bone,Eye,Skin\n1,a,1,0,1.0\n2,b,0,0,0\n3,c,FALSE,TRUE,0\n",
    ],
)
def test_multilabel_reads_label_formats(read_file, tmp_path, content):
    (tmp_path / "labels.txt").write_text("bone\neye\nskin\n")
    assert [item.label for item in read_file("multilabel", content)] == ["bone|skin", "", "eye"]


def test_multilabel_keeps_comma_inside_label(read_file):
    first, second = read_file("multilabel", 'text,labels\na,"pain, chest|gout"\nb,"pain, chest"\n')
    labels = TASKS["multilabel"].labels
    assert labels.get_output_labels([first, second]) == ("gout", "pain, chest")
    assert second.label == "pain, chest"


def test_multilabel_splits_on_commas_only_if_unambiguous(read_file, tmp_path):
    parted = 'text,labels\na,"gout, flu"\nb,flu\nc,"gout, mumps"\nd,gout\n'
    assert [item.label for item in read_file("multilabel", parted)] == [
        "flu|gout",
        "flu",
        "gout|mumps",
        "gout",
    ]
    assert read_file("multilabel", 'text,labels\na,"250.0, E11.9"\n')[0].label == "250.0|E11.9"
    for unclear in ('a,"Anaemia, mild"\nb,Anaemia\n', 'a,"gout, Lung, Left"\nb,gout\n'):
        with pytest.raises(VocabkitError, match=r"line 2.*label_separator"):
            read_file("multilabel", f"text,labels\n{unclear}")
    assert (
        read_file("multilabel", 'text,labels\na,"Anaemia, mild"\n', label_separator="|")[0].label
        == "Anaemia, mild"
    )
    data = {"train": [("a", "pain,chest|gout")], "dev": [("b", "pain,chest")]}
    assert read_splits("multilabel", data).dev[0].label == "pain,chest"


def test_codes_stay_distinct_and_float_classes_are_merged(read_file):
    codes = ["41.0", "41", "041.0", "4.0", "4"]
    assert [
        item.label for item in read_file("classify", "text,label\n" + "".join(f"a,{c}\n" for c in codes))
    ] == codes
    for train, dev, expected in ((("0", "1"), "1.0", "1"), (("41", "42"), "41.0", "41.0")):
        data = {"train": [("a", label) for label in train], "dev": [("b", dev)]}
        assert read_splits("classify", data).dev[0].label == expected


def test_classify_reads_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Note", "Label"], ["Sore toe", "041.0"], ["Red eye", "eye"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "train.xlsx")
    splits = read_splits("classify", tmp_path)
    assert {(item.first, item.label) for item in splits.train + splits.dev} == {
        ("Sore toe", "041.0"),
        ("Red eye", "eye"),
    }


def test_tasks_read_label_studio_export(read_file):
    def make_task(text, *results, cancelled=False):
        annotations = [
            {"was_cancelled": cancelled, "result": [{"from_name": "kind", "value": v} for v in results]}
        ]
        return {"id": len(text), "data": {"text": text}, "annotations": annotations}

    span = {"start": 5, "end": 9, "text": "zinc", "labels": ["Trace metal"]}
    tasks = [
        make_task("Give zinc", span, {"choices": ["order"]}),
        make_task("Rest"),
        make_task("Give tin", cancelled=True),
    ]
    content = json.dumps(tasks, indent=1)
    assert [item.label for item in read_file("ner", content, "a.json")] == [
        ("O", "B-Trace metal"),
        ("O",),
        None,
    ]
    assert [(item.id, item.label) for item in read_file("classify", content, "a.json")] == [
        ("9", "order"),
        ("4", None),
        ("8", None),
    ]
    assert [item.label for item in read_file("multilabel", content, "a.json")] == ["order", "", None]
    assert list_entities(
        read_file("ner", json.dumps([{"text": "Give zinc", "label": [span]}]), "a.json")
    ) == [("zinc", "Trace metal")]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("Has NN O\nsore NN B-Vitamin B\ntoe NN I-Vitamin B\n. . O\n", "Vitamin B"),
        ("Has\tO\nsore\tB-Side effect\ntoe\tI-Side effect\n", "Side effect"),
        ("Has O\nsore B_Body_part\ntoe I_Body_part\n", "Body_part"),
    ],
)
def test_conll_tags_may_contain_spaces_or_underscores(read_file, content, kind):
    assert list_entities(read_file("ner", content, "data.conll")) == [("sore toe", kind)]


def test_span_offsets_refer_to_original_cell(read_file):
    cell = "  Ward 2\r\n\r\nGive zinc now"
    assert list_entities(read_file("ner", f'text,spans\r\n"{cell}","[[17, 21, ""Drug""]]"\r\n')) == [
        ("zinc", "Drug")
    ]


@pytest.mark.parametrize(
    ("text", "start"), [("🙂🙂🙂 tin or tin", 14), ("a\r\nb\r\ntin or tin", 11), ("No zinc or tin", 3)]
)
def test_span_is_aligned_to_its_text(read_file, text, start):
    span = {"start": start, "end": start + 3, "text": "tin", "label": "X"}
    *_, sentence = read_file("ner", json.dumps({"text": text, "spans": [span]}))
    assert sentence.label[-3:] == ("O", "O", "B-X")


@pytest.mark.parametrize(
    "content",
    ["sent1,sent2,score\ngout,toe,2.5\n", "Term 1;Term 2;Rating\ngout;toe;2,5\n", "Rated\ngout\ttoe\t2.50\n"],
)
def test_similarity_reads_table_variants(read_file, content):
    assert [(item.texts, item.label) for item in read_file("similarity", content)] == [
        (("gout", "toe"), "2.5")
    ]


TEXT = "Give folic acid.  Stop IL-2"
SPANS = [[5, 15, "Drug"], [23, 27, "Drug"]]
WORDS, TAGS = ["Give", "folic", "acid", "IL - 2"], ["O", "B-Drug", "I-Drug", "S-Drug"]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"text": TEXT, "label": SPANS}),
        json.dumps({"text": TEXT, "entities": [{"start": a, "end": b, "type": c} for a, b, c in SPANS]}),
        json.dumps({"text": TEXT, "tokens": [{"text": "Give"}], "spans": [*SPANS, [5, 10, "Part"]]}),
        json.dumps({"text": TEXT, "entities": {"start": [5, 23], "end": [15, 27], "label": ["Drug"] * 2}}),
        json.dumps({"tokens": WORDS, "ner_tags": TAGS, "text": TEXT}),
        f'tokens,tags\n"{WORDS}","{TAGS}"\n',
        "9|t|Give folic acid.\n9|a|Stop IL-2\n9\t5\t15\tfolic acid\tDrug\tD1\n9\t22\t26\tIL-2\tDrug\tD2\n",
        "Give O\nfolic B-Drug\nacid I-Drug\n\nIL B-Drug\n- I-Drug\n2 I-Drug\n",
    ],
)
def test_ner_reads_every_format(read_file, content):
    assert list_entities(read_file("ner", content, "data.txt")) == [
        ("folic acid", "Drug"),
        ("IL - 2", "Drug"),
    ]


def test_numbered_tags_require_label_names(read_file):
    content = json.dumps({"tokens": ["a", "b"], "ner_tags": [0, 1]})
    with pytest.raises(VocabkitError, match="label_names"):
        read_file("ner", content)
    assert read_file("ner", content, label_names={"0": "O", "1": "B-X"})[0].label == ("O", "B-X")


@pytest.mark.parametrize(
    "text",
    [
        "Blood type O",
        "He has hepatitis B\nHer type is O\nNo more.",
        "[x] Done today.",
        "Abstract\nIt hurt, then eased.",
        "{draft} A note.",
    ],
)
def test_prose_is_not_detected_as_conll_or_table(read_file, text):
    assert "".join(word for item in read_file("ner", text, "note.txt") for word in item.words) == "".join(
        text.split()
    )


@given(st.text("ab A.\n\t(é\u0301-肝\u00a0\u200b", max_size=80), st.data())
def test_segmentation_preserves_offsets_and_spans(text, data):
    sentences = segment_document("d", "g", text)
    located_words = [
        (at, word) for item in sentences for at, word in zip(item.starts, item.words, strict=True)
    ]
    assert all(text[at : at + len(word)] == word for at, word in located_words)
    assert "".join(word for _, word in located_words) == "".join(text.replace("\u200b", "").split())
    if located_words:
        at, word = data.draw(st.sampled_from(located_words))
        tags, inexact = convert_spans_to_tags(sentences, [EntitySpan(at, at + len(word), "X")])
        assert ([tag for part in tags for tag in part].index("B-X"), inexact) == (
            located_words.index((at, word)),
            0,
        )


def test_wrapped_line_continues_and_short_line_ends_sentence():
    text = "She was started last week on a small daily dose of folic\nacid.\nzinc\niron"
    assert [item.words[-1] for item in segment_document("d", "g", text)] == [".", "zinc", "iron"]


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("classify", "story,label\nMr Private has gout,a\n", "text_column"),
        ("classify", '{"text": "a", "label": ["Private", "b"]}', "line 1.*multilabel"),
        ("classify", "text,label\na," + "Private " * 40, "line 2.*200"),
        ("classify", '{"text": ["Private"], "label": "a"}', "line 1: text"),
        ("similarity", "text1,text2,score\na,b,Private\n", "line 2.*rating"),
        ("similarity", "text1,text2,score\na,b,nan\n", "line 2.*rating"),
        ("similarity", '{"text": "Private", "score": 1}', "second_text_column"),
        ("ner", '{"text": "Private", "spans": [[3, 9, "X"]]}', "line 1.*3 to 9"),
        (
            "ner",
            '{"text": "a b", "spans": [{"start": 0, "end": 1, "label": "X", "text": "Private"}]}',
            "line 1.*0 to 1",
        ),
        ("ner", "%PDF-1.4\nPrivate", "data.csv"),
        ("ner", '{"text": "a", "spans": [["Private", "X"]]}', "line 1.*start"),
        ("ner", '{"tokens": ["Private"], "tags": ["O", "O"]}', "line 1.*2 tags"),
        ("ner", '{"tokens": ["a"], "tags": ["Private"]}', "line 1.*tag"),
    ],
)
def test_read_error_names_location_and_omits_text(read_file, task, content, message):
    with pytest.raises(VocabkitError, match=message) as error:
        read_file(task, content)
    assert "Private" not in str(error.value)


def test_text_passed_as_path_is_not_quoted():
    with pytest.raises(VocabkitError, match="list") as error:
        read_splits("classify", "Mr Private has had gout for a year.")
    assert "Private" not in str(error.value)


@pytest.mark.slow
def test_memory_and_parquet_match_csv(tmp_path):
    import datasets
    import pandas

    columns = {"text": ["Sore toe", "Red eye", "Dry eye"], "label": ["foot", "eye", None]}
    frame = pandas.DataFrame(columns)
    frame.to_csv(tmp_path / "train.csv", index=False)
    frame.to_parquet(tmp_path / "train.parquet")
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["foot", "eye"])
    )
    numbered = datasets.Dataset.from_dict(columns | {"label": [0, 1, -1]}, features)
    tuples = list(zip(*columns.values(), strict=True))
    expected = read_splits("classify", tmp_path / "train.csv")
    assert len(expected.train + expected.dev) == 2
    for data in (
        tmp_path / "train.parquet",
        frame,
        numbered,
        columns,
        tuples,
        iter(frame.to_dict("records")),
    ):
        splits = read_splits("classify", data)
        assert (splits.train, splits.dev) == (expected.train, expected.dev)
    by_split = read_splits("classify", datasets.DatasetDict(train=numbered, validation=numbered.select([1])))
    assert [item.label for item in by_split.dev] == ["eye"]
    changed = [
        find_sources("classify", data, FinetuneSettings()).compute_fingerprints()
        for data in (frame, tuples, tuples[:2])
    ]
    assert changed[0] == changed[1] != changed[2]


def test_group_column_keeps_patient_rows_together():
    rows = [{"patient": number // 5, "text": f"note {number}", "label": number % 2} for number in range(50)]
    splits = read_splits("classify", rows, group_column="patient", dev_share=0.2)
    assert len({int(item.first.split()[1]) // 5 for item in splits.dev}) == 2
    with pytest.raises(VocabkitError, match=r"ward.*group_column"):
        read_splits("classify", rows, group_column="ward")
    repeated = read_splits("classify", [row | {"id": row["patient"]} for row in rows], dev_share=0.2)
    assert [item.first for item in repeated.dev] == [item.first for item in splits.dev]


@pytest.mark.parametrize("column", ["patient_id", "MRN", "Subject", "hadm_id"])
def test_patient_column_groups_split_by_default(column):
    rows = [{column: f"p{n // 5}", "text": f"note {n}", "label": n % 2} for n in range(100)]
    assert len({int(item.first.split()[1]) // 5 for item in read_splits("classify", rows).dev}) == 2


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=2, max_size=40))
def test_holdout_shares_no_patient_or_text(cells):
    cells += [(31, 31), (32, 32)]
    rows = [
        {"patient": patient, "text": f"Note {text}" + "." * (patient % 2), "label": "a"}
        for patient, text in cells
    ]
    splits = read_splits("classify", rows)
    for side in (0, 1):
        train, dev = ({cells[int(item.id) - 1][side] for item in part} for part in (splits.train, splits.dev))
        assert train and dev and train.isdisjoint(dev)


def test_suspicious_labels_are_reported():
    notes = read_splits("classify", {"train": [("a", "Yes"), ("b", "yes")], "dev": [("c", "no")]}).notes
    assert "'Yes'" in notes[0]
    assert "'no'" in notes[1]


@pytest.mark.parametrize(
    ("task", "directory", "sizes", "labels"),
    [
        ("classify", "classification/chemprot", (4169, 2427), 13),
        ("multilabel", "classification/hoc", (12119, 1798), 10),
        ("similarity", "similarity/biosses", (64, 16), 1),
    ],
)
@pytest.mark.slow
def test_real_data_sets_have_expected_sizes(shared_data, task, directory, sizes, labels):
    splits = read_splits(task, shared_data / directory)
    names = TASKS[task].labels.get_output_labels(splits.train)
    assert ((len(splits.train), len(splits.dev)), len(names), splits.notes) == (sizes, labels, ())
    assert not any(name.isdecimal() for name in names)


@pytest.mark.slow
def test_real_pubtator_keeps_its_mentions(shared_data):
    files = find_sources("ner", shared_data / "linking/ncbi_disease", FinetuneSettings()).files
    dev = TASKS["ner"].read_examples(files.dev, FinetuneSettings())
    assert (len({item.document for item in dev}), len(list_entities(dev))) == (100, 787)


def test_encoding_applies_to_data_and_label_file(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\n5 µg,0\n", encoding="mac_roman")
    (tmp_path / "labels.txt").write_text("Ménière\n", encoding="mac_roman")
    settings = FinetuneSettings(dev="train.csv", train="train.csv")
    [example] = find_sources("classify", tmp_path, settings, encoding="mac_roman").read_splits().train
    assert (example.first, example.label) == ("5 µg", "Ménière")
