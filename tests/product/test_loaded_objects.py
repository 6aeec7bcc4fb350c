"""`adapt`, `evaluate`, `probe`, `pretrain` and `study` with objects instead of paths."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import torch
from datasets import Dataset, DatasetDict
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

from vocabkit.embeddings import adapt, evaluate, probe
from vocabkit.errors import VocabkitError
from vocabkit.models.card import read_card_metadata
from vocabkit.pretrain import pretrain
from vocabkit.settings import to_builtins
from vocabkit.study import plan_study, study


@pytest.fixture
def modified_model(toy_model, tmp_path):
    """A model whose weights differ from those at its `name_or_path`, and a directory that has them."""
    model = AutoModelForMaskedLM.from_pretrained(toy_model())
    with torch.no_grad():
        model.get_input_embeddings().weight.mul_(-2)
    model.save_pretrained(tmp_path / "modified")
    AutoTokenizer.from_pretrained(toy_model()).save_pretrained(tmp_path / "modified")
    return model, tmp_path / "modified"


@pytest.fixture
def pairs(toy_sentences):
    return pd.DataFrame(
        {"sentence1": toy_sentences[:12], "sentence2": toy_sentences[12:24], "score": range(12)}
    )


def assert_equal_models(directory, expected_directory):
    weights, expected = (load_file(path / "model.safetensors") for path in (directory, expected_directory))
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)
    for filename in ("README.md", "manifest.json", "config.json", "tokenizer_config.json"):
        assert "-tmp-" not in (directory / filename).read_text()


def get_scores(result):
    """Return the built-in values of each dataset's result, without its name and files."""
    return [to_builtins(dataset) | {"name": "", "files": []} for dataset in result.sets]


def test_adapt_uses_the_weights_in_memory(modified_model, tmp_path):
    model, directory = modified_model
    tokenizer = AutoTokenizer.from_pretrained(directory)
    tokenizer.add_tokens(["nephrectomy"])
    tokenizer.save_pretrained(tmp_path / "vocab")
    embeddings = model.get_input_embeddings().weight.clone()
    assert adapt(model, tokenizer, tmp_path / "actual", {"init": "mean"}).new_tokens == 1
    adapt(directory, tmp_path / "vocab", tmp_path / "expected", {"init": "mean"})
    assert_equal_models(tmp_path / "actual", tmp_path / "expected")
    assert torch.equal(model.get_input_embeddings().weight, embeddings)


@pytest.mark.parametrize("family_name", ["bert", "roberta"])
@pytest.mark.parametrize("load_model", [SentenceTransformer, AutoModel.from_pretrained])
def test_adapt_preserves_the_pooling_of_a_loaded_model(family_name, load_model, toy_model, tmp_path):
    directory = toy_model(family_name, "sentence_vector")
    tokenizer = AutoTokenizer.from_pretrained(directory)
    tokenizer.add_tokens(["nephrectomy"])
    adapt(load_model(str(directory)), tokenizer, tmp_path / "actual", {"init": "mean"})
    adapt(directory, tokenizer, tmp_path / "expected", {"init": "mean"})
    actual, expected = (
        SentenceTransformer(str(tmp_path / name)).encode_query(["a nephrectomy"], convert_to_tensor=True)
        for name in ("actual", "expected")
    )
    torch.testing.assert_close(actual, expected)


def test_pretrain_uses_the_weights_in_memory(modified_model, toy_sentences, tmp_path):
    model, directory = modified_model
    recipe = {"phases": [{"steps": 4, "seq_len": 16}], "batch_size": 4, "warmup_steps": 1, "workers": 1}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    result = pretrain(recipe, toy_sentences, tmp_path / "actual", model=model)
    expected = pretrain(tmp_path / "recipe.json", toy_sentences, tmp_path / "expected", model=directory)
    assert_equal_models(result.final, expected.final)


def test_model_card_names_the_hub_model_that_was_loaded(tiny_bert, tmp_path):
    model = AutoModelForMaskedLM.from_pretrained(tiny_bert)
    tokenizer = AutoTokenizer.from_pretrained(tiny_bert)
    tokenizer.add_tokens(["nephrectomy"])
    adapt(model, tokenizer, tmp_path / "adapted", {"init": "mean"})
    assert read_card_metadata(tmp_path / "adapted")["base_model"] == tiny_bert


