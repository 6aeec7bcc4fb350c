"""Record which documents a vocabulary was built from, and select the other documents for scoring."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocabkit.corpus import Corpus
from vocabkit.corpus.provenance import SourcedDocument, read_sourced_documents
from vocabkit.corpus.shards import Part, read_shard
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import read_manifest
from vocabkit.io.paths import as_path
from vocabkit.io.text import StrPath
from vocabkit.privacy.contamination import TRAINING_HASHES_FILE, read_training_hashes, write_training_hashes
from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.vocab.counts import WordCounts, count_documents, count_words

_RECORD_KEY = "training_documents"
"""Present in a manifest's `inputs` if `TRAINING_HASHES_FILE` covers all training documents."""


@dataclass(frozen=True)
class HeldOutDocuments:
    """The documents of `corpus` in `part`, minus `excluded_indices` of each shard."""

    corpus: Corpus
    part: Part
    excluded_indices: Mapping[Path, frozenset[int]]
    document_count: int

    @property
    def is_whole_corpus(self) -> bool:
        """Whether every document of `corpus` is held out."""
        return self.document_count == self.corpus.document_count("all")

    def read_documents(self) -> Iterator[SourcedDocument]:
        """Yield the held-out documents."""
        for shard, excluded in self.excluded_indices.items():
            for index, document in enumerate(read_sourced_documents(shard)):
                if index not in excluded:
                    yield document

    def read_other_documents(self) -> Iterator[SourcedDocument]:
        """Yield the documents of `corpus` that `read_documents` omits."""
        for shard in self.corpus.shards("all"):
            excluded = self.excluded_indices.get(shard)
            for index, document in enumerate(read_sourced_documents(shard)):
                if excluded is None or index in excluded:
                    yield document

    def count_words(self, normalizer: Normalizer) -> WordCounts:
        """Count the words of the held-out documents."""
        if self.document_count == self.corpus.document_count(self.part):
            return count_words(self.corpus, normalizer, part=self.part)
        return count_documents(self.read_documents(), normalizer)


def record_training_documents(
    output_directory: Path, corpus: Corpus | None, base: StrPath | None = None
) -> dict[str, str]:
    """Write hashes of the training part of `corpus`, and those of `base`, to `output_directory`.

    Returns the entry for the manifest's `inputs`, which is empty if `base` has an incomplete record.
    """
    shards = corpus.shards("train") if corpus else []
    base_directory, base_inputs = _find_manifest_inputs(base) if base else (None, {})
    write_training_hashes(
        output_directory,
        texts=(_hash_document(document) for shard in shards for document in read_shard(shard)),
        inherit=[base_directory] if base_directory else [],
    )
    return {_RECORD_KEY: TRAINING_HASHES_FILE} if base_directory is None or _RECORD_KEY in base_inputs else {}


def select_held_out(corpus: Corpus, vocabs: Sequence[StrPath], part: Part = "all") -> HeldOutDocuments:
    """Select the documents in `part` of `corpus` that none of `vocabs` was built from.

    A vocabkit output with no record of its documents restricts the selection to the validation part, which no
    command trains on.
    """
    directories = []
    for directory, inputs in map(_find_manifest_inputs, vocabs):
        if directory is None:
            continue
        directories.append(directory)
        if inputs.get("corpus") == corpus.fingerprint or (
            _RECORD_KEY not in inputs and corpus.document_count("validation")
        ):
            part = "validation"
    training_hashes = read_training_hashes(*directories)
    excluded_indices, document_count = {}, 0
    for shard in corpus.shards(part):
        is_excluded = [
            bool(training_hashes) and training_hashes.has_text(_hash_document(document), names=False)
            for document in read_shard(shard)
        ]
        if not all(is_excluded):
            excluded_indices[shard] = frozenset(index for index, flag in enumerate(is_excluded) if flag)
            document_count += is_excluded.count(False)
    return HeldOutDocuments(corpus, part, excluded_indices, document_count)


def _hash_document(sentences: Sequence[str]) -> str:
    """Hash the text without its spaces, so that the result does not depend on the sentence splitter."""
    return hashlib.sha256("".join(sentences).encode(errors="replace").replace(b" ", b"")).hexdigest()


def _find_manifest_inputs(vocab: StrPath) -> tuple[Path | None, dict[str, Any]]:
    """Return the vocabkit output that contains `vocab` and its `inputs`, or `(None, {})` if there is none."""
    path = as_path(vocab)
    if path.exists():
        directory = (path.parent if path.is_file() else path).resolve()
        # Pretraining exports its models to `final` and `kept/STEP`, below the manifest.
        for candidate in (directory, *directory.parents[:2]):
            with suppress(VocabkitError):
                return candidate, read_manifest(candidate).inputs
    return None, {}
