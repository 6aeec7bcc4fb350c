"""The presets' scores over three seeds, and the CPU time of one run.

    python benchmarks/presets_scores.py rqe [--medquad] [--test]

Test is scored only when asked for, so that a preset can be worked on without a look at it.
The seeds share the encoders' results, so only the first one's time is that of a whole run.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import torch
from common import DATA

from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.prediction import FitInputs, evaluate_split
from vocabkit.finetune.presets import best as presets
from vocabkit.finetune.presets.features import RELATED_COSINE
from vocabkit.finetune.sources import find_sources

SEEDS = (42, 43, 44)
MEDIQA, MEDQUAD = DATA / "mediqa", DATA / "consumer_health" / "medquad_sample.tar.gz"


def score_hard_pairs(inputs, classifier):
    """On RQE's close pairs, cross-validated, and weighted so that the cosine alone scores about a half."""
    sources, _ = presets.collect_training_pairs(inputs)
    rows = [
        row
        for name in ("dev", "qa_messages")
        for row in presets.iter_training_rows(inputs.sources.task, name, sources[name], classifier.encoders)
        if row.features["cosine"] >= RELATED_COSINE
    ]
    questions, features, correct, weights, _ = zip(*rows, strict=True)
    cosines = np.array([row["cosine"] for row in features])
    choices = {
        "preset": np.array(classifier.head.predict_probabilities(questions, features)) > 0.5,
        "cosine above its median": cosines > np.median(cosines),
    }
    scores = (
        f"{name} {np.average(chosen == correct, weights=weights):.3f}" for name, chosen in choices.items()
    )
    return f"{len(rows)} hard pairs: {', '.join(scores)}"


def format_scores(scores):
    measures = (
        f"{name} {getattr(scores, name):.4f} ({low:.3f} to {high:.3f})"
        for name, (low, high) in scores.intervals.items()
    )
    return f"{', '.join(measures)}; majority {scores.majority.score:.4f}"


def run_benchmark(task, medquad, names, directory):
    accuracies = {name: [] for name in names}
    for seed in SEEDS:
        started = time.process_time()
        settings = FinetuneSettings(seed=seed, medquad=str(MEDQUAD) if medquad else None)
        sources = find_sources(task, MEDIQA, settings)
        splits = sources.read_splits()
        splits_without_test_labels = msgspec.structs.replace(
            splits, test=[pair.remove_label() for pair in splits.test]
        )
        inputs = FitInputs(sources, splits_without_test_labels, directory, directory)
        classifier, metrics = presets.fit(inputs)
        for name in names:
            scores = evaluate_split(
                sources.task, classifier, None, getattr(splits, name), directory / f"{name}.csv", settings
            )
            accuracies[name].append(scores.accuracy)
            print(f"seed {seed} {name}: {format_scores(scores)}")
        seconds = time.process_time() - started
        print(f"seed {seed}: {seconds:.0f} CPU seconds on {torch.get_num_threads()} thread(s)")
        if task == "rqe":
            print(f"seed {seed}: {score_hard_pairs(inputs, classifier)}")
    print(metrics)
    for name, values in accuracies.items():
        print(
            f"{name} accuracy: mean {statistics.mean(values):.4f}, deviation {statistics.stdev(values):.4f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["rqe", "qa"])
    parser.add_argument("--medquad", action="store_true", help="add pairs made from MedQuAD")
    parser.add_argument("--test", action="store_true", help="score the test set too")
    parser.add_argument(
        "--cache", type=Path, help="a directory that keeps the encoders' results between calls"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        names = ("dev", "test") if arguments.test else ("dev",)
        run_benchmark(arguments.task, arguments.medquad, names, arguments.cache or Path(temporary))


if __name__ == "__main__":
    main()
