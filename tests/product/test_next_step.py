"""Runs the commands that other commands suggest, at paths that need shell quoting."""

import json
import shlex
from pathlib import Path

import pytest

from vocabkit.cli.common import Placeholder, suggest_output
from vocabkit.resources import RESOURCES

SAMPLE = RESOURCES / "sample"
TERMS = SAMPLE / "invented_lay_terms"
QUICK_ARGUMENTS = {
    "adapt": "--set effort=0.005 --set terms=20 --set examples=1",
    "pretrain": "--steps 4 --set batch_size=2 --set validation_tokens=256",
    "finetune": "--set epochs=1 --set min_steps=60 --set learning_rate=0.005",
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_and_parse(run_cli):
    """Run a command with `placeholders` replaced, and return the arguments of the suggested command."""

    def run(*arguments, **placeholders):
        assert set(placeholders) == set(arguments) & set(Placeholder.__members__)
        arguments = [placeholders.get(argument, argument) for argument in arguments]
        stdout = run_cli(*arguments, *QUICK_ARGUMENTS.get(arguments[0], "").split()).stdout
        if "-o" not in arguments:
            return None
        output, *next_step = stdout.rpartition("\nOutput: ")[2].splitlines()
        assert output == arguments[arguments.index("-o") + 1] and Path(output).exists()
        if not next_step:
            return None
        program, *command = shlex.split(next_step[-1])
        assert program == "vocabkit"
        return command

    return run


def test_suggested_output_does_not_exist():
    Path("terms-index").mkdir()
    assert suggest_output("terms.tsv", "index") == ["-o", Path("terms-index-2")]


def test_json_has_no_next_step(run_cli):
    assert json.loads(run_cli("glossary", TERMS / "concepts.tsv", "-o", "terms.tsv", "--json").stdout)[
        "counts"
    ]


@pytest.mark.slow
def test_from_articles_to_predictions(run_and_parse, toy_model):
    rows = [f"The patient had {word} on day {day}.,{word}" for day in range(20) for word in ("pain", "fever")]
    Path("notes.csv").write_text("\n".join(["text,label", *rows]))
    command = run_and_parse("split", SAMPLE / "articles", "-o", "-Ann's $corpus", "--splitter", "fast")
    command = run_and_parse(*command, MODEL=toy_model(max_position_embeddings=512))
    assert command[0] == "pretrain"
    command = run_and_parse(*command)
    command = run_and_parse(*command, DATA="notes.csv")
    assert run_and_parse(*command, INPUT="notes.csv") is None


@pytest.mark.slow
def test_from_injection_to_evaluation(run_and_parse, toy_model):
    model = toy_model("bert", "sentence_vector")
    command = run_and_parse("inject", model / "tokenizer.json", "-o", "from file", "--morphemes", 5)
    assert command[:2] == ["adapt", "MODEL"]
    command = run_and_parse(*run_and_parse("inject", model, "-o", "from model", "--morphemes", 5))
    assert command[:3] == ["evaluate", str(model), "from model-adapted"]
    run_and_parse(*command, DATA=TERMS)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wordpiece", "bpe", "unigram"])
def test_from_new_vocabulary_to_pretraining(run_and_parse, form):
    options = ("-o", "new vocabulary", "--size", 600, "--form", form, "--workers", 1)
    assert run_and_parse(*run_and_parse("build-vocab", SAMPLE / "articles", *options))[0] == "finetune"


@pytest.mark.slow
def test_from_glossary_and_entities_to_links(run_and_parse, toy_model):
    Path("my notes.csv").write_text("id,text\nn1,Nephrolithiasis recurred in fourteen patients.\n")
    command = run_and_parse("glossary", TERMS / "concepts.tsv", "-o", "my terms.tsv")
    command = run_and_parse(*command, MODEL=toy_model("bert", "sentence_vector"))
    assert run_and_parse(*command, INPUT=TERMS / "queries.tsv") is None
    command = run_and_parse(
        "finetune", "ner", "--model", toy_model(), "--data", SAMPLE / "ner", "-o", "tagger"
    )
    command = run_and_parse(*command, INPUT="my notes.csv")
    assert run_and_parse(*command, INDEX="my terms-index") is None
