"""Each task and method on real data with BERT-tiny, capped to stay quick."""

import json

import pytest
from transformers import AutoModel, AutoModelForTokenClassification

from vocabkit.finetune import FinetuneSettings, compare, finetune, predict, score
from vocabkit.finetune.metrics.cases import read_cases

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("task", "unlabeled", "truth"),
    [
        ("rqe", "MEDIQA_Task2_RQE/MEDIQA2019-Task2-RQE-TestSet.xml", "RQE_testSet_ground_truth_round_2.txt"),
        ("qa", "MEDIQA_Task3_QA/MEDIQA2019-Task3-QA-TestSet.xml", "QA_testSet_ground_truth_round_2.txt"),
    ],
)
def test_mediqa_cli_run_matches_score_and_predict(
    run_cli, tiny_bert, mediqa, tmp_path, task, unlabeled, truth
):
    changes = ["epochs=1", "max_train=80", "max_words=24", "abbreviations=builtin"]
    run, options = tmp_path / "run", [f"--set={change}" for change in changes]
    printed = run_cli("finetune", task, "--model", tiny_bert, "--data", mediqa, "-o", run, *options, "--json")
    result = json.loads(printed.stdout)
    assert result == json.loads((run / "metrics.json").read_text())
    assert 0.5 < result["test"]["cut_share"] <= 1
    assert result["test"]["overflow_share"] == 0
    official = score(task, run / "test.csv", mediqa / "Eval_Scripts/data" / truth)
    assert (official.missing, official.unknown) == ((), ())
    for name in official.intervals:
        assert result["test"][name] == pytest.approx(getattr(official, name))
    run_cli("predict", run, mediqa / unlabeled, "-o", tmp_path / "predicted.csv")
    assert (tmp_path / "predicted.csv").read_bytes() == (run / "test.csv").read_bytes()


def test_nam2019_recipe_trains_chain_into_healthver(run_cli, tiny_bert, shared_data, tmp_path):
    nli = shared_data / "nli"
    chain = f"chain={nli}/snli/snli_1.0_sample1024.jsonl.gz,{nli}/multinli/taxinli10k.tsv.gz"
    changes = [chain, "epochs=1", "max_train=80", "chain_max_train=32", "max_eval=30", "max_words=24"]
    options = ["--settings", "nam2019", *(f"--set={change}" for change in changes), "--json"]
    printed = run_cli(
        "finetune", "nli", "--model", tiny_bert, "--data", nli / "healthver", "-o", tmp_path / "run", *options
    )
    training = json.loads(printed.stdout)["training"]
    assert [link["data"] for link in training["chain"]] == [
        "snli_1.0_sample1024.jsonl.gz",
        "taxinli10k.tsv.gz",
    ]
    assert len(training["dev_losses"]) == 5
    assert "training on part of healthver_dev.csv" in printed.stderr
    assert json.loads((tmp_path / "run/manifest.json").read_text())["settings"]["learning_rate"] == 2e-5


def test_compaggr_learns_snli_and_listwise_decoding_improves_it(tiny_bert, shared_data, tmp_path):
    settings = FinetuneSettings(architecture="compaggr", epochs=2, max_eval=600, listwise=True)
    dev = finetune("nli", shared_data / "nli/snli", tmp_path / "run", settings, model=tiny_bert).dev
    assert dev.listwise_accuracy > dev.pointwise_accuracy > dev.majority.score + 0.05
    assert not AutoModel.from_pretrained(tmp_path / "run/model", output_loading_info=True)[1]["missing_keys"]
    predict(tmp_path / "run", shared_data / "nli/wiki_nli/base_wiki_test.jsonl.gz", tmp_path / "wiki.csv")
    assert (
        score("nli", tmp_path / "wiki.csv", shared_data / "nli/wiki_nli/base_wiki_test.jsonl.gz").missing
        == ()
    )


def test_ner_finds_diseases(tiny_bert, shared_data, tmp_path):
    settings = FinetuneSettings(epochs=1, max_train=1200, max_eval=150, learning_rate=1e-3, batch_size=8)
    result = finetune("ner", shared_data / "ner/NCBI-disease", tmp_path / "run", settings, model=tiny_bert)
    assert result.dev.f1 > 0.25
    cases = read_cases(tmp_path / "run", "dev")
    assert sum(case.numerator for case in cases) / sum(case.denominator for case in cases) == result.dev.f1
    assert compare(tmp_path / "run", tmp_path / "run").first.score == result.test.f1
    model = AutoModelForTokenClassification.from_pretrained(tmp_path / "run/model")
    assert model.config.id2label == {0: "O", 1: "B-Disease", 2: "I-Disease"}
    (tmp_path / "new.txt").write_text("Women\nwith\nbreast\ncancer\n.\n")
    predict(tmp_path / "run", tmp_path / "new.txt", tmp_path / "tags.csv")
    assert (tmp_path / "tags.csv").read_text() == "1,1,O\n1,2,O\n1,3,B-Disease\n1,4,I-Disease\n1,5,O\n"
