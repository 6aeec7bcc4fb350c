"""Archive to sentences: `split` against pubmed_parser with scispaCy's pysbd pipeline, on the same cores.

    pip install pubmed_parser
    python benchmarks/corpus_speed.py [--every 30] [--packages PATTERN]

`split` is timed as a whole command, on all the articles. The peer would take minutes, so it reads an archive
of one article in `--every`, and its start-up is not counted. Speed is XML read per second of processor time,
since the two do not find the same sentences. The peer has no trained model: it is not `en_core_sci_sm`.
"""

import argparse
import gzip
import json
import multiprocessing
import subprocess
import sys
import tarfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pubmed_parser
import scispacy.custom_sentence_segmenter  # noqa: F401  (registers the pipe)
import spacy
from common import DATA
from corpus_scale import get_child_cpu_seconds
from scispacy.custom_tokenizer import combined_rule_tokenizer

from vocabkit.corpus import open_corpus
from vocabkit.workers import count_available_cores

pipeline = spacy.blank("en")
pipeline.tokenizer = combined_rule_tokenizer(pipeline)
pipeline.add_pipe("pysbd_sentencizer")


def write_subset(archives: list[Path], path: Path, every: int) -> tuple[int, int]:
    """Write one article in `every` to `path`. Return the bytes of XML in all archives, and in the subset."""
    sizes: list[int] = []
    with tarfile.open(path, "w:gz") as subset:
        for source in archives:
            with tarfile.open(source, "r|gz") as archive:
                for member in filter(tarfile.TarInfo.isfile, archive):
                    if len(sizes) % every == 0:
                        subset.addfile(member, archive.extractfile(member))
                    sizes.append(member.size)
    return sum(sizes), sum(sizes[::every])


def iter_articles(path: Path) -> Iterator[bytes]:
    with tarfile.open(path, "r|gz") as archive:
        yield from (archive.extractfile(member).read() for member in archive)


def split_with_peer(xml: bytes) -> list[str]:
    front = pubmed_parser.parse_pubmed_xml(xml)
    texts = [front["full_title"], front["abstract"]]
    texts += [part["text"] for part in pubmed_parser.parse_pubmed_paragraph(xml, all_paragraph=True)]
    texts += [figure["fig_caption"] for figure in pubmed_parser.parse_pubmed_caption(xml) or []]
    return [sentence.text for document in pipeline.pipe(filter(None, texts)) for sentence in document.sents]


def run_peer(archive: Path, output: Path) -> int:
    count = 0
    with (
        multiprocessing.get_context("fork").Pool(count_available_cores()) as pool,
        gzip.open(output, "wt", 4) as file,
    ):
        for sentences in pool.imap_unordered(split_with_peer, iter_articles(archive)):
            file.write("\n".join(sentences) + "\n\n")
            count += len(sentences)
        pool.close()
        pool.join()  # so that their time is counted
    return count


def run_split(archives: list[Path], splitter: str, output: Path) -> int:
    command = [sys.executable, "-m", "vocabkit", "split", *archives, "-o", output, "--splitter", splitter]
    return json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True).stdout)[
        "sentences"
    ]


def count_sentences(corpus: Path) -> Counter[str]:
    with open_corpus(corpus) as opened:
        return Counter(sentence for document in opened.documents("all") for sentence in document)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--every", type=int, default=30, help="the peer reads one article in N")
    parser.add_argument(
        "--packages", default="*.tar.gz", help="a pattern for the packages of articles to use"
    )
    options = parser.parse_args()
    archives = sorted((DATA / "pmc").glob(options.packages))
    with TemporaryDirectory() as directory:
        scratch = Path(directory)
        total_bytes, subset = write_subset(archives, scratch / "subset.tar.gz", options.every)
        runs = {
            "peer": (subset, lambda: run_peer(scratch / "subset.tar.gz", scratch / "peer.txt.gz")),
            "scispacy": (total_bytes, lambda: run_split(archives, "scispacy", scratch / "scispacy")),
            "fast": (total_bytes, lambda: run_split(archives, "fast", scratch / "fast")),
        }
        print(f"{count_available_cores()} cores")
        speeds = {}
        for name, (size, run) in runs.items():
            start = get_child_cpu_seconds()
            sentences = run()
            seconds = get_child_cpu_seconds() - start
            speeds[name] = size / seconds
            print(
                f"{name:9}{size / 1e6:6.1f} MB of XML, {sentences:7,} sentences, {seconds:5.1f} s, "
                f"{sentences / seconds:6,.0f} sentences/s, {speeds[name] / speeds['peer']:5.1f}x the peer"
            )
        fast, scispacy = (count_sentences(scratch / name) for name in ("fast", "scispacy"))
        print(f"{(scispacy - fast).total():,} of scispacy's sentences are not among fast's")


if __name__ == "__main__":
    main()
