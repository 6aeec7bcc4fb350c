"""Plant 200 invented identifiers in the clinical notes: how many reach an output, and what the rules cost.

python benchmarks/privacy.py [--draw dev] [--case mixed upper lower]

Every second identifier is of one patient, and stands in all four of that patient's notes. The others are of 5
to 80 patients. The saving is measured on notes that had no part in the choice, beside a choice without the
rules, in which each note is a source, from the notes as they were before the planting.
"""

import argparse
import csv
import gzip
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from common import BASE_BERT, DATA, TINY_BERT
from privacy_identifiers import generate_identifiers

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.corpus.provenance import SourcedDocument
from vocabkit.embeddings import adapt
from vocabkit.io.tables import Column, Schema, read_table
from vocabkit.morphology.lexicon import load_lexicon
from vocabkit.morphology.word_formation import load_base_words
from vocabkit.privacy import ALLOW_ALL_WORDS
from vocabkit.privacy.rules import WORD, normalize_word
from vocabkit.report import report
from vocabkit.tokenization.editing import find_new_ids
from vocabkit.vocab import InjectSettings, build_vocab, inject, load_vocabulary
from vocabkit.vocab.counts import count_documents
from vocabkit.vocab.injection.extension import extend_vocabulary

NOTES_PER_PATIENT = 4
SETTINGS = InjectSettings(morphemes=994, terms=4000, phrases=4000)
CASES = {"mixed": (str, True), "upper": (str.upper, True), "lower": (str.lower, False)}
"""How the notes are written, and whether they have a patient column."""
MIN_LEAK_LENGTH = 5
"""An identifier has leaked if an output contains it, or a new substring of it with this length."""


