"""The interface of a reader: `Reader`, its input `Source`, and the `Scanner` over that input's text."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from vocabkit.corpus.documents import (
    MAX_DOCUMENT_CHARACTERS,
    Document,
    ReaderItem,
    UnreadableError,
    create_item,
)
from vocabkit.corpus.settings import SplitSettings
from vocabkit.errors import VocabkitError
from vocabkit.io.text import decode_stream

if TYPE_CHECKING:
    from vocabkit.io.archives import Member

BLOCK_CHARACTERS = 1 << 18
_START_CHARACTERS = 65_536
_MAX_MATCH_CHARACTERS = 256  # by which a match may cross the boundary between two blocks
_JSON_VALUE_START = re.compile(r"[^\s,\[]")
_SUFFIX = re.compile(r"\.(\w+?)(?:\.(?:gz|bz2|xz|zst))?$")
# Editors keep a declaration of UTF-8, ASCII or Latin-1 when they change the encoding, so those are ignored.
_DECLARED_ENCODING = re.compile(
    rb"<\?xml[^>]{0,80}encoding=[\"'](?!(?i:utf|(?:us-)?ascii|iso-8859-1\b|latin-?1\b))([\w-]+)"
)


class Scanner:
    """Search and consume a text stream of any length, buffering about one record at a time."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._buffer = ""
        self._position = 0
        self._is_exhausted = False

    def __iter__(self) -> Iterator[str]:
        """Consume the remaining lines."""
        return iter(lambda: self.readline(MAX_DOCUMENT_CHARACTERS), "")

    def peek(self, size: int) -> str:
        """Return up to `size` characters without consuming them."""
        while len(self._buffer) - self._position < size and self._fill_buffer():
            pass
        return self._buffer[self._position : self._position + size]

    def read(self, size: int) -> str:
        """Consume up to `size` characters."""
        text = self.peek(size)
        self._position += len(text)
        return text

    def readline(self, limit: int) -> str:
        """Consume one line with its line ending, or `limit` characters of it."""
        while (index := self._buffer.find("\n", self._position, self._position + limit)) < 0:
            if len(self._buffer) - self._position >= limit or not self._fill_buffer():
                return self.read(limit)
        line = self._buffer[self._position : index + 1]
        self._position = index + 1
        return line

    def find(self, pattern: re.Pattern[str], limit: int, start: int = 0) -> tuple[int, str] | None:
        """Return the offset and text of the next match at an offset from `start` to `limit`, or None."""
        while True:
            end = self._position + limit + _MAX_MATCH_CHARACTERS
            if match := pattern.search(self._buffer, self._position + start, end):
                offset = match.start() - self._position
                return (offset, match[0]) if offset <= limit else None
            searched_size = len(self._buffer) - self._position
            if len(self._buffer) > end or not self._fill_buffer():
                return None
            start = max(start, searched_size - _MAX_MATCH_CHARACTERS)

    def skip_to(self, pattern: re.Pattern[str]) -> str | None:
        """Consume everything before the next match, and return the text of the match, or None."""
        while not (match := self.find(pattern, BLOCK_CHARACTERS)):
            if not self.read(BLOCK_CHARACTERS):
                return None
        offset, text = match
        self._position += offset
        return text

    def iter_json_values(self) -> Iterator[tuple[Any, int]]:
        """Consume JSON values up to the end of the current array or the stream. Yield each with its size."""
        decoder = json.JSONDecoder(strict=False)
        while self.skip_to(_JSON_VALUE_START) not in (None, "]"):
            value, size = self._peek_json_value(decoder)
            self.read(size)
            yield value, size

    def _peek_json_value(self, decoder: json.JSONDecoder) -> tuple[Any, int]:
        size = 4096
        while True:
            text = self.peek(size)
            try:
                return decoder.raw_decode(text)
            except RecursionError:
                raise UnreadableError("JSON nested too deeply") from None
            except ValueError as error:
                if len(text) < size:
                    raise EOFError(f"JSON: {getattr(error, 'msg', error)}") from None
                if size == MAX_DOCUMENT_CHARACTERS:
                    raise EOFError(f"JSON: no document ends within {size:,} characters") from None
                size = min(4 * size, MAX_DOCUMENT_CHARACTERS)

    def _fill_buffer(self) -> bool:
        # Doubling the unconsumed text keeps the copying linear for a long record.
        size = max(BLOCK_CHARACTERS, len(self._buffer) - self._position)
        block = "" if self._is_exhausted else self._stream.read(size)
        if block:
            self._buffer, self._position = self._buffer[self._position :] + block, 0
        self._is_exhausted = not block
        return bool(block)


class Source:
    """One decompressed file, on disk or in an archive.

    Attributes:
        member: Its binary content.
        settings: The settings of `split`.
        location: Its name in messages.
        head: Its first bytes.
        suffix: Its extension in lower case, without the dot and without that of any compression.
        detected_encoding: Set once it has been opened as text, if the encoding was detected and is not UTF.
    """

    def __init__(self, member: "Member", settings: SplitSettings) -> None:
        self.member = member
        self.settings = settings
        self.location = member.location
        self.head = member.stream.peek()
        match = _SUFFIX.search(self.location[-100:])
        self.suffix = match[1].lower() if match else ""
        self.detected_encoding: str | None = None

    @cached_property
    def scanner(self) -> Scanner:
        """Its text."""
        declaration = _DECLARED_ENCODING.match(self.head)
        encoding = declaration[1].decode() if declaration else self.settings.encoding
        try:
            text = decode_stream(
                self.member.stream, self.location, encoding=encoding, on_detect=self._record_encoding
            )
        except VocabkitError:
            raise UnreadableError(f"declares the unknown encoding {encoding}") from None
        return Scanner(text)

    @cached_property
    def start(self) -> str:
        """The start of its text, without leading whitespace. The format is detected from this."""
        return self.scanner.peek(_START_CHARACTERS).lstrip()

    def iter_documents(
        self, parse: Callable[[Any], Document], records: Iterable[tuple[Any, int]]
    ) -> Iterator[ReaderItem]:
        """Yield a numbered document for each pair of an argument of `parse` and its size in characters."""
        for number, (content, size) in enumerate(records, 1):
            yield create_item(f"{self.location}, document {number}", parse, content, size)

    def _record_encoding(self, encoding: str) -> None:
        self.detected_encoding = encoding


class Reader(NamedTuple):
    """A file format.

    Attributes:
        matches: Returns whether a source is in this format, without consuming any of it.
        read: Yields its documents, unparsed. It raises `UnreadableError` to skip the rest of the file, and
            `EOFError` if the file is truncated.
    """

    matches: Callable[[Source], bool]
    read: Callable[[Source], Iterator[ReaderItem]]
