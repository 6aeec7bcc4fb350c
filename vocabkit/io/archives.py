"""Read the files inside compressed files, tar archives and zip archives. Nothing is extracted to disk.

`ArchiveWalker` streams every member once, and salvages a truncated archive. `list_entries` lists a
directory or zip, so that files can be opened by name and in any order. Both apply the same size limit.
"""

import io
import os
import re
import tarfile
import zipfile
from collections.abc import Buffer, Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.io.text import (
    COMPRESSION_SIGNATURES,
    PEEK_BYTES,
    StrPath,
    decompress_stream,
    open_binary,
    translate_read_errors,
)

# A file may expand to BASE_EXPANSION_BYTES plus MAX_EXPANSION_RATIO times its size. Articles expand tenfold.
BASE_EXPANSION_BYTES = 64_000_000
MAX_EXPANSION_RATIO = 200
MAX_NESTING_DEPTH = 6  # a .tar.gz has two levels
MAX_BUFFERED_BYTES = 256_000_000  # of a member that needs random access
MAX_LISTED_FILES = 10_000
MAX_LISTED_ZIP_DEPTH = 2  # the full UMLS release is a zip of zips

_OFFICE_DOCUMENT = re.compile(
    rb"\[Content_Types\]\.xml|mimetypeapplication/|_rels/\.rels|word/document\.xml|xl/workbook"
)
_ARCHIVE_ERRORS = (EOFError, OSError, ValueError, NotImplementedError, tarfile.TarError, zipfile.BadZipFile)
_TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING_DEPTH} levels"

_NamedChunks = Iterator[tuple[str, Iterator[bytes]]]


class ArchiveLimitError(VocabkitError):
    """A member exceeds a limit of size or nesting. The message has no location, which the caller adds."""


class Member(NamedTuple):
    """A decompressed file that is not an archive."""

    location: str  # the path on disk, continued through the archives
    stream: io.BufferedReader  # `peek()` returns its first `PEEK_BYTES`
    disk_file: IO[bytes] | None = None  # set if the file is neither compressed nor in an archive

    def get_seekable(self, format_name: str) -> IO[bytes]:
        """Return the content for random access. `format_name`, such as "Parquet", is for the error.

        Raises:
            ArchiveLimitError: The member is not on disk, and exceeds `MAX_BUFFERED_BYTES`.
        """
        if self.disk_file:
            return self.disk_file
        if len(content := self.stream.read(MAX_BUFFERED_BYTES + 1)) > MAX_BUFFERED_BYTES:
            raise ArchiveLimitError(
                f"an archived {format_name} file of over {MAX_BUFFERED_BYTES:,} bytes; extract it first"
            )
        return io.BytesIO(content)


class SkippedMember(NamedTuple):
    """A file that was not read, or not to its end.

    Attributes:
        location: As for `Member`.
        reason: The explanation for the user.
        status: "excluded" by `get_skip_reason`; "unreadable" because of a limit; "truncated", where the
            rest of the file on disk is lost; or "oversized", where what was read from `location` should
            be discarded too.
    """

    location: str
    reason: str
    status: Literal["excluded", "unreadable", "truncated", "oversized"]


