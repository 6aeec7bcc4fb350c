"""Has a release write one of everything that it stores, and packs that with its public surface.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/release/freeze.py NAME

Run it once for each release, on Linux; never again for an old one. The text is the invented sample, and each
model is a toy with random weights. The only edit is that the working directory's path is cut from JSON files.
"""

import csv
import fnmatch
import json
import os
import random
import re
import shlex
import shutil
import socket
import sys
import tarfile
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from surface import filter_documented, get_surface
from transformers import BertConfig, BertForPreTraining, BertForSequenceClassification

import vocabkit
from vocabkit.cli.main import cli
from vocabkit.resources import RESOURCES
from vocabkit.terminology import read_terminology, save_terminology

HERE = Path(__file__).resolve().parent
CHECKOUT = Path(vocabkit.__file__).resolve().parents[1]
ADAPT = "--set effort=0.002 --set checkpoint_seconds=0"
SPLIT = "split data/articles --splitter fast --workers 1"
PRETRAIN = "pretrain recipe.toml --corpus corpus --model adapted"
INDEX = "index embedder --glossary data/invented_lay_terms/concepts.tsv"
TUNE = "--model toy --set epochs=2 --set learning_rate=0.01 --set checkpoint_seconds=0"

FINISHED = {
    "corpus": SPLIT,
    "built": "build-vocab corpus --size 400",
    "converted": "convert pieces.vocab",
    "injected": "inject toy --affixes affixes.txt --corpus corpus --terms 10",
    "unigram": "inject toy --affixes affixes.txt --corpus corpus --segmenter unigram",
    "adapted": "adapt toy --vocab injected --init subpiece",
    "distilled": "adapt toy --vocab injected --corpus corpus --set examples=2 --set checkpoint_seconds=0",
    "glossed": f"adapt embedder --glossary glossary.tsv {ADAPT}",
    "pretrained": PRETRAIN,
    "built-in": "pretrain continued-tiny --corpus corpus --model toy --steps 2 --set batch_size=2",
    "classify": f"finetune classify --data notes.csv {TUNE} --set min_steps=0 --set test=long_notes.csv",
    "multilabel": f"finetune multilabel --data notes.csv {TUNE} --set min_steps=0 --set test=long_notes.csv",
    "rqe": f"finetune rqe --data data/mediqa {TUNE} --set abbreviations=abbreviations.tsv",
    "ner": f"finetune ner --data data/ner {TUNE}",
    "nli": f"finetune nli --data data/mednli {TUNE} --set chain=rqe:data/mediqa",
    "preset": "finetune qa --data data/mediqa --preset best --model toy --set reranker=reranker",
    "study": "study study.toml",
    "patients": "split reports.csv --splitter scispacy --workers 1",
    "context": f"adapt toy --corpus corpus --set terms=20 {ADAPT}",
    "searcher": "adapt embedder --corpus patients --search --set effort=0.01",
    "index": INDEX,
    "examples-index": f"{INDEX} --examples coded.csv",
    "terms.tsv": "glossary glossary.tsv",
}
# The same command as a finished one, killed as soon as a path of this pattern appears.
KILLED_AT = {
    "corpus": "*.chunk",
    "pretrained": "*/checkpoints/step-*2",
    "distilled": "*/training.pt",
    "glossed": "*/training.pt",
    "classify": "*/scratch/*",
    "ner": "*/scratch/*",
    "study": "*/steps/finetune-*/manifest.json",
    "index": "*/parts/*.npy",
}
FILES = {
    "affixes.txt": "nephr/o\tkidney\nhepat/o\tliver\n-itis\tinflammation\n-ectomy\tremoval\n",
    "abbreviations.tsv": "abbreviation\texpansion\nBP\tblood pressure\n",
    "glossary.tsv": "id\tname\tsynonym\n1\tnephritis\tsore kidney\n"
    "2\thepatitis\tsore liver\n3\talopecia\thair loss\n",
    "pieces.vocab": "<unk>\t0\n▁kidney\t-1\n▁liver\t-2\nitis\t-3\ns\t-4\n",
    "recipe.toml": """batch_size = 2
learning_rate = 1e-2
checkpoint_every = 2
keep_checkpoints = 1
keep_models = [2]
validation_tokens = 64
phases = [{ steps = 3, seq_len = 32 }, { steps = 1, seq_len = 48 }]
""",
    "study.toml": """corpus = "data/articles"
split.splitter = "fast"
seeds = [1, 2]
probe.words = 50
finetune = { epochs = 1, max_length = 128, max_words = 24, checkpoint_seconds = 5 }
tasks.rqe = { data = "data/mediqa", chain = ["nli:data/mednli"] }

[arms.stock]
model = "toy"

[arms.medical]
model = "toy"
build.size = 400
inject = { morphemes = 10, terms = 5 }
adapt.examples = 2
recipe = "recipe.toml"
""",
}


