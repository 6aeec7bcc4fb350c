"""The parts of gpu_check.sh that run a stage, on the invented sample and a model that they pretrain first."""

import csv
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import torch

from vocabkit import embeddings
from vocabkit.cli.main import cli
from vocabkit.corpus import open_corpus
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.models.device import DEVICE_VARIABLE, select_device
from vocabkit.pretrain import load_recipe, pretrain
from vocabkit.settings import apply_overrides
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.training.metrics import read_metrics
from vocabkit.vocab import BuildSettings, Vocabulary, build_vocab, load_vocabulary

SAMPLE = Path(__file__).parents[1] / "resources" / "sample"
ARTICLES = SAMPLE / "articles"
ON_GPU = select_device().type == "cuda"
BERT_TOKENS = 30_522


def require(condition, claim):
    print(f"{'ok' if condition else 'FAILED'}: {claim}", flush=True)
    if not condition:
        sys.exit(1)


@contextmanager
def require_gpu_use():
    """A stage that fell back to the CPU would pass every other check."""
    count = "allocation.all.allocated"
    before = torch.cuda.memory_stats().get(count, 0) if ON_GPU else 0
    yield
    if ON_GPU:
        require(torch.cuda.memory_stats()[count] > before + 100, "the work was done on the GPU")


def use_cpu():
    return patch.dict(os.environ, {DEVICE_VARIABLE: "cpu"})


def pretrain_small_model(directory, recipe="scratch-fast-tiny", **overrides):
    build_vocab(ARTICLES, directory / "vocab", BuildSettings(size=800))
    if not ON_GPU:
        overrides |= {f"phases.{number}.batch_size": 2 for number in range(3)}
    settings = apply_overrides(load_recipe(recipe), {"compile": False, "sampled_softmax": 256} | overrides)
    return pretrain(
        settings, ARTICLES, directory / "run", vocab=directory / "vocab", steps=200 if ON_GPU else 20
    )


def check_pretrain(directory):
    with require_gpu_use():
        result = pretrain_small_model(directory, compile=ON_GPU, frequency_bias=False)
    first = next(row["loss"] for row in read_metrics(directory / "run") if "loss" in row)
    require(
        result.loss < first,
        f"a fast recipe in {result.plan.precision}: loss {first:.2f} to {result.loss:.2f}",
    )


def check_adapt(directory):
    model = pretrain_small_model(directory).final
    for init in ("meaning", "context"):
        settings = embeddings.AdaptSettings(init=init, effort=1.0 if ON_GPU else 0.02)
        with require_gpu_use():
            embeddings.adapt(model, None, directory / init, settings, corpus=ARTICLES)
        old, new = (len(load_vocabulary(path)) for path in (model, directory / init))
        require(new > old, f"under {init}, the vocabulary grew from {old:,} to {new:,} tokens")
        with use_cpu():
            probed = embeddings.probe(
                [model, directory / init], ARTICLES, embeddings.ProbeSettings(words=300)
            )
        before, after = (report.bits_per_character.value for report in probed.models)
        require(
            after < 1.25 * before, f"on the CPU it needs {after:.2f} bits a character, against {before:.2f}"
        )


def run_cli(*words):
    cli(list(map(str, words)), standalone_mode=False)


def check_search(directory):
    from sentence_transformers import SentenceTransformer

    model, effort = pretrain_small_model(directory).final, f"effort={1 if ON_GPU else 0.02}"
    with require_gpu_use():
        run_cli("adapt", model, "--corpus", ARTICLES, "--search", "--set", effort, "-o", directory / "search")
    with open_corpus(ARTICLES) as corpus:
        documents = [document[:8] for document in corpus.documents("all")]
    stock = SentenceTransformer(str(directory / "search"), device="cpu")
    queries = stock.encode_query([document[0] for document in documents])
    best = stock.similarity(queries, stock.encode_document(list(map(" ".join, documents)))).argmax(dim=1)
    accuracy = (best == torch.arange(len(documents))).float().mean()
    require(
        accuracy > 0.5, f"in sentence-transformers on the CPU, {accuracy:.0%} of titles find their article"
    )


def check_link(directory):
    model, terms = pretrain_small_model(directory).final, SAMPLE / "invented_lay_terms"
    with (terms / "concepts.tsv").open() as file:
        concepts = list(csv.DictReader(file, delimiter="\t"))
    # Misspelled, so that an exact lookup fails.
    (directory / "mentions.csv").write_text(
        "text\n" + "".join(f'"{concept["name"]}x"\n' for concept in concepts)
    )

    def link_mentions(name):
        inputs = directory / "index", directory / "mentions.csv"
        run_cli("link", *inputs, "--min-confidence", 0, "-o", directory / name)
        with (directory / name).open() as file:
            return [row["concept_id"] for row in csv.DictReader(file)]

    with require_gpu_use():
        run_cli("index", model, "--glossary", terms / "concepts.tsv", "-o", directory / "index")
    with require_gpu_use():
        actual = link_mentions("here.csv")
    with use_cpu():
        references = {"right": [concept["id"] for concept in concepts], "the CPU's": link_mentions("cpu.csv")}
    for claim, expected in references.items():
        agreement = fmean(a == b for a, b in zip(actual, expected, strict=True))
        require(agreement > 0.8, f"{agreement:.0%} of the links are {claim}")


def check_evaluate(directory):
    model = pretrain_small_model(directory).final
    data = [SAMPLE / "invented_lay_terms", SAMPLE / "invented_similarity.tsv"]
    with require_gpu_use():
        actual = embeddings.evaluate([model], data)
    with use_cpu():
        expected = embeddings.evaluate([model], data)
    for device_set, cpu_set in zip(actual.sets, expected.sets, strict=True):
        for metric, value in device_set.scores[0].metrics.items():
            reference = cpu_set.scores[0].metrics[metric]
            require(abs(value - reference) < 0.03, f"{metric} is {value:.3f}, and {reference:.3f} on the CPU")


def check_finetune(directory):
    model = pretrain_small_model(directory).final
    for task, data in (("ner", "ner/train.txt"), ("nli", "mednli/mli_train_v1.jsonl")):
        # The sample is too small to show anything on unseen examples.
        settings = FinetuneSettings(epochs=20, learning_rate=2e-3, dev=str(SAMPLE / data))
        with require_gpu_use():
            score = finetune(task, SAMPLE / data, directory / task, settings, model=model).dev.seen.score
        require(score > 0.6, f"{task} learned its training set, and scores {score:.2f} on it")


def check_speed(directory, length):
    import pretrain_speed

    build_vocab(ARTICLES, directory / "vocab", BuildSettings(size=800))
    tokens = load_vocabulary(directory / "vocab").tokens
    padding = [f"[unused{number}]" for number in range(1000, 1000 + BERT_TOKENS - len(tokens))]
    save_vocabulary(Vocabulary((*tokens, *padding)), directory)
    case = f"gpu-{length}"
    if not ON_GPU:
        pretrain_speed.CASES[case] = pretrain_speed.Case(
            "tiny", int(length), batch_size=1, warmup_steps=1, timed_steps=2
        )
    pretrain_speed.main([case, "--corpus", str(ARTICLES), "--vocab", str(directory)])


if __name__ == "__main__":
    part, *arguments = sys.argv[1].split("-")
    with tempfile.TemporaryDirectory() as directory:
        globals()[f"check_{part}"](Path(directory), *arguments)