class ArchiveWalker:
    """Iterate once over the members of a file. Compression and archives are detected by content.

    Read each member before requesting the next. A stream ends at corrupt data instead of raising an error,
    so that the preceding content is usable. The last item is then a `SkippedMember` that reports it.

    Args:
        path: The file. If it is not an archive, it is its own single member.
        location: The name to report instead of `path`.
        get_skip_reason: Called with a member's name in its archive and with its location. A non-empty
            result excludes the member.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        location: str | None = None,
        get_skip_reason: Callable[[str, str], str | None] = lambda name, location: None,
    ) -> None:
        self._path, self._get_skip_reason = path, get_skip_reason
        self._location = location or os.fsencode(path).decode(errors="replace")
        disk_bytes = os.path.getsize(path)
        self._limiter = _DecompressionLimiter(disk_bytes)
        self._chunk_bytes = min(max(disk_bytes // 32, 4096), PEEK_BYTES)  # truncation loses one chunk
        self._failure_reason = self._oversized_location = ""

    def __iter__(self) -> Iterator[Member | SkippedMember]:
        with open(self._path, "rb") as self._file:
            stream = self._open_stream(_iter_chunks(self._file))
            yield from self._walk(Member(self._location, stream, self._file), depth=0)
        if self._oversized_location:
            yield SkippedMember(self._oversized_location, self._failure_reason, "oversized")
        elif self._failure_reason:
            yield SkippedMember(self._location, self._failure_reason, "truncated")

    def get_position(self) -> int:
        """Return the offset in the file on disk, for a progress bar. Call it during iteration."""
        return self._file.tell()

    def record_corruption(self, error: BaseException) -> None:
        """Report the file as truncated because of `error`, unless it already has a failure."""
        self._failure_reason = self._failure_reason or f"truncated or corrupt ({summarize_error(error)})"

    def _walk(self, member: Member, depth: int) -> Iterator[Member | SkippedMember]:
        header = member.stream.peek()
        try:
            if depth > MAX_NESTING_DEPTH:
                raise ArchiveLimitError(_TOO_DEEP)
            if header.startswith(COMPRESSION_SIGNATURES):
                chunks = _iter_chunks(decompress_stream(member.stream), self._chunk_bytes)
                yield from self._walk(Member(member.location, self._open_stream(chunks)), depth + 1)
            elif is_zip_header(header):
                yield from self._walk_archive(member.location, _iter_zip(member.get_seekable("zip")), depth)
            elif header[257:263] in (b"ustar\0", b"ustar "):
                yield from self._walk_archive(member.location, _iter_tar(member.stream), depth)
            else:
                yield member
        except ArchiveLimitError as error:
            yield SkippedMember(member.location, str(error), "unreadable")
        except _ARCHIVE_ERRORS as error:
            self.record_corruption(error)
        if self._limiter.remaining_bytes < 0 and not self._oversized_location:
            self._oversized_location = member.location

    def _walk_archive(
        self, archive_location: str, contents: _NamedChunks, depth: int
    ) -> Iterator[Member | SkippedMember]:
        for name, chunks in contents:
            location = f"{archive_location}/{name.encode(errors='replace').decode()}"
            if reason := self._get_skip_reason(name, location):
                yield SkippedMember(location, reason, "excluded")
            else:
                yield from self._walk(Member(location, self._open_stream(chunks)), depth + 1)

    def _open_stream(self, chunks: Iterator[bytes]) -> io.BufferedReader:
        def read_until_failure() -> Iterator[bytes]:
            try:
                yield from self._limiter.count_chunks(chunks)
            except ArchiveLimitError as error:
                self._failure_reason = str(error)
            except Exception as error:  # each decompressor has its own exception types
                self.record_corruption(error)

        return _join_chunks(read_until_failure())


@dataclass(frozen=True)
class FileEntry:
    """A file on disk or in a zip, which can be opened repeatedly.

    Attributes:
        path: The path on disk, continued through the zips.
        disk_path: The file on disk that is or contains the entry.
        disk_bytes: The size on disk, which determines the size limit.
        open_raw: Opens the entry without decompressing or limiting it.
    """

    path: Path
    disk_path: Path
    disk_bytes: int
    open_raw: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the entry of the existing file `path`."""
        return cls(path, path, path.stat().st_size, partial(open_binary, path))

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Yield the decompressed content.

        Raises:
            VocabkitError: The content is corrupt, encrypted or too large, or the block cannot decode it.
        """
        with closing(self._read_chunks()) as chunks, translate_read_errors(str(self)):
            yield _join_chunks(chunks)

    def _read_chunks(self) -> Generator[bytes]:
        limiter = _DecompressionLimiter(self.disk_bytes)
        try:
            with self.open_raw() as source, translate_read_errors(str(self)):
                for _ in range(MAX_NESTING_DEPTH):
                    stream = _join_chunks(limiter.count_chunks(_iter_chunks(source)))
                    if not stream.peek().startswith(COMPRESSION_SIGNATURES):
                        yield from _iter_chunks(stream)
                        return
                    source = decompress_stream(stream)
            raise ArchiveLimitError(_TOO_DEEP)
        except ArchiveLimitError as error:
            raise VocabkitError(f"{self}: {error}") from None


def is_zip_header(header: bytes) -> bool:
    """Return whether `header`, the first `PEEK_BYTES` of a file, starts a zip and not an office document."""
    return header.startswith(b"PK\x03\x04") and not _OFFICE_DOCUMENT.search(header)


def list_entries(path: Path, zip_suffixes: tuple[str, ...] = (".zip",)) -> list[FileEntry]:
    """List the files of a directory or zip, and of the zips inside it.

    Args:
        path: The directory or zip. The hidden files of a directory, and `__MACOSX` in a zip, are omitted.
        zip_suffixes: The lowercase name endings of nested zips.

    Returns:
        The entries, sorted by path.

    Raises:
        VocabkitError: There are more than `MAX_LISTED_FILES`, or a zip is corrupt.
    """

    def expand(entry: FileEntry, depth: int, is_zip: bool = False) -> Iterator[FileEntry]:
        if is_zip or (depth < MAX_LISTED_ZIP_DEPTH and entry.path.name.lower().endswith(zip_suffixes)):
            for member in _list_zip_entries(entry):
                yield from expand(member, depth + 1)
        else:
            yield entry

    if path.is_dir():
        visible = (file for file in path.rglob("*") if "/." not in f"/{file.relative_to(path).as_posix()}")
        files = (FileEntry.from_path(file) for file in visible if file.is_file())
        all_entries: Iterator[FileEntry] = (entry for file in files for entry in expand(file, depth=0))
    else:
        all_entries = expand(FileEntry.from_path(path), depth=0, is_zip=True)
    entries = list(islice(all_entries, MAX_LISTED_FILES + 1))
    if len(entries) > MAX_LISTED_FILES:
        raise VocabkitError(f"{path}: holds over {MAX_LISTED_FILES:,} files; name a subdirectory or a file")
    return sorted(entries, key=str)


def find_siblings(
    entries: Sequence[FileEntry], name: re.Pattern[str], directories: Sequence[str] = (".",)
) -> list[FileEntry]:
    """Find further files near entries on disk. `list_entries` already returns all siblings in a zip.

    Args:
        entries: The known files, which are not returned again.
        name: The pattern that a file name must match fully.
        directories: Glob patterns of the directories to search, relative to the parent of each entry.

    Returns:
        The matching files, sorted by resolved path.
    """
    siblings = {
        file.resolve(): file
        for parent in {entry.path.parent for entry in entries if entry.path == entry.disk_path}
        for directory in directories
        for file in parent.glob(f"{directory}/*".removeprefix("./"))
        if name.fullmatch(file.name) and file.is_file()
    }
    known_paths = {entry.path.resolve() for entry in entries}
    return [FileEntry.from_path(siblings[path]) for path in sorted(siblings.keys() - known_paths)]


def concatenate_entries(parts: Sequence[FileEntry]) -> FileEntry:
    """Return one entry for the `parts` of a file that was split at byte offsets. Each may be compressed."""

    def read_parts() -> Generator[bytes]:
        for part in parts:
            with part.open() as stream:
                yield from _iter_chunks(stream)

    @contextmanager
    def open_parts() -> Iterator[IO[bytes]]:
        with closing(read_parts()) as chunks:
            yield _join_chunks(chunks)

    disk_bytes = sum({part.disk_path: part.disk_bytes for part in parts}.values())
    return FileEntry(parts[0].path, parts[0].disk_path, disk_bytes, open_parts)


class _DecompressionLimiter:
    """Count the bytes of all streams that come from one file on disk."""

    def __init__(self, disk_bytes: int) -> None:
        self.remaining_bytes = BASE_EXPANSION_BYTES + MAX_EXPANSION_RATIO * disk_bytes

    def count_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.remaining_bytes -= len(chunk)
            if self.remaining_bytes < 0:
                raise ArchiveLimitError(
                    f"expands to more than the limit of {MAX_EXPANSION_RATIO} times its size"
                )
            yield chunk


class _ChunkReader(io.RawIOBase):
    """Fill every read completely, so that a single `peek` returns a whole header."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._pending = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view, offset = memoryview(buffer), 0
        while offset < len(view) and (chunk := self._pending or next(self._chunks, b"")):
            size = min(len(chunk), len(view) - offset)
            view[offset : offset + size], self._pending = chunk[:size], chunk[size:]
            offset += size
        return offset