def run(command, killed_at=None):
    if not (child := os.fork()):
        if killed_at:
            os.replace, os.rename = (_exit_after_move(move, killed_at) for move in (os.replace, os.rename))
        try:
            cli(shlex.split(command), standalone_mode=False)
            os._exit(0)
        except Exception:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != (9 if killed_at else 0):
        sys.exit(f"{command}: ended with status {status}")


def _exit_after_move(move, pattern):
    def move_then_exit(source, target):
        move(source, target)
        if fnmatch.fnmatch(os.path.abspath(target), pattern):
            os._exit(9)

    return move_then_exit


def write_notes(name, count, sentences):
    """The label shows in a note's first and last words. A long one is past the window of 128 tokens."""
    rng, lines = random.Random(count), Path("data/general.txt").read_text().replace('"', "").split(".")
    rows = ["id,text,label"]
    for number in range(1, count + 1):
        label, text = (
            ("kidney", "liver")[number % 2],
            " ".join(". ".join(rng.sample(lines, sentences)).split()),
        )
        rows.append(f'{number},"The {label} hurts. {text}. The {label} hurts.",{label}')
    Path(name).write_text("\n".join(rows) + "\n")


def write_reports():
    """Write reports whose two sentences share three words, so that `--search` measures a gain."""
    rng = random.Random(0)
    words = sorted(set(re.findall(r"\b[a-z]{6,9}\b", Path("data/general.txt").read_text())))[:60]
    rows = ["patient_id,text"]
    for patient in range(150):
        topics = rng.sample(words, 3)
        text = "The {} of {} and {}. A {} with {} or {}.".format(*topics, *rng.sample(topics, 3))
        rows.append(f"{patient},{text}")
    Path("reports.csv").write_text("\n".join(rows) + "\n")


def write_coded_mentions():
    """Write the sample's lay terms as examples for `index`, and its concept names as input for `link`."""
    directory = Path("data/invented_lay_terms")
    for source, target in (("queries.tsv", "coded.csv"), ("concepts.tsv", "mentions.csv")):
        with (directory / source).open() as input_file, open(target, "w") as output_file:
            csv.writer(output_file).writerows(csv.reader(input_file, delimiter="\t"))


def write_inputs():
    shutil.copytree(RESOURCES / "sample", "data", ignore=shutil.ignore_patterns("README.md"))
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_reports()
    write_coded_mentions()
    write_notes("notes.csv", 60, 1)
    write_notes("long_notes.csv", 6, 20)
    shutil.copytree(CHECKOUT / "pretrain" / "recipes", "recipes/pretrain")
    shutil.copytree(CHECKOUT / "finetune" / "recipes", "recipes/finetune")
    shutil.copytree(CHECKOUT / "vocabkit" / "study" / "studies", "recipes/study")
    run("split data/general.txt --splitter fast --workers 1 -o general")
    run("build-vocab general --size 330 -o toy")
    shutil.rmtree("general")
    Path("toy/manifest.json").unlink()
    shutil.copytree("toy", "reranker")
    torch.manual_seed(0)
    size = len(Path("toy/vocab.txt").read_text().splitlines())
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    BertForPreTraining(BertConfig(vocab_size=size, **shape)).save_pretrained("toy")
    BertForSequenceClassification(BertConfig(vocab_size=size, num_labels=1, **shape)).save_pretrained(
        "reranker"
    )
    SentenceTransformer("toy").save("embedder", create_model_card=False)


def clear_metadata(entry):
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
    return entry


def main(name):
    for module in ("datasets", "torch._dynamo"):  # once, and not in every child
        import_module(module)
    socket.gethostname = lambda: "host"  # TensorBoard names its files after the machine
    pages = [page.read_text() for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"))]
    (HERE / f"{name}.txt").write_text("\n".join(filter_documented(get_surface(), pages)) + "\n")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_inputs()
        for output, command in FINISHED.items():
            run(f"{command} -o {output}")
        for output, pattern in KILLED_AT.items():
            run(f"{FINISHED[output]} -o {output}-killed", pattern)
        save_terminology(read_terminology("glossary.tsv"), "terms.msgpack")
        run("link examples-index mentions.csv -o linked.csv")
        for part in (0, 1):
            run(f"{SPLIT} --shard {part}/2 -o parts")
        Path("commands.json").write_text(json.dumps(FINISHED | {"parts": f"{SPLIT} --shard 1/2"}, indent=2))
        for file in Path().rglob("*.json*"):
            file.write_bytes(file.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))
        with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
            for entry in sorted(Path().iterdir()):
                archive.add(entry, filter=clear_metadata)


if __name__ == "__main__":
    main(sys.argv[1])
