"""Time to quality: each fast recipe against the published one, in held-out bits per character.

    python benchmarks/pretrain_quality.py runs/pmc -o runs/quality [PART...]

The parts are `continued`, `scratch`, `continued-changes`, `scratch-changes` and `ner`; all by default. Each
prints a table. The same command resumes after Ctrl-C or `--seconds`, and repeats nothing that is done.
Times are those of `pretrain` itself, with loading, validation and checkpoints, but without imports and
tokenizing, which are the same for both.
"""

import argparse
import json
import os
import signal
import threading
import time
from pathlib import Path
from statistics import fmean, stdev
from unittest.mock import patch

from common import DATA, TINY_BERT

from vocabkit.embeddings import ProbeSettings, probe
from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.pretrain import load_recipe, pretrain
from vocabkit.pretrain.export import ModelExporter
from vocabkit.settings import apply_overrides

PUBLISHED_STEPS = {"continued": 1200, "scratch": 3000}
KINDS = tuple(PUBLISHED_STEPS)
POINTS = 5  # on each curve
TRIAL_WORDS = 3000  # probed in each ablation
# The laptop study's, which were chosen on dev with stock BERT-tiny.
NER = {"epochs": 1, "max_train": 3000, "batch_size": 8, "learning_rate": 5e-4, "dropout": 0.0}


def set_in_all_phases(**values):
    return {f"phases.{number}.{key}": value for number in range(3) for key, value in values.items()}


# Ablations: each removes one option from the fast recipe, or adds one.
ABLATIONS = {
    "as it is": {},
    "AdamW for Muon": {"optimizer": "adamw"},
    "the full softmax": {"sampled_softmax": None},
    "15% masked throughout": set_in_all_phases(mask_rate=None),
    "dropout 0.1": {"dropout": 0.1},
    "length 128 and batch 32 throughout": set_in_all_phases(seq_len=128, batch_size=32),
    "linear decay": {"decay_share": 1.0},
    "whole-word masking": {"whole_word_masking": True},
}
RECIPE_ABLATIONS = {
    "continued": {"next-sentence prediction": {"next_sentence": True}},
    "scratch": {"BERT for ModernBERT": {"family": "bert"}, "no frequency bias": {"frequency_bias": False}},
}


