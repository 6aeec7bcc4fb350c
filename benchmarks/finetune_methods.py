"""Each method on real data with BERT-tiny, as rows of a Markdown table.

SNLI and HealthVer stand in for MedNLI, which is credentialed. Running it again continues it.
"""

import argparse
from pathlib import Path

from common import DATA, ROOT, TINY_BERT

from vocabkit.finetune import FinetuneSettings, Scores, compare, finetune

SNLI = str(DATA / "nli/snli/snli_1.0_dev.jsonl.gz")
MULTINLI = str(DATA / "nli/multinli/taxinli10k.tsv.gz")

# BERT-tiny needs a higher rate than the default, which is BERT-base's.
TINY = {"learning_rate": 3e-4, "batch_size": 32}
# SNLI's training file is not in the data, so its dev file is trained on, less a tenth that serves as dev.
ON_SNLI = {"train": SNLI, "max_train": 3000, "max_eval": 3000, "epochs": 2}
CHAIN_SETTINGS = {"chain_epochs": 1, "chain_max_train": 6000}
ON_HEALTHVER = {"epochs": 2, "max_words": 60, "dev_share": 0.15}

RUNS = {
    "snli": ("nli", "nli/snli", TINY | ON_SNLI),
    "snli-chain": ("nli", "nli/snli", TINY | ON_SNLI | CHAIN_SETTINGS | {"chain": (MULTINLI,)}),
    "snli-compaggr": ("nli", "nli/snli", ON_SNLI | {"architecture": "compaggr", "batch_size": 32}),
    "healthver": ("nli", "nli/healthver", TINY | ON_HEALTHVER),
    "healthver-chain": (
        "nli",
        "nli/healthver",
        TINY | ON_HEALTHVER | CHAIN_SETTINGS | {"chain": (SNLI, MULTINLI)},
    ),
    "qa": ("qa", "mediqa", {}),
    "rqe": ("rqe", "mediqa", {}),
}


def format_score(scores: Scores | None, name: str) -> str:
    if scores is None or name not in scores.intervals:
        return ""
    low, high = scores.intervals[name]
    return f"{getattr(scores, name):.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), help=f"any of {', '.join(RUNS)}")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "runs" / "finetune-methods")
    options = parser.parse_args()
    print("| Run | Dev | Test | Test, list-wise | Test MRR | Majority | Truncated |\n" + "| --- " * 7 + "|")
    for name in options.names:
        task, data, settings = RUNS[name]
        result = finetune(
            task, DATA / data, options.output / name, FinetuneSettings(**settings), model=TINY_BERT
        )
        measure, test = "accuracy", result.test
        cells = [
            format_score(result.dev, measure),
            *(format_score(test, item) for item in (measure, "listwise_accuracy", "mrr")),
        ]
        print(
            f"| {name} | {' | '.join(cells)} | {test.majority.score:.3f} | {test.cut_share:.1%} |", flush=True
        )
    for name in options.names:
        if (base_name := name.rpartition("-")[0]) in options.names:
            paired = compare(options.output / base_name, options.output / name)
            low, high = paired.difference_interval
            print(f"{name} minus {base_name}: {paired.difference:+.3f} ({low:+.3f} to {high:+.3f})")


if __name__ == "__main__":
    main()