def test_probe_uses_the_weights_in_memory(modified_model, toy_model, toy_sentences):
    model, directory = modified_model
    result = probe([toy_model(), directory, model], toy_sentences, {"words": 100})
    original, expected, actual = (to_builtins(report) for report in result.models)
    assert actual["model"] == f"{toy_model().name} (in memory)"
    assert actual | {"model": ""} == expected | {"model": ""}
    assert actual["bits_per_character"] != original["bits_per_character"]


def test_evaluate_reads_tables_in_memory_like_files(modified_model, pairs, tmp_path):
    model, directory = modified_model
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    dataset = Dataset.from_pandas(pairs)
    rows = list(pairs.itertuples(index=False, name=None))
    data = [pairs, dataset, DatasetDict(test=dataset), pairs.to_dict("list"), pairs.to_dict("records"), rows]
    expected = get_scores(evaluate(directory, tmp_path / "pairs.csv"))
    assert get_scores(evaluate(directory, data)) == expected * len(data)
    assert get_scores(evaluate(directory, pairs.to_dict("records"))) == expected

    result = evaluate([directory, model, SentenceTransformer(str(directory))], pairs, {"max_length": 32})
    assert len({score.metrics[result.sets[0].measure] for score in result.sets[0].scores}) == 1
    assert "-tmp-" not in str(to_builtins(result))


def test_evaluate_reads_a_dict_of_tables_like_a_directory(toy_model, toy_sentences, tmp_path):
    ids, texts, queries = list("abcdef"), toy_sentences[:6], toy_sentences[6:12]
    matching = {"queries": {"mention": queries, "ids": ids}, "concepts": {"id": ids, "name": texts}}
    retrieval = {
        "corpus": {"_id": ids, "text": texts},
        "queries": {"_id": ids, "text": queries},
        "qrels": {"query-id": ids, "corpus-id": ids, "score": [1] * 6},
    }
    for name, tables in {"matching": matching, "retrieval": retrieval}.items():
        (tmp_path / name).mkdir()
        for stem, columns in tables.items():
            pd.DataFrame(columns).to_csv(tmp_path / name / f"{stem}.tsv", sep="\t", index=False)
    result = evaluate(toy_model(), [matching, retrieval])
    assert get_scores(result) == get_scores(evaluate(toy_model(), tmp_path))
    assert result.sets[0].files == ("data-1/queries", "data-1/concepts")


def test_invalid_data_names_the_parameter(toy_model, pairs):
    for data in (3, pairs.assign(score="high"), {"a": 1}):
        with pytest.raises(VocabkitError, match=r"^data[:,]"):
            evaluate(toy_model(), data)


def test_study_takes_a_dict_and_names_a_wrong_type(toy_model, pairs, tmp_path):
    with pytest.raises(VocabkitError, match=r"^settings: .*Study.*int"):
        plan_study(3, tmp_path / "study")
    path = tmp_path / "study.json"
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    tasks = {"similarity": {"data": str(tmp_path / "pairs.csv"), "max_length": 64, "epochs": 1}}
    settings = {"arms": {"stock": {"model": str(toy_model())}}, "tasks": tasks}
    path.write_text(json.dumps(settings))
    assert plan_study(settings, tmp_path / "study") == plan_study(path, tmp_path / "study")
    assert not study(settings, tmp_path / "study").failures
    with pytest.raises(VocabkitError, match=r"^data: .*DataFrame"):
        plan_study(settings, tmp_path / "study", data=pairs)


def test_pretrain_rejects_a_vocabulary_as_model_before_importing_torch(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\nfever\n")
    arguments = ["pretrain", "scratch", "--model", tmp_path, "--corpus", "notes.txt", "-o", tmp_path / "run"]
    command = [sys.executable, "-X", "importtime", "-m", "vocabkit", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode != 0
    assert f"adapt MODEL --vocab {tmp_path}" in process.stderr
    assert " torch\n" not in process.stderr
