"""Startup time and memory of `pretrain` on a corpus, and on one ten times its size.

Each is run twice, in a fresh process: the first run tokenizes, and the second reads the token cache.
Imports are excluded, since they cost the same at any size.

    python benchmarks/pretrain_scale.py runs/pmc
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from common import TINY_BERT
from pretrain_speed import run_in_subprocess

import vocabkit.pretrain.runner  # noqa: F401
from vocabkit.io.manifests import read_manifest
from vocabkit.io.outputs import write_manifest
from vocabkit.pretrain import Phase, Recipe, pretrain

COPIES = 10


def replicate_corpus(corpus, directory):
    """Create a corpus that lists every shard ten times."""
    manifest = read_manifest(corpus, "corpus")
    directory.mkdir()
    shards = []
    for copy in range(COPIES):
        for shard in manifest.results["shards"]:
            name = f"{copy}-{Path(shard['file']).name}"
            (directory / name).symlink_to((corpus / shard["file"]).resolve())
            shards.append(shard | {"file": name})
    write_manifest(directory, "corpus", manifest.settings, manifest.inputs, {"shards": shards})
    return directory


def measure_startup(corpus, scratch):
    recipe = Recipe(
        phases=(Phase(steps=4, seq_len=128),),
        size="tiny",
        validation_tokens=0,
        token_cache=str(scratch / "tokens"),
    )
    start_time = time.perf_counter()
    result = pretrain(recipe, corpus, scratch / "run", vocab=TINY_BERT, force=True)
    startup_seconds = time.perf_counter() - start_time - result.seconds
    return (
        result.plan.corpora[0].tokens,
        startup_seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory from `vocabkit split`")
    corpus = parser.parse_args().corpus
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        print("     tokens  run     start-up  peak memory")
        for source in corpus, replicate_corpus(corpus, scratch / "corpus"):
            for run in "first", "again":
                tokens, seconds, megabytes = run_in_subprocess(measure_startup, source, scratch)
                print(f"{tokens:11,}  {run}  {seconds:7.1f} s  {megabytes:8,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
