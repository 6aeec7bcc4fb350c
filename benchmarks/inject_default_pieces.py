"""Store what the default `inject` adds to stock BERT, for `segment`. Run it after changing the lexicon."""

import tempfile
from pathlib import Path

from vocabkit.vocab import inject
from vocabkit.vocab.api import DEFAULT_PIECES, STOCK

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        pieces = sorted(token.token for token in inject(STOCK, Path(directory, "medical")).added)
    DEFAULT_PIECES.write_text("\n".join(pieces) + "\n", encoding="utf-8")
    print(f"{len(pieces)} pieces in {DEFAULT_PIECES}")
