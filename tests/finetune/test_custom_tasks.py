"""The user's own tasks from data to predictions, on synthetic examples that a toy model learns at once."""

import csv
import json
import random
import shutil

import pytest
import transformers
from scipy.stats import pearsonr, spearmanr

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, compare, finetune, predict, prediction, score
from vocabkit.finetune.api import _write_model_card
from vocabkit.finetune.metrics.cases import read_cases
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS

pytestmark = pytest.mark.slow

DRUGS = {"aspirin": "Blood, thin", "insulin": "sugar", "morphine": "pain"}
CONVERGING_SETTINGS = FinetuneSettings(epochs=12, learning_rate=1e-2, dropout=0.0)


def generate_records(task, count):
    rng = random.Random(count)
    for number in range(count):
        # No text of a small set is in a large one.
        fillers = (
            (number % 8, 8 + number // 8) if count > 50 else (number % 8, (number // 8 + number + 1) % 8)
        )
        drug, filler = rng.choice(sorted(DRUGS)), "w{} w{}".format(*fillers)
        drugs = rng.sample(sorted(DRUGS), rng.randrange(3))
        yield {
            "classify": {"text": f"{filler} takes {drug}", "label": DRUGS[drug]},
            "multilabel": {"text": " ".join([filler, *drugs]), "labels": [DRUGS[item] for item in drugs]},
            "similarity": {"text1": filler, "text2": drug, "score": 100 + 20 * sorted(DRUGS).index(drug)},
            "ner": {"text": f"{drug} {filler}", "spans": [[0, len(drug), "Drug"]]}
            if number % 2
            else {
                "text": f"{filler} {drug} .",
                "spans": [[len(filler) + 1, len(filler) + 1 + len(drug), "Drug"]],
            },
        }[task]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, toy_bert):
    directory = tmp_path_factory.mktemp("own")
    for task in ("classify", "multilabel", "similarity", "ner"):
        data = {
            "train": generate_records(task, 96),
            "dev": generate_records(task, 24),
            "test": generate_records(task, 16),
        }
        finetune(task, data, directory / task, CONVERGING_SETTINGS, model=toy_bert)
    return directory


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("task", ["classify", "multilabel", "similarity", "ner"])
def test_run_learns_and_outputs_agree(runs, task, tmp_path, save_jsonl, run_cli):
    run, measure, dev = (
        runs / task,
        TASKS[task].measure,
        save_jsonl(tmp_path / "dev.jsonl", generate_records(task, 24)),
    )
    stored = json.loads((run / "metrics.json").read_text())["dev"]
    assert stored[measure] > 0.9 > stored["majority"]["score"]
    cases = read_cases(run, "dev")
    assert sum(c.numerator for c in cases) / sum(c.denominator for c in cases) == pytest.approx(
        stored[measure]
    )
    run_cli("predict", run, dev, "-o", tmp_path / "new.csv")
    for submission in (run / "dev.csv", tmp_path / "new.csv"):
        score_labels = json.loads(run_cli("score", task, submission, "--truth", dev, "--json").stdout)
        assert (score_labels["intervals"], score_labels["missing"]) == (stored["intervals"], [])
    assert compare(run, run, split="dev").first.score == stored[measure]
    assert "second minus first: +0.0000" in run_cli("compare", run, run).stdout
    card = (run / "model/README.md").read_text()
    assert f"Fine-tuned for {task} on 96 examples" in card
    for split in ("dev", "test"):
        scores = json.loads((run / "metrics.json").read_text())[split]
        assert f"| {split} {measure} | {scores[measure]:.4g} |" in card
        assert f"| {split} examples | {scores['count']} |" in card
    assert not any(b"w1 w8" in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_saved_models_match_transformers_pipelines(runs, tmp_path):
    def predict_both(task, ours, pipeline_input, **options):
        predict(runs / task, [ours], tmp_path / f"{task}.csv")
        kind = "token-classification" if task == "ner" else "text-classification"
        return read_rows(tmp_path / f"{task}.csv")[0], transformers.pipeline(
            kind, str(runs / task / "model")
        )(pipeline_input, **options)

    ours, [stock] = predict_both("classify", *["w1 w9 takes aspirin"] * 2)
    assert (ours["label"], stock["label"]) == ("Blood, thin", "Blood, thin")
    assert float(ours["confidence"]) == pytest.approx(stock["score"], abs=1e-4)
    ours, stock = predict_both("multilabel", *["w1 w9 insulin morphine"] * 2, top_k=None)
    assert (
        ours["label"]
        == "|".join(sorted(item["label"] for item in stock if item["score"] > 0.5))
        == "pain|sugar"
    )
    ours, stock = predict_both(
        "similarity", ("w1 w9", "morphine"), {"text": "w1 w9", "text_pair": "morphine"}
    )
    assert float(ours["label"]) == pytest.approx(stock["score"], abs=1e-3) == pytest.approx(140, abs=5)
    ours, [stock] = predict_both("ner", *["w1 w9 insulin ."] * 2, aggregation_strategy="first")
    assert (ours["start"], ours["end"], ours["label"]) == (str(stock["start"]), str(stock["end"]), "Drug")


def test_predict_gives_entity_offsets_in_long_text(runs, tmp_path):
    text = "  " + "w1  w9\tInsulin .\r\n\r\n" * 300 + "w2 w8 morphine . " * 100
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_bytes(text.encode())
    with (tmp_path / "notes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Note ID", "Story"], ["a.txt", text], ["b", ""]])
    for source in ("notes", "notes/a.txt", "notes.csv"):
        columns = {"text_column": "story"} if source == "notes.csv" else None
        predict(runs / "ner", tmp_path / source, tmp_path / "out.csv", force=True, columns=columns)
        rows = read_rows(tmp_path / "out.csv")
        assert all(text[int(row["start"]) : int(row["end"])] == row["text"] for row in rows)
        assert [(row["id"], row["text"]) for row in rows[:300]] == [("a.txt", "Insulin")] * 300
        assert int(rows[-1]["end"]) > len(text) - 500


