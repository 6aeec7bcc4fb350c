"""Sentence F1 on model-labelled MTSamples notes: as published, hard-wrapped, and in capitals.

    python benchmarks/corpus_notes.py [--part tuning|scoring] [--peer] [--errors]

`corpus_notes.json` has no text: for each note, its row in the data, a hash, and where its sentences end,
counted in characters other than spaces. So the same labels serve each way of writing the note.

A heading stays with the text that follows it on its line, and stands alone if nothing or another heading
follows. An item of a list keeps its number. A sentence is correct only if both of its ends are.
"""

import argparse
import csv
import gzip
import hashlib
import json
import textwrap
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from vocabkit.corpus import SplitSettings, open_corpus, split

Notes = list[tuple[str, list[int]]]


def wrap_lines(note: str) -> str:
    return "\n".join(textwrap.fill(line, 72, break_on_hyphens=False) for line in note.split("\n"))


FORMS: dict[str, Callable[[str], str]] = {
    "as published": str,
    "wrapped at 72": wrap_lines,
    "in capitals": str.upper,
    "both": lambda note: wrap_lines(note).upper(),
}


def load_labeled_notes(data: Path, part: str) -> Notes:
    with gzip.open(data / "clinical" / "mtsamples.csv.gz", "rt", encoding="utf-8") as file:
        texts = [row["transcription"] for row in csv.DictReader(file)]
    labels = json.loads(Path(__file__).with_suffix(".json").read_text())[part]
    for label in labels:
        if hashlib.sha256(texts[label["row"]].encode()).hexdigest()[:12] != label["sha256"]:
            raise SystemExit(f"row {label['row']} is not the note that was labelled")
    return [(texts[label["row"]], label["ends"]) for label in labels]


def split_with_vocabkit(texts: list[str]) -> list[list[str]]:
    with TemporaryDirectory() as directory:
        table, output = Path(directory, "notes.jsonl"), Path(directory, "corpus")
        table.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        split(table, output, SplitSettings(splitter="fast", validation_share=0), workers=1)
        with open_corpus(output) as corpus:
            return list(corpus.documents())


def split_with_pysbd(texts: list[str]) -> list[list[str]]:
    import pysbd

    return list(map(pysbd.Segmenter().segment, texts))


def compute_sentence_f1(notes: Notes, predicted: list[list[str]], *, show_errors: bool = False) -> float:
    correct_count = total = 0
    for (_, ends), sentences in zip(notes, predicted, strict=True):
        expected = set(pairwise([0, *ends]))
        predicted_spans = list(
            pairwise([0, *accumulate(len("".join(sentence.split())) for sentence in sentences)])
        )
        correct_count, total = (
            correct_count + len(expected.intersection(predicted_spans)),
            total + len(expected) + len(predicted_spans),
        )
        for span, sentence in zip(predicted_spans, sentences, strict=True):
            if show_errors and span not in expected:
                print(f"    {sentence}")
    return 2 * correct_count / total


def main() -> None:
    from common import DATA

    parser = argparse.ArgumentParser()
    parser.add_argument("--part", choices=["tuning", "scoring"], default="scoring")
    parser.add_argument("--peer", action="store_true", help="also score pysbd")
    parser.add_argument("--errors", action="store_true", help="print wrong sentences; for the tuning notes")
    options = parser.parse_args()
    notes = load_labeled_notes(DATA, options.part)
    print(f"{len(notes)} notes, {sum(len(ends) for _, ends in notes):,} sentences")
    for form, rewrite in FORMS.items():
        texts = [rewrite(text) for text, _ in notes]
        score = compute_sentence_f1(notes, split_with_vocabkit(texts), show_errors=options.errors)
        peer = f", pysbd {compute_sentence_f1(notes, split_with_pysbd(texts)):.3f}" if options.peer else ""
        print(f"{form}: {score:.3f}{peer}")


if __name__ == "__main__":
    main()
