"""Select the documents of a corpus: one copy of each, optionally a sample, and a validation part.

The state is in temporary SQLite databases, which spill to disk, so memory does not grow with the corpus.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from vocabkit.corpus.documents import UNKNOWN_LICENSE, Edition
from vocabkit.corpus.shards import SHARD_SUFFIX, Entry, ShardList, read_entries, read_shard, write_shard
from vocabkit.progress import log_message

MIN_DOCUMENTS_FOR_VALIDATION = 10

_SCHEMA = """
    CREATE TABLE documents (file_index, entry_index, sentence_count, character_count, updated_entry,
        priority, sequence, lookup_keys, claim_keys, pubmed_key, sample_hash, validation_hash, source);
    CREATE TABLE claimed (key PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE deleted (pubmed_key PRIMARY KEY, sequence) WITHOUT ROWID;
    CREATE TABLE selected (document INTEGER PRIMARY KEY);
"""
_SELECTED = "documents JOIN selected ON documents.rowid = document"
# Of two copies of the same version, the later edition in this tuple wins. PubMed records rank below them all.
_EDITIONS = (Edition.TEXT, Edition.ROW, Edition.EXTRACTED_TEXT, Edition.FULL_TEXT, Edition.PMC_FULL_TEXT)
_NON_PUBMED_PRIORITY = 1 << 20
_EXCLUDED_PRIORITY = 1 << 40
_MAX_LOOKUP_KEYS = 5  # the digest, and two ids in two forms


class DocumentPointer(NamedTuple):
    """The position of a document among the chunks or shards, and its size."""

    file_index: int
    entry_index: int
    sentence_count: int
    character_count: int
    updated_entry: bytes | None  # in MessagePack, if it differs from the entry in the chunk


class DocumentIndex:
    """Call `add` for every document, then `drop_duplicates`, `sample` and `assign_validation`."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._validation_threshold = 0.0
        self._sequence = 0
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(
        self,
        file_index: int,
        entry_index: int,
        entry: Entry,
        *,
        is_excluded: bool = False,
        is_updated: bool = False,
    ) -> None:
        """Add a document. One that `is_excluded` is never selected, nor is a copy of it under another id."""
        self._sequence += 1
        version = max(entry.version, 1)
        if entry.edition == Edition.PUBMED_RECORD:
            # Update files revise the baseline, so the latest record sorts first.
            priority, sequence, pubmed_key = version, -self._sequence, f"{_get_pmid(entry)}.{version}"
        else:
            rank = 0 if entry.manuscript else version
            priority = _NON_PUBMED_PRIORITY + rank * len(_EDITIONS) + _EDITIONS.index(entry.edition)
            sequence, pubmed_key = self._sequence, None
        values = (
            file_index,
            entry_index,
            0 if is_excluded else entry.sentences,
            entry.characters,
            msgspec.msgpack.encode(entry) if is_updated else None,
            _EXCLUDED_PRIORITY if is_excluded else priority,
            sequence,
            *_get_keys(entry, is_excluded),
            None if is_excluded else pubmed_key,
            self._hash_key("sample", entry.digest),
            self._hash_key("validation", entry.patient or entry.digest),
            entry.source,
        )
        self._database.execute(f"INSERT INTO documents VALUES ({','.join('?' * len(values))})", values)

    def delete_pubmed_records(self, keys: Iterable[str]) -> None:
        """Withdraw the records added so far under `keys`, each `PMID.VERSION`. Version 0 matches any."""
        self._sequence += 1
        rows = ((key, -self._sequence) for key in keys)
        self._database.executemany("INSERT OR REPLACE INTO deleted VALUES (?,?)", rows)

    def remove_file(self, location: str) -> None:
        """Remove the documents that were read from the file at `location`."""
        self._database.execute("DELETE FROM documents WHERE instr(source || ',', ?) = 1", (f"{location},",))

    def drop_duplicates(self) -> int:
        """Select the best copy of each article, and return the number of other copies."""
        database, dropped_count = self._database, 0
        rows = database.execute(
            "SELECT rowid, sentence_count, lookup_keys, claim_keys, pubmed_key, sequence "
            "FROM documents ORDER BY priority DESC, sequence"
        )
        claimed_query = f"SELECT 1 FROM claimed WHERE key IN ({','.join('?' * _MAX_LOOKUP_KEYS)})"
        for row_id, sentence_count, lookup_keys, claim_keys, pubmed_key, sequence in rows:
            if pubmed_key and self._is_deleted(pubmed_key, sequence):
                dropped_count += 1
                continue
            padded_keys = (lookup_keys.split("\n") * _MAX_LOOKUP_KEYS)[:_MAX_LOOKUP_KEYS]
            is_duplicate = database.execute(claimed_query, padded_keys).fetchone()
            database.executemany("INSERT OR IGNORE INTO claimed VALUES (?)", zip(claim_keys.split("\n")))
            if sentence_count and is_duplicate:
                dropped_count += 1
            elif sentence_count:
                database.execute("INSERT INTO selected VALUES (?)", (row_id,))
        return dropped_count

    def sample(self, target_sentences: float) -> None:
        """Keep the documents with the lowest hashes, as many as come nearest to `target_sentences`."""
        total = 0
        rows = self._database.execute(f"SELECT sample_hash, sentence_count FROM {_SELECTED} ORDER BY 1")
        for sample_hash, sentence_count in rows:
            if total and total + sentence_count / 2 > target_sentences:
                rows.close()
                remaining = "SELECT rowid FROM documents WHERE sample_hash >= ?"
                self._database.execute(
                    f"DELETE FROM selected WHERE document IN ({remaining})", (sample_hash,)
                )
                return
            total += sentence_count

    def assign_validation(self, probability: float, *, is_whole_corpus: bool) -> None:
        """Hold out each patient or document with `probability`. Its part is the same in every sample.

        A whole corpus holds out at least one, or none if it has fewer than `MIN_DOCUMENTS_FOR_VALIDATION`.
        """
        self._validation_threshold = probability
        if is_whole_corpus and probability:
            query = f"SELECT DISTINCT validation_hash FROM {_SELECTED} ORDER BY 1 LIMIT ?"
            lowest = [value for (value,) in self._database.execute(query, (MIN_DOCUMENTS_FOR_VALIDATION,))]
            has_enough = len(lowest) == MIN_DOCUMENTS_FOR_VALIDATION
            self._validation_threshold = max(probability, lowest[1]) if has_enough else 0.0

    def count_characters(self) -> int:
        """Return the total size of the selected documents."""
        return int(self._database.execute(f"SELECT total(character_count) FROM {_SELECTED}").fetchone()[0])

    def iter_selected(self, *, is_validation: bool = False) -> Iterator[DocumentPointer]:
        """Yield the selected documents of one part, in input order."""
        columns = ", ".join(DocumentPointer._fields)
        query = f"SELECT {columns} FROM {_SELECTED} WHERE (validation_hash < ?) = ? ORDER BY document"
        rows = self._database.execute(query, (self._validation_threshold, is_validation))
        return map(DocumentPointer._make, rows)

    def _is_deleted(self, pubmed_key: str, sequence: int) -> bool:
        query = "SELECT 1 FROM deleted WHERE pubmed_key IN (?,?) AND sequence < ?"
        any_version_key = f"{pubmed_key.partition('.')[0]}.0"
        return bool(self._database.execute(query, (pubmed_key, any_version_key, sequence)).fetchone())

    def _hash_key(self, purpose: str, key: str) -> float:
        """Return a pseudorandom number in [0, 1) that is independent of the files' order and names."""
        digest = hashlib.sha256(f"{purpose} {self._seed} {key}".encode()).digest()
        return int.from_bytes(digest[:7]) / 2**56


class PmcVersionIndex:
    """The versions of each PMC article and their metadata, whose files may arrive in any order."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE versions (article, entry)")
        rows = (
            (entry.article_ids[0], msgspec.msgpack.encode(entry)) for entry in entries if entry.article_ids
        )
        self._database.executemany("INSERT INTO versions VALUES (?,?)", rows)
        self._database.execute("CREATE INDEX by_article ON versions (article)")

    def close(self) -> None:
        self._database.close()

    def resolve_entry(self, entry: Entry, is_allowed: Callable[[str], bool]) -> tuple[Entry, bool]:
        """Return `entry` with its metadata applied, and whether a better version has an allowed licence.

        A published version is better than an author's manuscript, and then a later one than an earlier one.
        """
        if not entry.version or not entry.article_ids or entry.edition == Edition.PUBMED_RECORD:
            return entry, False
        rows = self._database.execute("SELECT entry FROM versions WHERE article = ?", entry.article_ids[:1])
        related = [msgspec.msgpack.decode(row, type=Entry) for (row,) in rows]
        metadata = [other for other in related if not other.sentences]
        entry = _apply_metadata(entry, metadata)
        versions = (_apply_metadata(other, metadata) for other in related if other.sentences)
        is_superseded = any(
            is_allowed(other.licence) and _rank_version(other) > _rank_version(entry) for other in versions
        )
        return entry, is_superseded


def deduplicate_shards(shards: ShardList, directory: Path) -> ShardList:
    """Drop duplicates between separately split corpora. A shard that has any is rewritten in `directory`."""
    with closing(DocumentIndex()) as index:
        for file_index, (path, _) in enumerate(shards):
            for entry_index, entry in enumerate(read_entries(path)):
                index.add(file_index, entry_index, entry)
        duplicate_count = index.drop_duplicates()
        if not duplicate_count:
            return shards
        log_message(f"dropped {duplicate_count:,} documents that occur in more than one part of the corpus")

        unique_shards = []
        for file_index, pointers in groupby(index.iter_selected(), lambda pointer: pointer.file_index):
            path, shard = shards[file_index]
            counts = {pointer.entry_index: pointer.sentence_count for pointer in pointers}
            if len(counts) < shard.documents:
                documents = enumerate(zip(read_entries(path), read_shard(path), strict=False))
                path = directory / f"{file_index}{SHARD_SUFFIX}"
                digest = write_shard(
                    path,
                    ((entry, "\n".join(text).encode()) for key, (entry, text) in documents if key in counts),
                )
                shard = replace(shard, digest=digest, documents=len(counts), sentences=sum(counts.values()))
            unique_shards.append((path, shard))
        return unique_shards


def _get_keys(entry: Entry, is_excluded: bool) -> tuple[str, str]:
    """Return the keys that make a document a duplicate if one is claimed, and the keys that it claims.

    A document is a duplicate by its text or its first id. Its other ids only block later documents: the
    abstracts of a conference have one DOI, and are different articles. A row never blocks another row by id.
    """
    ids = list(entry.article_ids)
    lookup_ids = set(ids[:1])
    if entry.edition == Edition.PUBMED_RECORD:
        lookup_ids = {*lookup_ids, _get_pmid(entry)} - {""}
    if entry.edition != Edition.ROW:
        lookup_ids |= {f"row {article_id}" for article_id in lookup_ids}
    elif not is_excluded:
        ids = [f"row {article_id}" for article_id in ids]
    return "\n".join([entry.digest, *lookup_ids]), "\n".join([entry.digest, *ids])


def _get_pmid(entry: Entry) -> str:
    return next(filter(str.isdigit, entry.article_ids), "")


def _rank_version(entry: Entry) -> tuple[bool, int]:
    return not entry.manuscript, entry.version


def _apply_metadata(entry: Entry, metadata_entries: Iterable[Entry]) -> Entry:
    """Return `entry` with the licence and status of its version, and the ids and retraction of later ones."""
    for metadata in metadata_entries:
        if metadata.version < entry.version:
            continue
        is_same_version = metadata.version == entry.version
        # The metadata states no licence version, so the article's more precise name for the licence stays.
        unversioned_license = entry.licence.rstrip("0123456789.").removesuffix("-")
        changes_license = is_same_version and metadata.licence not in (UNKNOWN_LICENSE, unversioned_license)
        entry = replace(
            entry,
            licence=metadata.licence if changes_license else entry.licence,
            manuscript=entry.manuscript or (is_same_version and metadata.manuscript),
            retracted=entry.retracted or metadata.retracted,
            article_ids=tuple(dict.fromkeys((*entry.article_ids, *metadata.article_ids))),
        )
    return entry
