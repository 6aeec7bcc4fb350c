"""The demo's sample opens with the readers of real data, and its splits are sound."""

from importlib.resources import files
from pathlib import Path

import pytest

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.finetune.data.layout import find_files
from vocabkit.finetune.data.splits import read_splits
from vocabkit.finetune.settings import FinetuneSettings
from vocabkit.finetune.tasks import TASKS

SAMPLE = Path(str(files("vocabkit.resources"))) / "sample"


@pytest.mark.parametrize(
    ("task", "directory", "sizes"),
    [
        ("nli", "mednli", [48, 18, 18]),
        ("rqe", "mediqa", [40, 12, 12]),
        ("qa", "mediqa", [32, 12, 12]),
        ("ner", "ner", [40, 12, 12]),
    ],
)
def test_sample_task_has_three_disjoint_labeled_splits(task, directory, sizes):
    settings, task = FinetuneSettings(), TASKS[task]
    splits = read_splits(task, find_files(task, SAMPLE / directory, settings), settings)
    parts = splits.train, splits.dev, splits.test
    assert [len(part) for part in parts] == sizes
    for part in parts:
        labels = {example.label for example in part}
        assert None not in labels
        assert len(labels) > 1
    groups = [{example.group for example in part} for part in parts]
    assert len(set.union(*groups)) == sum(map(len, groups))


@pytest.mark.slow
def test_sample_articles_split_without_citation_marks(tmp_path):
    split([SAMPLE / "articles"], tmp_path / "corpus", SplitSettings(splitter="fast"), workers=1)
    with open_corpus([tmp_path / "corpus"]) as corpus:
        texts = [" ".join(document) for document in corpus.documents("all")]
    assert len(texts) == 12
    assert all(len(text.split()) > 280 and "[" not in text for text in texts)
