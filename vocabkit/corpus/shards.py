"""A corpus on disk: gzipped shards in BERT's format, each with a file that lists its documents."""

import gzip
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from vocabkit.corpus.documents import Edition
from vocabkit.errors import VocabkitError
from vocabkit.io.manifests import MANIFEST_FILE, STARTED_FILE, Manifest, OutputLayout, read_manifest
from vocabkit.io.outputs import atomic_write
from vocabkit.io.text import decompress_stream, open_binary

Part = Literal["train", "validation", "all"]

LAYOUT = OutputLayout(
    "corpus",
    files=r"(skipped|passed_over)\.jsonl",
    late_files=r"(part-\d+-of-\d+\.)?(train|validation)-\d{5,}\.(txt\.gz|documents\.jsonl)",
    working_files=r"\.chunks/.*",
    nested_outputs=r"part-\d+-of-\d+",
    resumable_files=r"\.chunks/[^/]+\.chunk",
)
CLEANING_VERSION = 4  # of the rules that turn an input into sentences. A corpus never mixes two versions
SHARD_SUFFIX = ".txt.gz"
_ENTRIES_SUFFIX = ".documents.jsonl"
_COMPRESSION_LEVEL = 4  # level 6 is 4% smaller, and takes twice as long
_MANIFEST_KIND = re.compile(rb'"format_version": *\d+,\s*"kind": *"(\w+)"')


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored description of one document: a line of `*.documents.jsonl`. See also `Document`."""

    id: str
    licence: str
    sentences: int
    characters: int
    source: str  # the location in the input
    article_ids: tuple[str, ...]
    edition: Edition
    digest: str  # of its text
    version: int = 0
    retracted: bool = False
    patient: str = ""
    manuscript: bool = False


class ShardInfo(msgspec.Struct, frozen=True):
    """The manifest's description of one shard.

    Attributes:
        file: Its path, relative to the manifest.
        part: `train` or `validation`.
        documents: The number of documents.
        sentences: The number of sentences.
        digest: A hash of its uncompressed text.
    """

    file: str
    part: Literal["train", "validation"]
    documents: int
    sentences: int
    digest: str


ShardList = list[tuple[Path, ShardInfo]]


class StoredCorpus(NamedTuple):
    """A finished corpus, or one `--shard` part of it."""

    directory: Path
    manifest: Manifest

    @property
    def cleaning_version(self) -> int:
        """The `CLEANING_VERSION` that it was created with."""
        return int(self.manifest.results.get("cleaning", 1))

    def list_shards(self, part: Part = "all") -> ShardList:
        """Return the path and description of each shard of `part`."""
        try:
            shards = msgspec.convert(self.manifest.results.get("shards"), list[ShardInfo])
        except msgspec.ValidationError as error:
            raise VocabkitError(f"{self.directory / MANIFEST_FILE}: corrupt shard list ({error})") from None
        return [(self._locate_shard(shard.file), shard) for shard in shards if part in (shard.part, "all")]

    def _locate_shard(self, file: str) -> Path:
        """A `--shard` part that was killed just after it finished still has the shards in its directory."""
        unmoved_path = self.directory / Path(file).name
        return unmoved_path if unmoved_path.exists() else self.directory / file


def find_corpora(directory: Path, within: int) -> list[StoredCorpus]:
    """Return the corpus that `directory` is, or else the `--shard` parts up to `within` levels below it."""
    if detect_output_kind(directory):
        manifest = read_manifest(directory, LAYOUT.kind)
        if "parts" not in manifest.results:
            return [StoredCorpus(directory, manifest)]
        within = 1
    if not within:
        return []
    with os.scandir(directory) as entries:
        children = sorted(Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != ".")
    children = [child for child in children if detect_output_kind(child) in (None, LAYOUT.kind)]
    corpora = (corpus for child in children for corpus in find_corpora(child, within - 1))
    return [corpus for corpus in corpora if corpus.manifest.settings.get("shard")]


def detect_output_kind(directory: Path) -> str | None:
    """Return the kind of vocabkit's output in `directory`, or None.

    Only the start of the manifest is read. A download may have a large, unrelated `manifest.json`, and a
    corrupt or newer manifest of vocabkit's must not turn an output into raw input.
    """
    for path in (directory / MANIFEST_FILE, directory / STARTED_FILE):
        if path.is_file():
            with path.open("rb") as file:
                if match := _MANIFEST_KIND.search(file.read(200)):
                    return match[1].decode()
    return None


def read_shard(path: Path) -> Iterator[list[str]]:
    """Yield each document of a shard as a list of sentences."""
    sentences: list[str] = []
    with open_binary(path) as file, io.TextIOWrapper(decompress_stream(file), "utf-8") as lines:
        for line in lines:
            if line != "\n":
                sentences.append(line.removesuffix("\n"))
            elif sentences:
                yield sentences
                sentences = []
    if sentences:
        yield sentences


def get_entries_path(shard_path: Path) -> Path:
    """Return the path of the file that lists a shard's documents."""
    return shard_path.with_name(shard_path.name.removesuffix(SHARD_SUFFIX) + _ENTRIES_SUFFIX)


def read_entries(shard_path: Path) -> list[Entry]:
    """Return the entry of each document of a shard, in order."""
    path = get_entries_path(shard_path)
    try:
        return msgspec.json.Decoder(Entry).decode_lines(path.read_bytes())
    except (msgspec.DecodeError, OSError) as error:
        raise VocabkitError(f"{path}: missing or corrupt ({error})") from None


def write_shard(path: Path, documents: Iterable[tuple[Entry, bytes]]) -> str:
    """Write pairs of an entry and its newline-separated sentences, and return the digest of the text.

    Every document ends with a blank line, so that shards can be concatenated. The gzip header has no name
    and no timestamp, so equal text gives equal bytes.
    """
    digest = hashlib.sha256()
    with (
        atomic_write(path, force=True) as partial_shard_path,
        atomic_write(get_entries_path(path), force=True) as partial_entries_path,
        partial_entries_path.open("wb") as entries_file,
        partial_shard_path.open("wb") as file,
        gzip.GzipFile("", "wb", _COMPRESSION_LEVEL, file, mtime=0) as shard_file,
    ):
        for entry, text in documents:
            shard_file.write(text + b"\n\n")
            digest.update(text + b"\n\n")
            entries_file.write(msgspec.json.encode(entry) + b"\n")
    return digest.hexdigest()[:16]
