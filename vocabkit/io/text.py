"""Open files as bytes or as text: compressed or not, in any encoding, with any line endings."""

import codecs
import io
import os
import re
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import IO, Any, TextIO, cast

from vocabkit.errors import VocabkitError, summarize_error
from vocabkit.progress import log_message

StrPath = str | os.PathLike[str]

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # gzip, bzip2, xz, Zstandard
PEEK_BYTES = 65_536  # the length of `peek()` on a file from `open_binary`
DETECTION_BYTES = 16 << 20  # the encoding is detected from this prefix, and the rest is streamed

_DECOMPRESSOR_MODULES = re.compile("zlib|isal|lzma|zst")  # xopen propagates their exceptions
# Unrestricted, chardet assigns a rare code page to one in 20 English sentences that contain a µ or an é.
# With cp1250 in this list, it decodes `Ménière` as `Méničre`.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp932", "euc_jp", "iso2022_jp", "gb18030", "cp949"),
)


def normalize_encoding(encoding: str | None) -> str | None:
    """Return Python's canonical name for a text encoding.

    Args:
        encoding: A codec name or alias. None and the empty string give None.

    Raises:
        VocabkitError: `encoding` is not a text encoding.
    """
    if not encoding:
        return None
    try:
        b"text".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise VocabkitError(
            f"unknown encoding '{encoding}'; try cp1252, shift_jis, gbk or mac_roman"
        ) from None
    return codecs.lookup(encoding).name


@contextmanager
def open_binary(path: StrPath) -> Iterator[io.BufferedReader]:
    """Open a file without decompressing or decoding it.

    Args:
        path: The file to read.

    Yields:
        The open file. Its `peek()` returns the first `PEEK_BYTES`.

    Raises:
        VocabkitError: The file cannot be opened, or the block fails to decompress or decode it.
    """
    try:
        file = open(path, "rb", buffering=PEEK_BYTES)  # noqa: SIM115
    except OSError as error:
        raise VocabkitError(f"{path}: {str(error.strerror).lower()}") from None
    with file, translate_read_errors(str(path)):
        yield cast(io.BufferedReader, file)


@contextmanager
def open_text(path: StrPath, *, encoding: str | None = None, newline: str | None = None) -> Iterator[TextIO]:
    """Open a text file, which may be compressed.

    Args:
        path: The file to read.
        encoding: As for `decode_stream`.
        newline: As for the built-in `open`.

    Yields:
        The text. Iterate over it to get lines: `str.splitlines` would also split at U+2028.

    Raises:
        VocabkitError: The file cannot be opened, decompressed or decoded, or `encoding` is unknown.
    """
    with open_binary(path) as file:
        # Line iteration is faster directly over the raw file. A raw pipe would return partial reads.
        binary = cast(IO[bytes], file.raw if file.seekable() else file)
        text = decode_stream(binary, str(path), encoding=encoding, newline=newline)
        yield text  # the reference keeps the wrappers alive until `file` is closed


def read_text(
    path: StrPath, max_characters: int, *, encoding: str | None = None, newline: str | None = None
) -> str:
    """Return the whole content of a small text file.

    Args:
        path: The file to read.
        max_characters: The size limit, after decompression and decoding.
        encoding: As for `decode_stream`.
        newline: As for the built-in `open`.

    Raises:
        VocabkitError: The text exceeds `max_characters`, or `open_text` fails.
    """
    with open_text(path, encoding=encoding, newline=newline) as stream:
        text = stream.read(max_characters + 1)
    if len(text) > max_characters:
        raise VocabkitError(f"{path}: longer than the limit of {max_characters:,} characters")
    return text


