"""Only accepted annotations of Prodigy and Label Studio are trained on and scored."""

import csv
import json

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, score
from vocabkit.finetune.data.source import create_source
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS

ANSWERS = ("accept", "reject", "ignore", "reject")
ZINC = {"start": 5, "end": 9, "label": "Drug"}
IRON = {"start": 14, "end": 18, "label": "Drug"}
PAIR = {"sentence1": "Give zinc", "sentence2": "Give a metal"}


def read_labels(task, records, **settings):
    examples = TASKS[task].read_examples(create_source(records, "records"), FinetuneSettings(**settings))
    return [example.label for example in examples]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv"])
@pytest.mark.parametrize(
    ("task", "record", "expected"),
    [
        ("classify", {"text": "Give zinc", "label": "order"}, "order"),
        ("classify", {"text": "Give zinc", "label": "Which kind?", "accept": ["order"]}, "order"),
        ("classify", {**PAIR, "label": "same"}, "same"),
        ("multilabel", {"text": "Give zinc", "accept": ["order", "drug"]}, "drug|order"),
        ("multilabel", {"text": "Give zinc", "accept": ["order, oral"]}, "order, oral"),
        ("multilabel", {"text": "Give zinc", "drug": 1, "sign": 0}, "drug"),
        ("ner", {"text": "Give zinc", "spans": [ZINC]}, ("O", "B-Drug")),
        ("ner", {"tokens": ["Give", "zinc"], "ner_tags": ["O", "B-Drug"]}, ("O", "B-Drug")),
        ("nli", {**PAIR, "accept": ["entailment"]}, "entailment"),
        ("rqe", {**PAIR, "label": 1}, "entailment"),
        ("similarity", {**PAIR, "accept": [4]}, "4.0"),
    ],
)
def test_splits_have_only_accepted_labels(task, record, expected, suffix, tmp_path):
    records = [record | {"answer": answer} for answer in ANSWERS]
    for split in ("train", "dev", "test"):
        with (tmp_path / f"{split}{suffix}").open("w", newline="") as file:
            if suffix == ".csv":
                csv.writer(file).writerows([records[0], *map(dict.values, records)])
            else:
                file.write(json.dumps(records) if suffix == ".json" else "\n".join(map(json.dumps, records)))
    splits = find_sources(task, tmp_path, FinetuneSettings()).read_splits()
    assert [example.label for example in splits.train] == [expected]
    for examples in (splits.dev, splits.test):
        assert [example.label for example in examples] == [expected, None, None, None]
    reported_splits = [note.partition(":")[0] for note in splits.notes if "1 ignored, 2 rejected" in note]
    assert reported_splits == ["train", "dev", "test"]


def test_rejected_spans_are_removed_and_counted():
    spans = [ZINC | {"answer": "accept"}, IRON | {"answer": "reject"}]
    records = [{"text": "Give zinc and iron. Rest now.", "spans": spans, "answer": "accept"}]
    splits = find_sources("ner", {"train": records, "dev": records}, FinetuneSettings()).read_splits()
    assert splits.train[0].label == ("O", "B-Drug", "O", "O", "O")
    assert [note.split()[:2] for note in splits.notes] == [["train:", "1"], ["dev:", "1"]]


def test_binary_answers_on_one_text_are_merged():
    common = {"text": "Give zinc and iron", "answer": "accept"}
    records = [common | {"_view_id": "ner", "spans": [span]} for span in (ZINC, IRON)]
    assert read_labels("ner", records) == [("O", "B-Drug", "O", "B-Drug")] * 2
    records = [common | {"_view_id": "classification", "label": label} for label in ("a", "b", "c")]
    records[2]["answer"] = "reject"
    assert read_labels("multilabel", records) == ["a|b", "a|b", None]


def test_empty_accept_list_means_no_label():
    records = [{"text": "Rest", "accept": options, "answer": "accept"} for options in ([], ["order"])]
    assert read_labels("multilabel", records) == ["", "order"]
    assert read_labels("classify", records) == [None, "order"]


def test_answer_column_can_be_a_text_or_the_label():
    records = [{"question": "What now?", "answer": answer, "label": "a"} for answer in ("Ignore", "Rest")]
    assert read_labels("classify", records) == ["a", "a"]
    records = [{"text": "Rest", "answer": answer, "_task_hash": 1} for answer in ANSWERS]
    assert read_labels("classify", records, label_column="answer") == ["accept", "reject", None, "reject"]


def test_score_omits_rejected_records(capsys):
    truth = [{"text": "Rest", "label": "a", "answer": answer} for answer in ANSWERS]
    predictions = [{"id": index, "label": label} for index, label in enumerate("abbb", 1)]
    scores = score("classify", predictions, truth)
    assert (scores.accuracy, scores.count, scores.unknown) == (1, 1, ())
    assert "1 ignored, 2 rejected" in capsys.readouterr().err


def test_error_counts_rejected_records_when_none_is_accepted():
    records = [{"text": "Rest", "label": "a", "answer": "reject"}]
    with pytest.raises(VocabkitError, match="1 rejected"):
        find_sources("classify", records, FinetuneSettings()).read_splits()


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"was_cancelled": True}, "cancelled"),
        ({"skipped": True}, "cancelled"),
        ({"last_action": "rejected"}, "rejected"),
    ],
)
def test_label_studio_exclusions_are_counted(status, reason, tmp_path):
    def make_annotation(label):
        return {"result": [{"from_name": "kind", "value": {"choices": [label]}}]}

    excluded = make_annotation("wrong") | status
    tasks = [
        {"data": {"text": "Rest"}, "annotations": annotations}
        for annotations in ([make_annotation("right"), excluded], [excluded])
    ]
    (path := tmp_path / "export.json").write_text(json.dumps(tasks))
    splits = find_sources("multilabel", {"train": path, "dev": path}, FinetuneSettings()).read_splits()
    assert [example.label for example in splits.dev] == ["right", None]
    assert f"1 {reason}" in splits.notes[0]


def test_unannotated_task_of_flat_label_studio_export_has_no_label():
    records = [
        {"text": "Give zinc", "label": [ZINC], "annotator": 1, "annotation_id": 7},
        {"text": "Give iron", "annotator": "", "annotation_id": None},
    ]
    assert read_labels("ner", records) == [("O", "B-Drug"), None]


def test_prodigy_answer_beside_question_is_not_a_second_text():
    records = [{"question": "Which kind?", "text": "Rest", "label": "a", "answer": "accept"}]
    [example] = TASKS["classify"].read_examples(create_source(records, "records"), FinetuneSettings())
    assert example.texts == ("Rest",)
