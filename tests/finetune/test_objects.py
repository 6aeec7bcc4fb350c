"""The functions take and return objects: loaded models, dicts of settings, tables and results."""

import json
import os
import pickle

import msgspec
import pandas
import pytest

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneResult, compare, finetune, predict, score

SETTINGS = {"epochs": 1, "min_steps": 0}
ROWS = [
    {"id": f"{number:03}", "text": f"w{number} {('pain', 'dose')[number % 2]}", "label": "ab"[number % 2]}
    for number in range(40)
]
DATA = {"train": ROWS[:24], "dev": ROWS[24:]}


@pytest.fixture(scope="module")
def run(toy_bert, tmp_path_factory):
    return finetune("classify", DATA, tmp_path_factory.mktemp("runs") / "run", SETTINGS, model=toy_bert)


def test_prediction_table_equals_the_output_file(run, tmp_path):
    result = predict(run, ROWS[20:])
    written = predict(run, ROWS[20:], tmp_path / "labels.jsonl")
    expected = [json.loads(line) for line in (tmp_path / "labels.jsonl").read_text().splitlines()]
    assert result.to_pandas().to_dict("records") == written.to_records() == expected
    assert list(expected[0]) == ["id", "label", "confidence", "seen"]
    assert "<td>039</td>" in result._repr_html_()
    assert msgspec.to_builtins(result) == {"task": "classify", "output": None, "examples": 20, "cut_share": 0}
    assert pickle.loads(pickle.dumps(result)).to_records() == expected


def test_score_takes_results_and_tables(run):
    result, truth = predict(run, ROWS[20:]), pandas.DataFrame(ROWS[20:]).rename(columns={"label": "ward"})
    for submission in (result, result.to_pandas(), result.to_pandas()[["id", "label"]]):
        scores = score("classify", submission, truth, settings={"label_column": "ward"}, run=run)
        assert (scores.accuracy, scores.seen.count) == (run.dev.accuracy, 4)
    assert scores.to_pandas().loc[0, ["metric", "score", "count"]].tolist() == [
        "accuracy",
        scores.accuracy,
        16,
    ]


def test_result_is_a_run_and_a_model(run, toy_bert, tmp_path, monkeypatch):
    directory = os.path.dirname(run)
    with open(f"{directory}/metrics.json") as file:
        stored = json.load(file)
    assert set(stored) == {"format_version", "task", "model", "dev", "training", "files", "notes"}
    assert os.fspath(finetune("classify", DATA, directory, SETTINGS, model=toy_bert)) == os.fspath(run)
    with pytest.raises(VocabkitError, match="directory"):
        predict(msgspec.convert(stored, FinetuneResult), ["pain"])

    monkeypatch.chdir(tmp_path)
    second = finetune("classify", DATA, "second", SETTINGS, model=run)
    monkeypatch.chdir(tmp_path.parent)
    assert second.model == os.path.join(directory, "model")
    table = compare(run, second).to_pandas()
    assert table["run"][:2].tolist() == [directory, str(tmp_path / "second")]
    assert table["score"][2] == pytest.approx(second.dev.accuracy - run.dev.accuracy)
    assert run.to_pandas()["split"].tolist() == ["dev"] * 3


def test_loaded_model_trains_like_its_directory(run, toy_bert, tmp_path):
    from transformers import BertForPreTraining

    model = BertForPreTraining.from_pretrained(toy_bert)
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    result = finetune("classify", DATA, tmp_path / "run", SETTINGS, model=model)
    assert predict(result, ROWS).to_records() == predict(run, ROWS).to_records()
    assert result.model.startswith(toy_bert.name)
    assert all(tensor.equal(weights[name]) for name, tensor in model.state_dict().items())
    assert finetune("classify", DATA, tmp_path / "run", SETTINGS, model=model) == result
    with pytest.raises(VocabkitError, match="model"):
        finetune("rqe", DATA, tmp_path / "preset", model=model, preset="best")


def test_ner_trains_on_brat_and_scores_its_own_table(toy_bert, tmp_path):
    directory = tmp_path / "brat"
    directory.mkdir()
    for number in range(6):
        (directory / f"{number}.txt").write_text(f"aspirin w{number}")
        (directory / f"{number}.ann").write_text("T1\tDrug 0 7\taspirin\n")
    run = finetune("ner", directory, tmp_path / "run", SETTINGS, model=toy_bert)
    result = predict(run, directory, tmp_path / "entities.csv")
    assert list(result.to_pandas())[:6] == ["id", "start", "end", "label", "confidence", "text"]
    assert score("ner", result, directory) == score("ner", tmp_path / "entities.csv", directory)
    assert score("ner", result.to_pandas()[:0], directory).recall == 0


@pytest.mark.parametrize(
    ("function", "parameter"),
    [
        *((finetune, name) for name in ("task", "data", "output", "settings", "model")),
        *((predict, name) for name in ("run", "source", "output", "columns")),
        *((score, name) for name in ("submission", "truth", "pairs", "settings", "run")),
        *((compare, name) for name in ("first", "second")),
    ],
)
def test_unsupported_type_names_the_parameter(function, parameter, run, tmp_path):
    arguments = {
        finetune: {"task": "classify", "data": DATA, "output": tmp_path / "run", "model": run},
        predict: {"run": run, "source": ROWS},
        score: {"task": "classify", "submission": ROWS, "truth": ROWS},
        compare: {"first": run, "second": run},
    }[function]
    with pytest.raises(VocabkitError, match=rf"^{parameter}\b.*float"):
        function(**arguments | {parameter: 1.5})
