"""A toy corpus and a toy BERT that train in a second, and a launcher for real processes."""

import json
import multiprocessing
import os
import random
import runpy
import socket
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file

from vocabkit.corpus import SplitSettings, split
from vocabkit.pretrain import load_recipe, pretrain
from vocabkit.settings import apply_overrides
from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary

TEST_DIRECTORY = Path(__file__).parent
RECIPE = TEST_DIRECTORY / "toy.toml"
PRELOADED = [
    "vocabkit.pretrain.runner",
    "vocabkit.pretrain.deepspeed_engine",
    "torch.utils.tensorboard",
    "transformers.models.bert.modeling_bert",
    "transformers.models.modernbert.modeling_modernbert",
    "deepspeed.runtime.zero.muon.muon_optimizer",  # ZeRO imports it late, and with it all of torch's compiler
    "deepspeed.module_inject.auto_ep_layer",
    "pandas",  # by pyarrow, on its first table
    "tests.pretrain.warm_up",
]
# Every option of the fast recipes, at the toy's size.
FAST = {
    "family": "modernbert",
    "optimizer": "muon",
    "sampled_softmax": 12,
    "frequency_bias": True,
    "decay_share": 0.5,
    "phases.0.mask_rate": 0.3,
    "phases.0.batch_size": 5,
}
MEDICAL = ("gastr", "nephr", "hepat", "arthr", "derm", "neur")
GENERAL = ("river", "stone", "cloud", "field", "horse", "bread")
SUFFIXES = ("itis", "osis", "algia")
TOKENS = (*SPECIAL_TOKENS, "[unused0]", "the", ".", *MEDICAL, *GENERAL, *(f"##{end}" for end in SUFFIXES))


class Toy:
    medical_stems, general_stems, fast = MEDICAL, GENERAL, FAST

    def __init__(self, directory):
        self.recipe_file, self.vocabulary, self.vocab = RECIPE, Vocabulary(TOKENS), directory / "vocab"
        self.vocab.mkdir()
        save_vocabulary(self.vocabulary, self.vocab)
        self.corpus = self.make_corpus(directory / "medical", MEDICAL)
        self.general = self.make_corpus(directory / "general", GENERAL)

    @staticmethod
    def make_corpus(directory, stems, documents=20):
        rng = random.Random(0)

        def generate_sentence():
            words = (rng.choice(stems) + rng.choice(("", *SUFFIXES)) for _ in range(rng.randint(2, 5)))
            return f"The {' '.join(words)}.\n"

        text = directory.with_suffix(".txt")
        text.write_text("\n".join("".join(generate_sentence() for _ in range(12)) for _ in range(documents)))
        settings = SplitSettings(splitter="fast", format="sentences", validation_share=0.2)
        split([text], directory, settings, workers=1)
        return directory

    def create_recipe(self, **overrides):
        return apply_overrides(load_recipe(RECIPE), overrides)

    def train(self, output, *, corpus=None, model=None, vocab=None, steps=None, **overrides):
        vocab = vocab or (None if model else self.vocab)
        recipe = self.create_recipe(**overrides)
        return pretrain(recipe, corpus or self.corpus, output, model=model, vocab=vocab, steps=steps)

    def build_arguments(self, output, *extra, **overrides):
        settings = [word for key, value in overrides.items() for word in ("--set", f"{key}={value}")]
        words = ["pretrain", RECIPE, "--corpus", self.corpus, "--vocab", self.vocab, "-o", output]
        return list(map(str, [*words, *settings, *extra]))

    @staticmethod
    def read_rows(output):
        return [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]

    def read_losses(self, output):
        """Return the training and validation losses, in order."""
        return [row.get("loss") or row["validation_loss"] for row in self.read_rows(output)]

    @staticmethod
    def list_checkpoints(output):
        return sorted(path.name for path in (output / "checkpoints").iterdir())

    def assert_same_run(self, output, reference, tolerance=0.0):
        assert [row["step"] for row in self.read_rows(output)] == [
            row["step"] for row in self.read_rows(reference)
        ]
        assert self.read_losses(output) == pytest.approx(self.read_losses(reference), abs=tolerance, rel=0)
        actual, expected = (load_file(run / "final" / "model.safetensors") for run in (output, reference))
        torch.testing.assert_close(actual, expected, atol=10 * tolerance, rtol=0)


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """These tests start several ranks and compare bit for bit, so only test_gpu.py uses a GPU."""
    monkeypatch.setenv("VOCABKIT_DEVICE", "cpu")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return Toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def reference(toy, tmp_path_factory):
    """An uninterrupted run in this process, without dropout."""
    output = tmp_path_factory.mktemp("reference") / "run"
    with patch.dict(os.environ, VOCABKIT_DEVICE="cpu"):
        toy.train(output, dropout=0)
    return output


def _find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@pytest.fixture
def free_port():
    return _find_free_port()


@pytest.fixture(scope="session")
def run_ranks(tmp_path_factory):
    """Run a command as real ranks, forked from a server that has already imported `PRELOADED`.

    Returns each rank's exit code and their combined output. `failure` is the name of an `inject_` function
    in run_rank.py and its arguments, and applies to `failing_rank`. The same processes then run
    `next_commands`. `environment` holds additional environment variables.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    directory, numbers = tmp_path_factory.mktemp("logs"), count()

    def run_command(
        arguments,
        ranks=1,
        failure=(),
        failing_rank=0,
        names=("RANK", "LOCAL_RANK", "WORLD_SIZE"),
        next_commands=(),
        environment=None,
    ):
        log, port, processes = directory / f"{next(numbers)}.log", _find_free_port(), []
        variables = {"VOCABKIT_DEVICE": os.environ.get("VOCABKIT_DEVICE", "cpu"), **(environment or {})}
        for rank in range(ranks):
            rank_variables = dict(zip(names, map(str, (rank, rank, ranks)), strict=True))
            rendezvous = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
            job = {
                "commands": [arguments, *next_commands],
                "environment": variables | (rank_variables | rendezvous if ranks > 1 else {}),
                "failure": failure if rank == failing_rank else (),
                "log_path": log,
            }
            processes.append(
                context.Process(
                    target=runpy.run_path, args=(str(TEST_DIRECTORY / "run_rank.py"), {"JOB": job})
                )
            )
            processes[-1].start()
        try:
            for process in processes:
                process.join(300)
            assert "Traceback" not in log.read_text(), log.read_text()
            return [process.exitcode for process in processes], log.read_text()
        finally:
            for process in processes:
                process.kill()

    return run_command
