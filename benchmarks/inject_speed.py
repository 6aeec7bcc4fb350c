"""Wall-clock time of `segment` and `inject`, as whole commands.

python benchmarks/inject_speed.py CORPUS OUTPUT_DIRECTORY

CORPUS comes from `split`. The peer of `segment` is a script that only loads the same tokenizer and tokenizes
the word; that of `inject` is the Rust tokenizer encoding a twentieth of the corpus, scaled up.
"""

import os
import statistics
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

from common import BASE_BERT

from vocabkit.corpus import open_corpus
from vocabkit.io.hub import resolve_model_path
from vocabkit.vocab import load_vocabulary

SAMPLE_INTERVAL = 20
SLOWEST_SETTING = ["--morphemes", "4000", "--terms", "4000", "--segmenter", "unigram"]


def measure_seconds(*arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(corpus, output_directory):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is not compiled on every run
    tokenizer = load_vocabulary(BASE_BERT).tokenizer()
    file = resolve_model_path(BASE_BERT, ["tokenizer.json"]) / "tokenizer.json"
    bare = f"import tokenizers; tokenizers.Tokenizer.from_file({str(file)!r}).encode('arthralgias')"
    elapsed, peer = (
        measure_seconds("-m", "vocabkit", "segment", "arthralgias", repeats=7),
        measure_seconds("-c", bare, repeats=5),
    )
    print(
        f"segment: {elapsed:.3f} s, {elapsed / peer:.1f} times the bare tokenizer's {peer:.3f} s", flush=True
    )

    with open_corpus(corpus) as opened:
        texts = [" ".join(document) for document in islice(opened.documents(), 0, None, SAMPLE_INTERVAL)]
    start = time.perf_counter()
    tokenizer.encode_batch_fast(texts)
    peer = (time.perf_counter() - start) * SAMPLE_INTERVAL
    for name, options in (("4000+4000-unigram", SLOWEST_SETTING), ("994-wordpiece", [])):
        elapsed = measure_seconds(
            "-m", "vocabkit", "inject", BASE_BERT, "--corpus", corpus, "-o", output_directory / name, *options
        )
        print(
            f"inject {name}: {elapsed:.1f} s, {elapsed / peer:.1f} times encoding the corpus ({peer:.1f} s)",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