def test_predict_reads_text_lines_and_rejects_pairs(runs, tmp_path):
    (tmp_path / "notes.txt").write_text("w1 w9 takes insulin\n\nw2 w8 takes morphine\n")
    predict(runs / "classify", tmp_path / "notes.txt", tmp_path / "out.csv")
    assert [(row["id"], row["label"]) for row in read_rows(tmp_path / "out.csv")] == [
        ("1", "sugar"),
        ("3", "pain"),
    ]
    with pytest.raises(VocabkitError, match="text_column"):
        predict(runs / "classify", [{"premise": "a", "hypothesis": "b"}], tmp_path / "pairs.csv")


def test_predict_preserves_ids_and_skips_empty_text(runs, tmp_path):
    ids, texts = ["5", "5", "", "007", "-"], [f"w1 w2 takes {drug}" for drug in DRUGS]
    texts += [" ", texts[0]]
    rows = [
        {
            "id": name,
            "Visit No": f"V{at}",
            "MRN": at,
            "ward": "x",
            "text": text,
            "label": DRUGS.get(text[12:]),
        }
        for at, (name, text) in enumerate(zip(ids, texts, strict=True))
    ]
    predict(runs / "classify", rows, tmp_path / "out.csv")
    written = read_rows(tmp_path / "out.csv")
    assert list(written[0]) == ["id", "label", "confidence", "Visit No", "MRN"]
    assert [(item["id"], item["Visit No"], item["label"]) for item in written] == [
        (row["id"], row["Visit No"], row["label"] or "") for row in rows
    ]
    assert written[3]["confidence"] == ""
    scores = score("classify", tmp_path / "out.csv", rows)
    assert (scores.accuracy, scores.count) == (1, 4)
    predict(runs / "classify", rows, tmp_path / "out.jsonl")
    assert [json.loads(line)["id"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == ids
    with pytest.raises(VocabkitError, match=r"out\.xlsx"):
        predict(runs / "classify", rows, tmp_path / "out.xlsx")


def test_predict_adds_row_column_for_repeated_ids(runs, tmp_path):
    rows = [{"id": "p", "text": "w1 w2 insulin .", "spans": [[6, 13, "Drug"]]}]
    rows += [{"id": "p", "text": "aspirin w1 w2", "spans": [[0, 7, "Drug"]]}]
    predict(runs / "ner", rows, tmp_path / "out.csv")
    assert [(item["id"], item["row"]) for item in read_rows(tmp_path / "out.csv")] == [("p", "1"), ("p", "2")]
    assert score("ner", tmp_path / "out.csv", rows).f1 == 1


def test_predictions_are_independent_of_chunk_size(runs, tmp_path, monkeypatch):
    predict(runs / "multilabel", generate_records("multilabel", 24), tmp_path / "whole.csv")
    monkeypatch.setattr(prediction, "_MAX_OUTPUT_VALUES", 15)
    predict(runs / "multilabel", generate_records("multilabel", 24), tmp_path / "parts.csv")
    whole, parts = (
        [(r["id"], r["label"]) for r in read_rows(tmp_path / f"{name}.csv")] for name in ("whole", "parts")
    )
    assert whole == parts


def test_texts_of_parent_run_are_scored_separately(runs, tmp_path, run_cli, save_jsonl):
    old = list(generate_records("classify", 96))[:6]
    new = [row | {"label": "other"} for row in generate_records("classify", 24)]
    data = {"train": [("w1", "pain"), ("w2", "sugar")], "dev": old + new, "test": old}
    settings = FinetuneSettings(epochs=1, learning_rate=1e-9)
    result = finetune("classify", data, run := tmp_path / "run", settings, model=runs / "classify/model")
    assert (result.dev.count, result.dev.seen.count, result.test.accuracy, result.test.count) == (
        24,
        6,
        None,
        0,
    )
    assert sum(case.denominator for case in read_cases(run, "dev")) == 24
    assert (compare(run, run, split="dev").seen, compare(run, run, split="dev").first.score) == (
        6,
        result.dev.accuracy,
    )
    predict(runs / "classify", old + new, tmp_path / "out.csv")
    scores = score("classify", tmp_path / "out.csv", old + new)
    assert (scores.accuracy, scores.seen.score, scores.seen.score_of_all) == (0, 1, 0.2)
    labels = [{"label": row["label"]} for row in old + new]
    assert score("classify", labels, old + new, run=run).seen.count == 6
    output = run_cli(
        "score", "classify", run / "test.csv", "--truth", save_jsonl(tmp_path / "old.jsonl", old)
    ).stdout
    assert "no score" in output and "6 examples" in output


def test_train_patient_is_seen_and_few_groups_give_no_interval(toy_bert, tmp_path):
    train = [{"mrn": "q71", "text": "w1", "label": "a"}, {"mrn": "q72", "text": "w2", "label": "b"}]
    dev = [
        {"mrn": mrn, "text": text, "label": "a"}
        for mrn, text in (("q71", "w3"), ("q73", "W2."), ("q74", "w1 w4"))
    ]
    result = finetune(
        "classify", {"train": train, "dev": dev}, tmp_path, FinetuneSettings(epochs=1), model=toy_bert
    )
    assert (result.dev.count, result.dev.seen.count, result.dev.intervals["accuracy"], result.dev.tfidf) == (
        1,
        2,
        None,
        1,
    )
    assert compare(tmp_path, tmp_path).difference_interval is None
    assert "q71" not in (tmp_path / "dev.csv").read_text()


@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_long_texts_match_transformers_windows(tiny_bert, tmp_path, task):
    """On a pretrained model: random weights find the one informative word only under some seeds."""

    def generate_notes(count):
        rng = random.Random(count)
        for drug in rng.choices(["insulin", "morphine"], k=count):
            words = rng.choices(["rest", "walk", "sleep"], k=24)
            words.insert(rng.randrange(10, 25), drug)
            yield " ".join(words), DRUGS[drug]

    settings = FinetuneSettings(batch_size=8, max_length=10)
    result = finetune(
        task, {"train": generate_notes(48), "dev": generate_notes(12)}, tmp_path, settings, model=tiny_bert
    )
    assert (result.dev.accuracy, result.dev.cut_share, result.dev.tfidf) == (1, 0, 1)
    if task == "classify":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
        options = {"max_length": 10, "stride": 2, "truncation": True, "padding": True, "return_tensors": "pt"}
        windows = tokenizer(next(generate_notes(12))[0], return_overflowing_tokens=True, **options)
        del windows["overflow_to_sample_mapping"]
        stock = model(**windows).logits.amax(0).softmax(-1).max().item()
        assert read_cases(tmp_path, "dev")[0].confidence == pytest.approx(stock, abs=1e-5)


def test_defaults_scale_steps_and_learning_rate(toy_bert, tmp_path, capsys):
    rows = [{"story": row["text"], "kind": row["label"]} for row in generate_records("classify", 20)]
    settings = FinetuneSettings(text_column="story", label_column="kind", min_steps=15)
    assert finetune("classify", rows, tmp_path / "run", settings, model=toy_bert).training["steps"] == 16
    assert json.loads((tmp_path / "run/manifest.json").read_text())["settings"]["learning_rate"] == 5e-4
    assert "running on the CPU" in capsys.readouterr().err
    for number, new in enumerate((["w1"], [{"story": "w1"}])):
        assert predict(tmp_path / "run", new, tmp_path / f"{number}.csv").examples == 1


def test_regression_model_continues_from_its_scale(runs, tmp_path):
    data = {"train": generate_records("similarity", 96), "dev": generate_records("similarity", 24)}
    settings = FinetuneSettings(epochs=1, learning_rate=1e-9)
    finetune("similarity", data, tmp_path / "continued", settings, model=runs / "similarity/model")
    before, after = (
        [float(c.predicted) for c in read_cases(run, "dev")]
        for run in (runs / "similarity", tmp_path / "continued")
    )
    assert after == pytest.approx(before, abs=1e-2)


def test_metrics_match_scipy_and_scikit_learn():
    from sklearn import metrics

    rng = random.Random(0)

    def score_labels(task, truth, predicted):
        return score(task, [{"label": item} for item in predicted], [{"label": item} for item in truth])

    truth, predicted = rng.choices("abc", k=40), rng.choices("abcd", k=40)
    scores = score_labels("classify", truth, predicted)
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert scores.micro_f1 == scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    flags = [[[rng.random() < 0.3 for _ in "abc"] for _ in range(40)] for _ in "tp"]
    scores = score_labels(
        "multilabel",
        *([[n for n, on in zip("abc", row, strict=True) if on] for row in side] for side in flags),
    )
    assert scores.micro_f1 == pytest.approx(metrics.f1_score(*flags, average="micro"))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(*flags, average="macro"))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(*flags))
    ratings = [[rng.randrange(6) for _ in range(40)] for _ in "tp"]
    scores = score_labels("similarity", *ratings)
    assert (scores.spearman, scores.pearson) == pytest.approx((spearmanr(*ratings)[0], pearsonr(*ratings)[0]))


