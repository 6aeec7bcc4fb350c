"""Sample the documents of a corpus."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import ceil

from vocabkit.corpus.provenance import read_sourced_documents
from vocabkit.corpus.results import Corpus
from vocabkit.corpus.shards import Part


def read_documents(corpus: Corpus, part: Part, max_words: int, seed: int) -> Iterator[list[str]]:
    """Yield documents until `max_words` is reached. The shards of `part` are read in random order."""
    shard_paths = list(corpus.shards(part))
    random.Random(seed).shuffle(shard_paths)
    word_count = 0
    for document in chain.from_iterable(map(read_sourced_documents, shard_paths)):
        yield document
        word_count += sum(sentence.count(" ") + 1 for sentence in document)
        if word_count >= max_words:
            return


def sample_evenly(
    documents: Iterable[Sequence[str]], sample_size: int, total_size: int
) -> Iterator[Sequence[str]]:
    """Yield evenly spaced documents: the fraction `sample_size / total_size` of `documents`."""
    fraction = sample_size / max(total_size, 1)
    for index, document in enumerate(documents):
        if ceil((index + 1) * fraction) > ceil(index * fraction):
            yield document
