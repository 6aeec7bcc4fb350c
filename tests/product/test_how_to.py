"""Runs the README's `adapt` commands and every recipe, with toy models on the invented sample."""

import csv
import json
import re
import shlex
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from documented import blocks, commands_in

from vocabkit.vocab import load_vocabulary

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "resources" / "sample"
RECIPES = (ROOT / "docs" / "recipes.md").read_text("utf-8")
STOCK = "sentence-transformers/all-MiniLM-L6-v2"

# Added to the commands, so that they take seconds. The last of a repeated option counts.
QUICK_ARGUMENTS = {
    "adapt": "--set effort=0.005",
    "finetune": "--set epochs=1 --set max_length=64 --set head_rate_factor=1",  # so it still guesses entities
    "pretrain": "--steps 4 --set batch_size=2 --set validation_tokens=256",
}


def read_rows(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def write_rows(path, header, lines, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows([header, *lines])


@pytest.fixture(scope="module")
def directory(toy_model, toy_sentences, tmp_path_factory):
    """What the pages suppose a user to have."""
    directory = tmp_path_factory.mktemp("recipes")
    (directory / "MODEL").symlink_to(toy_model("bert", "sentence_vector", max_position_embeddings=512))
    (directory / "my_terms").symlink_to(SAMPLE / "invented_lay_terms")
    (directory / "annotated").symlink_to(SAMPLE / "ner")
    (directory / "resources").symlink_to(ROOT / "resources")
    notes = [" ".join(toy_sentences[start : start + 4]) for start in range(0, 240, 4)]
    write_rows(directory / "notes.csv", ["id", "text"], enumerate(notes))
    labelled = [(text, "result" if re.search(r"\d", text) else "other") for text in toy_sentences[:60]]
    write_rows(directory / "labelled.csv", ["text", "label"], labelled)
    terms = SAMPLE / "invented_lay_terms"
    names = [(row["id"], row["name"]) for row in read_rows(terms / "concepts.tsv", delimiter="\t")[:30]]
    names += [(row["ids"], row["text"]) for row in read_rows(terms / "queries.tsv", delimiter="\t")[:30]]
    write_rows(directory / "glossary.tsv", ["id", "term"], names, delimiter="\t")
    return directory


@pytest.fixture(scope="module")
def run_commands(directory, run_cli):
    def run(commands):
        with chdir(directory):
            for _, command, *words in commands:
                words = ["MODEL" if word == STOCK else word for word in words]
                run_cli(command, *words, *QUICK_ARGUMENTS.get(command, "").split())

    return run


@pytest.fixture(scope="module")
def recipe_outputs(directory, run_commands):
    run_commands(commands_in(RECIPES))
    return directory


def test_adapted_models_are_sentence_models_with_more_tokens(recipe_outputs, toy_sentences):
    def tokens(name):
        return sum(map(len, load_vocabulary(recipe_outputs / name).encode(toy_sentences)))

    for name in ("medical", "with-glossary", "short"):
        assert (recipe_outputs / name / "2_Dense" / "model.safetensors").is_file()
        assert tokens(name) < tokens("MODEL")
    assert tokens("short") < 0.92 * tokens("MODEL")
    assert all("<table" in (recipe_outputs / page).read_text("utf-8") for page in ("fit.html", "gains.html"))


def test_predictions_cover_all_notes_with_valid_offsets(recipe_outputs):
    notes = {row["id"]: row["text"] for row in read_rows(recipe_outputs / "notes.csv")}
    predicted = read_rows(recipe_outputs / "predicted.csv")
    assert [row["id"] for row in predicted] == list(notes)
    assert {row["label"] for row in predicted} <= {"result", "other"}
    entities = read_rows(recipe_outputs / "entities.csv")
    assert entities
    for row in entities:
        assert notes[row["id"]][int(row["start"]) : int(row["end"])] == row["text"].removeprefix("'")
    assert [row["text"] for row in read_rows(recipe_outputs / "coded.csv")] == [
        row["text"] for row in entities
    ]


def test_model_card_lists_lineage(recipe_outputs):
    from huggingface_hub import ModelCard

    assert (
        len(ModelCard.load(recipe_outputs / "classifier" / "model" / "README.md").data.vocabkit_lineage) == 3
    )
    config = json.loads((recipe_outputs / "pretrained" / "final" / "config.json").read_text())
    assert config["architectures"][0] in ("BertForMaskedLM", "BertForPreTraining")


def test_python_recipe_prints_accuracy(directory, capsys):
    with chdir(directory):
        exec("\n".join(blocks(RECIPES, "python")), {})
    assert "accuracy=" in capsys.readouterr().out


def test_readme_adapt_commands_are_among_recipes():
    short = commands_in((ROOT / "README.md").read_text("utf-8").partition("## Results")[0])
    recipes = [" ".join(words).replace(" --corpus notes.csv", "") for words in commands_in(RECIPES)]
    assert len(short) == 2 and all(" ".join(words).replace(STOCK, "MODEL") in recipes for words in short)


def test_make_demo_runs_segment_and_demo_study():
    """test_install.py runs the study itself."""
    plan = subprocess.run(["make", "--dry-run", "demo"], cwd=ROOT, check=True, capture_output=True, text=True)
    commands = [
        shlex.split(line)[1:3] for line in plan.stdout.splitlines() if line.startswith(".venv/bin/vocabkit")
    ]
    assert commands == [["segment", "arthralgias"], ["study", "demo"]]