def test_score_reads_one_tag_per_line(tmp_path):
    (tmp_path / "truth.conll").write_text("Give O\nzinc B-Drug\n\niron B-Drug\n")
    (tmp_path / "tags.csv").write_text("1,1,O\n1,2,B-Drug\n")
    scores = score("ner", tmp_path / "tags.csv", tmp_path / "truth.conll")
    assert (scores.precision, scores.recall, scores.missing) == (1, 0.5, ("2",))


@pytest.mark.parametrize("ids", [(0, 1, 2, 3), (4, 3, 2, 1), ("a", "a", "b", "c")])
@pytest.mark.parametrize("has_texts", [True, False])
def test_predictions_without_ids_are_matched_by_order(ids, has_texts):
    labels = ["gout", "", "flu", "gout"]
    truth = [
        {"id": name, "label": label, **({"text": "w1"} if has_texts else {})}
        for name, label in zip(ids, labels, strict=True)
    ]
    scores = score("classify", [{"prediction": label or "flu"} for label in labels], truth)
    assert (scores.accuracy, scores.count, scores.missing) == (1, 3, ())


@pytest.mark.parametrize(("name", "written"), [("", "index"), ("Specimen", "Specimen")])
def test_predict_copies_leading_code_column(runs, tmp_path, name, written):
    (tmp_path / "new.csv").write_text(f"{name},text\n05,w1\nS-9,w2\n")
    predict(runs / "classify", tmp_path / "new.csv", tmp_path / "out.csv")
    assert [row[written] for row in read_rows(tmp_path / "out.csv")] == ["05", "S-9"]


