"""`save_to_disk` directories, Hub data sets and brat directories as a task's data."""

import random

import pytest
from datasets import ClassLabel, Dataset, DatasetDict, List
from hub_server import hub_server  # noqa: F401

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, score
from vocabkit.finetune.data.source import create_source
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS


def create_dataset(labels):
    dataset = Dataset.from_dict({"text": [f"note {index}" for index in range(len(labels))], "label": labels})
    return dataset.cast_column("label", ClassLabel(names=["gout", "flu"]))


def read_labels(task, data, **settings):
    splits = find_sources(task, data, FinetuneSettings(**settings)).read_splits()
    return [[example.label for example in split] for split in (splits.train, splits.dev, splits.test)]


def write_document(directory, text, annotations, name="note"):
    directory.mkdir(exist_ok=True)
    (directory / f"{name}.txt").write_bytes(text.encode())
    if annotations is not None:
        (directory / f"{name}.ann").write_bytes(annotations.encode())


def read_tagged_words(directory):
    sentences = TASKS["ner"].read_examples(create_source(directory, "data"), FinetuneSettings())
    pairs = (pair for sentence in sentences for pair in zip(sentence.words, sentence.label, strict=True))
    return [(word, tag) for word, tag in pairs if tag != "O"]


def test_saved_dataset_dict_has_splits_and_label_names(tmp_path):
    labels = {"train": [0, 1, 1], "validation": [1], "test": [-1]}
    splits = DatasetDict({name: create_dataset(values) for name, values in labels.items()})
    splits.save_to_disk(tmp_path, num_shards={"train": 2})
    assert read_labels("classify", tmp_path) == [["gout", "flu", "flu"], ["flu"], [None]]
    assert read_labels("classify", tmp_path / "train", dev="validation")[1] == ["flu"]
    assert find_sources("classify", tmp_path, FinetuneSettings()).get_input_paths()["dev"] == (
        tmp_path / "validation",
    )
    assert score("classify", [{"label": "flu"}], tmp_path / "validation").accuracy == 1
    with pytest.raises(VocabkitError, match="train, validation, test"):
        create_source(tmp_path, "data")


def test_saved_dataset_has_tag_names(tmp_path):
    dataset = Dataset.from_dict({"tokens": [["Give", "zinc"], ["No", "iron"]], "ner_tags": [[0, 1]] * 2})
    dataset.cast_column("ner_tags", List(ClassLabel(names=["O", "B-Drug"]))).save_to_disk(tmp_path)
    assert read_labels("ner", tmp_path) == [[("O", "B-Drug")], [("O", "B-Drug")], []]
    next(tmp_path.glob("*.arrow")).write_bytes(b"truncated")
    with pytest.raises(VocabkitError, match=tmp_path.name):
        read_labels("ner", tmp_path)


def test_hub_dataset_has_splits_and_label_names(hub_server, tmp_path):  # noqa: F811
    for split, labels in {"train": [0, 1], "validation": [1]}.items():
        create_dataset(labels).to_parquet(tmp_path / f"{split}.parquet")
    files = {path.name: path.read_bytes() for path in tmp_path.glob("*.parquet")}
    url = hub_server.add_dataset("org/notes", files)
    assert read_labels("classify", url) == [["gout", "flu"], ["flu"], []]
    (stage,) = find_sources("classify", url, FinetuneSettings(chain=(url,))).stages
    assert len(stage[1][0].records) == 2
    url = hub_server.add_dataset("org/single", {"test.parquet": files["validation.parquet"]})
    assert score("classify", [{"label": "flu"}], url).accuracy == 1


@pytest.mark.parametrize("seed", range(40))
def test_brat_offsets_follow_any_counting_convention(seed, tmp_path):
    generator = random.Random(seed)
    bom, newline = generator.choice(["", "\ufeff"]), generator.choice(["\n", "\r\n"])
    counted_newline, astral_width = generator.choice(["\n", newline]), generator.choice([1, 2])
    text, offset = bom, generator.choice([0, len(bom)])
    lines, expected = ["R1\tTreats Arg1:T1 Arg2:T2", "#1\tAnnotatorNotes T1\tT2 Drug 0 1", ""], []
    for number in range(30):
        word = generator.choice(["zinc", "iron", "\U0001f642", "Ménière"])
        width = len(word) if word.isalpha() else astral_width
        if word.isalpha() and generator.random() < 0.4:
            lines.append(f"T{number}\tType{number} {offset} {offset + width}\t{word}")
            expected.append((word, f"B-Type{number}"))
        separator = generator.choice([" ", newline])
        text += word + separator
        offset += width + (1 if separator == " " else len(counted_newline))
    write_document(tmp_path, text, bom + newline.join(reversed(lines)))
    assert read_tagged_words(tmp_path) == expected


def test_brat_discontinuous_entities_are_reported(tmp_path, capsys):
    annotations = "T1\tSign 0 4;15 19\tpain knee\nT2\tSign 21 24;25 29\tdry skin\n"
    write_document(tmp_path, "pain and a hot knee, dry skin", annotations)
    expected = [("pain", "B-Sign"), ("knee", "B-Sign"), ("dry", "B-Sign"), ("skin", "I-Sign")]
    assert read_tagged_words(tmp_path) == expected
    assert "1 entities are discontinuous" in capsys.readouterr().err


def test_brat_subdirectories_are_splits(tmp_path):
    write_document(tmp_path / "train", "zinc", "T1\tDrug 0 4\tzinc", "a")
    write_document(tmp_path / "train", "rest", "", "b")
    write_document(tmp_path / "train", "iron", None, "c")
    write_document(tmp_path / "dev", "gout", "T1\tSign 0 4\tgout")
    assert read_labels("ner", tmp_path) == [[("B-Drug",), ("O",)], [("B-Sign",)], []]
    before = find_sources("ner", tmp_path, FinetuneSettings()).compute_fingerprints()
    write_document(tmp_path / "dev", "gout", "T1\tDisease 0 4\tgout")
    after = find_sources("ner", tmp_path, FinetuneSettings()).compute_fingerprints()
    assert [name for name in before if before[name] != after[name]] == ["dev"]


@pytest.mark.parametrize("line", ["T2\tDrug 0 4\tiron", "T2\tDrug 5\tzinc", "T2\tDrug 5 90\tzinc"])
def test_invalid_brat_entity_names_its_line(line, tmp_path):
    write_document(tmp_path, "Give zinc", f"T1\tDrug 5 9\tzinc\n{line}\n")
    with pytest.raises(VocabkitError, match=r"note\.ann, line 2"):
        read_tagged_words(tmp_path)


def test_brat_annotations_need_their_text(tmp_path):
    write_document(tmp_path, "zinc", "")
    (tmp_path / "other.ann").touch()
    with pytest.raises(VocabkitError, match=r"other\.ann"):
        read_tagged_words(tmp_path)
