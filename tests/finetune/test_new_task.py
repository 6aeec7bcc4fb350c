"""A task that is added as docs/architecture.md describes."""

from typing import ClassVar

import pytest

from vocabkit import VocabkitError
from vocabkit.finetune import score
from vocabkit.finetune.data.labels import Labels
from vocabkit.finetune.data.tables import TextColumns
from vocabkit.finetune.metrics.cases import ACCURACY
from vocabkit.finetune.tasks import TASKS
from vocabkit.finetune.tasks.base import DataFormat, Task


class StanceTask(Task):
    name = "stance"
    labels = Labels(name, ("support", "refute", "neutral"))
    metrics: ClassVar = {"accuracy": ACCURACY}
    data_format = DataFormat(text_columns=TextColumns(singles=()))


@pytest.fixture
def score_stances(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "stance", StanceTask())

    def run(true_labels, predicted_labels):
        true_rows = [f"{index},Claim {index},Evidence,{label}" for index, label in enumerate(true_labels)]
        predicted_rows = [f"{index},{label}" for index, label in enumerate(predicted_labels)]
        (tmp_path / "truth.csv").write_text("\n".join(["id,text,text_pair,label", *true_rows]))
        (tmp_path / "predictions.csv").write_text("\n".join(["id,label", *predicted_rows]))
        return score("stance", tmp_path / "predictions.csv", tmp_path / "truth.csv")

    return run


def test_own_labels_take_precedence_over_nli_synonyms(score_stances):
    assert score_stances(["Support", "refute"], ["support", "neutral"]).accuracy == 0.5


def test_fixed_labels_reject_unknown_label(score_stances):
    with pytest.raises(VocabkitError, match=r"truth\.csv, line 3.*banana"):
        score_stances(["support", "banana"], ["support", "neutral"])
