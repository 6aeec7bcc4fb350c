"""The first pass of `split`: workers parse and split batches of documents, and save each batch as a chunk.

The batches depend only on the input, so a resumed run can reuse the chunks of a killed one.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from vocabkit.corpus.documents import (
    Document,
    Edition,
    RawDocument,
    ReaderItem,
    SkippedInput,
    UnreadableError,
)
from vocabkit.corpus.sentences.rules import Splitter, clean_paragraph
from vocabkit.corpus.sentences.splitters import load_splitter
from vocabkit.corpus.settings import SplitSettings
from vocabkit.corpus.shards import CLEANING_VERSION, Entry
from vocabkit.io.outputs import atomic_write
from vocabkit.workers import run_jobs

CHUNK_DIRECTORY = ".chunks"
BATCH_CHARACTERS = 2_000_000
_ITEM_OVERHEAD_CHARACTERS = 300  # bounds the size of a batch of tiny documents
_VERSIONS_SUFFIX = ".versions"
_ALPHANUMERIC = re.compile(r"[^\W_]")


class Chunk(msgspec.Struct):
    """The result of one batch. `entries` and `texts` are parallel; an entry without sentences is metadata."""

    entries: list[Entry] = []
    texts: list[bytes] = []
    skipped: list[SkippedInput] = msgspec.field(default_factory=list, name="problems")
    empty_count: int = msgspec.field(default=0, name="empty")


def prepare_chunk_directory(directory: Path) -> bool:
    """Create `directory`, and return whether chunks of another cleaning version had to be deleted."""
    marker = directory / f"cleaning-{CLEANING_VERSION}"
    outdated_paths = [] if marker.exists() else list(directory.glob("[0-9]*"))
    for path in outdated_paths:
        path.unlink()
    directory.mkdir(exist_ok=True)
    marker.touch()
    return bool(outdated_paths)


def write_chunks(items: Iterable[ReaderItem], directory: Path, settings: SplitSettings, workers: int) -> int:
    """Write each chunk of `items` that `directory` lacks, and return the total number of chunks."""
    chunk_count = 0

    def iter_missing_chunks() -> Iterator[tuple[Path, list[ReaderItem]]]:
        nonlocal chunk_count
        for batch in iter_batches(items, _measure_item, BATCH_CHARACTERS):
            path = _get_chunk_path(directory, chunk_count)
            chunk_count += 1
            if not path.exists():
                yield path, batch

    for _ in run_jobs(partial(_write_chunk, settings), iter_missing_chunks(), workers):
        pass
    return chunk_count


def read_chunk(directory: Path, index: int) -> Chunk:
    """Return the chunk number `index` in `directory`."""
    return msgspec.msgpack.decode(_get_chunk_path(directory, index).read_bytes(), type=Chunk)


def read_versioned_entries(directory: Path) -> Iterator[Entry]:
    """Yield the entries of the PMC articles that state their version, and of their metadata."""
    for path in sorted(directory.glob(f"[0-9]*{_VERSIONS_SUFFIX}")):
        yield from msgspec.msgpack.decode(path.read_bytes(), type=list[Entry])


def iter_batches[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], target_size: int
) -> Iterator[list[Item]]:
    """Yield consecutive `items` in batches. Each ends with the item that takes it to `target_size`."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if size >= target_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _get_chunk_path(directory: Path, index: int) -> Path:
    return directory / f"{index:08}.chunk"


def _measure_item(item: ReaderItem) -> int:
    return _ITEM_OVERHEAD_CHARACTERS + (item.size if isinstance(item, RawDocument) else 0)


def _write_chunk(settings: SplitSettings, job: tuple[Path, list[ReaderItem]]) -> None:
    path, batch = job
    # The splitter is loaded only here, so that the main process does not import spaCy if it has workers.
    chunk = _split_batch(batch, load_splitter(str(settings.splitter), settings.language))
    # These few entries are needed before any chunk is read, so they are also saved separately.
    versioned = [entry for entry in chunk.entries if entry.version and entry.edition != Edition.PUBMED_RECORD]
    if versioned:
        with atomic_write(path.with_suffix(_VERSIONS_SUFFIX), force=True) as partial_path:
            partial_path.write_bytes(msgspec.msgpack.encode(versioned))
    with atomic_write(path, force=True) as partial_path:
        partial_path.write_bytes(msgspec.msgpack.encode(chunk))


def _split_batch(batch: list[ReaderItem], splitter: Splitter) -> Chunk:
    chunk = Chunk()
    for item in batch:
        if isinstance(item, SkippedInput):
            chunk.skipped.append(msgspec.structs.replace(item, reason=_replace_surrogates(item.reason)))
            continue
        try:
            document = item.parse(item.content)
        except UnreadableError as error:
            chunk.skipped.append(SkippedInput(item.location, _replace_surrogates(str(error))))
            continue
        sentences = _split_document(document, splitter)
        if sentences or (document.is_metadata and document.article_ids):
            text = "\n".join(sentences).encode()
            chunk.texts.append(text)
            chunk.entries.append(_create_entry(item.location, document, len(sentences), text))
        else:
            chunk.empty_count += 1
    return chunk


def _split_document(document: Document, splitter: Splitter) -> list[str]:
    paragraphs = filter(None, map(clean_paragraph, document.paragraphs))
    sentences = paragraphs if document.is_split else chain.from_iterable(map(splitter, paragraphs))
    return [sentence for sentence in sentences if _ALPHANUMERIC.search(sentence)]


def _create_entry(location: str, document: Document, sentence_count: int, text: bytes) -> Entry:
    ids = tuple(map(_replace_surrogates, document.article_ids))
    return Entry(
        id=_replace_surrogates(document.local_id) or (ids[0] if ids else location.rpartition("/")[2]),
        licence=_replace_surrogates(document.license_name),
        sentences=sentence_count,
        characters=len(text),
        source=location,
        article_ids=ids,
        edition=document.edition,
        # The index is hashed because equal pieces of one text are not duplicates.
        digest=hashlib.sha256(b"%d\n%s" % (document.piece_index, text)).hexdigest()[:24],
        version=document.version,
        retracted=document.is_retracted,
        patient=document.patient_key,
        manuscript=document.is_manuscript,
    )


def _replace_surrogates(text: str) -> str:
    """Replace unpaired surrogates, which JSON input can have and UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()
