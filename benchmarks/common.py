"""What the benchmarks share."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("VOCABKIT_DATA", ROOT.parent / "shared" / "data"))
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
BASE_BERT = "google-bert/bert-base-uncased"
