"""The tasks on a user's own data, beside TF-IDF, as rows of a Markdown table.

Only train and dev are read. Every run has the default settings, but for the caps on its examples.
"""

import argparse
import tempfile
import time
from pathlib import Path

from common import DATA, TINY_BERT

from vocabkit.finetune import FinetuneSettings, finetune
from vocabkit.finetune.sources import find_sources
from vocabkit.settings import apply_overrides, parse_overrides

SETS = {
    "chemprot": ("classify", "classification/chemprot"),
    "hoc": ("multilabel", "classification/hoc"),
    "biosses": ("similarity", "similarity/biosses"),
    "ncbi": ("ner", "ner/NCBI-disease"),
}


def run_benchmark(name, model, settings, directory):
    task, relative_path = SETS[name]
    sources = find_sources(task, DATA / relative_path, settings)
    data, metric = {"train": sources.files.train[0], "dev": sources.files.dev}, sources.task.measure
    started = time.process_time()
    result = finetune(task, data, directory, settings, model=model, force=True)
    low, high = result.dev.intervals[metric]
    cells = [name, f"{result.training['examples']:,}", str(settings.seed), metric]
    cells += [f"{getattr(result.dev, metric):.3f} ({low:.3f} to {high:.3f})"]
    cells += [
        "" if result.dev.tfidf is None else f"{result.dev.tfidf:.3f}",
        f"{time.process_time() - started:.0f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--model", default=TINY_BERT)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    settings = apply_overrides(FinetuneSettings(max_train=1000, max_eval=1000), parse_overrides(options.set))
    print("| Set | Examples | Seed | Metric | Dev | TF-IDF | CPU seconds |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as directory:
        for name in options.sets:
            run_benchmark(name, options.model, settings, Path(directory, "run"))


if __name__ == "__main__":
    main()
