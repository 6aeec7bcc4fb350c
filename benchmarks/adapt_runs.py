"""What the benchmarks of `adapt` share: timed, cached runs, and text to measure on."""

import gzip
import json
import random
import resource
import shutil
import subprocess
import sys
import time
import zlib
from itertools import chain

from common import DATA
from sentence_transformers import SentenceTransformer

from vocabkit.corpus import open_corpus
from vocabkit.embeddings import evaluate
from vocabkit.io.tables import Column, Schema, read_table, write_table

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def run_adapt(directory, model, *options):
    """Run `vocabkit adapt`, unless its result is cached. Print and return the result with its run time."""
    cache_path = directory.with_suffix(".json")
    if not cache_path.exists():
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        command = [
            sys.executable,
            "-m",
            "vocabkit",
            "adapt",
            model,
            *map(str, options),
            "-o",
            directory,
            "--json",
        ]
        result = json.loads(subprocess.run([*command, "--force"], check=True, stdout=subprocess.PIPE).stdout)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        times = {"cpu_minutes": cpu / 60, "minutes": (time.monotonic() - start) / 60}
        cache_path.write_text(json.dumps(result | times))
    result = json.loads(cache_path.read_text())
    print(
        f"{directory.name}: {result['new_tokens']:,} new tokens in {result['minutes']:.1f} minutes "
        f"({result['cpu_minutes']:.1f} of CPU time)"
    )
    return result


def print_scores(models, data):
    """Print each model's main measure on each set, and its gain over the first with the 95% interval."""
    for scored in evaluate(models, data).sets:
        for score in scored.scores:
            gain = score.gains.get(scored.measure)
            comparison = (
                f"  {100 * gain.mean:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})" if gain else ""
            )
            print(
                f"{scored.name}  {score.model}  {100 * score.metrics[scored.measure]:.1f}{comparison}",
                flush=True,
            )


def read_columns(path, *names):
    """Return the cells of the columns `names`, as a tuple for each row."""
    table = read_table(path, Schema([Column(name) for name in names]))
    return [tuple(map(row.get_text, names)) for row in table]


def is_held_out(concept_id):
    """Return whether the concept is in the third of each set on which no setting is tuned."""
    return zlib.crc32(concept_id.encode()) % 3 == 0


def create_matching_split(name, work_directory, held_out):
    """Write a matching set with all concepts, and either the held-out queries or the others."""
    source, directory = (
        DATA / "matching" / name,
        work_directory / f"{name}-{'held-out' if held_out else 'dev'}",
    )
    if not directory.exists():
        rows = read_columns(source / "queries.tsv", "text", "ids")
        selected = [row for row in rows if all(map(is_held_out, row[1].split("|"))) == held_out]
        directory.mkdir(parents=True)
        shutil.copyfile(source / "concepts.tsv", directory / "concepts.tsv")
        write_table(directory / "queries.tsv", selected, ("text", "ids"))
    return directory


def load_documents(corpus):
    with open_corpus(corpus) as opened:
        return list(opened.documents("all"))


def sample(items, count):
    items = list(items)
    return random.Random(0).sample(items, min(count, len(items)))


def sample_ordinary_english(count):
    """Return `count` sentences, half from Wikipedia and half from the news."""
    wikipedia, news = (
        gzip.decompress((DATA / "general" / name).read_bytes()).decode().splitlines()
        for name in ("wikisplit_sentences.txt.gz", "onestop_news.txt.gz")
    )
    news = (sentence for line in news for sentence in line.split(". ") if len(sentence) > 20)
    return list(chain(sample(wikipedia, count // 2), sample(news, count // 2)))


def compute_cosines(original, model, texts):
    old, new = (
        SentenceTransformer(str(name)).encode(texts, normalize_embeddings=True) for name in (original, model)
    )
    return (old * new).sum(1)