class Run:
    """One pretraining run, and a JSON file that caches its measurements."""

    def __init__(self, options, name, recipe, steps, changes=None):
        self.options, self.name, self.steps = options, name, steps
        self.directory, self.file = options.output / name, options.output / f"{name}.json"
        self.start = {"vocab" if recipe.startswith("scratch") else "model": TINY_BERT}
        self.recipe = apply_overrides(load_recipe(recipe), {"token_cache": str(options.output / "tokens")})
        exports = [self.recipe.steps * point // POINTS for point in range(1, POINTS + 1)]
        self.recipe = apply_overrides(self.recipe, {"keep_models": exports} if changes is None else changes)
        self.record = (
            json.loads(self.file.read_text()) if self.file.exists() else {"spent": [0, 0], "clocks": {}}
        )

    def train(self):
        if (self.directory / "manifest.json").exists():
            return self
        before, start_times, write = self.record["spent"], read_clocks(), ModelExporter.export_model

        def get_elapsed_seconds():
            return [
                earlier + now - then
                for earlier, now, then in zip(before, read_clocks(), start_times, strict=True)
            ]

        def export_and_record_time(exporter, directory, step):
            self.record["clocks"][str(step)] = get_elapsed_seconds()
            write(exporter, directory, step)

        try:
            with patch.object(ModelExporter, "export_model", export_and_record_time):
                pretrain(self.recipe, self.options.corpus, self.directory, steps=self.steps, **self.start)
        finally:
            self.record["spent"] = get_elapsed_seconds()
            self.file.write_text(json.dumps(self.record))
        return self

    def measure_once(self, key, measure):
        if key not in self.record:
            self.record[key] = measure()
            self.file.write_text(json.dumps(self.record))
        return self.record[key]

    def compute_bits(self, models, words):
        results = probe(models, self.options.corpus, ProbeSettings(words=words, part="validation")).models
        return [result.bits_per_character.value for result in results]

    def compute_curve(self):
        """Return the step, CPU seconds, wall seconds and bits per character of each exported checkpoint."""
        exports = sorted((self.directory / "kept").iterdir())
        bits = self.measure_once("curve", lambda: self.compute_bits(exports, ProbeSettings().words))
        steps = [int(directory.name.removeprefix("step-")) for directory in exports]
        return [(step, *self.record["clocks"][str(step)], b) for step, b in zip(steps, bits, strict=True)]

    def score_ner(self, seed):
        def compute_dev_f1():
            data = DATA / "ner" / "NCBI-disease"  # the files are named, so that the test set stays unread
            settings = FinetuneSettings(seed=seed, dev=str(data / "dev.txt.gz"), **NER)
            directory = self.options.output / f"{self.name}-ner-{seed}"
            return finetune(
                "ner", data / "train.txt.gz", directory, settings, model=self.directory / "final"
            ).dev.f1

        return 100 * self.measure_once(f"ner {seed}", compute_dev_f1)


def read_clocks():
    return time.process_time(), time.perf_counter()


def create_run_pair(options, kind):
    published, fast = f"{kind}-tiny", f"{kind}-fast-tiny"
    scaled = {published: PUBLISHED_STEPS[kind], fast: load_recipe(fast).steps}
    suffix = "" if options.scale == 1 else f"-at-{options.scale:g}"
    return [Run(options, name + suffix, name, round(steps * options.scale)) for name, steps in scaled.items()]


def print_curves(options, kind):
    published, fast = runs = [run.train() for run in create_run_pair(options, kind)]
    rows = [
        (run.name, f"{step:,}", f"{cpu:,.0f}", f"{wall:,.0f}", f"{bits:.3f}")
        for run in runs
        for step, cpu, wall, bits in run.compute_curve()
    ]
    print_table(("Recipe", "Step", "CPU seconds", "Wall clock", "Bits/char"), rows)
    _, cpu, wall, goal = published.compute_curve()[-1]
    if reached := next((point for point in fast.compute_curve() if point[3] <= goal), None):
        ratios = f"{reached[1] / cpu:.2f} of the CPU time and {reached[2] / wall:.2f} of the wall clock"
        print(f"{fast.name} is below {goal:.3f} after {ratios}\n")
    else:
        print(f"{fast.name} does not reach {goal:.3f}\n")


def print_ablations(options, kind):
    rows, rate = [], load_recipe(f"{kind}-fast-tiny").learning_rate
    rates = {"half the rate": {"learning_rate": rate / 2}, "twice the rate": {"learning_rate": rate * 2}}
    for label, changes in (ABLATIONS | RECIPE_ABLATIONS[kind] | rates).items():
        if options.only and not any(word in label for word in options.only):
            continue
        name = f"{kind}-{options.trial_steps}-{label.replace(' ', '-')}"
        run = Run(options, name, f"{kind}-fast-tiny", options.trial_steps, changes | {"validation_tokens": 0})
        (bits,) = run.train().measure_once(
            "bits", lambda run=run: run.compute_bits([run.directory / "final"], TRIAL_WORDS)
        )
        rows.append((label, *(f"{seconds:.0f}" for seconds in run.record["spent"]), f"{bits:.3f}"))
    print_table(
        (f"{options.trial_steps} steps of {kind}-fast-tiny", "CPU seconds", "Wall clock", "Bits/char"), rows
    )


def print_ner_scores(options):
    runs = [
        run
        for kind in KINDS
        for run in create_run_pair(options, kind)
        if (run.directory / "manifest.json").exists()
    ]
    scores = {run.name: [run.score_ner(seed) for seed in range(1, options.seeds + 1)] for run in runs}
    rows = [(name, f"{fmean(f1):.1f}", f"{stdev(f1):.1f}") for name, f1 in scores.items()]
    print_table(("Recipe", f"NER F1 on dev, mean of {options.seeds} seeds", "Standard deviation"), rows)


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path, help="a directory from `vocabkit split`")
    parser.add_argument("parts", nargs="*", default=[*KINDS, *(f"{k}-changes" for k in KINDS), "ner"])
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--scale", type=float, default=1, help="of the steps of both recipes in a pair")
    parser.add_argument("--trial-steps", type=int, default=400, help="for each row of a table of changes")
    parser.add_argument("--only", action="append", help="the changes whose names hold this word")
    parser.add_argument("--seeds", type=int, choices=range(2, 21), metavar="N", default=5, help="for NER")
    parser.add_argument("--seconds", type=float, help="save and exit after this long")
    options = parser.parse_intermixed_args()
    if options.seconds:
        timer = threading.Timer(options.seconds, os.kill, (os.getpid(), signal.SIGTERM))
        timer.daemon = True
        timer.start()
    Run(options, "tokenize", "continued-tiny", 2, {"batch_size": 1, "validation_tokens": 0}).train()
    for part in options.parts:
        kind, _, changes = part.partition("-")
        if part == "ner":
            print_ner_scores(options)
        else:
            (print_ablations if changes else print_curves)(options, kind)


if __name__ == "__main__":
    main()
