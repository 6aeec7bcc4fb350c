"""The second pass of `split`: filter the documents of the chunks, and write the selected ones as shards."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from tempfile import gettempdir
from typing import Literal, NamedTuple

import msgspec

from vocabkit.corpus.chunks import iter_batches, read_chunk, read_versioned_entries
from vocabkit.corpus.deduplication import DocumentIndex, DocumentPointer, PmcVersionIndex
from vocabkit.corpus.documents import Edition, SkippedInput
from vocabkit.corpus.metadata import is_license_allowed, normalize_id
from vocabkit.corpus.parts import get_part_name
from vocabkit.corpus.results import SplitResult
from vocabkit.corpus.settings import SplitSettings, parse_shard
from vocabkit.corpus.shards import CLEANING_VERSION, SHARD_SUFFIX, Entry, ShardInfo, write_shard
from vocabkit.errors import VocabkitError
from vocabkit.progress import track_progress
from vocabkit.workers import run_jobs

# Enough shards for the workers of later stages, within these limits on their size.
TARGET_SHARD_COUNT = 16
MIN_SHARD_CHARACTERS = 500_000
MAX_SHARD_CHARACTERS = 32_000_000
_MAX_REPORTED_SKIPS = 5


@dataclass
class _Omissions:
    """The input that is left out. The fields are those of `SplitResult`."""

    duplicates: int = 0
    excluded: int = 0
    other_licence: int = 0
    empty: int = 0
    retracted: int = 0
    skipped: int = 0
    first_skipped: list[str] = field(default_factory=list)
    cut_off: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)

    def add_skipped(self, item: SkippedInput) -> None:
        if item.is_ignored:
            self.passed_over[item.reason] += 1
        elif item.is_truncated:
            self.cut_off.append(f"{item.location}: {item.reason}")
        else:
            self.skipped += 1
            if self.skipped <= _MAX_REPORTED_SKIPS:
                self.first_skipped.append(f"{item.location}: {item.reason}")


class _ShardPlan(NamedTuple):
    file: str
    part: Literal["train", "validation"]
    pointers: list[DocumentPointer]


def write_corpus(
    chunk_directory: Path,
    chunk_count: int,
    settings: SplitSettings,
    excluded_ids: frozenset[str],
    workers: int,
) -> SplitResult:
    """Write the shards, `skipped.jsonl` and `passed_over.jsonl` into the parent of `chunk_directory`."""
    part_index, part_count = parse_shard(settings.shard)
    prefix = f"../{get_part_name(part_index, part_count)}." if settings.shard else ""
    directory = chunk_directory.parent
    for path in (*directory.glob(f"*{SHARD_SUFFIX}"), *directory.glob("*.jsonl")):  # left by a killed run
        path.unlink()

    shards: list[ShardInfo] = []
    license_counts: Counter[str] = Counter()
    with _translate_database_errors(), closing(DocumentIndex(settings.seed)) as index:
        omissions = _index_chunks(index, chunk_directory, chunk_count, settings, excluded_ids)
        omissions.duplicates += index.drop_duplicates()
        if settings.sample:
            index.sample(settings.sample / part_count)
        index.assign_validation(settings.validation_share, is_whole_corpus=part_count == 1)
        outputs = run_jobs(
            partial(_write_planned_shard, chunk_directory), _plan_shards(index, prefix), workers
        )
        with track_progress("writing shards") as advance:
            for shard, shard_license_counts, retracted_count in outputs:
                shards.append(shard)
                license_counts += shard_license_counts
                omissions.retracted += retracted_count
                advance()

    omission_fields = vars(omissions).copy()
    omission_fields["passed_over"] = dict(omissions.passed_over.most_common())
    validation_shards = [shard for shard in shards if shard.part == "validation"]
    return SplitResult(
        splitter=str(settings.splitter),
        documents=sum(shard.documents for shard in shards),
        sentences=sum(shard.sentences for shard in shards),
        validation_documents=sum(shard.documents for shard in validation_shards),
        validation_sentences=sum(shard.sentences for shard in validation_shards),
        licences=dict(sorted(license_counts.items())),
        shards=shards,
        cleaning=CLEANING_VERSION,
        **omission_fields,
    )


@contextmanager
def _translate_database_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise VocabkitError(f"{gettempdir()}: the document index failed ({error}); set TMPDIR") from None


def _index_chunks(
    index: DocumentIndex,
    chunk_directory: Path,
    chunk_count: int,
    settings: SplitSettings,
    excluded_ids: frozenset[str],
) -> _Omissions:
    """Add the documents that pass the filters to `index`, and list the skipped input."""
    omissions = _Omissions()
    is_allowed = cache(partial(is_license_allowed, allowed_names=settings.licences))

    def add_document(chunk_index: int, entry_index: int, original_entry: Entry) -> None:
        entry, is_superseded = versions.resolve_entry(original_entry, is_allowed)
        if excluded_ids and not excluded_ids.isdisjoint((normalize_id(entry.id), *entry.article_ids)):
            omissions.excluded += 1
            index.add(chunk_index, entry_index, entry, is_excluded=True)
        elif is_superseded and is_allowed(entry.licence):
            omissions.duplicates += 1
        elif entry.retracted and settings.drop_retracted:
            omissions.retracted += 1
            index.add(chunk_index, entry_index, entry, is_excluded=True)
        elif not is_allowed(entry.licence):
            omissions.other_licence += 1
        else:
            index.add(chunk_index, entry_index, entry, is_updated=entry != original_entry)

    with (
        closing(PmcVersionIndex(read_versioned_entries(chunk_directory))) as versions,
        (chunk_directory.parent / "skipped.jsonl").open("wb") as skipped_file,
        (chunk_directory.parent / "passed_over.jsonl").open("wb") as ignored_file,
        track_progress("selecting documents", chunk_count) as advance,
    ):
        for chunk_index in range(chunk_count):
            chunk = read_chunk(chunk_directory, chunk_index)
            omissions.empty += chunk.empty_count
            for entry_index, entry in enumerate(chunk.entries):
                if entry.sentences:
                    add_document(chunk_index, entry_index, entry)
                elif entry.edition == Edition.PUBMED_RECORD:
                    index.delete_pubmed_records(entry.article_ids)
            for item in chunk.skipped:
                omissions.add_skipped(item)
                file = ignored_file if item.is_ignored else skipped_file
                file.write(msgspec.json.encode(item) + b"\n")
                if item.is_discarded:
                    index.remove_file(item.location)
            advance()
    return omissions


def _plan_shards(index: DocumentIndex, prefix: str) -> Iterator[_ShardPlan]:
    even_size = index.count_characters() // TARGET_SHARD_COUNT + 1
    target_size = min(max(even_size, MIN_SHARD_CHARACTERS), MAX_SHARD_CHARACTERS)
    for part in ("train", "validation"):
        pointers = index.iter_selected(is_validation=part == "validation")
        batches = iter_batches(pointers, lambda pointer: pointer.character_count, target_size)
        for shard_index, batch in enumerate(batches):
            yield _ShardPlan(f"{prefix}{part}-{shard_index:05}{SHARD_SUFFIX}", part, batch)


def _write_planned_shard(chunk_directory: Path, plan: _ShardPlan) -> tuple[ShardInfo, Counter[str], int]:
    """Return the written shard, its number of documents per licence, and its number of retracted ones."""
    license_counts: Counter[str] = Counter()
    retracted_count = 0

    def iter_documents() -> Iterator[tuple[Entry, bytes]]:
        nonlocal retracted_count
        for chunk_index, pointers in groupby(plan.pointers, lambda pointer: pointer.file_index):
            chunk = read_chunk(chunk_directory, chunk_index)
            for pointer in pointers:
                entry = chunk.entries[pointer.entry_index]
                if pointer.updated_entry:
                    entry = msgspec.msgpack.decode(pointer.updated_entry, type=Entry)
                license_counts[entry.licence] += 1
                retracted_count += entry.retracted
                yield entry, chunk.texts[pointer.entry_index]

    digest = write_shard(chunk_directory.parent / Path(plan.file).name, iter_documents())
    sentence_count = sum(pointer.sentence_count for pointer in plan.pointers)
    shard = ShardInfo(plan.file, plan.part, len(plan.pointers), sentence_count, digest)
    return shard, license_counts, retracted_count
