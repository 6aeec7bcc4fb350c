"""Tokens per word of new vocabularies on unseen text, beside SciBERT's, and their overlap with BERT's.

    python benchmarks/vocab_quality.py runs/vocab-quality

The directory keeps the corpora and the vocabularies; delete it to measure a change.
"""

import argparse
import gzip
from pathlib import Path

from common import BASE_BERT, DATA

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.vocab import build_vocab, load_vocabulary, overlap
from vocabkit.vocab.counts import WordCounts, count_documents, count_words
from vocabkit.vocab.measures import compute_morpheme_f1, measure_documents, read_gold

SCIBERT = DATA / "vocabs" / "scibert_scivocab_uncased.vocab.txt"


def split_corpora(output_directory: Path) -> dict[str, Path]:
    """Split the training articles and the two unseen groups, and return the directory of each."""
    groups: dict[str, list[Path]] = {"seen": [], "plos": [], "unseen": []}
    for package in sorted((DATA / "pmc").glob("*.tar.gz")):
        group = "unseen" if "PMC002" in package.name else "plos" if "plos" in package.name else "seen"
        groups[group].append(package)
    for group, packages in groups.items():
        split(packages, output_directory / group, SplitSettings(splitter="fast"))
    return {group: output_directory / group for group in groups}


def count_test_words(directories: dict[str, Path]) -> dict[str, WordCounts]:
    """Return the word counts of each evaluation text."""
    counts = {}
    for label, group, part in (
        ("held out", "seen", "validation"),
        ("PMC002", "unseen", "all"),
        ("PLOS", "plos", "all"),
    ):
        with open_corpus(directories[group]) as corpus:
            counts[label] = count_words(corpus, Normalizer(), part=part)
    with gzip.open(DATA / "sentences" / "genia_dev.conll.gz", "rt", encoding="utf-8") as lines:
        counts["GENIA"] = count_documents(
            [[line.split("\t")[1] for line in lines if line.strip()]], Normalizer()
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    directories = split_corpora(output_directory)
    if not (output_directory / "built").exists():
        build_vocab(directories["seen"], output_directory / "built")

    counts, gold = count_test_words(directories), read_gold(DATA / "morphology" / "bio_dev.tsv")
    scibert = {
        label: measure_documents(load_vocabulary(SCIBERT), text).tokens_per_word
        for label, text in counts.items()
    }
    print(f"{'':20}", *(f"{label:>16}" for label in counts), "  morpheme F1")
    for name, source in {
        "BERT": BASE_BERT,
        "SciBERT": SCIBERT,
        "build-vocab": output_directory / "built",
    }.items():
        vocabulary = load_vocabulary(source)
        rates = {label: measure_documents(vocabulary, text).tokens_per_word for label, text in counts.items()}
        cells = (f"{rate:.4f} ({rate / scibert[label] - 1:+.2%})" for label, rate in rates.items())
        print(
            f"{name:20}", *(f"{cell:>16}" for cell in cells), f"{compute_morpheme_f1(vocabulary, gold):13.2f}"
        )

    for pair in overlap([BASE_BERT, SCIBERT, "builtin", output_directory / "built"]).pairs:
        print(
            f"{Path(pair.first).name} and {Path(pair.second).name}: {pair.shared:,} shared, "
            f"{pair.share_of_first:.1%} of the first, {pair.share_of_second:.1%} of the second"
        )


if __name__ == "__main__":
    main()
