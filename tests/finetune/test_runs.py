import dataclasses
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from scipy.stats import binomtest

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, compare, finetune, predict, score
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.splits import read_inputs
from vocabkit.finetune.metrics.cases import read_cases
from vocabkit.finetune.metrics.scoring import compute_mcnemar_p
from vocabkit.finetune.tasks import TASKS
from vocabkit.tokenization.saving import save_vocabulary

pytestmark = pytest.mark.slow

CONVERGING_SETTINGS = FinetuneSettings(epochs=12, learning_rate=1e-2, dropout=0.0)
ONE_EPOCH = FinetuneSettings(epochs=1)


@pytest.fixture(scope="module")
def converged_run(tmp_path_factory, mednli, toy_bert):
    run = tmp_path_factory.mktemp("runs") / "good"
    finetune("nli", mednli, run, CONVERGING_SETTINGS, model=toy_bert)
    return run


@pytest.fixture(scope="module")
def undertrained_run(tmp_path_factory, mednli, toy_bert):
    run = tmp_path_factory.mktemp("runs") / "poor"
    finetune("nli", mednli, run, ONE_EPOCH, model=toy_bert)
    return run


def read_metrics(run):
    return json.loads((run / "metrics.json").read_text())


def predict_with_transformers(run, first, second):
    model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        run / "model", output_loading_info=True
    )
    assert not loading["missing_keys"]
    inputs = transformers.AutoTokenizer.from_pretrained(run / "model")(first, second, return_tensors="pt")
    return dict(
        zip(model.config.id2label.values(), model(**inputs).logits.softmax(-1)[0].tolist(), strict=True)
    )


def test_run_learns_and_outputs_agree(converged_run, mednli):
    scores = read_metrics(converged_run)["test"]
    assert (scores["accuracy"], scores["listwise_groups"], scores["cut_share"]) == (1, 8, 0)
    assert scores["majority"]["score"] == pytest.approx(1 / 3)
    assert score("nli", converged_run / "test.csv", mednli / "mli_test_v1.jsonl").accuracy == 1


def test_run_writes_and_logs_no_example_text(run_cli, toy_bert, mednli, tmp_path):
    printed = run_cli(
        "finetune", "nli", "--model", toy_bert, "--data", mednli, "-o", tmp_path, "--set", "epochs=1"
    )
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"patient w" in text or b"a dose" in text for text in (printed.output.encode(), *written))
    settings = json.loads((tmp_path / "manifest.json").read_text())["settings"]
    assert (settings["learning_rate"], settings["seed"], FinetuneSettings().epochs) == (5e-5, 42, 5)


def test_finished_run_is_returned_and_changed_settings_are_rejected(converged_run, mednli, toy_bert):
    written = (converged_run / "metrics.json").stat().st_mtime_ns
    assert finetune("nli", mednli, converged_run, CONVERGING_SETTINGS, model=toy_bert).test.accuracy == 1
    assert (converged_run / "metrics.json").stat().st_mtime_ns == written
    with pytest.raises(VocabkitError, match=r"epochs.*12"):
        finetune("nli", mednli, converged_run, ONE_EPOCH, model=toy_bert)


@pytest.mark.parametrize("family", ["wordpiece", "unigram", "roberta", "distilbert"])
def test_saved_model_matches_transformers(family, toy_bert, vocabulary, mednli, tmp_path):
    start = shutil.copytree(toy_bert, tmp_path / "start")
    if family == "unigram":
        (start / "vocab.txt").unlink()
        save_vocabulary(
            dataclasses.replace(vocabulary, segmenter="unigram", scores=(-1.0,) * len(vocabulary)), start
        )
    elif family != "wordpiece":
        sizes = {
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "initializer_range": 0.2,
        }
        config = transformers.AutoConfig.for_model(
            family, vocab_size=len(vocabulary), pad_token_id=0, **sizes
        )
        transformers.AutoModel.from_config(config).save_pretrained(start)
    before = torch.get_rng_state()
    finetune("nli", mednli, tmp_path / "run", ONE_EPOCH, model=start)
    assert torch.equal(torch.get_rng_state(), before)
    case, pair = (
        read_cases(tmp_path / "run", "dev")[0],
        read_inputs(TASKS["nli"], Source(mednli / "mli_dev_v1.jsonl"), ONE_EPOCH)[0],
    )
    stock = predict_with_transformers(tmp_path / "run", pair.first, pair.second)
    assert stock[case.predicted] == pytest.approx(case.confidence, abs=1e-5)


def test_results_are_independent_of_row_order(toy_bert, mednli, tmp_path):
    shuffled = shutil.copytree(mednli, tmp_path / "shuffled")
    for path in shuffled.iterdir():
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(random.Random(0).sample(lines, len(lines))))
    settings = FinetuneSettings(epochs=1, listwise=True)
    a, b = (
        finetune("nli", data, tmp_path / f"{data.name}-run", settings, model=toy_bert)
        for data in (mednli, shuffled)
    )
    assert a == b
    labels = [case.predicted for case in read_cases(tmp_path / "shuffled-run", "test")]
    assert [labels.count(label) for label in set(labels)] == [8, 8, 8]
    assert not compare(tmp_path / f"{mednli.name}-run", tmp_path / "shuffled-run").disagreements


