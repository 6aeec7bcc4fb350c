"""Compare initializations and token counts for a masked LM by BERT-tiny's dev F1, without pretraining."""

import argparse
from pathlib import Path
from statistics import fmean

from adapt_runs import run_adapt
from common import DATA, TINY_BERT

from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.sources import find_sources

SETS = ["bc5cdr", "NCBI-disease"]
SEEDS = [1, 2]


def get_arm_options(work_directory):
    same_terms = ["--vocab", work_directory / "context"]
    return {
        "stock": None,
        "context": [],
        "4000-terms": ["--set", "terms=4000"],
        "subpiece": [*same_terms, "--init", "subpiece"],
        "distill": [*same_terms, "--init", "distill"],
        "meaning": ["--init", "meaning"],
    }


def compute_dev_f1(model, name, seed, output):
    settings = FinetuneSettings(epochs=2, learning_rate=7e-4, layer_decay=0.8, dropout=0.0, seed=seed)
    files = find_sources("ner", DATA / "ner" / name, settings).files
    return finetune("ner", {"train": files.train[0], "dev": files.dev}, output, settings, model=model).dev.f1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("work_directory", type=Path)
    arguments = parser.parse_args()
    for arm, options in get_arm_options(arguments.work_directory).items():
        model = TINY_BERT if options is None else arguments.work_directory / arm
        if options is not None:
            check = run_adapt(model, TINY_BERT, "--corpus", arguments.corpus, *options)["check"]
            print(f"{arm}: {check['tokens_after'] / check['tokens_before'] - 1:+.1%} tokens")
        for name in SETS:
            scores = [
                compute_dev_f1(model, name, seed, arguments.work_directory / f"{arm}-{name}-{seed}")
                for seed in SEEDS
            ]
            print(f"{arm}: {name} F1 {100 * fmean(scores):.1f}", flush=True)


if __name__ == "__main__":
    main()