def test_score_separates_entities_of_training_texts(runs, tmp_path):
    notes = [*generate_records("ner", 96), *generate_records("ner", 24)]
    predict(runs / "ner", notes, tmp_path / "entities.csv")
    scores = score("ner", tmp_path / "entities.csv", notes)
    assert (scores.count, scores.seen.count) == (24, 96)


@pytest.mark.parametrize(("task", "column"), [("classify", "confidence"), ("similarity", "label")])
def test_json_lines_output_has_numeric_values(runs, tmp_path, task, column):
    for name in ("out.csv", "out.jsonl"):
        predict(runs / task, list(generate_records(task, 1)), tmp_path / name)
    written = json.loads((tmp_path / "out.jsonl").read_text())
    assert written[column] == float(read_rows(tmp_path / "out.csv")[0][column])


def test_preset_card_has_dev_and_test_scores(toy_bert, mednli, tmp_path):
    def score_predictions(labels):
        return score("rqe", [{"id": 1, "label": labels[0]}, {"id": 2, "label": labels[1]}], truth)

    truth = [{"id": 1, "label": 1}, {"id": 2, "label": 0}]
    model_directory = shutil.copytree(toy_bert, tmp_path / "model")
    scores = {"dev": score_predictions([1, 0]), "test": score_predictions([1, 1])}
    sources = find_sources("rqe", mednli, FinetuneSettings())
    _write_model_card(model_directory, sources, None, {"encoder": toy_bert}, scores)
    card = (model_directory / "README.md").read_text()
    assert "| dev accuracy | 1 |" in card
    assert "| test accuracy | 0.5 |" in card