def test_unlabeled_test_gets_submission_without_scores(toy_bert, mednli, tmp_path, make_records, save_jsonl):
    test = save_jsonl(tmp_path / "new.jsonl", [{**item, "gold_label": ""} for item in make_records(2)])
    finetune("nli", mednli, tmp_path / "run", FinetuneSettings(epochs=1, test=str(test)), model=toy_bert)
    assert "test" not in read_metrics(tmp_path / "run")
    assert len((tmp_path / "run/test.csv").read_text().splitlines()) == 6


def test_predict_expands_abbreviations_like_run(toy_bert, mednli, tmp_path):
    table = tmp_path / "list.tsv"
    table.write_text("abbreviation\texpansion\nY\tyes\nNV\tnever\n")
    settings = FinetuneSettings(epochs=12, learning_rate=1e-2, dropout=0.0, abbreviations=str(table))
    finetune("nli", mednli, tmp_path / "run", settings, model=toy_bert)
    table.unlink()
    premise = "patient w1 takes insulin w30"
    (tmp_path / "new.csv").write_text(f"premise,hypothesis\n{premise},Y a dose\n{premise},NV a dose\n")
    predict(tmp_path / "run", tmp_path / "new.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "1,entailment\n2,contradiction\n"
    with pytest.raises(VocabkitError, match=r"out\.csv.*--force"):
        predict(tmp_path / "run", tmp_path / "new.csv", tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("nli", {"max_length": 600}, "max_length=512"),
        ("nli", {"epochs": 0}, "epochs"),
        ("nli", {"train": "absent.jsonl"}, "train=absent.jsonl"),
        ("rqe", {"listwise": True}, "listwise.*rqe"),
        ("nli", {"medquad": "somewhere"}, "medquad.*--preset"),
    ],
)
def test_rejected_run_leaves_no_output(toy_bert, mednli, tmp_path, task, changes, message):
    with pytest.raises(VocabkitError, match=message):
        finetune(task, mednli, tmp_path / "run", FinetuneSettings(**changes), model=toy_bert)
    assert not (tmp_path / "run").exists()


def test_force_never_deletes_initial_model(converged_run, mednli):
    with pytest.raises(VocabkitError, match="good/model"):
        finetune("nli", mednli, converged_run, model=converged_run / "model", force=True)
    assert (converged_run / "model/model.safetensors").exists()


def test_compare_counts_outcomes(converged_run, undertrained_run, run_cli):
    result, right = (
        compare(converged_run, undertrained_run),
        round(24 * read_metrics(undertrained_run)["test"]["accuracy"]),
    )
    counts = (result.both_right, result.only_first_right, result.only_second_right, result.neither_right)
    assert counts == (right, 24 - right, 0, 0)
    assert len(result.disagreements) == 24 - right
    assert result.first.confusion["neutral"] == {"entailment": 0, "neutral": 8, "contradiction": 0}
    assert (
        result.second.interval is read_metrics(undertrained_run)["test"]["intervals"]["accuracy"] is None
    )  # 8 premises
    assert result.first.confidence_when_wrong is None
    assert result.first.confidence_when_right > result.second.confidence_when_wrong
    assert result.difference == pytest.approx(right / 24 - 1)
    assert f"only first: {24 - right}" in run_cli("compare", converged_run, undertrained_run).stdout


@pytest.mark.parametrize(("first", "second"), [(3, 12), (5, 5), (0, 1), (2400, 2600)])
def test_mcnemar_matches_binomial_test(first, second):
    assert compute_mcnemar_p(first, second) == pytest.approx(binomtest(first, first + second).pvalue)
    assert compute_mcnemar_p(0, 0) == 1


def test_score_and_compare_import_no_torch(converged_run):
    program = (
        "import sys; from vocabkit.finetune import compare, score; run = sys.argv[1]; compare(run, run); "
        "score('nli', run + '/dev.csv', run + '/dev.csv'); assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, converged_run], check=True)


def test_predict_never_replaces_its_inputs(converged_run, mednli, tmp_path):
    source = shutil.copy(mednli / "mli_dev_v1.jsonl", tmp_path)
    for output in (source, converged_run / "manifest.json", converged_run / "model/config.json"):
        with pytest.raises(VocabkitError, match=Path(output).name):
            predict(converged_run, source, output, force=True)


def test_run_submission_is_resampled_by_premise(toy_bert, mednli, tmp_path):
    result = finetune("nli", mednli, tmp_path / "run", FinetuneSettings(epochs=1), model=toy_bert)
    truth = shutil.copy(tmp_path / "run/test.csv", tmp_path / "truth.csv")
    assert score("nli", tmp_path / "run/test.csv", truth).groups == result.test.groups == 8
