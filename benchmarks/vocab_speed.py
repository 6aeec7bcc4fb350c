"""Time and peak memory of build-vocab, against SentencePiece with its defaults on the same sentences.

python benchmarks/vocab_speed.py runs/pmc
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from vocabkit.corpus import open_corpus

SENTENCEPIECE_SCRIPT = (
    "import sys, sentencepiece; sentencepiece.SentencePieceTrainer.train("
    "input=sys.argv[1], model_prefix=sys.argv[2], vocab_size=int(sys.argv[3]), minloglevel=2)"
)


def measure_process(*arguments: object) -> tuple[float, float]:
    """Run Python, and return the seconds and the peak resident MB of the process and its children."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in processes))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - started, peak / 1e6


def copy_with_repeated_shards(corpus: Path, copy: Path) -> Path:
    """Copy `corpus` with each shard listed ten times, because `split` would drop the copies."""
    shutil.copytree(corpus, copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["results"]["shards"] *= 10
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory from `vocabkit split`")
    parser.add_argument("--size", type=int, default=32_000)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        with open_corpus(options.corpus) as corpus, (scratch / "text").open("w", encoding="utf-8") as text:
            text.writelines(f"{sentence}\n" for document in corpus.documents() for sentence in document)
        build = (
            "-m",
            "vocabkit",
            "build-vocab",
            "--size",
            options.size,
            "--force",
            "-o",
            scratch / "vocabkit",
        )
        commands = {
            "build-vocab": (*build, options.corpus),
            "SentencePiece": (
                "-c",
                SENTENCEPIECE_SCRIPT,
                scratch / "text",
                scratch / "baseline",
                options.size,
            ),
            "build-vocab, ten times": (
                *build,
                copy_with_repeated_shards(options.corpus, scratch / "tenfold"),
            ),
        }
        measurements = []
        for label, command in commands.items():
            measurements.append(measure_process(*command))
            print(f"{label:24}{measurements[-1][0]:7.1f} s{measurements[-1][1]:7.0f} MB", flush=True)
    vocabkit, baseline, large = measurements
    print(f"against SentencePiece: {baseline[0] / vocabkit[0]:.1f}x as fast, ", end="")
    print(f"{vocabkit[1] / baseline[1]:.2f} of the memory")
    print(f"ten times the text: {large[0] / vocabkit[0]:.1f}x the time, ", end="")
    print(f"{large[1] / vocabkit[1]:.2f}x the memory")


if __name__ == "__main__":
    main()
