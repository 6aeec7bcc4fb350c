import json
import re
import shutil
from importlib.resources import files
from pathlib import Path

import msgspec
import pytest
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.data.examples import Pair
from vocabkit.finetune.prediction import FitInputs
from vocabkit.finetune.presets import best as presets
from vocabkit.finetune.presets.encoders import DEFAULT_ENCODER, DEFAULT_RERANKER, FrozenEncoders
from vocabkit.finetune.presets.features import compute_coverage
from vocabkit.finetune.presets.hard_pairs import find_answer_files
from vocabkit.finetune.presets.questions import split_words
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS

pytestmark = pytest.mark.slow

SAMPLE = Path(str(files("vocabkit.resources"))) / "sample" / "mediqa"


def make_fit_inputs(task, data, scratch, **settings):
    sources = find_sources(task, data, FinetuneSettings(**settings))
    return FitInputs(sources, sources.read_splits(), scratch, scratch)


def read_pairs(task, source):
    return TASKS[task].read_examples(source, FinetuneSettings())


@pytest.mark.parametrize("task", ["rqe", "qa"])
def test_run_loads_in_transformers_and_predicts_without_labels(task, run_cli, tmp_path):
    run, split_files = tmp_path / "run", find_sources(task, SAMPLE, FinetuneSettings()).files
    run_cli("finetune", task, "--preset", "best", "--data", SAMPLE, "-o", run)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["test"]["accuracy"] > metrics["test"]["majority"]["score"]
    assert ("qa_short_questions" in metrics["training"]["pairs"]) == (task == "rqe")

    unlabeled = tmp_path / "new.xml"
    unlabeled.write_text(
        re.sub(r' (value|SystemRank|Reference\w+)="\w+"', "", split_files.test.path.read_text())
    )
    for split, source in (("test", unlabeled), ("dev", split_files.dev.path)):
        run_cli("predict", run, source, "-o", tmp_path / f"{split}.csv")
        assert (tmp_path / f"{split}.csv").read_text() == (run / f"{split}.csv").read_text()

    for kind, directory in (
        (AutoModel, run / "model"),
        (AutoModelForSequenceClassification, run / "model/reranker"),
    ):
        assert not kind.from_pretrained(directory, output_loading_info=True)[1]["missing_keys"]
        assert AutoTokenizer.from_pretrained(directory).tokenize("Sore toes") == ["sore", "toes"]
    written = "".join(
        (run / name).read_text() for name in ("manifest.json", "metrics.json", "model/head.json")
    )
    assert not any(pair.first in written for pair in read_pairs(task, split_files.dev))

    classifier = presets.load(TASKS[task], run / "model", FinetuneSettings())
    edge_cases = [("", ""), ("?", "((("), ("x" * 50_000, "What is " + "gout " * 30_000)]
    result = classifier.predict(
        [Pair(str(rank), "", *texts, given_rank=rank) for rank, texts in enumerate(edge_cases)]
    )
    assert result.truncated_count == 1
    assert all(0 <= row[1] <= 1 for row in result.outputs)


def test_qa_preset_beats_majority_on_real_questions(shared_data, tmp_path):
    inputs = make_fit_inputs("qa", shared_data / "mediqa", tmp_path, max_train=20, max_eval=40)
    dev = inputs.splits.dev
    rows = presets.fit(inputs)[0].predict([pair.remove_label() for pair in dev]).outputs
    correct = [pair.label == "correct" for pair in dev]
    right = sum((row[1] > 0.5) == label for row, label in zip(rows, correct, strict=True))
    assert right > max(sum(correct), len(dev) - sum(correct))


def test_real_test_questions_are_excluded_from_training(shared_data, tmp_path):
    data, medquad = shared_data / "mediqa", shared_data / "consumer_health" / "medquad_sample.tar.gz"
    inputs = make_fit_inputs("rqe", data, tmp_path, medquad=str(medquad))
    sources, excluded_count = presets.collect_training_pairs(inputs)
    tested = [text for pair in inputs.splits.test for text in (pair.first, pair.second)]
    tested += [pair.first for pair in read_pairs("qa", find_answer_files(data).test)]
    trained = [text for pairs in sources.values() for pair in pairs for text in (pair.first, pair.second)]
    assert (
        len({tuple(split_words(text)) for text in tested} & {tuple(split_words(text)) for text in trained})
        == 0
    )
    assert excluded_count > 0
    assert min(map(len, sources.values())) > 200


def test_qa_question_in_rqe_test_gives_no_hard_pairs(tmp_path):
    inputs = make_fit_inputs("rqe", SAMPLE, tmp_path)
    question = presets.collect_training_pairs(inputs)[0]["qa_short_questions"][0].first
    splits = msgspec.structs.replace(inputs.splits, test=[Pair("1", "", question.upper(), "Other?")])
    sources, _ = presets.collect_training_pairs(inputs._replace(splits=splits))
    assert question not in {pair.first for pairs in sources.values() for pair in pairs}


def test_qa_files_are_found_beside_rqe_or_reported_missing(tmp_path, capsys):
    assert find_answer_files(SAMPLE / "MEDIQA_Task2_RQE").dev.name == find_answer_files(SAMPLE).dev.name
    alone = shutil.copytree(SAMPLE / "MEDIQA_Task2_RQE", tmp_path / "rqe")
    assert set(presets.collect_training_pairs(make_fit_inputs("rqe", alone, tmp_path))[0]) == {"train", "dev"}
    assert "MEDIQA_Task3_QA" in capsys.readouterr().err


def test_encoder_cache_is_reused_and_corrupt_file_is_recomputed(tmp_path):
    def encode():
        return FrozenEncoders(DEFAULT_ENCODER, DEFAULT_RERANKER, tmp_path).embed_texts(
            ["gout", "a sore toe"]
        )["gout"]

    first = encode()
    (cached,) = tmp_path.rglob("*.npy")
    written = cached.stat().st_mtime_ns
    assert (encode() == first).all()
    assert cached.stat().st_mtime_ns == written
    cached.write_bytes(cached.read_bytes()[:200])
    assert (encode() == first).all()


def test_invalid_reranker_is_rejected(tiny_bert, tmp_path):
    with pytest.raises(VocabkitError, match="reranker"):
        finetune("qa", SAMPLE, tmp_path / "run", FinetuneSettings(reranker=tiny_bert), preset="best")


def test_balancing_weights_equalize_labels_of_related_pairs():
    weights = presets.compute_balancing_weights([0.8] * 1000, [True] * 900 + [False] * 100)
    assert sum(weights[:900]) == pytest.approx(sum(weights[900:]), rel=0.02)


def test_coverage_matches_misspelling_but_not_other_word():
    assert compute_coverage(["fibromyalgia"], ["fibromalgia", "help"], len).ratio > 0.9
    assert compute_coverage(["lung", "cancer"], ["skin", "cancer"], len).ratio == 0.6


def test_rarity_uses_token_ids_only_in_bert_vocabulary(toy_model):
    other, reranker = (
        toy_model("roberta", max_position_embeddings=200),
        toy_model("roberta", "reranker", max_position_embeddings=200),
    )
    assert FrozenEncoders(other, DEFAULT_RERANKER).rarity_by == "reranker"
    encoders = FrozenEncoders(other, reranker)
    assert encoders.rarity_by == "length"
    assert encoders.get_rarity("the") < encoders.get_rarity("nephritis")