def _join_chunks(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks), PEEK_BYTES)


def _iter_chunks(source: Any, size: int = PEEK_BYTES) -> Iterator[bytes]:
    return iter(partial(source.read1, size), b"")


class _StrictTarInfo(tarfile.TarInfo):
    """Raise on a missing or corrupt header, which tarfile treats as the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError(f"tar: {error}") from None


def _iter_tar(stream: IO[bytes]) -> _NamedChunks:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=PEEK_BYTES, tarinfo=_StrictTarInfo) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile caches every header
            if info.isfile():
                yield info.name, _iter_chunks(archive.extractfile(info))
    while stream.read(PEEK_BYTES):  # the gzip checksum comes last
        pass


def _iter_zip(file: IO[bytes]) -> _NamedChunks:
    if not zipfile.is_zipfile(file):
        yield from _iter_truncated_zip(file)
        raise zipfile.BadZipFile("zip: the central directory is missing")
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if info.flag_bits & 1:
                raise zipfile.BadZipFile("zip: it needs a password")
            if not info.filename.endswith("/"):
                with archive.open(info) as content:
                    yield info.filename, _iter_chunks(content)


def _iter_truncated_zip(file: IO[bytes]) -> _NamedChunks:
    """Read the local headers, because zipfile needs the central directory at the end of the file."""
    from stream_unzip import UnzipError, stream_unzip

    file.seek(0)
    with suppress(UnzipError):
        for name, _, chunks in stream_unzip(_iter_chunks(file)):
            if not name.endswith(b"/"):
                yield name.decode(errors="replace"), filter(None, chunks)
            for _ in chunks:  # stream_unzip requires each member to be consumed
                pass


def _list_zip_entries(entry: FileEntry) -> list[FileEntry]:
    @contextmanager
    def open_zip() -> Iterator[zipfile.ZipFile]:
        try:
            with entry.open_raw() as file, zipfile.ZipFile(file) as archive:
                yield archive
        except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError means a password is required
            raise VocabkitError(
                f"{entry}: truncated, corrupt or encrypted zip ({summarize_error(error)})"
            ) from None

    @contextmanager
    def open_member(name: str) -> Iterator[IO[bytes]]:
        with open_zip() as archive, archive.open(name) as content:
            yield content

    with open_zip() as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    return [
        FileEntry(
            entry.path / name.lstrip("/"), entry.disk_path, entry.disk_bytes, partial(open_member, name)
        )
        for name in names
    ]
