import io
import itertools
import json
import random
import tarfile
from types import SimpleNamespace

import pytest

from vocabkit.corpus import SplitSettings, open_corpus, split
from vocabkit.corpus.shards import read_entries


@pytest.fixture(scope="session")
def make_article():
    def make(body, pmc=None, meta="", prolog="", back=""):
        ids = f'<article-id pub-id-type="pmc">{pmc}</article-id>' if pmc else ""
        front = f"<front><article-meta>{ids}{meta}</article-meta></front>"
        return f"{prolog}<article>{front}<body>{body}</body>{back}</article>".encode()

    return make


@pytest.fixture(scope="session")
def make_articles(make_article):
    """Return a function that creates `count` different articles, as {file name: XML}."""

    def make(count, sentences=5):
        rng = random.Random(0)
        texts = (
            " ".join(f"Patient {rng.getrandbits(60)} got better." for _ in range(sentences))
            for _ in range(count)
        )
        return {
            f"PMC{number}.xml": make_article(f"<p>{text}</p>", number) for number, text in enumerate(texts, 1)
        }

    return make


@pytest.fixture(scope="session")
def make_tar():
    def pack(members, mode="w:gz"):
        archived = io.BytesIO()
        with tarfile.open(fileobj=archived, mode=mode) as archive:
            for name, content in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        return archived.getvalue()

    return pack


@pytest.fixture
def run_split(tmp_path):
    """Return a function that splits bytes, {file name: bytes} or a path, and reads the output back."""
    call_indices = itertools.count()

    def run(source, **settings):
        directory = tmp_path / f"call{next(call_indices)}"
        inputs = [source]
        if isinstance(source, bytes | dict):
            directory.mkdir()
            files = source if isinstance(source, dict) else {"input": source}
            inputs = [directory / name for name in files]
            for path, content in zip(inputs, files.values(), strict=True):
                path.write_bytes(content)
        output = directory / "corpus"
        split_settings = SplitSettings(**{"splitter": "fast", "validation_share": 0, **settings})
        result = split(inputs, output, split_settings, workers=1)
        with open_corpus(output) as corpus:
            documents = list(corpus.documents("all"))
            return SimpleNamespace(
                result=result,
                directory=output,
                documents=documents,
                sentences=[sentence for document in documents for sentence in document],
                validation_documents=list(corpus.documents("validation")),
                entries=[entry for shard in corpus.shards("all") for entry in read_entries(shard)],
                skipped=list(map(json.loads, (output / "skipped.jsonl").read_text().splitlines())),
            )

    return run