def decode_stream(
    binary: IO[bytes],
    name: str,
    *,
    encoding: str | None = None,
    newline: str | None = None,
    on_detect: Callable[[str], None] | None = None,
) -> TextIO:
    r"""Decompress and decode a binary stream. Read the result inside `translate_read_errors`.

    Args:
        binary: A buffered stream, at its start. The caller closes it.
        name: The stream's name in messages.
        encoding: The encoding of text that is neither UTF-8 nor marked by a BOM; None detects it. If it
            is given, invalid bytes become U+FFFD instead of raising an error.
        newline: As for the built-in `open`.
        on_detect: Called with a detected non-Unicode encoding. The default logs it once per `name`.

    Returns:
        The text stream.

    Raises:
        VocabkitError: `encoding` is unknown, or the compressed data is corrupt.

    >>> decode_stream(io.BytesIO("5 µg\r\n".encode("mac_roman")), "note", encoding="mac_roman").read()
    '5 µg\n'
    """
    encoding = normalize_encoding(encoding)
    with translate_read_errors(name):
        raw = binary if isinstance(binary, io.FileIO) else _BorrowedReader(binary)
        buffered = io.BufferedReader(cast(io.RawIOBase, raw), DETECTION_BYTES)
        if (prefix := buffered.peek()).startswith(COMPRESSION_SIGNATURES):
            buffered = io.BufferedReader(decompress_stream(buffered), DETECTION_BYTES)
            prefix = buffered.peek()
    codec = _detect_encoding(prefix, encoding)
    if not (encoding or codec.lower().startswith("utf")):
        (on_detect or partial(_log_detected_encoding, name))(codec)
    return io.TextIOWrapper(buffered, codec, "replace" if encoding else "strict", newline)


def decompress_stream(binary: IO[bytes]) -> Any:
    """Return the decompressed content of a stream, as a binary file object.

    Args:
        binary: A stream that starts with one of `COMPRESSION_SIGNATURES`. Its file name is ignored.
    """
    from xopen import xopen

    return xopen(io.BufferedReader(_BorrowedReader(binary)), "rb", threads=0)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert the exceptions of decoders and decompressors in the block to `VocabkitError`.

    Args:
        name: The file's name in the message.
    """
    try:
        yield
    except UnicodeDecodeError as error:
        raise VocabkitError(f"{name}: {format_decode_error(error)}") from None
    except Exception as error:
        if not _is_corrupt_data_error(error):
            raise
        raise VocabkitError(f"{name}: corrupt or truncated file ({summarize_error(error)})") from None


def _is_corrupt_data_error(error: Exception) -> bool:
    """Return whether `error` is a decompressor's report of corrupt or truncated data."""
    if isinstance(error, OSError):
        return not error.errno  # an operating system failure has an error number
    return isinstance(error, EOFError) or bool(_DECOMPRESSOR_MODULES.search(type(error).__module__))


def format_decode_error(error: UnicodeDecodeError) -> str:
    """Return a message for `error` that shows the surrounding bytes and names `--encoding`."""
    context = error.object[max(error.start - 10, 0) : error.end + 10]
    return (
        f"not valid {error.encoding} at {repr(context)[1:]}; name the encoding with --encoding, "
        "which also reads invalid bytes as \ufffd"
    )


class _BorrowedReader(io.RawIOBase):
    """Read a stream without closing it, and hide its name: xopen trusts an extension over the content."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        return cast(int, self._source.readinto(buffer))


def _detect_encoding(prefix: bytes, encoding: str | None) -> str:
    """Return the codec for a stream that starts with `prefix`. Only Unicode overrides `encoding`."""
    if prefix.isascii() and b"\0" not in prefix and b"\x1b$" not in prefix:  # not UTF-16 or ISO-2022
        return encoding if encoding and len(prefix) >= DETECTION_BYTES else "utf-8"
    import chardet

    result = chardet.detect(
        prefix,
        max_bytes=DETECTION_BYTES,
        include_encodings=_CANDIDATE_ENCODINGS,
        prefer_superset=True,
        no_match_encoding=None,
    )
    detected = result["encoding"] or ""
    if detected.lower().startswith("utf"):
        return detected
    return encoding or (detected if detected not in ("", "ascii") else "utf-8")


@cache  # a file may be opened more than once
def _log_detected_encoding(name: str, encoding: str) -> None:
    log_message(
        f"{name}: not UTF-8, so read as {encoding}; if that is wrong, name the encoding with --encoding "
        "(utf-8 for a UTF-8 file with invalid bytes)"
    )
