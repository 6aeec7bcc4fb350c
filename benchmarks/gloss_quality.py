"""Precision and coverage of the glosses of `segment`, on words drawn at random from notes and drug names.

python benchmarks/gloss_quality.py [--half dev] [--draw N] [--unjudged]

The words are halved by a hash: the lexicon is developed on `dev` and scored on `test`. The judgements are
model-labelled, and `gloss_judgements.tsv` keeps them under hashes, so it holds none of the data. An analysis
that has changed since it was judged counts as wrong; `--unjudged` prints the lines that need a judgement.
"""

import argparse
import csv
import gzip
import hashlib
import random
import re
from collections import Counter
from math import sqrt
from pathlib import Path

from common import DATA

from vocabkit.vocab import segment

JUDGEMENTS = Path(__file__).with_name("gloss_judgements.tsv")


def hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def count_words(texts, half):
    counts = Counter(word for text in texts for word in re.findall("[a-z]+", text.lower()))
    return {
        word: counts[word] for word in sorted(counts) if int(hash_text(word)[:2], 16) % 2 == (half == "test")
    }


def sample_words(half, number):
    """Return sample `number`. Its distinct words are in no earlier sample, but running words recur."""
    csv.field_size_limit(10**8)
    with gzip.open(DATA / "clinical" / "mtsamples.csv.gz", "rt", encoding="utf-8") as file:
        notes = count_words((row["transcription"] for row in csv.DictReader(file)), half)
    with gzip.open(DATA / "terms" / "drug_names.txt.gz", "rt", encoding="utf-8") as file:
        drugs = count_words(file, half)
    unused_note_words, unused_drug_words, drawn = list(notes), list(drugs), {}
    for seed in range(1, number + 1):
        rng = random.Random(seed)
        drawn = {
            "notes, distinct words": rng.sample(unused_note_words, 600),
            "notes, running words": rng.choices(list(notes), list(notes.values()), k=2000),
            "drug names, distinct words": rng.sample(unused_drug_words, 300),
        }
        seen = set().union(*drawn.values())
        unused_note_words, unused_drug_words = (
            [word for word in words if word not in seen] for words in (unused_note_words, unused_drug_words)
        )
    return drawn


def format_ratio(count, total):
    """Format `count / total` with its 95% Wilson interval."""
    center, margin = count + 1.92, 1.96 * sqrt(count * (total - count) / max(total, 1) + 0.96)
    low, high = (center - margin) / (total + 3.84), (center + margin) / (total + 3.84)
    return f"{count / max(total, 1):.1%} of {total} ({low:.0%} to {high:.0%})"


def main(half, draw, unjudged):
    judged = dict(line.split("\t") for line in JUDGEMENTS.read_text().splitlines() if line[0] != "#")
    print("| Words | Precision | Coverage | Unjudged |")
    for name, words in sample_words(half, draw).items():
        analyses = {
            result.word: " + ".join(f"{part.text} ({part.meaning})" for part in result.morphemes)
            for result in segment(" ".join(words)).words
        }
        technical = [word for word in words if judged.get(hash_text(word)) == "morphemes"]
        glossed = [word for word in words if analyses[word]]
        right = {word for word in glossed if judged.get(hash_text(analyses[word])) == "right"}
        missing = [
            text for text in (*analyses, *filter(None, analyses.values())) if hash_text(text) not in judged
        ]
        precision = format_ratio(sum(word in right for word in glossed), len(glossed))
        coverage = format_ratio(sum(word in right for word in technical), len(technical))
        print(f"| {name} | {precision} | {coverage} | {len(missing)} |")
        for text in missing if unjudged else ():
            print(hash_text(text), text, sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--half", choices=("dev", "test"), default="test")
    parser.add_argument("--draw", type=int, default=6)
    parser.add_argument("--unjudged", action="store_true")
    main(**vars(parser.parse_args()))
