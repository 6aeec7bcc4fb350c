"""Assertion accuracy on model-labelled mentions of MTSamples, for docs/benchmarks/assertion.md.

python benchmarks/assertion_quality.py            scores assertion_labels.tsv
python benchmarks/assertion_quality.py --sample   prints the test sample for labelling, without predictions
"""

import argparse
import csv
import gzip
import random
import re
from collections import Counter
from pathlib import Path

from common import DATA

from vocabkit.linking.assertion import classify_mentions
from vocabkit.linking.mentions import Mention
from vocabkit.terminology import read_terminology

LABELS = Path(__file__).with_name("assertion_labels.tsv")
ASSERTIONS = ("present", "negated", "family", "hypothetical")
SAMPLE_SIZE, RELATIVE_SAMPLE_SIZE, SEED, MAX_NAME_WORDS = 200, 50, 0, 5
RELATIVE = re.compile(r"family|mother|father|sister|brother", re.IGNORECASE)


def read_notes() -> list[str]:
    with gzip.open(DATA / "clinical" / "mtsamples.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return [row["transcription"] for row in csv.DictReader(file)]


def find_mentions(notes: list[str], rows: range) -> list[tuple[int, int, int]]:
    """Return (row, start, end) for concept longest match of a MEDIC name that is no acronym or heading."""
    concepts = read_terminology(DATA / "glossaries" / "medic_06Jul2012.txt.gz").concepts
    names = {
        name.lower()
        for concept in concepts
        for name in concept.names
        if len(name) > 3 and name != name.upper()
    }
    mentions = []
    for row in rows:
        spans, covered_end = [match.span() for match in re.finditer(r"\w+", notes[row])], 0
        for index, (start, _) in enumerate(spans):
            for _, end in reversed(spans[index : index + MAX_NAME_WORDS]):
                text = notes[row][start:end]
                is_heading = text.isupper() and notes[row][end : end + 1] == ":"
                if start >= covered_end and text.lower() in names and not is_heading:
                    mentions.append((row, start, end))
                    covered_end = end
    return mentions


def print_sample(notes: list[str]) -> None:
    """Even rows are the development set, and odd rows the test set."""
    mentions = find_mentions(notes, range(1, len(notes), 2))
    uniform = random.Random(SEED).sample(mentions, SAMPLE_SIZE)
    near_relatives = [
        (row, start, end)
        for row, start, end in mentions
        if RELATIVE.search(notes[row][max(0, start - 100) : end + 50]) and (row, start, end) not in uniform
    ]
    for row, start, end in uniform + random.Random(SEED).sample(near_relatives, RELATIVE_SAMPLE_SIZE):
        note = notes[row]
        heading = ["", *re.findall(r"^[A-Z /]+:", note[:start], re.MULTILINE)][-1]
        context = f"{note[max(0, start - 170) : start]}[[{note[start:end]}]]{note[end : end + 60]}"
        print(row, start, end, heading, repr(context), sep="\t")


def print_scores(notes: list[str], sample: str) -> None:
    with LABELS.open(encoding="utf-8") as file:
        records = [record for record in csv.DictReader(file, delimiter="\t") if record["sample"] == sample]
    expected = [record["assertion"] for record in records]
    spans = [(notes[int(record["row"])], int(record["start"]), int(record["end"])) for record in records]
    mentions = [Mention(note[start:end], note, start=start, end=end) for note, start, end in spans]
    findings = [(0, len(mention.text)) for mention in mentions]
    systems = {
        "always present": ["present"] * len(mentions),
        "with offsets": classify_mentions(mentions, findings),
        "without offsets": classify_mentions(
            [Mention(mention.text, mention.document) for mention in mentions], findings
        ),
    }
    for name, predicted in systems.items():
        correct = Counter(label for label, other in zip(expected, predicted, strict=True) if label == other)
        print(f"{sample}, {name}: {correct.total()} of {len(expected)}")
        for label in ASSERTIONS:
            counts = f"{expected.count(label)} labelled, {predicted.count(label)} predicted"
            print(f"  {label}: {counts}, {correct[label]} correct")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true")
    if parser.parse_args().sample:
        print_sample(read_notes())
    else:
        for sample_name in ("uniform", "near_relatives"):
            print_scores(read_notes(), sample_name)
