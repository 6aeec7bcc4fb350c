"""Morpheme F1, tokens per word and the change to ordinary text, for each setting of `inject`.

python benchmarks/inject_quality.py SEEN UNSEEN OUTPUT_DIRECTORY

SEEN and UNSEEN are the corpora of those names that `vocab_quality.py` makes. The vocabularies are
written into OUTPUT_DIRECTORY, and those that are there already are measured as they are.
"""

import gzip
import sys
from collections import Counter
from pathlib import Path

from common import BASE_BERT, DATA

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.vocab import InjectSettings, inject, load_vocabulary
from vocabkit.vocab.counts import count_documents, count_words
from vocabkit.vocab.measures import compute_morpheme_f1, measure_documents, read_gold

SETTINGS = {
    "994-wordpiece": InjectSettings(),
    "8000-unigram": InjectSettings(morphemes=8000, segmenter="unigram"),
    "4000+4000-unigram": InjectSettings(morphemes=4000, terms=4000, segmenter="unigram"),
}


def read_gzip(path):
    with gzip.open(path, "rt", encoding="utf-8", errors="replace") as file:
        return file.read()


def count_held_out_words(unseen, output_directory, normalizer):
    plos = output_directory / "plos"
    split([DATA / "pmc" / "plos_starter.tar.gz"], plos, SplitSettings(splitter="fast"), workers=1)
    counts = []
    for source in (unseen, plos):
        with open_corpus(source) as corpus:
            counts.append(count_words(corpus, normalizer, part="all", workers=1))
    lines = read_gzip(DATA / "sentences" / "genia_dev.conll.gz").splitlines()
    return [*counts, count_documents([[line.split("\t")[1] for line in lines if "\t" in line]], normalizer)]


def main(seen, unseen, output_directory):
    stock, gold = load_vocabulary(BASE_BERT), read_gold(DATA / "morphology" / "bio_dev.tsv")
    texts = count_held_out_words(unseen, output_directory, stock.normalizer)
    ordinary = Counter(word for path in (DATA / "general").glob("*.gz") for word in read_gzip(path).split())
    stock_tokens = stock.cut(ordinary)

    def print_row(name, vocabulary):
        tokenizations = zip(ordinary.values(), stock_tokens, vocabulary.cut(ordinary), strict=True)
        changed = sum(count for count, before, after in tokenizations if before != after) / ordinary.total()
        lengths = " | ".join(
            f"{measure_documents(vocabulary, counts).tokens_per_word:.3f}" for counts in texts
        )
        print(
            f"| {name} | {compute_morpheme_f1(vocabulary, gold):.2f} | {lengths} | {changed:.2%} |",
            flush=True,
        )

    print("| Vocabulary | F1 | Unseen | PLOS | GENIA | Ordinary words changed |")
    print_row("stock", stock)
    print_row("SciBERT", load_vocabulary(DATA / "vocabs" / "scibert_scivocab_uncased.vocab.txt"))
    runs = [(name, settings, seen) for name, settings in SETTINGS.items()]
    for name, settings, corpus in [("default", InjectSettings(), None), *runs]:
        if not (output_directory / name).exists():
            inject(BASE_BERT, output_directory / name, settings, corpus=corpus)
        print_row(name, load_vocabulary(output_directory / name))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