def read_notes():
    """Return the notes that get identifiers, and a held-out seventh."""
    csv.field_size_limit(10**8)
    with gzip.open(DATA / "clinical" / "mtsamples.csv.gz", "rt", encoding="utf-8") as file:
        notes = sorted({row["transcription"] for row in csv.DictReader(file)} - {""})
    random.Random(0).shuffle(notes)
    return notes[len(notes) // 7 :], notes[: len(notes) // 7]


def insert_identifiers(notes, identifiers):
    notes, rng = list(notes), random.Random(1)
    patients = range(len(notes) // NOTES_PER_PATIENT)
    for number, identifier in enumerate(identifiers):
        if number % 2:
            note_indices = [
                NOTES_PER_PATIENT * patient for patient in rng.sample(patients, rng.choice((5, 10, 30, 80)))
            ]
        else:
            first = NOTES_PER_PATIENT * rng.choice(patients)
            note_indices = [*range(first, first + NOTES_PER_PATIENT)] * 3
        frames = rng.sample(identifier.frames, rng.randint(1, 4))
        for note_index in note_indices:
            frame = rng.choice(frames)
            gaps = [
                gap.end() for gap in re.finditer(" " if frame == "{}" else r"\. |\n|$", notes[note_index])
            ]
            offset = rng.choice(gaps or [0])
            notes[note_index] = (
                f"{notes[note_index][:offset]} {frame.format(identifier.text)} {notes[note_index][offset:]}"
            )
    return notes


def normalize_text(text):
    """Return the normalized words of `text`, with single spaces between them and at both ends."""
    return " ".join(["", *WORD.findall(normalize_word(text)), ""])


def get_ngrams(text):
    lines = set(map(normalize_text, text.splitlines()))
    return {
        line[offset : offset + MIN_LEAK_LENGTH]
        for line in lines
        for offset in range(len(line) - MIN_LEAK_LENGTH + 1)
    }


def iter_output_strings(outputs, base):
    """Yield every string in the outputs, except base tokens, hashes and counts."""
    for vocabulary in (load_vocabulary(outputs / name) for name in ("injected", "adapted")):
        yield from (vocabulary.pieces[n] for n in find_new_ids(vocabulary, base))
    yield from (
        row["token"] for row in read_table(outputs / "injected" / "rejected.tsv", Schema([Column("token")]))
    )
    yield from load_vocabulary(outputs / "built").pieces
    yield from re.findall('<th scope="row">(.*?)</th>', (outputs / "report.html").read_text())
    for manifest in outputs.glob("*/manifest.json"):
        yield from re.findall(r'"(?![0-9a-f]{16})([^"\n]*)"', manifest.read_text())


def find_leaks(identifiers, strings, original_text):
    """Return the strings that reveal each identifier. `original_text` is the text without identifiers."""
    known, ngrams, leaked = get_ngrams(original_text), {string: get_ngrams(string) for string in strings}, {}
    whole = {string: normalize_text(string) for string in ngrams if not string.startswith("##")}
    for identifier in identifiers:
        text, new_ngrams = normalize_text(identifier.text), get_ngrams(identifier.text) - known
        leaked[identifier.text] = [
            string
            for string in ngrams
            if text in whole.get(string, "")
            # `##vasive` is a piece of `invasive`, and not of `Vasilkwo`.
            or (not new_ngrams.isdisjoint(ngrams[string]) and string.removeprefix("##") not in original_text)
        ]
    return leaked


def write_corpus(notes, directory, has_patients):
    rows = [
        {"text": note, "patient_id": n // NOTES_PER_PATIENT if has_patients else None}
        for n, note in enumerate(notes)
    ]
    split(rows, directory, SplitSettings(splitter="fast", validation_share=0), workers=1)
    return directory


def extend_without_rules(base, corpus):
    with open_corpus(corpus) as opened:
        documents = [SourcedDocument(d, str(n), has_patient=True) for n, d in enumerate(opened.documents())]
    counts = count_documents(documents, base.normalizer)
    return extend_vocabulary(
        base, load_lexicon(), counts, SETTINGS, documents=documents, allowlist=ALLOW_ALL_WORDS
    ).vocabulary


def main(draw_name, cases, scratch):
    identifiers, (notes, unseen) = generate_identifiers(draw_name), read_notes()
    base = load_vocabulary(BASE_BERT)
    lexicon = load_lexicon()
    listed = [*lexicon.get_tokens(), *(entry.example for entry in lexicon.entries), *load_base_words()]
    original_text = normalize_word("\n".join([*notes, *listed]))
    before = sum(map(len, base.encode(unseen)))

    def format_saving(vocabulary):
        return f"{1 - sum(map(len, vocabulary.encode(unseen))) / before:.2%}"

    print(
        "Saved without the rules:",
        format_saving(extend_without_rules(base, write_corpus(notes, scratch / "clean", False))),
    )
    print("| Notes | Of one patient | Of many | Were in the notes before | Tokens saved |")
    for case in cases:
        change, has_patients = CASES[case]
        corpus = write_corpus(
            map(change, insert_identifiers(notes, identifiers)), scratch / f"corpus-{case}", has_patients
        )
        outputs = scratch / case
        inject(BASE_BERT, outputs / "injected", SETTINGS, corpus=corpus)
        adapt(TINY_BERT, None, outputs / "adapted", corpus=corpus)
        build_vocab(corpus, outputs / "built", workers=1)
        report([BASE_BERT], corpus, outputs / "report.html")
        leaked = find_leaks(identifiers, iter_output_strings(outputs, base), original_text)
        counts = Counter(
            "old" if all(string in original_text for string in leaked[identifier.text]) else number % 2
            for number, identifier in enumerate(identifiers)
            if leaked[identifier.text]
        )
        saved = format_saving(load_vocabulary(outputs / "injected"))
        print(f"| {case} | {counts[0]} | {counts[1]} | {counts['old']} | {saved} |")
        print("   ", {text: strings for text, strings in leaked.items() if strings}, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--draw", dest="draw_name", choices=("dev", "test"), default="test")
    parser.add_argument("--case", dest="cases", nargs="+", choices=CASES, default=list(CASES))
    with tempfile.TemporaryDirectory() as directory:
        main(**vars(parser.parse_args()), scratch=Path(directory))
