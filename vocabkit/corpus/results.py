"""What `split` and `open_corpus` return."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from vocabkit.corpus.provenance import SourcedDocument, read_sourced_documents
from vocabkit.corpus.shards import Part, ShardInfo, ShardList
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import fingerprint
from vocabkit.tabular import StatefulResult


class SplitResult(StatefulResult, frozen=True, kw_only=True):
    """The content of a corpus, and the counts of the input that was left out.

    The result of `split` is path-like, and names the corpus's directory.

    Attributes:
        splitter: The name of the splitter that was used.
        documents: The number of documents, including those for validation.
        sentences: The number of sentences, including those for validation.
        validation_documents: The number of held-out documents.
        validation_sentences: The number of sentences in them.
        licences: The number of documents under each licence.
        duplicates: The number of copies, and of records that PubMed later revised or withdrew.
        excluded: The number of documents whose id is in the `exclude` file.
        other_licence: The number of documents whose licence is not among `licences`.
        empty: The number of well-formed documents without text.
        skipped: The number of malformed documents and files. `skipped.jsonl` lists them all.
        first_skipped: The location and reason of the first few of them.
        cut_off: The location and reason of each truncated file. The corpus has the text before that point.
        shards: The files of the corpus.
        passed_over: The number of files that are not prose, by reason. `passed_over.jsonl` lists them.
        retracted: The number of documents marked as retracted; with `drop_retracted`, of those left out.
        cleaning: The version of the rules that produced the sentences.
    """

    splitter: str
    documents: int
    sentences: int
    validation_documents: int
    validation_sentences: int
    licences: dict[str, int]
    duplicates: int
    excluded: int
    other_licence: int
    empty: int
    skipped: int
    first_skipped: list[str]
    cut_off: list[str]
    shards: list[ShardInfo]
    passed_over: dict[str, int] = {}
    retracted: int = 0
    cleaning: int = 1

    def __fspath__(self) -> str:
        return str(self.get_state("directory"))


class Corpus:
    """An open corpus, which is valid inside its `open_corpus` block.

    Each method takes a `part`: `train`, `validation` or `all`. Any other value raises `VocabkitError`. A
    corpus of fewer than ten documents has no validation part.

    Attributes:
        fingerprint: A hash of the text and of its division into parts, which is independent of any path.
    """

    def __init__(self, shards: ShardList) -> None:
        self._shards = shards
        self.fingerprint = fingerprint([(shard.part, shard.digest) for _, shard in shards])

    def shards(self, part: Part = "train") -> list[Path]:
        """Return the gzipped files of `part`: one sentence per line, and a blank line after each document."""
        return [path for path, _ in self._select_shards(part)]

    def documents(self, part: Part = "train") -> Iterator[SourcedDocument]:
        """Yield each document of `part` as a list of sentences."""
        for path in self.shards(part):
            yield from read_sourced_documents(path)

    def document_count(self, part: Part = "train") -> int:
        """Return the number of documents in `part`, without reading the shards."""
        return sum(shard.documents for _, shard in self._select_shards(part))

    def sentence_count(self, part: Part = "train") -> int:
        """Return the number of sentences in `part`, without reading the shards."""
        return sum(shard.sentences for _, shard in self._select_shards(part))

    def _select_shards(self, part: Part) -> ShardList:
        if part not in get_args(Part):
            raise VocabkitError(f"part must be train, validation or all, got '{part}'")
        return [(path, shard) for path, shard in self._shards if part in (shard.part, "all")]
