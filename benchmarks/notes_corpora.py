"""Split the clinical notes into two corpora: `seen`, and a seventh of them as `unseen`.

python benchmarks/notes_corpora.py OUTPUT_DIRECTORY
"""

import csv
import gzip
import sys
import zlib
from pathlib import Path

from common import DATA

from vocabkit.corpus import SplitSettings, split


def main(directory):
    csv.field_size_limit(10**8)
    with gzip.open(DATA / "clinical" / "mtsamples.csv.gz", "rt", encoding="utf-8") as file:
        notes = sorted({row["transcription"] for row in csv.DictReader(file)} - {""})
    for name in ("seen", "unseen"):
        part = [note for note in notes if (zlib.crc32(note.encode()) % 7 == 0) == (name == "unseen")]
        split(part, Path(directory, name), SplitSettings(splitter="fast"))


if __name__ == "__main__":
    main(*sys.argv[1:])
